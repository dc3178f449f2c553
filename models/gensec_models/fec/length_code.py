"""A short linear block code for a 13-bit length field, with maximum-likelihood decoding.

Each real symbol is the BPSK amplitude of one scrambled parity bit. The codeword can have any length.
"""

from functools import cache
from math import ceil, exp, log2

import numpy as np
from scipy.linalg import hadamard

from gensec_models.base.arrays import FloatArray, IntArray
from gensec_models.fec.scrambler import generate_scrambling_bits

LENGTH_BITS = 13
_ERROR_EXPONENT_BITS = 11
"""The code is sized for an error probability of 2^-11, or about 1 in 2,000."""
_HIGH_BITS = 7
"""The decoder factors its Walsh-Hadamard transform into one over these upper bits, and one over the other bits."""


def get_length_symbol_count(snr_db: float) -> int:
    """Return the number of real symbols with which about 1 in 2,000 lengths is decoded wrongly at `snr_db`.

    The number follows from the union bound of a random code, that is, from the cutoff rate of BPSK.
    """
    snr = 10 ** (snr_db / 10)
    cutoff_rate = 1 - log2(1 + exp(-snr / 2))
    return ceil((LENGTH_BITS + _ERROR_EXPONENT_BITS) / cutoff_rate)


@cache
def _get_parity_masks(symbol_count: int) -> IntArray:
    """Return each symbol's mask of the bits whose parity it carries. The first LENGTH_BITS symbols are systematic."""
    systematic_masks = 2 ** np.arange(LENGTH_BITS)
    random_bits = generate_scrambling_bits(LENGTH_BITS * symbol_count).reshape(symbol_count, -1)
    random_masks = random_bits @ systematic_masks
    masks: IntArray = np.concatenate([systematic_masks, random_masks])[:symbol_count]
    return masks


@cache
def _get_hadamard_matrix(bit_count: int) -> FloatArray:
    """Return the Hadamard matrix of order 2^bit_count."""
    matrix: FloatArray = hadamard(2**bit_count, np.float32)
    return matrix


def encode_length(value: int, symbol_count: int) -> FloatArray:
    """Encode `value`, from 0 to 2^LENGTH_BITS - 1, as `symbol_count` real symbols of +1 or -1."""
    masked_values = _get_parity_masks(symbol_count) & value
    # Only the lowest bit of this sum is used, and it is the parity of the masked value.
    bit_sums = (masked_values[:, None] >> np.arange(LENGTH_BITS)).sum(1)
    coded_bits = (bit_sums + generate_scrambling_bits(symbol_count)) % 2
    symbols: FloatArray = 1 - 2.0 * coded_bits
    return symbols


def decode_length(weighted_symbols: FloatArray) -> int:
    """Return the value whose codeword correlates best with the received symbols.

    A Walsh-Hadamard transform computes the correlations with all 2^LENGTH_BITS codewords at once.

    Args:
        weighted_symbols: Each zero-forced real symbol times its linear SNR.
    """
    symbol_count = len(weighted_symbols)
    descrambled_symbols = weighted_symbols * (1 - 2.0 * generate_scrambling_bits(symbol_count))
    sums_by_mask = np.bincount(_get_parity_masks(symbol_count), descrambled_symbols, 2**LENGTH_BITS)
    sum_matrix = sums_by_mask.astype(np.float32).reshape(2**_HIGH_BITS, -1)
    correlations = _get_hadamard_matrix(_HIGH_BITS) @ sum_matrix @ _get_hadamard_matrix(LENGTH_BITS - _HIGH_BITS)
    return int(correlations.argmax())
