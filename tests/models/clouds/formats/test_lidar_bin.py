from pathlib import Path

import numpy as np
import pytest

from cloud_support import LIDAR_POINTS
from gensec_models.base.errors import InputError
from gensec_models.clouds.files import read_points


@pytest.mark.parametrize(("dtype", "extra_count"), [("f4", 0), ("f4", 2), ("f4", 3), ("f4", 5), ("f8", 0), ("f8", 1)])
def test_error_for_an_unusual_layout_suggests_the_columns_that_read_it(dtype, extra_count, rng):
    path = Path("scan.bin")
    extra_columns = rng.random((len(LIDAR_POINTS), extra_count)) * np.arange(1, extra_count + 1) ** 3
    np.hstack([LIDAR_POINTS, extra_columns]).astype(dtype).tofile(path)
    with pytest.raises(InputError, match=f"appears to have {3 + extra_count} float") as error:
        read_points(path)
    suggested_columns = str(error.value).split()[-1]
    np.testing.assert_array_equal(read_points(path, columns=suggested_columns), LIDAR_POINTS)
