"""Estimates the frequency offsets and the channel of an undamaged PHY format 1 burst, exactly as release 0.2.0 did.

Do not change the arithmetic. Any other estimator, even a better one, makes different errors for the same noise. That
would change the metrics of stored recordings, and make some stored regression cases fail by chance.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft

from gensec.phy.dsp import interpolate_peak, shift_frequency
from gensec.phy.estimation.burst_estimator import ChannelEstimate
from gensec.phy.estimation.delay_profiles import (
    DELAY_SPREADS_SAMPLES,
    MAX_RANK,
    PROFILE_BASES,
    compute_covariance_basis,
)
from gensec.phy.numerology import (
    DEFAULT_SAMPLE_RATE_HZ,
    FFT_SIZE,
    OCCUPIED_FRACTION,
    SUBCARRIER_COUNT,
    SUBCARRIERS,
    SYMBOL_SAMPLES,
)
from gensec.phy.ofdm import compute_symbol_times
from gensec.phy.preamble import make_preamble
from gensec.phy.sync.ofdm_demodulation import demodulate_ofdm
from gensec.phy.sync.preamble_sync import SyncResult, _compute_cfo_std
from gensec.phy.sync.tracking import MAX_SFO, FrequencyOffsets
from gensec_models.base.arrays import ComplexArray, FloatArray

# The search for the preamble's delay and carrier frequency offset (CFO).
_PREAMBLE_DELAYS_SAMPLES = np.arange(-4, 5) / 4
_CFO_STEPS_PER_CYCLE = 8
"""One step of the CFO grid rotates the phase by an eighth of a cycle over the preamble."""
_CFO_STEPS = np.arange(-8, 9)

# The search for the residual CFO and the sampling frequency offset (SFO) over the whole burst.
_SFO_STEP_SAMPLES = 0.2
"""One step of the SFO grid shifts the burst's last symbol by at most this much."""
_MIN_CFO_BINS = 256
_CFO_BINS_PER_SYMBOL = 12
"""These two set the length of the zero-padded FFT across OFDM symbols."""
_CFO_PRIOR_STD_FLOOR = 1e-5
"""Added in quadrature to the standard error of the preamble's CFO, in cycles per sample."""

# The channel models.
_DELAY_BASES = PROFILE_BASES[: len(DELAY_SPREADS_SAMPLES)].swapaxes(1, 2)
"""A basis for each candidate delay spread, shape (profile_count, SUBCARRIER_COUNT, MAX_RANK)."""
_DELAY_COMPENSATIONS = np.exp(2j * np.pi * np.outer(np.arange(-4, 4, 1 / 48), SUBCARRIERS) / FFT_SIZE)
"""The phasors that remove each candidate delay of the strongest multipath component, from -4 to 4 samples."""
_DOPPLER_SPREADS_HZ = (8, 35, 150)
"""The candidate RMS Doppler spreads, at the default sample rate."""
_MAX_DOPPLER_KNOTS = 128
"""A Doppler basis is computed for at most this many symbols, and interpolated between them."""
_MAX_DOPPLER_RANK = 32
_MIN_DOPPLER_COMPONENT_POWER = 1e-5
"""Weaker vectors are dropped from a Doppler basis."""
_MIN_DELAY_COMPONENT_SNR = 0.03
"""Vectors with a lower SNR are dropped from the delay basis of a time-varying model."""
_MIN_RELATIVE_NOISE_POWER = 1e-6
"""Limits an estimated SNR to about 60 dB."""
_MIN_NOISE_ENERGY = 1e-60
"""Keeps the noise power of an all-zero input positive."""


@lru_cache(maxsize=256)
def _compute_doppler_basis(symbol_count: int, doppler_spread_hz: float) -> FloatArray:
    """Return a basis of shape (symbol_count, rank) for a Gaussian Doppler spectrum at the default sample rate."""
    knots = np.linspace(0, symbol_count - 1, min(symbol_count, _MAX_DOPPLER_KNOTS))
    phase_lags = 2 * np.pi * doppler_spread_hz * SYMBOL_SAMPLES / DEFAULT_SAMPLE_RATE_HZ * (knots[:, None] - knots)
    basis = compute_covariance_basis(np.exp(-(phase_lags**2) / 2), _MAX_DOPPLER_RANK)
    strong_vectors = basis.T[(basis**2).mean(0) > _MIN_DOPPLER_COMPONENT_POWER]
    return np.array([np.interp(np.arange(symbol_count), knots, vector) for vector in strong_vectors]).T


class _Posterior(NamedTuple):
    """The result of one Bayesian linear regression, or of a stack of them.

    Attributes:
        mean: The posterior mean of the unknowns.
        log_evidence: The log marginal likelihood, up to a constant.
        degrees_of_freedom: The effective number of fitted parameters.
    """

    mean: ComplexArray
    log_evidence: FloatArray
    degrees_of_freedom: FloatArray


def _solve_regression(gram: FloatArray, projection: ComplexArray) -> _Posterior:
    """Solve y = A x + n for x and n of unit variance, given `gram` = A^H A and `projection` = A^H y, or stacks."""
    rank = gram.shape[-1]
    precision = gram + np.eye(rank)
    covariance = np.linalg.inv(precision)
    mean = (covariance @ projection[..., None])[..., 0]
    return _Posterior(
        mean=mean,
        log_evidence=(projection.conj() * mean).real.sum(-1) - np.linalg.slogdet(precision)[1],
        degrees_of_freedom=rank - np.trace(covariance, axis1=-2, axis2=-1),
    )


def _fit_static_channel(weights: FloatArray, matched: ComplexArray) -> tuple[_Posterior, FloatArray]:
    """Fit constant gains for each delay spread. Return the most likely fit, with gains as its mean, and its basis."""
    grams = (_DELAY_BASES.swapaxes(1, 2) * weights.sum(0)) @ _DELAY_BASES
    posteriors = _solve_regression(grams, matched.sum(0) @ _DELAY_BASES)
    best_index = int(posteriors.log_evidence.argmax())
    delay_basis = _DELAY_BASES[best_index]
    best_fit = _Posterior(
        mean=np.broadcast_to(delay_basis @ posteriors.mean[best_index], matched.shape),
        log_evidence=posteriors.log_evidence[best_index],
        degrees_of_freedom=posteriors.degrees_of_freedom[best_index],
    )
    return best_fit, delay_basis


def _fit_time_varying_channel(
    weights: FloatArray, matched: ComplexArray, doppler_basis: FloatArray, delay_basis: FloatArray
) -> _Posterior:
    """Fit the products of a Doppler and a delay basis. The result's mean is the gains, in the shape of `matched`."""
    symbol_count, doppler_rank = doppler_basis.shape
    delay_rank = delay_basis.shape[1]
    delay_products = (delay_basis[:, :, None] * delay_basis[:, None]).reshape(SUBCARRIER_COUNT, -1)
    doppler_products = (doppler_basis[:, :, None] * doppler_basis[:, None]).reshape(symbol_count, -1)
    gram = doppler_products.T @ (weights @ delay_products)
    gram = gram.reshape(doppler_rank, doppler_rank, delay_rank, delay_rank).swapaxes(1, 2)
    gram = gram.reshape(doppler_rank * delay_rank, -1)
    posterior = _solve_regression(gram, (doppler_basis.T @ matched @ delay_basis).ravel())
    coefficients = posterior.mean.reshape(doppler_rank, delay_rank)
    gains = np.asarray(doppler_basis @ coefficients @ delay_basis.T, complex)
    return posterior._replace(mean=gains)


def _estimate_channel_power(received: ComplexArray, reference: ComplexArray, noise_power: float) -> float:
    """Return the mean power gain on the reference elements, which is negative if the noise power is overestimated."""
    observations = received[reference != 0]
    signal_energy = np.vdot(observations, observations).real - len(observations) * noise_power
    channel_power: float = signal_energy / np.vdot(reference, reference).real
    return channel_power


def _estimate_initial_noise_power(received: ComplexArray, reference: ComplexArray) -> float:
    """Return the power per reference element that no static channel within the cyclic prefix can explain."""
    basis = _DELAY_BASES[-1]
    is_reference = reference != 0
    projection = basis.T @ (received * reference.conj()).sum(0)
    gram = (basis.T * (np.abs(reference) ** 2).sum(0)) @ basis
    total_energy = np.sum(np.abs(received[is_reference]) ** 2)
    explained_energy = np.vdot(projection, np.linalg.solve(gram, projection)).real
    noise_energy = max(total_energy - explained_energy, _MIN_RELATIVE_NOISE_POWER * total_energy, _MIN_NOISE_ENERGY)
    return float(noise_energy / (np.count_nonzero(is_reference) - MAX_RANK))


def _fit_channel(received: ComplexArray, reference: ComplexArray) -> tuple[ComplexArray, float]:
    """Return the LMMSE gains for the most likely delay and Doppler spreads, and the residual noise power."""
    noise_power = _estimate_initial_noise_power(received, reference)
    reference_powers = np.abs(reference) ** 2
    correlations = received * reference.conj()
    path_amplitudes = np.abs(_DELAY_COMPENSATIONS @ correlations.sum(0))
    delay_compensation = _DELAY_COMPENSATIONS[path_amplitudes.argmax()]
    strongest_path_power = (path_amplitudes.max() / reference_powers.sum()) ** 2
    channel_power = max(_estimate_channel_power(received, reference, noise_power), strongest_path_power)

    # Scale the problem so that both the prior and the noise have variance 1.
    weights = reference_powers * channel_power / noise_power
    matched = correlations * delay_compensation * np.sqrt(channel_power) / noise_power
    static_fit, delay_basis = _fit_static_channel(weights, matched)
    fits = [static_fit]
    symbol_count = len(received)
    if symbol_count > 2:
        delay_rank = max(1, np.count_nonzero(weights.sum(0) @ delay_basis**2 > _MIN_DELAY_COMPONENT_SNR))
        for doppler_spread_hz in _DOPPLER_SPREADS_HZ:
            doppler_basis = _compute_doppler_basis(symbol_count, doppler_spread_hz)
            fits.append(_fit_time_varying_channel(weights, matched, doppler_basis, delay_basis[:, :delay_rank]))
    best_fit = max(fits, key=lambda fit: float(fit.log_evidence))

    gains = best_fit.mean * (np.sqrt(channel_power) * delay_compensation.conj())
    residual_energy = np.sum(np.abs((received - gains * reference)[reference != 0]) ** 2)
    residual_power = residual_energy / (np.count_nonzero(reference) - best_fit.degrees_of_freedom)
    return gains, float(max(residual_power, _MIN_RELATIVE_NOISE_POWER * channel_power))


def _search_preamble(samples: ComplexArray, chirp_samples: int, coarse_cfo: float) -> tuple[int, FrequencyOffsets]:
    """Return the delay in whole samples and the CFO at which the preamble matches best, searching near `coarse_cfo`."""
    preamble_samples = 2 * chirp_samples
    preamble = samples[:preamble_samples]
    steps_per_unit_cfo = _CFO_STEPS_PER_CYCLE * preamble_samples
    cfos = (round(_CFO_STEPS_PER_CYCLE * coarse_cfo * preamble_samples) + _CFO_STEPS) / steps_per_unit_cfo
    matched_filters = np.conj([make_preamble(chirp_samples, delay) for delay in _PREAMBLE_DELAYS_SAMPLES])
    derotated_preambles = np.array([shift_frequency(preamble, -cfo) for cfo in cfos])
    correlations = matched_filters @ derotated_preambles.T
    matches = np.abs(correlations).astype(float) ** 2 / (preamble_samples * np.vdot(preamble, preamble).real)
    delay_index, cfo_index = divmod(int(matches.argmax()), len(cfos))
    offsets = FrequencyOffsets(
        cfo=cfos[cfo_index] + interpolate_peak(matches[delay_index], cfo_index) / steps_per_unit_cfo,
        cfo_std=_compute_cfo_std(matches[delay_index, cfo_index], chirp_samples),
        sfo=0.0,
        sfo_std=MAX_SFO / 2,
    )
    return round(_PREAMBLE_DELAYS_SAMPLES[delay_index]), offsets


def _convert_preamble_to_pilots(preamble: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
    """Return a received preamble as one OFDM symbol of pilots: its received and its reference values, each (1, 48)."""
    spectra = fft.fft([make_preamble(len(preamble) // 2), preamble], norm="ortho") * np.sqrt(OCCUPIED_FRACTION)
    sent_spectrum, received_spectrum = spectra
    bins_per_subcarrier = len(preamble) // FFT_SIZE
    bins = SUBCARRIERS[:, None] * bins_per_subcarrier + np.arange(bins_per_subcarrier) - bins_per_subcarrier // 2
    reference = np.linalg.norm(sent_spectrum[bins], axis=1)
    received = (received_spectrum[bins] * sent_spectrum[bins].conj()).sum(1) / reference
    return received[None], reference[None].astype(complex)


def _compute_sfo_phasors(symbol_times: FloatArray, sfo: float) -> ComplexArray:
    """Return the rotation that a sampling frequency offset causes in each resource element."""
    phasors: ComplexArray = np.exp(2j * np.pi * sfo / FFT_SIZE * np.outer(symbol_times, SUBCARRIERS))
    return phasors


def _refine_offsets(
    received: ComplexArray,
    expected: ComplexArray,
    noise_power: float,
    symbol_times: FloatArray,
    offsets: FrequencyOffsets,
) -> FrequencyOffsets:
    """Return the maximum a posteriori CFO and SFO from a grid search over the whole burst.

    Args:
        received: The resource grid, with `offsets.cfo` removed.
        expected: The reference grid times the preamble's channel gains.
        noise_power: The noise power per resource element.
        symbol_times: The center of each OFDM symbol, in samples after the center of the preamble.
        offsets: The estimates from the preamble.
    """
    sfo_step_count = int(MAX_SFO * symbol_times[-1] / _SFO_STEP_SAMPLES) + 1
    sfos = np.linspace(-MAX_SFO, MAX_SFO, 2 * sfo_step_count + 1)
    products = received * expected.conj()
    symbol_correlations = [(products * _compute_sfo_phasors(symbol_times, -sfo)).sum(1) for sfo in sfos]
    bin_count = fft.next_fast_len(max(_MIN_CFO_BINS, _CFO_BINS_PER_SYMBOL * len(symbol_times)))
    residual_cfos = fft.fftshift(fft.fftfreq(bin_count, SYMBOL_SAMPLES))
    spectra = fft.fftshift(fft.fft(symbol_correlations, bin_count), 1)
    log_posteriors = np.abs(spectra) ** 2 / (noise_power * np.vdot(expected, expected).real)
    cfo_penalties = residual_cfos**2 / (2 * (offsets.cfo_std**2 + _CFO_PRIOR_STD_FLOOR**2))
    sfo_penalties = 2 * (sfos[:, None] / MAX_SFO) ** 2
    log_posteriors -= cfo_penalties + sfo_penalties

    sfo_index, cfo_index = divmod(int(log_posteriors.argmax()), bin_count)
    cfo_correction = interpolate_peak(log_posteriors[sfo_index], cfo_index) / (bin_count * SYMBOL_SAMPLES)
    sfo_correction = interpolate_peak(log_posteriors[:, cfo_index].copy(), sfo_index) * MAX_SFO / sfo_step_count
    return offsets._replace(
        cfo=offsets.cfo + residual_cfos[cfo_index] + cfo_correction, sfo=sfos[sfo_index] + sfo_correction
    )


def fit_format_1(
    samples: ComplexArray, start_index: int, chirp_samples: int, sync: SyncResult, reference_grid: ComplexArray
) -> tuple[int, ChannelEstimate]:
    """Estimate the timing, the frequency offsets and the channel of a PHY format 1 burst.

    Args:
        samples: Baseband samples that contain the whole burst.
        start_index: The index in `samples` at which synchronization found the preamble.
        chirp_samples: The chirp length of the burst's mode.
        sync: The result of synchronization, whose CFO is the center of the search.
        reference_grid: The known resource elements, shape (symbol_count, SUBCARRIER_COUNT). The others are 0.

    Returns:
        The refined start index, which is within one sample of `start_index`, and the channel estimate.
    """
    delay_samples, offsets = _search_preamble(samples[start_index:], chirp_samples, sync.cfo)
    burst_samples = samples[start_index + delay_samples :]
    reference = reference_grid.astype(complex)
    symbol_count = len(reference)
    symbol_times = compute_symbol_times(symbol_count, chirp_samples)

    preamble = shift_frequency(burst_samples[: 2 * chirp_samples], -offsets.cfo)
    preamble_gains, _ = _fit_channel(*_convert_preamble_to_pilots(preamble))
    received = demodulate_ofdm(burst_samples, symbol_count, chirp_samples, offsets.cfo, offsets.sfo, 0).astype(complex)
    noise_power = _estimate_initial_noise_power(received, reference)
    offsets = _refine_offsets(received, reference * preamble_gains, noise_power, symbol_times, offsets)

    # The SFO is removed only as a phase rotation, without moving the FFT windows.
    received = demodulate_ofdm(burst_samples, symbol_count, chirp_samples, offsets.cfo, 0.0, 0)
    received = received * _compute_sfo_phasors(symbol_times, -offsets.sfo)
    gains, noise_power = _fit_channel(received, reference)
    estimate = ChannelEstimate(
        received_grid=np.ascontiguousarray(received, np.complex64),
        reference_grid=np.ascontiguousarray(reference, np.complex64),
        noise_power=noise_power,
        gains=np.ascontiguousarray(gains, np.complex64),
        offsets=offsets,
        disturbances=None,
    )
    return start_index + delay_samples, estimate
