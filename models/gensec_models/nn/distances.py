"""Nearest-neighbor search and differentiable distances between batches of point clouds."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gensec_models.base.arrays import FloatArray, IntArray
from gensec_models.base.compiled import njit_fastmath

_MAX_PAIRS_PER_CHUNK = 2**28
"""Limits the distance matrix on the GPU to 1 GiB of float32."""
_PROJECTION_COUNT = 6
"""Number of random directions in one estimate of the sliced Wasserstein distance."""


def gather_points(points: Tensor, indices: Tensor) -> Tensor:
    """Select points by index, separately for each cloud of a batch.

    Args:
        points: Shape (batch, point_count, channels).
        indices: Indices along the point axis, shape (batch, ...).

    Returns:
        Shape (batch, ..., channels).
    """
    flat_indices = indices.flatten(1)[..., None].expand(-1, -1, points.shape[-1])
    return points.gather(1, flat_indices).reshape(*indices.shape, -1)


@njit_fastmath
def _search_nearest_on_cpu(queries: FloatArray, points: FloatArray) -> IntArray:
    """Return, for `queries` (batch, 3, query_count), the nearest index in `points` (batch, point_count, 3).

    Brute force is faster than a k-d tree at these sizes. The inner loop has no branch, so that it vectorizes.
    """
    nearest_indices = np.zeros((len(queries), queries.shape[2]), np.int32)
    for cloud_index in range(len(queries)):
        query_x = queries[cloud_index, 0]
        query_y = queries[cloud_index, 1]
        query_z = queries[cloud_index, 2]
        best_indices = nearest_indices[cloud_index]
        min_squared_distances = np.full(len(query_x), np.inf, np.float32)
        for point_index in range(points.shape[1]):
            x = points[cloud_index, point_index, 0]
            y = points[cloud_index, point_index, 1]
            z = points[cloud_index, point_index, 2]
            candidate_index = np.int32(point_index)
            for query in range(len(query_x)):
                squared_distance = (query_x[query] - x) ** 2 + (query_y[query] - y) ** 2 + (query_z[query] - z) ** 2
                is_nearer = squared_distance < min_squared_distances[query]
                best_indices[query] = candidate_index if is_nearer else best_indices[query]
                # A second selection by `is_nearer` would compile to a masked store, which is slower than `min`.
                min_squared_distances[query] = min(min_squared_distances[query], squared_distance)
    return nearest_indices


def _search_nearest_on_gpu(queries: Tensor, points: Tensor) -> Tensor:
    """Search by matrix products, for as many clouds at a time as `_MAX_PAIRS_PER_CHUNK` allows."""
    clouds_per_chunk = max(_MAX_PAIRS_PER_CHUNK // (queries.shape[1] * points.shape[1]), 1)
    chunks = zip(torch.split(queries, clouds_per_chunk), torch.split(points, clouds_per_chunk), strict=True)
    nearest_indices = []
    for query_chunk, point_chunk in chunks:
        # |p|^2 - 2 q.p differs from |q - p|^2 only by |q|^2, which does not change the argmin.
        squared_norms = point_chunk.square().sum(2)[:, None]
        nearest_indices.append(torch.baddbmm(squared_norms, query_chunk, point_chunk.mT, alpha=-2).argmin(2))
    return torch.cat(nearest_indices)


@torch.no_grad()
def find_nearest_indices(queries: Tensor, points: Tensor) -> Tensor:
    """Find the index of the nearest point for each query.

    Args:
        queries: Shape (batch, query_count, 3).
        points: Shape (batch, point_count, 3).

    Returns:
        Indices into `points`, shape (batch, query_count).
    """
    if queries.is_cuda:
        return _search_nearest_on_gpu(queries, points)
    query_array = queries.mT.detach().float().contiguous().numpy()
    point_array = points.detach().float().contiguous().numpy()
    return torch.from_numpy(_search_nearest_on_cpu(query_array, point_array)).long()


def compute_squared_nn_distances(queries: Tensor, points: Tensor) -> Tensor:
    """Compute the squared distance from each query to its nearest neighbor in `points`.

    Args:
        queries: Shape (batch, query_count, 3).
        points: Shape (batch, point_count, 3).

    Returns:
        Shape (batch, query_count).
    """
    nearest_points = gather_points(points, find_nearest_indices(queries, points))
    return (queries - nearest_points).square().sum(2)


def compute_chamfer_distance(source: Tensor, decoded: Tensor) -> tuple[Tensor, Tensor]:
    """Compute the Chamfer distance (CD, GenSeC-PC eq. 2) between pairs of clouds.

    CD is the sum over both directions of the mean squared distance to the nearest point of the other cloud.

    Args:
        source: Shape (batch, source_count, 3).
        decoded: Shape (batch, decoded_count, 3).

    Returns:
        The CD, shape (batch,), and the source point nearest to each decoded point, shape (batch, decoded_count, 3).
    """
    nearest_source_points = gather_points(source, find_nearest_indices(decoded, source))
    decoded_to_source = (decoded - nearest_source_points).square().sum(2).mean(1)
    source_to_decoded = compute_squared_nn_distances(source, decoded).mean(1)
    return decoded_to_source + source_to_decoded, nearest_source_points


def compute_sliced_wasserstein(source: Tensor, decoded: Tensor, generator: torch.Generator) -> Tensor:
    """Estimate the squared Wasserstein distance between clouds from their projections on random directions.

    Unlike the Chamfer distance, it is sensitive to uneven point density.

    Args:
        source: Shape (batch, point_count, 3).
        decoded: The same shape.
        generator: Source of the directions, on the device of the clouds.

    Returns:
        Shape (batch,).
    """
    directions = torch.randn(_PROJECTION_COUNT, 3, generator=generator, device=source.device)
    directions = functional.normalize(directions, dim=1)
    sorted_source = (directions @ source.transpose(1, 2)).sort(2).values
    sorted_decoded = (directions @ decoded.transpose(1, 2)).sort(2).values
    return (sorted_source - sorted_decoded).square().mean((1, 2))
