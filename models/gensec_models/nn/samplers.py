"""Noise schedules and samplers for any diffusion whose state is `signal_weight * clean + noise_weight * epsilon`.

Equation numbers refer to GenSeC-PC.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import sqrt
from typing import Literal, NamedTuple, get_args

import torch
from torch import Tensor

from gensec_models.base.errors import InputError
from gensec_models.base.limits import MAX_OUTPUT_POINTS, OBJECT_POINT_COUNT

SamplerName = Literal["auto", "rectified", "ddim", "ddpm"]


@dataclass(frozen=True)
class Sampling:
    """Settings of a diffusion decoder.

    Attributes:
        sampler: The sampling algorithm, or `auto` for the model's default.
        steps: Number of denoising steps, or 0 for the model's default.
        points: Number of points to generate.
        seed: Seed of the sampling noise.
    """

    sampler: SamplerName = "auto"
    steps: int = 0
    points: int = OBJECT_POINT_COUNT
    seed: int = 0

    def __post_init__(self) -> None:
        if self.sampler not in get_args(SamplerName):
            raise InputError(f"sampler={self.sampler} is not supported; use auto, rectified, ddim or ddpm")
        if self.steps < 0:
            raise InputError(f"steps={self.steps} is negative; use a positive count, or 0 for the model's default")
        if not 1 <= self.points <= MAX_OUTPUT_POINTS:
            raise InputError(f"points={self.points} is out of range; use a count from 1 to {MAX_OUTPUT_POINTS:,}")


class NoiseLevel(NamedTuple):
    """One step of a noise schedule.

    Attributes:
        time: The time value on which the denoiser is conditioned.
        signal_weight: Weight of the clean sample in the state.
        noise_weight: Weight of the unit-variance noise in the state.
    """

    time: float
    signal_weight: float
    noise_weight: float


Denoiser = Callable[[Tensor, NoiseLevel], Tensor]
"""Estimates the clean sample from a state at a given noise level."""


def make_rectified_flow_schedule(step_count: int) -> list[NoiseLevel]:
    """Return evenly spaced levels of the straight path `(1 - time) * clean + time * epsilon`, from time 1 down."""
    times = [step / step_count for step in range(step_count, 0, -1)]
    return [NoiseLevel(time=time, signal_weight=1 - time, noise_weight=time) for time in times]


def make_sigma_schedule(step_count: int, initial_sigma: float) -> list[NoiseLevel]:
    """Return levels of the state `clean + sigma * epsilon`, where sigma falls linearly from `initial_sigma`."""
    return [
        NoiseLevel(time=step / step_count, signal_weight=1, noise_weight=initial_sigma * step / step_count)
        for step in range(step_count, 0, -1)
    ]


def sample_ddim(denoise: Denoiser, state: Tensor, levels: Sequence[NoiseLevel]) -> Tensor:
    """Sample deterministically with DDIM (eq. 26 with sigma = 0). On a straight path, these are Euler steps.

    Args:
        denoise: The denoiser, which is called once for each level.
        state: The state at `levels[0]`.
        levels: The schedule, from the noisiest level down.

    Returns:
        The denoiser's estimate of the clean sample at the last level.
    """
    for level, next_level in pairwise(levels):
        clean = denoise(state, level)
        state = (
            next_level.signal_weight * clean
            + next_level.noise_weight * (state - level.signal_weight * clean) / level.noise_weight
        )
    return denoise(state, levels[-1])


def sample_ddpm(denoise: Denoiser, state: Tensor, levels: Sequence[NoiseLevel], generator: torch.Generator) -> Tensor:
    """Sample ancestrally with DDPM (eq. 23): each step draws from the posterior of the forward process.

    Args:
        denoise: The denoiser, which is called once for each level.
        state: The state at `levels[0]`.
        levels: The schedule, from the noisiest level down.
        generator: Source of the noise that each step adds.

    Returns:
        The denoiser's estimate of the clean sample at the last level.
    """
    for level, next_level in pairwise(levels):
        clean = denoise(state, level)
        # The correlation between the unit-variance noise at this level and at the next.
        correlation = level.signal_weight * next_level.noise_weight / (next_level.signal_weight * level.noise_weight)
        new_noise = torch.randn(state.shape, generator=generator, device=generator.device).to(state.device)
        retained_noise = correlation * (state - level.signal_weight * clean) / level.noise_weight
        noise = retained_noise + sqrt(1 - correlation**2) * new_noise
        state = next_level.signal_weight * clean + next_level.noise_weight * noise
    return denoise(state, levels[-1])


def run_sampler(
    sampling: Sampling, denoise: Denoiser, state: Tensor, levels: Sequence[NoiseLevel], generator: torch.Generator
) -> Tensor:
    """Call `sample_ddpm` if `sampling.sampler` is `ddpm`, and `sample_ddim` for every other sampler."""
    if sampling.sampler == "ddpm":
        return sample_ddpm(denoise, state, levels, generator)
    return sample_ddim(denoise, state, levels)


def limit_gradient_to_level(denoise: Denoiser, gradient_level: NoiseLevel) -> Denoiser:
    """Wrap a denoiser so that it records gradients only at `gradient_level`.

    With the last level of a schedule, backpropagation through a sampler costs the same for any number of steps.
    """

    def denoise_with_limited_gradient(state: Tensor, level: NoiseLevel) -> Tensor:
        with torch.set_grad_enabled(torch.is_grad_enabled() and level == gradient_level):
            return denoise(state, level)

    return denoise_with_limited_gradient
