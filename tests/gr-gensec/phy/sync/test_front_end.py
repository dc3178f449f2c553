"""The stream statistics, and the diagnosis that they give when no frame is received."""

import re

import numpy as np
import pytest

from gensec.link.burst_trials import make_random_payload
from gensec.link.deframer import Deframer
from gensec.link.framer import Framer
from gensec.link.messages import Payload
from gensec.link.rx_diagnostics import diagnose_no_frames
from gensec.phy.channel import ChannelSettings
from gensec.phy.config import FORMAT_1, FORMAT_2
from gensec.phy.dsp import clip_iq, shift_frequency
from gensec.phy.impairments import Impairments
from gensec.phy.modes import MODES
from gensec.phy.numerology import DEFAULT_SAMPLE_RATE_HZ
from support import apply_channel


@pytest.fixture
def noise(rng):
    """Complex Gaussian noise whose I and Q have a standard deviation of 1, which is the full scale."""
    return rng.normal(size=(200_000, 2)) @ [1, 1j]


def diagnose_stream(stream):
    """Check that `stream` gives no frames, and return the receiver's explanation."""
    deframer = Deframer(FORMAT_2)
    assert deframer.push(stream) == []
    return diagnose_no_frames(deframer.stream_statistics, 0, DEFAULT_SAMPLE_RATE_HZ)


def test_diagnosis_reports_a_stream_of_zeros():
    assert "stream was silent" in diagnose_stream(np.zeros(200_000, complex))


def test_diagnosis_reports_the_noise_level(noise):
    assert "no signal, only steady noise at -4" in diagnose_stream(noise / 300)


def test_diagnosis_reports_clipping(noise):
    assert "clipped" in diagnose_stream(clip_iq(noise))


def test_diagnosis_reports_bursts_of_another_system(noise):
    is_in_burst = np.arange(len(noise)) % 50_000 < 9000
    assert re.search("from another system.*in bursts", diagnose_stream(noise / np.where(is_in_burst, 10, 300)))


def test_diagnosis_reports_the_frequency_of_a_tone(noise):
    tone = shift_frequency(np.full(len(noise), 0.1), -0.1)
    assert "a tone at -200 kHz" in diagnose_stream(noise / 300 + tone)


def test_diagnosis_reports_an_excessive_carrier_frequency_offset(rng):
    samples = Framer(FORMAT_2).modulate_slot([make_random_payload(0, 256, MODES[3], rng)], 0).samples
    settings = ChannelSettings(impairments=Impairments(carrier_offset_hz=-4e5))
    assert "-400 kHz off" in diagnose_stream(apply_channel(samples, 15, settings))


@pytest.mark.parametrize("phy_config", [FORMAT_1, FORMAT_2])
@pytest.mark.parametrize("gap_samples", [0, 1024, 9000])
def test_a_repeated_burst_is_not_mistaken_for_a_tone(phy_config, gap_samples, rng):
    for length in (32, 128, 256, 1024) * 3:
        amplitudes = np.where(np.arange(length) < length // 32, 4, 0.7)
        payload = Payload(rng.standard_normal(length) * amplitudes, mode=0)
        slot = Framer(phy_config, send_header=False, gap_samples=gap_samples).modulate_slot([payload], 0)
        deframer = Deframer(FORMAT_2)
        assert deframer.push(np.resize(slot.samples, 50_000))
        assert deframer.stream_statistics.tone_cycles_per_sample is None
