"""The loss that trains a point codec with a latent of tokens, end to end through random channels."""

import numpy as np
import torch
from torch import Tensor

from gensec_models.nn.distances import compute_chamfer_distance, compute_sliced_wasserstein
from gensec_models.nn.samplers import Sampling
from gensec_models.pointcodec.model import PointModel
from gensec_models.pointcodec.recipe import Stage
from gensec_models.pointcodec.token.diffusion import TokenDiffusionDecoder
from gensec_models.training.augmentation import CloudBatch
from gensec_models.training.point_channels import TrainingChannel, draw_link_conditions

# Added to the distances before their logarithms, which bounds the gradient of a nearly perfect frame.
CHAMFER_FLOOR = 2e-3
_TRANSPORT_FLOOR = 1e-4
# Each batch draws its number of sampler steps from these. Repetition makes a count more likely.
_SAMPLER_STEP_COUNTS = (1, 1, 2, 2, 2, 4)
# The denoising loss uses every fourth point of a token, and clips target offsets at this many noise scales.
_DENOISING_POINT_STRIDE = 4
_MAX_TARGET_OFFSET = 3


def _compute_denoising_loss(
    decoder: TokenDiffusionDecoder, feature: Tensor, target_points: Tensor, generator: torch.Generator
) -> Tensor:
    """Compute the diffusion loss (GenSeC-PC eq. 27, on a straight path), at a random time for each token.

    The clean sample is the offset from each coarse point in `feature` to its point in `target_points`.
    """
    coarse_points, tokens = decoder.split_feature(feature.detach())
    offsets = (target_points.reshape(coarse_points.shape) - coarse_points) / decoder.sizes.noise_scale
    offsets = offsets[:, :, ::_DENOISING_POINT_STRIDE].clamp(-_MAX_TARGET_OFFSET, _MAX_TARGET_OFFSET)
    centered_points = coarse_points - coarse_points.mean(2, keepdim=True)
    times = torch.rand(*tokens.shape[:2], 1, generator=generator, device=tokens.device)
    noise = torch.randn(offsets.shape, generator=generator, device=tokens.device)
    noisy_offsets = torch.lerp(offsets, noise, times[..., None])
    predicted_offsets = decoder.denoise(centered_points[:, :, ::_DENOISING_POINT_STRIDE], tokens, noisy_offsets, times)
    return (predicted_offsets - offsets).square().mean()


def compute_token_loss(
    model: PointModel,
    batch: CloudBatch,
    stage: Stage,
    channel: TrainingChannel,
    rng: np.random.Generator,
    generator: torch.Generator,
) -> Tensor:
    """Compute the loss of a `joint` stage, with each cloud sent at a random rate and SNR.

    The loss is the log Chamfer distance, plus the log sliced Wasserstein distance and the diffusion loss, weighted as
    `stage` says. The logarithms keep any one SNR or rate from dominating.
    """
    decoder = model.diffusion_decoder
    assert isinstance(decoder, TokenDiffusionDecoder)
    cloud_count = len(batch.points)
    device = batch.points.device
    link = draw_link_conditions(cloud_count, rng, device)
    patch_mask = torch.rand(cloud_count, model.sizes.patches, generator=generator, device=device) < stage.hidden_share

    feature = model.semantic_encoder(batch.points, batch.keypoint_indices, patch_mask)
    symbols = model.encode(feature, link.feedback_snr_db, link.rate)
    estimates, reliability = channel(symbols, link.snr_db, link.rate, rng, generator)
    received_feature = model.decode(estimates, reliability, link.rate)
    sampling = Sampling(steps=int(rng.choice(_SAMPLER_STEP_COUNTS)))
    decoded_points = decoder(received_feature, sampling, generator)

    reference_points = batch.complete_points if stage.complete else batch.points
    chamfer_distances, nearest_reference_points = compute_chamfer_distance(reference_points, decoded_points)
    chamfer_loss = (chamfer_distances + CHAMFER_FLOOR).log().mean()
    transport_loss = (
        (compute_sliced_wasserstein(reference_points, decoded_points, generator) + _TRANSPORT_FLOOR).log().mean()
    )
    denoising_loss = _compute_denoising_loss(decoder, received_feature, nearest_reference_points, generator)
    return chamfer_loss + stage.transport_weight * transport_loss + stage.denoising_weight * denoising_loss
