"""A convolutional code of rate 1/2 and constraint length 7, with a Viterbi decoder.

Air format 1 uses it for its headers, and the image codec's first payload version for its mask.
A coded bit is represented by a BPSK amplitude: +1 for 0, and -1 for 1.
"""

import numpy as np

from gensec_models.base.arrays import FloatArray

TAIL_BITS = 6
"""The number of zeros after the message, which return the encoder to state 0."""
_STATE_COUNT = 1 << TAIL_BITS
_GENERATOR_POLYNOMIALS = (0o155, 0o117)
"""The standard generators 133 and 171 (octal), bit-reversed: bit i taps the input of i steps earlier."""


def _build_output_table() -> FloatArray:
    """Return the two output amplitudes for each value of the 7-bit shift register, shape (128, 2)."""
    amplitudes = np.empty((2 * _STATE_COUNT, len(_GENERATOR_POLYNOMIALS)))
    for register in range(2 * _STATE_COUNT):
        for output_index, polynomial in enumerate(_GENERATOR_POLYNOMIALS):
            parity = (register & polynomial).bit_count() % 2
            amplitudes[register, output_index] = 1 - 2 * parity
    return amplitudes


_OUTPUT_AMPLITUDES = _build_output_table()


def encode_convolutional(data: bytes) -> FloatArray:
    """Encode `data`, most significant bit first, followed by TAIL_BITS zeros.

    Returns:
        BPSK amplitudes, shape (2 * (8 * len(data) + TAIL_BITS),).
    """
    bits = np.unpackbits(np.frombuffer(data, np.uint8))
    registers = np.convolve(bits, 1 << np.arange(TAIL_BITS + 1))
    return _OUTPUT_AMPLITUDES[registers].ravel()


def decode_convolutional(soft_bits: FloatArray) -> bytes:
    """Find the maximum-likelihood message with the Viterbi algorithm.

    Args:
        soft_bits: The output of `encode_convolutional` with noise, at any positive scale.

    Returns:
        The message, without its tail bits. Decoding errors are not detected.
    """
    branch_metrics = soft_bits.reshape(-1, 2) @ _OUTPUT_AMPLITUDES.T
    # Axes: trellis step, the oldest bit of the register, its five middle bits, its newest bit.
    path_metrics = branch_metrics.reshape(-1, 2, _STATE_COUNT // 2, 2)
    state_metrics = np.full(_STATE_COUNT, -np.inf)
    state_metrics[0] = 0
    # Two views of state_metrics, indexed by the state before a step and by the state after it.
    previous_metrics = state_metrics.reshape(2, -1, 1)
    next_metrics = state_metrics.reshape(-1, 2)
    for step_metrics in path_metrics:
        step_metrics += previous_metrics
        np.maximum(step_metrics[0], step_metrics[1], out=next_metrics)

    # Trace the surviving path back from state 0.
    survivor_oldest_bits = (path_metrics[:, 1] > path_metrics[:, 0]).reshape(-1, _STATE_COUNT)
    bits = []
    state = 0
    for oldest_bits in survivor_oldest_bits[::-1]:
        bits.append(state & 1)
        state = (state >> 1) | (oldest_bits.item(state) << (TAIL_BITS - 1))
    bits.reverse()
    return np.packbits(bits[:-TAIL_BITS]).tobytes()
