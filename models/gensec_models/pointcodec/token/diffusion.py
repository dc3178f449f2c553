"""The diffusion decoder of the token design: a denoiser of C-PC blocks on a straight path from noise.

The JSCC decoder gives coarse points. The diffused variable is each point's offset from its coarse position, in units of
the recipe's `noise_scale`: `state(time) = (1 - time) * offset + time * noise`.
"""

import torch
from torch import Tensor, nn

from gensec_models.base.limits import OBJECT_POINT_COUNT
from gensec_models.nn.layers import GROUP_OFFSET_SCALE, ConditionedStack
from gensec_models.nn.samplers import (
    NoiseLevel,
    Sampling,
    limit_gradient_to_level,
    make_rectified_flow_schedule,
    run_sampler,
)
from gensec_models.pointcodec.local_geometry import assign_anchors, find_neighborhoods, sample_disk_offsets
from gensec_models.pointcodec.recipe import TokenSizes

_TIME_FREQUENCY = 3
"""Of the sinusoidal time embedding, in radians over the whole path."""
_DISK_RADIUS_FACTOR = 1.3
"""Enlarges the disks on which additional points are placed when no surface model is used."""


def _resample_points(points: Tensor, point_count: int, generator: torch.Generator) -> Tensor:
    """Return `point_count` points: a subset of the 1,024 `points`, or samples of the tangent plane at each."""
    if point_count > OBJECT_POINT_COUNT:
        disk_offsets = sample_disk_offsets(points, find_neighborhoods(points), point_count, generator)
        anchor_indices = torch.from_numpy(assign_anchors(point_count, OBJECT_POINT_COUNT))
        return points[:, anchor_indices] + _DISK_RADIUS_FACTOR * disk_offsets
    # The points are in k-d order, so evenly spaced indices are spread evenly in space.
    return points[:, torch.arange(point_count) * points.shape[1] // point_count]


class TokenDiffusionDecoder(nn.Module):
    """Generates points from the coarse points and the tokens of a received feature."""

    def __init__(self, sizes: TokenSizes) -> None:
        super().__init__()
        self.sizes = sizes
        # The input is a point's state and its coarse offset. The condition is a token and three time features.
        self.blocks = ConditionedStack((3 + 3, *sizes.denoiser_widths, 3), sizes.width + 3)

    def split_feature(self, feature: Tensor) -> tuple[Tensor, Tensor]:
        """Split a received feature into its coarse points and its tokens.

        Returns:
            The points, shape (batch, token_count, points_per_group, 3), and the tokens, (batch, token_count, width).
        """
        coarse_points = torch.unflatten(feature[..., : -self.sizes.width], -1, (-1, 3))
        return coarse_points, feature[..., -self.sizes.width :]

    def denoise(self, centered_points: Tensor, tokens: Tensor, state: Tensor, time: float | Tensor) -> Tensor:
        """Estimate the clean offsets from a noisy state.

        Args:
            centered_points: The coarse points relative to the center of their group, in the shape of `state`.
            tokens: Shape (batch, token_count, width).
            state: Shape (batch, token_count, points_per_group, 3).
            time: From 0 (clean) to 1 (noise). One value, or one for each token, shape (batch, token_count, 1).

        Returns:
            Offsets in units of `noise_scale`, in the shape of `state`.
        """
        times = time * torch.ones_like(tokens[..., :1])
        angles = _TIME_FREQUENCY * times
        condition = torch.cat([tokens, times, angles.sin(), angles.cos()], -1)  # eq. 24
        # The state contains less signal as the time approaches 1, and none at 1.
        weighted_state = state * (1 - times[..., None])
        offsets: Tensor = self.blocks(torch.cat([weighted_state, GROUP_OFFSET_SCALE * centered_points], -1), condition)
        return offsets

    def estimate_in_one_step(self, feature: Tensor) -> tuple[Tensor, Tensor]:
        """Denoise a received feature in a single step from time 1, where the noise has no effect on the result.

        Returns:
            The points, shape (batch, token_count, points_per_group, 3), and the tokens, (batch, token_count, width).
        """
        coarse_points, tokens = self.split_feature(feature)
        centered_points = coarse_points - coarse_points.mean(2, keepdim=True)
        offsets = self.denoise(centered_points, tokens, torch.zeros_like(coarse_points), 1.0)
        return coarse_points + self.sizes.noise_scale * offsets, tokens

    def forward(self, feature: Tensor, sampling: Sampling, generator: torch.Generator) -> Tensor:
        """Generate the points of a batch of received features.

        The path is already straight, so the samplers `rectified` and `ddim` give the same result. The network always
        generates 1,024 points. For a larger count, points are spread on the tangent planes of those.

        Args:
            feature: The output of `TokenJsccDecoder`.
            sampling: The sampler, the step count and the point count.
            generator: Source of the noise.

        Returns:
            Shape (batch, sampling.points, 3).
        """
        coarse_points, tokens = self.split_feature(feature)
        centered_points = coarse_points - coarse_points.mean(2, keepdim=True)

        def denoise_state(state: Tensor, level: NoiseLevel) -> Tensor:
            return self.denoise(centered_points, tokens, state, level.time)

        noise = torch.randn(coarse_points.shape, generator=generator, device=generator.device).to(feature.device)
        levels = make_rectified_flow_schedule(sampling.steps or self.sizes.sampling_steps)
        offsets = run_sampler(sampling, limit_gradient_to_level(denoise_state, levels[-1]), noise, levels, generator)
        points = (coarse_points + self.sizes.noise_scale * offsets).flatten(1, 2)
        return _resample_points(points, sampling.points, generator)
