from dataclasses import replace

import numpy as np
import pytest

from gensec.sweeps.x_axes import X_AXES


@pytest.fixture
def trace(make_trace):
    """One analog point at a linear SNR of 3, with 6 real symbols per element and an airtime of 4,600 samples."""
    return make_trace("a", rates=[600], snrs_db=[10 * np.log10(3)])


def test_airtime_is_in_milliseconds(trace):
    assert X_AXES["airtime"].get_value(trace.points[0], trace) == pytest.approx(2.3)


def test_analog_symbols_count_with_their_shannon_capacity(trace):
    assert X_AXES["bits"].get_value(trace.points[0], trace) == pytest.approx(6)


def test_digital_codec_counts_with_its_source_bits(trace):
    digital_point = replace(trace.points[0], bits_per_element=2.5)
    assert X_AXES["bits"].get_value(digital_point, trace) == pytest.approx(2.5)


def test_energy_is_snr_times_airtime_in_the_occupied_band(trace):
    assert X_AXES["energy"].get_value(trace.points[0], trace) == pytest.approx(10 * np.log10(3 * 4600 * 48 / 64))


@pytest.mark.parametrize("axis_name", sorted(X_AXES.keys() - {"gain"}))
def test_simulated_point_has_a_value_on_every_axis_except_gain(trace, axis_name):
    assert np.isfinite(X_AXES[axis_name].get_value(trace.points[0], trace))


def test_simulated_point_has_no_gain(trace):
    assert X_AXES["gain"].get_value(trace.points[0], trace) is None
