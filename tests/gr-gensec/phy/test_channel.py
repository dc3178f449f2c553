import numpy as np
import pytest

from gensec.phy.channel import Channel, ChannelSettings
from gensec.phy.dsp import shift_frequency
from gensec.phy.impairments import parse_impairments
from gensec.phy.numerology import BURST_RMS

TONE_FREQUENCY = 1 / 8
TONE = BURST_RMS * shift_frequency(np.ones(2**17), TONE_FREQUENCY)
IMPAIRED_FADING = ChannelSettings(kind="tdl-a", impairments=parse_impairments("hackrf,drops_per_s=50"))


def test_snr_is_per_subcarrier():
    noise = Channel(ChannelSettings(), snr_db=7, seed=0).push(np.zeros(2**18))
    oversampling_db = 1.25  # The subcarriers occupy 3/4 of the sampled band.
    assert 10 * np.log10(BURST_RMS**2 / np.var(noise)) == pytest.approx(7 - oversampling_db, abs=0.03)


def test_output_does_not_depend_on_buffer_sizes(rng):
    expected = Channel(IMPAIRED_FADING, snr_db=5, seed=1).push(TONE)
    channel = Channel(IMPAIRED_FADING, snr_db=5, seed=1)
    buffers = np.split(TONE, np.sort(rng.integers(len(TONE), size=50)))
    np.testing.assert_array_equal(np.concatenate([channel.push(buffer) for buffer in buffers]), expected)


def test_output_depends_on_the_seed():
    first, second = (Channel(IMPAIRED_FADING, snr_db=5, seed=seed).push(TONE[:8192]) for seed in (1, 2))
    assert not np.array_equal(first[:1000], second[:1000])


@pytest.mark.parametrize("kind", ["rayleigh", "tdl-a", "tdl-c", "tdl-d"])
def test_reported_response_matches_the_output(kind):
    channel = Channel(ChannelSettings(kind=kind, doppler_hz=200), snr_db=100, seed=3)
    output = channel.push(TONE)
    times = np.arange(100, len(TONE), 997)
    latency_samples = 12
    gains = channel.fading.compute_response(times, np.array([TONE_FREQUENCY]))[:, 0]
    np.testing.assert_allclose(output[times], gains * TONE[times - latency_samples], atol=1e-3)


def test_extra_loss_has_the_mean_and_deviation_of_umi_line_of_sight():
    settings = ChannelSettings(distance_m=100)
    losses_db = [Channel(settings, snr_db=0, seed=seed).extra_loss_db for seed in range(400)]
    assert np.mean(losses_db) == pytest.approx(18.55, abs=0.5)
    assert np.std(losses_db) == pytest.approx(4, abs=0.5)
