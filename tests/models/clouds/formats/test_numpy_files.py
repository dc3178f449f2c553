from pathlib import Path

import numpy as np
import pytest

from gensec_models.base.errors import InputError
from gensec_models.clouds.files import read_points


def test_depth_image_is_rejected(rng):
    np.save("depth.npy", rng.random((48, 64)))
    with pytest.raises(InputError, match="depth image"):
        read_points(Path("depth.npy"))


def test_pickled_array_is_rejected():
    np.save("pickle.npy", np.array([{"a": 1}], object))
    with pytest.raises(InputError, match=r"pickle\.npy"):
        read_points(Path("pickle.npy"))
