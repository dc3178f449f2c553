"""The commands with the dense codec: codec selection, metrics, regression cases and erased slices."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import trimesh
import yaml

from gensec.radio.recording_writer import get_sigmf_paths
from gensec.runs.records import read_report
from gensec_models.base.limits import DENSE_CODEC_THRESHOLD_POINTS
from gensec_models.clouds.files import read_scan, write_ply
from gensec_models.clouds.scan import get_attribute_name
from gensec_models.clouds.scan_metrics import compare_scans
from gensec_tools.simulation import LoopbackConfig
from support import (
    CHAIR_PATH,
    DENSE_HORSE_PATH,
    get_frame_field,
    load_report,
    make_bumpy_sphere,
    make_colored_scan,
    run_cli,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def scan_path(tmp_path_factory):
    """A colored scan far from the origin, with the fewest points for which `auto` selects the dense codec."""
    path = tmp_path_factory.mktemp("input") / "ball.ply"
    points = make_bumpy_sphere(30, DENSE_CODEC_THRESHOLD_POINTS + 1) + 1000
    write_ply(path, make_colored_scan(points))
    return path


@pytest.fixture(scope="module")
def mixed_run(scan_path, tmp_path_factory):
    """The directory of a loopback of the scan, a cloud with one point fewer, and a mesh."""
    directory = tmp_path_factory.mktemp("mixed")
    small_cloud_path = directory / "small.ply"
    write_ply(small_cloud_path, read_scan(scan_path)[:DENSE_CODEC_THRESHOLD_POINTS])
    mesh_path = directory / "box.stl"
    trimesh.creation.box().export(mesh_path)
    run_directory = directory / "run"
    run_cli("loopback", scan_path, small_cloud_path, mesh_path, "--max-rate", 4096, "--no-emd", "--out", run_directory)
    return run_directory


def test_auto_selects_the_dense_codec_for_meshes_and_large_clouds_only(mixed_run):
    scan_frame, small_frame, mesh_frame = read_report(mixed_run).frames
    first_metric_names = [next(iter(frame.metrics)) for frame in (scan_frame, small_frame, mesh_frame)]
    assert first_metric_names == ["d1_db", "cd", "d1_db"]
    assert small_frame.rate <= 1024
    assert mesh_frame.rate == 4096


def test_scan_and_mesh_are_reconstructed_accurately(mixed_run):
    scan_frame, _, mesh_frame = read_report(mixed_run).frames
    assert scan_frame.metrics["rms_error"] < 1
    assert scan_frame.metrics["y_db"] > 22
    assert mesh_frame.metrics["rms_error"] < 0.01


def test_reported_scan_metrics_match_the_saved_output(mixed_run, scan_path):
    scan_frame = read_report(mixed_run).frames[0]
    expected_metrics = compare_scans(read_scan(scan_path), read_scan(mixed_run / scan_frame.output))
    assert scan_frame.metrics == pytest.approx(expected_metrics)


@pytest.mark.parametrize(("attribute_name", "expected_count"), [("points", 6), ("colours", 2), ("errors", 6)])
def test_html_report_embeds_the_sent_and_received_clouds(mixed_run, attribute_name, expected_count):
    html = (mixed_run / "report.html").read_text()
    assert len(re.findall(f'data-{attribute_name}="[^"]', html)) == expected_count


@pytest.fixture(scope="module")
def geometry_run(scan_path, tmp_path_factory):
    """The directory of a loopback of the scan without its colors, at a fixed rate and point count."""
    run_directory = tmp_path_factory.mktemp("geometry") / "run"
    run_cli("loopback", scan_path, "--rate", 3000, "--attributes", "off", "--points", 5000, "--out", run_directory)
    return run_directory


def test_rate_attributes_and_points_options_are_applied(geometry_run):
    received_scan = read_scan(geometry_run / "ball.ply")
    assert len(received_scan) == 5000
    assert get_attribute_name(received_scan) is None
    assert get_frame_field(geometry_run, "rate") == [3000]


def test_loopback_without_flowgraph_gives_the_same_frames(geometry_run, scan_path):
    report = load_report(geometry_run)
    stored_fields = {name: value for name, value in report["settings"].items() if name in LoopbackConfig.model_fields}
    config = LoopbackConfig(**stored_fields)
    codec = config.coding.create_codec()
    config.run_without_flowgraph(codec, codec.read_sources([scan_path]), Path("run"))
    assert load_report(Path("run"))["frames"] == report["frames"]


def test_regression_case_of_a_scan_detects_a_psnr_drop(geometry_run):
    run_cli("regress", "keep", geometry_run, "case")
    run_cli("regress", "check", "case")

    case_path = Path("case/case.yaml")
    case = yaml.safe_load(case_path.read_text())
    case["frames"][0]["psnrs_db"]["d1_db"] += 0.4
    case_path.write_text(yaml.safe_dump(case))
    assert "d1_db fell" in run_cli("regress", "check", "case", expected_status=1).stdout


def test_scan_falls_back_to_the_point_codec_below_minus_5_db(scan_path):
    output = run_cli("loopback", scan_path, "--snr", -10, "--out", "run").stdout
    (frame,) = read_report(Path("run")).frames
    assert frame.status == "ok"
    assert frame.rate == 1024
    assert frame.metrics["rms_error"] < 8
    assert "sent 1,024 points in place of" in frame.note
    assert frame.note in output


def test_tx_rejects_a_scan_without_a_known_snr():
    result = run_cli("tx", DENSE_HORSE_PATH, "--radio", "file:air", expected_status=2)
    assert "give --snr or --feedback" in result.stderr


def erase_end_of_last_burst(recording_name):
    """Set the final 30% of the samples of a recording's last burst to zero."""
    metadata_path, data_path = get_sigmf_paths(recording_name)
    annotation = json.loads(metadata_path.read_text())["annotations"][-1]
    burst_start = annotation["core:sample_start"]
    burst_length = annotation["core:sample_count"]
    samples = np.fromfile(data_path, np.complex64)
    samples[burst_start + burst_length * 7 // 10 : burst_start + burst_length] = 0
    samples.tofile(data_path)


def test_rx_selects_the_codec_by_header_and_reports_an_erased_slice():
    run_cli("tx", CHAIR_PATH, DENSE_HORSE_PATH, "--rate", 3 * 8192, "--snr", 15, "--radio", "file:air", "--out", "tx")
    erase_end_of_last_burst("air")
    assert "1 of 3 slices were lost" in run_cli("rx", "--radio", "file:air", "--out", "rx").stdout

    run_cli("score", "tx", "rx", "--out", "score")
    chair_frame, horse_frame = read_report(Path("score")).frames
    assert chair_frame.status == "ok"
    assert chair_frame.rate == 1024
    assert chair_frame.metrics["cd"] < 3e-3
    assert horse_frame.status == "partial"
    assert horse_frame.lost_slices == (2,)
    assert horse_frame.output == "horse.partial.ply"
    # The received points are accurate, but some source points have no received point nearby.
    assert horse_frame.metrics["max_stray"] < 8 < horse_frame.metrics["max_error"]


def test_sweep_of_a_scan_improves_with_snr(scan_path):
    sweep_options = ["--codec", "dense", "--snr", "0,15", "--rate", 2048, "--frames", 1]
    run_cli("sweep", *sweep_options, "--data", scan_path, "--out", "sweep")
    last_table_row = Path("sweep/table.md").read_text().splitlines()[-1]
    psnr_at_0_db, psnr_at_15_db = map(float, re.findall(r"\| (\d+\.?\d*) ", last_table_row))
    assert 30 < psnr_at_0_db < psnr_at_15_db - 1


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        (["--header", "off"], "cannot be decoded without"),
        (["--tiles", 2], "is sent whole"),
        (["--rate", 100], "from 256"),
    ],
)
def test_dense_codec_rejects_unsupported_options(scan_path, options, expected_text):
    assert expected_text in run_cli("loopback", scan_path, "--model", "dense", *options, expected_status=2).stderr
