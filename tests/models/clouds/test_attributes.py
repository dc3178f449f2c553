"""Recognition of colors and intensity, across all formats."""

from functools import partial
from pathlib import Path

import laspy
import numpy as np
import pypcd4
import pytest
import trimesh

from cloud_support import format_ply_header
from gensec_models.clouds.files import read_scan, write_ply
from gensec_models.clouds.scan import as_scan, get_attribute_name
from support import make_bumpy_sphere

RNG = np.random.default_rng(0)
POINTS = RNG.integers(1, 999, (40, 3)) / 8
COLORS = RNG.integers(256, size=(40, 3), dtype=np.uint8)
INTENSITY = RNG.integers(900, size=40)
DIRECTIONS = make_bumpy_sphere(30, 40)
NORMALS = DIRECTIONS / np.linalg.norm(DIRECTIONS, axis=1, keepdims=True)
SPLAT_COEFFICIENTS = (COLORS / 255 - 0.5) / 0.2820948


def write_columns(path, columns, header="", separator=" "):
    np.savetxt(path, np.column_stack(columns), "%.6f", separator, header=header, comments="")


def write_ascii_ply(path, names, values):
    header = format_ply_header("ascii", properties=[f"float {name}" for name in ("x", "y", "z", *names)])
    write_columns(path, [POINTS, values], header=header.rstrip())


def write_las(path, colors):
    las = laspy.create(point_format=3)
    las.header.scales = [0.125] * 3
    las.x, las.y, las.z = POINTS.T
    las.intensity = INTENSITY
    las.red, las.green, las.blue = colors.T
    las.write(path)


COLOR_WRITERS = {
    "written.ply": lambda path: write_ply(path, as_scan(POINTS, COLORS)),
    "trimesh.ply": trimesh.PointCloud(POINTS, COLORS).export,
    "floats.ply": partial(write_ascii_ply, names=["diffuse_red", "diffuse_green", "diffuse_blue"], values=COLORS / 255),
    "splats.ply": partial(write_ascii_ply, names=["f_dc_0", "f_dc_1", "f_dc_2"], values=SPLAT_COEFFICIENTS),
    "16_bit.las": partial(write_las, colors=257 * COLORS.astype("u2")),
    "8_bit.laz": partial(write_las, colors=COLORS),
    "packed.pcd": pypcd4.PointCloud.from_xyzrgb_points(np.c_[POINTS, pypcd4.PointCloud.encode_rgb(COLORS)]).save,
    "named.csv": partial(
        write_columns, columns=[COLORS[:, ::-1], POINTS], header="Blue,Green,Red,X,Y,Z", separator=","
    ),
    "unnamed.xyz": partial(write_columns, columns=[POINTS, COLORS]),
    "after_normals.xyz": partial(write_columns, columns=[POINTS, NORMALS, COLORS]),
    "columns.npy": lambda path: np.save(path, np.c_[POINTS, COLORS / 255]),
    "arrays.npz": lambda path: np.savez(path, points=POINTS, colors=COLORS),
}
INTENSITY_WRITERS = {
    "written.ply": lambda path: write_ply(path, as_scan(POINTS, intensity=INTENSITY)),
    "cloudcompare.ply": partial(write_ascii_ply, names=["scalar_Intensity"], values=INTENSITY),
    "black.las": partial(write_las, colors=np.zeros_like(COLORS)),
    "lidar.pcd": pypcd4.PointCloud.from_xyzi_points(np.c_[POINTS, INTENSITY]).save,
    "kitti.bin": np.c_[POINTS, INTENSITY].astype("<f4").tofile,
    "named.csv": partial(
        write_columns, columns=[POINTS, NORMALS, INTENSITY], header="x,y,z,nx,ny,nz,intensity", separator=","
    ),
    "columns.npy": lambda path: np.save(path, np.c_[POINTS, INTENSITY]),
}


@pytest.mark.parametrize("name", COLOR_WRITERS)
def test_colors_are_read(name):
    COLOR_WRITERS[name](Path(name))
    assert np.array_equal(read_scan(Path(name)), as_scan(POINTS, COLORS))


@pytest.mark.parametrize("name", COLOR_WRITERS)
def test_colors_are_omitted_if_attributes_are_disabled(name):
    COLOR_WRITERS[name](Path(name))
    assert get_attribute_name(read_scan(Path(name), attributes=False)) is None


@pytest.mark.parametrize("name", INTENSITY_WRITERS)
def test_intensity_is_read(name):
    INTENSITY_WRITERS[name](Path(name))
    assert np.array_equal(read_scan(Path(name)), as_scan(POINTS, intensity=INTENSITY))


@pytest.mark.parametrize("normals", [NORMALS, np.abs(NORMALS)], ids=["signed", "non-negative"])
def test_normals_are_not_mistaken_for_colors(normals):
    path = Path("normals.xyz")
    write_columns(path, [POINTS, normals])
    assert get_attribute_name(read_scan(path)) is None
