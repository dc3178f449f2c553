"""OpenCV's lens distortion models, and the removal of distortion from a photo."""

import numpy as np
from scipy import ndimage

from gensec_models.base.arrays import FloatArray
from gensec_models.images.camera import Camera
from gensec_models.images.nerf_frames import NerfFrame

_COEFFICIENT_NAMES = ("k1", "k2", "k3", "k4", "k5", "k6", "p1", "p2")
_SQUARED_RADIUS_EPSILON = 1e-18
"""Avoids a division by zero on the optical axis."""


def has_distortion(frame: NerfFrame) -> bool:
    """Return whether a frame entry has a nonzero distortion coefficient or a fisheye camera model."""
    return any(frame.get(name) for name in _COEFFICIENT_NAMES) or "FISHEYE" in frame.get("camera_model", "")


def distort_coordinates(coordinates: FloatArray, frame: NerfFrame) -> FloatArray:
    """Map ideal pinhole coordinates to where the real lens images them.

    Args:
        coordinates: Normalized image coordinates, shape (height, width, 2).
        frame: Gives the camera model, the radial coefficients `k1` to `k6` and the tangential ones `p1` and `p2`.

    Returns:
        The distorted normalized coordinates, in the same shape.
    """
    k1, k2, k3, k4, k5, k6, p1, p2 = (float(frame.get(name, 0)) for name in _COEFFICIENT_NAMES)
    squared_radius = np.square(coordinates).sum(axis=2, keepdims=True) + _SQUARED_RADIUS_EPSILON

    if frame.get("is_fisheye") or "FISHEYE" in frame.get("camera_model", ""):
        radius = np.sqrt(squared_radius)
        angle = np.arctan(radius)
        fisheye: FloatArray = coordinates * angle * np.polyval([k4, k3, k2, k1, 1], angle**2) / radius
        return fisheye

    x = coordinates[..., :1]
    y = coordinates[..., 1:]
    tangential_x = 2 * p1 * x * y + p2 * (squared_radius + 2 * x * x)
    tangential_y = p1 * (squared_radius + 2 * y * y) + 2 * p2 * x * y
    is_rational_model = "k5" in frame or frame.get("camera_model") == "FULL_OPENCV"
    if is_rational_model:
        numerator = np.polyval([k3, k2, k1, 1], squared_radius)
        denominator = np.polyval([k6, k5, k4, 1], squared_radius)
        radial = coordinates * numerator / denominator
    else:
        # In nerfstudio's files, k4 is the next term of the polynomial and not part of a denominator.
        radial = coordinates * np.polyval([k4, k3, k2, k1, 1], squared_radius)
    distorted: FloatArray = radial + np.dstack([tangential_x, tangential_y])
    return distorted


def undistort_pixels(pixels: FloatArray, camera: Camera, frame: NerfFrame) -> FloatArray:
    """Resample a photo (height, width, 4) with the distortion of `frame` into the image of the pinhole `camera`."""
    distorted = distort_coordinates(camera.get_normalized_coordinates(), frame)
    # The center of the pixel with index 0 has the pixel coordinate 0.5.
    source_xy = distorted * camera.focal + camera.principal - 0.5
    source_rows_and_columns = source_xy.transpose(2, 0, 1)[::-1]
    channels = [
        ndimage.map_coordinates(channel, source_rows_and_columns, mode="nearest")
        for channel in pixels.transpose(2, 0, 1)
    ]
    undistorted: FloatArray = np.dstack(channels).clip(0, 1)
    return undistorted
