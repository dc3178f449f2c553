"""The candidate power delay profiles of the LMMSE estimator, and the delay of the strongest path that they refer to."""

import numpy as np

from gensec.phy.dsp import compute_power, interpolate_peak
from gensec.phy.numerology import FFT_SIZE, SUBCARRIER_COUNT, SUBCARRIERS
from gensec.phy.ofdm import make_delay_compensation
from gensec_models.base.arrays import ComplexArray, FloatArray
from gensec_models.base.compiled import njit_fastmath

MAX_RANK = 12
"""The number of eigenvectors that are kept of each profile's covariance across subcarriers."""
DELAY_SPREADS_SAMPLES = (0.01, 0.05, 0.15, 0.35, 0.7, 1.4, 2.8)
"""The RMS delay spreads of the first profiles, which decay exponentially on both sides of the strongest path."""
# The last profiles are uniform, and fill the cyclic prefix after or before the strongest path.
_UNIFORM_CENTERS_SAMPLES = (3.5, -3.5)
_UNIFORM_WIDTH_SAMPLES = 9.5

# The strongest path's delay is searched for on a coarse grid around 0, and then refined on three finely spaced points.
_COARSE_STEP_SAMPLES = 0.25
_COARSE_STEPS_PER_SIDE = 16
_FINE_STEP_SAMPLES = 1 / 32
_MAX_FINE_STEPS = 2
_DELAY_PRIOR_WIDTH_SAMPLES = 1.5
"""A path at this delay counts half in the coarse search."""


def compute_covariance_basis(covariance: FloatArray, rank: int) -> FloatArray:
    """Return the `rank` strongest eigenvectors of `covariance` as columns, each times the root of its eigenvalue.

    For the result B, `B @ B.T` approximates `covariance`.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    ascending_basis: FloatArray = eigenvectors * np.sqrt(eigenvalues.clip(min=0))
    return ascending_basis[:, ::-1][:, :rank]


def _make_delay_compensations(delays_samples: FloatArray) -> ComplexArray:
    """Return the phasors that remove each delay, of shape (delay_count, SUBCARRIER_COUNT)."""
    phasors: ComplexArray = np.exp(2j * np.pi * np.outer(delays_samples, SUBCARRIERS) / FFT_SIZE)
    return phasors


def _compute_profile_bases() -> FloatArray:
    """Return each profile's covariance basis. The profiles are centered on delay 0, which makes the bases real."""
    frequency_lags = (SUBCARRIERS[:, None] - SUBCARRIERS) / FFT_SIZE
    covariances = [1 / (1 + (2 * np.pi * frequency_lags * spread) ** 2 / 2) for spread in DELAY_SPREADS_SAMPLES]
    covariances += [np.sinc(frequency_lags * _UNIFORM_WIDTH_SAMPLES)] * len(_UNIFORM_CENTERS_SAMPLES)
    return np.array([compute_covariance_basis(covariance, MAX_RANK).T for covariance in covariances])


PROFILE_BASES = _compute_profile_bases()
"""Shape (profile_count, MAX_RANK, SUBCARRIER_COUNT), from the narrowest profile to the widest."""
PROFILE_BASIS_POWERS = np.mean(PROFILE_BASES**2, 2)
"""Shape (profile_count, MAX_RANK): the fraction of the channel's power that each basis vector accounts for."""
PROFILE_CENTER_COMPENSATIONS = _make_delay_compensations(
    np.r_[np.zeros(len(DELAY_SPREADS_SAMPLES)), _UNIFORM_CENTERS_SAMPLES]
)
"""Shape (profile_count, SUBCARRIER_COUNT): the phasors that move each profile's center to delay 0."""

_COARSE_DELAYS_SAMPLES = np.arange(-_COARSE_STEPS_PER_SIDE, _COARSE_STEPS_PER_SIDE + 1) * _COARSE_STEP_SAMPLES
_COARSE_COMPENSATIONS = _make_delay_compensations(_COARSE_DELAYS_SAMPLES)
_COARSE_PENALTIES = 1 + (_COARSE_DELAYS_SAMPLES / _DELAY_PRIOR_WIDTH_SAMPLES) ** 4
_FINE_COMPENSATIONS = _make_delay_compensations(np.arange(-1, 2) * _FINE_STEP_SAMPLES)


@njit_fastmath
def _compute_delay_powers(compensations: ComplexArray, correlations: ComplexArray) -> FloatArray:
    """Return the power of the sum over the subcarriers' `correlations`, after applying each row of `compensations`."""
    powers = np.empty(len(compensations))
    for delay_index in range(len(compensations)):
        total = 0j
        for column in range(SUBCARRIER_COUNT):
            total += compensations[delay_index, column] * correlations[column]
        powers[delay_index] = compute_power(total)
    return powers


@njit_fastmath
def estimate_strongest_path(correlations: ComplexArray, reference_energy: float) -> tuple[ComplexArray, float]:
    """Estimate the delay and the power of the channel's strongest path.

    Args:
        correlations: Shape (SUBCARRIER_COUNT,): the sum over time of the received grid times the conjugate reference.
        reference_energy: The energy of the whole reference grid.

    Returns:
        The phasors that remove the path's delay, of shape (SUBCARRIER_COUNT,), and the path's power.
    """
    # The search favors delay 0, where synchronization has put the path. In fast fading the sums over time are weak, and
    # noise alone could put the peak anywhere.
    coarse_powers = _compute_delay_powers(_COARSE_COMPENSATIONS, correlations)
    peak_index = int(np.argmax(coarse_powers / _COARSE_PENALTIES))
    peak_offset = min(max(interpolate_peak(coarse_powers, peak_index), -1), 1)
    coarse_delay = (peak_index + peak_offset - _COARSE_STEPS_PER_SIDE) * _COARSE_STEP_SAMPLES

    fine_powers = _compute_delay_powers(_FINE_COMPENSATIONS, correlations * make_delay_compensation(coarse_delay))
    fine_steps = min(max(interpolate_peak(fine_powers, 1), -_MAX_FINE_STEPS), _MAX_FINE_STEPS)
    delay = coarse_delay + fine_steps * _FINE_STEP_SAMPLES
    return make_delay_compensation(delay), fine_powers.max() / reference_energy**2
