from itertools import permutations

import numpy as np
import pytest
import torch

from gensec_models.clouds.metrics import compare, normalize_to_unit_ball
from gensec_models.nn.distances import compute_chamfer_distance

RNG = np.random.default_rng(0)
SOURCE = normalize_to_unit_ball(RNG.normal(size=(6, 3)))
DECODED = RNG.normal(size=(6, 3))
DISTANCE_MATRIX = np.linalg.norm(SOURCE[:, None] - DECODED, axis=2)
OCTAHEDRON = np.vstack([np.eye(3), -np.eye(3)])


@pytest.fixture(scope="module")
def metrics():
    """The metrics of both clouds after a common scaling and translation, which must have no effect."""
    return compare(7 * SOURCE + 1e6, 7 * DECODED + 1e6)


def test_chamfer_distance_matches_brute_force(metrics):
    expected = np.mean(DISTANCE_MATRIX.min(axis=1) ** 2) + np.mean(DISTANCE_MATRIX.min(axis=0) ** 2)
    assert metrics.cd == pytest.approx(expected)


def test_hausdorff_distance_matches_brute_force(metrics):
    assert metrics.hd == pytest.approx(max(*DISTANCE_MATRIX.min(axis=1), *DISTANCE_MATRIX.min(axis=0)))


def test_earth_movers_distance_matches_brute_force(metrics):
    expected = min(DISTANCE_MATRIX[range(6), matching].mean() for matching in permutations(range(6)))
    assert metrics.emd == pytest.approx(expected)


def test_chamfer_distance_equals_the_training_loss(metrics):
    losses = compute_chamfer_distance(torch.tensor(SOURCE)[None], torch.tensor(DECODED)[None])
    assert losses[0].item() == pytest.approx(metrics.cd)


def test_translation_by_a_hundredth_gives_the_closed_form_metrics():
    metrics = compare(OCTAHEDRON, OCTAHEDRON + np.array([0.01, 0, 0]))
    assert (metrics.cd, metrics.mse, metrics.d1_psnr_db, metrics.f_score) == pytest.approx((2e-4, 1e-4, 40, 1))


def test_f_score_is_zero_beyond_its_threshold():
    assert compare(OCTAHEDRON, OCTAHEDRON + np.array([0.1, 0, 0])).f_score == 0


def test_clouds_with_different_point_counts_are_rejected():
    with pytest.raises(ValueError, match="same point count"):
        compare(SOURCE[:3], SOURCE)
