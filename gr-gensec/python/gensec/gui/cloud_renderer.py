"""Renders the dashboard's point clouds through one shared camera, which stays in place while an object moves."""

import time
from typing import NamedTuple

import numpy as np
from PyQt5.QtGui import QImage

from gensec_models.base.arrays import FloatArray, IntArray, Item
from gensec_models.clouds.rendering import render_points
from gensec_models.clouds.sampling import subsample_evenly
from gensec_models.clouds.scan import get_points, is_scan
from gensec_models.clouds.viewing import estimate_point_spacing, get_display_colors, guess_up_axis, rotate_to_y_up

_MAX_RENDERED_POINTS = 150_000
"""A larger cloud is subsampled to this size."""
_INITIAL_YAW_RAD = 1.0
_INITIAL_PITCH_RAD = 0.25
_ROTATION_RAD_PER_S = 0.25
"""The speed at which the camera orbits until the user drags it."""

_CAMERA_FIT_POINTS = 2000
"""The number of points from which a cloud's bounding sphere is estimated."""
_CAMERA_FIT_INTERVAL_S = 0.4
"""How often the bounding sphere of a stream of similar scans is estimated."""
_BOUNDING_QUANTILES = (0.002, 0.998)
"""Points outside these quantiles are outliers, which the bounding sphere need not contain."""
_RADIUS_MARGIN = 1.04
"""The factor by which the view is larger than the bounding sphere."""
_CAMERA_FIT_TOLERANCE = 0.25
"""The camera moves only if the sphere's center and radius together change by more than this fraction of the radius."""

_POINT_COUNT_TOLERANCE = 0.15
"""The relative change in a panel's point count above which its point spacing is estimated again."""
_SMALL_OBJECT_SPACING_FACTOR = 0.3
"""Shrinks a small object's dots so that they are separate. A scan's dots merge into a surface."""


class _PreparedCloud(NamedTuple):
    """A cloud that is ready to render. `points` are scaled to the camera's unit sphere, with y up."""

    source: Item
    points: FloatArray
    colors: IntArray | None
    spacing: float


class _SpacingEstimate(NamedTuple):
    """The point spacing of a panel, and the size of the cloud from which it was estimated."""

    point_count: int
    spacing: float


class CloudRenderer:
    """Renders the clouds of several panels with the same camera, which orbits slowly until it is dragged."""

    def __init__(self) -> None:
        self._yaw_rad = _INITIAL_YAW_RAD
        self._pitch_rad = _INITIAL_PITCH_RAD
        self._orbit_start_time: float | None = time.monotonic()
        self._center: FloatArray = np.zeros(3)
        self._radius = 0.0
        self._up_axis = "y"
        self._last_fit_time = 0.0
        self._clouds_by_panel: dict[str, _PreparedCloud] = {}
        self._spacings_by_panel: dict[str, _SpacingEstimate] = {}

    def rotate_camera(self, yaw_rad: float, pitch_rad: float) -> None:
        """Add to the camera's angles, and stop its automatic orbit."""
        self._yaw_rad = self._get_yaw_rad() + yaw_rad
        self._pitch_rad += pitch_rad
        self._orbit_start_time = None

    def render_image(self, panel_name: str, cloud: Item, default_color: tuple[int, ...], image_size: int) -> QImage:
        """Render a cloud as a square image.

        Args:
            panel_name: The key under which the cloud's preprocessing is cached.
            cloud: A scan, or points of shape (point_count, 3).
            default_color: The RGB color, from 0 to 255, of a cloud that has neither colors nor intensities.
            image_size: The width and height in pixels.
        """
        prepared = self._clouds_by_panel.get(panel_name)
        if prepared is None or prepared.source is not cloud:
            prepared = self._prepare_cloud(panel_name, cloud)
            self._clouds_by_panel[panel_name] = prepared
        colors = np.array(default_color) if prepared.colors is None else prepared.colors
        yaw_rad = self._get_yaw_rad()
        pixels = render_points(prepared.points, colors, prepared.spacing, image_size, yaw_rad, self._pitch_rad)
        pixel_bytes = pixels.tobytes()
        # A QImage does not own the bytes that it is created from, but its copy does.
        return QImage(pixel_bytes, image_size, image_size, 3 * image_size, QImage.Format.Format_RGB888).copy()

    def _get_yaw_rad(self) -> float:
        """Return the current yaw, including the automatic orbit."""
        if self._orbit_start_time is None:
            return self._yaw_rad
        return self._yaw_rad + _ROTATION_RAD_PER_S * (time.monotonic() - self._orbit_start_time)

    def _fit_camera(self, cloud: Item) -> None:
        """Aim the camera at the cloud's bounding sphere, if that differs clearly from the current one."""
        self._last_fit_time = time.monotonic()
        points = get_points(subsample_evenly(cloud, _CAMERA_FIT_POINTS))
        center = np.quantile(points, _BOUNDING_QUANTILES, axis=0).mean(axis=0)
        distances = np.linalg.norm(points - center, axis=1)
        radius = _RADIUS_MARGIN * float(np.quantile(distances, _BOUNDING_QUANTILES[1]))
        if radius == 0:
            radius = 1.0
        change = np.linalg.norm(center - self._center) + abs(radius - self._radius)
        if change > _CAMERA_FIT_TOLERANCE * radius:
            self._center = center
            self._radius = radius
            self._up_axis = guess_up_axis(cloud)
            self._spacings_by_panel.clear()

    def _prepare_cloud(self, panel_name: str, cloud: Item) -> _PreparedCloud:
        """Subsample and normalize a cloud, updating the camera and the panel's point spacing if necessary."""
        subsampled = subsample_evenly(cloud, _MAX_RENDERED_POINTS)
        estimate = self._spacings_by_panel.get(panel_name)
        has_new_size = estimate is None or abs(estimate.point_count / len(cloud) - 1) > _POINT_COUNT_TOLERANCE
        if has_new_size or not is_scan(cloud) or time.monotonic() > self._last_fit_time + _CAMERA_FIT_INTERVAL_S:
            self._fit_camera(subsampled)
        normalized = np.multiply(get_points(subsampled) - self._center, 1 / self._radius, dtype=np.float32)
        points = rotate_to_y_up(normalized, self._up_axis)
        if has_new_size or panel_name not in self._spacings_by_panel:
            spacing = estimate_point_spacing(points)
            if not is_scan(cloud):
                spacing *= _SMALL_OBJECT_SPACING_FACTOR
            self._spacings_by_panel[panel_name] = _SpacingEstimate(point_count=len(cloud), spacing=spacing)
        return _PreparedCloud(
            source=cloud,
            points=points,
            colors=get_display_colors(subsampled, subsampled),
            spacing=self._spacings_by_panel[panel_name].spacing,
        )
