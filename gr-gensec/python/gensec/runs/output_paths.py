"""Chooses names for a run's directory and output files, such that nothing is overwritten."""

import os
import time
from itertools import count
from pathlib import Path
from typing import TypeVar

from gensec_models.base.errors import InputError
from gensec_models.base.locks import lock_directory, unlock_directory

REPORT_FILE_NAME = "report.json"
JOURNAL_FILE_NAME = "journal.jsonl"
HTML_REPORT_FILE_NAME = "report.html"

_RESULT_FILE_NAMES = (
    REPORT_FILE_NAME,
    JOURNAL_FILE_NAME,
    HTML_REPORT_FILE_NAME,
    "profile.yaml",
    "curve.json",
    "keypoints.json",
)
"""A directory with any of these files contains the results of an earlier command."""
_MAX_STEM_BYTES = 200
"""Leaves room for a number, a status and a suffix within the usual limit of 255 bytes for a file name."""
_MAX_CACHE_ENTRIES = 10_000
"""The capacity of a dictionary that is filled by `insert_bounded`."""

_default_directory_counter = count(1)

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


def _make_default_directory_name(command: str) -> str:
    """Return a name from the time. The process ID and a counter distinguish runs that start in the same second."""
    run_number = next(_default_directory_counter)
    name = f"{command}-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
    return name if run_number == 1 else f"{name}-{run_number}"


def create_run_directory(requested: str | Path | None, command: str) -> Path:
    """Return the directory for a run's results.

    Args:
        requested: The user's choice, which is checked and locked. If it is empty or None, the result is a new path
            under `runs/`, which is created when the first file is written.
        command: The name of the command, with which a default name begins.

    Raises:
        InputError: `requested` is not writable, contains earlier results, or is locked by another process.
    """
    if not requested:
        return Path("runs", _make_default_directory_name(command))
    directory = Path(requested)
    existing_ancestor = next(path for path in (directory, *directory.absolute().parents) if path.exists())
    if not existing_ancestor.is_dir() or not os.access(existing_ancestor, os.W_OK):
        raise InputError(
            f"{directory}: cannot write results there, because {existing_ancestor} is not a writable directory; "
            "choose another output directory"
        )
    lock_directory(directory)
    if any((directory / name).exists() for name in _RESULT_FILE_NAMES):
        unlock_directory(directory)
        raise InputError(
            f"{directory}: contains the results of an earlier run; choose another output directory, or remove this one"
        )
    return directory


def insert_bounded(cache: dict[_Key, _Value], key: _Key, value: _Value) -> None:
    """Set `cache[key]`, and evict the oldest entry if the cache is full. This bounds memory in endless runs."""
    cache[key] = value
    if len(cache) > _MAX_CACHE_ENTRIES:
        oldest_key = next(iter(cache))
        del cache[oldest_key]


class UniqueNameAllocator:
    """Allocates file stems (names without a suffix) that collide neither with each other nor with existing files.

    Stems are compared case-insensitively, because some file systems ignore case.

    Args:
        directory: The run directory.
        suffix: The suffix of the run's object files, such as `.ply`.
    """

    def __init__(self, directory: Path, suffix: str) -> None:
        self._directory = directory
        self._suffix = suffix
        self._highest_numbers: dict[str, int] = {}
        """By lowercase base name, the highest number that was allocated. Number 1 is the base name itself."""

    def _is_allocated(self, stem: str) -> bool:
        """Return whether `stem` is an earlier base name, or such a name with a number that was already used."""
        key = stem.lower()
        if key in self._highest_numbers:
            return True
        base_name, _, number = key.rpartition("-")
        return number.isdecimal() and 1 < int(number) <= self._highest_numbers.get(base_name, 0)

    def _exists_on_disk(self, stem: str) -> bool:
        """Return whether any of the files that a frame with this stem could produce already exists."""
        suffix = self._suffix
        relative_paths = [
            f"{stem}.symbols.npy",
            f"gis/{stem}.laz",
            f"{stem}{suffix}",
            f"sent/{stem}{suffix}",
            f"originals/{stem}{suffix}",
            f"{stem}.unverified{suffix}",
            f"{stem}.partial{suffix}",
            f"{stem}.damaged{suffix}",
        ]
        return any((self._directory / path).exists() for path in relative_paths)

    def allocate_stem(self, name: str, ending: str = "") -> str:
        """Reserve and return the first unused stem of `name`, `name-2`, `name-3` and so on.

        A stem stays reserved even if no file is written, as for a lost frame.

        Args:
            name: The preferred stem. It is truncated if it is too long for a file name.
            ending: Appended to `name` after truncation, such as a tile index.
        """
        base_name = name.encode()[:_MAX_STEM_BYTES].decode(errors="ignore") + ending
        number = self._highest_numbers.get(base_name.lower(), 0) + 1
        stem = base_name if number == 1 else f"{base_name}-{number}"
        while self._is_allocated(stem) or self._exists_on_disk(stem):
            number += 1
            stem = f"{base_name}-{number}"
        insert_bounded(self._highest_numbers, base_name.lower(), number)
        return stem
