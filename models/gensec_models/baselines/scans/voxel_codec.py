"""The base class of the digital codecs of scans, whose bytes are a scan header followed by coded voxels."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np

from gensec_models.base.arrays import Item, NumericArray
from gensec_models.clouds.point_cloud import PointCloud
from gensec_models.codecs.byte_codec import ByteCodec
from gensec_models.compression.color_transform import compute_intensity_range
from gensec_models.compression.grid_cells import AXIS_BITS
from gensec_models.compression.scan_header import ScanHeader
from gensec_models.compression.scan_statistics import ScanStatistics
from gensec_models.compression.voxel_grid import BLOCK_SIZES, VoxelGrid
from gensec_models.dense.scan_codec import ScanCodec

MAX_VOXELS_PER_AXIS = 2**AXIS_BITS - 4
"""What a voxel key can hold, less a margin for rounding at both ends."""
_MAX_SCAN_HEADER_BYTES = 64
_FINEST_VOXEL_TO_SPACING_RATIO = 0.25


def get_finest_useful_voxel_size(statistics: ScanStatistics) -> float:
    """Return a voxelized scan's own voxel size, or else a quarter of the spacing of its points."""
    return statistics.voxel_size * (1 if statistics.is_voxelized else _FINEST_VOXEL_TO_SPACING_RATIO)


def make_grid(statistics: ScanStatistics, voxel_size: float) -> VoxelGrid:
    """Return a grid with voxels of `voxel_size`, in the scan's unit, that covers the scan."""
    return statistics.create_grid(voxel_size, BLOCK_SIZES[0], voxel_size <= statistics.voxel_size)


def encode_scan_header(scan: Item, grid: VoxelGrid, octree_depth: int = 0, voxel_count: int = 1) -> bytes:
    """Return the scan header: the grid, the kind of attribute and any intensity range, and the octree's size."""
    attribute_name = PointCloud.from_array(scan).attribute_name
    return ScanHeader(grid, octree_depth, 0, voxel_count, attribute_name, compute_intensity_range(scan)).to_bytes()


def convert_attribute_to_rgb(scan: Item) -> NumericArray | None:
    """Return a scan's colors, or its intensity as gray, from 0 to 255 with shape (point_count, 3); or None."""
    cloud = PointCloud.from_array(scan)
    if cloud.intensity is None:
        return cloud.colors
    gray_levels = np.interp(cloud.intensity, compute_intensity_range(scan), (0, 255))
    return np.repeat(gray_levels[:, None], 3, 1)


class VoxelCodec(ScanCodec, ByteCodec):
    """A digital codec of scans. A subclass implements `compress` and `decode_voxels`.

    Args:
        attributes: Whether colors or intensity are sent.
        margin_db: See `ByteCodec`.
        fixed_snr_db: See `ByteCodec`.
        attribute_share: See `ScanCodec`.
    """

    capabilities = replace(ByteCodec.capabilities, mutates_input=False, accepts_shared_scans=True)

    def __init__(
        self,
        attributes: bool = True,
        margin_db: float | None = None,
        fixed_snr_db: float | None = None,
        attribute_share: float | None = None,
    ) -> None:
        ScanCodec.__init__(self, attributes, attribute_share)
        ByteCodec.__init__(self, margin_db, fixed_snr_db)

    @abstractmethod
    def decode_voxels(self, header: ScanHeader, content: bytes) -> tuple[NumericArray, NumericArray | None]:
        """Decode the bytes that follow the scan header.

        Returns:
            Coordinates in voxels on the header's grid, and RGB values from 0 to 255 or None. Both have the shape
            (point_count, 3).

        Raises:
            ValueError: The bytes are invalid.
        """

    def decompress(self, content: bytes) -> Item | None:
        """Decode the header and the voxels to a scan in the source's coordinates, or None if they are invalid."""
        try:
            header = ScanHeader.from_bytes(content[:_MAX_SCAN_HEADER_BYTES])
            coordinates, colors = self.decode_voxels(header, content[len(header.to_bytes()) :])
            return header.build_scan(coordinates, colors)
        except ValueError:
            return None
