"""Upsampling the few points that a baseline delivers to the 1,024 that are scored."""

import numpy as np

from gensec_models.base.arrays import FloatArray
from gensec_models.base.limits import OBJECT_POINT_COUNT
from gensec_models.clouds.modality import get_halton_points


def upsample_points(points: FloatArray, cube_side: float) -> FloatArray:
    """Replace each point by several in a cube around it, which fills the gaps and lowers the Chamfer distance.

    Args:
        points: Shape (point_count, 3), with at most 1,024 points.
        cube_side: The side of each cube, in the unit of the points.

    Returns:
        Shape (1024, 3).
    """
    centers = points[np.arange(OBJECT_POINT_COUNT) * len(points) // OBJECT_POINT_COUNT]
    upsampled: FloatArray = centers + cube_side * get_halton_points()[:OBJECT_POINT_COUNT]
    return upsampled
