"""Converts the voxels of blocks to dense occupancy grids, and occupancy probabilities back to voxels."""

import numpy as np

from gensec_models.base.arrays import FloatArray, IntArray
from gensec_models.base.compiled import njit_cached

R3_SEQUENCE_STEPS = np.array([0.8191725, 0.6710436, 0.5497005])
"""The increments of Roberts's R3 low-discrepancy sequence. As a dither, it is evenly distributed at any threshold."""
DEFAULT_OVERSAMPLING = 1.4
"""The number of voxels that are selected for each voxel that is expected to be occupied."""
_MIN_CANDIDATE_PROBABILITY = 0.002
"""Voxels at or below this probability are ignored."""
_DITHER_EXPONENT = 0.4
"""With 0, the most probable voxels are selected, and they cluster where the decoder is uncertain. With 1, the selection
is distributed about as the probabilities are. Like the oversampling, it trades the error from the source to the
reconstruction against the error in the other direction."""
_DITHER_OFFSET = 0.03
"""Keeps the dither weights finite."""
_MAX_BISECTION_STEPS = 20
_SCORE_HEADROOM = 1.001
"""Puts the initial upper bound of the bisection above every score."""


@njit_cached
def create_occupancy_grids(point_offsets: IntArray, voxel_coordinates: IntArray, block_size: int) -> IntArray:
    """Mark the occupied voxels of a range of blocks.

    Args:
        point_offsets: The `point_offsets` of a VoxelBlocks, or a contiguous part of them, shape (block_count + 1,).
        voxel_coordinates: All `voxel_coordinates` of that VoxelBlocks.
        block_size: The number of voxels along the edge of a block.

    Returns:
        1 for each occupied voxel and otherwise 0, shape (block_count, block_size, block_size, block_size).
    """
    block_count = len(point_offsets) - 1
    occupancy = np.zeros((block_count, block_size, block_size, block_size), np.uint8)
    for block in range(block_count):
        for point in range(point_offsets[block], point_offsets[block + 1]):
            occupancy[block, voxel_coordinates[point, 0], voxel_coordinates[point, 1], voxel_coordinates[point, 2]] = 1
    return occupancy


@njit_cached
def _create_voxel_tables(block_size: int) -> tuple[IntArray, FloatArray]:
    """Return the coordinates and the dither weight of each voxel of a flattened block."""
    voxel_count = block_size**3
    coordinates = np.empty((voxel_count, 3), np.uint8)
    dither_weights = np.empty(voxel_count, np.float32)
    for voxel in range(voxel_count):
        x = voxel // block_size**2
        y = voxel // block_size % block_size
        z = voxel % block_size
        coordinates[voxel, 0] = x
        coordinates[voxel, 1] = y
        coordinates[voxel, 2] = z
        dither = (x * R3_SEQUENCE_STEPS[0] + y * R3_SEQUENCE_STEPS[1] + z * R3_SEQUENCE_STEPS[2]) % 1
        dither_weights[voxel] = (dither + _DITHER_OFFSET) ** -_DITHER_EXPONENT
    return coordinates, dither_weights


@njit_cached
def _find_candidate_voxels(probabilities: FloatArray, candidates: IntArray) -> int:
    """Write the indices of one block's plausible voxels, at least one, to `candidates`, and return their number."""
    candidate_count = 0
    # This loop has no branch: an index is overwritten unless the count advances.
    for voxel in range(len(probabilities)):
        candidates[candidate_count] = voxel
        candidate_count += probabilities[voxel] > _MIN_CANDIDATE_PROBABILITY
    if candidate_count == 0:
        candidates[0] = probabilities.argmax()
        return 1
    return candidate_count


@njit_cached
def _find_top_k_threshold(scores: FloatArray, top_count: int) -> np.float32:
    """Return a threshold that the `top_count` highest scores reach, and few or no others.

    It uses bisection, whose inner loop has no branches to mispredict, unlike that of a selection algorithm.
    """
    lower_bound = np.float32(0)
    upper_bound = scores.max() * np.float32(_SCORE_HEADROOM)
    for _ in range(_MAX_BISECTION_STEPS):
        threshold: np.float32 = (lower_bound + upper_bound) * np.float32(0.5)
        passing_count = 0
        for index in range(len(scores)):
            passing_count += scores[index] >= threshold
        if passing_count == top_count:
            return threshold
        if passing_count > top_count:
            lower_bound = threshold
        else:
            upper_bound = threshold
    return lower_bound


@njit_cached
def select_occupied_voxels(
    probabilities: FloatArray, oversampling: float = DEFAULT_OVERSAMPLING
) -> tuple[IntArray, IntArray]:
    """Select the voxels with the highest dithered occupancy probabilities in each block.

    Args:
        probabilities: Shape (block_count, block_size, block_size, block_size).
        oversampling: Each block gets this many times the sum of its probabilities in voxels, and at least one.

    Returns:
        The ascending block index of each selected voxel, shape (voxel_count,); and its coordinates in that block,
        shape (voxel_count, 3).
    """
    voxel_coordinates, dither_weights = _create_voxel_tables(probabilities.shape[1])
    voxels_per_block = len(voxel_coordinates)
    flat_probabilities = probabilities.reshape(len(probabilities), -1)
    candidates = np.empty(voxels_per_block + 1, np.int64)
    scores = np.empty(voxels_per_block, np.float32)
    selected = np.empty(flat_probabilities.size, np.int64)
    selected_count = 0
    for block in range(len(flat_probabilities)):
        candidate_count = _find_candidate_voxels(flat_probabilities[block], candidates)
        expected_count = 0.0
        for index in range(candidate_count):
            probability = flat_probabilities[block, candidates[index]]
            scores[index] = probability * dither_weights[candidates[index]]
            expected_count += probability
        target_count = min(max(int(oversampling * expected_count + 0.5), 1), candidate_count)
        threshold = _find_top_k_threshold(scores[:candidate_count], target_count)
        max_selected_count = selected_count + target_count
        for index in range(candidate_count):
            # Unlike `>=`, `not <` accepts NaN, so that even a block of NaNs gets one voxel.
            if selected_count < max_selected_count and not scores[index] < threshold:
                selected[selected_count] = block * voxels_per_block + candidates[index]
                selected_count += 1
    flat_indices = selected[:selected_count]
    return flat_indices // voxels_per_block, voxel_coordinates[flat_indices % voxels_per_block]
