"""The JSCC Encoder's reaction to feedback and commands."""

import numpy as np
import pmt
import pytest

from gensec.blocks.jscc_encoder import JsccEncoder
from gensec.blocks.pdu import to_pdu
from gensec.link.control import PROBE_BURST_COUNT, StatedControl
from gensec.link.messages import Feature, Feedback
from gensec.phy.config import FORMAT_2
from gensec_models.clouds.pose import Pose
from gensec_models.clouds.sources import load_source
from support import CHAIR_PATH


@pytest.fixture(scope="module")
def feature(codec):
    points = load_source(CHAIR_PATH).points
    return Feature(codec.extract(Pose.of(points).normalise(points)))


def capture_output(encoder):
    """Return a list to which the encoder appends its messages instead of publishing them."""
    messages = []
    encoder.publish = lambda _, message: messages.append(message)
    return messages


def encode_with_feedback(feature, snr_db):
    """Answer each of a new encoder's probes with `snr_db`, and return the symbols that it then sends."""
    encoder = JsccEncoder(device="cpu", rate=1024)
    messages = capture_output(encoder)
    encoder.on_feature(feature)
    for probe_count in range(1, PROBE_BURST_COUNT + 1):
        assert len(messages) == probe_count
        encoder.on_snr(Feedback(snr_db=snr_db, bursts_heard=probe_count, slots=probe_count))
    assert messages[-1].snr_db_used == snr_db
    return messages[-1].symbols


@pytest.fixture(scope="module")
def high_snr_symbols(feature):
    return encode_with_feedback(feature, snr_db=20)


def test_equal_feedback_gives_equal_symbols(feature, high_snr_symbols):
    np.testing.assert_array_equal(encode_with_feedback(feature, snr_db=20), high_snr_symbols)


def test_low_snr_feedback_takes_power_from_the_least_important_symbols(feature, high_snr_symbols):
    low_snr_symbols = encode_with_feedback(feature, snr_db=-10)
    assert np.mean(low_snr_symbols[512:] ** 2) < 0.5 * np.mean(high_snr_symbols[512:] ** 2)


def test_queued_feedback_and_commands_are_applied_before_a_feature_is_encoded(feature):
    encoder = JsccEncoder(device="cpu", control=StatedControl(10, FORMAT_2))
    messages = capture_output(encoder)
    encoder.post("snr", to_pdu(Feedback(snr_db=3, bursts_heard=1)))
    encoder.post("command", pmt.to_pmt({"rate": 64}))
    encoder.on_feature(feature)
    assert encoder.latest_feedback.snr_db == 3
    assert len(messages[0].symbols) == 64
