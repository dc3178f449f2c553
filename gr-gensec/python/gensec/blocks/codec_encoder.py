"""The Codec Encoder block."""

import threading

from gensec.blocks.base import Block
from gensec.blocks.command_port import CommandPortMixin, Setters
from gensec.blocks.pmt_serialization import make_pdu
from gensec.link.control import StatedControl
from gensec.link.messages import Feature, Feedback, InputObject
from gensec.link.sender import Sender, check_rate, extract_feature
from gensec.phy.snr_schedule import SnrSchedule
from gensec_models.codecs.dispatch import CodecOrDispatcher


class CodecEncoder(Block, CommandPortMixin):
    """Encodes objects with any codec, adapting to the SNR that the receiver reports.

    Inputs:
        object: An `InputObject`.
        snr: The receiver's `Feedback`.
        command: Changes `rate`, or the open-loop `snr`.

    Outputs:
        symbols: A `Payload` or a `SkippedObject` for each object, and a `Probe` whenever feedback is needed.

    Args:
        codec: The codec, or a dispatcher that selects one for each object.
        rate: The number of real symbols in a frame. With None the codec chooses it.
        control: Provides the SNR to encode for: open-loop, or from simulated or live feedback.
        max_rate: The upper limit of the rate that the codec chooses.
        has_header: Whether the modulator sends frame headers.
    """

    port = "object"
    """The name of the input port for objects."""
    input_type: type = InputObject

    def __init__(
        self,
        codec: CodecOrDispatcher,
        rate: int | None = None,
        control: StatedControl | None = None,
        max_rate: int | None = None,
        has_header: bool = True,
    ) -> None:
        super().__init__(inputs={self.port: self.input_type, "snr": Feedback}, outputs=["symbols"])
        self.sender = Sender(codec, rate, max_rate, control, has_header)
        self.latest_feedback: Feedback | None = None
        self._stop_requested = threading.Event()
        self.register_command_port(self)

    def get_setters(self) -> Setters:
        """Return the setters of `rate` and `snr`."""
        return {"rate": self.set_rate, "snr": self._set_open_loop_snr}

    def set_rate(self, rate: float | None) -> None:
        """Set the number of real symbols in a frame. With 0 or None the codec chooses it."""
        symbol_count = int(rate) if rate else None
        check_rate(self.sender.codec, symbol_count)
        self.sender.rate = symbol_count

    def _set_open_loop_snr(self, snr_db: float | None) -> None:
        """Set the SNR to encode for. It has no effect with feedback, whose controls are subclasses."""
        control = self.sender.control
        if type(control) is StatedControl:
            validated_snr_db = SnrSchedule.parse(str(snr_db)).get_snr_db(0)
            self.sender.control = StatedControl(validated_snr_db, control.phy_config)

    def on_object(self, message: InputObject) -> None:
        """Extract an object's feature, and queue it for encoding."""
        self.on_feature(extract_feature(self.sender.codec, message))

    def on_feature(self, feature: Feature) -> None:
        """Queue a feature for encoding, after applying any pending commands and feedback."""
        self.drain_port("command", self.handle_command)
        self.drain_port("snr")
        self.sender.waiting.append(feature)
        self._publish_payloads()

    def on_snr(self, feedback: Feedback | None) -> None:
        """Apply feedback, and publish what can then be sent. None is the polling thread's empty message."""
        if feedback:
            self.latest_feedback = feedback
            self.sender.control.update_feedback(feedback)
        self._publish_payloads()

    def _publish_payloads(self) -> None:
        """Publish payloads and probes until the sender has to wait."""
        while True:
            payload = self.sender.next_payload()
            if payload is None:
                return
            self.publish("symbols", payload)

    def _poll_sender(self) -> None:
        """Wake the block's thread periodically while objects are queued, so that feedback timeouts take effect."""
        while not self._stop_requested.wait(self.sender.control.poll_interval_s):
            if self.sender.waiting and self.to_basic_block().empty_p():
                self.post("snr", make_pdu({}))

    def start(self) -> bool:
        """Start the polling thread."""
        self._stop_requested.clear()
        threading.Thread(target=self._poll_sender, daemon=True).start()
        return True

    def stop(self) -> bool:
        """Stop the polling thread."""
        self._stop_requested.set()
        return True
