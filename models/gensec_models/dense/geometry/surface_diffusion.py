"""A diffusion model that moves any number of points from decoded voxels onto the surface.

It is the counterpart of GenSeC-PC's diffusion decoder (C-PC) for blocks. The denoiser treats each point independently,
conditioned on the JSCC decoder's occupancy probabilities near that point. Points are in voxels, relative to the center
of voxel (0, 0, 0) of their block.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from gensec_models.base.arrays import FloatArray, IntArray
from gensec_models.base.compiled import njit_cached
from gensec_models.dense.geometry.jscc_model import REFERENCE_BLOCK_SIZE
from gensec_models.dense.geometry.occupancy import R3_SEQUENCE_STEPS
from gensec_models.nn.layers import pad_batch, zero_init
from gensec_models.nn.samplers import NoiseLevel, make_sigma_schedule

POINTS_PER_VOXEL_RANGE = (0.15, 4)
"""The range of point densities that the denoiser is trained on."""
_INITIAL_NOISE_STD = 12**-0.5
"""The standard deviation of a coordinate that is uniformly distributed over one voxel."""
_JITTER_PERIOD = 4096
_JITTER_OFFSETS = (np.arange(_JITTER_PERIOD)[:, None] * R3_SEQUENCE_STEPS % 1 - 0.5).astype(np.float32)
"""A low-discrepancy sequence of offsets from a voxel's center."""
_BATCH_SIZE_MULTIPLE = 1024
"""The denoiser's input is padded to a multiple of this many points, so that few matrix shapes occur."""

# The index of the first feature of each group in the denoiser's input.
_INNER_PROBABILITIES = 0  # 27 probabilities, on a 3 x 3 x 3 stencil around the point.
_OUTER_PROBABILITIES = 27  # 6 probabilities, two stencil steps away in both directions of each axis.
_OFFSET_IN_VOXEL = 33  # 3 coordinates from -1 to 1.
_POSITION_IN_BLOCK = 36  # 3 coordinates from -1 to 1.
_BOUNDARY_FLAGS = 39  # For each axis, -1 or 1 if the inner stencil crosses the lower or upper face of the block.
_PROBABILITY_SUM = 42
_STENCIL_STRIDE = 43
_GLOBAL_FEATURES = 44  # 4 values that are the same for all points.
_FEATURE_COUNT = 48
_PROBABILITY_COUNT = _OFFSET_IN_VOXEL

# These values bring the features to the order of 1. Trained weights depend on them.
_NORMALIZED_PROBABILITY_SUM = 10
_PROBABILITY_SUM_EPSILON = 1e-4
_PROBABILITY_SUM_FEATURE_OFFSET = 2
_BLOCK_SIZE_PER_STRIDE = 10
"""The stencil's stride in voxels is the block size divided by this value, rounded."""


class OccupancyCondition(NamedTuple):
    """The denoiser's condition.

    Attributes:
        probabilities: The occupancy probability of each voxel, shape (block_count, block_size, block_size, block_size).
        block_indices: The block of each point, shape (point_count,).
        points_per_voxel: The mean number of points for each selected voxel.
        is_voxelized: Whether the points of the source are the centers of voxels.
    """

    probabilities: FloatArray
    block_indices: IntArray
    points_per_voxel: float
    is_voxelized: bool


def create_noise_schedule(step_count: int) -> list[NoiseLevel]:
    """Return the sampler's noise levels in voxels. The first is that of a point at a random position in its voxel."""
    return make_sigma_schedule(step_count, _INITIAL_NOISE_STD)


def initialize_points(voxel_coordinates: IntArray) -> FloatArray:
    """Create the sampler's initial state: one point inside each of the voxels, shape (point_count, 3).

    If a voxel is repeated in consecutive rows, its points are evenly distributed in it.
    """
    points: FloatArray = voxel_coordinates + np.resize(_JITTER_OFFSETS, voxel_coordinates.shape)
    return points


@njit_cached
def _compute_point_features(
    probabilities: FloatArray, block_indices: IntArray, points: FloatArray, global_features: FloatArray
) -> FloatArray:
    """Compute the denoiser's input for each point, shape (point_count, _FEATURE_COUNT)."""
    block_size = probabilities.shape[1]
    stride = (block_size + _BLOCK_SIZE_PER_STRIDE // 2) // _BLOCK_SIZE_PER_STRIDE
    all_features = np.zeros((len(block_indices), _FEATURE_COUNT), np.float32)
    # For each axis, the voxel coordinates at -2 to 2 strides from the point, clamped to the block. Index 2 is the
    # point's voxel. An unsigned type spares Numba the test for negative indices.
    stencil = np.empty((3, 5), np.uint64)
    for point in range(len(block_indices)):
        block = probabilities[block_indices[point]]
        features = all_features[point]
        for axis in range(3):
            voxel = min(max(int(points[point, axis] + 0.5), 0), block_size - 1)
            features[_OFFSET_IN_VOXEL + axis] = 2 * (points[point, axis] - voxel)
            features[_POSITION_IN_BLOCK + axis] = (2 * voxel + 1 - block_size) / block_size
            features[_BOUNDARY_FLAGS + axis] = int(voxel + stride >= block_size) - int(voxel < stride)
            for step in range(5):
                stencil[axis, step] = min(max(voxel + (step - 2) * stride, 0), block_size - 1)

        for x in range(3):
            for y in range(3):
                for z in range(3):
                    probability = block[stencil[0, x + 1], stencil[1, y + 1], stencil[2, z + 1]]
                    features[_INNER_PROBABILITIES + 9 * x + 3 * y + z] = probability
        for direction in range(2):
            step = 4 * direction
            features[_OUTER_PROBABILITIES + direction] = block[stencil[0, step], stencil[1, 2], stencil[2, 2]]
            features[_OUTER_PROBABILITIES + 2 + direction] = block[stencil[0, 2], stencil[1, step], stencil[2, 2]]
            features[_OUTER_PROBABILITIES + 4 + direction] = block[stencil[0, 2], stencil[1, 2], stencil[2, step]]

        # Normalize the probabilities, and pass their sum as a separate feature.
        probability_sum = np.float32(_PROBABILITY_SUM_EPSILON)
        for index in range(_PROBABILITY_COUNT):
            probability_sum += features[index]
        for index in range(_PROBABILITY_COUNT):
            features[index] *= np.float32(_NORMALIZED_PROBABILITY_SUM) / probability_sum
        features[_PROBABILITY_SUM] = np.sqrt(probability_sum) - _PROBABILITY_SUM_FEATURE_OFFSET

        features[_STENCIL_STRIDE] = stride - 1
        for index in range(len(global_features)):
            features[_GLOBAL_FEATURES + index] = global_features[index]
    return all_features


class SurfaceDiffusion(nn.Module):
    """The denoiser: a multilayer perceptron that predicts a surface point's offset from the center of a voxel.

    Args:
        width: The number of hidden units.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        # The attribute name is a key in weights files.
        self.moves = nn.Sequential(
            nn.Linear(_FEATURE_COUNT, width),
            nn.ReLU(inplace=True),
            nn.Linear(width, width),
            nn.ReLU(inplace=True),
            zero_init(nn.Linear(width, 3)),
        )

    def forward(self, points: Tensor, noise_level: NoiseLevel, condition: OccupancyCondition) -> Tensor:
        """Estimate the noise-free points from noisy points of shape (point_count, 3), in voxels within their blocks."""
        block_size = condition.probabilities.shape[1]
        log_block_size = np.log(block_size / REFERENCE_BLOCK_SIZE)
        log_density = np.log(np.clip(condition.points_per_voxel, *POINTS_PER_VOXEL_RANGE))
        global_features = np.array([log_block_size, noise_level.time, log_density, condition.is_voxelized], np.float32)
        feature_array = _compute_point_features(
            condition.probabilities, condition.block_indices, points.detach().cpu().numpy(), global_features
        )
        features = torch.from_numpy(feature_array).to(points.device)
        predicted_offsets: Tensor = self.moves(pad_batch(features, _BATCH_SIZE_MULTIPLE))[: len(features)].float()
        current_offsets = features[:, _OFFSET_IN_VOXEL : _OFFSET_IN_VOXEL + 3] / 2
        return points + predicted_offsets - current_offsets
