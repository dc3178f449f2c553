import numpy as np
import pytest

from gensec.phy.channel import Channel, ChannelSettings
from gensec.phy.dsp import shift_frequency
from gensec.phy.impairments import parse_impairments
from gensec.phy.numerology import BURST_RMS
from gensec_models.base.errors import InputError

TONE_FREQUENCY = 1 / 8
TONE = BURST_RMS * shift_frequency(np.ones(2**17), TONE_FREQUENCY)


def impair_tone(impairments):
    """Return `TONE` after a nearly noiseless channel with these impairments, without the filters' transient."""
    settings = ChannelSettings(impairments=parse_impairments(impairments))
    return Channel(settings, snr_db=100, seed=0).push(TONE)[1024:]


@pytest.mark.parametrize(
    ("impairments", "cycles_per_sample", "expected_db", "tolerance_db"),
    [
        ("carrier_offset_hz=-50e3", TONE_FREQUENCY - 0.025, 0, 0.01),
        ("clock_error_ppm=400", 1.0004 * TONE_FREQUENCY, 0, 0.02),
        ("dc_db=-5", 0, -5, 0.01),
        ("leakage_db=-20,carrier_offset_hz=1e5", 0.05, -20, 0.05),
        ("iq_image_db=-35", -TONE_FREQUENCY, -35, 0.01),
    ],
)
def test_spectral_line_has_the_expected_frequency_and_level(impairments, cycles_per_sample, expected_db, tolerance_db):
    amplitude = abs(shift_frequency(impair_tone(impairments), -cycles_per_sample).mean())
    assert 20 * np.log10(amplitude / BURST_RMS) == pytest.approx(expected_db, abs=tolerance_db)


def test_phase_noise_has_the_requested_rms():
    phase_errors = np.angle(impair_tone("phase_noise_deg=1") / impair_tone(""))
    assert np.degrees(phase_errors.std()) == pytest.approx(1, abs=0.1)


def test_clipping_limits_i_and_q_separately():
    assert abs(impair_tone("clip_db=-6")).max() == pytest.approx(BURST_RMS / 2 * 2**0.5, rel=0.01)


def test_quantized_samples_are_whole_adc_steps():
    steps = np.round(impair_tone("bits=8").real * 127, 3)
    assert set(steps % 1) == {0}


def test_overflows_drop_samples_at_the_requested_rate():
    dropped_count = len(impair_tone("")) - len(impair_tone("drops_per_s=100"))
    assert 2000 <= dropped_count <= 14000


@pytest.mark.parametrize(("text", "name"), [("hackfr", "hackfr"), ("dc=3", "dc"), ("bits=many", "bits")])
def test_parse_error_names_the_invalid_entry(text, name):
    with pytest.raises(InputError, match=name):
        parse_impairments(text)
