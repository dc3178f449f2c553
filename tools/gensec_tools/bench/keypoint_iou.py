"""The IoU of few-shot keypoint detection (B2-3D), beside two trivial methods: `gensec bench keypoints`."""

import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from gensec.terminal import print_info, print_table, track_progress
from gensec_models.base.arrays import FloatArray, IntArray
from gensec_models.base.errors import InputError
from gensec_models.clouds.files import read_points
from gensec_models.keypoints.detector import extract_shape_features
from gensec_models.keypoints.features import Backbone
from gensec_models.keypoints.labels import LabeledShape, iterate_labeled_shapes
from gensec_models.keypoints.matching import Candidates, match_keypoints
from gensec_models.keypoints.store import ObjectClass
from gensec_models.keypoints.surface import SurfaceGraph

_SHOT_COUNT = 3
_STORE_COUNT = 10
"""The number of random choices of shots over which the IoU is averaged."""
_MATCH_DISTANCE = 0.05
"""A detection within this geodesic distance of a labeled keypoint, in the file's unit, matches it."""


class _KeypointScorer:
    """Compares detections with one shape's labels, by geodesic distances on the neighbor graph of all its points."""

    def __init__(self, shape: LabeledShape) -> None:
        points = read_points(shape.path)
        self._tree = cKDTree(points)
        _, keypoint_indices = self._tree.query(list(shape.keypoint_positions.values()))
        self._geodesic_distances = SurfaceGraph(points).compute_geodesics(keypoint_indices)

    def count_intersection_and_union(self, detected_positions: FloatArray) -> IntArray:
        """Return the number of labeled keypoints that were detected, and that of labels plus false detections."""
        _, detected_indices = self._tree.query(detected_positions)
        is_match = self._geodesic_distances[:, detected_indices] <= _MATCH_DISTANCE
        false_detection_count = (~is_match.any(0)).sum()
        return np.array([is_match.any(1).sum(), len(is_match) + false_detection_count])


def _average_keypoint_positions(shots: list[LabeledShape], object_class: ObjectClass) -> FloatArray:
    """Return each keypoint's mean position over the shots that label it, shape (keypoint_count, 3)."""
    mean_positions = []
    for name in object_class.names:
        positions = [shot.keypoint_positions[name] for shot in shots if name in shot.keypoint_positions]
        mean_positions.append(np.mean(positions, 0))
    return np.array(mean_positions)


def measure_keypoint_iou(
    dataset_directory: Path, category: str, max_shape_count: int, view_count: int, device: str, seed: int
) -> None:
    """Print the IoU of each method on aligned and on randomly rotated shapes, and the time for each shape."""
    all_shapes = iterate_labeled_shapes(dataset_directory, max_shape_count, training_only=False)
    shapes = [shape for shape in all_shapes if shape.category == category]
    if len(shapes) <= _SHOT_COUNT:
        raise InputError(
            f"{dataset_directory}: has {len(shapes)} labeled shapes of category {category}, "
            f"but more than {_SHOT_COUNT} are needed"
        )
    rotations_by_pose = {
        "aligned": [np.eye(3)] * len(shapes),
        "rotated": Rotation.random(len(shapes), seed).as_matrix(),
    }

    backbone = Backbone(device=device)
    features_by_pose = defaultdict(list)
    candidates_by_pose = defaultdict(list)
    extraction_times_s = []
    for pose, rotations in rotations_by_pose.items():
        for shape, rotation in zip(track_progress(f"Extracting features, {pose}", shapes), rotations, strict=True):
            start_time = time.perf_counter()
            features = extract_shape_features(backbone, shape.points @ rotation, view_count)
            features_by_pose[pose].append(features)
            candidates_by_pose[pose].append(Candidates.from_shape(features))
            extraction_times_s.append(time.perf_counter() - start_time)

    scorers = [_KeypointScorer(shape) for shape in shapes]
    rng = np.random.default_rng(seed)
    ious_by_method: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    matching_times_s = []
    for _ in range(_STORE_COUNT):
        shot_indices, query_indices = np.split(rng.permutation(len(shapes)), [_SHOT_COUNT])
        shots = [shapes[index].make_shot(features_by_pose["aligned"][index]) for index in shot_indices]
        object_class = ObjectClass.from_shots(shots)
        mean_positions = _average_keypoint_positions([shapes[index] for index in shot_indices], object_class)
        for pose, rotations in rotations_by_pose.items():
            counts_by_method: dict[str, NDArray[np.int64]] = defaultdict(lambda: np.zeros(2, int))
            for index in query_indices:
                start_time = time.perf_counter()
                matches = match_keypoints(features_by_pose[pose][index], candidates_by_pose[pose][index], object_class)
                matching_times_s.append(time.perf_counter() - start_time)
                detections = {
                    "features and geodesics": shapes[index].points[matches],
                    "farthest points": shapes[index].points[: len(object_class.names)],
                    "copied coordinates": mean_positions @ rotations[index].T,
                }
                for method, positions in detections.items():
                    counts_by_method[method] += scorers[index].count_intersection_and_union(positions)
            for method, (intersection, union) in counts_by_method.items():
                ious_by_method[method][pose].append(intersection / union)

    print_info(
        f"IoU at a distance of {_MATCH_DISTANCE}, with {_SHOT_COUNT} of {len(shapes)} shapes as labeled examples: "
        f"mean and standard deviation over {_STORE_COUNT} choices of those"
    )
    rows = []
    for method, ious_by_pose in ious_by_method.items():
        rows.append([method, *(f"{np.mean(ious):.3f} +- {np.std(ious):.3f}" for ious in ious_by_pose.values())])
    print_table(["method", *rotations_by_pose], rows)
    print_info(f"{np.median(extraction_times_s) + np.median(matching_times_s):.2f} s a shape with {view_count} views")
