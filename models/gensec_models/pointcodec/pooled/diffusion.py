"""The paper's diffusion decoder, which generates all points from one feature vector (GenSeC-PC section III-C)."""

import torch
from torch import Tensor, nn

from gensec_models.nn.layers import ConditionedStack
from gensec_models.nn.samplers import Denoiser, NoiseLevel, Sampling, run_sampler
from gensec_models.pointcodec.recipe import PooledSizes

_MAX_COORDINATE = 5
"""Limits the clean points that are derived from a noise prediction, in RMS radii of the object."""
_TIME_FEATURE_COUNT = 3
_TIME_FEATURE_SCALE = 3
"""Scales the time features of a network that predicts velocity."""


class PooledDiffusionDecoder(nn.Module):
    """A diffusion model of an object's points, conditioned on the pooled feature.

    Attributes:
        pretrained: The denoising network of the samplers `ddpm` and `ddim`.
        rectified: A copy that is fine-tuned for few steps, for the sampler `rectified`.
        betas: Variance of the noise that each step of the forward process adds, shape (diffusion_steps,).
        signal_weights: Weight of the clean points in the state at each step, shape (diffusion_steps,).
        noise_weights: Weight of the noise in the state at each step, shape (diffusion_steps,).
    """

    def __init__(self, sizes: PooledSizes) -> None:
        super().__init__()
        self.sizes = sizes
        widths = (3, *sizes.denoiser_widths, 3)
        self.pretrained = ConditionedStack(widths, sizes.feature_width + _TIME_FEATURE_COUNT)
        self.rectified = ConditionedStack(widths, sizes.feature_width + _TIME_FEATURE_COUNT)
        betas = torch.linspace(*sizes.betas, sizes.diffusion_steps, dtype=torch.float64)
        cumulative_alphas = (1 - betas).cumprod(0)  # eq. 22
        self.betas = nn.Buffer(betas.float(), persistent=False)
        self.signal_weights = nn.Buffer(cumulative_alphas.sqrt().float(), persistent=False)
        self.noise_weights = nn.Buffer((1 - cumulative_alphas).sqrt().float(), persistent=False)

    def _embed_time(self, step: Tensor) -> Tensor:
        """Return three features for each index in `step`, along a new last axis."""
        beta = self.betas[step]
        if self.sizes.prediction == "noise":
            return torch.stack([beta, beta.sin(), beta.cos()], -1)
        # The paper's three features, above, barely vary over the schedule, which a short training cannot afford.
        features = [beta / self.betas[-1], self.signal_weights[step], self.noise_weights[step]]
        return _TIME_FEATURE_SCALE * torch.stack(features, -1)

    def predict(self, network: ConditionedStack, feature: Tensor, state: Tensor, step: Tensor) -> Tensor:
        """Predict the noise or the velocity, as the recipe's `prediction` selects, in several states of each object.

        Args:
            network: `pretrained` or `rectified`.
            feature: Shape (batch, 1, feature_width).
            state: Shape (batch, state_count, point_count, 3).
            step: Each state's index in the forward process, shape (batch, state_count).

        Returns:
            The shape of `state`.
        """
        condition = torch.cat([feature.expand(-1, step.shape[1], -1), self._embed_time(step)], -1)  # eq. 24
        output: Tensor = network(state, condition)  # eq. 25
        return output + state if self.sizes.prediction == "noise" else output

    def make_schedule(self, step_count: int) -> list[NoiseLevel]:
        """Select up to `step_count` distinct steps of the forward process for sampling, the noisiest first.

        They are spaced quadratically, since the upper half of the forward process contains almost no signal.
        """
        total_step_count = self.sizes.diffusion_steps
        step_count = min(step_count, total_step_count)
        steps = [max(total_step_count * rank**2 // step_count**2, rank) - 1 for rank in range(step_count, 0, -1)]
        signal_weights = self.signal_weights.tolist()
        noise_weights = self.noise_weights.tolist()
        return [
            NoiseLevel(time=step, signal_weight=signal_weights[step], noise_weight=noise_weights[step])
            for step in steps
        ]

    def make_denoiser(self, network: ConditionedStack, feature: Tensor) -> Denoiser:
        """Create the function that estimates the clean points from a state of shape (batch, point_count, 3).

        Args:
            network: `pretrained` or `rectified`.
            feature: The condition, shape (batch, 1, feature_width).
        """

        def denoise(state: Tensor, level: NoiseLevel) -> Tensor:
            step = torch.full((len(state), 1), int(level.time), device=state.device)
            prediction = self.predict(network, feature, state[:, None], step)[:, 0]
            if self.sizes.prediction == "velocity":
                return level.signal_weight * state - level.noise_weight * prediction
            # At the noisiest step, this division magnifies the network's error 160-fold.
            clean = (state - level.noise_weight * prediction) / level.signal_weight
            return clean.clamp(-_MAX_COORDINATE, _MAX_COORDINATE)

        return denoise

    def forward(self, feature: Tensor, sampling: Sampling, generator: torch.Generator) -> Tensor:
        """Generate the points of a batch of received features.

        Args:
            feature: Shape (batch, 1, feature_width).
            sampling: The sampler, the step count and the point count. By default, `ddpm` takes every step of the
                forward process.
            generator: Source of the noise.

        Returns:
            Shape (batch, sampling.points, 3).
        """
        default_step_count = self.sizes.diffusion_steps if sampling.sampler == "ddpm" else self.sizes.sampling_steps
        sampler = self.sizes.sampler if sampling.sampler == "auto" else sampling.sampler
        network = self.rectified if sampler == "rectified" else self.pretrained
        noise = torch.randn(len(feature), sampling.points, 3, generator=generator, device=generator.device)
        levels = self.make_schedule(sampling.steps or default_step_count)
        return run_sampler(sampling, self.make_denoiser(network, feature), noise.to(feature.device), levels, generator)
