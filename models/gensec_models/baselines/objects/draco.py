"""Google's Draco as a source coder of small objects: it gets as many points, in farthest-point order, as fit."""

import zlib
from collections.abc import Iterator
from functools import cache
from math import ceil

import DracoPy
import numpy as np
from scipy.spatial import cKDTree

from gensec_models.base.arrays import FloatArray
from gensec_models.base.limits import OBJECT_POINT_COUNT
from gensec_models.baselines.objects.upsampling import upsample_points
from gensec_models.clouds.modality import get_halton_points

_CUBE_HALF_SIDE = 2.3
"""Of the quantization cube, in RMS radii. Points outside are clipped to its faces."""
_POINT_COUNTS = np.unique(np.geomspace(2, OBJECT_POINT_COUNT, 64).round().astype(int)).tolist()
_QUANTIZATION_BITS = (3, 4, 5, 6, 7)
_DRACO_COMPRESSION_LEVEL = 7
_SEARCH_SLACK_BITS = 32
"""The size does not grow strictly with the point count, so the search goes on until it is this far over budget."""
_SPREAD_TO_SPACING_RATIO = 0.6
"""The side of the cube that each decoded point is spread into, relative to the median distance between neighbors."""
_RAW_DEFLATE_WBITS = -15
_MAX_FILE_BYTES = 2**20


def _encode_draco_file(points: FloatArray, quantization_bits: int) -> bytes:
    """Return the Draco file of normalized points, on a fixed grid of so many bits for each axis."""
    content: bytes = DracoPy.encode(
        points.clip(-_CUBE_HALF_SIDE, _CUBE_HALF_SIDE),
        None,
        quantization_bits,
        compression_level=_DRACO_COMPRESSION_LEVEL,
        quantization_range=2 * _CUBE_HALF_SIDE,
        quantization_origin=[-_CUBE_HALF_SIDE] * 3,
    )
    return content


@cache
def _get_deflate_dictionary() -> bytes:
    """Return a small Draco file that both ends know, so that a file's 170 bytes of fixed structure cost little."""
    return _encode_draco_file(4 * get_halton_points()[:16], quantization_bits=4)


def _compress_points(points: FloatArray, quantization_bits: int) -> bytes:
    """Return the Draco file of the points, deflated with the shared dictionary."""
    compressor = zlib.compressobj(zlib.Z_BEST_COMPRESSION, wbits=_RAW_DEFLATE_WBITS, zdict=_get_deflate_dictionary())
    return compressor.compress(_encode_draco_file(points, quantization_bits)) + compressor.flush()


def decode_draco(message: int, bit_count: int) -> FloatArray | None:
    """Decode a message of `bit_count` bits to 1,024 points, shape (1024, 3). Return None if it is invalid."""
    try:
        deflated = message.to_bytes(ceil(bit_count / 8), "little")
        decompressor = zlib.decompressobj(_RAW_DEFLATE_WBITS, _get_deflate_dictionary())
        points = np.unique(DracoPy.decode(decompressor.decompress(deflated, _MAX_FILE_BYTES)).points, axis=0)
    except (zlib.error, DracoPy.FileTypeException, DracoPy.EncodingFailedException, ValueError):
        return None
    spacing = 1
    if len(points) > 1:
        neighbor_distances, _ = cKDTree(points).query(points, 2)
        spacing = np.median(neighbor_distances[:, 1])
    return upsample_points(points, cube_side=_SPREAD_TO_SPACING_RATIO * spacing)


def iterate_draco_candidates(points: FloatArray, bit_count: int) -> Iterator[tuple[int, FloatArray]]:
    """For each precision, yield the message with the most points that fits in `bit_count` bits, and its decoding."""
    for quantization_bits in _QUANTIZATION_BITS:
        message = None
        for point_count in _POINT_COUNTS:
            content = _compress_points(points[:point_count], quantization_bits)
            if 8 * len(content) > bit_count + _SEARCH_SLACK_BITS:
                break
            if 8 * len(content) <= bit_count:
                message = int.from_bytes(content, "little")
        if message is None:
            continue
        decoded_points = decode_draco(message, bit_count)
        if decoded_points is not None:
            yield message, decoded_points
