"""The voxel grid of a scan, and the grouping of the scan's points into blocks of voxels.

A block is a cube with `block_size` voxels along each edge. The voxel with the grid coordinates v lies in the block with
the coordinates `v // block_size`.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gensec_models.base.arrays import FloatArray, IntArray, NumericArray
from gensec_models.base.compiled import njit_cached
from gensec_models.compression.grid_cells import compute_morton_codes, find_unique_keys, pack_cell_key, unpack_cell_keys

BLOCK_SIZES = range(5, 23)
"""The block sizes that a scan header can specify. The dense codec's bundled recipe trains on the same range."""
ORIGIN_STEPS_PER_VOXEL = 64
"""The resolution of a grid's origin."""


@dataclass(frozen=True)
class VoxelGrid:
    """The position and scale of a grid, in the coordinate system of a scan.

    Attributes:
        voxel_size: The edge length of a voxel in the scan's unit. It must be representable as a float32.
        origin_steps: The center of voxel (0, 0, 0), in units of `voxel_size / ORIGIN_STEPS_PER_VOXEL`.
        block_size: The number of voxels along the edge of a block.
        is_voxelized: Whether the scan's points are exactly the centers of voxels of this grid.
    """

    voxel_size: float
    origin_steps: tuple[int, ...]
    block_size: int
    is_voxelized: bool

    @property
    def origin(self) -> FloatArray:
        """The center of voxel (0, 0, 0) in the scan's coordinates, shape (3,)."""
        origin: FloatArray = np.array(self.origin_steps, float) * (self.voxel_size / ORIGIN_STEPS_PER_VOXEL)
        return origin


class VoxelBlocks(NamedTuple):
    """The occupied blocks of a point cloud, with the cloud's points sorted by block.

    Attributes:
        coordinates: The grid coordinates of each block, in blocks, shape (block_count, 3).
        point_offsets: Block b contains the sorted points `point_offsets[b]:point_offsets[b + 1]`.
        voxel_coordinates: Each sorted point's voxel within its block, shape (point_count, 3).
        point_indices: Each sorted point's index in the original cloud, shape (point_count,).
        block_size: The number of voxels along the edge of a block.
    """

    coordinates: IntArray
    point_offsets: IntArray
    voxel_coordinates: IntArray
    point_indices: IntArray
    block_size: int

    def select_blocks(self, block_indices: IntArray) -> "VoxelBlocks":
        """Return the blocks with the given indices, in that order, with their points."""
        point_offsets, selected_points = _gather_point_ranges(self.point_offsets, block_indices)
        return VoxelBlocks(
            coordinates=self.coordinates[block_indices],
            point_offsets=point_offsets,
            voxel_coordinates=self.voxel_coordinates.take(selected_points, 0),
            point_indices=self.point_indices[selected_points],
            block_size=self.block_size,
        )

    def compute_block_means(self, point_values: NumericArray) -> FloatArray:
        """Average a per-point value, such as a color, over each block.

        Args:
            point_values: In the order of the original cloud, shape (point_count, channel_count).

        Returns:
            Shape (block_count, channel_count).
        """
        sums = np.add.reduceat(point_values[self.point_indices], self.point_offsets[:-1], dtype=float)
        block_means: FloatArray = sums / np.diff(self.point_offsets)[:, None]
        return block_means

    def get_block_indices(self) -> IntArray:
        """Return the block index of each sorted point, shape (point_count,)."""
        return np.repeat(np.arange(len(self.coordinates)), np.diff(self.point_offsets))


@njit_cached
def _gather_point_ranges(point_offsets: IntArray, block_indices: IntArray) -> tuple[IntArray, IntArray]:
    """Return the point offsets of the selected blocks, and the index of each of their points before the selection."""
    selected_offsets = np.zeros(len(block_indices) + 1, np.int64)
    selected_offsets[1:] = np.cumsum(point_offsets[block_indices + 1] - point_offsets[block_indices])
    selected_points = np.empty(selected_offsets[-1], np.int64)
    for block in range(len(block_indices)):
        source_offset = point_offsets[block_indices[block]]
        target_offset = selected_offsets[block]
        for index in range(selected_offsets[block + 1] - target_offset):
            selected_points[target_offset + index] = source_offset + index
    return selected_offsets, selected_points


@njit_cached
def quantize_points(
    points: FloatArray, origin: FloatArray, voxel_size: float, block_size: int
) -> tuple[IntArray, IntArray]:
    """Find the block and the voxel that contain each point.

    Args:
        points: Shape (point_count, 3). A coordinate below the grid is clamped to voxel 0.
        origin: The center of voxel (0, 0, 0). The center of voxel v is `origin + v * voxel_size`.
        voxel_size: The edge length of a voxel, in the unit of `points`.
        block_size: The number of voxels along the edge of a block.

    Returns:
        The cell key of each point's block, shape (point_count,); and its voxel in that block, shape (point_count, 3).
    """
    block_keys = np.empty(len(points), np.int64)
    voxel_coordinates = np.empty((len(points), 3), np.uint8)
    block = np.empty(3, np.int64)
    for index in range(len(points)):
        for axis in range(3):
            voxel = max(np.floor((points[index, axis] - origin[axis]) * (1 / voxel_size) + 0.5), 0)
            # This is voxel // block_size without a division. The assignment truncates.
            block[axis] = (voxel + 0.5) * (1 / block_size)
            voxel_coordinates[index, axis] = voxel - block[axis] * block_size
        block_keys[index] = pack_cell_key(block[0], block[1], block[2])
    return block_keys, voxel_coordinates


@njit_cached
def _sort_points_by_block(block_indices: IntArray, block_count: int) -> tuple[IntArray, IntArray]:
    """Sort points by their block indices with a stable counting sort, and return (point_offsets, point_indices)."""
    point_counts = np.zeros(block_count + 1, np.int64)
    for block in block_indices:
        point_counts[block + 1] += 1
    point_offsets = np.cumsum(point_counts)
    next_offsets = point_offsets.copy()
    point_indices = np.empty(len(block_indices), np.int32)
    for index in range(len(block_indices)):
        block = block_indices[index]
        point_indices[next_offsets[block]] = index
        next_offsets[block] += 1
    return point_offsets, point_indices


def partition_into_blocks(points: FloatArray, origin: FloatArray, voxel_size: float, block_size: int) -> VoxelBlocks:
    """Quantize points to voxels, and group them by block.

    Args:
        points: Shape (point_count, 3). No point may lie below `origin`, or 2^AXIS_BITS blocks or more above it.
        origin: The center of voxel (0, 0, 0).
        voxel_size: The edge length of a voxel, in the unit of `points`.
        block_size: The number of voxels along the edge of a block. With 1, each block is one voxel.

    Returns:
        The occupied blocks in Morton order.
    """
    block_keys, voxel_coordinates = quantize_points(points, origin, voxel_size, block_size)
    block_keys, block_indices = find_unique_keys(block_keys)
    block_coordinates = unpack_cell_keys(block_keys)
    morton_order = np.argsort(compute_morton_codes(block_coordinates))
    morton_ranks = np.argsort(morton_order).astype(np.int32)
    point_offsets, point_indices = _sort_points_by_block(morton_ranks[block_indices], len(block_keys))
    return VoxelBlocks(
        coordinates=block_coordinates[morton_order],
        point_offsets=point_offsets,
        voxel_coordinates=voxel_coordinates.take(point_indices, 0),
        point_indices=point_indices,
        block_size=block_size,
    )
