"""Chooses how to display a cloud: its up axis, and the color and size of its points."""

import numpy as np

from gensec_models.base.arrays import FloatArray, IntArray, Item
from gensec_models.clouds.nearest import build_kd_tree
from gensec_models.clouds.point_cloud import PointCloud
from gensec_models.clouds.sampling import subsample_evenly
from gensec_models.clouds.scan import get_points, is_scan

_MAX_SAMPLE_COUNT = 20_000
"""The maximum number of points from which ranges of coordinates and intensity are estimated."""
_RANGE_QUANTILES = (0.01, 0.99)
"""The quantiles that bound such a range, so that outliers do not affect it."""

_MIN_GEOREFERENCED_OFFSET_RATIO = 20
"""A cloud counts as georeferenced if its x and y exceed this multiple of its longest side."""
_MAX_TERRAIN_HEIGHT_RATIO = 0.3
"""A cloud counts as terrain if its extent in z is below this fraction of its extents in both x and y."""
_GROUND_TOLERANCE = 0.03
"""A cloud rests on the plane z = 0 if its minimum z is within this fraction of its extent in z from 0."""
_MIN_NEGATIVE_Y_TOLERANCES = 3
"""It must also extend this many tolerances below y = 0, since it could otherwise rest on that plane."""

_INTENSITY_COLORMAP = np.array([(40, 40, 130), (35, 150, 140), (250, 220, 40)])
"""The RGB colors of low, medium and high intensity: dark blue, teal and yellow."""
_COLORMAP_STOP_WEIGHTS = np.array([(1, 0.5, 0), (0, 0.5, 1)])
"""Maps the two ends of a range to its start, midpoint and end."""

_SPACING_PROBE_COUNT = 200
"""The number of points at which the spacing is measured."""
_SPACING_NEIGHBOR_COUNT = 9
"""The spacing is measured by the distance to the last of this many nearest points, including the point itself."""
_SPACING_PER_NEIGHBOR_DISTANCE = 1.45
"""The side of a drawn point as a multiple of that distance."""


def _is_in_camera_frustum(points: FloatArray) -> bool:
    """Return whether the points surround the positive z axis within a 90-degree field of view from the origin."""
    x, y, z = points.T
    is_within_view = (np.maximum(np.abs(x), np.abs(y)) < z).all()
    return bool(is_within_view and x.min() < 0 < x.max() and y.min() < 0 < y.max())


def guess_up_axis(cloud: Item) -> str:
    """Guess which axis of a cloud points up, since files do not specify it.

    Args:
        cloud: A scan or plain points.

    Returns:
        `-y` for a scan in the coordinates of a depth camera. `z` for a scan that is georeferenced, is wide and flat
        like terrain, or rests on the plane z = 0. `y` for other scans and for plain points.
    """
    if not is_scan(cloud):
        return "y"
    points = subsample_evenly(get_points(cloud), _MAX_SAMPLE_COUNT)
    if _is_in_camera_frustum(points):
        return "-y"
    lower_corner, upper_corner = np.quantile(points, _RANGE_QUANTILES, axis=0)
    extents = upper_corner - lower_corner
    is_georeferenced = np.abs(lower_corner[:2]).min() > _MIN_GEOREFERENCED_OFFSET_RATIO * extents.max()
    is_terrain = extents[2] < _MAX_TERRAIN_HEIGHT_RATIO * extents[:2].min()
    _, min_y, min_z = points.min(axis=0)
    ground_tolerance = _GROUND_TOLERANCE * extents[2]
    rests_on_ground = abs(min_z) < ground_tolerance < -min_y / _MIN_NEGATIVE_Y_TOLERANCES
    return "z" if is_georeferenced or is_terrain or rests_on_ground else "y"


def rotate_to_y_up(points: FloatArray, up: str) -> FloatArray:
    """Rotate points (point_count, 3) whose up axis is `up`, one of `y`, `-y` and `z`, so that y is up."""
    if up == "z":
        return points[:, [1, 2, 0]]
    if up == "-y":
        return points * (1, -1, -1)
    return points


def get_display_colors(cloud: Item, reference: Item) -> IntArray | None:
    """Return a scan's colors, or its intensity mapped from dark blue to yellow.

    Args:
        cloud: A scan or plain points.
        reference: The colormap spans the 1st to 99th percentile of this cloud's intensity, so that two clouds can be
            shown on one scale. If it has no intensity, that of `cloud` is used.

    Returns:
        RGB bytes of shape (point_count, 3), or None if `cloud` has no attribute.
    """
    displayed_cloud = PointCloud.from_array(cloud)
    intensity = displayed_cloud.intensity
    if intensity is None:
        return displayed_cloud.colors
    reference_intensity = PointCloud.from_array(reference).intensity
    if reference_intensity is None:
        reference_intensity = intensity
    intensity_range = np.quantile(subsample_evenly(reference_intensity, _MAX_SAMPLE_COUNT), _RANGE_QUANTILES)
    stops = intensity_range @ _COLORMAP_STOP_WEIGHTS
    channels = [np.interp(intensity, stops, channel_values) for channel_values in _INTENSITY_COLORMAP.T]
    return np.column_stack(channels).astype(np.uint8)


def estimate_point_spacing(cloud: Item) -> float:
    """Estimate the side, in the cloud's unit of length, at which square points cover its surface without gaps."""
    points = get_points(cloud)
    probe_points = np.ascontiguousarray(subsample_evenly(points, _SPACING_PROBE_COUNT), float)
    neighbor_count = min(_SPACING_NEIGHBOR_COUNT, len(points))
    neighbor_distances, _ = build_kd_tree(points).query(probe_points, neighbor_count)
    last_neighbor_distances = neighbor_distances.T[-1]
    return _SPACING_PER_NEIGHBOR_DISTANCE * float(np.median(last_neighbor_distances))
