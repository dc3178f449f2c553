"""The interface of channel estimators, and the classical estimators."""

from functools import lru_cache
from typing import Protocol

import numpy as np

from gensec.phy.estimation.delay_profiles import (
    DELAY_SPREADS_SAMPLES,
    PROFILE_BASES,
    compute_covariance_basis,
    estimate_strongest_path,
)
from gensec.phy.estimation.lmmse import estimate_gains_and_noise
from gensec.phy.numerology import DEFAULT_SAMPLE_RATE_HZ, SUBCARRIER_COUNT, SUBCARRIERS, SYMBOL_SAMPLES
from gensec_models.base.arrays import ComplexArray, FloatArray

# The channel statistics that `estimate_fixed_mmse` assumes. At 2 MS/s, 0.7 samples are 350 ns.
_FIXED_DELAY_SPREAD_SAMPLES = 0.7
_FIXED_DOPPLER_SPREAD_HZ = 35
_FIXED_FREQUENCY_BASIS = PROFILE_BASES[DELAY_SPREADS_SAMPLES.index(_FIXED_DELAY_SPREAD_SAMPLES)].T

# Its covariance in time is decomposed on at most this many points. The number of eigenvectors is limited, and those
# with a lower mean power are dropped.
_MAX_TIME_POINTS = 128
_MAX_TIME_RANK = 32
_MIN_TIME_BASIS_POWER = 1e-5


class Estimator(Protocol):
    """A channel estimator, for the model `received = gains * transmitted + noise`."""

    def __call__(self, received: ComplexArray, reference: ComplexArray, noise_power: float, /) -> ComplexArray:
        """Estimate the gain of every resource element.

        Args:
            received: The received grid, of shape (symbol_count, 48).
            reference: The transmitted values where the receiver knows them, and 0 elsewhere. Same shape.
            noise_power: The noise power per resource element.

        Returns:
            The gains, of the same shape.
        """


def estimate_lmmse(received: ComplexArray, reference: ComplexArray, noise_power: float) -> ComplexArray:
    """Estimate the gains with the default estimator. It ignores `noise_power`, and estimates the noise itself."""
    gains, _ = estimate_gains_and_noise(received, reference)
    return gains


def estimate_least_squares(received: ComplexArray, reference: ComplexArray, noise_power: float) -> ComplexArray:
    """Divide each reference element by its known value, and interpolate linearly across each symbol's subcarriers."""
    gains = np.empty(received.shape, complex)
    for gain_row, received_row, reference_row in zip(gains, received, reference, strict=True):
        columns = np.flatnonzero(reference_row)
        gain_row[:] = np.interp(SUBCARRIERS, SUBCARRIERS[columns], received_row[columns] / reference_row[columns])
    return gains


def estimate_fixed_mmse(received: ComplexArray, reference: ComplexArray, noise_power: float) -> ComplexArray:
    """Estimate the gains with a two-dimensional Wiener filter that assumes the same statistics for every channel.

    At 2 MS/s, the assumed RMS delay spread is 350 ns and the RMS Doppler spread is 35 Hz.
    """
    snr = _estimate_channel_power(received, reference, noise_power) / noise_power
    return _solve_separable_regression(
        weights=snr * np.abs(reference) ** 2,
        correlations=snr * received * reference.conj(),
        time_basis=_compute_time_basis(len(received)),
        frequency_basis=_FIXED_FREQUENCY_BASIS,
    )


def find_strongest_path(received: ComplexArray, reference: ComplexArray) -> tuple[ComplexArray, float]:
    """Return the phasors that remove the strongest path's delay, of shape (SUBCARRIER_COUNT,), and its power."""
    correlations = (received * reference.conj()).sum(0, complex)
    return estimate_strongest_path(correlations, float(np.vdot(reference, reference).real))


def _estimate_channel_power(received: ComplexArray, reference: ComplexArray, noise_power: float) -> float:
    """Return the mean power of the gains, from the received energy above the noise, but at least that of one path."""
    elements = received[reference != 0]
    signal_energy = np.vdot(elements, elements).real - len(elements) * noise_power
    _, path_power = find_strongest_path(received, reference)
    return float(max(signal_energy / np.vdot(reference, reference).real, path_power))


@lru_cache(maxsize=256)
def _compute_time_basis(symbol_count: int) -> FloatArray:
    """Return the covariance basis for a Gaussian Doppler spectrum, of shape (symbol_count, rank)."""
    points = np.linspace(0, symbol_count - 1, min(symbol_count, _MAX_TIME_POINTS))
    radians_per_symbol = 2 * np.pi * _FIXED_DOPPLER_SPREAD_HZ * SYMBOL_SAMPLES / DEFAULT_SAMPLE_RATE_HZ
    phase_lags = radians_per_symbol * (points[:, None] - points)
    basis = compute_covariance_basis(np.exp(-(phase_lags**2) / 2), _MAX_TIME_RANK)
    strong_vectors = basis.T[(basis**2).mean(0) > _MIN_TIME_BASIS_POWER]
    return np.array([np.interp(np.arange(symbol_count), points, vector) for vector in strong_vectors]).T


def _solve_separable_regression(
    weights: FloatArray, correlations: ComplexArray, time_basis: FloatArray, frequency_basis: FloatArray
) -> ComplexArray:
    """Return the posterior mean of the gains `time_basis @ C @ frequency_basis.T`, with a standard normal prior on C.

    Args:
        weights: Shape (symbol_count, SUBCARRIER_COUNT): the power of each reference element, times the SNR.
        correlations: The same shape: each received element times the conjugate reference, times the SNR.
        time_basis: Shape (symbol_count, time_rank).
        frequency_basis: Shape (SUBCARRIER_COUNT, frequency_rank).
    """
    symbol_count, time_rank = time_basis.shape
    frequency_rank = frequency_basis.shape[1]
    frequency_products = (frequency_basis[:, :, None] * frequency_basis[:, None]).reshape(SUBCARRIER_COUNT, -1)
    time_products = (time_basis[:, :, None] * time_basis[:, None]).reshape(symbol_count, -1)
    gram = time_products.T @ (weights @ frequency_products)
    gram = gram.reshape(time_rank, time_rank, frequency_rank, frequency_rank).swapaxes(1, 2)
    gram = gram.reshape(time_rank * frequency_rank, -1)

    projections = (time_basis.T @ correlations @ frequency_basis).reshape(-1, 1)
    coefficients = np.linalg.inv(gram + np.eye(len(gram))) @ projections
    gains: ComplexArray = time_basis @ coefficients.reshape(time_rank, frequency_rank) @ frequency_basis.T
    return gains
