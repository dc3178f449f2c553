"""The Diffusion Decoder block."""

from typing import Any

from gensec.blocks.base import Block
from gensec.link.listener import Listener
from gensec.link.messages import Event, ReceivedFeature
from gensec_models.pointcodec.codec import PointCodec


class DiffusionDecoder(Block):
    """Generates a point cloud from a semantic feature, with the point codec's diffusion model.

    Inputs:
        feature: A `ReceivedFeature` from the JSCC Decoder.

    Outputs:
        cloud: A `DecodedObject` with normalized points. Other events pass through unchanged.

    Args:
        model: The name of bundled weights, or the path of a weights file.
        device: "auto", "cpu" or "cuda".
        **sampling_options: Any of `PointCodec`'s arguments `sampler`, `steps`, `points`, `seed` and `surface`.
    """

    def __init__(self, model: str = "default", device: str = "auto", **sampling_options: Any) -> None:
        super().__init__(inputs={"feature": ReceivedFeature}, outputs=["cloud"])
        self._listener = Listener(PointCodec(model, device, **sampling_options))

    def on_feature(self, event: Event) -> None:
        """Generate a frame's points, and publish them."""
        self.publish("cloud", self._listener.generate_output(event))
