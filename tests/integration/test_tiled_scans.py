"""Commands that send a cloud as tiles, and merge the tiles that arrive."""

from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from scipy.spatial import cKDTree

from gensec.radio.recording_writer import RecordingWriter
from gensec.runs.records import read_report
from gensec_models.clouds.files import read_points
from gensec_models.clouds.metrics import compute_distance_metrics
from support import apply_channel, get_frame_field, run_cli
from terrain import make_terrain

pytestmark = pytest.mark.slow

# Of four scans with three tiles each: tile 2 of the first, tile 0 of the second, the whole third, tile 2 of the last.
ERASED_SEQUENCES = (2, 3, 6, 7, 8, 11)


class LoopbackResult(NamedTuple):
    directory: Path
    stdout: str


@pytest.fixture(scope="module")
def loopback(tmp_path_factory):
    """Send the terrain twice as four tiles. Frame 5, which is tile 1 of the second scan, is lost."""
    directory = tmp_path_factory.mktemp("loopback")
    np.save(directory / "terrain.npy", make_terrain())
    options = ("--tiles", 4, "--repeat", 2, "--rate", 1024, "--snr", "15,-40@5,15@6", "--estimator", "ls", "--no-emd")
    result = run_cli("loopback", directory / "terrain.npy", *options, "--out", directory / "out")
    return LoopbackResult(directory=directory / "out", stdout=result.stdout)


def test_report_lists_each_scan_with_its_missing_tiles(loopback):
    scans = read_report(loopback.directory).scans
    assert [(scan.output, scan.holes) for scan in scans] == [("terrain.ply", ()), ("terrain-2.ply", (1,))]


def test_terminal_and_html_report_show_missing_tiles(loopback):
    assert "3 of 4 tiles merged; missing tile 1." in loopback.stdout
    assert (loopback.directory / "report.html").read_text().count("missing tiles") == 1


def test_merged_scan_matches_the_input(loopback):
    merged_points = read_points(loopback.directory / "terrain.ply")
    assert compute_distance_metrics(make_terrain(), merged_points).cd < 1e-3


def test_missing_tile_raises_the_chamfer_distance_of_its_scan(loopback):
    complete_scan, incomplete_scan = read_report(loopback.directory).scans
    assert incomplete_scan.metrics["cd"] > 2 * complete_scan.metrics["cd"]


def test_tiled_run_is_reproduced_as_a_regression_case(loopback):
    run_cli("regress", "keep", loopback.directory, "case")
    assert "estimator: ls" in Path("case/case.yaml").read_text()
    run_cli("regress", "check", "case")


@pytest.fixture(scope="module")
def recording_directory(tmp_path_factory):
    """Return a directory with the runs `tx` and `rx`, between which `ERASED_SEQUENCES` were lost."""
    directory = tmp_path_factory.mktemp("recording")
    with chdir(directory):
        np.save("terrain.npy", make_terrain())
        run_cli("tx", "terrain.npy", "--tiles", 3, "--repeat", 4, "--snr", 10, "--radio", "file:sent", "--out", "tx")
        samples = np.fromfile("sent.sigmf-data", "<c8")
        for frame in read_report(Path("tx")).frames:
            if frame.sequence in ERASED_SEQUENCES:
                samples[frame.start_sample : frame.start_sample + frame.airtime_samples] = 0
        recording = RecordingWriter("received")
        recording.write(apply_channel(samples, 15))
        recording.close()
        run_cli("rx", "--radio", "file:received", "--out", "rx")
    return directory


def test_receiver_infers_missing_tiles_from_the_headers(recording_directory):
    scans = read_report(recording_directory / "rx").scans
    assert [(scan.first_sequence, scan.holes) for scan in scans] == [(0, (2,)), (3, (0,)), (9, (2,))]


def test_merged_scan_covers_only_the_received_tiles(recording_directory):
    first_scan = read_report(recording_directory / "rx").scans[0]
    merged_tree = cKDTree(read_points(recording_directory / "rx" / first_scan.output))
    median_distances_m = []
    for frame in read_report(recording_directory / "tx").frames[:3]:
        distances_m, _ = merged_tree.query(read_points(recording_directory / "tx" / frame.reference))
        median_distances_m.append(np.median(distances_m))
    assert max(median_distances_m[:2]) < 1
    assert median_distances_m[2] > 5


def test_score_also_lists_a_scan_of_which_no_tile_arrived(recording_directory):
    run_cli("score", recording_directory / "tx", recording_directory / "rx", "--no-emd", "--out", "score")
    assert [scan.holes for scan in read_report(Path("score")).scans] == [(2,), (0,), (0, 1, 2), (2,)]
    assert get_frame_field(Path("score"), "tile") == [0, 1, 2] * 4
