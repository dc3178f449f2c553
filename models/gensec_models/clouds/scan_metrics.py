"""Distortion metrics for scans: D1, D2 and Y-PSNR as MPEG's `pc_error` computes them, and absolute errors."""

from functools import lru_cache

import numpy as np

from gensec_models.base.arrays import FloatArray, IntArray, Item
from gensec_models.base.compiled import njit_cached
from gensec_models.base.metric import Scores
from gensec_models.clouds.nearest import NearestPairs, build_kd_tree, find_nearest_pairs, iterate_chunks
from gensec_models.clouds.normals import normals_of
from gensec_models.clouds.point_cloud import MAX_COLOR_VALUE, PointCloud

BT709_LUMA = np.array([0.2126, 0.7152, 0.0722])
"""The weights of red, green and blue in luma, from ITU-R BT.709."""
_MAX_PSNR_DB = 100.0
"""The upper limit of every PSNR, and so the score of an exact match."""
_MAX_CACHED_POINT_COUNT = 2_000_000
"""The normals of larger sources are not cached, which bounds the cache's memory."""
_MAX_VOXEL_COORDINATE_RATIO = 4
"""Integer coordinates count as voxel indices only if they are below this multiple of the cloud's extent."""


def compute_psnr_peak(points: FloatArray) -> float:
    """Return the peak value for the geometry PSNR of a source of shape (point_count, 3).

    For a voxelized cloud it is the largest coordinate of the grid, such as 1,023 for 10 bits. Otherwise it is the
    longest side of the bounding box. Integers far from the origin, such as a survey's millimeters, are not voxels.
    """
    longest_side = max(float(np.ptp(coordinates)) for coordinates in points.T)
    max_coordinate = points.max()
    is_near_origin = points.min() >= 0 and max_coordinate < _MAX_VOXEL_COORDINATE_RATIO * longest_side
    if not is_near_origin or any((points[chunk] % 1).any() for chunk in iterate_chunks(len(points))):
        return longest_side
    bit_depth = int(max_coordinate).bit_length()
    return 2.0**bit_depth - 1


def compute_psnr_db(peak_squared: float, mse: float) -> float:
    """Return `10 log10(peak_squared / mse)`, limited to 100 dB."""
    if not mse:
        return _MAX_PSNR_DB
    return min(float(10 * np.log10(peak_squared / mse)), _MAX_PSNR_DB)


def _compute_point_to_point_mse(pairs: NearestPairs) -> float:
    """Return the mean squared distance from the query points to the target cloud."""
    return float(np.vdot(pairs.distances, pairs.distances)) / len(pairs.distances)


@lru_cache(maxsize=1)
def _estimate_normals_cached(point_bytes: bytes) -> FloatArray:
    """Cache the last source's normals. They dominate the run time, and a sweep scores one source many times."""
    return normals_of(np.frombuffer(point_bytes).reshape(-1, 3).copy())


def _get_source_normals(points: FloatArray, explicit_normals: FloatArray | None) -> FloatArray:
    """Return the caller's normals as float32 after checking their shape, or else estimated normals."""
    if explicit_normals is None:
        if len(points) <= _MAX_CACHED_POINT_COUNT:
            return _estimate_normals_cached(points.tobytes())
        return normals_of(points)
    normals = np.ascontiguousarray(explicit_normals, np.float32)
    if normals.shape != points.shape:
        raise ValueError(f"normals has shape {normals.shape}; give one normal per source point, shape {points.shape}")
    return normals


@njit_cached
def _transfer_normals(query_normals: FloatArray, pairs: NearestPairs, target_count: int) -> FloatArray:
    """Give each target point the mean normal of the query points paired with it. The mean is not renormalized."""
    sums = np.zeros((target_count, 3), np.float32)
    counts = np.zeros((target_count, 1), np.float32)
    for pair_index in range(len(pairs.query_indices)):
        query_index = pairs.query_indices[pair_index]
        target_index = pairs.target_indices[pair_index]
        counts[target_index, 0] += 1
        for axis in range(3):
            sums[target_index, axis] += query_normals[query_index, axis]
    mean_normals: FloatArray = sums / np.maximum(counts, np.float32(1))
    return mean_normals


@njit_cached
def _compute_point_to_plane_mse(
    query_points: FloatArray, target_points: FloatArray, target_normals: FloatArray, pairs: NearestPairs
) -> float:
    """Return the mean squared error of the query points, projected on the normals of their nearest target points."""
    weighted_sum = 0.0
    for pair_index in range(len(pairs.query_indices)):
        query_index = pairs.query_indices[pair_index]
        target_index = pairs.target_indices[pair_index]
        projected_error = 0.0
        for axis in range(3):
            error = query_points[query_index, axis] - target_points[target_index, axis]
            projected_error += error * target_normals[target_index, axis]
        weighted_sum += pairs.weights[pair_index] * projected_error**2
    return weighted_sum / len(query_points)


def _compute_luma(colors: IntArray) -> FloatArray:
    """Convert RGB bytes of shape (point_count, 3) to float32 luma on the scale 0 to 255."""
    weights = BT709_LUMA.astype(np.float32)
    luma: FloatArray = np.concatenate([colors[chunk] @ weights for chunk in iterate_chunks(len(colors))])
    return luma


def _compute_attribute_mse(query_values: FloatArray, target_values: FloatArray, pairs: NearestPairs) -> float:
    """Return the mean squared difference between each query point's value and the mean of its nearest targets'."""
    neighbor_means = np.bincount(pairs.query_indices, pairs.weights * target_values[pairs.target_indices])
    return float(np.mean((query_values - neighbor_means) ** 2))


def _score_attribute(
    source: PointCloud, received: PointCloud, source_pairs: NearestPairs, received_pairs: NearestPairs, stride: int
) -> Scores:
    """Return the PSNR of luma or of intensity, or no score if the two clouds have no attribute in common."""
    if source.colors is not None and received.colors is not None:
        score_name = "y_db"
        source_values = _compute_luma(source.colors)
        received_values = _compute_luma(received.colors)
        peak = float(MAX_COLOR_VALUE)
    elif source.intensity is not None and received.intensity is not None:
        score_name = "intensity_db"
        source_values = source.intensity
        received_values = received.intensity
        peak = float(np.ptp(source_values))
    else:
        return {}
    source_mse = _compute_attribute_mse(source_values[::stride], received_values, source_pairs)
    received_mse = _compute_attribute_mse(received_values[::stride], source_values, received_pairs)
    return {score_name: compute_psnr_db(peak**2, max(source_mse, received_mse))}


def compare_scans(source: Item, received: Item, stride: int = 1, normals: FloatArray | None = None) -> Scores:
    """Compute the distortion of a received scan against every point of its source.

    Each point is paired with the nearest points of the other cloud. Each error except `max_stray` is the larger of the
    two directions. A PSNR is at most 100 dB, which is the score of an exact match.

    Args:
        source: A scan, or plain points of shape (source_count, 3).
        received: A scan or plain points, in the same coordinates. The point counts may differ.
        stride: Above 1, the result is a fast estimate from every `stride`-th point, and has no `d2_db`.
        normals: The source's normals, shape (source_count, 3). By default they are estimated by
            `gensec_models.clouds.normals.normals_of`.

    Returns:
        `d1_db` and `d2_db`, the point-to-point and point-to-plane PSNR, and their `peak`; `y_db` or `intensity_db`,
        if both scans have that attribute; and in the source's unit of length, `rms_error`, `max_error` and
        `max_stray`, the largest distance from a received point to the source.

    Raises:
        ValueError: `normals` has the wrong shape.
    """
    source_cloud = PointCloud.from_array(source)
    received_cloud = PointCloud.from_array(received)
    source_points = np.ascontiguousarray(source_cloud.points, float)
    received_points = np.ascontiguousarray(received_cloud.points, float)
    received_pairs = find_nearest_pairs(build_kd_tree(source_points), received_points[::stride])
    source_pairs = find_nearest_pairs(build_kd_tree(received_points), source_points[::stride])

    peak = compute_psnr_peak(source_points)
    squared_diagonal = 3 * peak**2
    d1_mse = max(_compute_point_to_point_mse(source_pairs), _compute_point_to_point_mse(received_pairs))
    scores: Scores = {"d1_db": compute_psnr_db(squared_diagonal, d1_mse)}
    if stride == 1:
        source_normals = _get_source_normals(source_points, normals)
        received_normals = _transfer_normals(source_normals, source_pairs, len(received_points))
        d2_mse = max(
            _compute_point_to_plane_mse(source_points, received_points, received_normals, source_pairs),
            _compute_point_to_plane_mse(received_points, source_points, source_normals, received_pairs),
        )
        scores["d2_db"] = compute_psnr_db(squared_diagonal, d2_mse)
    scores |= _score_attribute(source_cloud, received_cloud, source_pairs, received_pairs, stride)

    max_received_distance = float(received_pairs.distances.max())
    scores["rms_error"] = float(np.sqrt(d1_mse))
    scores["max_error"] = max(float(source_pairs.distances.max()), max_received_distance)
    scores["max_stray"] = max_received_distance
    scores["peak"] = peak
    return scores
