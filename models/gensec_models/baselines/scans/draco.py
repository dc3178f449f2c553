"""Google's Draco as a digital baseline for scans."""

import DracoPy
import numpy as np

from gensec_models.base.arrays import Item, NumericArray
from gensec_models.base.errors import InputError
from gensec_models.baselines.scans.voxel_codec import (
    MAX_VOXELS_PER_AXIS,
    VoxelCodec,
    convert_attribute_to_rgb,
    encode_scan_header,
    make_grid,
)
from gensec_models.clouds.point_cloud import PointCloud
from gensec_models.codecs.byte_codec import cache_compression
from gensec_models.codecs.interface import DoesNotFit
from gensec_models.compression.scan_header import ScanHeader
from gensec_models.compression.scan_statistics import ScanStatistics
from gensec_models.compression.voxel_grid import partition_into_blocks

_COLOR_STEP = 16
"""Draco codes colors losslessly, which would take nearly all the bytes, so they are first quantized to four bits."""
_BISECTION_STEPS = 12
_MAX_COMPRESSION_LEVEL = 10


def _encode_at_voxel_size(scan: Item, statistics: ScanStatistics, voxel_size: float) -> bytes:
    """Voxelize a scan, and return its header followed by the Draco file of its voxels."""
    grid = make_grid(statistics, voxel_size)
    voxels = partition_into_blocks(statistics.points, grid.origin, grid.voxel_size, 1)
    coordinate_bits = max(int(voxels.coordinates.max()).bit_length(), 1)
    colors = convert_attribute_to_rgb(scan)
    quantized_colors = None if colors is None else (voxels.compute_block_means(colors) // _COLOR_STEP).astype(np.uint8)
    draco_file: bytes = DracoPy.encode(
        voxels.coordinates.astype(np.float32),
        faces=None,
        quantization_bits=coordinate_bits,
        compression_level=_MAX_COMPRESSION_LEVEL,
        quantization_range=2**coordinate_bits - 1,
        quantization_origin=[0, 0, 0],
        colors=quantized_colors,
    )
    return encode_scan_header(scan, grid) + draco_file


class DracoScanCodec(VoxelCodec):
    """Codes a scan with Draco on the finest voxel grid that fits, with four bits for each color channel."""

    name = "draco-scans"

    @cache_compression
    def compress(self, item: Item, most_bytes: int) -> bytes:
        """Find the smallest voxel size that fits in `most_bytes`, by bisection of its logarithm."""
        statistics = ScanStatistics.from_points(PointCloud.from_array(item).points)
        too_fine_size = statistics.extent / MAX_VOXELS_PER_AXIS
        if statistics.is_voxelized:
            too_fine_size = max(statistics.voxel_size, too_fine_size)
            content = _encode_at_voxel_size(item, statistics, too_fine_size)
            if len(content) <= most_bytes:
                return content

        fitting_size = statistics.extent
        best_content = None
        for _ in range(_BISECTION_STEPS):
            voxel_size = (too_fine_size * fitting_size) ** 0.5
            content = _encode_at_voxel_size(item, statistics, voxel_size)
            if len(content) > most_bytes:
                too_fine_size = voxel_size
            else:
                fitting_size = voxel_size
                best_content = content
        if best_content is None:
            raise DoesNotFit("Draco needs more bytes at its coarsest quantization")
        return best_content

    def decode_voxels(self, header: ScanHeader, content: bytes) -> tuple[NumericArray, NumericArray | None]:
        """Decode a Draco file, and put each color at the center of its quantization step."""
        try:
            cloud = DracoPy.decode(content)
        except DracoPy.FileTypeException as error:
            raise InputError("the bytes after the scan header are not a Draco file") from error
        colors = (cloud.colors + 0.5) * _COLOR_STEP if header.attribute_name else None
        return cloud.points, colors
