"""Nearest-neighbor search between large clouds, in chunks that bound its memory use."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from pykdtree.kdtree import KDTree

from gensec_models.base.arrays import FloatArray, IntArray
from gensec_models.base.compiled import njit_cached

_CHUNK_POINT_COUNT = 2**16
"""The number of points that are processed at once."""
_MAX_GRID_COORDINATE = 255
"""Queries are sorted by their cell in a grid with 8-bit coordinates."""
_MIN_EXTENT = 1e-100
"""Prevents a division by zero for a cloud that is flat along an axis."""
_NEIGHBOR_COUNTS = (2, 5, 9, 30)
"""The k of successive k-nearest-neighbor queries. A point is queried again if all k neighbors were tied."""
_TIE_DISTANCE_RATIO = 1 + 1e-9
"""A neighbor is tied with the nearest one if the ratio of their distances is at most this."""


class NearestPairs(NamedTuple):
    """The nearest neighbors of query points in a target cloud, with one pair for each of several tied neighbors.

    Attributes:
        distances: The distance from each query point to the target cloud, shape (query_count,).
        query_indices: The query point of each pair, shape (pair_count,).
        target_indices: The target point of each pair, shape (pair_count,).
        weights: 1 / the number of pairs with the same query point, shape (pair_count,).
    """

    distances: FloatArray
    query_indices: IntArray
    target_indices: IntArray
    weights: FloatArray


def iterate_chunks(point_count: int) -> Iterator[slice]:
    """Yield consecutive slices of bounded length that cover `point_count` points."""
    for start in range(0, point_count, _CHUNK_POINT_COUNT):
        yield slice(start, start + _CHUNK_POINT_COUNT)


def _quantize_axis(coordinates: FloatArray) -> IntArray:
    """Map the range of one axis to 8-bit grid coordinates."""
    scale = _MAX_GRID_COORDINATE / max(float(np.ptp(coordinates)), _MIN_EXTENT)
    grid_coordinates: IntArray = ((coordinates - coordinates.min()) * scale).astype(np.uint8)
    return grid_coordinates


def iterate_spatial_chunks(points: FloatArray) -> Iterator[IntArray]:
    """Yield the indices of `points` (point_count, 3) in chunks, sorted spatially so that tree queries hit the cache."""
    order = np.lexsort([_quantize_axis(coordinates) for coordinates in points.T]).astype(np.int32)
    for chunk in iterate_chunks(len(points)):
        yield order[chunk]


def build_kd_tree(points: FloatArray) -> KDTree:
    """Build a float64 k-d tree of `points`, shape (point_count, 3)."""
    return KDTree(np.ascontiguousarray(points, float))


def query_nearest_distances(tree: KDTree, points: FloatArray) -> FloatArray:
    """Return the distance (point_count,) from each of `points` (point_count, 3) to the nearest point in `tree`."""
    distances = np.empty(len(points))
    for indices in iterate_spatial_chunks(points):
        query_points = np.asarray(points.take(indices, axis=0), float)
        distances[indices] = tree.query(query_points)[0]
    return distances


@njit_cached
def _collect_tied_neighbors(
    query_indices: IntArray, neighbor_distances: FloatArray, neighbor_indices: IntArray, is_last_query: bool
) -> tuple[IntArray, IntArray, FloatArray, IntArray]:
    """Turn the result of a k-nearest-neighbor query, of shape (query_count, k), into pairs.

    Returns:
        The pairs' query indices, target indices and weights; and the indices of the unresolved query points. All k
        neighbors of those are tied, so they get no pairs and need a query with a larger k, unless `is_last_query`.
    """
    neighbor_count = neighbor_distances.shape[1]
    pair_queries = np.empty(neighbor_distances.size, np.int32)
    pair_targets = np.empty(neighbor_distances.size, np.int32)
    pair_weights = np.empty(neighbor_distances.size, np.float32)
    is_unresolved = np.zeros(len(query_indices), np.bool_)
    pair_count = 0
    for row in range(len(query_indices)):
        max_tied_distance = neighbor_distances[row, 0] * _TIE_DISTANCE_RATIO
        tie_count = 1
        while tie_count < neighbor_count and neighbor_distances[row, tie_count] <= max_tied_distance:
            tie_count += 1
        if tie_count == neighbor_count and not is_last_query:
            is_unresolved[row] = True
            continue
        for rank in range(tie_count):
            pair_queries[pair_count] = query_indices[row]
            pair_targets[pair_count] = neighbor_indices[row, rank]
            pair_weights[pair_count] = 1 / tie_count
            pair_count += 1
    # The copies release the unused part of each buffer.
    return (
        pair_queries[:pair_count].copy(),
        pair_targets[:pair_count].copy(),
        pair_weights[:pair_count].copy(),
        query_indices[is_unresolved],
    )


def find_nearest_pairs(tree: KDTree, points: FloatArray) -> NearestPairs:
    """Pair each query point with its nearest neighbors in `tree`, including up to 30 at the same distance.

    Such ties are common in voxelized clouds.

    Args:
        tree: The target cloud.
        points: The query points, shape (query_count, 3), float64.
    """
    neighbor_counts = [min(neighbor_count, tree.n) for neighbor_count in _NEIGHBOR_COUNTS]
    distances = np.empty(len(points))
    query_index_parts = []
    target_index_parts = []
    weight_parts = []
    for chunk_indices in iterate_spatial_chunks(points):
        pending_indices = chunk_indices
        for neighbor_count in neighbor_counts:
            neighbor_distances, neighbor_indices = tree.query(points.take(pending_indices, axis=0), neighbor_count)
            # The tree omits the second axis if neighbor_count is 1.
            neighbor_distances = neighbor_distances.reshape(-1, neighbor_count)
            neighbor_indices = neighbor_indices.reshape(-1, neighbor_count)
            distances[pending_indices] = neighbor_distances[:, 0]
            is_last_query = neighbor_count == neighbor_counts[-1]
            query_indices, target_indices, weights, pending_indices = _collect_tied_neighbors(
                pending_indices, neighbor_distances, neighbor_indices, is_last_query
            )
            query_index_parts.append(query_indices)
            target_index_parts.append(target_indices)
            weight_parts.append(weights)
            if not len(pending_indices):
                break
    return NearestPairs(
        distances=distances,
        query_indices=np.concatenate(query_index_parts),
        target_indices=np.concatenate(target_index_parts),
        weights=np.concatenate(weight_parts),
    )
