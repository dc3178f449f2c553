import numpy as np
import pytest

from gensec_models.clouds.rendering import render_points

RED = [200, 0, 0]
BLUE = [0, 0, 200]


@pytest.mark.parametrize(("yaw", "expected_color"), [(0, RED), (np.pi, BLUE)])
def test_nearer_point_occludes_the_farther_one(yaw, expected_color):
    points = np.array([[0, 0, 0.5], [0, 0, -0.5]])
    image = render_points(points, np.array([RED, BLUE]), spacing=0.5, image_size=40, yaw=yaw, pitch=0)
    assert image[20, 20].tolist() == expected_color
