"""Tests of the binary arithmetic coder."""

import numpy as np
import pytest

from gensec_models.compression.arithmetic_coder import (
    code_adaptive_bit,
    code_bypass_bits,
    code_sign,
    code_unary,
    count_encoded_bits,
    create_decoder,
    create_encoder,
    get_bitstream,
)


def code_signed_integers(coder, values):
    """Encode or decode integers from -20 to 20."""
    counts = np.ones((4, 2), np.int64)
    return [code_sign(coder, value, code_unary(coder, abs(value), counts, 20)) for value in values]


def test_decoder_returns_the_encoded_values(rng):
    values = [-20, 0, 20, *rng.integers(-20, 21, size=200).tolist()]
    encoder = create_encoder(max_bytes=1000)
    code_signed_integers(encoder, values)
    decoder = create_decoder(get_bitstream(encoder))
    assert code_signed_integers(decoder, [0] * len(values)) == values


def test_adaptive_code_length_is_close_to_the_entropy(rng):
    bits = (rng.random(5000) < 0.1).astype(int)
    encoder = create_encoder(max_bytes=0)
    counts = np.ones(2, np.int64)
    for bit in bits:
        code_adaptive_bit(encoder, bit, counts)
    probabilities = np.bincount(bits) / len(bits)
    entropy_bits = -len(bits) * probabilities @ np.log2(probabilities)
    assert count_encoded_bits(encoder) == pytest.approx(entropy_bits, rel=0.01)


def test_bitstream_longer_than_max_bytes_is_none():
    encoder = create_encoder(max_bytes=2)
    code_bypass_bits(encoder, 0x12345678, 32)
    assert get_bitstream(encoder) is None
