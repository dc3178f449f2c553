"""Assigns the geometry symbols of a slice to its blocks."""

from dataclasses import dataclass

import numpy as np

from gensec_models.base.arrays import BoolArray, FloatArray, IntArray

MAX_BLOCK_SYMBOLS = 16
"""The number of real symbols that the geometry model outputs for each block. A block transmits a prefix of them."""
MIN_SLICE_SYMBOLS_PER_BLOCK = 2
"""A slice has at least this many real symbols for each block, which bounds the work that a corrupt octree can cause."""
_TRAINING_SNR_RANGE_DB = (-5, 20)
"""The SNRs that the geometry model is trained for."""


@dataclass(frozen=True)
class SymbolAllocation:
    """Divides a number of real symbols evenly among blocks.

    If there are more than MAX_BLOCK_SYMBOLS for each block, the whole sequence of symbols is repeated.

    Attributes:
        block_count: The number of blocks in the slice.
        symbol_count: The number of real symbols that the slice has for geometry.
    """

    block_count: int
    symbol_count: int

    @property
    def repetition_count(self) -> int:
        """How many times each symbol is transmitted."""
        max_distinct_symbols = MAX_BLOCK_SYMBOLS * self.block_count
        return max((self.symbol_count + max_distinct_symbols - 1) // max_distinct_symbols, 1)

    @property
    def block_symbol_counts(self) -> IntArray:
        """The number of distinct symbols of each block, shape (block_count,). They differ by at most 1."""
        distinct_symbol_count = self.symbol_count // self.repetition_count
        block_boundaries = np.arange(self.block_count + 1) * distinct_symbol_count // self.block_count
        return np.diff(block_boundaries)

    def compute_effective_snr_db(self, snr_db: float) -> FloatArray:
        """Return the SNR after combining the repetitions, on which the geometry model is conditioned.

        Returns:
            Shape (block_count,), clipped to the range that the model is trained for.
        """
        combined_snr_db = snr_db + 10 * np.log10(self.repetition_count)
        return np.full(self.block_count, np.clip(combined_snr_db, *_TRAINING_SNR_RANGE_DB), np.float32)

    def pack_symbols(self, block_symbols: FloatArray) -> FloatArray:
        """Select each block's transmitted symbols from shape (block_count, MAX_BLOCK_SYMBOLS), and repeat them.

        Returns:
            Shape (symbol_count,). Fewer than `repetition_count` zeros fill the end.
        """
        distinct_symbols = block_symbols[self._create_transmitted_mask()]
        repeated_symbols = np.tile(distinct_symbols, self.repetition_count)
        return np.pad(repeated_symbols, (0, self.symbol_count % self.repetition_count))

    def combine_repetitions(self, values: FloatArray) -> FloatArray:
        """Invert the layout of `pack_symbols`, and add up the repetitions of each symbol.

        Applied to SNR-weighted symbols and to their SNRs, this is maximum-ratio combining.

        Args:
            values: One value for each received symbol, shape (symbol_count,).

        Returns:
            Shape (block_count, MAX_BLOCK_SYMBOLS), with 0 for the symbols that were not transmitted.
        """
        unpadded_count = self.symbol_count - self.symbol_count % self.repetition_count
        sums = np.zeros((self.block_count, MAX_BLOCK_SYMBOLS), np.float32)
        sums[self._create_transmitted_mask()] = values[:unpadded_count].reshape(self.repetition_count, -1).sum(0)
        return sums

    def _create_transmitted_mask(self) -> BoolArray:
        """Return which symbols are transmitted, shape (block_count, MAX_BLOCK_SYMBOLS)."""
        return np.arange(MAX_BLOCK_SYMBOLS) < self.block_symbol_counts[:, None]
