"""Selects subsets of a cloud's points: farthest-point, random and stratified sampling, and cropping."""

import fpsample
import numpy as np

from gensec_models.base.arrays import FloatArray, Item
from gensec_models.base.limits import OBJECT_POINT_COUNT
from gensec_models.clouds.nearest import build_kd_tree, query_nearest_distances

MAX_CANDIDATE_COUNT = 100_000
"""A larger cloud is reduced to this many random points before farthest-point sampling, if that leaves enough."""
MIN_CANDIDATES_PER_SAMPLE = 8
"""The number of candidates per requested sample that counts as enough."""

_MIN_BUCKET_SAMPLE_COUNT = 8192
"""From this many samples on, the bucket-based algorithm is used. The plain one takes samples x candidates steps."""
_BUCKET_TREE_HEIGHT = 9
"""The height of the k-d tree whose leaves are the buckets."""
_SURFACE_POINT_COUNT = 8192
"""The maximum number of points that an encoder sees: the farthest-point samples and the additional points."""
_MAX_COVERAGE_RADIUS_RATIO = 1.5
"""An additional point must be within this multiple of the coverage radius of a farthest-point sample."""
_GOLDEN_RATIO_CONJUGATE = 0.6180339887498949
"""The fractional parts of its multiples are a low-discrepancy sequence without a period."""


def remove_duplicates(points: FloatArray) -> FloatArray:
    """Return the first occurrence of each distinct row of `points` (point_count, 3), in the original order."""
    _, first_indices = np.unique(points, axis=0, return_index=True)
    distinct_points: FloatArray = points[np.sort(first_indices)]
    return distinct_points


def subsample_randomly(points: FloatArray, max_count: int) -> FloatArray:
    """Return `max_count` random rows of `points`, chosen with a fixed seed, or all rows if there are no more."""
    if len(points) <= max_count:
        return points
    sample: FloatArray = points[np.random.default_rng(0).choice(len(points), max_count, replace=False)]
    return sample


def subsample_evenly(cloud: Item, max_count: int) -> Item:
    """Return at most `max_count` points of a scan or a plain array, spread evenly over its rows and in their order.

    One point is taken from each of `max_count` equal intervals. Its offset in the interval varies aperiodically,
    because a fixed stride could alias with a scanner's line length.
    """
    if len(cloud) <= max_count:
        return cloud
    interval_indices = np.arange(max_count)
    phases = interval_indices * _GOLDEN_RATIO_CONJUGATE
    positions = interval_indices + phases - np.floor(phases)
    interval_length = len(cloud) / max_count
    sample: Item = cloud[(positions * interval_length).astype(int)]
    return sample


def sample_farthest_points(points: FloatArray, sample_count: int) -> FloatArray:
    """Select evenly spread points by farthest-point sampling. The result is deterministic.

    Args:
        points: Finite coordinates, shape (point_count, 3).
        sample_count: The number of points to return.

    Returns:
        Shape (sample_count, 3), in the order of selection. If there are not more distinct points than `sample_count`,
        they are repeated cyclically in their original order.
    """
    candidate_count = max(MAX_CANDIDATE_COUNT, MIN_CANDIDATES_PER_SAMPLE * sample_count)
    candidates = remove_duplicates(subsample_randomly(points, candidate_count))
    if len(candidates) <= sample_count:
        return np.resize(candidates, (sample_count, 3))
    # fpsample computes in float32, which cannot resolve coordinates far from the origin.
    local_points = ((candidates - candidates[0]) / np.ptp(candidates, axis=0).max()).astype(np.float32)
    if sample_count >= _MIN_BUCKET_SAMPLE_COUNT:
        indices = fpsample.bucket_fps_kdline_sampling(local_points, sample_count, h=_BUCKET_TREE_HEIGHT, start_idx=0)
    else:
        indices = fpsample.fps_sampling(local_points, sample_count, start_idx=0)
    samples: FloatArray = candidates[indices]
    return samples


def sample_additional_points(samples: FloatArray, original: FloatArray) -> FloatArray | None:
    """Select random points of a cloud that its farthest-point samples do not include, and that are not outliers.

    The coverage radius is the distance from the last sample to the earlier ones. No candidate of the farthest-point
    sampling is farther than that from the samples, so a point that is much farther must be an outlier.

    Args:
        samples: Farthest-point samples in the order of selection, shape (sample_count, 3).
        original: The cloud that they were selected from, with its outliers, shape (point_count, 3).

    Returns:
        Shape (7,168 or fewer, 3), or None if no point qualifies.
    """
    candidate_count = min(len(original), _SURFACE_POINT_COUNT)
    candidates = original[np.random.default_rng(0).choice(len(original), candidate_count, replace=False)]
    sample_distances = query_nearest_distances(build_kd_tree(samples), candidates)
    coverage_radius = np.linalg.norm(samples[:-1] - samples[-1], axis=1).min()
    is_usable = (sample_distances > 0) & (sample_distances <= _MAX_COVERAGE_RADIUS_RATIO * coverage_radius)
    additional_points: FloatArray = candidates[is_usable][: _SURFACE_POINT_COUNT - OBJECT_POINT_COUNT]
    return additional_points if len(additional_points) else None


def crop_with_random_plane(
    cloud: FloatArray, kept_count: int, rng: np.random.Generator, max_count: int = OBJECT_POINT_COUNT
) -> FloatArray:
    """Cut a cloud with a randomly oriented plane, and return points from one side.

    Args:
        cloud: Shape (point_count, 3), in farthest-point order.
        kept_count: The plane is positioned so that this many points are on the kept side.
        rng: Draws the plane's normal.
        max_count: Only the first `max_count` kept points are returned. The cloud's order makes them evenly spread.

    Returns:
        Shape (min(kept_count, max_count), 3), in the order of `cloud`.
    """
    plane_normal = rng.normal(size=3)
    kept_indices = np.argsort(cloud @ plane_normal)[:kept_count]
    kept_points: FloatArray = cloud[np.sort(kept_indices)[:max_count]]
    return kept_points
