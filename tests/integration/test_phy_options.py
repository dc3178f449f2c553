"""The commands' options for bandwidth, power constraint and burst aggregation."""

from contextlib import chdir
from pathlib import Path

import pytest

from gensec.radio.recording_reader import RecordingReader
from gensec.radio.resampling import approximate_rate_ratio
from gensec_models.base.errors import InputError
from support import CHAIR_PATH, HORSE_PATH, get_frame_field, load_report, run_cli


@pytest.fixture(scope="module")
def aggregated_run(tmp_path_factory):
    """The directory of a loopback of 56 objects at peak power, with up to 32 objects in a burst."""
    run_directory = tmp_path_factory.mktemp("aggregated") / "out"
    options = ("--rate", 256, "--repeat", 28, "--no-emd", "--power", "peak", "--snr", 5, "--objects-per-burst", 32)
    run_cli("loopback", CHAIR_PATH, HORSE_PATH, *options, "--out", run_directory)
    return run_directory


@pytest.mark.slow
def test_objects_share_bursts_and_their_overhead(aggregated_run):
    assert get_frame_field(aggregated_run, "status") == ["ok"] * 56
    assert len(set(get_frame_field(aggregated_run, "start_sample"))) == 2
    assert max(get_frame_field(aggregated_run, "airtime_samples")[:32]) <= 300


@pytest.mark.slow
def test_peak_power_raises_the_snr_to_the_value_that_the_codec_encoded_for(aggregated_run):
    expected_snrs_db = [11, *get_frame_field(aggregated_run, "snr_db_used")[1:]]
    assert get_frame_field(aggregated_run, "snr_db_measured") == pytest.approx(expected_snrs_db, abs=0.7)


@pytest.fixture(scope="module", params=[0.2e6, 1.234e6, 15e6])
def bandwidth_hz(request):
    return request.param


@pytest.fixture(scope="module")
def recording_directory(bandwidth_hz, tmp_path_factory):
    """A directory with the recording `air` at `bandwidth_hz`, and the runs `tx` and `rx` that wrote and read it."""
    directory = tmp_path_factory.mktemp("recording")
    tx_options = ("--snr", 10, "--rate", 256, "--bandwidth", bandwidth_hz)
    with chdir(directory):
        run_cli("tx", CHAIR_PATH, *tx_options, "--radio", "file:air", "--out", "tx")
        run_cli("rx", "--radio", "file:air", "--out", "rx")
    return directory


@pytest.mark.slow
def test_the_receiver_takes_the_sample_rate_from_the_recording(recording_directory, bandwidth_hz):
    settings = load_report(recording_directory / "rx")["settings"]
    assert settings["sample_rate_hz"] == pytest.approx(bandwidth_hz * 4 / 3)


@pytest.mark.slow
def test_the_score_reports_the_airtime_at_the_recorded_bandwidth(recording_directory, bandwidth_hz):
    result = run_cli("score", recording_directory / "tx", recording_directory / "rx", "--no-emd", "--out", "score")
    # The burst has 560 samples, at a sample rate of 4/3 of the bandwidth.
    airtime_ms = 560 * 750 / bandwidth_hz
    assert f"in {airtime_ms:.2f} ms" in result.stdout
    assert get_frame_field(Path("score"), "status") == ["ok"]


@pytest.mark.slow
def test_a_recording_is_rejected_at_another_bandwidth(recording_directory):
    with pytest.raises(InputError, match="was made with a bandwidth"):
        RecordingReader(str(recording_directory / "air"), 1.5e6)


@pytest.mark.parametrize("modem_bandwidth_hz", [0.2e6, 1e6, 1.234e6, 1_777_777, 5.5e6])
def test_any_bandwidth_has_a_small_resampling_ratio_to_the_radio_sample_rate(modem_bandwidth_hz):
    modem_sample_rate_hz = modem_bandwidth_hz * 4 / 3
    ratio = approximate_rate_ratio(8e6, modem_sample_rate_hz)
    assert ratio.numerator < 5000
    assert ratio * modem_sample_rate_hz == pytest.approx(8e6, rel=2e-6)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ("--bandwidth 1.5", "bandwidth_hz"),
        ("--bandwidth 20e6", "bandwidth_hz"),
        ("--bandwidth 2e5 --impairments carrier_offset_hz=2e5", "at this bandwidth"),
        ("--bandwidth 2e5 --channel rayleigh --doppler-hz 1000", "at this bandwidth"),
        ("--channel rice", "rice is neither"),
        ("--channel absent.npz", "absent.npz: No such file"),
    ],
)
def test_options_that_cannot_be_simulated_are_rejected(options, expected_message):
    assert expected_message in run_cli("loopback", CHAIR_PATH, *options.split(), expected_status=2).stderr
