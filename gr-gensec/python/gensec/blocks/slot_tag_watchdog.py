"""Keeps a simulated link from hanging when a slot tag does not reach the receiver."""

import time

from gensec.blocks.roles import Demodulator, SupervisedBlock
from gensec.blocks.supervisor import find_connected_blocks

_STALL_TIMEOUT_S = 2.0
"""How long the receiver may make no progress before the modulator sends padding."""
_PADDING_ATTEMPTS_SAMPLES = (4096, 65536)
"""The number of zeros to send after the first stall, and after the second."""
_NO_SAMPLES_TIMEOUT_S = 60.0
"""How long the receiver may get no samples after the last padding before the flowgraph fails."""
_MAX_POLL_INTERVAL_S = 0.3
"""The scheduler calls an idle source at least this often. A longer pause is caused by the host, and is no stall."""
_SUSPECT = "a block between the Burst Modulator and the Burst Receiver"


class SlotTagWatchdog:
    """Checks, while a simulation's modulator is idle, that its last slot tag reaches the receiver.

    A filter between the two blocks may delay the tag until more samples follow. The watchdog then asks for zeros.

    Attributes:
        padding_samples: The total padding that was needed so far. The modulator appends it to every later slot, so
            that a seed still gives the same run.
    """

    def __init__(self, modulator: SupervisedBlock) -> None:
        self.padding_samples = 0
        self._modulator = modulator
        self._receivers: list[Demodulator] = []
        self._attempt_count = 0
        self._sample_count_at_first_stall = 0
        self._last_counts = (0, 0)
        self._last_poll_time = time.monotonic()
        self._stall_duration_s = 0.0

    def poll_padding(self, sent_slot_count: int) -> int:
        """Return the number of zeros that the modulator must send now, which is usually 0.

        Raises:
            RuntimeError: If a block drops the tags or passes no samples, so that more padding would not help.
        """
        if not self._receivers:
            blocks = find_connected_blocks(self._modulator)
            self._receivers = [block for block in blocks if isinstance(block, Demodulator)]
        if not self._receivers:
            return 0
        received_sample_count = self._update_stall_duration(sent_slot_count)
        if self._stall_duration_s < _STALL_TIMEOUT_S:
            return 0
        if self._attempt_count < len(_PADDING_ATTEMPTS_SAMPLES):
            return self._start_attempt(received_sample_count)
        if received_sample_count - self._sample_count_at_first_stall > _PADDING_ATTEMPTS_SAMPLES[0]:
            raise RuntimeError(f"{_SUSPECT} drops stream tags, which simulated feedback needs; make it propagate tags")
        if self._stall_duration_s > _NO_SAMPLES_TIMEOUT_S:
            raise RuntimeError(f"{_SUSPECT} has output no samples for {_NO_SAMPLES_TIMEOUT_S:g} s")
        return 0

    def _update_stall_duration(self, sent_slot_count: int) -> int:
        """Measure how long the slowest receiver has been stalled, and return its sample count."""
        receiver = min(self._receivers, key=lambda block: block.deframer.slot_count)
        now = time.monotonic()
        slot_count = receiver.deframer.slot_count
        sample_count = receiver.deframer.sample_count
        counts = (slot_count, sample_count)
        if counts == self._last_counts and slot_count < sent_slot_count and not receiver.is_processing:
            self._stall_duration_s += min(now - self._last_poll_time, _MAX_POLL_INTERVAL_S)
        else:
            self._stall_duration_s = 0.0
        self._last_counts = counts
        self._last_poll_time = now
        return sample_count

    def _start_attempt(self, received_sample_count: int) -> int:
        """Record the next attempt to flush the tag through, and return its number of zeros."""
        if self._attempt_count == 0:
            self._sample_count_at_first_stall = received_sample_count
        sample_count = _PADDING_ATTEMPTS_SAMPLES[self._attempt_count]
        self.padding_samples += sample_count
        self._attempt_count += 1
        self._stall_duration_s = 0.0
        return sample_count
