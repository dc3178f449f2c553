"""The training loss of the image codecs.

ASCM is trained by self-distillation: one network sends each image with all features (the teacher) and with only those
that a mask keeps (the student). A block's mask level selects how many features it sends. The other designs have no
mask. Reconstruction losses are logarithms of squared error, so that no SNR or rate dominates.
"""

from math import ceil

import torch
from torch import Tensor
from torch.nn import functional

from gensec_models.imagecodec.manifest import STD_STEPS_PER_OCTAVE
from gensec_models.imagecodec.model import (
    BLOCK_SIZE,
    IMAGE_SNR_RANGE_DB,
    MAX_MASK_LEVEL,
    MSE_FLOOR,
    ImageModel,
    to_centered_channels,
)
from gensec_models.imagecodec.power import POWER_GROUP_COUNT, PowerAllocation
from gensec_models.imagecodec.recipe import ImageRecipe
from gensec_models.symbol_channel import transmit

# The true SNR differs from the feedback SNR by a fade, or else by an estimation error.
_FADE_PROBABILITY = 0.3
_FADE_RANGE_DB = (-7, 4)
_ESTIMATION_ERROR_RANGE_DB = (-1, 1)

# Weight of the VAE's KL divergence from its standard normal prior.
_PRIOR_WEIGHT = 0.01

# Range of the logarithm of the Lagrange multiplier, relative to an image's predicted error with all features.
_LOG_MULTIPLIER_RANGE = (-5.5, -1)
# Some regions try a nearby mask level instead of the best one, so that the mask head learns that level's error too.
_EXPLORATION_PROBABILITY = 0.15
_EXPLORATION_RANGE_LEVELS = (-2.5, 2.5)

# Weight of the mask head's loss, and the log ratio of true to predicted error above which that loss grows linearly.
_ERROR_PREDICTION_WEIGHT = 0.1
_MAX_EXPONENTIAL_LOG_RATIO = 4


def _draw_uniform(value_range: tuple[float, float], shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
    """Draw values uniformly from `value_range`, on the generator's device."""
    low, high = value_range
    return low + (high - low) * torch.rand(shape, generator=generator, device=generator.device)


def _draw_snrs_db(image_count: int, max_snr_db: float, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Draw each image's feedback SNR, which the encoder is given, and its true SNR."""
    shape = (image_count,)
    feedback_snr_db = _draw_uniform((IMAGE_SNR_RANGE_DB[0], max_snr_db), shape, generator)
    is_faded = _draw_uniform((0, 1), shape, generator) < _FADE_PROBABILITY
    fades_db = _draw_uniform(_FADE_RANGE_DB, shape, generator)
    estimation_errors_db = _draw_uniform(_ESTIMATION_ERROR_RANGE_DB, shape, generator)
    return feedback_snr_db, feedback_snr_db + torch.where(is_faded, fades_db, estimation_errors_db)


def transmit_features(
    model: ImageModel,
    features: Tensor,
    mask_levels: Tensor,
    feedback_snr_db: Tensor,
    snr_db: Tensor,
    generator: torch.Generator,
) -> tuple[Tensor, Tensor]:
    """Send features through the JSCC encoder, the power allocation, AWGN and the JSCC decoder.

    Args:
        model: The image model.
        features: Shape (batch, height / 8, width / 8, 96).
        mask_levels: Shape (batch, height / 16, width / 16).
        feedback_snr_db: The SNR that the encoder is given, shape (batch,).
        snr_db: The true SNR, shape (batch,).
        generator: Source of the noise.

    Returns:
        Linear estimates of the features and the received semantic features, as `ImageModel.generate_images` takes them.
    """
    allocation = PowerAllocation(model, mask_levels)
    coefficients = allocation.apply_color_dct(model.encode_channel(features, mask_levels, feedback_snr_db))
    # A real link signals quantized standard deviations, which noise imitates here. The gradient must pass through
    # the deviations too, or the model's gains drift without bound.
    quantization_errors = (
        torch.rand(len(mask_levels), POWER_GROUP_COUNT, generator=generator, device=mask_levels.device) - 0.5
    )
    deviations = allocation.compute_group_stds(coefficients) * 2 ** (quantization_errors / STD_STEPS_PER_OCTAVE)
    scales = allocation.compute_scales(coefficients, deviations, feedback_snr_db)
    symbols = allocation.to_symbols(coefficients, scales)
    estimates, reliability = transmit(symbols.flatten(1), snr_db, allocation.symbol_mask.flatten(1).float(), generator)
    equalized = allocation.equalize(estimates.view_as(coefficients), reliability.view_as(coefficients), scales)
    return model.decode_channel(equalized, mask_levels)


def _compute_block_errors(decoded_images: Tensor, images: Tensor) -> Tensor:
    """Return each block's mean squared error per color channel plus a floor, shape (batch, height / 16, width / 16)."""
    pixel_errors = (to_centered_channels(decoded_images) - to_centered_channels(images)).square().sum(dim=1) / 3
    return functional.avg_pool2d(pixel_errors, BLOCK_SIZE) + MSE_FLOOR


def _compute_reconstruction_loss(block_errors: Tensor) -> Tensor:
    """Average the logarithm of each image's mean squared error."""
    return block_errors.mean(dim=(1, 2)).log().mean()


def _make_full_mask(images: Tensor) -> Tensor:
    """Return the mask levels that send every feature of the images."""
    return torch.full_like(images[:, 0, ::BLOCK_SIZE, ::BLOCK_SIZE], MAX_MASK_LEVEL, dtype=torch.long)


def _sample_vae_features(means: Tensor, log_variances: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Sample a VAE's features, and return them with the weighted KL divergence from the prior."""
    prior_loss = _PRIOR_WEIGHT * (means.square() + log_variances.exp() - log_variances - 1).mean() / 2
    noise = torch.empty_like(means).normal_(generator=generator)
    return means + (log_variances / 2).exp() * noise, prior_loss


def _draw_mask_levels(
    model: ImageModel, images: Tensor, predicted_log_errors: Tensor, region_size: int, generator: torch.Generator
) -> Tensor:
    """Choose each block's mask level by rate-distortion optimization, with a random trade-off for each image.

    Square regions of `region_size` blocks a side share one level. Fully transparent regions get level 0.
    """
    block_errors = predicted_log_errors.detach().exp()
    region_errors = functional.avg_pool2d(block_errors.movedim(3, 1), region_size, ceil_mode=True).movedim(1, 3)
    relative_multipliers = _draw_uniform(_LOG_MULTIPLIER_RANGE, (len(images),), generator).exp()
    lagrange_multipliers = region_errors[..., MAX_MASK_LEVEL].mean(dim=(1, 2)) * relative_multipliers
    best_levels = (region_errors + lagrange_multipliers[:, None, None, None] * model.level_feature_counts).argmin(dim=3)

    is_exploring = _draw_uniform((0, 1), best_levels.shape, generator) < _EXPLORATION_PROBABILITY
    level_offsets = _draw_uniform(_EXPLORATION_RANGE_LEVELS, best_levels.shape, generator).round().long()
    region_levels = torch.where(is_exploring, best_levels + level_offsets, best_levels).clamp(1, MAX_MASK_LEVEL)
    is_transparent = functional.max_pool2d(images[:, 3], region_size * BLOCK_SIZE, ceil_mode=True) == 0
    region_levels = torch.where(is_transparent, 0, region_levels)

    row_count, column_count = block_errors.shape[1:3]
    block_levels = region_levels.repeat_interleave(region_size, dim=1).repeat_interleave(region_size, dim=2)
    return block_levels[:, :row_count, :column_count]


def _compute_distillation_loss(received_features: Tensor, teacher_count: int) -> Tensor:
    """Compute the KL divergence of the student's received features from the teacher's, after a softmax.

    The batch starts with `teacher_count` teacher examples, followed by the student examples of the same images.
    """
    teacher, student = received_features[: 2 * teacher_count].float().log_softmax(dim=3).chunk(2)
    return functional.kl_div(student, teacher.detach(), reduction="none", log_target=True).sum(dim=3).mean()


def _compute_error_prediction_loss(predicted_log_errors: Tensor, mask_levels: Tensor, block_errors: Tensor) -> Tensor:
    """Compute the mask head's loss exp(r) - r, where r is the log ratio of a block's true to its predicted error.

    Its minimum is where the prediction equals the mean error. For large r, the tangent of exp(r) replaces it.
    """
    log_ratios = block_errors.detach().log() - predicted_log_errors.gather(3, mask_levels[..., None])[..., 0]
    clamped_ratios = log_ratios.clamp(max=_MAX_EXPONENTIAL_LOG_RATIO).exp()
    ratios = clamped_ratios * (1 + (log_ratios - _MAX_EXPONENTIAL_LOG_RATIO).relu())
    return (ratios - log_ratios).mean()


def compute_image_loss(
    model: ImageModel, images: Tensor, recipe: ImageRecipe, region_size: int, generator: torch.Generator
) -> Tensor:
    """Send the images over AWGN at random SNRs, and compute the training loss of the model's design.

    Args:
        model: The image model.
        images: RGBA from 0 to 1 with premultiplied alpha, shape (batch, 4, height, width).
        recipe: Gives the SNR range, the fraction of images that the teacher sends, and the distillation weight.
        region_size: Side of the square regions that share a mask level, in blocks. Only ASCM uses it.
        generator: Source of randomness, on the images' device.
    """
    feedback_snr_db, snr_db = _draw_snrs_db(len(images), recipe.highest_snr_db, generator)
    features, predicted_log_errors, log_variances = model.extract_features(images, feedback_snr_db)
    full_mask = _make_full_mask(images)

    # A design without a mask head predicts no errors, and always sends every feature.
    if predicted_log_errors is None:
        prior_loss = features.new_zeros(())
        if log_variances is not None:
            features, prior_loss = _sample_vae_features(features, log_variances, generator)
        received = transmit_features(model, features, full_mask, feedback_snr_db, snr_db, generator)
        return (
            _compute_reconstruction_loss(_compute_block_errors(model.generate_images(*received), images)) + prior_loss
        )

    teacher_count = ceil(recipe.taught_share * len(images))

    def prepend_teacher_examples(tensor: Tensor) -> Tensor:
        return torch.cat([tensor[:teacher_count], tensor])

    student_mask = _draw_mask_levels(model, images, predicted_log_errors, region_size, generator)
    mask_levels = torch.cat([full_mask[:teacher_count], student_mask])
    linear_features, received_features = transmit_features(
        model,
        features=prepend_teacher_examples(features),
        mask_levels=mask_levels,
        feedback_snr_db=prepend_teacher_examples(feedback_snr_db),
        snr_db=prepend_teacher_examples(snr_db),
        generator=generator,
    )
    decoded_images = model.generate_images(linear_features, received_features)
    block_errors = _compute_block_errors(decoded_images, prepend_teacher_examples(images))

    reconstruction_loss = _compute_reconstruction_loss(block_errors)
    distillation_loss = _compute_distillation_loss(received_features, teacher_count)
    prediction_loss = _compute_error_prediction_loss(
        prepend_teacher_examples(predicted_log_errors), mask_levels, block_errors
    )
    return (
        reconstruction_loss
        + recipe.distillation_weight * distillation_loss
        + _ERROR_PREDICTION_WEIGHT * prediction_loss
    )
