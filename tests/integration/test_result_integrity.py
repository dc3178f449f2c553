"""Saved results survive crashes and concurrent commands, and are never reused after their inputs changed."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from gensec_models.base.locks import lock_directory, unlock_directory
from gensec_tools import cli
from support import CHAIR_PATH, GENSEC_COMMAND, HORSE_PATH, get_frame_field, load_report, run_cli
from virtual_radio.harness import LoggedSubprocess

pytestmark = pytest.mark.slow

# The codec reads its weights from a file that no option names, so only its output can reveal a change of weights.
CODEC_TEMPLATE = """
from pathlib import Path
import numpy as np
from gensec_models.baselines.objects.codecs import AnalogPoints

def draw_unrepeatable_noise():
    counter_path = Path("draw_counter")
    with counter_path.open("a") as file:
        file.write("x")
    return np.random.default_rng(counter_path.stat().st_size - 1).normal(0, 0.1, 3)

class UserCodec(AnalogPoints):
    def decode_shape(self, received):
        return super().decode_shape(received) * float(Path("weights.txt").read_text()) + {offset}
"""
SWEEP_ARGUMENTS = ("sweep", "--codec", "user_codec.py:UserCodec", "--data", "data", "--snr", "0,10", "--frames", 16)
SWEEP_POINTS_PATH = Path("out/points.jsonl")
# Makes writes beyond this size fail with an error, as on a full disk. The limit is in the middle of a sample.
LIMIT_FILE_SIZE_CODE = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (500_003, 500_003))
"""


def write_codec(offset_expression):
    Path("user_codec.py").write_text(CODEC_TEMPLATE.format(offset=offset_expression))


def run_sweep(expected_status=0):
    return run_cli(*SWEEP_ARGUMENTS, "--out", "out", expected_status=expected_status)


def run_initial_sweep(offset_expression="0"):
    """Create the codec, its weights and the data, run the sweep, and return the content of its points file."""
    write_codec(offset_expression)
    Path("weights.txt").write_text("1")
    Path("data").mkdir()
    shutil.copy(CHAIR_PATH, "data/a.ply")
    run_sweep()
    return SWEEP_POINTS_PATH.read_bytes()


@pytest.mark.parametrize(
    ("change_input", "expected_message"),
    [
        pytest.param(lambda: shutil.copy(HORSE_PATH, "data/a.ply"), "the data changed", id="data"),
        pytest.param(lambda: write_codec("0.0"), "the codec of curve 1 changed", id="code"),
        pytest.param(
            lambda: Path("weights.txt").write_text("0.98"), "weights or code of curve 1 changed", id="weights"
        ),
    ],
)
def test_sweep_is_not_resumed_after_an_input_changed(change_input, expected_message):
    initial_points = run_initial_sweep()
    change_input()
    assert expected_message in run_sweep(expected_status=2).stderr
    assert SWEEP_POINTS_PATH.read_bytes() == initial_points


def test_sweep_of_a_nondeterministic_codec_is_resumed():
    initial_points = run_initial_sweep("draw_unrepeatable_noise()")
    run_sweep()
    assert SWEEP_POINTS_PATH.read_bytes() == initial_points


@pytest.mark.parametrize(
    "command",
    ["loopback", "tx --radio file:iq", "sweep --frames 1", "scene", "data --channels 2", "train --data ."],
)
def test_locked_output_directory_is_rejected_and_nothing_is_written(command):
    lock_directory(Path("out"))
    try:
        assert "out: is in use" in run_cli(*command.split(), "--out", "out", expected_status=2).stderr
    finally:
        unlock_directory(Path("out"))
    assert not any(Path().iterdir())


def test_exactly_one_of_two_concurrent_runs_writes_the_output_directory():
    command = [*GENSEC_COMMAND, "loopback", "--codec", "analog", "--no-emd", "--out", "out"]
    processes = [LoggedSubprocess(command, Path(log_name)) for log_name in ("first.log", "second.log")]
    assert sorted(process.wait(100) for process in processes) == [0, 2]
    assert get_frame_field(Path("out"), "status") == ["ok"] * 8
    assert len(list(Path("out").glob("*.ply"))) == 8
    assert not any(Path("out").glob(".*"))


def test_recording_and_journal_of_a_killed_transmitter_can_be_scored():
    recording_path = Path("iq.sigmf-data")
    command = [*GENSEC_COMMAND, "tx", CHAIR_PATH, "--repeat", 10**6, "--snr", 10, "--radio", "file:iq", "--out", "tx"]
    transmitter = LoggedSubprocess(command, Path("tx.log"))
    try:
        transmitter.wait_until(lambda: recording_path.exists() and recording_path.stat().st_size > 10**6)
    finally:
        os.kill(transmitter.pid, signal.SIGKILL)
    transmitter.wait()
    run_cli("rx", "--radio", "file:iq", "--out", "rx")
    run_cli("score", "tx", "rx", "--no-emd", "--out", "score")
    assert get_frame_field(Path("score"), "status")[:20] == ["ok"] * 20


def test_recording_truncated_by_a_full_disk_can_be_received():
    options = ("--repeat", 99, "--snr", 10, "--radio", "file:iq")
    result = run_cli("tx", CHAIR_PATH, *options, expected_status=1, setup_code=LIMIT_FILE_SIZE_CODE)
    assert "iq.sigmf-data" in result.stderr
    assert cli.run_command(["rx", "--radio", "file:iq", "--out", "rx"]) == 0
    assert load_report(Path("rx"))["summary"]["by_status"]["ok"] > 15
