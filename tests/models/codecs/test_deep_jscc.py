"""The DeepJSCC adapter, with models whose correct result is known: they send each pixel value as a phase."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from gensec.runs.codec_evaluator import CodecEvaluator
from gensec_models.base.errors import InputError
from gensec_models.base.medium import Source
from gensec_models.codecs.deep_jscc import DeepJscc
from gensec_models.images.image import Image


class PhaseEncoder(nn.Module):
    """Maps each value to the phase of a symbol of constant amplitude. With `side`, it takes only that image size."""

    def __init__(self, amplitude=1.0, is_complex=True, side=None):
        super().__init__()
        self.amplitude = nn.Parameter(torch.tensor(amplitude))
        self.is_complex = is_complex
        self.side = side
        self.batch_sizes = []

    def forward(self, images):
        self.batch_sizes.append(len(images))
        phases = images.view(len(images), 3, self.side or images.shape[2], self.side or -1)
        symbols = self.amplitude * torch.exp(1j * phases)
        return symbols if self.is_complex else torch.view_as_real(symbols)


class PhaseDecoder(nn.Module):
    """Returns each symbol's phase, and records the SNR and the symbol power that it was given."""

    def forward(self, symbols, snr):
        self.last_snr_db = snr
        self.last_power = float(symbols.abs().square().mean())
        return (symbols if symbols.is_complex() else torch.view_as_complex(symbols)).angle()


def make_sources(*shapes):
    rng = np.random.default_rng(0)
    images = [Image(np.dstack([rng.random((*shape, 3)), np.ones(shape)])) for shape in shapes]
    return [Source(Path("a.png"), image.to_array()) for image in images]


# At 30 dB, half of the noise power changes the phase, which gives 33 dB. Twice the pixel range adds 6 dB.
@pytest.mark.parametrize(
    ("encoder", "options", "expected_psnr_db", "expected_power", "expected_snr_shape"),
    [
        (PhaseEncoder(), {}, 33, 1, (1, 1)),
        (PhaseEncoder(3.0, is_complex=False), {"snr_as": "vector", "pixel_range": (-1, 1)}, 39, 4.5, (1,)),
        (PhaseEncoder(side=8), {"tile": 8, "snr_as": "number"}, 33, 1, ()),
    ],
)
def test_decoder_gets_the_channel_that_it_was_trained_on(
    encoder, options, expected_psnr_db, expected_power, expected_snr_shape
):
    decoder = PhaseDecoder()
    (entry,) = CodecEvaluator(DeepJscc(encoder, decoder, **options), make_sources((70, 50))).evaluate_awgn(None, 30)
    assert entry.record.metrics["psnr_db"] == pytest.approx(expected_psnr_db, abs=0.4)
    assert decoder.last_power == pytest.approx(expected_power, rel=0.02)
    assert float(torch.as_tensor(decoder.last_snr_db).mean()) == pytest.approx(30, rel=0.02)
    assert np.shape(decoder.last_snr_db) == expected_snr_shape


def test_batched_sweep_equals_single_frames():
    sources = make_sources((16, 16), (32, 16), (16, 16))
    encoder = PhaseEncoder()
    batched_entries = CodecEvaluator(DeepJscc(encoder, PhaseDecoder()), sources).evaluate_awgn(None, 10, 6)
    assert max(encoder.batch_sizes) == 4

    class UnbatchedCodec(DeepJscc):
        name = "DeepJscc"
        max_batch_size = 1

    single_entries = CodecEvaluator(UnbatchedCodec(PhaseEncoder(), PhaseDecoder()), sources).evaluate_awgn(None, 10, 6)
    for batched, single in zip(batched_entries, single_entries, strict=True):
        np.testing.assert_allclose(batched.received["pixels"], single.received["pixels"], atol=1e-5)


def test_only_the_oversized_image_of_a_batch_is_skipped():
    sources = make_sources((16, 16), (32, 16), (16, 16))
    entries = CodecEvaluator(DeepJscc(PhaseEncoder(), PhaseDecoder()), sources).evaluate_awgn(2000, 10)
    assert [entry.record.status for entry in entries] == ["ok", "skipped", "ok"]


def test_hash_identifies_the_weights():
    hashes = [DeepJscc(PhaseEncoder(value), PhaseDecoder()).describe()["model_sha256"] for value in (1.0, 1.0, 2.0)]
    assert hashes[0] == hashes[1] != hashes[2]


def test_encoder_without_power_normalization_needs_the_power_option():
    with pytest.raises(InputError, match="give the `power`"):
        DeepJscc(nn.Identity(), nn.Identity())


def test_encoder_of_one_image_size_needs_the_tile_option():
    with pytest.raises(InputError, match="see `tile`"):
        DeepJscc(PhaseEncoder(side=8), PhaseDecoder())


def test_decoder_output_of_the_wrong_size_is_rejected():
    codec = DeepJscc(nn.AvgPool2d(2), nn.Identity(), power=1)
    with pytest.raises(InputError, match=r"decoder gave \(3, 8, 8\)"):
        CodecEvaluator(codec, make_sources((16, 16))).evaluate_awgn(None, 10)
