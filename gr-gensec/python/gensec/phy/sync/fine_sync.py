"""The fine search over delay and frequency on a whole preamble, which also gives a first channel estimate."""

import numpy as np

from gensec.phy.dsp import EPSILON, compute_power, interpolate_peak, make_phase_ramp, make_phasor
from gensec.phy.numerology import CYCLIC_PREFIX_SAMPLES, OCCUPIED_FRACTION, SUBCARRIER_COUNT
from gensec.phy.ofdm import make_delay_compensation
from gensec.phy.sync.correlation import accumulate_product
from gensec_models.base.arrays import ComplexArray, FloatArray
from gensec_models.base.compiled import njit_fastmath

MAX_PATH_DELAY_SAMPLES = CYCLIC_PREFIX_SAMPLES
"""Paths are searched for within this distance before and after the coarse timing."""
_LAG_COUNT = 2 * MAX_PATH_DELAY_SAMPLES
_TAP_COUNT = 2 * _LAG_COUNT
"""The impulse response is estimated in steps of half a sample."""

_SECTION_COUNT = 16
"""The preamble is correlated in this many sections, so that a residual CFO can be removed afterward."""
_FREQUENCY_STEP_CYCLES = 0.25
"""The step of the search for the residual CFO, in cycles per preamble."""
_FREQUENCY_STEPS_PER_SIDE = 8

_MAX_PATH_COUNT = 6
# A path after the strongest must exceed both the noise and the strongest path by these power ratios.
_MIN_PATH_SNR = 7.0
_MIN_RELATIVE_PATH_POWER = 0.01

# These keep the noise estimates positive in a noiseless stream.
_MAX_MATCH = 0.99
_MIN_NOISE_FRACTION = 1e-3


@njit_fastmath
def _correlate_sections(samples: ComplexArray, conjugate_preambles: ComplexArray) -> FloatArray:
    """Correlate each section of the preamble with `samples`, at half-sample delays from 0.

    Returns:
        Shape (2, _SECTION_COUNT, _TAP_COUNT): the real and the imaginary parts.
    """
    components = np.empty((2, len(samples)), np.float32)
    for index in range(len(samples)):
        components[0, index] = samples[index].real
        components[1, index] = samples[index].imag

    correlations = np.empty((2, _SECTION_COUNT, _TAP_COUNT), np.float32)
    section_samples = conjugate_preambles.shape[1] // _SECTION_COUNT
    sums = np.empty((2, _LAG_COUNT), np.float32)
    for half_sample in range(2):
        for section in range(_SECTION_COUNT):
            sums[:] = 0
            for start in range(section * section_samples, (section + 1) * section_samples):
                end = start + _LAG_COUNT
                factor = conjugate_preambles[half_sample, start]
                accumulate_product(sums, factor, components[0, start:end], components[1, start:end])
            for lag in range(_LAG_COUNT):
                correlations[0, section, 2 * lag + half_sample] = sums[0, lag]
                correlations[1, section, 2 * lag + half_sample] = sums[1, lag]
    return correlations


@njit_fastmath
def _combine_sections(correlations: FloatArray, cycles_per_preamble: float, sums: FloatArray) -> None:
    """Write the sum over the sections, after removing a CFO, to `sums` of shape (2, _TAP_COUNT)."""
    sums[:] = 0
    phasor = make_phasor(-cycles_per_preamble / (2 * _SECTION_COUNT))
    phasor_step = make_phasor(-cycles_per_preamble / _SECTION_COUNT)
    for section in range(_SECTION_COUNT):
        accumulate_product(sums, np.complex64(phasor), correlations[0, section], correlations[1, section])
        phasor *= phasor_step


@njit_fastmath
def _search_residual_cfo(correlations: FloatArray) -> float:
    """Return the CFO, in cycles per preamble, that maximizes the sum of the squared tap powers."""
    scores = np.empty(2 * _FREQUENCY_STEPS_PER_SIDE + 1)
    sums = np.empty((2, _TAP_COUNT), np.float32)
    for step in range(len(scores)):
        _combine_sections(correlations, (step - _FREQUENCY_STEPS_PER_SIDE) * _FREQUENCY_STEP_CYCLES, sums)
        score = EPSILON
        for tap in range(_TAP_COUNT):
            score += (float(sums[0, tap]) ** 2 + float(sums[1, tap]) ** 2) ** 2
        scores[step] = np.log(score)
    best_step = int(scores.argmax())
    return (best_step + interpolate_peak(scores, best_step) - _FREQUENCY_STEPS_PER_SIDE) * _FREQUENCY_STEP_CYCLES


@njit_fastmath
def _extract_paths(taps: ComplexArray, tap_noise_power: float) -> tuple[FloatArray, ComplexArray]:
    """Find discrete paths by successive cancellation, which overwrites `taps`.

    Returns:
        The paths' delays in samples after the first tap, and their gains. The strongest path is first.
    """
    delays = np.empty(_MAX_PATH_COUNT)
    gains = np.empty(_MAX_PATH_COUNT, np.complex128)
    powers = np.empty(_TAP_COUNT)
    for path in range(_MAX_PATH_COUNT):
        for tap in range(_TAP_COUNT):
            powers[tap] = compute_power(taps[tap])
        peak_tap = int(powers.argmax())
        if path > 0:
            min_power = max(_MIN_PATH_SNR * tap_noise_power, _MIN_RELATIVE_PATH_POWER * compute_power(gains[0]))
            if powers[peak_tap] < min_power:
                return delays[:path], gains[:path]
        delays[path] = (peak_tap + interpolate_peak(powers, peak_tap)) / 2
        gains[path] = taps[peak_tap] / np.sinc(OCCUPIED_FRACTION * (peak_tap / 2 - delays[path]))
        for tap in range(_TAP_COUNT):
            taps[tap] -= gains[path] * np.sinc(OCCUPIED_FRACTION * (tap / 2 - delays[path]))
    return delays, gains


@njit_fastmath
def _choose_window_shift(delays_samples: FloatArray, path_gains: ComplexArray, start: int) -> int:
    """Return the delay after `start` around which the paths are centered, so that they fit in the cyclic prefix."""
    max_shift = CYCLIC_PREFIX_SAMPLES // 2
    costs = np.zeros(2 * max_shift + 1)
    for path in range(len(delays_samples)):
        for index in range(len(costs)):
            costs[index] += abs(path_gains[path]) * (delays_samples[path] - start - index + max_shift) ** 4
    return int(costs.argmin()) - max_shift


@njit_fastmath
def refine_synchronization(
    samples: ComplexArray, coarse_cfo: float, conjugate_preambles: ComplexArray
) -> tuple[int, float, float, int, ComplexArray, float]:
    """Refine the timing and the CFO of a preamble, and estimate the channel from it.

    Args:
        samples: The preamble by the coarse timing, with `MAX_PATH_DELAY_SAMPLES` more samples at each end.
        coarse_cfo: In cycles per sample.
        conjugate_preambles: Shape (2, preamble_samples): without delay, and delayed by half a sample.

    Returns:
        The strongest path's delay relative to the coarse timing, the CFO, the strongest path's match, and then
        `window_shift_samples`, `gains` and `noise_power` as in `SyncResult`.
    """
    preamble_samples = conjugate_preambles.shape[1]
    correlations = _correlate_sections(samples * make_phase_ramp(-coarse_cfo, len(samples)), conjugate_preambles)
    received_power = EPSILON
    for sample in samples[MAX_PATH_DELAY_SAMPLES : MAX_PATH_DELAY_SAMPLES + preamble_samples]:
        received_power += compute_power(sample) / preamble_samples

    residual_cycles = _search_residual_cfo(correlations)
    cfo = coarse_cfo + residual_cycles / preamble_samples
    sums = np.empty((2, _TAP_COUNT), np.float32)
    _combine_sections(correlations, residual_cycles, sums)
    taps = (sums[0] + 1j * sums[1]) / preamble_samples
    match = np.max(taps.real**2 + taps.imag**2) / received_power

    tap_noise_power = received_power * (1 - min(match, _MAX_MATCH)) / (OCCUPIED_FRACTION * preamble_samples)
    delays, path_gains = _extract_paths(taps, tap_noise_power)
    start = round(delays[0])
    gains = np.zeros(SUBCARRIER_COUNT, np.complex64)
    for path in range(len(delays)):
        gains += make_delay_compensation(start - delays[path]) * (path_gains[path] * make_phasor(coarse_cfo * start))
    signal_power = float(np.mean(gains.real**2 + gains.imag**2))
    noise_power = OCCUPIED_FRACTION * max(received_power - signal_power, _MIN_NOISE_FRACTION * received_power)
    window_shift = _choose_window_shift(delays, path_gains, start)
    return start - MAX_PATH_DELAY_SAMPLES, cfo, match, window_shift, gains, noise_power
