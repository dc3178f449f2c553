"""Sweeps, checkpoints and other files that release 0.3.0 stored still open, and its documented programs still run.

0.3.0/README.md says how each file was made.
"""

import json
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from safetensors.torch import load_file

from gensec.phy.channel import Channel, ChannelSettings
from support import compile_flowgraphs, get_frame_field, load_report, run_cli, run_script

RELEASE_DIRECTORY = Path(__file__).parent / "0.3.0"
OLDER_RELEASE_DIRECTORY = Path(__file__).parent / "0.2.0"
CHAIR_DIRECTORY = RELEASE_DIRECTORY / "tx/objects/sent"
FLOWGRAPH_NAMES = sorted(path.stem for path in (RELEASE_DIRECTORY / "flowgraphs").glob("*.grc"))
SWEEP_COMMAND = "sweep --codec default --codec digital --snr 0,10 --rate 128 --objects 2 --frames 2"


def read_sweep_points(directory):
    return json.loads(Path(directory, "results.json").read_text())["points"]


def select_keys(actual, expected):
    """Return `actual` without the keys that a later release has added."""
    return {key: actual[key] for key in expected}


@pytest.mark.slow
def test_a_finished_sweep_is_reported_without_replacing_its_points():
    shutil.copytree(RELEASE_DIRECTORY / "sweep", "sweep", ignore=shutil.ignore_patterns("results.*"))
    run_cli(*SWEEP_COMMAND.split(), "--out", "sweep")
    # A point that was replaced would have another decoding time.
    for actual, expected in zip(
        read_sweep_points("sweep"), read_sweep_points(RELEASE_DIRECTORY / "sweep"), strict=True
    ):
        assert select_keys(actual, expected) == expected


@pytest.mark.slow
def test_a_finished_sweep_is_plotted():
    run_cli("plot", RELEASE_DIRECTORY / "sweep", "--out", "plot")
    table = Path("plot/table.md").read_text()
    assert all(mean_cd in table for mean_cd in ("12.6", "5.19", "81.1", "12.4"))
    assert Path("plot/figure.png").stat().st_size > 10_000


@pytest.mark.slow
def test_an_interrupted_sweep_resumes():
    shutil.copytree(RELEASE_DIRECTORY / "half-sweep", "sweep")
    run_cli(*SWEEP_COMMAND.split(), "--out", "sweep")
    points = read_sweep_points("sweep")
    expected_points = read_sweep_points(RELEASE_DIRECTORY / "sweep")
    assert [point["decode_ms"] for point in points[:2]] == [point["decode_ms"] for point in expected_points[:2]]
    for actual, expected in zip(points, expected_points, strict=True):
        assert actual["outages"] == expected["outages"]
        assert select_keys(actual["mean"], expected["mean"]) == pytest.approx(expected["mean"], rel=5e-3)


def test_a_measured_channel_replays_the_same_gains():
    settings = ChannelSettings(kind=str(RELEASE_DIRECTORY / "measured/channel.npz"))
    power_gains = Channel(settings, snr_db=10, seed=0).carrier_power_gains()
    assert power_gains[::12] == pytest.approx([0.54388, 0.06735, 0.43309, 0.81205], rel=1e-3)


def test_a_radio_profile_gives_all_its_values():
    # No command reads a profile without opening a radio. This is the call in the Radio Sink block's description.
    from gensec.radio.settings import RadioSettings

    path = RELEASE_DIRECTORY / "radio/profile.yaml"
    profile = RadioSettings.parse("uhd", 2.45e9, profile=str(path)).profile
    expected = yaml.safe_load(path.read_text())
    assert {name: getattr(profile, name) for name in expected} == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "data_directory", "weights_name"),
    [
        ("pooled", RELEASE_DIRECTORY / "training/clouds", "weights.safetensors"),
        ("estimator", OLDER_RELEASE_DIRECTORY / "channels", "estimator.safetensors"),
    ],
    ids=["pooled", "estimator"],
)
def test_a_checkpoint_resumes_to_the_weights_of_an_uninterrupted_run(name, data_directory, weights_name):
    training_directory = RELEASE_DIRECTORY / "training"
    shutil.copytree(training_directory / name, "run")
    options = ["--data", data_directory, "--device", "cpu", "--out", "run"]
    output = run_cli("train", training_directory / f"{name}.yaml", *options).stdout
    assert "Step 2 " in output
    assert "Step 0 " not in output
    actual = load_file(Path("run", weights_name))
    expected = load_file(training_directory / f"{name}-finished.safetensors")
    assert actual.keys() == expected.keys()
    differences = torch.cat([(actual[key].float() - expected[key].float()).flatten() for key in expected])
    # Rounding may flip Adam's update of single weights. Lost optimizer state would change most of them.
    assert differences.abs().mean() < 2e-6


def copy_program(name):
    """Copy a stored program into the working directory. Its stored suffix keeps formatters from rewriting it."""
    return shutil.copy(RELEASE_DIRECTORY / "programs" / f"{name}.py.txt", Path(f"{name}.py").resolve())


@pytest.mark.parametrize(
    ("name", "expected", "tolerance"),
    [
        ("blocks-1", 0.002047, 1e-2),
        ("blocks-2", 0.002909, 1e-2),
        # The dense codec computes in bfloat16 on processors that have it.
        ("dense-1", 0.4245, 2e-2),
        ("own-codec-1", 0.14354, 1e-3),
        ("own-codec-2", 0.63717, 1e-3),
        # WebP's encoder differs between library versions.
        ("own-codec-3", 0.9597, 1e-2),
    ],
)
@pytest.mark.slow
def test_a_documented_program_prints_the_same_number_without_gnu_radio(name, expected, tolerance):
    setup = "import sys, torch; sys.modules['gnuradio'] = None; torch.manual_seed(0)"
    output = run_script(copy_program(name), setup_code=setup).stdout
    assert float(output) == pytest.approx(expected, rel=tolerance)


@pytest.mark.slow
def test_the_toy_codec_example_trains_and_crosses_the_link():
    run_script(copy_program("toy_codec"))
    run_cli("loopback", "waves", "--codec", "toy_codec.py:ToyCodec", "--snr", 10, "--out", "out")
    summary = load_report(Path("out"))["summary"]
    assert summary["by_status"] == {"ok": 20}
    assert summary["mean"]["mse"] < 0.15


@pytest.mark.slow
def test_the_deep_jscc_example_trains_and_crosses_the_link():
    copy_program("my_jscc")
    run_script(copy_program("autoencoder"), 100)
    run_cli("loopback", "pictures", "--codec", "my_jscc.py:MyJscc", "--snr", 10, "--out", "out")
    summary = load_report(Path("out"))["summary"]
    assert summary["by_status"] == {"ok": 12}
    assert summary["mean"]["psnr_db"] > 17


@contextmanager
def run_socket_program(name, documented_port):
    """Run a program of docs/live.md in the background, on a free local port. Yield the port and its output file."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    source = Path(copy_program(name)).read_text().replace(str(documented_port), str(port))
    output_path = Path(f"{name}.log")
    with output_path.open("w") as output, subprocess.Popen([sys.executable, "-uc", source], stdout=output) as process:
        try:
            yield port, output_path
        finally:
            process.kill()


@pytest.mark.slow
def test_the_documented_producer_feeds_a_link():
    np.save("cloud.npy", np.random.default_rng(0).normal(size=(2000, 3)))
    with run_socket_program("live-1", documented_port=5557) as (port, _):
        run_cli("loopback", "--listen", port, "--rate", 1024, "--duration-s", 3, "--out", "out")
    assert "ok" in get_frame_field(Path("out"), "status")


@pytest.mark.slow
def test_the_documented_subscriber_reads_published_scans():
    # A subscriber misses what is published before it has connected, so the recording holds many scans.
    scans = RELEASE_DIRECTORY / "tx/scan/sent"
    run_cli("tx", scans, "--model", "dense", "--rate", 3072, "--snr", 10, "--repeat", 8, "--radio", "file:air")
    with run_socket_program("live-2", documented_port=5558) as (port, output_path):
        run_cli("rx", "--radio", "file:air", "--publish", port, "--out", "out")
    sequence, *centroid = output_path.read_text().splitlines()[0].replace("[", " ").replace("]", " ").split()
    assert 0 <= int(sequence) < 8
    assert np.isfinite(np.array(centroid, float)).sum() == 3


@pytest.fixture(scope="module")
def script_directory(tmp_path_factory):
    """All flowgraphs, compiled in one call because grcc takes seconds to start."""
    directory = tmp_path_factory.mktemp("flowgraphs")
    compile_flowgraphs(FLOWGRAPH_NAMES, directory, flowgraph_directory=RELEASE_DIRECTORY / "flowgraphs")
    return directory


@pytest.mark.slow
def test_every_flowgraph_compiles(script_directory):
    assert len(FLOWGRAPH_NAMES) == 14
    assert sorted(path.stem for path in script_directory.glob("*.py")) == FLOWGRAPH_NAMES


@pytest.mark.slow
@pytest.mark.parametrize("name", ["first_link", "loopback_awgn", "loopback_rayleigh", "own_codec"])
def test_a_simulated_flowgraph_delivers_a_cloud(script_directory, name):
    run_script(script_directory / f"{name}.py", "--clouds", CHAIR_DIRECTORY, "--out", "out")
    assert set(get_frame_field(Path("out"), "status")) == {"ok"}
    assert load_report(Path("out"))["summary"]["mean"]["cd"] < 0.01


@pytest.mark.slow
def test_the_dense_flowgraph_delivers_a_scan_with_its_colors(script_directory):
    run_script(script_directory / "dense_scan.py", "--out", "out")
    assert get_frame_field(Path("out"), "status") == ["ok"]
    assert load_report(Path("out"))["summary"]["mean"]["y_db"] > 29


@pytest.mark.slow
def test_the_scene_flowgraph_delivers_its_views(script_directory):
    run_script(script_directory / "scene_views.py", "--out", "out")
    assert get_frame_field(Path("out"), "status") == ["ok"] * 4
    assert load_report(Path("out"))["summary"]["mean"]["psnr_db"] > 30


@pytest.mark.slow
def test_the_replay_flowgraph_decodes_what_the_record_flowgraph_wrote(script_directory):
    run_script(script_directory / "record.py", "--clouds", CHAIR_DIRECTORY, "--out", "tx")
    run_script(script_directory / "replay.py", "--out", "rx")
    assert get_frame_field(Path("rx"), "status") == ["ok"]


# Runs the dashboard without a display until its run's journal holds a delivered frame.
RUN_DASHBOARD = """
import time
from pathlib import Path
from PyQt5 import Qt
from dashboard import dashboard

application = Qt.QApplication([])
flowgraph = dashboard()
flowgraph.start()
flowgraph.show()
while not any('"ok"' in path.read_text() for path in Path("runs").glob("*/journal.jsonl")):
    application.processEvents()
    time.sleep(0.05)
flowgraph.stop()
flowgraph.wait()
"""


@pytest.mark.slow
def test_the_dashboard_flowgraph_delivers_frames(script_directory, monkeypatch):
    shutil.copy(script_directory / "dashboard.py", ".")
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")
    monkeypatch.setenv("HOME", ".")
    subprocess.run([sys.executable, "-c", RUN_DASHBOARD], check=True, timeout=120)
    (run_directory,) = Path("runs").iterdir()
    assert "ok" in get_frame_field(run_directory, "status")
