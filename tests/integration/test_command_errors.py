"""How commands end after invalid arguments, an internal error, a full disk or Ctrl-C."""

import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import pytest

from gensec.runs.records import read_report
from gensec_models.clouds.files import read_points
from gensec_tools import cli
from support import CHAIR_PATH, GENSEC_COMMAND, get_frame_field, run_cli, run_process

OUTPUT_DIRECTORY = Path("out")
SIGINT_EXIT_STATUS = 130


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("loopback nothing.ply", "nothing.ply"),
        ("loopback .", "no file of a known type"),
        ("loopback --rate 100", "rate=100"),
        ("loopback --rate fast", "rate fast"),
        ("loopback --rate 512 --max-rate 64", "max_rate=64"),
        ("loopback --snr nan", "snr nan"),
        ("loopback --channel foggy", "foggy"),
        ("loopback --doppler-hz -1", "doppler_hz"),
        ("loopback --model nothing", "model nothing"),
        ("loopback --codec capacity", "is a bound"),
        ("loopback --codec analog --steps 3", "--steps: codec analog"),
        ("loopback --codec analog --model pooled", "--model: codec analog"),
        ("loopback --codec analog --target-cd 0.01", "--target-cd: codec analog"),
        ("loopback --codec analog --keypoints store", "--keypoints: codec analog"),
        ("loopback --codec analog --rate 512 --max-rate 64", "max_rate=64"),
        ("loopback --tiles 2 --header off", "--tiles"),
        ("loopback --tiles 257", "--tiles"),
        ("loopback --estimator guess", "estimator guess"),
        ("loopback --seed -1", "--seed"),
        ("loopback --colour", "--colour"),
        ("loopback --out /dev/null/x", "/dev/null"),
        ("rx --radio file:nothing", "nothing.sigmf-meta"),
        ("tx --radio walkie", "radio=walkie"),
        ("train --data nowhere", "train.npy"),
    ],
)
def test_invalid_arguments_give_one_error_line_and_no_files(arguments, expected_message, capsys):
    assert cli.run_command(arguments.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert expected_message in line
    assert not list(Path().iterdir())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "method"),
    [
        ("gensec_models.clouds.pose", "Pose.of"),
        ("gensec_models.pointcodec.codec", "PointCodec.encode"),
        ("gensec.link.framer", "Framer.modulate_slot"),
        ("gensec.phy.channel", "Channel.push"),
        ("gensec.phy.receiver", "Receiver.push"),
        ("gensec_models.pointcodec.codec", "PointCodec.generate"),
        ("gensec.runs.object_writer", "ObjectWriter._save_object"),
    ],
)
def test_exception_in_a_block_ends_the_run_with_status_1(module, method):
    setup_code = f"import {module} as module; module.{method} = lambda *_, **__: 1 / 0"
    result = run_cli(
        "loopback", CHAIR_PATH, "--out", OUTPUT_DIRECTORY, expected_status=1, timeout=60, setup_code=setup_code
    )
    assert result.stderr.splitlines() == ["gensec: ZeroDivisionError: division by zero"]


class FullDiskResult(NamedTuple):
    directory: Path
    stderr: str


@pytest.fixture(scope="module")
def full_disk_run(tmp_path_factory):
    """Run a loopback on a small file system in a private mount namespace, and copy its output out of there."""
    directory = tmp_path_factory.mktemp("full")
    (directory / "disk").mkdir()
    script = 'mount -t tmpfs -o size=150k none disk && "$@"; status=$?; cp -r disk/out . && exit $status'
    command = [*GENSEC_COMMAND, "loopback", "--out", "disk/out"]
    result = run_process("unshare", "-rm", "sh", "-c", script, "sh", *command, expected_status=1, cwd=directory)
    return FullDiskResult(directory=directory / "out", stderr=result.stderr)


@pytest.mark.slow
def test_full_disk_error_names_the_file(full_disk_run):
    (line,) = full_disk_run.stderr.splitlines()
    assert "No space left on device: 'disk/out/" in line


@pytest.mark.slow
def test_full_disk_leaves_no_partial_file(full_disk_run):
    assert not list(full_disk_run.directory.rglob(".*"))
    point_counts = {(path.parent.name, len(read_points(path))) for path in full_disk_run.directory.rglob("*.ply")}
    assert point_counts == {("out", 1024), ("sent", 1024), ("originals", 2048)}


@pytest.mark.slow
def test_report_lists_exactly_the_clouds_saved_before_the_disk_was_full(full_disk_run):
    outputs = [frame.output for frame in read_report(full_disk_run.directory).frames if frame.output]
    assert outputs
    assert sorted(outputs) == sorted(path.name for path in full_disk_run.directory.glob("*.ply"))


@pytest.mark.slow
def test_ctrl_c_writes_the_reports_of_the_frames_received_so_far():
    command = [*GENSEC_COMMAND, "loopback", "--repeat", "100000", "--out", OUTPUT_DIRECTORY]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    try:
        while not (OUTPUT_DIRECTORY / "horse.ply").exists():
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == SIGINT_EXIT_STATUS
    finally:
        process.kill()
    outputs = [name for name in get_frame_field(OUTPUT_DIRECTORY, "output") if name]
    assert sorted(outputs) == sorted(path.name for path in OUTPUT_DIRECTORY.glob("*.ply"))
    assert len(outputs) >= 4
    assert (OUTPUT_DIRECTORY / "report.html").exists()


def test_help_imports_no_heavy_library():
    import_log = run_process(sys.executable, "-X", "importtime", "-m", "gensec_tools", "loopback", "--help").stderr
    assert "typer" in import_log
    assert not any(name in import_log for name in ("torch", "gnuradio", "numpy"))
