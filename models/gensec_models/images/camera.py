"""The pinhole camera model."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gensec_models.base.arrays import BoolArray, FloatArray

_MIN_PROJECTION_DEPTH = 1e-12
"""Avoids a division by zero for points in or behind the camera's plane."""


@dataclass(frozen=True)
class Camera:
    """The pose and intrinsics of a pinhole camera, which looks along its negative z axis as in OpenGL.

    Pixel coordinates are (x, y) from the image's top left corner, with y pointing down.

    Attributes:
        position: The optical center in world coordinates, shape (3,).
        axes: The camera-to-world rotation, shape (3, 3). Its columns are the right, up and backward directions.
        focal: The focal lengths (fx, fy) in pixels.
        principal: The principal point (cx, cy) in pixels.
        size: The image's width and height in pixels.
    """

    position: FloatArray
    axes: FloatArray
    focal: FloatArray
    principal: FloatArray
    size: tuple[int, int]

    @classmethod
    def look_at(cls, target: FloatArray, position: FloatArray, up: FloatArray, focal: float, image_size: int) -> Self:
        """Create a camera with a square image that is centered on `target`.

        Args:
            target: The world point to look at, shape (3,).
            position: The camera's position, shape (3,).
            up: The world direction that points up in the image, shape (3,).
            focal: The focal length in pixels.
            image_size: The image's width and height in pixels.
        """
        backward = (position - target) / np.linalg.norm(position - target)
        right = np.cross(up, backward)
        right = right / np.linalg.norm(right)
        return cls(
            position=position,
            axes=np.column_stack([right, np.cross(backward, right), backward]),
            focal=np.full(2, focal),
            principal=np.full(2, image_size / 2),
            size=(image_size, image_size),
        )

    def with_size(self, size: tuple[int, int]) -> Self:
        """Return the camera of the same view after its image is resized to `size` (width, height)."""
        scale = np.divide(size, self.size)
        return replace(self, focal=self.focal * scale, principal=self.principal * scale, size=size)

    def get_normalized_coordinates(self) -> FloatArray:
        """Return each pixel center's offset (right, down) from the optical axis at depth 1, as (height, width, 2)."""
        width, height = self.size
        pixel_centers = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1) + 0.5
        coordinates: FloatArray = (pixel_centers - self.principal) / self.focal
        return coordinates

    def get_ray_directions(self) -> FloatArray:
        """Return the unit vector through each pixel center in world coordinates, shape (height, width, 3)."""
        coordinates = self.get_normalized_coordinates()
        local_directions = np.dstack([coordinates * [1, -1], np.full(coordinates.shape[:2], -1.0)])
        unit_directions = local_directions / np.linalg.norm(local_directions, axis=2, keepdims=True)
        world_directions: FloatArray = unit_directions @ self.axes.T
        return world_directions

    def project(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Project world points (N, 3) into the image.

        Returns:
            The pixel coordinates (N, 2), and the depths (N,) along the optical axis, negative behind the camera.
        """
        local_points = (points - self.position) @ self.axes
        depths = -local_points[:, 2]
        normalized_coordinates = local_points[:, :2] * [1, -1] / np.maximum(depths, _MIN_PROJECTION_DEPTH)[:, None]
        return normalized_coordinates * self.focal + self.principal, depths

    def is_in_frustum(self, points: FloatArray) -> BoolArray:
        """Return for each world point (N, 3) whether it is in front of the camera and projects inside the image."""
        return self.is_projection_visible(*self.project(points))

    def is_projection_visible(self, pixel_coordinates: FloatArray, depths: FloatArray) -> BoolArray:
        """Return for each result of `project` whether it is in front of the camera and inside the image."""
        is_inside_image = ((pixel_coordinates >= 0) & (pixel_coordinates < self.size)).all(axis=1)
        is_visible: BoolArray = (depths > 0) & is_inside_image
        return is_visible
