"""The receiver's running estimates of the SNR, the fade margin, the Doppler spread and the delay spread."""

from collections import deque
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv

from gensec_models.base.arrays import FloatArray
from gensec_models.base.compiled import njit_cached

SNR_WINDOW_BURSTS = 100
"""The number of latest bursts that the SNR is averaged over."""
MIN_STEP_BURSTS = 3
"""A change in SNR must last for this many bursts to count as a step, and not as a fade."""
OUTAGE_PROBABILITY = 0.01
"""The fraction of fades that may exceed the fade margin.

In Rayleigh fading, halving it halves the number of lost bursts and doubles the airtime.
"""
_MAX_STEP_AGE_BURSTS = 32
"""How far back the step detector searches."""
_STEP_T_THRESHOLD = 6.0
"""The t statistic above which a difference in mean SNR is a step."""
_SNR_STD_FLOOR_DB = 0.3
"""Added in quadrature to the measured standard deviation, so that a tiny change in a static channel is no step."""
_SHORT_HISTORY_PENALTY = 30
"""Raises the threshold for a short history, whose variance estimate may be far too small."""
_SHORT_STEP_PENALTY = 4
"""Raises the threshold for a recent step, since a few consecutive deep fades are common."""
_MIN_RELATIVE_VARIANCE = 1e-6
"""Keeps the Nakagami shape parameter finite in a static channel."""
_SPREAD_WINDOW_BURSTS = 20
"""The number of latest bursts that the Doppler and delay spreads are averaged over."""
_MIN_TOTAL_WEIGHT = 1e-30
"""Avoids a division by zero before the first measurement."""


@njit_cached
def _count_bursts_since_step(history_db: FloatArray) -> int:
    """Return how many of the latest SNRs differ significantly from the earlier ones in a two-sample t-test, or 0."""
    burst_count = len(history_db)
    deviations_db = history_db - history_db.mean()

    # Find the split of the history into two groups that has the largest between-group sum of squares.
    step_age = 0
    max_between_squares = -1.0
    recent_sum = 0.0
    for recent_count in range(1, min(burst_count - MIN_STEP_BURSTS, _MAX_STEP_AGE_BURSTS) + 1):
        recent_sum += deviations_db[-recent_count]
        between_squares = recent_sum**2 * burst_count / (recent_count * (burst_count - recent_count))
        if between_squares > max_between_squares:
            step_age = recent_count
            max_between_squares = between_squares
    if not step_age:
        return 0

    degrees_of_freedom = burst_count - 2
    variance = (np.sum(deviations_db**2) - max_between_squares) / degrees_of_freedom + _SNR_STD_FLOOR_DB**2
    penalty = (1 + _SHORT_HISTORY_PENALTY / degrees_of_freedom) * (1 + _SHORT_STEP_PENALTY / step_age)
    is_significant = max_between_squares > _STEP_T_THRESHOLD**2 * penalty * variance
    return step_age if is_significant else 0


class SnrSmoother:
    """Estimates the mean SNR and the fade margin from the SNRs of the latest bursts.

    It averages linear power across fades. After a step in SNR that has lasted for `MIN_STEP_BURSTS` bursts, it
    discards the measurements before the step.
    """

    def __init__(self) -> None:
        self._history_db: FloatArray = np.zeros(0)
        self._lower_bound_db = -np.inf

    def add_measurement(self, snr_db: float, is_lower_bound: bool = False) -> None:
        """Add the SNR of one burst.

        Args:
            snr_db: The measured SNR.
            is_lower_bound: True if the real SNR may be higher. Such a value is not averaged. It replaces the mean
                until the next measurement, and only if it exceeds the mean.
        """
        if is_lower_bound:
            self._lower_bound_db = snr_db
            return
        self._lower_bound_db = -np.inf
        history_db = np.concatenate([self._history_db[1 - SNR_WINDOW_BURSTS :], (snr_db,)])
        step_age = _count_bursts_since_step(history_db)
        self._history_db = history_db[-step_age:] if step_age >= MIN_STEP_BURSTS else history_db

    def get_estimate(self) -> tuple[float, float] | None:
        """Return the mean SNR and the fade margin, both in dB, or None before the first measurement.

        The margin is how far below the mean the next burst's SNR may be. It covers all but `OUTAGE_PROBABILITY` of
        the fades of a Nakagami distribution fitted to the history, and each of the last `MIN_STEP_BURSTS` bursts.
        """
        if not len(self._history_db):
            return (self._lower_bound_db, 0.0) if self._lower_bound_db > -np.inf else None
        snrs = 10 ** (self._history_db / 10)
        mean_snr = snrs.mean()
        nakagami_m = max(1.0, 1 / (np.var(snrs / mean_snr) + _MIN_RELATIVE_VARIANCE))
        outage_gain = gammaincinv(nakagami_m, OUTAGE_PROBABILITY) / nakagami_m
        min_recent_gain = snrs[-MIN_STEP_BURSTS:].min() / mean_snr
        mean_snr_db = max(float(10 * np.log10(mean_snr)), self._lower_bound_db)
        fade_margin_db = float(-10 * np.log10(min(outage_gain, min_recent_gain)))
        return mean_snr_db, fade_margin_db


class ChannelSpreads(NamedTuple):
    """How fast a channel varies in time and in frequency.

    Attributes:
        doppler: The RMS Doppler spread, in cycles per OFDM symbol.
        delay_samples: The RMS delay spread.
    """

    doppler: float = 0
    delay_samples: float = 0


class SpreadSmoother:
    """Estimates the Doppler and delay spreads as RMS values over the latest bursts.

    Each burst is weighted by its linear SNR, because a fade inflates both measurements.
    """

    def __init__(self) -> None:
        self._weights: deque[float] = deque(maxlen=_SPREAD_WINDOW_BURSTS)
        self._weighted_doppler_squares: deque[float] = deque(maxlen=_SPREAD_WINDOW_BURSTS)
        self._weighted_delay_squares: deque[float] = deque(maxlen=_SPREAD_WINDOW_BURSTS)

    def add_measurement(self, snr_db: float, doppler: float, delay_samples: float) -> None:
        """Add one burst's SNR, Doppler spread in cycles per OFDM symbol, and delay spread."""
        weight = 10 ** (snr_db / 10)
        self._weights.append(weight)
        self._weighted_doppler_squares.append(weight * doppler**2)
        self._weighted_delay_squares.append(weight * delay_samples**2)

    def get_estimate(self) -> ChannelSpreads:
        """Return the smoothed spreads, which are 0 before the first measurement."""
        total_weight = sum(self._weights) + _MIN_TOTAL_WEIGHT
        return ChannelSpreads(
            doppler=(sum(self._weighted_doppler_squares) / total_weight) ** 0.5,
            delay_samples=(sum(self._weighted_delay_squares) / total_weight) ** 0.5,
        )
