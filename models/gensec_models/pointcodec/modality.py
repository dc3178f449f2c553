"""The point codec's preprocessing: keypoint detection, and degraded inputs for robustness experiments."""

from dataclasses import dataclass

import numpy as np

from gensec_models.base.arrays import FloatArray, Item
from gensec_models.base.limits import OBJECT_POINT_COUNT
from gensec_models.base.medium import Source, Tile
from gensec_models.base.modality import PreprocessedItem
from gensec_models.clouds.modality import Clouds
from gensec_models.clouds.pose import Pose
from gensec_models.clouds.sampling import crop_with_random_plane
from gensec_models.keypoints.detector import Detector
from gensec_models.pointcodec.rotation import QuantizedRotation


@dataclass(frozen=True, eq=False, kw_only=True)
class PointCodecModality(Clouds):
    """Small objects, optionally degraded before encoding. Scores are always against the whole, clean object.

    Attributes:
        noise_std: The standard deviation of Gaussian noise on each coordinate, as a fraction of the object's radius.
        crop_half: Whether the encoder gets only one half of the object.
        keypoint_detector: Finds the keypoints that the semantic encoder uses as patch centers, or None.
    """

    noise_std: float = 0
    crop_half: bool = False
    keypoint_detector: Detector | None = None

    def select_encoder_points(self, item: Item) -> FloatArray:
        """Return 1,024 points with the configured degradation, which is seeded by the object so that it repeats."""
        rng = np.random.default_rng(list(item[:2].tobytes()))
        radius = np.linalg.norm(item - item.mean(0), axis=1).max()
        points = item[:OBJECT_POINT_COUNT]
        if self.crop_half:
            points = np.resize(crop_with_random_plane(item, len(item) // 2, rng), (OBJECT_POINT_COUNT, 3))
        noisy_points: FloatArray = points + rng.normal(0, self.noise_std * radius, points.shape)
        return noisy_points

    def preprocess_item(self, source: Source) -> PreprocessedItem:
        """Normalize the object and detect its keypoints. A degraded input gets no further surface points."""
        preprocessed = super().preprocess_item(source)
        if self.noise_std or self.crop_half:
            preprocessed = preprocessed._replace(surface_points=None)
        if self.keypoint_detector is None:
            return preprocessed
        points = Pose.from_bytes(preprocessed.header_metadata).restore(preprocessed.item)
        keypoint_class, keypoints = self.keypoint_detector.detect(points)
        return preprocessed._replace(keypoints=keypoints, keypoint_class=keypoint_class)

    def parse_header_metadata(self, codec_bytes: bytes, has_tile: bool) -> tuple[Tile | None, bytes]:
        """Parse as `Clouds` does, and raise ValueError unless the side information is a valid rotation."""
        tile, side_info = super().parse_header_metadata(codec_bytes, has_tile)
        QuantizedRotation.from_bytes(side_info)
        return tile, side_info
