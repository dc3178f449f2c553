"""The Semantic Encoder block."""

from gensec.blocks.base import Block
from gensec.link.messages import InputObject
from gensec.link.sender import extract_feature
from gensec_models.pointcodec.codec import PointCodec


class SemanticEncoder(Block):
    """The first stage of the point codec's encoder, which extracts a point cloud's semantic feature.

    Inputs:
        cloud: An `InputObject` with 1,024 normalized points, and optionally further points of the same surface.

    Outputs:
        feature: A `Feature`, for the JSCC Encoder.

    Args:
        model: The name of bundled weights, or the path of a weights file.
        device: "auto", "cpu" or "cuda".
    """

    def __init__(self, model: str = "default", device: str = "auto") -> None:
        super().__init__(inputs={"cloud": InputObject}, outputs=["feature"])
        self._codec = PointCodec(model, device, surface="off")

    def on_cloud(self, message: InputObject) -> None:
        """Extract a cloud's feature, and publish it."""
        self.publish("feature", extract_feature(self._codec, message))
