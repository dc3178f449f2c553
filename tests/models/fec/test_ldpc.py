"""Tests of the 5G NR LDPC code, with Sionna's implementation as the reference."""

import numpy as np
import pytest
import torch

from gensec_models.fec.ldpc import LdpcCode


@pytest.fixture(scope="module")
def sionna_ldpc():
    return pytest.importorskip("sionna.phy.fec.ldpc")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("message_bit_count", "coded_bit_count"),
    [(12, 24), (200, 400), (300, 400), (600, 2900), (641, 1000), (3824, 7648), (8448, 12_000)],
)
def test_codewords_equal_those_of_sionna(sionna_ldpc, message_bit_count, coded_bit_count, rng):
    reference_encoder = sionna_ldpc.LDPC5GEncoder(message_bit_count, coded_bit_count, device="cpu")
    message = rng.integers(2, size=message_bit_count)
    expected = reference_encoder(torch.tensor(message[None]).float())[0]
    assert np.array_equal(LdpcCode(message_bit_count, coded_bit_count).encode(message), expected)


@pytest.mark.slow
def test_decoder_has_no_more_block_errors_than_that_of_sionna(sionna_ldpc, rng):
    code = LdpcCode(500, 1000)
    snr = 10**0.11
    messages = rng.integers(2, size=(120, 500))
    symbols = 2.0 * np.array([code.encode(message) for message in messages]) - 1
    llrs = 2 * (snr * symbols + snr**0.5 * rng.normal(size=symbols.shape))

    reference_encoder = sionna_ldpc.LDPC5GEncoder(500, 1000, device="cpu")
    reference_decoder = sionna_ldpc.LDPC5GDecoder(reference_encoder, num_iter=50, device="cpu")
    reference_messages = reference_decoder(torch.tensor(llrs).float()).numpy()
    reference_error_count = np.any(reference_messages != messages, axis=1).sum()
    error_count = sum(
        not np.array_equal(code.decode(codeword_llrs), message)
        for codeword_llrs, message in zip(llrs, messages, strict=True)
    )
    assert 0 < error_count <= reference_error_count < 60


def test_message_longer_than_its_codeword_is_rejected():
    with pytest.raises(ValueError, match="message_bit_count=101 must be from 1 to 100"):
        LdpcCode(101, 100)


def test_wrong_number_of_llrs_is_rejected():
    with pytest.raises(ValueError, match="llrs has 23 values, but the code has coded_bit_count=24"):
        LdpcCode(12, 24).decode(np.zeros(23))
