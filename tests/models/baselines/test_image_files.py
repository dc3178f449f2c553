"""JPEG, WebP and AVIF as baselines, and the MS-SSIM that they are compared by."""

import numpy as np
import pytest
import skimage.data
from PIL import features

from gensec_models.base.medium import SAMPLES_DIRECTORY
from gensec_models.codecs.interface import DoesNotFit
from gensec_models.images.image import Image
from gensec_models.images.metrics import compute_ms_ssim
from gensec_models.images.modality import Pictures
from gensec_tools.codec_names import open_codec

NEEDS_AVIF = pytest.mark.skipif(not features.check("avif"), reason="this build of Pillow has no AVIF")


@pytest.fixture(scope="module", params=["jpeg", "webp", pytest.param("avif", marks=[NEEDS_AVIF, pytest.mark.slow])])
def file_codec(request):
    return open_codec(f"digital,source={request.param}")


@pytest.fixture(scope="module")
def teddy():
    """An image with alpha and a camera."""
    return Pictures().load(SAMPLES_DIRECTORY / "teddy-view-0.png")


def test_psnr_rises_with_the_rate(file_codec, teddy, transmit_item):
    low_rate_psnr_db = file_codec.metrics(teddy, transmit_item(file_codec, teddy, rate=1500))["psnr_db"]
    high_rate_psnr_db = file_codec.metrics(teddy, transmit_item(file_codec, teddy, rate=6000))["psnr_db"]
    assert 20 < low_rate_psnr_db < high_rate_psnr_db - 3


def test_camera_is_preserved(file_codec, teddy, transmit_item):
    decoded = Image.from_array(transmit_item(file_codec, teddy, rate=1500))
    np.testing.assert_allclose(decoded.camera.position, Image.from_array(teddy).camera.position, atol=1e-5)


def test_only_jpeg_makes_the_background_opaque(file_codec, teddy, transmit_item):
    corner_alpha = Image.from_array(transmit_item(file_codec, teddy, rate=6000)).pixels[0, 0, 3]
    assert (corner_alpha == 1) == (file_codec.name == "jpeg")


def test_truncated_file_is_a_failed_frame(file_codec, teddy):
    assert file_codec.decompress(file_codec.compress(teddy, 300)[:50]) is None


def test_rate_that_is_too_small_raises_does_not_fit(file_codec, teddy):
    with pytest.raises(DoesNotFit, match="needs more bytes; raise --rate"):
        file_codec.encode(teddy, snr_db=10, rate=200)


@pytest.fixture(scope="module")
def clean_and_noisy_pixels():
    clean = skimage.data.astronaut()[:256, :256] / 255
    noisy = 0.9 * (clean + np.random.default_rng(0).normal(0, 0.1, clean.shape)).clip(0, 1)
    return [np.dstack([rgb, np.ones((256, 256))]).astype(np.float32) for rgb in (clean, noisy)]


def test_ms_ssim_equals_that_of_pytorch_msssim_1_0(clean_and_noisy_pixels):
    assert compute_ms_ssim(*clean_and_noisy_pixels) == pytest.approx(0.8259, abs=1e-4)


def test_ms_ssim_is_undefined_for_160_rows(clean_and_noisy_pixels):
    clean, noisy = clean_and_noisy_pixels
    assert compute_ms_ssim(clean[:160], noisy[:160]) is None
