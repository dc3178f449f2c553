"""Grouping of a cloud's points: into patches around keypoints, and into boxes of space in a canonical order."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gensec_models.base.arrays import FloatArray, IntArray
from gensec_models.base.compiled import njit_cached
from gensec_models.nn.distances import gather_points

PATCH_OFFSET_SCALE = 4
"""Scales a point's offset from its patch center at the input of the PointNet of either design."""


@njit_cached
def _select_farthest_indices(clouds: FloatArray, keypoints: IntArray, sample_count: int) -> IntArray:
    """Run the loop of `sample_farthest_points` on `clouds` of shape (batch, 3, point_count)."""
    selected_indices = np.empty((len(clouds), sample_count), np.int64)
    for cloud_index in range(len(clouds)):
        xs = clouds[cloud_index, 0]
        ys = clouds[cloud_index, 1]
        zs = clouds[cloud_index, 2]
        # To the origin at first, and then to the nearest selected point.
        squared_distances = xs * xs + ys * ys + zs * zs
        for step in range(sample_count):
            has_keypoint = step < keypoints.shape[1] and 0 <= keypoints[cloud_index, step] < len(xs)
            selected_index = keypoints[cloud_index, step] if has_keypoint else squared_distances.argmax()
            selected_indices[cloud_index, step] = selected_index
            x = xs[selected_index]
            y = ys[selected_index]
            z = zs[selected_index]
            for index in range(len(xs)):
                to_selected = (xs[index] - x) ** 2 + (ys[index] - y) ** 2 + (zs[index] - z) ** 2
                squared_distances[index] = min(squared_distances[index], to_selected) if step else to_selected
    return selected_indices


def sample_farthest_points(points: Tensor, sample_count: int, keypoints: Tensor) -> Tensor:
    """Select evenly spread points by farthest-point sampling that starts with the keypoints (KP-FPS, eq. 5).

    Without keypoints, the first sample is the point farthest from the origin, so the order of the points has no effect.

    Args:
        points: Shape (batch, point_count, 3).
        sample_count: Number of points to select, keypoints included.
        keypoints: Indices into `points`, shape (batch, keypoint_count), padded at the end with -1.

    Returns:
        Indices into `points`, shape (batch, sample_count).
    """
    clouds = points.mT.float().detach().cpu().contiguous().numpy()
    keypoint_indices = keypoints.detach().cpu().contiguous().numpy()
    return torch.from_numpy(_select_farthest_indices(clouds, keypoint_indices, sample_count)).to(points.device)


class Patches(NamedTuple):
    """Local neighborhoods of a batch of clouds, which may overlap.

    Attributes:
        centers: Shape (batch, patch_count, 3).
        offsets: Each patch's points relative to its center, shape (batch, patch_count, points_per_patch, 3).
        is_keypoint: Whether each center is a keypoint, shape (batch, patch_count).
        distances: From each center to every point of the cloud, shape (batch, patch_count, point_count).
    """

    centers: Tensor
    offsets: Tensor
    is_keypoint: Tensor
    distances: Tensor


def group_patches(points: Tensor, patch_count: int, points_per_patch: int, keypoints: Tensor | None) -> Patches:
    """Select patch centers by farthest-point sampling, and gather the nearest points of each (eq. 5).

    Args:
        points: Shape (batch, point_count, 3).
        patch_count: Number of centers.
        points_per_patch: Number of nearest neighbors of each center.
        keypoints: Indices of the first centers, shape (batch, keypoint_count), padded at the end with -1; or None.
    """
    if keypoints is None:
        keypoints = torch.empty(len(points), 0, dtype=torch.long, device=points.device)
    centers = gather_points(points, sample_farthest_points(points, patch_count, keypoints))
    distances = torch.cdist(centers, points)
    neighbor_indices = distances.topk(points_per_patch, largest=False, sorted=False).indices
    return Patches(
        centers=centers,
        offsets=gather_points(points, neighbor_indices) - centers[:, :, None],
        is_keypoint=functional.pad(keypoints >= 0, (0, patch_count - keypoints.shape[1])),
        distances=distances,
    )


def compute_kd_order(points: Tensor, group_count: int = 0) -> Tensor:
    """Compute the order of a balanced k-d tree, which splits the points at the median of x, y, z, x and so on.

    Every aligned run of 2^k sorted points is then one box of space. A point's index thus gives its approximate
    position, and that part of the position costs no transmit power.

    Args:
        points: Shape (batch, point_count, 3).
        group_count: Stop splitting at this number of boxes, a power of two. With 0, split down to single points.

    Returns:
        The indices that sort `points`, shape (batch, point_count).
    """
    batch_size, point_count, _ = points.shape
    tree_depth = (group_count or point_count).bit_length() - 1
    order = torch.arange(point_count, device=points.device).expand(batch_size, -1)
    for depth in range(tree_depth):
        sort_keys = points[..., depth % 3].gather(1, order).reshape(batch_size, 2**depth, -1)
        order = order.reshape(sort_keys.shape).gather(2, sort_keys.argsort(dim=2, stable=True)).flatten(1)
    return order
