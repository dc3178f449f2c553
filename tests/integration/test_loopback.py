"""`gensec loopback`, which sends objects through the whole link over a simulated channel."""

from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from matplotlib.image import imsave

from gensec_models.clouds.files import read_points, write_ply
from gensec_models.clouds.metrics import compare
from gensec_models.clouds.sources import load_source
from support import (
    CHAIR_PATH,
    GENSEC_COMMAND,
    HORSE_PATH,
    get_frame_field,
    load_report,
    require_reference_data,
    run_cli,
    run_process,
)

pytestmark = pytest.mark.slow

OUTPUT_DIRECTORY = Path("out")
# The Chamfer distance below which an object counts as reconstructed at the right position and scale.
MAX_CHAMFER_DISTANCE = 6e-3


class LoopbackResult(NamedTuple):
    directory: Path
    stdout: str
    stderr: str


@pytest.fixture(scope="module")
def default_run(tmp_path_factory):
    """Run `gensec loopback` without arguments, in a new interpreter."""
    working_directory = tmp_path_factory.mktemp("default")
    result = run_process(*GENSEC_COMMAND, "loopback", cwd=working_directory)
    (directory,) = (working_directory / "runs").iterdir()
    return LoopbackResult(directory=directory, stdout=result.stdout, stderr=result.stderr)


def test_default_run_delivers_the_bundled_objects(default_run):
    assert "8 ok" in default_run.stdout
    assert get_frame_field(default_run.directory, "sequence") == list(range(8))
    assert load_report(default_run.directory)["summary"]["mean"]["cd"] < 5e-3


def test_compute_device_is_printed(default_run):
    assert "Device: c" in default_run.stdout


def test_html_report_shows_each_sent_and_received_cloud(default_run):
    assert (default_run.directory / "report.html").read_text().count("<canvas") == 16


def test_html_report_needs_no_network(default_run):
    assert "http" not in (default_run.directory / "report.html").read_text()


@pytest.fixture(scope="module")
def car_scan_path():
    return require_reference_data("formats/pcl/car6.pcd")


@pytest.fixture(scope="module")
def car_directory(car_scan_path, tmp_path_factory):
    directory = tmp_path_factory.mktemp("car") / "out"
    run_cli("loopback", car_scan_path, "--snr", 10, "--rate", 512, "--out", directory, "--keep-symbols")
    return directory


def test_real_scan_is_restored_to_its_coordinates_with_the_reported_error(car_scan_path, car_directory):
    (reported_metrics,) = get_frame_field(car_directory, "metrics")
    metrics = compare(load_source(car_scan_path).points, read_points(car_directory / "car6.ply"))
    assert metrics.cd == pytest.approx(reported_metrics["cd"])
    assert metrics.cd < MAX_CHAMFER_DISTANCE


def test_keep_symbols_saves_the_symbols(car_directory):
    (file_name,) = get_frame_field(car_directory, "symbols")
    assert np.load(car_directory / file_name).shape == (512,)


def test_first_frame_is_encoded_for_the_channel_snr(car_directory):
    assert get_frame_field(car_directory, "snr_db_used") == pytest.approx([10], abs=1)


def make_unusual_clouds():
    """Return clouds with extreme coordinates or degenerate shapes, by name."""
    chair = read_points(CHAIR_PATH)
    return {
        "survey": chair + np.array([6e5, 5.6e6, 90]),
        "millimeters": chair * 1000,
        "sparse": chair[:300],
        "duplicates": np.repeat(chair, 3, 0),
        "flat": chair * [1, 1, 0],
        "line": np.outer(np.random.default_rng(0).random(3000), [1, 2, 3]),
        "outliers": np.vstack([chair, [[900, 0, 0], [0, 70, 0]]]),
    }


@pytest.fixture(scope="module")
def unusual_clouds_directory(tmp_path_factory):
    """Return a directory with the unusual clouds, and their run in `out`."""
    directory = tmp_path_factory.mktemp("unusual")
    for name, points in make_unusual_clouds().items():
        write_ply(directory / f"{name}.ply", points)
    with chdir(directory):
        run_cli("loopback", ".", "--snr", 15, "--rate", 1024, "--no-emd", "--out", "out")
    return directory


def test_unusual_clouds_are_restored_to_their_coordinates(unusual_clouds_directory):
    for name in make_unusual_clouds():
        sent_points = load_source(unusual_clouds_directory / f"{name}.ply").points
        received_points = read_points(unusual_clouds_directory / "out" / f"{name}.ply")
        assert compare(sent_points, received_points, False).cd < MAX_CHAMFER_DISTANCE, name


def test_outliers_do_not_change_the_extent_of_the_received_cloud(unusual_clouds_directory):
    received_extent = np.ptp(read_points(unusual_clouds_directory / "out/outliers.ply"), axis=0)
    assert received_extent == pytest.approx(np.ptp(read_points(CHAIR_PATH), axis=0), abs=0.15)


@pytest.fixture(scope="module")
def snr_step_directory(tmp_path_factory):
    """Return the directory of a run whose SNR is 20 dB, -5 dB from frame 12, and 20 dB again from frame 24."""
    directory = tmp_path_factory.mktemp("step") / "out"
    run_cli("loopback", CHAIR_PATH, "--repeat", 36, "--snr", "20,-5@12,20@24", "--no-emd", "--out", directory)
    return directory


def test_encoder_snr_settles_within_seven_frames_of_a_step(snr_step_directory):
    snrs_db = get_frame_field(snr_step_directory, "snr_db_used")
    assert snrs_db[:12] == pytest.approx([20] * 12, abs=2)
    assert snrs_db[19:24] == pytest.approx([-5] * 5, abs=2)
    assert snrs_db[31:] == pytest.approx([20] * 5, abs=2)


def test_rate_rises_while_the_snr_is_low(snr_step_directory):
    rates = get_frame_field(snr_step_directory, "rate")
    assert rates[11] == rates[35] < rates[23]


def test_first_frame_after_an_snr_drop_is_not_ok(snr_step_directory):
    assert get_frame_field(snr_step_directory, "status")[12] != "ok"


def receive_with_seed(seed, output_directory):
    """Return the content of each cloud received over a fading channel."""
    options = ("--repeat", 3, "--channel", "tdl-a", "--impairments", "hackrf", "--snr", 15, "--no-emd")
    run_cli("loopback", CHAIR_PATH, HORSE_PATH, *options, "--seed", seed, "--out", output_directory)
    return [path.read_bytes() for path in sorted(Path(output_directory).glob("*.ply"))]


def test_seed_determines_the_received_clouds():
    clouds = receive_with_seed(1, "first")
    assert len(clouds) == 6
    assert receive_with_seed(1, "same-seed") == clouds
    assert receive_with_seed(2, "other-seed") != clouds


def test_frame_without_a_header_is_decoded_as_unverified():
    run_cli("loopback", CHAIR_PATH, "--header", "off", "--out", OUTPUT_DIRECTORY)
    (frame,) = load_report(OUTPUT_DIRECTORY)["frames"]
    assert frame["status"] == "unverified"
    assert frame["output"] == "chair.unverified.ply"
    assert frame["metrics"]["cd"] < MAX_CHAMFER_DISTANCE


def test_named_codec_follows_the_points_and_max_rate_options():
    options = ("--codec", "default", "--points", 2000, "--max-rate", 100, "--snr", 0)
    run_cli("loopback", CHAIR_PATH, *options, "--out", OUTPUT_DIRECTORY)
    (frame,) = load_report(OUTPUT_DIRECTORY)["frames"]
    assert frame["rate"] == 64
    assert len(read_points(OUTPUT_DIRECTORY / "chair.ply")) == 2000
    assert frame["metrics"]["cd"] < 0.05


GRAYSCALE_CODEC_SOURCE = """
import numpy as np
from matplotlib.image import imread, imsave
from gensec_models.codecs.interface import Codec, Encoded

class Grayscale(Codec):
    name = "grayscale"
    rates = range(1024, 50_000, 1024)
    suffixes = (".png",)

    def rate_for(self, item, snr_db):
        return item.size

    def encode(self, item, snr_db, rate):
        return Encoded(np.resize(item, rate) / np.sqrt(np.mean(item**2)))

    def decode(self, received):
        return received.symbols.reshape(32, -1)

    def metrics(self, sent, received):
        return {"size_ratio": received.size / sent.size}

    def load(self, path):
        return imread(path)[..., 0]

    def save(self, item, path):
        imsave(path, item)
"""


@pytest.fixture(scope="module")
def grayscale_directory(tmp_path_factory):
    """Return the directory of a run in which a user's codec sends two images of different sizes."""
    directory = tmp_path_factory.mktemp("grayscale")
    rng = np.random.default_rng(0)
    with chdir(directory):
        Path("grayscale.py").write_text(GRAYSCALE_CODEC_SOURCE)
        imsave("a.png", rng.random((32, 64)))
        imsave("b.png", rng.random((32, 320)))
        run_cli("loopback", ".", "--codec", "grayscale.py:Grayscale", "--out", "out")
    return directory / "out"


def test_user_codec_selects_a_rate_for_each_object(grayscale_directory):
    assert get_frame_field(grayscale_directory, "rate") == [2048, 10240]
    assert get_frame_field(grayscale_directory, "metrics") == [{"size_ratio": 1}] * 2


def test_html_report_shows_the_images_of_a_user_codec(grayscale_directory):
    assert (grayscale_directory / "report.html").read_text().count("<img") == 4


def test_lost_frames_are_counted_and_the_command_succeeds():
    assert "2 lost" in run_cli("loopback", CHAIR_PATH, HORSE_PATH, "--snr", -40, "--out", OUTPUT_DIRECTORY).stdout
    assert get_frame_field(OUTPUT_DIRECTORY, "output") == [None, None]


def test_summary_of_a_single_frame_has_integer_counts():
    assert "Mean over 1 of 1" in run_cli("loopback", HORSE_PATH, "--no-emd", "--out", OUTPUT_DIRECTORY).stdout


MARKUP_FILE_NAME = "[red]<b>&x.ply"


@pytest.fixture(scope="module")
def name_collision_run(tmp_path_factory):
    """Send two files of the same name, one of which is in the output directory, and one unreadable file."""
    directory = tmp_path_factory.mktemp("collision")
    with chdir(directory):
        for subdirectory in (Path("inputs"), Path("out")):
            subdirectory.mkdir()
            (subdirectory / MARKUP_FILE_NAME).write_bytes(CHAIR_PATH.read_bytes())
        Path("inputs/bad.ply").write_text("not a point cloud")
        result = run_cli("loopback", "inputs", "out", "--out", "out", expected_status=2)
    return LoopbackResult(directory=directory / "out", stdout=result.stdout, stderr=result.stderr)


def test_unreadable_file_is_reported_in_one_line(name_collision_run):
    (line,) = name_collision_run.stderr.splitlines()
    assert "bad.ply" in line


def test_file_names_are_not_interpreted_as_markup(name_collision_run):
    assert MARKUP_FILE_NAME in name_collision_run.stdout
    assert "<b>" not in (name_collision_run.directory / "report.html").read_text()


def test_outputs_do_not_overwrite_existing_files(name_collision_run):
    assert get_frame_field(name_collision_run.directory, "output") == ["[red]<b>&x-2.ply", "[red]<b>&x-3.ply"]
    assert (name_collision_run.directory / MARKUP_FILE_NAME).read_bytes() == CHAIR_PATH.read_bytes()


def test_output_directory_of_an_earlier_run_is_rejected(name_collision_run):
    assert "earlier run" in run_cli("loopback", "--out", name_collision_run.directory, expected_status=2).stderr
