"""The modality of images."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import ImageOps

from gensec_models.base.arrays import Item
from gensec_models.base.errors import InputError
from gensec_models.base.metric import Metric, Scores
from gensec_models.base.modality import ItemSize, Modality
from gensec_models.images.files import (
    IMAGE_SUFFIXES,
    convert_pillow_to_pixels,
    parse_png_camera,
    read_pillow_image,
    write_png,
)
from gensec_models.images.image import Image
from gensec_models.images.metrics import compute_ms_ssim, compute_psnr_and_ssim

MAX_IMAGE_PIXELS = 2048 * 2048
MIN_IMAGE_SIDE = 16

IMAGE_METRICS: Mapping[str, Metric] = {
    "psnr_db": Metric("PSNR", "dB", ".2f", higher_is_better=True),
    "ssim": Metric("SSIM", pattern=".3f", higher_is_better=True),
    "ms_ssim": Metric("MS-SSIM", pattern=".3f", higher_is_better=True),
}


class Pictures(Modality):
    """Images as the structured arrays of `Image.to_array`: RGBA `pixels`, and optionally the camera's fields."""

    suffixes = IMAGE_SUFFIXES
    known_metrics = IMAGE_METRICS

    def load(self, path: Path) -> Item:
        """Read an image file upright, with the camera that `save` may have stored in it."""
        photo = read_pillow_image(path)
        if photo.width * photo.height > MAX_IMAGE_PIXELS or min(photo.size) < MIN_IMAGE_SIDE:
            raise InputError(
                f"{path}: is {photo.width} x {photo.height} pixels; resize it to at least {MIN_IMAGE_SIDE} "
                f"on each side and at most {MAX_IMAGE_PIXELS:,} pixels"
            )
        return Image(convert_pillow_to_pixels(ImageOps.exif_transpose(photo)), parse_png_camera(photo, path)).to_array()

    def save(self, item: Item, path: Path) -> None:
        """Write an image as a PNG file, with its camera in the metadata."""
        image = Image.from_array(item)
        write_png(path, image.pixels, image.camera)

    def metrics(self, sent: Item, received: Item) -> Scores:
        """Return PSNR and SSIM, and MS-SSIM if the image is large enough for its five scales."""
        reference = Image.from_array(sent).pixels
        reconstruction = Image.from_array(received).pixels
        scores: Scores = dict(compute_psnr_and_ssim(reference, reconstruction))
        ms_ssim = compute_ms_ssim(reference, reconstruction)
        if ms_ssim is not None:
            scores["ms_ssim"] = ms_ssim
        return scores

    def make_outage_placeholder(self, sent: Item) -> Item:
        """Return an image of the sent one's mean color, which is how the DeepJSCC papers score a failed frame."""
        pixels = Image.from_array(sent).pixels
        return Image(np.broadcast_to(pixels.mean((0, 1)), pixels.shape)).to_array()

    def get_item_size(self, item: Item) -> ItemSize:
        """Count the pixels and their RGB values."""
        width, height = Image.from_array(item).size
        return ItemSize(element_count=width * height, value_count=3 * width * height, element_name="pixel")
