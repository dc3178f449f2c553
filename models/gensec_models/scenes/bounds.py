"""Estimation of where a scene's content lies in the world, from its views alone."""

from collections.abc import Sequence
from math import ceil

import numpy as np
from scipy import ndimage

from gensec_models.base.arrays import BoolArray, FloatArray
from gensec_models.base.errors import InputError
from gensec_models.images.view import View
from gensec_models.scenes.region import Region

_MAX_BACKGROUND_ALPHA = 0.1
"""A pixel with a lower alpha is transparent background."""
_MIN_OBJECT_ALPHA = 0.5
"""A pixel with a higher alpha belongs to the object."""
_MIN_BACKGROUND_FRACTION = 0.02
"""Views with a larger fraction of transparent pixels show a single object rather than a whole scene."""

_MAX_CARVING_VIEWS = 48
"""The visual hull uses an evenly spaced subset of at most this many views."""
_VIEWS_PER_TOLERATED_MISS = 16
"""A cell stays in the visual hull if at most one in this many views shows it as background."""
_CELL_RADIUS_FACTOR = 1.75
"""About sqrt(3): the distance from a cell's center to its corners, in half cell widths."""
_MIN_VISIBILITY_FRACTION = 0.6
"""A hull cell needs this fraction of the best-covered cell's view count, since few views cannot carve empty space."""

_SEARCH_RESOLUTION = 48
_SEARCH_ITERATIONS = 2
"""How often the region of a single object is shrunk to its visual hull, on a grid of `_SEARCH_RESOLUTION`."""
_INITIAL_RADIUS_FRACTION = 0.8
"""That search starts with this fraction of the cameras' median distance as its radius."""

_INTERSECTION_REGULARIZATION = 1e-5
"""Weight of the prior point in the least-squares intersection of lines."""
_MIN_FORWARD_FACING_ALIGNMENT = 0.97
"""Cameras count as facing one way if the mean of their unit viewing directions is at least this long."""
_DEFAULT_DEPTH_PER_BASELINE = 2
"""The assumed depth of such a scene's content, relative to the diagonal of the cameras' bounding box."""
_RADIUS_PER_HALF_VIEW_WIDTH = 1.3
"""An unbounded region's radius, relative to half the width that a camera sees at the region's center."""


def has_transparent_background(views: Sequence[View]) -> bool:
    """Return whether the views show a single object that their alpha channels separate from the background."""
    background_fractions = [np.mean(view.pixels[..., 3] < _MAX_BACKGROUND_ALPHA) for view in views]
    return bool(np.mean(background_fractions) > _MIN_BACKGROUND_FRACTION)


def compute_distances_to_object(view: View) -> FloatArray:
    """Return each pixel's distance in pixels to the nearest one that is not transparent, shape (height, width)."""
    distances: FloatArray = ndimage.distance_transform_edt(view.pixels[..., 3] < _MAX_BACKGROUND_ALPHA)
    return distances


def _intersect_lines(origins: FloatArray, directions: FloatArray, prior_point: FloatArray) -> FloatArray:
    """Return the least-squares intersection of lines with unit directions; near `prior_point` if they are parallel."""
    perpendicular_projections = np.eye(3) - directions[:, :, None] * directions[:, None]
    normal_matrix = perpendicular_projections.mean(axis=0) + _INTERSECTION_REGULARIZATION * np.eye(3)
    mean_offset = (perpendicular_projections @ (origins - prior_point)[..., None]).mean(axis=0)[:, 0]
    intersection: FloatArray = prior_point + np.linalg.solve(normal_matrix, mean_offset)
    return intersection


def compute_visual_hull(views: Sequence[View], region: Region, resolution: int) -> BoolArray:
    """Carve the shape of an object out of a voxel grid, using its silhouettes.

    Args:
        views: Views of the object on a transparent background.
        region: A bounded region that contains the object.
        resolution: R, the number of cells per side.

    Returns:
        Shape (R, R, R). True for the cells that enough views see, and that almost none shows outside the silhouette.
    """
    points = region.get_cell_centers(resolution).reshape(-1, 3)
    cell_size = 2 / resolution
    candidate_indices = np.flatnonzero(np.linalg.norm(points, axis=1) < 1 + cell_size)
    view_counts = np.zeros(len(points), int)
    miss_counts = np.zeros(len(points), int)
    carving_views = views[:: ceil(len(views) / _MAX_CARVING_VIEWS)]
    max_miss_count = len(carving_views) // _VIEWS_PER_TOLERATED_MISS
    for view in carving_views:
        pixel_coordinates, depths = view.camera.project(region.center + region.radius * points[candidate_indices])
        is_visible = view.camera.is_projection_visible(pixel_coordinates, depths)
        columns, rows = pixel_coordinates[is_visible].astype(int).T
        distances_pixels = compute_distances_to_object(view)[rows, columns]
        cell_radii_pixels = view.camera.focal[0] * _CELL_RADIUS_FACTOR * region.radius / resolution / depths[is_visible]
        visible_indices = candidate_indices[is_visible]
        view_counts[visible_indices] += 1
        miss_counts[visible_indices] += distances_pixels > 1 + cell_radii_pixels
        candidate_indices = candidate_indices[miss_counts[candidate_indices] <= max_miss_count]

    candidate_view_counts = view_counts[candidate_indices]
    hull = np.zeros(len(points), bool)
    hull[candidate_indices] = candidate_view_counts >= _MIN_VISIBILITY_FRACTION * candidate_view_counts.max(initial=1)
    return hull.reshape((resolution,) * 3)


def _shrink_to_visual_hull(views: Sequence[View], region: Region) -> Region:
    """Return a ball around the object's visual hull within `region`."""
    hull = compute_visual_hull(views, region, _SEARCH_RESOLUTION)
    points = region.get_cell_centers(_SEARCH_RESOLUTION)[hull]
    if len(points) == 0:
        raise InputError(
            "the object's silhouettes do not intersect in 3D; check that the camera poses belong to these photos"
        )
    box_center = (points.min(axis=0) + points.max(axis=0)) / 2
    relative_radius = np.linalg.norm(points - box_center, axis=1).max() + 1 / _SEARCH_RESOLUTION
    return Region(center=region.center + region.radius * box_center, radius=float(region.radius * relative_radius))


def _estimate_object_region(all_views: Sequence[View]) -> Region:
    """Return a bounded region around an object on a transparent background."""
    views = [view for view in all_views if (view.pixels[..., 3] > _MIN_OBJECT_ALPHA).any()]
    if len(views) < 2:
        raise InputError(f"only {len(views)} of {len(all_views)} views show the object; at least 2 are required")
    positions = np.array([view.camera.position for view in views])
    # The sum of the ray directions over a silhouette points at the object's middle.
    direction_sums = np.array(
        [
            np.einsum("yx,yxc->c", view.pixels[..., 3] > _MIN_OBJECT_ALPHA, view.camera.get_ray_directions())
            for view in views
        ]
    )
    directions = direction_sums / np.linalg.norm(direction_sums, axis=1, keepdims=True)
    center = _intersect_lines(positions, directions, prior_point=positions.mean(axis=0))
    median_distance = float(np.median(np.linalg.norm(positions - center, axis=1)))
    region = Region(center=center, radius=_INITIAL_RADIUS_FRACTION * median_distance)
    for _ in range(_SEARCH_ITERATIONS):
        region = _shrink_to_visual_hull(views, region)
    return region


def _estimate_unbounded_region(views: Sequence[View], depth: float) -> Region:
    """Return a region around the point that the cameras look at, or `depth` ahead of them if they face one way."""
    positions = np.array([view.camera.position for view in views])
    forward_directions = -np.array([view.camera.axes[:, 2] for view in views])
    mean_forward_direction = forward_directions.mean(axis=0)
    center = positions.mean(axis=0) + depth * mean_forward_direction
    if np.linalg.norm(mean_forward_direction) < _MIN_FORWARD_FACING_ALIGNMENT:
        center = _intersect_lines(positions, forward_directions, prior_point=center)

    half_view_widths = [
        np.linalg.norm(view.camera.position - center) * np.mean(view.camera.size / view.camera.focal) / 2
        for view in views
    ]
    # With the color of the top pixel rows as background, a plain backdrop is fitted as empty space and not as fog.
    top_rows = np.vstack([view.pixels[0, :, :3] for view in views])
    return Region(
        center=center,
        radius=_RADIUS_PER_HALF_VIEW_WIDTH * float(np.median(half_view_widths)),
        background_color=np.median(top_rows, axis=0).tolist(),
    )


def estimate_region(views: Sequence[View], depth: float | None = None) -> Region:
    """Estimate the region of interest of a scene.

    Args:
        views: The scene's views.
        depth: The typical distance of the content in world units, which is needed if all cameras face one way. It
            defaults to twice the diagonal of the cameras' bounding box.

    Returns:
        A bounded region around the object if the views have a transparent background. Otherwise, an unbounded region
        around what the cameras look at.

    Raises:
        InputError: If the cameras all have the same position, or the silhouettes do not determine an object.
    """
    positions = np.array([view.camera.position for view in views])
    baseline = float(np.linalg.norm(np.ptp(positions, axis=0)))
    if baseline == 0:
        raise InputError(
            f"all {len(views)} photos have the same camera position, so depth cannot be recovered; "
            "move the camera between photos"
        )
    if has_transparent_background(views):
        return _estimate_object_region(views)
    return _estimate_unbounded_region(views, depth or _DEFAULT_DEPTH_PER_BASELINE * baseline)
