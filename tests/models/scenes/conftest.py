import numpy as np
import pytest
import torch

from gensec_models.scenes.field import RadianceField
from gensec_models.scenes.region import Region
from support import SPHERE_CENTERS


@pytest.fixture(scope="session")
def create_ball_field():
    """Return a function that creates a field of two colored balls, of radius 0.27, at BALLS relative to `center`."""

    def create_field(center=(0, 0, 0)):
        field = RadianceField(Region(center=np.array(center, float), radius=1), torch.ones(32, 32, 32, dtype=bool))
        vertices = field.vertices.numpy() * field.cell_size - 1
        center_distances = np.linalg.norm(vertices[:, None] - SPHERE_CENTERS, axis=2).min(axis=1)
        field.density[:, 0] = torch.tensor(300 * (0.27 - center_distances))
        field.color[:, :3] = torch.tensor(5 * vertices)
        return field

    return create_field
