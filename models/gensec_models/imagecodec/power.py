"""Power allocation: the mapping from the image model's amplitudes to unit-power channel symbols, and its inverse.

The mean-color features of neighboring patches are strongly correlated, so a 2D DCT across the patches first compacts
them into a few large coefficients.

The values are then divided into power groups: one for each mean-color feature and DCT frequency band, and one for the
detail features of each mask level. A value's power is proportional to its standard deviation minus a water level,
which minimizes the squared error.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from gensec_models.imagecodec.dct import ShapeAdaptiveDct
from gensec_models.imagecodec.model import (
    FEATURE_COUNTS_BY_LEVEL,
    FEATURES_PER_PATCH,
    MEAN_COLOR_FEATURE_COUNT,
    EqualizedFeatures,
    ImageModel,
    expand_blocks_to_patches,
)

_BAND_COUNT = 8
"""Number of octave bands of the DCT's radial frequency, including the DC coefficient's."""
_COLOR_GROUP_COUNT = MEAN_COLOR_FEATURE_COUNT * _BAND_COUNT
POWER_GROUP_COUNT = _COLOR_GROUP_COUNT + len(FEATURE_COUNTS_BY_LEVEL)

_COLOR_FEATURES = slice(None, MEAN_COLOR_FEATURE_COUNT)
_DETAIL_FEATURES = slice(MEAN_COLOR_FEATURE_COUNT, None)

_MIN_POWER_FRACTION = 0.1
"""A value at or below the water level still gets this fraction of the power that it would get at a high SNR."""
_RELIABILITY_RANGE = (1e-3, 0.9999)
"""The receiver limits each symbol's SNR / (1 + SNR) to this range, which is -30 dB to 40 dB."""
_PATCH_POWER_PRIOR_WEIGHT = 1
"""The estimate of a patch's relative power is shrunk toward 1 with the weight of this many noise-free features."""
_MIN_RELATIVE_PATCH_POWER = 0.1
"""Lower limit of that estimate."""
_FALLBACK_NOISE_DIVISOR = 4
"""Divides the image's nominal noise power to give the noise power of a patch without detail features."""
_FALLBACK_NOISE_WEIGHT = 1e-3
"""The weight of that fallback in each patch's mean noise power, relative to one noise-free feature."""
_CONTRAST_NUMERATOR_OFFSET = 1e-4
_CONTRAST_DENOMINATOR_OFFSET = 1e-2
"""These two offsets give a patch without detail features a contrast of 0.01."""
MIN_NOISE_POWER = 1e-6
"""Added to each patch's noise power, so that its logarithm is bounded."""
_MIN_GROUP_VARIANCE = 1e-6
"""Added to each group's variance, so that its logarithm is bounded."""
_EPSILON = 1e-9
"""Avoids a division by zero for an empty group or image."""


class PowerScales(NamedTuple):
    """The parameters of a power allocation, which the manifest sends to the receiver.

    Attributes:
        group_stds: The result of `PowerAllocation.compute_group_stds`, shape (B, POWER_GROUP_COUNT).
        snr_db: The SNR that sets the water level, shape (B,).
        symbol_rms: The final divisor, which gives each image's symbols a mean square of 1, shape (B,).
    """

    group_stds: Tensor
    snr_db: Tensor
    symbol_rms: Tensor


def remove_lmmse_bias(estimates: Tensor, reliability: Tensor, divisors: Tensor) -> tuple[Tensor, Tensor]:
    """Convert LMMSE estimates of unit-power symbols to unbiased estimates of the values before their scaling.

    Args:
        estimates: The symbols' LMMSE estimates.
        reliability: SNR / (1 + SNR) of each symbol, which is the factor by which its estimate is shrunk.
        divisors: What the sender divided each value by to obtain its symbol.

    Returns:
        The unbiased estimates, and the power of the noise in each.
    """
    reliability = reliability.clamp(*_RELIABILITY_RANGE)
    values = estimates / reliability * divisors
    noise_power = (1 / reliability - 1) * divisors.square()
    return values, noise_power


def _prepend_color_ones(detail_values: Tensor) -> Tensor:
    """Extend values of the detail features (..., 93) to all features (..., 96), with 1 for the mean colors."""
    return functional.pad(detail_values, (MEAN_COLOR_FEATURE_COUNT, 0), value=1)


def _expand_per_image(values: Tensor) -> Tensor:
    """Reshape one value per image (B,) so that it broadcasts over patches and features."""
    return values[:, None, None, None]


class PowerAllocation:
    """Converts between amplitudes and channel symbols for a batch of images with given mask levels.

    The sender calls `apply_color_dct`, `compute_group_stds`, `compute_scales` and `to_symbols`. The receiver calls
    `equalize`. Amplitudes, coefficients and symbols all have the shape (B, H / 8, W / 8, 96).

    Args:
        model: Provides the feature mask, the gains and the features' standard deviations.
        levels: The mask levels, shape (B, H / 16, W / 16).

    Attributes:
        symbol_mask: Which positions hold a symbol to transmit. The DCT moves the mean colors, so this differs from the
            model's feature mask, but it has the same count.
        is_group_used: Which power groups have at least one symbol, shape (B, POWER_GROUP_COUNT).
    """

    def __init__(self, model: ImageModel, levels: Tensor) -> None:
        feature_mask = model.get_feature_mask(levels)
        self._gains = model.get_gains(levels)
        self._feature_stds = _prepend_color_ones(model.deviations[_DETAIL_FEATURES])
        self._horizontal_dct = ShapeAdaptiveDct(feature_mask[..., 0])
        self._vertical_dct = ShapeAdaptiveDct(self._horizontal_dct.coefficient_support.mT)
        color_mask = self._vertical_dct.coefficient_support.mT[..., None].expand(-1, -1, -1, MEAN_COLOR_FEATURE_COUNT)
        self.symbol_mask = torch.cat([color_mask, feature_mask[..., _DETAIL_FEATURES]], dim=3)
        self._group_indices = self._assign_groups(levels)
        self.is_group_used = self._sum_by_group(self.symbol_mask.float()) > 0

    def _assign_groups(self, levels: Tensor) -> Tensor:
        """Return the power group index of every position."""
        vertical_frequencies = self._vertical_dct.frequency_indices[:, None].float()
        horizontal_frequencies = self._horizontal_dct.frequency_indices.float()
        radial_frequencies = torch.hypot(vertical_frequencies, horizontal_frequencies)
        # Band 0 is the DC coefficient; band b has the radial frequencies from 2^(b - 1) up to 2^b.
        bands = (2 * radial_frequencies).clamp(min=1).log2().long()
        color_groups = bands[..., None] + _BAND_COUNT * torch.arange(MEAN_COLOR_FEATURE_COUNT, device=levels.device)
        color_groups = color_groups.expand(len(levels), -1, -1, -1)
        detail_groups = (_COLOR_GROUP_COUNT + expand_blocks_to_patches(levels))[..., None]
        detail_groups = detail_groups.expand(-1, -1, -1, FEATURES_PER_PATCH - MEAN_COLOR_FEATURE_COUNT)
        return torch.cat([color_groups, detail_groups], dim=3)

    def _sum_by_group(self, values: Tensor) -> Tensor:
        """Sum over the transmitted positions of each power group, giving (B, POWER_GROUP_COUNT)."""
        sums = values.new_zeros(len(values), POWER_GROUP_COUNT)
        return sums.scatter_add(1, self._group_indices.flatten(1), (values * self.symbol_mask).flatten(1))

    def _expand_groups(self, group_values: Tensor) -> Tensor:
        """Give every position its power group's entry of `group_values` (B, POWER_GROUP_COUNT)."""
        return group_values.gather(1, self._group_indices.flatten(1)).view_as(self._group_indices)

    def _average_over_symbols(self, values: Tensor) -> Tensor:
        """Average over the transmitted positions of each image, giving (B,)."""
        return (values * self.symbol_mask).sum((1, 2, 3)) / self.symbol_mask.sum((1, 2, 3)).clamp(min=1)

    def apply_color_dct(self, amplitudes: Tensor) -> Tensor:
        """Return the coefficients: the amplitudes with the mean colors replaced by their 2D DCT across the patches."""
        # The gains depend on each block's level, so they are removed before neighboring patches are combined.
        colors = amplitudes[..., _COLOR_FEATURES] / self._gains[..., _COLOR_FEATURES]
        row_coefficients = self._horizontal_dct.transform(colors)
        color_coefficients = self._vertical_dct.transform(row_coefficients.transpose(1, 2)).transpose(1, 2)
        return torch.cat([color_coefficients, amplitudes[..., _DETAIL_FEATURES]], dim=3)

    def _invert_color_dct(self, coefficients: Tensor) -> Tensor:
        """Invert `apply_color_dct`."""
        color_coefficients = coefficients[..., _COLOR_FEATURES]
        row_coefficients = self._vertical_dct.inverse_transform(color_coefficients.transpose(1, 2)).transpose(1, 2)
        colors = self._horizontal_dct.inverse_transform(row_coefficients) * self._gains[..., _COLOR_FEATURES]
        return torch.cat([colors, coefficients[..., _DETAIL_FEATURES]], dim=3)

    def compute_group_stds(self, coefficients: Tensor) -> Tensor:
        """Return each power group's standard deviation, relative to the error that unit noise in the group causes.

        Returns:
            Shape (B, POWER_GROUP_COUNT).
        """
        noise_sensitivity = _prepend_color_ones(self._gains[..., _DETAIL_FEATURES] ** -2)
        group_energy = self._sum_by_group(coefficients.square())
        group_sensitivity = self._sum_by_group(noise_sensitivity).clamp(min=_EPSILON)
        return (group_energy / group_sensitivity + _MIN_GROUP_VARIANCE).sqrt()

    def compute_scales(self, coefficients: Tensor, group_stds: Tensor, snr_db: Tensor) -> PowerScales:
        """Complete the power scales with the RMS that normalizes each image's symbols.

        Args:
            coefficients: The result of `apply_color_dct`.
            group_stds: The standard deviations as the receiver will know them, after quantization.
            snr_db: The target SNRs, shape (B,).
        """
        unnormalized_scales = PowerScales(group_stds=group_stds, snr_db=snr_db, symbol_rms=torch.ones_like(snr_db))
        symbols = self.to_symbols(coefficients, unnormalized_scales)
        symbol_rms = (self._average_over_symbols(symbols.square()) + _EPSILON).sqrt()
        return PowerScales(group_stds=group_stds, snr_db=snr_db, symbol_rms=symbol_rms)

    def _compute_divisors(self, scales: PowerScales) -> Tensor:
        """Return what each coefficient is divided by to give its symbol, by water-filling."""
        group_stds = self._expand_groups(scales.group_stds)
        value_stds = group_stds * self._feature_stds
        water_level = self._average_over_symbols(value_stds) / (1 + 10 ** (scales.snr_db / 10))
        power_fraction: Tensor = (1 - _expand_per_image(water_level) / value_stds).clamp(min=_MIN_POWER_FRACTION)
        return (group_stds / power_fraction).sqrt() * _expand_per_image(scales.symbol_rms)

    def to_symbols(self, coefficients: Tensor, scales: PowerScales) -> Tensor:
        """Scale the result of `apply_color_dct` to real channel symbols, which are zero outside `symbol_mask`."""
        return coefficients / self._compute_divisors(scales) * self.symbol_mask

    def equalize(self, estimates: Tensor, reliability: Tensor, scales: PowerScales) -> EqualizedFeatures:
        """Estimate the amplitudes from received symbols, with a Wiener filter that adapts to each patch's power.

        Args:
            estimates: The symbols' LMMSE estimates, at the positions of `symbol_mask`.
            reliability: SNR / (1 + SNR) of each estimate, in the same shape.
            scales: The power scales that the sender used.
        """
        coefficients, noise_power = remove_lmmse_bias(estimates, reliability, self._compute_divisors(scales))
        typical_power = _prepend_color_ones((self._feature_stds * self._gains)[..., _DETAIL_FEATURES]).square()
        group_power = self._expand_groups(scales.group_stds).square() * typical_power
        is_detail = self.symbol_mask & (self._group_indices >= _COLOR_GROUP_COUNT)

        def sum_patch_details(values: Tensor) -> Tensor:
            return (values * is_detail).sum(3, keepdim=True)

        # Estimate each patch's power relative to its group. Features with a high SNR get the most weight.
        weights = (group_power / (group_power + noise_power)).square()
        weighted_ratios = sum_patch_details(weights * (coefficients.square() - noise_power) / group_power)
        total_weight = sum_patch_details(weights) + _PATCH_POWER_PRIOR_WEIGHT
        relative_power = (weighted_ratios + _PATCH_POWER_PRIOR_WEIGHT) / total_weight
        relative_power = relative_power.clamp(min=_MIN_RELATIVE_PATCH_POWER)

        prior_power = torch.where(is_detail, relative_power, 1) * group_power
        filtered = coefficients * prior_power / (prior_power + noise_power) * self.symbol_mask
        amplitudes = self._invert_color_dct(filtered)

        # A patch that sends only its mean colors gets a noise power derived from that of the whole image.
        image_noise_power = scales.symbol_rms.square() * 10 ** (-scales.snr_db / 10)
        fallback_noise_power = _expand_per_image(image_noise_power) / _FALLBACK_NOISE_DIVISOR
        weighted_noise = sum_patch_details(weights * noise_power) + _FALLBACK_NOISE_WEIGHT * fallback_noise_power
        patch_noise_power = weighted_noise / (sum_patch_details(weights) + _FALLBACK_NOISE_WEIGHT)

        detail_power = sum_patch_details(prior_power) + _CONTRAST_NUMERATOR_OFFSET
        typical_detail_power = sum_patch_details(typical_power) + _CONTRAST_DENOMINATOR_OFFSET
        return EqualizedFeatures(
            amplitudes=amplitudes,
            noise_power=patch_noise_power + MIN_NOISE_POWER,
            contrast=detail_power / typical_detail_power,
        )
