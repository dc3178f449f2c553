"""Reading valid and invalid files, across all formats."""

import os
from pathlib import Path

import laspy
import numpy as np
import pypcd4
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from cloud_support import SMALL_CLOUD, format_pcd_header, format_ply_header, format_rows, write_file
from gensec_models.base.arrays import serialize_npy
from gensec_models.base.errors import InputError
from gensec_models.base.medium import find_files
from gensec_models.clouds.files import SUFFIXES, read_points, write_ply
from gensec_models.clouds.formats import checks
from gensec_models.clouds.scan import as_scan, is_scan
from gensec_models.clouds.scan_modality import Scans
from gensec_models.clouds.sources import load_source
from support import require_reference_data

BOX = trimesh.creation.box((2, 4, 6))
QUOTED_ROW = '"{x}"|"{y}"|"{z}"'

TEXT_FILES = {
    "plain.xyz": format_rows(),
    "ÜPPER 点云.XYZ": format_rows(),
    "tabs.xyz": format_rows("\t"),
    "aligned.xyz": format_rows("\t\t"),
    "extra_columns.xyz": format_rows(template="  {x}|{y}|{z}|255|0|0"),
    "point_count.xyz": "40\n" + format_rows(),
    "comments.xyz": "# scan 1 2 3\n// by us\n\n" + format_rows().replace("\n", "\n\n"),
    "decimal_comma.xyz": format_rows(decimal_mark=","),
    "cloudcompare.xyz": "//X,Y,Z,R\n" + format_rows(",", template="{x}|{y}|{z}|7"),
    "commas.csv": "x,y,z\n" + format_rows(","),
    "spaced.csv": format_rows(", "),
    "german.csv": "Messung vom Montag;;\nX;Y;Z\n" + format_rows(";", decimal_mark=",") + ";;\n",
    "quoted.csv": '"X","Y","Z"\n' + format_rows(",", decimal_mark=",", template=QUOTED_ROW),
    "reordered.csv": "id,Z (m),X (m),Y (m)\n" + format_rows(",", template="a|{z}|{x}|{y}"),
    "titled.csv": "Scan 7, north wall\n\nX,Y,Z\n\n" + format_rows(","),
    "ascii.ply": format_ply_header("ascii") + format_rows(),
    "colored.ply": format_ply_header(
        "ascii", properties=("double x", "double y", "double z", "uchar red"), face_count=0
    )
    + format_rows(template="{x}|{y}|{z}|7"),
    "reordered.ply": format_ply_header("ascii", properties=("double z", "double y", "double x"))
    + format_rows(template="{z}|{y}|{x}"),
    "ascii.pcd": format_pcd_header() + format_rows(),
    "old_version.pcd": format_pcd_header(version=".5") + format_rows(),
    "organized.pcd": format_pcd_header(point_count=42) + "nan nan nan\n" + format_rows() + "nan nan nan\n",
    "points.obj": format_rows(template="v {x}|{y}|{z}"),
    "points.off": "OFF\n40 0 0\n" + format_rows(),
}


@pytest.mark.parametrize("name", TEXT_FILES)
@pytest.mark.parametrize(("byte_order_mark", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_text_file_gives_its_points(name, byte_order_mark, newline):
    path = write_file(name, byte_order_mark + TEXT_FILES[name].replace("\n", newline))
    np.testing.assert_allclose(read_points(path), SMALL_CLOUD)


def write_crlf_ply(path):
    header = format_ply_header("binary_little_endian").replace("\n", "\r\n")
    path.write_bytes(header.encode() + SMALL_CLOUD.tobytes())


def write_big_endian_ply(path):
    path.write_bytes(format_ply_header("binary_big_endian").encode() + SMALL_CLOUD.astype(">f8").tobytes())


def write_float_ply_with_extra_property(path):
    header = format_ply_header("binary_little_endian", properties=("float x", "float y", "float z", "uchar red"))
    path.write_bytes(header.encode() + b"".join(point.astype("<f4").tobytes() + b"\7" for point in SMALL_CLOUD))


def write_las(path):
    las = laspy.create()
    las.header.scales = [1e-3] * 3
    las.x, las.y, las.z = SMALL_CLOUD.T
    las.write(path)


def write_pcd(path):
    pypcd4.PointCloud.from_xyz_points(SMALL_CLOUD).save(path, pypcd4.Encoding(path.stem))


BINARY_WRITERS = {
    "written.ply": lambda path: write_ply(path, SMALL_CLOUD),
    "crlf.ply": write_crlf_ply,
    "big_endian.ply": write_big_endian_ply,
    "extra_property.ply": write_float_ply_with_extra_property,
    "rows.npy": lambda path: np.save(path, np.hstack([SMALL_CLOUD, SMALL_CLOUD])),
    "transposed.npy": lambda path: np.save(path, SMALL_CLOUD.T),
    "archive.npz": lambda path: np.savez(path, labels=np.arange(40), points=SMALL_CLOUD),
    "kitti.bin": np.pad(SMALL_CLOUD, ((0, 0), (0, 1))).astype("f4").tofile,
    "nuscenes.pcd.bin": np.pad(SMALL_CLOUD, ((0, 0), (0, 2))).astype("f4").tofile,
    "binary.pcd": write_pcd,
    "binary_compressed.pcd": write_pcd,
    "survey.las": write_las,
    "survey.laz": write_las,
}


@pytest.mark.parametrize("name", BINARY_WRITERS)
def test_binary_file_is_found_and_gives_its_points(name):
    path = Path(name)
    BINARY_WRITERS[name](path)
    assert find_files(["."], SUFFIXES) == [path]
    np.testing.assert_allclose(read_points(path), SMALL_CLOUD, atol=1e-6)


RANDOM_BYTES = np.random.default_rng(0).bytes(999)
INVALID_FILES = {
    "empty.ply": ("", "is empty"),
    "notes.docx": ("words", "unsupported file extension"),
    "words.xyz": ("no numbers here\n", "no rows"),
    "ambiguous.csv": (format_rows(",", decimal_mark=","), "decimal commas"),
    "ambiguous_named.csv": ("x,y,z\n" + format_rows(",", decimal_mark=","), "decimal commas"),
    "first_row.csv": ("x,y,z\n1.5,oops,2.5\n" + format_rows(","), "line 2 "),
    "ragged.xyz": (format_rows() + "1 2\n", "line 41 is incomplete"),
    "nan.xyz": ("nan nan nan\n" * 5, "no finite points"),
    "duplicates.xyz": ("1 2 3\n" * 5, "same coordinates"),
    "overflow.xyz": ("1 2 3\n1e200 0 0\n", r"magnitude 1e\+200"),
    "short.ply": (format_ply_header("ascii", 50) + format_rows(), "truncated|corrupt"),
    "short_binary.ply": (format_ply_header("binary_little_endian", 50).encode() + SMALL_CLOUD.tobytes(), "truncated"),
    "short.pcd": (format_pcd_header(point_count=50) + format_rows(), "truncated"),
    "short_binary.pcd": (
        format_pcd_header(point_count=50, encoding="binary").encode() + SMALL_CLOUD.tobytes(),
        "truncated|corrupt",
    ),
    "short.stl": (BOX.export(file_type="stl")[:-70], "truncated"),
    "short.off": (BOX.export(file_type="off")[:-30], "truncated|corrupt"),
    "short.bin": (b"\0" * 30, "--columns"),
    "huge.ply": (format_ply_header("ascii", 10**12) + format_rows(), "limit"),
    "huge.pcd": (format_pcd_header(point_count=10**12) + format_rows(), "limit"),
    **{f"random.{suffix}": (RANDOM_BYTES, "") for suffix in ["ply", "pcd", "obj", "off", "glb", "npy", "npz", "las"]},
}
"""The content of each file, and a pattern of the cause in its error message."""


@pytest.mark.parametrize("name", INVALID_FILES)
def test_invalid_file_is_rejected_in_one_line_with_its_name_and_cause(name):
    content, cause = INVALID_FILES[name]
    with pytest.raises(InputError, match=f"^{name}: [^\n]*({cause})[^\n]*$"):
        load_source(write_file(name, content))


def test_point_limit_admits_large_scans():
    assert checks.MAX_POINT_COUNT >= 50_000_000


def write_oversized_las(path):
    laspy.create().write(path)
    with path.open("r+b") as file:
        file.seek(107)  # the point count in a LAS 1.2 header
        file.write(b"\xff" * 4)


OVERSIZED_WRITERS = {
    "huge.off": lambda path: write_file(path, f"OFF\n{10**12} 0 0\n" + format_rows()),
    "huge.las": write_oversized_las,
    "huge.npy": lambda path: np.lib.format.open_memmap(path, "w+", "f4", (checks.MAX_POINT_COUNT + 1, 3)),
    "huge.bin": lambda path: os.truncate(write_file(path, b""), 16 * (checks.MAX_POINT_COUNT + 1)),
}


@pytest.mark.parametrize("name", OVERSIZED_WRITERS)
def test_file_that_declares_too_many_points_is_rejected(name):
    path = Path(name)
    OVERSIZED_WRITERS[name](path)
    with pytest.raises(InputError, match=f"{name}: declares .* the limit is"):
        read_points(path)
    path.unlink()  # Without support for sparse files, it would occupy over a gigabyte.


def test_table_with_too_many_rows_is_rejected(monkeypatch):
    monkeypatch.setattr(checks, "MAX_POINT_COUNT", 10)
    with pytest.raises(InputError, match="limit"):
        read_points(write_file("long.xyz", format_rows()))


def test_archive_with_too_much_data_is_rejected(monkeypatch):
    monkeypatch.setattr(checks, "MAX_POINT_COUNT", 10)
    np.savez_compressed("long.npz", SMALL_CLOUD)
    with pytest.raises(InputError, match="limit"):
        read_points(Path("long.npz"))


COMPLETE_FILES = {
    "cloud.ply": format_ply_header("binary_little_endian").encode() + SMALL_CLOUD.tobytes(),
    "cloud.pcd": format_pcd_header(encoding="binary").encode() + SMALL_CLOUD.tobytes(),
    "cloud.npy": serialize_npy(SMALL_CLOUD),
    "box.stl": BOX.export(file_type="stl"),
}


@given(name=st.sampled_from(list(COMPLETE_FILES)), kept_fraction=st.floats(0, 1, exclude_max=True))
def test_binary_file_truncated_anywhere_is_rejected(tmp_path_factory, name, kept_fraction):
    content = COMPLETE_FILES[name]
    path = write_file(tmp_path_factory.getbasetemp() / name, content[: int(kept_fraction * len(content))])
    with pytest.raises(InputError, match=name):
        load_source(path)


@pytest.mark.parametrize("item", [SMALL_CLOUD, as_scan(SMALL_CLOUD)], ids=["points", "scan"])
def test_written_ply_records_whether_it_is_a_scan(item):
    path = Path("saved.ply")
    Scans().save(item, path)
    assert is_scan(Scans().load(path)) == is_scan(item)


def test_text_files_are_inputs_if_a_directory_has_no_other_clouds():
    Path("a.txt").touch()
    Path("README.txt").touch()
    assert find_files(["."], SUFFIXES) == [Path("a.txt")]


def test_text_files_beside_other_clouds_are_ignored():
    for name in ("a.txt", "README.txt", "b.ply"):
        Path(name).touch()
    assert find_files(["."], SUFFIXES) == [Path("b.ply")]


@pytest.mark.slow
def test_every_reference_file_loads():
    directories = [
        path for path in require_reference_data("formats").rglob("*") if path.is_dir() and path.name != "lidar-bin"
    ]
    paths = find_files(directories, SUFFIXES)
    assert len(paths) >= 24
    for path in paths:
        assert load_source(path).item.shape == (1024, 3)
