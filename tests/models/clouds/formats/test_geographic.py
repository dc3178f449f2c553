from pathlib import Path

import numpy as np
import pytest

from cloud_support import LIDAR_POINTS
from gensec_models.base.errors import InputError
from gensec_models.clouds.files import read_points


@pytest.fixture
def table_in_degrees():
    path = Path("degrees.csv")
    points = LIDAR_POINTS * [1e-5, 1e-5, 1] + [-70.5, -41.7, 20]
    np.savetxt(path, points, "%.9f", ",", header="X,Y,Z", comments="")
    return path


def test_undeclared_degrees_are_rejected(table_in_degrees):
    with pytest.raises(InputError, match="--columns lon,lat,z"):
        read_points(table_in_degrees)


def test_declared_degrees_are_projected_to_meters(table_in_degrees):
    points = read_points(table_in_degrees, columns="lon,lat,z")
    assert np.ptp(points, axis=0) == pytest.approx([20, 18, 2.9], abs=0.4)
