from pathlib import Path

import numpy as np
import pytest

from cloud_support import LIDAR_POINTS
from gensec_models.base.errors import InputError
from gensec_models.clouds.files import read_points


@pytest.mark.parametrize("columns", ["x,y", "x,x,y,z", "x,y,z,lon,lat", "x,y,z,w", "x:text,y,z", "x:O,y,z"])
def test_invalid_columns_option_is_rejected(columns):
    np.save("cloud.npy", LIDAR_POINTS)
    with pytest.raises(InputError, match=f"^--columns {columns}"):
        read_points(Path("cloud.npy"), columns=columns)


@pytest.mark.parametrize("name", ["cloud.npy", "cloud.xyz"])
def test_columns_option_with_more_columns_than_the_file_is_rejected(name):
    np.save("cloud.npy", LIDAR_POINTS)
    np.savetxt("cloud.xyz", LIDAR_POINTS)
    with pytest.raises(InputError, match=f"^{name}: has 3 columns, but --columns refers to column 4"):
        read_points(Path(name), columns="_,x,y,z")
