"""Describes the input of a command's transmitter."""

from collections.abc import Sequence
from dataclasses import dataclass

from gensec.blocks.object_source import DEFAULT_WINDOW_FRAMES, ObjectSource
from gensec.blocks.stream_source import LIVE_WINDOW_FRAMES, StreamSource
from gensec.flowgraph.runner import compute_stall_timeout_s
from gensec.streaming.frame_sources import FrameSource
from gensec_models.base.medium import Source
from gensec_models.base.modality import Modality
from gensec_models.codecs.interface import CodecBase


@dataclass(frozen=True)
class InputSpec:
    """The objects that a transmitter sends: a list in memory, or a stream.

    Attributes:
        sources: The objects to send. With a `frame_source`, the objects of its first frame, if that is known.
        repeat: How many times all objects are sent. 0 repeats them indefinitely.
        frame_source: A stream to send instead of `sources`.
    """

    sources: Sequence[Source]
    repeat: int = 1
    frame_source: FrameSource | None = None

    @property
    def total_frame_count(self) -> int | None:
        """The number of frames to send, or None if it is unlimited or unknown."""
        if self.frame_source:
            return self.frame_source.total_frame_count
        return (self.repeat * len(self.sources)) or None

    @property
    def is_live(self) -> bool:
        """Whether the input is a stream with a frame rate, which skips frames instead of waiting for the link."""
        return bool(self.frame_source and self.frame_source.fps)

    @property
    def stall_timeout_s(self) -> float:
        """How long the flowgraph may run without completing a frame."""
        timeout_s = compute_stall_timeout_s(self.sources)
        if self.frame_source and self.frame_source.fps:
            timeout_s += 1 / self.frame_source.fps
        return timeout_s

    def create_source_block(self, codec: CodecBase | Modality, window_frames: int) -> ObjectSource | StreamSource:
        """Create the block that sends this input.

        Args:
            codec: The objects' modality, or a codec that has it.
            window_frames: The maximum number of frames between the block and the sink. A stream may use fewer.
        """
        if not self.frame_source:
            return ObjectSource(codec, self.sources, self.repeat, window_frames)
        max_window_frames = LIVE_WINDOW_FRAMES if self.is_live else DEFAULT_WINDOW_FRAMES
        return StreamSource(codec, self.frame_source, min(window_frames, max_window_frames))
