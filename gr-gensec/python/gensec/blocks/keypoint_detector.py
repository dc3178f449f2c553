"""The Keypoint Detector block."""

from dataclasses import replace
from pathlib import Path

from gensec.blocks.base import Block
from gensec.link.messages import InputObject
from gensec_models.base.errors import InputError
from gensec_models.keypoints.detector import DEFAULT_VIEW_COUNT, Detector


class KeypointDetector(Block):
    """Detects a cloud's semantic keypoints, from which the encoder's farthest point sampling (KP-FPS) starts.

    Inputs:
        cloud: An `InputObject` that has its source's `reference` points.

    Outputs:
        cloud: The same message, with the keypoints' indices and the detected class in its `provenance`.

    Args:
        store: The keypoint store that `gensec keypoints build` wrote.
        view_count: The number of views to render of each cloud.
        photos: A transforms.json with posed photos, to use instead of rendered views.
        device: "auto", "cpu" or "cuda".
    """

    def __init__(
        self,
        store: str | Path,
        view_count: int = DEFAULT_VIEW_COUNT,
        photos: str | Path | None = None,
        device: str = "auto",
    ) -> None:
        super().__init__(inputs={"cloud": InputObject}, outputs=["cloud"])
        self._detector = Detector(store, view_count, photos, device)

    def on_cloud(self, message: InputObject) -> None:
        """Add the keypoints to a message, and publish it."""
        reference = message.provenance.reference
        if reference is None:
            raise InputError("a PDU for the Keypoint Detector has no `reference`; keep that field of the source's PDUs")
        class_name, keypoint_indices = self._detector.detect(reference)
        provenance = replace(message.provenance, keypoints=keypoint_indices, keypoint_class=class_name)
        self.publish("cloud", replace(message, provenance=provenance))
