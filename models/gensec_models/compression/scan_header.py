"""The header of a coded scan: its voxel grid, and what else a decoder needs to parse the payload.

docs/reference/air-format.md specifies the bit fields.
"""

import struct
from dataclasses import dataclass
from math import floor, isfinite, log2

import numpy as np

from gensec_models.base.arrays import Item, NumericArray
from gensec_models.base.bits import BitReader, BitWriter
from gensec_models.clouds.point_cloud import COLORS_FIELD, INTENSITY_FIELD
from gensec_models.clouds.scan import as_scan
from gensec_models.compression.grid_cells import AXIS_BITS
from gensec_models.compression.voxel_grid import BLOCK_SIZES, VoxelGrid

_VERSION = 1
_ATTRIBUTE_NAMES = (None, COLORS_FIELD, INTENSITY_FIELD)
"""Indexed by the header's attribute field."""

_BLOCK_SIZE_BITS = 5
_OCTREE_DEPTH_BITS = 5
_SNR_BITS = 7
_POINT_COUNT_BITS = 10
_ATTRIBUTE_BITS = 2
_ORIGIN_GOLOMB_ORDER = 3

_SNR_STEPS_PER_DB = 2
_SNR_OFFSET_STEPS = 20
"""Makes the SNR field nonnegative down to -10 dB."""
_POINT_COUNT_STEPS_PER_OCTAVE = 32
_MAX_POINT_COUNT = 2**27
"""Bounds the memory that a corrupt header can make a decoder allocate."""


def _write_float(writer: BitWriter, value: float) -> None:
    """Write a set flag if `value` is 1, or else a cleared flag and a big-endian float32."""
    writer.write(int(value == 1), 1)
    if value != 1:
        writer.write_bytes(struct.pack(">f", value))


def _read_float(reader: BitReader) -> float:
    """Read a value that `_write_float` wrote."""
    if reader.read(1):
        return 1.0
    return float(struct.unpack(">f", reader.read_bytes(4))[0])


@dataclass(frozen=True)
class ScanHeader:
    """The side information of a coded scan.

    Attributes:
        grid: The voxel grid on which the geometry is coded.
        octree_depth: The number of levels of the occupancy octree.
        snr_db: The SNR that the encoder assumed. It is transmitted in steps of 0.5 dB.
        point_count: The number of points in the source. It is rounded down to a logarithmic scale for transmission.
        attribute_name: `colours`, `intensity` or None.
        intensity_range: The intensities that the gray levels 0 and 255 stand for. Empty for other attributes.
    """

    grid: VoxelGrid
    octree_depth: int
    snr_db: float
    point_count: float
    attribute_name: str | None = None
    intensity_range: tuple[float, ...] = ()

    def build_scan(self, grid_points: NumericArray, colors: NumericArray | None) -> Item:
        """Convert decoded points and colors to a scan with the source's coordinates and attribute.

        Args:
            grid_points: Coordinates on `grid`, in voxels, shape (point_count, 3).
            colors: RGB values from 0 to 255, shape (point_count, 3), or None for a scan without an attribute. If the
                attribute is intensity, the green channel is its gray level.

        Returns:
            The scan's structured array.
        """
        points = np.asarray(self.grid.origin + self.grid.voxel_size * grid_points, dtype=float)
        if colors is not None and self.intensity_range:
            return as_scan(points, intensity=np.interp(colors[:, 1].astype(float), (0, 255), self.intensity_range))
        return as_scan(points, colors)

    def to_bytes(self) -> bytes:
        """Serialize the header."""
        writer = BitWriter()
        writer.write_golomb(_VERSION - 1)
        writer.write(self.grid.block_size - BLOCK_SIZES[0], _BLOCK_SIZE_BITS)
        writer.write(self.octree_depth, _OCTREE_DEPTH_BITS)
        writer.write(round(_SNR_STEPS_PER_DB * self.snr_db) + _SNR_OFFSET_STEPS, _SNR_BITS)
        writer.write(floor(_POINT_COUNT_STEPS_PER_OCTAVE * log2(self.point_count)), _POINT_COUNT_BITS)
        writer.write(self.grid.is_voxelized, 1)
        writer.write(_ATTRIBUTE_NAMES.index(self.attribute_name), _ATTRIBUTE_BITS)
        _write_float(writer, self.grid.voxel_size)
        for intensity in self.intensity_range:
            _write_float(writer, intensity)
        writer.write_signed(self.grid.origin_steps, _ORIGIN_GOLOMB_ORDER)
        return writer.to_bytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> "ScanHeader":
        """Parse the header at the start of `data`.

        Raises:
            ValueError: If `data` is truncated, has another version, or has a field that is out of range.
        """
        reader = BitReader(data)
        version = reader.read_golomb() + 1
        if version != _VERSION:
            raise ValueError(f"scan header has version={version}, but only version {_VERSION} is supported")
        block_size = BLOCK_SIZES[0] + reader.read(_BLOCK_SIZE_BITS)
        octree_depth = reader.read(_OCTREE_DEPTH_BITS)
        snr_db = (reader.read(_SNR_BITS) - _SNR_OFFSET_STEPS) / _SNR_STEPS_PER_DB
        point_count = 2 ** (reader.read(_POINT_COUNT_BITS) / _POINT_COUNT_STEPS_PER_OCTAVE)
        is_voxelized = bool(reader.read(1))
        attribute_index = reader.read(_ATTRIBUTE_BITS)
        if attribute_index >= len(_ATTRIBUTE_NAMES):
            raise ValueError(f"scan header has attribute_index={attribute_index}, which is not defined")
        attribute_name = _ATTRIBUTE_NAMES[attribute_index]
        voxel_size = _read_float(reader)
        intensity_range = (_read_float(reader), _read_float(reader)) if attribute_name == INTENSITY_FIELD else ()
        origin_steps = reader.read_signed(3, _ORIGIN_GOLOMB_ORDER)
        header = cls(
            grid=VoxelGrid(
                voxel_size=voxel_size, origin_steps=origin_steps, block_size=block_size, is_voxelized=is_voxelized
            ),
            octree_depth=octree_depth,
            snr_db=snr_db,
            point_count=point_count,
            attribute_name=attribute_name,
            intensity_range=intensity_range,
        )
        header._validate_ranges()
        return header

    def _validate_ranges(self) -> None:
        """Raise ValueError if a field has a value that no encoder writes."""
        if self.grid.block_size not in BLOCK_SIZES:
            raise ValueError(
                f"scan header has block_size={self.grid.block_size}, above the maximum of {BLOCK_SIZES[-1]}"
            )
        if self.octree_depth > AXIS_BITS:
            raise ValueError(f"scan header has octree_depth={self.octree_depth}, above the maximum of {AXIS_BITS}")
        if self.point_count > _MAX_POINT_COUNT:
            raise ValueError(
                f"scan header has point_count={self.point_count:.0f}, above the maximum of {_MAX_POINT_COUNT}"
            )
        if not (self.grid.voxel_size > 0 and isfinite(self.grid.voxel_size)):
            raise ValueError(f"scan header has voxel_size={self.grid.voxel_size}, which is not positive and finite")
        if not all(map(isfinite, self.intensity_range)):
            raise ValueError(f"scan header has intensity_range={self.intensity_range}, which is not finite")
