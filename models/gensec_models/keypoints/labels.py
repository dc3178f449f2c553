"""Reading of shapes with labeled keypoints, from KeypointNet or from a user's directory."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial import cKDTree

from gensec_models.base.arrays import FloatArray
from gensec_models.base.errors import InputError, reraise_as_input_error
from gensec_models.clouds.files import read_points
from gensec_models.clouds.point_cloud_data import PointCloudData
from gensec_models.clouds.preparation import find_dataset_entries, get_keypoint_coordinates
from gensec_models.clouds.sources import build_source
from gensec_models.keypoints.features import ShapeFeatures
from gensec_models.keypoints.store import Shot


@dataclass(frozen=True)
class LabeledShape:
    """An object with named keypoints.

    Attributes:
        category: The name of the object's class.
        path: The file of its cloud.
        points: The points that the point codec would select from the file, shape (1024, 3).
        keypoint_positions: For each keypoint name, a position of shape (3,) in the coordinates of `points`.
    """

    category: str
    path: Path
    points: FloatArray
    keypoint_positions: dict[str, FloatArray]

    def make_shot(self, shape: ShapeFeatures) -> Shot:
        """Combine the object's features, `shape`, with the index of the point nearest to each keypoint."""
        _, nearest_indices = cKDTree(self.points).query(list(self.keypoint_positions.values()))
        keypoint_indices = dict(zip(self.keypoint_positions, nearest_indices.tolist(), strict=True))
        return Shot(shape=shape, keypoint_indices=keypoint_indices)


def _read_label_file(cloud_path: Path) -> dict[str, FloatArray]:
    """Return the keypoint positions in the JSON file beside a cloud, or an empty dictionary if there is no file."""
    label_path = cloud_path.with_suffix(".json")
    if not label_path.exists():
        return {}
    error_message = f'{label_path}: must map keypoint names to finite coordinates, as in {{"nose": [0.4, 0, 0]}}'
    with reraise_as_input_error(error_message, ValueError, AttributeError, TypeError):
        labels = json.loads(label_path.read_bytes())
        return {name: np.asarray_chkfinite(position, float).reshape(3) for name, position in labels.items()}


def iterate_labeled_shapes(root: Path, max_shapes_per_class: int, training_only: bool = True) -> Iterator[LabeledShape]:
    """Yield the first labeled shapes of each class in a data set. Shapes without labels are skipped.

    Args:
        root: KeypointNet's directory, or one with files CLASS/NAME.ply and CLASS/NAME.json.
        max_shapes_per_class: The number of shapes after which a class is skipped.
        training_only: Whether to use only the training split, if the data set has official splits.

    Raises:
        InputError: If `root` contains no labeled shape, or a label file is malformed.
    """
    shape_counts: Counter[str] = Counter()
    uses_training_split = training_only and (root / "splits").is_dir()
    for item in find_dataset_entries(root):
        if shape_counts[item.category] >= max_shapes_per_class:
            continue
        if uses_training_split and item.split != "train":
            continue
        if item.keypoints:
            points = read_points(item.path)
            positions = {str(label): position for label, position in get_keypoint_coordinates(item, points).items()}
        else:
            positions = _read_label_file(item.path)
            if not positions:
                continue
            points = read_points(item.path)
        shape_counts[item.category] += 1
        source = build_source(item.path, PointCloudData(points))
        yield LabeledShape(category=item.category, path=item.path, points=source.points, keypoint_positions=positions)
    if not shape_counts:
        raise InputError(
            f"{root}: contains no labeled shapes; give KeypointNet's directory, "
            "or one with clouds as CLASS/NAME.ply and their keypoints as CLASS/NAME.json"
        )
