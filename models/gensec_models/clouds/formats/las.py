"""Reads and writes the survey formats LAS and LAZ (compressed LAS), with their coordinate reference system."""

import io
from dataclasses import replace
from pathlib import Path

import laspy
import numpy as np

from gensec_models.base.arrays import Item
from gensec_models.base.atomic import write_atomic
from gensec_models.clouds.attributes import UINT16_COLOR_SCALE
from gensec_models.clouds.formats.checks import check_not_truncated, check_point_limit
from gensec_models.clouds.formats.geographic import (
    MAX_LONGITUDE_DEG,
    format_crs_as_wkt,
    looks_geographic,
    project_to_meters,
)
from gensec_models.clouds.point_cloud import PointCloud
from gensec_models.clouds.point_cloud_data import PointCloudData

# Byte offsets of fields in the LAS header. A VLR is a variable-length record of metadata.
_MINOR_VERSION_OFFSET = 25
_POINT_DATA_POINTER_OFFSET = 96
_VLR_COUNT_OFFSET = 100
_POINT_FORMAT_OFFSET = 104
_EXTENDED_VLR_COUNT_OFFSET = 243

_EXTENDED_VLR_MINOR_VERSION = 4
"""The header has a count of extended VLRs from LAS 1.4 on."""
_MIN_VLR_BYTES = 54
_COMPRESSION_FLAG = 0x80
"""The bit of the point format that marks a LAZ file."""
_CHUNK_COUNT_OFFSET = 4
"""The byte offset of the number of chunks in a LAZ file's chunk table."""

_ATTRIBUTE_NAMES = ("red", "green", "blue", "intensity")
_POINT_FORMAT_WITHOUT_COLOR = 6
_POINT_FORMAT_WITH_COLOR = 7
_MAX_COORDINATE_STEPS = 2**30
"""LAS stores coordinates as int32. The scale is chosen so that the cloud spans at most this many steps."""
_MAX_INTENSITY = 65535


def _read_integer(path: Path, offset: int, dtype: str = "<u4") -> int:
    """Return the integer at a byte offset of a file, or 0 if the file does not contain that position."""
    if not 0 <= offset < path.stat().st_size:
        return 0
    values = np.fromfile(path, dtype, count=1, offset=offset)
    return int(values[0]) if len(values) else 0


def _check_record_counts(path: Path) -> None:
    """Raise ValueError if the file declares more metadata records or compressed chunks than its size permits.

    With a corrupt count, laspy would loop over billions of records, and lazrs would abort for lack of memory.
    """
    record_count = _read_integer(path, _VLR_COUNT_OFFSET)
    if _read_integer(path, _MINOR_VERSION_OFFSET, "u1") >= _EXTENDED_VLR_MINOR_VERSION:
        record_count += _read_integer(path, _EXTENDED_VLR_COUNT_OFFSET)
    chunk_count = 0
    if _read_integer(path, _POINT_FORMAT_OFFSET, "u1") & _COMPRESSION_FLAG:
        # The point data of a LAZ file starts with the offset of its chunk table.
        point_data_offset = _read_integer(path, _POINT_DATA_POINTER_OFFSET)
        chunk_table_offset = _read_integer(path, point_data_offset, "<i8")
        if chunk_table_offset > 0:
            chunk_count = _read_integer(path, chunk_table_offset + _CHUNK_COUNT_OFFSET)
    file_size = path.stat().st_size
    if max(_MIN_VLR_BYTES * record_count, chunk_count) > file_size:
        raise ValueError(
            f"it declares {record_count:,} metadata records and {chunk_count:,} chunks in only {file_size:,} bytes"
        )


def _apply_crs(data: PointCloudData, header: laspy.LasHeader) -> PointCloudData:
    """Attach the header's coordinate reference system to `data`, and project geographic coordinates to meters."""
    from pyproj.exceptions import CRSError

    try:
        crs = header.parse_crs()
    except CRSError:
        crs = None
        data = data.with_note("ignored the file's coordinate reference system, which the PROJ library does not know")
    if crs is None:
        if looks_geographic(data.points):
            return project_to_meters(data.with_note("assumed that x and y are WGS 84 longitude and latitude"))
        return data
    if not crs.is_geographic:
        return replace(data, crs=format_crs_as_wkt(crs))
    # A file whose points were projected may still declare its previous, geographic system.
    has_degrees = np.abs(data.points[:1, :2]).max(initial=0) <= MAX_LONGITUDE_DEG
    return project_to_meters(data, crs) if has_degrees else data


def read_las(path: Path) -> PointCloudData:
    """Read a LAS or LAZ file with its colors and intensity. Longitude and latitude are projected to meters.

    Raises:
        UnreadableFileError: The file is truncated or exceeds the point limit.
    """
    _check_record_counts(path)
    with laspy.open(path) as reader:
        declared_point_count = reader.header.point_count
        check_point_limit(declared_point_count)
        las = reader.read()
    points = las.xyz
    check_not_truncated(len(points), declared_point_count)
    attribute_names = [name for name in las.point_format.dimension_names if name in _ATTRIBUTE_NAMES]
    data = PointCloudData(points=points, read_columns=lambda: {name: np.asarray(las[name]) for name in attribute_names})
    return _apply_crs(data, las.header)


def write_laz(path: Path, cloud: Item, crs: str) -> None:
    """Write a georeferenced LAZ 1.4 file atomically, for use in a geographic information system.

    This function must not use pyproj, which crashes on its second call from one of GNU Radio's threads.

    Args:
        path: The file to create or replace.
        cloud: A scan, or plain points of shape (point_count, 3). Intensity from 0 to 1 is scaled to 16 bits.
        crs: The points' coordinate reference system, as well-known text (WKT).
    """
    point_cloud = PointCloud.from_array(cloud)
    points = point_cloud.points
    point_format = _POINT_FORMAT_WITHOUT_COLOR if point_cloud.colors is None else _POINT_FORMAT_WITH_COLOR
    header = laspy.LasHeader(version="1.4", point_format=point_format)
    header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr(crs))
    header.global_encoding.wkt = True
    header.offsets = points.min(axis=0).round()
    # The added 1 covers the rounding of the offsets. The scale is rounded up to a power of ten.
    min_scale = (np.ptp(points, axis=0).max() + 1) / _MAX_COORDINATE_STEPS
    header.scales = np.full(3, 10 ** np.ceil(np.log10(min_scale)))

    las = laspy.LasData(header)
    las.x, las.y, las.z = points.T
    if point_cloud.colors is not None:
        las.red, las.green, las.blue = UINT16_COLOR_SCALE * point_cloud.colors.T.astype(np.uint16)
    elif point_cloud.intensity is not None:
        intensity_scale = _MAX_INTENSITY if point_cloud.intensity.max() <= 1 else 1
        las.intensity = np.rint(point_cloud.intensity * intensity_scale).clip(0, _MAX_INTENSITY).astype(np.uint16)
    buffer = io.BytesIO()
    las.write(buffer, do_compress=True)
    write_atomic(path, buffer.getvalue())
