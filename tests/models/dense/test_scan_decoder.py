"""Tests that corrupt input gives either a scan of bounded size or None."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gensec_models.clouds.point_cloud import PointCloud
from gensec_models.codecs.hybrid import ReceivedSlice
from gensec_models.codecs.interface import Received

SNR_DB = 10
RATE = 2048
SYMBOL_SCALES = st.sampled_from([1, 0, 1e4, np.nan])


@pytest.fixture(scope="module")
def encoded_ball(dense_codec, ball_scan):
    """The bitstream and the analog symbols of the only slice, and the header."""
    (only_slice,), header = dense_codec.encode_slices(ball_scan, SNR_DB, dense_codec.make_budget(SNR_DB, RATE))
    return only_slice.protected, only_slice.symbols, header


def create_corruption_strategy(content):
    """Return a strategy for `content` with up to 3 bytes replaced, for its first half, and for unrelated bytes."""

    def replace_bytes(replacements):
        corrupted = bytearray(content)
        for index, value in replacements:
            corrupted[index] = value
        return bytes(corrupted)

    replacement_lists = st.lists(st.tuples(st.integers(0, len(content) - 1), st.integers(0, 255)), max_size=3)
    extreme_cases = st.sampled_from([b"\xff" * 400, content[: len(content) // 2]])
    return replacement_lists.map(replace_bytes) | st.binary(max_size=400) | extreme_cases


def decode_within_limits(codec, bitstream, symbols, header):
    """Decode one slice, and check that this takes less than 500 MB and gives None or finite points."""
    analog = Received(symbols, np.full(len(symbols), 0.9), None)
    tracemalloc.start()
    try:
        scan = codec.decode_slices([ReceivedSlice(bitstream, analog)], header, codec.make_budget(SNR_DB, RATE))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 500e6
    assert scan is None or np.isfinite(scan["points"]).all()
    return scan


@pytest.mark.slow
@given(data=st.data())
def test_corrupt_bitstream_gives_a_bounded_scan_or_none(dense_codec, ball_scan, encoded_ball, data):
    bitstream, symbols, header = encoded_ball
    corrupt_bitstream = data.draw(create_corruption_strategy(bitstream))
    scan = decode_within_limits(dense_codec, corrupt_bitstream, symbols * data.draw(SYMBOL_SCALES), header)
    if scan is not None:
        assert PointCloud.from_array(scan).attribute_name == "colours"
        assert len(scan) <= 1.5 * len(ball_scan)


@pytest.mark.slow
@given(data=st.data())
def test_corrupt_header_gives_a_bounded_scan_or_none(dense_codec, encoded_ball, data):
    bitstream, symbols, header = encoded_ball
    corrupt_header = data.draw(create_corruption_strategy(header))
    decode_within_limits(dense_codec, bitstream, symbols * data.draw(SYMBOL_SCALES), corrupt_header)
