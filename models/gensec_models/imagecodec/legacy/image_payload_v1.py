"""Decoder of version 1 of the image payload, which recordings made with release 0.2.0 contain.

Its manifest has a repeated convolutional code. Its features follow patch by patch, each block with its own scale.
"""

import struct
from binascii import crc_hqx
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gensec_models.base.arrays import FloatArray, IntArray
from gensec_models.base.bits import BitReader, zigzag_decode
from gensec_models.fec.convolutional import TAIL_BITS, decode_convolutional
from gensec_models.imagecodec.manifest import RMS_STEPS_PER_OCTAVE, get_block_grid_shape
from gensec_models.imagecodec.model import (
    FEATURES_PER_PATCH,
    MEAN_COLOR_FEATURE_COUNT,
    EqualizedFeatures,
    ImageModel,
    expand_blocks_to_patches,
)
from gensec_models.imagecodec.power import MIN_NOISE_POWER, remove_lmmse_bias
from gensec_models.images.geometry import ImageGeometry

V1_SIDE_INFO = struct.Struct(">HB")
"""The side information in the frame header: the manifest's length in bytes, and its repetition count."""

_CODED_BITS_PER_BIT = 2
_CRC_BYTES = 2
_CRC_INITIAL_VALUE = 0xFFFF
_RMS_BITS = 8
_RMS_OFFSET = 64
"""Added to the quantized RMS, so that it fits an unsigned field."""
_CONTRAST_EPSILON = 1e-3
"""Keeps the contrast finite for a patch without detail features."""


class ManifestV1(NamedTuple):
    """The manifest of a version 1 payload.

    Attributes:
        geometry: The image's size and camera.
        levels: The mask level of each block in row-major order, shape (block_count,).
        scales: The number that each block's symbols were divided by, shape (block_count,).
    """

    geometry: ImageGeometry
    levels: IntArray
    scales: FloatArray


def _read_delta_coded(reader: BitReader, count: int) -> IntArray:
    """Read `count` integers, each coded as the difference from its predecessor."""
    differences = [zigzag_decode(reader.read_golomb()) for _ in range(count)]
    return np.cumsum(differences, dtype=int)


def read_v1_manifest(soft_symbols: FloatArray, side_info: bytes) -> tuple[ManifestV1, int]:
    """Decode the manifest at the start of a version 1 payload.

    Args:
        soft_symbols: The payload's received real symbols, weighted by their SNR.
        side_info: The bytes that `V1_SIDE_INFO` describes.

    Returns:
        The manifest, and the number of real symbols that it occupies.

    Raises:
        ValueError: If the manifest is corrupt or has another version.
    """
    byte_count, repetition_count = V1_SIDE_INFO.unpack(side_info)
    codeword_length = _CODED_BITS_PER_BIT * (8 * byte_count + TAIL_BITS)
    symbol_count = repetition_count * codeword_length
    repetitions = soft_symbols[:symbol_count].reshape(repetition_count, codeword_length)
    content = decode_convolutional(repetitions.sum(axis=0, dtype=float))
    if crc_hqx(content, _CRC_INITIAL_VALUE) != 0:
        raise ValueError("the image manifest failed its CRC")

    reader = BitReader(content[:-_CRC_BYTES])
    version = reader.read_golomb() + 1
    if version != 1:
        raise ValueError(f"the image manifest has version {version}; expected 1")
    geometry = ImageGeometry.read(reader)
    quantized_rms = reader.read(_RMS_BITS) - _RMS_OFFSET
    row_count, column_count = get_block_grid_shape(geometry.size)
    levels = _read_delta_coded(reader, row_count * column_count)
    log2_scales = _read_delta_coded(reader, int(np.count_nonzero(levels)))
    scales = np.ones(len(levels))
    scales[levels > 0] = 2 ** (log2_scales + quantized_rms / RMS_STEPS_PER_OCTAVE)
    return ManifestV1(geometry=geometry, levels=levels, scales=scales), symbol_count


def decode_v1_symbols(
    model: ImageModel, estimates: Tensor, reliability: Tensor, levels: Tensor, scales: Tensor
) -> EqualizedFeatures:
    """Undo the block scaling of a version 1 payload, and Wiener-filter its amplitudes.

    Args:
        model: The model that encoded the image.
        estimates: The symbols' LMMSE estimates, 0 outside the feature mask, shape (B, H / 8, W / 8, 96).
        reliability: SNR / (1 + SNR) of each estimate, in the same shape.
        levels: The mask level of each block, shape (B, H / 16, W / 16).
        scales: The manifest's scale of each block, in the shape of `levels`.
    """
    mask = model.get_feature_mask(levels)
    patch_scales = expand_blocks_to_patches(scales)[..., None]
    amplitudes, noise_power = remove_lmmse_bias(estimates, reliability, patch_scales)

    is_detail = mask & (torch.arange(FEATURES_PER_PATCH, device=mask.device) >= MEAN_COLOR_FEATURE_COUNT)
    typical_power = (model.deviations * model.get_gains(levels)).square()
    detail_power = ((amplitudes.square() - noise_power) * is_detail).sum(3, keepdim=True)
    typical_detail_power = (typical_power * is_detail).sum(3, keepdim=True)
    feature_counts = mask.sum(3, keepdim=True).clamp(min=1)
    mean_noise_power = (noise_power * mask).sum(3, keepdim=True) / feature_counts + MIN_NOISE_POWER
    contrast = torch.maximum(detail_power, mean_noise_power) / (typical_detail_power + _CONTRAST_EPSILON)

    prior_power = torch.where(is_detail, contrast, 1) * typical_power
    return EqualizedFeatures(
        amplitudes=amplitudes * prior_power / (prior_power + noise_power),
        noise_power=mean_noise_power,
        contrast=contrast,
    )
