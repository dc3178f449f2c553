"""The compiled encoder and layered sum-product decoder for the quasi-cyclic LDPC codes of 5G NR.

The parity-check matrix is a base graph in which each edge stands for a cyclically shifted identity matrix of size
`lifting_size`. A codeword is therefore stored with shape (column_count, lifting_size). The graph is passed in
compressed sparse row form: base graph row r has the edges `row_offsets[r]:row_offsets[r + 1]`, and edge e has the
column `columns[e]` and the cyclic shift `shifts[e]`.
"""

import numpy as np

from gensec_models.base.arrays import FloatArray, IntArray
from gensec_models.base.compiled import njit_cached

CORE_ROW_COUNT = 4
"""The first rows of a base graph, which together check every message bit."""
_MAX_ABS_LLR = 60
"""Channel LLRs are clipped to this magnitude, so that their exponentials are finite and nonzero."""
_MAX_SOFT_BIT = 1 - 1e-7
"""Scales the output of a check node, so that its likelihood ratio is finite."""
_SOFT_BIT_EPSILON = 1e-12
"""Prevents a division by zero for an erased bit."""
_MIN_DECISION_RATIO = 3.0
"""A bit counts as decided once one of its values is this many times as likely as the other."""


@njit_cached
def _xor_shifted(target: IntArray, bits: IntArray, shift: int) -> None:
    """XOR `bits`, cyclically shifted left by `shift`, into `target`."""
    for index in range(len(target) - shift):
        target[index] ^= bits[index + shift]
    for index in range(shift):
        target[len(target) - shift + index] ^= bits[index]


@njit_cached
def _compute_syndrome(codeword: IntArray, columns: IntArray, shifts: IntArray) -> IntArray:
    """Return the XOR of the shifted codeword columns of the given edges, shape (lifting_size,)."""
    syndrome = np.zeros(codeword.shape[1], np.uint8)
    for edge in range(len(columns)):
        _xor_shifted(syndrome, codeword[columns[edge]], shifts[edge])
    return syndrome


@njit_cached
def fill_parity_bits(
    codeword: IntArray, row_offsets: IntArray, columns: IntArray, shifts: IntArray, first_parity_column: int
) -> None:
    """Compute the parity bits of `codeword` in place.

    In the sum of the core rows, all parity columns cancel except the first, which can thus be solved for. After that,
    each row has one unknown column, its last.

    Args:
        codeword: The message bits followed by zeros, shape (column_count, lifting_size).
        row_offsets: The first edge of each base graph row, and finally the number of edges.
        columns: The column of each edge.
        shifts: The cyclic shift of each edge.
        first_parity_column: The number of systematic columns.
    """
    core_edge_count = row_offsets[CORE_ROW_COUNT]
    lifting_size = codeword.shape[1]
    # The first parity column has three core edges. Two have equal shifts and cancel, and XOR finds the third.
    remaining_shift = 0
    for edge in range(core_edge_count):
        if columns[edge] == first_parity_column:
            remaining_shift ^= shifts[edge]
    core_syndrome = _compute_syndrome(codeword, columns[:core_edge_count], shifts[:core_edge_count])
    _xor_shifted(codeword[first_parity_column], core_syndrome, (lifting_size - remaining_shift) % lifting_size)

    for row in range(len(row_offsets) - 1):
        # The last core row has no unknown column left.
        if row != CORE_ROW_COUNT - 1:
            edges = slice(row_offsets[row], row_offsets[row + 1])
            codeword[columns[edges][-1]] = _compute_syndrome(codeword, columns[edges], shifts[edges])


@njit_cached
def compute_channel_ratios(
    llrs: FloatArray, bit_indices: IntArray, shape: tuple[int, int], filler_start: int, filler_stop: int
) -> FloatArray:
    """Undo rate matching, and convert the channel's LLRs to likelihood ratios.

    Args:
        llrs: log(P(1) / P(0)) of each received bit. The LLRs of repetitions of one bit are added.
        bit_indices: The index of each received bit in the flattened codeword.
        shape: (column_count, lifting_size).
        filler_start: The index of the first filler bit. Filler bits pad the message, and are known to be 0.
        filler_stop: The index after the last filler bit.

    Returns:
        P(0) / P(1) of each codeword bit, with the given shape. It is 1 for a punctured bit.
    """
    values = np.zeros(shape[0] * shape[1])
    for index in range(len(bit_indices)):
        values[bit_indices[index]] += llrs[index]
    values[filler_start:filler_stop] = -np.inf
    for index in range(len(values)):
        values[index] = np.exp(-min(max(values[index], -_MAX_ABS_LLR), _MAX_ABS_LLR))
    return values.reshape(shape)


@njit_cached
def _update_layer(
    ratios: FloatArray, check_messages: FloatArray, columns: IntArray, shifts: IntArray, workspace: FloatArray
) -> None:
    """Apply the sum-product rule to the check nodes of one base graph row, updating `ratios` and `check_messages`.

    All messages are likelihood ratios r = P(0) / P(1), not their logarithms, so the exact rule needs only products and
    quotients: the soft bit (r - 1) / (r + 1) equals tanh(LLR / 2), and a check node multiplies soft bits.
    """
    lifting_size = ratios.shape[1]
    soft_bit_product = workspace[2, 0]
    soft_bit_product[:] = 1

    # Variable nodes to check nodes: shift each column, and remove this row's previous message from it.
    for edge in range(len(columns)):
        shift = shifts[edge]
        shifted_ratios = workspace[0, edge]
        soft_bits = workspace[1, edge]
        messages = check_messages[edge]
        column_tail = ratios[columns[edge], shift:]
        column_head = ratios[columns[edge], :shift]
        shifted_tail = shifted_ratios[lifting_size - shift :]
        for index in range(lifting_size - shift):
            shifted_ratios[index] = column_tail[index]
        for index in range(shift):
            shifted_tail[index] = column_head[index]
        for index in range(lifting_size):
            shifted_ratios[index] /= messages[index]
            soft_bits[index] = (shifted_ratios[index] - 1) / (shifted_ratios[index] + 1) + _SOFT_BIT_EPSILON
            soft_bit_product[index] *= soft_bits[index]

    # Check nodes to variable nodes: multiply each column by its new message, and shift it back.
    for edge in range(len(columns)):
        shift = shifts[edge]
        shifted_ratios = workspace[0, edge]
        soft_bits = workspace[1, edge]
        messages = check_messages[edge]
        for index in range(lifting_size):
            extrinsic_soft_bit = _MAX_SOFT_BIT * soft_bit_product[index] / soft_bits[index]
            messages[index] = (1 + extrinsic_soft_bit) / (1 - extrinsic_soft_bit)
            shifted_ratios[index] *= messages[index]
        column_tail = ratios[columns[edge], shift:]
        column_head = ratios[columns[edge], :shift]
        shifted_tail = shifted_ratios[lifting_size - shift :]
        for index in range(lifting_size - shift):
            column_tail[index] = shifted_ratios[index]
        for index in range(shift):
            column_head[index] = shifted_tail[index]


@njit_cached
def _has_converged(ratios: FloatArray, row_offsets: IntArray, columns: IntArray, shifts: IntArray) -> bool:
    """Return whether all bits of the core rows are decided, and satisfy those rows' parity checks."""
    core_column_count = columns[row_offsets[CORE_ROW_COUNT] - 1] + 1
    core_ratios = ratios[:core_column_count]
    if np.sum((core_ratios < _MIN_DECISION_RATIO) & (core_ratios > 1 / _MIN_DECISION_RATIO)) > 0:
        return False
    hard_decisions = (core_ratios < 1).view(np.uint8)
    for row in range(CORE_ROW_COUNT):
        edges = slice(row_offsets[row], row_offsets[row + 1])
        if _compute_syndrome(hard_decisions, columns[edges], shifts[edges]).sum() > 0:
            return False
    return True


@njit_cached
def run_layered_decoder(
    ratios: FloatArray, row_offsets: IntArray, columns: IntArray, shifts: IntArray, max_iterations: int
) -> bool:
    """Run belief propagation, one base graph row at a time, until the message bits are decided.

    Args:
        ratios: P(0) / P(1) of each codeword bit, shape (column_count, lifting_size). Updated in place.
        row_offsets: The first edge of each base graph row, and finally the number of edges.
        columns: The column of each edge.
        shifts: The cyclic shift of each edge.
        max_iterations: The maximum number of passes over all rows.

    Returns:
        Whether the decoder converged: the core rows' parity checks hold, and none of their bits is undecided.
    """
    lifting_size = ratios.shape[1]
    check_messages = np.ones((len(columns), lifting_size))
    max_row_degree = np.diff(row_offsets).max()
    workspace = np.empty((3, max_row_degree, lifting_size))
    for _ in range(max_iterations):
        for row in range(len(row_offsets) - 2, -1, -1):
            edges = slice(row_offsets[row], row_offsets[row + 1])
            _update_layer(ratios, check_messages[edges], columns[edges], shifts[edges], workspace)
        if _has_converged(ratios, row_offsets, columns, shifts):
            return True
    return False
