"""Finding a scene's photos and camera poses in a NeRF `transforms.json`, an LLFF file or a COLMAP model."""

import json
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gensec_models.base.arrays import FloatArray
from gensec_models.base.errors import InputError, reraise_as_input_error
from gensec_models.images.colmap import is_colmap_model, read_colmap_model
from gensec_models.images.files import IMAGE_SUFFIXES
from gensec_models.images.nerf_frames import NerfFrame, PosedPhoto

_DOWNSCALE_SUFFIXES = ("", "_2", "_4", "_8")
"""Suffixes of directories with downscaled copies, as in `images_4`, in order of preference."""
_COLMAP_MODEL_PATTERNS = ("sparse/*", "sparse", "colmap/sparse/*", "colmap/sparse")
"""Where COLMAP models are searched for, in order of preference. The scene directory itself comes last."""

# A row of LLFF's poses_bounds.npy is a flattened 3 x 5 matrix, followed by the near and far depth of the content.
_LLFF_POSE_COLUMNS = slice(0, 15)
_LLFF_POSITION_COLUMNS = slice(3, 15, 5)
_LLFF_NEAR_COLUMN = 15
_LLFF_FAR_COLUMN = 16
_LLFF_COLUMN_COUNT = 17
_LLFF_POSITION_TOLERANCE = 1e-3
"""An LLFF file belongs to a COLMAP model if their camera positions agree to this many world units."""


@dataclass(frozen=True)
class PhotoListing:
    """The photos that a scene's pose files list. Some of the photo files may not exist.

    Attributes:
        photos: The photos with their frame entries, except those in `held_out`.
        held_out: The photos of the scene's validation or test split, if it defines one.
        depth: The typical distance of the content from the cameras in world units, if an LLFF file states it.
        notes: Messages for the user about which pose files were used.
    """

    photos: list[PosedPhoto]
    held_out: list[PosedPhoto] = field(default_factory=list)
    depth: float | None = None
    notes: list[str] = field(default_factory=list)


def reraise_pose_errors(path: Path) -> AbstractContextManager[None]:
    """Return a context manager that reports any exception as an InputError about the camera poses in `path`."""
    # A corrupt pose file can cause an exception of any type.
    return reraise_as_input_error(f"{path}: cannot read the camera poses:", Exception)


def _find_image_file(scene_directory: Path, listed_path: str) -> Path:
    """Return the file that a pose file refers to, or the path as listed if no such file exists.

    Pose files often omit the suffix, or name full-size photos of which only downscaled copies exist.
    """
    relative_path = Path(listed_path.replace("\\", "/"))
    top_directory, *remaining_parts = relative_path.parts
    candidates = [relative_path]
    if remaining_parts and top_directory in ("images", "masks"):
        candidates += [Path(top_directory + suffix, *remaining_parts) for suffix in _DOWNSCALE_SUFFIXES]
    if relative_path.parent.name == "images":
        candidates += [Path("images" + suffix, relative_path.name) for suffix in _DOWNSCALE_SUFFIXES]

    file_suffixes = [*IMAGE_SUFFIXES, *map(str.upper, IMAGE_SUFFIXES)]
    for candidate in candidates:
        path = scene_directory / candidate
        with_added_suffix = [Path(f"{path}{suffix}") for suffix in file_suffixes]
        with_replaced_suffix = [path.with_suffix(suffix) for suffix in file_suffixes]
        for variant in (path, *with_added_suffix, *with_replaced_suffix):
            if variant.is_file():
                return variant
    return scene_directory / relative_path


def _read_transforms_file(path: Path) -> list[PosedPhoto]:
    """Read the photos of a transforms file. Its top-level keys are the defaults of each frame entry."""
    transforms = json.loads(path.read_bytes())
    photos = []
    for frame in transforms["frames"]:
        merged_frame = transforms | frame
        if frame.get("mask_path"):
            merged_frame["mask_path"] = _find_image_file(path.parent, frame["mask_path"])
        photos.append((_find_image_file(path.parent, frame["file_path"]), merged_frame))
    return photos


def _read_validation_split(scene_directory: Path) -> list[PosedPhoto]:
    """Read the photos of the validation split, or else of the test split, if either exists."""
    for file_name in ("transforms_val.json", "transforms_test.json"):
        if (scene_directory / file_name).exists():
            return _read_transforms_file(scene_directory / file_name)
    return []


def _estimate_llff_depth(llff_rows: FloatArray) -> float:
    """Return the median over the cameras of the harmonic mean of their near and far depths."""
    near_depths = llff_rows[:, _LLFF_NEAR_COLUMN]
    far_depths = llff_rows[:, _LLFF_FAR_COLUMN]
    return float(np.median(2 / (1 / near_depths + 1 / far_depths)))


def _list_llff_image_files(scene_directory: Path) -> list[Path]:
    """Return the sorted image files of the least downscaled image directory that has any."""
    for suffix in _DOWNSCALE_SUFFIXES:
        paths = (scene_directory / f"images{suffix}").glob("[!.]*")
        image_paths = sorted(path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES)
        if image_paths:
            return image_paths
    return []


def _list_llff_photos(scene_directory: Path, llff_rows: FloatArray) -> PhotoListing:
    """Pair the rows of `poses_bounds.npy` with the image files in alphabetical order."""
    image_paths = _list_llff_image_files(scene_directory)
    if len(image_paths) != len(llff_rows):
        raise ValueError(
            f"poses_bounds.npy has {len(llff_rows)} poses, but there are {len(image_paths)} photos; "
            "the counts must match, since this format stores no file names"
        )
    photos = []
    for image_path, pose in zip(image_paths, llff_rows[:, _LLFF_POSE_COLUMNS].reshape(-1, 3, 5), strict=True):
        down, right, backward, position, (height, width, focal) = pose.T
        camera_to_world = np.column_stack([right, -down, backward, position])
        photos.append((image_path, {"transform_matrix": camera_to_world, "w": width, "h": height, "fl_x": focal}))
    return PhotoListing(photos=photos, depth=_estimate_llff_depth(llff_rows))


def _find_colmap_models(scene_directory: Path) -> list[Path]:
    """Return the directories of the COLMAP models in the first conventional location that has any."""
    for pattern in _COLMAP_MODEL_PATTERNS:
        model_directories = [path for path in sorted(scene_directory.glob(pattern)) if is_colmap_model(path)]
        if model_directories:
            return model_directories
    return [scene_directory] if is_colmap_model(scene_directory) else []


def _has_same_positions(llff_rows: FloatArray, frames: list[NerfFrame]) -> bool:
    """Return whether an LLFF file describes the same camera positions as `frames`."""
    if llff_rows.shape != (len(frames), _LLFF_COLUMN_COUNT):
        return False
    positions = np.array([frame["transform_matrix"][:, 3] for frame in frames])
    return np.allclose(llff_rows[:, _LLFF_POSITION_COLUMNS], positions, atol=_LLFF_POSITION_TOLERANCE)


def _list_colmap_photos(
    scene_directory: Path, model_directories: list[Path], llff_rows: FloatArray | None
) -> PhotoListing:
    """List the photos of the largest model, since COLMAP does not number a scene's partial models by size."""
    frames_by_model = {path.relative_to(scene_directory): read_colmap_model(path) for path in model_directories}
    largest_model = max(frames_by_model, key=lambda model: len(frames_by_model[model]))
    frames = frames_by_model.pop(largest_model)

    notes = []
    if frames_by_model:
        other_sizes = ", ".join(f"{model} has {len(other_frames)}" for model, other_frames in frames_by_model.items())
        notes.append(f"using the largest COLMAP model, {largest_model}, with {len(frames)} photos; {other_sizes}")

    depth = None
    # An LLFF file from a different reconstruction has a different scale, so its depths would be wrong.
    if llff_rows is not None and _has_same_positions(llff_rows, frames):
        depth = _estimate_llff_depth(llff_rows)
    photos = [(_find_image_file(scene_directory, frame["file_path"]), frame) for frame in frames]
    return PhotoListing(photos=photos, depth=depth, notes=notes)


def list_photos(path: Path) -> PhotoListing:
    """List a scene's photos with their camera poses, without reading the photos.

    The formats are tried in this order: a transforms file, a COLMAP model, and LLFF's `poses_bounds.npy`.

    Args:
        path: The scene's directory, or a transforms file.

    Raises:
        InputError: If `path` does not exist, or has no readable camera poses.
    """
    if not path.exists():
        raise InputError(f"{path}: no such file or directory")
    scene_directory = path.parent if path.is_file() else path

    if path.suffix.lower() == ".json":
        with reraise_pose_errors(path):
            return PhotoListing(photos=_read_transforms_file(path))
    training_path = scene_directory / "transforms_train.json"
    if training_path.exists():
        with reraise_pose_errors(training_path):
            photos = _read_transforms_file(training_path)
            return PhotoListing(photos=photos, held_out=_read_validation_split(scene_directory))
    transforms_path = scene_directory / "transforms.json"
    if transforms_path.exists():
        with reraise_pose_errors(transforms_path):
            return PhotoListing(photos=_read_transforms_file(transforms_path))

    with reraise_pose_errors(path):
        llff_path = scene_directory / "poses_bounds.npy"
        llff_rows = np.load(llff_path) if llff_path.exists() else None
        model_directories = _find_colmap_models(scene_directory)
        if model_directories:
            return _list_colmap_photos(scene_directory, model_directories, llff_rows)
        if llff_rows is not None:
            return _list_llff_photos(scene_directory, llff_rows)
    raise InputError(
        f"{path}: has no camera poses (transforms.json, poses_bounds.npy, or COLMAP's sparse/0). To compute them, "
        "put the photos into SCENE/images and run: colmap automatic_reconstructor --workspace_path SCENE "
        "--image_path SCENE/images --dense 0"
    )
