"""The Stream Source block."""

from collections import deque
from dataclasses import replace

from gensec.blocks.base import halt_flowgraph_on_error
from gensec.blocks.pdu import ZeroCopyRegistry
from gensec.blocks.threaded_source import ThreadedSource
from gensec.link.flow_control import CreditWindow
from gensec.link.messages import InputObject, Scheduling
from gensec.link.sender import make_tx_message
from gensec.streaming.frame_sources import FrameSource
from gensec.terminal import print_error
from gensec_models.base.modality import Modality
from gensec_models.codecs.interface import CodecBase, get_modality

LIVE_WINDOW_FRAMES = 3
"""One frame each for the encoder, the channel and the decoder. More would only add latency to a live stream."""

_CREDIT_POLL_INTERVAL_S = 0.004
"""The timeout of a poll of the frame source while a frame is waiting for credit."""
_IDLE_POLL_INTERVAL_S = 0.04
"""The timeout of a poll of the frame source while no frame is waiting."""
_MAX_ERROR_MESSAGES = 20
"""The number of distinct read errors that are printed and saved."""


class StreamSource(ThreadedSource):
    """Sends the frames of a `FrameSource`, loading each only when it can be sent.

    A frame that cannot be loaded is skipped, and its error is added to the frame source's `error_messages`.

    Inputs:
        progress: The sink's `Credit` messages.

    Outputs:
        object: An `InputObject` for each frame or tile. In a live stream, its header has the capture time.

    Args:
        modality: The frames' modality, or a codec that has it.
        frame_source: Provides the frames. This block closes it.
        window_frames: The maximum number of frames between this block and the sink.
    """

    port = "object"
    """The name of the output port."""

    def __init__(
        self, modality: CodecBase | Modality, frame_source: FrameSource, window_frames: int = LIVE_WINDOW_FRAMES
    ) -> None:
        super().__init__(self.port, CreditWindow(window_frames))
        self._modality = get_modality(modality)
        self._frame_source = frame_source
        self._loaded_frame_count = 0
        self._queued_messages: deque[InputObject] = deque()
        self._zero_copy_registry = ZeroCopyRegistry()

    @property
    def completed_frame_count(self) -> int:
        """The number of frames that were skipped, or that the sink has logged."""
        skipped_count = self._frame_source.captured_frame_count - self._loaded_frame_count
        if self._frame_source.has_pending_frame:
            skipped_count -= 1
        return self.window.completed_count + skipped_count

    @halt_flowgraph_on_error
    def _produce_messages(self) -> None:
        try:
            while not self._stop_requested.is_set():
                if self._is_complete():
                    self.finish()
                    return
                if self.can_publish() and not self._queued_messages:
                    self._load_newest_frame()
                if self.can_publish() and self._queued_messages:
                    self._publish_message(self._queued_messages.popleft())
                elif self._frame_source.has_pending_frame or self._queued_messages:
                    self._frame_source.poll(_CREDIT_POLL_INTERVAL_S)
                else:
                    self._frame_source.poll(_IDLE_POLL_INTERVAL_S)
        finally:
            self._frame_source.close()

    def _is_complete(self) -> bool:
        """Return whether no further frame will be sent, and none is in flight."""
        is_exhausted = self._frame_source.has_ended and not self._queued_messages
        return (self.is_closing or is_exhausted) and self.window.is_idle

    def _load_newest_frame(self) -> None:
        """Load the pending frame, if there is one, and queue a message for each of its objects."""
        frame = self._frame_source.pop_frame()
        if not frame:
            return
        load_sources, captured_s = frame
        fps = self._frame_source.fps
        try:
            messages = [make_tx_message(self._modality, source) for source in load_sources()]
        except ValueError as error:
            self._report_malformed_frame(str(error))
            return
        self._loaded_frame_count += 1
        skipped_count = self._frame_source.captured_frame_count - self._loaded_frame_count
        for message in messages:
            if fps:
                header = replace(message.header, captured_s=captured_s, skipped_before=skipped_count)
                message = replace(message, header=header, scheduling=Scheduling(frame_period_s=1 / fps))
            self._queued_messages.append(message)

    def _report_malformed_frame(self, error_message: str) -> None:
        """Count a frame that could not be loaded, and print its error unless that is a repetition."""
        self.malformed_message_count += 1
        error_messages = self._frame_source.error_messages
        if error_message not in error_messages and len(error_messages) < _MAX_ERROR_MESSAGES:
            print_error(error_message)
            error_messages.append(error_message)

    def _publish_message(self, message: InputObject) -> None:
        """Give a message its sequence number and a credit, and publish it."""
        self._zero_copy_registry.register_frame(message.provenance.reference, message.provenance.original)
        header = replace(message.header, sequence=self.window.sent_count)
        scheduling = replace(message.scheduling, ends_burst=True, flow_control_id=self.window.consume_credit())
        self.publish(self.port, replace(message, header=header, scheduling=scheduling))
