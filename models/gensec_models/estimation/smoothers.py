"""A fixed bank of Wiener smoothers, which gives the networks channel estimates at several time and frequency scales.

Each smoother models the channel as a sum of products of a time mode and a delay mode, with independent complex Gaussian
coefficients of unit variance. Its estimate is the posterior mean.

The einsum indices are b (batch), t (time row), f (subcarrier), d (delay spread), i and j (delay modes), p and q (time
modes), and c (real or imaginary part).
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from gensec_models.base.arrays import FloatArray
from gensec_models.estimation.examples import MAX_SEGMENT_SYMBOLS, ROW_COUNT, SUBCARRIER_FREQUENCIES, make_row_weights

_DELAY_SPREADS_SAMPLES = (0.005, 0.04, 0.12, 0.3, 0.7, 1.6)
"""RMS delay spreads."""
_DELAY_MODE_COUNT = 12
_DOPPLER_SPREADS_RAD = (0.0, 0.06, 0.25, 0.8, 2.4)
"""RMS phase changes from the start of a segment to its end."""
_TIME_MODE_COUNTS = (1, 2, 3, 4, 7)
"""The number of modes that each Doppler spread requires."""
SMOOTHER_COUNT = len(_DELAY_SPREADS_SAMPLES) * len(_DOPPLER_SPREADS_RAD)


class SmootherOutputs(NamedTuple):
    """The results of all smoothers.

    Attributes:
        gains: Complex channel estimates, shape (batch, SMOOTHER_COUNT, 16, 48).
        log_likelihoods: Of each smoother's channel model, relative to the largest, shape (batch, SMOOTHER_COUNT).
        degrees_of_freedom: Effective number of parameters of each estimate, shape (batch, SMOOTHER_COUNT).
    """

    gains: Tensor
    log_likelihoods: Tensor
    degrees_of_freedom: Tensor


def _compute_modes(covariance: FloatArray, mode_count: int) -> Tensor:
    """Return the leading eigenvectors of `covariance` as columns, each scaled by the square root of its eigenvalue."""
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    modes = eigenvectors * np.sqrt(eigenvalues.clip(min=0))
    return torch.tensor(modes[:, ::-1][:, :mode_count].copy())


def _compute_delay_modes() -> Tensor:
    """Return the modes of a two-sided exponential delay profile for each delay spread, shape (48, 6, 12)."""
    frequency_lags = 2 * np.pi * (SUBCARRIER_FREQUENCIES[:, None] - SUBCARRIER_FREQUENCIES)
    covariances = [1 / (1 + (frequency_lags * delay_spread) ** 2 / 2) for delay_spread in _DELAY_SPREADS_SAMPLES]
    return torch.stack([_compute_modes(covariance, _DELAY_MODE_COUNT) for covariance in covariances], 1)


def _compute_time_modes() -> Tensor:
    """Return the modes of a Gaussian Doppler spectrum for each Doppler spread, concatenated to shape (16, 17)."""
    times = np.linspace(0, 1, ROW_COUNT)
    time_lags = times[:, None] - times
    modes = [
        _compute_modes(np.exp(-((doppler_spread * time_lags) ** 2) / 2), mode_count)
        for doppler_spread, mode_count in zip(_DOPPLER_SPREADS_RAD, _TIME_MODE_COUNTS, strict=True)
    ]
    return torch.cat(modes, 1)


class SmootherBank(nn.Module):
    """One Wiener smoother for each combination of six delay spreads and five Doppler spreads. Nothing is learned."""

    def __init__(self) -> None:
        super().__init__()
        delay_modes = _compute_delay_modes()
        self.delay_modes = nn.Buffer(delay_modes, persistent=False)
        self.delay_mode_products = nn.Buffer(delay_modes[..., None] * delay_modes[..., None, :], persistent=False)
        self.time_modes = nn.Buffer(_compute_time_modes(), persistent=False)
        # A row sums the OFDM symbols around it, which for the first and the last row lie on one side only. The
        # observed modes are the time modes after that averaging.
        row_weights = make_row_weights(MAX_SEGMENT_SYMBOLS)
        row_overlap = row_weights.T @ row_weights
        row_averaging = torch.tensor(row_overlap / row_overlap.sum(1, keepdims=True))
        self.observed_time_modes = nn.Buffer(row_averaging @ self.time_modes, persistent=False)

    def _smooth_for_doppler_spread(
        self, row_grams: Tensor, row_correlations: Tensor, time_modes: Tensor, observed_modes: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the gains (as real pairs), log-likelihoods and degrees of freedom of one Doppler spread's smoothers.

        The posterior precision of the coefficients is `gram + identity`, and is inverted by its Cholesky factor.
        """
        coefficient_count = time_modes.shape[1] * _DELAY_MODE_COUNT
        gram = torch.einsum("tpq,bdtij->bdpiqj", observed_modes[:, :, None] * observed_modes[:, None], row_grams)
        identity = torch.eye(coefficient_count, dtype=gram.dtype, device=gram.device)
        cholesky = torch.linalg.cholesky_ex(gram.flatten(4).flatten(2, 3) + identity).L
        inverse_cholesky = torch.linalg.solve_triangular(cholesky, identity.expand_as(cholesky), upper=False)

        correlations = torch.einsum("tp,bdtic->bdpic", observed_modes, row_correlations).flatten(2, 3)
        whitened = inverse_cholesky @ correlations
        coefficients = (inverse_cholesky.mT @ whitened).unflatten(2, (-1, _DELAY_MODE_COUNT)).float()
        gains_by_time_mode = torch.einsum("bdpic,fdi->bdpfc", coefficients, self.delay_modes.float())
        gains = torch.einsum("tp,bdpfc->bdtfc", time_modes.float(), gains_by_time_mode)

        log_determinants = 2 * cholesky.diagonal(dim1=2, dim2=3).log().sum(2)
        log_likelihoods = whitened.square().sum((2, 3)) - log_determinants
        degrees_of_freedom = coefficient_count - inverse_cholesky.square().sum((2, 3))
        return gains, log_likelihoods, degrees_of_freedom

    @torch.no_grad()
    def forward(self, matched: Tensor, pilots: Tensor, noise_power: Tensor) -> SmootherOutputs:
        """Apply all smoothers to a batch of examples.

        Args:
            matched: Received values times the conjugate reference symbols, shape (batch, 16, 48).
            pilots: Power of the reference symbols, shape (batch, 16, 48).
            noise_power: Shape (batch,).
        """
        # Log-likelihoods of 1e7 must be resolved to within 1, which requires double precision.
        noise_power = noise_power.double()[:, None, None]
        row_grams = torch.einsum("btf,fdij->bdtij", pilots / noise_power, self.delay_mode_products)
        row_correlations = torch.einsum("btfc,fdi->bdtic", torch.view_as_real(matched / noise_power), self.delay_modes)

        time_mode_sets = self.time_modes.split_with_sizes(_TIME_MODE_COUNTS, 1)
        observed_mode_sets = self.observed_time_modes.split_with_sizes(_TIME_MODE_COUNTS, 1)
        results = [
            self._smooth_for_doppler_spread(row_grams, row_correlations, time_modes, observed_modes)
            for time_modes, observed_modes in zip(time_mode_sets, observed_mode_sets, strict=True)
        ]
        gains, log_likelihoods, degrees_of_freedom = (torch.cat(parts, 1) for parts in zip(*results, strict=True))
        return SmootherOutputs(
            gains=torch.view_as_complex(gains),
            log_likelihoods=(log_likelihoods - log_likelihoods.amax(1, keepdim=True)).float(),
            degrees_of_freedom=degrees_of_freedom.float(),
        )
