"""Detection of lost samples from a stream's timing, for drivers that report an overflow only on the terminal."""

from dataclasses import dataclass
from itertools import pairwise

MIN_LOSS_S = 0.1
"""The shortest detectable loss. Drivers deliver samples in chunks of up to 65 ms, which hide a shorter one."""

_DRIVER_QUEUE_S = 0.3
"""The driver delivers its queued samples first, so a gap may lie this far behind the point at which the lag rose."""

_MAX_JITTER_S = 0.005
"""A lag that rises by no more than this stays on its plateau."""

_MAX_CLOCK_DRIFT = 3e-4
"""The relative difference between the radio's clock and the host's that a plateau follows."""


@dataclass
class _LagPlateau:
    """A range of samples after which the stream's lag has never been below `lag_s`."""

    lag_s: float
    first_sample: int
    last_sample: int


class SampleLossDetector:
    """Finds lost samples by comparing a stream's sample count with the host's clock.

    The lag is the host's time minus the duration of the samples so far. A stream that is merely late catches up, so
    its lag falls again. A stream that lost samples keeps the higher lag forever.

    Args:
        sample_rate_hz: The stream's nominal sample rate.
    """

    def __init__(self, sample_rate_hz: float) -> None:
        self._sample_rate_hz = sample_rate_hz
        self._plateaus: list[_LagPlateau] = []  # In the order of rising lag, which is also that of time.

    def add_observation(self, sample_count: int, now_s: float) -> None:
        """Record that a total of `sample_count` samples had passed at the monotonic time `now_s`."""
        plateaus = self._plateaus
        lag_s = now_s - sample_count / self._sample_rate_hz
        first_sample = sample_count
        while plateaus and plateaus[-1].lag_s >= lag_s:
            first_sample = plateaus.pop().first_sample
        if not plateaus or lag_s - plateaus[-1].lag_s > _MAX_JITTER_S:
            plateaus.append(_LagPlateau(lag_s=lag_s, first_sample=first_sample, last_sample=sample_count))
            return
        plateau = plateaus[-1]
        max_drift_s = _MAX_CLOCK_DRIFT * (sample_count - plateau.last_sample) / self._sample_rate_hz
        plateau.lag_s = min(lag_s, plateau.lag_s + max_drift_s)
        plateau.last_sample = sample_count

    def find_losses(self) -> list[tuple[int, int]]:
        """Return, for each loss so far, the first and last sample index of a range that contains it."""
        losses = []
        for earlier, later in pairwise(self._plateaus):
            end_sample = later.first_sample + round(_DRIVER_QUEUE_S * self._sample_rate_hz)
            # At the very end of the stream, a higher lag may still be a delay.
            is_confirmed = end_sample < self._plateaus[-1].last_sample
            if is_confirmed and later.lag_s - earlier.lag_s > MIN_LOSS_S:
                losses.append((earlier.last_sample, end_sample))
        return losses
