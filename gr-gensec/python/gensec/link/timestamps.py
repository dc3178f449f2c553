"""The capture timestamp in the header of a live stream's frames, from which the receiver measures the latency."""

import time
from typing import NamedTuple

from gensec_models.base.bits import BitReader, BitWriter

TIMESTAMP_FLAG = 8192
"""Added to the header's codec ID if a timestamp precedes the codec bytes."""
_TIME_BITS = 32
"""The width of the time field, which counts milliseconds and wraps around every 49.7 days."""
_TIME_PERIOD_MS = 2**_TIME_BITS
_SKIP_COUNT_GOLOMB_ORDER = 7
_MAX_SKIP_COUNT = 2**62
"""Keeps a received count within a signed 64-bit integer."""
_MAX_LATENCY_S = 60
"""A larger latency indicates a replayed recording or unsynchronized clocks."""


class CaptureTimestamp(NamedTuple):
    """When a frame of a live stream was captured.

    Attributes:
        captured_s: The capture time, in Unix time.
        skipped_before: The total number of frames that the stream has skipped so far.
    """

    captured_s: float
    skipped_before: int

    def to_bytes(self) -> bytes:
        """Serialize the time as wrapping milliseconds, followed by the count as an exponential Golomb code."""
        writer = BitWriter()
        writer.write(int(1000 * self.captured_s) % _TIME_PERIOD_MS, _TIME_BITS)
        writer.write_golomb(self.skipped_before, _SKIP_COUNT_GOLOMB_ORDER)
        return writer.to_bytes()


def split_timestamp(codec_bytes: bytes) -> tuple[CaptureTimestamp | None, bytes]:
    """Parse the timestamp at the start of a header's codec bytes, assuming that it is within 24 days of the present.

    Returns:
        The timestamp and the remaining bytes, or None and all of `codec_bytes` if the timestamp is malformed.
    """
    reader = BitReader(codec_bytes)
    try:
        wrapped_time_ms = reader.read(_TIME_BITS)
        skip_count = reader.read_golomb(_SKIP_COUNT_GOLOMB_ORDER)
    except ValueError:
        return None, codec_bytes
    now_ms = int(1000 * time.time())
    half_period_ms = _TIME_PERIOD_MS // 2
    age_ms = (now_ms - wrapped_time_ms + half_period_ms) % _TIME_PERIOD_MS - half_period_ms
    timestamp = CaptureTimestamp(captured_s=(now_ms - age_ms) / 1000, skipped_before=min(skip_count, _MAX_SKIP_COUNT))
    return timestamp, codec_bytes[len(timestamp.to_bytes()) :]


def measure_latency_s(captured_s: float | None) -> float | None:
    """Return the time since the Unix time `captured_s`.

    Returns:
        The latency, or None if there is no capture time or the latency is implausible, as it is for an old recording
        or for hosts whose clocks differ.
    """
    if not captured_s:
        return None
    latency_s = time.time() - captured_s
    return latency_s if 0 <= latency_s < _MAX_LATENCY_S else None
