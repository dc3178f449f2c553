"""A channel that `rx --keep-channel` measured is replayed by the simulator, a loopback, a sweep and `data`."""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest

from gensec.phy.channel import Channel, ChannelSettings
from gensec.phy.numerology import SUBCARRIERS
from gensec.radio.recording_writer import RecordingWriter
from gensec_models.measured_channel import save_measured_channel
from gensec_tools.bench.interference import make_two_path_channel
from support import CHAIR_PATH, apply_channel, get_frame_field, run_cli

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def measurement(tmp_path_factory):
    """The path and the receiver's output for a measured channel with an echo of -3 dB after 3 samples."""
    directory = tmp_path_factory.mktemp("measurement")
    with chdir(directory):
        run_cli("tx", CHAIR_PATH, "--snr", 5, "--repeat", 6, "--radio", "file:sent", "--out", "tx")
        multipath_samples = make_two_path_channel(3, -3)(np.fromfile("sent.sigmf-data", "<c8"))
        writer = RecordingWriter("air")
        writer.write(apply_channel(multipath_samples, 25))
        writer.close()
        result = run_cli("rx", "--radio", "file:air", "--keep-channel", "--out", "rx")
    return directory / "rx/channel.npz", result.stdout


@pytest.fixture
def channel_path(measurement):
    """A copy of the measured channel in the working directory."""
    path, _ = measurement
    return Path(shutil.copy(path, "channel.npz"))


def test_the_receiver_says_how_to_replay_the_channel(measurement):
    _, output = measurement
    assert "Replay them with --channel rx/channel.npz" in output


@pytest.mark.parametrize("seed", range(3))
def test_the_replayed_channel_has_the_true_frequency_response(channel_path, seed):
    true_power_gains = np.abs(1 + 0.708 * np.exp(1j - 2j * np.pi * 3 * SUBCARRIERS / 64)) ** 2
    power_gains = Channel(ChannelSettings(kind=str(channel_path)), 0, seed).carrier_power_gains()
    assert power_gains == pytest.approx(true_power_gains / true_power_gains.mean(), abs=0.2)


def test_a_loopback_replays_the_channel_and_its_regression_case_keeps_a_copy(channel_path):
    run_cli("loopback", CHAIR_PATH, "--channel", channel_path, "--snr", 20, "--no-emd", "--out", "loopback")
    assert get_frame_field(Path("loopback"), "snr_db_measured") == pytest.approx([20], abs=1.5)
    run_cli("regress", "keep", "loopback", "case")
    channel_path.unlink()
    run_cli("regress", "check", "case")


def test_a_sweep_has_more_distortion_in_the_measured_channel_than_in_awgn(channel_path):
    options = ("--codec", "analog", "--snr", 20, "--rate", 128, "--objects", 2, "--frames", 8)
    run_cli("sweep", "--channel", f"awgn,{channel_path}", *options, "--out", "sweep")
    awgn_point, measured_point = json.loads(Path("sweep/results.json").read_text())["points"]
    assert measured_point["mean"]["cd"] > 1.05 * awgn_point["mean"]["cd"]


def test_estimator_training_examples_have_the_frequency_response_of_a_measured_channel():
    frequency_response = 1 + 0.7 * np.exp(-2j * np.pi * 2 * SUBCARRIERS / 64)
    save_measured_channel(Path("room.npz"), np.tile(frequency_response, (3, 1)), np.arange(3.0), SUBCARRIERS * 31_250.0)
    run_cli("data", "--channels", 6, "--channel", "room.npz", "--out", "examples")
    example_magnitudes = np.abs(np.load("examples/channels-train.npz")["gains"]).mean(1)
    correlations = [np.corrcoef(magnitudes, np.abs(frequency_response))[0, 1] for magnitudes in example_magnitudes]
    assert min(correlations) > 0.99
