"""Sweeps that compare channel estimators alone, by their normalized mean squared error (NMSE) and CPU time."""

import hashlib
import time
from functools import lru_cache
from itertools import product
from pathlib import Path

import numpy as np

from gensec.estimation import find_weights_file, open_estimator
from gensec.link.burst_trials import EstimatorTrial, make_random_payload, run_estimator_trial
from gensec.phy.header import SEGMENT_REAL_SYMBOLS
from gensec.phy.impairments import parse_impairments
from gensec.sweeps.conditions import make_channel_settings, select_steady_state_parameters
from gensec.sweeps.config import DEFAULT_ESTIMATOR, SweepConfig
from gensec.sweeps.ideal_estimators import IDEAL_ESTIMATORS, TrialEstimator
from gensec.sweeps.journal import ResumableSweep
from gensec.sweeps.points import PointRequest, SweepPoint
from gensec_models.base.errors import InputError
from gensec_models.base.metric import Metric

_TRIAL_RANDOM_STREAM = 4
"""Is combined with the sweep's seed, to make the bursts independent of its other random draws."""
_MIN_DETECTED_BURST_COUNT = 2
"""A confidence interval needs two bursts."""
_NORMAL_QUANTILE = 1.96
"""The half width of a 95% confidence interval, in standard errors."""


def describe_estimator(name: str | None) -> dict[str, str]:
    """Return the hash of an estimator's weights file under the key `estimator_sha256`, or {} if it has no weights."""
    if not name or name in IDEAL_ESTIMATORS:
        return {}
    path = find_weights_file(name)
    return {"estimator_sha256": hashlib.sha256(path.read_bytes()).hexdigest()} if path else {}


def _check_settings(sweep: SweepConfig) -> None:
    """Reject rates that are automatic or longer than one segment, and the peak power constraint."""
    if not 0 < min(sweep.rates) <= max(sweep.rates) <= SEGMENT_REAL_SYMBOLS:
        raise InputError(
            f"rates={list(sweep.rates)}: a sweep of estimators needs rates from 1 to {SEGMENT_REAL_SYMBOLS}; "
            "change --rate"
        )
    if sweep.air.power == "peak":
        raise InputError("a sweep of estimators does not support --power peak; use --power average")


class NmseSweep(ResumableSweep):
    """Measures every curve's channel estimator on the same simulated bursts.

    The NMSE is the energy of the estimation error divided by that of the true gains, each summed over all resource
    elements of all detected bursts. A point's `decode_ms` is the estimator's median CPU time for a burst, and its
    `outages` are the bursts that the receiver did not detect.

    Args:
        sweep: Settings whose curves name no codec.
        output_directory: The directory of the results, which may hold a journal to resume.
    """

    def __init__(self, sweep: SweepConfig, output_directory: Path) -> None:
        self._estimator_names = [curve.estimator or DEFAULT_ESTIMATOR for curve in sweep.curves]
        self._estimators = {
            name: open_estimator(name) for name in self._estimator_names if name not in IDEAL_ESTIMATORS
        }
        self._impairments = parse_impairments(sweep.impairments)
        _check_settings(sweep)
        self.sweep = sweep
        self.curve_descriptions = [{"label": name, **describe_estimator(name)} for name in self._estimator_names]
        # The curves are the innermost loop, so a cache of one entry simulates each condition only once.
        self._get_cached_trials = lru_cache(maxsize=1)(self._simulate_trials)
        requests = [
            PointRequest(curve_index=index, channel=channel, signal_level_db=snr_db, rate=rate)
            for channel, snr_db, rate in product(sweep.channels, sweep.snrs_db, sweep.rates)
            for index in range(len(sweep.curves))
        ]
        self._open_journal(output_directory, requests, input_hashes={})

    def describe_metric(self, name: str) -> Metric:
        """Describe the NMSE, which is the only metric of this sweep."""
        return Metric(title="NMSE", unit="dB")

    def _simulate_trials(self, channel: str, snr_db: float, rate: int) -> list[EstimatorTrial]:
        """Send `sweep.frames` random bursts through the modem, and return those that the receiver detected."""
        sweep = self.sweep
        rng = np.random.default_rng([sweep.seed, _TRIAL_RANDOM_STREAM])
        mode = select_steady_state_parameters(channel, snr_db, sweep.air, sweep.doppler_hz).mode
        trials = []
        for _ in range(sweep.frames):
            payload = make_random_payload(0, rate, mode, rng)
            # A real burst starts at an unknown fraction of a sample.
            impairments = self._impairments.model_copy(update={"delay_samples": rng.random()})
            settings = make_channel_settings(channel, sweep.doppler_hz, impairments)
            channel_seed = int(rng.integers(2**62))
            trial = run_estimator_trial(payload, settings, snr_db, channel_seed, sweep.air, sweep.header)
            if trial is not None:
                trials.append(trial)
        if len(trials) < _MIN_DETECTED_BURST_COUNT:
            raise InputError(
                f"channel {channel} at snr_db={snr_db:g}: the receiver detected {len(trials)} of {sweep.frames} "
                f"bursts, but the NMSE needs {_MIN_DETECTED_BURST_COUNT}; raise --snr or --frames"
            )
        return trials

    def _prepare_estimator(self, name: str, trials: list[EstimatorTrial]) -> TrialEstimator:
        """Return the estimator `name` as a function of a trial. An ideal estimator is fitted to `trials` first."""
        if name in IDEAL_ESTIMATORS:
            return IDEAL_ESTIMATORS[name](trials)
        estimator = self._estimators[name]
        return lambda trial: estimator(trial.received, trial.reference_symbols, trial.noise_power)

    def _measure_point(self, request: PointRequest) -> SweepPoint:
        """Run one estimator on the bursts of one condition, and compute its NMSE and median CPU time."""
        trials = self._get_cached_trials(request.channel, request.signal_level_db, request.rate)
        estimate_gains = self._prepare_estimator(self._estimator_names[request.curve_index], trials)
        error_energies = np.zeros(len(trials))
        channel_energies = np.zeros(len(trials))
        cpu_times_s = np.zeros(len(trials))
        for index, trial in enumerate(trials):
            start_time_s = time.process_time()
            gains = estimate_gains(trial)
            cpu_times_s[index] = time.process_time() - start_time_s
            error_energies[index] = np.sum(np.abs(gains - trial.true_gains) ** 2)
            channel_energies[index] = np.sum(np.abs(trial.true_gains) ** 2)

        # The relative standard error of a ratio of two means, by the delta method.
        relative_deviations = error_energies / error_energies.mean() - channel_energies / channel_energies.mean()
        relative_standard_error = np.std(relative_deviations) / np.sqrt(len(trials) - 1)
        return SweepPoint(
            curve=request.curve_index,
            channel=request.channel,
            snr_db=request.signal_level_db,
            rate=request.rate,
            options={},
            frames=self.sweep.frames,
            outages=self.sweep.frames - len(trials),
            airtime_samples=trials[0].airtime_samples,
            decode_ms=1e3 * float(np.median(cpu_times_s)),
            mean={"nmse_db": float(10 * np.log10(error_energies.sum() / channel_energies.sum()))},
            half_width={"nmse_db": float(10 * np.log10(1 + _NORMAL_QUANTILE * relative_standard_error))},
        )
