"""The Codec Decoder block."""

from gensec.blocks.base import Block
from gensec.blocks.pdu import ZeroCopyRegistry
from gensec.link.listener import Listener
from gensec.link.messages import DecodedObject, Event, ReceivedSymbols
from gensec_models.codecs.dispatch import CodecOrDispatcher

_MAX_LIVE_LATENCY_S = 2
"""An older frame comes from a recording. That may run far ahead of the sink, so its frames must be copied."""


class CodecDecoder(Block):
    """Decodes received symbols with any codec.

    Inputs:
        symbols: `ReceivedSymbols` from a Burst Receiver or a Symbol Source.

    Outputs:
        object: A `DecodedObject`, or a `FailedFrame` with the reason. Other events pass through unchanged.
    """

    port = "object"
    """The name of the output port."""

    def __init__(self, codec: CodecOrDispatcher) -> None:
        super().__init__(inputs={"symbols": ReceivedSymbols}, outputs=[self.port])
        self.listener = Listener(codec)
        self._zero_copy_registry = ZeroCopyRegistry()

    def on_symbols(self, event: Event) -> None:
        """Decode a frame, and publish the result."""
        result = self.listener.receive(event)
        if isinstance(result, DecodedObject) and result.latency_s and result.latency_s < _MAX_LIVE_LATENCY_S:
            self._zero_copy_registry.register_frame(result.item)
        self.publish(self.port, result)
