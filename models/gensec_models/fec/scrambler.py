"""The fixed pseudorandom sequence that scrambles coded bits."""

import numpy as np

from gensec_models.base.arrays import IntArray


def generate_scrambling_bits(bit_count: int) -> IntArray:
    """Return the first `bit_count` bits of the sequence, as zeros and ones.

    XOR with these bits makes all constellation points equally frequent, whatever the message is.
    """
    words = np.random.PCG64(0).random_raw(bit_count // 64 + 1)
    return np.unpackbits(words.astype("<u8").view(np.uint8))[:bit_count]
