"""Reads point clouds and meshes in any supported format, and writes PLY files."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from gensec_models.base.arrays import FloatArray, Item
from gensec_models.base.atomic import open_atomic
from gensec_models.base.errors import InputError
from gensec_models.clouds.attributes import build_point_cloud
from gensec_models.clouds.formats.checks import UnreadableFileError, read_file_start
from gensec_models.clouds.formats.column_mapping import ColumnMapping, parse_columns_option
from gensec_models.clouds.formats.e57 import read_e57
from gensec_models.clouds.formats.las import read_las
from gensec_models.clouds.formats.lidar_bin import read_bin
from gensec_models.clouds.formats.mesh_files import read_mesh_file
from gensec_models.clouds.formats.numpy_files import read_npy, read_npz
from gensec_models.clouds.formats.pcd import read_pcd
from gensec_models.clouds.formats.tables import read_table
from gensec_models.clouds.point_cloud import COLORS_FIELD, INTENSITY_FIELD, PointCloud
from gensec_models.clouds.point_cloud_data import PointCloudData
from gensec_models.clouds.scan import get_attribute_name, is_scan

OBJECT_MESH_SAMPLE_COUNT = 30_000
"""The number of points sampled from a mesh that is then reduced to 1,024 points for the point codec."""
SCAN_MESH_SAMPLE_COUNT = 250_000
"""The number of points sampled from a mesh that is sent as a scan."""

_MESH_SUFFIXES = (".ply", ".off", ".obj", ".stl", ".glb", ".gltf")
_SELF_DESCRIBING_READERS: dict[str, Callable[[Path], PointCloudData]] = {
    ".las": read_las,
    ".laz": read_las,
    ".e57": read_e57,
    ".pcd": read_pcd,
}
_COLUMNAR_READERS: dict[str, Callable[[Path, ColumnMapping | None], PointCloudData]] = {
    **dict.fromkeys((".xyz", ".csv", ".tsv", ".pts", ".asc", ".txt"), read_table),
    ".npy": read_npy,
    ".npz": read_npz,
    ".bin": read_bin,
}
"""The readers to which the `--columns` option applies."""
SUFFIXES = (*_MESH_SUFFIXES, *_SELF_DESCRIBING_READERS, *_COLUMNAR_READERS)
"""All supported file extensions, in lowercase."""

_MAX_PARSER_MESSAGE_LENGTH = 200
"""A third-party parser's error message is truncated to this many characters."""
_SCAN_COMMENT = "comment a whole scan, from gr-gensec\n"
"""The PLY header line that marks a file as written from a scan. Stored files contain it, so it must not change."""
_PLY_POINT_PROPERTIES = ("double x", "double y", "double z")
_PLY_ATTRIBUTE_PROPERTIES: dict[str | None, tuple[str, ...]] = {
    COLORS_FIELD: ("uchar red", "uchar green", "uchar blue"),
    INTENSITY_FIELD: ("float intensity",),
    None: (),
}


@contextmanager
def _report_read_errors(path: Path) -> Iterator[None]:
    """Convert any exception of a reader to an InputError with a one-line message that starts with `path`."""
    try:
        with np.errstate(all="ignore"):  # Non-finite points are dropped and counted later.
            yield
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from error
    except Exception as error:  # Third-party parsers raise exceptions of any type for a corrupt file.
        cause = " ".join(str(error).split())
        if isinstance(error, UnreadableFileError):
            raise InputError(f"{path}: {cause}") from error
        raise InputError(
            f"{path}: is corrupt or not a {path.suffix} file ({cause[:_MAX_PARSER_MESSAGE_LENGTH]}); "
            "check its extension, or export it again"
        ) from error


def read_point_cloud_data(
    path: Path,
    mesh_sample_count: int = OBJECT_MESH_SAMPLE_COUNT,
    load_materials: bool = False,
    columns: str | None = None,
) -> PointCloudData:
    """Read a point cloud or mesh file, with the reader that its extension selects.

    Args:
        path: A file with one of the `SUFFIXES`.
        mesh_sample_count: The number of points to sample if the file contains a mesh.
        load_materials: Whether to load a mesh's materials and textures. If not, the columns lack their colors.
        columns: The value of `--columns`, such as `_,x,y,z`. It applies to text tables, NumPy files and `.bin` files.

    Returns:
        All points of the file as float64, including those that are not finite.

    Raises:
        InputError: The file is missing, corrupt, ambiguous or too large, or `columns` is invalid.
    """
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{path}: unsupported file extension {suffix!r}; convert it to one of {' '.join(SUFFIXES)}")
    explicit_mapping = parse_columns_option(columns) if columns else None
    with _report_read_errors(path):
        if not path.stat().st_size:
            raise UnreadableFileError("is empty (0 bytes); copy or export it again")
        if suffix in _MESH_SUFFIXES:
            data = read_mesh_file(path, sample_count=mesh_sample_count, load_materials=load_materials)
        elif suffix in _COLUMNAR_READERS:
            data = _COLUMNAR_READERS[suffix](path, explicit_mapping)
        else:
            data = _SELF_DESCRIBING_READERS[suffix](path)
        return replace(data, points=np.asarray(data.points, float))


def read_points(
    path: Path, mesh_sample_count: int = OBJECT_MESH_SAMPLE_COUNT, columns: str | None = None
) -> FloatArray:
    """Read the finite points of a file, without attributes.

    The arguments and errors are those of `read_point_cloud_data`.

    Returns:
        Shape (point_count, 3), float64. For a mesh, `mesh_sample_count` points on its surface.
    """
    points = read_point_cloud_data(path, mesh_sample_count, columns=columns).points
    finite_points: FloatArray = points[np.isfinite(points).all(axis=1)]
    return finite_points


def build_scan(path: Path, data: PointCloudData, attributes: bool = True) -> Item:
    """Build a scan from the finite points that a reader returned.

    Args:
        path: The file's name, for error messages.
        data: The reader's result.
        attributes: Whether to read the colors or the intensity too.

    Raises:
        InputError: The attribute columns cannot be read.
    """
    with _report_read_errors(path):
        attribute_columns = data.read_columns() if attributes else {}
        scan = build_point_cloud(data.points, attribute_columns).to_array()
    is_finite = np.isfinite(data.points).all(axis=1)
    return scan if is_finite.all() else scan[is_finite]


def read_scan(path: Path, attributes: bool = True, columns: str | None = None) -> Item:
    """Read the finite points of a file as a scan. A mesh is sampled at 250,000 points.

    Args:
        path: A point cloud or mesh file.
        attributes: Whether to read the colors or the intensity too.
        columns: The value of `--columns`, such as `_,x,y,z`. It applies to text tables, NumPy files and `.bin` files.

    Returns:
        A structured array with the field `points`, and `colours` or `intensity` if the file has them.

    Raises:
        InputError: The file is missing, corrupt, ambiguous or too large, or `columns` is invalid.
    """
    data = read_point_cloud_data(path, SCAN_MESH_SAMPLE_COUNT, load_materials=attributes, columns=columns)
    return build_scan(path, data, attributes)


def is_written_scan(path: Path) -> bool:
    """Return whether `write_ply` wrote this file from a scan, as opposed to plain points."""
    with _report_read_errors(path):
        return _SCAN_COMMENT.encode() in read_file_start(path)


def write_ply(path: Path, cloud: Item) -> None:
    """Write a binary PLY file atomically, with the double-precision coordinates that georeferenced data needs.

    Args:
        path: The file to create or replace.
        cloud: A scan, or plain points of shape (point_count, 3).
    """
    header = "ply\nformat binary_little_endian 1.0\n"
    if is_scan(cloud):
        scan = cloud
        header += _SCAN_COMMENT
    else:
        scan = PointCloud(points=cloud).to_array()
    header += f"element vertex {len(scan)}\n"
    for declaration in _PLY_POINT_PROPERTIES + _PLY_ATTRIBUTE_PROPERTIES[get_attribute_name(scan)]:
        header += f"property {declaration}\n"
    header += "end_header\n"
    with open_atomic(path) as file:
        file.write(header.encode())
        # A scan's records have exactly the layout that the header declares.
        file.write(np.ascontiguousarray(scan).view(np.uint8).data)
