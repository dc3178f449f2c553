"""Images of an object with the pixel position of each of its points: rendered without a display, or from photos."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from gensec_models.base.arrays import BoolArray, FloatArray, IntArray
from gensec_models.base.errors import InputError
from gensec_models.images.image import composite_on_white
from gensec_models.images.pose_files import list_photos, reraise_pose_errors
from gensec_models.images.view import View
from gensec_models.images.view_loading import load_views
from gensec_models.keypoints.surface import SurfaceGraph

IMAGE_SIZE = 224
"""Side length of a view, in pixels."""

_FILL_FRACTION = 0.94
"""The fraction of the image's side length that the object may span."""
_LOADED_PHOTO_SIZE = 1024
"""The size in pixels to which photos are reduced before they are cropped."""
_MIN_CROP_SIZE = 8
"""Of the region that is cropped from a photo, in pixels."""
_SPLAT_RADIUS_SPACINGS = 0.8
"""Radius of the disk that is drawn for a point, in point spacings."""
_MAX_SPLAT_RADIUS_PIXELS = 16
_DEPTH_TOLERANCE_SPACINGS = 2
"""A point is visible if it lies at most this many point spacings behind the frontmost point at its pixel."""


@dataclass(frozen=True)
class ObjectView:
    """One image of an object, and the projection of its points into that image.

    Attributes:
        image: RGB values from 0 to 1, shape (224, 224, 3).
        pixel_coordinates: Each point's column and row, shape (point_count, 2).
        is_visible: Whether each point is inside the image and not occluded, shape (point_count,).
    """

    image: FloatArray
    pixel_coordinates: FloatArray
    is_visible: BoolArray


def make_fibonacci_sphere(point_count: int) -> FloatArray:
    """Return nearly evenly spaced unit vectors on a golden-angle spiral around the y axis, shape (point_count, 3)."""
    heights = 1 - (2 * np.arange(point_count) + 1) / point_count
    azimuths_rad = np.pi * (3 - np.sqrt(5)) * np.arange(point_count)
    ring_radii = np.sqrt(1 - heights**2)
    return np.column_stack([ring_radii * np.cos(azimuths_rad), heights, ring_radii * np.sin(azimuths_rad)])


def _splat_points(
    pixel_coordinates: FloatArray, depths: FloatArray, pixels_per_unit: float, spacing: float
) -> tuple[IntArray, BoolArray]:
    """Draw each point as a disk into a depth buffer.

    Args:
        pixel_coordinates: Each point's column and row, shape (point_count, 2).
        depths: Each point's distance along the viewing direction, shape (point_count,).
        pixels_per_unit: The image's scale, in pixels per unit of the cloud's coordinates.
        spacing: The typical distance between adjacent points, in that unit.

    Returns:
        The index of the frontmost point at each pixel, or -1, shape (224, 224); and whether each point is visible.
    """
    radius = _SPLAT_RADIUS_SPACINGS * pixels_per_unit * spacing
    max_offset = int(min(radius, _MAX_SPLAT_RADIUS_PIXELS)) + 1
    offsets = np.mgrid[-max_offset : max_offset + 1, -max_offset : max_offset + 1].reshape(2, -1).T
    disk_offsets = offsets[np.hypot(*offsets.T) <= max(radius, 1)]
    centers = np.rint(pixel_coordinates).astype(int)
    depth_order = np.argsort(depths)

    # Each pixel keeps the lowest depth rank that covers it. A border of one pixel collects what is outside the image.
    covered_pixels = (centers[depth_order, None] + disk_offsets).clip(-1, IMAGE_SIZE) + 1
    depth_ranks = np.full((IMAGE_SIZE + 2, IMAGE_SIZE + 2), len(depths))
    np.minimum.at(depth_ranks, (covered_pixels[..., 1], covered_pixels[..., 0]), np.arange(len(depths))[:, None])
    front_indices = np.append(depth_order, -1)[depth_ranks[1:-1, 1:-1]]

    columns, rows = centers.clip(0, IMAGE_SIZE - 1).T
    is_inside = ((centers >= 0) & (centers < IMAGE_SIZE)).all(1)
    is_unoccluded = depths <= depths[front_indices[rows, columns]] + _DEPTH_TOLERANCE_SPACINGS * spacing
    return front_indices, is_inside & is_unoccluded


def _compute_canonical_axes(centered_points: FloatArray) -> FloatArray:
    """Return the principal axes as the columns of a rotation matrix: x is the longest, and y (up) the shortest."""
    _, eigenvectors = np.linalg.eigh(centered_points.T @ centered_points)
    axes: FloatArray = eigenvectors[:, [2, 0, 1]]
    # The sign of the third moment resolves the sign of each axis.
    third_moments = ((centered_points @ axes) ** 3).sum(0)
    axes *= np.where(third_moments < 0, -1, 1)
    axes[:, 2] = np.cross(axes[:, 0], axes[:, 1])
    return axes


def render_views(surface: SurfaceGraph, view_count: int) -> list[ObjectView]:
    """Render orthographic views of a cloud from evenly spaced directions, colored by normal on a white background.

    The directions are relative to the object's principal axes, so rotating the object hardly changes the views.
    """
    centered_points = surface.points - surface.points.mean(0)
    object_axes = _compute_canonical_axes(centered_points)
    pixels_per_unit = _FILL_FRACTION * IMAGE_SIZE / 2 / np.linalg.norm(centered_points, axis=1).max()
    normals = surface.estimate_normals()
    views = []
    for to_camera in make_fibonacci_sphere(view_count):
        right = np.cross([0, 1, 0], to_camera) / np.hypot(to_camera[0], to_camera[2])
        up = np.cross(to_camera, right)
        camera_axes = object_axes @ np.column_stack([right, up, to_camera])
        camera_points = centered_points @ camera_axes
        pixel_coordinates = IMAGE_SIZE / 2 + pixels_per_unit * camera_points[:, :2] * np.array([1, -1])
        depths = -camera_points[:, 2]
        front_indices, is_visible = _splat_points(pixel_coordinates, depths, pixels_per_unit, surface.spacing)

        camera_normals = normals @ camera_axes
        facing_normals = np.where(camera_normals[:, 2:] < 0, -camera_normals, camera_normals)
        # The index -1 of an uncovered pixel selects the last color, which is white.
        colors = np.vstack([0.5 + 0.5 * facing_normals, np.ones(3)])
        image = colors[front_indices]
        views.append(ObjectView(image=image, pixel_coordinates=pixel_coordinates, is_visible=is_visible))
    return views


def _crop_photo(surface: SurfaceGraph, photo: View) -> ObjectView | None:
    """Crop a photo to a square around the cloud. Return None if a point is behind the camera, or none is visible."""
    camera = photo.camera
    photo_coordinates, depths = camera.project(surface.points)
    if depths.min() <= 0:
        return None
    crop_size = max(np.ptp(photo_coordinates, axis=0).max() / _FILL_FRACTION, _MIN_CROP_SIZE)
    top_left = (photo_coordinates.min(0) + photo_coordinates.max(0) - crop_size) / 2
    pixel_coordinates = (photo_coordinates - top_left) * IMAGE_SIZE / crop_size
    pixels_per_unit = camera.focal[0] / depths.mean() * IMAGE_SIZE / crop_size
    _, is_unoccluded = _splat_points(pixel_coordinates, depths, pixels_per_unit, surface.spacing)
    is_visible = is_unoccluded & camera.is_in_frustum(surface.points)
    if not is_visible.any():
        return None

    image = Image.fromarray(np.rint(255 * composite_on_white(photo.pixels)).astype(np.uint8))
    crop_box = (*top_left, *(top_left + crop_size))
    image = image.transform((IMAGE_SIZE, IMAGE_SIZE), Image.Transform.EXTENT, crop_box, Image.Resampling.BICUBIC)
    return ObjectView(image=np.asarray(image) / 255, pixel_coordinates=pixel_coordinates, is_visible=is_visible)


def load_photo_views(surface: SurfaceGraph, scene_path: Path, max_view_count: int) -> list[ObjectView]:
    """Create views of a cloud from photos with known camera poses.

    Args:
        surface: The cloud, in the world coordinates of the poses.
        scene_path: The scene's directory or pose file. Photos that it lists but that do not exist are skipped.
        max_view_count: The number of photos to use at most, evenly spaced in the scene's order.

    Raises:
        InputError: If no selected photo shows the cloud.
    """
    frames = [(photo_path, frame) for photo_path, frame in list_photos(scene_path).photos if photo_path.is_file()]
    if frames:
        selected_indices = np.unique(np.linspace(0, len(frames) - 1, max_view_count).round().astype(int))
        frames = [frames[index] for index in selected_indices]
    with reraise_pose_errors(scene_path):
        photos = load_views(frames, _LOADED_PHOTO_SIZE)[0]
    crops = [_crop_photo(surface, photo) for photo in photos]
    views = [view for view in crops if view is not None]
    if not views:
        raise InputError(
            f"{scene_path}: none of its photos shows the cloud; give the cloud in the coordinates of the camera poses"
        )
    return views
