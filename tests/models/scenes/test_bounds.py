from dataclasses import replace

import numpy as np
import pytest

from gensec_models.base.errors import InputError
from gensec_models.images.view import View
from gensec_models.scenes.bounds import estimate_region
from support import make_camera_ring


def test_photos_from_a_single_position_are_rejected():
    cameras = [replace(camera, position=np.zeros(3)) for camera in make_camera_ring(6)]
    views = [View(name="", pixels=np.ones((32, 32, 4)), camera=camera) for camera in cameras]
    with pytest.raises(InputError, match="all 6 photos have the same camera position"):
        estimate_region(views)
