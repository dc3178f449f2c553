import numpy as np
import pytest
import torch

from gensec_models.images.metrics import compute_mean_image_metrics
from gensec_models.images.view import View
from gensec_models.scenes.bounds import estimate_region
from gensec_models.scenes.field import RadianceField
from gensec_models.scenes.fitting import fit_field
from gensec_models.scenes.rendering import compute_surface_points, render_field
from support import SPHERE_CENTERS, make_camera_ring

pytestmark = pytest.mark.slow

GEOREFERENCED_CENTER = (5.6e6, 4e5, 100)
"""Too far from the origin for float32 world coordinates."""
BALL_RADIUS = 0.27
REQUIRES_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=REQUIRES_GPU)])
def fitted_scene(request, create_ball_field, tmp_path_factory):
    """Return a field that was fitted to 16 views, saved and loaded again; and one held-out view."""
    device = torch.device(request.param)
    true_field = create_ball_field(GEOREFERENCED_CENTER)
    cameras = make_camera_ring(17, 48, GEOREFERENCED_CENTER)
    held_out_view, *views = [
        View(name="", pixels=render_field(true_field, camera), camera=camera) for camera in cameras
    ]
    path = tmp_path_factory.mktemp("fitted") / "field.safetensors"
    fit_field(views, estimate_region(views), 100, device).save(path)
    return RadianceField.load(path, device), held_out_view


def test_fitted_field_renders_a_held_out_view(fitted_scene):
    field, view = fitted_scene
    metrics = compute_mean_image_metrics([view.pixels], [render_field(field, view.camera)])
    assert metrics["box_psnr_db"] > 23


def test_fitted_field_recovers_the_surface(fitted_scene):
    field, view = fitted_scene
    points, _ = compute_surface_points(field, view.camera)
    radii = np.linalg.norm(points[:, None] - GEOREFERENCED_CENTER - SPHERE_CENTERS, axis=2).min(axis=1)
    assert np.median(np.abs(radii - BALL_RADIUS)) < 0.04
