"""Frames from release 0.2.0, whose `pooled` weights are shipped as `pooled-short`."""

import numpy as np

from gensec.runs.codec_evaluator import CodecEvaluator
from gensec_models.clouds.sources import load_source
from gensec_models.pointcodec.codec import PointCodec
from support import CHAIR_PATH


def test_pooled_codec_decodes_legacy_frames_with_legacy_weights(pooled_codec):
    legacy_codec = PointCodec("pooled-short", "cpu")
    sources = [load_source(CHAIR_PATH)]
    (expected,) = CodecEvaluator(legacy_codec, sources, decoder_codec=legacy_codec).evaluate_awgn(256, 10)
    (actual,) = CodecEvaluator(legacy_codec, sources, decoder_codec=pooled_codec).evaluate_awgn(256, 10)
    np.testing.assert_array_equal(actual.received, expected.received)
