"""A shape-adaptive discrete cosine transform (DCT), which transforms only the occupied positions of each row."""

from math import ceil

import torch
from torch import Tensor
from torch.nn import functional

_MAX_SEGMENT_LENGTH = 64
"""Longer rows are split into equal segments that are transformed separately. This bounds the matrices' size."""


class ShapeAdaptiveDct:
    """An orthonormal DCT-II along each row of a batch of 2D grids.

    The N occupied values of a row segment are treated as one contiguous signal. Their N coefficients are stored in the
    first N positions of the segment, in order of increasing frequency.

    Args:
        support: Which positions are occupied, as booleans of shape (B, rows, columns).

    Attributes:
        coefficient_support: Which positions hold a coefficient after the transform, in the shape of `support`.
        frequency_indices: The frequency index of the coefficients in each column, shape (columns,).
    """

    def __init__(self, support: Tensor) -> None:
        self._column_count = support.shape[2]
        segment_count = ceil(self._column_count / _MAX_SEGMENT_LENGTH)
        self._segment_length = ceil(self._column_count / segment_count)
        self._padding = -self._column_count % self._segment_length

        # Shape (B, rows, segments, segment_length).
        is_occupied = functional.pad(support, (0, self._padding)).unflatten(2, (-1, self._segment_length))
        occupied_counts = is_occupied.sum(3, keepdim=True)
        signal_lengths = occupied_counts.clamp(min=1)
        frequencies = torch.arange(self._segment_length, device=support.device)
        has_coefficient = frequencies < occupied_counts

        # Entry (k, n) of a DCT-II matrix is c(k) cos(pi k (n + 1/2) / N), with c(0)^2 = 1/N and otherwise c(k)^2 = 2/N.
        relative_positions = (is_occupied.cumsum(3) - 0.5) / signal_lengths
        angles = torch.pi * frequencies[:, None] * relative_positions[..., None, :]
        normalization = (torch.where(frequencies > 0, 2, 1) / signal_lengths).sqrt() * has_coefficient
        self._matrices: Tensor = normalization[..., None] * angles.cos() * is_occupied[..., None, :]

        self.coefficient_support: Tensor = has_coefficient.flatten(2)[:, :, : self._column_count]
        self.frequency_indices = frequencies.repeat(is_occupied.shape[2])[: self._column_count]

    def _multiply_segments(self, matrices: Tensor, values: Tensor) -> Tensor:
        """Multiply each row segment of `values` by its matrix, without autocast."""
        segments: Tensor = functional.pad(values, (0, 0, 0, self._padding)).unflatten(2, (-1, self._segment_length))
        with torch.autocast(values.device.type, enabled=False):
            return (matrices @ segments).flatten(2, 3)[:, :, : self._column_count]

    def transform(self, values: Tensor) -> Tensor:
        """Transform values (B, rows, columns, channels) to coefficients of the same shape."""
        return self._multiply_segments(self._matrices, values)

    def inverse_transform(self, coefficients: Tensor) -> Tensor:
        """Transform coefficients (B, rows, columns, channels) back to values, with zeros outside the support."""
        return self._multiply_segments(self._matrices.mT, coefficients)
