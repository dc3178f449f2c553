import numpy as np
import pytest

from gensec.link.burst_trials import make_random_frame
from gensec.phy.channel import Channel, ChannelSettings
from gensec.phy.impairments import Impairments
from gensec.phy.modes import MODES, mode_for
from gensec.phy.numerology import DEFAULT_SAMPLE_RATE_HZ
from gensec.phy.transmitter import modulate_burst
from support import apply_channel, measure_snr_db, receive_bursts


@pytest.mark.parametrize("offset_hz", [-115e3, 115e3])
@pytest.mark.parametrize("mode", MODES)
def test_receiver_measures_the_carrier_frequency_offset(mode, offset_hz, rng):
    samples = np.pad(modulate_burst([make_random_frame(0, 256, rng)], mode).samples, 5000)
    channel = Channel(ChannelSettings(impairments=Impairments(carrier_offset_hz=offset_hz)), snr_db=100, seed=0)
    (burst,) = receive_bursts(channel.push(samples)[1024:])
    assert burst.channel_estimate.offsets.cfo * DEFAULT_SAMPLE_RATE_HZ == pytest.approx(offset_hz, abs=30)


@pytest.mark.parametrize("snr_db", [25, -5, -15])
def test_sampling_frequency_offset_does_not_degrade_the_end_of_a_long_burst(snr_db, rng):
    frame = make_random_frame(0, 100_000, rng)
    (burst,) = receive_bursts(apply_channel(modulate_burst([frame], mode_for(snr_db)).samples, snr_db))
    assert measure_snr_db(burst.frames[0].lmmse()[-30_000:], frame.symbols[-30_000:]) > snr_db - 1.2
