"""Serialization of an image's size and camera, which codecs send beside the pixels.

docs/reference/air-format.md specifies the bits.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.spatial.transform import Rotation

from gensec_models.base.bits import BitReader, BitWriter, zigzag_decode, zigzag_encode
from gensec_models.images.camera import Camera
from gensec_models.images.modality import MAX_IMAGE_PIXELS

_SIZE_GOLOMB_ORDER = 8
_MAX_FLOAT32_COORDINATE = 1e3
"""A position with a larger coordinate is probably georeferenced, and is sent as float64."""
_QUATERNION_BITS = 16
_QUATERNION_STEPS_PER_UNIT = 32767
"""Quantizes a quaternion component from -1 to 1 into `_QUATERNION_BITS` bits."""
_INTRINSICS_STEPS_PER_PIXEL = 32
_INTRINSICS_GOLOMB_ORDERS = (14, 0, 0, 0)
"""For fx, for fy - fx, and for the principal point's x and y offset from the center. The last three are often 0."""
_MAX_SERIALIZED_BYTES = 96
"""Limits how much of a payload `from_bytes` parses."""


def _write_camera(writer: BitWriter, camera: Camera) -> None:
    """Append the camera's position, quantized rotation and quantized intrinsics."""
    needs_float64 = np.abs(camera.position).max() > _MAX_FLOAT32_COORDINATE
    writer.write(int(needs_float64), 1)
    writer.write_bytes(camera.position.astype(">f8" if needs_float64 else ">f4").tobytes())

    for component in Rotation.from_matrix(camera.axes).as_quat():
        writer.write(round((component + 1) * _QUATERNION_STEPS_PER_UNIT), _QUATERNION_BITS)

    focal_x, focal_y = camera.focal
    principal_offset = camera.principal - np.divide(camera.size, 2)
    intrinsics = (focal_x, focal_y - focal_x, *principal_offset)
    for value, order in zip(intrinsics, _INTRINSICS_GOLOMB_ORDERS, strict=True):
        writer.write_golomb(zigzag_encode(round(value * _INTRINSICS_STEPS_PER_PIXEL)), order)


def _read_camera(reader: BitReader, size: tuple[int, int]) -> Camera:
    """Read what `_write_camera` wrote, for an image of `size` (width, height)."""
    position_dtype = np.dtype(">f8" if reader.read(1) else ">f4")
    position = np.frombuffer(reader.read_bytes(3 * position_dtype.itemsize), position_dtype)
    quaternion = [reader.read(_QUATERNION_BITS) / _QUATERNION_STEPS_PER_UNIT - 1 for _ in range(4)]
    quantized_intrinsics = [zigzag_decode(reader.read_golomb(order)) for order in _INTRINSICS_GOLOMB_ORDERS]
    intrinsics = np.array(quantized_intrinsics) / _INTRINSICS_STEPS_PER_PIXEL
    return Camera(
        position=position.astype(float),
        axes=Rotation.from_quat(quaternion).as_matrix(),
        focal=np.cumsum(intrinsics[:2]),
        principal=intrinsics[2:] + np.divide(size, 2),
        size=size,
    )


class ImageGeometry(NamedTuple):
    """What a receiver needs to know about an image besides its pixels.

    Attributes:
        size: Width and height in pixels.
        camera: The camera that took the image, or None. Serialization quantizes it.
    """

    size: tuple[int, int]
    camera: Camera | None

    def write(self, writer: BitWriter) -> None:
        """Append the size, a bit that says whether a camera follows, and the camera."""
        for length in self.size:
            writer.write_golomb(length, _SIZE_GOLOMB_ORDER)
        writer.write(self.camera is not None, 1)
        if self.camera is not None:
            _write_camera(writer, self.camera)

    @classmethod
    def read(cls, reader: BitReader) -> Self:
        """Read what `write` wrote.

        Raises:
            ValueError: If the bits are truncated or describe an invalid size or rotation.
        """
        width = reader.read_golomb(_SIZE_GOLOMB_ORDER)
        height = reader.read_golomb(_SIZE_GOLOMB_ORDER)
        if not 0 < width * height <= MAX_IMAGE_PIXELS:
            raise ValueError(f"image size {width} x {height} is outside the range of 1 to {MAX_IMAGE_PIXELS:,} pixels")
        has_camera = reader.read(1)
        camera = _read_camera(reader, (width, height)) if has_camera else None
        return cls(size=(width, height), camera=camera)

    def to_bytes(self) -> bytes:
        """Serialize the geometry on its own, padded to whole bytes."""
        writer = BitWriter()
        self.write(writer)
        return writer.to_bytes()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Parse the geometry at the start of `content`, ignoring any further bytes.

        Raises:
            ValueError: If `content` does not start with a valid geometry.
        """
        return cls.read(BitReader(content[:_MAX_SERIALIZED_BYTES]))
