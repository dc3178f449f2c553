"""Projects longitude and latitude to meters. Beside heights in meters, degrees would make a scan a vertical line.

pyproj is imported only by the functions that need it.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from gensec_models.base.arrays import FloatArray
from gensec_models.clouds.formats.checks import UnreadableFileError
from gensec_models.clouds.point_cloud_data import PointCloudData

if TYPE_CHECKING:
    from pyproj import CRS

MAX_LONGITUDE_DEG = 360
"""Longitudes may run from -180 to 180 or from 0 to 360."""
_MAX_LATITUDE_DEG = 90
_WGS_84_EPSG_CODE = 4326
_UTM_ZONE_WIDTH_DEG = 6
_UTM_ZONE_COUNT = 60
_MAX_UTM_OFFSET_DEG = 12
"""A cloud that extends farther from its median longitude fits no UTM zone, and gets geocentric coordinates."""

_MAX_SAMPLE_COUNT = 10_000
"""The maximum number of points that are examined."""
_MIN_SAMPLE_COUNT = 10
"""With fewer valid points, coordinates are never guessed to be degrees."""
_MIN_LINE_ASPECT_RATIO = 20
"""A cloud counts as a vertical line if its height exceeds this multiple of its horizontal extent."""


def _sample_valid_points(points: FloatArray) -> FloatArray:
    """Return regularly spaced points, except those that are not finite or are empty returns at (0, 0, 0)."""
    sample = points[:: len(points) // _MAX_SAMPLE_COUNT + 1]
    valid_points: FloatArray = sample[np.isfinite(sample).all(axis=1) & sample.any(axis=1)]
    return valid_points


def _is_within_degree_range(longitudes: FloatArray, latitudes: FloatArray) -> bool:
    """Return whether two non-empty arrays are within the ranges of longitude and latitude."""
    return bool(np.abs(longitudes).max() <= MAX_LONGITUDE_DEG and np.abs(latitudes).max() <= _MAX_LATITUDE_DEG)


def looks_geographic(points: FloatArray) -> bool:
    """Guess whether x and y of `points` (point_count, 3) are longitude and latitude, in either order.

    They are if they are within the range of degrees, and the cloud is a vertical line far from the z axis.
    """
    sample = _sample_valid_points(points)
    if len(sample) < _MIN_SAMPLE_COUNT:
        return False
    x, y, _ = sample.T
    if not (_is_within_degree_range(x, y) or _is_within_degree_range(y, x)):
        return False
    x_extent, y_extent, height = np.ptp(sample, axis=0)
    horizontal_extent = max(x_extent, y_extent)
    horizontal_offset = np.abs(sample[:, :2]).max()
    return bool(0 < _MIN_LINE_ASPECT_RATIO * horizontal_extent < min(height, horizontal_offset))


def format_crs_as_wkt(crs: "CRS") -> str:
    """Return a coordinate reference system as WKT version 1, which LAS requires, or as version 2 if that fails."""
    from pyproj.exceptions import CRSError

    try:
        return crs.to_wkt("WKT1_GDAL")
    except CRSError:
        return crs.to_wkt()


def _choose_metric_crs(sample: FloatArray, geodetic_crs: "CRS") -> "CRS":
    """Return the UTM zone of the sample's median on the same datum, or a geocentric system if the cloud is too wide."""
    from pyproj.crs import GeocentricCRS, ProjectedCRS
    from pyproj.crs.coordinate_operation import UTMConversion

    longitude, latitude, _ = np.median(sample, axis=0)
    wrapped_offsets_deg = (sample[:, 0] - longitude + 180) % 360 - 180
    if np.abs(wrapped_offsets_deg).max() > _MAX_UTM_OFFSET_DEG:
        return GeocentricCRS(f"{geodetic_crs.name} / geocentric", geodetic_crs.datum)
    zone = int((longitude + 180) // _UTM_ZONE_WIDTH_DEG % _UTM_ZONE_COUNT) + 1
    hemisphere = "S" if latitude < 0 else "N"
    name = f"{geodetic_crs.name} / UTM zone {zone}{hemisphere}"
    return ProjectedCRS(UTMConversion(str(zone), hemisphere), name, geodetic_crs=geodetic_crs)


def project_to_meters(data: PointCloudData, source_crs: "CRS | None" = None) -> PointCloudData:
    """Project points to their UTM zone, or to geocentric coordinates if they extend over 12 degrees from their median.

    Args:
        data: Points whose coordinates are longitude, latitude and height.
        source_crs: Their geographic coordinate reference system. By default it is WGS 84, with heights in meters.

    Returns:
        A copy with points in meters, the new `crs`, and a note that names it. Without valid points, `data` itself.
    """
    import pyproj

    points = data.points
    sample = _sample_valid_points(points)
    if not len(sample):
        return data
    if source_crs is None:
        source_crs = pyproj.CRS(_WGS_84_EPSG_CODE)
    if source_crs.geodetic_crs is None:
        raise ValueError(f"its coordinate reference system {source_crs.name} has no geodetic datum")
    geodetic_crs = source_crs.geodetic_crs.to_2d()
    metric_crs = _choose_metric_crs(sample, geodetic_crs)

    has_height_axis = len(source_crs.axis_info) > 2
    meters_per_height_unit = source_crs.axis_info[2].unit_conversion_factor if has_height_axis else 1
    heights_m = points[:, 2] * meters_per_height_unit
    transformer = pyproj.Transformer.from_crs(geodetic_crs, metric_crs, always_xy=True)
    projected_points = np.column_stack(transformer.transform(points[:, 0], points[:, 1], heights_m))
    projected_points[~points.any(axis=1)] = 0  # Empty returns must remain recognizable.
    projected_data = replace(data, points=projected_points, crs=format_crs_as_wkt(metric_crs))
    return projected_data.with_note(f"projected longitude and latitude to {metric_crs.name}")


def project_if_geographic(data: PointCloudData, is_geographic: bool | None) -> PointCloudData:
    """Project the points of a file without a coordinate reference system, if its columns are declared as degrees.

    Args:
        data: The points that were read.
        is_geographic: Whether x and y are WGS 84 longitude and latitude, or None if nothing specifies it.

    Raises:
        UnreadableFileError: Undeclared coordinates look like degrees, or declared degrees are out of range.
    """
    if is_geographic is None and looks_geographic(data.points):
        raise UnreadableFileError(
            "has x and y values that look like degrees; if they are, give their order, as in --columns lon,lat,z; "
            "if they are lengths, give --columns x,y,z"
        )
    if not is_geographic:
        return data
    sample = _sample_valid_points(data.points)
    if len(sample) and not _is_within_degree_range(sample[:, 0], sample[:, 1]):
        raise UnreadableFileError(
            f"has longitudes beyond {MAX_LONGITUDE_DEG} or latitudes beyond {_MAX_LATITUDE_DEG} degrees; "
            "if the coordinates are lengths, give --columns x,y,z"
        )
    return project_to_meters(data)
