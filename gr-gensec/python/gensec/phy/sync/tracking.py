"""Estimation of a burst's residual carrier and sampling frequency offsets (CFO and SFO) from its reference elements.

At time t and subcarrier frequency f, the two offsets rotate the phase by `(cfo + sfo * f) * t` cycles. They are
estimated in stages over a growing number of OFDM symbols, so that each stage has only a small range to search.
"""

from typing import NamedTuple

import numpy as np

from gensec.phy.dsp import compute_power, interpolate_peak, make_phasor
from gensec.phy.numerology import FFT_SIZE, OCCUPIED_FRACTION, SUBCARRIER_COUNT, SUBCARRIERS, SYMBOL_SAMPLES
from gensec.phy.sync.ofdm_demodulation import remove_phase_drift
from gensec_models.base.arrays import ComplexArray, FloatArray
from gensec_models.base.compiled import njit_fastmath

MAX_SFO = 60e-6
"""The largest sampling frequency offset for which the receiver is specified."""
_MAX_SFO_ESTIMATE = 1.25 * MAX_SFO
_DOPPLER_CFO_STD = 1e-5
"""Added to the CFO's standard error, since Doppler moves the carrier a little even after an exact estimate."""

# The reference elements are summed in tiles: at most this many rows in time, by this many bands in frequency.
_MAX_ROW_COUNT = 32
_BAND_COUNT = 6

# The number of OFDM symbols in the first stage, and the factor by which it grows in each further stage.
_MIN_FIRST_STAGE_SYMBOLS = 8
_MAX_FIRST_STAGE_SYMBOLS = 128
_STAGE_GROWTH = 4

# The grid search covers this many standard errors to either side. Its limits and its step are in the drift that
# accumulates over the stage: cycles for the CFO, and samples for the SFO.
_CFO_SEARCH_STDS = 4
_SFO_SEARCH_STDS = 3
_MAX_CFO_DRIFT_CYCLES = 4.0
_MAX_SFO_DRIFT_SAMPLES = 1.5
_DRIFT_STEP = 0.25

# The channel counts as static if one gain explains this fraction of the energy that one gain per row explains, minus
# this many standard deviations of the noise's contribution.
_STATIC_ENERGY_FRACTION = 0.9
_STATIC_MARGIN_STDS = 4

# In fading, the CFO is estimated only if consecutive rows are this close and this strongly correlated.
_MAX_ROW_INTERVAL_SAMPLES = 5 * SYMBOL_SAMPLES
_MIN_ROW_CORRELATION = 0.25
_MIN_DELAY_SCATTER_SAMPLES = 0.03
"""A floor on the scatter of the rows' delays around their trend."""

_MIN_CHANNEL_GAIN = 0.3
"""A floor on the channel's amplitude relative to the preamble's estimate, in the Newton step."""
_MIN_NOISE_FRACTION = 1e-4
"""A floor on the noise power relative to the received power, in the Newton step."""
_STD_MARGIN = 2
"""The factor by which the reported standard errors exceed the computed ones."""
_MIN_DIVISOR = 1e-300


class FrequencyOffsets(NamedTuple):
    """Estimates of a burst's two frequency offsets.

    Attributes:
        cfo: The carrier frequency offset, in cycles per sample.
        cfo_std: Its standard error.
        sfo: The sampling frequency offset, as a ratio.
        sfo_std: Its standard error.
    """

    cfo: float
    cfo_std: float
    sfo: float
    sfo_std: float


class _Tiles(NamedTuple):
    """Statistics of the reference elements in each tile. The arrays have shape (row_count, _BAND_COUNT).

    Attributes:
        correlations: The sum of each received element times the conjugate of its expected value.
        energies: The energy of the expected values.
        times: Their energy-weighted mean time, in samples after the center of the preamble.
        frequencies: Their energy-weighted mean frequency, in cycles per sample.
        received_power: The mean power of all received reference elements.
    """

    correlations: ComplexArray
    energies: FloatArray
    times: FloatArray
    frequencies: FloatArray
    received_power: float


@njit_fastmath
def _sum_tiles(received: ComplexArray, reference: ComplexArray, gains: ComplexArray, chirp_samples: int) -> _Tiles:
    """Compare the received grid with the reference grid times the subcarriers' `gains`, tile by tile."""
    row_count = min(len(received), _MAX_ROW_COUNT)
    correlations = np.zeros((row_count, _BAND_COUNT), np.complex128)
    energies = np.zeros((row_count, _BAND_COUNT))
    times = np.zeros((row_count, _BAND_COUNT))
    frequencies = np.zeros((row_count, _BAND_COUNT))
    received_energy = 0.0
    element_count = 0
    for symbol_index in range(len(received)):
        row = symbol_index * row_count // len(received)
        time = chirp_samples + (symbol_index + 0.5) * SYMBOL_SAMPLES
        for column in range(SUBCARRIER_COUNT):
            if reference[symbol_index, column] != 0:
                band = column * _BAND_COUNT // SUBCARRIER_COUNT
                expected = np.complex128(reference[symbol_index, column] * gains[column])
                energy = compute_power(expected)
                correlations[row, band] += received[symbol_index, column] * np.conj(expected)
                energies[row, band] += energy
                times[row, band] += energy * time
                frequencies[row, band] += energy * SUBCARRIERS[column] / FFT_SIZE
                received_energy += compute_power(received[symbol_index, column])
                element_count += 1
    for row in range(row_count):
        for band in range(_BAND_COUNT):
            times[row, band] /= energies[row, band] + _MIN_DIVISOR
            frequencies[row, band] /= energies[row, band] + _MIN_DIVISOR
    return _Tiles(
        correlations=correlations,
        energies=energies,
        times=times,
        frequencies=frequencies,
        received_power=received_energy / element_count,
    )


@njit_fastmath
def _compute_row_time(tiles: _Tiles, row: int) -> float:
    """Return the energy-weighted mean time of one row of tiles."""
    return float(np.sum(tiles.energies[row] * tiles.times[row]) / (tiles.energies[row].sum() + _MIN_DIVISOR))


@njit_fastmath
def _correlate_hypotheses(tiles: _Tiles, step: float, cfo_steps: int, sfo_steps: int) -> ComplexArray:
    """Sum all tiles coherently for each SFO (rows) and CFO (columns) within the given number of steps of 0."""
    sums = np.zeros((2 * sfo_steps + 1, 2 * cfo_steps + 1), np.complex128)
    for row in range(len(tiles.correlations)):
        time = _compute_row_time(tiles, row)
        first_cfo_phasor = make_phasor(cfo_steps * step * time)
        cfo_step_phasor = make_phasor(-step * time)
        for sfo_index in range(len(sums)):
            row_sum = 0j
            for band in range(_BAND_COUNT):
                cycles = (sfo_steps - sfo_index) * step * time * tiles.frequencies[row, band]
                row_sum += tiles.correlations[row, band] * (make_phasor(cycles) if cycles else 1)
            row_sum *= first_cfo_phasor
            for cfo_index in range(sums.shape[1]):
                sums[sfo_index, cfo_index] += row_sum
                row_sum *= cfo_step_phasor
    return sums


@njit_fastmath
def _search_offsets(
    tiles: _Tiles, span_samples: int, cfo_std: float, sfo_std: float, noise_power: float
) -> tuple[float, float]:
    """Return the most probable CFO and SFO on a grid, for a static channel and zero-mean Gaussian priors."""
    cfo_steps = max(round(_CFO_SEARCH_STDS * cfo_std * span_samples / _DRIFT_STEP), 1)
    cfo_steps = min(cfo_steps, round(_MAX_CFO_DRIFT_CYCLES / _DRIFT_STEP))
    sfo_steps = round(_SFO_SEARCH_STDS * sfo_std * span_samples / _DRIFT_STEP)
    sfo_steps = min(sfo_steps, round(_MAX_SFO_DRIFT_SAMPLES / _DRIFT_STEP))
    step = _DRIFT_STEP / span_samples
    sums = _correlate_hypotheses(tiles, step, cfo_steps, sfo_steps)

    log_posteriors = np.empty(sums.shape)
    likelihood_scale = 1 / (noise_power * tiles.energies.sum() + _MIN_DIVISOR)
    for sfo_index in range(len(sums)):
        for cfo_index in range(sums.shape[1]):
            cfo_deviation = (cfo_index - cfo_steps) * step / cfo_std
            sfo_deviation = (sfo_index - sfo_steps) * step / sfo_std
            log_likelihood = compute_power(sums[sfo_index, cfo_index]) * likelihood_scale
            log_posteriors[sfo_index, cfo_index] = log_likelihood - (cfo_deviation**2 + sfo_deviation**2) / 2
    sfo_index, cfo_index = divmod(int(log_posteriors.argmax()), sums.shape[1])
    cfo = step * (cfo_index - cfo_steps + interpolate_peak(log_posteriors[sfo_index], cfo_index))
    sfo = step * (sfo_index - sfo_steps)
    return cfo, sfo


@njit_fastmath
def _derotate_tiles(tiles: _Tiles, cfo: float, sfo: float) -> ComplexArray:
    """Return the tiles' correlations without the phase rotation that these offsets cause."""
    derotated = tiles.correlations.copy()
    for row in range(len(derotated)):
        for band in range(_BAND_COUNT):
            derotated[row, band] *= make_phasor(-(cfo + sfo * tiles.frequencies[row, band]) * tiles.times[row, band])
    return derotated


@njit_fastmath
def _is_channel_static(derotated: ComplexArray, energies: FloatArray, noise_power: float) -> bool:
    """Return whether one common gain explains nearly as much energy as a separate gain for each row."""
    per_row_energy = 0.0
    for row in range(len(derotated)):
        per_row_energy += compute_power(derotated[row].sum()) / (energies[row].sum() + _MIN_DIVISOR) - noise_power
    common_energy = compute_power(derotated.sum()) / (energies.sum() + _MIN_DIVISOR)
    noise_margin = _STATIC_MARGIN_STDS * noise_power * len(derotated) ** 0.5
    return bool(common_energy > _STATIC_ENERGY_FRACTION * per_row_energy - noise_margin)


@njit_fastmath
def _refine_offsets(
    tiles: _Tiles, derotated: ComplexArray, cfo: float, cfo_std: float, sfo: float, sfo_std: float, noise_power: float
) -> tuple[float, float, float, float]:
    """Take one Newton step on the residual phases of the `derotated` tiles, with the common phase and delay left free.

    Returns:
        The new `cfo`, `cfo_std`, `sfo` and `sfo_std`.
    """
    correlations = derotated.ravel()
    energies = tiles.energies.ravel()
    times = tiles.times.ravel()
    frequencies = tiles.frequencies.ravel()
    total_energy = energies.sum() + _MIN_DIVISOR
    total_correlation = correlations.sum()
    mean_time = np.sum(energies * times) / total_energy
    mean_frequency = np.sum(energies * frequencies) / total_energy
    gain = max(abs(total_correlation) / total_energy, _MIN_CHANNEL_GAIN)
    noise_power = max(noise_power, _MIN_NOISE_FRACTION * tiles.received_power)

    # The log-likelihood's gradient and curvature. Index 0 is for the CFO, and index 1 for the SFO.
    gradients = np.zeros(2)
    curvatures = np.zeros(2)
    for index in range(len(correlations)):
        quadrature = (correlations[index] * np.conj(total_correlation)).imag / (abs(total_correlation) + _MIN_DIVISOR)
        phase_per_cfo = 2 * np.pi * (times[index] - mean_time)
        phase_per_sfo = phase_per_cfo * (frequencies[index] - mean_frequency)
        for parameter, sensitivity in enumerate((phase_per_cfo, phase_per_sfo)):
            gradients[parameter] += 2 * gain * quadrature * sensitivity / noise_power
            curvatures[parameter] += 2 * gain**2 * energies[index] * sensitivity**2 / noise_power

    cfo_precision = curvatures[0] + cfo_std**-2
    sfo_precision = curvatures[1] + sfo_std**-2
    cfo_step = (gradients[0] - cfo * cfo_std**-2) / cfo_precision
    sfo_step = (gradients[1] - sfo * sfo_std**-2) / sfo_precision
    cfo += cfo_step - sfo_step * mean_frequency
    sfo += sfo_step
    return cfo, _STD_MARGIN / np.sqrt(cfo_precision), sfo, _STD_MARGIN / np.sqrt(sfo_precision)


@njit_fastmath
def _estimate_cfo_in_fading(tiles: _Tiles) -> float:
    """Return the center of the Doppler spectrum, from the phase step between rows, or 0 if the rows do not show it."""
    correlations = tiles.correlations
    last_row = len(correlations) - 1
    row_interval_samples = (_compute_row_time(tiles, last_row) - _compute_row_time(tiles, 0)) / last_row
    lag_product = np.sum(correlations[1:] * np.conj(correlations[:-1]))
    is_correlated = abs(lag_product) > _MIN_ROW_CORRELATION * np.sum(np.abs(correlations) ** 2)
    if row_interval_samples < _MAX_ROW_INTERVAL_SAMPLES and is_correlated:
        return float(np.angle(lag_product) / (2 * np.pi * row_interval_samples))
    return 0.0


@njit_fastmath
def _estimate_sfo_in_fading(tiles: _Tiles, prior_std: float) -> tuple[float, float]:
    """Return the SFO and its standard error, from a weighted linear regression of the rows' delays on time."""
    row_count = len(tiles.correlations)
    times = np.empty(row_count)
    delays = np.empty(row_count)
    weights = np.empty(row_count)
    for row in range(row_count):
        lag_product = np.sum(tiles.correlations[row, 1:] * np.conj(tiles.correlations[row, :-1]))
        times[row] = _compute_row_time(tiles, row)
        delays[row] = np.angle(lag_product) / (2 * np.pi) * _BAND_COUNT / OCCUPIED_FRACTION
        weights[row] = abs(lag_product) + _MIN_DIVISOR
    weights /= weights.sum()
    times -= np.sum(weights * times)
    delays -= np.sum(weights * delays)
    time_variance = np.sum(weights * times**2) + _MIN_DIVISOR
    slope = np.sum(weights * times * delays) / time_variance
    # Fading is slow, so the rows are not independent measurements, and the variance is not divided by their count.
    residual_variance = np.sum(weights * (delays - slope * times) ** 2)
    slope_variance = (residual_variance + _MIN_DELAY_SCATTER_SAMPLES**2) / time_variance
    sfo = slope * prior_std**2 / (prior_std**2 + slope_variance)
    return sfo, min(prior_std, _STD_MARGIN * np.sqrt(slope_variance))


@njit_fastmath
def _track_in_stages(
    received: ComplexArray,
    reference: ComplexArray,
    gains: ComplexArray,
    chirp_samples: int,
    noise_power: float,
    cfo_std: float,
    initial_sfo: float,
    sfo_std: float,
) -> tuple[float, float, float, float]:
    """Correct `received` in place. Return the removed CFO, its standard error, the removed SFO, and its error."""
    total_cfo = 0.0
    total_sfo = 0.0
    searchable_symbols = int(_MAX_CFO_DRIFT_CYCLES / (_CFO_SEARCH_STDS * cfo_std * SYMBOL_SAMPLES))
    symbol_count = min(len(received), _MAX_FIRST_STAGE_SYMBOLS, max(searchable_symbols, _MIN_FIRST_STAGE_SYMBOLS))
    while True:
        tiles = _sum_tiles(received[:symbol_count], reference[:symbol_count], gains, chirp_samples)
        span_samples = chirp_samples + symbol_count * SYMBOL_SAMPLES
        cfo, sfo = _search_offsets(tiles, span_samples, cfo_std, sfo_std, noise_power)
        derotated = _derotate_tiles(tiles, cfo, sfo)
        if _is_channel_static(derotated, tiles.energies, noise_power):
            cfo, cfo_std, sfo, sfo_std = _refine_offsets(tiles, derotated, cfo, cfo_std, sfo, sfo_std, noise_power)
        else:
            cfo = _estimate_cfo_in_fading(tiles)
            sfo, sfo_std = _estimate_sfo_in_fading(tiles, sfo_std)
        sfo = min(max(sfo, -_MAX_SFO_ESTIMATE - initial_sfo - total_sfo), _MAX_SFO_ESTIMATE - initial_sfo - total_sfo)
        remove_phase_drift(received, chirp_samples, cfo, sfo)
        total_cfo += cfo
        total_sfo += sfo
        if symbol_count == len(received):
            return total_cfo, cfo_std, total_sfo, sfo_std
        symbol_count *= _STAGE_GROWTH
        if 2 * symbol_count > len(received):
            symbol_count = len(received)


def track_offsets(
    received: ComplexArray,
    reference: ComplexArray,
    gains: ComplexArray,
    noise_power: float,
    chirp_samples: int,
    offsets: FrequencyOffsets,
) -> FrequencyOffsets:
    """Estimate the residual CFO and SFO in a received grid, and remove their phase rotation from it in place.

    Args:
        received: Shape (symbol_count, SUBCARRIER_COUNT), demodulated with `offsets`.
        reference: The reference grid, of the same shape.
        gains: The preamble's channel estimate, of shape (SUBCARRIER_COUNT,).
        noise_power: The noise power per resource element.
        chirp_samples: The mode's chirp length.
        offsets: The estimates so far, which also serve as the priors.

    Returns:
        The improved estimates, which include the offsets that were already removed.
    """
    prior_cfo_std = offsets.cfo_std + _DOPPLER_CFO_STD
    residual_cfo, cfo_std, residual_sfo, sfo_std = _track_in_stages(
        received, reference, gains, chirp_samples, noise_power, prior_cfo_std, offsets.sfo, offsets.sfo_std
    )
    return FrequencyOffsets(
        cfo=offsets.cfo + residual_cfo,
        cfo_std=cfo_std,
        sfo=offsets.sfo + residual_sfo,
        sfo_std=min(sfo_std, offsets.sfo_std),
    )
