"""Confirmation of a detected preamble, and estimation of the burst's timing and carrier frequency offset (CFO).

A CFO moves the correlation peaks of the up-chirp and the down-chirp in opposite directions. Their positions therefore
give coarse estimates of both quantities without a two-dimensional search. `fine_sync` then refines them.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import fft

from gensec.phy.dsp import compute_power
from gensec.phy.modes import Mode
from gensec.phy.numerology import OCCUPIED_FRACTION
from gensec.phy.preamble import make_preamble
from gensec.phy.sync.correlation import compute_dot_product, correlate_directly
from gensec.phy.sync.fine_sync import MAX_PATH_DELAY_SAMPLES, refine_synchronization
from gensec.phy.sync.preamble_detection import compute_cumulative_energy, compute_detection_threshold
from gensec_models.base.arrays import ComplexArray
from gensec_models.base.compiled import njit_fastmath

MAX_CFO = 0.13
"""The largest CFO that can be received, in cycles per sample: 260 kHz at 2 MS/s. Beyond it, the band's edge is lost."""
_MAX_DETECTABLE_CFO = 0.3
"""Up to this CFO, a preamble is still recognized, so that the receiver can report the offset."""

# The arguments of `compute_detection_threshold` for the down-chirp alone, and by mode for the whole preamble.
_DOWN_CHIRP_FALSE_ALARM_EXPONENT = 9
_PREAMBLE_FALSE_ALARM_EXPONENTS = (42, 42, 42, 42, 42, 42, 34)

_MIN_RELATIVE_PATH_POWER = 0.15
"""In the coarse search, a path's weight is its power relative to the strongest path's, minus this."""
_ENERGY_FLOOR_RATIO = 1e-9
"""Relative to the energy of all samples. It prevents a division by zero in silence."""
_MAX_DIRECT_CHIRP_SAMPLES = 128
"""Up to this chirp length, direct correlation is faster than calling the FFT."""

_CFO_STD_MARGIN = 1.5
"""The CFO's assumed standard deviation, relative to the Cramer-Rao bound."""
_MIN_NOISE_FRACTION = 1e-3
"""Keeps that bound positive in a noiseless stream."""


class SyncResult(NamedTuple):
    """What the preamble shows about a burst.

    Attributes:
        start_sample: Where the preamble starts on the strongest path.
        cfo: The carrier frequency offset, in cycles per sample.
        cfo_std: Its standard error.
        window_shift_samples: The center of all paths relative to the strongest. The FFT windows are delayed by this.
        gains: The channel gain of each subcarrier, of shape (SUBCARRIER_COUNT,).
        noise_power: The noise power per resource element.
        is_mirrored: Whether the spectrum is inverted. If so, the other fields apply to the conjugated samples.
    """

    start_sample: int
    cfo: float
    cfo_std: float
    window_shift_samples: int
    gains: ComplexArray
    noise_power: float
    is_mirrored: bool


def compute_search_margin(mode: Mode) -> int:
    """Return how many samples `synchronize_preamble` needs before and after a candidate's up-chirp.

    The down-chirp may follow the up-chirp or precede it, and the CFO and the multipath delays move it further.
    """
    max_cfo_shift = int(2 * _MAX_DETECTABLE_CFO * mode.chirp_samples / OCCUPIED_FRACTION)
    return mode.chirp_samples + max_cfo_shift + 3 * MAX_PATH_DELAY_SAMPLES


@cache
def _get_conjugate_preambles(chirp_samples: int) -> ComplexArray:
    """Return shape (2, 2 * chirp_samples): the conjugate preamble without delay, and delayed by half a sample."""
    return np.stack([make_preamble(chirp_samples), make_preamble(chirp_samples, 0.5)]).conj()


@cache
def _get_down_chirp_filter(mode: Mode) -> ComplexArray:
    """Return the spectrum of the down-chirp's matched filter."""
    fft_size = fft.next_fast_len(mode.chirp_samples + 2 * compute_search_margin(mode))
    spectrum: ComplexArray = fft.fft(make_preamble(mode.chirp_samples)[mode.chirp_samples :], fft_size)
    return spectrum.conj()


def _correlate_down_chirp(samples: ComplexArray, mode: Mode) -> ComplexArray:
    """Return the correlation with a down-chirp that starts at each sample."""
    if mode.chirp_samples <= _MAX_DIRECT_CHIRP_SAMPLES:
        return correlate_directly(samples, _get_conjugate_preambles(mode.chirp_samples)[0, mode.chirp_samples :])
    filter_spectrum = _get_down_chirp_filter(mode)
    correlations: ComplexArray = fft.ifft(fft.fft(samples, len(filter_spectrum)) * filter_spectrum, overwrite_x=True)
    return correlations


@njit_fastmath
def _locate_chirps(
    samples: ComplexArray, down_correlations: ComplexArray, conjugate_up_chirp: ComplexArray
) -> tuple[int, int, float]:
    """Return where the strongest path's up-chirp and down-chirp start in `samples`, and the down-chirp's match.

    Two paths may be equally strong, so the highest peaks of the two chirps need not belong to the same path. The whole
    delay profile of the up-chirp, which is in the center of `samples`, is therefore aligned with the down-chirp's.
    """
    chirp_samples = len(conjugate_up_chirp)
    lag_count = 2 * MAX_PATH_DELAY_SAMPLES + 1
    first_up_start = (len(samples) - chirp_samples) // 2 - MAX_PATH_DELAY_SAMPLES
    up_powers = np.empty(lag_count)
    for lag in range(lag_count):
        up_powers[lag] = compute_power(compute_dot_product(conjugate_up_chirp, samples[first_up_start + lag :]))
    strongest_lag = up_powers.argmax()

    cumulative_energy = compute_cumulative_energy(samples)
    energy_floor = _ENERGY_FLOOR_RATIO * cumulative_energy[-1]
    down_matches = np.empty(len(samples) - chirp_samples + 1)
    for start in range(len(down_matches)):
        window_energy = cumulative_energy[start + chirp_samples] - cumulative_energy[start] + energy_floor
        down_matches[start] = compute_power(np.complex128(down_correlations[start])) / (chirp_samples * window_energy)

    scores = np.zeros(len(down_matches) - lag_count + 1)
    for lag in range(lag_count):
        weight = up_powers[lag] / up_powers[strongest_lag] - _MIN_RELATIVE_PATH_POWER
        if weight > 0:
            for start in range(len(scores)):
                scores[start] += weight * down_matches[start + lag]
    scores[: 2 * MAX_PATH_DELAY_SAMPLES] = 0
    scores[-2 * MAX_PATH_DELAY_SAMPLES :] = 0
    down_start = scores.argmax() + strongest_lag
    return int(first_up_start + strongest_lag), int(down_start), down_matches[down_start - 1 : down_start + 2].max()


def _compute_cfo_std(match: float, chirp_samples: int) -> float:
    """Return the CFO's standard error from the Cramer-Rao bound, with all paths but the strongest counted as noise."""
    noise_fraction = max(1 - match, _MIN_NOISE_FRACTION)
    phase_std = (3 * noise_fraction / (match * chirp_samples)) ** 0.5
    return float(_CFO_STD_MARGIN * phase_std / (4 * np.pi * chirp_samples))


def synchronize_preamble(samples: ComplexArray, first_sample: int, mode: Mode) -> SyncResult | None:
    """Confirm a candidate from `detect_preambles`, and estimate its timing, CFO and channel.

    Args:
        samples: The candidate's up-chirp, with `compute_search_margin(mode)` samples before it and after it.
        first_sample: The index of `samples[0]` in the stream.
        mode: The candidate's mode.

    Returns:
        The estimates, or None if the candidate is a false alarm.
    """
    chirp_samples = mode.chirp_samples
    conjugate_preambles = _get_conjugate_preambles(chirp_samples)
    down_correlations = _correlate_down_chirp(samples, mode)
    up_start, down_start, down_match = _locate_chirps(
        samples, down_correlations, conjugate_preambles[0, :chirp_samples]
    )
    if not down_match > compute_detection_threshold(_DOWN_CHIRP_FALSE_ALARM_EXPONENT, chirp_samples):
        return None

    coarse_start = (up_start + down_start - chirp_samples) // 2
    coarse_cfo = (abs(down_start - up_start) - chirp_samples) / 2 * OCCUPIED_FRACTION / chirp_samples
    window_start = coarse_start - MAX_PATH_DELAY_SAMPLES
    window_end = coarse_start + 2 * chirp_samples + MAX_PATH_DELAY_SAMPLES
    if window_start < 0 or window_end > len(samples) or abs(coarse_cfo) > _MAX_DETECTABLE_CFO:
        return None

    # Inverting the spectrum turns each chirp into the other, so the down-chirp comes first.
    is_mirrored = down_start < up_start
    window = samples[window_start:window_end]
    delay, cfo, match, window_shift, gains, noise_power = refine_synchronization(
        window.conj() if is_mirrored else window, coarse_cfo, conjugate_preambles
    )
    if not match > compute_detection_threshold(_PREAMBLE_FALSE_ALARM_EXPONENTS[mode.index], 2 * chirp_samples):
        return None
    return SyncResult(
        start_sample=first_sample + coarse_start + delay,
        cfo=cfo,
        cfo_std=_compute_cfo_std(match, chirp_samples),
        window_shift_samples=window_shift,
        gains=gains,
        noise_power=noise_power,
        is_mirrored=is_mirrored,
    )
