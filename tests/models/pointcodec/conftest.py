"""Fixtures for the tests of the point codec."""

import pytest
from scipy.spatial.transform import Rotation

from gensec_models.clouds.pose import Pose
from gensec_models.clouds.sources import load_source
from gensec_models.pointcodec.codec import PointCodec
from support import CHAIR_PATH


@pytest.fixture(scope="session")
def normalized_chair():
    """The bundled chair's 1,024 points, centered and of RMS radius 1."""
    points = load_source(CHAIR_PATH).points
    return Pose.of(points).normalise(points)


@pytest.fixture(scope="session")
def pooled_codec():
    return PointCodec("pooled", "cpu")


@pytest.fixture(scope="session")
def oblique_rotation():
    """A rotation matrix that leaves no axis near a coordinate axis."""
    return Rotation.from_rotvec((0.9, 0.5, -0.3)).as_matrix()
