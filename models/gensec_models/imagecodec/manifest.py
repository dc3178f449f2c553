"""The image manifest: the size, camera, feature mask and power scales, sent as FEC-coded bytes before the features.

docs/reference/air-format.md specifies the bit layout.
"""

from dataclasses import dataclass
from itertools import accumulate
from math import ceil
from typing import Self

import numpy as np

from gensec_models.base.arrays import IntArray
from gensec_models.base.bits import BitReader, BitWriter, zigzag_decode, zigzag_encode
from gensec_models.imagecodec.model import BLOCK_SIZE, IMAGE_SNR_RANGE_DB, MAX_MASK_LEVEL
from gensec_models.images.geometry import ImageGeometry

MANIFEST_VERSION = 2
STD_STEPS_PER_OCTAVE = 2
"""Resolution of the logarithmic quantization of each power group's standard deviation."""
RMS_STEPS_PER_OCTAVE = 64
"""Resolution of the logarithmic quantization of the RMS that normalizes all symbols."""
MASK_SPANS = (1, 2, 4, 8, 16, 128)
"""The allowed side lengths, in blocks, of a superblock: a square of blocks that have one common mask level."""

_SNR_BITS = 5
_MIN_SNR_DB = int(IMAGE_SNR_RANGE_DB[0])
_RMS_GOLOMB_ORDER = 7
_STD_COUNT_GOLOMB_ORDER = 4
_STD_DELTA_GOLOMB_ORDER = 2
_MAX_SCALE_FIELD = 4095
"""A larger quantized RMS or coded difference of standard deviations marks a corrupt manifest."""


def get_block_grid_shape(size: tuple[int, int]) -> tuple[int, int]:
    """Return the number of block rows and block columns that cover an image of `size` (width, height)."""
    width, height = size
    return ceil(height / BLOCK_SIZE), ceil(width / BLOCK_SIZE)


def _predict_level(levels: list[list[int]], row: int, column: int) -> int:
    """Predict a mask level as the mean of its left and upper neighbors, rounded toward the left one."""
    if row == 0 and column == 0:
        return MAX_MASK_LEVEL // 2
    if row == 0:
        return levels[row][column - 1]
    if column == 0:
        return levels[row - 1][column]
    left_level = levels[row][column - 1]
    upper_level = levels[row - 1][column]
    rounding = 1 if left_level > upper_level else 0
    return (left_level + upper_level + rounding) // 2


def _write_levels(writer: BitWriter, level_array: IntArray) -> None:
    """Append the mask levels in row-major order, each as the difference from its prediction."""
    levels = [[int(level) for level in row] for row in level_array]
    for row, column in np.ndindex(level_array.shape):
        residual = levels[row][column] - _predict_level(levels, row, column)
        writer.write_golomb(zigzag_encode(residual))


def _read_levels(reader: BitReader, row_count: int, column_count: int) -> IntArray:
    """Read what `_write_levels` wrote, and raise ValueError for a level that is out of range."""
    levels = [[0] * column_count for _ in range(row_count)]
    for row, column in np.ndindex(row_count, column_count):
        level = _predict_level(levels, row, column) + zigzag_decode(reader.read_golomb())
        if not 0 <= level <= MAX_MASK_LEVEL:
            raise ValueError(f"the image manifest has mask level {level}; expected 0 to {MAX_MASK_LEVEL}")
        levels[row][column] = level
    return np.array(levels)


@dataclass(frozen=True)
class Manifest:
    """Everything that the receiver needs to interpret an image's analog symbols.

    Attributes:
        geometry: The image's size and camera.
        span: The side length of a superblock in blocks; one of `MASK_SPANS`.
        levels: The mask level of each superblock, shape (rows, columns).
        quantized_stds: log2 of the standard deviation of each power group that has symbols, in units of
            1 / `STD_STEPS_PER_OCTAVE`.
        quantized_rms: log2 of the RMS that all symbols were divided by, in units of 1 / `RMS_STEPS_PER_OCTAVE`.
        snr_db: The SNR that the encoder allocated the power for.
    """

    geometry: ImageGeometry
    span: int
    levels: IntArray
    quantized_stds: tuple[int, ...]
    quantized_rms: int
    snr_db: int = 0

    def get_block_levels(self) -> IntArray:
        """Expand the superblocks' mask levels to one level per block, shape (block_rows, block_columns)."""
        row_count, column_count = get_block_grid_shape(self.geometry.size)
        superblock_rows = np.arange(row_count) // self.span
        superblock_columns = np.arange(column_count) // self.span
        levels: IntArray = self.levels[superblock_rows[:, None], superblock_columns]
        return levels

    def to_bytes(self) -> bytes:
        """Serialize the manifest, without FEC."""
        writer = BitWriter()
        writer.write_golomb(MANIFEST_VERSION - 1)
        self.geometry.write(writer)
        writer.write_golomb(MASK_SPANS.index(self.span))
        _write_levels(writer, self.levels)
        writer.write(self.snr_db - _MIN_SNR_DB, _SNR_BITS)
        writer.write_golomb(zigzag_encode(self.quantized_rms), _RMS_GOLOMB_ORDER)
        writer.write_golomb(len(self.quantized_stds), _STD_COUNT_GOLOMB_ORDER)
        for std_delta in np.diff(self.quantized_stds, prepend=0):
            writer.write_golomb(zigzag_encode(int(std_delta)), _STD_DELTA_GOLOMB_ORDER)
        return writer.to_bytes()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Parse what `to_bytes` wrote.

        Raises:
            ValueError: If `content` is truncated, has another version, or has a field that is out of range.
        """
        reader = BitReader(content)
        version = reader.read_golomb() + 1
        if version != MANIFEST_VERSION:
            raise ValueError(f"the image manifest has version {version}; expected {MANIFEST_VERSION}")
        geometry = ImageGeometry.read(reader)
        span_index = min(reader.read_golomb(), len(MASK_SPANS) - 1)
        span = MASK_SPANS[span_index]
        block_rows, block_columns = get_block_grid_shape(geometry.size)
        levels = _read_levels(reader, ceil(block_rows / span), ceil(block_columns / span))
        snr_db = _MIN_SNR_DB + reader.read(_SNR_BITS)

        quantized_rms = zigzag_decode(reader.read_golomb(_RMS_GOLOMB_ORDER))
        std_count = reader.read_golomb(_STD_COUNT_GOLOMB_ORDER)
        coded_std_deltas = [reader.read_golomb(_STD_DELTA_GOLOMB_ORDER) for _ in range(std_count)]
        if max([abs(quantized_rms), *coded_std_deltas]) > _MAX_SCALE_FIELD:
            raise ValueError(f"the image manifest has a power scale field above the limit of {_MAX_SCALE_FIELD}")
        return cls(
            geometry=geometry,
            span=span,
            levels=levels,
            quantized_stds=tuple(accumulate(map(zigzag_decode, coded_std_deltas))),
            quantized_rms=quantized_rms,
            snr_db=snr_db,
        )
