"""The Feedback Receiver block."""

from gensec.blocks.base import Block, halt_flowgraph_on_error
from gensec.link.deframer import Deframer
from gensec.link.feedback_burst import decode_feedback
from gensec.link.warm_up import warm_up_modem
from gensec.phy.config import FORMAT_2
from gensec_models.base.arrays import ComplexArray


class FeedbackReceiver(Block):
    """Demodulates the bursts of a Feedback Transmitter.

    Inputs:
        stream: The samples of the return link.

    Outputs:
        snr: `Feedback` from each burst that holds a valid message.
    """

    def __init__(self) -> None:
        super().__init__(outputs=["snr"], stream_in=True)
        warm_up_modem()
        self.feedback_message_count = 0
        self._deframer = Deframer(FORMAT_2)

    @halt_flowgraph_on_error
    def general_work(self, inputs: list[ComplexArray], _: list[ComplexArray]) -> int:
        """Demodulate the input, and publish the feedback in it."""
        for frame in self._deframer.push(inputs[0]):
            feedback = decode_feedback(frame)
            if feedback is not None:
                self.feedback_message_count += 1
                self.publish("snr", feedback)
        self.consume(0, len(inputs[0]))
        return 0
