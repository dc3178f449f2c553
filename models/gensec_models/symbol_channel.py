"""Differentiable symbol-level channels, which replace the modem and the radio channel during training."""

from typing import Literal

import torch
from torch import Tensor

TrainingFading = Literal["awgn", "rayleigh", "rayleigh-per-symbol"]

_REALS_PER_COMPLEX_SYMBOL = 2


def draw_power_gains(fading: TrainingFading, frames: int, length: int, generator: torch.Generator) -> Tensor:
    """Draw the channel's power gain |h|^2, of mean 1, for each real symbol of a batch of frames.

    Args:
        fading: `awgn` gives the gain 1, `rayleigh` one random gain per frame, and `rayleigh-per-symbol` one per
            complex symbol, which two adjacent real symbols share.
        frames: Number of frames.
        length: Number of real symbols per frame.
        generator: Source of randomness. The result is on its device.

    Returns:
        Shape (frames, length).
    """
    if fading == "awgn":
        return torch.ones(frames, length, device=generator.device)
    if fading == "rayleigh":
        gain_count = 1
        reals_per_gain = length
    else:
        gain_count = (length + 1) // _REALS_PER_COMPLEX_SYMBOL
        reals_per_gain = _REALS_PER_COMPLEX_SYMBOL
    # The power of a Rayleigh-distributed amplitude is exponentially distributed.
    power_gains = torch.empty(frames, gain_count, device=generator.device).exponential_(generator=generator)
    return power_gains.repeat_interleave(reals_per_gain, dim=1)[:, :length]


def transmit(symbols: Tensor, snr_db: Tensor, power_gains: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Send real symbols through the channel y = |h| x + n, to an LMMSE equalizer that knows the gains.

    Args:
        symbols: Real symbols of mean power 1, shape (batch, length).
        snr_db: Average SNR per real symbol, shape (batch,).
        power_gains: |h|^2, shape (batch, length). A gain of 0 erases a symbol.
        generator: Source of the noise.

    Returns:
        The LMMSE estimates, and each one's reliability SNR / (1 + SNR). Both have the shape of `symbols`.
    """
    snr = power_gains.to(symbols.device) * 10 ** (snr_db[:, None] / 10)
    noise = torch.randn(symbols.shape, generator=generator, device=generator.device).to(symbols.device)
    estimates = (snr * symbols + snr.sqrt() * noise) / (1 + snr)
    reliability = snr / (1 + snr)
    return estimates, reliability
