"""JPEG, WebP and AVIF as digital baselines for images."""

import zlib
from bisect import bisect_right
from dataclasses import replace
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import PIL.features
import PIL.Image

from gensec_models.base.arrays import Item
from gensec_models.base.errors import InputError
from gensec_models.base.modality import Modality
from gensec_models.baselines.options import validate_choice
from gensec_models.codecs.byte_codec import ByteCodec, cache_compression
from gensec_models.codecs.interface import DoesNotFit
from gensec_models.images.files import convert_pillow_to_pixels, convert_pixels_to_pillow
from gensec_models.images.geometry import ImageGeometry
from gensec_models.images.image import Image, composite_on_white
from gensec_models.images.modality import MAX_IMAGE_PIXELS, Pictures

_FORMAT_LABELS = {"jpeg": "JPEG", "webp": "WebP", "avif": "AVIF"}
_SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    "jpeg": {"optimize": True},
    "webp": {"method": 6, "alpha_quality": 30},
    "avif": {"subsampling": "4:4:4", "advanced": {"tune": "psnr"}, "max_threads": 1},
}
_QUALITIES = range(101)
_DOWNSCALING_FACTORS = 0.8 ** np.arange(24)
# The search over image sizes ends after this many that bring no improvement, or when the error has grown by this ratio.
_MAX_WORSE_SIZES = 2
_MAX_ERROR_RATIO = 1.25
_FILE_HEADER_LENGTHS = (24, 32, 128, 192, 256, 320, 448, 640)
"""The choices for how many of a file's first bytes are deflated."""
_RAW_DEFLATE_WBITS = -15
# The automatic rate, which is about the image codec's.
_SYMBOLS_PER_PIXEL = 0.3
_MIN_AUTOMATIC_RATE = 1024


@cache
def _get_deflate_dictionary() -> bytes:
    """Return the headers of small files of each format. Both ends know them, so a header costs only what differs."""
    return Path(__file__).with_name("containers.bin").read_bytes()


def _deflate_file_header(content: bytes) -> bytes:
    """Deflate the start of an image file with the shared dictionary, over the length that gives the fewest bytes."""

    def deflate_prefix(length: int) -> bytes:
        compressor = zlib.compressobj(
            zlib.Z_BEST_COMPRESSION, wbits=_RAW_DEFLATE_WBITS, zdict=_get_deflate_dictionary()
        )
        return compressor.compress(content[:length]) + compressor.flush() + content[length:]

    return min(map(deflate_prefix, _FILE_HEADER_LENGTHS), key=len)


def _inflate_file_header(content: bytes) -> bytes:
    """Undo `_deflate_file_header`."""
    decompressor = zlib.decompressobj(_RAW_DEFLATE_WBITS, _get_deflate_dictionary())
    return decompressor.decompress(content, _FILE_HEADER_LENGTHS[-1] + 1) + decompressor.unused_data


def _list_downscaled_sizes(width: int, height: int) -> list[tuple[int, int]]:
    """Return the distinct sizes at which to try coding an image, from its own size down."""
    sizes = ((int(np.ceil(factor * width)), int(np.ceil(factor * height))) for factor in _DOWNSCALING_FACTORS)
    return list(dict.fromkeys(sizes))


class ImageFileCodec(ByteCodec):
    """Sends an image and its camera as a standard file, at the size and quality with the best PSNR that fit.

    Args:
        source: `jpeg`, `webp` or `avif`.
        alpha: Whether alpha is sent. If not, and always with JPEG, the image is composited on white.
        margin_db: See `ByteCodec`.
        fixed_snr_db: See `ByteCodec`.
    """

    modality: Modality = Pictures()
    capabilities = replace(ByteCodec.capabilities, mutates_input=False)

    def __init__(
        self,
        source: str = "webp",
        alpha: bool = True,
        margin_db: float | None = None,
        fixed_snr_db: float | None = None,
    ) -> None:
        super().__init__(margin_db, fixed_snr_db)
        self.name = validate_choice("source", source, _FORMAT_LABELS)
        self._format_label = _FORMAT_LABELS[source]
        self._sends_alpha = alpha and source != "jpeg"
        if not PIL.features.check("jpg" if source == "jpeg" else source):
            raise InputError(f"source={source}: this build of Pillow has no {self._format_label}; install PyPI's build")

    def describe(self) -> dict[str, str]:
        """Return a label that names the file format and the channel code."""
        return {"label": self.label_for(self._format_label)}

    def rate_for(self, item: Item, snr_db: float) -> int:
        """Return about the image codec's automatic rate for this image."""
        width, height = Image.from_array(item).size
        return int(np.clip(_SYMBOLS_PER_PIXEL * (width * height), _MIN_AUTOMATIC_RATE, self.rates[-1]))

    def _encode_at_best_quality(self, photo: PIL.Image.Image, max_bytes: int) -> bytes | None:
        """Return the file of the highest quality setting that fits in `max_bytes`, or None if none does."""

        @cache
        def encode_file(quality: int) -> bytes:
            buffer = BytesIO()
            photo.save(buffer, self._format_label, quality=quality, **_SAVE_OPTIONS[self.name])
            return _deflate_file_header(buffer.getvalue())

        if len(encode_file(0)) > max_bytes:
            return None
        best_quality = bisect_right(_QUALITIES, max_bytes, key=lambda quality: len(encode_file(quality))) - 1
        return encode_file(best_quality) if best_quality >= 0 else None

    @cache_compression
    def compress(self, item: Item, most_bytes: int) -> bytes:
        """Return the image's size and camera, followed by the file with the lowest squared error on white."""
        image = Image.from_array(item)
        framing_bytes = ImageGeometry(image.size, image.camera).to_bytes()
        reference_rgb = composite_on_white(image.pixels)
        if self._sends_alpha and image.pixels[..., 3].min() < 1:
            photo = convert_pixels_to_pillow(image.pixels)
        else:
            photo = PIL.Image.fromarray(np.rint(255 * reference_rgb).astype(np.uint8))

        best_content = None
        best_error = np.inf
        worse_size_count = 0
        for size in _list_downscaled_sizes(*photo.size):
            resized_photo = photo.resize(size, PIL.Image.Resampling.LANCZOS)
            file_content = self._encode_at_best_quality(resized_photo, most_bytes - len(framing_bytes))
            if file_content is None:
                continue
            decoded = self.decompress(framing_bytes + file_content)
            if decoded is None:
                continue
            error = float(np.mean((composite_on_white(Image.from_array(decoded).pixels) - reference_rgb) ** 2))
            if error < best_error:
                best_content = framing_bytes + file_content
                best_error = error
                worse_size_count = 0
                continue
            worse_size_count += 1
            if worse_size_count == _MAX_WORSE_SIZES or error > _MAX_ERROR_RATIO * best_error:
                break
        if best_content is None:
            raise DoesNotFit(f"the smallest {self._format_label} file needs more bytes")
        return best_content

    def decompress(self, content: bytes) -> Item | None:
        """Decode the file, and scale it back to the image's size. Return None if the bytes are invalid."""
        try:
            framing = ImageGeometry.from_bytes(content)
            file_content = _inflate_file_header(content[len(framing.to_bytes()) :])
            with PIL.Image.open(BytesIO(file_content), formats=[self._format_label.upper()]) as photo:
                if photo.width * photo.height > MAX_IMAGE_PIXELS:
                    return None
                resized_photo = photo.convert("RGBA").resize(framing.size, PIL.Image.Resampling.LANCZOS)
        except (ValueError, OSError, SyntaxError, RuntimeError, zlib.error, PIL.Image.DecompressionBombError):
            return None
        return Image(convert_pillow_to_pixels(resized_photo), framing.camera).to_array()
