"""Imports slow third-party libraries once in the fork server, so that each command under test starts quickly.

This module imports no gr-gensec package, so every command still imports those itself.
"""

import gc
from importlib import import_module

from numba.core.registry import cpu_target

SLOW_MODULES = (
    "torch",
    "scipy.signal",
    "scipy.stats",
    "trimesh",
    "pypcd4",
    "laspy",
    "jinja2",
    "typer",
    "rich.progress",
)

for module_name in SLOW_MODULES:
    import_module(module_name)
# Load Numba's registries, which each command's first kernel would otherwise load again.
cpu_target.target_context.refresh()
gc.freeze()
