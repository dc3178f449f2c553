"""The statistical model of a slice's coefficients, which the encoder and the decoder evaluate identically.

A coefficient's scale is its expected magnitude, in units of the water level. The water level is the threshold of
reverse water-filling: a coefficient is transmitted only if its scale exceeds 1. Scales follow from the parameters of
the slice, and from one scale index for each patch. All constants here are part of the air format.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from gensec_models.base.arrays import FloatArray, IntArray
from gensec_models.dense.attributes.patch_transform import PatchTransform, get_frequency_count

# The water level, in gray levels.
WATER_LEVEL_BITS = 8
_MIN_WATER_LEVEL = 0.08
_WATER_LEVEL_STEPS_PER_OCTAVE = 16

# The scales of the Haar coefficients, which take the position of each patch's DC coefficient.
DC_SCALE_BITS = 5
DC_SCALE_STEPS_PER_OCTAVE = 2
DC_SCALE_OFFSET_OCTAVES = 8
"""A DC scale index of 0 stands for 2^-8 gray levels."""
HAAR_SUPPORT_EXPONENT = 0.45
"""A Haar coefficient's scale grows with this power of its support."""
_MEAN_COLOR_SCALE = 30
"""The expected distance of a slice's mean color from mid-gray, in gray levels."""

# The scales of the AC coefficients.
SCALE_INDEX_COUNT = 10
"""A patch's scale index sets the amount of its detail. With index 0, none of its AC coefficients is transmitted."""
_OCTAVES_PER_SCALE_INDEX = 0.75
_SCALE_OFFSET_OCTAVES = -0.2
_AC_SCALE_FACTOR = 1.01
"""Multiplies all AC scales, so that one whose other factors multiply to 1 is clearly above the water level."""
_LUMA_DECAY_EXPONENT = 1.2
"""Luma scales fall with this power of the radial frequency."""
_CHROMA_DECAY_EXPONENT = 1.5
CHROMA_ATTENUATION_BITS = 4
CHROMA_ATTENUATION_STEPS_PER_OCTAVE = 2
CHROMA_ATTENUATION_OFFSET_OCTAVES = 1
"""With an attenuation index of 0, chroma's lowest AC frequency has twice the scale of luma's."""

# The prediction of chroma from luma.
CHROMA_FROM_LUMA_BITS = 6
CHROMA_FROM_LUMA_STEPS_PER_UNIT = 32
"""The indices 0 to 63 stand for the weights -1 to 31/32."""


class SliceParameters(NamedTuple):
    """The quantized model parameters that all patches of a slice share.

    Attributes:
        water_level_index: See `dequantize_water_level`.
        dc_scale_indices: For Y, Cb and Cr, the magnitude of the Haar coefficients, shape (3,).
        chroma_attenuation_indices: For Cb and Cr, how much weaker the AC coefficients are than luma's, shape (2,).
        chroma_from_luma_indices: For Cb and Cr, the multiple of luma that predicts the channel, shape (2,). Only the
            residual is transmitted.
    """

    water_level_index: int
    dc_scale_indices: IntArray
    chroma_attenuation_indices: IntArray
    chroma_from_luma_indices: IntArray


SLICE_PARAMETER_BITS = WATER_LEVEL_BITS + 3 * DC_SCALE_BITS + 2 * CHROMA_ATTENUATION_BITS + 2 * CHROMA_FROM_LUMA_BITS


def dequantize_water_level(water_level_index: int) -> float:
    """Return the water level for its index, in gray levels."""
    return float(_MIN_WATER_LEVEL * 2 ** (water_level_index / _WATER_LEVEL_STEPS_PER_OCTAVE))


def predict_chroma_from_luma(coefficients: FloatArray, chroma_from_luma_indices: IntArray) -> FloatArray:
    """Return a prediction with the shape of `coefficients`: 0 for luma, and a multiple of luma for each chroma."""
    chroma_weights = chroma_from_luma_indices / CHROMA_FROM_LUMA_STEPS_PER_UNIT - 1
    channel_weights = np.array([0, *chroma_weights], np.float32)
    prediction: FloatArray = channel_weights[:, None, None] * coefficients[:, :1]
    return prediction


@cache
def get_ac_scale_table(patch_size: int, cb_attenuation_index: int, cr_attenuation_index: int) -> FloatArray:
    """Return the scales of a patch's flattened coefficients for each scale index.

    Returns:
        Shape (SCALE_INDEX_COUNT, 3 * frequency_count^2), with 0 at the positions of the DC coefficients. The array is
        cached, and must not be modified.
    """
    frequency_count = get_frequency_count(patch_size)
    radial_frequencies = np.hypot(*np.indices((frequency_count, frequency_count)))
    radial_frequencies[0, 0] = np.inf
    luma_profile = radial_frequencies[None] ** -_LUMA_DECAY_EXPONENT
    attenuation_indices = np.array([cb_attenuation_index, cr_attenuation_index])[:, None, None]
    chroma_gains = 2 ** (CHROMA_ATTENUATION_OFFSET_OCTAVES - attenuation_indices / CHROMA_ATTENUATION_STEPS_PER_OCTAVE)
    chroma_profiles = chroma_gains * radial_frequencies**-_CHROMA_DECAY_EXPONENT
    profile = np.concatenate([luma_profile, chroma_profiles]).ravel()

    nonzero_gains = 2 ** (_OCTAVES_PER_SCALE_INDEX * np.arange(1, SCALE_INDEX_COUNT) + _SCALE_OFFSET_OCTAVES)
    patch_gains = _AC_SCALE_FACTOR * np.r_[0, nonzero_gains]
    table: FloatArray = (patch_gains[:, None] * profile).astype(np.float32)
    return table


def compute_dc_scales(transform: PatchTransform, dc_scale_indices: IntArray, water_level: float) -> FloatArray:
    """Return the scales of the Haar coefficients, shape (patch_count, 3)."""
    channel_magnitudes = 2 ** (dc_scale_indices / DC_SCALE_STEPS_PER_OCTAVE - DC_SCALE_OFFSET_OCTAVES)
    scales: FloatArray = transform.haar_supports[:, None] ** HAAR_SUPPORT_EXPONENT * channel_magnitudes / water_level
    # The Haar transform is orthonormal, so its low-pass coefficient is the mean times the root of the patch count.
    scales[transform.root_patch] = _MEAN_COLOR_SCALE * np.sqrt(len(scales)) / water_level
    return scales
