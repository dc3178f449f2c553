"""Exporting an object's radiance field for viewing: as a turntable animation and as a colored point cloud."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import PIL.Image

from gensec_models.base.arrays import FloatArray
from gensec_models.base.atomic import open_atomic
from gensec_models.clouds.files import write_ply
from gensec_models.clouds.scan import as_scan
from gensec_models.images.camera import Camera
from gensec_models.images.image import composite_on_white
from gensec_models.images.view import View
from gensec_models.scenes.field import RadianceField
from gensec_models.scenes.lifting import sample_farthest_views
from gensec_models.scenes.region import Region
from gensec_models.scenes.rendering import compute_surface_points, render_field

_TURNTABLE_FRAME_COUNT = 30
_FRAME_DURATION_MS = 100
_CAMERA_DISTANCE_RADII = 3
"""The turntable camera's distance from the object's center, in region radii."""
_FOCAL_LENGTH_PER_IMAGE_SIZE = 1.5
_MAX_ELEVATION_SINE = 0.8
"""Keeps the turntable camera away from the poles."""
_AZIMUTH_QUANTILE = 0.9
"""The azimuth range that the source cameras cover is taken at this quantile, which ignores outliers."""
_MIN_FULL_CIRCLE_AZIMUTH_RAD = 2
"""If that range extends farther to either side, the turntable makes a full revolution."""
# The first camera is added with these weights to means of directions, which can cancel for a symmetric rig.
_UP_TIE_BREAK_WEIGHT = 1e-6
_FRONT_TIE_BREAK_WEIGHT = 1e-3

_MAX_SURFACE_VIEWS = 24
"""The point cloud is collected from at most this many well-separated views."""


def _normalize(vector: FloatArray) -> FloatArray:
    """Scale a vector to unit length."""
    unit_vector: FloatArray = vector / np.linalg.norm(vector)
    return unit_vector


def _make_turntable_cameras(region: Region, source_cameras: Sequence[Camera]) -> list[Camera]:
    """Return cameras that circle the object, or that swing back and forth if the source cameras saw only one side."""
    mean_up = np.mean([camera.axes[:, 1] for camera in source_cameras], axis=0)
    up = _normalize(mean_up + _UP_TIE_BREAK_WEIGHT * source_cameras[0].axes[:, 1])
    source_offsets = np.array([camera.position for camera in source_cameras]) - region.center
    source_directions = source_offsets / np.linalg.norm(source_offsets, axis=1, keepdims=True)
    elevation_sines = source_directions @ up
    horizontal_directions = source_directions - np.outer(elevation_sines, up)
    front = _normalize(horizontal_directions.mean(axis=0) + _FRONT_TIE_BREAK_WEIGHT * horizontal_directions[0])
    right = np.cross(up, front)

    source_azimuths_rad = np.arctan2(horizontal_directions @ right, horizontal_directions @ front)
    max_azimuth_rad = np.quantile(np.abs(source_azimuths_rad), _AZIMUTH_QUANTILE)
    phases_rad = 2 * np.pi * np.arange(_TURNTABLE_FRAME_COUNT)[:, None] / _TURNTABLE_FRAME_COUNT
    is_full_circle = max_azimuth_rad > _MIN_FULL_CIRCLE_AZIMUTH_RAD
    azimuths_rad = phases_rad if is_full_circle else max_azimuth_rad * np.sin(phases_rad)

    elevation_sine = np.clip(np.median(elevation_sines), -_MAX_ELEVATION_SINE, _MAX_ELEVATION_SINE)
    circle_directions = np.cos(azimuths_rad) * front + np.sin(azimuths_rad) * right
    directions = np.sqrt(1 - elevation_sine**2) * circle_directions + elevation_sine * up
    positions = region.center + _CAMERA_DISTANCE_RADII * region.radius * directions
    image_size = max(source_cameras[0].size)
    focal = _FOCAL_LENGTH_PER_IMAGE_SIZE * image_size
    return [Camera.look_at(region.center, position, up, focal, image_size) for position in positions]


def write_turntable(path: Path, field: RadianceField, cameras: Sequence[Camera]) -> None:
    """Write a looping GIF that shows an object from all around, on a white background.

    Args:
        path: The output file.
        field: The object's field.
        cameras: The cameras that the field was fitted from. They set the up direction, the elevation, the range of
            azimuths and the image size.
    """
    frames = []
    for camera in _make_turntable_cameras(field.region, cameras):
        rgb = composite_on_white(render_field(field, camera))
        frames.append(PIL.Image.fromarray(np.rint(255 * rgb).astype(np.uint8)))
    with open_atomic(path) as file:
        frames[0].save(file, "GIF", save_all=True, append_images=frames[1:], duration=_FRAME_DURATION_MS, loop=0)


def write_surface_ply(path: Path, field: RadianceField, views: Sequence[View]) -> None:
    """Write the surface that the views' cameras see as a colored PLY point cloud, with one point per grid cell."""
    surfaces = [compute_surface_points(field, view.camera) for view in sample_farthest_views(views, _MAX_SURFACE_VIEWS)]
    points = np.vstack([view_points for view_points, _ in surfaces])
    colors = np.vstack([view_colors for _, view_colors in surfaces])

    world_cell_size = field.region.radius * field.cell_size
    centered_cells = np.floor((points - field.region.center) / world_cell_size).astype(int)
    cell_ids = np.ravel_multi_index((centered_cells + field.resolution).T, (2 * field.resolution,) * 3)
    _, first_point_indices = np.unique(cell_ids, return_index=True)
    write_ply(path, as_scan(points[first_point_indices], 255 * colors[first_point_indices]))
