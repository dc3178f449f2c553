"""The bundled flowgraphs that need neither a radio nor a window."""

import sys
from itertools import pairwise
from pathlib import Path

import pytest
import yaml

from support import CHAIR_PATH, REPOSITORY_ROOT, compile_flowgraphs, get_frame_field, run_process, run_script
from virtual_radio.harness import LoggedSubprocess

FLOWGRAPH_DIRECTORY = REPOSITORY_ROOT / "flowgraphs"
FLOWGRAPH_NAMES = sorted(path.stem for path in FLOWGRAPH_DIRECTORY.glob("*.grc"))
OUTPUT_DIRECTORY = Path("out")
BUNDLED_OBJECT_COUNT = 8


def load_flowgraph(name):
    return yaml.safe_load((FLOWGRAPH_DIRECTORY / f"{name}.grc").read_text())


def assert_all_frames_ok(frame_count=BUNDLED_OBJECT_COUNT):
    assert get_frame_field(OUTPUT_DIRECTORY, "status") == ["ok"] * frame_count


def get_metric_values(name):
    return [metrics[name] for metrics in get_frame_field(OUTPUT_DIRECTORY, "metrics")]


def compile_loopback_with_standard_blocks(*standard_blocks):
    """Compile `loopback_awgn` with its Channel replaced by GNU Radio blocks, each given as (ID, parameters)."""
    flowgraph = load_flowgraph("loopback_awgn")
    states = flowgraph["blocks"][0]["states"]
    flowgraph["blocks"] = [block for block in flowgraph["blocks"] if block["name"] != "channel"]
    flowgraph["connections"] = [connection for connection in flowgraph["connections"] if "channel" not in connection]
    names = [f"standard_block_{index}" for index in range(len(standard_blocks))]
    for name, (block_id, parameters) in zip(names, standard_blocks, strict=True):
        flowgraph["blocks"].append({"name": name, "id": block_id, "parameters": parameters, "states": states})
    for upstream, downstream in pairwise(["burst_modulator", *names, "burst_receiver"]):
        flowgraph["connections"].append([upstream, "0", downstream, "0"])
    Path("loopback_awgn.grc").write_text(yaml.safe_dump(flowgraph))
    compile_flowgraphs(["loopback_awgn"], Path.cwd(), flowgraph_directory=Path.cwd())
    return "loopback_awgn.py"


@pytest.mark.parametrize("name", FLOWGRAPH_NAMES)
def test_every_flowgraph_writes_a_report_and_fails_on_block_errors(copy_compiled_flowgraph, name):
    program = copy_compiled_flowgraph(name).read_text()
    assert "fail_on_block_errors()" in program
    assert "CloudSink(" in program
    assert "report=" not in program  # The default writes report.html.


@pytest.mark.parametrize("name", FLOWGRAPH_NAMES)
def test_no_flowgraph_needs_a_progress_connection(copy_compiled_flowgraph, name):
    assert "progress" not in copy_compiled_flowgraph(name).read_text()


@pytest.mark.parametrize("name", ["loopback_awgn", "loopback_rayleigh"])
def test_a_loopback_delivers_all_objects_using_snr_feedback(copy_compiled_flowgraph, name):
    run_script(copy_compiled_flowgraph(name), "--snr-db", 18, "--out", OUTPUT_DIRECTORY)
    assert_all_frames_ok()
    assert min(get_frame_field(OUTPUT_DIRECTORY, "snr_db_used")) > 10


def test_first_link_has_five_blocks():
    assert sum(block["id"] != "parameter" for block in load_flowgraph("first_link")["blocks"]) == 5


def test_first_link_delivers_all_objects(copy_compiled_flowgraph):
    run_process(sys.executable, copy_compiled_flowgraph("first_link"), "--out", OUTPUT_DIRECTORY)
    assert_all_frames_ok()


def test_an_exception_in_a_block_is_printed_and_sets_the_exit_status(copy_compiled_flowgraph):
    setup_code = "from gensec.phy.receiver import Receiver; Receiver.push = lambda *_: 1 / 0"
    result = run_script(copy_compiled_flowgraph("loopback_awgn"), setup_code=setup_code, expected_status=1)
    assert "ZeroDivisionError" in result.stderr


def test_feedback_works_through_gnu_radio_resamplers_and_channel_model():
    # Filters this sharp delay the end of every slot, and with it the slot tag.
    program = compile_loopback_with_standard_blocks(
        ("rational_resampler_xxx", {"interp": "2", "decim": "1", "fbw": "0.48"}),
        ("channels_channel_model", {"noise_voltage": "0.05"}),
        ("rational_resampler_xxx", {"interp": "1", "decim": "2", "fbw": "0.48"}),
    )
    run_script(program, "--out", OUTPUT_DIRECTORY, timeout=60)
    assert_all_frames_ok()
    assert min(get_frame_field(OUTPUT_DIRECTORY, "snr_db_used")) > 15


def test_a_block_that_drops_tags_ends_the_flowgraph_with_an_explanation():
    program = compile_loopback_with_standard_blocks(
        ("channels_channel_model", {"noise_voltage": "0.05", "block_tags": "True"})
    )
    result = run_script(program, "--out", OUTPUT_DIRECTORY, expected_status=1, timeout=60)
    assert "drops stream tags" in result.stderr


def test_own_codec_runs_the_digital_baseline(copy_compiled_flowgraph):
    run_script(copy_compiled_flowgraph("own_codec"), "--spec", "digital", "--out", OUTPUT_DIRECTORY)
    assert_all_frames_ok()
    assert max(get_metric_values("cd")) < 0.01


def test_scene_views_delivers_images_with_their_cameras(copy_compiled_flowgraph):
    run_script(copy_compiled_flowgraph("scene_views"), "--out", OUTPUT_DIRECTORY)
    assert_all_frames_ok(frame_count=4)
    assert min(get_metric_values("psnr_db")) > 30
    assert b"gensec_camera" in (OUTPUT_DIRECTORY / "teddy-view-0.png").read_bytes()


def test_dense_scan_delivers_the_bundled_scan_with_its_colors(copy_compiled_flowgraph):
    run_script(copy_compiled_flowgraph("dense_scan"), "--out", OUTPUT_DIRECTORY)
    assert_all_frames_ok(frame_count=1)
    assert get_metric_values("d1_db")[0] > 59
    assert get_metric_values("y_db")[0] > 29
    assert b"property uchar red" in (OUTPUT_DIRECTORY / "horse.ply").read_bytes()[:300]


def test_replay_decodes_the_output_of_record(copy_compiled_flowgraph):
    run_script(copy_compiled_flowgraph("record"), "--out", "tx")
    run_script(copy_compiled_flowgraph("replay"), "--out", OUTPUT_DIRECTORY)
    assert_all_frames_ok()


def test_ctrl_c_writes_a_report_of_the_frames_so_far(copy_compiled_flowgraph):
    input_count = 200
    input_directory = Path("clouds")
    input_directory.mkdir()
    for index in range(input_count):
        (input_directory / f"{index}.ply").symlink_to(CHAIR_PATH)
    program = copy_compiled_flowgraph("loopback_awgn")
    command = [sys.executable, program, "--clouds", input_directory, "--out", OUTPUT_DIRECTORY]
    process = LoggedSubprocess(command, Path("log"))
    try:
        process.wait_until(lambda: any(OUTPUT_DIRECTORY.glob("*.ply")))
        assert "report.html" in process.interrupt()
    finally:
        process.kill()

    reported_files = [name for name in get_frame_field(OUTPUT_DIRECTORY, "output") if name]
    assert 0 < len(reported_files) < input_count
    assert sorted(reported_files) == sorted(path.name for path in OUTPUT_DIRECTORY.glob("*.ply"))
    assert (OUTPUT_DIRECTORY / "report.html").read_text().count('canvas class="received"') == len(reported_files)
