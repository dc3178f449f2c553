"""Matching of a class's keypoints to the points of a new shape, by their features and geodesic distances."""

from dataclasses import dataclass
from typing import Self

import fpsample
import numpy as np

from gensec_models.base.arrays import FloatArray, IntArray
from gensec_models.keypoints.features import ShapeFeatures
from gensec_models.keypoints.store import ObjectClass

_CANDIDATE_COUNT = 400
"""Number of points of a shape among which the keypoints are selected."""
_GEODESIC_WEIGHT = 4
"""Weight of the error in relative geodesic distance, relative to the cosine distance of the features."""
_START_COUNT = 16
"""Number of random initial assignments, which are optimized in parallel."""
_START_NOISE_SCALE = 0.1
"""Scale of the Gumbel noise that is added to the feature distances to randomize an initial assignment."""
_MAX_ITERATION_COUNT = 12
"""Limit on the number of passes of coordinate descent over all keypoints."""


@dataclass(frozen=True)
class Candidates:
    """Evenly spread points of a shape, among which its keypoints are selected.

    Attributes:
        indices: Indices into the shape's points, shape (candidate_count,).
        distances: Relative geodesic distances between them, shape (candidate_count, candidate_count).
    """

    indices: IntArray
    distances: FloatArray

    @classmethod
    def from_shape(cls, shape: ShapeFeatures) -> Self:
        """Select the candidates by farthest-point sampling."""
        centered_points = shape.surface.points - shape.surface.points.mean(0)
        scaled_points = (centered_points / np.abs(centered_points).max()).astype(np.float32)
        indices = fpsample.fps_sampling(scaled_points, _CANDIDATE_COUNT, start_idx=0).astype(int)
        return cls(indices=indices, distances=shape.surface.compute_relative_geodesics(indices).astype(np.float32))


def match_keypoints(shape: ShapeFeatures, candidates: Candidates, object_class: ObjectClass) -> IntArray:
    """Assign each keypoint of a class to one of the candidate points of a shape.

    The cost of an assignment is the cosine distance of the features, plus the error in the geodesic distances between
    keypoints. It is minimized by coordinate descent from several seeded random starts.

    Returns:
        Indices into the shape's points, in the order of `object_class.names`, shape (keypoint_count,).
    """
    keypoint_count = len(object_class.names)
    feature_costs = 1 - object_class.features @ shape.point_features[candidates.indices].T
    is_constrained_pair = np.isfinite(object_class.distances) & ~np.eye(keypoint_count, dtype=bool)
    pair_weights = np.where(is_constrained_pair, _GEODESIC_WEIGHT / keypoint_count, 0).astype(np.float32)
    expected_distances = np.nan_to_num(object_class.distances).astype(np.float32)

    def compute_costs(keypoint: int, assignments: IntArray) -> FloatArray:
        """Return the cost (start_count, candidate_count) of moving one keypoint while the others stay fixed."""
        distance_errors = np.abs(candidates.distances[assignments] - expected_distances[keypoint][:, None])
        costs: FloatArray = feature_costs[keypoint] + pair_weights[keypoint] @ distance_errors
        return costs

    rng = np.random.default_rng(0)
    start_noise = _START_NOISE_SCALE * rng.gumbel(size=(_START_COUNT, *feature_costs.shape))
    assignments = (feature_costs + start_noise).argmin(2)  # Shape (start_count, keypoint_count).
    for _ in range(_MAX_ITERATION_COUNT):
        previous_assignments = assignments.copy()
        for keypoint in rng.permutation(keypoint_count):
            assignments[:, keypoint] = compute_costs(keypoint, assignments).argmin(1)
        if np.array_equal(assignments, previous_assignments):
            break

    final_costs = [
        compute_costs(keypoint, assignments)[np.arange(_START_COUNT), assignments[:, keypoint]]
        for keypoint in range(keypoint_count)
    ]
    best_start = np.sum(final_costs, 0).argmin()
    point_indices: IntArray = candidates.indices[assignments[best_start]]
    return point_indices
