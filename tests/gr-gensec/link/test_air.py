"""The symbol-level and waveform simulators."""

from gensec.link.air import SymbolAir, WaveformAir
from gensec.phy.channel import ChannelSettings


def test_both_simulators_deliver_a_payload_with_the_same_airtime(send_signs):
    (symbol_record,) = send_signs([20_000], SymbolAir(ChannelSettings(), 15), rate=20_000)
    (waveform_record,) = send_signs([20_000], WaveformAir(ChannelSettings(), 15), rate=20_000)
    # An OFDM symbol of 72 samples carries 44 complex symbols.
    payload_samples = 10_000 * 72 / 44
    assert symbol_record.airtime_samples == waveform_record.airtime_samples > payload_samples
    assert symbol_record.metrics == waveform_record.metrics == {"errors": 0}
