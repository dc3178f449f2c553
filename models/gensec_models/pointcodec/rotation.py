"""The rotation that the transmitter applies to an object before encoding, quantized for the frame header."""

from dataclasses import dataclass
from itertools import permutations, product
from typing import Self

import numpy as np

from gensec_models.base.arrays import FloatArray
from gensec_models.base.bits import BitReader, BitWriter, zigzag_decode, zigzag_encode

AXIS_PERMUTATIONS = np.array(
    [np.eye(3)[:, axes] * signs for axes in permutations(range(3)) for signs in product((1, -1), repeat=3)]
)
"""The 48 signed permutation matrices: 6 orders of the axes, each with 8 mirrorings. The first is the identity."""

_QUATERNION_W = 150
"""The real part of the unnormalized quaternion. Its other parts are integers, so this sets the angular resolution."""

# The bit fields of the serialized form: a prefix of zeros, the axis permutation, and three quaternion components.
_PREFIX_BITS = 5
_PERMUTATION_BITS = 6
_COMPONENT_BITS = 7
_MAX_BYTE_COUNT = 4


@dataclass(frozen=True)
class QuantizedRotation:
    """A small rotation followed by a signed permutation of the axes, which may include a reflection.

    The transmitter applies the quantized value, so inverting it at the receiver adds no error. The default is the
    identity.

    Attributes:
        axis_permutation: Index into `AXIS_PERMUTATIONS`.
        quaternion_xyz: The small rotation is that of the quaternion (150, x, y, z), normalized.
    """

    axis_permutation: int = 0
    quaternion_xyz: tuple[int, ...] = (0, 0, 0)

    @classmethod
    def from_axes(cls, axes: FloatArray) -> Self:
        """Return the smallest rotation that aligns three orthonormal axes with the coordinate axes, in any order.

        Args:
            axes: One axis in each column, shape (3, 3).
        """
        traces = np.einsum("ij,kji->k", axes, AXIS_PERMUTATIONS)
        smallest_rotation = axes @ AXIS_PERMUTATIONS[traces.argmax()]
        # The quaternion's (x, y, z) / w, from the antisymmetric part of the rotation matrix.
        antisymmetric_part = (smallest_rotation.T - smallest_rotation)[(1, 2, 0), (2, 0, 1)]
        gibbs_vector = antisymmetric_part / (1 + np.trace(smallest_rotation))
        return cls(quaternion_xyz=tuple(round(_QUATERNION_W * component) for component in gibbs_vector))

    @property
    def matrix(self) -> FloatArray:
        """The orthogonal matrix, shape (3, 3). The rotated points are `points @ matrix`."""
        gibbs_vector = np.array(self.quaternion_xyz) / _QUATERNION_W
        x, y, z = gibbs_vector
        cross_matrix = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
        rotation = np.eye(3) + 2 * (cross_matrix + cross_matrix @ cross_matrix) / (1 + gibbs_vector @ gibbs_vector)
        matrix: FloatArray = (rotation @ AXIS_PERMUTATIONS[self.axis_permutation]).astype(np.float32)
        return matrix

    def to_bytes(self) -> bytes:
        """Serialize to at most 4 bytes, omitting trailing zero bytes. The identity is therefore empty.

        The first five bits are zero, which distinguishes the bytes from those of a tile index.
        """
        writer = BitWriter()
        writer.write(self.axis_permutation, _PREFIX_BITS + _PERMUTATION_BITS)
        for component in self.quaternion_xyz:
            writer.write(zigzag_encode(component), _COMPONENT_BITS)
        return writer.to_bytes().rstrip(b"\0")

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Parse the result of `to_bytes`.

        Raises:
            ValueError: If `data` is not a serialized rotation.
        """
        reader = BitReader(data.ljust(_MAX_BYTE_COUNT, b"\0"))
        axis_permutation = reader.read(_PREFIX_BITS + _PERMUTATION_BITS)
        if len(data) > _MAX_BYTE_COUNT or axis_permutation >= len(AXIS_PERMUTATIONS):
            raise ValueError(f"the side information 0x{data.hex()} is not a serialized rotation")
        quaternion_xyz = tuple(zigzag_decode(reader.read(_COMPONENT_BITS)) for _ in range(3))
        return cls(axis_permutation=axis_permutation, quaternion_xyz=quaternion_xyz)
