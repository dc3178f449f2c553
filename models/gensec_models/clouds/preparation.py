"""Converts directories of meshes or point clouds, in the layouts that public data sets use, to a prepared data set."""

import csv
import io
import json
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gensec_models.base.arrays import FloatArray, serialize_npy
from gensec_models.base.atomic import write_atomic
from gensec_models.base.errors import InputError, reraise_as_input_error
from gensec_models.base.limits import DATASET_POINT_COUNT, MAX_KEYPOINTS, OBJECT_POINT_COUNT
from gensec_models.base.medium import format_outlier_warning, select_object_files
from gensec_models.clouds.dataset import INDEX_FILE_NAME
from gensec_models.clouds.files import SUFFIXES, read_point_cloud_data
from gensec_models.clouds.metrics import normalize_to_unit_ball
from gensec_models.clouds.sources import build_source

SPLITS = ("train", "val", "test")
_HASH_BUCKET_COUNT = 10
"""Files without an explicit split are hashed into this many buckets: one for val, one for test, the rest for train."""
_SHAPENET_MODEL_NAMES = ("model.obj", "model_normalized.obj")

KeypointDetector = Callable[[FloatArray], FloatArray]
"""Maps points of shape (1024, 3) to keypoint coordinates of shape (keypoint_count, 3)."""


@dataclass(frozen=True)
class DatasetEntry:
    """One input file of a data set.

    Attributes:
        path: The mesh or point cloud file.
        category: The name of the object's class.
        split: One of `SPLITS`.
        keypoints: For each annotated keypoint's semantic ID, the index of its point in the file. None if the file has
            no annotations.
    """

    path: Path
    category: str
    split: str
    keypoints: dict[int, int] | None = None


@dataclass(frozen=True)
class _PreparedObject:
    """An entry's sampled points and NaN-padded keypoint coordinates, in the unit ball and in float16."""

    entry: DatasetEntry
    points: FloatArray
    keypoints: FloatArray


def _choose_split_by_hash(name: str, has_test_split: bool = False) -> str:
    """Choose a split from the name alone, so that adding files does not move the others to another split."""
    bucket = zlib.crc32(name.encode(errors="replace")) % _HASH_BUCKET_COUNT
    if bucket == 0:
        return "val"
    if bucket == 1 and not has_test_split:
        return "test"
    return "train"


def _read_keypointnet_splits(root: Path) -> dict[str, str]:
    """Return the official split of each model ID, from `splits/*.txt`, whose lines are `CLASS-MODEL`."""
    split_by_model_id = {}
    for split in SPLITS:
        path = root / "splits" / f"{split}.txt"
        if path.exists():
            for line in path.read_text(encoding="utf-8-sig").split():
                model_id = line.rpartition("-")[2]
                split_by_model_id[model_id] = split
    return split_by_model_id


def _find_keypointnet_entries(root: Path) -> list[DatasetEntry]:
    """List the files `pcds/CLASS/MODEL.pcd` that `annotations/*.json` describe, in their official splits if any."""
    official_splits = _read_keypointnet_splits(root)
    # all.json comes first, so that the name of a class's separate file overwrites the numeric class ID.
    annotation_paths = sorted((root / "annotations").glob("*.json"), key=lambda path: (path.stem != "all", path.stem))
    entries = {}
    for annotation_path in annotation_paths:
        with reraise_as_input_error(
            f"{annotation_path}: is not a KeypointNet annotation file:", ValueError, KeyError, TypeError
        ):
            for annotation in json.loads(annotation_path.read_bytes()):
                model_id = annotation["model_id"]
                class_id = annotation["class_id"]
                keypoints = {
                    int(keypoint["semantic_id"]): int(keypoint["pcd_info"]["point_index"])
                    for keypoint in annotation["keypoints"]
                }
                split = official_splits.get(model_id) if official_splits else _choose_split_by_hash(model_id)
                if split is None:
                    continue
                path = root / "pcds" / class_id / f"{model_id}.pcd"
                if path.exists():
                    category = class_id if annotation_path.stem == "all" else annotation_path.stem
                    entries[path] = DatasetEntry(path=path, category=category, split=split, keypoints=keypoints)
    return sorted(entries.values(), key=lambda entry: entry.path)


def find_dataset_entries(root: Path) -> list[DatasetEntry]:
    """List the objects under `root`, with their categories and splits.

    `root` is either a KeypointNet download or any directory tree, such as ShapeNet or ModelNet. In a tree, a
    directory named train, val or test sets the split of its files, and the topmost other directory is their category.
    If no directory is named val, a tenth of the training files go to val, and likewise to test if that is absent too.
    """
    if (root / "annotations").is_dir() and (root / "pcds").is_dir():
        return _find_keypointnet_entries(root)
    paths = select_object_files(root.rglob("[!.]*"), SUFFIXES)
    # ShapeNet stores auxiliary files beside each model, which are not objects.
    paths = [path for path in paths if path.name in _SHAPENET_MODEL_NAMES] or paths
    relative_paths = [path.relative_to(root) for path in paths]
    explicit_splits = {name for path in relative_paths for name in path.parent.parts if name in SPLITS}
    entries = []
    for path, relative_path in zip(paths, relative_paths, strict=True):
        directory_names = relative_path.parent.parts
        category = next((name for name in directory_names if name not in SPLITS), "all")
        split = next((name for name in directory_names if name in SPLITS), "train")
        if split == "train" and "val" not in explicit_splits:
            split = _choose_split_by_hash(relative_path.as_posix(), has_test_split="test" in explicit_splits)
        entries.append(DatasetEntry(path=path, category=category, split=split))
    return entries


def get_keypoint_coordinates(entry: DatasetEntry, points: FloatArray) -> dict[int, FloatArray]:
    """Return the coordinates (3,) of each annotated keypoint by its semantic ID.

    Args:
        entry: The file's annotations.
        points: All points of that file in their stored order, shape (point_count, 3).

    Raises:
        InputError: An annotation refers to a point that the file does not have.
    """
    coordinates = {}
    for semantic_id, point_index in (entry.keypoints or {}).items():
        if not 0 <= point_index < len(points):
            raise InputError(
                f"{entry.path}: has {len(points):,} points, but keypoint {semantic_id} has point_index={point_index}; "
                "use the annotations that belong to this file"
            )
        coordinates[semantic_id] = points[point_index]
    return coordinates


def _prepare_object(
    entry: DatasetEntry,
    detect_keypoints: KeypointDetector | None,
    on_warning: Callable[[str], None],
    columns: str | None,
    point_count: int,
) -> _PreparedObject:
    """Read and sample one file, and normalize it by the first 1,024 points, which are the encoder's input."""
    data = read_point_cloud_data(entry.path, columns=columns)
    source = build_source(entry.path, data, point_count)
    if source.outliers_dropped:
        on_warning(format_outlier_warning(entry.path, source.outliers_dropped))
    encoder_points = source.item[:OBJECT_POINT_COUNT]
    if detect_keypoints:
        keypoints = detect_keypoints(encoder_points)
    else:
        keypoints = np.reshape(list(get_keypoint_coordinates(entry, data.points).values()), (-1, 3))
    padded_keypoints = np.full((MAX_KEYPOINTS, 3), np.nan)
    padded_keypoints[: len(keypoints)] = keypoints[:MAX_KEYPOINTS]
    return _PreparedObject(
        entry=entry,
        points=normalize_to_unit_ball(source.item, encoder_points).astype(np.float16),
        keypoints=normalize_to_unit_ball(padded_keypoints, encoder_points).astype(np.float16),
    )


def _write_dataset(objects_by_split: dict[str, list[_PreparedObject]], output_directory: Path) -> None:
    """Write the points and keypoints of each split that has any, and then the index."""
    index_text = io.StringIO()
    index_writer = csv.writer(index_text)
    index_writer.writerow(["split", "row", "category", "file"])
    for split, objects in objects_by_split.items():
        for row_index, prepared in enumerate(objects):
            index_writer.writerow([split, row_index, prepared.entry.category, prepared.entry.path.absolute()])
        arrays_by_file_name = {
            f"{split}.npy": np.array([prepared.points for prepared in objects]),
            f"{split}_keypoints.npy": np.array([prepared.keypoints for prepared in objects]),
        }
        for file_name, array in arrays_by_file_name.items():
            if np.isfinite(array).any():
                write_atomic(output_directory / file_name, serialize_npy(array))
    write_atomic(output_directory / INDEX_FILE_NAME, index_text.getvalue().encode(errors="replace"))


def prepare_dataset(
    entries: Iterable[DatasetEntry],
    output_directory: Path,
    detect_keypoints: KeypointDetector | None,
    on_warning: Callable[[str], None],
    columns: str | None = None,
    point_count: int = DATASET_POINT_COUNT,
) -> tuple[dict[str, int], list[str]]:
    """Sample and normalize each file, and write the data set. Unreadable files are skipped.

    Args:
        entries: The input files, as `find_dataset_entries` lists them.
        output_directory: Where to write. It must not contain a data set.
        detect_keypoints: If given, its keypoints replace the annotated ones.
        on_warning: Called immediately with a message for each file that is skipped or that has outliers.
        columns: The value of `--columns`, for all files.
        point_count: The number of points to store per object.

    Returns:
        The number of objects in each split, and the error message of each skipped file.

    Raises:
        InputError: `output_directory` contains a data set, or too few objects remain for the train and val splits.
    """
    if any(output_directory.glob("*.npy")) or any(output_directory.glob(INDEX_FILE_NAME)):
        raise InputError(f"{output_directory}: already holds a data set; choose another --out, or delete the directory")
    objects_by_split: dict[str, list[_PreparedObject]] = {split: [] for split in SPLITS}
    error_messages = []
    for entry in entries:
        try:
            prepared = _prepare_object(entry, detect_keypoints, on_warning, columns, point_count)
        except InputError as error:
            on_warning(str(error))
            error_messages.append(str(error))
        else:
            objects_by_split[entry.split].append(prepared)

    train_objects = objects_by_split["train"]
    val_objects = objects_by_split["val"]
    if not val_objects and len(train_objects) > 1:
        val_objects.append(train_objects.pop())
    if not (train_objects and val_objects):
        raise InputError(
            "a data set needs at least two readable objects, one for training and one for validation, "
            f"but there are {len(train_objects)} and {len(val_objects)}; add files outside the test split"
        )
    _write_dataset(objects_by_split, output_directory)
    return {split: len(objects) for split, objects in objects_by_split.items()}, error_messages
