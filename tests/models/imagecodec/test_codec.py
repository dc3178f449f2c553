from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from PIL import ExifTags
from skimage import data

from gensec_models.base.errors import InputError
from gensec_models.base.medium import SAMPLES_DIRECTORY
from gensec_models.codecs.identity import get_codec_id
from gensec_models.codecs.interface import Received
from gensec_models.codecs.link_aware import EncodeContext
from gensec_models.fec.protection import Protection
from gensec_models.imagecodec.codec import ImageCodec, count_features
from gensec_models.images.image import Image
from support import transmit_over_awgn

TEDDY_PATH = SAMPLES_DIRECTORY / "teddy-view-0.png"
"""A rendered view of 128 x 128 pixels, with a transparent background and a camera."""
EXIF_ROTATED_90 = 6


@pytest.fixture(scope="module")
def ascm():
    return ImageCodec(device="cpu")


@pytest.fixture(scope="module")
def teddy(ascm):
    return ascm.load(TEDDY_PATH)


def make_opaque_item(rgb, camera=None):
    return Image(pixels=np.dstack([rgb, np.ones(rgb.shape[:2])]), camera=camera).to_array()


def make_astronaut_item(stride):
    return make_opaque_item(data.astronaut()[::stride, ::stride] / 255)


def select_delegate(codec, item, snr_db):
    """Return the codec that `codec` delegates an opaque image to."""
    return codec.select_encoder(item, snr_db).codec


def transmit(codec, item, snr_db, rate=None):
    return transmit_over_awgn(codec.encode(item, snr_db, rate or codec.rate_for(item, snr_db)), snr_db)


def measure_psnr_db(codec, item, snr_db, rate=None):
    return codec.metrics(item, codec.decode(transmit(codec, item, snr_db, rate)))["psnr_db"]


def test_image_with_transparency_is_not_delegated(ascm, teddy):
    assert ascm.select_encoder(teddy, 0).codec is ascm


@pytest.mark.parametrize("snr_db", [0, 10])
def test_receiver_finds_the_delegate_by_its_codec_number(ascm, snr_db):
    delegate = select_delegate(ascm, make_astronaut_item(stride=4), snr_db)
    assert ascm.select_decoder(get_codec_id(delegate)) is delegate


def test_delegate_codes_an_opaque_photo_better_than_the_general_weights(ascm):
    photo = make_astronaut_item(stride=4)
    delegate = select_delegate(ascm, photo, 0)
    assert measure_psnr_db(delegate, photo, 0, 4096) > measure_psnr_db(ascm, photo, 0, 4096) + 0.8


def test_opaque_photo_at_minus_5_db_is_better_than_an_outage(ascm):
    photo = make_astronaut_item(stride=4)
    delegate = select_delegate(ascm, photo, 0)
    assert measure_psnr_db(delegate, photo, -5, 8192) > ascm.outage_metrics(photo)["psnr_db"] + 3


@pytest.mark.parametrize(("snr_db", "other_snr_db", "min_gain_db"), [(0, 10, 0.3), (10, 0, 0)])
def test_delegate_is_the_better_one_for_the_snr(ascm, snr_db, other_snr_db, min_gain_db):
    photo = make_opaque_item(np.asarray(PIL.Image.fromarray(data.astronaut()).reduce(2)) / 255)
    selected_psnr_db = measure_psnr_db(select_delegate(ascm, photo, snr_db), photo, snr_db, 16_384)
    other_psnr_db = measure_psnr_db(select_delegate(ascm, photo, other_snr_db), photo, snr_db, 16_384)
    assert selected_psnr_db > other_psnr_db + min_gain_db


def test_psnr_rises_with_snr_to_above_30_db(ascm, teddy):
    high_snr_psnr_db = measure_psnr_db(ascm, teddy, 15)
    assert high_snr_psnr_db > measure_psnr_db(ascm, teddy, 0) + 1
    assert high_snr_psnr_db > 30


def test_psnr_rises_with_rate(ascm, teddy):
    assert measure_psnr_db(ascm, teddy, 15, 8192) > measure_psnr_db(ascm, teddy, 15, 2048) + 1


@pytest.fixture
def noise_item(teddy, rng):
    """Return an opaque image with a camera, whose sides are not multiples of the block size."""
    camera = Image.from_array(teddy).camera.with_size((150, 70))
    return make_opaque_item(rng.random((70, 150, 3)), camera)


def test_automatic_rate_sends_about_a_fifth_of_the_features(ascm, noise_item):
    encoded = ascm.encode(noise_item, 10, ascm.rate_for(noise_item, 10))
    protection_byte, manifest_byte_count = encoded.side_info
    manifest_symbol_count = Protection.from_byte(protection_byte).cost(manifest_byte_count)
    feature_symbol_count = np.count_nonzero(encoded.symbols) - manifest_symbol_count
    assert 0.15 < feature_symbol_count / count_features(Image.from_array(noise_item).pixels) <= 0.2


def test_camera_is_transmitted_and_saved_with_the_image(ascm, noise_item):
    ascm.save(ascm.decode(transmit(ascm, noise_item, 10)), Path("received.png"))
    actual_camera = Image.from_array(ascm.load(Path("received.png"))).camera
    expected_camera = Image.from_array(noise_item).camera
    points = np.eye(3) / 3
    assert actual_camera.project(points)[0] == pytest.approx(expected_camera.project(points)[0], abs=0.05)


@pytest.fixture(scope="module")
def intact(ascm, teddy):
    return transmit(ascm, teddy, 15)


def test_intact_frame_is_decoded(ascm, intact):
    assert ascm.decode(intact) is not None


def test_frame_without_header_is_not_decoded(ascm, intact):
    assert ascm.decode(Received(intact.symbols, intact.reliability, None)) is None


def test_frame_with_corrupt_manifest_is_not_decoded(ascm, intact):
    assert ascm.decode(Received(np.roll(intact.symbols, 101), intact.reliability, intact.side_info)) is None


def test_frame_with_lost_burst_is_not_decoded(ascm, intact):
    is_received = np.arange(len(intact.symbols)) < 2000
    truncated = Received(intact.symbols * is_received, intact.reliability * is_received, intact.side_info)
    assert ascm.decode(truncated) is None


def test_too_small_rate_is_rejected_with_the_image_size(ascm, teddy):
    with pytest.raises(InputError, match="rate=1024 is too small for this 128 x 128 image"):
        ascm.encode(teddy, -3, 1024)


@pytest.mark.parametrize("mask", [True, False])
def test_automatic_rate_leaves_room_for_stronger_manifest_fec_in_fading(teddy, mask):
    codec = ImageCodec(device="cpu", mask=mask)
    rate = codec.rate_for(teddy, 10)

    def get_protection_byte(fade_margin_db):
        """A lower value means a stronger code."""
        return codec.encode_payload(teddy, EncodeContext(10, rate, fade_margin_db)).side_info[0]

    assert get_protection_byte(0) > max(get_protection_byte(fade_margin_db) for fade_margin_db in (6, 12, 20))


@pytest.fixture
def gray_values():
    return np.arange(24 * 32).reshape(24, 32) % 256


def assert_loads_like_8_bit_file(codec, path, gray_values):
    PIL.Image.fromarray(gray_values.astype(np.uint8)).save("8-bit.png")
    expected = Image.from_array(codec.load(Path("8-bit.png"))).pixels
    assert Image.from_array(codec.load(path)).pixels == pytest.approx(expected, abs=0.005)


def test_16_bit_file_is_loaded_like_its_8_bit_version(ascm, gray_values):
    PIL.Image.fromarray((257 * gray_values).astype(np.uint16)).save("16-bit.png")
    assert_loads_like_8_bit_file(ascm, Path("16-bit.png"), gray_values)


def test_exif_orientation_is_applied_on_loading(ascm, gray_values):
    exif = PIL.Image.Exif()
    exif[ExifTags.Base.Orientation] = EXIF_ROTATED_90
    PIL.Image.fromarray(np.rot90(gray_values).astype(np.uint8)).save("rotated.png", exif=exif)
    assert_loads_like_8_bit_file(ascm, Path("rotated.png"), gray_values)


def test_truncated_file_is_rejected(ascm):
    Path("truncated.png").write_bytes(TEDDY_PATH.read_bytes()[:500])
    with pytest.raises(InputError, match=r"truncated\.png: cannot be read"):
        ascm.load(Path("truncated.png"))


def test_low_snr_weights_do_not_degrade_above_their_training_snr():
    codec = ImageCodec("ascm-weak")
    photo = make_astronaut_item(stride=8)
    encoded = codec.encode(photo, 2, 4096)
    psnrs_db = []
    for reliability in (0.9, 0.99, 0.999999):
        received = Received(reliability * encoded.symbols, np.full(4096, reliability), encoded.side_info)
        psnrs_db.append(codec.metrics(photo, codec.decode(received))["psnr_db"])
    assert psnrs_db[0] < psnrs_db[1] < psnrs_db[2] + 0.01
