"""The filters that use a patch's neighbors: differences of their mean colors, and deblocking."""

import numpy as np

from gensec_models.base.arrays import FloatArray
from gensec_models.base.compiled import njit_cached
from gensec_models.compression.grid_cells import NEIGHBOR_COUNT, NEIGHBOR_OFFSETS
from gensec_models.dense.attributes.patches import PatchLayout

_DEBLOCKING_STRENGTH = 0.35
"""The fraction of a discontinuity by which the boundary pixels on each side of it are corrected."""
_DEBLOCKING_DECAY_LENGTH = 0.06
"""The correction decays exponentially into the patch, over this fraction of the patch size."""
_DEBLOCKING_THRESHOLD = 15
"""In water levels. A much larger discontinuity is treated as a true edge, and is preserved."""


@njit_cached
def _get_neighbor(layout: PatchLayout, cell: int, neighbor: int) -> tuple[int, int, int]:
    """Return the index of one of a cell's 27 neighbors or -1, and its row and column offset in the image plane."""
    axis = layout.axes[cell]
    neighbor_cell = layout.cells.neighbor_indices[cell, neighbor]
    return neighbor_cell, NEIGHBOR_OFFSETS[neighbor, axis - 2], NEIGHBOR_OFFSETS[neighbor, axis - 1]


@njit_cached
def compute_neighbor_mean_differences(layout: PatchLayout, patch_means: FloatArray) -> FloatArray:
    """Compute how the mean colors of the eight adjacent patches in each patch's image plane differ from its mean.

    Args:
        layout: The assignment of cells to patches.
        patch_means: Shape (patch_count, 3).

    Returns:
        A 3 x 3 image for each patch and channel, shape (patch_count, 3, 3, 3). Several neighbors in one direction are
        averaged. The center, and a direction without a neighbor, are 0.
    """
    difference_sums = np.zeros((len(patch_means), 3, 3, 3), np.float32)
    neighbor_counts = np.zeros((len(patch_means), 1, 3, 3), np.float32)
    for cell in range(len(layout.patch_indices)):
        patch = layout.patch_indices[cell]
        for neighbor in range(NEIGHBOR_COUNT):
            neighbor_cell, row_offset, column_offset = _get_neighbor(layout, cell, neighbor)
            if neighbor_cell < 0 or (row_offset == 0 and column_offset == 0):
                continue
            neighbor_patch = layout.patch_indices[neighbor_cell]
            neighbor_counts[patch, 0, row_offset + 1, column_offset + 1] += 1
            for channel in range(3):
                difference = patch_means[neighbor_patch, channel] - patch_means[patch, channel]
                difference_sums[patch, channel, row_offset + 1, column_offset + 1] += difference
    mean_differences: FloatArray = difference_sums / np.maximum(neighbor_counts, np.float32(1))
    return mean_differences


@njit_cached
def _measure_boundary_discontinuities(layout: PatchLayout, images: FloatArray) -> FloatArray:
    """Compute the color difference from each boundary pixel to the adjacent pixel of patches with the same axis.

    Returns:
        Shape (patch_count, 3, 2, 2, patch_size). The axes are the patch; the channel; whether the boundary is a row (0)
        or a column (1); whether it is the first (0) or the last (1); and the pixel along it.
    """
    patch_size = images.shape[2]
    difference_sums = np.zeros((len(images), 3, 2, 2, patch_size), np.float32)
    neighbor_counts = np.zeros((len(images), 1, 2, 2, 1), np.float32)
    for cell in range(len(layout.patch_indices)):
        patch = layout.patch_indices[cell]
        for neighbor in range(NEIGHBOR_COUNT):
            neighbor_cell, row_offset, column_offset = _get_neighbor(layout, cell, neighbor)
            shares_boundary = neighbor_cell >= 0 and abs(row_offset) + abs(column_offset) == 1
            if not shares_boundary or layout.axes[neighbor_cell] != layout.axes[cell]:
                continue
            image = images[patch]
            neighbor_image = images[layout.patch_indices[neighbor_cell]]
            is_column = abs(column_offset)
            is_last = int(row_offset + column_offset > 0)
            boundary = patch_size - 1 if is_last else 0
            neighbor_boundary = patch_size - 1 - boundary
            neighbor_counts[patch, 0, is_column, is_last, 0] += 1
            for channel in range(3):
                for pixel in range(patch_size):
                    if is_column:
                        difference = neighbor_image[channel, pixel, neighbor_boundary] - image[channel, pixel, boundary]
                    else:
                        difference = neighbor_image[channel, neighbor_boundary, pixel] - image[channel, boundary, pixel]
                    difference_sums[patch, channel, is_column, is_last, pixel] += difference
    mean_differences: FloatArray = difference_sums / np.maximum(neighbor_counts, np.float32(1))
    return mean_differences


def deblock_patches(layout: PatchLayout, images: FloatArray, water_level: float) -> None:
    """Smooth the discontinuities between adjacent patches in place, except those too large to be coding errors.

    Args:
        layout: The assignment of cells to patches.
        images: Shape (patch_count, 3, patch_size, patch_size).
        water_level: The magnitude below which coefficients were dropped, in gray levels.
    """
    patch_size = layout.cells.patch_size
    discontinuities = _measure_boundary_discontinuities(layout, images)
    discontinuities /= 1 + (discontinuities / np.float32(_DEBLOCKING_THRESHOLD * water_level)) ** 2
    distances = np.arange(patch_size) / (_DEBLOCKING_DECAY_LENGTH * patch_size)
    # The weight of the first and of the last boundary's discontinuity at each pixel, shape (2, patch_size).
    weights = (_DEBLOCKING_STRENGTH * np.exp(-np.array([distances, distances[::-1]]))).astype(np.float32)
    images += weights.T @ discontinuities[:, :, 0]
    images += discontinuities[:, :, 1].swapaxes(2, 3) @ weights
