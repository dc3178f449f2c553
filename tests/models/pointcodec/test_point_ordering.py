"""The order in which the point codec selects group centers and arranges points."""

import numpy as np
import pytest
import torch

from gensec_models.nn.distances import gather_points
from gensec_models.pointcodec.grouping import compute_kd_order, sample_farthest_points

CLOUD = np.random.default_rng(0).normal(size=(50, 3))


@pytest.fixture(scope="module")
def center_indices():
    keypoint_indices = torch.tensor([[7, 3, -1]])
    return sample_farthest_points(torch.tensor(CLOUD)[None], 10, keypoint_indices)[0].tolist()


def test_keypoints_are_selected_first(center_indices):
    assert center_indices[:2] == [7, 3]


def test_each_later_center_is_the_farthest_point(center_indices):
    for selected_count in range(2, 10):
        distances = np.linalg.norm(CLOUD[:, None] - CLOUD[center_indices[:selected_count]], axis=2).min(axis=1)
        assert center_indices[selected_count] == distances.argmax()


def test_points_are_ordered_by_median_splits_along_alternating_axes(rng):
    points = torch.tensor(rng.normal(size=(1, 64, 3)))
    ordered_points = gather_points(points, compute_kd_order(points))[0]
    for depth in range(6):
        halves = ordered_points[:, depth % 3].reshape(2**depth, 2, -1)
        assert (halves[:, 0].amax(1) < halves[:, 1].amin(1)).all()
