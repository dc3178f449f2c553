"""The default channel estimator: LMMSE under the delay profile and the rate of change that explain a burst best.

It fits `spline_regression` models of increasing complexity, and keeps the one with the highest evidence. A flat, static
channel is therefore estimated as a single number, however low the SNR is.
"""

import numpy as np

from gensec.phy.estimation.delay_profiles import (
    DELAY_SPREADS_SAMPLES,
    MAX_RANK,
    PROFILE_BASES,
    estimate_strongest_path,
)
from gensec.phy.estimation.observations import (
    Observations,
    collect_observations,
    sum_over_time,
    truncate_observations,
)
from gensec.phy.estimation.spline_regression import (
    MAX_SNR,
    STATIC_KNOT_SPACING,
    RegressionResult,
    evaluate_gains,
    fit_regression,
)
from gensec.phy.numerology import SUBCARRIER_COUNT
from gensec_models.base.arrays import ComplexArray
from gensec_models.base.compiled import njit_fastmath

# The candidate knot spacings, in OFDM symbols, are a geometric series with this first term and this ratio.
_MIN_KNOT_SPACING = 4.0
_KNOT_SPACING_RATIO = 2.5
_MIN_TIME_VARYING_SYMBOLS = 3
"""A shorter burst always gets a static model."""

# A search ends at a candidate whose log evidence is this far below the best so far.
_SPACING_LOG_EVIDENCE_MARGIN = 4.0
_PROFILE_LOG_EVIDENCE_MARGIN = 2.0

# The first noise estimate comes from a static model with this profile and a weak prior.
_WIDEST_EXPONENTIAL_PROFILE = len(DELAY_SPREADS_SAMPLES) - 1
_INITIAL_PRIOR_SNR = 1e3

_MAX_SELECTION_ROUNDS = 4
_MIN_SNR_GROWTH = 1.5
"""The model selection is repeated if the selected model raises the SNR estimate by at least this factor."""
_PROFILE_SELECTION_KNOTS = 16
"""When it is repeated, the delay profile is selected on this many knot intervals only, which saves time."""


@njit_fastmath
def _select_delay_profile(
    observations: Observations,
    symbol_count: int,
    delay_compensation: ComplexArray,
    prior_snr: float,
    knot_spacing: float,
    acceptable_noise_power: float,
) -> RegressionResult:
    """Try the profiles from narrow to wide, and return the best fit.

    The search ends early at a clearly worse profile, provided that the best leaves less than `acceptable_noise_power`.
    """
    best = fit_regression(observations, symbol_count, delay_compensation, prior_snr, 0, knot_spacing)
    for profile_index in range(1, len(PROFILE_BASES)):
        result = fit_regression(observations, symbol_count, delay_compensation, prior_snr, profile_index, knot_spacing)
        is_clearly_worse = result.log_evidence < best.log_evidence - _PROFILE_LOG_EVIDENCE_MARGIN
        if result.log_evidence > best.log_evidence:
            best = result
        elif is_clearly_worse and best.noise_power < acceptable_noise_power:
            break
    return best


@njit_fastmath
def _select_knot_spacing(
    observations: Observations,
    symbol_count: int,
    delay_compensation: ComplexArray,
    prior_snr: float,
    static_fit: RegressionResult,
) -> RegressionResult:
    """Try knot spacings from slow channels to fast ones, with the profile of `static_fit`, and return the best fit.

    The search ends at a clearly worse spacing, unless that spacing is so long that the model is nearly static.
    """
    best = static_fit
    profile_index = static_fit.profile_index
    exponent = np.floor(np.log(4 * symbol_count) / np.log(_KNOT_SPACING_RATIO))
    knot_spacing = _MIN_KNOT_SPACING * _KNOT_SPACING_RATIO**exponent
    while knot_spacing > 0.99 * _MIN_KNOT_SPACING:  # The factor allows for rounding errors.
        result = fit_regression(observations, symbol_count, delay_compensation, prior_snr, profile_index, knot_spacing)
        is_clearly_worse = result.log_evidence < best.log_evidence - _SPACING_LOG_EVIDENCE_MARGIN
        if result.log_evidence > best.log_evidence:
            best = result
        elif is_clearly_worse and knot_spacing < 2 * symbol_count:
            break
        knot_spacing /= _KNOT_SPACING_RATIO
    return best


@njit_fastmath
def _estimate_prior_snr(observations: Observations, path_power: float, noise_power: float) -> float:
    """Return the channel's mean power divided by `noise_power`.

    The result has a floor, so that the search can start even if fast fading leaves no static component.
    """
    reference_energy = observations.reference_powers.sum()
    signal_energy = observations.cumulative_energy[-1] - observations.element_count * noise_power
    channel_power = max(signal_energy / reference_energy, path_power)
    min_snr = 2 * np.sqrt(observations.element_count) / reference_energy
    return float(min(max(channel_power / noise_power, min_snr), MAX_SNR))


@njit_fastmath
def _select_and_fit(received: ComplexArray, reference: ComplexArray) -> tuple[ComplexArray, float]:
    """Alternate between selecting the delay profile and the knot spacing, until the SNR estimate stops rising."""
    symbol_count = len(received)
    observations = collect_observations(received, reference)
    summed = sum_over_time(observations)
    compensation, path_power = estimate_strongest_path(summed.correlations, summed.reference_powers.sum())

    initial_noise_power = fit_regression(
        summed, symbol_count, compensation, _INITIAL_PRIOR_SNR, _WIDEST_EXPONENTIAL_PROFILE, STATIC_KNOT_SPACING
    ).noise_power
    snr = _estimate_prior_snr(summed, path_power, initial_noise_power)
    acceptable_noise_power = initial_noise_power * (1 + 2 * MAX_RANK / observations.element_count)
    best = _select_delay_profile(summed, symbol_count, compensation, snr, STATIC_KNOT_SPACING, acceptable_noise_power)

    for _ in range(_MAX_SELECTION_ROUNDS):
        if symbol_count >= _MIN_TIME_VARYING_SYMBOLS:
            static_fit = fit_regression(
                summed, symbol_count, compensation, snr, best.profile_index, STATIC_KNOT_SPACING
            )
            best = _select_knot_spacing(observations, symbol_count, compensation, snr, static_fit)
        new_snr = _estimate_prior_snr(summed, path_power, best.noise_power)
        if new_snr < _MIN_SNR_GROWTH * snr:
            break
        # The noise is much weaker than was assumed, so a more detailed delay profile may be resolvable.
        snr = new_snr
        subset_symbol_count = min(symbol_count, int(_PROFILE_SELECTION_KNOTS * best.knot_spacing))
        is_static = best.knot_spacing == STATIC_KNOT_SPACING
        subset = summed if is_static else truncate_observations(observations, subset_symbol_count)
        best = _select_delay_profile(subset, subset_symbol_count, compensation, snr, best.knot_spacing, 0.0)
    else:
        # The last fit covered only the subset.
        best = fit_regression(observations, symbol_count, compensation, snr, best.profile_index, best.knot_spacing)
    return evaluate_gains(best, symbol_count, compensation), best.noise_power


def estimate_gains_and_noise(received: ComplexArray, reference: ComplexArray) -> tuple[ComplexArray, float]:
    """Estimate a burst's channel gains and its noise power.

    Args:
        received: The received grid, of shape (symbol_count, SUBCARRIER_COUNT).
        reference: The reference grid, of the same shape. Each OFDM symbol needs at least one pilot.

    Returns:
        The gains, of the same shape, and the noise power that they leave in the reference elements.

    Raises:
        ValueError: If a shape is wrong, or the first OFDM symbol has no pilot.
    """
    if received.shape != reference.shape or reference.shape[1:] != (SUBCARRIER_COUNT,):
        raise ValueError(
            f"received and reference must both have shape (symbol_count, {SUBCARRIER_COUNT}), "
            f"but have {received.shape} and {reference.shape}"
        )
    if not np.count_nonzero(reference[0]):
        raise ValueError("reference must have a pilot in each OFDM symbol, but its first row is all zeros")
    return _select_and_fit(np.ascontiguousarray(received, np.complex64), np.ascontiguousarray(reference, np.complex64))
