"""The samplers, on a Gaussian distribution whose exact denoiser is known."""

import numpy as np
import pytest
import torch

from gensec_models.nn.samplers import NoiseLevel, make_rectified_flow_schedule, sample_ddim, sample_ddpm
from gensec_models.pointcodec.pooled.diffusion import PooledDiffusionDecoder
from gensec_models.pointcodec.weights import load_weights

MEAN = 1
STD = 2
SAMPLE_COUNT = 20_000


def denoise_gaussian(state, level: NoiseLevel):
    """Return the posterior mean of a clean sample that is drawn from a Gaussian of `MEAN` and `STD`."""
    state_variance = STD**2 * level.signal_weight**2 + level.noise_weight**2
    return MEAN + STD**2 * level.signal_weight * (state - level.signal_weight * MEAN) / state_variance


@pytest.fixture(scope="module", params=["rectified-flow", "paper"])
def levels(request):
    if request.param == "rectified-flow":
        return make_rectified_flow_schedule(1000)
    decoder: PooledDiffusionDecoder = load_weights("pooled").model.diffusion_decoder
    return decoder.make_schedule(2000)


def test_ddim_maps_noise_affinely_to_gaussian(levels):
    noise = torch.randn(SAMPLE_COUNT, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(sample_ddim(denoise_gaussian, noise, levels), MEAN + STD * noise, atol=0.04, rtol=0)


def test_ddpm_draws_gaussian_independently_of_initial_noise(levels):
    generator = torch.Generator().manual_seed(0)
    noise = torch.randn(SAMPLE_COUNT, generator=generator)
    samples = sample_ddpm(denoise_gaussian, noise, levels, generator)
    assert samples.mean().item() == pytest.approx(MEAN, abs=0.05)
    assert samples.std().item() == pytest.approx(STD, abs=0.05)
    assert abs(np.corrcoef(samples, noise)[0, 1]) < 0.05
