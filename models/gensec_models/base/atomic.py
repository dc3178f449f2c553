"""Atomic file writes: a file appears complete or not at all."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import fsencode
from pathlib import Path
from typing import Any, BinaryIO


@contextmanager
def add_path_to_os_error(path: Path) -> Iterator[None]:
    """Re-raise any OSError with `path` as its file name.

    The error of a failed write, such as to a full disk, does not otherwise name the file.
    """
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


@contextmanager
def open_atomic(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary binary file that replaces `path` when the `with` block ends without an exception.

    Missing parent directories are created. After an exception, `path` is unchanged and the temporary file is deleted.
    """
    # Use a hash of the name rather than a suffix, since the name may already have the maximum length.
    name_hash = zlib.crc32(fsencode(path.name))
    temporary_path = path.with_name(f".{name_hash:08x}.partial")
    try:
        with add_path_to_os_error(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with temporary_path.open("wb") as file:
                yield file
            temporary_path.replace(path)
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def write_atomic(path: Path, content: bytes) -> None:
    """Write `content` to `path` atomically, creating missing parent directories."""
    with open_atomic(path) as file:
        file.write(content)


def write_json(path: Path, content: dict[str, Any]) -> None:
    """Write a JSON result file atomically, adding `"format_version": 1` unless `content` has that key."""
    text = json.dumps({"format_version": 1, **content}, indent=1)
    write_atomic(path, text.encode())
