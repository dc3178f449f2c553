"""Loading posed photos as views: oriented, masked, downscaled and undistorted."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import PIL.Image
from PIL import ExifTags, ImageOps

from gensec_models.base.arrays import FloatArray
from gensec_models.base.errors import InputError, reraise_as_input_error
from gensec_models.images.camera import Camera
from gensec_models.images.distortion import has_distortion, undistort_pixels
from gensec_models.images.files import read_pillow_image
from gensec_models.images.nerf_frames import NerfFrame, PosedPhoto, parse_frame_camera
from gensec_models.images.view import View

_UPRIGHT_EXIF_ORIENTATIONS = (0, 1)
_TRANSPOSING_EXIF_ORIENTATIONS = (5, 6, 7, 8)
"""The EXIF orientations that swap width and height."""
_MAX_INSPECTED_MASKS = 8
_MAX_OBJECT_BORDER_FRACTION = 0.4
"""Masks count as object masks if they include less than this fraction of the image border."""
_MASK_THRESHOLD = 128
"""Minimum value of an included pixel in a mask from 0 to 255."""
_HEIGHT_TOLERANCE_PIXELS = 2
_HEIGHT_TOLERANCE_FRACTION = 0.01
"""A photo's height may differ from what its camera's aspect ratio implies by the sum of these two tolerances."""


class LoadedViews(NamedTuple):
    """The result of `load_views`.

    Attributes:
        views: One view for each photo, in the same order.
        photo_sizes: The width and height of each photo before downscaling.
        notes: Messages for the user about how EXIF orientations and masks were interpreted.
    """

    views: list[View]
    photo_sizes: list[tuple[int, int]]
    notes: list[str]


def _detect_exif_convention(photos: Sequence[PosedPhoto]) -> tuple[bool, list[str]]:
    """Return whether the poses refer to the photos after their EXIF rotation, and a note if that is ambiguous.

    Only a non-square photo with a 90-degree rotation reveals this, by the image size in its frame entry. All other
    photos are assumed to follow the same convention.
    """
    ambiguous_count = 0
    for path, frame in photos:
        with reraise_as_input_error(f"{path}: cannot be read as an image:", OSError), PIL.Image.open(path) as image:
            orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
            width, height = image.size
        if orientation in _TRANSPOSING_EXIF_ORIENTATIONS and width != height and "w" in frame and "h" in frame:
            return (width > height) != (frame["w"] > frame["h"]), []
        if orientation not in _UPRIGHT_EXIF_ORIENTATIONS:
            ambiguous_count += 1
    if ambiguous_count:
        return False, [f"ignoring the EXIF orientation of {ambiguous_count} photos, as COLMAP does"]
    return False, []


def _are_object_masks(photos: Sequence[PosedPhoto]) -> bool:
    """Return whether the photos' masks outline one object.

    nerfstudio also uses masks to exclude an occluder, such as a pedestrian or the hood of the camera's car. Those masks
    include most of the image border.
    """
    stride = len(photos) // _MAX_INSPECTED_MASKS + 1
    border_fractions = []
    for _, frame in photos[::stride]:
        mask = np.asarray(read_pillow_image(frame["mask_path"]).convert("L")) > 0
        border = np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]])
        border_fractions.append(border.mean())
    return bool(np.mean(border_fractions) < _MAX_OBJECT_BORDER_FRACTION)


def _set_alpha_from_mask(image: PIL.Image.Image, mask_path: Path) -> None:
    """Replace the alpha channel of `image` with a mask file, whose values are 0 and 1 or range from 0 to 255."""
    mask = read_pillow_image(mask_path).convert("L")
    threshold = 1 if mask.getextrema()[1] == 1 else _MASK_THRESHOLD
    binary_mask = mask.point(lambda value: 255 if value >= threshold else 0)
    image.putalpha(binary_mask.resize(image.size, PIL.Image.Resampling.BOX))


def _check_aspect_ratio(path: Path, image: PIL.Image.Image, camera: Camera) -> None:
    """Raise InputError unless the photo is a resized version of the camera's image."""
    camera_width, camera_height = camera.size
    expected_height = image.width * camera_height / camera_width
    if abs(expected_height - image.height) > _HEIGHT_TOLERANCE_PIXELS + _HEIGHT_TOLERANCE_FRACTION * image.height:
        raise InputError(
            f"{path}: is {image.width} x {image.height} pixels, but its camera is calibrated for "
            f"{camera_width} x {camera_height}; photos may be resized, but not cropped or rotated"
        )


def _make_view(path: Path, image: PIL.Image.Image, frame: NerfFrame, max_size: int) -> View:
    """Downscale a photo and its camera to at most `max_size` pixels per side, and remove lens distortion."""
    camera = parse_frame_camera(frame, image.size)
    _check_aspect_ratio(path, image, camera)
    scale = min(1, max_size / max(image.size))
    camera = camera.with_size((round(image.width * scale), round(image.height * scale)))
    # Pillow's mode "RGBa" has premultiplied alpha.
    downscaled = image.convert("RGBa").resize(camera.size, PIL.Image.Resampling.BOX)
    pixels: FloatArray = np.asarray(downscaled, np.float32) / 255
    if has_distortion(frame):
        pixels = undistort_pixels(pixels, camera, frame)
    return View(name=path.name, pixels=pixels, camera=camera)


def load_views(photos: Sequence[PosedPhoto], max_size: int) -> LoadedViews:
    """Read photos as undistorted pinhole views.

    If every photo has a mask and the masks outline one object, they become the views' alpha channels.

    Args:
        photos: Existing photo files with their frame entries.
        max_size: Larger photos are downscaled until their longer side has this many pixels.

    Raises:
        InputError: If a file cannot be read, or a photo's aspect ratio differs from its camera's.
    """
    apply_exif_orientation, notes = _detect_exif_convention(photos)
    mask_count = sum(1 for _, frame in photos if frame.get("mask_path"))
    apply_masks = mask_count > 0 and mask_count == len(photos) and _are_object_masks(photos)
    if apply_masks:
        notes.append("the photos' masks are used as the object's outline")
    elif mask_count:
        notes.append("the photos' masks are not used, since they do not outline one object in every photo")

    views = []
    photo_sizes = []
    for path, frame in photos:
        image = read_pillow_image(path)
        if apply_exif_orientation:
            image = ImageOps.exif_transpose(image)
        if apply_masks:
            _set_alpha_from_mask(image, frame["mask_path"])
        views.append(_make_view(path, image, frame, max_size))
        photo_sizes.append(image.size)
    return LoadedViews(views=views, photo_sizes=photo_sizes, notes=notes)
