"""Tangent planes of a cloud of 1,024 anchor points, and even sampling of further points on them.

A denser cloud is assigned to the anchors in consecutive runs: of N points, those from index `a * N // 1024` on belong
to anchor a. No function in this module is differentiable.
"""

from typing import NamedTuple

import numpy as np
import torch
from pykdtree.kdtree import KDTree
from torch import Tensor

from gensec_models.base.arrays import FloatArray, IntArray
from gensec_models.base.compiled import njit_fastmath

NEIGHBOR_COUNT = 16
"""Number of anchors in a neighborhood, including its central anchor."""

# An outlier's neighbors are far away, so each radius is limited to this range around the cloud's median radius.
_MIN_RELATIVE_RADIUS = 0.5
_MAX_RELATIVE_RADIUS = 1.6
_RADIUS_EPSILON = 1e-4
"""Keeps the radius positive if the anchors coincide."""

# Offsets into the array that `fit_plane` fills. Lengths are in the unit of its input.
FIT_TO_MEAN = 0
"""3 values: the vector from the query point to the weighted mean of the neighbors."""
FIT_TO_PLANE = 3
"""3 values: the component of that vector along the normal."""
FIT_COVARIANCE = 6
"""5 values: xx, yy, xy, xz and yz of the neighbors' covariance matrix, divided by its trace."""
FIT_PROJECTOR = 11
"""6 values: xx, yy, xy, xz, yz and zz of the matrix that projects on the normal."""
FIT_RMS_RADIUS = 17
"""The square root of the trace of the covariance matrix."""
FIT_SUPPORT = 18
"""Half the square root of the sum of the neighbors' weights."""
FIT_SIZE = 19

_FIT_EPSILON = 1e-3
"""Added to each neighbor's weight and to each variance, so that a fit is never singular."""
_POWER_ITERATION_COUNT = 3
"""Number of multiplications by the projector that extract the normal from it."""
_NORM_EPSILON = 1e-20
_RELATIVE_DISK_RADIUS = 0.3
"""Radius of an anchor's disk, relative to the radius of its neighborhood."""
_GOLDEN_ANGLE_RAD = np.pi * (3 - np.sqrt(5))

Vector = tuple[np.float32, np.float32, np.float32]


class Neighborhoods(NamedTuple):
    """The nearest anchors of each anchor.

    Attributes:
        indices: The nearest anchors, starting with the anchor itself, shape (batch, 1024, NEIGHBOR_COUNT).
        radii: Distance to the farthest of them, limited to a range around the median, shape (batch, 1024).
    """

    indices: IntArray
    radii: FloatArray


def to_kernel_array(tensor: Tensor) -> FloatArray:
    """Convert a tensor on any device to the contiguous float32 array that the compiled kernels take."""
    return tensor.detach().float().cpu().contiguous().numpy()


def find_neighborhoods(anchors: Tensor) -> Neighborhoods:
    """Find the nearest neighbors of each of the `anchors`, which have the shape (batch, 1024, 3)."""
    anchors = anchors.detach().float().nan_to_num()
    if anchors.is_cuda:
        neighbors = torch.cdist(anchors, anchors).topk(NEIGHBOR_COUNT, largest=False)
        distances = neighbors.values.cpu().numpy()
        indices = neighbors.indices.int().cpu().numpy().view(np.uint32)
    else:
        query_results = [KDTree(cloud).query(cloud, NEIGHBOR_COUNT) for cloud in to_kernel_array(anchors)]
        distances = np.stack([cloud_distances for cloud_distances, _ in query_results])
        indices = np.stack([cloud_indices for _, cloud_indices in query_results])
    radii = distances[..., -1]
    median_radius = np.median(radii, 1, keepdims=True) + _RADIUS_EPSILON
    radii = radii.clip(_MIN_RELATIVE_RADIUS * median_radius, _MAX_RELATIVE_RADIUS * median_radius)
    return Neighborhoods(indices=indices, radii=radii)


def assign_anchors(point_count: int, anchor_count: int) -> IntArray:
    """Return the index of the anchor to which each point belongs, shape (point_count,)."""
    run_boundaries = np.arange(anchor_count + 1) * point_count // anchor_count
    return np.arange(anchor_count).repeat(np.diff(run_boundaries))


@njit_fastmath
def project_on_normal(fit: FloatArray, x: np.float32, y: np.float32, z: np.float32) -> Vector:
    """Return the component of the vector (x, y, z) along the normal of a `fit` from `fit_plane`."""
    xx = fit[FIT_PROJECTOR]
    yy = fit[FIT_PROJECTOR + 1]
    xy = fit[FIT_PROJECTOR + 2]
    xz = fit[FIT_PROJECTOR + 3]
    yz = fit[FIT_PROJECTOR + 4]
    zz = fit[FIT_PROJECTOR + 5]
    return xx * x + xy * y + xz * z, xy * x + yy * y + yz * z, xz * x + yz * y + zz * z


@njit_fastmath
def fit_plane(
    neighbors: FloatArray, x: np.float32, y: np.float32, z: np.float32, falloff: np.float32, fit: FloatArray
) -> None:
    """Fit a plane to the neighbors of the query point (x, y, z), by weighted least squares.

    If the neighbors form a line or a volume, the normal is ambiguous, and the projector on it is weaker.

    Args:
        neighbors: Shape (3, neighbor_count).
        x: First coordinate of the query point.
        y: Second coordinate of the query point.
        z: Third coordinate of the query point.
        falloff: A neighbor at distance d from the query point has the weight `max(1 - falloff * d^2, 0)^2`.
        fit: Receives the result, shape (FIT_SIZE,). The `FIT_*` constants give its layout.
    """
    zero = np.float32(0)
    one = np.float32(1)
    epsilon = np.float32(_FIT_EPSILON)

    # The weighted first and second moments around the query point.
    weight_sum = zero
    sum_x = sum_y = sum_z = zero
    sum_xx = sum_yy = sum_zz = sum_xy = sum_xz = sum_yz = zero
    for index in range(neighbors.shape[1]):
        dx = neighbors[0, index] - x
        dy = neighbors[1, index] - y
        dz = neighbors[2, index] - z
        weight = max(one - falloff * (dx * dx + dy * dy + dz * dz), zero) ** 2 + epsilon
        weight_sum += weight
        sum_x += weight * dx
        sum_y += weight * dy
        sum_z += weight * dz
        sum_xx += weight * dx * dx
        sum_yy += weight * dy * dy
        sum_zz += weight * dz * dz
        sum_xy += weight * dx * dy
        sum_xz += weight * dx * dz
        sum_yz += weight * dy * dz
    inverse_weight = one / weight_sum
    mean_x = sum_x * inverse_weight
    mean_y = sum_y * inverse_weight
    mean_z = sum_z * inverse_weight

    # The covariance matrix, divided by its trace.
    xx = sum_xx * inverse_weight - mean_x * mean_x + epsilon
    yy = sum_yy * inverse_weight - mean_y * mean_y + epsilon
    zz = sum_zz * inverse_weight - mean_z * mean_z + epsilon
    trace = xx + yy + zz
    inverse_trace = one / trace
    xx *= inverse_trace
    yy *= inverse_trace
    zz *= inverse_trace
    xy = (sum_xy * inverse_weight - mean_x * mean_y) * inverse_trace
    xz = (sum_xz * inverse_weight - mean_x * mean_z) * inverse_trace
    yz = (sum_yz * inverse_weight - mean_y * mean_z) * inverse_trace

    # The adjugate of a plane's covariance matrix is a multiple of the projector on the plane's normal.
    adjugate_xx = yy * zz - yz * yz
    adjugate_yy = xx * zz - xz * xz
    adjugate_zz = xx * yy - xy * xy
    adjugate_scale = one / (adjugate_xx + adjugate_yy + adjugate_zz + epsilon * epsilon)
    fit[FIT_PROJECTOR] = adjugate_xx * adjugate_scale
    fit[FIT_PROJECTOR + 1] = adjugate_yy * adjugate_scale
    fit[FIT_PROJECTOR + 2] = (xz * yz - xy * zz) * adjugate_scale
    fit[FIT_PROJECTOR + 3] = (xy * yz - xz * yy) * adjugate_scale
    fit[FIT_PROJECTOR + 4] = (xy * xz - yz * xx) * adjugate_scale
    fit[FIT_PROJECTOR + 5] = adjugate_zz * adjugate_scale

    to_plane = project_on_normal(fit, mean_x, mean_y, mean_z)
    fit[FIT_TO_MEAN] = mean_x
    fit[FIT_TO_MEAN + 1] = mean_y
    fit[FIT_TO_MEAN + 2] = mean_z
    fit[FIT_TO_PLANE] = to_plane[0]
    fit[FIT_TO_PLANE + 1] = to_plane[1]
    fit[FIT_TO_PLANE + 2] = to_plane[2]
    fit[FIT_COVARIANCE] = xx
    fit[FIT_COVARIANCE + 1] = yy
    fit[FIT_COVARIANCE + 2] = xy
    fit[FIT_COVARIANCE + 3] = xz
    fit[FIT_COVARIANCE + 4] = yz
    fit[FIT_RMS_RADIUS] = np.sqrt(trace)
    fit[FIT_SUPPORT] = np.sqrt(weight_sum) * np.float32(0.5)


@njit_fastmath
def _extract_normal(fit: FloatArray) -> tuple[float, float, float]:
    """Return the unit normal of a `fit`, with z >= 0, by power iteration from its projector's largest column."""
    xx, yy, xy, xz, yz, zz = fit[FIT_PROJECTOR : FIT_PROJECTOR + 6]
    if xx > max(yy, zz):
        direction = (xx, xy, xz)
    elif yy > zz:
        direction = (xy, yy, yz)
    else:
        direction = (xz, yz, zz)
    for _ in range(_POWER_ITERATION_COUNT):
        direction = project_on_normal(fit, direction[0], direction[1], direction[2])
    x, y, z = direction
    signed_length = np.copysign(np.sqrt(x * x + y * y + z * z) + _NORM_EPSILON, z)
    return x / signed_length, y / signed_length, z / signed_length


@njit_fastmath
def _fill_disk_offsets(
    anchors: FloatArray, neighbor_indices: IntArray, radii: FloatArray, start_angle_rad: float, offsets: FloatArray
) -> None:
    """Write the result of `sample_disk_offsets` for one cloud into `offsets`, shape (point_count, 3)."""
    point_count = len(offsets)
    neighbors = np.empty((3, NEIGHBOR_COUNT), np.float32)
    fit = np.empty(FIT_SIZE, np.float32)
    zero = np.float32(0)
    for anchor in range(len(anchors)):
        for rank, neighbor in enumerate(neighbor_indices[anchor]):
            for axis in range(3):
                neighbors[axis, rank] = (anchors[neighbor, axis] - anchors[anchor, axis]) / radii[anchor]
        fit_plane(neighbors, zero, zero, zero, np.float32(1), fit)
        normal_x, normal_y, normal_z = _extract_normal(fit)

        start = anchor * point_count // len(anchors)
        stop = (anchor + 1) * point_count // len(anchors)
        for point in range(start, stop):
            radius = _RELATIVE_DISK_RADIUS * radii[anchor] * np.sqrt((point - start) / (stop - start))
            angle_rad = start_angle_rad + point * _GOLDEN_ANGLE_RAD
            disk_x = radius * np.cos(angle_rad)
            disk_y = radius * np.sin(angle_rad)
            # Apply the smallest rotation that maps the z axis to the normal.
            along_normal = disk_x * normal_x + disk_y * normal_y
            offsets[point, 0] = disk_x - normal_x * along_normal / (1 + normal_z)
            offsets[point, 1] = disk_y - normal_y * along_normal / (1 + normal_z)
            offsets[point, 2] = -along_normal


def sample_disk_offsets(
    anchors: Tensor, neighborhoods: Neighborhoods, point_count: int, generator: torch.Generator
) -> Tensor:
    """Fill a disk in each anchor's tangent plane evenly with points, along a golden-angle spiral.

    Args:
        anchors: Shape (batch, 1024, 3).
        neighborhoods: The result of `find_neighborhoods`.
        point_count: Total number of points for each cloud, which `assign_anchors` divides among the anchors.
        generator: Source of the start angle of each cloud's spirals.

    Returns:
        Each point's offset from its anchor, shape (batch, point_count, 3). The first offset of each anchor is zero.
    """
    offsets = np.empty((len(anchors), point_count, 3), np.float32)
    start_angles_rad = (2 * np.pi * torch.rand(len(anchors), generator=generator, device=generator.device)).tolist()
    for index, cloud in enumerate(to_kernel_array(anchors)):
        _fill_disk_offsets(
            cloud, neighborhoods.indices[index], neighborhoods.radii[index], start_angles_rad[index], offsets[index]
        )
    return torch.from_numpy(offsets).to(anchors.device)
