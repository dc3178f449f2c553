import numpy as np
import pytest

from gensec.sweeps.bd_rate import compute_bd_rate

COSTS = np.array([1.0, 2, 4, 8])
QUALITIES = np.array([30.0, 33, 36, 39])
ANCHOR = (COSTS, QUALITIES)


def test_half_the_cost_at_equal_quality_is_minus_50_percent():
    assert compute_bd_rate(ANCHOR, (COSTS, QUALITIES + 3)) == pytest.approx(-0.5)


def test_point_that_is_not_pareto_optimal_is_ignored():
    curve = (np.append(1.25 * COSTS, 20), np.append(QUALITIES, 35))
    assert compute_bd_rate(ANCHOR, curve) == pytest.approx(0.25)


def test_disjoint_quality_ranges_have_no_bd_rate():
    assert compute_bd_rate(ANCHOR, (COSTS, QUALITIES + 10)) is None


def test_curve_of_two_points_has_no_bd_rate():
    assert compute_bd_rate(ANCHOR, (COSTS[:2], QUALITIES[:2])) is None
