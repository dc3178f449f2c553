"""The modem's throughput from Python and through its blocks, in CPU time of all threads: `bench modem --part speed`."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gensec.estimation import ESTIMATOR_NAMES, open_estimator
from gensec.link.burst_trials import SAMPLE_RUN_ID, make_random_payload
from gensec.link.deframer import Deframer
from gensec.link.framer import GUARD_SAMPLES, Framer
from gensec.link.messages import Payload
from gensec.phy.config import FORMAT_2
from gensec.phy.modes import mode_for
from gensec.phy.receiver import Receiver
from gensec.terminal import print_info, print_table
from gensec_models.base.arrays import ComplexArray
from gensec_tools.bench import sample_streams

TimedRun = Callable[[], float]
"""Does some work, and returns the CPU seconds that it took."""


class _TrafficPattern(NamedTuple):
    """Back-to-back bursts of one shape."""

    frames_per_burst: int
    rate: int
    burst_count: int


_TRAFFIC_PATTERNS = {
    "payloads of 100,000 real symbols": _TrafficPattern(frames_per_burst=1, rate=100_000, burst_count=40),
    "64 x 1,024": _TrafficPattern(frames_per_burst=64, rate=1024, burst_count=40),
    "32 x 256": _TrafficPattern(frames_per_burst=32, rate=256, burst_count=200),
    "single objects of 256": _TrafficPattern(frames_per_burst=1, rate=256, burst_count=2000),
}
_ROUND_COUNT = 9
"""Each result is the best of this many runs."""
_SNR_DB = 10
_PEAK_LIMITED_POWER_LEVEL = 4
_CHUNK_SAMPLES = 2**16
_SOURCE_BUFFER_SAMPLES = 2**18
_NOISE_DURATION_S = 2
_ESTIMATOR_RATE = 512


def _measure_cpu_time_s(function: Callable[[], object]) -> float:
    start_time = time.process_time()
    function()
    return time.process_time() - start_time


def _time_deframer(stream: ComplexArray, expected_frame_count: int) -> float:
    """Return the CPU time of the Python receiver for a stream, after checking that it found every frame."""
    deframer = Deframer(FORMAT_2)
    chunks = np.split(stream, range(_CHUNK_SAMPLES, len(stream), _CHUNK_SAMPLES))
    frame_counts: list[int] = []
    cpu_time_s = _measure_cpu_time_s(lambda: frame_counts.extend(len(deframer.push(chunk)) for chunk in chunks))
    assert sum(frame_counts) == expected_frame_count, f"received {sum(frame_counts)} of {expected_frame_count} frames"
    return cpu_time_s


def _time_receiver_block(stream: ComplexArray, expected_burst_count: int) -> float:
    """Return the CPU time of a flowgraph with the Burst Receiver, after checking that it found every burst."""
    import pmt
    from gnuradio import blocks, gr, pdu

    from gensec.blocks.burst_receiver import BurstReceiver

    flowgraph = gr.top_block()
    source = blocks.vector_source_c(stream)
    source.set_min_output_buffer(0, _SOURCE_BUFFER_SAMPLES)
    receiver = BurstReceiver(FORMAT_2)
    discarding_sink = pdu.pdu_filter(pmt.intern("absent"), pmt.PMT_T)
    flowgraph.connect(source, receiver)
    flowgraph.msg_connect(receiver, "symbols", discarding_sink, "pdus")
    cpu_time_s = _measure_cpu_time_s(flowgraph.run)
    burst_count = receiver.deframer.get_feedback().bursts_heard
    assert burst_count == expected_burst_count, f"received {burst_count} of {expected_burst_count} bursts"
    return cpu_time_s


def _modulate_bursts(payloads_by_burst: list[list[Payload]]) -> int:
    """Modulate each group of payloads as one burst in Python, and return the total number of samples."""
    framer = Framer(FORMAT_2, gap_samples=0, run_id=SAMPLE_RUN_ID)
    return sum(len(framer.modulate_slot(payloads, 0).samples) for payloads in payloads_by_burst)


def _time_modulator_block(payloads_by_burst: list[list[Payload]], expected_sample_count: int) -> float:
    """Return the CPU time of a flowgraph with the Burst Modulator, after checking the length of its output."""
    from gnuradio import blocks, gr

    from gensec.blocks.burst_modulator import BurstModulator
    from gensec.blocks.pdu import to_pdu

    flowgraph = gr.top_block()
    modulator = BurstModulator(FORMAT_2, True, len(payloads_by_burst[0]), 0, SAMPLE_RUN_ID)
    flowgraph.connect(modulator, blocks.null_sink(gr.sizeof_gr_complex))
    for payloads in payloads_by_burst:
        for payload in payloads:
            modulator.post("symbols", to_pdu(payload))
    modulator.finish()
    cpu_time_s = _measure_cpu_time_s(flowgraph.run)
    sample_count = modulator.nitems_written(0)
    assert sample_count == expected_sample_count, f"wrote {sample_count} of {expected_sample_count} samples"
    return cpu_time_s


def _measure_throughputs_msps(sample_count: int, *runs: TimedRun) -> list[float]:
    """Return each run's best throughput in MS/s. The runs alternate, so that a busy period favors none of them."""
    times_s = np.array([[run() for run in runs] for _ in range(_ROUND_COUNT)])
    return [sample_count / best_time_s / 1e6 for best_time_s in times_s.min(0)]


def _measure_traffic_pattern(pattern: _TrafficPattern, seed: int) -> list[float]:
    """Return the MS/s of receiving, of sending, and of sending with peak limiting, each in Python and as a block."""
    frame_count = pattern.frames_per_burst * pattern.burst_count
    stream = sample_streams.generate_burst_train(
        pattern.burst_count, pattern.rate, _SNR_DB, seed, pattern.frames_per_burst
    )
    throughputs_msps = _measure_throughputs_msps(
        len(stream),
        partial(_time_deframer, stream, frame_count),
        partial(_time_receiver_block, stream, pattern.burst_count),
    )

    rng = np.random.default_rng(seed)
    payloads = [make_random_payload(sequence, pattern.rate, mode_for(_SNR_DB), rng) for sequence in range(frame_count)]
    for power_level in (0, _PEAK_LIMITED_POWER_LEVEL):
        level_payloads = [replace(payload, level=power_level, snr_db_used=_SNR_DB) for payload in payloads]
        burst_starts = range(0, frame_count, pattern.frames_per_burst)
        payloads_by_burst = [level_payloads[start : start + pattern.frames_per_burst] for start in burst_starts]
        sample_count = _modulate_bursts(payloads_by_burst)
        throughputs_msps += _measure_throughputs_msps(
            sample_count - 2 * GUARD_SAMPLES * pattern.burst_count,
            partial(_measure_cpu_time_s, partial(_modulate_bursts, payloads_by_burst)),
            partial(_time_modulator_block, payloads_by_burst, sample_count),
        )
    return throughputs_msps


def _print_noise_search_speed(seed: int) -> None:
    """Print how fast the receiver searches pure noise for bursts, beside GNU Radio's stock OFDM receiver."""
    from gensec_tools.bench.stock_ofdm import run_stock_receiver

    noise = np.concatenate(list(sample_streams.iterate_chunks(sample_streams.generate_noise, _NOISE_DURATION_S, seed)))
    python_msps, block_msps, stock_msps = _measure_throughputs_msps(
        len(noise),
        partial(_time_deframer, noise, 0),
        partial(_time_receiver_block, noise, 0),
        lambda: run_stock_receiver(noise).cpu_time_s,
    )
    print_info(
        f"Searching noise: {python_msps:.1f} MS/s; as a block {block_msps:.1f}, "
        f"or {block_msps / stock_msps:.2f} x stock OFDM's {stock_msps:.1f}"
    )


def measure_speeds(burst_count: int, seed: int) -> None:
    """Print the modem's throughput, the receiver's memory, stock OFDM's sensitivity, and each estimator's speed."""
    import torch

    from gensec.blocks.process_tuning import tune_process
    from gensec_tools.bench.stock_ofdm import measure_sensitivity_db

    tune_process()
    _print_noise_search_speed(seed)
    rows = []
    for label, pattern in _TRAFFIC_PATTERNS.items():
        rows.append([label, *(f"{throughput:.1f}" for throughput in _measure_traffic_pattern(pattern, seed))])
    titles = ["receive", "receive, block", "send", "send, block", "send peak", "send peak, block"]
    print_table(["MS/s, back-to-back", *titles], rows)

    stream = sample_streams.generate_burst_train(burst_count, _ESTIMATOR_RATE, _SNR_DB, seed)
    retained_kb = [f"{byte_count / 1e3:.0f}" for byte_count in sample_streams.measure_retained_bytes(stream, 4)]
    print_info(f"The receiver retains {', '.join(retained_kb)} kB after 1 to 4 passes over {burst_count} bursts")
    print_info(f"Stock OFDM receives 99% of its bursts down to {measure_sensitivity_db(burst_count, seed)} dB")

    torch.set_num_threads(1)
    rows = []
    for name in ESTIMATOR_NAMES:
        receiver = Receiver(open_estimator(name))
        rows.append([name, f"{burst_count / _measure_cpu_time_s(partial(receiver.push, stream)):.0f}"])
    print_table(["estimator", f"bursts a second, rate {_ESTIMATOR_RATE}"], rows)
