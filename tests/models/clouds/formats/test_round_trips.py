"""Property tests on colored clouds in each format, as other libraries write them."""

import contextlib
from functools import partial
from pathlib import Path

import numpy as np
import pye57
import pypcd4
import pyproj
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from plyfile import PlyData, PlyElement

from cloud_support import LIDAR_POINTS, U_OUTLINE, write_polygon_mesh
from gensec_models.base.errors import InputError
from gensec_models.clouds.files import read_scan
from gensec_models.clouds.formats.las import write_laz
from gensec_models.clouds.scan import as_scan
from gensec_models.clouds.sources import load_source

RECORD_DTYPE = [("x", "f8"), ("y", "f8"), ("z", "f8"), ("red", "u1"), ("green", "u1"), ("blue", "u1")]
RECORD_COLUMNS = "x:f8,y:f8,z:f8,r:u1,g:u1,b:u1"
UTM_32N_EPSG_CODE = 32632


def make_records(points, colors):
    return np.rec.fromarrays([*points.T, *colors.T], RECORD_DTYPE)


def write_with_plyfile(path, points, colors, **options):
    PlyData([PlyElement.describe(make_records(points, colors), "vertex")], **options).write(path)


def write_pcd(path, points, colors):
    """Write in the encoding that the file's stem names."""
    packed_colors = pypcd4.PointCloud.encode_rgb(colors).view("u4")
    dtypes = (np.float64, np.float64, np.float64, np.uint32)
    cloud = pypcd4.PointCloud.from_points([*points.T, packed_colors], ("x", "y", "z", "rgb"), dtypes)
    cloud.save(path, pypcd4.Encoding(path.stem))


def write_e57(path, points, colors):
    """Write two scans, each with its first point as origin and rotated by 90 degrees about z."""
    with pye57.E57(str(path), mode="w") as file:
        for rows in (slice(0, 2), slice(2, None)):
            origin = points[rows][0]
            local_points = (points[rows] - origin)[:, [1, 0, 2]] * [1, -1, 1]
            fields = dict(zip(("cartesianX", "cartesianY", "cartesianZ"), local_points.T.copy(), strict=True))
            fields |= dict(zip(("colorRed", "colorGreen", "colorBlue"), colors[rows].T.copy(), strict=True))
            file.write_scan_raw(fields, rotation=np.array([1, 0, 0, 1]) / 2**0.5, translation=origin)


def write_text(path, points, colors, separator):
    np.savetxt(path, np.hstack([points, colors]), ["%.4f"] * 3 + ["%d"] * 3, separator)


def write_utm_laz(path, points, colors):
    write_laz(path, as_scan(points, colors), pyproj.CRS(UTM_32N_EPSG_CODE).to_wkt())


WRITERS = {
    "little_endian.ply": write_with_plyfile,
    "big_endian.ply": partial(write_with_plyfile, byte_order=">"),
    "ascii.ply": partial(write_with_plyfile, text=True),
    "ascii.pcd": write_pcd,
    "binary.pcd": write_pcd,
    "binary_compressed.pcd": write_pcd,
    "cloud.xyz": partial(write_text, separator=" "),
    "cloud.csv": partial(write_text, separator=","),
    "cloud.tsv": partial(write_text, separator="\t"),
    "cloud.asc": partial(write_text, separator=" "),
    "cloud.txt": partial(write_text, separator=";"),
    "cloud.e57": write_e57,
    "cloud.laz": write_utm_laz,
    "rows.npy": lambda path, points, colors: np.save(path, np.hstack([points, colors])),
    "records.npy": lambda path, points, colors: np.save(path, make_records(points, colors)),
    "cloud.npz": lambda path, points, colors: np.savez(path, xyz=points, rgb=colors),
    "cloud.bin": lambda path, points, colors: make_records(points, colors).tofile(path),
    "cloud.obj": lambda path, points, colors: trimesh.PointCloud(points, colors).export(path),
}


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=8)
@given(seed=st.integers(0, 999), point_count=st.integers(12, 300), offset=st.sampled_from([0, -300, 5.4e6]))
def test_points_and_colors_survive_a_round_trip(tmp_path_factory, name, seed, point_count, offset):
    rng = np.random.default_rng(seed)
    points = (rng.normal(size=(point_count, 3)) * 9 + offset).round(4)
    colors = rng.integers(256, size=(point_count, 3), dtype="u1")
    path = tmp_path_factory.getbasetemp() / name
    WRITERS[name](path, points, colors)

    scan = read_scan(path, columns=RECORD_COLUMNS if path.suffix == ".bin" else None)

    np.testing.assert_allclose(scan["points"], points, rtol=0, atol=1e-5)
    np.testing.assert_array_equal(scan["colours"], colors)


BYTE_EDITS = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 9), st.binary(max_size=4)), min_size=1, max_size=4)
"""Each edit is a relative position in the file, a number of bytes to remove there, and bytes to insert."""


@pytest.mark.parametrize("name", [*list(WRITERS)[::2], "mesh.off", "binary_mesh.ply"])
@settings(max_examples=25)
@given(edits=BYTE_EDITS)
def test_corrupted_file_gives_finite_points_or_an_error_with_its_name(tmp_path_factory, name, edits):
    with contextlib.chdir(tmp_path_factory.getbasetemp()):
        path = Path(name)
        if name in WRITERS:
            WRITERS[name](path, LIDAR_POINTS[:20].astype(float), np.ones((20, 3), "u1"))
        else:
            write_polygon_mesh(name, U_OUTLINE, [range(8)])
        content = bytearray(path.read_bytes())
        for relative_position, removed_count, inserted_bytes in edits:
            offset = int(relative_position * len(content))
            content[offset : offset + removed_count] = inserted_bytes
        path.write_bytes(content)
        try:
            source = load_source(path)
        except InputError as error:
            assert str(error).startswith(f"{name}: ")
        else:
            assert np.isfinite(source.item).all()
