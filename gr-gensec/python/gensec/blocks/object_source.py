"""The Object Source block."""

from collections.abc import Sequence
from dataclasses import replace

from gensec.blocks.base import Block, halt_flowgraph_on_error
from gensec.blocks.pdu import register_zero_copy
from gensec.link.flow_control import CreditWindow
from gensec.link.messages import Credit
from gensec.link.sender import in_rounds
from gensec_models.base.medium import Source
from gensec_models.base.modality import Modality
from gensec_models.codecs.interface import CodecBase

DEFAULT_WINDOW_FRAMES = 8
"""The default limit on the number of frames between a source and the sink."""


class ObjectSource(Block):
    """Sends objects that are already in memory, and ends the flowgraph when the sink has completed the last one.

    Inputs:
        progress: The sink's `Credit` messages, each of which allows further objects to be sent.

    Outputs:
        object: An `InputObject` for each source.

    Args:
        modality: The objects' modality, or a codec that has it.
        sources: The result of its `read_sources`.
        repeat: How many times all objects are sent. 0 repeats them indefinitely.
        window_frames: The maximum number of frames between this block and the sink.
    """

    port = "object"
    """The name of the output port."""

    def __init__(
        self,
        modality: CodecBase | Modality,
        sources: Sequence[Source],
        repeat: int = 1,
        window_frames: int = DEFAULT_WINDOW_FRAMES,
    ) -> None:
        super().__init__(inputs={"progress": Credit}, outputs=[self.port])
        self._messages = in_rounds(modality, sources, repeat)
        self.window = CreditWindow(window_frames)
        # PDUs refer to large arrays instead of copying them, so this block must keep the arrays alive.
        self._sources = sources
        for source in sources:
            register_zero_copy(source.item)
            if source.original is not None:
                register_zero_copy(source.original)

    @property
    def completed_frame_count(self) -> int:
        """The number of frames that the sink has logged, as delivered or as lost."""
        return self.window.completed_count

    @halt_flowgraph_on_error
    def start(self) -> bool:
        """Send the first objects."""
        self._fill_window()
        return True

    def on_progress(self, credit: Credit) -> None:
        """Send the objects that a credit allows, or finish if none is left and none is in flight."""
        self.window.add_credit(credit)
        self._fill_window()
        if self.window.is_idle:
            self.finish()

    def _fill_window(self) -> None:
        """Publish objects until the credit window is full."""
        while self.window.has_credit and not self.is_closing:
            message = next(self._messages, None)
            if message is None:
                return
            scheduling = replace(message.scheduling, flow_control_id=self.window.consume_credit())
            self.publish(self.port, replace(message, scheduling=scheduling))
