"""The JSCC Decoder block."""

from gensec.blocks.codec_decoder import CodecDecoder
from gensec.link.messages import Event
from gensec_models.pointcodec.codec import PointCodec


class JsccDecoder(CodecDecoder):
    """The first stage of the point codec's decoder, which recovers the semantic feature from received symbols.

    Inputs:
        symbols: `ReceivedSymbols` from a Burst Receiver or a Symbol Source.

    Outputs:
        feature: A `ReceivedFeature`, or a `FailedFrame` with the reason. Other events pass through unchanged.

    Args:
        model: The name of bundled weights, or the path of a weights file.
        device: "auto", "cpu" or "cuda".
    """

    port = "feature"

    def __init__(self, model: str = "default", device: str = "auto") -> None:
        super().__init__(PointCodec(model, device, surface="off"))

    def on_symbols(self, event: Event) -> None:
        """Decode a frame's feature, and publish it."""
        self.publish(self.port, self.listener.decode(event))
