"""Exclusive locks on output directories, so that two processes never write results to the same one.

The locks use `flock`, so the operating system releases them when their process ends, even after a crash.
"""

import atexit
import fcntl
import os
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from gensec_models.base.errors import InputError, reraise_as_input_error

LOCK_FILE_NAME = ".gensec-lock"


@dataclass(frozen=True)
class _DirectoryLock:
    """A locked file's descriptor, and the directories that were created for it, innermost first."""

    descriptor: int
    created_directories: list[Path]


_held_locks: dict[Path, _DirectoryLock] = {}
"""The locks of this process, by resolved directory path."""


def _is_lock_held(resolved_path: Path) -> bool:
    """Return whether this process has locked the lock file that is currently in the directory."""
    lock = _held_locks.get(resolved_path)
    lock_path = resolved_path / LOCK_FILE_NAME
    if lock is None or not lock_path.exists():
        return False
    return os.path.samestat(os.fstat(lock.descriptor), lock_path.stat())


def lock_directory(directory: Path) -> Path:
    """Create `directory` if necessary and lock it for this process. Locking it again has no effect.

    Returns:
        `directory`, unchanged.

    Raises:
        InputError: If the directory is not writable, or another process holds its lock.
    """
    resolved_path = directory.resolve()
    # Retry, since the previous owner may delete the lock file between our open() and our flock().
    while not _is_lock_held(resolved_path):
        with reraise_as_input_error(f"{directory}: cannot be written to:", OSError):
            ancestors = (resolved_path, *resolved_path.parents)
            created_directories = list(takewhile(lambda path: not path.exists(), ancestors))
            resolved_path.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(resolved_path / LOCK_FILE_NAME, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            os.close(descriptor)
            raise InputError(
                f"{directory}: is in use by another running process; wait until it exits, or choose another directory"
            ) from error
        _held_locks[resolved_path] = _DirectoryLock(descriptor=descriptor, created_directories=created_directories)
    return directory


def unlock_directory(directory: Path) -> None:
    """Release this process's lock on `directory`, if it holds one.

    Directories that `lock_directory` created are removed if they are still empty.
    """
    resolved_path = directory.resolve()
    lock = _held_locks.pop(resolved_path, None)
    if lock is None:
        return
    with suppress(OSError):
        (resolved_path / LOCK_FILE_NAME).unlink()
        for created_directory in lock.created_directories:
            created_directory.rmdir()
    os.close(lock.descriptor)


@atexit.register
def unlock_all_directories() -> None:
    """Release all directory locks of this process, newest first. Also runs when the interpreter exits."""
    for directory in reversed(list(_held_locks)):
        unlock_directory(directory)
