"""The behavior of the virtual radio on which the other tests rely."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

from virtual_radio.clock import MAX_LEAD_S

HACKRF_BUFFER_SAMPLES = 131072
TWO_BURSTS = ((3000, 0.6), "end") * 2


def receive_pulses(virtual_radio, driver, *steps, linger_s=0.1):
    """Run `probe.transmit_and_record`, and return the runs of received samples that exceed the noise."""
    call = f"transmit_and_record({driver!r}, {steps}, 'received.npy', {linger_s})"
    virtual_radio.start_python(f"from virtual_radio.probe import transmit_and_record; {call}").wait_for_exit()
    received = np.load("received.npy")
    edges = np.flatnonzero(np.diff(abs(received) > 0.25, prepend=False, append=False))
    return [received[start:end] for start, end in edges.reshape(-1, 2) if end - start > 10]


def find_overflow_positions(virtual_radio, total_count, busy_s=0.0):
    call = f"print_overflow_positions({total_count}, {busy_s})"
    process = virtual_radio.start_python(f"from virtual_radio.probe import print_overflow_positions; {call}")
    return json.loads(process.wait_for_exit())


def correlate_noise(first_burst, second_burst):
    # The third difference removes the slowly turning carrier, and leaves the noise.
    noises = [abs(np.diff(burst[100:2900], 3)) for burst in (first_burst, second_burst)]
    return abs(np.corrcoef(*noises)[0, 1])


def test_burst_noise_does_not_depend_on_earlier_probes(virtual_radio):
    expected = receive_pulses(virtual_radio, "virtual", *TWO_BURSTS)
    probes = ((500, 0.6), "end", 0.0137, (500, 0.6), "end")
    actual = receive_pulses(virtual_radio, "virtual", *probes, *TWO_BURSTS)
    assert (len(expected), len(actual)) == (2, 4)
    np.testing.assert_array_equal(np.concatenate(actual[2:]), np.concatenate(expected))


def test_burst_noise_differs_between_bursts_and_between_seeds(virtual_radio):
    first, second = receive_pulses(virtual_radio, "virtual", *TWO_BURSTS)
    virtual_radio.set_parameters(seed=1)
    reseeded, _ = receive_pulses(virtual_radio, "virtual", *TWO_BURSTS)
    assert correlate_noise(first, second) < 0.2
    assert correlate_noise(first, reseeded) < 0.2


@pytest.mark.parametrize("half_length", [1500, 100_000], ids=["burst", "tone"])
def test_transmitter_stall_does_not_split_a_burst(virtual_radio, half_length):
    steps = ((half_length, 0.6), 0.2, (half_length, 0.6), "end")
    (pulse,) = receive_pulses(virtual_radio, "virtual", *steps, linger_s=0.2)
    assert len(pulse) == pytest.approx(2 * half_length, abs=10)


def test_hackrf_loses_only_its_first_buffers_and_its_final_queue(virtual_radio):
    corrupted = ((1000, 0.6), (5 * HACKRF_BUFFER_SAMPLES - 2000, 0))
    split_by_underflow = ((1000, 0.6), 0.5, (1000, 0.6), (21 * HACKRF_BUFFER_SAMPLES, 0))
    still_queued = ((3000, 0.6), (17 * HACKRF_BUFFER_SAMPLES, 0))
    (pulse,) = receive_pulses(virtual_radio, "hackrf", *corrupted, *split_by_underflow, *still_queued, linger_s=1.2)
    assert len(pulse) == pytest.approx(2000, abs=10)
    assert virtual_radio.parameters["wrapped_sample_count"] == 0


def test_hackrf_sends_only_full_buffers_and_wraps_an_overshoot(virtual_radio):
    virtual_radio.set_parameters(ppm=0, dc=0)
    overshoot = ((4 * HACKRF_BUFFER_SAMPLES, 0), (1000, 1.5), (HACKRF_BUFFER_SAMPLES - 1000, 0))
    partial_buffer = ((3000, 0.6), (1000, 0), 0.5)
    (pulse,) = receive_pulses(virtual_radio, "hackrf", *overshoot, *partial_buffer)
    assert abs(pulse.mean()) == pytest.approx(256 / 127 - 1.5, abs=0.03)
    assert virtual_radio.parameters["wrapped_sample_count"] == 1000


def test_injected_overflow_occurs_once_at_its_sample(virtual_radio):
    virtual_radio.set_parameters(overflow_sample=123_456, overflow_s=0.1)
    assert find_overflow_positions(virtual_radio, 400_000) == [123_456]


def test_busy_host_causes_no_overflow(virtual_radio):
    # In real time, the receiver's buffer of 3 s would overflow.
    assert find_overflow_positions(virtual_radio, 100_000, busy_s=3.5) == []


@pytest.mark.parametrize("is_forked", [True, False], ids=["fork", "subprocess"])
def test_python_time_pauses_while_a_process_is_busy(virtual_radio, is_forked):
    code = (
        "import time\n"
        "start = time.monotonic(), time.time(), time.perf_counter()\n"
        "while time.perf_counter() < start[2] + 1: pass\n"
        "print([time.monotonic() - start[0], time.time() - start[1]])"
    )
    process = virtual_radio.start_python(code) if is_forked else virtual_radio.start_process(sys.executable, "-c", code)
    assert max(json.loads(process.wait_for_exit())) <= MAX_LEAD_S + 1e-3


def test_sleep_waits_for_another_busy_process(virtual_radio):
    busy_code = (
        "import pathlib, time\n"
        "deadline_s = time.perf_counter() + 2\n"
        "while time.perf_counter() < deadline_s: pass\n"
        "pathlib.Path('done').touch()"
    )
    virtual_radio.start_python(busy_code)
    sleeper = virtual_radio.start_python("import os, time; time.sleep(0.5); print(os.path.exists('done'))")
    assert sleeper.wait_for_exit() == "True\n"


def test_forks_and_subprocesses_share_a_namespace_other_than_the_hosts(virtual_radio):
    host_namespace = Path("/proc/self/ns/net").readlink()
    fork = virtual_radio.start_python("import os; print(os.readlink('/proc/self/ns/net'))")
    subprocess = virtual_radio.start_process("readlink", "/proc/self/ns/net")
    assert fork.wait_for_exit() == subprocess.wait_for_exit() != f"{host_namespace}\n"
