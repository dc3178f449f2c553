"""Process-wide settings that speed up a flowgraph whose blocks share a few cores."""

import ctypes
import sys
from functools import cache

_THREAD_SWITCH_INTERVAL_S = 5e-4
"""With Python's default, a neural network waits up to 5 ms for the global interpreter lock after each layer."""

# The parameter numbers of `mallopt`, from glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_TOP_PAD = -2
_M_MMAP_THRESHOLD = -3
_MALLOC_OPTIONS_BYTES = {_M_TRIM_THRESHOLD: 2**27, _M_TOP_PAD: 2**26, _M_MMAP_THRESHOLD: 2**25}
"""These keep freed memory in the process. Otherwise a network's buffers cause page faults again in every frame."""


@cache
def tune_process() -> None:
    """Shorten Python's thread switch interval, and make `malloc` keep freed memory. Later calls do nothing."""
    sys.setswitchinterval(_THREAD_SWITCH_INTERVAL_S)
    c_library = ctypes.CDLL(None)
    for option, size_bytes in _MALLOC_OPTIONS_BYTES.items():
        c_library.mallopt(option, size_bytes)
