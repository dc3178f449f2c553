"""What the resource grids of all bursts share: the pilot pattern, the order of the data elements, and the scrambler.

An index of a resource element is a flat index into a grid of shape (symbol_count, SUBCARRIER_COUNT).
"""

import itertools
from functools import cache
from math import gcd

import numpy as np

from gensec.phy.modes import Mode
from gensec.phy.numerology import SUBCARRIER_COUNT
from gensec.phy.signal_code import SIGNAL_CODEWORD_BITS
from gensec_models.base.arrays import ComplexArray, FloatArray, IntArray

MAX_SYMBOL_COUNT = 4608
"""The maximum number of OFDM symbols in a burst."""

# Slot s of OFDM symbol t lies in column (19 s + 5 t) mod 48, and every 12th slot is a pilot.
_COLUMNS_PER_SLOT = 19
_COLUMNS_PER_SYMBOL = 5
_PILOT_SPACING_SLOTS = 12

DATA_ELEMENTS_PER_SYMBOL = SUBCARRIER_COUNT - SUBCARRIER_COUNT // _PILOT_SPACING_SLOTS
SIGNAL_WORD_ELEMENTS = SIGNAL_CODEWORD_BITS // 2
"""The number of resource elements in one repetition of a SIGNAL word."""

_SCRAMBLER_REGISTER_BITS = 15
_SCRAMBLER_SKIPPED_BITS = 1000
"""The first bits after the all-ones state are mostly zeros, which would make the first OFDM symbol an impulse."""
_GOLDEN_RATIO_PER_MILLE = 618


def pack_complex_symbols(real_symbols: FloatArray) -> ComplexArray:
    """Combine each pair (a, b) along the last axis, whose length must be even, into `(a + 1j * b) / sqrt(2)`."""
    components = np.ascontiguousarray(real_symbols, np.float32) * np.float32(0.5**0.5)
    return components.view(np.complex64)


def count_ofdm_symbols(data_element_count: int) -> int:
    """Return the number of OFDM symbols that are needed for `data_element_count` resource elements besides pilots."""
    return -(-data_element_count // DATA_ELEMENTS_PER_SYMBOL)


@cache
def get_scrambling_grid() -> ComplexArray:
    """Return a pseudorandom power of 1j for each resource element, of shape (MAX_SYMBOL_COUNT, SUBCARRIER_COUNT).

    Scrambling keeps the peak power low when elements are repeated or constant. The bits come from a maximum-length
    shift register sequence.
    """
    bits = [1] * _SCRAMBLER_REGISTER_BITS
    while len(bits) < 2**_SCRAMBLER_REGISTER_BITS - 1:
        bits.append(bits[-14] ^ bits[-15])
    bit_pairs = np.resize(np.roll(bits, -_SCRAMBLER_SKIPPED_BITS), (MAX_SYMBOL_COUNT, SUBCARRIER_COUNT, 2))
    exponents = 2 * bit_pairs[..., 0] + bit_pairs[..., 1]
    scrambling_grid: ComplexArray = np.array([1, 1j, -1, -1j], np.complex64)[exponents]
    return scrambling_grid


@cache
def get_data_indices() -> IntArray:
    """Return the indices of all resource elements that are not pilots, in the order in which they are filled."""
    symbol_indices = np.arange(MAX_SYMBOL_COUNT)[:, None]
    data_slots = np.flatnonzero(np.arange(SUBCARRIER_COUNT) % _PILOT_SPACING_SLOTS)
    columns = (_COLUMNS_PER_SLOT * data_slots + _COLUMNS_PER_SYMBOL * symbol_indices) % SUBCARRIER_COUNT
    data_indices: IntArray = (symbol_indices * SUBCARRIER_COUNT + columns).ravel()
    return data_indices


def count_signal_elements(mode: Mode, word_count: int) -> int:
    """Return the number of resource elements in a SIGNAL field of `word_count` words."""
    return word_count * mode.signal_repetition_count * SIGNAL_WORD_ELEMENTS


def get_signal_indices(mode: Mode, word_count: int) -> IntArray:
    """Return the indices of the SIGNAL field's elements, of shape (word_count, repetitions, SIGNAL_WORD_ELEMENTS)."""
    indices = get_data_indices()[: count_signal_elements(mode, word_count)]
    return indices.reshape(word_count, -1, SIGNAL_WORD_ELEMENTS)


def make_interleaver(size: int) -> IntArray:
    """Return a permutation of `range(size)` that scatters every run of elements over time and frequency.

    Consecutive entries differ by a constant stride, modulo `size`: the first integer from 0.618 * `size` (the golden
    ratio) upward that is coprime to `size`.
    """
    candidates = itertools.count(size * _GOLDEN_RATIO_PER_MILLE // 1000)
    stride = next(candidate for candidate in candidates if gcd(candidate, size) == 1)
    return np.arange(size) * stride % max(size, 1)
