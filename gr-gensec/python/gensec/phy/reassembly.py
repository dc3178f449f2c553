"""Reassembly of received frames into whole payloads."""

from dataclasses import dataclass, field, replace
from math import log10

import numpy as np

from gensec.phy.demodulator import ReceivedBurst, ReceivedFrame
from gensec.phy.header import MAX_PAYLOAD_REAL_SYMBOLS, SEGMENT_REAL_SYMBOLS, Header
from gensec_models.base.arrays import FloatArray

_MAX_FRAGMENT_GAP_SAMPLES = 1000
"""The longest gap between consecutive bursts of one payload. The gap between different payloads is longer."""


@dataclass
class ReceivedPayload:
    """An equalized payload, from one frame or from several fragments.

    Attributes:
        symbols: The LMMSE estimate of each real symbol, or 0 in a lost segment.
        reliability: SNR / (1 + SNR) of each real symbol, or 0 in a lost segment.
        header: None if no header was sent, or if none passed its CRC.
        header_sent: Whether the transmitter sent a header.
        lost_parts: The indices of the segments that did not arrive.
        bursts: The bursts that the payload came in.
    """

    symbols: FloatArray
    reliability: FloatArray
    header: Header | None
    header_sent: bool
    lost_parts: list[int]
    bursts: list[ReceivedBurst] = field(default_factory=list)

    @property
    def snr_db(self) -> float:
        """The mean of the bursts' linear SNRs, in dB."""
        return 10 * log10(sum(10 ** (burst.snr_db / 10) for burst in self.bursts) / len(self.bursts))

    @property
    def airtime_samples(self) -> int:
        """The total length of the bursts, where a burst with several frames is divided equally among them."""
        return sum(burst.layout.sample_count // burst.layout.frame_count for burst in self.bursts)

    def insert_frame(self, segment_index: int, frame: ReceivedFrame, burst: ReceivedBurst) -> None:
        """Store a frame of `burst`, starting at the given segment, and remove its segments from `lost_parts`."""
        start = segment_index * SEGMENT_REAL_SYMBOLS
        end = min(len(self.symbols), start + burst.layout.frame_length)
        self.symbols[start:end], self.reliability[start:end] = frame.equalised()[:, : end - start]
        self.lost_parts = [index for index in self.lost_parts if not start <= index * SEGMENT_REAL_SYMBOLS < end]
        self.bursts.append(burst)


def _list_segments(length: int) -> list[int]:
    """Return the indices of all segments in a payload of `length` real symbols."""
    return list(range(-(-length // SEGMENT_REAL_SYMBOLS)))


def _create_empty_payload(header: Header | None, burst: ReceivedBurst) -> ReceivedPayload:
    """Return a payload whose segments are all lost, of the length in `header` or else that of the burst's frames."""
    length = header.length if header and header.length else burst.layout.frame_length
    return ReceivedPayload(
        symbols=np.zeros(length, np.float32),
        reliability=np.zeros(length, np.float32),
        header=header,
        header_sent=burst.layout.header_byte_count > 0,
        lost_parts=_list_segments(length),
    )


def _create_complete_payload(frame: ReceivedFrame, burst: ReceivedBurst) -> ReceivedPayload:
    """Return the payload of a frame that is not a fragment."""
    equalized = frame.equalised()
    return ReceivedPayload(
        symbols=equalized[0],
        reliability=equalized[1],
        header=frame.header,
        header_sent=burst.layout.header_byte_count > 0,
        lost_parts=[],
        bursts=[burst],
    )


def _starts_in_time(burst: ReceivedBurst, payload: ReceivedPayload, segment_distance: int) -> bool:
    """Return whether `burst` starts early enough to be `segment_distance` segments after the payload's latest burst."""
    latest = payload.bursts[-1]
    burst_distance = -(-segment_distance * SEGMENT_REAL_SYMBOLS // latest.layout.frame_length)
    max_delay_samples = burst_distance * (latest.layout.sample_count + _MAX_FRAGMENT_GAP_SAMPLES)
    return burst.start_sample - latest.start_sample <= max_delay_samples


def _absorb_headerless_frame(payload: ReceivedPayload, burst: ReceivedBurst) -> bool:
    """Count a frame without a valid header as a lost fragment of `payload`, if it can be one, and return whether.

    If the payload has no header either, its length is unknown, so it is extended by the frame's length.
    """
    if payload.header is not None:
        return burst.layout.may_be_fragment(len(payload.symbols))
    new_length = len(payload.symbols) + burst.layout.frame_length
    ends_at_segment_boundary = len(payload.symbols) % SEGMENT_REAL_SYMBOLS == 0
    if not ends_at_segment_boundary or new_length > MAX_PAYLOAD_REAL_SYMBOLS + SEGMENT_REAL_SYMBOLS:
        return False
    if not burst.layout.may_be_fragment(None) or not _starts_in_time(burst, payload, segment_distance=1):
        return False
    payload.bursts.append(burst)
    payload.symbols = np.zeros(new_length, np.float32)
    payload.reliability = np.zeros(new_length, np.float32)
    payload.lost_parts = _list_segments(new_length)
    return True


class PayloadAssembler:
    """Joins fragments into payloads.

    A payload is returned when its last fragment arrives, when another payload begins, or by `expire` or `flush`.

    A fragment whose header failed has no known position, so it counts as lost. It is held until the next burst shows
    whether it was the beginning of a payload whose header is known.
    """

    def __init__(self) -> None:
        self._pending: ReceivedPayload | None = None

    def push(self, burst: ReceivedBurst) -> list[ReceivedPayload]:
        """Add the frames of the next burst, and return the payloads that are finished."""
        finished = []
        for frame in burst.frames:
            finished += self._add_frame(frame, burst)
        return finished

    def expire(self, cutoff_sample: int) -> list[ReceivedPayload]:
        """Return the pending payload, incomplete, if its latest burst started before `cutoff_sample`."""
        if self._pending is not None and self._pending.bursts[-1].start_sample < cutoff_sample:
            return self.flush()
        return []

    def flush(self) -> list[ReceivedPayload]:
        """Return the pending payload, if there is one, without waiting for its remaining fragments."""
        finished = [] if self._pending is None else [self._pending]
        self._pending = None
        return finished

    def _add_frame(self, frame: ReceivedFrame, burst: ReceivedBurst) -> list[ReceivedPayload]:
        """Add one frame, and return the payloads that it finishes."""
        header = frame.header
        if header is None and self._pending is not None and _absorb_headerless_frame(self._pending, burst):
            return []
        may_be_headerless_fragment = header is None and burst.layout.may_be_fragment(SEGMENT_REAL_SYMBOLS)
        is_declared_fragment = header is not None and bool(header.length)
        if self._pending is None and not is_declared_fragment and not may_be_headerless_fragment:
            return [_create_complete_payload(frame, burst)]

        # The headers of one payload's fragments differ only in `part`.
        segment_index = header.part if header else 0
        payload_header = replace(header, part=0) if header else None
        finished = self._close_other_payload(payload_header, segment_index, burst)
        if self._pending is None:
            self._pending = _create_empty_payload(payload_header, burst)
        if header is None and burst.layout.is_fragment:
            self._pending.bursts.append(burst)
        else:
            self._pending.insert_frame(segment_index, frame, burst)

        frame_end = segment_index * SEGMENT_REAL_SYMBOLS + burst.layout.frame_length
        if frame_end >= len(self._pending.symbols) and not may_be_headerless_fragment:
            finished += self.flush()
        return finished

    def _close_other_payload(
        self, payload_header: Header | None, segment_index: int, burst: ReceivedBurst
    ) -> list[ReceivedPayload]:
        """End the pending payload unless the new frame continues it. Return it if it is a separate payload."""
        pending = self._pending
        if pending is None:
            return []
        if pending.header is None and segment_index > 0 and _starts_in_time(burst, pending, segment_index):
            self._pending = None  # Its frames were earlier fragments of the new frame's payload.
            return []
        if pending.header != payload_header or segment_index not in pending.lost_parts:
            return self.flush()
        return []
