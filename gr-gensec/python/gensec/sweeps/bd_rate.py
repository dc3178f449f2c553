"""The Bjøntegaard delta rate (BD-rate): the mean relative cost difference of two curves at equal quality."""

import numpy as np
from scipy.interpolate import PchipInterpolator

from gensec_models.base.arrays import FloatArray

MIN_POINT_COUNT = 3
"""The number of Pareto-optimal points that a curve needs to be interpolated."""


def _interpolate_log_cost(costs: FloatArray, qualities: FloatArray) -> PchipInterpolator | None:
    """Fit log cost as a monotone cubic of quality through the Pareto-optimal points. None if there are too few."""
    order = np.lexsort((-qualities, costs))
    best_cheaper_quality = np.maximum.accumulate([-np.inf, *qualities[order]])[:-1]
    pareto_indices = order[qualities[order] > best_cheaper_quality]
    if len(pareto_indices) < MIN_POINT_COUNT:
        return None
    return PchipInterpolator(qualities[pareto_indices], np.log(costs[pareto_indices]))


def compute_bd_rate(anchor: tuple[FloatArray, FloatArray], other: tuple[FloatArray, FloatArray]) -> float | None:
    """Return how much more `other` costs than `anchor`, averaged over the qualities that both curves reach.

    Args:
        anchor: The reference curve, as positive costs (such as rates) and qualities of which higher is better. Both
            have shape (point_count,).
        other: The curve to compare, in the same form.

    Returns:
        The relative difference: 0.5 means that `other` costs 50% more. None if either curve has fewer than
        `MIN_POINT_COUNT` Pareto-optimal points, or if the two quality ranges do not overlap.
    """
    anchor_log_cost = _interpolate_log_cost(*anchor)
    other_log_cost = _interpolate_log_cost(*other)
    if anchor_log_cost is None or other_log_cost is None:
        return None
    min_quality = max(anchor_log_cost.x[0], other_log_cost.x[0])
    max_quality = min(anchor_log_cost.x[-1], other_log_cost.x[-1])
    if min_quality >= max_quality:
        return None
    anchor_integral = anchor_log_cost.integrate(min_quality, max_quality)
    other_integral = other_log_cost.integrate(min_quality, max_quality)
    return float(np.expm1((other_integral - anchor_integral) / (max_quality - min_quality)))
