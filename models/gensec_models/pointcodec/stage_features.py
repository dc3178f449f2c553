"""The point codec's transmitter-side feature, and its layout as the one float32 vector that a PDU can carry."""

from typing import NamedTuple, Self

import numpy as np

from gensec_models.base.arrays import FloatArray, IntArray
from gensec_models.base.limits import MAX_KEYPOINTS, OBJECT_POINT_COUNT

_NO_KEYPOINT = -1


class EncoderFeature(NamedTuple):
    """The semantic encoder's output, and the inputs from which it can be recomputed for a rotated object.

    Attributes:
        semantic: The semantic feature, of any shape.
        keypoints: Up to MAX_KEYPOINTS indices into `points`.
        points: The 1,024 normalized points and any further surface points, shape (point_count, 3).
    """

    semantic: FloatArray
    keypoints: IntArray
    points: FloatArray

    def to_vector(self) -> FloatArray:
        """Concatenate the three fields, with the keypoints padded to MAX_KEYPOINTS entries."""
        keypoints = np.pad(self.keypoints, (0, MAX_KEYPOINTS - len(self.keypoints)), constant_values=_NO_KEYPOINT)
        return np.concatenate([self.semantic.ravel(), keypoints, self.points.ravel()], dtype=np.float32)

    @classmethod
    def from_vector(cls, vector: FloatArray, semantic_size: int) -> Self:
        """Split the result of `to_vector`, whose first `semantic_size` values are the semantic feature."""
        semantic, keypoints, points = np.split(vector.ravel(), [semantic_size, semantic_size + MAX_KEYPOINTS])
        is_keypoint = (keypoints >= 0) & (keypoints < OBJECT_POINT_COUNT)
        return cls(semantic=semantic, keypoints=keypoints[is_keypoint].astype(int), points=points.reshape(-1, 3))
