"""The paper's JSCC encoder and decoder, which work on one pooled vector (GenSeC-PC section III-B)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from gensec_models.base.limits import POINT_CODEC_RATES
from gensec_models.nn.gates import normalize_rate, normalize_snr
from gensec_models.nn.layers import zero_init
from gensec_models.pointcodec.recipe import PooledSizes
from gensec_models.pointcodec.symbols import normalize_symbol_power

_INITIAL_LOG_ENERGY_RANGE = (2, 6)
"""The decoder's `log_energies` start evenly spaced in this range."""
_RELIABILITY_MARGIN = 1e-4
"""Keeps the mean reliability away from 0 and 1, which limits the inferred SNR to +-40 dB."""


class PooledAdaptation(nn.Module):
    """Scales each channel of a feature by a gate, and applies a linear layer.

    With a scalar condition this is the paper's SNR or rate adaptation component (SAC or RAC, eq. 10-13 and 16-17).
    Without one it is the feature adaptation component (FAC, eq. 18-19), whose gate depends on the feature itself.

    Args:
        width: Number of channels of the feature.
        condition_width: Number of channels to which the scalar condition is expanded, or None for the FAC.
    """

    def __init__(self, width: int, condition_width: int | None) -> None:
        super().__init__()
        self.expand = None if condition_width is None else nn.Linear(1, condition_width)
        self.gate = zero_init(nn.Linear(condition_width or width, width))
        self.feature_gate: nn.Linear | None = None
        self.linear = nn.Linear(width, width)
        nn.init.orthogonal_(self.linear.weight)

    def set_pruned(self, is_pruned: bool) -> None:
        """Remove or add the path from the feature to the gate of a SAC or RAC.

        The paper's base model has that path, and pruning removes it. A new component is pruned. A FAC is unaffected.
        """
        if is_pruned or self.expand is None:
            self.feature_gate = None
        elif self.feature_gate is None:
            width = self.linear.in_features
            self.feature_gate = zero_init(nn.Linear(width, width, bias=False)).to(self.linear.weight.device)

    def compute_gate_weights(self, feature: Tensor, condition: Tensor | None) -> Tensor:
        """Compute the modulation weights of the paper's figure 4.

        Args:
            feature: Shape (batch, width).
            condition: The normalized SNR or rate, shape (batch, 1). None for the FAC.

        Returns:
            Weights between 0 and 2, shape (batch, width).
        """
        gate_input = feature if self.expand is None else functional.silu(self.expand(condition))
        logits: Tensor = self.gate(gate_input)
        if self.feature_gate is not None:
            logits = logits + self.feature_gate(feature)
        return 2 * logits.sigmoid()

    def forward(self, feature: Tensor, condition: Tensor | None = None) -> Tensor:
        """Return the adapted feature, shape (batch, width). The arguments are those of `compute_gate_weights`."""
        adapted: Tensor = self.linear(self.compute_gate_weights(feature, condition) * feature)
        return adapted


def _make_adaptation_stages(sizes: PooledSizes, condition_width: int | None) -> nn.ModuleList:
    """Create the recipe's number of adaptation components for one condition."""
    return nn.ModuleList(PooledAdaptation(sizes.feature_width, condition_width) for _ in range(sizes.adaptation_stages))


class PooledJsccEncoder(nn.Module):
    """SNR and rate adaptation with a skip connection, then one linear branch for each rate (eq. 10-14)."""

    def __init__(self, sizes: PooledSizes) -> None:
        super().__init__()
        self.entry = nn.Linear(sizes.feature_width, sizes.feature_width)
        self.snr_adaptation = _make_adaptation_stages(sizes, sizes.condition_width)
        self.rate_adaptation = _make_adaptation_stages(sizes, sizes.condition_width)
        self.branches = nn.ModuleList(nn.Linear(sizes.feature_width, rate) for rate in POINT_CODEC_RATES)

    def forward(self, feature: Tensor, snr_db: Tensor, rate: Tensor) -> Tensor:
        """Encode a batch of features.

        Args:
            feature: Shape (batch, 1, feature_width).
            snr_db: The SNR that the receiver reported, shape (batch,).
            rate: Number of real symbols in each frame, each one of `POINT_CODEC_RATES`, shape (batch,).

        Returns:
            Shape (batch, 1024). The first `rate` symbols have a mean square of 1, and the others are zero.
        """
        adapted = self.entry(feature[:, 0])
        for stage in self.snr_adaptation:
            adapted = stage(adapted, normalize_snr(snr_db))
        for stage in self.rate_adaptation:
            adapted = stage(adapted, normalize_rate(rate))
        adapted = adapted + feature[:, 0]

        symbols = feature.new_zeros(len(feature), POINT_CODEC_RATES[-1])
        for symbol_count in map(int, torch.unique(rate)):  # CMBC, eq. 14
            branch = self.branches[POINT_CODEC_RATES.index(symbol_count)]
            has_this_rate = rate == symbol_count
            symbols[has_this_rate, :symbol_count] = branch(adapted[has_this_rate])
        return normalize_symbol_power(symbols, rate)


class PooledJsccDecoder(nn.Module):
    """One linear branch for each rate, then rate and feature adaptation with a skip connection (eq. 15-20).

    Attributes:
        log_energies: For each feature channel, the value of log(rate * SNR) at which its Wiener gain is one half.
            None unless the recipe sets `wiener_gains`.
    """

    def __init__(self, sizes: PooledSizes) -> None:
        super().__init__()
        self.branches = nn.ModuleList(nn.Linear(rate, sizes.feature_width) for rate in POINT_CODEC_RATES)
        self.rate_adaptation = _make_adaptation_stages(sizes, sizes.condition_width)
        self.feature_adaptation = _make_adaptation_stages(sizes, condition_width=None)
        self.exit = zero_init(nn.Linear(sizes.feature_width, sizes.feature_width))
        self.log_energies: nn.Parameter | None = None
        if sizes.wiener_gains:
            self.log_energies = nn.Parameter(torch.linspace(*_INITIAL_LOG_ENERGY_RANGE, sizes.feature_width))

    @torch.no_grad()
    def initialize_matched_filters(self, encoder: PooledJsccEncoder) -> None:
        """Make each branch of `encoder` orthogonal, and each branch of this decoder its matched filter.

        A randomly initialized decoder branch would mostly accumulate noise.
        """
        for branch_index, rate in enumerate(POINT_CODEC_RATES):
            decoder_weight = self.branches.get_parameter(f"{branch_index}.weight")
            encoder_weight = encoder.branches.get_parameter(f"{branch_index}.weight")
            nn.init.orthogonal_(encoder_weight)
            decoder_weight.copy_(encoder_weight.T * (len(decoder_weight) / rate) ** 0.5 / 2)

    def _apply_branches(self, estimates: Tensor, rate: Tensor) -> Tensor:
        """Map each frame's symbols to (batch, feature_width) with the branch of its rate (CMBC, eq. 15)."""
        feature = torch.zeros(len(estimates), self.exit.in_features, device=estimates.device)
        for symbol_count in map(int, torch.unique(rate)):
            branch = self.branches[POINT_CODEC_RATES.index(symbol_count)]
            has_this_rate = rate == symbol_count
            feature[has_this_rate] = branch(estimates[has_this_rate, :symbol_count])
        return feature

    def forward(self, estimates: Tensor, reliability: Tensor, rate: Tensor) -> Tensor:
        """Decode a batch of frames.

        Args:
            estimates: LMMSE estimates of the symbols, shape (batch, 1024).
            reliability: SNR / (1 + SNR) of each symbol, shape (batch, 1024). Used only with `wiener_gains`.
            rate: Number of real symbols in each frame, shape (batch,).

        Returns:
            The received feature, shape (batch, 1, feature_width).
        """
        if self.log_energies is None:
            feature = self._apply_branches(estimates, rate)
        else:
            # Each LMMSE estimate is attenuated for the SNR of one symbol. A branch sums many symbols, and that sum
            # needs far less attenuation. So undo it, and attenuate each feature channel instead.
            mean_reliability = reliability.sum(1, keepdim=True) / rate[:, None]
            mean_reliability = mean_reliability.clamp(_RELIABILITY_MARGIN, 1 - _RELIABILITY_MARGIN)
            feature = self._apply_branches(estimates / mean_reliability, rate)
            log_snr = mean_reliability.logit()
            feature = feature * (log_snr + rate[:, None].log() - self.log_energies).sigmoid()

        adapted = feature
        for stage in self.rate_adaptation:
            adapted = stage(adapted, normalize_rate(rate))
        for stage in self.feature_adaptation:
            adapted = stage(adapted)
        correction: Tensor = self.exit(adapted)
        return (correction + feature)[:, None]  # eq. 20
