"""Rendered views and photos of a unit sphere."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gensec_models.keypoints.surface import SurfaceGraph
from gensec_models.keypoints.views import load_photo_views, make_fibonacci_sphere, render_views

SPHERE = SurfaceGraph(make_fibonacci_sphere(1024))
MARKED_POINT = np.array([0.8, 0.6, 0])


def test_rendered_view_shows_only_near_hemisphere():
    visible_fractions = [view.is_visible.mean() for view in render_views(SPHERE, 6)]
    assert visible_fractions == pytest.approx([0.45] * 6, abs=0.05)


def test_six_rendered_views_cover_all_points():
    assert np.any([view.is_visible for view in render_views(SPHERE, 6)], 0).all()


@pytest.fixture
def photo_view():
    """The view of a camera on the +x axis, whose photo is red at `MARKED_POINT` and has half the declared size."""
    photo = Image.new("RGB", (200, 150), "black")
    marker_row = 75 - 28
    photo.paste("red", (96, marker_row - 4, 104, marker_row + 4))
    photo.save("a.png")
    camera_to_world = [[0, 0, 1, 4], [0, 1, 0, 0], [-1, 0, 0, 0], [0, 0, 0, 1]]
    frames = [{"file_path": name, "transform_matrix": camera_to_world} for name in ("./a", "missing.png")]
    Path("transforms.json").write_text(json.dumps({"w": 400, "h": 300, "fl_x": 300, "frames": frames}))
    (view,) = load_photo_views(SPHERE, Path("transforms.json"), 10)
    return view


def test_point_projects_onto_its_pixel_in_photo(photo_view):
    marked_index = (SPHERE.points @ MARKED_POINT).argmax()
    column, row = photo_view.pixel_coordinates[marked_index].astype(int)
    assert photo_view.image[row, column].tolist() == [1, 0, 0]


def test_photo_shows_only_points_that_face_camera(photo_view):
    assert photo_view.is_visible[SPHERE.points[:, 0] > 0.5].all()
    assert not photo_view.is_visible[SPHERE.points[:, 0] < -0.2].any()
