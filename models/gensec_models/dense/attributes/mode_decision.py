"""The encoder's rate-distortion search for a slice's attribute: cell size, model parameters and scale indices.

Apart from `encode_attribute`, all functions count distinct symbols, before their repetition. Nothing here affects how a
bitstream is decoded.
"""

from typing import NamedTuple

import numpy as np

from gensec_models.base.arrays import BoolArray, FloatArray, IntArray
from gensec_models.compression.arithmetic_coder import count_encoded_bits, create_encoder
from gensec_models.compression.voxel_grid import VoxelBlocks
from gensec_models.dense.attributes.attribute_coding import AttributeParameters, encode_attribute_parameters
from gensec_models.dense.attributes.coefficient_model import (
    CHROMA_ATTENUATION_BITS,
    CHROMA_ATTENUATION_OFFSET_OCTAVES,
    CHROMA_ATTENUATION_STEPS_PER_OCTAVE,
    CHROMA_FROM_LUMA_BITS,
    CHROMA_FROM_LUMA_STEPS_PER_UNIT,
    DC_SCALE_BITS,
    DC_SCALE_OFFSET_OCTAVES,
    DC_SCALE_STEPS_PER_OCTAVE,
    HAAR_SUPPORT_EXPONENT,
    SCALE_INDEX_COUNT,
    SLICE_PARAMETER_BITS,
    SliceParameters,
    compute_dc_scales,
    dequantize_water_level,
    get_ac_scale_table,
    predict_chroma_from_luma,
)
from gensec_models.dense.attributes.patch_transform import PatchTransform, get_frequency_count
from gensec_models.dense.attributes.patches import (
    code_patch_layout,
    group_blocks_into_cells,
    predict_projection_axes,
    project_cells,
    select_patch_layout,
)
from gensec_models.dense.attributes.rate_model import (
    RateDistortionCosts,
    estimate_block_complexities,
    estimate_lagrange_multiplier,
)

_BLOCKS_PER_EDGE_CANDIDATES = (2, 1)
"""The cell sizes to try. Large cells suit smooth surfaces that do not overlap in projection."""
_LOW_LATENCY_BLOCKS_PER_EDGE = 1
_MAX_WATER_LEVEL_INDEX = 150
"""About 50 gray levels. A slice gets its coarse colors even if that exceeds the budget."""
_RESERVED_BITS = 20
"""A reserve for the bits that are not counted otherwise, such as the gain and the cell size."""
_QUANTIZED_VALUE_EXTRA_BITS = 0.3
"""The estimated bits of a quantized value, beyond log2 of the ratio of its scale to that of its residual."""
_MEAN_MAGNITUDE_TO_SCALE = 1.3
"""The assumed ratio of the Haar coefficients' scale to their mean absolute value."""
_CHROMA_FIT_FREQUENCY_COUNT = 3
"""The prediction of chroma from luma is fitted to the lowest 3 x 3 coefficients."""
_CHROMA_FIT_MAX_HAAR_SUPPORT = 2
"""Of the Haar coefficients, that fit uses only those with a smaller support."""
_ENERGY_EPSILON = 1e-6
_LOG_EPSILON = 1e-9


class _Candidate(NamedTuple):
    """One complete way to code a slice's attribute.

    Attributes:
        parameters: Its digital part.
        merge_flags: Whether each cell is merged into the patch of its predecessor.
        values: The transmitted coefficients, in water levels.
        pixel_sums: The projected source, shape (patch_count, 4, patch_size, patch_size).
        is_feasible: Whether the patch layout and the slice parameters leave any of the budget for coefficients.
    """

    parameters: AttributeParameters
    merge_flags: BoolArray
    values: FloatArray
    pixel_sums: FloatArray
    is_feasible: bool


class _ScaleIndexCosts(NamedTuple):
    """The costs of the AC coefficients for each scale index, as a function of the water level.

    Attributes:
        energy_terms: The part of the Lagrangian cost that is divided by the squared water level, shape
            (patch_count, SCALE_INDEX_COUNT).
        constant_terms: The rest of that cost, with the same shape.
        symbol_counts: The symbols that one patch takes, including the equivalent of its bits, shape
            (SCALE_INDEX_COUNT,).
    """

    energy_terms: FloatArray
    constant_terms: FloatArray
    symbol_counts: FloatArray


def _round_to_field(values: FloatArray, bit_count: int) -> IntArray:
    """Round `values` to the nearest unsigned integers of `bit_count` bits."""
    integers: IntArray = np.rint(values).clip(0, 2**bit_count - 1).astype(np.int64)
    return integers


def _fit_chroma_from_luma(coefficients: FloatArray, transform: PatchTransform, patch_weights: FloatArray) -> IntArray:
    """Fit the multiples of luma that predict Cb and Cr by weighted least squares, and return their indices."""
    low_frequencies = slice(_CHROMA_FIT_FREQUENCY_COUNT)
    low_coefficients = coefficients[:, :, low_frequencies, low_frequencies].reshape(len(coefficients), 3, -1).copy()
    low_coefficients[transform.haar_supports >= _CHROMA_FIT_MAX_HAAR_SUPPORT, :, 0] = 0
    # Each patch's inner products of Y, Cb and Cr with Y.
    luma_products = np.einsum("pcf,pf->pc", low_coefficients, low_coefficients[:, 0])
    # A patch counts by the magnitude of its luma detail and not by its energy, so that a few edges do not dominate.
    weighted_products = (patch_weights / np.sqrt(luma_products[:, 0] + 1)) @ luma_products
    chroma_weights = weighted_products[1:] / (weighted_products[0] + _ENERGY_EPSILON)
    return _round_to_field(CHROMA_FROM_LUMA_STEPS_PER_UNIT * (1 + chroma_weights), CHROMA_FROM_LUMA_BITS)


def _fit_dc_scales(coefficients: FloatArray, transform: PatchTransform) -> IntArray:
    """Return each channel's DC scale index, from the mean magnitude of its high-pass Haar coefficients."""
    magnitudes = np.abs(coefficients[:, :, 0, 0])
    magnitudes[transform.root_patch] = 0
    normalized_magnitudes = magnitudes / transform.haar_supports[:, None] ** HAAR_SUPPORT_EXPONENT
    scales = _MEAN_MAGNITUDE_TO_SCALE * np.sum(normalized_magnitudes, 0) / max(len(magnitudes) - 1, 1)
    octaves = np.log2(scales + _LOG_EPSILON) + DC_SCALE_OFFSET_OCTAVES
    return _round_to_field(DC_SCALE_STEPS_PER_OCTAVE * octaves, DC_SCALE_BITS)


def _fit_chroma_attenuation(coefficients: FloatArray, patch_weights: FloatArray) -> IntArray:
    """Return the attenuation indices of Cb and Cr, from their magnitude relative to luma at the lowest AC frequency."""
    energies = coefficients[:, :, 0, 1] ** 2 + coefficients[:, :, 1, 0] ** 2
    magnitudes = np.sqrt(patch_weights @ energies + _LOG_EPSILON)
    octaves = CHROMA_ATTENUATION_OFFSET_OCTAVES - np.log2(magnitudes[1:] / magnitudes[0])
    return _round_to_field(CHROMA_ATTENUATION_STEPS_PER_OCTAVE * octaves, CHROMA_ATTENUATION_BITS)


def _estimate_quantized_bits(scales: FloatArray, costs: RateDistortionCosts) -> FloatArray:
    """Estimate the digital bits of coefficients with these scales. A coefficient that is not quantized has none."""
    bits = np.log2(np.maximum(scales / costs.residual_scale, 1)) + _QUANTIZED_VALUE_EXTRA_BITS
    return np.where(costs.is_quantized(scales), bits, 0)


def _estimate_scale_index_bits(scale_indices: IntArray) -> FloatArray:
    """Estimate the code length of each possible scale index from its frequency, with add-one smoothing."""
    smoothed_counts = np.bincount(scale_indices, minlength=SCALE_INDEX_COUNT) + 1
    bits: FloatArray = np.log2((len(scale_indices) + SCALE_INDEX_COUNT) / smoothed_counts)
    return bits


def _compute_scale_index_costs(
    coefficients: FloatArray, patch_weights: FloatArray, scale_table: FloatArray, costs: RateDistortionCosts
) -> _ScaleIndexCosts:
    """Compute the distortion plus the cost of rate for every patch at every scale index of `scale_table`."""
    energies = coefficients.reshape(len(coefficients), -1) ** 2
    # The following arrays have the shape (coefficients in a patch, SCALE_INDEX_COUNT).
    is_transmitted = scale_table.T > 1
    quantized_bits = _estimate_quantized_bits(scale_table.T, costs)
    is_quantized = quantized_bits > 0
    scales = np.maximum(scale_table.T, 1)
    noise_errors = is_transmitted * costs.noise_cost * np.minimum(scales, costs.residual_scale)

    # A Gaussian code spends energy / (scale^2 * ln 4) bits on a quantized coefficient's energy. The energy of any other
    # coefficient takes transmit power from the rest.
    cost_per_energy = np.where(is_quantized, costs.bit_cost / np.log(4) / scales**2, noise_errors / scales**2)
    quantization_costs = np.where(is_quantized, noise_errors + costs.bit_cost * (quantized_bits - 1 / np.log(4)), 0)
    fixed_costs = np.where(is_transmitted, costs.symbol_cost, 0) + quantization_costs
    # Transmitting a coefficient removes its energy from the distortion.
    transmitted_energies = energies @ is_transmitted.astype(np.float32)
    return _ScaleIndexCosts(
        energy_terms=energies @ cost_per_energy.astype(np.float32) - patch_weights[:, None] * transmitted_energies,
        constant_terms=patch_weights[:, None] * noise_errors.sum(0) + fixed_costs.sum(0),
        symbol_counts=is_transmitted.sum(0) + quantized_bits.sum(0) * costs.symbols_per_bit,
    )


def _search_water_level(
    transform: PatchTransform,
    dc_scale_indices: IntArray,
    index_costs: _ScaleIndexCosts,
    costs: RateDistortionCosts,
    symbol_budget: float,
) -> tuple[int, IntArray]:
    """Bisect for the lowest water level that fits `symbol_budget`, with each patch at its cheapest scale index.

    Returns:
        The index of the water level, and each patch's scale index.
    """
    exceeding_index = -1
    fitting_index = _MAX_WATER_LEVEL_INDEX
    fitting_scale_indices: IntArray = np.zeros(len(index_costs.energy_terms), int)
    # The code lengths of the scale indices depend on the choices, so they are averaged over the iterations.
    mean_index_bits: FloatArray = np.zeros(SCALE_INDEX_COUNT)
    while fitting_index - exceeding_index > 1:
        water_level_index = (exceeding_index + fitting_index) // 2
        water_level = dequantize_water_level(water_level_index)
        coefficient_costs = index_costs.energy_terms / water_level**2 + index_costs.constant_terms
        scale_indices = (coefficient_costs + costs.bit_cost * mean_index_bits).argmin(1)
        index_bits = _estimate_scale_index_bits(scale_indices)
        mean_index_bits = (mean_index_bits + index_bits) / 2

        dc_scales = compute_dc_scales(transform, dc_scale_indices, water_level)
        bit_count = index_bits[scale_indices].sum() + _estimate_quantized_bits(dc_scales, costs).sum()
        symbol_count = index_costs.symbol_counts[scale_indices].sum() + np.sum(dc_scales > 1)
        if symbol_count + bit_count * costs.symbols_per_bit > symbol_budget:
            exceeding_index = water_level_index
        else:
            fitting_index = water_level_index
            fitting_scale_indices = scale_indices
    return fitting_index, fitting_scale_indices


def _fit_parameters(
    transform: PatchTransform, pixel_sums: FloatArray, costs: RateDistortionCosts, symbol_budget: float
) -> tuple[AttributeParameters, FloatArray]:
    """Transform the patches, and choose their parameters. Also return the transmitted coefficients in water levels."""
    coefficients = transform.compute_coefficients(pixel_sums)
    # Distortion counts for each point. The weights are scaled so that their mean over the points is 1.
    point_counts = pixel_sums[:, 0].sum((1, 2))
    patch_weights = point_counts * point_counts.sum() / (point_counts @ point_counts)

    chroma_from_luma_indices = _fit_chroma_from_luma(coefficients, transform, patch_weights)
    coefficients -= predict_chroma_from_luma(coefficients, chroma_from_luma_indices)
    dc_scale_indices = _fit_dc_scales(coefficients, transform)
    chroma_attenuation_indices = _fit_chroma_attenuation(coefficients, patch_weights)

    scale_table = get_ac_scale_table(transform.layout.cells.patch_size, *chroma_attenuation_indices)
    index_costs = _compute_scale_index_costs(coefficients, patch_weights, scale_table, costs)
    water_level_index, scale_indices = _search_water_level(
        transform, dc_scale_indices, index_costs, costs, symbol_budget
    )
    slice_parameters = SliceParameters(
        water_level_index=water_level_index,
        dc_scale_indices=dc_scale_indices,
        chroma_attenuation_indices=chroma_attenuation_indices,
        chroma_from_luma_indices=chroma_from_luma_indices,
    )
    parameters = AttributeParameters(transform, costs, slice_parameters, scale_indices)
    return parameters, coefficients.ravel()[parameters.transmitted_indices] / parameters.water_level


def _build_candidate(
    blocks: VoxelBlocks,
    channels: FloatArray,
    blocks_per_edge: int,
    costs: RateDistortionCosts,
    symbol_budget: float,
    lagrange_multiplier: float,
) -> _Candidate:
    """Choose the patch layout and all parameters for cells of `blocks_per_edge`^3 blocks."""
    cells = group_blocks_into_cells(blocks.coordinates, blocks.block_size, blocks_per_edge)
    predicted_axes = predict_projection_axes(cells)
    projections = project_cells(cells, blocks.point_offsets, blocks.voxel_coordinates, blocks.point_indices, channels)
    axes, merge_flags, pixel_sums = select_patch_layout(cells, predicted_axes, projections, lagrange_multiplier)

    bit_counter = create_encoder(max_bytes=0)
    layout = code_patch_layout(bit_counter, cells, predicted_axes, axes, merge_flags)
    side_information_bits = count_encoded_bits(bit_counter) + SLICE_PARAMETER_BITS + _RESERVED_BITS
    coefficient_budget = symbol_budget - side_information_bits * costs.symbols_per_bit
    parameters, values = _fit_parameters(PatchTransform(layout), pixel_sums, costs, coefficient_budget)
    return _Candidate(
        parameters=parameters,
        merge_flags=merge_flags,
        values=values,
        pixel_sums=pixel_sums,
        is_feasible=coefficient_budget > 0,
    )


def _estimate_distortion(candidate: _Candidate) -> float:
    """Estimate the squared error over all points after the channel, or return infinity for an infeasible candidate.

    The energy of the source's colors is left out, because it is the same for all candidates.
    """
    if not candidate.is_feasible:
        return np.inf
    parameters = candidate.parameters
    images = parameters.reconstruct_images(candidate.values)
    pixel_point_counts = candidate.pixel_sums[:, :1]
    pixel_color_sums = candidate.pixel_sums[:, 1:]
    source_coding_error = np.sum(images * (pixel_point_counts * images - 2 * pixel_color_sums), dtype=float)

    patch_point_counts = candidate.pixel_sums[:, 0].sum((1, 2))
    coefficients_per_patch = 3 * get_frequency_count(images.shape[-1]) ** 2
    coefficient_point_counts = patch_point_counts[parameters.transmitted_indices // coefficients_per_patch]
    error_per_scale = parameters.costs.noise_cost * parameters.water_level**2
    channel_error = (error_per_scale * coefficient_point_counts) @ parameters.analog_scales
    return float(source_coding_error + channel_error)


def encode_attribute(
    encoder: IntArray,
    blocks: VoxelBlocks,
    channels: FloatArray,
    costs: RateDistortionCosts,
    symbol_budget: float,
    low_latency: bool,
) -> FloatArray:
    """Encode the attribute of one slice: write its digital part to `encoder`, and return its analog symbols.

    Args:
        encoder: The slice's arithmetic encoder, after the octree.
        blocks: The slice's blocks, in lexicographic order.
        channels: The luma and chroma of all points of the scan, shape (point_count, 3).
        costs: The costs for the SNR to encode for.
        symbol_budget: The approximate number of real symbols for the analog symbols and the FEC-coded bits together.
        low_latency: Whether to save time by using one cell size instead of comparing two.

    Returns:
        Real symbols with a mean square of at most 1.
    """
    distinct_symbol_budget = max(symbol_budget / costs.repetition_count, 1)
    total_complexity = estimate_block_complexities(blocks.point_offsets, blocks.point_indices, channels).sum()
    lagrange_multiplier = estimate_lagrange_multiplier(total_complexity, distinct_symbol_budget)

    def build_candidate(blocks_per_edge: int) -> _Candidate:
        return _build_candidate(blocks, channels, blocks_per_edge, costs, distinct_symbol_budget, lagrange_multiplier)

    if low_latency:
        candidate = build_candidate(_LOW_LATENCY_BLOCKS_PER_EDGE)
    else:
        candidate = min(map(build_candidate, _BLOCKS_PER_EDGE_CANDIDATES), key=_estimate_distortion)
    return encode_attribute_parameters(encoder, candidate.parameters, candidate.merge_flags, candidate.values)
