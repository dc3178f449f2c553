"""Genie-aided LMMSE channel estimators. They use the true channel's statistics, so they serve only as bounds."""

from collections.abc import Callable, Sequence

import numpy as np

from gensec.link.burst_trials import EstimatorTrial
from gensec_models.base.arrays import ComplexArray

TrialEstimator = Callable[[EstimatorTrial], ComplexArray]
"""Returns the estimated channel gains of a trial, in the shape of its `true_gains`."""

_MIN_RELATIVE_EIGENVALUE = 1e-8
"""Eigenvectors of the covariance are dropped if their eigenvalue is below this fraction of the largest one."""


def fit_true_lmmse(trials: Sequence[EstimatorTrial]) -> TrialEstimator:
    """Return the LMMSE estimator that knows the true noise power, and the covariance of the trials' true gains.

    That covariance includes the effect of synchronization errors. The estimator is evaluated on the trials that it was
    fitted to, so with few trials its error is optimistic.

    Args:
        trials: Bursts that all have the same layout.
    """
    gains = np.array([trial.true_gains.ravel() for trial in trials]).T / np.sqrt(len(trials))
    eigenvalues, eigenvectors = np.linalg.eigh(gains.conj().T @ gains)
    # The covariance of the gains is basis @ basis^H, so a burst's gains are basis @ w, with w of unit covariance.
    basis = gains @ eigenvectors[:, eigenvalues > _MIN_RELATIVE_EIGENVALUE * eigenvalues[-1]]

    def estimate_gains(trial: EstimatorTrial) -> ComplexArray:
        known_indices = np.flatnonzero(trial.reference_symbols)
        observation_matrix = basis[known_indices] * trial.reference_symbols.ravel()[known_indices, None]
        precision = observation_matrix.conj().T @ observation_matrix + trial.true_noise_power * np.eye(basis.shape[1])
        weights = np.linalg.solve(precision, observation_matrix.conj().T @ trial.received.ravel()[known_indices])
        estimate: ComplexArray = (basis @ weights).reshape(trial.true_gains.shape)
        return estimate

    return estimate_gains


def _remove_timing_offset(trial: EstimatorTrial) -> EstimatorTrial:
    """Remove the phase slope across subcarriers that the burst's fractional timing offset causes."""
    return trial._replace(
        received=trial.received / trial.timing_phasors, true_gains=trial.true_gains / trial.timing_phasors
    )


def fit_timed_lmmse(trials: Sequence[EstimatorTrial]) -> TrialEstimator:
    """Return an estimator like that of `fit_true_lmmse`, which also knows each burst's exact timing."""
    estimate_aligned_gains = fit_true_lmmse([_remove_timing_offset(trial) for trial in trials])

    def estimate_gains(trial: EstimatorTrial) -> ComplexArray:
        estimate: ComplexArray = estimate_aligned_gains(_remove_timing_offset(trial)) * trial.timing_phasors
        return estimate

    return estimate_gains


IDEAL_ESTIMATORS = {"true-lmmse": fit_true_lmmse, "timed-lmmse": fit_timed_lmmse}
"""The function that fits each estimator, by the estimator's name in a sweep."""
