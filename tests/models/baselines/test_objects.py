"""The source coders of the digital baseline for small objects."""

import numpy as np
import pytest

from gensec_models.baselines.objects.octree import decode_octree, iterate_octree_candidates
from gensec_models.baselines.objects.source_coders import decode_message, find_best_message
from gensec_models.clouds.metrics import compare
from gensec_models.clouds.pose import Pose
from gensec_models.clouds.sources import load_source
from support import CHAIR_PATH


@pytest.fixture(scope="module")
def points():
    """The chair, centered and scaled as a codec gets it."""
    chair_points = load_source(CHAIR_PATH).points
    return Pose.of(chair_points).normalise(chair_points)


def measure_chamfer_distance(points, source_coder, bit_count):
    """Encode within `bit_count` bits, decode, and return the distortion."""
    message = find_best_message(source_coder, points.tobytes(), bit_count)
    assert message < 2**bit_count
    return compare(points, decode_message(source_coder, message, bit_count), emd=False).cd


@pytest.mark.parametrize("is_entropy_coded", [False, True])
@pytest.mark.parametrize("bit_count", [16, 100, 1000])
def test_octree_decodes_from_a_message_within_the_bit_budget(points, bit_count, is_entropy_coded):
    candidates = list(iterate_octree_candidates(points, bit_count, is_entropy_coded))
    assert candidates
    for message, expected_points in candidates:
        assert message < 2**bit_count
        np.testing.assert_array_equal(decode_octree(message, bit_count, is_entropy_coded), expected_points)


@pytest.mark.parametrize("source_coder", ["octree-entropy", "draco"])
def test_more_bits_reduce_the_distortion(points, source_coder):
    assert measure_chamfer_distance(points, source_coder, 2048) < measure_chamfer_distance(points, source_coder, 512)


def test_entropy_coded_octree_beats_plain_octree_and_draco_at_512_bits(points):
    entropy_coded_cd = measure_chamfer_distance(points, "octree-entropy", 512)
    plain_cd = measure_chamfer_distance(points, "octree", 512)
    draco_cd = measure_chamfer_distance(points, "draco", 512)
    assert entropy_coded_cd < plain_cd < draco_cd


def test_draco_has_no_message_within_128_bits(points):
    assert find_best_message("draco", points.tobytes(), 128) is None
