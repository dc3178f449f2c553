"""Masking and power normalization of batches of channel symbols.

A batch always has the shape (batch, 1024). A frame of rate r uses the first r real symbols, and the rest are zero.
"""

import torch
from torch import Tensor

from gensec_models.base.limits import POINT_CODEC_RATES

_POWER_EPSILON = 1e-12
"""Prevents a division by zero for a frame of zeros."""


def make_rate_mask(rate: Tensor) -> Tensor:
    """Return a mask of shape (batch, 1024) that is true for the first `rate` symbols. `rate` has shape (batch,)."""
    return torch.arange(POINT_CODEC_RATES[-1], device=rate.device) < rate[:, None]


def normalize_symbol_power(symbols: Tensor, rate: Tensor) -> Tensor:
    """Scale the first `rate` symbols of each frame to a mean square of 1, and set the others to zero.

    Args:
        symbols: Shape (batch, 1024).
        rate: Number of symbols in each frame, shape (batch,).

    Returns:
        Shape (batch, 1024).
    """
    symbols = symbols * make_rate_mask(rate)
    mean_power = symbols.square().sum(1, keepdim=True) / rate[:, None]
    return symbols * (mean_power + _POWER_EPSILON).rsqrt()
