"""Rate control: a scan's automatic rate, and the division of a symbol budget among blocks, attribute and slices.

All symbol counts are of real symbols. A slice's overhead is `budget.cost(0)`: its length field and an empty codeword.
The usable symbols are those that remain after the overhead.
"""

from itertools import pairwise

import numpy as np

from gensec_models.base.arrays import FloatArray, Item
from gensec_models.clouds.point_cloud import COLORS_FIELD, INTENSITY_FIELD, PointCloud
from gensec_models.codecs.hybrid import Budget
from gensec_models.compression.scan_statistics import ScanStatistics
from gensec_models.dense.attributes.rate_model import estimate_symbol_count
from gensec_models.dense.geometry.symbol_allocation import MAX_BLOCK_SYMBOLS

DEFAULT_ATTRIBUTE_FRACTIONS: dict[str | None, float] = {None: 0.0, COLORS_FIELD: 0.58, INTENSITY_FIELD: 0.2}
"""By attribute name, the maximum fraction of the budget that the attribute takes unless `attribute_share` is set."""

_FULL_RESOLUTION_BLOCK_SIZE = 8
"""With blocks of this many of the scan's voxels along an edge, a scan is decoded at about its original resolution."""
_TYPICAL_OCTREE_BITS_PER_BLOCK = 1.3
_SPARSITY_EXPONENT = 0.6
"""The octree's bits per block grow with this power of the ratio of the block count to that of a dense surface."""

# A block's target number of symbols, octree included, is a linear function of its symbols in the octree.
_BLOCK_SYMBOLS_SLOPE = 1.5
_BLOCK_SYMBOLS_INTERCEPT = 2.3
_MAX_BLOCK_SYMBOLS_RATIO = 3
"""Once blocks get this many times their target, and at least MAX_BLOCK_SYMBOLS, the rest of the budget stays unused."""
_MIN_GEOMETRY_SYMBOLS_PER_BLOCK = 0.1
"""Keeps each block's weight positive when the blocks are divided among slices."""
_MIN_SLICE_OVERHEAD_RATIO = 4
"""A slice is only worth sending if it is at least this many times as long as its overhead."""

_MIN_ATTRIBUTE_LAGRANGE_MULTIPLIER = 12.0
"""In squared gray levels. A symbol that would remove less attribute error than this is more useful for geometry."""
_COMPLEXITY_WEIGHT = 0.8
"""The fraction of the attribute's symbols that is divided among the blocks in proportion to their complexity."""
_UNIFORM_WEIGHT = 0.2
"""The fraction that is divided equally."""


def compute_target_block_symbols(octree_symbols_per_block: float) -> float:
    """Return how many symbols a block should take for its octree bits and its geometry together.

    The more symbols it takes to code a block's position, the better it is to send fewer blocks with more symbols each.
    """
    return _BLOCK_SYMBOLS_SLOPE * octree_symbols_per_block + _BLOCK_SYMBOLS_INTERCEPT


def estimate_full_resolution_rate(scan: Item, budget: Budget, attribute_fraction: float) -> int:
    """Estimate the number of real symbols with which a scan is decoded at about its original resolution.

    Args:
        scan: A scan's structured array.
        budget: Gives the cost of FEC-coded bytes. Its rate is ignored.
        attribute_fraction: The fraction of the symbols that the attribute takes.
    """
    cloud = PointCloud.from_array(scan)
    statistics = ScanStatistics.from_points(cloud.points)
    block_length = max(_FULL_RESOLUTION_BLOCK_SIZE * statistics.voxel_size, statistics.min_block_length)
    dense_points_per_block = _FULL_RESOLUTION_BLOCK_SIZE**2
    block_count = statistics.estimate_block_count(block_length, expected_count=len(cloud) / dense_points_per_block)
    sparsity = max(block_count * dense_points_per_block / len(cloud), 1)
    octree_bits_per_block = _TYPICAL_OCTREE_BITS_PER_BLOCK * sparsity**_SPARSITY_EXPONENT
    geometry_symbol_count = block_count * compute_target_block_symbols(octree_bits_per_block / budget.bits_per_real)
    return int(geometry_symbol_count / (1 - attribute_fraction)) + _MIN_SLICE_OVERHEAD_RATIO * budget.cost(0)


def get_slice_sizes(budget: Budget, rate: int) -> list[int]:
    """Return the symbol count of each slice for `rate` symbols, without a last slice that would be too short to use."""
    slice_sizes = Budget(rate, budget.protection).slices
    if len(slice_sizes) > 1 and slice_sizes[-1] < _MIN_SLICE_OVERHEAD_RATIO * budget.cost(0):
        return slice_sizes[:-1]
    return slice_sizes


def count_usable_symbols(budget: Budget, slice_sizes: list[int]) -> int:
    """Return the total number of symbols in these slices, less their overhead."""
    return sum(slice_sizes) - len(slice_sizes) * budget.cost(0)


def estimate_initial_block_count(budget: Budget, usable_symbol_count: int, attribute_fraction: float) -> float:
    """Return the number of blocks that fills the budget, given a typical octree and the attribute's full fraction."""
    symbols_per_block = compute_target_block_symbols(_TYPICAL_OCTREE_BITS_PER_BLOCK / budget.bits_per_real)
    return (1 - attribute_fraction) * usable_symbol_count / symbols_per_block


def allocate_attribute_symbols(
    block_complexities: FloatArray, max_symbol_count: float, repetition_count: int
) -> FloatArray:
    """Decide how many symbols the attribute takes, and divide them among the blocks.

    A smooth attribute takes fewer than `max_symbol_count`, which leaves more symbols for geometry.

    Args:
        block_complexities: From `estimate_block_complexities`, shape (block_count,).
        max_symbol_count: The most symbols that the attribute may take.
        repetition_count: How many times each attribute symbol is transmitted.

    Returns:
        Each block's number of symbols, not rounded, shape (block_count,).
    """
    total_complexity = block_complexities.sum()
    useful_symbol_count = repetition_count * estimate_symbol_count(total_complexity, _MIN_ATTRIBUTE_LAGRANGE_MULTIPLIER)
    fractions = _COMPLEXITY_WEIGHT * block_complexities / total_complexity + _UNIFORM_WEIGHT / len(block_complexities)
    block_symbols: FloatArray = min(max_symbol_count, useful_symbol_count) * fractions
    return block_symbols


def limit_rate(budget: Budget, block_count: int, target_block_symbols: float, attribute_symbol_count: float) -> int:
    """Return `budget.rate`, or a lower rate if the scan has too few blocks to make use of that many symbols."""
    max_symbols_per_block = max(_MAX_BLOCK_SYMBOLS_RATIO * target_block_symbols, MAX_BLOCK_SYMBOLS)
    max_useful_symbol_count = int(attribute_symbol_count + block_count * max_symbols_per_block)
    slice_count = len(get_slice_sizes(budget, budget.rate))
    return min(budget.rate, max_useful_symbol_count + (slice_count + 1) * budget.cost(0))


def divide_blocks_among_slices(budget: Budget, slice_sizes: list[int], reserved_symbols: FloatArray) -> list[slice]:
    """Give each slice the range of consecutive blocks that fills it, if all blocks get equally many geometry symbols.

    Args:
        budget: Gives the overhead of a slice.
        slice_sizes: The symbol count of each slice.
        reserved_symbols: Each block's symbols for the octree and the attribute, shape (block_count,).

    Returns:
        One range of block indices for each slice. A range may be empty.
    """
    block_count = len(reserved_symbols)
    geometry_symbols_per_block = (count_usable_symbols(budget, slice_sizes) - reserved_symbols.sum()) / block_count
    geometry_symbols_per_block = max(geometry_symbols_per_block, _MIN_GEOMETRY_SYMBOLS_PER_BLOCK)
    cumulative_symbols = np.cumsum(reserved_symbols + geometry_symbols_per_block)
    cumulative_capacity = np.cumsum(np.array(slice_sizes) - budget.cost(0))
    inner_boundaries = np.searchsorted(
        cumulative_symbols / cumulative_symbols[-1], cumulative_capacity[:-1] / cumulative_capacity[-1]
    )
    return [slice(start, stop) for start, stop in pairwise([0, *inner_boundaries, block_count])]
