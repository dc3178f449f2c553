"""Converts a scan's attribute, RGB colors or intensity, to the luma and chroma channels in which it is coded.

The channels are Y, Cb and Cr of ITU-R BT.709, in 8-bit gray levels and centered on 0, with both chromas scaled down.
"""

import numpy as np

from gensec_models.base.arrays import FloatArray, Item, NumericArray
from gensec_models.clouds.point_cloud import PointCloud
from gensec_models.clouds.scan_metrics import BT709_LUMA

_MID_GRAY = 128.0
_CHROMA_WEIGHT = 0.7
"""Scales Cb and Cr, so that a coder which minimizes the squared error spends less on them than on luma."""


def _build_color_matrix() -> FloatArray:
    """Return the float32 matrix M of shape (3, 3) for which `rgb @ M` is (Y, Cb, Cr)."""
    blue_and_red = [2, 0]
    color_differences = np.eye(3)[blue_and_red] - BT709_LUMA
    chroma_rows = _CHROMA_WEIGHT * color_differences / (2 - 2 * BT709_LUMA[blue_and_red, None])
    return np.vstack([BT709_LUMA, chroma_rows]).T.astype(np.float32)


_RGB_TO_YCBCR = _build_color_matrix()
_YCBCR_TO_RGB: FloatArray = np.linalg.inv(_RGB_TO_YCBCR)


def convert_rgb_to_ycbcr(colors: NumericArray) -> FloatArray:
    """Convert RGB values from 0 to 255, shape (point_count, 3), to float32 luma and chroma of the same shape."""
    channels: FloatArray = (colors.astype(np.float32) - _MID_GRAY) @ _RGB_TO_YCBCR
    return channels


def convert_ycbcr_to_rgb(channels: FloatArray) -> FloatArray:
    """Invert `convert_rgb_to_ycbcr`. The result is neither rounded nor clipped."""
    colors: FloatArray = channels @ _YCBCR_TO_RGB + _MID_GRAY
    return colors


def compute_intensity_range(scan: Item) -> tuple[float, ...]:
    """Return the minimum and maximum intensity of a scan's structured array, or () if it has no intensity."""
    intensity = PointCloud.from_array(scan).intensity
    if intensity is None:
        return ()
    return float(intensity.min()), float(intensity.max())


def compute_attribute_channels(scan: Item) -> FloatArray | None:
    """Convert the attribute of a scan's structured array to luma and chroma.

    Intensity is coded as a gray level: its range is mapped to the full range of luma, and both chromas are 0.

    Returns:
        Shape (point_count, 3) in float32, or None if the scan has no attribute.
    """
    cloud = PointCloud.from_array(scan)
    if cloud.colors is not None:
        return convert_rgb_to_ycbcr(cloud.colors)
    if cloud.intensity is None:
        return None
    channels = np.zeros((len(cloud), 3), np.float32)
    channels[:, 0] = np.interp(cloud.intensity, compute_intensity_range(scan), (-_MID_GRAY, 255 - _MID_GRAY))
    return channels
