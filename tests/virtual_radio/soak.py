"""Runs `tx` and `rx` in real time over a fading virtual link. Reports memory growth, frame counts and shutdown times.

From the checkout: PYTHONPATH=tests .venv/bin/python -m virtual_radio.soak OUTPUT_DIRECTORY [MINUTES]
"""

import os
import re
import sys
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np

from gensec.runs.records import read_report
from support import GENSEC_COMMAND, run_process
from virtual_radio.harness import RX_OPTIONS, TX_OPTIONS, USRP, VirtualRadio, build_soapy_module

DEFAULT_MINUTES = 30
FRAME_INTERVAL_S = 0.25
WARM_UP_MINUTES = 5
MAX_MEMORY_GROWTH = 0.05

DOPPLER_HZ = 1.0
SHADOWING_DEPTH_DB = 25
SHADOWING_PERIOD_S = 120
PATH_COUNT = 32
PATH_ANGLES, PATH_PHASES = np.random.default_rng(0).uniform(0, 2 * np.pi, (2, PATH_COUNT))


def compute_path_gain_db(time_s):
    """Return the gain of sum-of-sinusoids Rayleigh fading, under periodic shadowing."""
    phases = 2 * np.pi * DOPPLER_HZ * np.cos(PATH_ANGLES) * time_s + PATH_PHASES
    fading_gain = np.exp(1j * phases).sum() / np.sqrt(PATH_COUNT)
    shadowing_db = SHADOWING_DEPTH_DB * np.sin(np.pi * time_s / SHADOWING_PERIOD_S) ** 4
    return 20 * np.log10(abs(fading_gain)) - shadowing_db


def iterate_minutes(virtual_radio, get_path_gain_db, minute_count, update_period_s):
    """Set the path gain to `get_path_gain_db(elapsed_s)` continually, and yield the number of each finished minute."""
    start_s = time.monotonic()
    for minute in range(1, minute_count + 1):
        while time.monotonic() < start_s + 60 * minute:
            virtual_radio.set_parameters(path_db=get_path_gain_db(time.monotonic() - start_s))
            time.sleep(update_period_s)
        yield minute


def measure_memory_mb(process):
    """Return a running process's resident memory, without the main band's ring buffer of 268 MB, which fills slowly."""
    assert not process.has_exited(), process.read_output()
    smaps = Path(f"/proc/{process.pid}/smaps").read_text()
    mappings = re.findall(r"^\w+-\w+ (.*)\n(?:.*\n)*?Rss: +(\d+)", smaps, re.MULTILINE)
    return sum(int(size_kib) for name, size_kib in mappings if not name.endswith("/main.band")) * 1024 / 1e6


def measure_cpu_time_s(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    user_ticks, system_ticks = map(int, fields[11:13])
    return (user_ticks + system_ticks) / os.sysconf("SC_CLK_TCK")


def run_link(virtual_radio, output_directory, minute_count):
    """Run the link, interrupt both ends, and return the larger relative memory growth after the warm-up."""
    link_options = ("--radio", USRP, "--feedback", 5555)
    rx_options = (*link_options, *RX_OPTIONS, "--out", output_directory / "rx")
    tx_options = (*link_options, *TX_OPTIONS, "--out", output_directory / "tx")
    receiver = virtual_radio.start_process(*GENSEC_COMMAND, "rx", *rx_options).wait_until_listening()
    sender = virtual_radio.start_process(
        *GENSEC_COMMAND, "tx", *tx_options, "--repeat", 0, "--interval-s", FRAME_INTERVAL_S
    )
    processes = {"tx": sender, "rx": receiver}
    memory_mb = {"tx": [], "rx": []}
    for minute in iterate_minutes(virtual_radio, compute_path_gain_db, minute_count, update_period_s=0.01):
        for name, process in processes.items():
            memory_mb[name].append(measure_memory_mb(process))
        print(f"minute {minute}: tx {memory_mb['tx'][-1]:.1f} MB, rx {memory_mb['rx'][-1]:.1f} MB", flush=True)

    cpu_loads = {name: measure_cpu_time_s(process) / 60 / minute_count for name, process in processes.items()}
    growths = []
    for name, process in processes.items():
        warm_memory_mb = memory_mb[name][min(WARM_UP_MINUTES, minute_count) - 1 :]
        growth = max(warm_memory_mb) / warm_memory_mb[0] - 1
        growths.append(growth)
        interrupt_time_s = time.monotonic()
        process.interrupt()
        print(f"{name}: memory grew {growth:.2%} after minute {WARM_UP_MINUTES}, on {cpu_loads[name]:.0%} of a core;")
        print(f"    it exited {time.monotonic() - interrupt_time_s:.1f} s after Ctrl-C")
    return max(growths)


def score_link(output_directory, *options):
    """Run `gensec score`, and return the reports of `tx`, `rx` and `score`."""
    tx_directory, rx_directory, score_directory = (output_directory / name for name in ("tx", "rx", "score"))
    run_process(*GENSEC_COMMAND, "score", tx_directory, rx_directory, *options, "--out", score_directory, timeout=None)
    return read_report(tx_directory), read_report(rx_directory), read_report(score_directory)


def main(output_directory, minute_count=DEFAULT_MINUTES):
    """Return the exit status: 1 if memory grew or a frame is unaccounted for."""
    output_directory.mkdir(parents=True)
    build_soapy_module(output_directory)
    with closing(VirtualRadio(output_directory, output_directory, is_real_time=True)) as virtual_radio:
        memory_growth = run_link(virtual_radio, output_directory, minute_count)
    tx_report, rx_report, score_report = score_link(output_directory, "--no-emd")
    sent_count = len(tx_report.frames)
    verified = Counter(frame.status for frame in rx_report.frames if frame.sequence is not None)
    unverified_count = len(rx_report.frames) - verified.total()
    lost_count = sum(frame.status == "lost" for frame in score_report.frames)
    print(f"tx sent {sent_count}; rx verified {verified.total()} {dict(verified)}; score reports {lost_count} lost")
    print(f"rx also received {unverified_count} frames without a verified header, which count as lost")
    return int(memory_growth >= MAX_MEMORY_GROWTH or sent_count != verified.total() + lost_count)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).absolute(), *map(int, sys.argv[2:])))
