"""Fits a training schedule into a wall-clock time limit."""

from collections.abc import Callable

# Time is reserved for the step that finds the limit reached, and for the final step after it.
_RESERVED_STEP_COUNT = 2


class TimeLimit:
    """Spreads the remaining schedule evenly over the remaining time. A run that falls behind skips steps.

    Learning rates follow the position in the schedule, so a shortened run still warms up and decays in every phase.
    """

    def __init__(self, minutes: float, clock: Callable[[], float]) -> None:
        """Start a limit of `minutes`, measured by a `clock` that returns seconds."""
        self._clock = clock
        self._deadline_s = clock() + 60 * minutes
        self._call_count = 0
        self._first_step = 0
        self._first_call_time_s = 0.0

    def compute_target_step(self, step: int, total_step_count: int, reserved_time_s: float) -> int:
        """Return the schedule position that the run must have reached to finish in time.

        Call it once after each step. Time is measured from the first call, so a slow start-up skips no warm-up steps.

        Args:
            step: The current position in the schedule.
            total_step_count: Length of the schedule.
            reserved_time_s: Time to leave after the last step, for validation and export.

        Returns:
            At least `step`. It may exceed `total_step_count` when the time has run out.
        """
        if self._call_count == 0:
            self._first_step = step
            self._first_call_time_s = self._clock()
        self._call_count += 1
        elapsed_s = self._clock() - self._first_call_time_s
        final_steps_s = _RESERVED_STEP_COUNT * elapsed_s / self._call_count
        available_s = self._deadline_s - self._first_call_time_s - reserved_time_s - final_steps_s
        elapsed_fraction = elapsed_s / available_s if available_s > 0 else 1
        target_step = self._first_step + int(elapsed_fraction * (total_step_count - self._first_step))
        return max(step, target_step)
