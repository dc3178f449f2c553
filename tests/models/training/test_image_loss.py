import pytest
import torch
from skimage import data

from gensec_models.imagecodec.weights import IMAGE_WEIGHTS
from gensec_models.training.image_loss import transmit_features


def test_the_gradient_of_the_gains_matches_a_finite_difference():
    """If gradients skip a part of the channel, the gains drift during long training."""
    model = IMAGE_WEIGHTS.load("ascm").model
    colors = torch.tensor(data.astronaut()[:256:4, :256:4] / 255).float()
    images = torch.cat([colors, torch.ones(64, 64, 1)], dim=2).permute(2, 0, 1)[None]
    mask_levels = torch.full((1, 4, 4), 5)
    snr_db = torch.zeros(1)
    # All features but the three mean colors.
    direction = torch.arange(96) >= 3
    initial_log_gains = model.log_gains.data.clone()

    def compute_error(offset):
        model.log_gains.data = initial_log_gains + offset * direction
        features = model.extract_features(images, snr_db).features
        received = transmit_features(model, features, mask_levels, snr_db, snr_db, torch.Generator().manual_seed(0))
        return (model.generate_images(*received) - images).norm()

    compute_error(0).backward()
    expected_slope = (compute_error(0.02) - compute_error(-0.02)).item() / 0.04
    assert (model.log_gains.grad * direction).sum().item() == pytest.approx(expected_slope, rel=0.05)
