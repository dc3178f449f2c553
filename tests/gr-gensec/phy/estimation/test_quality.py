"""The measured Doppler and delay spreads, and their effect on the choice of burst mode."""

import numpy as np
import pytest

from gensec.link.air import WaveformAir
from gensec.link.burst_trials import make_random_payload
from gensec.link.channel_smoothing import ChannelSpreads
from gensec.link.link_adaptation import select_tx_parameters
from gensec.phy.channel import ChannelSettings
from gensec.phy.config import FORMAT_2
from gensec.phy.modes import MODES
from gensec.phy.numerology import DEFAULT_SAMPLE_RATE_HZ, SYMBOL_SAMPLES


def measure_spreads(settings, rng):
    """Return the Doppler spread in Hz and the delay spread in ns that the feedback reports after 20 bursts."""
    simulator = WaveformAir(settings, 25)
    for _ in range(20):
        simulator.carry([make_random_payload(0, 4096, MODES[2], rng)])
    feedback = simulator.feedback()
    doppler_spread_hz = feedback.doppler_per_symbol * DEFAULT_SAMPLE_RATE_HZ / SYMBOL_SAMPLES
    delay_spread_ns = feedback.delay_spread_samples / DEFAULT_SAMPLE_RATE_HZ * 1e9
    return doppler_spread_hz, delay_spread_ns


def test_awgn_channel_has_no_spreads(rng):
    doppler_spread_hz, delay_spread_ns = measure_spreads(ChannelSettings(), rng)
    assert doppler_spread_hz == pytest.approx(0, abs=5)
    assert delay_spread_ns == pytest.approx(0, abs=10)


def test_feedback_reports_the_rms_doppler_spread(rng):
    doppler_spread_hz, _ = measure_spreads(ChannelSettings(kind="rayleigh", doppler_hz=1000), rng)
    assert doppler_spread_hz == pytest.approx(1000 / np.sqrt(2), rel=0.4)


def test_feedback_reports_the_rms_delay_spread(rng):
    _, delay_spread_ns = measure_spreads(ChannelSettings(kind="tdl-a", delay_spread_ns=300), rng)
    assert delay_spread_ns == pytest.approx(300, rel=0.4)


@pytest.mark.parametrize(("doppler_per_symbol", "expected_mode_index"), [(0, 4), (0.025, 2)])
def test_doppler_spread_limits_the_preamble_length(doppler_per_symbol, expected_mode_index):
    plan = select_tx_parameters(10, FORMAT_2, fade_margin_db=20, spreads=ChannelSpreads(doppler_per_symbol))
    assert plan.mode.index == expected_mode_index


@pytest.mark.parametrize(("delay_spread_samples", "expected_mode_index"), [(0, 0), (1, 1)])
def test_delay_spread_selects_a_more_robust_mode(delay_spread_samples, expected_mode_index):
    plan = select_tx_parameters(8, FORMAT_2, spreads=ChannelSpreads(0, delay_spread_samples))
    assert plan.mode.index == expected_mode_index
