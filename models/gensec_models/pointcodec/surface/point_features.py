"""The input of the surface decoder's networks: features of the local geometry around each point.

The trained weights depend on the layout of the features, and on the scales and offsets that bring each to order 1.
"""

import numpy as np
import torch
from torch import Tensor

from gensec_models.base.arrays import FloatArray, IntArray
from gensec_models.base.compiled import njit_fastmath
from gensec_models.pointcodec.local_geometry import (
    FIT_COVARIANCE,
    FIT_PROJECTOR,
    FIT_RMS_RADIUS,
    FIT_SIZE,
    FIT_SUPPORT,
    FIT_TO_MEAN,
    NEIGHBOR_COUNT,
    Neighborhoods,
    fit_plane,
    project_on_normal,
    to_kernel_array,
)

FEATURE_COUNT = 46
VECTOR_COUNT = 7
"""The features start with this number of 3D vectors, which are the candidate directions for moving the point."""
LENGTH_SCALE = 4
"""A length in the features is this factor times the length in radii of the anchor's neighborhood."""
TO_PLANE_FEATURES = slice(3, 6)
"""The vector from the point to the plane that is fitted at the full radius."""

_FIT_RADII = (1.0, 0.6)
"""Radii of the weighting kernels of the two plane fits, relative to the radius of the neighborhood."""
_REPELLING_ANCHOR_COUNT = 8
"""A point is repelled by the points of this number of nearest anchors."""

# Offsets into the feature vector.
_FIT_VECTORS = 0
"""For each fit, the vectors to the weighted mean of the anchors and to their plane."""
_FIT_VECTORS_SIZE = 6
_ANCHOR_OFFSET = 12
_NORMAL_OFFSET = 15
_REPULSION = 18
_FIT_STATISTICS = 21
"""For each fit, five entries of the covariance matrix, five of the projector, the RMS radius and the support."""
_FIT_STATISTICS_SIZE = 12
_MATRIX_ENTRY_COUNT = 5
"""A symmetric 3 x 3 matrix of trace 1 has five independent entries."""
_DENSITY = 45

_COVARIANCE_SCALE = 3
_PROJECTOR_SCALE = 2
_SUPPORT_SCALE = 2
_REPULSION_SCALE = 16
_MAGNITUDE_OFFSET = 2
"""Subtracted from the features that are always positive: RMS radius, support and density."""


@njit_fastmath
def _compute_repulsion(
    nearby_points: FloatArray, nearby_count: int, x: np.float32, y: np.float32, z: np.float32, inverse_range: np.float32
) -> tuple[np.float32, np.float32, np.float32, np.float32]:
    """Return the vector that pushes (x, y, z) away from `nearby_points[:, :nearby_count]`, and their weighted count.

    Only points within `1 / inverse_range` contribute, and the vector is in units of that range.
    """
    zero = np.float32(0)
    weight_sum = zero
    sum_x = sum_y = sum_z = zero
    for index in range(nearby_count):
        dx = (x - nearby_points[0, index]) * inverse_range
        dy = (y - nearby_points[1, index]) * inverse_range
        dz = (z - nearby_points[2, index]) * inverse_range
        weight = max(np.float32(1) - dx * dx - dy * dy - dz * dz, zero) ** 2
        weight_sum += weight
        sum_x += weight * weight * dx
        sum_y += weight * weight * dy
        sum_z += weight * weight * dz
    return sum_x / weight_sum, sum_y / weight_sum, sum_z / weight_sum, weight_sum


@njit_fastmath
def _gather_nearby_points(
    points: FloatArray, neighbor_indices: IntArray, anchor_count: int, nearby_points: FloatArray
) -> int:
    """Copy the points of the nearest anchors into the columns of `nearby_points`, and return their number."""
    nearby_count = 0
    for rank in range(_REPELLING_ANCHOR_COUNT):
        neighbor = neighbor_indices[rank]
        for point in range(neighbor * len(points) // anchor_count, (neighbor + 1) * len(points) // anchor_count):
            for axis in range(3):
                nearby_points[axis, nearby_count] = points[point, axis]
            nearby_count += 1
    return nearby_count


@njit_fastmath
def _write_fit_features(fit: FloatArray, fit_index: int, point_features: FloatArray) -> None:
    """Scale the result of one of the two plane fits, and write it into a point's feature vector."""
    vectors_start = _FIT_VECTORS + _FIT_VECTORS_SIZE * fit_index
    for entry in range(_FIT_VECTORS_SIZE):
        point_features[vectors_start + entry] = LENGTH_SCALE * fit[FIT_TO_MEAN + entry]
    covariance_start = _FIT_STATISTICS + _FIT_STATISTICS_SIZE * fit_index
    projector_start = covariance_start + _MATRIX_ENTRY_COUNT
    for entry in range(_MATRIX_ENTRY_COUNT):
        point_features[covariance_start + entry] = _COVARIANCE_SCALE * fit[FIT_COVARIANCE + entry]
        point_features[projector_start + entry] = _PROJECTOR_SCALE * fit[FIT_PROJECTOR + entry]
    magnitudes_start = projector_start + _MATRIX_ENTRY_COUNT
    point_features[magnitudes_start] = LENGTH_SCALE * fit[FIT_RMS_RADIUS] - _MAGNITUDE_OFFSET
    point_features[magnitudes_start + 1] = _SUPPORT_SCALE * fit[FIT_SUPPORT] - _MAGNITUDE_OFFSET


@njit_fastmath
def _fill_features(
    points: FloatArray, anchors: FloatArray, neighbor_indices: IntArray, radii: FloatArray, features: FloatArray
) -> None:
    """Write the result of `compute_point_features` for one cloud into `features`, shape (point_count, 46)."""
    point_count = len(points)
    anchor_count = len(anchors)
    points_per_anchor = point_count / anchor_count
    repulsion_range = np.float32(points_per_anchor**-0.5)  # In radii. It shrinks with the spacing of the points.
    neighbors = np.empty((3, NEIGHBOR_COUNT), np.float32)
    nearby_points = np.empty((3, _REPELLING_ANCHOR_COUNT * (int(points_per_anchor) + 1)), np.float32)
    fit = np.empty(FIT_SIZE, np.float32)

    for anchor in range(anchor_count):
        inverse_radius = np.float32(1) / radii[anchor]
        for rank, neighbor in enumerate(neighbor_indices[anchor]):
            for axis in range(3):
                neighbors[axis, rank] = (anchors[neighbor, axis] - anchors[anchor, axis]) * inverse_radius
        nearby_count = _gather_nearby_points(points, neighbor_indices[anchor], anchor_count, nearby_points)

        for point in range(anchor * point_count // anchor_count, (anchor + 1) * point_count // anchor_count):
            point_features = features[point]
            x = points[point, 0]
            y = points[point, 1]
            z = points[point, 2]
            repulsion_x, repulsion_y, repulsion_z, density = _compute_repulsion(
                nearby_points, nearby_count, x, y, z, inverse_radius / repulsion_range
            )
            offset_x = (x - anchors[anchor, 0]) * inverse_radius
            offset_y = (y - anchors[anchor, 1]) * inverse_radius
            offset_z = (z - anchors[anchor, 2]) * inverse_radius
            for fit_index in range(len(_FIT_RADII)):
                fit_plane(neighbors, offset_x, offset_y, offset_z, np.float32(_FIT_RADII[fit_index] ** -2), fit)
                _write_fit_features(fit, fit_index, point_features)

            # The remaining vectors use the normal of the last fit, which has the smaller radius.
            offset = (offset_x, offset_y, offset_z)
            normal_offset = project_on_normal(fit, offset_x, offset_y, offset_z)
            repulsion_scale = _REPULSION_SCALE * repulsion_range
            repulsion = (repulsion_scale * repulsion_x, repulsion_scale * repulsion_y, repulsion_scale * repulsion_z)
            normal_repulsion = project_on_normal(fit, repulsion[0], repulsion[1], repulsion[2])
            for axis in range(3):
                point_features[_ANCHOR_OFFSET + axis] = LENGTH_SCALE * offset[axis]
                point_features[_NORMAL_OFFSET + axis] = LENGTH_SCALE * normal_offset[axis]
                point_features[_REPULSION + axis] = repulsion[axis] - normal_repulsion[axis]
            point_features[_DENSITY] = np.sqrt(density) - _MAGNITUDE_OFFSET


def compute_point_features(points: Tensor, anchors: Tensor, neighborhoods: Neighborhoods) -> Tensor:
    """Describe each point's position relative to the anchors' surface and to nearby points. Not differentiable.

    The features start with seven vectors. Four lead to the anchors' weighted mean and to their plane, for each of two
    fit radii. The others are the point's offset from its anchor, that offset's component along the normal, and a
    repulsion from the nearest points, tangential to the surface. Statistics of both fits and the point density follow.

    Args:
        points: Shape (batch, point_count, 3), assigned to the anchors as by `assign_anchors`.
        anchors: Shape (batch, 1024, 3).
        neighborhoods: The result of `find_neighborhoods`.

    Returns:
        Shape (batch, point_count, FEATURE_COUNT). Lengths are in quarters of the neighborhood's radius.
    """
    features = np.empty((*points.shape[:2], FEATURE_COUNT), np.float32)
    anchor_clouds = to_kernel_array(anchors)
    for index, cloud in enumerate(to_kernel_array(points)):
        _fill_features(
            cloud, anchor_clouds[index], neighborhoods.indices[index], neighborhoods.radii[index], features[index]
        )
    return torch.from_numpy(features).to(points.device)
