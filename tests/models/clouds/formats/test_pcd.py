from pathlib import Path

import numpy as np
import pytest

from cloud_support import LIDAR_POINTS, write_file
from gensec_models.clouds.files import read_points


@pytest.mark.parametrize("encoding", ["ascii", "binary"])
def test_fields_may_be_empty_or_have_special_characters(encoding):
    header = "FIELDS Scalar_field_(m) _ x y #of_returns z\nSIZE 4 1 4 4 4 4\nTYPE F U F F F F\nCOUNT 1 0 1 1 1 1\n"
    header += f"WIDTH 40\nHEIGHT 30\nDATA {encoding}\n"
    rows = np.insert(LIDAR_POINTS, [0, 2], 7, axis=1)
    body = rows.tobytes() if encoding == "binary" else "\n".join("  ".join(map(str, row)) for row in rows).encode()
    np.testing.assert_allclose(read_points(write_file("cloud.pcd", header.encode() + body)), LIDAR_POINTS, atol=1e-6)


def test_ascii_coordinates_keep_more_digits_than_their_declared_size():
    origin = np.array([512345.678, 5412345.678, 300])
    header = "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nPOINTS 3\nDATA ascii"
    np.savetxt("cloud.pcd", origin + np.eye(3) / 10, "%.4f", header=header, comments="")
    assert (read_points(Path("cloud.pcd")) - origin).sum(axis=1) == pytest.approx(0.1, abs=1e-3)
