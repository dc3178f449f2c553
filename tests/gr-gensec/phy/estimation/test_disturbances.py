import numpy as np
import pytest

from gensec.link.burst_trials import make_random_frame
from gensec.link.deframer import Deframer
from gensec.phy.channel import ChannelSettings
from gensec.phy.config import FORMAT_2
from gensec.phy.dsp import shift_frequency
from gensec.phy.modes import MODES
from gensec.phy.transmitter import modulate_burst
from support import apply_channel, measure_snr_db, receive_bursts


def test_subcarriers_under_an_interferer_get_a_low_reliability(rng):
    frame = make_random_frame(0, 20_000, rng)
    stream = apply_channel(modulate_burst([frame], MODES[3]).samples, 20, ChannelSettings())
    white_noise = rng.normal(size=(len(stream), 2)) @ [1, 1j]
    low_pass_noise = np.convolve(white_noise, np.hanning(33) / 3.5, "same")
    (burst,) = receive_bursts(stream + 0.1 * shift_frequency(low_pass_noise, 0.2))
    is_reliable = burst.frames[0].reliability() > 0.95
    assert 0.5 < is_reliable.mean() < 0.95
    assert measure_snr_db(burst.frames[0].lmmse()[is_reliable], frame.symbols[is_reliable]) > 16


@pytest.mark.parametrize(("power_level", "snr_db"), [(7, 0), (6, 14), (6, 25), (4, 12), (3, 30)])
def test_missing_samples_count_as_damage_but_limiter_distortion_does_not(power_level, snr_db, rng):
    bursts = [
        modulate_burst([make_random_frame(index, 640, rng)], MODES[0], power_level).samples for index in range(200)
    ]
    bursts[7][-300:] = 0
    samples = np.concatenate([np.pad(burst, 200) for burst in bursts])
    frames = Deframer(FORMAT_2).push(apply_channel(np.pad(samples, 25_000), snr_db))
    assert [index for index, frame in enumerate(frames) if frame.measurements.damaged] == [7]
