"""The nearest-neighbor search."""

import torch

from gensec_models.nn.distances import find_nearest_indices


def test_nearest_indices_match_full_distance_matrix():
    queries, points = torch.randn(2, 2, 333, 3, generator=torch.Generator().manual_seed(0))
    expected_indices = torch.cdist(queries.double(), points.double()).argmin(2)
    assert torch.equal(find_nearest_indices(queries, points), expected_indices)
