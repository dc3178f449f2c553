"""Rate-distortion optimization of the feature mask, which sets how many features each block of an image sends.

A superblock is a square of `span` x `span` blocks with one common mask level. Larger superblocks shorten the manifest.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from gensec_models.base.arrays import BoolArray, FloatArray, IntArray
from gensec_models.imagecodec.manifest import MASK_SPANS
from gensec_models.imagecodec.model import FEATURE_COUNTS_BY_LEVEL, MAX_MASK_LEVEL, PATCHES_PER_BLOCK_SIDE

BLOCK_SYMBOLS_BY_LEVEL = PATCHES_PER_BLOCK_SIDE**2 * np.array(FEATURE_COUNTS_BY_LEVEL)
"""The number of real symbols that one block sends at each mask level."""

# The range and the iteration count of the bisection on the Lagrange multiplier, in MSE per symbol.
_MIN_LAGRANGE_MULTIPLIER = 1e-14
_MAX_LAGRANGE_MULTIPLIER = 1.0
_BISECTION_STEPS = 20
_TRIAL_BUDGET_FRACTION = 0.9
"""The fraction of the rate that a trial mask gets, from which the manifest's length is estimated."""
_RATE_TOLERANCE = 1.05
"""A mask may exceed the rate by this factor, since its manifest's length is an estimate. The codec reduces it later."""

_NumberT = TypeVar("_NumberT", bound=np.number[Any])


class FeatureMask(NamedTuple):
    """The mask levels of one image.

    Attributes:
        span: The side length of a superblock, in blocks.
        levels: The mask level of each superblock, shape (rows, columns).
        symbol_count: The number of real symbols that the selected features need.
        predicted_error: The sum of the blocks' predicted mean squared errors.
    """

    span: int
    levels: IntArray
    symbol_count: int
    predicted_error: float


def _sum_superblocks(block_values: NDArray[_NumberT], span: int) -> NDArray[_NumberT]:
    """Sum (block_rows, block_columns, ...) over each superblock. Those at the edges may be incomplete."""
    row_sums = np.add.reduceat(block_values, np.arange(0, block_values.shape[0], span), axis=0)
    return np.add.reduceat(row_sums, np.arange(0, block_values.shape[1], span), axis=1)


def _bisect_levels(errors: FloatArray, costs: IntArray, is_empty: BoolArray, symbol_budget: float) -> IntArray:
    """Minimize error + multiplier * cost per superblock, with the smallest multiplier that fits the budget.

    `errors` and `costs` have the shape (superblocks, levels). Only empty superblocks get level 0.
    """
    indices = np.arange(len(errors))
    levels = np.where(is_empty, 0, 1)
    lower_multiplier = _MIN_LAGRANGE_MULTIPLIER
    upper_multiplier = _MAX_LAGRANGE_MULTIPLIER
    for _ in range(_BISECTION_STEPS):
        multiplier = np.sqrt(lower_multiplier * upper_multiplier)
        lagrangian = errors + multiplier * costs
        trial_levels = np.where(is_empty, 0, 1 + lagrangian[:, 1:].argmin(axis=1))
        if costs[indices, trial_levels].sum() <= symbol_budget:
            levels = trial_levels
            upper_multiplier = multiplier
        else:
            lower_multiplier = multiplier
    return levels


def _allocate_levels(errors: FloatArray, costs: IntArray, is_empty: BoolArray, symbol_budget: float) -> IntArray:
    """Choose the levels by bisection, then spend the remaining budget greedily, one level increment at a time."""
    indices = np.arange(len(errors))
    levels = _bisect_levels(errors, costs, is_empty, symbol_budget)
    while True:
        next_levels = np.minimum(levels + 1, MAX_MASK_LEVEL)
        extra_costs = costs[indices, next_levels] - costs[indices, levels]
        remaining_budget = symbol_budget - costs[indices, levels].sum()
        can_increment = ~is_empty & (extra_costs > 0) & (extra_costs <= remaining_budget)
        if not can_increment.any():
            return levels
        gain_per_symbol = (errors[indices, levels] - errors[indices, next_levels]) / extra_costs.clip(1)
        levels[np.where(can_increment, gain_per_symbol, -np.inf).argmax()] += 1


def allocate_mask(block_errors: FloatArray, is_block_empty: BoolArray, span: int, symbol_budget: float) -> FeatureMask:
    """Choose the mask levels that minimize the predicted error for a fixed superblock size.

    Args:
        block_errors: Each block's predicted MSE at each level, shape (block_rows, block_columns, levels).
        is_block_empty: Which blocks are fully transparent, shape (block_rows, block_columns).
        span: The side length of a superblock, in blocks.
        symbol_budget: The number of real symbols available for features.

    Returns:
        A mask in which every superblock with content has at least level 1, even if that exceeds the budget.
    """
    errors = _sum_superblocks(block_errors, span)
    block_counts = _sum_superblocks(np.ones(is_block_empty.shape, int), span)
    costs = block_counts[..., None] * BLOCK_SYMBOLS_BY_LEVEL
    is_empty = _sum_superblocks((~is_block_empty).astype(int), span).ravel() == 0

    flat_shape = (len(is_empty), -1)
    flat_levels = _allocate_levels(errors.reshape(flat_shape), costs.reshape(flat_shape), is_empty, symbol_budget)
    levels = flat_levels.reshape(block_counts.shape)
    return FeatureMask(
        span=span,
        levels=levels,
        symbol_count=int(np.take_along_axis(costs, levels[..., None], axis=2).sum()),
        predicted_error=float(np.take_along_axis(errors, levels[..., None], axis=2).sum()),
    )


def select_mask(
    block_errors: FloatArray,
    is_block_empty: BoolArray,
    rate: int,
    count_manifest_symbols: Callable[[FeatureMask], int],
    min_span: int = 1,
) -> FeatureMask:
    """Choose the superblock size and the mask levels that minimize the predicted error within `rate`.

    At a low SNR the manifest's FEC takes many symbols, so a coarser mask may give a lower error. The span grows until
    the error stops falling.

    Args:
        block_errors: Each block's predicted MSE at each level, shape (block_rows, block_columns, levels).
        is_block_empty: Which blocks are fully transparent, shape (block_rows, block_columns).
        rate: The number of real symbols for the manifest and the features together.
        count_manifest_symbols: Estimates the real symbols of the FEC-coded manifest that describes a mask.
        min_span: The smallest superblock side length to try.

    Returns:
        The best mask that fits, or the mask of the largest span if none fits.
    """
    best_candidate = None
    for span in MASK_SPANS:
        if span < min_span:
            continue
        trial_mask = allocate_mask(block_errors, is_block_empty, span, _TRIAL_BUDGET_FRACTION * rate)
        mask = allocate_mask(block_errors, is_block_empty, span, rate - count_manifest_symbols(trial_mask))
        if mask.symbol_count + count_manifest_symbols(mask) > _RATE_TOLERANCE * rate:
            continue
        if best_candidate is not None and mask.predicted_error >= best_candidate.predicted_error:
            break
        best_candidate = mask
    return mask if best_candidate is None else best_candidate
