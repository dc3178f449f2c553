"""`gensec calibrate` against a virtual radio with known impairments."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

from gensec.radio.settings import DEFAULT_RADIO_PHY_CONFIG, RadioSettings
from gensec_models.base.errors import InputError
from support import CHAIR_PATH, get_frame_field, load_report
from virtual_radio.harness import HACKRF_1, HACKRF_2, RX_OPTIONS, TX_OPTIONS, USRP

RADIO_PAIRS = {"usrp": (USRP, USRP), "hackrf": (HACKRF_1, HACKRF_2)}
IMPAIRMENTS = {"ppm": -31.4, "iq_gain_db": 1.2, "iq_phase_deg": -7, "dc": 0.05, "saturation_db": -14, "path_db": 10}

# Rapp's amplifier of smoothness 2 compresses by 1 dB at (10^0.2 - 1)^0.25 of its saturation amplitude. The tone's
# amplitude is 0.7, and the virtual transmitter has unit gain at a setting of 47 dB.
COMPRESSION_GAIN_DB = 47 + IMPAIRMENTS["saturation_db"] + 5 * np.log10(10**0.2 - 1) - 20 * np.log10(0.7)

# Each field of the profile, with its true value and the tolerance.
EXPECTED_PROFILE = {
    "frequency_error_ppm": (IMPAIRMENTS["ppm"], 0.5),
    "iq_gain_db": (IMPAIRMENTS["iq_gain_db"], 0.1),
    "iq_phase_deg": (IMPAIRMENTS["iq_phase_deg"], 1),
    "compression_tx_gain_db": (COMPRESSION_GAIN_DB, 1),
    "dc_dbfs": (20 * np.log10(IMPAIRMENTS["dc"] * 2**0.5), 0.5),
    "noise_floor_dbfs": (-40, 1.5),
}


@pytest.fixture(scope="module", params=RADIO_PAIRS)
def calibration(request, open_virtual_radio, tmp_path_factory):
    """A calibration of a pair of radios that have `IMPAIRMENTS`."""
    tx_radio, rx_radio = RADIO_PAIRS[request.param]
    radio_options = ("--radio", tx_radio, "--rx-radio", rx_radio, "--freq", "2.45e9", "--rx-gain", 36)
    directory = tmp_path_factory.mktemp("calibration")
    with open_virtual_radio(directory) as virtual_radio:
        virtual_radio.set_parameters(**IMPAIRMENTS)
        virtual_radio.start_cli("calibrate", *radio_options, "--max-tx-gain", 47, "--out", "out").wait_for_exit()
    return SimpleNamespace(
        tx_radio=tx_radio,
        radio_options=radio_options,
        profile_path=directory / "out/profile.yaml",
        final_tx_gain_db=virtual_radio.parameters["tx_gain_db"],
    )


@pytest.mark.xdist_group("calibration")
class TestCalibration:
    @pytest.mark.parametrize("field", EXPECTED_PROFILE)
    def test_profile_matches_the_impairment(self, calibration, field):
        expected, tolerance = EXPECTED_PROFILE[field]
        assert yaml.safe_load(calibration.profile_path.read_text())[field] == pytest.approx(expected, abs=tolerance)

    def test_plot_is_written(self, calibration):
        assert calibration.profile_path.with_suffix(".png").stat().st_size > 10_000

    def test_transmitter_is_left_at_its_lowest_gain(self, calibration):
        assert calibration.final_tx_gain_db == 0

    def test_profile_is_rejected_at_a_distant_frequency(self, calibration):
        with pytest.raises(InputError, match="calibrate again"):
            RadioSettings.parse(
                calibration.tx_radio, 915e6, profile=calibration.profile_path, phy_config=DEFAULT_RADIO_PHY_CONFIG
            )

    def test_profile_improves_an_overdriven_link(self, calibration, virtual_radio):
        virtual_radio.set_parameters(**IMPAIRMENTS)
        command = ("link", CHAIR_PATH, "--repeat", 10, "--rate", 512, *calibration.radio_options, "--tx-gain", 47)
        uncalibrated = Path("uncalibrated")
        calibrated = Path("calibrated")
        virtual_radio.start_cli(*command, "--out", uncalibrated).wait_for_exit()
        link = virtual_radio.start_cli(*command, "--profile", calibration.profile_path, "--out", calibrated)
        assert "limited by the profile's compression point" in link.wait_for_exit()
        uncalibrated_snr_db = np.mean(get_frame_field(uncalibrated, "snr_db_measured"))
        assert np.mean(get_frame_field(calibrated, "snr_db_measured")) > uncalibrated_snr_db + 6
        assert load_report(calibrated)["summary"]["mean"]["cd"] < load_report(uncalibrated)["summary"]["mean"]["cd"]


def test_inexact_gain_steps_are_not_taken_for_compression(virtual_radio):
    virtual_radio.set_parameters(gain_slope=0.92, saturation_db=30, path_db=10)
    options = ("--radio", USRP, "--freq", "915e6", "--rx-gain", 30, "--max-tx-gain", 46)
    assert "compression_tx_gain_db: not reached" in virtual_radio.start_cli("calibrate", *options).wait_for_exit()


def test_calibration_without_a_cable_names_what_to_check(virtual_radio):
    virtual_radio.set_parameters(path_db=-100)
    process = virtual_radio.start_cli("calibrate", "--radio", USRP, "--freq", "915e6", "--max-tx-gain", 6)
    assert "check cable" in process.wait_for_exit(expected_status=1)


def test_remote_calibration_gives_a_usable_profile(virtual_radio):
    impairments = {"ppm": -31, "iq_gain_db": 0.6, "iq_phase_deg": -3}
    virtual_radio.set_parameters(**impairments)
    sender = virtual_radio.start_cli("tone", "--radio", USRP, *TX_OPTIONS)
    virtual_radio.switch_network_namespace()
    virtual_radio.start_cli("calibrate", "--remote", "--radio", USRP, *RX_OPTIONS, "--out", "out").wait_for_exit()
    sender.interrupt(expected_status=130)
    profile = yaml.safe_load(Path("out/profile.yaml").read_text())
    measured = [profile[field] for field in ("frequency_error_ppm", "iq_gain_db", "iq_phase_deg")]
    assert measured == pytest.approx(list(impairments.values()), abs=0.15)

    options = ("--radio", USRP, *TX_OPTIONS, "--profile", "out/profile.yaml", "--no-emd")
    virtual_radio.start_cli("link", CHAIR_PATH, *options, "--out", "link").wait_for_exit()
    assert get_frame_field(Path("link"), "status") == ["ok"]
