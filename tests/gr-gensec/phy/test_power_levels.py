"""The peak limiter, and link adaptation for a transmitter that is limited by its peak power."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from gensec.link.air import WaveformAir
from gensec.link.burst_trials import make_random_payload
from gensec.link.control import LockstepControl
from gensec.link.framer import Framer
from gensec.link.link_adaptation import select_open_loop, select_tx_parameters
from gensec.phy.channel import ChannelSettings
from gensec.phy.config import FORMAT_2, PhyConfig
from gensec.phy.modes import MODES
from gensec.phy.numerology import BURST_RMS
from gensec.phy.power_levels import POWER_LEVELS
from gensec_tools.bench import interference
from gensec_tools.bench.modem_links import measure_link
from support import measure_snr_db, receive_bursts

PEAK_LIMITED = PhyConfig(power="peak")


@pytest.fixture(scope="module", params=range(1, len(POWER_LEVELS)))
def transmission(request):
    """A long burst at each limited power level, with its noiseless reception and its oversampled analog waveform."""
    payload = replace(make_random_payload(0, 50_000, MODES[0], np.random.default_rng(0)), level=request.param)
    samples = Framer(FORMAT_2).modulate_slot([payload], 0).samples
    (burst,) = receive_bursts(samples)
    return SimpleNamespace(
        power_level=POWER_LEVELS[request.param],
        sent_symbols=payload.symbols,
        samples=samples,
        analog_samples=interference.upsample_to_radio_rate(samples[:40_000]),
        received_burst=burst,
    )


def test_gain_matches_the_table(transmission):
    total_power = np.mean(np.abs(transmission.samples[1000:40_000]) ** 2)
    undistorted_power = total_power / (1 + 10 ** (-transmission.received_burst.snr_db / 10))
    gain_db = 10 * np.log10(undistorted_power / BURST_RMS**2)
    assert gain_db == pytest.approx(transmission.power_level.gain_db, abs=0.15)


def test_distortion_matches_the_table(transmission):
    snr_db = measure_snr_db(transmission.received_burst.frames[0].lmmse(), transmission.sent_symbols)
    assert snr_db == pytest.approx(-transmission.power_level.distortion_db, abs=1)


def test_peaks_stay_within_full_scale(transmission):
    assert np.abs(transmission.samples.view(np.float32)).max() <= 1
    assert np.percentile(np.abs(transmission.analog_samples), 99.9) < 1


def test_adjacent_channel_leakage_is_below_minus_40_dbc(transmission):
    assert interference.measure_adjacent_channel_dbc(transmission.analog_samples) < -40


@pytest.mark.parametrize(("snr_db", "min_payload_snr_db"), [(-10, -3), (0, 6), (10, 14)])
def test_payload_snr_rises_while_feedback_reports_the_reference_snr(snr_db, min_payload_snr_db):
    result = measure_link(ChannelSettings(), snr_db, 1024, 40, seed=1, phy_config=PEAK_LIMITED)
    assert result.correct_header_count == 40
    assert result.payload_snr_db > min_payload_snr_db
    assert abs(result.smoothed_error_db) < 0.7


def test_probing_finds_the_power_level_for_a_strong_link():
    simulator = WaveformAir(ChannelSettings(), 30, air_format=PEAK_LIMITED)
    control = LockstepControl(PEAK_LIMITED)
    while control.get_next_action() == "probe":
        simulator.carry([control.make_probe()])
        control.update_feedback(simulator.feedback())
    assert control.get_tx_parameters().power_level == select_tx_parameters(30, PEAK_LIMITED).power_level
    assert control.get_tx_parameters().snr_db == pytest.approx(32, abs=1.5)


@pytest.mark.parametrize("reference_snr_db", range(-20, 35, 5))
def test_open_loop_snr_gives_the_same_adaptation_as_feedback(reference_snr_db):
    closed_loop = select_tx_parameters(reference_snr_db, PEAK_LIMITED)
    open_loop = select_open_loop(closed_loop.snr_db, PEAK_LIMITED)
    assert open_loop.power_level == pytest.approx(closed_loop.power_level, abs=1)
    assert open_loop.mode == closed_loop.mode
