"""Coded modulation without link adaptation: a rate-1/2 LDPC code, with no CRC, on BPSK, QPSK or 16-QAM."""

import numpy as np
from scipy.special import logsumexp

from gensec_models.base.arrays import FloatArray, IntArray
from gensec_models.codecs.interface import Received
from gensec_models.fec import qam
from gensec_models.fec.ldpc import get_ldpc_code

BITS_PER_SYMBOL = {"bpsk": 1, "qpsk": 2, "16qam": 4}
"""The coded bits in one complex symbol of each modulation."""
MIN_INFORMATION_BITS = 12

_16QAM_BIT_INVERSIONS = np.array([0, 1])
"""In these modes the inner amplitudes have a second bit of 0, which is the opposite of the link's adaptive QAM."""
_16QAM_SCALE_STD = 0.4
"""The standard deviation of a frame's power normalization factor, times the square root of its symbol count."""
_16QAM_SCALE_CANDIDATES = np.arange(-3, 3.1, 0.75)
"""The normalization factors that the receiver tries, in standard deviations from 1."""
_MAX_LLR = 50
"""Keeps `exp` from overflowing."""
# A codeword is rejected if its disagreement with the channel exceeds the expected one by this much.
_REJECTION_STDS = 6
_REJECTION_OFFSET = 10


def count_information_bits(rate: int, modulation: str) -> int:
    """Return the information bits that `rate` real symbols carry at code rate 1/2."""
    complex_symbol_count = rate // 2
    return complex_symbol_count * BITS_PER_SYMBOL[modulation] // 2


def _get_repetition_count(modulation: str) -> int:
    """BPSK puts each bit on both reals of a complex symbol, and QPSK on one."""
    return 2 if modulation == "bpsk" else 1


def map_bits(bits: IntArray, modulation: str) -> FloatArray:
    """Map bits to real symbols whose expected mean square is 1."""
    if modulation == "16qam":
        return qam.map_bits((bits.reshape(-1, 2) ^ _16QAM_BIT_INVERSIONS).T)
    return np.repeat(qam.map_bits(bits[None]), _get_repetition_count(modulation))


def compute_llrs(symbols: FloatArray, snr: FloatArray, modulation: str) -> FloatArray:
    """Return each bit's exact log-likelihood ratio, positive for a 1, from zero-forced symbols and their linear SNR."""
    if modulation == "16qam":
        signs = 1 - 2 * _16QAM_BIT_INVERSIONS
        return np.ravel(qam.compute_llrs(snr * symbols, snr, 2).T * signs)
    llrs: FloatArray = qam.compute_llrs(snr * symbols, snr, 1).reshape(-1, _get_repetition_count(modulation)).sum(1)
    return llrs


def normalize_power(symbols: FloatArray) -> FloatArray:
    """Scale symbols to a mean square of exactly 1."""
    normalized: FloatArray = symbols / np.sqrt(np.mean(symbols**2))
    return normalized


def _estimate_16qam_scale(symbols: FloatArray, snr: FloatArray) -> float:
    """Return the most probable factor by which `normalize_power` divided a 16-QAM frame."""
    scale_std = _16QAM_SCALE_STD / np.sqrt(len(symbols))
    amplitudes = qam.get_constellation(2)[0]

    def compute_log_posterior(scale: float) -> float:
        squared_distances = (symbols[:, None] - amplitudes / scale) ** 2
        log_likelihood = float(logsumexp(-snr[:, None] * squared_distances / 2, 1).sum())
        return float(log_likelihood - ((scale - 1) / scale_std) ** 2 / 2)

    best_scale: float = max(1 + scale_std * _16QAM_SCALE_CANDIDATES, key=compute_log_posterior)
    return best_scale


def encode_ldpc(bits: IntArray) -> IntArray:
    """Return the rate-1/2 codeword of `bits`."""
    return get_ldpc_code(len(bits), 2 * len(bits)).encode(bits).astype(int)


def decode_ldpc(llrs: FloatArray) -> IntArray | None:
    """Decode a rate-1/2 codeword. Return None if the decoder fails, or finds a codeword that is clearly wrong.

    Wrong codewords are detected from the LLRs. No bits are spent on a CRC, which favors the baseline.
    """
    bits = get_ldpc_code(len(llrs) // 2, len(llrs)).decode(llrs)
    if bits is None:
        return None
    # Sum |LLR| over the bits whose hard decision differs from the codeword, and compare it with its expectation.
    magnitudes = np.abs(llrs)
    expected_disagreements = magnitudes / (1 + np.exp(np.minimum(magnitudes, _MAX_LLR)))
    disagreement = magnitudes[(llrs > 0) != encode_ldpc(bits)].sum()
    disagreement_std = np.sqrt(expected_disagreements @ magnitudes)
    if disagreement <= expected_disagreements.sum() + _REJECTION_STDS * disagreement_std + _REJECTION_OFFSET:
        return bits.astype(int)
    return None


def _make_scrambling_sequence(bit_count: int) -> IntArray:
    """Return fixed pseudo-random bits, which make all constellation points equally frequent for any message."""
    return np.random.default_rng(0).integers(2, size=bit_count)


def encode_frame(bits: IntArray, modulation: str) -> FloatArray:
    """Scramble, LDPC-encode and modulate information bits. The result has a mean square of exactly 1."""
    codeword = encode_ldpc(bits ^ _make_scrambling_sequence(len(bits)))
    return normalize_power(map_bits(codeword, modulation))


def decode_frame(received: Received, modulation: str) -> IntArray | None:
    """Undo `encode_frame` on zero-forced symbols. Return the information bits, or None if decoding fails."""
    symbols = received.symbols
    snr = received.snr
    if modulation == "16qam":
        scale = _estimate_16qam_scale(symbols, snr)
        symbols = symbols * scale
        snr = snr / scale**2
    bits = decode_ldpc(compute_llrs(symbols, snr, modulation))
    return None if bits is None else bits ^ _make_scrambling_sequence(len(bits))
