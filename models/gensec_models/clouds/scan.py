"""Scans: point clouds as the structured arrays that codecs and sockets exchange.

A scan has one record per point. Its fields are `points` (3 x float64) and at most one attribute: `colours`
(3 x uint8) or `intensity` (float32). `PointCloud` is the same data as separate arrays.
"""

from gensec_models.base.arrays import FloatArray, Item, NumericArray
from gensec_models.clouds.point_cloud import POINTS_FIELD, PointCloud, round_colors


def as_scan(points: FloatArray, colours: NumericArray | None = None, intensity: FloatArray | None = None) -> Item:
    """Copy points and their attribute into a scan.

    Args:
        points: Coordinates, shape (point_count, 3).
        colours: RGB values from 0 to 255, shape (point_count, 3) or broadcastable to it. They are rounded and clipped.
        intensity: Shape (point_count,) or broadcastable to it. Ignored if `colours` is given, because a scan has at
            most one attribute.

    Returns:
        A structured array of shape (point_count,), with the field `points` and that of the attribute, if any.
    """
    colors = None if colours is None else round_colors(colours)
    return PointCloud(points=points, colors=colors, intensity=intensity).to_array()


def is_scan(item: Item) -> bool:
    """Return whether `item` is a scan's structured array, as opposed to plain points or an image."""
    return POINTS_FIELD in (item.dtype.names or ())


def get_points(item: Item) -> FloatArray:
    """Return the coordinates (point_count, 3) of a scan or of a plain array of points, without copying."""
    return PointCloud.from_array(item).points


def get_attribute_name(item: Item) -> str | None:
    """Return the field name of a scan's attribute, `colours` or `intensity`, or None if it has only points."""
    return PointCloud.from_array(item).attribute_name
