"""Gray-mapped square QAM constellations, from QPSK to 256-QAM.

The in-phase and quadrature components are independent, so all functions work on real symbols. A real symbol carries
`bits_per_real` bits: 1 for QPSK, 2 for 16-QAM, 3 for 64-QAM and 4 for 256-QAM.
"""

from functools import cache

import numpy as np

from gensec_models.base.arrays import FloatArray, IntArray

SUPPORTED_BITS_PER_REAL = (1, 2, 3, 4)
_MIN_LOG_LIKELIHOOD = -80
"""Relative to the most likely amplitude. This lower bound keeps every LLR finite."""
_QUADRATURE_NODE_COUNT = 40
"""The order of the Gauss-Hermite rule that averages over the noise."""


@cache
def get_constellation(bits_per_real: int) -> tuple[FloatArray, FloatArray]:
    """Return the amplitudes of one real symbol, and their bit labels.

    Returns:
        The amplitudes, indexed by label and with mean square 1, shape (2^bits_per_real,); and the bits of each label,
        shape (bits_per_real, 2^bits_per_real). Bit 0 is the most significant, and the least likely to be in error.
    """
    amplitude_count = 2**bits_per_real
    indices = np.arange(amplitude_count)
    gray_labels = indices ^ (indices >> 1)
    amplitudes = np.empty(amplitude_count)
    amplitudes[gray_labels] = (2 * indices + 1 - amplitude_count) / np.sqrt((4**bits_per_real - 1) / 3)
    bit_shifts = np.arange(bits_per_real)[::-1, None]
    label_bits = (indices >> bit_shifts) & 1
    return amplitudes, label_bits.astype(float)


def map_bits(bits: IntArray) -> FloatArray:
    """Map bits of shape (bits_per_real, symbol_count) to real symbols of shape (symbol_count,)."""
    bits_per_real = len(bits)
    amplitudes, _ = get_constellation(bits_per_real)
    labels = 2 ** np.arange(bits_per_real)[::-1] @ bits
    symbols: FloatArray = amplitudes[labels]
    return symbols


def compute_llrs(weighted_symbols: FloatArray, snr: FloatArray, bits_per_real: int) -> FloatArray:
    """Compute the exact log-likelihood ratio (LLR) of each bit, log(P(1) / P(0)), in Gaussian noise.

    Args:
        weighted_symbols: Each zero-forced real symbol times its `snr`, shape (symbol_count,).
        snr: The linear SNR of each symbol, or one value for all.
        bits_per_real: One of SUPPORTED_BITS_PER_REAL.

    Returns:
        Shape (bits_per_real, symbol_count).
    """
    amplitudes, label_bits = get_constellation(bits_per_real)
    log_likelihoods = amplitudes[:, None] * (weighted_symbols - amplitudes[:, None] * snr / 2)
    likelihoods = np.exp(np.maximum(log_likelihoods - log_likelihoods.max(0), _MIN_LOG_LIKELIHOOD))
    llrs: FloatArray = np.log((label_bits @ likelihoods) / ((1 - label_bits) @ likelihoods))
    return llrs


def compute_bicm_capacity(snr_db: float, bits_per_real: int) -> float:
    """Return the capacity of bit-interleaved coded modulation (BICM) on an AWGN channel, in bits per real symbol.

    It is the highest rate that a receiver can reach if it demaps each bit independently.
    """
    amplitudes, label_bits = get_constellation(bits_per_real)
    noise, weights = np.polynomial.hermite_e.hermegauss(_QUADRATURE_NODE_COUNT)
    snr = 10 ** (snr_db / 10)
    weighted_symbols = (snr * amplitudes[:, None] + np.sqrt(snr) * noise).ravel()
    # Axes: bit, transmitted amplitude, noise value.
    llrs = compute_llrs(weighted_symbols, np.asarray(snr), bits_per_real).reshape(bits_per_real, len(amplitudes), -1)
    wrong_bit_llrs = llrs * (1 - 2 * label_bits[..., None])
    conditional_entropy_nats = (np.logaddexp(0, wrong_bit_llrs) @ weights).mean(1).sum() / weights.sum()
    return float(bits_per_real - conditional_entropy_nats / np.log(2))
