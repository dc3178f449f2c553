"""The channel-adaptive JSCC encoder and decoder of the token design (after GenSeC-PC section III-B).

Together they are a linear analog code over `ShapeBasis`, with learned corrections at both ends.
"""

import torch
from torch import Tensor, nn

from gensec_models.base.limits import OBJECT_POINT_COUNT, POINT_CODEC_RATES
from gensec_models.nn.gates import GatedAdaptation, SymbolGate, normalize_rate, normalize_snr
from gensec_models.nn.layers import PointGroupEmbedding, Transformer, make_mlp, zero_init
from gensec_models.pointcodec.recipe import TokenSizes
from gensec_models.pointcodec.symbols import make_rate_mask, normalize_symbol_power
from gensec_models.pointcodec.token.basis import ShapeBasis

_CORRECTION_SCALE = 0.05
"""Unit of the learned corrections of point coordinates, in RMS radii of the object."""

_OCTAVE_COUNT = 8
"""The decoder measures the power of the symbols 0-7, 8-15, 16-31 and so on, up to 512-1023."""
_FIRST_OCTAVE_SIZE = 8
_LINK_FEATURE_COUNT = 3 + _OCTAVE_COUNT
_RELIABILITY_MARGIN = 1e-3
"""Keeps the mean reliability away from 0 and 1, which limits the inferred SNR to +-30 dB."""
_RELIABILITY_DEVIATION_SCALE = 4
"""Scales the mean absolute deviation of the reliability to a network input of order 1."""
_OCTAVE_POWER_FLOOR = 0.01
"""Added to an octave's power before taking the logarithm."""
_EPSILON = 1e-6
"""Prevents divisions by zero."""


def _make_adaptation_stages(condition_width: int, sizes: TokenSizes) -> nn.ModuleList:
    """Create the recipe's number of adaptation components for one condition."""
    return nn.ModuleList(GatedAdaptation(condition_width, sizes.width) for _ in range(sizes.adaptation_stages))


class TokenJsccEncoder(nn.Module):
    """Maps a semantic feature to channel symbols (eq. 10-14).

    SNR and rate adaptation (SAC, RAC) turn each token into a correction of its group's points. The corrected cloud is
    projected on the basis (CMBC), and `power_gate` allocates the transmit power among the coefficients.
    """

    def __init__(self, sizes: TokenSizes) -> None:
        super().__init__()
        self.width = sizes.width
        self.entry = nn.Sequential(nn.LayerNorm(sizes.width), nn.Linear(sizes.width, sizes.width))
        self.snr_adaptation = _make_adaptation_stages(1, sizes)
        self.rate_adaptation = _make_adaptation_stages(1, sizes)
        self.exit = zero_init(nn.Linear(sizes.width, 3 * OBJECT_POINT_COUNT // sizes.tokens))
        self.power_gate = SymbolGate(2)

    def forward(self, feature: Tensor, snr_db: Tensor, rate: Tensor, basis: ShapeBasis) -> Tensor:
        """Encode a batch of features.

        Args:
            feature: The output of `TokenSemanticEncoder`.
            snr_db: The SNR that the receiver reported, shape (batch,).
            rate: Number of real symbols in each frame, shape (batch,).
            basis: The transform that encoder and decoder share.

        Returns:
            Shape (batch, 1024). The first `rate` symbols have a mean square of 1, and the others are zero.
        """
        snr_condition = normalize_snr(snr_db)
        rate_condition = normalize_rate(rate)
        coordinates = feature[..., : -self.width]
        tokens = self.entry(feature[..., -self.width :])
        for stage in self.snr_adaptation:
            tokens = stage(tokens, snr_condition[:, None])
        for stage in self.rate_adaptation:
            tokens = stage(tokens, rate_condition[:, None])
        corrected_coordinates = coordinates + _CORRECTION_SCALE * self.exit(tokens)
        coefficients = basis.compute_coefficients(corrected_coordinates.flatten(1), rate)
        # Power in proportion to a component's standard deviation minimizes the squared error at high SNR.
        gains = basis.deviations.rsqrt() * self.power_gate(torch.cat([snr_condition, rate_condition], 1))
        return normalize_symbol_power(coefficients * gains, rate)


class TokenJsccDecoder(nn.Module):
    """Maps received symbols to a coarse cloud and its tokens (eq. 15-20).

    A Wiener filter and the inverse transform (CMBC) give a linear estimate of the cloud. Rate and feature adaptation
    (RAC, FAC) with a skip connection, and then a transformer, compute the tokens, which correct that estimate.
    """

    def __init__(self, sizes: TokenSizes) -> None:
        super().__init__()
        self.token_count = sizes.tokens
        self.power_gate = SymbolGate(_LINK_FEATURE_COUNT)
        self.shrink_gate = SymbolGate(_LINK_FEATURE_COUNT)
        self.link_embedding = make_mlp(_LINK_FEATURE_COUNT, sizes.width, sizes.width)
        self.cell_embedding = PointGroupEmbedding(sizes.tokens, OBJECT_POINT_COUNT // sizes.tokens, sizes.width)
        self.rate_adaptation = _make_adaptation_stages(_LINK_FEATURE_COUNT, sizes)
        self.feature_adaptation = _make_adaptation_stages(sizes.width, sizes)
        self.exit = zero_init(nn.Linear(sizes.width, sizes.width))
        self.transformer = Transformer(sizes.width, sizes.heads, sizes.decoder_layers)
        self.norm = nn.LayerNorm(sizes.width)
        self.layout = zero_init(nn.Linear(sizes.width, 3 * OBJECT_POINT_COUNT // sizes.tokens))
        self.centre_shift = zero_init(nn.Linear(sizes.width, 3))
        octave_indices = (2 * torch.arange(POINT_CODEC_RATES[-1]) / _FIRST_OCTAVE_SIZE).clamp(min=1).log2().long()
        is_in_octave = octave_indices[:, None] == torch.arange(_OCTAVE_COUNT)
        self.octave_masks = nn.Buffer(is_in_octave.float(), persistent=False)

    def _compute_link_features(self, estimates: Tensor, reliability: Tensor, rate: Tensor) -> Tensor:
        """Return the condition of the gates: mean SNR, variation of the reliability, rate, and power in each octave.

        The powers reveal the transmitter's power allocation, which is not signaled.
        """
        mean_reliability = (reliability.sum(1) / rate).clamp(_RELIABILITY_MARGIN, 1 - _RELIABILITY_MARGIN)
        absolute_deviations = (reliability - mean_reliability[:, None]).abs() * make_rate_mask(rate)
        reliability_deviation = absolute_deviations.sum(1) / rate
        posterior_powers = estimates.square() + 1 - reliability
        octave_powers = posterior_powers @ self.octave_masks / self.octave_masks.sum(0)
        snr_db = 10 * (mean_reliability / (1 - mean_reliability)).log10()
        log_amplitudes = (octave_powers + _OCTAVE_POWER_FLOOR).log() / 2
        scaled_deviation = _RELIABILITY_DEVIATION_SCALE * reliability_deviation[:, None]
        return torch.cat([normalize_snr(snr_db), scaled_deviation, normalize_rate(rate), log_amplitudes], 1)

    def _estimate_cloud_linearly(
        self, estimates: Tensor, reliability: Tensor, rate: Tensor, link_features: Tensor, basis: ShapeBasis
    ) -> Tensor:
        """Return the Wiener estimate of the flattened cloud, scaled to RMS radius 1, shape (batch, 3072)."""
        # The RMS amplitude with which the transmitter is inferred to have sent each coefficient.
        amplitudes = normalize_symbol_power(basis.deviations.sqrt() * self.power_gate(link_features), rate)
        wiener_gains = amplitudes / (reliability * amplitudes.square() + 1 - reliability + _EPSILON)
        coefficients = estimates * wiener_gains * basis.deviations * self.shrink_gate(link_features)
        cloud = basis.reconstruct_clouds(coefficients, rate)
        # The strongest component is the mean shape. The estimate falls back on it at very low SNR.
        mean_shape = basis.components[0] * basis.deviations[0]
        fallback_weight: Tensor = 1 - wiener_gains[:, :1] * amplitudes[:, :1] * reliability[:, :1]
        cloud = cloud + fallback_weight * mean_shape
        return cloud * (cloud.square().sum(1, keepdim=True) / OBJECT_POINT_COUNT + _EPSILON).rsqrt()

    def forward(self, estimates: Tensor, reliability: Tensor, rate: Tensor, basis: ShapeBasis) -> Tensor:
        """Decode a batch of frames.

        Args:
            estimates: LMMSE estimates of the unit-power symbols, shape (batch, 1024), zero where nothing was received.
            reliability: SNR / (1 + SNR) of each symbol, shape (batch, 1024), zero where nothing was received.
            rate: Number of real symbols in each frame, shape (batch,).
            basis: The transform that encoder and decoder share.

        Returns:
            Each group's coarse points followed by its token, shape (batch, token_count, 3 * points_per_group + width).
        """
        link_features = self._compute_link_features(estimates.detach(), reliability, rate)
        cloud = self._estimate_cloud_linearly(estimates, reliability, rate, link_features, basis)
        point_groups = cloud.reshape(len(cloud), self.token_count, -1, 3)

        input_tokens = self.cell_embedding(point_groups) + self.link_embedding(link_features)[:, None]
        tokens = input_tokens
        for stage in self.rate_adaptation:
            tokens = stage(tokens, link_features[:, None])
        for stage in self.feature_adaptation:
            tokens = stage(tokens, tokens)
        tokens = self.norm(self.transformer(input_tokens + self.exit(tokens), point_groups.mean(2)))

        corrections = self.layout(tokens).reshape(point_groups.shape) + self.centre_shift(tokens)[:, :, None]
        point_groups = point_groups + _CORRECTION_SCALE * corrections
        return torch.cat([point_groups.flatten(2), tokens], -1)
