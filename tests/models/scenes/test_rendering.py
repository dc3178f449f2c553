import numpy as np
import pytest
import torch

from gensec_models.images.camera import Camera
from gensec_models.scenes.field import RadianceField
from gensec_models.scenes.region import Region
from gensec_models.scenes.rendering import render_field


def test_uniform_fog_follows_the_beer_lambert_law():
    field = RadianceField(Region(center=np.zeros(3), radius=1), torch.ones(16, 16, 16, dtype=bool))
    # The inverse softplus of 0.004 gives an optical depth of 0.4 per unit, and the rays cross 2 units.
    field.density += np.log(np.expm1(0.004))
    camera = Camera.look_at(np.zeros(3), np.array([0, 0, 3.0]), np.array([0, 1, 0]), focal=1000, image_size=2)
    expected_alpha = 1 - np.exp(-0.8)
    assert render_field(field, camera)[0, 0] == pytest.approx(expected_alpha * np.array([0.5, 0.5, 0.5, 1]), abs=1e-3)
