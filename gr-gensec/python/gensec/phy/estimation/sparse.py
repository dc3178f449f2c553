"""Compressed-sensing channel estimators, which model the channel as a few paths in delay and Doppler shift.

Both follow the `Estimator` protocol. An *atom* is the response of one such path.
"""

import numpy as np

from gensec.phy.estimation.estimators import find_strongest_path
from gensec.phy.numerology import DEFAULT_SAMPLE_RATE_HZ, FFT_SIZE, SUBCARRIERS, SYMBOL_SAMPLES
from gensec_models.base.arrays import ComplexArray, FloatArray

_OMP_MAX_PATH_COUNT = 16
_OMP_MIN_PATH_SNR = 4.0
"""A path is kept if it reduces the squared error by this multiple of the noise power per resource element."""
_OMP_DOPPLER_SHIFTS_HZ = np.arange(-200, 201, 10)

_AMP_ITERATION_COUNT = 30
_AMP_THRESHOLD_STDS = 1.5
"""The soft threshold, in multiples of the residual's RMS."""
_AMP_DAMPING = 0.5
"""The fraction of each update that is applied."""
# AMP models the variation in time with this many Legendre polynomials, plus one for every 32 OFDM symbols.
_AMP_BASE_POLYNOMIAL_COUNT = 3
_AMP_SYMBOLS_PER_POLYNOMIAL = 32
_MIN_MAGNITUDE = 1e-30


def _make_delay_atoms(delays_samples: FloatArray) -> ComplexArray:
    """Return the frequency response of each delay, of shape (delay_count, SUBCARRIER_COUNT)."""
    atoms: ComplexArray = np.exp(-2j * np.pi * np.outer(delays_samples, SUBCARRIERS) / FFT_SIZE)
    return atoms


_OMP_DELAY_ATOMS = _make_delay_atoms(np.arange(-4, 4, 1 / 16))
_AMP_DELAY_ATOMS = _make_delay_atoms(np.arange(-6, 7) * FFT_SIZE / (np.ptp(SUBCARRIERS) + 1))
"""Spaced by the inverse of the occupied bandwidth, since AMP needs nearly orthogonal atoms."""


def _center_on_strongest_path(atoms: ComplexArray, received: ComplexArray, reference: ComplexArray) -> ComplexArray:
    """Add the strongest path's delay to each of the delay `atoms`."""
    delay_compensation, _ = find_strongest_path(received, reference)
    return atoms * delay_compensation.conj()


def estimate_omp(received: ComplexArray, reference: ComplexArray, noise_power: float) -> ComplexArray:
    """Estimate the gains by orthogonal matching pursuit, on a grid of 1/16 sample in delay and 10 Hz in Doppler."""
    symbol_count = len(reference)
    rows, columns = np.nonzero(reference)
    observed = received[rows, columns]
    delay_atoms = _center_on_strongest_path(_OMP_DELAY_ATOMS, received, reference)
    times_s = (np.arange(symbol_count) - symbol_count / 2) * SYMBOL_SAMPLES / DEFAULT_SAMPLE_RATE_HZ
    doppler_atoms = np.exp(2j * np.pi * np.outer(_OMP_DOPPLER_SHIFTS_HZ, times_s))

    gains: ComplexArray = np.zeros(reference.shape, complex)
    previous_error = np.inf
    doppler_indices = []
    delay_indices = []
    for _ in range(_OMP_MAX_PATH_COUNT):
        residual = (received - gains * reference) * reference.conj()
        correlations = np.abs(doppler_atoms.conj() @ residual @ delay_atoms.conj().T)
        doppler_index, delay_index = divmod(int(correlations.argmax()), len(delay_atoms))
        doppler_indices.append(doppler_index)
        delay_indices.append(delay_index)

        time_responses = doppler_atoms[doppler_indices].T
        frequency_responses = delay_atoms[delay_indices].T
        design_matrix = time_responses[rows] * frequency_responses[columns] * reference[rows, columns, None]
        path_gains = np.linalg.lstsq(design_matrix, observed, rcond=None)[0]
        error = np.sum(np.abs(observed - design_matrix @ path_gains) ** 2)
        if error > previous_error - _OMP_MIN_PATH_SNR * noise_power:
            break
        gains = (time_responses * path_gains) @ frequency_responses.T
        previous_error = error
    return gains


def estimate_amp(received: ComplexArray, reference: ComplexArray, noise_power: float) -> ComplexArray:
    """Estimate the gains by approximate message passing with soft thresholding. It ignores `noise_power`."""
    symbol_count = len(reference)
    is_observed = reference != 0
    observation_count = np.count_nonzero(reference)
    polynomial_count = min(symbol_count, _AMP_BASE_POLYNOMIAL_COUNT + symbol_count // _AMP_SYMBOLS_PER_POLYNOMIAL)
    normalized_times = 2 * ((np.arange(symbol_count) + 0.5) / symbol_count) - 1
    polynomial_scales = np.sqrt((2 * np.arange(polynomial_count) + 1) / observation_count)
    time_basis = np.polynomial.legendre.legvander(normalized_times, polynomial_count - 1) * polynomial_scales
    delay_atoms = _center_on_strongest_path(_AMP_DELAY_ATOMS, received, reference)

    coefficients = np.zeros((polynomial_count, len(delay_atoms)), complex)
    observed = received * reference.conj()
    residual = observed
    for _ in range(_AMP_ITERATION_COUNT):
        noisy_coefficients = coefficients + time_basis.T @ residual @ delay_atoms.conj().T
        threshold = _AMP_THRESHOLD_STDS * np.linalg.norm(residual) / np.sqrt(observation_count)
        shrinkage = (1 - threshold / np.maximum(np.abs(noisy_coefficients), _MIN_MAGNITUDE)).clip(min=0)
        coefficients += _AMP_DAMPING * (shrinkage * noisy_coefficients - coefficients)
        onsager_factor = np.sum((1 + shrinkage[shrinkage > 0]) / 2) / observation_count
        predicted = np.where(is_observed, time_basis @ coefficients @ delay_atoms, 0)
        residual = observed - predicted + onsager_factor * residual
    gains: ComplexArray = time_basis @ coefficients @ delay_atoms
    return gains
