"""A software renderer for point clouds: orthographic projection, a depth buffer, and eye-dome lighting."""

import numpy as np
from scipy.spatial.transform import Rotation

from gensec_models.base.arrays import FloatArray, IntArray, NumericArray
from gensec_models.base.compiled import njit_cached

_UNIT_RADIUS_IMAGE_FRACTION = 0.48
"""The radius of the unit ball as a fraction of the image's side."""
# The limits of the side of a drawn point, in pixels.
_MIN_POINT_SIZE = 2
_MAX_POINT_SIZE = 16

_BACKGROUND_VALUE = 255
_NO_POINT = -1
_SHADING_NEIGHBORS = ((-1, 0, 2.0), (0, -1, 1.5), (1, 0, 0.5), (0, 1, 0.5))
"""The row step, column step and weight of each neighbor that casts a shadow. The light is at the upper left."""
_MAX_DEPTH_STEP = 6
"""The depth difference, in point sizes, beyond which a shadow gets no darker."""
_SHADING_STRENGTH = 0.055
"""A pixel's brightness is exp(-strength x the weighted sum of depth differences)."""


@njit_cached
def _rasterize_points(view_points: FloatArray, image_size: int, point_size: int) -> tuple[FloatArray, IntArray]:
    """Draw each point as a square, and keep the point that is nearest to the viewer at each pixel.

    Args:
        view_points: Shape (point_count, 3), in pixels from the image's center: right, up, and toward the viewer.
        image_size: The side of the image in pixels.
        point_size: The side of each square in pixels.

    Returns:
        The z coordinate and the index of the visible point at each pixel, or -inf and -1 for the background.
    """
    z_buffer = np.full((image_size, image_size), -np.inf, np.float32)
    point_indices = np.full((image_size, image_size), _NO_POINT, np.int32)
    image_center = image_size / 2
    point_margin = (point_size - 1) // 2
    for point_index in range(len(view_points)):
        x = view_points[point_index, 0]
        y = view_points[point_index, 1]
        z = view_points[point_index, 2]
        if max(abs(x), abs(y)) < image_center - 1:
            top = int(image_center - y) - point_margin
            left = int(image_center + x) - point_margin
            for row in range(max(top, 0), min(top + point_size, image_size)):
                for column in range(max(left, 0), min(left + point_size, image_size)):
                    if z > z_buffer[row, column]:
                        z_buffer[row, column] = z
                        point_indices[row, column] = point_index
    return z_buffer, point_indices


@njit_cached
def _shade_pixels(z_buffer: FloatArray, point_indices: IntArray, colors: IntArray, point_size: int) -> IntArray:
    """Color each pixel by its point, darkened according to how much nearer its four neighbors are to the viewer."""
    image_size = len(point_indices)
    image = np.full((image_size, image_size, 3), _BACKGROUND_VALUE, np.uint8)
    for row in range(image_size):
        for column in range(image_size):
            point_index = point_indices[row, column]
            if point_index < 0:
                continue
            occlusion = 0.0
            for row_step, column_step, weight in _SHADING_NEIGHBORS:
                neighbor_row = min(max(row + row_step * point_size, 0), image_size - 1)
                neighbor_column = min(max(column + column_step * point_size, 0), image_size - 1)
                depth_step = (z_buffer[neighbor_row, neighbor_column] - z_buffer[row, column]) / point_size
                occlusion += weight * min(max(depth_step, 0), _MAX_DEPTH_STEP)
            brightness = np.exp(-_SHADING_STRENGTH * occlusion)
            for channel in range(3):
                image[row, column, channel] = colors[point_index, channel] * brightness
    return image


def render_points(
    points: FloatArray, colors: NumericArray, spacing: float, image_size: int, yaw: float, pitch: float
) -> IntArray:
    """Render a cloud on a white background, with shading at depth discontinuities.

    Args:
        points: Shape (point_count, 3), in the unit ball, with y up.
        colors: RGB values from 0 to 255, shape (point_count, 3), or (3,) for a uniform color.
        spacing: The side of a drawn point in the units of `points`, as from `estimate_point_spacing`.
        image_size: The side of the square image in pixels.
        yaw: The cloud's rotation about the vertical axis, in radians.
        pitch: Its subsequent rotation about the horizontal axis of the image, in radians.

    Returns:
        RGB bytes of shape (image_size, image_size, 3).
    """
    pixels_per_unit = _UNIT_RADIUS_IMAGE_FRACTION * image_size
    rotation = Rotation.from_euler("yx", (yaw, pitch)).as_matrix().T
    view_points = np.asarray(points, np.float32) @ (pixels_per_unit * rotation).astype(np.float32)
    point_size = int(np.clip(np.ceil(spacing * pixels_per_unit), _MIN_POINT_SIZE, _MAX_POINT_SIZE))
    z_buffer, point_indices = _rasterize_points(view_points, image_size, point_size)
    point_colors = np.ascontiguousarray(np.broadcast_to(colors, points.shape), np.uint8)
    return _shade_pixels(z_buffer, point_indices, point_colors, point_size)
