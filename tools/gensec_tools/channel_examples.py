"""Training examples for channel estimators, from the simulated modem or from recordings of real bursts."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from gensec.link.burst_trials import draw_hackrf_impairments, make_random_payload, run_estimator_trial
from gensec.link.deframer import Deframer
from gensec.phy.burst_layout import COMMON_FRAME_LENGTHS
from gensec.phy.channel import ChannelSettings
from gensec.phy.config import FORMAT_2
from gensec.phy.demodulator import ReceivedBurst
from gensec.phy.estimation.lmmse import estimate_gains_and_noise
from gensec.phy.impairments import Impairments
from gensec.phy.modes import FALLBACK_SNR_DB, mode_for
from gensec.radio.recording_reader import RecordingReader
from gensec_models.base.errors import InputError
from gensec_models.estimation.examples import (
    Example,
    get_examples_path,
    make_example,
    save_examples,
    split_into_segments,
    stack_examples,
)

# The distribution of the simulated bursts.
_TRAINING_CHANNELS = ("awgn", "rician", "rayleigh", "tdl-a", "tdl-a", "tdl-d")
"""Drawn uniformly, so TDL-A has twice the weight. This is a fixed training mixture, not the list of all channel
models: TDL-C is absent so that it can test generalization."""
_MIN_SNR_DB = -14
_MAX_SNR_DB = 28
_STATIC_AND_MOVING_PROBABILITIES = (0.15, 0.85)
_MIN_DOPPLER_HZ = 2
_MAX_DOPPLER_HZ = 200
_MIN_DELAY_SPREAD_NS = 30
_MAX_DELAY_SPREAD_NS = 900
_DELAY_SPREAD_SKEW = 0.7
"""An exponent below 1, which shifts the log-uniform distribution of delay spreads toward long ones."""
_MAX_RICIAN_K_DB = 15
_IMPAIRMENT_PROBABILITY = 0.75
_HEADER_PROBABILITY = 0.9
_MAX_FADE_MARGIN_DB = 18
"""In a fading channel, the transmission mode is chosen for an SNR up to this far below the mean."""
_SEQUENCE_NUMBER_COUNT = 1000

_SIMULATION_RANDOM_STREAM = 8
"""Is combined with the user's seed and the job's index, to seed each job."""
_EXAMPLES_PER_JOB = 100

_MIN_RECORDED_SNR_DB = 10
"""A weaker recorded burst is ignored."""
_MIN_RECORDED_BURST_COUNT = 10
_MIN_SNR_REDUCTION_DB = 6
"""A recorded channel is replayed at least this far below the SNR at which it was measured, so that its estimate can
serve as the ground truth."""

_VALIDATION_FRACTION = 0.05


def _draw_channel_settings(kind: str, rng: np.random.Generator) -> ChannelSettings:
    """Draw the Doppler shift, delay spread, Rician K-factor and hardware impairments for a channel of `kind`."""
    moving_doppler_hz = _MIN_DOPPLER_HZ * (_MAX_DOPPLER_HZ / _MIN_DOPPLER_HZ) ** rng.random()
    doppler_hz = rng.choice([0, moving_doppler_hz], p=_STATIC_AND_MOVING_PROBABILITIES)
    delay_spread_exponent = rng.random() ** _DELAY_SPREAD_SKEW
    delay_spread_ns = _MIN_DELAY_SPREAD_NS * (_MAX_DELAY_SPREAD_NS / _MIN_DELAY_SPREAD_NS) ** delay_spread_exponent
    rician_k_db = rng.uniform(0, _MAX_RICIAN_K_DB)
    impairments = draw_hackrf_impairments(rng) if rng.random() < _IMPAIRMENT_PROBABILITY else Impairments()
    return ChannelSettings(
        kind=kind,
        doppler_hz=doppler_hz,
        delay_spread_ns=delay_spread_ns,
        rician_k_db=rician_k_db,
        impairments=impairments,
    )


def _simulate_burst(channel_kinds: Sequence[str], rng: np.random.Generator) -> list[Example]:
    """Send one random burst through a random channel. Return an example for each segment, or none if it was lost."""
    kind = str(rng.choice(channel_kinds))
    snr_db = rng.uniform(_MIN_SNR_DB, _MAX_SNR_DB)
    channel = _draw_channel_settings(kind, rng)
    fade_margin_db = 0 if kind == "awgn" else rng.uniform(0, _MAX_FADE_MARGIN_DB)
    mode = mode_for(max(snr_db - fade_margin_db, FALLBACK_SNR_DB))
    sequence = int(rng.integers(_SEQUENCE_NUMBER_COUNT))
    rate = int(rng.choice(COMMON_FRAME_LENGTHS[1:]))
    payload = make_random_payload(sequence, rate, mode, rng)
    has_header = rng.random() < _HEADER_PROBABILITY
    channel_seed = int(rng.integers(2**62))
    trial = run_estimator_trial(payload, channel, snr_db, channel_seed, FORMAT_2, has_header)
    if trial is None:
        return []
    examples = []
    for segment in split_into_segments(len(trial.true_gains)):
        example, _ = make_example(
            trial.received[segment], trial.reference_symbols[segment], trial.noise_power, trial.true_gains[segment]
        )
        examples.append(example)
    return examples


def _run_simulation_job(channel_kinds: Sequence[str], seed: int, job_index: int, example_count: int) -> list[Example]:
    """Simulate bursts until there are `example_count` examples. It runs in a worker process."""
    rng = np.random.default_rng([seed, _SIMULATION_RANDOM_STREAM, job_index])
    examples: list[Example] = []
    while len(examples) < example_count:
        examples += _simulate_burst(channel_kinds, rng)
    return examples[:example_count]


def _simulate_examples(
    channel_kinds: Sequence[str], example_count: int, seed: int, on_progress: Callable[[int], None]
) -> list[Example]:
    """Simulate examples on all cores. Jobs have a fixed size, so the result does not depend on the number of cores."""
    job_sizes = [min(_EXAMPLES_PER_JOB, example_count - start) for start in range(0, example_count, _EXAMPLES_PER_JOB)]
    worker_count = min(len(os.sched_getaffinity(0)), len(job_sizes))
    run_job = partial(_run_simulation_job, channel_kinds, seed)
    examples: list[Example] = []
    pool = ProcessPoolExecutor(worker_count, get_context("spawn"))
    try:
        for job_examples in pool.map(run_job, range(len(job_sizes)), job_sizes):
            examples += job_examples
            on_progress(len(examples))
    finally:
        pool.shutdown(cancel_futures=True)
    return examples


def _read_high_snr_bursts(recording_directory: Path) -> list[ReceivedBurst]:
    """Demodulate all SigMF recordings under a directory, and return the bursts that have frames and a high SNR."""
    bursts: list[ReceivedBurst] = []
    for path in sorted(recording_directory.rglob("*.sigmf-meta")):
        deframer = Deframer(FORMAT_2)
        for samples in RecordingReader(path).iterate_chunks():
            deframer.push(samples)
            bursts += deframer.latest_bursts
    usable_bursts = [burst for burst in bursts if burst.frames and burst.snr_db >= _MIN_RECORDED_SNR_DB]
    if len(usable_bursts) < _MIN_RECORDED_BURST_COUNT:
        raise InputError(
            f"{recording_directory}: its SigMF recordings contain {len(usable_bursts)} bursts with an SNR of at least "
            f"{_MIN_RECORDED_SNR_DB} dB, but {_MIN_RECORDED_BURST_COUNT} are needed; record more, or raise the TX gain"
        )
    return usable_bursts


def _replay_burst(burst: ReceivedBurst, rng: np.random.Generator) -> Example:
    """Make an example from the estimated channel and the known symbols of a random segment, with fresh noise."""
    segments = split_into_segments(len(burst.channel_estimate.reference_grid))
    segment = segments[rng.integers(len(segments))]
    gains = burst.channel_estimate.gains[segment]
    reference_symbols = burst.channel_estimate.reference_grid[segment]
    snr_db = rng.uniform(_MIN_SNR_DB, min(_MAX_SNR_DB, burst.snr_db - _MIN_SNR_REDUCTION_DB))
    noise_power = np.mean(np.abs(gains) ** 2) * 10 ** (-snr_db / 10)
    noise = rng.standard_normal((*reference_symbols.shape, 2)).view(complex)[..., 0]
    received = gains * reference_symbols + noise * np.sqrt(noise_power / 2)
    _, estimated_noise_power = estimate_gains_and_noise(received, reference_symbols)
    example, _ = make_example(received, reference_symbols, estimated_noise_power, gains)
    return example


def _compute_validation_count(total_count: int) -> int:
    """Return how many of `total_count` examples or bursts are held out for validation."""
    return max(1, round(_VALIDATION_FRACTION * total_count))


def _replay_recordings(
    recording_directory: Path, example_count: int, seed: int, on_progress: Callable[[int], None]
) -> list[Example]:
    """Make examples from recorded bursts. The validation examples come first, and use only the last bursts."""
    bursts = _read_high_snr_bursts(recording_directory)
    validation_burst_count = _compute_validation_count(len(bursts))
    training_bursts = bursts[:-validation_burst_count]
    validation_bursts = bursts[-validation_burst_count:]
    validation_example_count = _compute_validation_count(example_count)
    rng = np.random.default_rng(seed)
    examples = []
    for index in range(example_count):
        split_bursts = validation_bursts if index < validation_example_count else training_bursts
        examples.append(_replay_burst(split_bursts[index % len(split_bursts)], rng))
        on_progress(len(examples))
    return examples


def prepare_channel_dataset(
    recording_directory: Path | None,
    example_count: int,
    output_directory: Path,
    seed: int,
    on_progress: Callable[[int], None],
    measured_channel_path: Path | None = None,
) -> dict[str, int]:
    """Write a training and a validation split of examples for a channel estimator.

    Args:
        recording_directory: SigMF recordings whose channels are replayed. No recorded burst is used in both splits.
            With None, the bursts are simulated.
        example_count: The total number of examples.
        output_directory: The directory of the data set.
        seed: Selects the channels and the noise.
        on_progress: Is called with the number of examples made so far.
        measured_channel_path: A measured channel to simulate, instead of the mixture of channel models.

    Returns:
        The number of examples in the splits `train` and `val`.

    Raises:
        InputError: `output_directory` already has examples, or the recordings have too few usable bursts.
    """
    if get_examples_path(output_directory, "train").exists():
        raise InputError(
            f"{output_directory}: already contains channel examples; choose another --out directory, or remove this one"
        )
    if recording_directory:
        examples = _replay_recordings(recording_directory, example_count, seed, on_progress)
    else:
        channel_kinds = [str(measured_channel_path)] if measured_channel_path else _TRAINING_CHANNELS
        examples = _simulate_examples(channel_kinds, example_count, seed, on_progress)
    validation_count = _compute_validation_count(example_count)
    validation_examples = examples[:validation_count]
    training_examples = examples[validation_count:]
    save_examples(output_directory, "val", stack_examples(validation_examples))
    save_examples(output_directory, "train", stack_examples(training_examples))
    return {"train": len(training_examples), "val": len(validation_examples)}
