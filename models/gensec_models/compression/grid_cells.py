"""Sets of cells on a 3D integer grid, such as voxels or blocks of voxels: deduplication, neighbors and Morton order.

A cell is a row (x, y, z) of integers. Within one set, each coordinate must span less than 2^AXIS_BITS. A cell's key
packs its three coordinates into one int64, and keys sort in the lexicographic order of their cells.
"""

import numpy as np

from gensec_models.base.arrays import IntArray
from gensec_models.base.compiled import njit_cached

AXIS_BITS = 21
"""The bits of a key, or of a Morton code, for each coordinate."""
NEIGHBOR_OFFSETS = np.indices((3, 3, 3)).reshape(3, -1).T - 1
"""The offsets of a cell's 3 x 3 x 3 neighborhood in lexicographic order, shape (27, 3)."""
NEIGHBOR_COUNT = len(NEIGHBOR_OFFSETS)
"""It includes the cell itself."""
CENTER_NEIGHBOR = NEIGHBOR_COUNT // 2
"""The index of the offset (0, 0, 0). The neighbors with a lower index precede the cell in lexicographic order."""

# The hash table uses open addressing with linear probing. It has a power of 2 of rows (key, value).
_KEY = 0
_VALUE = 1
_EMPTY = -1
_HASH_MULTIPLIER = -0x61C8864680B583EB
"""2^64 divided by the golden ratio, as a signed 64-bit integer (Fibonacci hashing)."""
_INITIAL_CAPACITY = 1024


@njit_cached
def pack_cell_key(x: int, y: int, z: int) -> np.int64:
    """Return the key of one cell."""
    return (np.int64(x) << (2 * AXIS_BITS)) + (np.int64(y) << AXIS_BITS) + np.int64(z)


@njit_cached
def pack_cell_keys(cells: IntArray) -> IntArray:
    """Return the keys of cells of shape (cell_count, 3), with shape (cell_count,)."""
    keys = np.empty(len(cells), np.int64)
    for index in range(len(cells)):
        keys[index] = pack_cell_key(cells[index, 0], cells[index, 1], cells[index, 2])
    return keys


def unpack_cell_keys(keys: IntArray) -> IntArray:
    """Invert `pack_cell_keys`, for cells without negative coordinates."""
    shifts = AXIS_BITS * np.arange(3)[::-1]
    cells: IntArray = (keys[:, None] >> shifts) & (2**AXIS_BITS - 1)
    return cells


@njit_cached
def _find_slot(table: IntArray, key: int) -> int:
    """Return the row of the hash table that contains `key`, or else the empty row in which to insert it."""
    slot_mask = len(table) - 1
    slot = (((key ^ (key >> 29)) * _HASH_MULTIPLIER) >> 32) & slot_mask
    while table[slot, _VALUE] != _EMPTY and table[slot, _KEY] != key:
        slot = (slot + 1) & slot_mask
    return slot


@njit_cached
def _build_hash_table(keys: IntArray, capacity: int) -> IntArray:
    """Build a hash table from each key to its index, which is less than half full with `capacity` keys."""
    slot_count = 2 ** int(np.log2(max(capacity, 1)) + 2)
    table = np.full((slot_count, 2), _EMPTY, np.int64)
    for index in range(len(keys)):
        slot = _find_slot(table, keys[index])
        table[slot, _KEY] = keys[index]
        table[slot, _VALUE] = index
    return table


@njit_cached
def find_unique_keys(keys: IntArray) -> tuple[IntArray, IntArray]:
    """Deduplicate keys in linear time, like `np.unique(keys, return_inverse=True)` without the sorting.

    Returns:
        The unique keys in the order of their first occurrence, and the index of each input key among them.
    """
    unique_keys: IntArray = np.empty(_INITIAL_CAPACITY, np.int64)
    unique_count = 0
    inverse_indices = np.empty(len(keys), np.int32)
    table = _build_hash_table(unique_keys[:0], len(unique_keys))
    for index in range(len(keys)):
        slot = _find_slot(table, keys[index])
        if table[slot, _VALUE] == _EMPTY:
            table[slot, _KEY] = keys[index]
            table[slot, _VALUE] = unique_count
            unique_keys[unique_count] = keys[index]
            unique_count += 1
        inverse_indices[index] = table[slot, _VALUE]
        if unique_count == len(unique_keys):
            # Double the capacity of both the table and the output.
            table = _build_hash_table(unique_keys, 2 * unique_count)
            unique_keys = np.concatenate((unique_keys, unique_keys))
    return unique_keys[:unique_count], inverse_indices


def find_unique_cells(cells: IntArray) -> IntArray:
    """Return the cells without duplicates, in lexicographic order. Coordinates may be negative."""
    min_corner = cells.min(0)
    unique_keys, _ = find_unique_keys(pack_cell_keys(cells - min_corner))
    unique_cells: IntArray = unpack_cell_keys(np.sort(unique_keys)) + min_corner
    return unique_cells


@njit_cached
def _find_key_indices(query_keys: IntArray, keys: IntArray) -> IntArray:
    """Return the index of each query key in `keys`, or -1 if it is absent."""
    table = _build_hash_table(keys, len(keys))
    indices = np.empty(len(query_keys), np.int64)
    for index in range(len(query_keys)):
        indices[index] = table[_find_slot(table, query_keys[index]), _VALUE]
    return indices


@njit_cached
def find_neighbor_indices(query_cells: IntArray, occupied_cells: IntArray) -> IntArray:
    """Look up the 3 x 3 x 3 neighborhood of each query cell in a set of occupied cells.

    Returns:
        Shape (len(query_cells), 27): for each of NEIGHBOR_OFFSETS, the index into `occupied_cells`, or -1 if that
        neighbor is not occupied.
    """
    neighbor_keys = pack_cell_keys(query_cells).reshape(-1, 1) + pack_cell_keys(NEIGHBOR_OFFSETS)
    return _find_key_indices(neighbor_keys.ravel(), pack_cell_keys(occupied_cells)).reshape(-1, NEIGHBOR_COUNT)


@njit_cached
def compute_morton_codes(cells: IntArray) -> IntArray:
    """Interleave the bits of each cell's nonnegative coordinates, with x as the most significant.

    Cells that are consecutive in the order of these codes (Z-order) form a compact region of space.
    """
    codes = np.zeros(len(cells), np.int64)
    for index in range(len(cells)):
        for bit_index in range(AXIS_BITS):
            for axis in range(3):
                bit = (cells[index, axis] >> bit_index) & 1
                codes[index] |= bit << (3 * bit_index + 2 - axis)
    return codes
