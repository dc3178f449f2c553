"""The Receiver block."""

from gnuradio import gr

from gensec.blocks.burst_receiver import BurstReceiver
from gensec.blocks.codec_decoder import CodecDecoder
from gensec.link.flow_control import LIVE_QUEUE_FRAMES
from gensec.phy.config import PhyConfig
from gensec.phy.numerology import DEFAULT_BANDWIDTH_HZ
from gensec_models.automatic import AutomaticDispatcher
from gensec_models.codecs.dispatch import CodecOrDispatcher


class ObjectReceiver(gr.hier_block2):
    """A Burst Receiver followed by a Codec Decoder.

    Inputs:
        stream: Baseband samples at the modem's sample rate.

    Outputs:
        object: The Codec Decoder's output.
        snr: The Burst Receiver's `Feedback`.

    Args:
        codec: With None, each frame's header selects one of the bundled codecs.
        from_radio: Whether the input is a radio. A radio cannot be paused, so frames that the decoder has no time for
            are then dropped and reported.
        bandwidth_hz: The signal's bandwidth.
    """

    def __init__(
        self,
        codec: CodecOrDispatcher | None = None,
        from_radio: bool = False,
        bandwidth_hz: float = DEFAULT_BANDWIDTH_HZ,
    ) -> None:
        super().__init__("Receiver", gr.io_signature(1, 1, gr.sizeof_gr_complex), gr.io_signature(0, 0, 0))
        self.burst_receiver = BurstReceiver(
            PhyConfig(bandwidth_hz=bandwidth_hz), max_rate=None, backlog_frames=LIVE_QUEUE_FRAMES if from_radio else 0
        )
        self.decoder = CodecDecoder(codec or AutomaticDispatcher())
        self.message_port_register_hier_out("object")
        self.message_port_register_hier_out("snr")
        self.connect(self, self.burst_receiver)
        self.msg_connect(self.burst_receiver, "symbols", self.decoder, "symbols")
        self.msg_connect(self.decoder, "object", self, "object")
        self.msg_connect(self.burst_receiver, "snr", self, "snr")
