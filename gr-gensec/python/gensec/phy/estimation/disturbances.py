"""Detection of the parts of a burst that differ from the rest, because of dropped samples, a fade or interference.

A disturbance is an interval of OFDM symbols with a different gain or noise power, or a subcarrier with more noise. Both
are found by likelihood ratio tests on the reference elements.
"""

from typing import NamedTuple

import numpy as np

from gensec.phy.dsp import EPSILON, compute_power
from gensec.phy.numerology import SUBCARRIER_COUNT
from gensec_models.base.arrays import ComplexArray, FloatArray, IntArray
from gensec_models.base.compiled import njit_cached, njit_fastmath

_INTERVAL_LLR_THRESHOLD = 18.0
"""The log-likelihood ratio that a disturbed interval needs. About one undisturbed burst in 10,000 exceeds it."""
_SUBCARRIER_LLR_THRESHOLD = 13.0
"""The log-likelihood ratio that a disturbed subcarrier needs."""
# An interval must also differ by one of these amounts. Otherwise, phase noise and clipped peaks would split every burst
# at high SNR. A subcarrier must reach the noise ratio.
_MIN_RELATIVE_GAIN_CHANGE = 0.3
_MIN_NOISE_RATIO = 3.0

_MAX_INTERVAL_COUNT = 6
"""The search ends when it has found this many intervals."""
_COARSE_BOUNDARY_COUNT = 24
"""Interval boundaries are first searched for on a grid of about this many points."""
_REFINEMENT_FACTOR = 4
"""Each refinement divides the grid's step by this."""
_FAST_GAIN_CHANGE = 0.005
"""If the estimated gains change faster than this, by `_compute_max_gain_change`, they may hide a discontinuity."""
_GAIN_CHANGE_COLUMN_STRIDE = 8

_MIN_RELATIVE_GAIN = 1e-3
"""The gain that is assigned to an interval without any signal."""
_MAX_NOISE_RATIO = 1e12
_MIN_NOISE_FRACTION = 1e-6
"""A floor on the residual energy relative to the expected energy. Without it, exact silence would seem noiseless."""
_COMMON_NOISE_FLOOR_FRACTION = 1 / 8
"""When two parts' SNRs are compared, each noise power is at least this fraction of the sum of both."""
_MEDIAN_BIAS = 0.44
"""The median of an average of n powers lies below its mean. The factor 1 + 0.44 / n corrects for that."""

# The columns of an array of per-symbol sums over the reference elements. "Expected" is the gain times the reference.
_EXPECTED_ENERGY = 0
_CORRELATION = 1
_RECEIVED_ENERGY = 2
_ELEMENT_COUNT = 3
_SUM_COUNT = 4


class DisturbanceProfile(NamedTuple):
    """The gain and the noise power throughout a burst, relative to those of its undisturbed part.

    Attributes:
        relative_gains: Shape (symbol_count, 1).
        relative_noise_powers: Shape (symbol_count, SUBCARRIER_COUNT).
    """

    relative_gains: ComplexArray
    relative_noise_powers: FloatArray

    def whiten(self, received: ComplexArray, reference: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        """Return both grids, scaled such that the undisturbed channel and noise power describe all their elements."""
        scales = self.relative_noise_powers**-0.5
        return received * scales, reference * self.relative_gains * scales


@njit_fastmath
def _sum_reference_elements(
    received: ComplexArray, reference: ComplexArray, gains: ComplexArray
) -> tuple[ComplexArray, FloatArray, FloatArray]:
    """Return the per-symbol sums, and for each subcarrier the residual energy and the number of reference elements."""
    symbol_sums = np.zeros((len(reference), _SUM_COUNT), np.complex128)
    residual_energies = np.zeros(SUBCARRIER_COUNT)
    element_counts = np.zeros(SUBCARRIER_COUNT)
    for symbol_index in range(len(reference)):
        for column in range(SUBCARRIER_COUNT):
            if reference[symbol_index, column] != 0:
                actual = np.complex128(received[symbol_index, column])
                expected = np.complex128(gains[symbol_index, column] * reference[symbol_index, column])
                symbol_sums[symbol_index, _EXPECTED_ENERGY] += compute_power(expected)
                symbol_sums[symbol_index, _CORRELATION] += actual * np.conj(expected)
                symbol_sums[symbol_index, _RECEIVED_ENERGY] += compute_power(actual)
                symbol_sums[symbol_index, _ELEMENT_COUNT] += 1
                residual_energies[column] += compute_power(actual - expected)
                element_counts[column] += 1
    return symbol_sums, residual_energies, element_counts


@njit_cached
def _accumulate_sums(symbol_sums: ComplexArray) -> ComplexArray:
    """Return an array with one more row, whose row n is the sum of `symbol_sums[:n]`."""
    cumulative = np.zeros((len(symbol_sums) + 1, _SUM_COUNT), np.complex128)
    for symbol_index in range(len(symbol_sums)):
        for column in range(_SUM_COUNT):
            cumulative[symbol_index + 1, column] = cumulative[symbol_index, column] + symbol_sums[symbol_index, column]
    return cumulative


@njit_cached
def _fit_interval(cumulative: ComplexArray, start: int, end: int, complement: bool) -> tuple[complex, float, float]:
    """Fit one gain and one noise power to the symbols from `start` to `end`, or with `complement` to all others.

    Returns:
        The gain relative to the channel estimate, the noise power, and the log-likelihood.
    """
    expected_energy = (cumulative[end, _EXPECTED_ENERGY] - cumulative[start, _EXPECTED_ENERGY]).real
    correlation = cumulative[end, _CORRELATION] - cumulative[start, _CORRELATION]
    received_energy = (cumulative[end, _RECEIVED_ENERGY] - cumulative[start, _RECEIVED_ENERGY]).real
    element_count = (cumulative[end, _ELEMENT_COUNT] - cumulative[start, _ELEMENT_COUNT]).real
    if complement:
        expected_energy = cumulative[-1, _EXPECTED_ENERGY].real - expected_energy
        correlation = cumulative[-1, _CORRELATION] - correlation
        received_energy = cumulative[-1, _RECEIVED_ENERGY].real - received_energy
        element_count = cumulative[-1, _ELEMENT_COUNT].real - element_count
    expected_energy += EPSILON
    residual_energy = received_energy - compute_power(correlation) / expected_energy
    noise_power = max(residual_energy, _MIN_NOISE_FRACTION * expected_energy, EPSILON) / max(element_count - 1, 1)
    return correlation / expected_energy, noise_power, 1 - element_count * np.log(noise_power)


@njit_cached
def _search_intervals(cumulative: ComplexArray, starts: IntArray, ends: IntArray) -> tuple[int, int, float]:
    """Return the start, the end and the log-likelihood ratio of the candidate that differs most from its complement."""
    symbol_count = len(cumulative) - 1
    _, _, uniform_log_likelihood = _fit_interval(cumulative, 0, symbol_count, False)
    best_start = 0
    best_end = 1
    best_llr = -np.inf
    for start in starts:
        for end in ends:
            if 0 < end - start < symbol_count:
                _, _, inside_log_likelihood = _fit_interval(cumulative, start, end, False)
                _, _, outside_log_likelihood = _fit_interval(cumulative, start, end, True)
                llr = inside_log_likelihood + outside_log_likelihood - uniform_log_likelihood
                if llr > best_llr:
                    best_start = start
                    best_end = end
                    best_llr = llr
    return best_start, best_end, best_llr


@njit_cached
def _find_most_distinct_interval(cumulative: ComplexArray) -> tuple[int, int, float]:
    """Run `_search_intervals` on a coarse grid, and refine the boundaries as long as the result is promising."""
    symbol_count = len(cumulative) - 1
    step = -(-symbol_count // _COARSE_BOUNDARY_COUNT)
    boundaries = np.append(np.arange(0, symbol_count, step), symbol_count)
    start, end, llr = _search_intervals(cumulative, boundaries, boundaries)
    while step > 1 and llr > _INTERVAL_LLR_THRESHOLD / 2:
        step = -(-step // _REFINEMENT_FACTOR)
        offsets = np.arange(-_REFINEMENT_FACTOR, _REFINEMENT_FACTOR + 1) * step
        starts = np.minimum(np.maximum(start + offsets, 0), symbol_count)
        ends = np.minimum(np.maximum(end + offsets, 0), symbol_count)
        start, end, llr = _search_intervals(cumulative, starts, ends)
    return start, end, llr


@njit_cached
def _find_disturbed_symbols(symbol_sums: ComplexArray) -> IntArray:
    """Split the symbols into an interval and its complement, and return the indices of the part with the lower SNR.

    The result is empty unless the two parts clearly differ.
    """
    cumulative = _accumulate_sums(symbol_sums)
    start, end, llr = _find_most_distinct_interval(cumulative)
    inside_gain, inside_noise, _ = _fit_interval(cumulative, start, end, False)
    outside_gain, outside_noise, _ = _fit_interval(cumulative, start, end, True)
    larger_gain = max(abs(inside_gain), abs(outside_gain))
    gains_differ = abs(inside_gain - outside_gain) > _MIN_RELATIVE_GAIN_CHANGE * larger_gain
    noises_differ = max(inside_noise, outside_noise) > _MIN_NOISE_RATIO * min(inside_noise, outside_noise)
    if llr < _INTERVAL_LLR_THRESHOLD or not (gains_differ or noises_differ):
        return np.arange(0)

    # Without the floor, a part that is silent or holds only noise could have the higher SNR.
    noise_floor = (inside_noise + outside_noise) * _COMMON_NOISE_FLOOR_FRACTION
    inside_snr = compute_power(inside_gain) / max(inside_noise, noise_floor)
    outside_snr = compute_power(outside_gain) / max(outside_noise, noise_floor)
    if inside_snr < outside_snr:
        return np.arange(start, end)
    return np.concatenate((np.arange(start), np.arange(end, len(symbol_sums))))


@njit_cached
def _estimate_subcarrier_noise(residual_energies: FloatArray, element_counts: FloatArray) -> FloatArray:
    """Return each subcarrier's noise power relative to the typical one, or 1 unless it is clearly higher."""
    noise_powers = residual_energies / np.maximum(element_counts, 1)
    bias_correction = 1 + _MEDIAN_BIAS * SUBCARRIER_COUNT / element_counts.sum()
    typical_noise_power = np.median(noise_powers[element_counts > 0]) * bias_correction + EPSILON
    noise_ratios = np.ones(SUBCARRIER_COUNT)
    for column in range(SUBCARRIER_COUNT):
        ratio = noise_powers[column] / typical_noise_power
        if ratio > _MIN_NOISE_RATIO:
            llr = element_counts[column] * (ratio - 1 - np.log(ratio))
            if llr > _SUBCARRIER_LLR_THRESHOLD:
                noise_ratios[column] = min(ratio, _MAX_NOISE_RATIO)
    return noise_ratios


@njit_cached
def _detect_disturbance(
    received: ComplexArray, reference: ComplexArray, gains: ComplexArray
) -> tuple[ComplexArray, FloatArray, bool]:
    """Return the per-symbol sums, each subcarrier's relative noise power, and whether there is any disturbance.

    The subcarriers are examined only if no interval is disturbed.
    """
    symbol_sums, residual_energies, element_counts = _sum_reference_elements(received, reference, gains)
    if len(reference) > 1 and len(_find_disturbed_symbols(symbol_sums)) > 0:
        return symbol_sums, np.ones(SUBCARRIER_COUNT), True
    noise_ratios = _estimate_subcarrier_noise(residual_energies, element_counts)
    return symbol_sums, noise_ratios, noise_ratios.max() > 1


@njit_fastmath
def _compute_max_gain_change(gains: ComplexArray) -> float:
    """Return the highest power of a difference between consecutive symbols' gains, relative to the highest power."""
    max_change = 0.0
    max_power = EPSILON
    for symbol_index in range(1, len(gains)):
        change = 0.0
        power = 0.0
        for column in range(0, SUBCARRIER_COUNT, _GAIN_CHANGE_COLUMN_STRIDE):
            change += compute_power(gains[symbol_index, column] - gains[symbol_index - 1, column])
            power += compute_power(gains[symbol_index, column])
        max_change = max(max_change, change)
        max_power = max(max_power, power)
    return max_change / max_power


def _partition_symbols(symbol_sums: ComplexArray) -> tuple[IntArray, list[IntArray]]:
    """Split off disturbed symbols repeatedly. Return the indices of the remaining symbols, and of each interval."""
    undisturbed: IntArray = np.arange(len(symbol_sums))
    intervals: list[IntArray] = []
    while len(undisturbed) > 1 and len(intervals) < _MAX_INTERVAL_COUNT:
        positions = _find_disturbed_symbols(symbol_sums[undisturbed])
        if len(positions) == 0:
            break
        disturbed = undisturbed[positions]
        intervals += np.split(disturbed, np.flatnonzero(np.diff(disturbed) > 1) + 1)
        undisturbed = np.delete(undisturbed, positions)
    return undisturbed, intervals


def _build_profile(symbol_sums: ComplexArray, subcarrier_noise_ratios: FloatArray) -> DisturbanceProfile:
    """Find the disturbed intervals, and estimate the gain and the noise power of each."""
    undisturbed, intervals = _partition_symbols(symbol_sums)
    base_gain, base_noise, _ = _fit_interval(_accumulate_sums(symbol_sums[undisturbed]), 0, len(undisturbed), False)
    relative_gains = np.ones((len(symbol_sums), 1), np.complex64)
    symbol_noise_ratios = np.ones((len(symbol_sums), 1))
    for interval in intervals:
        cumulative = _accumulate_sums(symbol_sums[interval])
        gain, noise_power, _ = _fit_interval(cumulative, 0, len(interval), False)
        # Shrink the gain by what noise alone would contribute to its estimate.
        explained_energy = cumulative[-1, _EXPECTED_ENERGY].real * abs(gain) ** 2 + EPSILON
        shrinkage = max(1 - 2 * noise_power / explained_energy, 0)
        relative_gain = shrinkage * gain / (base_gain or 1)
        relative_gains[interval] = relative_gain or _MIN_RELATIVE_GAIN
        symbol_noise_ratios[interval] = min(max(noise_power / base_noise, 1), _MAX_NOISE_RATIO)
    relative_noise_powers = (symbol_noise_ratios * subcarrier_noise_ratios).astype(np.float32)
    return DisturbanceProfile(relative_gains=relative_gains, relative_noise_powers=relative_noise_powers)


def find_disturbances(received: ComplexArray, reference: ComplexArray, gains: ComplexArray) -> list[DisturbanceProfile]:
    """Propose disturbance profiles that explain what a channel estimate does not.

    Args:
        received: The received grid, complex64, of shape (symbol_count, SUBCARRIER_COUNT).
        reference: The reference grid, of the same type and shape.
        gains: The channel estimate, of the same type and shape.

    Returns:
        Up to two alternative profiles. The list is empty for an undisturbed burst.
    """
    profiles = []
    symbol_sums, noise_ratios, is_disturbed = _detect_disturbance(received, reference, gains)
    if is_disturbed:
        profiles.append(_build_profile(symbol_sums, noise_ratios))

    # A time-varying estimate may have followed a discontinuity, which blurs or hides it. So try its mean as well.
    change_threshold = 0 if is_disturbed else _FAST_GAIN_CHANGE
    if _compute_max_gain_change(gains) > change_threshold:
        mean_gains = np.tile(gains.mean(0), (len(gains), 1))
        symbol_sums, noise_ratios, is_disturbed = _detect_disturbance(received, reference, mean_gains)
        if is_disturbed:
            profiles.append(_build_profile(symbol_sums, noise_ratios))
    return profiles
