"""Loading channel measurements from .npz files."""

import numpy as np
import pytest

from gensec.phy.numerology import SUBCARRIERS
from gensec_models.base.errors import InputError
from gensec_models.measured_channel import load_measured_channel
from support import require_reference_data

WIFI_SUBCARRIER_SPACING_HZ = 312.5e3


def test_the_random_gain_phase_and_delay_of_each_snapshot_are_removed(rng):
    """A Wi-Fi card adds such errors to every CSI measurement."""
    frequencies_hz = np.arange(-28, 29, 2) * WIFI_SUBCARRIER_SPACING_HZ
    times_s = np.arange(300) / 1000
    true_responses = 1 + 0.8 * np.exp(-2j * np.pi * (frequencies_hz * 150e-9 - 2 * times_s[:, None]))
    gain_errors = rng.uniform(0.9, 1.1, (300, 1))
    phase_errors_cycles = rng.random((300, 1))
    delay_errors_s = rng.normal(0, 3e-8, (300, 1))
    errors = gain_errors * np.exp(2j * np.pi * (phase_errors_cycles + frequencies_hz * delay_errors_s))
    np.savez("card.npz", h=true_responses * errors, t=times_s + 1e9, f=frequencies_hz)

    channel = load_measured_channel("card.npz", 1.5e6)

    responses = channel.compute_frequency_responses(channel.interpolate_path_gains(0, times_s), frequencies_hz)
    assert np.corrcoef(np.abs(responses).ravel(), np.abs(true_responses).ravel())[0, 1] > 0.99
    assert np.mean(np.abs(np.diff(responses, axis=0)) ** 2) < 0.002 * np.mean(np.abs(responses) ** 2)


@pytest.mark.parametrize("name", ["intel5300_1khz", "intel5300_10hz", "atheros_2437mhz"])
def test_a_real_measurement_is_normalized_to_unit_power(name):
    channel = load_measured_channel(require_reference_data(f"air/csi_csiread/{name}.npz"), 15e6)
    path_gains = channel.interpolate_path_gains(0, np.linspace(0, 200, 5000))
    responses = channel.compute_frequency_responses(path_gains, SUBCARRIERS * WIFI_SUBCARRIER_SPACING_HZ)
    assert np.mean(np.abs(responses) ** 2) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    ("arrays", "expected_message"),
    [
        ({"h": np.ones((5, 48))}, "arrays h, t and f"),
        ({"h": np.ones((5, 48)), "t": np.arange(4), "f": SUBCARRIERS}, "h must be"),
        ({"h": np.ones((5, 48)), "t": np.zeros(5), "f": SUBCARRIERS}, "different times"),
        ({"h": np.ones((5, 48)), "t": np.arange(5), "f": SUBCARRIERS}, "less than the bandwidth"),
        ({"h": np.ones((5, 48)), "t": np.arange(5), "f": SUBCARRIERS, "format_version": 2}, "format version 2"),
    ],
)
def test_the_error_for_an_invalid_file_names_the_file_and_the_cause(arrays, expected_message):
    np.savez("bad.npz", **arrays)
    with pytest.raises(InputError, match=f"bad.npz: .*{expected_message}"):
        load_measured_channel("bad.npz", 1.5e6)
