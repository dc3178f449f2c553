"""Numba decorators for loops that NumPy cannot vectorize, or where its call overhead would dominate."""

import zlib
from collections.abc import Callable
from functools import cache
from inspect import getfile
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_MODELS_DIRECTORY = Path(__file__).parents[1]
_SHARED_KERNEL_DIRECTORIES = (_MODELS_DIRECTORY / "fec", _MODELS_DIRECTORY / "compression")
"""Packages whose kernels are called by the kernels of other packages."""


def _find_subsystem_directory(source_path: Path) -> Path:
    """Return the subpackage directly below the top-level package, such as `gensec/phy` for `gensec/phy/sync/x.py`."""
    directory = source_path.parent
    while (directory.parent.parent / "__init__.py").exists():
        directory = directory.parent
    return directory


@cache
def _compute_source_checksum(directory: Path) -> int:
    """Return the CRC-32 of all Python files below `directory`."""
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(directory.rglob("*.py"))))


def _get_cache_name(subsystem_directory: Path) -> str:
    """Return a directory name that changes with any source that a kernel of the subsystem may inline.

    Numba invalidates its cache when a kernel's file changes, but not when a callee or a constant in another file does.
    """
    directories = (subsystem_directory, *_SHARED_KERNEL_DIRECTORIES)
    checksums = [_compute_source_checksum(directory) for directory in directories]
    return f"compiled-{zlib.crc32(repr(checksums).encode()):08x}"


def njit_cached(function: Function, **numba_options: Any) -> Function:
    """Compile `function` with Numba at its first call, and cache the machine code on disk.

    The compiled function releases the GIL. It does not check array bounds, so the caller must.

    Args:
        function: A function in Numba's nopython subset.
        **numba_options: Further keyword arguments of `numba.njit`.
    """
    numba_config: Any = numba.config
    user_cache_directory = numba_config.CACHE_DIR
    subsystem_directory = _find_subsystem_directory(Path(getfile(function)))
    cache_root = user_cache_directory or subsystem_directory / "__pycache__"
    # Numba reads CACHE_DIR once for each function, when the function is decorated.
    numba_config.CACHE_DIR = str(Path(cache_root, _get_cache_name(subsystem_directory)))
    try:
        return cast(Function, numba.njit(function, cache=True, nogil=True, error_model="numpy", **numba_options))
    finally:
        numba_config.CACHE_DIR = user_cache_directory


def njit_fastmath(function: Function, **numba_options: Any) -> Function:
    """Compile `function` like `njit_cached`, and allow sums to be reordered for SIMD.

    The last digits of the result may therefore differ between processors.
    """
    return njit_cached(function, fastmath={"reassoc", "contract", "nsz"}, **numba_options)
