"""The receiver's running SNR estimate."""

import numpy as np
import pytest

from gensec.link.channel_smoothing import SnrSmoother


def estimate_snr_and_margin_db(measurements_db):
    smoother = SnrSmoother()
    for snr_db in measurements_db:
        smoother.add_measurement(snr_db)
    return smoother.get_estimate()


def estimate_snr_db(*measurements_db):
    snr_db, _ = estimate_snr_and_margin_db(measurements_db)
    return snr_db


@pytest.fixture
def rayleigh_snrs_db(rng):
    """The SNRs of 100 bursts in Rayleigh fading, with a mean of 0 dB."""
    return 10 * np.log10(rng.exponential(size=100))


@pytest.fixture
def static_snrs_db(rng):
    """The measured SNRs of 60 bursts in a static channel at 5 dB."""
    return rng.normal(5, 0.3, 60)


def test_fades_are_averaged_as_linear_power(rng):
    for snrs in 10 * rng.exponential(size=(40, 100)):
        assert abs(estimate_snr_db(*10 * np.log10(snrs)) - 10 * np.log10(snrs.mean())) < 0.1


def test_rayleigh_fading_gets_a_margin_above_10_db(rng):
    for snrs in 10 * rng.exponential(size=(40, 100)):
        _, fade_margin_db = estimate_snr_and_margin_db(10 * np.log10(snrs))
        assert fade_margin_db > 10


def test_three_deep_fades_are_not_mistaken_for_a_step(rayleigh_snrs_db):
    assert estimate_snr_db(*rayleigh_snrs_db, -30, -25, -25) == pytest.approx(0, abs=1)


def test_a_step_is_tracked_in_rayleigh_fading(rayleigh_snrs_db):
    snrs_after_step_db = rayleigh_snrs_db[:10] - 25
    assert estimate_snr_db(*rayleigh_snrs_db, *snrs_after_step_db) == pytest.approx(-25, abs=3)


@pytest.mark.parametrize("step_db", [-25, -4, 4, 25])
def test_a_step_in_a_static_channel_is_tracked_after_three_bursts(static_snrs_db, step_db, rng):
    snrs_after_step_db = rng.normal(5 + step_db, 0.3, 3)
    assert estimate_snr_db(*static_snrs_db, *snrs_after_step_db) == pytest.approx(5 + step_db, abs=0.6)


@pytest.mark.parametrize("drop_db", [4, 25])
def test_one_weak_burst_is_not_mistaken_for_a_step(static_snrs_db, drop_db):
    assert estimate_snr_db(*static_snrs_db, 5 - drop_db, 5, 5, 5) == pytest.approx(5, abs=0.3)
