from pathlib import Path

import numpy as np
import PIL.Image
import pytest

from gensec_models.images.files import read_pillow_image


@pytest.mark.parametrize(("dtype", "white_level"), [("<u2", 65535), (">u2", 65535), ("<i4", 65535), ("<f4", 1)])
def test_grayscale_of_high_bit_depth_is_rescaled_to_8_bits(dtype, white_level):
    PIL.Image.fromarray((np.array([[0.2, 0.6]]) * white_level).astype(dtype)).save("gray.tif")
    assert np.asarray(read_pillow_image(Path("gray.tif")))[0, :, 0].tolist() == [51, 153]
