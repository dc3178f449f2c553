"""Reads point clouds from NumPy's `.npy` and `.npz` files."""

from pathlib import Path

import numpy as np

from gensec_models.base.arrays import Item, NumericArray
from gensec_models.clouds.attributes import infer_attribute_columns, make_color_columns
from gensec_models.clouds.formats import checks
from gensec_models.clouds.formats.checks import TOO_LARGE_REMEDY, UnreadableFileError, check_point_limit
from gensec_models.clouds.formats.column_mapping import MAX_INFERRED_COLUMN_COUNT, ColumnMapping, apply_column_mapping
from gensec_models.clouds.formats.column_names import map_columns_by_name
from gensec_models.clouds.point_cloud_data import Columns, PointCloudData

_POINT_ARRAY_NAMES = ("points", "xyz", "vertices")
_COLOR_ARRAY_NAMES = ("colours", "colors", "rgb")
_MAX_ARCHIVE_BYTES_PER_POINT = 48
"""Three float64 coordinates and three other float64 values. It converts the point limit to a size limit."""


def _convert_array(array: Item, explicit_mapping: ColumnMapping | None) -> PointCloudData:
    """Interpret a structured array, or a matrix with one point per row or per column."""
    if array.dtype.names:
        mapping = explicit_mapping or map_columns_by_name(array.dtype.names)
        if mapping:
            check_point_limit(array.size)
            return apply_column_mapping(array.reshape(array.size), mapping)
    if array.ndim != 2 or min(array.shape) < 3 or array.dtype.kind not in "fiu":
        raise UnreadableFileError(
            f"contains an array of dtype {array.dtype} and shape {array.shape}; "
            "save real numbers of shape (points, 3 or more), or records with the fields x, y and z"
        )
    check_point_limit(max(array.shape))
    if min(array.shape) > MAX_INFERRED_COLUMN_COUNT and not explicit_mapping:
        raise UnreadableFileError(
            f"has shape {array.shape} and may be a depth image, which cannot be converted without camera intrinsics; "
            "if each row is a point, give --columns x,y,z"
        )
    row_count, column_count = array.shape
    is_transposed = row_count < column_count and row_count <= MAX_INFERRED_COLUMN_COUNT
    rows = array.T if is_transposed else array
    if explicit_mapping:
        return apply_column_mapping(rows, explicit_mapping)
    return PointCloudData(points=rows[:, :3], read_columns=lambda: infer_attribute_columns(rows[:, 3:]))


def read_npy(path: Path, explicit_mapping: ColumnMapping | None) -> PointCloudData:
    """Read a `.npy` file. It is memory-mapped, so that its size is checked before its data is read.

    Args:
        path: A file with records, or with a matrix of shape (point_count, 3 to 16) or its transpose.
        explicit_mapping: The user's `--columns`, or None to infer the meaning of the columns.
    """
    return _convert_array(np.lib.format.open_memmap(path, "r"), explicit_mapping)


def _read_attribute_arrays(path: Path, point_count: int) -> Columns:
    """Return the colors and the intensity that an archive stores as separate arrays with one row per point."""
    attribute_columns: dict[str, NumericArray] = {}
    with np.load(path) as archive:
        for name in archive.files:
            if name.lower() in _COLOR_ARRAY_NAMES:
                colors = archive[name]
                if colors.shape in ((point_count, 3), (point_count, 4)):
                    attribute_columns.update(make_color_columns(colors))
            elif name.lower().startswith("intensit"):
                intensity = archive[name]
                if intensity.size == point_count:
                    attribute_columns[name] = intensity.ravel()
    return attribute_columns


def read_npz(path: Path, explicit_mapping: ColumnMapping | None) -> PointCloudData:
    """Read a `.npz` archive. Separate arrays of colors or intensity take precedence over columns of the point array.

    Args:
        path: An archive with a single array, or with exactly one that is named `points`, `xyz` or `vertices`.
        explicit_mapping: The user's `--columns` for that array, or None to infer the meaning of its columns.
    """
    with np.load(path) as archive:
        byte_count = sum(entry.file_size for entry in archive.zip.infolist())
        if byte_count > _MAX_ARCHIVE_BYTES_PER_POINT * checks.MAX_POINT_COUNT:
            raise UnreadableFileError(
                f"declares {byte_count:,} uncompressed bytes, too many for the limit of "
                f"{checks.MAX_POINT_COUNT:,} points; {TOO_LARGE_REMEDY}"
            )
        candidate_names = [name for name in archive.files if name.lower() in _POINT_ARRAY_NAMES] or archive.files
        if len(candidate_names) != 1:
            raise UnreadableFileError(
                f"contains the arrays [{', '.join(archive.files)}], and the coordinates cannot be identified; "
                f"save exactly one array under one of the names {', '.join(_POINT_ARRAY_NAMES)}"
            )
        data = _convert_array(archive[candidate_names[0]], explicit_mapping)

    def read_attribute_columns() -> Columns:
        return _read_attribute_arrays(path, len(data.points)) or data.read_columns()

    return PointCloudData(points=data.points, read_columns=read_attribute_columns, note=data.note, crs=data.crs)
