"""Disks and plane fits, on anchors that lie in one oblique plane."""

import numpy as np
import pytest
import torch

from gensec_models.pointcodec.local_geometry import assign_anchors, find_neighborhoods, sample_disk_offsets
from gensec_models.pointcodec.surface.point_features import LENGTH_SCALE, TO_PLANE_FEATURES, compute_point_features

POINT_COUNT = 5000


@pytest.fixture(scope="module")
def anchors(oblique_rotation):
    x, y = np.meshgrid(np.linspace(-1, 1, 32), np.linspace(-1, 1, 32))
    grid = np.stack([x, y, np.zeros_like(x)], -1).reshape(-1, 3)
    return torch.tensor(grid @ oblique_rotation).float()[None]


@pytest.fixture(scope="module")
def normal(oblique_rotation):
    return torch.tensor(oblique_rotation[2]).float()


@pytest.fixture(scope="module")
def disk_offsets(anchors):
    return sample_disk_offsets(anchors, find_neighborhoods(anchors), POINT_COUNT, torch.Generator().manual_seed(0))


@pytest.mark.slow
def test_disks_lie_in_tangent_plane(disk_offsets, normal):
    assert (disk_offsets @ normal).abs().max() < 1e-4 < disk_offsets.norm(dim=2).mean()


@pytest.mark.slow
def test_feature_of_displaced_point_leads_back_to_plane(anchors, normal, disk_offsets):
    displacement = 0.02 * normal
    neighborhoods = find_neighborhoods(anchors)
    anchor_indices = assign_anchors(POINT_COUNT, 1024)
    points = anchors[:, anchor_indices] + disk_offsets + displacement
    features = compute_point_features(points, anchors, neighborhoods)
    radii = torch.tensor(neighborhoods.radii[0, anchor_indices, None])
    to_plane = features[0, :, TO_PLANE_FEATURES] * radii / LENGTH_SCALE
    torch.testing.assert_close(to_plane, -displacement.expand(POINT_COUNT, 3), atol=4e-3, rtol=0)
