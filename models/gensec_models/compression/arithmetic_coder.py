"""A binary arithmetic coder in which the same calls encode and decode, so that each bitstream syntax is written once.

Every `code_*` function takes a value and returns a value. An encoder writes the given value and returns it. A decoder
ignores the given value, and returns the one that it reads.

A coder is an int64 array, so that Numba kernels can share it: five registers, followed by the bitstream with one byte
in each element. Any byte string can be decoded, and it is treated as if infinitely many zero bytes followed it.
"""

import numpy as np

from gensec_models.base.arrays import IntArray
from gensec_models.base.compiled import njit_cached

_PROBABILITY_BITS = 16
PROBABILITY_SCALE = 2**_PROBABILITY_BITS
"""Probabilities are integers, and this value stands for a probability of 1."""
MIN_PROBABILITY = 16
"""Models keep their probabilities this far from 0 and from PROBABILITY_SCALE, so that both bits can be coded."""
PROBABILITY_RANGE = PROBABILITY_SCALE - 2 * MIN_PROBABILITY
_COUNT_INCREMENT = 2
"""What a coded bit adds to its adaptive count. An initial count of 1 is thus a prior of half an observation."""

# Indices into a coder array.
_LOW = 0  # The inclusive lower bound of the current interval.
_HIGH = 1  # The inclusive upper bound.
_CODE_VALUE = 2  # The decoder's window on the bitstream.
_POSITION = 3  # The array index of the next byte to write or read.
_IS_DECODER = 4
_FIRST_BYTE = 5

_REGISTER_BYTES = 6
_REGISTER_MASK = 2 ** (8 * _REGISTER_BYTES) - 1
_TOP_BYTE_SHIFT = 8 * (_REGISTER_BYTES - 1)


def create_encoder(max_bytes: int) -> IntArray:
    """Create an encoder that stores up to `max_bytes` bytes.

    It counts further bytes without storing them, so `create_encoder(0)` measures the size of a bitstream.
    """
    coder = np.zeros(_FIRST_BYTE + max_bytes, np.int64)
    coder[_HIGH] = _REGISTER_MASK
    coder[_POSITION] = _FIRST_BYTE
    return coder


def create_decoder(bitstream: bytes) -> IntArray:
    """Create a decoder that reads `bitstream`."""
    coder = np.zeros(_FIRST_BYTE + len(bitstream), np.int64)
    coder[_HIGH] = _REGISTER_MASK
    coder[_CODE_VALUE] = int.from_bytes(bitstream[:_REGISTER_BYTES].ljust(_REGISTER_BYTES, b"\0"), "big")
    coder[_POSITION] = _FIRST_BYTE + _REGISTER_BYTES
    coder[_IS_DECODER] = 1
    coder[_FIRST_BYTE:] = np.frombuffer(bitstream, np.uint8)
    return coder


def count_encoded_bits(encoder: IntArray) -> int:
    """Return the number of bits that `encoder` has output so far, which is a multiple of 8."""
    return 8 * int(encoder[_POSITION] - _FIRST_BYTE)


def get_bitstream(encoder: IntArray) -> bytes | None:
    """Return the terminated bitstream, or None if it exceeds the encoder's `max_bytes`.

    One final byte selects a value inside the current interval. Trailing zero bytes are omitted.
    """
    position = encoder[_POSITION]
    if position >= len(encoder):
        return None
    # The top byte of the lower bound, rounded up.
    final_byte = -(-int(encoder[_LOW]) >> _TOP_BYTE_SHIFT)
    return bytes([*encoder[_FIRST_BYTE:position], final_byte]).rstrip(b"\0")


@njit_cached
def code_bit(coder: IntArray, bit: int, probability_of_one: int) -> int:
    """Encode or decode one bit, which is 1 with the probability `probability_of_one / PROBABILITY_SCALE`."""
    split = coder[_LOW] + ((coder[_HIGH] - coder[_LOW]) >> _PROBABILITY_BITS) * probability_of_one
    if coder[_IS_DECODER]:
        bit = int(coder[_CODE_VALUE] <= split)
    if bit:
        coder[_HIGH] = split
    else:
        coder[_LOW] = split + 1

    # Renormalize: a top byte that is equal in both bounds is final, and is shifted out.
    while (coder[_LOW] ^ coder[_HIGH]) >> _TOP_BYTE_SHIFT == 0:
        position = coder[_POSITION]
        next_byte = 0
        if position < len(coder):
            if not coder[_IS_DECODER]:
                coder[position] = coder[_LOW] >> _TOP_BYTE_SHIFT
            next_byte = coder[position]
        coder[_CODE_VALUE] = ((coder[_CODE_VALUE] << 8) & _REGISTER_MASK) | next_byte
        coder[_LOW] = (coder[_LOW] << 8) & _REGISTER_MASK
        coder[_HIGH] = ((coder[_HIGH] << 8) & _REGISTER_MASK) | 0xFF
        coder[_POSITION] += 1
    return bit


@njit_cached
def code_adaptive_bit(coder: IntArray, bit: int, counts: IntArray) -> int:
    """Encode or decode one bit, with a probability that is estimated from the earlier bits of the same context.

    Args:
        coder: An encoder or a decoder.
        bit: The bit to encode.
        counts: The context's positive counts of zeros and of ones, shape (2,). Updated in place.
    """
    probability_of_one = MIN_PROBABILITY + PROBABILITY_RANGE * counts[1] // (counts[0] + counts[1])
    bit = code_bit(coder, bit, probability_of_one)
    counts[bit] += _COUNT_INCREMENT
    return bit


@njit_cached
def code_unary(coder: IntArray, value: int, counts: IntArray, max_value: int) -> int:
    """Encode or decode an integer in a truncated unary code with adaptive probabilities.

    Args:
        coder: An encoder or a decoder.
        value: The integer to encode, from 0 to `max_value`.
        counts: Shape (context_count, 2). Row i is the context of unary bit i, and the last row also serves all later
            bits. Updated in place.
        max_value: The largest possible value, which needs no terminating bit.
    """
    coded_value = 0
    while coded_value < max_value:
        context = min(coded_value, len(counts) - 1)
        if not code_adaptive_bit(coder, int(value > coded_value), counts[context]):
            break
        coded_value += 1
    return coded_value


@njit_cached
def code_bypass_bits(coder: IntArray, value: int, bit_count: int) -> int:
    """Encode or decode an unsigned integer of `bit_count` bits without compression, most significant bit first."""
    coded_value = 0
    for shift in range(bit_count - 1, -1, -1):
        bit = code_bit(coder, (value >> shift) & 1, PROBABILITY_SCALE // 2)
        coded_value = 2 * coded_value + bit
    return coded_value


@njit_cached
def code_sign(coder: IntArray, value: int, magnitude: int) -> int:
    """Encode or decode the sign of `value`, whose `magnitude` is already coded, and return the signed value.

    The sign takes one bypass bit, or none if `magnitude` is 0.
    """
    if magnitude and code_bypass_bits(coder, int(value < 0), 1):
        return -magnitude
    return magnitude
