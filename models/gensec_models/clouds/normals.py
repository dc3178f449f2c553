"""Estimates surface normals by principal component analysis of each point's neighborhood."""

import numpy as np

from gensec_models.base.arrays import FloatArray, IntArray
from gensec_models.base.compiled import njit_cached
from gensec_models.clouds.nearest import build_kd_tree, iterate_spatial_chunks

NEIGHBOR_COUNT = 20
"""The number of nearest points, including the point itself, to which a plane is fitted."""
_ORIENTATION_DIRECTION = np.array([0.48, 0.64, 0.6], np.float32)
"""Normals are flipped toward this unit vector.

It is oblique to the walls and floors of a typical scan, so all normals of such a plane get the same sign.
"""
_JACOBI_ROTATION_COUNT = 12
"""Four sweeps over the three off-diagonal elements."""
_JACOBI_TOLERANCE = 1e-7
"""An off-diagonal element counts as zero below this fraction of the sum of its two diagonal elements."""


@njit_cached
def _compute_scatter_matrix(points: FloatArray, indices: IntArray, mean: FloatArray, scatter: FloatArray) -> None:
    """Write the mean (3,) and the scatter matrix (3, 3) of `points[indices]` to `mean` and `scatter`."""
    mean[:] = 0
    scatter[:] = 0
    for axis in range(3):
        for index in indices:
            mean[axis] += points[index, axis] / len(indices)
    for index in indices:
        for row in range(3):
            for column in range(3):
                scatter[row, column] += (points[index, row] - mean[row]) * (points[index, column] - mean[column])


@njit_cached
def _diagonalize(matrix: FloatArray, eigenvectors: FloatArray) -> None:
    """Diagonalize a symmetric 3 x 3 matrix in place by Jacobi rotations, and write its eigenvectors as rows.

    Each rotation is in the plane of the axes p and q, and zeroes the element (p, q). The third axis is r.
    """
    eigenvectors[:] = 0
    for axis in range(3):
        eigenvectors[axis, axis] = 1
    for rotation_index in range(_JACOBI_ROTATION_COUNT):
        p = rotation_index % 3
        q = (rotation_index + 1) % 3
        r = 3 - p - q
        if abs(matrix[p, q]) > _JACOBI_TOLERANCE * (matrix[p, p] + matrix[q, q]):
            double_angle_cotangent = (matrix[q, q] - matrix[p, p]) / (2 * matrix[p, q])
            denominator = abs(double_angle_cotangent) + np.sqrt(double_angle_cotangent**2 + 1)
            tangent = np.copysign(1, double_angle_cotangent) / denominator
            cosine = 1 / np.sqrt(tangent**2 + 1)
            sine = tangent * cosine

            for axis in range(3):
                p_component = eigenvectors[p, axis]
                q_component = eigenvectors[q, axis]
                eigenvectors[p, axis] = cosine * p_component - sine * q_component
                eigenvectors[q, axis] = sine * p_component + cosine * q_component

            pr_element = matrix[p, r]
            qr_element = matrix[q, r]
            matrix[p, r] = matrix[r, p] = cosine * pr_element - sine * qr_element
            matrix[q, r] = matrix[r, q] = sine * pr_element + cosine * qr_element
            diagonal_shift = tangent * matrix[p, q]
            matrix[p, p] -= diagonal_shift
            matrix[q, q] += diagonal_shift
            matrix[p, q] = matrix[q, p] = 0


@njit_cached
def _fit_plane_normals(points: FloatArray, neighbor_indices: IntArray) -> FloatArray:
    """Return, for each row of `neighbor_indices`, the direction in which those points have the smallest variance."""
    normals = np.empty((len(neighbor_indices), 3))
    mean = np.empty(3)
    scatter = np.empty((3, 3))
    eigenvectors = np.empty((3, 3))
    for row in range(len(neighbor_indices)):
        _compute_scatter_matrix(points, neighbor_indices[row], mean, scatter)
        _diagonalize(scatter, eigenvectors)
        smallest_axis = 0
        for axis in range(1, 3):
            if scatter[axis, axis] < scatter[smallest_axis, smallest_axis]:
                smallest_axis = axis
        normals[row] = eigenvectors[smallest_axis]
    return normals


def normals_of(points: FloatArray) -> FloatArray:
    """Estimate the surface normal at each point from its 20 nearest neighbors.

    Args:
        points: Shape (point_count, 3).

    Returns:
        Unit vectors of shape (point_count, 3), float32. All point into the same half-space.
    """
    points = np.ascontiguousarray(points, float)
    tree = build_kd_tree(points)
    neighbor_count = min(NEIGHBOR_COUNT, len(points))
    normals = np.empty((len(points), 3), np.float32)
    for indices in iterate_spatial_chunks(points):
        neighbor_indices = tree.query(points.take(indices, axis=0), neighbor_count)[1]
        normals[indices] = _fit_plane_normals(points, neighbor_indices.reshape(len(indices), -1))
    signs: FloatArray = np.copysign(1, normals @ _ORIENTATION_DIRECTION, dtype=np.float32)
    return normals * signs[:, None]
