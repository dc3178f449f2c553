"""Loads prepared data sets.

A prepared data set is a directory with `train.npy` and `val.npy`. It may also contain `test.npy`, a file
`SPLIT_keypoints.npy` for each split, and `index.csv` with the objects' categories. `gensec data` creates one.
"""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gensec_models.base.arrays import FloatArray, IntArray
from gensec_models.base.errors import InputError, reraise_as_input_error
from gensec_models.base.limits import MAX_KEYPOINTS, OBJECT_POINT_COUNT

INDEX_FILE_NAME = "index.csv"
_INT8_COORDINATE_SCALE = 127
"""The value that represents the coordinate 1.0 in a file of dtype int8."""
_REMEDY = "prepare the data set again with `gensec data`"


@dataclass(frozen=True)
class DatasetSplit:
    """The training, validation or test objects of a data set.

    Attributes:
        clouds: Shape (object_count, 1024 or more, 3). Each cloud is in the unit ball and in farthest-point order.
        keypoints: Coordinates of shape (object_count, 32, 3), padded with NaN, or None.
        categories: The category name of each object, or None.
    """

    clouds: FloatArray
    keypoints: FloatArray | None = None
    categories: list[str] | None = None


def find_keypoint_indices(points: FloatArray, keypoints: FloatArray) -> IntArray:
    """Find the point that is nearest to each keypoint.

    Args:
        points: Shape (point_count, 3).
        keypoints: Coordinates of shape (keypoint_count, 3). Rows that are not finite are padding.

    Returns:
        Distinct indices into `points` in the order of the keypoints, shape (MAX_KEYPOINTS,), padded with -1.
    """
    keypoints = keypoints[np.isfinite(keypoints).all(axis=1)]
    # The squared distances, minus each keypoint's squared norm, which does not affect the argmin.
    relative_distances = np.sum(points**2, axis=1) - 2 * keypoints @ points.T
    distinct_indices = list(dict.fromkeys(relative_distances.argmin(axis=1)))[:MAX_KEYPOINTS]
    padding = [-1] * (MAX_KEYPOINTS - len(distinct_indices))
    return np.array(distinct_indices + padding, np.int64)


def _load_coordinates(path: Path, min_point_count: int) -> FloatArray:
    """Load an array of shape (object_count, min_point_count or more, 3) as float32."""
    with reraise_as_input_error(f"{path}: cannot be read as a NumPy array:", OSError, ValueError, EOFError):
        stored = np.load(path)
    if stored.ndim != 3 or not len(stored) or stored.shape[1] < min_point_count or stored.shape[2] != 3:
        raise InputError(f"{path}: has shape {stored.shape}, not (objects, {min_point_count} or more, 3); {_REMEDY}")
    scale = _INT8_COORDINATE_SCALE if stored.dtype == np.int8 else 1
    coordinates: FloatArray = stored.astype(np.float32) / scale
    return coordinates


def _load_categories(index_path: Path, split: str) -> list[str]:
    """Return the categories that the index file lists for a split, or none if the file or the column is absent."""
    if not index_path.exists():
        return []
    with index_path.open(encoding="utf-8-sig", newline="") as file:
        return [row["category"] for row in csv.DictReader(file) if row.get("split") == split and "category" in row]


def load_split(directory: Path, split: str) -> DatasetSplit:
    """Load one split of a prepared data set as float32. Coordinates stored as int8 are divided by 127.

    Args:
        directory: The data set's directory.
        split: `train`, `val` or `test`.

    Raises:
        InputError: The split's file is missing or invalid, or the files disagree on the number of objects.
    """
    clouds_path = directory / f"{split}.npy"
    clouds = _load_coordinates(clouds_path, min_point_count=OBJECT_POINT_COUNT)
    if not np.isfinite(clouds).all():
        raise InputError(f"{clouds_path}: contains NaN or infinite coordinates; {_REMEDY}")

    keypoints_path = directory / f"{split}_keypoints.npy"
    keypoints = _load_coordinates(keypoints_path, min_point_count=1) if keypoints_path.exists() else None
    index_path = directory / INDEX_FILE_NAME
    categories = _load_categories(index_path, split)
    for path, annotations in ((keypoints_path, keypoints), (index_path, categories)):
        if annotations is not None and len(annotations) not in (0, len(clouds)):
            raise InputError(
                f"{path}: describes {len(annotations)} objects, but {clouds_path.name} has {len(clouds)}; {_REMEDY}"
            )
    return DatasetSplit(clouds=clouds, keypoints=keypoints, categories=categories or None)
