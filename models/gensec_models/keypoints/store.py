"""The keypoint store: for each object class, the features of its keypoints and the distances between them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np

from gensec_models.base.arrays import FloatArray
from gensec_models.base.errors import InputError, reraise_as_input_error
from gensec_models.base.limits import MAX_KEYPOINTS
from gensec_models.base.schema import Settings
from gensec_models.base.tensor_files import read_tensors, write_tensors
from gensec_models.keypoints.features import ShapeFeatures, normalize_vectors

_METADATA_KEY = "gensec_keypoints"


@dataclass(frozen=True)
class Shot:
    """One labeled example of few-shot learning.

    Attributes:
        shape: The object and its features.
        keypoint_indices: For each keypoint name, an index into the object's points.
    """

    shape: ShapeFeatures
    keypoint_indices: dict[str, int]


@dataclass(frozen=True)
class ObjectClass:
    """The keypoints of one class of objects, averaged over its shots.

    Attributes:
        names: The names of the keypoints.
        features: A unit vector for each keypoint, shape (keypoint_count, channels).
        distances: Relative geodesic distances, shape (keypoint_count, keypoint_count). NaN for a pair of keypoints
            that no shot has both of.
        summaries: The global feature of each shot, shape (shot_count, channels).
    """

    names: tuple[str, ...]
    features: FloatArray
    distances: FloatArray
    summaries: FloatArray

    @classmethod
    def from_shots(cls, shots: Sequence[Shot]) -> Self:
        """Average the features and distances of the keypoints that at least half of the `shots` have.

        Raises:
            InputError: If there is no such keypoint, or more than `MAX_KEYPOINTS`.
        """
        shot_counts = Counter(name for shot in shots for name in shot.keypoint_indices)
        names = tuple(name for name, shot_count in shot_counts.items() if 2 * shot_count >= len(shots))
        if not 0 < len(names) <= MAX_KEYPOINTS:
            raise InputError(
                f"a class has {len(names)} keypoint names that occur in at least half of its {len(shots)} shapes; "
                f"label 1 to {MAX_KEYPOINTS} keypoints with the same names in each shape"
            )
        feature_sums = np.zeros((len(names), shots[0].shape.point_features.shape[1]))
        distance_sums = np.zeros((len(names), len(names)))
        pair_counts = np.zeros((len(names), len(names)))
        for shot in shots:
            rows = [row for row, name in enumerate(names) if name in shot.keypoint_indices]
            if not rows:
                continue
            point_indices = np.array([shot.keypoint_indices[names[row]] for row in rows])
            feature_sums[rows] += shot.shape.point_features[point_indices]
            distance_sums[np.ix_(rows, rows)] += shot.shape.surface.compute_relative_geodesics(point_indices)
            pair_counts[np.ix_(rows, rows)] += 1
        return cls(
            names=names,
            features=normalize_vectors(feature_sums),
            distances=distance_sums / np.where(pair_counts > 0, pair_counts, np.nan),
            summaries=np.array([shot.shape.global_feature for shot in shots]),
        )


class _StoreMetadata(Settings):
    """The description in a store's file. `classes` maps each class name to its keypoint names."""

    format_version: Literal[1] = 1
    backbone: str
    classes: dict[str, tuple[str, ...]]


@dataclass(frozen=True)
class KeypointStore:
    """The object classes whose keypoints can be detected.

    Attributes:
        backbone: Name of the image encoder that computed the features.
        classes: The classes by name.
    """

    backbone: str
    classes: dict[str, ObjectClass]

    def find_nearest_class(self, shape: ShapeFeatures) -> str:
        """Return the name of the class that has the shot whose global feature is most similar to that of `shape`."""
        return max(self.classes, key=lambda name: (self.classes[name].summaries @ shape.global_feature).max())

    def save(self, path: Path) -> None:
        """Write the store as a safetensors file, in float32."""
        keypoint_names = {}
        arrays = {}
        for class_name, object_class in self.classes.items():
            keypoint_names[class_name] = object_class.names
            arrays[f"{class_name}/features"] = object_class.features.astype(np.float32)
            arrays[f"{class_name}/distances"] = object_class.distances.astype(np.float32)
            arrays[f"{class_name}/summaries"] = object_class.summaries.astype(np.float32)
        write_tensors(path, _METADATA_KEY, _StoreMetadata(backbone=self.backbone, classes=keypoint_names), arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a file that `save` wrote.

        Raises:
            InputError: If the file is missing, or is not a keypoint store.
        """
        error_message = f"{path}: is missing or is not a keypoint store; create one with `gensec keypoints build`"
        metadata, arrays = read_tensors(path, _METADATA_KEY, _StoreMetadata, error_message)
        classes = {}
        with reraise_as_input_error(error_message, KeyError):
            for class_name, keypoint_names in metadata.classes.items():
                classes[class_name] = ObjectClass(
                    names=keypoint_names,
                    features=arrays[f"{class_name}/features"],
                    distances=arrays[f"{class_name}/distances"],
                    summaries=arrays[f"{class_name}/summaries"],
                )
        return cls(backbone=metadata.backbone, classes=classes)
