import numpy as np
import pytest
from scipy.special import j0

from gensec.phy.channel_models import CHANNEL_MODELS
from gensec.phy.fading import JakesFading

MAX_DOPPLER = 1e-5


def draw_center_gains(name, times_samples, rng):
    """Return the gains at the carrier frequency of 3,000 realizations, of shape (3000, time_count)."""
    gains = []
    for _ in range(3000):
        fading = JakesFading(
            CHANNEL_MODELS[name], delay_spread_samples=0.6, max_doppler=MAX_DOPPLER, rician_k_db=10, rng=rng
        )
        gains.append(fading.compute_response(times_samples, np.zeros(1))[:, 0])
    return np.array(gains)


@pytest.mark.parametrize(("name", "variance"), [("awgn", 0), ("rayleigh", 1), ("rician", 21 / 121), ("tdl-a", 1)])
def test_power_gain_has_unit_mean_and_the_theoretical_variance(name, variance, rng):
    power_gains = np.abs(draw_center_gains(name, np.zeros(1), rng)) ** 2
    assert np.mean(power_gains) == pytest.approx(1, abs=0.06)
    assert np.var(power_gains) == pytest.approx(variance, rel=0.15, abs=1e-9)


def test_autocorrelation_is_that_of_the_jakes_spectrum(rng):
    times_samples = np.linspace(0, 1e5, 9)
    gains = draw_center_gains("rayleigh", times_samples, rng)
    autocorrelation = (gains * gains[:, :1].conj()).mean(0)
    np.testing.assert_allclose(autocorrelation, j0(2 * np.pi * MAX_DOPPLER * times_samples), atol=0.06)
