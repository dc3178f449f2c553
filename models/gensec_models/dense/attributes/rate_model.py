"""Models of the attribute's rate and distortion: the complexity of blocks, and the costs of symbols and bits."""

from math import ceil
from typing import NamedTuple

import numpy as np

from gensec_models.base.arrays import BoolArray, FloatArray, IntArray
from gensec_models.base.compiled import njit_cached

_RATE_EXPONENT = 0.6
"""A block takes (energy / lagrange_multiplier) ** _RATE_EXPONENT symbols."""
_MIN_ENERGY_PER_POINT = 0.1
"""In squared gray levels. It gives a block of uniform color a positive complexity."""

# The decoder derives the layout of the symbols from the following values, so they are part of the air format.
_MIN_COMBINED_SNR = 1.5
"""Each analog symbol is repeated until the sum of its linear SNRs reaches this value."""
_NOISE_COST_FACTOR = 2.3
"""The noise cost is this factor times the LMMSE error of a symbol of unit power."""
_MAX_NOISE_COST = 0.5
_ANALOG_SCALE_FACTOR = 1.6
"""Multiplies the ratio of bit cost to noise cost, to give the scale at which a bit becomes cheaper than power."""
_MIN_RESIDUAL_SCALE = 2.5
_QUANTIZATION_MARGIN = 1.3
"""A coefficient is quantized only if that reduces its scale by more than this factor."""


@njit_cached
def estimate_block_complexities(point_offsets: IntArray, point_indices: IntArray, channels: FloatArray) -> FloatArray:
    """Estimate each block's number of attribute symbols at a Lagrange multiplier of 1, from the variance of its colors.

    Args:
        point_offsets: The field of that name in the blocks' VoxelBlocks.
        point_indices: The field of that name in the blocks' VoxelBlocks.
        channels: The luma and chroma of all points of the scan, shape (point_count, 3).

    Returns:
        Shape (block_count,).
    """
    point_counts = np.diff(point_offsets)
    energies = np.zeros(len(point_counts))
    for block in range(len(point_counts)):
        for channel in range(3):
            value_sum = 0.0
            square_sum = 0.0
            for point in point_indices[point_offsets[block] : point_offsets[block + 1]]:
                value_sum += channels[point, channel]
                square_sum += channels[point, channel] ** 2
            energies[block] += max(square_sum - value_sum**2 / point_counts[block], 0)
    complexities: FloatArray = (energies + _MIN_ENERGY_PER_POINT * point_counts) ** _RATE_EXPONENT
    return complexities


def estimate_symbol_count(total_complexity: float, lagrange_multiplier: float) -> float:
    """Return the symbols that blocks of this total complexity take, if one symbol is worth the given squared error."""
    return float(total_complexity / lagrange_multiplier**_RATE_EXPONENT)


def estimate_lagrange_multiplier(total_complexity: float, symbol_count: float) -> float:
    """Return the squared error that one symbol is worth, if blocks of this total complexity get `symbol_count`."""
    return float((total_complexity / symbol_count) ** (1 / _RATE_EXPONENT))


class RateDistortionCosts(NamedTuple):
    """The Lagrangian costs of transmitting coefficients over a channel, as squared errors in squared water levels.

    A coefficient's scale is its expected magnitude in water levels; see `coefficient_model`.

    Attributes:
        repetition_count: How many times each analog symbol is transmitted.
        noise_cost: The error that channel noise causes in an analog coefficient, for each unit of its scale.
        symbol_cost: The cost of one analog symbol with its repetitions.
        bit_cost: The cost of one FEC-coded bit.
    """

    repetition_count: int
    noise_cost: float
    symbol_cost: float
    bit_cost: float

    @classmethod
    def from_channel(cls, snr_db: float, bits_per_real: float) -> "RateDistortionCosts":
        """Compute the costs at `snr_db`, where the FEC carries `bits_per_real` message bits in each real symbol."""
        snr = 10 ** (snr_db / 10)
        repetition_count = ceil(_MIN_COMBINED_SNR / snr)
        noise_cost = min(_NOISE_COST_FACTOR / (1 + repetition_count * snr), _MAX_NOISE_COST)
        symbol_cost = (1 - noise_cost) ** 2
        return cls(
            repetition_count=repetition_count,
            noise_cost=noise_cost,
            symbol_cost=symbol_cost,
            bit_cost=symbol_cost / (repetition_count * bits_per_real),
        )

    @property
    def symbols_per_bit(self) -> float:
        """The number of distinct analog symbols that occupy as much of the channel as one FEC-coded bit."""
        return self.bit_cost / self.symbol_cost

    @property
    def residual_scale(self) -> float:
        """The scale of a quantized coefficient's analog residual. Above it, bits are cheaper than transmit power."""
        return max(_ANALOG_SCALE_FACTOR * self.bit_cost / self.noise_cost, _MIN_RESIDUAL_SCALE)

    def is_quantized(self, scales: FloatArray) -> BoolArray:
        """Return which coefficients of these scales are sent as a coarse digital value plus an analog residual."""
        return scales > _QUANTIZATION_MARGIN * self.residual_scale
