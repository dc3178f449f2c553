from types import SimpleNamespace

import numpy as np
import pytest
import torch

from gensec_models.images.view import View
from gensec_models.scenes.lifting import VoxelMask, lift_mask, remove_background, remove_floaters
from gensec_models.scenes.rendering import render_field
from support import make_camera_ring

WRONGLY_SEGMENTED_VIEW = "3"


@pytest.fixture(scope="module")
def render_true_mask(create_ball_field):
    """Return a function that renders where the first of the two balls is visible to a camera."""
    field = create_ball_field()
    vertex_x = field.vertices[:, 0] * field.cell_size - 1
    # The first ball lies at x < 0.33, and gets full red; the second gets none.
    field.color[:, 0] = 50 * (0.33 - vertex_x)
    return lambda camera: render_field(field, camera)[..., 0] > 0.5


@pytest.fixture(scope="module")
def lifting_result(create_ball_field, render_true_mask):
    """Lift the first ball's mask through nine views, in one of which the segmenter returns only the other ball."""
    field = create_ball_field()
    views = [
        View(name=str(index), pixels=render_field(field, camera), camera=camera)
        for index, camera in enumerate(make_camera_ring(9, 48))
    ]

    def segment(view, _points):
        both_balls = view.pixels[..., 3] > 0.5
        first_ball = render_true_mask(view.camera)
        masks = [both_balls & ~first_ball] if view.name == WRONGLY_SEGMENTED_VIEW else [both_balls, first_ball]
        return np.array(masks), np.full(len(masks), 0.9)

    return lift_mask(field, views, render_true_mask(views[0].camera), segment, lambda _view_count: None)


@pytest.fixture(scope="module")
def masked_view(create_ball_field, lifting_result):
    """Return a view that the lifting did not use, without its background. One ball partly occludes the other."""
    voxel_mask: VoxelMask = lifting_result[0]
    camera = make_camera_ring(16, 48)[3]
    view = View(name="", pixels=render_field(create_ball_field(), camera), camera=camera)
    return remove_background(view, voxel_mask, voxel_mask.extract_object_field())


def test_lifting_rejects_only_the_mask_of_the_wrong_object(lifting_result):
    _, accepted_masks = lifting_result
    assert set(accepted_masks) == set("012345678") - {WRONGLY_SEGMENTED_VIEW}


def test_lifted_mask_segments_a_new_view(masked_view, render_true_mask):
    actual_mask = masked_view.pixels[..., 3] > 0.5
    expected_mask = render_true_mask(masked_view.camera)
    assert (actual_mask & expected_mask).sum() / (actual_mask | expected_mask).sum() > 0.85


def test_occluded_pixels_become_nan(masked_view):
    assert np.isnan(masked_view.pixels[..., 3]).sum() > 10


def make_square_mask(has_slit):
    mask = np.zeros((64, 64), bool)
    mask[10:54, 10:54] = True
    if has_slit:
        mask[30:33, 10:40] = False
    return mask


@pytest.mark.parametrize(
    ("segmenter_mask", "expected_alpha"),
    [(None, np.nan), (make_square_mask(has_slit=False), 1), (make_square_mask(has_slit=True), 0)],
    ids=["no_mask", "solid_mask", "mask_with_slit"],
)
def test_segmenter_mask_decides_a_narrow_gap_in_the_lifted_mask(create_ball_field, segmenter_mask, expected_alpha):
    coverage = make_square_mask(has_slit=True).astype(float)
    voxel_mask = SimpleNamespace(project=lambda _camera: (coverage, 1 - coverage))
    empty_field = create_ball_field()
    empty_field.density[:] = -100
    view = View(name="", pixels=np.ones((64, 64, 4)), camera=make_camera_ring(1, 64)[0])
    pixels = remove_background(view, voxel_mask, empty_field, segmenter_mask).pixels
    np.testing.assert_equal(pixels[31, 25, 3], expected_alpha)


def test_remove_floaters_deletes_a_tiny_component_and_retains_both_balls(create_ball_field):
    camera = make_camera_ring(1, 64)[0]
    field = create_ball_field()
    expected = render_field(field, camera)
    floater_vertex = (field.vertices == torch.tensor([4, 16, 16])).all(1)
    field.density[floater_vertex] = 200
    assert np.abs(render_field(field, camera) - expected).max() > 0.2
    assert render_field(remove_floaters(field), camera) == pytest.approx(expected, abs=0.02)
