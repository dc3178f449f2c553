"""Credit-based flow control. GNU Radio's message queues are unbounded, so the sink returns a credit per message."""

from collections import deque
from dataclasses import replace
from itertools import count

from gensec.link.messages import Credit, DroppedFrame, ReceivedSymbols, Tracking

LIVE_QUEUE_FRAMES = 64
"""How many frames may wait for the decoder of a receiver that runs in real time."""
_DECODER_WINDOW_FRAMES = 3
"""How many frames may be in flight between a `DropOldestQueue` and the sink."""
_FLOW_CONTROL_IDS = count()


class CreditWindow:
    """Limits the number of messages in flight between one block and the sink.

    Attributes:
        size: The largest number of messages in flight.
        flow_control_id: Identifies this window in messages and credits. It is unique within the process.
        sent_count: The number of messages that the block has sent.
        completed_count: The number of those that the sink has finished with.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self.flow_control_id = next(_FLOW_CONTROL_IDS)
        self.sent_count = 0
        self.completed_count = 0

    @property
    def has_credit(self) -> bool:
        """Whether another message may be sent."""
        return self.sent_count < self.completed_count + self.size

    @property
    def is_idle(self) -> bool:
        """Whether the sink has finished with every message that was sent."""
        return self.sent_count == self.completed_count

    def consume_credit(self) -> int:
        """Count one more sent message, and return the `flow_control_id` that it must carry."""
        self.sent_count += 1
        return self.flow_control_id

    def add_credit(self, credit: Credit) -> None:
        """Update the count of completed messages. A credit for another window is ignored."""
        if credit.flow_control_id == self.flow_control_id:
            self.completed_count = max(self.completed_count, credit.count)


def assign_credit(frame: ReceivedSymbols, window: CreditWindow) -> ReceivedSymbols:
    """Take one credit from `window`, and return the frame with that window's flow control ID."""
    return replace(frame, tracking=Tracking(slot=frame.tracking.slot, flow_control_id=window.consume_credit()))


class DropOldestQueue:
    """Buffers received frames for the decoder, and drops the oldest ones if the decoder is too slow.

    Of a live stream, whose frames have a capture timestamp, it keeps only the newest frame.

    Attributes:
        max_length: The largest number of waiting frames. If 0, every frame passes at once without flow control,
            which suits a stream that is paced elsewhere.
        window: Limits the frames that have left the queue but have not reached the sink.
        frames: The waiting frames, oldest first. The caller appends to it.
    """

    def __init__(self, max_length: int) -> None:
        self.max_length = max_length
        self.window = CreditWindow(_DECODER_WINDOW_FRAMES)
        self.frames: deque[ReceivedSymbols] = deque()

    def pop_frame(self) -> ReceivedSymbols | DroppedFrame | None:
        """Remove the oldest frame, if the decoder can take it or the queue is too long.

        Returns:
            The frame to decode, a `DroppedFrame` without symbols that reports its loss, or None if it must wait.
        """
        if not self.frames:
            return None
        if not self.max_length:
            return self.frames.popleft()
        if self.window.has_credit:
            return assign_credit(self.frames.popleft(), self.window)
        is_live_stream = bool(self.frames[0].header.captured_s)
        max_length = 1 if is_live_stream else self.max_length
        if len(self.frames) <= max_length:
            return None
        frame = self.frames.popleft()
        return DroppedFrame(header=frame.header, measurements=frame.measurements, tracking=frame.tracking)
