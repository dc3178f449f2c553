"""Reads the Point Cloud Library's PCD format, in its ASCII, binary and compressed encodings."""

import io
import re
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
from pypcd4 import pypcd4

from gensec_models.base.arrays import Item
from gensec_models.clouds.formats.checks import (
    UnreadableFileError,
    check_not_truncated,
    check_point_limit,
    read_file_start,
    seek_past_header,
)
from gensec_models.clouds.point_cloud_data import PointCloudData

_LAST_HEADER_LINE = re.compile(rb"^DATA .*\n", re.MULTILINE)
_AXIS_NAMES = ("x", "y", "z")
_MAX_VALUES_PER_POINT = 4096
"""A header that declares more is rejected, which bounds the size of the record type that is built from it."""
_MAX_QUOTED_LENGTH = 100
"""The maximum number of characters of the header that an error message quotes."""

_Header = dict[str, list[str]]
"""The values of each header line, by its keyword."""


class _Field(NamedTuple):
    """One field of a point: its entries in the header lines FIELDS, SIZE, TYPE and COUNT."""

    name: str
    byte_size: str
    type_code: str
    value_count: int


def _parse_header(header_bytes: bytes) -> _Header:
    """Split each non-empty line into its keyword and values."""
    lines = [line.split() for line in header_bytes.decode("latin-1").splitlines()]
    return {words[0]: words[1:] for words in lines if words}


def _parse_fields(header: _Header) -> list[_Field]:
    """Return the fields that have at least one value, after checking that they include scalar coordinates."""
    names = header.get("FIELDS") or header["COLUMNS"]
    value_counts = [int(count) for count in header.get("COUNT", ["1"] * len(names))]
    fields = [_Field(*entries) for entries in zip(names, header["SIZE"], header["TYPE"], value_counts, strict=True)]
    scalar_names = {field.name for field in fields if field.value_count == 1}
    if not set(_AXIS_NAMES) <= scalar_names or sum(map(abs, value_counts)) > _MAX_VALUES_PER_POINT:
        raise UnreadableFileError(
            f"has the fields {' '.join(names)[:_MAX_QUOTED_LENGTH]}; export it with the scalar fields x, y and z "
            f"and at most {_MAX_VALUES_PER_POINT:,} values per point"
        )
    return [field for field in fields if field.value_count > 0]


def _parse_point_count(header: _Header) -> int:
    """Return the value of POINTS, or WIDTH x HEIGHT if that line is absent."""
    if header.get("POINTS"):
        return int(header["POINTS"][0])
    return int(header["WIDTH"][0]) * int(header.get("HEIGHT", ["1"])[0])


def _format_canonical_header(fields: list[_Field], point_count: int, encoding: str) -> str:
    """Return an equivalent header that pypcd4 accepts: version 0.7, with fields named f0, f1 and so on."""
    # The text of a coordinate may have more digits than its declared size can hold.
    byte_sizes = ["8" if encoding == "ascii" and field.name in _AXIS_NAMES else field.byte_size for field in fields]
    lines = [
        "VERSION 0.7",
        "FIELDS " + " ".join(f"f{index}" for index in range(len(fields))),
        "SIZE " + " ".join(byte_sizes),
        "TYPE " + " ".join(field.type_code for field in fields),
        "COUNT " + " ".join(str(field.value_count) for field in fields),
        f"WIDTH {point_count}",
        "HEIGHT 1",
        f"POINTS {point_count}",
        f"DATA {encoding}",
    ]
    return "\n".join(lines) + "\n"


def read_pcd(path: Path) -> PointCloudData:
    """Read a PCD file of any version. Its scalar fields become the columns.

    pypcd4 supports only version 0.7, simple field names and non-empty fields, so it is given a rewritten header.

    Raises:
        UnreadableFileError: The header is missing or lacks coordinates, or the file is truncated or too large.
    """
    file_start = read_file_start(path)
    last_header_line = _LAST_HEADER_LINE.search(file_start)
    if not last_header_line:
        raise UnreadableFileError("has no PCD header that ends in a DATA line; check its extension, or export it again")
    header_byte_count = last_header_line.end()
    header = _parse_header(file_start[:header_byte_count])
    encoding = header["DATA"][0]
    fields = _parse_fields(header)
    point_count = _parse_point_count(header)
    check_point_limit(point_count)

    canonical_header = _format_canonical_header(fields, point_count, encoding)
    with path.open("rb") as file:
        seek_past_header(file, header_byte_count)
        if encoding == "ascii":  # pypcd4 would accept only single spaces between values.
            record_dtype = pypcd4.MetaData.parse_header(canonical_header.splitlines()).build_dtype()
            records: Item = np.loadtxt(file, record_dtype, max_rows=point_count, ndmin=1)
        else:
            # pypcd4 declares a BufferedReader, but uses only methods that BytesIO has too.
            canonical_file = cast(io.BufferedReader, io.BytesIO(canonical_header.encode() + file.read()))
            records = pypcd4.PointCloud.from_fileobj(canonical_file).pc_data
    check_not_truncated(len(records), point_count)
    scalar_fields = {field.name: records[f"f{index}"] for index, field in enumerate(fields) if field.value_count == 1}
    points = np.column_stack([scalar_fields[axis] for axis in _AXIS_NAMES])
    return PointCloudData(points=points, read_columns=lambda: scalar_fields)
