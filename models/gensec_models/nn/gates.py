"""Gates that adapt features to the SNR, to the rate and to the features themselves (GenSeC-PC section III-B)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from gensec_models.base.limits import POINT_CODEC_RATES
from gensec_models.nn.layers import make_mlp, make_zero_output_mlp, zero_init

_GATE_HIDDEN_WIDTH = 64

# The normalization of the conditioning inputs. The trained weights depend on these values.
_SNR_CENTER_DB = 5
_SNR_SCALE_DB = 10
_REFERENCE_RATE = 256

_KNOT_COUNT = 24
"""Number of points, evenly spaced in log(symbol index), between which a `SymbolGate` interpolates."""
_MAX_LOG_WEIGHT = 4
"""Soft limit on the magnitude of the natural logarithm of a `SymbolGate` weight."""


def normalize_snr(snr_db: Tensor) -> Tensor:
    """Map SNRs in dB, shape (batch,), to network inputs of order 1, shape (batch, 1)."""
    return (snr_db[:, None] - _SNR_CENTER_DB) / _SNR_SCALE_DB


def normalize_rate(rate: Tensor) -> Tensor:
    """Map real symbol counts, shape (batch,), to logarithmic network inputs of order 1, shape (batch, 1)."""
    return (rate[:, None] / _REFERENCE_RATE).log()


class GatedAdaptation(nn.Module):
    """Scales each channel of a feature by a gate: `linear(2 * sigmoid(gate(condition)) * feature)`.

    The condition decides which of the paper's adaptation components this is. With the SNR it is the SAC
    (eq. 10-11), with the rate the RAC (eq. 12-13 and 16-17), and with the feature itself the FAC (eq. 18-19).

    Args:
        condition_width: Number of channels of the condition.
        width: Number of channels of the feature.
    """

    def __init__(self, condition_width: int, width: int) -> None:
        super().__init__()
        self.gate = make_mlp(condition_width, _GATE_HIDDEN_WIDTH, width)
        zero_init(self.gate[-1])
        self.linear = nn.Linear(width, width)
        nn.init.orthogonal_(self.linear.weight)

    def forward(self, feature: Tensor, condition: Tensor) -> Tensor:
        """Adapt `feature` to `condition`.

        Args:
            feature: Shape (batch, token_count, width).
            condition: Shape (batch, token_count or 1, condition_width).

        Returns:
            The shape of `feature`.
        """
        adapted: Tensor = self.linear(2 * self.gate(condition).sigmoid() * feature)
        return adapted


class SymbolGate(nn.Module):
    """Predicts a positive weight for each of the 1,024 symbols, as a smooth function of the symbol index.

    A network predicts the logarithm of the weight at a few knots, which are interpolated linearly in
    log(symbol index). All weights are 1 before training.

    Args:
        condition_width: Number of channels of the condition.
    """

    def __init__(self, condition_width: int) -> None:
        super().__init__()
        self.knots = make_zero_output_mlp(condition_width, _GATE_HIDDEN_WIDTH, _KNOT_COUNT)
        knot_coordinates = (
            torch.arange(1, POINT_CODEC_RATES[-1] + 1).log() * (_KNOT_COUNT - 1) / math.log(POINT_CODEC_RATES[-1])
        )
        knot_distances = (knot_coordinates - torch.arange(_KNOT_COUNT)[:, None]).abs()
        self.interpolation_matrix = nn.Buffer(functional.relu(1 - knot_distances), persistent=False)

    def forward(self, condition: Tensor) -> Tensor:
        """Return the weights, shape (batch, 1024), for a `condition` of shape (batch, condition_width)."""
        log_weights: Tensor = _MAX_LOG_WEIGHT * (self.knots(condition) / _MAX_LOG_WEIGHT).tanh()
        return (log_weights @ self.interpolation_matrix).exp()
