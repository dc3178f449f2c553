import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gensec_models.clouds.metrics import normalize_to_unit_ball
from gensec_models.clouds.pose import Pose

CLOUD = np.random.default_rng(0).normal(size=(50, 3))
LOG10_SCALES = st.floats(-8, 8)
CENTERS = st.tuples(*[st.floats(-1e7, 1e7)] * 3)


@given(log10_scale=LOG10_SCALES, center=CENTERS)
def test_normalized_cloud_is_centered_with_unit_rms_radius(log10_scale, center):
    points = (CLOUD + center) * 10**log10_scale
    normalized_points = Pose.of(points).normalise(points)
    assert np.abs(normalized_points.mean(axis=0)).max() < 0.008
    assert normalized_points.var(axis=0).sum() == pytest.approx(1, abs=0.025)


@given(log10_scale=LOG10_SCALES, center=CENTERS)
def test_serialized_pose_restores_the_cloud(log10_scale, center):
    points = (CLOUD + center) * 10**log10_scale
    pose = Pose.of(points)
    restored_points = Pose.from_bytes(pose.to_bytes()).restore(pose.normalise(points))
    assert np.abs(restored_points - points).max() < 1e-5 * 10**log10_scale


def test_pose_near_the_origin_takes_at_most_three_bytes():
    assert len(Pose.of(normalize_to_unit_ball(CLOUD) + 0.02).to_bytes()) <= 3
