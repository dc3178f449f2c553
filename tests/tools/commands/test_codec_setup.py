"""Which codec the command-line options select."""

import pytest

from gensec_models.codecs.identity import compute_codec_id
from gensec_tools.codec_names import open_codec
from gensec_tools.commands.codec_setup import build_codec_config
from gensec_tools.commands.options import DecoderOptions, TransceiverOptions


@pytest.mark.parametrize(
    ("codec_options", "link_options", "expected_spec"),
    [
        ({}, {}, "auto"),
        ({"rate": "1025"}, {}, "auto"),
        ({"rate": "1024"}, {}, "default"),
        ({"max_rate": 512}, {}, "default"),
        ({"target_cd": 4e-3}, {}, "default"),
        ({"surface": "off"}, {}, "default"),
        ({"refine": 40}, {}, "default"),
        ({"model": "default"}, {}, "default"),
        ({"codec": "default"}, {}, "default"),
        ({}, {"tile_count": 4}, "default"),
        ({}, {"has_header": False}, "default"),
        ({}, {"has_socket_input": True}, "default"),
        ({"rate": "4096"}, {"has_socket_input": True}, "auto"),
        ({"model": "dense", "rate": "512"}, {}, "dense"),
    ],
)
def test_transmitter_options_select_the_codec(codec_options, link_options, expected_spec):
    assert build_codec_config(TransceiverOptions(**codec_options), **link_options).spec == expected_spec


@pytest.mark.parametrize(
    ("model", "expected_point_model"), [("auto", "default"), ("pooled", "pooled"), ("dense", "default")]
)
def test_receiver_has_point_and_dense_decoders_for_any_model(model, expected_point_model):
    dispatcher = build_codec_config(DecoderOptions(model=model)).create_codec()
    assert dispatcher.select_decoder(0).model_id == open_codec(expected_point_model).model_id
    assert dispatcher.select_decoder(compute_codec_id("dense")).name == "dense"
