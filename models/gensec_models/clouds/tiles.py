"""Splits a cloud into tiles of one frame each, and serializes a tile's index for the frame header."""

import numpy as np

from gensec_models.base.arrays import FloatArray
from gensec_models.base.bits import BitReader, BitWriter
from gensec_models.base.medium import Tile

MAX_TILES = 256
"""The maximum number of tiles of one cloud."""
_MIN_TILES = 2
"""An untiled cloud has no tile field, so the header stores the number of tiles minus this."""
_TILE_COUNT_GOLOMB_ORDER = 4
"""The order of the exponential Golomb code of that number."""


def _get_index_bit_count(tile_count: int) -> int:
    """Return the width of the header field that holds an index from 0 to `tile_count` - 1."""
    return (tile_count - 1).bit_length()


def serialize_tile(tile: Tile | None) -> bytes:
    """Return the header bytes with the number of tiles and this tile's index. For None, they are empty."""
    writer = BitWriter()
    if tile is not None:
        writer.write_golomb(tile.tile_count - _MIN_TILES, _TILE_COUNT_GOLOMB_ORDER)
        writer.write(tile.tile_index, _get_index_bit_count(tile.tile_count))
    return writer.to_bytes()


def parse_tile(content: bytes) -> Tile | None:
    """Parse the tile at the start of `content`. Return None if `content` is empty, truncated or out of range."""
    try:
        reader = BitReader(content)
        tile_count = reader.read_golomb(_TILE_COUNT_GOLOMB_ORDER) + _MIN_TILES
        tile_index = reader.read(_get_index_bit_count(tile_count))
    except ValueError:
        return None
    return Tile(tile_index, tile_count) if tile_index < tile_count <= MAX_TILES else None


def split_into_tiles(points: FloatArray, tile_count: int) -> list[FloatArray]:
    """Split points into compact groups of equal size, by recursive cuts perpendicular to the principal axis.

    Args:
        points: Shape (point_count, 3).
        tile_count: The number of groups. It need not be a power of two.

    Returns:
        The points of each tile, in their original order.
    """
    if tile_count == 1:
        return [points]
    centered_points = points - points.mean(axis=0)
    _, eigenvectors = np.linalg.eigh(centered_points.T @ centered_points)
    principal_axis = eigenvectors[:, -1]
    # An eigenvector's sign depends on the LAPACK build, but the order of the tiles must not.
    sign = np.sign(principal_axis[np.abs(principal_axis).argmax()])
    order = np.argsort(centered_points @ principal_axis * sign, kind="stable")

    lower_tile_count = tile_count // 2
    lower_point_count = len(points) * lower_tile_count // tile_count
    lower_tiles = split_into_tiles(points[np.sort(order[:lower_point_count])], lower_tile_count)
    upper_tiles = split_into_tiles(points[np.sort(order[lower_point_count:])], tile_count - lower_tile_count)
    return lower_tiles + upper_tiles
