import numpy as np
import pytest

from gensec.link.air import SymbolAir, WaveformAir
from gensec.link.messages import Payload
from gensec.phy.channel import ChannelSettings
from gensec.phy.header import Header
from gensec.phy.modes import MODES
from gensec.phy.numerology import CYCLIC_PREFIX_SAMPLES, SYMBOL_SAMPLES
from gensec.phy.transmitter import Frame, modulate_burst
from support import apply_channel, measure_snr_db, receive_bursts

UNEVEN_AMPLITUDES = np.r_[np.full(16, 6.2), np.full(1008, 0.63)]
"""The RMS of each real symbol in a payload that has 60% of its energy in 16 symbols."""


def make_uneven_frame(sequence, rng):
    return Frame(UNEVEN_AMPLITUDES * rng.standard_normal(len(UNEVEN_AMPLITUDES)), Header(sequence))


def test_uneven_payloads_cause_no_spectral_lines(rng):
    bursts = np.array([modulate_burst([make_uneven_frame(index, rng)], MODES[0]).samples for index in range(100)])
    ofdm_symbols = bursts[:, MODES[0].preamble_samples :].reshape(-1, SYMBOL_SAMPLES)[:, CYCLIC_PREFIX_SAMPLES:]
    bin_powers = np.mean(np.abs(np.fft.fft(ofdm_symbols)) ** 2, 0)
    assert bin_powers.max() < 1.2 * np.median(bin_powers)


def test_receiver_recovers_a_spread_payload(rng):
    frame = make_uneven_frame(0, rng)
    bursts = receive_bursts(apply_channel(modulate_burst([frame], MODES[0]).samples, 20))
    (received_frame,) = bursts[0].frames
    assert measure_snr_db(received_frame.lmmse(), frame.symbols) > 18


@pytest.mark.parametrize("seed", range(5))
def test_both_simulators_report_one_accurate_reliability_for_a_spread_payload(seed, rng):
    symbols = UNEVEN_AMPLITUDES * rng.choice([-1, 1], len(UNEVEN_AMPLITUDES))
    payload = Payload(symbols, mode=3)
    settings = ChannelSettings(kind="tdl-c", delay_spread_ns=400, doppler_hz=0)
    symbol_level = SymbolAir(settings, 15, seed).carry([payload])[1]
    waveform_level = WaveformAir(settings, 15, seed).carry([payload])[1]

    assert np.ptp(symbol_level.reliability) == np.ptp(waveform_level.reliability) == 0
    predicted_error = 1 - waveform_level.reliability[0]
    assert predicted_error == pytest.approx(1 - symbol_level.reliability[0], rel=0.2)
    assert np.mean((waveform_level.symbols - symbols) ** 2) == pytest.approx(predicted_error, rel=0.25)
