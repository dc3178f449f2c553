"""Encodes a scan as slices that can be decoded independently.

A slice covers a compact region of blocks. Its FEC-coded bytes are one arithmetic code of the region's octree, followed
by the attribute's parameters. Its analog symbols are those of the attribute, followed by those of the geometry.
"""

from math import log
from typing import NamedTuple

import numpy as np

from gensec_models.base.arrays import FloatArray, IntArray, Item
from gensec_models.clouds.point_cloud import PointCloud
from gensec_models.codecs.hybrid import Budget, Slice
from gensec_models.codecs.interface import DoesNotFit
from gensec_models.compression.arithmetic_coder import create_encoder, get_bitstream
from gensec_models.compression.color_transform import compute_attribute_channels, compute_intensity_range
from gensec_models.compression.grid_cells import pack_cell_keys
from gensec_models.compression.octree import encode_occupancy_octree
from gensec_models.compression.scan_header import ScanHeader
from gensec_models.compression.scan_statistics import ScanStatistics
from gensec_models.compression.voxel_grid import VoxelBlocks, VoxelGrid, partition_into_blocks
from gensec_models.dense import rate_control
from gensec_models.dense.attributes.mode_decision import encode_attribute
from gensec_models.dense.attributes.rate_model import RateDistortionCosts, estimate_block_complexities
from gensec_models.dense.geometry.symbol_allocation import MIN_SLICE_SYMBOLS_PER_BLOCK, SymbolAllocation
from gensec_models.dense.inference import DenseNetworks

_MAX_GRID_ATTEMPTS = 10
_MAX_GRID_REFINEMENTS = 2
"""How many of the first attempts may be spent on correcting the number of blocks."""
_LOG_BLOCK_COUNT_TOLERANCE = 0.2
"""A grid is accepted if the natural logarithm of its block count is this close to that of the target."""
_BLOCK_LENGTH_GROWTH = 1.3
"""If the blocks do not fit the slices, the next attempt uses blocks that are longer by this factor."""
_ATTRIBUTE_BUDGET_SCALES = (1, 0.5)
"""A slice that does not fit is encoded again with half of the attribute's symbols."""


class _VoxelizedScan(NamedTuple):
    """The scan on one candidate grid, with each block's estimated symbols for the octree and for the attribute."""

    grid: VoxelGrid
    octree_depth: int
    blocks: VoxelBlocks
    octree_symbols: FloatArray
    attribute_symbols: FloatArray


class _PartialSlice(NamedTuple):
    """An encoded slice that still lacks its geometry symbols. `block_indices` is in the order of transmission."""

    block_indices: IntArray
    bitstream: bytes
    attribute_symbols: FloatArray
    geometry_allocation: SymbolAllocation


class ScanEncoder:
    """Encodes one scan within a symbol budget.

    Args:
        networks: The dense codec's networks.
        scan: A scan's structured array.
        snr_db: The SNR to encode for, a multiple of 0.5 dB.
        budget: The maximum number of real symbols, and the cost of FEC-coded bytes.
        attribute_fraction: The maximum fraction of the budget that color or intensity may take.
        low_latency: Whether to save time by trying only one patch size for the attribute.
    """

    def __init__(
        self,
        networks: DenseNetworks,
        scan: Item,
        snr_db: float,
        budget: Budget,
        attribute_fraction: float,
        low_latency: bool = False,
    ) -> None:
        self._cloud = PointCloud.from_array(scan)
        self._attribute_channels = compute_attribute_channels(scan)
        self._intensity_range = compute_intensity_range(scan)
        self._statistics = ScanStatistics.from_points(self._cloud.points)
        self._networks = networks
        self._snr_db = snr_db
        self._budget = budget
        self._attribute_fraction = attribute_fraction
        self._low_latency = low_latency
        self._attribute_costs = RateDistortionCosts.from_channel(snr_db, budget.bits_per_real)
        slice_sizes = rate_control.get_slice_sizes(budget, budget.rate)
        self._usable_symbol_count = rate_control.count_usable_symbols(budget, slice_sizes)

    def encode(self) -> tuple[list[Slice], bytes]:
        """Encode the scan, and return its slices and its serialized ScanHeader.

        Raises:
            DoesNotFit: If the budget is too small for any grid.
        """
        voxelized, partial_slices = self._search_grid()
        header = ScanHeader(
            grid=voxelized.grid,
            octree_depth=voxelized.octree_depth,
            snr_db=self._snr_db,
            point_count=len(self._cloud),
            attribute_name=self._cloud.attribute_name,
            intensity_range=self._intensity_range,
        )
        return self._add_geometry_symbols(voxelized.blocks, partial_slices), header.to_bytes()

    def _search_grid(self) -> tuple[_VoxelizedScan, list[_PartialSlice]]:
        """Find a grid whose blocks fill the budget, and encode the octree and the attribute on it.

        The first grid assumes a typical octree and attribute. It is corrected if those of this scan are far from that.
        """
        if self._usable_symbol_count <= 0:
            raise self._create_budget_error()
        target_block_count = rate_control.estimate_initial_block_count(
            self._budget, self._usable_symbol_count, self._attribute_fraction
        )
        block_length = self._statistics.find_block_length(max(target_block_count, 1))
        has_overflowed = False
        for attempt in range(_MAX_GRID_ATTEMPTS):
            voxelized = self._voxelize(self._statistics.choose_grid(block_length))
            block_count = len(voxelized.blocks.coordinates)
            attribute_symbol_count = voxelized.attribute_symbols.sum()
            target_block_symbols = rate_control.compute_target_block_symbols(voxelized.octree_symbols.mean())
            target_block_count = (self._usable_symbol_count - attribute_symbol_count) / target_block_symbols

            can_refine = attempt < _MAX_GRID_REFINEMENTS and not has_overflowed
            if can_refine and abs(log(block_count / target_block_count)) > _LOG_BLOCK_COUNT_TOLERANCE:
                refined_length = self._statistics.find_block_length(max(target_block_count, 1))
                if self._statistics.choose_grid(refined_length) != voxelized.grid:
                    block_length = refined_length
                    continue

            rate = rate_control.limit_rate(self._budget, block_count, target_block_symbols, attribute_symbol_count)
            partial_slices = self._encode_partial_slices(voxelized, rate)
            if partial_slices is not None:
                return voxelized, partial_slices
            block_length *= _BLOCK_LENGTH_GROWTH
            has_overflowed = True
        raise self._create_budget_error()

    def _create_budget_error(self) -> DoesNotFit:
        """Return the error for a budget that holds no scan."""
        return DoesNotFit(
            f"rate={self._budget.rate} is too small for a scan at snr_db={self._snr_db:g}; raise --rate or --snr"
        )

    def _voxelize(self, grid: VoxelGrid) -> _VoxelizedScan:
        """Partition the scan into the blocks of `grid`, and estimate each block's symbols."""
        blocks = partition_into_blocks(self._cloud.points, grid.origin, grid.voxel_size, grid.block_size)
        octree_depth = int(blocks.coordinates.max()).bit_length()
        bit_counter = create_encoder(max_bytes=0)
        octree_bits = encode_occupancy_octree(
            bit_counter, blocks.coordinates, octree_depth, self._networks.octree_weights
        )
        attribute_symbols: FloatArray = np.zeros(len(blocks.coordinates))
        if self._attribute_channels is not None:
            attribute_symbols = rate_control.allocate_attribute_symbols(
                estimate_block_complexities(blocks.point_offsets, blocks.point_indices, self._attribute_channels),
                max_symbol_count=self._attribute_fraction * self._usable_symbol_count,
                repetition_count=self._attribute_costs.repetition_count,
            )
        return _VoxelizedScan(
            grid=grid,
            octree_depth=octree_depth,
            blocks=blocks,
            octree_symbols=octree_bits / self._budget.bits_per_real,
            attribute_symbols=attribute_symbols,
        )

    def _encode_partial_slices(self, voxelized: _VoxelizedScan, rate: int) -> list[_PartialSlice] | None:
        """Encode the octree and the attribute of every slice, or return None if a slice is empty or does not fit."""
        slice_sizes = rate_control.get_slice_sizes(self._budget, rate)
        reserved_symbols = voxelized.octree_symbols + voxelized.attribute_symbols
        block_ranges = rate_control.divide_blocks_among_slices(self._budget, slice_sizes, reserved_symbols)
        partial_slices = []
        for block_range, slice_size in zip(block_ranges, slice_sizes, strict=True):
            if block_range.stop <= block_range.start:
                return None
            for attribute_scale in _ATTRIBUTE_BUDGET_SCALES:
                partial_slice = self._encode_partial_slice(voxelized, block_range, slice_size, attribute_scale)
                if partial_slice is not None:
                    break
            if partial_slice is None:
                return None
            partial_slices.append(partial_slice)
        return partial_slices

    def _encode_partial_slice(
        self, voxelized: _VoxelizedScan, block_range: slice, slice_size: int, attribute_scale: float
    ) -> _PartialSlice | None:
        """Encode the octree and the attribute of one slice, or return None if too few symbols remain for geometry."""
        # The decoder gets the blocks from the octree in lexicographic order.
        block_indices = block_range.start + np.argsort(pack_cell_keys(voxelized.blocks.coordinates[block_range]))
        block_count = len(block_indices)
        encoder = create_encoder(max_bytes=max(self._budget.room(slice_size), 0))
        encode_occupancy_octree(
            encoder, voxelized.blocks.coordinates[block_indices], voxelized.octree_depth, self._networks.octree_weights
        )
        attribute_symbols: FloatArray = np.zeros(0)
        if self._attribute_channels is not None:
            attribute_symbols = encode_attribute(
                encoder,
                voxelized.blocks.select_blocks(block_indices),
                self._attribute_channels,
                self._attribute_costs,
                symbol_budget=attribute_scale * voxelized.attribute_symbols[block_range].sum(),
                low_latency=self._low_latency,
            )
        bitstream = get_bitstream(encoder)
        if bitstream is None or MIN_SLICE_SYMBOLS_PER_BLOCK * block_count > slice_size:
            return None
        geometry_symbol_count = slice_size - self._budget.cost(len(bitstream)) - len(attribute_symbols)
        if geometry_symbol_count < block_count:
            return None
        return _PartialSlice(
            block_indices=block_indices,
            bitstream=bitstream,
            attribute_symbols=attribute_symbols,
            geometry_allocation=SymbolAllocation(block_count=block_count, symbol_count=geometry_symbol_count),
        )

    def _add_geometry_symbols(self, blocks: VoxelBlocks, partial_slices: list[_PartialSlice]) -> list[Slice]:
        """Run the geometry encoder once on the blocks of all slices, and append its symbols to each slice."""
        allocations = [partial_slice.geometry_allocation for partial_slice in partial_slices]
        block_counts = [allocation.block_count for allocation in allocations]
        block_symbols = self._networks.encode_geometry(
            blocks,
            transmission_order=np.concatenate([partial_slice.block_indices for partial_slice in partial_slices]),
            symbol_counts=np.concatenate([allocation.block_symbol_counts for allocation in allocations]),
            snr_db=np.concatenate([allocation.compute_effective_snr_db(self._snr_db) for allocation in allocations]),
            slice_indices=np.repeat(np.arange(len(partial_slices)), block_counts),
        )
        symbols_by_slice = np.split(block_symbols, np.cumsum(block_counts)[:-1])
        slices = []
        for partial_slice, slice_block_symbols in zip(partial_slices, symbols_by_slice, strict=True):
            geometry_symbols = partial_slice.geometry_allocation.pack_symbols(slice_block_symbols)
            symbols = np.concatenate([partial_slice.attribute_symbols, geometry_symbols])
            slices.append(Slice(protected=partial_slice.bitstream, symbols=symbols))
        return slices
