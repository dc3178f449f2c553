"""The LDPC code of 5G NR with its rate matching (3GPP TS 38.212, sections 5.3.2 and 5.4.2)."""

from bisect import bisect_left
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from gensec_models.base.arrays import FloatArray, IntArray
from gensec_models.fec.ldpc_kernels import CORE_ROW_COUNT, compute_channel_ratios, fill_parity_bits, run_layered_decoder

MAX_DECODER_ITERATIONS = 50

# From TS 38.212. Base graph 1 is for long messages and high code rates, and base graph 2 for the rest.
_MAX_MESSAGE_BITS = {1: 8448, 2: 3824}
_SYSTEMATIC_COLUMN_COUNTS = {1: 22, 2: 10}
_GRAPH_1_MIN_CODE_RATE = 1 / 3
_GRAPH_2_MAX_CODE_RATE = 0.67
_SHORT_MESSAGE_BITS = 292
"""Messages of up to this length use base graph 2 at any code rate."""
_GRAPH_2_MESSAGE_BIT_THRESHOLDS = (192, 560, 640)
_GRAPH_2_MESSAGE_COLUMN_COUNTS = (6, 8, 9, 10)
"""The number of columns that a message fills, up to each threshold and above the last."""
_LIFTING_SET_FACTORS = (2, 3, 5, 7, 9, 11, 13, 15)
"""The lifting sizes of set i are factor i times a power of 2."""
_LIFTING_EXPONENTS = range(8)
_PUNCTURED_COLUMN_COUNT = 2
"""The first columns of a codeword are never transmitted."""

# The fields of base_graphs.csv, which has one line for each edge.
_GRAPH_FIELD = 0
_ROW_FIELD = 1
_COLUMN_FIELD = 2
_FIRST_SHIFT_FIELD = 3


def get_max_message_bits(code_rate: float) -> int:
    """Return the maximum number of message bits in one codeword of this code rate."""
    return _MAX_MESSAGE_BITS[1 if code_rate > _GRAPH_1_MIN_CODE_RATE else 2]


@cache
def _load_base_graph(graph_number: int) -> IntArray:
    """Return the lines of base_graphs.csv for base graph 1 or 2, which are sorted by row and column."""
    table = np.loadtxt(Path(__file__).with_name("base_graphs.csv"), np.int64, delimiter=",")
    edges: IntArray = table[table[:, _GRAPH_FIELD] == graph_number]
    return edges


def _select_base_graph(message_bit_count: int, code_rate: float) -> int:
    """Return the number of the base graph, 1 or 2."""
    if message_bit_count <= _SHORT_MESSAGE_BITS:
        return 2
    if message_bit_count <= _MAX_MESSAGE_BITS[2] and code_rate <= _GRAPH_2_MAX_CODE_RATE:
        return 2
    return 1


def _select_lifting_size(graph_number: int, message_bit_count: int) -> tuple[int, int]:
    """Return the smallest lifting size for which the message fits the base graph, and the index of its set."""
    if graph_number == 1:
        column_count = _SYSTEMATIC_COLUMN_COUNTS[1]
    else:
        column_count = _GRAPH_2_MESSAGE_COLUMN_COUNTS[bisect_left(_GRAPH_2_MESSAGE_BIT_THRESHOLDS, message_bit_count)]
    return min(
        (factor << exponent, set_index)
        for set_index, factor in enumerate(_LIFTING_SET_FACTORS)
        for exponent in _LIFTING_EXPONENTS
        if column_count * (factor << exponent) >= message_bit_count
    )


class LdpcCode:
    """The encoder and decoder for one message length and codeword length.

    Below the lowest code rate of the base graph, coded bits are repeated.

    Args:
        message_bit_count: The number of bits in a message.
        coded_bit_count: The number of transmitted bits, after rate matching.

    Raises:
        ValueError: If the message is empty, or too long for one codeword of this length.
    """

    def __init__(self, message_bit_count: int, coded_bit_count: int) -> None:
        code_rate = message_bit_count / max(coded_bit_count, 1)
        max_message_bits = min(get_max_message_bits(code_rate), coded_bit_count)
        if not 0 < message_bit_count <= max_message_bits:
            raise ValueError(
                f"message_bit_count={message_bit_count} must be from 1 to {max_message_bits} "
                f"for an LDPC codeword with coded_bit_count={coded_bit_count}"
            )
        self.message_bit_count = message_bit_count
        self.coded_bit_count = coded_bit_count

        graph_number = _select_base_graph(message_bit_count, code_rate)
        lifting_size, set_index = _select_lifting_size(graph_number, message_bit_count)
        edges = _load_base_graph(graph_number)
        self._first_parity_column = _SYSTEMATIC_COLUMN_COUNTS[graph_number]
        self._first_parity_bit = self._first_parity_column * lifting_size

        # Rate matching reads the codeword cyclically. It skips the punctured columns, and the filler bits that pad
        # the message to the first parity bit.
        full_bit_count = (edges[-1, _COLUMN_FIELD] + 1) * lifting_size
        bit_indices = np.r_[:message_bit_count, self._first_parity_bit : full_bit_count]
        self._transmitted_indices = np.resize(bit_indices[_PUNCTURED_COLUMN_COUNT * lifting_size :], coded_bit_count)

        # Each row adds one parity column. Drop the rows whose parity bits are not transmitted.
        used_column_count = self._transmitted_indices.max() // lifting_size + 1
        row_count = max(used_column_count - self._first_parity_column, CORE_ROW_COUNT)
        edges = edges[edges[:, _ROW_FIELD] < row_count]
        self._codeword_shape = (self._first_parity_column + row_count, lifting_size)
        self._row_offsets = np.searchsorted(edges[:, _ROW_FIELD], np.arange(row_count + 1))
        self._columns = edges[:, _COLUMN_FIELD].copy()
        self._shifts = edges[:, _FIRST_SHIFT_FIELD + set_index] % lifting_size

    def encode(self, message: IntArray) -> IntArray:
        """Encode message bits of shape (message_bit_count,) to coded bits of shape (coded_bit_count,)."""
        codeword = np.zeros(self._codeword_shape, np.uint8)
        codeword.ravel()[: self.message_bit_count] = message
        fill_parity_bits(codeword, self._row_offsets, self._columns, self._shifts, self._first_parity_column)
        coded_bits: IntArray = codeword.take(self._transmitted_indices)
        return coded_bits

    def decode(self, llrs: FloatArray) -> IntArray | None:
        """Decode one codeword with the layered sum-product algorithm.

        Args:
            llrs: The log-likelihood ratio log(P(1) / P(0)) of each coded bit, shape (coded_bit_count,).

        Returns:
            The message bits, or None if the decoder did not converge in MAX_DECODER_ITERATIONS.

        Raises:
            ValueError: If `llrs` has the wrong length.
        """
        if len(llrs) != self.coded_bit_count:
            raise ValueError(f"llrs has {len(llrs)} values, but the code has coded_bit_count={self.coded_bit_count}")
        ratios = compute_channel_ratios(
            llrs, self._transmitted_indices, self._codeword_shape, self.message_bit_count, self._first_parity_bit
        )
        if not run_layered_decoder(ratios, self._row_offsets, self._columns, self._shifts, MAX_DECODER_ITERATIONS):
            return None
        return (ratios.ravel()[: self.message_bit_count] < 1).view(np.uint8)


@lru_cache(maxsize=32)
def get_ldpc_code(message_bit_count: int, coded_bit_count: int) -> LdpcCode:
    """Return the `LdpcCode` with these lengths, from a cache of recently used codes."""
    return LdpcCode(message_bit_count, coded_bit_count)
