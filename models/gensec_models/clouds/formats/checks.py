"""The size checks and header access that all readers share."""

from codecs import BOM_UTF8
from pathlib import Path
from typing import BinaryIO

MAX_POINT_COUNT = 100_000_000
"""A file with more points is rejected before they are read."""
TOO_LARGE_REMEDY = "split or downsample the cloud"
_MAX_HEADER_BYTES = 2**16


class UnreadableFileError(ValueError):
    """A problem that a reader diagnosed itself. The message gives cause and remedy, and is appended to `PATH: `."""


def read_file_start(path: Path) -> bytes:
    """Return the first 64 KiB without a UTF-8 byte order mark, so that a header can be checked before the body."""
    with path.open("rb") as file:
        return file.read(_MAX_HEADER_BYTES).removeprefix(BOM_UTF8)


def seek_past_header(file: BinaryIO, header_byte_count: int) -> None:
    """Position a newly opened file after its header, whose length excludes any byte order mark."""
    if file.read(len(BOM_UTF8)) == BOM_UTF8:
        header_byte_count += len(BOM_UTF8)
    file.seek(header_byte_count)


def check_point_limit(point_count: int) -> None:
    """Raise UnreadableFileError if a file declares more than `MAX_POINT_COUNT` points."""
    if point_count > MAX_POINT_COUNT:
        raise UnreadableFileError(
            f"declares {point_count:,} points, but the limit is {MAX_POINT_COUNT:,}; {TOO_LARGE_REMEDY}"
        )


def check_not_truncated(actual_count: int, declared_count: int, element_name: str = "points") -> None:
    """Raise UnreadableFileError if a file contains fewer points, or other elements, than its header declares."""
    if actual_count < declared_count:
        raise UnreadableFileError(
            f"is truncated: it contains {actual_count:,} of the {declared_count:,} {element_name} that its header "
            "declares; copy or export it again"
        )
