import numpy as np
import pytest

from gensec_models.clouds.scan import as_scan
from gensec_models.clouds.viewing import guess_up_axis
from support import make_bumpy_sphere

BALL = make_bumpy_sphere(30, 2000)


@pytest.mark.parametrize(
    ("points", "expected_axis"),
    [
        pytest.param(BALL * [1, 3, 1], "y", id="tall object"),
        pytest.param(BALL * [9, 9, 1], "z", id="terrain"),
        pytest.param(BALL + np.array([0, 0, 200]), "-y", id="in front of a camera"),
        pytest.param(BALL - [0, 0, BALL[:, 2].min()], "z", id="resting on the ground"),
    ],
)
def test_up_axis_follows_from_shape_and_position(points, expected_axis):
    assert guess_up_axis(as_scan(points)) == expected_axis
