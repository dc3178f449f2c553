"""The features of the commands work with every codec: the baselines, the image codec, and a user's codec."""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

from gensec.runs.records import read_report
from gensec_models.clouds.files import read_points
from gensec_models.clouds.metrics import compute_distance_metrics
from support import CHAIR_PATH, HORSE_PATH, get_frame_field, run_cli

pytestmark = pytest.mark.slow

OUTPUT_DIRECTORY = Path("out")
TEDDY_IMAGE_PATH = CHAIR_PATH.with_name("teddy-view-0.png")
USER_CODEC_SOURCE = """
import numpy as np
from gensec_models.codecs.cloud import CloudCodec
from gensec_models.codecs.interface import Encoded

class Raw(CloudCodec):
    name = "raw"
    rates = (3072,)
    equaliser = "zero-forced"

    def __init__(self, blur=0.0):
        self.blur = blur

    def encode_shape(self, points, snr_db, rate):
        rms = np.sqrt(np.mean(points**2), dtype="f4")
        return Encoded(points.ravel() / rms, rms.tobytes())

    def decode_shape(self, received):
        points = received.symbols.reshape(-1, 3) * np.frombuffer(received.side_info, "f4")
        return np.repeat(points, 2, 0) + self.blur * np.random.default_rng(0).normal(size=(2048, 3))
"""
USER_CODEC_OPTIONS = ("--codec", "raw.py:Raw")
IMAGE_LINK_OPTIONS = ("--codec", "ascm", "--rate", 4096, "--snr", 15)


def load_sweep_means(directory, metric):
    """Return the mean of `metric` at each point of a sweep."""
    points = json.loads(Path(directory, "results.json").read_text())["points"]
    return [point["mean"][metric] for point in points]


# A user's point cloud codec


@pytest.fixture(scope="module")
def tiled_loopback_directory(tmp_path_factory):
    """Return the directory of a loopback with two tiles. The user's codec file is in its parent."""
    directory = tmp_path_factory.mktemp("loopback")
    with chdir(directory):
        Path("raw.py").write_text(USER_CODEC_SOURCE)
        run_cli("loopback", HORSE_PATH, "--codec", "raw.py:Raw,blur=0.01", "--tiles", 2, "--snr", 30, "--out", "out")
    return directory / "out"


def test_user_codec_gets_the_snr_from_feedback(tiled_loopback_directory):
    assert min(get_frame_field(tiled_loopback_directory, "snr_db_used")) > 28


def test_user_codec_gets_the_emd_metric(tiled_loopback_directory):
    first_metrics, second_metrics = get_frame_field(tiled_loopback_directory, "metrics")
    assert 0 < first_metrics["emd"] < 0.03
    assert 0 < second_metrics["emd"] < 0.03


def test_tiles_of_a_user_codec_are_merged(tiled_loopback_directory):
    merged_points = read_points(tiled_loopback_directory / "horse.ply")
    assert compute_distance_metrics(read_points(HORSE_PATH), merged_points).cd < 5e-4


def test_regression_case_detects_a_change_in_a_user_codec_from_another_directory(tiled_loopback_directory):
    codec_path = tiled_loopback_directory.parent / "raw.py"
    case_directory = Path("case").absolute()
    with chdir(codec_path.parent):
        run_cli("regress", "keep", "out", case_directory)
    run_cli("regress", "check", "case")
    codec_path.write_text(USER_CODEC_SOURCE.replace("self.blur *", "10 * self.blur *"))
    assert "CD rose" in run_cli("regress", "check", "case", expected_status=1).stdout


@pytest.fixture(scope="module")
def recording_directory(tmp_path_factory):
    """Return a directory with the runs `tx`, `rx` and `score` of the user's codec."""
    directory = tmp_path_factory.mktemp("recording")
    with chdir(directory):
        Path("raw.py").write_text(USER_CODEC_SOURCE)
        run_cli("tx", HORSE_PATH, *USER_CODEC_OPTIONS, "--tiles", 2, "--snr", 20, "--radio", "file:iq", "--out", "tx")
        run_cli("rx", *USER_CODEC_OPTIONS, "--radio", "file:iq", "--out", "rx")
        run_cli("score", "tx", "rx", *USER_CODEC_OPTIONS, "--out", "score")
    return directory


def test_tiles_of_a_user_codec_are_received_from_a_recording(recording_directory):
    scans = read_report(recording_directory / "rx").scans
    assert [(scan.tiles, scan.holes) for scan in scans] == [(2, ())]


def test_score_copies_the_received_clouds_unchanged(recording_directory):
    rx_directory = recording_directory / "rx"
    score_directory = recording_directory / "score"
    rx_contents = [(rx_directory / name).read_bytes() for name in get_frame_field(rx_directory, "output")]
    score_contents = [(score_directory / name).read_bytes() for name in get_frame_field(score_directory, "output")]
    assert score_contents == rx_contents


def test_score_gives_the_same_metrics_without_the_codec_option(recording_directory):
    run_cli("score", recording_directory / "tx", recording_directory / "rx", "--out", OUTPUT_DIRECTORY)
    assert get_frame_field(OUTPUT_DIRECTORY, "metrics") == get_frame_field(recording_directory / "score", "metrics")


def test_score_omits_the_emd_of_a_user_codec_on_request(recording_directory):
    with chdir(recording_directory):
        run_cli("score", "tx", "rx", *USER_CODEC_OPTIONS, "--no-emd", "--out", "no-emd")
    assert get_frame_field(recording_directory / "score", "metrics")[0]["emd"] is not None
    assert get_frame_field(recording_directory / "no-emd", "metrics")[0]["emd"] is None


def test_sweep_computes_the_emd_of_a_user_codec():
    Path("raw.py").write_text(USER_CODEC_SOURCE)
    options = ("--data", CHAIR_PATH, "--rate", 3072, "--snr", "10,30", "--frames", 1, "--metric", "emd")
    run_cli("sweep", *USER_CODEC_OPTIONS, *options, "--out", OUTPUT_DIRECTORY)
    low_snr_emd, high_snr_emd = load_sweep_means(OUTPUT_DIRECTORY, "emd")
    assert high_snr_emd < low_snr_emd / 3


# The image codec


def sweep_best_psnr_db(variants, output_directory):
    """Return the PSNR at two SNRs of an image codec curve that is the best of `variants`."""
    sweep = {
        "title": "best of",
        "curves": [{"codec": "ascm", "best_of": variants}],
        "data": [str(TEDDY_IMAGE_PATH)],
        "rates": [28_672],
        "snrs_db": [0, 20],
        "frames": 1,
    }
    Path("sweep.yaml").write_text(yaml.safe_dump(sweep))
    run_cli("sweep", "sweep.yaml", "--out", output_directory)
    return np.array(load_sweep_means(output_directory, "psnr_db"))


def test_best_of_selects_the_variant_with_the_highest_psnr():
    masked_psnr_db = sweep_best_psnr_db([{"mask": True}], "masked")
    unmasked_psnr_db = sweep_best_psnr_db([{"mask": False}], "unmasked")
    best_psnr_db = sweep_best_psnr_db([{"mask": True}, {"mask": False}], "best")
    assert np.abs(masked_psnr_db - unmasked_psnr_db).max() > 1
    assert best_psnr_db.tolist() == np.maximum(masked_psnr_db, unmasked_psnr_db).tolist()


def test_lost_burst_affects_only_one_image():
    options = ("--codec", "ascm", "--rate", 4096, "--repeat", 4, "--snr", "15,-40@1,15@2")
    run_cli("loopback", TEDDY_IMAGE_PATH, *options, "--out", OUTPUT_DIRECTORY)
    assert get_frame_field(OUTPUT_DIRECTORY, "status") == ["ok", "lost", "ok", "ok"]
    assert min(metrics["psnr_db"] for metrics in get_frame_field(OUTPUT_DIRECTORY, "metrics") if metrics) > 30


def test_multi_burst_image_with_failed_headers_has_one_record():
    options = ("--codec", "ascm", "--rate", 32768, "--repeat", 2, "--snr", "20,0@1")
    run_cli("loopback", TEDDY_IMAGE_PATH, *options, "--out", OUTPUT_DIRECTORY)
    assert get_frame_field(OUTPUT_DIRECTORY, "sequence") == [0, 1]
    assert get_frame_field(OUTPUT_DIRECTORY, "rate") == [32768, 32768]


@pytest.fixture
def incompressible_image_path(rng):
    path = Path("noise.png")
    Image.fromarray(rng.integers(256, size=(400, 400, 3), dtype=np.uint8)).save(path)
    return path


def test_image_that_does_not_fit_is_skipped_and_the_next_is_sent(incompressible_image_path):
    shutil.copy(TEDDY_IMAGE_PATH, "teddy.png")
    result = run_cli("tx", ".", *IMAGE_LINK_OPTIONS, "--radio", "file:iq", "--out", "tx")
    assert "400 x 400 image, which needs" in result.stdout
    run_cli("rx", "--codec", "ascm", "--radio", "file:iq", "--out", "rx")
    run_cli("score", "tx", "rx", "--codec", "ascm", "--out", "score")
    assert get_frame_field(Path("score"), "status") == ["skipped", "ok"]


def test_run_in_which_no_image_fits_is_an_input_error(incompressible_image_path):
    result = run_cli("loopback", incompressible_image_path, *IMAGE_LINK_OPTIONS, expected_status=2)
    assert "nothing was sent" in result.stderr


def test_large_image_is_sent_at_the_default_open_loop_snr():
    thumbnail = np.asarray(Image.open(TEDDY_IMAGE_PATH).convert("RGB").resize((56, 56)))
    Image.fromarray(np.tile(thumbnail, (25, 25, 1))).save("large.png")
    run_cli("tx", "large.png", "--codec", "ascm", "--radio", "file:iq", "--out", OUTPUT_DIRECTORY)
    Path("iq.sigmf-data").unlink()  # It is large, and pytest retains its temporary directories.
    assert get_frame_field(OUTPUT_DIRECTORY, "status") == ["sent"]
    assert get_frame_field(OUTPUT_DIRECTORY, "snr_db_used") == [-15]
