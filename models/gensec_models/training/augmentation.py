"""Draws randomly augmented batches of point clouds for the point and surface models."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from gensec_models.base.arrays import FloatArray, IntArray
from gensec_models.base.limits import OBJECT_POINT_COUNT
from gensec_models.clouds.dataset import DatasetSplit, find_keypoint_indices
from gensec_models.clouds.sampling import crop_with_random_plane
from gensec_models.pointcodec.recipe import Augmentation

_GEOMETRIC_KEYPOINT_COUNT = 12
# Standard deviation of the logarithm of each axis's scale factor.
_LOG_SCALE_STD = 0.12
# Most objects stand upright, so a mirrored object keeps the sign of its vertical axis with this probability.
_VERTICAL_AXIS = 1
_KEEP_UPRIGHT_PROBABILITY = 0.8
# The axis orders of a mirrored object, which keep the vertical axis in the middle.
_UPRIGHT_AXIS_ORDERS = ([0, 1, 2], [2, 1, 0])
# A stretch is piecewise linear along each axis. These are its knots, and the deviation of its log slopes.
_STRETCH_KNOT_COUNT = 7
_STRETCH_LOG_SLOPE_STD = 0.2
# Standard deviations of the noise on the points, in unit-ball radii. The minimum hides the grid of 8-bit coordinates.
_MIN_JITTER_STD = 0.001
_NOISY_JITTER_STD_RANGE = (0.003, 0.02)


class CloudBatch(NamedTuple):
    """A batch of training clouds, normalized so that each input's first 1,024 points have mean 0 and RMS radius 1.

    Attributes:
        points: The encoder's input, possibly cropped and noisy, shape (batch, 1024 or more, 3).
        complete_points: The same objects without cropping or noise, shape (batch, 1024, 3).
        keypoint_indices: Indices into `points`, padded with -1, shape (batch, 32).
    """

    points: Tensor
    complete_points: Tensor
    keypoint_indices: Tensor


def normalize_to_unit_rms(points: Tensor, reference: Tensor | None = None) -> Tensor:
    """Apply to `points` the shift and scale that give `reference` mean 0 and RMS radius 1.

    Args:
        points: Shape (batch, points, 3).
        reference: Shape (batch, any count, 3). The default is `points`.
    """
    if reference is None:
        reference = points
    inverse_rms_radius = reference.var(dim=1, correction=0).sum(dim=1).rsqrt()
    return (points - reference.mean(dim=1, keepdim=True)) * inverse_rms_radius[:, None, None]


def draw_patch_mask(cloud_count: int, patch_count: int, masked_fraction: float, generator: torch.Generator) -> Tensor:
    """Draw a boolean mask (cloud_count, patch_count) that is true for `masked_fraction` of each cloud's patches."""
    ranks = torch.rand(cloud_count, patch_count, generator=generator, device=generator.device).argsort(dim=1)
    return ranks < int(masked_fraction * patch_count)


def draw_rotation_matrix(rng: np.random.Generator) -> FloatArray:
    """Draw a 3 x 3 rotation matrix uniformly from all rotations."""
    matrix: FloatArray = Rotation.from_quat(rng.normal(size=4)).as_matrix()
    return matrix


def draw_geometric_keypoints(cloud: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Return the extreme points (12, 3) of a cloud (points, 3) in random directions, as substitutes for keypoints."""
    directions = rng.normal(size=(_GEOMETRIC_KEYPOINT_COUNT, 3))
    extreme_points: FloatArray = cloud[(directions @ cloud.T).argmax(axis=1)]
    return extreme_points


def _draw_linear_transform(augmentation: Augmentation, rng: np.random.Generator) -> FloatArray:
    """Draw a 3 x 3 matrix that scales each axis, and may permute axes, mirror and rotate. It multiplies row vectors."""
    matrix: FloatArray = np.diag(np.exp(rng.normal(0, _LOG_SCALE_STD, 3)))
    swaps_axes = rng.random() < augmentation.axis_swap
    if swaps_axes or rng.random() < augmentation.mirror:
        axis_order = rng.permutation(3) if swaps_axes else np.array(_UPRIGHT_AXIS_ORDERS[rng.integers(2)])
        signs = rng.choice([-1, 1], 3)
        if axis_order[_VERTICAL_AXIS] == _VERTICAL_AXIS and rng.random() < _KEEP_UPRIGHT_PROBABILITY:
            signs[_VERTICAL_AXIS] = 1
        matrix = matrix[:, axis_order] * signs
    if rng.random() < augmentation.free_rotation:
        matrix = matrix @ draw_rotation_matrix(rng)
    return matrix


def _stretch_clouds(clouds: list[FloatArray], rng: np.random.Generator) -> list[FloatArray]:
    """Apply one random, monotonic, piecewise-linear map per axis to all of the clouds."""
    extent = max(np.abs(cloud).max() for cloud in clouds)
    knots = np.linspace(-1, 1, _STRETCH_KNOT_COUNT) * extent
    slopes = np.exp(rng.normal(0, _STRETCH_LOG_SLOPE_STD, (3, _STRETCH_KNOT_COUNT)))
    mapped_knots = np.cumsum(slopes, axis=1) * (knots[1] - knots[0])
    return [
        np.stack([np.interp(cloud[:, axis], knots, mapped_knots[axis]) for axis in range(3)], axis=1)
        for cloud in clouds
    ]


def _draw_input_points(
    cloud: FloatArray, point_count: int, augmentation: Augmentation, rng: np.random.Generator
) -> FloatArray:
    """Select `point_count` points, possibly from one side of a random plane only. Too few points are repeated."""
    if len(cloud) > OBJECT_POINT_COUNT and rng.random() < augmentation.partial:
        min_visible_count = max(OBJECT_POINT_COUNT, len(cloud) // 2)
        visible_count = int(rng.integers(min_visible_count, len(cloud)))
        points = crop_with_random_plane(cloud, visible_count, rng, point_count)
    else:
        points = cloud[:point_count]
    return np.resize(points, (point_count, 3))


def _draw_example(
    split: DatasetSplit, point_count: int, augmentation: Augmentation, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray, IntArray]:
    """Draw one cloud and augment it. Return the fields of `CloudBatch`, before normalization."""
    cloud_index = rng.integers(len(split.clouds))
    cloud = split.clouds[cloud_index]
    points = _draw_input_points(cloud, point_count, augmentation, rng)
    complete_points = cloud[:OBJECT_POINT_COUNT]

    keypoints: FloatArray = np.zeros((0, 3))
    if rng.random() < augmentation.keypoints:
        keypoints = draw_geometric_keypoints(points, rng) if split.keypoints is None else split.keypoints[cloud_index]
    indices = find_keypoint_indices(points[:OBJECT_POINT_COUNT], keypoints)

    matrix = _draw_linear_transform(augmentation, rng)
    if rng.random() < augmentation.stretched:
        points, complete_points = _stretch_clouds([points, complete_points], rng)
    jitter_std = _MIN_JITTER_STD
    if rng.random() < augmentation.noisy:
        jitter_std = rng.uniform(*_NOISY_JITTER_STD_RANGE)
    noisy_points = points @ matrix + rng.normal(0, jitter_std, points.shape)
    return noisy_points, complete_points @ matrix, indices


def draw_cloud_batch(
    split: DatasetSplit,
    cloud_count: int,
    augmentation: Augmentation,
    rng: np.random.Generator,
    point_count: int = OBJECT_POINT_COUNT,
) -> CloudBatch:
    """Draw `cloud_count` clouds from `split` with replacement, and augment and normalize each.

    Args:
        split: The clouds to draw from.
        cloud_count: Batch size.
        augmentation: Probability of each augmentation.
        rng: Source of randomness.
        point_count: Number of input points per cloud, at least 1,024.
    """
    examples = [_draw_example(split, point_count, augmentation, rng) for _ in range(cloud_count)]
    points, complete_points, indices = (torch.from_numpy(np.stack(field)) for field in zip(*examples, strict=True))
    reference = points[:, :OBJECT_POINT_COUNT].float()
    return CloudBatch(
        points=normalize_to_unit_rms(points.float(), reference),
        complete_points=normalize_to_unit_rms(complete_points.float(), reference),
        keypoint_indices=indices,
    )
