"""Tests that an encoder and a decoder interoperate across devices and floating-point formats."""

import pytest
import torch

from gensec_models.clouds.scan_metrics import compare_scans
from gensec_models.dense.codec import DenseCodec
from support import transmit_over_awgn


def measure_d1_db(encoder, decoder, scan, rate):
    """Return the D1 PSNR of `scan` after an AWGN channel at 10 dB."""
    received = transmit_over_awgn(encoder.encode(scan, 10, rate), 10)
    return compare_scans(scan, decoder.decode(received))["d1_db"]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_gpu_and_cpu_decode_the_payloads_of_each_other(dense_codec, ball_scan):
    gpu_codec = DenseCodec(device="cuda")
    expected = pytest.approx(measure_d1_db(dense_codec, dense_codec, ball_scan, 4096), abs=0.3)
    assert measure_d1_db(gpu_codec, dense_codec, ball_scan, 4096) == expected
    assert measure_d1_db(dense_codec, gpu_codec, ball_scan, 4096) == expected


def test_bfloat16_decoder_matches_float32_decoder(ball_scan, monkeypatch):
    monkeypatch.setattr("gensec_models.dense.inference.has_bfloat16", lambda device: False)
    float32_codec = DenseCodec(device="cpu")
    monkeypatch.setattr("gensec_models.dense.inference.has_bfloat16", lambda device: True)
    bfloat16_codec = DenseCodec(device="cpu")
    expected_d1_db = measure_d1_db(float32_codec, float32_codec, ball_scan, 2048)
    assert measure_d1_db(float32_codec, bfloat16_codec, ball_scan, 2048) == pytest.approx(expected_d1_db, abs=0.1)
