"""The power check after a codec's encoder, and the equalizers before its decoder."""

import numpy as np
import pytest

from gensec_models.base.errors import InputError
from gensec_models.baselines.objects.codecs import AnalogPoints
from gensec_models.clouds.pose import Pose
from gensec_models.clouds.sources import load_source
from gensec_models.codecs.interface import Encoded
from gensec_models.codecs.stages import encode_and_validate, equalize_symbols
from support import CHAIR_PATH

LINEAR_SNRS = np.array([1.0, 4, 0, 1])
SENT_SYMBOLS = np.array([1.0, -1, 1, 2])


def equalize_noise_free_symbols(equalizer):
    reliability = LINEAR_SNRS / (1 + LINEAR_SNRS)
    return equalize_symbols(equalizer, reliability * SENT_SYMBOLS, reliability, None).symbols


def test_zero_forcing_restores_every_symbol_that_arrived():
    np.testing.assert_allclose(equalize_noise_free_symbols("zero-forced"), [1, -1, 0, 2])


def test_raw_symbols_keep_the_normalized_channel_gain():
    np.testing.assert_allclose(equalize_noise_free_symbols("raw"), SENT_SYMBOLS * np.sqrt(LINEAR_SNRS / 2))


def test_symbols_above_unit_power_are_rejected():
    points = load_source(CHAIR_PATH).points
    codec = AnalogPoints()
    codec.encode = lambda *_: Encoded(np.full(32, 1.1))
    with pytest.raises(InputError, match=r"mean square 1\.21"):
        encode_and_validate(codec, Pose.of(points).normalise(points), 0, 32)
