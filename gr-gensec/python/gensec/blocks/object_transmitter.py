"""The Transmitter block."""

from typing import Any

from gnuradio import gr

from gensec.blocks.burst_modulator import BurstModulator
from gensec.blocks.codec_encoder import CodecEncoder
from gensec.link.control import LiveControl, LockstepControl, StatedControl
from gensec.phy.config import PhyConfig
from gensec.phy.numerology import DEFAULT_BANDWIDTH_HZ
from gensec_models.automatic import AutomaticDispatcher
from gensec_models.base.errors import InputError
from gensec_models.codecs.dispatch import CodecOrDispatcher


class ObjectTransmitter(gr.hier_block2):
    """A Codec Encoder followed by a Burst Modulator.

    Inputs:
        object: An `InputObject`.
        snr: The receiver's `Feedback`.
        command: Changes `rate`, or the open-loop `snr`.

    Outputs:
        stream: The bursts and the silence between them.
        sent: A `SentFrame` for each object.

    Args:
        codec: With None, scans use the dense codec and small objects the point codec.
        output: The stream's destination: "simulation", "recording", "usrp" or "soapy".
        rate: The number of real symbols in a frame. With None the codec chooses it.
        snr_db: The open-loop SNR to encode for. With None the transmitter uses feedback.
        bandwidth_hz: The signal's bandwidth.

    Raises:
        InputError: If `output` is "recording" and `snr_db` is None.
    """

    def __init__(
        self,
        codec: CodecOrDispatcher | None = None,
        output: str = "simulation",
        rate: int | None = None,
        snr_db: float | None = None,
        bandwidth_hz: float = DEFAULT_BANDWIDTH_HZ,
    ) -> None:
        super().__init__("Transmitter", gr.io_signature(0, 0, 0), gr.io_signature(1, 1, gr.sizeof_gr_complex))
        if output == "recording" and snr_db is None:
            raise InputError("output=recording provides no feedback; set the Transmitter's Open-Loop SNR (snr_db)")
        is_radio = output in ("usrp", "soapy")
        phy_config = PhyConfig(bandwidth_hz=bandwidth_hz, power="peak" if is_radio else "average")
        if snr_db is not None:
            control = StatedControl(snr_db, phy_config)
        elif is_radio:
            control = LiveControl(phy_config)
        else:
            control = LockstepControl(phy_config)
        self.encoder = CodecEncoder(codec or AutomaticDispatcher(), rate=rate, control=control)
        self.modulator = BurstModulator.for_output(output, phy_config)
        for port in ("object", "snr", "command"):
            self.message_port_register_hier_in(port)
            self.msg_connect(self, port, self.encoder, port)
        self.message_port_register_hier_out("sent")
        self.msg_connect(self.encoder, "symbols", self.modulator, "symbols")
        self.msg_connect(self.modulator, "sent", self, "sent")
        self.connect(self.modulator, self)

    def apply_settings(self, **values: Any) -> None:
        """Change `rate` or the open-loop `snr`, as a command does."""
        self.encoder.apply_settings(**values)
