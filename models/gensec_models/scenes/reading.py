"""Reading a scene's posed photos, and splitting them into training views and held-out views."""

from dataclasses import dataclass, replace
from pathlib import Path

from gensec_models.base.errors import InputError
from gensec_models.images.nerf_frames import PosedPhoto
from gensec_models.images.pose_files import list_photos, reraise_pose_errors
from gensec_models.images.view import View
from gensec_models.images.view_loading import load_views

MIN_PHOTO_COUNT = 4
MAX_PHOTO_COUNT = 2000
_HOLD_OUT_INTERVAL = 8
"""If a scene defines no validation split, one in this many photos is held out."""


@dataclass(frozen=True)
class Scene:
    """The views of one scene.

    Attributes:
        views: The training views.
        held_out: The views for evaluation. No field is fitted to them, and no image is sent from their cameras.
        photo_sizes: The width and height of each photo before downscaling, by view name.
        missing_photo_count: The number of listed photos whose files do not exist.
        depth: The typical distance of the content from the cameras in world units, if the pose files state it.
        notes: Messages for the user about how the files were interpreted.
    """

    views: list[View]
    held_out: list[View]
    photo_sizes: dict[str, tuple[int, int]]
    missing_photo_count: int
    depth: float | None
    notes: list[str]


def _select_existing(photos: list[PosedPhoto]) -> list[PosedPhoto]:
    """Return the photos whose files exist."""
    return [(path, frame) for path, frame in photos if path.is_file()]


def _split_photos(photos: list[PosedPhoto]) -> tuple[list[PosedPhoto], list[PosedPhoto]]:
    """Return the training photos and the held-out photos, which are evenly spaced and at least one."""
    first_index = min(_HOLD_OUT_INTERVAL, len(photos)) // 2
    held_out_indices = range(first_index, len(photos), _HOLD_OUT_INTERVAL)
    training_photos = [photo for index, photo in enumerate(photos) if index not in held_out_indices]
    return training_photos, [photos[index] for index in held_out_indices]


def _disambiguate_names(views: list[View], photos: list[PosedPhoto]) -> list[View]:
    """Prefix every view's name with its directory if any names collide, as in train/r_0.png and val/r_0.png."""
    if len({view.name for view in views}) == len(views):
        return views
    return [
        replace(view, name=f"{path.parent.name}-{path.name}") for view, (path, _) in zip(views, photos, strict=True)
    ]


def read_scene(path: Path, max_size: int) -> Scene:
    """Read a scene's posed photos. Without a validation split, every eighth photo is held out.

    Args:
        path: The scene's directory, or a transforms file.
        max_size: Larger photos are downscaled until their longer side has this many pixels.

    Raises:
        InputError: If the poses or photos cannot be read, or the number of photos is out of range.
    """
    listing = list_photos(path)
    training_photos = _select_existing(listing.photos)
    held_out_photos = _select_existing(listing.held_out)
    if not MIN_PHOTO_COUNT <= len(training_photos) <= MAX_PHOTO_COUNT:
        raise InputError(
            f"{path}: {len(training_photos)} of its {len(listing.photos)} listed photos exist; "
            f"a scene needs {MIN_PHOTO_COUNT} to {MAX_PHOTO_COUNT:,} photos"
        )
    if not held_out_photos:
        training_photos, held_out_photos = _split_photos(training_photos)

    photos = training_photos + held_out_photos
    with reraise_pose_errors(path):
        loaded = load_views(photos, max_size)
    views = _disambiguate_names(loaded.views, photos)
    return Scene(
        views=views[: len(training_photos)],
        held_out=views[len(training_photos) :],
        photo_sizes={view.name: size for view, size in zip(views, loaded.photo_sizes, strict=True)},
        missing_photo_count=len(listing.photos) + len(listing.held_out) - len(photos),
        depth=listing.depth,
        notes=listing.notes + loaded.notes,
    )
