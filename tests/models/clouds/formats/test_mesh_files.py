import numpy as np
import pytest
import trimesh

from cloud_support import format_ply_header, write_file, write_polygon_mesh
from gensec_models.base.errors import InputError
from gensec_models.clouds.files import read_points

BOX = trimesh.creation.box((2, 4, 6))
BOX_FILES = {
    "box.ply": BOX.export(file_type="ply"),
    "box.off": BOX.export(file_type="off"),
    "box.obj": BOX.export(file_type="obj"),
    "box.STL": BOX.export(file_type="stl"),
    "box.glb": BOX.export(file_type="glb"),
    "counts_after_keyword.off": BOX.export(file_type="off").replace("OFF\n", "OFF"),
    "ascii.stl": BOX.export(file_type="stl_ascii"),
}

UTM_ORIGIN = np.array([512345.678, 5412345.678, 300])
UTM_TRIANGLE = UTM_ORIGIN + np.eye(3) / 10
"""Its plane is where the offsets from the origin sum to 0.1. float32 would round them by up to 0.25."""


@pytest.mark.parametrize("name", BOX_FILES)
def test_surface_is_sampled_in_proportion_to_area(name):
    points = read_points(write_file(name, BOX_FILES[name]))
    is_on_face = np.isclose(np.abs(points), [1, 2, 3])
    assert is_on_face.any(axis=1).all()
    np.testing.assert_allclose(is_on_face.mean(axis=0), np.array([24, 12, 8]) / 44, atol=0.02)


def test_ascii_ply_keeps_more_digits_than_its_declared_type():
    path = write_polygon_mesh("ascii_mesh.ply", UTM_TRIANGLE, [(0, 1, 2)])
    assert (read_points(path) - UTM_ORIGIN).sum(axis=1) == pytest.approx(0.1, abs=1e-3)


def test_ascii_stl_is_read_in_double_precision():
    path = write_file("mesh.stl", trimesh.Trimesh(UTM_TRIANGLE, [(0, 1, 2)]).export(file_type="stl_ascii"))
    assert (read_points(path) - UTM_ORIGIN).sum(axis=1) == pytest.approx(0.1, abs=1e-3)


def test_compressed_gaussian_splats_are_rejected():
    header = format_ply_header("ascii", point_count=1, properties=["uint packed_position"])
    with pytest.raises(InputError, match="compressed Gaussian splats"):
        read_points(write_file("splats.ply", header + "7\n"))
