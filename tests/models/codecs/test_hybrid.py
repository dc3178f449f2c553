"""Tests of HybridCodec, the base class of codecs that send FEC-coded bytes in slices."""

import numpy as np
import pytest

from gensec_models.base.errors import InputError
from gensec_models.codecs.hybrid import HybridCodec, Slice
from gensec_models.codecs.interface import Received
from gensec_models.codecs.link_aware import DecodeContext, EncodeContext
from support import transmit_over_awgn

SLICE_SIZE = 8192
AMPLE_RATE = 500_000
SNRS_DB = (-3, 5, 12, 25)


class RawBytesCodec(HybridCodec):
    """Sends an array of bytes without compression, filling one slice after another."""

    name = "bytes"
    rates = range(1, 10**6)

    def encode_slices(self, item, snr_db, budget):
        end_offsets = np.cumsum([budget.room(slice_size) for slice_size in budget.slices])
        chunks = np.split(item, end_offsets)[:-1]
        return [Slice(chunk.tobytes()) for chunk in chunks if len(chunk)], b""

    def decode_slices(self, slices, side_info, budget):
        return np.frombuffer(b"".join(received.protected for received in slices if received is not None), np.uint8)

    def metrics(self, sent, received):
        return {}


@pytest.fixture
def item(rng):
    return rng.integers(256, size=3000, dtype=np.uint8)


@pytest.mark.parametrize("snr_db", SNRS_DB)
def test_bytes_are_decoded_3_db_below_the_encoder_snr(item, snr_db):
    codec = RawBytesCodec()
    received = transmit_over_awgn(codec.encode(item, snr_db, AMPLE_RATE), snr_db - 3)
    assert np.array_equal(codec.decode(received), item)


def test_symbol_count_falls_as_the_snr_rises(item):
    symbol_counts = [len(RawBytesCodec().encode(item, snr_db, AMPLE_RATE).symbols) for snr_db in SNRS_DB]
    assert (np.diff(symbol_counts) < 0).all()


def test_fade_margin_increases_the_symbol_count(item):
    codec = RawBytesCodec()
    without_margin = codec.encode(item, 12, AMPLE_RATE)
    with_margin = codec.encode_payload(item, EncodeContext(12, AMPLE_RATE, fade_margin_db=8))
    assert len(with_margin.symbols) > 1.5 * len(without_margin.symbols)


def test_erased_slice_is_reported_and_the_other_slices_are_decoded(item):
    codec = RawBytesCodec()
    received = transmit_over_awgn(codec.encode(item, 10, 30_000), 10)
    is_received = np.arange(len(received.symbols)) // SLICE_SIZE != 1
    decoded = codec.decode_payload(
        Received(received.symbols * is_received, received.reliability * is_received, received.side_info),
        DecodeContext(),
    )
    assert decoded.slice_count == 3
    assert decoded.erased_slices == (1,)
    bytes_per_slice = codec.make_budget(10, 30_000).room(SLICE_SIZE)
    assert np.array_equal(decoded.feature, np.concatenate([item[:bytes_per_slice], item[2 * bytes_per_slice :]]))


@pytest.mark.parametrize(
    ("slices", "expected_message"),
    [
        pytest.param([Slice(bytes(5000))], "slice 0 does not fit", id="too many bytes"),
        pytest.param([Slice(b"", np.full(9, 2))], "mean square 4", id="too much power"),
        pytest.param([], "1 to 1 slices", id="no slices"),
    ],
)
def test_slices_that_violate_the_budget_are_rejected(slices, expected_message):
    class InvalidCodec(RawBytesCodec):
        def encode_slices(self, item, snr_db, budget):
            return slices, b""

    with pytest.raises(InputError, match=expected_message):
        InvalidCodec().encode(np.zeros(1), 10, 4096)
