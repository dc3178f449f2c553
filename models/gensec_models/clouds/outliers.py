"""Removes a scanner's invalid and isolated points, while keeping small or distant parts of the real scene."""

import math

import numpy as np
from scipy.spatial import cKDTree

from gensec_models.base.arrays import BoolArray, FloatArray, Item
from gensec_models.clouds.scan import get_points

_CORE_QUANTILE = 0.9
"""The core radius is the distance from the cloud's median within which this fraction of the points lie."""
_MIN_OUTLIER_CORE_RADII = 4
"""Only a point farther than this many core radii from the median can be an outlier."""
_MIN_NEIGHBOR_COUNT = 3
"""Such a point is an outlier if it has fewer distinct neighbors than this."""
_NEIGHBORHOOD_RANGE_FRACTION = 0.25
"""A point's neighborhood radius as a fraction of its distance from the median.

It is relative because the spacing of a scanner's points grows in proportion to their range.
"""
_MAX_SAMPLE_COUNT = 100_000
"""The maximum number of points from which the median and the core radius are estimated."""
_MAX_ITERATION_COUNT = 8
"""The search is repeated up to this many times, because removing outliers can isolate their neighbors."""


def find_empty_returns(points: FloatArray) -> BoolArray:
    """Return a mask of the points at (0, 0, 0) that a scanner wrote because it received no echo.

    A single point at the origin counts as real, unless its distance from the bounding box of the other points exceeds
    that box's diagonal.

    Args:
        points: Shape (point_count, 3).
    """
    is_zero: BoolArray = (points[:, 0] == 0) & (points[:, 1] == 0) & (points[:, 2] == 0)
    if is_zero.any() and not is_zero.all():
        if is_zero.sum() > 1:
            return is_zero
        other_points = points[~is_zero]
        nearest_box_point = np.clip(0, other_points.min(axis=0), other_points.max(axis=0))
        if np.linalg.norm(nearest_box_point) > np.linalg.norm(np.ptp(other_points, axis=0)):
            return is_zero
    return np.zeros(len(points), bool)


def _find_sparse_offsets(offsets: FloatArray, min_range: float) -> BoolArray:
    """Return a mask of the distinct offsets from the median that exceed `min_range` and have too few neighbors."""
    ranges = np.linalg.norm(offsets, axis=1)
    is_isolated = np.zeros(len(offsets), bool)
    for _ in range(_MAX_ITERATION_COUNT):
        candidate_indices = np.flatnonzero(~is_isolated & (ranges > min_range))
        tree = cKDTree(offsets[~is_isolated])
        # The first neighbor that the tree finds is the point itself.
        neighbor_distances = tree.query(offsets[candidate_indices], [_MIN_NEIGHBOR_COUNT + 1])[0][:, 0]
        neighborhood_radii = _NEIGHBORHOOD_RANGE_FRACTION * ranges[candidate_indices]
        isolated_indices = candidate_indices[neighbor_distances > neighborhood_radii]
        if not len(isolated_indices):
            break
        is_isolated[isolated_indices] = True
    return is_isolated


def find_isolated_points(points: FloatArray) -> BoolArray:
    """Return a mask of the points that are far outside the core of the cloud and have almost no neighbors.

    Duplicates of a point do not count as its neighbors.

    Args:
        points: Finite coordinates, shape (point_count, 3).
    """
    stride = math.ceil(len(points) / _MAX_SAMPLE_COUNT)
    median = np.array([np.median(coordinates) for coordinates in points[::stride].T])
    squared_ranges = (points[:, 0] - median[0]) ** 2
    for axis in (1, 2):
        squared_ranges += (points[:, axis] - median[axis]) ** 2
    core_radius = np.sqrt(np.quantile(squared_ranges[::stride], _CORE_QUANTILE, method="lower"))
    if core_radius == 0:  # Nearly all points coincide, so there is no scale by which to call the others distant.
        core_radius = np.inf

    # Points nearer to the median than this are neither outliers nor in the neighborhood of one.
    min_neighbor_range = (1 - _NEIGHBORHOOD_RANGE_FRACTION) * _MIN_OUTLIER_CORE_RADII * core_radius
    outer_indices = np.flatnonzero(squared_ranges > min_neighbor_range**2)
    distinct_offsets, inverse_indices = np.unique(points[outer_indices] - median, axis=0, return_inverse=True)
    is_sparse = _find_sparse_offsets(distinct_offsets, min_range=_MIN_OUTLIER_CORE_RADII * core_radius)
    is_isolated = np.zeros(len(points), bool)
    is_isolated[outer_indices] = is_sparse[inverse_indices.ravel()]
    return is_isolated


def remove_outliers(cloud: Item) -> tuple[Item, FloatArray]:
    """Remove empty returns and isolated points.

    Args:
        cloud: A scan or plain points of shape (point_count, 3), with finite coordinates.

    Returns:
        The remaining cloud, of the same type as `cloud`; and the coordinates of the isolated points, shape
        (isolated_count, 3). Empty returns are in neither.
    """
    is_empty_return = find_empty_returns(get_points(cloud))
    if is_empty_return.any():
        cloud = cloud[~is_empty_return]
    points = get_points(cloud)
    is_isolated = find_isolated_points(points)
    if is_isolated.any():
        cloud = cloud[~is_isolated]
    return cloud, points[is_isolated]
