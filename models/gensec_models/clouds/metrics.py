"""Distortion metrics for small objects: equations 1 to 4 of the GenSeC-PC paper, unit-ball PSNR and F-score."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from gensec_models.base.arrays import FloatArray
from gensec_models.base.compiled import njit_fastmath

F_SCORE_DISTANCE = 0.05
"""A point counts as matched in the F-score if the other cloud is nearer than this, in unit-ball coordinates."""
_MAX_BRUTE_FORCE_PAIR_COUNT = 2**22
"""Up to this many pairs of points, exhaustive search is faster than k-d trees."""
_MIN_SQUARED_ERROR = 1e-20
"""Limits the PSNR of identical clouds to 200 dB."""


@dataclass(frozen=True, kw_only=True)
class Metrics:
    """The distortion of a decoded cloud, in coordinates in which the source fills the unit ball.

    Attributes:
        cd: Chamfer distance: the sum over both directions of the mean squared nearest-neighbor distance.
        hd: Hausdorff distance: the largest nearest-neighbor distance in either direction.
        emd: Earth mover's distance: the mean distance under the optimal one-to-one matching. None if not computed.
        mse: The mean squared distance under that matching, since clouds have no point order. None if `emd` is.
        d1_psnr_db: The PSNR of the larger of the two terms of `cd`, with a peak of 1. This is not MPEG's D1.
        f_score: The harmonic mean of precision and recall at a distance of 0.05.
    """

    cd: float
    hd: float
    emd: float | None = None
    mse: float | None = None
    d1_psnr_db: float
    f_score: float


def normalize_to_unit_ball(points: FloatArray, reference: FloatArray | None = None) -> FloatArray:
    """Apply to `points` the translation and scaling that give `reference` a mean of 0 and a maximum radius of 1.

    Args:
        points: Shape (point_count, 3).
        reference: Shape (reference_count, 3). By default, `points`.
    """
    if reference is None:
        reference = points
    center = reference.mean(axis=0, dtype=float)
    radius = np.linalg.norm(reference - center, axis=1).max()
    normalized_points: FloatArray = (points - center) / radius
    return normalized_points


def _search_with_tree(query_points: FloatArray, target_points: FloatArray) -> FloatArray:
    """Return the distance from each query point to the nearest target point."""
    tree = cKDTree(target_points, balanced_tree=False, compact_nodes=False)
    neighbor_distances: FloatArray = tree.query(query_points)[0]
    return neighbor_distances


@njit_fastmath
def _search_exhaustively(source: FloatArray, decoded: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the nearest-neighbor distances in both directions, for float64 clouds of shape (3, point_count).

    Non-negative floats have the same order as their bit patterns. The minima are taken over int64 views of the squared
    distances, because the compiler vectorizes integer minima.
    """
    source_minima = np.full(source.shape[1], np.inf)
    decoded_minima = np.full(decoded.shape[1], np.inf)
    squared_distances = np.empty(len(decoded_minima))
    source_minima_bits = source_minima.view(np.int64)
    decoded_minima_bits = decoded_minima.view(np.int64)
    squared_distance_bits = squared_distances.view(np.int64)
    decoded_x = decoded[0]
    decoded_y = decoded[1]
    decoded_z = decoded[2]
    for source_index in range(len(source_minima)):
        x = source[0, source_index]
        y = source[1, source_index]
        z = source[2, source_index]
        for index in range(len(decoded_minima)):
            squared_distances[index] = (
                (decoded_x[index] - x) ** 2 + (decoded_y[index] - y) ** 2 + (decoded_z[index] - z) ** 2
            )
        minimum_bits = source_minima_bits[source_index]
        for index in range(len(decoded_minima)):
            candidate_bits = squared_distance_bits[index]
            decoded_minima_bits[index] = min(decoded_minima_bits[index], candidate_bits)
            minimum_bits = min(minimum_bits, candidate_bits)
        source_minima_bits[source_index] = minimum_bits
    return np.sqrt(source_minima), np.sqrt(decoded_minima)


def compute_nearest_distances(source: FloatArray, decoded: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Compute the distance from each point of either cloud to the nearest point of the other.

    Args:
        source: Shape (source_count, 3).
        decoded: Shape (decoded_count, 3).

    Returns:
        The distances of the source points (source_count,), and those of the decoded points (decoded_count,).
    """
    if len(source) * len(decoded) <= _MAX_BRUTE_FORCE_PAIR_COUNT:
        return _search_exhaustively(np.ascontiguousarray(source.T, float), np.ascontiguousarray(decoded.T, float))
    return _search_with_tree(source, decoded), _search_with_tree(decoded, source)


def compute_distance_metrics(source: FloatArray, decoded: FloatArray) -> Metrics:
    """Compute the metrics that need no one-to-one matching, which are all except `emd` and `mse`.

    Args:
        source: Shape (source_count, 3).
        decoded: Shape (decoded_count, 3), in the same coordinates. The counts may differ.
    """
    source_distances, decoded_distances = compute_nearest_distances(
        normalize_to_unit_ball(source), normalize_to_unit_ball(decoded, source)
    )
    source_mse = float(np.mean(source_distances**2))
    decoded_mse = float(np.mean(decoded_distances**2))
    recall = float(np.mean(source_distances < F_SCORE_DISTANCE))
    precision = float(np.mean(decoded_distances < F_SCORE_DISTANCE))
    return Metrics(
        cd=source_mse + decoded_mse,
        hd=max(float(source_distances.max()), float(decoded_distances.max())),
        d1_psnr_db=float(-10 * np.log10(max(source_mse, decoded_mse, _MIN_SQUARED_ERROR))),
        f_score=2 * recall * precision / (recall + precision) if recall + precision else 0.0,
    )


def compare(source: FloatArray, decoded: FloatArray, emd: bool = True) -> Metrics:
    """Compute the distortion metrics between two clouds with the same number of points.

    Args:
        source: Shape (point_count, 3).
        decoded: Shape (point_count, 3), in the same coordinates.
        emd: Whether to compute `emd` and `mse`. Their exact matching takes nearly all of the time.

    Raises:
        ValueError: The shapes differ. Additional decoded points would lower the Chamfer distance.
    """
    if source.shape != decoded.shape:
        raise ValueError(
            f"source has shape {source.shape} and decoded has shape {decoded.shape}; "
            "resample them to the same point count, because the metrics depend on it"
        )
    metrics = compute_distance_metrics(source, decoded)
    if not emd:
        return metrics
    distance_matrix = cdist(normalize_to_unit_ball(source), normalize_to_unit_ball(decoded, source))
    matched_distances = distance_matrix[linear_sum_assignment(distance_matrix)]
    return replace(metrics, emd=float(matched_distances.mean()), mse=float(np.mean(matched_distances**2)))
