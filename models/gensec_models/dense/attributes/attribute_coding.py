"""The bitstream and the analog symbols of a slice's attribute.

Each transmitted coefficient takes one analog symbol, with a power proportional to its scale (see `coefficient_model`).
A coefficient of very large scale would waste power, so it is quantized coarsely: the quantized value is sent digitally,
and the symbol carries only the residual.

The bitstream contains, in order: the cell size, the patch layout, the slice parameters, each patch's scale index, the
quantized values, and the gain of the analog symbols.
"""

from math import ceil, log2
from typing import NamedTuple

import numpy as np

from gensec_models.base.arrays import BoolArray, FloatArray, IntArray
from gensec_models.base.compiled import njit_cached
from gensec_models.compression.arithmetic_coder import (
    MIN_PROBABILITY,
    PROBABILITY_RANGE,
    code_bit,
    code_bypass_bits,
    code_sign,
    code_unary,
)
from gensec_models.compression.color_transform import convert_ycbcr_to_rgb
from gensec_models.dense.attributes.coefficient_model import (
    CHROMA_ATTENUATION_BITS,
    CHROMA_FROM_LUMA_BITS,
    DC_SCALE_BITS,
    SCALE_INDEX_COUNT,
    WATER_LEVEL_BITS,
    SliceParameters,
    compute_dc_scales,
    dequantize_water_level,
    get_ac_scale_table,
    predict_chroma_from_luma,
)
from gensec_models.dense.attributes.patch_transform import PatchTransform, get_frequency_count
from gensec_models.dense.attributes.patches import (
    PatchLayout,
    code_patch_layout,
    group_blocks_into_cells,
    predict_projection_axes,
    sample_patch_colors,
)
from gensec_models.dense.attributes.rate_model import RateDistortionCosts

_CELL_SIZE_BITS = 1
_INITIAL_CONTEXT_COUNT = 2
_MAX_QUANTIZED_MAGNITUDE = 4096
_QUANTIZER_STEP_PER_RESIDUAL_SCALE = 12**0.5
"""The width of a uniform distribution whose standard deviation is 1."""
_LAPLACE_HALF_STEP_EXPONENT = 0.707
"""sqrt(2) / 2: a Laplace variable of standard deviation s exceeds 1/2 in magnitude with probability exp(-0.707 / s)."""

# The gain of the analog symbols is 2 ** (_MAX_GAIN_OCTAVES - attenuation_index / _GAIN_STEPS_PER_OCTAVE).
_ATTENUATION_BITS = 9
_MAX_GAIN_OCTAVES = 2
_GAIN_STEPS_PER_OCTAVE = 32
_POWER_EPSILON = 1e-9


class AttributeReconstructor(NamedTuple):
    """The decoded attribute of a slice, which can be evaluated at any point in the slice's blocks.

    Attributes:
        layout: The assignment of cells to patches.
        images: Luma and chroma, shape (patch_count, 3, patch_size, patch_size).
    """

    layout: PatchLayout
    images: FloatArray

    def sample_colors(self, block_indices: IntArray, points: FloatArray) -> FloatArray:
        """Return RGB values from 0 to 255, shape (point_count, 3), for `points` in voxels within their blocks."""
        channels = sample_patch_colors(self.layout, self.images, block_indices, points)
        colors: FloatArray = convert_ycbcr_to_rgb(channels).clip(0, 255)
        return colors


class AttributeParameters:
    """The digital part of a slice's attribute, which defines the mapping between coefficients and analog symbols.

    In the methods, `values` are the transmitted coefficients in water levels, in the order of `transmitted_indices`.

    Attributes:
        transform: The transform for the slice's patch layout.
        costs: The costs for the SNR that the slice is encoded for.
        slice_parameters: The model parameters that all patches share.
        scale_indices: Each patch's scale index, shape (patch_count,).
        water_level: The magnitude below which coefficients are not transmitted, in gray levels.
        transmitted_indices: The indices of the transmitted coefficients in the flattened array of all coefficients.
        analog_scales: For each transmitted coefficient, the scale of the part that its symbol carries.
    """

    def __init__(
        self,
        transform: PatchTransform,
        costs: RateDistortionCosts,
        slice_parameters: SliceParameters,
        scale_indices: IntArray,
    ) -> None:
        self.transform = transform
        self.costs = costs
        self.slice_parameters = slice_parameters
        self.scale_indices = scale_indices
        self.water_level = dequantize_water_level(slice_parameters.water_level_index)

        patch_count = len(scale_indices)
        patch_size = transform.layout.cells.patch_size
        frequency_count = get_frequency_count(patch_size)
        self._coefficient_shape = (patch_count, 3, frequency_count, frequency_count)
        scale_table = get_ac_scale_table(patch_size, *slice_parameters.chroma_attenuation_indices)
        all_scales = scale_table[scale_indices].reshape(patch_count, 3, -1)
        all_scales[:, :, 0] = compute_dc_scales(transform, slice_parameters.dc_scale_indices, self.water_level)

        self.transmitted_indices = np.flatnonzero(all_scales > 1)
        self._scales = all_scales.ravel()[self.transmitted_indices]
        self._is_quantized = costs.is_quantized(self._scales)
        self.analog_scales = np.where(self._is_quantized, costs.residual_scale, self._scales)
        # encode_values or decode_quantized_values sets these two.
        self._quantized_values = np.zeros(len(self.transmitted_indices))
        self._attenuation_index = 0

    @property
    def symbol_count(self) -> int:
        """The number of real analog symbols, including repetitions."""
        return len(self.transmitted_indices) * self.costs.repetition_count

    def encode_values(self, encoder: IntArray, values: FloatArray) -> FloatArray:
        """Write the quantized part of `values` and the gain to `encoder`, and return the analog symbols of the rest.

        Returns:
            Shape (symbol_count,), with a mean square of at most 1.
        """
        self._code_quantized_values(encoder, values)
        residuals = values - self._quantized_values
        max_power = np.sum((residuals * self._compute_gains(attenuation_index=0)) ** 2) / max(len(values), 1)
        self._attenuation_index = max(ceil(_GAIN_STEPS_PER_OCTAVE * log2(max_power + _POWER_EPSILON) / 2), 0)
        code_bypass_bits(encoder, self._attenuation_index, _ATTENUATION_BITS)
        return np.tile(residuals * self._compute_gains(self._attenuation_index), self.costs.repetition_count)

    def decode_quantized_values(self, decoder: IntArray) -> None:
        """Read the quantized values and the gain that `encode_values` wrote."""
        self._code_quantized_values(decoder, np.zeros(len(self.transmitted_indices)))
        self._attenuation_index = code_bypass_bits(decoder, 0, _ATTENUATION_BITS)

    def decode_symbols(self, weighted_symbols: FloatArray, snr: FloatArray) -> AttributeReconstructor:
        """Estimate the coefficients from the received symbols, and reconstruct the patches.

        Args:
            weighted_symbols: Each zero-forced symbol times its `snr`, shape (symbol_count,).
            snr: The linear SNR of each symbol, shape (symbol_count,).
        """
        # Maximum-ratio combining of the repetitions, and then the LMMSE estimate for a prior of the known scale.
        combined_symbols = weighted_symbols.reshape(self.costs.repetition_count, -1).sum(0)
        combined_snr = snr.reshape(self.costs.repetition_count, -1).sum(0)
        gains = self._compute_gains(self._attenuation_index)
        residuals = combined_symbols * gains / (combined_snr * gains**2 + self.analog_scales**-2)
        images = self.reconstruct_images(self._quantized_values + residuals)
        return AttributeReconstructor(layout=self.transform.layout, images=images)

    def reconstruct_images(self, values: FloatArray) -> FloatArray:
        """Return the patches' luma and chroma for these `values`, shape (patch_count, 3, patch_size, patch_size)."""
        coefficients = np.zeros(self._coefficient_shape, np.float32)
        coefficients.ravel()[self.transmitted_indices] = values * self.water_level
        coefficients += predict_chroma_from_luma(coefficients, self.slice_parameters.chroma_from_luma_indices)
        return self.transform.reconstruct_images(coefficients, self.water_level)

    def _code_quantized_values(self, coder: IntArray, values: FloatArray) -> None:
        """Quantize and encode the `values` of large scale, or decode them, and store the result."""
        step_size = _QUANTIZER_STEP_PER_RESIDUAL_SCALE * self.costs.residual_scale
        rounded_values = np.rint(values[self._is_quantized] / step_size)
        integers = rounded_values.clip(-_MAX_QUANTIZED_MAGNITUDE, _MAX_QUANTIZED_MAGNITUDE).astype(np.int64)
        _code_laplace_integers(coder, integers, self._scales[self._is_quantized] / step_size)
        self._quantized_values[self._is_quantized] = integers * step_size

    def _compute_gains(self, attenuation_index: int) -> FloatArray:
        """Return each analog value's gain, which makes its symbol's power proportional to its standard deviation."""
        common_gain = 2 ** (_MAX_GAIN_OCTAVES - attenuation_index / _GAIN_STEPS_PER_OCTAVE)
        gains: FloatArray = common_gain / np.sqrt(self.analog_scales)
        return gains


@njit_cached
def _code_laplace_integers(coder: IntArray, integers: IntArray, standard_deviations: FloatArray) -> None:
    """Encode `integers`, or decode into them, in a unary code with the probabilities of rounded Laplace variables."""
    for index in range(len(integers)):
        half_step_probability = np.exp(-_LAPLACE_HALF_STEP_EXPONENT / standard_deviations[index])
        nonzero_probability = int(MIN_PROBABILITY + PROBABILITY_RANGE * half_step_probability)
        continuation_probability = int(MIN_PROBABILITY + PROBABILITY_RANGE * half_step_probability**2)
        magnitude = 0
        while magnitude < _MAX_QUANTIZED_MAGNITUDE:
            probability = nonzero_probability if magnitude == 0 else continuation_probability
            if not code_bit(coder, int(abs(integers[index]) > magnitude), probability):
                break
            magnitude += 1
        integers[index] = code_sign(coder, integers[index], magnitude)


@njit_cached
def _code_scale_indices(coder: IntArray, scale_indices: IntArray) -> None:
    """Encode the patches' `scale_indices`, or decode into them, in an adaptive unary code."""
    counts = np.full((SCALE_INDEX_COUNT, 2), _INITIAL_CONTEXT_COUNT)
    for patch in range(len(scale_indices)):
        scale_indices[patch] = code_unary(coder, scale_indices[patch], counts, SCALE_INDEX_COUNT - 1)


def _code_slice_parameters(coder: IntArray, parameters: SliceParameters) -> SliceParameters:
    """Encode `parameters`, or decode and return them, as fields of fixed width."""

    def code_indices(indices: IntArray, bit_count: int) -> IntArray:
        return np.array([code_bypass_bits(coder, index, bit_count) for index in indices])

    return SliceParameters(
        water_level_index=code_bypass_bits(coder, parameters.water_level_index, WATER_LEVEL_BITS),
        dc_scale_indices=code_indices(parameters.dc_scale_indices, DC_SCALE_BITS),
        chroma_attenuation_indices=code_indices(parameters.chroma_attenuation_indices, CHROMA_ATTENUATION_BITS),
        chroma_from_luma_indices=code_indices(parameters.chroma_from_luma_indices, CHROMA_FROM_LUMA_BITS),
    )


def encode_attribute_parameters(
    encoder: IntArray, parameters: AttributeParameters, merge_flags: BoolArray, values: FloatArray
) -> FloatArray:
    """Write the attribute's bitstream to `encoder`, and return its analog symbols.

    Args:
        encoder: The slice's arithmetic encoder, after the octree.
        parameters: The encoder's choices.
        merge_flags: From `select_patch_layout`, for the layout of `parameters`.
        values: The transmitted coefficients, in water levels.

    Returns:
        Shape (parameters.symbol_count,), with a mean square of at most 1.
    """
    layout = parameters.transform.layout
    code_bypass_bits(encoder, layout.cells.blocks_per_edge - 1, _CELL_SIZE_BITS)
    code_patch_layout(encoder, layout.cells, predict_projection_axes(layout.cells), layout.axes, merge_flags)
    _code_slice_parameters(encoder, parameters.slice_parameters)
    _code_scale_indices(encoder, parameters.scale_indices)
    return parameters.encode_values(encoder, values)


def decode_attribute_parameters(
    decoder: IntArray, block_coordinates: IntArray, block_size: int, costs: RateDistortionCosts, max_symbol_count: int
) -> AttributeParameters:
    """Read the bitstream that `encode_attribute_parameters` wrote.

    Args:
        decoder: The slice's arithmetic decoder, after the octree.
        block_coordinates: The slice's blocks, shape (block_count, 3).
        block_size: The number of voxels along the edge of a block.
        costs: The encoder's costs, which follow from the header.
        max_symbol_count: The number of analog symbols in the slice.

    Raises:
        ValueError: If the bitstream implies more than `max_symbol_count` symbols.
    """
    blocks_per_edge = 1 + code_bypass_bits(decoder, 0, _CELL_SIZE_BITS)
    cells = group_blocks_into_cells(block_coordinates, block_size, blocks_per_edge)
    predicted_axes = predict_projection_axes(cells)
    layout = code_patch_layout(
        decoder, cells, predicted_axes, predicted_axes.copy(), np.zeros(len(predicted_axes), bool)
    )
    placeholder_parameters = SliceParameters(
        water_level_index=0,
        dc_scale_indices=np.zeros(3, np.int64),
        chroma_attenuation_indices=np.zeros(2, np.int64),
        chroma_from_luma_indices=np.zeros(2, np.int64),
    )
    slice_parameters = _code_slice_parameters(decoder, placeholder_parameters)
    scale_indices = np.zeros(len(layout.first_cell_indices), np.int64)
    _code_scale_indices(decoder, scale_indices)

    parameters = AttributeParameters(PatchTransform(layout), costs, slice_parameters, scale_indices)
    if parameters.symbol_count > max_symbol_count:
        raise ValueError(
            f"the attribute's bitstream is corrupt: it implies {parameters.symbol_count} analog symbols, "
            f"above max_symbol_count={max_symbol_count}"
        )
    parameters.decode_quantized_values(decoder)
    return parameters
