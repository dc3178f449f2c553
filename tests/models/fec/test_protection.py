"""Tests of FEC-coded bytes."""

import zlib

import numpy as np
import pytest

from gensec_models.codecs.interface import Encoded
from gensec_models.fec.length_code import encode_length, get_length_symbol_count
from gensec_models.fec.protection import Protection
from support import transmit_over_awgn

BYTE_COUNTS = [0, 1, 30, 3000]


def transmit_bytes(protection, content, snr_db, seed):
    """Return the decoded bytes, or None, after an AWGN channel."""
    received = transmit_over_awgn(Encoded(protection.protect(content)), snr_db, seed)
    return protection.recover(received.weighted, received.snr, len(content))


@pytest.mark.parametrize(("snr_db", "max_gap_db"), [(-8, 2), (0, 2), (2.5, 2), (5, 2), (12, 3), (20, 3.5)])
def test_rate_is_close_to_the_shannon_capacity(snr_db, max_gap_db):
    bits_per_real = 8 * 475 / Protection.at(snr_db).cost(475)
    shannon_limit_db = 10 * np.log10(4**bits_per_real - 1)
    assert snr_db - shannon_limit_db < max_gap_db


@pytest.mark.parametrize("snr_db", [-8, 0, 2.5, 5, 12, 20])
def test_at_most_2_of_100_messages_fail_at_the_design_snr(snr_db, rng):
    protection = Protection.at(snr_db)
    content = rng.bytes(475)
    failure_count = sum(transmit_bytes(protection, content, snr_db, seed) != content for seed in range(100))
    assert failure_count <= 2


@pytest.mark.parametrize("byte_count", BYTE_COUNTS)
def test_decoder_returns_the_exact_bytes_or_none(byte_count, rng):
    protection = Protection.at(6)
    content = rng.bytes(byte_count)
    results = [transmit_bytes(protection, content, snr_db, seed) for snr_db in range(-30, 14, 2) for seed in range(3)]
    assert set(results) == {content, None}
    assert results[0] is None
    assert results[-1] == content


@pytest.mark.parametrize("byte_count", BYTE_COUNTS)
def test_erased_symbols_decode_to_none(byte_count):
    protection = Protection.at(6)
    zeros = np.zeros(protection.cost(byte_count))
    assert protection.recover(weighted=zeros, snr=zeros, size=byte_count) is None


@pytest.mark.parametrize(
    ("step", "expected_symbol_counts"),
    [
        (-60, [3982, 24837, 981145]),
        (-12, [242, 1660, 67260]),
        (0, [127, 944, 38140]),
        (26, [37, 377, 15524]),
        (80, [11, 125, 5454]),
    ],
)
def test_symbol_counts_match_existing_recordings(step, expected_symbol_counts):
    assert [Protection(step).cost(byte_count) for byte_count in (0, 40, 2000)] == expected_symbol_counts


def test_symbols_match_existing_recordings():
    symbols = np.concatenate(
        [Protection(26).protect(bytes(range(200))), encode_length(1234, get_length_symbol_count(6.5))]
    )
    assert zlib.crc32(np.rint(10 * symbols).astype(np.int8)) == 0xA70ADF81
