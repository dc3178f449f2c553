"""The filter kernel for delays by a fraction of a sample."""

import numpy as np

from gensec_models.base.arrays import FloatArray

KERNEL_RADIUS_SAMPLES = 12
"""The kernel is 0 at this distance and beyond. A causal filter that is built from it has this latency."""
_KAISER_BETA = 6


def evaluate_interpolation_kernel(distances_samples: FloatArray) -> FloatArray:
    """Evaluate a Kaiser-windowed sinc, whose response is flat to within -55 dB over the occupied band.

    Args:
        distances_samples: The distance of each input sample from the interpolated position. Any shape.
    """
    window_argument = np.clip(1 - (distances_samples / KERNEL_RADIUS_SAMPLES) ** 2, 0, None)
    kernel = np.sinc(distances_samples) * np.i0(_KAISER_BETA * np.sqrt(window_argument)) / np.i0(_KAISER_BETA)
    return np.where(window_argument > 0, kernel, 0.0)
