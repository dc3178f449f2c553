"""The training stages of a point codec with a pooled latent, from section III-D of the GenSeC-PC paper.

Equation numbers refer to that paper. docs/guides/training.md lists what each stage trains.
"""

import numpy as np
import torch
from torch import Tensor, nn

from gensec_models.base.limits import OBJECT_POINT_COUNT, POINT_CODEC_RATES, POINT_CODEC_TRAINING_SNRS_DB
from gensec_models.nn.distances import compute_chamfer_distance
from gensec_models.nn.layers import ConditionedStack
from gensec_models.nn.samplers import limit_gradient_to_level, sample_ddim
from gensec_models.pointcodec.model import PointModel
from gensec_models.pointcodec.pooled.diffusion import PooledDiffusionDecoder
from gensec_models.pointcodec.pooled.jscc import PooledAdaptation
from gensec_models.pointcodec.recipe import Stage
from gensec_models.training.augmentation import CloudBatch, draw_patch_mask
from gensec_models.training.point_channels import TrainingChannel

# The stages that train the semantic encoder and the denoiser, without a channel.
PRETRAINING_STAGE_KINDS = ("pretrain", "dual_metric")
_JSCC_STAGE_KINDS = ("jscc_base", "jscc_pruned")

# Scales the Chamfer distance between clouds to the magnitude of the squared error that it is added to.
_CHAMFER_WEIGHT = 10
# Keeps the relative feature error finite if a batch's features are all equal.
_VARIANCE_EPSILON = 1e-6


def _get_decoder(model: PointModel) -> PooledDiffusionDecoder:
    """Return the model's diffusion decoder, with its concrete type."""
    assert isinstance(model.diffusion_decoder, PooledDiffusionDecoder)
    return model.diffusion_decoder


def set_gates_pruned(model: PointModel, is_pruned: bool) -> None:
    """Disable or enable the paths through which the JSCC gates see the feature. A token model has no such paths."""
    for module in list(model.modules()):
        if isinstance(module, PooledAdaptation):
            module.set_pruned(is_pruned)


def get_trained_modules(model: PointModel, stage: Stage) -> list[nn.Module]:
    """Return the modules whose parameters `stage` updates."""
    if stage.kind in _JSCC_STAGE_KINDS:
        return [model.jscc_encoder, model.jscc_decoder]
    decoder = _get_decoder(model)
    if stage.kind == "rectify":
        return [decoder.rectified]
    return [model.semantic_encoder, decoder.pretrained]


def reset_rectified_denoiser(model: PointModel) -> None:
    """Copy the pretrained denoiser's weights to the rectified denoiser.

    The `rectify` stage starts from this copy, and a recipe without that stage samples with it.
    """
    decoder = _get_decoder(model)
    decoder.rectified.load_state_dict(decoder.pretrained.state_dict())


def _draw_noise_points(feature: Tensor, shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
    """Draw standard normal points of shape (batch, *shape, 3), for the batch and device of `feature`."""
    return torch.randn(len(feature), *shape, 3, generator=generator, device=feature.device)


def _predict_at_random_steps(
    decoder: PooledDiffusionDecoder,
    denoiser: ConditionedStack,
    feature: Tensor,
    clean_points: Tensor,
    noise: Tensor,
    generator: torch.Generator,
) -> tuple[Tensor, Tensor]:
    """Add noise at one random diffusion step per time segment, and return the denoiser's target and its prediction.

    `clean_points`, `noise` and both results have the shape (batch, segments, points, 3).
    """
    segment_count = noise.shape[1]
    step_count = decoder.sizes.diffusion_steps
    offsets_in_segment = torch.rand(len(noise), segment_count, generator=generator, device=noise.device)
    times = (torch.arange(segment_count, device=noise.device) + offsets_in_segment) / segment_count
    steps = (times * step_count).long().clamp(max=step_count - 1)
    signal_scales = decoder.signal_weights[steps][..., None, None]
    noise_scales = decoder.noise_weights[steps][..., None, None]
    target = noise
    if decoder.sizes.prediction == "velocity":
        target = signal_scales * noise - noise_scales * clean_points
    noisy_points = signal_scales * clean_points + noise_scales * noise
    return target, decoder.predict(denoiser, feature, noisy_points, steps)


def _sample_points(decoder: PooledDiffusionDecoder, feature: Tensor, noise: Tensor, step_count: int) -> Tensor:
    """Run DDIM with the pretrained denoiser from `noise`. Gradients flow through the last step only."""
    noise_levels = decoder.make_schedule(step_count)
    denoise = limit_gradient_to_level(decoder.make_denoiser(decoder.pretrained, feature), noise_levels[-1])
    return sample_ddim(denoise, noise, noise_levels)


def _compute_pretraining_loss(
    decoder: PooledDiffusionDecoder, feature: Tensor, points: Tensor, stage: Stage, generator: torch.Generator
) -> Tensor:
    """Compute the diffusion loss (eq. 27) on random points. A `dual_metric` stage adds a Chamfer distance."""
    permutations = torch.rand(
        stage.time_segments, OBJECT_POINT_COUNT, generator=generator, device=points.device
    ).argsort(dim=1)
    clean_points = points[:, permutations[:, : stage.loss_points]]
    noise = _draw_noise_points(feature, (stage.time_segments, stage.loss_points), generator)
    target, prediction = _predict_at_random_steps(decoder, decoder.pretrained, feature, clean_points, noise, generator)
    diffusion_loss = (target - prediction).square().mean()
    if stage.kind == "pretrain":
        return diffusion_loss
    if stage.chamfer_between == "noises":
        # Eq. 28 as printed.
        chamfer_distances, _ = compute_chamfer_distance(target.flatten(0, 1), prediction.flatten(0, 1))
        return diffusion_loss + chamfer_distances.mean()
    initial_noise = _draw_noise_points(feature, (OBJECT_POINT_COUNT,), generator)
    chamfer_distances, _ = compute_chamfer_distance(
        points, _sample_points(decoder, feature, initial_noise, stage.sampling_steps)
    )
    return diffusion_loss + _CHAMFER_WEIGHT * chamfer_distances.mean()


def _compute_jscc_loss(
    model: PointModel,
    feature: Tensor,
    points: Tensor,
    stage: Stage,
    channel: TrainingChannel,
    rng: np.random.Generator,
    generator: torch.Generator,
) -> Tensor:
    """Compute the feature error plus the Chamfer distance after the channel (eq. 29), at one rate per batch."""
    rate = torch.full((len(points),), int(rng.choice(POINT_CODEC_RATES)), device=points.device)
    snr_db = torch.from_numpy(rng.choice(POINT_CODEC_TRAINING_SNRS_DB, len(points))).float().to(points.device)
    symbols = model.encode(feature, snr_db, rate)
    estimates, reliability = channel(symbols, snr_db, rate, rng, generator)
    received_feature = model.decode(estimates, reliability, rate)
    initial_noise = _draw_noise_points(feature, (stage.loss_points,), generator)
    decoded_points = _sample_points(_get_decoder(model), received_feature, initial_noise, stage.sampling_steps)
    # The feature's scale is arbitrary, so its error is taken relative to its variance over the batch.
    feature_variance = feature.var(dim=0, correction=0).mean() + _VARIANCE_EPSILON
    feature_loss = (feature - received_feature).square().mean() / feature_variance
    chamfer_distances, _ = compute_chamfer_distance(points, decoded_points)
    return feature_loss + _CHAMFER_WEIGHT * chamfer_distances.mean()


def _compute_rectification_loss(
    decoder: PooledDiffusionDecoder, feature: Tensor, stage: Stage, generator: torch.Generator
) -> Tensor:
    """Compute the rectified denoiser's diffusion loss on (feature, noise, sample) triples.

    The frozen pretrained denoiser generates each triple anew, and each is used once.
    """
    noise = _draw_noise_points(feature, (stage.loss_points,), generator)
    teacher_points = _sample_points(decoder, feature, noise, stage.sampling_steps)
    segmented_shape = (-1, stage.time_segments, -1, -1)
    target, prediction = _predict_at_random_steps(
        decoder,
        decoder.rectified,
        feature,
        clean_points=teacher_points[:, None].expand(segmented_shape),
        noise=noise[:, None].expand(segmented_shape),
        generator=generator,
    )
    return (target - prediction).square().mean()


def compute_pooled_loss(
    model: PointModel,
    batch: CloudBatch,
    stage: Stage,
    channel: TrainingChannel,
    rng: np.random.Generator,
    generator: torch.Generator,
) -> Tensor:
    """Encode the batch with a fraction of its patches masked, and compute the loss of `stage`.

    Only the two JSCC stages send the feature through `channel`.
    """
    patch_mask = draw_patch_mask(len(batch.points), model.sizes.patches, stage.hidden_share, generator)
    feature = model.semantic_encoder(batch.points, batch.keypoint_indices, patch_mask)
    if stage.kind == "rectify":
        return _compute_rectification_loss(_get_decoder(model), feature, stage, generator)
    if stage.kind in _JSCC_STAGE_KINDS:
        return _compute_jscc_loss(model, feature, batch.points, stage, channel, rng, generator)
    return _compute_pretraining_loss(_get_decoder(model), feature, batch.points, stage, generator)
