"""The search for the rotation that aligns an object with the coordinate axes."""

import numpy as np
import pytest
import trimesh

from gensec_models.pointcodec.rotation import QuantizedRotation
from gensec_models.pointcodec.surface.orientation import estimate_axis_alignment


@pytest.fixture(scope="module")
def box_points():
    return trimesh.sample.sample_surface(trimesh.creation.box((2, 1.4, 1)), 1024, seed=0)[0].astype(np.float32)


def test_aligned_box_is_not_rotated(box_points):
    assert estimate_axis_alignment(box_points) == QuantizedRotation()


def test_oblique_box_is_aligned_with_axes(box_points, oblique_rotation):
    alignment = estimate_axis_alignment((box_points @ oblique_rotation).astype(np.float32))
    assert np.abs(oblique_rotation @ alignment.matrix).max(1).min() > 0.995
