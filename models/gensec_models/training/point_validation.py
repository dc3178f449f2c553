"""Measures a point codec's Chamfer distance on a set of clouds, over a symbol-level AWGN channel."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gensec_models.base.arrays import FloatArray
from gensec_models.base.limits import OBJECT_POINT_COUNT, POINT_CODEC_MAX_SNR_DB, POINT_CODEC_MIN_SNR_DB
from gensec_models.clouds.dataset import DatasetSplit, find_keypoint_indices
from gensec_models.nn.distances import compute_chamfer_distance
from gensec_models.nn.samplers import Sampling
from gensec_models.pointcodec.model import PointModel
from gensec_models.pointcodec.symbols import make_rate_mask
from gensec_models.symbol_channel import transmit
from gensec_models.training.augmentation import draw_patch_mask, normalize_to_unit_rms

_BATCH_SIZE = 32


class AwgnCondition(NamedTuple):
    """An AWGN channel whose SNR the encoder knows.

    Attributes:
        rate: Number of real symbols. 0 bypasses the JSCC encoder, the channel and the JSCC decoder.
        snr_db: SNR per real symbol.
    """

    rate: int
    snr_db: float


def _find_keypoint_indices(split: DatasetSplit, batch_slice: slice, device: torch.device) -> Tensor | None:
    """Return the indices of the keypoints in a batch of the split's clouds, or None if the split has no keypoints."""
    if split.keypoints is None:
        return None
    pairs = zip(split.clouds[batch_slice, :OBJECT_POINT_COUNT], split.keypoints[batch_slice], strict=True)
    indices = np.array([find_keypoint_indices(cloud, keypoints) for cloud, keypoints in pairs])
    return torch.from_numpy(indices).to(device)


def _transmit_feature(
    model: PointModel, feature: Tensor, condition: AwgnCondition, generator: torch.Generator
) -> Tensor:
    """Return the feature as received after JSCC encoding, AWGN and JSCC decoding."""
    if condition.rate == 0:
        return feature
    rate = torch.full((len(feature),), float(condition.rate), device=feature.device)
    snr_db = torch.full((len(feature),), float(condition.snr_db), device=feature.device)
    symbols = model.encode(feature, snr_db.clamp(POINT_CODEC_MIN_SNR_DB, POINT_CODEC_MAX_SNR_DB), rate)
    estimates, reliability = transmit(symbols, snr_db, make_rate_mask(rate).float(), generator)
    return model.decode(estimates, reliability, rate)


@torch.no_grad()
def measure_chamfer_distances(
    model: PointModel,
    split: DatasetSplit,
    conditions: Sequence[AwgnCondition],
    sampling: Sampling | None = None,
    masked_fraction: float = 0,
) -> FloatArray:
    """Measure the Chamfer distance of each cloud under each condition.

    All conditions get the same noise, so that noise does not hide the differences between them.

    Args:
        model: The model to evaluate.
        split: The clouds, of which the first 1,024 points are used.
        conditions: The channels to send them through.
        sampling: Settings of the diffusion decoder. The default is the model's own.
        masked_fraction: Fraction of each cloud's patches that is masked, like the recipe setting of this name.

    Returns:
        Shape (conditions, clouds), with each source cloud scaled to the unit ball.
    """
    device = next(model.parameters()).device
    sampling = sampling or Sampling()
    distances = np.zeros((len(conditions), len(split.clouds)))
    for start in range(0, len(split.clouds), _BATCH_SIZE):
        batch_slice = slice(start, start + _BATCH_SIZE)
        points = normalize_to_unit_rms(torch.from_numpy(split.clouds[batch_slice, :OBJECT_POINT_COUNT]).float()).to(
            device
        )
        squared_radii = points.square().sum(dim=2).amax(dim=1)
        keypoints = _find_keypoint_indices(split, batch_slice, device)
        mask_generator = torch.Generator().manual_seed(start)
        patch_mask = draw_patch_mask(len(points), model.sizes.patches, masked_fraction, mask_generator)
        feature = model.semantic_encoder(points, keypoints, patch_mask.to(device))
        for condition_index, condition in enumerate(conditions):
            generator = torch.Generator().manual_seed(sampling.seed + start)
            received_feature = _transmit_feature(model, feature, condition, generator)
            decoded_points = model.diffusion_decoder(received_feature, sampling, generator)
            chamfer_distances, _ = compute_chamfer_distance(points, decoded_points)
            distances[condition_index, batch_slice] = (chamfer_distances / squared_radii).cpu().numpy()
    return distances
