"""Optimization of one object's symbols by gradient descent, through a simulated channel and the whole receiver."""

import torch
from torch import Tensor

from gensec_models.base.limits import OBJECT_POINT_COUNT
from gensec_models.pointcodec.model import PointModel
from gensec_models.pointcodec.surface.decoder import SurfaceDecoder
from gensec_models.pointcodec.surface.loss import compute_receiver_loss
from gensec_models.pointcodec.symbols import make_rate_mask, normalize_symbol_power
from gensec_models.symbol_channel import transmit

_DECODED_POINT_COUNT = 8 * OBJECT_POINT_COUNT
"""Number of surface points on which the loss is computed."""
_INITIAL_LEARNING_RATE = 0.15
"""Of Adam, in units of the RMS symbol amplitude. It decays linearly to zero."""
_ADAM_BETAS = (0.7, 0.99)


class SymbolRefiner:
    """Optimizes the symbols of one object for an AWGN channel.

    The simulated noise is seeded, so the same object always gets the same symbols.

    Args:
        base: The base model.
        decoder: The surface decoder.
        snr_db: The SNR of the simulated channel, shape (1,).
        rate: Number of real symbols, shape (1,).
    """

    def __init__(self, base: PointModel, decoder: SurfaceDecoder, snr_db: Tensor, rate: Tensor) -> None:
        self._base = base
        self._decoder = decoder
        self._snr_db = snr_db
        self._rate = rate

    def compute_losses(self, symbols: Tensor, surface: Tensor, seed: int = 0) -> Tensor:
        """Compute the receiver's loss under one noise realization and under its negation (antithetic sampling).

        Args:
            symbols: Shape (1, 1024).
            surface: Samples of the object's surface, shape (1, surface_count, 3).
            seed: Seed of the noise and of the loss's random choices.

        Returns:
            Shape (2,).
        """
        generator = torch.Generator().manual_seed(seed)
        estimates, reliability = transmit(symbols, self._snr_db, make_rate_mask(self._rate).float(), generator)
        # The mean of the estimates is `reliability * symbols`, so reflecting them about it negates the noise.
        estimates = torch.cat([estimates, 2 * reliability * symbols - estimates])
        batch_size = len(estimates)
        feature = self._base.decode(estimates, reliability.expand(batch_size, -1), self._rate.expand(batch_size))
        surfaces = surface.expand(batch_size, -1, -1)
        return compute_receiver_loss(self._base, self._decoder, feature, surfaces, _DECODED_POINT_COUNT, generator)

    def refine_symbols(self, symbols: Tensor, surface: Tensor, step_count: int) -> Tensor:
        """Minimize `compute_losses` over the symbols, with new noise at each step.

        Args:
            symbols: The initial symbols, shape (1, 1024).
            surface: Samples of the object's surface, shape (1, surface_count, 3).
            step_count: Number of gradient steps.

        Returns:
            Shape (1, 1024). The first `rate` symbols have a mean square of 1, and the others are zero.
        """
        with torch.enable_grad():
            unnormalized_symbols = symbols.clone().requires_grad_()
            optimizer = torch.optim.Adam([unnormalized_symbols], betas=_ADAM_BETAS)
            for step in range(step_count):
                optimizer.param_groups[0]["lr"] = _INITIAL_LEARNING_RATE * (1 - step / step_count)
                optimizer.zero_grad()
                normalized_symbols = normalize_symbol_power(unnormalized_symbols, self._rate)
                loss = self.compute_losses(normalized_symbols, surface, seed=step + 1).mean()
                torch.autograd.backward(loss)
                optimizer.step()
        return normalize_symbol_power(unnormalized_symbols.detach(), self._rate)
