import numpy as np
import pytest

from cloud_support import U_OUTLINE, write_polygon_mesh
from gensec_models.clouds.files import read_points

# The U lies in the plane z = 0, and all other faces in the plane z = 9.
VERTICES = [*U_OUTLINE, (0, 0, 9), (2, 0, 9), (2, 2, 9), (0, 2, 9), (1.5, 0.5, 9)]
U_FACE = range(8)
TRIANGLE = (8, 9, 10)
SQUARE = (8, 9, 10, 11)
CONCAVE_QUAD = (9, 10, 12, 8)

pytestmark = pytest.mark.parametrize(
    "name", ["mesh.off", "mesh.obj", "negative_indices.obj", "ascii_mesh.ply", "binary_mesh.ply"]
)


@pytest.mark.parametrize(
    ("faces", "u_area_fraction"), [([U_FACE], 1), ([U_FACE, TRIANGLE], 10 / 12), ([TRIANGLE, U_FACE, SQUARE], 10 / 16)]
)
def test_concave_face_among_others_is_sampled_within_its_outline(name, faces, u_area_fraction):
    x, y, z = read_points(write_polygon_mesh(name, VERTICES, faces)).T
    is_in_notch = (z == 0) & (x > 1.001) & (x < 2.999) & (y > 1.001)
    assert not is_in_notch.any()
    assert np.mean(z == 0) == pytest.approx(u_area_fraction, abs=0.02)


def test_concave_quad_is_sampled_within_its_outline(name):
    x, y, z = read_points(write_polygon_mesh(name, VERTICES, [CONCAVE_QUAD])).T
    assert z == pytest.approx(9)
    assert ((y <= x / 3 + 1e-3) | (y <= 3 * x - 4 + 1e-3)).all()
