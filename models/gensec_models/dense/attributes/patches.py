"""Projects the colors of points onto patches, and samples patches to color points.

Space is divided into cubic cells of 1 x 1 x 1 or 2 x 2 x 2 blocks. Each occupied cell is projected along one coordinate
axis onto a square image with one pixel for each voxel. A patch is the image of one cell, or of several cells that are
consecutive along their common projection axis. For the axis a, an image's rows run along the axis (a + 1) % 3 and its
columns along (a + 2) % 3, which the code indexes as `a - 2` and `a - 1`.

The layout of the patches depends only on the octree and on FEC-coded bits. So the encoder and the decoder have the same
layout, however noisy the decoded points are.

While projecting, an image is stored as pixel sums with four planes: each pixel's number of points, and the sums of
those points' three channels.
"""

from typing import NamedTuple

import numpy as np

from gensec_models.base.arrays import BoolArray, FloatArray, IntArray
from gensec_models.base.compiled import njit_cached
from gensec_models.compression.arithmetic_coder import code_adaptive_bit
from gensec_models.compression.grid_cells import (
    CENTER_NEIGHBOR,
    NEIGHBOR_OFFSETS,
    find_neighbor_indices,
    pack_cell_keys,
    unpack_cell_keys,
)

_PREDECESSOR_NEIGHBORS = CENTER_NEIGHBOR - np.array([9, 3, 1])
"""For each axis, the index in NEIGHBOR_OFFSETS of the neighbor one step in the negative direction."""
_CENTER_VARIANCE_WEIGHT = 4
"""The extra weight of a cell's variances, when they are summed with its neighbors' to predict its axis."""

# What the encoder considers each choice to save, in real symbols.
_PREDICTED_AXIS_SAVING = 3
_FULL_COVERAGE_SAVING = 3
"""For an image in which every pixel has a point, and proportionally less for other images."""
_MERGE_SAVING = 4
"""For one patch fewer."""

# The contexts of the layout's arithmetic code. Contexts 0 and 1 are for the flag that the axis was mispredicted.
_ALTERNATIVE_AXIS_CONTEXT = 2
_MERGE_CONTEXT = 3
_CONTEXT_COUNT = 4
_INITIAL_CONTEXT_COUNT = 2


class ProjectionCells(NamedTuple):
    """The occupied cells of a slice, in lexicographic order.

    Attributes:
        coordinates: Each cell's grid coordinates, in cells, shape (cell_count, 3).
        neighbor_indices: The index of each of a cell's 27 neighbors, or -1, shape (cell_count, 27).
        block_cell_indices: The cell that contains each block, shape (block_count,).
        block_offsets: Each block's offset within its cell, in voxels, shape (block_count, 3).
        patch_size: The number of voxels along the edge of a cell, and of pixels along the edge of a patch.
        blocks_per_edge: The number of blocks along the edge of a cell, 1 or 2.
    """

    coordinates: IntArray
    neighbor_indices: IntArray
    block_cell_indices: IntArray
    block_offsets: IntArray
    patch_size: int
    blocks_per_edge: int


class PatchLayout(NamedTuple):
    """The assignment of cells to patches.

    Attributes:
        cells: The occupied cells.
        axes: Each cell's projection axis, 0, 1 or 2, shape (cell_count,).
        patch_indices: Each cell's patch, shape (cell_count,).
        first_cell_indices: Each patch's first cell, shape (patch_count,).
    """

    cells: ProjectionCells
    axes: IntArray
    patch_indices: IntArray
    first_cell_indices: IntArray


def group_blocks_into_cells(block_coordinates: IntArray, block_size: int, blocks_per_edge: int) -> ProjectionCells:
    """Find the cells of `blocks_per_edge`^3 blocks that contain the blocks with these coordinates."""
    cell_keys, block_cell_indices = np.unique(pack_cell_keys(block_coordinates // blocks_per_edge), return_inverse=True)
    cell_coordinates = unpack_cell_keys(cell_keys)
    return ProjectionCells(
        coordinates=cell_coordinates,
        neighbor_indices=find_neighbor_indices(cell_coordinates, cell_coordinates),
        block_cell_indices=block_cell_indices,
        block_offsets=block_coordinates % blocks_per_edge * block_size,
        patch_size=blocks_per_edge * block_size,
        blocks_per_edge=blocks_per_edge,
    )


def predict_projection_axes(cells: ProjectionCells) -> IntArray:
    """Predict each cell's projection axis from the positions of the cells, which the decoder knows too.

    The prediction is the axis along which the nearby occupied cells vary least, which approximates the surface normal.

    Returns:
        Shape (cell_count,).
    """
    is_occupied = (cells.neighbor_indices >= 0).astype(float)
    offsets = NEIGHBOR_OFFSETS.astype(float)
    neighbor_counts = is_occupied.sum(1, keepdims=True)
    # The variance along each axis, times the squared neighbor count. As an integer, it is exact on every CPU.
    variances = neighbor_counts * (is_occupied @ offsets**2) - (is_occupied @ offsets) ** 2
    # The index -1 of an absent neighbor selects the appended row of zeros.
    neighbor_variances = np.concatenate([variances, np.zeros((1, 3))])[cells.neighbor_indices]
    axes: IntArray = (_CENTER_VARIANCE_WEIGHT * variances + neighbor_variances.sum(1)).argmin(1)
    return axes


@njit_cached
def project_cells(
    cells: ProjectionCells,
    point_offsets: IntArray,
    voxel_coordinates: IntArray,
    point_indices: IntArray,
    channels: FloatArray,
) -> FloatArray:
    """Project the points of every cell along all three axes.

    Args:
        cells: The cells of the blocks.
        point_offsets: The field of that name in the blocks' VoxelBlocks.
        voxel_coordinates: The field of that name in the blocks' VoxelBlocks.
        point_indices: The field of that name in the blocks' VoxelBlocks.
        channels: The luma and chroma of all points of the scan, shape (point_count, 3).

    Returns:
        The pixel sums of each cell for each axis, shape (cell_count, 3, 4, patch_size, patch_size).
    """
    pixel_sums = np.zeros((len(cells.coordinates), 3, 4, cells.patch_size, cells.patch_size), np.float32)
    for block in range(len(point_offsets) - 1):
        cell_sums = pixel_sums[cells.block_cell_indices[block]]
        block_offset = cells.block_offsets[block]
        for point in range(point_offsets[block], point_offsets[block + 1]):
            x = block_offset[0] + voxel_coordinates[point, 0]
            y = block_offset[1] + voxel_coordinates[point, 1]
            z = block_offset[2] + voxel_coordinates[point, 2]
            for plane in range(4):
                value = np.float32(1) if plane == 0 else channels[point_indices[point], plane - 1]
                cell_sums[0, plane, y, z] += value
                cell_sums[1, plane, z, x] += value
                cell_sums[2, plane, x, y] += value
    return pixel_sums


@njit_cached
def _measure_projection(pixel_sums: FloatArray) -> tuple[float, float]:
    """Return the energy that an image retains of its points' colors, and the fraction of its pixels that have points.

    The points of one pixel are replaced by their mean, so the energy of their differences is lost.
    """
    planes = pixel_sums.reshape(4, -1)
    pixel_count = planes.shape[1]
    retained_energy = 0.0
    covered_count = 0
    for pixel in range(pixel_count):
        point_count = planes[0, pixel]
        squared_sum = planes[1, pixel] ** 2 + planes[2, pixel] ** 2 + planes[3, pixel] ** 2
        retained_energy += squared_sum / max(point_count, np.float32(1))
        covered_count += point_count > 0
    return retained_energy, covered_count / pixel_count


@njit_cached
def _select_axis(cell_sums: FloatArray, predicted_axis: int, lagrange_multiplier: float) -> int:
    """Return the axis with the best trade-off of retained energy and rate, given a cell's three projections."""
    benefits = np.empty(3)
    for axis in range(3):
        retained_energy, coverage = _measure_projection(cell_sums[axis])
        saved_symbols = _FULL_COVERAGE_SAVING * coverage
        if axis == predicted_axis:
            saved_symbols += _PREDICTED_AXIS_SAVING
        benefits[axis] = retained_energy + lagrange_multiplier * saved_symbols
    return int(benefits.argmax())


@njit_cached
def select_patch_layout(
    cells: ProjectionCells, predicted_axes: IntArray, projections: FloatArray, lagrange_multiplier: float
) -> tuple[IntArray, BoolArray, FloatArray]:
    """Greedily choose each cell's projection axis, and whether to merge it into the patch of its predecessor.

    A cell's predecessor is its neighbor in the negative direction of its projection axis.

    Args:
        cells: The occupied cells.
        predicted_axes: From `predict_projection_axes`.
        projections: From `project_cells`.
        lagrange_multiplier: The squared error that one real symbol is worth.

    Returns:
        Each cell's axis and its merge flag, both of shape (cell_count,); and the pixel sums of the resulting patches,
        shape (patch_count, 4, patch_size, patch_size).
    """
    cell_count = len(predicted_axes)
    axes = predicted_axes.copy()
    merge_flags = np.zeros(cell_count, np.bool_)
    patch_indices = np.empty(cell_count, np.int64)
    patch_sums = np.empty((cell_count, *projections.shape[2:]), np.float32)
    patch_count = 0
    for cell in range(cell_count):
        axis = _select_axis(projections[cell], predicted_axes[cell], lagrange_multiplier)
        axes[cell] = axis
        cell_sums = projections[cell, axis]
        predecessor = cells.neighbor_indices[cell, _PREDECESSOR_NEIGHBORS[axis]]
        if predecessor >= 0 and axes[predecessor] == axis:
            patch = patch_indices[predecessor]
            merged_sums = patch_sums[patch] + cell_sums
            cell_energy, _ = _measure_projection(cell_sums)
            patch_energy, _ = _measure_projection(patch_sums[patch])
            merged_energy, _ = _measure_projection(merged_sums)
            if cell_energy + patch_energy - merged_energy < _MERGE_SAVING * lagrange_multiplier:
                merge_flags[cell] = True
                patch_indices[cell] = patch
                patch_sums[patch] = merged_sums
                continue
        patch_indices[cell] = patch_count
        patch_sums[patch_count] = cell_sums
        patch_count += 1
    return axes, merge_flags, patch_sums[:patch_count]


@njit_cached
def _code_axis(
    coder: IntArray, counts: IntArray, cell: int, neighbor_indices: IntArray, predicted_axis: int, axes: IntArray
) -> int:
    """Encode `axes[cell]` or decode it, as a residual modulo 3 from `predicted_axis`, and return it.

    The axes of the neighbors that are already coded give the context, and the more probable nonzero residual.
    """
    neighbor_votes = np.zeros(3)
    for neighbor in neighbor_indices[:CENTER_NEIGHBOR]:
        if neighbor >= 0:
            neighbor_votes[(axes[neighbor] - predicted_axis) % 3] += 1
    likely_residual = 2 if neighbor_votes[2] > neighbor_votes[1] else 1
    misprediction_context = int(neighbor_votes[likely_residual] > neighbor_votes[0] / 2)

    residual = (axes[cell] - predicted_axis) % 3
    if not code_adaptive_bit(coder, int(residual > 0), counts[misprediction_context]):
        return predicted_axis
    if code_adaptive_bit(coder, int(residual != likely_residual), counts[_ALTERNATIVE_AXIS_CONTEXT]):
        return (predicted_axis + 3 - likely_residual) % 3
    return (predicted_axis + likely_residual) % 3


@njit_cached
def code_patch_layout(
    coder: IntArray, cells: ProjectionCells, predicted_axes: IntArray, axes: IntArray, merge_flags: BoolArray
) -> PatchLayout:
    """Encode or decode each cell's projection axis and merge flag, and return the layout that they define.

    Args:
        coder: An arithmetic encoder or decoder.
        cells: The occupied cells.
        predicted_axes: From `predict_projection_axes`.
        axes: From `select_patch_layout`. A decoder overwrites this array.
        merge_flags: From `select_patch_layout`. A decoder ignores the values.
    """
    cell_count = len(predicted_axes)
    counts = np.full((_CONTEXT_COUNT, 2), _INITIAL_CONTEXT_COUNT)
    patch_indices = np.empty(cell_count, np.int64)
    first_cell_indices = np.empty(cell_count, np.int64)
    patch_count = 0
    for cell in range(cell_count):
        axis = _code_axis(coder, counts, cell, cells.neighbor_indices[cell], predicted_axes[cell], axes)
        axes[cell] = axis
        predecessor = cells.neighbor_indices[cell, _PREDECESSOR_NEIGHBORS[axis]]
        can_merge = predecessor >= 0 and axes[predecessor] == axis
        if can_merge and code_adaptive_bit(coder, int(merge_flags[cell]), counts[_MERGE_CONTEXT]):
            patch_indices[cell] = patch_indices[predecessor]
        else:
            patch_indices[cell] = patch_count
            first_cell_indices[patch_count] = cell
            patch_count += 1
    return PatchLayout(
        cells=cells, axes=axes, patch_indices=patch_indices, first_cell_indices=first_cell_indices[:patch_count]
    )


@njit_cached
def sample_patch_colors(
    layout: PatchLayout, images: FloatArray, block_indices: IntArray, points: FloatArray
) -> FloatArray:
    """Give each point the value of the nearest pixel in the patch of its cell.

    Args:
        layout: The assignment of cells to patches.
        images: Shape (patch_count, 3, patch_size, patch_size).
        block_indices: Each point's block, shape (point_count,).
        points: Coordinates in voxels within that block, shape (point_count, 3).

    Returns:
        Shape (point_count, 3).
    """
    colors = np.empty((len(block_indices), 3), np.float32)
    last_pixel = layout.cells.patch_size - 1
    for point in range(len(block_indices)):
        cell = layout.cells.block_cell_indices[block_indices[point]]
        block_offset = layout.cells.block_offsets[block_indices[point]]
        row_axis = layout.axes[cell] - 2
        column_axis = layout.axes[cell] - 1
        row = min(max(int(block_offset[row_axis] + points[point, row_axis] + 0.5), 0), last_pixel)
        column = min(max(int(block_offset[column_axis] + points[point, column_axis] + 0.5), 0), last_pixel)
        for channel in range(3):
            colors[point, channel] = images[layout.patch_indices[cell], channel, row, column]
    return colors
