"""The project's digital baseline for scans: an entropy-coded octree, and RAHT for the attribute."""

from copy import copy
from typing import NamedTuple

import numpy as np

from gensec_models.base.arrays import FloatArray, IntArray, Item, NumericArray
from gensec_models.base.compiled import njit_cached
from gensec_models.baselines.scans.voxel_codec import (
    MAX_VOXELS_PER_AXIS,
    VoxelCodec,
    encode_scan_header,
    get_finest_useful_voxel_size,
    make_grid,
)
from gensec_models.clouds.point_cloud import PointCloud
from gensec_models.clouds.scan import as_scan, is_scan
from gensec_models.codecs.interface import DoesNotFit
from gensec_models.compression import raht
from gensec_models.compression.arithmetic_coder import (
    code_bypass_bits,
    count_encoded_bits,
    create_decoder,
    create_encoder,
    get_bitstream,
)
from gensec_models.compression.color_transform import compute_attribute_channels, convert_ycbcr_to_rgb
from gensec_models.compression.grid_cells import (
    NEIGHBOR_OFFSETS,
    compute_morton_codes,
    find_neighbor_indices,
    pack_cell_keys,
)
from gensec_models.compression.octree import decode_occupancy_octree, encode_occupancy_octree
from gensec_models.compression.scan_header import ScanHeader
from gensec_models.compression.scan_statistics import ScanStatistics
from gensec_models.compression.voxel_grid import VoxelBlocks, VoxelGrid, partition_into_blocks
from gensec_models.dense.model import DENSE_WEIGHTS

# The search for the voxel size at which the octree takes its part of the bytes.
_TYPICAL_BITS_PER_VOXEL = 1.25
_MAX_SEARCH_STEPS = 8
_MAX_VOXEL_TO_EXTENT_RATIO = 4
_SEARCH_EXPONENT = 0.6
"""A surface's bits fall with about the square of the voxel size, so a miss is corrected by about its square root."""
_FILL_RANGE_WITHOUT_ATTRIBUTE = (0.97, 1.0)
_FILL_RANGE_WITH_ATTRIBUTE = (0.88, 1.12)
"""The accepted ratio of the octree's bits to its target. An attribute's quantizer makes up for a miss."""
_TERMINATION_BITS = 8

# The attribute's quantization step, which is sent as an index on a logarithmic scale.
_STEP_INDEX_BITS = 8
_STEPS_PER_OCTAVE = 16
_FINEST_STEP = 0.5

_VOXEL_COUNT_TOLERANCE = 1.1
"""The header's voxel count is rounded down, so the decoder allows this many times as many."""
_SMOOTHING_WEIGHT = 0.7
"""How far a decoded voxel moves toward the centroid of the occupied voxels around it."""
_FIRST_FORWARD_INDEX = len(NEIGHBOR_OFFSETS) // 2 + 1
_FORWARD_NEIGHBOR_INDICES = _FIRST_FORWARD_INDEX + np.flatnonzero(
    np.abs(NEIGHBOR_OFFSETS[_FIRST_FORWARD_INDEX:]).sum(1) < 3
)
"""The nine neighbors that share a face or an edge and come later in order, so that each pair is visited once."""


def _get_quantization_step(step_index: int) -> float:
    return float(_FINEST_STEP * 2 ** (step_index / _STEPS_PER_OCTAVE))


@njit_cached
def _interpolate_surface(
    coordinates: NumericArray, attributes: FloatArray, neighbor_rows: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Smooth voxel centers, and add the midpoint of each pair of voxels that share a face or an edge.

    `neighbor_rows`, shape (voxel_count, 27), holds the row of the voxel at each of the OFFSETS, or -1. The results are
    points in voxel units and their attributes, both of shape (point_count, 3).
    """
    voxel_count = len(coordinates)
    max_point_count = (1 + len(_FORWARD_NEIGHBOR_INDICES)) * voxel_count
    points = np.zeros((max_point_count, 3))
    point_attributes = np.empty((max_point_count, 3))
    point_attributes[:voxel_count] = attributes
    for row in range(voxel_count):
        neighbor_weight = _SMOOTHING_WEIGHT / np.sum(neighbor_rows[row] >= 0)
        for axis in range(3):
            points[row, axis] = coordinates[row, axis]
            for offset_index in range(len(NEIGHBOR_OFFSETS)):
                is_occupied = neighbor_rows[row, offset_index] >= 0
                points[row, axis] += neighbor_weight * NEIGHBOR_OFFSETS[offset_index, axis] if is_occupied else 0.0

    point_count = voxel_count
    for row in range(voxel_count):
        for neighbor_row in neighbor_rows[row][_FORWARD_NEIGHBOR_INDICES]:
            if neighbor_row < 0:
                continue
            for axis in range(3):
                points[point_count, axis] = (points[row, axis] + points[neighbor_row, axis]) / 2
                point_attributes[point_count, axis] = (attributes[row, axis] + attributes[neighbor_row, axis]) / 2
            point_count += 1
    return points[:point_count], point_attributes[:point_count]


class _CodedOctree(NamedTuple):
    """A voxelized scan, its header, and the arithmetic coder's state after its octree."""

    grid: VoxelGrid
    header: bytes
    voxels: VoxelBlocks
    coder: IntArray


def _append_attribute(octree: _CodedOctree, channels: FloatArray) -> bytes | None:
    """Code the attribute after the octree with the finest step that fits. Return all bytes, or None if none fits."""
    coefficients = octree.voxels.compute_block_means(channels)
    merges = raht.build_merges(compute_morton_codes(octree.voxels.coordinates))
    raht.apply_transform(coefficients, merges, False)
    too_fine_index = -1
    fitting_index = 2**_STEP_INDEX_BITS
    best_content = None
    while fitting_index - too_fine_index > 1:
        step_index = (too_fine_index + fitting_index) // 2
        coder = octree.coder.copy()
        code_bypass_bits(coder, step_index, _STEP_INDEX_BITS)
        raht.code_coefficients(
            coder, raht.quantize_coefficients(coefficients, _get_quantization_step(step_index)), merges
        )
        content = get_bitstream(coder)
        if content is None:
            too_fine_index = step_index
        else:
            fitting_index = step_index
            best_content = content
    return best_content


class OctreeScanCodec(VoxelCodec):
    """G-PCC's two main tools: an octree, here with a learned probability model, and RAHT for colors or intensity.

    The voxel size and the quantization step are chosen to fill the bytes. The decoder smooths the voxels to a surface.

    Args:
        model: The dense codec's weights, by name or path, whose octree network gives the probabilities.
        attributes: Whether colors or intensity are sent.
        margin_db: See `ByteCodec`.
        fixed_snr_db: See `ByteCodec`.
    """

    name = "digital-scans"

    def __init__(
        self,
        model: str = "dense",
        attributes: bool = True,
        margin_db: float | None = None,
        fixed_snr_db: float | None = None,
    ) -> None:
        super().__init__(attributes, margin_db, fixed_snr_db)
        weights = DENSE_WEIGHTS.load(model)
        self._probability_tables = weights.model.skeleton.export_weights()
        self.sha256 = weights.sha256
        self.model_id = weights.model_id

    def describe(self) -> dict[str, str]:
        """Return a label that names the source coder and the channel code, and the hash of the weights."""
        return {"label": self.label_for("entropy-coded octree"), "model_sha256": self.sha256}

    def warm_up(self) -> None:
        """Load the Numba kernels by coding small scans."""
        # With the user's margin or fixed SNR, those scans might not fit.
        codec = copy(self)
        codec.margin_db = None
        codec.fixed_snr_db = None
        codec._code_warm_up_scans()

    def _encode_octree(self, scan: Item, statistics: ScanStatistics, voxel_size: float, max_bytes: int) -> _CodedOctree:
        """Voxelize a scan, and write its octree to a coder that holds what `max_bytes` leaves beside the header."""
        grid = make_grid(statistics, voxel_size)
        voxels = partition_into_blocks(statistics.points, grid.origin, grid.voxel_size, 1)
        depth = int(voxels.coordinates.max()).bit_length()
        header = encode_scan_header(scan, grid, depth, len(voxels.coordinates))
        coder = create_encoder(max(max_bytes - len(header), 0))
        encode_occupancy_octree(
            coder, voxels.coordinates[np.argsort(pack_cell_keys(voxels.coordinates))], depth, self._probability_tables
        )
        return _CodedOctree(grid=grid, header=header, voxels=voxels, coder=coder)

    def _search_octree(self, scan: Item, max_bytes: int, geometry_fraction: float) -> _CodedOctree:
        """Return the finest octree that takes about `geometry_fraction` of `max_bytes`."""
        statistics = ScanStatistics.from_points(PointCloud.from_array(scan).points)
        min_voxel_size = max(get_finest_useful_voxel_size(statistics), statistics.extent / MAX_VOXELS_PER_AXIS)
        max_voxel_size = _MAX_VOXEL_TO_EXTENT_RATIO * statistics.extent
        min_fill, max_fill = _FILL_RANGE_WITHOUT_ATTRIBUTE if geometry_fraction == 1 else _FILL_RANGE_WITH_ATTRIBUTE
        voxel_size = statistics.find_block_length(max(8 * max_bytes * geometry_fraction / _TYPICAL_BITS_PER_VOXEL, 1))
        best_octree: _CodedOctree | None = None
        for _ in range(_MAX_SEARCH_STEPS):
            voxel_size = float(np.clip(voxel_size, min_voxel_size, max_voxel_size))
            octree = self._encode_octree(scan, statistics, voxel_size, max_bytes)
            target_bits = max(8 * (max_bytes - len(octree.header)) * geometry_fraction, 1)
            fill = (count_encoded_bits(octree.coder) + _TERMINATION_BITS) / target_bits
            if fill <= max_fill:
                if best_octree is None or voxel_size < best_octree.grid.voxel_size:
                    best_octree = octree
                if fill >= min_fill or voxel_size == min_voxel_size:
                    break
            voxel_size *= (2 * fill / (min_fill + max_fill)) ** _SEARCH_EXPONENT
        if best_octree is None:
            raise DoesNotFit("the coarsest octree needs more bytes")
        return best_octree

    def compress(self, item: Item, most_bytes: int) -> bytes:
        """Return the scan header, the octree and any attribute, in at most `most_bytes` bytes."""
        scan = item if is_scan(item) else as_scan(item)
        octree = self._search_octree(scan, most_bytes, geometry_fraction=1 - self.get_attribute_fraction(scan))
        channels = compute_attribute_channels(scan)
        content = get_bitstream(octree.coder) if channels is None else _append_attribute(octree, channels)
        if content is None:
            raise DoesNotFit("the scan's octree and attribute need more bytes")
        return octree.header + content

    def decode_voxels(self, header: ScanHeader, content: bytes) -> tuple[NumericArray, NumericArray | None]:
        """Decode the octree and the attribute, and smooth the voxels unless the source was voxelized on this grid."""
        coder = create_decoder(content)
        max_voxel_count = int(_VOXEL_COUNT_TOLERANCE * header.point_count) + 1
        voxel_coordinates = decode_occupancy_octree(
            coder, header.octree_depth, self._probability_tables, max_voxel_count
        )
        codes = compute_morton_codes(voxel_coordinates)
        morton_order = np.argsort(codes)
        voxel_coordinates = voxel_coordinates[morton_order]

        channels: FloatArray = np.zeros(voxel_coordinates.shape)
        if header.attribute_name:
            step = _get_quantization_step(code_bypass_bits(coder, 0, _STEP_INDEX_BITS))
            quantized_coefficients = np.zeros(voxel_coordinates.shape, np.int64)
            merges = raht.build_merges(codes[morton_order])
            raht.code_coefficients(coder, quantized_coefficients, merges)
            channels = step * quantized_coefficients
            raht.apply_transform(channels, merges, True)

        coordinates: NumericArray = voxel_coordinates
        if not header.grid.is_voxelized:
            neighbors = find_neighbor_indices(voxel_coordinates, voxel_coordinates)
            coordinates, channels = _interpolate_surface(voxel_coordinates, channels, neighbors)
        return coordinates, convert_ycbcr_to_rgb(channels) if header.attribute_name else None
