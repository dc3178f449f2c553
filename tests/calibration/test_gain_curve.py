"""`gensec curve` and `gensec sweep --radio`, which step the TX gain of the virtual radio."""

import json
from pathlib import Path

import numpy as np
import pytest

from gensec_models.clouds.sources import load_source
from gensec_tools.codec_names import open_codec
from support import CHAIR_PATH, HORSE_PATH, REPOSITORY_ROOT
from virtual_radio.harness import RX_OPTIONS, USRP

RADIO_OPTIONS = ("--radio", USRP, *RX_OPTIONS, "--power", "average")


@pytest.fixture(scope="module")
def curve_directory(open_virtual_radio, tmp_path_factory):
    """The output of `gensec curve` from -8 to 2 dB, where the curve is steep enough for 40 frames to fix the gap."""
    directory = tmp_path_factory.mktemp("curve")
    gain_options = ("--min-tx-gain", 14, "--max-tx-gain", 24, "--step-db", 5)
    objects = (CHAIR_PATH, HORSE_PATH, "--repeat", 20, "--rate", 256)
    with open_virtual_radio(directory) as virtual_radio:
        virtual_radio.start_cli("curve", *objects, *RADIO_OPTIONS, *gain_options, "--out", "out").wait_for_exit()
    return directory / "out"


@pytest.fixture
def curve(curve_directory):
    return json.loads((curve_directory / "curve.json").read_text())


@pytest.mark.xdist_group("curve")
class TestCurve:
    def test_snr_follows_the_tx_gain(self, curve):
        assert [step["tx_gain_db"] for step in curve["steps"]] == [14, 19, 24]
        assert np.diff([step["snr_db"] for step in curve["steps"]]) == pytest.approx([5, 5], abs=0.7)

    def test_measured_quality_matches_the_simulation(self, curve):
        assert all(step["outages"] <= 1 for step in curve["steps"])
        # The seed fixes each gap to 0.05 dB. Between seeds it varies by 0.5 dB, since a frame's CD varies by a third.
        gaps_db = [step["gap_db"] for step in curve["steps"]]
        assert np.max(np.abs(gaps_db)) < 2.5
        assert abs(np.mean(gaps_db)) < 2

    def test_plot_is_written(self, curve_directory):
        assert (curve_directory / "curve.png").stat().st_size > 10_000

    def test_json_keeps_the_keys_of_release_0_2_0(self, curve):
        # No command reads the file, but users' scripts depend on its keys.
        released = json.loads((REPOSITORY_ROOT / "tests/released/0.2.0/radio/curve.json").read_text())
        assert curve.keys() >= released.keys()
        assert curve["steps"][0].keys() >= released["steps"][0].keys()


def test_sweep_over_a_radio_shows_the_digital_cliff(virtual_radio):
    codec_options = ("--codec", "digital,modulation=qpsk", "--codec", "capacity", "--rate", 512)
    gain_options = ("--min-tx-gain", 16, "--max-tx-gain", 34, "--step-db", 16)
    options = (*codec_options, "--data", CHAIR_PATH, "--frames", 4, *RADIO_OPTIONS, *gain_options)
    assert "Left out" in virtual_radio.start_cli("sweep", *options, "--out", "out").wait_for_exit()
    low_gain, high_gain = json.loads(Path("out/results.json").read_text())["points"]
    assert (low_gain["tx_gain_db"], low_gain["outages"]) == (16, 4)
    assert (high_gain["tx_gain_db"], high_gain["outages"]) == (32, 0)
    assert high_gain["snr_db"] - low_gain["snr_db"] == pytest.approx(16, abs=1.5)
    outage_cd = open_codec("digital").outage_metrics(load_source(CHAIR_PATH).points)["cd"]
    assert low_gain["mean"]["cd"] == pytest.approx(outage_cd)
    assert high_gain["mean"]["cd"] < low_gain["mean"]["cd"] / 2
    assert "at SNR" in Path("out/table.md").read_text()
