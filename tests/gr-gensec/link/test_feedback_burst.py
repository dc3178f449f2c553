"""Feedback in the header of a burst."""

import numpy as np
import pytest

from gensec.link.feedback_burst import FEEDBACK_CODEC_ID, decode_feedback, encode_feedback
from gensec.link.messages import PLAIN_CODEC, Feedback, ReceivedHeader, ReceivedSymbols

FEEDBACK = Feedback(snr_db=12.125, age_s=0.5, fade_margin_db=3.25, max_rate=4096, bursts_heard=1000)
FEEDBACK_BYTES = encode_feedback(FEEDBACK).header.codec_bytes


def make_frame(codec_bytes, codec_id=FEEDBACK_CODEC_ID):
    header = ReceivedHeader(status="verified", codec_id=codec_id, codec_bytes=codec_bytes)
    return ReceivedSymbols(np.ones(32), np.ones(32), header=header)


@pytest.mark.parametrize("feedback", [FEEDBACK, Feedback(bursts_heard=0)], ids=["measured", "unmeasured"])
def test_values_on_the_quantization_grid_survive_a_round_trip(feedback):
    assert decode_feedback(make_frame(encode_feedback(feedback).header.codec_bytes)) == feedback


def test_a_frame_of_another_codec_is_ignored():
    assert decode_feedback(make_frame(FEEDBACK_BYTES, codec_id=PLAIN_CODEC)) is None


def test_truncated_feedback_is_ignored():
    assert decode_feedback(make_frame(FEEDBACK_BYTES[:3])) is None
