"""Tests of the block code for a slice's length field."""

import pytest

from gensec_models.codecs.interface import Encoded
from gensec_models.fec.length_code import LENGTH_BITS, decode_length, encode_length, get_length_symbol_count
from support import transmit_over_awgn


@pytest.mark.parametrize("snr_db", [-10, 0, 15])
def test_lengths_are_decoded_at_the_design_snr(snr_db, rng):
    for seed, length in enumerate(rng.integers(2**LENGTH_BITS, size=50)):
        symbols = encode_length(length, get_length_symbol_count(snr_db))
        received = transmit_over_awgn(Encoded(symbols), snr_db, seed)
        assert decode_length(received.weighted) == length
