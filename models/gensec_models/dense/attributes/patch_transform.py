"""Transforms patch images to coefficients and back.

Each patch goes through a 2D discrete cosine transform (DCT). Its AC coefficients are then predicted from the means of
the adjacent patches, and only the residual is kept. The DC coefficients, which are those means, go through a Haar
transform across the patches.
"""

from functools import cache

import numpy as np

from gensec_models.base.arrays import FloatArray, IntArray
from gensec_models.base.compiled import njit_cached
from gensec_models.compression.grid_cells import compute_morton_codes
from gensec_models.dense.attributes.patch_filters import compute_neighbor_mean_differences, deblock_patches
from gensec_models.dense.attributes.patches import PatchLayout

_MAX_FREQUENCY_COUNT = 14
"""Higher DCT frequencies along an axis are never transmitted."""
_AC_PREDICTION_WEIGHT = 0.7
"""Shrinks the prediction of the AC coefficients from the neighbors' means."""
_INPAINTING_DECAY_LENGTH = 0.04
"""An empty pixel is a mean of the others, with weights that decay over this fraction of the patch size."""


def get_frequency_count(patch_size: int) -> int:
    """Return the number of DCT frequencies that are kept along each axis of a patch."""
    return min(patch_size, _MAX_FREQUENCY_COUNT)


@cache
def _get_dct_basis(patch_size: int) -> FloatArray:
    """Return the DCT-II basis with rows of mean square 1, shape (frequency_count, patch_size)."""
    frequencies = np.arange(get_frequency_count(patch_size))[:, None]
    cosines = np.cos(np.pi * frequencies * (np.arange(patch_size) + 0.5) / patch_size)
    basis: FloatArray = (cosines * np.where(frequencies > 0, 2**0.5, 1)).astype(np.float32)
    return basis


@cache
def _get_ac_prediction_matrix(patch_size: int) -> FloatArray:
    """Return the matrix from the means of three consecutive patches to the DCT of the middle one, along one axis.

    It assumes the parabola that has those three means. The shape is (frequency_count, 3).
    """
    positions = (np.arange(patch_size) + 0.5) / patch_size - 0.5
    curvature = (positions**2 - np.mean(positions**2)) / 2
    parabolas = np.column_stack([curvature - positions / 2, 1 - 2 * curvature, curvature + positions / 2])
    matrix: FloatArray = (_get_dct_basis(patch_size) @ parabolas / patch_size).astype(np.float32)
    return matrix


def _apply_separable_transform(matrix: FloatArray, images: FloatArray) -> FloatArray:
    """Compute `matrix @ images @ matrix.T` over the last two axes, as two large matrix products for speed."""
    output_size, input_size = matrix.shape
    transformed_rows = (images.reshape(-1, input_size) @ matrix.T).reshape(-1, input_size, output_size)
    transposed_result: FloatArray = transformed_rows.transpose(0, 2, 1).reshape(-1, input_size) @ matrix.T
    return transposed_result.reshape(*images.shape[:-2], output_size, output_size).swapaxes(-1, -2)


def _compute_inpainted_images(pixel_sums: FloatArray) -> FloatArray:
    """Convert pixel sums to mean colors. A pixel without points takes the color of the pixels near it."""
    patch_size = pixel_sums.shape[-1]
    pixels = np.arange(patch_size)
    blur_matrix = np.exp(-np.abs(pixels[:, None] - pixels) / (_INPAINTING_DECAY_LENGTH * patch_size))
    blurred_sums = _apply_separable_transform(blur_matrix.astype(np.float32), pixel_sums)
    filled_sums = np.where(pixel_sums[:, :1] > 0, pixel_sums, blurred_sums)
    images: FloatArray = filled_sums[:, 1:] / filled_sums[:, :1]
    return images


@njit_cached
def _build_haar_tree(morton_codes: IntArray) -> tuple[IntArray, IntArray, FloatArray]:
    """Merge adjacent runs of sorted Morton codes into one run, beginning with the codes that differ least.

    Returns:
        For each merge, the start index of its left run, that of its right run, and the lengths of both runs.
    """
    # Indexed by a run's last element and by its first element, respectively.
    run_starts = np.arange(len(morton_codes))
    run_ends = np.arange(len(morton_codes))
    right_starts = np.argsort(morton_codes[1:] ^ morton_codes[:-1], kind="mergesort") + 1
    left_starts = np.empty_like(right_starts)
    run_lengths = np.empty((len(right_starts), 2))
    for merge, right_start in enumerate(right_starts):
        left_start = run_starts[right_start - 1]
        right_end = run_ends[right_start]
        left_starts[merge] = left_start
        run_lengths[merge, 0] = right_start - left_start
        run_lengths[merge, 1] = right_end + 1 - right_start
        run_ends[left_start] = right_end
        run_starts[right_end] = left_start
    return left_starts, right_starts, run_lengths


@njit_cached
def _apply_butterflies(
    values: FloatArray, left_indices: IntArray, right_indices: IntArray, weights: FloatArray
) -> FloatArray:
    """Replace each pair of rows, in turn, by its weighted sum and difference. Each such step is its own inverse."""
    values = values.copy()
    for step in range(len(left_indices)):
        for channel in range(3):
            left_value = values[left_indices[step], channel]
            right_value = values[right_indices[step], channel]
            values[left_indices[step], channel] = weights[step, 0] * left_value + weights[step, 1] * right_value
            values[right_indices[step], channel] = weights[step, 1] * left_value - weights[step, 0] * right_value
    return values


class PatchTransform:
    """The analysis and synthesis transform for one layout of patches.

    Coefficients have the shape (patch_count, 3, frequency_count, frequency_count). They are scaled so that the sum of
    a patch's squared coefficients is the mean square of its pixels. `coefficients[:, :, 0, 0]` are the Haar
    coefficients of the patch means, and the others are the AC prediction residuals.

    Attributes:
        layout: The assignment of cells to patches.
        root_patch: The patch that stores the low-pass Haar coefficient, which represents the mean of the whole slice.
        haar_supports: For each patch's Haar coefficient, about how many patches are on each side of its difference:
            the harmonic mean of the two numbers. Shape (patch_count,).
    """

    def __init__(self, layout: PatchLayout) -> None:
        self.layout = layout
        self._patch_size = layout.cells.patch_size
        morton_codes = compute_morton_codes(layout.cells.coordinates[layout.first_cell_indices])
        morton_order = np.argsort(morton_codes)
        left_starts, right_starts, run_lengths = _build_haar_tree(morton_codes[morton_order])
        self._left_patches = morton_order[left_starts]
        self._right_patches = morton_order[right_starts]
        self._haar_weights = np.sqrt(run_lengths / run_lengths.sum(1, keepdims=True))

        patch_count = len(morton_order)
        self.root_patch = morton_order[0]
        # Only the root keeps this initial value.
        self.haar_supports = np.full(patch_count, 2.0 * patch_count)
        self.haar_supports[self._right_patches] = 2 * run_lengths.prod(1) / run_lengths.sum(1)

    def compute_coefficients(self, pixel_sums: FloatArray) -> FloatArray:
        """Transform the pixel sums of the patches, shape (patch_count, 4, patch_size, patch_size), to coefficients."""
        images = _compute_inpainted_images(pixel_sums)
        analysis_matrix = _get_dct_basis(self._patch_size) / self._patch_size
        coefficients: FloatArray = np.ascontiguousarray(_apply_separable_transform(analysis_matrix, images))
        patch_means = coefficients[:, :, 0, 0].copy()
        coefficients -= self._predict_ac_coefficients(patch_means)
        coefficients[:, :, 0, 0] = _apply_butterflies(
            patch_means, self._left_patches, self._right_patches, self._haar_weights
        )
        return coefficients

    def reconstruct_images(self, coefficients: FloatArray, water_level: float) -> FloatArray:
        """Transform coefficients back to images, and deblock them.

        Args:
            coefficients: Shape (patch_count, 3, frequency_count, frequency_count).
            water_level: The magnitude below which coefficients were dropped. It sets the deblocking threshold.

        Returns:
            Luma and chroma, shape (patch_count, 3, patch_size, patch_size).
        """
        patch_means = _apply_butterflies(
            coefficients[:, :, 0, 0].copy(),
            self._left_patches[::-1].copy(),
            self._right_patches[::-1].copy(),
            self._haar_weights[::-1].copy(),
        )
        dct_coefficients = coefficients + self._predict_ac_coefficients(patch_means)
        dct_coefficients[:, :, 0, 0] = patch_means
        images = np.ascontiguousarray(_apply_separable_transform(_get_dct_basis(self._patch_size).T, dct_coefficients))
        deblock_patches(self.layout, images, water_level)
        return images

    def _predict_ac_coefficients(self, patch_means: FloatArray) -> FloatArray:
        """Predict each patch's DCT coefficients from how the means of its neighbors differ from its mean."""
        mean_differences = _AC_PREDICTION_WEIGHT * compute_neighbor_mean_differences(self.layout, patch_means)
        return _apply_separable_transform(_get_ac_prediction_matrix(self._patch_size), mean_differences)
