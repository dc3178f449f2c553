"""Counts a stream's frame rate, latency and losses, in memory that does not grow with the stream's length."""

from collections import Counter
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from gensec.runs.records import POSE_RESTORED_STATUSES, FrameRecord

_DELIVERED_STATUSES = (*POSE_RESTORED_STATUSES, "sent", "forwarded")
"""The statuses of a frame that this process handled successfully."""
_LATENCY_QUANTILES = {"median": 0.5, "95%": 0.95, "most": 1.0}
"""By their keys in the report."""


@dataclass
class _SequenceRange:
    """The frames that were seen from one start of a transmitter, and how many that transmitter skipped."""

    min_sequence: int
    max_sequence: int
    frame_count: int = 0
    skipped_count: int = 0

    @property
    def missing_count(self) -> int:
        """The number of sequence numbers in the range that were not seen."""
        expected_count = self.max_sequence - self.min_sequence + 1
        return max(expected_count - self.frame_count, 0)


class StreamCounters:
    """Running statistics of the frames that have a sequence number.

    Attributes:
        delivered_count: The frames that were decoded with a verified header, forwarded, or, without a receiver, sent.
        failed_count: The frames whose record says that they were lost, dropped or not usable.
    """

    def __init__(self) -> None:
        self.delivered_count = 0
        self.failed_count = 0
        self._unencodable_count = 0
        self._ranges_by_run: dict[int | None, _SequenceRange] = {}
        self._latency_histogram_ms: Counter[int] = Counter()
        self._first_capture_s = 0.0
        self._last_capture_s = 0.0

    def add_frame(self, frame: FrameRecord) -> None:
        """Count a frame. One without a sequence number is ignored."""
        sequence = frame.sequence
        if sequence is None:
            return
        seen = self._ranges_by_run.setdefault(frame.run, _SequenceRange(min_sequence=sequence, max_sequence=sequence))
        seen.min_sequence = min(seen.min_sequence, sequence)
        seen.max_sequence = max(seen.max_sequence, sequence)
        seen.frame_count += 1
        seen.skipped_count = max(seen.skipped_count, frame.skipped_before or 0)

        if frame.status in _DELIVERED_STATUSES:
            self.delivered_count += 1
            if frame.captured_s:
                self._first_capture_s = self._first_capture_s or frame.captured_s
                self._last_capture_s = frame.captured_s
        elif frame.status == "skipped":
            self._unencodable_count += 1
        elif frame.status != "interrupted":
            self.failed_count += 1
        if frame.latency_s is not None:
            self._latency_histogram_ms[round(1000 * frame.latency_s)] += 1

    @property
    def missing_count(self) -> int:
        """The number of frames missing between the sequence numbers seen. A standalone receiver detects losses so."""
        return sum(seen.missing_count for seen in self._ranges_by_run.values())

    @property
    def skipped_count(self) -> int:
        """The number of frames that were not sent, because they did not fit the rate or the sender was behind."""
        return self._unencodable_count + sum(seen.skipped_count for seen in self._ranges_by_run.values())

    def _compute_latency_quantile_ms(self, quantile: float) -> int:
        """Return the smallest latency that at least the fraction `quantile` of all frames did not exceed."""
        histogram = self._latency_histogram_ms
        latencies_ms = sorted(histogram)
        cumulative_counts = accumulate(histogram[latency_ms] for latency_ms in latencies_ms)
        required_count = quantile * histogram.total()
        return next(
            latency_ms
            for latency_ms, count in zip(latencies_ms, cumulative_counts, strict=True)
            if count >= required_count
        )

    def get_summary(self) -> dict[str, Any] | None:
        """Return the `stream` entry of the report's summary, or None if no frame of a live stream was delivered."""
        if not self._first_capture_s:
            return None
        duration_s = self._last_capture_s - self._first_capture_s
        latencies_ms = None
        if self._latency_histogram_ms:
            latencies_ms = {
                key: self._compute_latency_quantile_ms(quantile) for key, quantile in _LATENCY_QUANTILES.items()
            }
        return {
            "frames_per_s": (self.delivered_count - 1) / duration_s if duration_s > 0 else None,
            "latency_ms": latencies_ms,
            "passed": self.delivered_count,
            "lost": self.failed_count + self.missing_count,
            "skipped": self.skipped_count,
        }
