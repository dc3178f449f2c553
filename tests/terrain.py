"""A synthetic survey of rolling terrain, for the tests of tiling."""

import numpy as np

TERRAIN_LENGTH_M = 60
TERRAIN_WIDTH_M = 20
# Coordinates of the size that a map projection gives.
_ORIGIN_M = np.array([6e5, 5.6e6, 90])


def make_terrain():
    """Return the same 20,000 points on every call, shape (20000, 3)."""
    x, y = np.random.default_rng(0).uniform(0, [[TERRAIN_LENGTH_M], [TERRAIN_WIDTH_M]], (2, 20_000))
    height = np.sin(x / 2) * np.cos(y / 3)
    return np.column_stack([x, y, height]) + _ORIGIN_M
