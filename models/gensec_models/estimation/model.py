"""GDCE's generator, and the diffusion model that refines its estimate (GAM-3DSC, algorithm 4).

The trained weights depend on the constants that scale the networks' inputs and outputs.
"""

from itertools import pairwise
from math import cos, pi, sin
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from gensec_models.estimation.networks import Mlp, UNet
from gensec_models.estimation.recipe import EstimatorArchitecture
from gensec_models.estimation.smoothers import SMOOTHER_COUNT, SmootherBank
from gensec_models.nn.layers import make_zero_output_mlp

_INPUT_CHANNEL_COUNT = 3
"""Of the result of `make_input_images`."""
_BURST_FEATURE_COUNT = 3
"""The noise power, the energy of the reference symbols, and the number of OFDM symbols."""
# The last two are divided by these values before their logarithm is taken.
_ENERGY_UNIT = 500
_OFDM_SYMBOL_COUNT_UNIT = 30

_DEFAULT_DEGREES_OF_FREEDOM = 16
"""The number of channel parameters that a model without smoothers assumes for its expected error."""
_MIN_ERROR_POWER = 1e-5
"""Added to the expected error power, relative to the channel power (-50 dB)."""
_MAX_IMAGE_VALUE = 4
"""Soft limit of the images that are derived from the smoothers."""
_POSTERIOR_FEATURE_SCALE = 3
"""Scales the smoothers' posterior probabilities at the networks' input."""
_LOGIT_CORRECTION_SCALE = 3
"""Unit of the learned correction of the smoothers' log-likelihoods."""


class ExampleBatch(NamedTuple):
    """A stack of `Example`s as tensors, with the same fields."""

    matched: Tensor
    pilots: Tensor
    noise_power: Tensor
    symbols: Tensor
    gains: Tensor


class GeneratorOutput(NamedTuple):
    """The generator's channel estimate, and the inputs that the diffusion model reuses.

    Attributes:
        gains: The estimate, complex, shape (batch, 16, 48).
        expected_error: The RMS error that the noise power and the pilots imply, shape (batch, 1, 1).
        images: The generator's input images, shape (batch, channels, 16, 48).
        condition: The generator's scalar inputs, shape (batch, condition_width).
    """

    gains: Tensor
    expected_error: Tensor
    images: Tensor
    condition: Tensor


def complex_to_channels(images: Tensor) -> Tensor:
    """Convert complex images (batch, ..., 16, 48) to (batch, channels, 16, 48), with all real parts first."""
    return torch.view_as_real(images).movedim(-1, 1).flatten(1, -3)


def channels_to_complex(channels: Tensor) -> Tensor:
    """Convert a real and an imaginary channel (batch, 2, 16, 48) to a complex image (batch, 16, 48)."""
    return torch.complex(channels[:, 0], channels[:, 1])


def make_input_images(batch: ExampleBatch) -> Tensor:
    """Compute the images on which both the generator and the discriminator are conditioned.

    Returns:
        Shape (batch, 3, 16, 48): the real and the imaginary part of `matched`, and the power of the reference symbols,
        each scaled to order 1.
    """
    mean_pilot_power = batch.pilots.mean((1, 2), keepdim=True)
    matched_amplitude = mean_pilot_power * (1 + batch.noise_power[:, None, None] / mean_pilot_power).sqrt()
    pilot_image = batch.pilots / mean_pilot_power - 1
    return torch.cat([complex_to_channels(batch.matched / matched_amplitude), pilot_image[:, None]], 1)


def _make_burst_features(batch: ExampleBatch) -> Tensor:
    """Return half the logarithms of noise power, reference energy and burst length, shape (batch, 3)."""
    features = [batch.noise_power, batch.pilots.sum((1, 2)) / _ENERGY_UNIT, batch.symbols / _OFDM_SYMBOL_COUNT_UNIT]
    return torch.stack(features, 1).log() / 2


def _compute_expected_error(batch: ExampleBatch, degrees_of_freedom: Tensor | int) -> Tensor:
    """Return the RMS error (batch, 1, 1) of a least-squares fit of `degrees_of_freedom` channel parameters."""
    error_power = batch.noise_power * degrees_of_freedom / batch.pilots.sum((1, 2))
    return (error_power + _MIN_ERROR_POWER).sqrt()[:, None, None]


def _make_smoother_images(batch: ExampleBatch, smoothed: Tensor, blended: Tensor, expected_error: Tensor) -> Tensor:
    """Return as channels the `blended` estimate, its residual, and each of the `smoothed` estimates relative to it."""
    noise_amplitude = (batch.noise_power[:, None, None] * batch.pilots.mean((1, 2), keepdim=True)).sqrt()
    residual = (batch.matched - batch.pilots * blended) / noise_amplitude
    deviations = (smoothed - blended[:, None]) / expected_error[:, None]
    channels = torch.cat([complex_to_channels(image) for image in (blended - 1, residual, deviations)], 1)
    compressed: Tensor = _MAX_IMAGE_VALUE * functional.softsign(channels / _MAX_IMAGE_VALUE)
    return compressed


class EstimatorModel(nn.Module):
    """The networks of a learned channel estimator.

    Before training, it averages the Wiener smoothers by their likelihood. Training changes their weights in that
    average, and adds a correction.

    Attributes:
        generator: `blend` corrects the weights of the smoothers, and `paint` predicts the additive correction.
        denoiser: The diffusion model of the generator's error, or None if the architecture has no refinement.
    """

    def __init__(self, architecture: EstimatorArchitecture) -> None:
        super().__init__()
        self.architecture = architecture
        width = architecture.width
        channel_count = _INPUT_CHANNEL_COUNT
        condition_width = _BURST_FEATURE_COUNT
        self.smoothers = SmootherBank()
        self.generator = nn.ModuleDict()
        if architecture.smoothers:
            channel_count += 2 * (2 + SMOOTHER_COUNT)  # The complex images of `_make_smoother_images`.
            condition_width += 2 * SMOOTHER_COUNT  # Each smoother's log-likelihood and posterior probability.
            self.generator["blend"] = make_zero_output_mlp(condition_width, 4 * width, SMOOTHER_COUNT)
        network_class = UNet if architecture.network == "unet" else Mlp
        self.generator["paint"] = network_class(channel_count, condition_width, width)
        self.denoiser: UNet | None = None
        if architecture.refinement_steps:
            # It also gets two complex images, the estimate and the state, and the cosine and sine of the angle.
            self.denoiser = UNet(channel_count + 2 * 2, condition_width + 2, width)

    def generate(self, batch: ExampleBatch) -> GeneratorOutput:
        """Estimate the normalized channel gains with the generator alone. It does not read `batch.gains`."""
        condition = _make_burst_features(batch)
        images = make_input_images(batch)
        if not self.architecture.smoothers:
            gains = 1 + channels_to_complex(self.generator["paint"](images, condition))
            expected_error = _compute_expected_error(batch, _DEFAULT_DEGREES_OF_FREEDOM)
            return GeneratorOutput(gains=gains, expected_error=expected_error, images=images, condition=condition)

        smoothed = self.smoothers(batch.matched, batch.pilots, batch.noise_power)
        posteriors = smoothed.log_likelihoods.softmax(1)
        expected_error = _compute_expected_error(batch, (posteriors * smoothed.degrees_of_freedom).sum(1) + 1)
        compressed_log_likelihoods = (smoothed.log_likelihoods / 2).asinh() / 2
        condition = torch.cat([condition, compressed_log_likelihoods, _POSTERIOR_FEATURE_SCALE * posteriors], 1)

        blend_logits = smoothed.log_likelihoods + _LOGIT_CORRECTION_SCALE * self.generator["blend"](condition)
        blended = (blend_logits.softmax(1)[..., None, None] * smoothed.gains).sum(1)
        images = torch.cat([images, _make_smoother_images(batch, smoothed.gains, blended.detach(), expected_error)], 1)
        gains = blended + expected_error * channels_to_complex(self.generator["paint"](images, condition))
        return GeneratorOutput(gains=gains, expected_error=expected_error, images=images, condition=condition)

    def denoise(self, estimate: GeneratorOutput, state: Tensor, angle_rad: Tensor) -> Tensor:
        """Predict the correction of the generator's estimate from a noisy version of that correction.

        Args:
            estimate: The result of `generate`.
            state: `cos(angle_rad) * correction + sin(angle_rad) * noise`, shape (batch, 2, 16, 48).
            angle_rad: The noise level, from 0 (clean) to pi / 2 (pure noise), shape (batch,).

        Returns:
            The true gains minus the estimate, in units of `estimate.expected_error`, shape (batch, 2, 16, 48).
        """
        assert self.denoiser is not None
        images = torch.cat([estimate.images, complex_to_channels(estimate.gains - 1), state], 1)
        condition = torch.cat([estimate.condition, torch.stack([angle_rad.cos(), angle_rad.sin()], 1)], 1)
        correction: Tensor = self.denoiser(images, condition)
        return correction

    def refine(self, estimate: GeneratorOutput, step_count: int) -> Tensor:
        """Correct the generator's estimate by DDIM.

        The state starts at zero. Starting from noise would give a random sample, with twice the error of the mean.

        Args:
            estimate: The result of `generate`.
            step_count: Number of denoising steps. With 0, the estimate is returned unchanged.

        Returns:
            Complex normalized gains, shape (batch, 16, 48).
        """
        state = torch.zeros_like(estimate.images[:, :2])
        correction = state
        angles_rad = [pi / 2 * (1 - step / max(step_count, 1)) for step in range(step_count + 1)]
        for angle_rad, next_angle_rad in pairwise(angles_rad):
            correction = self.denoise(estimate, state, state.new_full((len(state),), angle_rad))
            scaled_noise = state - cos(angle_rad) * correction
            state = cos(next_angle_rad) * correction + sin(next_angle_rad) * scaled_noise / sin(angle_rad)
        return estimate.gains + estimate.expected_error * channels_to_complex(correction)
