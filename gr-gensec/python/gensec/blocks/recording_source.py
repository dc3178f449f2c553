"""The Recording Source block."""

from math import ceil
from pathlib import Path

from gensec.blocks.base import SLOT_TAG, WORK_DONE, Block, halt_flowgraph_on_error
from gensec.blocks.output_queue import OutputQueue
from gensec.link.flow_control import CreditWindow
from gensec.link.messages import Credit
from gensec.radio.recording_reader import CHUNK_SAMPLES, RecordingReader
from gensec_models.base.arrays import ComplexArray

_WINDOW_SLOTS = 3
"""The maximum number of slots between this block and the sink."""


class RecordingSource(Block):
    """Plays a SigMF recording once, paced by the sink so that no frame is dropped.

    Inputs:
        progress: The sink's `Credit` messages, one for each completed slot.

    Outputs:
        stream: The recording's samples in chunks. Each chunk is a slot, and ends with a slot tag.

    Args:
        path: The recording.
        bandwidth_hz: The signal's bandwidth. With None it is taken from the recording.

    Attributes:
        recorded_phy_config: The PHY configuration with which to receive the recording.
        slot_count: The total number of slots to be output.
    """

    def __init__(self, path: str | Path, bandwidth_hz: float | None = None) -> None:
        super().__init__(inputs={"progress": Credit}, stream_out=True)
        reader = RecordingReader(path, bandwidth_hz)
        self.window = CreditWindow(_WINDOW_SLOTS)
        self.recorded_phy_config = reader.phy_config
        # The reader appends one chunk of NaN, which flushes the last burst through the receiver.
        self.slot_count = ceil(reader.sample_count / CHUNK_SAMPLES) + 1
        self._chunks = reader.iterate_chunks()
        self._output_queue = OutputQueue()

    def on_progress(self, credit: Credit) -> None:
        """Accept a credit for further slots."""
        self.window.add_credit(credit)

    @halt_flowgraph_on_error
    def general_work(self, _: list[ComplexArray], outputs: list[ComplexArray]) -> int:
        """Read the next chunk if there is credit for it, and write pending samples."""
        if self.window.completed_count == self.slot_count:
            return WORK_DONE
        queue = self._output_queue
        if self.window.has_credit and self.window.sent_count < self.slot_count:
            queue.add_samples(next(self._chunks))
            flow_control_id = self.window.consume_credit()
            is_last_slot = self.window.sent_count == self.slot_count
            queue.add_tag(queue.total_sample_count - 1, SLOT_TAG, {"pacer": flow_control_id, "idle": is_last_slot})
        return queue.write_output(self, outputs[0])
