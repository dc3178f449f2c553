"""An object's position and size, quantized for the frame header."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gensec_models.base.arrays import FloatArray
from gensec_models.base.bits import BitReader, BitWriter, zigzag_decode, zigzag_encode

STEPS_PER_OCTAVE = 32
"""The resolution of the size: quantization steps per doubling of the RMS radius."""
STEPS_PER_RADIUS = 64
"""The resolution of the position: quantization steps per RMS radius."""
_SIZE_GOLOMB_ORDER = 6
"""The order of the exponential Golomb code of `size_step` in the header."""
_CENTER_GOLOMB_ORDER = 2
"""The order of the code of `centre_steps` in the header."""
_MAX_SIZE_STEP = 512 * STEPS_PER_OCTAVE
"""The square of a radius above 2^512 would overflow float64."""


@dataclass(frozen=True)
class Pose:
    """The quantized center and RMS radius of a cloud. It includes no rotation.

    The sender normalizes the cloud with the quantized values, so quantization adds no error to the restored cloud.

    Attributes:
        size_step: The RMS radius is `2^(size_step / 32)`.
        centre_steps: The center's x, y and z, in units of 1/64 of that radius.
    """

    size_step: int
    centre_steps: tuple[int, ...]

    @classmethod
    def of(cls, points: FloatArray) -> Self:
        """Measure and quantize the pose of a cloud.

        Args:
            points: Shape (point_count, 3), float64. They must not all be equal.
        """
        mean_squared_radius = points.var(axis=0).sum()
        size_step = round(STEPS_PER_OCTAVE * np.log2(mean_squared_radius) / 2)
        center_step_length = 2 ** (size_step / STEPS_PER_OCTAVE) / STEPS_PER_RADIUS
        center_steps = tuple(round(coordinate / center_step_length) for coordinate in points.mean(axis=0))
        return cls(size_step=size_step, centre_steps=center_steps)

    @property
    def radius(self) -> float:
        """The quantized RMS radius, in the source's unit of length."""
        return float(2 ** (self.size_step / STEPS_PER_OCTAVE))

    @property
    def center(self) -> FloatArray:
        """The quantized center in the source's coordinates, shape (3,)."""
        center: FloatArray = np.array(self.centre_steps, float) * (self.radius / STEPS_PER_RADIUS)
        return center

    def normalise(self, points: FloatArray) -> FloatArray:
        """Convert points (point_count, 3) from the source's coordinates to a codec's: float32, mean 0, RMS radius 1."""
        return ((points - self.center) / self.radius).astype(np.float32)

    def restore(self, points: FloatArray) -> FloatArray:
        """Convert normalized points (point_count, 3) back to the source's coordinates, in float64."""
        restored_points: FloatArray = points.astype(float) * self.radius + self.center
        return restored_points

    def to_bytes(self) -> bytes:
        """Serialize the pose for the frame header, with variable-length codes."""
        writer = BitWriter()
        writer.write_golomb(zigzag_encode(self.size_step), _SIZE_GOLOMB_ORDER)
        writer.write_signed(self.centre_steps, _CENTER_GOLOMB_ORDER)
        return writer.to_bytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Parse the pose at the start of `data`. Any bytes after it are ignored.

        Raises:
            ValueError: `data` does not start with a valid pose.
        """
        reader = BitReader(data)
        size_step = zigzag_decode(reader.read_golomb(_SIZE_GOLOMB_ORDER))
        if abs(size_step) > _MAX_SIZE_STEP:
            raise ValueError(f"invalid pose: size_step={size_step} is outside -{_MAX_SIZE_STEP} to {_MAX_SIZE_STEP}")
        return cls(size_step=size_step, centre_steps=reader.read_signed(3, _CENTER_GOLOMB_ORDER))
