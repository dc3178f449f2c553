"""Converts payloads to samples: adds headers, groups frames into bursts, and inserts the silence between bursts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from gensec.link.messages import EncodedObject, FrameHeader, FramerInput, Probe, SentFrame, SkippedObject
from gensec.link.timestamps import TIMESTAMP_FLAG, CaptureTimestamp
from gensec.phy.burst_layout import BurstLayout
from gensec.phy.config import PhyConfig
from gensec.phy.header import Header
from gensec.phy.power_levels import POWER_LEVELS
from gensec.phy.transmitter import PROBE_FRAME, Frame, modulate_with_layout
from gensec_models.base.arrays import ComplexArray
from gensec_models.base.errors import InputError

GUARD_SAMPLES = 256
"""The silence before and after each burst."""
_SIMULATED_GAP_SAMPLES = 22528
"""Covers the receiver's latency, one chunk of the channel, and two sample drops. A seed's fading depends on it."""
POST_REPORT_SAMPLES = GUARD_SAMPLES // 2 - 1
"""The receiver reports on a slot this many samples before its end, since GNU Radio's filters delay a few samples."""


@dataclass(frozen=True)
class Slot:
    """The bursts of a group of payloads, followed by a gap.

    Attributes:
        samples: The baseband samples, with guards and gap.
        bursts: The offset in the stream and the layout of each burst.
        sent_frames: One record for each payload or skipped object.
    """

    samples: ComplexArray
    bursts: list[tuple[int, BurstLayout]]
    sent_frames: list[SentFrame]


class _FramedObject(NamedTuple):
    """An object with its final header, and its PHY frames. A skipped object has no frames."""

    content: EncodedObject
    header: FrameHeader
    frames: list[Frame]


class Framer:
    """Assigns sequence numbers and headers to payloads, and modulates them. A slot without symbols contains a probe.

    Args:
        phy_config: The transmitter's PHY configuration.
        send_header: If False, frames carry only their symbols.
        gap_samples: The silence after each slot. The default flushes a burst through a simulated channel and the
            receiver, even if the channel drops samples.
        run_id: The run number for the headers, or None to send none.

    Attributes:
        slot_count: The number of slots so far.
        object_count: The number of payloads and skipped objects so far.
    """

    def __init__(
        self,
        phy_config: PhyConfig,
        *,
        send_header: bool = True,
        gap_samples: int | None = None,
        run_id: int | None = None,
    ) -> None:
        self._phy_config = phy_config
        self._send_header = send_header
        self._gap_samples = _SIMULATED_GAP_SAMPLES if gap_samples is None else gap_samples
        self._run_id = run_id
        self.slot_count = 0
        self.object_count = 0

    def compute_airtime(self, messages: Sequence[FramerInput]) -> list[SentFrame]:
        """Count one slot and return its records, without modulating it. Every `start_sample` is 0."""
        objects = self._frame_objects(messages)
        bursts = [(0, layout) for _, layout in self._group_into_bursts(messages, objects)]
        return self._finish_slot(objects, bursts)

    def modulate_slot(self, messages: Sequence[FramerInput], first_sample: int) -> Slot:
        """Modulate one slot.

        Args:
            messages: The payloads that may share bursts, or a probe.
            first_sample: The slot's offset in the sample stream.
        """
        objects = self._frame_objects(messages)
        groups = self._group_into_bursts(messages, objects)
        guarded_samples = sum(layout.sample_count + 2 * GUARD_SAMPLES for _, layout in groups)
        samples = np.zeros(guarded_samples + self._gap_samples, np.complex64)
        bursts = []
        burst_offset = GUARD_SAMPLES
        for frames, layout in groups:
            waveform = modulate_with_layout(frames, layout).samples
            # A waveform that is longer than its layout extends equally into both guards.
            waveform_offset = burst_offset - (len(waveform) - layout.sample_count) // 2
            samples[waveform_offset : waveform_offset + len(waveform)] = waveform
            bursts.append((first_sample + burst_offset, layout))
            burst_offset += layout.sample_count + 2 * GUARD_SAMPLES
        return Slot(samples=samples, bursts=bursts, sent_frames=self._finish_slot(objects, bursts))

    def _frame_objects(self, messages: Sequence[FramerInput]) -> list[_FramedObject]:
        return [self._frame_object(message) for message in messages if not isinstance(message, Probe)]

    def _frame_object(self, content: EncodedObject) -> _FramedObject:
        """Complete an object's header, and split its symbols into PHY frames."""
        sequence = self.object_count if content.header.sequence is None else content.header.sequence
        self.object_count += 1
        header = replace(content.header, sequence=sequence, run=self._run_id)
        if isinstance(content, SkippedObject):
            return _FramedObject(content, header, frames=[])
        if not self._send_header and content.headerless is not None:
            content = replace(content, symbols=content.headerless)
        phy_header = _build_phy_header(header, sequence) if self._send_header else None
        return _FramedObject(content, header, self._phy_config.split_payload(content.symbols, phy_header))

    def _group_into_bursts(
        self, messages: Sequence[FramerInput], objects: Sequence[_FramedObject]
    ) -> list[tuple[Sequence[Frame], BurstLayout]]:
        """Group the frames into bursts, with the most robust mode and the highest level that any message requests."""
        modes = self._phy_config.modes
        for message in messages:
            if not (-len(modes) <= message.mode < len(modes) and 0 <= message.level < len(POWER_LEVELS)):
                raise InputError(
                    f"a payload has mode={message.mode} and level={message.level}; "
                    f"mode must be from 0 to {len(modes) - 1}, and level from 0 to {len(POWER_LEVELS) - 1}"
                )
        mode = max(modes[message.mode] for message in messages)
        level = max(message.level for message in messages)
        frames = [frame for framed in objects for frame in framed.frames]
        return list(self._phy_config.share_bursts(frames or [PROBE_FRAME], mode, level))

    def _finish_slot(
        self, objects: Sequence[_FramedObject], bursts: Iterable[tuple[int, BurstLayout]]
    ) -> list[SentFrame]:
        """Count the slot, and build its records. The frames of a burst share its airtime equally."""
        slot_index = self.slot_count
        self.slot_count += 1
        burst_per_frame = ((start_sample, layout) for start_sample, layout in bursts for _ in range(layout.frame_count))
        sent_frames = []
        for content, header, frames in objects:
            object_bursts = list(islice(burst_per_frame, len(frames)))
            if not object_bursts:
                sent_frames.append(SentFrame(replace(content, header=header), slot=slot_index))
                continue
            start_sample, first_layout = object_bursts[0]
            sent_frame = SentFrame(
                replace(content, header=header, mode=first_layout.mode.index),
                slot=slot_index,
                start_sample=start_sample,
                airtime_samples=sum(layout.sample_count // layout.frame_count for _, layout in object_bursts),
            )
            sent_frames.append(sent_frame)
        return sent_frames


def _build_phy_header(header: FrameHeader, sequence: int) -> Header:
    """Convert a header to the PHY's form, in which a capture timestamp precedes the codec bytes."""
    codec_id = header.codec_id
    codec_bytes = header.codec_bytes
    if header.captured_s:
        codec_id += TIMESTAMP_FLAG
        codec_bytes = CaptureTimestamp(header.captured_s, header.skipped_before or 0).to_bytes() + codec_bytes
    return Header(
        sequence,
        codec=codec_id,
        run=header.run,
        model=header.model_id,
        codec_bytes=codec_bytes,
        check=header.codec_hash,
    )
