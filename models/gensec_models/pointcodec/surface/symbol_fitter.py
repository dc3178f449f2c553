"""Analysis by synthesis at the transmitter: it decodes its symbols, measures the error, and corrects them."""

import torch
from torch import Tensor, nn

from gensec_models.base.limits import OBJECT_POINT_COUNT
from gensec_models.nn.distances import find_nearest_indices, gather_points
from gensec_models.nn.gates import SymbolGate, normalize_rate, normalize_snr
from gensec_models.nn.layers import GROUP_OFFSET_SCALE, Transformer, make_mlp, zero_init
from gensec_models.pointcodec.model import PointModel
from gensec_models.pointcodec.surface.recipe import SurfaceSizes
from gensec_models.pointcodec.symbols import make_rate_mask, normalize_symbol_power

MAX_FITTED_POINTS = 4 * OBJECT_POINT_COUNT
"""The fitter ignores the surface samples beyond this count."""

_RESIDUAL_COUNT = 4
"""Number of residual vectors of each decoded point."""
_POINT_FEATURE_COUNT = 3 * _RESIDUAL_COUNT + 1 + 3
"""The residuals, the coverage, and the point's offset from the center of its group."""
_LINK_FEATURE_COUNT = 3
"""The SNR, the rate and the number of surface samples."""
_TYPICAL_RESIDUAL = 0.04
"""The approximate distance of a decoded point from the surface, in RMS radii of the object."""
_INITIAL_RESIDUAL_WEIGHT = 1 / _RESIDUAL_COUNT
"""An untrained fitter moves each point by the mean of its residuals."""
_RESIDUAL_WEIGHT_SCALE = 0.3
"""Unit of the learned change of a residual's weight."""
_POWER_GATE_EXPONENT = 0.1
"""Compresses the range within which the fitter can change the base model's power allocation."""
_LOG_RATIO_PER_DB = 0.2302585
"""ln(10) / 10, so that `sigmoid(snr_db * _LOG_RATIO_PER_DB)` is SNR / (1 + SNR)."""


def _compute_residuals(decoded: Tensor, surface: Tensor) -> tuple[Tensor, Tensor]:
    """Compute the vectors along which the Chamfer distance pulls each decoded point.

    A point has two residuals: to its nearest surface sample, and the sum over the samples to which it is the nearest
    point. Both are computed for the whole surface, and for its first 1,024 samples.

    Args:
        decoded: Shape (batch, 1024, 3).
        surface: Shape (batch, surface_count, 3).

    Returns:
        The residuals, shape (batch, 1024, 4, 3), and the coverage, shape (batch, 1024, 1). The coverage is the number
        of samples of the whole surface to which a point is nearest, scaled to a mean of 1.
    """
    nearest_decoded_indices = find_nearest_indices(surface, decoded)
    sample_errors = surface - gather_points(decoded, nearest_decoded_indices)
    # A fourth channel of ones counts the samples in each sum.
    summands = torch.cat([sample_errors, torch.ones_like(surface[..., :1])], 2)
    scatter_indices = nearest_decoded_indices[..., None].expand_as(summands)

    residuals = []
    coverages = []
    for sample_count in (surface.shape[1], OBJECT_POINT_COUNT):
        sums = summands.new_zeros(len(decoded), OBJECT_POINT_COUNT, summands.shape[2])
        sums = sums.scatter_add(1, scatter_indices[:, :sample_count], summands[:, :sample_count])
        sums = sums * (OBJECT_POINT_COUNT / sample_count)
        nearest_samples = gather_points(surface, find_nearest_indices(decoded, surface[:, :sample_count]))
        residuals += [nearest_samples - decoded, sums[..., :3]]
        coverages.append(sums[..., 3:])
    return torch.stack(residuals, 2), coverages[0]


def _make_token_inputs(point_groups: Tensor, tokens: Tensor, residuals: Tensor, coverage: Tensor) -> Tensor:
    """Append to each token the `_POINT_FEATURE_COUNT` features of each point of its group."""
    offsets = GROUP_OFFSET_SCALE * (point_groups - point_groups.mean(2, keepdim=True)).flatten(1, 2)
    # Linear for small residuals, and a square root for large ones.
    compressed_residuals = residuals * (_TYPICAL_RESIDUAL * (_TYPICAL_RESIDUAL + residuals.abs())).rsqrt()
    point_features = torch.cat([compressed_residuals.flatten(2), coverage.sqrt() - 1, offsets], 2)
    return torch.cat([tokens, point_features.reshape(*tokens.shape[:2], -1)], 2)


class SymbolFitter(nn.Module):
    """Corrects the base model's symbols in one learned step, where `SymbolRefiner` takes many gradient steps.

    The corrected symbols remain valid for a receiver that has only the base model.
    """

    def __init__(self, sizes: SurfaceSizes) -> None:
        super().__init__()
        points_per_group = OBJECT_POINT_COUNT // sizes.tokens
        self.entry = nn.Linear(sizes.base_width + _POINT_FEATURE_COUNT * points_per_group, sizes.width)
        self.link_embedding = make_mlp(_LINK_FEATURE_COUNT, sizes.width, sizes.width)
        self.transformer = Transformer(sizes.width, sizes.heads, sizes.fitter_layers)
        self.norm = nn.LayerNorm(sizes.width)
        self.exit = zero_init(nn.Linear(sizes.width, (_RESIDUAL_COUNT + 3) * points_per_group))
        self.step_gate = SymbolGate(_LINK_FEATURE_COUNT)
        self.power_gate = SymbolGate(_LINK_FEATURE_COUNT)

    def _predict_displacements(self, tokens: Tensor, residuals: Tensor) -> Tensor:
        """Return each point's displacement (batch, 1024, 3): a weighted sum of its residuals, plus a free vector."""
        outputs: Tensor = self.exit(self.norm(tokens)).reshape(len(tokens), OBJECT_POINT_COUNT, -1)
        weight_changes, free_vectors = outputs.tensor_split([_RESIDUAL_COUNT], 2)
        residual_weights = _INITIAL_RESIDUAL_WEIGHT + _RESIDUAL_WEIGHT_SCALE * weight_changes[..., None]
        return (residual_weights * residuals).sum(2) + _TYPICAL_RESIDUAL / 2 * free_vectors

    def forward(self, base: PointModel, symbols: Tensor, surface: Tensor, snr_db: Tensor, rate: Tensor) -> Tensor:
        """Correct `symbols` so that the points decoded from them lie closer to `surface`.

        Args:
            base: The model that produced `symbols`.
            symbols: Shape (batch, 1024).
            surface: Shape (batch, surface_count, 3). It starts with the 1,024 points that `base` encoded.
            snr_db: The SNR for which they were encoded, shape (batch,).
            rate: Number of real symbols in each frame, shape (batch,).

        Returns:
            Shape (batch, 1024). The first `rate` symbols have a mean square of 1, and the others are zero.
        """
        surface = surface[:, :MAX_FITTED_POINTS]
        with torch.no_grad():
            # Decode the mean of the receiver's LMMSE estimates, which has no noise.
            reliability = make_rate_mask(rate) * (snr_db[:, None] * _LOG_RATIO_PER_DB).sigmoid()
            point_groups, tokens = base.estimate_point_groups(base.decode(symbols * reliability, reliability, rate))
            residuals, coverage = _compute_residuals(point_groups.flatten(1, 2), surface)
            token_inputs = _make_token_inputs(point_groups, tokens, residuals, coverage)

            base_condition = torch.cat([normalize_snr(snr_db), normalize_rate(rate)], 1)
            base_power_weights = base.jscc_encoder.get_submodule("power_gate")(base_condition)
            amplitudes = normalize_symbol_power(base.basis.deviations.sqrt() * base_power_weights, rate)
            sample_fraction = torch.full_like(base_condition[:, :1], surface.shape[1] / MAX_FITTED_POINTS)
            link_features = torch.cat([base_condition, sample_fraction], 1)

        tokens = self.entry(token_inputs) + self.link_embedding(link_features)[:, None]
        tokens = self.transformer(tokens, point_groups.mean(2))
        displacements = self._predict_displacements(tokens, residuals)

        # Map the displacements to symbols as the base encoder maps coordinates.
        coefficients = base.basis.compute_coefficients(displacements.flatten(1), rate)
        symbol_updates = coefficients * amplitudes / base.basis.deviations
        reweighted_symbols = symbols * self.power_gate(link_features) ** _POWER_GATE_EXPONENT
        return normalize_symbol_power(reweighted_symbols + symbol_updates * self.step_gate(link_features), rate)
