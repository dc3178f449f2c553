"""The nearest-neighbor graph of a cloud."""

import numpy as np

from gensec_models.keypoints.surface import SurfaceGraph
from gensec_models.keypoints.views import make_fibonacci_sphere


def test_geodesics_on_sphere_match_arc_lengths():
    sphere = SurfaceGraph(make_fibonacci_sphere(1024))
    arc_lengths = np.arccos((sphere.points @ sphere.points[0]).clip(-1, 1))
    np.testing.assert_allclose(sphere.compute_geodesics(np.array([0]))[0], arc_lengths, rtol=0.08, atol=0.01)
