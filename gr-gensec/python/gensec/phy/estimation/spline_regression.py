"""Bayesian linear regression of the channel gains, for one delay profile and one rate of change.

The gains are modeled as

    gain[t, k] = sum over knots j and terms r of spline[j](t) * coefficient[j, r] * basis[r, k],

with quadratic B-splines in time and a delay profile's eigenvectors in frequency. Only three splines overlap at any
time, so the normal equations are banded, and the cost of solving them is linear in the burst's length.
"""

from typing import NamedTuple

import numpy as np

from gensec.phy.dsp import EPSILON, compute_power
from gensec.phy.estimation.delay_profiles import (
    MAX_RANK,
    PROFILE_BASES,
    PROFILE_BASIS_POWERS,
    PROFILE_CENTER_COMPENSATIONS,
)
from gensec.phy.estimation.observations import Observations
from gensec.phy.numerology import SUBCARRIER_COUNT
from gensec_models.base.arrays import ComplexArray, FloatArray
from gensec_models.base.compiled import njit_fastmath

STATIC_KNOT_SPACING = 0.0
"""The knot spacing that stands for a static channel, which has a single knot."""
MAX_SNR = 1e6
"""The largest SNR that the estimator assumes or reports, as a linear ratio."""

_SPLINE_ORDER = 3
_KNOT_CORRELATION = 0.7
"""The prior correlation between the coefficients of consecutive knots, which form a first-order Markov chain."""
_MIN_TERM_SNR = 0.03
"""A basis vector is dropped if the SNR of its coefficient, over all observations, would be lower."""
_MIN_PIVOT = 1e-300
_MAX_PIVOT_PRODUCT = 1e100
"""The product of the pivots is moved into a sum of logarithms when it exceeds this, or falls below its inverse."""


class RegressionResult(NamedTuple):
    """A fitted channel model.

    Attributes:
        log_evidence: The log marginal likelihood, up to a constant. It ranks models of the same observations.
        noise_power: The most likely noise power per resource element.
        profile_index: The delay profile, as an index into `PROFILE_BASES`.
        knot_spacing: The distance between knots in OFDM symbols, or `STATIC_KNOT_SPACING`.
        coefficients: The posterior mean, of shape (knot_count, rank).
    """

    log_evidence: float
    noise_power: float
    profile_index: int
    knot_spacing: float
    coefficients: ComplexArray


@njit_fastmath
def _evaluate_splines(
    symbol_index: int, symbol_count: int, knot_spacing: float
) -> tuple[int, tuple[float, float, float]]:
    """Return the first of the three knots that affect an OFDM symbol, and their weights.

    The burst is centered in the range that the knots cover.
    """
    if knot_spacing == STATIC_KNOT_SPACING:
        return 0, (1.0, 0.0, 0.0)
    position = (symbol_index + 0.5 - symbol_count / 2) / knot_spacing + np.ceil(symbol_count / knot_spacing) / 2
    first_knot = int(position)
    fraction = position - first_knot
    return first_knot, (0.5 * (1 - fraction) ** 2, 0.5 + fraction * (1 - fraction), 0.5 * fraction**2)


@njit_fastmath
def _add_interval_terms(
    band: FloatArray,
    projections: ComplexArray,
    first_knot: int,
    powers: FloatArray,
    correlations: ComplexArray,
    basis: FloatArray,
    scratch: FloatArray,
) -> None:
    """Project one knot interval's per-subcarrier sums on `basis`, and add them to the normal equations.

    Args:
        band: The matrix, in the format that `_solve_banded` takes.
        projections: The right-hand side.
        first_knot: The first knot that affects the interval.
        powers: Shape (order, order, SUBCARRIER_COUNT): the reference powers, weighted by each pair of splines.
        correlations: Shape (order, SUBCARRIER_COUNT): the correlations, weighted by each spline.
        basis: Shape (rank, SUBCARRIER_COUNT).
        scratch: Working memory of shape (SUBCARRIER_COUNT,).
    """
    rank = len(basis)
    diagonal = band.shape[1] - 1
    for spline in range(len(correlations)):
        for term in range(rank):
            row = (first_knot + spline) * rank + term
            real_sum = 0.0
            imaginary_sum = 0.0
            for column in range(SUBCARRIER_COUNT):
                real_sum += basis[term, column] * correlations[spline, column].real
                imaginary_sum += basis[term, column] * correlations[spline, column].imag
            projections[row] += complex(real_sum, imaginary_sum)

            for other_spline in range(spline + 1):
                for column in range(SUBCARRIER_COUNT):
                    scratch[column] = powers[spline, other_spline, column] * basis[term, column]
                for other_term in range(term + 1 if other_spline == spline else rank):
                    total = 0.0
                    for column in range(SUBCARRIER_COUNT):
                        total += scratch[column] * basis[other_term, column]
                    band[row, diagonal - (spline - other_spline) * rank - term + other_term] += total


@njit_fastmath
def _build_normal_equations(
    observations: Observations, symbol_count: int, knot_spacing: float, basis: FloatArray, compensation: ComplexArray
) -> tuple[FloatArray, ComplexArray]:
    """Return the least-squares matrix and right-hand side, with the observations rotated by `compensation`."""
    rank = len(basis)
    is_static = knot_spacing == STATIC_KNOT_SPACING
    order = 1 if is_static else _SPLINE_ORDER
    knot_count = 1 if is_static else int(np.ceil(symbol_count / knot_spacing)) + _SPLINE_ORDER - 1
    band = np.zeros((knot_count * rank, order * rank))
    projections = np.zeros(knot_count * rank, np.complex128)
    powers = np.zeros((order, order, SUBCARRIER_COUNT))
    correlations = np.zeros((order, SUBCARRIER_COUNT), np.complex128)
    scratch = np.empty(SUBCARRIER_COUNT)

    symbol_indices = observations.symbol_indices
    index = 0
    while index < len(symbol_indices):
        # Sum the observations of one knot interval by subcarrier, so that the basis is applied only once to them.
        first_knot, weights = _evaluate_splines(symbol_indices[index], symbol_count, knot_spacing)
        current_knot = first_knot
        powers[:] = 0
        correlations[:] = 0
        while current_knot == first_knot:
            column = observations.columns[index]
            correlation = observations.correlations[index] * compensation[column]
            power = observations.reference_powers[index]
            for spline in range(order):
                weight = weights[spline]
                correlations[spline, column] += complex(weight * correlation.real, weight * correlation.imag)
                for other_spline in range(spline + 1):
                    powers[spline, other_spline, column] += weight * weights[other_spline] * power
            index += 1
            if index == len(symbol_indices):
                break
            if symbol_indices[index] != symbol_indices[index - 1]:
                current_knot, weights = _evaluate_splines(symbol_indices[index], symbol_count, knot_spacing)
        _add_interval_terms(band, projections, first_knot, powers, correlations, basis, scratch)
    return band, projections


@njit_fastmath
def _solve_banded(band: FloatArray, values: ComplexArray) -> tuple[float, float]:
    """Solve `A @ x = b` in place by Cholesky factorization, for a positive definite banded matrix A.

    Args:
        band: The lower band of A. Row i holds the entries of A's row i that end with its diagonal entry. It is
            overwritten with the Cholesky factor, whose diagonal is stored as reciprocals.
        values: The vector b, which is overwritten with x.

    Returns:
        The energy that the solution explains, `b.conj() @ x`, and the log determinant of A.
    """
    diagonal = band.shape[1] - 1
    explained_energy = 0.0
    log_determinant = 0.0
    pivot_product = 1.0
    for row in range(len(band)):
        entries = band[row]
        first_column = max(diagonal - row, 0)
        for column in range(first_column, diagonal + 1):
            other_row = row - diagonal + column
            other_entries = band[other_row, diagonal - column :]
            remainder = entries[column]
            for index in range(first_column, column):
                remainder -= entries[index] * other_entries[index]
            if column < diagonal:
                entries[column] = remainder * other_entries[column]
                values[row] -= entries[column] * values[other_row]
            else:
                entries[column] = 1 / np.sqrt(max(remainder, _MIN_PIVOT))
                pivot_product *= remainder
        values[row] *= entries[diagonal]
        explained_energy += compute_power(values[row])
        if not 1 / _MAX_PIVOT_PRODUCT < pivot_product < _MAX_PIVOT_PRODUCT:
            log_determinant += np.log(pivot_product)
            pivot_product = 1.0

    for row in range(len(band) - 1, -1, -1):
        values[row] *= band[row, diagonal]
        for column in range(max(diagonal - row, 0), diagonal):
            values[row - diagonal + column] -= band[row, column] * values[row]
    return explained_energy, log_determinant + np.log(pivot_product)


@njit_fastmath
def fit_regression(
    observations: Observations,
    symbol_count: int,
    delay_compensation: ComplexArray,
    prior_snr: float,
    profile_index: int,
    knot_spacing: float,
) -> RegressionResult:
    """Fit the channel model with one delay profile and one knot spacing, and estimate the noise power.

    Args:
        observations: The reference elements.
        symbol_count: The number of OFDM symbols that they span.
        delay_compensation: The phasors that remove the strongest path's delay, of shape (SUBCARRIER_COUNT,).
        prior_snr: The coefficients' prior variance, divided by the noise power.
        profile_index: An index into `PROFILE_BASES`.
        knot_spacing: The distance between knots in OFDM symbols, or `STATIC_KNOT_SPACING`.
    """
    total_snr = prior_snr * observations.reference_powers.sum()
    rank = 1
    while rank < MAX_RANK and total_snr * PROFILE_BASIS_POWERS[profile_index, rank] > _MIN_TERM_SNR:
        rank += 1
    basis = PROFILE_BASES[profile_index, :rank]
    compensation = delay_compensation * PROFILE_CENTER_COMPENSATIONS[profile_index]
    band, coefficients = _build_normal_equations(observations, symbol_count, knot_spacing, basis, compensation)
    knot_count = len(band) // rank

    # Add the prior's precision matrix, which is tridiagonal over the knots.
    innovation_variance = 1.0 if knot_spacing == STATIC_KNOT_SPACING else 1 - _KNOT_CORRELATION**2
    for row in range(len(band)):
        is_inner_knot = rank <= row < len(band) - rank
        diagonal_weight = 1 + _KNOT_CORRELATION**2 if is_inner_knot else 1.0
        band[row, -1] += diagonal_weight / (innovation_variance * prior_snr)
        if row >= rank:
            band[row, -1 - rank] -= _KNOT_CORRELATION / (innovation_variance * prior_snr)
    explained_energy, log_determinant = _solve_banded(band, coefficients)

    received_energy = observations.cumulative_energy[-1]
    residual_energy = max(received_energy - explained_energy, received_energy / MAX_SNR, EPSILON)
    noise_power = residual_energy / observations.element_count
    complexity_penalty = (
        log_determinant + len(band) * np.log(prior_snr) + (knot_count - 1) * rank * np.log(innovation_variance)
    )
    return RegressionResult(
        log_evidence=-observations.element_count * np.log(noise_power) - complexity_penalty,
        noise_power=noise_power,
        profile_index=profile_index,
        knot_spacing=knot_spacing,
        coefficients=coefficients.reshape(knot_count, rank),
    )


@njit_fastmath
def evaluate_gains(result: RegressionResult, symbol_count: int, delay_compensation: ComplexArray) -> ComplexArray:
    """Return a fitted model's gains, of shape (symbol_count, SUBCARRIER_COUNT), with the removed delay restored."""
    knot_count, rank = result.coefficients.shape
    delay_phasors = np.conj(delay_compensation * PROFILE_CENTER_COMPENSATIONS[result.profile_index])
    # The additional rows of zeros let a static model use the same three-knot sum.
    knot_gains = np.zeros((knot_count + _SPLINE_ORDER - 1, SUBCARRIER_COUNT), np.complex64)
    for knot in range(knot_count):
        for column in range(SUBCARRIER_COUNT):
            total = 0j
            for term in range(rank):
                total += result.coefficients[knot, term] * PROFILE_BASES[result.profile_index, term, column]
            knot_gains[knot, column] = total * delay_phasors[column]

    gains = np.empty((symbol_count, SUBCARRIER_COUNT), np.complex64)
    components = gains.view(np.float32)
    knot_components = knot_gains.view(np.float32)
    for symbol_index in range(symbol_count):
        knot, weights = _evaluate_splines(symbol_index, symbol_count, result.knot_spacing)
        for index in range(2 * SUBCARRIER_COUNT):
            components[symbol_index, index] = (
                np.float32(weights[0]) * knot_components[knot, index]
                + np.float32(weights[1]) * knot_components[knot + 1, index]
                + np.float32(weights[2]) * knot_components[knot + 2, index]
            )
    return gains
