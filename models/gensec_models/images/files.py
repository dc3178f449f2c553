"""Reading and writing image files. A PNG file can also store its camera, as JSON in a text chunk."""

import json
from pathlib import Path

import numpy as np
import PIL.Image
from PIL.PngImagePlugin import PngInfo

from gensec_models.base.arrays import FloatArray
from gensec_models.base.atomic import open_atomic
from gensec_models.base.errors import reraise_as_input_error
from gensec_models.images.camera import Camera

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff")

_CAMERA_CHUNK_KEY = "gensec_camera"
_CAMERA_FORMAT_VERSION = 1
_CAMERA_FIELD_SHAPES = {"position": (3,), "axes": (3, 3), "focal": (2,), "principal": (2,)}
_MAX_UINT16 = 65535
_COMMON_WHITE_LEVELS = (1, 255, _MAX_UINT16)
"""Candidates for the value of white in float and 32-bit integer images, whose files do not state it."""
_MIN_ALPHA_DIVISOR = 1e-6
"""Avoids a division by zero for fully transparent pixels."""


def _convert_to_8_bit_gray(image: PIL.Image.Image) -> PIL.Image.Image:
    """Rescale a grayscale image of high bit depth, which Pillow's own conversion would clip to white."""
    values = np.asarray(image, float)
    if ";16" in image.mode:
        white_level = float(_MAX_UINT16)
    else:
        max_value = np.nanmax(values)
        white_level = next((level for level in _COMMON_WHITE_LEVELS if max_value <= level), max_value)
    brightness = np.nan_to_num(values / white_level).clip(0, 1)
    gray_image = PIL.Image.fromarray(np.rint(brightness * 255).astype(np.uint8))
    gray_image.info = image.info
    return gray_image


def read_pillow_image(path: Path) -> PIL.Image.Image:
    """Read an image file as an 8-bit RGBA Pillow image, without applying its EXIF orientation.

    Raises:
        InputError: If the file is missing, corrupt, or not an image.
    """
    error_types = (OSError, ValueError, PIL.Image.DecompressionBombError)
    with reraise_as_input_error(f"{path}: cannot be read as an image:", *error_types), PIL.Image.open(path) as image:
        has_high_bit_depth = image.mode.startswith(("I", "F"))
        if has_high_bit_depth:
            return _convert_to_8_bit_gray(image).convert("RGBA")
        return image.convert("RGBA")


def convert_pillow_to_pixels(image: PIL.Image.Image) -> FloatArray:
    """Convert an RGBA Pillow image to float32 pixels (height, width, 4) from 0 to 1, with premultiplied alpha."""
    rgba = np.asarray(image, np.float32) / 255
    return np.dstack([rgba[..., :3] * rgba[..., 3:], rgba[..., 3]])


def convert_pixels_to_pillow(pixels: FloatArray) -> PIL.Image.Image:
    """Convert premultiplied pixels (height, width, 4) to an 8-bit RGBA Pillow image with straight alpha."""
    rgb = pixels[..., :3] / np.maximum(pixels[..., 3:], _MIN_ALPHA_DIVISOR)
    rgba = np.dstack([rgb, pixels[..., 3]])
    return PIL.Image.fromarray(np.rint(255 * rgba.clip(0, 1)).astype(np.uint8))


def write_png(path: Path, pixels: FloatArray, camera: Camera | None = None) -> None:
    """Write an RGBA PNG file atomically.

    Args:
        path: The output file.
        pixels: Values from 0 to 1 with premultiplied alpha, shape (height, width, 4).
        camera: If given, it is stored in a text chunk that `parse_png_camera` reads.
    """
    text_chunks = PngInfo()
    if camera is not None:
        fields = {name: getattr(camera, name).tolist() for name in _CAMERA_FIELD_SHAPES}
        text_chunks.add_text(_CAMERA_CHUNK_KEY, json.dumps({"format_version": _CAMERA_FORMAT_VERSION, **fields}))
    with open_atomic(path) as file:
        convert_pixels_to_pillow(pixels).save(file, "PNG", pnginfo=text_chunks)


def parse_png_camera(image: PIL.Image.Image, path: Path) -> Camera | None:
    """Return the camera that `write_png` stored in an image file, or None if the file has none.

    Args:
        image: The result of `read_pillow_image`.
        path: The image's file, for the error message.

    Raises:
        InputError: If the camera's text chunk is malformed or has an unsupported version.
    """
    if _CAMERA_CHUNK_KEY not in image.info:
        return None
    with reraise_as_input_error(f"{path}: invalid camera metadata:", ValueError, KeyError, TypeError):
        fields = json.loads(image.info[_CAMERA_CHUNK_KEY])
        version = fields["format_version"]
        if version != _CAMERA_FORMAT_VERSION:
            raise ValueError(f"format_version={version} is not supported; expected {_CAMERA_FORMAT_VERSION}")
        arrays = {
            name: np.asarray_chkfinite(fields[name], float).reshape(shape)
            for name, shape in _CAMERA_FIELD_SHAPES.items()
        }
    return Camera(**arrays, size=image.size)
