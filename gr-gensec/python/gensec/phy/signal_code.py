"""The error-correcting code of the SIGNAL field, whose words tell the receiver a burst's layout.

A coded bit is sent as +1 for 0 and as -1 for 1. Soft bits are such values with noise, at any moderate scale.
"""

from functools import cache

import numpy as np

from gensec_models.base.arrays import FloatArray

SIGNAL_CODEWORD_BITS = 64
SIGNAL_DATA_BITS = 14
"""The number of bits that a word of air format 2 carries below `FORMAT_2_FLAG`."""
FORMAT_2_FLAG = 1 << SIGNAL_DATA_BITS
"""The bit that is set in every word of air format 2."""
_FORMAT_1_DATA_BITS = 13
VALID_WORDS = np.r_[: 2**_FORMAT_1_DATA_BITS, FORMAT_2_FLAG : 2 * FORMAT_2_FLAG]
"""The words of both air formats, in ascending order."""

_BCH_63_16_GENERATOR = 0o6331141367235453
_LOW_BITS = 7
"""The decoder splits each word into this many low bits and the remaining high bits."""
_UNIQUE_CORRELATION = 6.33
"""Given the code's minimum distance of 24, a word with a higher correlation than this is the best of all words."""


@cache
def encode_signal_word(word: int) -> FloatArray:
    """Encode `word` with the extended BCH(64, 16) code.

    Returns:
        Shape (SIGNAL_CODEWORD_BITS,), with values of +1 and -1. The array is cached, so do not modify it.
    """
    codeword = 0
    for bit_index in range(word.bit_length()):
        if (word >> bit_index) & 1:
            codeword ^= _BCH_63_16_GENERATOR << bit_index
    parity = codeword.bit_count() % 2
    codeword |= parity << (SIGNAL_CODEWORD_BITS - 1)
    bits = [(codeword >> bit_index) & 1 for bit_index in range(SIGNAL_CODEWORD_BITS)]
    return np.array([1 - 2 * bit for bit in bits], np.float32)


@cache
def _get_codeword_factors() -> tuple[FloatArray, FloatArray]:
    """Return the codewords of all high parts of a word, as rows, and those of all low parts, as columns.

    The code is linear, so every codeword is the elementwise product of one row and one column.
    """
    high_codewords = [encode_signal_word(int(word)) for word in VALID_WORDS[:: 2**_LOW_BITS]]
    low_codewords = [encode_signal_word(word) for word in range(2**_LOW_BITS)]
    return np.array(high_codewords), np.array(low_codewords).T.copy()


def decode_signal_word(soft_bits: FloatArray, expected_word: int = 0) -> tuple[int, float]:
    """Find the most likely word by correlating with every codeword.

    Args:
        soft_bits: Shape (SIGNAL_CODEWORD_BITS,).
        expected_word: A word to try first. If it is clearly right, the full search is skipped.

    Returns:
        The word, and its codeword's correlation with the normalized `soft_bits`: about 4 for noise, and 8 for a
        noiseless codeword.
    """
    norm = float(soft_bits @ soft_bits) ** 0.5 or 1.0
    expected_correlation = float(encode_signal_word(expected_word) @ soft_bits) / norm
    if expected_correlation > _UNIQUE_CORRELATION:
        return expected_word, expected_correlation
    high_codewords, low_codewords = _get_codeword_factors()
    correlations = ((high_codewords * soft_bits) @ low_codewords).ravel()
    best_index = int(correlations.argmax())
    return int(VALID_WORDS[best_index]), float(correlations[best_index]) / norm
