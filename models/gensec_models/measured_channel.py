"""Radio channels measured by `gensec rx --keep-channel` or by a Wi-Fi card, prepared for replay.

A file holds snapshots of the frequency response. Loading removes each snapshot's arbitrary timing and phase, and fits
a tapped delay line that can be evaluated at any time and frequency. docs/reference/formats.md defines the file.
"""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from scipy.ndimage import median_filter

from gensec_models.base.arrays import ComplexArray, FloatArray
from gensec_models.base.atomic import open_atomic
from gensec_models.base.errors import InputError, reraise_as_input_error

FORMAT_VERSION = 1

# Limits on a file.
MAX_SNAPSHOT_COUNT = 200_000
_MIN_TONE_COUNT = 16
_MAX_TONE_COUNT = 4096
_MAX_GAIN_COUNT = 64 * MAX_SNAPSHOT_COUNT
_BYTES_PER_GAIN = 16  # complex128
# Fraction of the requested bandwidth that the measured tones must cover.
_MIN_BANDWIDTH_COVERAGE = 0.99

# The fitted paths lie evenly within _MAX_DELAY on either side of the strongest. Delays are in inverse bandwidths.
_PATH_COUNT = 25
_MAX_DELAY = 7.5
# Ridge regularization of the path fit, per tone.
_RIDGE_WEIGHT = 1e-4
# Timing offsets tried per inverse bandwidth when aligning a snapshot.
_TIMING_STEPS_PER_UNIT_DELAY = 48
# Weight of the past in the running average to which snapshots are aligned.
_REFERENCE_MEMORY = 0.7
# Length, in snapshots, of the median filter that removes the steps of automatic gain control.
_LEVEL_FILTER_LENGTH = 21
# Frequencies at which the in-band power is evaluated.
_POWER_FREQUENCY_COUNT = 17
# A Wi-Fi card also reports ports without an antenna. Ports below this fraction of the strongest are dropped.
_MIN_ANTENNA_POWER_RATIO = 1e-3


@dataclass(frozen=True)
class MeasuredChannel:
    """A time-varying tapped delay line for each antenna, of mean power 1 in the band.

    Attributes:
        times_s: Time of each snapshot, ascending from 0.
        delays_s: Delay of each path, ascending from 0.
        gains: Complex path gains, shape (antennas, snapshots, paths).
    """

    times_s: FloatArray
    delays_s: FloatArray
    gains: ComplexArray

    def draw_replay_start(self, rng: np.random.Generator) -> tuple[int, float]:
        """Draw the antenna index and the start time in seconds of a replay."""
        antenna_index = int(rng.integers(len(self.gains)))
        start_time_s = rng.uniform(0, 2 * self.times_s[-1])
        return antenna_index, start_time_s

    def interpolate_path_gains(self, antenna: int, times_s: FloatArray) -> ComplexArray:
        """Interpolate one antenna's path gains linearly between snapshots.

        The measurement is replayed forward and backward in turn, so the gains never jump.

        Args:
            antenna: Index of the antenna.
            times_s: Times of the replay, shape (times,). They may exceed the measurement's duration.

        Returns:
            Shape (times, paths).
        """
        duration_s = self.times_s[-1]
        snapshot_count = len(self.times_s)
        reflected_times_s = duration_s - np.abs(times_s % (2 * duration_s) - duration_s)
        fractional_indices = np.interp(reflected_times_s, self.times_s, np.arange(snapshot_count))
        previous_indices = fractional_indices.astype(int).clip(max=snapshot_count - 2)
        next_weights = (fractional_indices - previous_indices)[:, None]
        previous_gains = self.gains[antenna, previous_indices]
        next_gains = self.gains[antenna, previous_indices + 1]
        gains: ComplexArray = (1 - next_weights) * previous_gains + next_weights * next_gains
        return gains

    def compute_frequency_responses(self, gains: ComplexArray, frequencies_hz: FloatArray) -> ComplexArray:
        """Convert path gains (..., paths) to frequency responses (..., frequencies) at offsets from the carrier."""
        responses: ComplexArray = gains @ np.exp(-2j * np.pi * np.outer(self.delays_s, frequencies_hz))
        return responses


@dataclass(frozen=True)
class _Snapshots:
    """A file's valid frequency responses, shape (snapshots, antennas, tones), in the order of time."""

    responses: ComplexArray
    times_s: FloatArray
    tones_hz: FloatArray
    has_true_level: bool


def save_measured_channel(path: Path, gains: ComplexArray, times_s: FloatArray, frequencies_hz: FloatArray) -> None:
    """Write a measured channel atomically, as an .npz file.

    Args:
        path: File to write.
        gains: Frequency responses at their true level, shape (snapshots, tones) or (snapshots, tones, antennas).
        times_s: Time of each snapshot.
        frequencies_hz: Offset of each tone from the carrier.
    """
    with open_atomic(path) as file:
        np.savez(file, format_version=FORMAT_VERSION, h=gains.astype(np.complex64), t=times_s, f=frequencies_hz)


def load_measured_channel(path: str | Path, bandwidth_hz: float) -> MeasuredChannel:
    """Load a measured channel, scaled to mean power 1 within `bandwidth_hz` around the carrier.

    The result is cached until the file changes.

    Raises:
        InputError: The file is unreadable or malformed, or its tones do not cover `bandwidth_hz`.
    """
    with reraise_as_input_error(f"{path}:", OSError):
        return _load_cached(Path(path).resolve(), Path(path).stat().st_mtime_ns, bandwidth_hz)


@lru_cache(maxsize=4)
def _load_cached(path: Path, _modification_time_ns: int, bandwidth_hz: float) -> MeasuredChannel:
    """Read, align, fit and normalize a channel. The modification time is only part of the cache key."""
    snapshots = _read_snapshots(path)
    tones_hz = snapshots.tones_hz
    covered_bandwidth_hz = 2 * min(tones_hz.max(), -tones_hz.min())
    if covered_bandwidth_hz < _MIN_BANDWIDTH_COVERAGE * bandwidth_hz:
        raise InputError(
            f"{path}: array f covers {covered_bandwidth_hz:g} Hz around the carrier, less than the bandwidth of "
            f"{bandwidth_hz:g} Hz; lower --bandwidth or use a wider measurement"
        )
    if not snapshots.has_true_level:
        _smooth_levels_in_place(snapshots.responses)
    delays_s = np.linspace(-_MAX_DELAY, _MAX_DELAY, _PATH_COUNT) / np.ptp(tones_hz)
    path_gains = _fit_path_gains(_align_snapshots(snapshots.responses, tones_hz), tones_hz, delays_s)
    channel = MeasuredChannel(times_s=snapshots.times_s, delays_s=delays_s - delays_s[0], gains=path_gains)
    return _normalize_antennas(channel, bandwidth_hz)


def _read_snapshots(path: Path) -> _Snapshots:
    """Read and validate a file. Snapshots that are zero, not finite or at a repeated time are dropped."""
    with (
        reraise_as_input_error(f"{path}: is not a measured channel, an .npz file with arrays h, t and f:", Exception),
        np.load(path) as arrays,
    ):
        uncompressed_size = sum(entry.file_size for entry in arrays.zip.infolist())
        if uncompressed_size > _BYTES_PER_GAIN * _MAX_GAIN_COUNT:
            raise InputError(f"{path}: holds more than {_MAX_GAIN_COUNT:,} gains; use a shorter measurement")
        version = arrays.get("format_version")
        if version not in (None, FORMAT_VERSION):
            raise InputError(
                f"{path}: has format version {version}, but this release reads {FORMAT_VERSION}; upgrade gr-gensec"
            )
        responses = np.atleast_3d(arrays["h"]).astype(complex)
        # The product converts integers to floats, and fails for text.
        times_s = arrays["t"] * 1.0
        tones_hz = arrays["f"] * 1.0

    if responses.ndim != 3 or times_s.shape != responses.shape[:1] or tones_hz.shape != responses.shape[1:2]:
        raise InputError(
            f"{path}: h must be of shape (len(t), len(f)) or (len(t), len(f), antennas), "
            f"but the shapes are h={responses.shape}, t={times_s.shape}, f={tones_hz.shape}"
        )
    is_valid = np.isfinite(responses).all(axis=(1, 2)) & responses.any(axis=(1, 2)) & np.isfinite(times_s)
    times_s, sorted_indices = np.unique(times_s[is_valid], return_index=True)
    if not 2 <= len(times_s) <= MAX_SNAPSHOT_COUNT:
        raise InputError(
            f"{path}: needs 2 to {MAX_SNAPSHOT_COUNT:,} finite, nonzero snapshots at different times, "
            f"but has {len(times_s):,}"
        )
    if not _MIN_TONE_COUNT <= len(tones_hz) <= _MAX_TONE_COUNT or not np.isfinite(tones_hz).all():
        raise InputError(
            f"{path}: array f needs {_MIN_TONE_COUNT} to {_MAX_TONE_COUNT:,} tones, all finite, "
            f"but has {len(tones_hz):,}, of which {np.isfinite(tones_hz).sum():,} are finite"
        )
    return _Snapshots(
        responses=responses[is_valid][sorted_indices].swapaxes(1, 2),
        times_s=times_s - times_s[0],
        tones_hz=tones_hz,
        has_true_level=version is not None,
    )


def _smooth_levels_in_place(responses: ComplexArray) -> None:
    """Remove the level steps that a card's gain control makes from packet to packet. Fading is slower, and stays."""
    levels = np.linalg.norm(responses, axis=(1, 2))
    responses *= (median_filter(levels, _LEVEL_FILTER_LENGTH) / levels)[:, None, None]


def _align_snapshots(responses: ComplexArray, tones_hz: FloatArray) -> ComplexArray:
    """Remove each snapshot's arbitrary timing offset and per-antenna phase, by matching it to those before it."""
    max_step = _MAX_DELAY * _TIMING_STEPS_PER_UNIT_DELAY
    offsets_s = np.arange(-max_step, max_step + 1) / (_TIMING_STEPS_PER_UNIT_DELAY * np.ptp(tones_hz))
    phase_ramps = np.exp(2j * np.pi * np.outer(offsets_s, tones_hz))
    strongest_path_index = np.linalg.norm(responses[0] @ phase_ramps.T, axis=0).argmax()
    reference = responses[0] * phase_ramps[strongest_path_index]
    aligned = np.empty_like(responses)
    for index, snapshot in enumerate(responses):
        correlations = phase_ramps @ (snapshot * reference.conj()).T
        offset_index = np.abs(correlations).sum(axis=1).argmax()
        phase_corrections = np.exp(-1j * np.angle(correlations[offset_index]))
        aligned[index] = snapshot * phase_ramps[offset_index] * phase_corrections[:, None]
        reference = _REFERENCE_MEMORY * reference + (1 - _REFERENCE_MEMORY) * aligned[index]
    return aligned


def _fit_path_gains(responses: ComplexArray, tones_hz: FloatArray, delays_s: FloatArray) -> ComplexArray:
    """Fit the gains (antennas, snapshots, paths) of paths at `delays_s` to the responses, by ridge regression."""
    path_responses = np.exp(-2j * np.pi * np.outer(tones_hz, delays_s))
    adjoint = path_responses.conj().T
    regularization = _RIDGE_WEIGHT * len(tones_hz) * np.eye(len(delays_s))
    pseudoinverse = np.linalg.solve(adjoint @ path_responses + regularization, adjoint)
    path_gains: ComplexArray = responses @ pseudoinverse.T
    return path_gains.swapaxes(0, 1)


def _normalize_antennas(channel: MeasuredChannel, bandwidth_hz: float) -> MeasuredChannel:
    """Drop unconnected antenna ports, and scale each other one to mean power 1 in the band."""
    frequencies_hz = np.linspace(-0.5, 0.5, _POWER_FREQUENCY_COUNT) * bandwidth_hz
    powers = np.mean(np.abs(channel.compute_frequency_responses(channel.gains, frequencies_hz)) ** 2, axis=(1, 2))
    is_connected = powers > _MIN_ANTENNA_POWER_RATIO * powers.max()
    gains = channel.gains[is_connected] / np.sqrt(powers[is_connected, None, None])
    return MeasuredChannel(times_s=channel.times_s, delays_s=channel.delays_s, gains=gains)
