"""A burst that is damaged partway through is flagged, and its reliabilities still predict its errors."""

import numpy as np
import pytest

from gensec.link.burst_trials import make_random_frame
from gensec.phy.channel import ChannelSettings
from gensec.phy.modes import mode_for
from gensec.phy.transmitter import modulate_burst
from support import HACKRF_CHANNEL, apply_channel, receive_bursts

FADE_AMPLITUDE = 0.03


def transmit_burst(damage, snr_db, rate, seed, settings=HACKRF_CHANNEL):
    """Send a random burst with `damage` in its second half. Return the received burst or None, and the sent symbols."""
    rng = np.random.default_rng(seed)
    frame = make_random_frame(seed, rate, rng)
    samples = modulate_burst([frame], mode_for(snr_db)).samples
    start = int(len(samples) * rng.uniform(0.5, 0.7))
    length = len(samples) // 5
    if damage == "permanent-fade":
        samples[start:] *= FADE_AMPLITUDE
    elif damage == "short-fade":
        samples[start : start + length] *= FADE_AMPLITUDE
    elif damage == "interference":
        samples[start : start + length] += rng.normal(size=(length, 2)) @ [0.7, 0.7j]
    stream = apply_channel(np.pad(samples, (0, 2000)), snr_db, settings, seed)
    if damage == "dropped-samples":
        stream = np.delete(stream, slice(start + 330, start + 1330))
    bursts = receive_bursts(stream)
    return (bursts[0] if bursts else None), frame.symbols


@pytest.mark.parametrize("damage", ["dropped-samples", "permanent-fade", "short-fade", "interference"])
@pytest.mark.parametrize(("snr_db", "rate"), [(25, 1024), (10, 512), (10, 8192)])
class TestDamagedBursts:
    @pytest.fixture(scope="class")
    def trial_cache(self):
        return {}

    @pytest.fixture
    def trials(self, trial_cache, damage, snr_db, rate):
        """Ten pairs of a received burst and its sent symbols, computed once for all tests of this class."""
        key = (damage, snr_db, rate)
        if key not in trial_cache:
            trial_cache[key] = [transmit_burst(damage, snr_db, rate, seed) for seed in range(10)]
        return trial_cache[key]

    @pytest.fixture
    def squared_errors(self, trials):
        return np.concatenate([(burst.frames[0].lmmse() - sent_symbols) ** 2 for burst, sent_symbols in trials])

    @pytest.fixture
    def predicted_errors(self, trials):
        return 1 - np.concatenate([burst.frames[0].reliability() for burst, _ in trials])

    def test_every_burst_is_flagged(self, trials):
        assert [burst.damaged for burst, _ in trials] == [True] * 10

    def test_the_reliabilities_predict_the_mean_squared_error(self, squared_errors, predicted_errors):
        assert squared_errors.mean() == pytest.approx(predicted_errors.mean(), rel=0.2)

    def test_the_undamaged_symbols_stay_reliable(self, squared_errors, predicted_errors, snr_db):
        undamaged_error = 1 / (1 + 10 ** (min(snr_db, 20) / 10))
        is_reliable = predicted_errors < 2 * undamaged_error
        assert is_reliable.mean() > 0.3
        assert squared_errors[is_reliable].mean() < 2 * predicted_errors[is_reliable].mean() + 0.01


@pytest.mark.parametrize(
    "settings", [HACKRF_CHANNEL, ChannelSettings(kind="tdl-a", doppler_hz=50)], ids=["hackrf", "tdl"]
)
@pytest.mark.parametrize("snr_db", [40, 10, -5])
def test_an_undamaged_burst_is_never_flagged(snr_db, settings):
    trials = [transmit_burst(None, snr_db, 1024, seed, settings) for seed in range(40)]
    bursts = [burst for burst, _ in trials if burst is not None]
    assert len(bursts) > 35
    assert not any(burst.damaged for burst in bursts)
