"""Decodes the received slices of a scan to points and their attribute, in the coordinates of the source."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from gensec_models.base.arrays import FloatArray, IntArray, Item
from gensec_models.codecs.hybrid import Budget, ReceivedSlice
from gensec_models.compression.arithmetic_coder import create_decoder
from gensec_models.compression.octree import OctreeWeights, decode_occupancy_octree
from gensec_models.compression.scan_header import ScanHeader
from gensec_models.dense.attributes.attribute_coding import AttributeReconstructor, decode_attribute_parameters
from gensec_models.dense.attributes.rate_model import RateDistortionCosts
from gensec_models.dense.geometry.occupancy import DEFAULT_OVERSAMPLING, select_occupied_voxels
from gensec_models.dense.geometry.surface_diffusion import OccupancyCondition
from gensec_models.dense.geometry.symbol_allocation import MIN_SLICE_SYMBOLS_PER_BLOCK, SymbolAllocation
from gensec_models.dense.inference import DenseNetworks
from gensec_models.nn.samplers import Sampling

_MAX_POINTS_PER_SOURCE_POINT = 1.5
"""Limits the size of the output, unless the caller requests a point count."""
_LOW_LATENCY_OVERSAMPLING = 1.05
"""Replaces DEFAULT_OVERSAMPLING in low-latency mode, so that there are fewer points to denoise."""


class _ParsedSlice(NamedTuple):
    """A slice's decoded attribute, and its arguments for `DenseNetworks.decode_geometry`."""

    block_coordinates: IntArray
    weighted_symbols: FloatArray
    snr: FloatArray
    encoder_snr_db: FloatArray
    attribute: AttributeReconstructor | None


class _VoxelChunk(NamedTuple):
    """The voxels that were selected in consecutive blocks of one slice. `block_indices` counts from `first_block`."""

    parsed_slice: _ParsedSlice
    first_block: int
    probabilities: FloatArray
    block_indices: IntArray
    voxel_coordinates: IntArray


def _parse_slice(
    received: ReceivedSlice,
    slice_size: int,
    header: ScanHeader,
    attribute_costs: RateDistortionCosts,
    octree_weights: OctreeWeights,
) -> _ParsedSlice:
    """Decode a slice's octree and attribute, and assign its remaining symbols to the blocks."""
    decoder = create_decoder(received.protected)
    weighted_symbols = np.nan_to_num(received.analog.weighted)
    snr = received.analog.snr
    max_block_count = slice_size // MIN_SLICE_SYMBOLS_PER_BLOCK
    block_coordinates = decode_occupancy_octree(decoder, header.octree_depth, octree_weights, max_block_count)

    attribute = None
    geometry_start = 0
    if header.attribute_name is not None:
        parameters = decode_attribute_parameters(
            decoder, block_coordinates, header.grid.block_size, attribute_costs, max_symbol_count=len(snr)
        )
        geometry_start = parameters.symbol_count
        attribute = parameters.decode_symbols(weighted_symbols[:geometry_start], snr[:geometry_start])

    allocation = SymbolAllocation(block_count=len(block_coordinates), symbol_count=len(snr) - geometry_start)
    return _ParsedSlice(
        block_coordinates=block_coordinates,
        weighted_symbols=allocation.combine_repetitions(weighted_symbols[geometry_start:]),
        snr=allocation.combine_repetitions(snr[geometry_start:]),
        encoder_snr_db=allocation.compute_effective_snr_db(header.snr_db),
        attribute=attribute,
    )


class _PointAllocator:
    """Divides an exact number of points evenly among voxels, which it is given one chunk at a time.

    If there are fewer points than voxels, but enough for all blocks, the first voxel of each block gets one point.
    """

    def __init__(self, point_count: int, voxel_count: int, block_count: int) -> None:
        self.points_per_voxel = point_count / voxel_count
        self._reserves_first_voxels = block_count <= point_count < voxel_count
        reserved_count = block_count if self._reserves_first_voxels else 0
        self._unreserved_point_count = point_count - reserved_count
        self._unreserved_voxel_count = voxel_count - reserved_count
        self._processed_voxel_count = 0

    def allocate_points(self, block_indices: IntArray) -> IntArray:
        """Return the number of points for each voxel of the next chunk, given the voxels' ascending block indices."""
        if self._reserves_first_voxels:
            is_reserved = np.diff(block_indices, prepend=-1) > 0
        else:
            is_reserved = np.zeros(len(block_indices), bool)
        cumulative_voxels = self._processed_voxel_count + np.r_[0, np.cumsum(~is_reserved)]
        self._processed_voxel_count = cumulative_voxels[-1]
        cumulative_points = cumulative_voxels * self._unreserved_point_count // self._unreserved_voxel_count
        point_counts: IntArray = is_reserved + np.diff(cumulative_points)
        return point_counts


class _ScanReconstructor:
    """Runs the geometry decoder on parsed slices, and turns its output into points, one chunk of blocks at a time.

    The occupancy probabilities of a whole scan are never stored, so each pass over the chunks computes them again.
    """

    def __init__(
        self,
        networks: DenseNetworks,
        parsed_slices: list[_ParsedSlice],
        header: ScanHeader,
        sampling: Sampling,
        oversampling: float,
    ) -> None:
        self._networks = networks
        self._parsed_slices = parsed_slices
        self._header = header
        self._sampling = sampling
        self._oversampling = oversampling
        features = networks.decode_geometry(
            block_coordinates=np.concatenate([parsed.block_coordinates for parsed in parsed_slices]),
            block_size=header.grid.block_size,
            weighted_symbols=np.concatenate([parsed.weighted_symbols for parsed in parsed_slices]),
            snr=np.concatenate([parsed.snr for parsed in parsed_slices]),
            encoder_snr_db=np.concatenate([parsed.encoder_snr_db for parsed in parsed_slices]),
        )
        self._block_count = len(features)
        self._features_by_slice = torch.split(features, [len(parsed.block_coordinates) for parsed in parsed_slices])

    def reconstruct_with_point_count(self, point_count: int) -> Item:
        """Return a scan of exactly `point_count` points."""
        voxel_count = sum(len(chunk.block_indices) for chunk in self._iterate_chunks())
        return self._reconstruct_resampled(point_count, voxel_count)

    def reconstruct_one_point_per_voxel(self) -> Item:
        """Return a scan with one point for each selected voxel, or fewer if the source had far fewer points."""
        max_voxel_count = self._block_count * self._header.grid.block_size**3
        max_point_count = min(int(_MAX_POINTS_PER_SOURCE_POINT * self._header.point_count), max_voxel_count)
        scan, voxel_count = self._reconstruct(max_point_count, allocator=None)
        if voxel_count <= max_point_count:
            return scan
        return self._reconstruct_resampled(max_point_count, voxel_count)

    def _reconstruct_resampled(self, point_count: int, voxel_count: int) -> Item:
        """Return a scan of `point_count` points, given the total number of selected voxels."""
        scan, _ = self._reconstruct(point_count, _PointAllocator(point_count, voxel_count, self._block_count))
        return scan

    def _reconstruct(self, capacity: int, allocator: _PointAllocator | None) -> tuple[Item, int]:
        """Return the scan and its number of points. If that number exceeds `capacity`, the scan is incomplete."""
        scan: Item | None = None
        point_count = 0
        for chunk in self._iterate_chunks():
            points_per_voxel = 1.0
            if allocator is not None:
                repeat_counts = allocator.allocate_points(chunk.block_indices)
                chunk = chunk._replace(
                    block_indices=chunk.block_indices.repeat(repeat_counts),
                    voxel_coordinates=chunk.voxel_coordinates.repeat(repeat_counts, 0),
                )
                points_per_voxel = allocator.points_per_voxel
            start = point_count
            point_count += len(chunk.block_indices)
            if point_count > capacity:
                continue
            chunk_scan = self._reconstruct_chunk(chunk, points_per_voxel)
            if scan is None:
                scan = np.empty(capacity, chunk_scan.dtype)
            # Copying bytes is faster than assigning a structured array field by field.
            scan[start:point_count].view(np.uint8)[:] = chunk_scan.view(np.uint8)
        if scan is None:
            return np.zeros(0), point_count
        return scan[:point_count], point_count

    def _iterate_chunks(self) -> Iterator[_VoxelChunk]:
        """Compute the occupancy probabilities of each chunk of blocks, and select its voxels."""
        block_size = self._header.grid.block_size
        for parsed_slice, features in zip(self._parsed_slices, self._features_by_slice, strict=True):
            for block_range in self._networks.iterate_block_chunks(len(features), block_size):
                probabilities = self._networks.compute_occupancy_probabilities(features[block_range], block_size)
                block_indices, voxel_coordinates = select_occupied_voxels(probabilities, self._oversampling)
                yield _VoxelChunk(
                    parsed_slice=parsed_slice,
                    first_block=block_range.start,
                    probabilities=probabilities,
                    block_indices=block_indices,
                    voxel_coordinates=voxel_coordinates,
                )

    def _reconstruct_chunk(self, chunk: _VoxelChunk, points_per_voxel: float) -> Item:
        """Return a scan with one denoised point, and its attribute, for each voxel that `chunk` lists."""
        grid = self._header.grid
        condition = OccupancyCondition(
            probabilities=chunk.probabilities,
            block_indices=chunk.block_indices,
            points_per_voxel=points_per_voxel,
            is_voxelized=grid.is_voxelized,
        )
        points_in_blocks = self._networks.denoise_points(chunk.voxel_coordinates, condition, self._sampling)
        slice_block_indices = chunk.first_block + chunk.block_indices
        block_origins = (grid.block_size * chunk.parsed_slice.block_coordinates).take(slice_block_indices, 0)
        attribute = chunk.parsed_slice.attribute
        colors = None if attribute is None else attribute.sample_colors(slice_block_indices, points_in_blocks)
        return self._header.build_scan(block_origins + points_in_blocks.astype(float), colors)


def decode_scan(
    networks: DenseNetworks,
    slices: Sequence[ReceivedSlice | None],
    header: ScanHeader,
    budget: Budget,
    sampling: Sampling,
    point_count: int | None,
    low_latency: bool = False,
) -> Item:
    """Decode the output of a ScanEncoder after the channel.

    Args:
        networks: The dense codec's networks, with the same weights as at the encoder.
        slices: One entry for each of `budget.slices`. A lost slice is None, and its region is missing from the result.
        header: The encoder's header.
        budget: The number of received symbols, and the encoder's modulation and coding scheme.
        sampling: The settings of the diffusion sampler.
        point_count: The exact number of points to return. With None, there is one for each selected voxel, up to 1.5
            times as many as in the source.
        low_latency: Whether to save time by selecting fewer voxels.

    Returns:
        The scan's structured array.

    Raises:
        ValueError: If the FEC-coded bytes of a slice are not a valid bitstream.
    """
    attribute_costs = RateDistortionCosts.from_channel(header.snr_db, budget.bits_per_real)
    parsed_slices = [
        _parse_slice(received, slice_size, header, attribute_costs, networks.octree_weights)
        for received, slice_size in zip(slices, budget.slices, strict=True)
        if received is not None
    ]
    oversampling = _LOW_LATENCY_OVERSAMPLING if low_latency else DEFAULT_OVERSAMPLING
    reconstructor = _ScanReconstructor(networks, parsed_slices, header, sampling, oversampling)
    if point_count:
        return reconstructor.reconstruct_with_point_count(point_count)
    return reconstructor.reconstruct_one_point_per_voxel()
