"""The losses of the dense codec's geometry network and surface diffusion.

Each crop's error goes through a logarithm, so that easy crops count as much as they do in a mean PSNR.
"""

import numpy as np
import torch
from scipy.spatial import cKDTree
from torch import Tensor
from torch.nn import functional

from gensec_models.dense.geometry.jscc_model import BlockNeighborhood, create_symbol_mask
from gensec_models.dense.geometry.occupancy import select_occupied_voxels
from gensec_models.dense.geometry.surface_diffusion import (
    POINTS_PER_VOXEL_RANGE,
    OccupancyCondition,
    create_noise_schedule,
    initialize_points,
)
from gensec_models.dense.model import DenseModel
from gensec_models.symbol_channel import transmit
from gensec_models.training.dense_batches import BlockBatch, DiffusionTargets

# Floors under the logarithms. Without them, a perfectly decoded crop would take all of the gradient.
_CROSS_ENTROPY_FLOOR_NATS = 0.2
_SQUARED_ERROR_FLOOR_VOXELS = 0.03

# The diffusion usually decodes one point per voxel, and otherwise a log-uniform number within DENSITIES.
_UNIT_DENSITY_PROBABILITY = 0.65
# It is usually trained on the sampler's first step, and otherwise on a random later one out of so many.
_LATER_STEP_PROBABILITY = 0.2
_SAMPLER_STEP_COUNT = 8
# D1 is the worse of two directions' errors. A p-norm of this order is a smooth maximum of the two.
_DIRECTION_NORM_ORDER = 4


def predict_occupancy_logits(model: DenseModel, batch: BlockBatch, generator: torch.Generator) -> Tensor:
    """Send the blocks through the geometry encoder, the channel and the decoder.

    Returns:
        Each voxel's occupancy logit, in the shape of `batch.occupancy`.
    """
    network = model.geometry
    block_size = batch.occupancy.shape[1]
    neighborhood = BlockNeighborhood(batch.neighbor_indices, batch.neighbor_exists, block_size)
    features = network.extract_features(network.compute_spectrum(batch.occupancy), neighborhood)
    symbols = network.encode(features, neighborhood, batch.symbol_counts, batch.feedback_snr_db, batch.crop_ids)
    power_gains = batch.power_gains * create_symbol_mask(batch.symbol_counts)
    estimates, reliability = transmit(symbols, batch.feedback_snr_db, power_gains, generator)
    received_features = network.decode(estimates, reliability, neighborhood, batch.feedback_snr_db)
    return network.compute_logits(received_features, block_size)


def compute_geometry_loss(logits: Tensor, batch: BlockBatch) -> Tensor:
    """Compute the logarithm of each crop's cross-entropy per occupied voxel, averaged over blocks."""
    occupancy = batch.occupancy.float()
    cross_entropy_nats = functional.softplus(logits) - logits * occupancy
    voxel_dims = (1, 2, 3)
    block_sums = torch.stack([cross_entropy_nats.sum(voxel_dims), occupancy.sum(voxel_dims)], dim=1)
    crop_sums = torch.zeros_like(block_sums).index_add(0, batch.crop_ids, block_sums)
    crop_nats, crop_voxel_counts = crop_sums[batch.crop_ids].unbind(dim=1)
    return (crop_nats / crop_voxel_counts + _CROSS_ENTROPY_FLOOR_NATS).log().mean()


def _compute_crop_errors(
    points: Tensor, other_points: Tensor, point_crop_ids: Tensor, block_crop_ids: Tensor
) -> Tensor:
    """Return, for each block, its crop's mean squared distance from `points` to the nearest of `other_points`."""
    _, nearest_indices = cKDTree(other_points.detach().cpu().numpy()).query(points.detach().cpu().numpy())
    squared_distances = (points - other_points[torch.from_numpy(nearest_indices)]).square().sum(dim=1)
    block_count = len(block_crop_ids)
    crop_sums = squared_distances.new_zeros(block_count).index_add(0, point_crop_ids, squared_distances)
    crop_point_counts = point_crop_ids.bincount(minlength=block_count).clamp(min=1)
    return (crop_sums / crop_point_counts)[block_crop_ids] + _SQUARED_ERROR_FLOOR_VOXELS


def _denoise_points(
    model: DenseModel, logits: Tensor, is_voxelized: bool, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Place points in the likely voxels, and run one denoising step with gradients.

    Returns the points (points, 3), in voxels within their blocks, and the index of each one's block.
    """
    probabilities = logits.sigmoid().cpu().numpy()
    block_indices, voxels = select_occupied_voxels(probabilities)
    points_per_voxel = 1.0
    if rng.random() >= _UNIT_DENSITY_PROBABILITY:
        points_per_voxel = float(np.exp(rng.uniform(*np.log(POINTS_PER_VOXEL_RANGE))))
    point_counts = np.diff(np.ceil(np.arange(len(voxels) + 1) * points_per_voxel).astype(int))
    block_indices = block_indices.repeat(point_counts)
    state = torch.from_numpy(initialize_points(voxels.repeat(point_counts, axis=0))).to(logits.device)
    condition = OccupancyCondition(probabilities, block_indices, points_per_voxel, is_voxelized)

    levels = create_noise_schedule(_SAMPLER_STEP_COUNT)
    level = levels[0]
    if rng.random() < _LATER_STEP_PROBABILITY:
        # One DDIM step leads from the first noise level directly to the later one.
        level = levels[rng.integers(1, len(levels))]
        first_estimate = model.diffusion(state, levels[0], condition).detach()
        state = first_estimate + level.noise_weight / levels[0].noise_weight * (state - first_estimate)
    return model.diffusion(state, level, condition), torch.from_numpy(block_indices).to(logits.device)


def compute_diffusion_loss(
    model: DenseModel, logits: Tensor, batch: BlockBatch, targets: DiffusionTargets, rng: np.random.Generator
) -> Tensor:
    """Compute the logarithm of each crop's point-to-point error after one sampler step, averaged over blocks.

    Like the D1 metric, the error is mostly that of the worse direction: decoded to true points, or the reverse.
    """
    is_voxelized = not (targets.points % 1).any()
    local_points, block_indices = _denoise_points(model, logits, is_voxelized, rng)
    decoded_points = local_points + targets.block_corners[block_indices].float()
    true_points = targets.points.float()
    crop_ids = batch.crop_ids
    forward_errors = _compute_crop_errors(decoded_points, true_points, crop_ids[block_indices], crop_ids)
    backward_errors = _compute_crop_errors(true_points, decoded_points, crop_ids[targets.block_indices], crop_ids)
    power_sums = forward_errors**_DIRECTION_NORM_ORDER + backward_errors**_DIRECTION_NORM_ORDER
    return power_sums.log().mean() / _DIRECTION_NORM_ORDER
