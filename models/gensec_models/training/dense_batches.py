"""Draws the dense codec's training batches from voxelized pieces of surface.

A block is a cube of voxels. A crop is a group of nearby blocks, which is trained as one frame with one SNR.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gensec_models.base.arrays import FloatArray, IntArray
from gensec_models.compression.grid_cells import find_neighbor_indices, find_unique_cells
from gensec_models.compression.octree import build_octree, compute_octree_contexts
from gensec_models.compression.voxel_grid import VoxelBlocks, partition_into_blocks
from gensec_models.dense.geometry.occupancy import create_occupancy_grids
from gensec_models.dense.geometry.symbol_allocation import MAX_BLOCK_SYMBOLS

# An octree is built from at most about this many voxels of a piece, and contributes the nodes above so many blocks.
_MAX_OCTREE_VOXEL_COUNT = 25_000
_MAX_OCTREE_BLOCK_COUNT = 1500
# Random scale of an octree's block size, and random distance of its blocks from the root's corner.
_OCTREE_BLOCK_SCALE_RANGE = (0.7, 1)
_OCTREE_OFFSET_RANGE_BLOCKS = (2, 10)

# Blocks per crop in the `geometry` stage and in the `diffusion` stage.
_MAX_GEOMETRY_CROP_BLOCK_COUNT = 128
_MAX_DIFFUSION_CROP_BLOCK_COUNT = 64
# A crop is selected from the blocks within this distance of its center, along each axis.
_CROP_RADIUS_BLOCKS = 8
# The crops of a batch are placed this far apart, so that a nearest-neighbor search stays within a crop.
_CROP_SPACING_BLOCKS = 32.0

# The diffusion's target points lie at voxel centers, anywhere in their voxels, or several in one coarser voxel.
_TARGET_KIND_PROBABILITIES = (0.4, 0.2, 0.4)
_COARSE_VOXEL_SIZE_RANGE = (1.4, 3)

# SNRs near the typical 10 dB are drawn more often than the rest of the range.
_TYPICAL_SNR_PROBABILITY = 0.3
_TYPICAL_SNR_RANGE_DB = (7, 13)
_FULL_SNR_RANGE_DB = (-5, 20)
# The typical number of symbols per block is 3.5 at 10 dB, and doubles for every 6 dB less.
_REFERENCE_SYMBOL_COUNT = 3.5
_REFERENCE_SNR_DB = 10
_SYMBOL_DOUBLING_DB = 6
_MIN_TYPICAL_SYMBOL_COUNT = 2.5
_SYMBOL_COUNT_LOG_STD = 0.4
# The other crops get a log-uniform number of symbols per block, from exp(-0.5) up to the maximum.
_TYPICAL_SYMBOL_COUNT_PROBABILITY = 0.9
_MIN_LOG_SYMBOL_COUNT = -0.5
# Stale feedback misses the true SNR by a Gaussian error.
_STALE_FEEDBACK_PROBABILITY = 0.5
_FEEDBACK_ERROR_STD_DB = 3
# Per-symbol fading is Nakagami-m, where m = 1 is Rayleigh fading and a very large m is no fading.
_FADING_PROBABILITY = 0.2
_NAKAGAMI_M_RANGE = (1, 6)
_NO_FADING_NAKAGAMI_M = 1e6


class OctreeBatch(NamedTuple):
    """Nodes of block occupancy octrees, as floats.

    Attributes:
        contexts: The entropy model's input for each node, shape (nodes, 146).
        child_occupancy: 1 for each child that exists, shape (nodes, 8).
    """

    contexts: Tensor
    child_occupancy: Tensor


class BlockBatch(NamedTuple):
    """The blocks of one or more crops, and the link that each is sent over.

    Attributes:
        occupancy: 1 for each occupied voxel, shape (blocks, block_size, block_size, block_size).
        neighbor_indices: Index of the block at each of the 27 adjacent positions, or -1. Shape (blocks, 27).
        neighbor_exists: Whether the piece has a block at that position, even outside the crop. Shape (blocks, 27).
        symbol_counts: Real symbols that each block sends, shape (blocks,).
        feedback_snr_db: The SNR that the encoder is given, shape (blocks,).
        power_gains: Each symbol's true SNR over the feedback SNR, shape (blocks, MAX_BLOCK_SYMBOLS).
        crop_ids: Identifies each block's crop by the index of that crop's first block. Shape (blocks,).
    """

    occupancy: Tensor
    neighbor_indices: Tensor
    neighbor_exists: Tensor
    symbol_counts: Tensor
    feedback_snr_db: Tensor
    power_gains: Tensor
    crop_ids: Tensor


class DiffusionTargets(NamedTuple):
    """The true points of a `BlockBatch`, in voxels, in a coordinate system that keeps its crops apart.

    Attributes:
        block_corners: Origin of each block, shape (blocks, 3).
        points: Shape (points, 3).
        block_indices: The block that contains each point, shape (points,).
    """

    block_corners: Tensor
    points: Tensor
    block_indices: Tensor


@dataclass(frozen=True)
class _Crop:
    """A crop's `blocks`, and the block coordinates and points of the surrounding surface that it was selected from."""

    blocks: VoxelBlocks
    surrounding_block_coordinates: IntArray
    surrounding_points: FloatArray


def _apply_random_symmetry(voxels: IntArray, rng: np.random.Generator) -> IntArray:
    """Apply one of the cube's 48 symmetries."""
    transformed: IntArray = voxels[:, rng.permutation(3)] * rng.choice([-1, 1], 3).astype(voxels.dtype)
    return transformed


def _draw_block_coordinates(piece: IntArray, block_sizes: Sequence[int], rng: np.random.Generator) -> IntArray:
    """Return the coordinates of a piece's occupied blocks, for a random block size, orientation and grid offset."""
    stride = len(piece) // _MAX_OCTREE_VOXEL_COUNT + 1
    voxels = _apply_random_symmetry(piece[::stride], rng)
    block_size = rng.choice(block_sizes) * rng.uniform(*_OCTREE_BLOCK_SCALE_RANGE)
    grid_offset = rng.uniform(*_OCTREE_OFFSET_RANGE_BLOCKS, 3)
    return find_unique_cells(((voxels - voxels.min(axis=0)) / block_size + grid_offset).astype(np.int64))


def draw_octree_batch(
    pieces: Sequence[IntArray], block_sizes: Sequence[int], block_count: int, rng: np.random.Generator
) -> OctreeBatch:
    """Draw the octree nodes above about `block_count` blocks of random pieces, for the `skeleton` stage."""
    contexts = []
    child_occupancy = []
    remaining_block_count = block_count
    while remaining_block_count > 0:
        coordinates = _draw_block_coordinates(pieces[rng.integers(len(pieces))], block_sizes, rng)
        depth = int(coordinates.max()).bit_length()
        for height, level in enumerate(build_octree(coordinates, depth)):
            is_selected = rng.random(len(level.nodes)) < _MAX_OCTREE_BLOCK_COUNT / len(coordinates)
            contexts.append(compute_octree_contexts(level.nodes, level.children, height)[is_selected])
            child_occupancy.append(level.children[is_selected])
        remaining_block_count -= min(len(coordinates), _MAX_OCTREE_BLOCK_COUNT)
    return OctreeBatch(
        contexts=torch.from_numpy(np.concatenate(contexts)).float(),
        child_occupancy=torch.from_numpy(np.concatenate(child_occupancy)).float(),
    )


def _draw_crop(
    piece: IntArray, block_size: int, voxel_size: float, max_block_count: int, rng: np.random.Generator
) -> _Crop:
    """Select the blocks nearest to a random voxel, on a randomly oriented and shifted grid.

    `voxel_size` is the size of the crop's voxels, in voxels of the piece.
    """
    radius = _CROP_RADIUS_BLOCKS * block_size * voxel_size
    offsets = piece - piece[rng.integers(len(piece))]
    is_near = (np.abs(offsets[:, 0]) < radius) & (np.abs(offsets[:, 1]) < radius) & (np.abs(offsets[:, 2]) < radius)
    offsets = _apply_random_symmetry(offsets[is_near], rng)
    grid_shift = rng.integers(int(block_size * voxel_size), size=3)
    points = (offsets + radius + grid_shift) / voxel_size
    surrounding_blocks = partition_into_blocks(points, np.zeros(3), 1.0, block_size)
    squared_distances = ((surrounding_blocks.coordinates - _CROP_RADIUS_BLOCKS) ** 2).sum(axis=1)
    return _Crop(
        blocks=surrounding_blocks.select_blocks(np.argsort(squared_distances)[:max_block_count]),
        surrounding_block_coordinates=surrounding_blocks.coordinates,
        surrounding_points=points,
    )


def _draw_symbol_counts(block_count: int, snr_db: float, rng: np.random.Generator) -> IntArray:
    """Draw a mean number of symbols per block, and round it at random for each block.

    At a lower SNR a block's entry in the octree costs more symbols, so the codec gives its geometry more too.
    """
    typical_count = _REFERENCE_SYMBOL_COUNT * 2 ** ((_REFERENCE_SNR_DB - snr_db) / _SYMBOL_DOUBLING_DB)
    mean_count = max(typical_count, _MIN_TYPICAL_SYMBOL_COUNT) * rng.lognormal(0, _SYMBOL_COUNT_LOG_STD)
    if rng.random() >= _TYPICAL_SYMBOL_COUNT_PROBABILITY:
        mean_count = np.exp(rng.uniform(_MIN_LOG_SYMBOL_COUNT, np.log(MAX_BLOCK_SYMBOLS)))
    symbol_counts: IntArray = (mean_count + rng.random(block_count)).astype(np.int64).clip(0, MAX_BLOCK_SYMBOLS)
    return symbol_counts


def _draw_power_gains(block_count: int, rng: np.random.Generator) -> FloatArray:
    """Draw each symbol's true SNR over the feedback SNR, from one feedback error and per-symbol fading."""
    feedback_error_db = 0.0
    if rng.random() < _STALE_FEEDBACK_PROBABILITY:
        feedback_error_db = rng.normal(0, _FEEDBACK_ERROR_STD_DB)
    nakagami_m = _NO_FADING_NAKAGAMI_M
    if rng.random() < _FADING_PROBABILITY:
        nakagami_m = rng.uniform(*_NAKAGAMI_M_RANGE)
    fading_gains = rng.gamma(nakagami_m, 1 / nakagami_m, (block_count, MAX_BLOCK_SYMBOLS))
    power_gains: FloatArray = (10 ** (feedback_error_db / 10) * fading_gains).astype(np.float32)
    return power_gains


def _make_block_batch(crop: _Crop, first_block_index: int, rng: np.random.Generator) -> BlockBatch:
    """Draw a link for one crop, whose blocks start at `first_block_index` in the whole batch."""
    blocks = crop.blocks
    block_count = len(blocks.coordinates)
    snr_range_db = _TYPICAL_SNR_RANGE_DB if rng.random() < _TYPICAL_SNR_PROBABILITY else _FULL_SNR_RANGE_DB
    snr_db = rng.uniform(*snr_range_db)
    symbol_counts = _draw_symbol_counts(block_count, snr_db, rng)
    power_gains = _draw_power_gains(block_count, rng)
    neighbor_indices = find_neighbor_indices(blocks.coordinates, blocks.coordinates).astype(np.int64)
    neighbor_indices[neighbor_indices >= 0] += first_block_index
    return BlockBatch(
        occupancy=torch.from_numpy(
            create_occupancy_grids(blocks.point_offsets, blocks.voxel_coordinates, blocks.block_size)
        ),
        neighbor_indices=torch.from_numpy(neighbor_indices),
        neighbor_exists=torch.from_numpy(
            find_neighbor_indices(blocks.coordinates, crop.surrounding_block_coordinates) >= 0
        ),
        symbol_counts=torch.from_numpy(symbol_counts),
        feedback_snr_db=torch.full((block_count,), snr_db, dtype=torch.float32),
        power_gains=torch.from_numpy(power_gains),
        crop_ids=torch.full((block_count,), first_block_index),
    )


def _make_diffusion_targets(
    crop: _Crop, crop_index: int, first_block_index: int, max_jitter_voxels: float, rng: np.random.Generator
) -> DiffusionTargets:
    """Return one crop's true points, each moved uniformly by up to `max_jitter_voxels` along each axis."""
    blocks = crop.blocks
    crop_origin = np.array([_CROP_SPACING_BLOCKS * blocks.block_size * crop_index, 0, 0])
    jitter = rng.uniform(-max_jitter_voxels, max_jitter_voxels, (len(blocks.point_indices), 3))
    return DiffusionTargets(
        block_corners=torch.from_numpy(blocks.block_size * blocks.coordinates + crop_origin),
        points=torch.from_numpy(crop.surrounding_points[blocks.point_indices] + jitter + crop_origin),
        block_indices=torch.from_numpy(first_block_index + blocks.get_block_indices()),
    )


def _draw_target_kind(rng: np.random.Generator) -> tuple[float, float]:
    """Draw the voxel size and the maximum jitter that give one of the three kinds of target points."""
    coarse_voxel_size = rng.uniform(*_COARSE_VOXEL_SIZE_RANGE)
    at_voxel_centers = (1, 0)
    anywhere_in_voxels = (1, 0.5)
    several_per_voxel = (coarse_voxel_size, 0)
    kinds = (at_voxel_centers, anywhere_in_voxels, several_per_voxel)
    return kinds[int(rng.choice(len(kinds), p=_TARGET_KIND_PROBABILITIES))]


def draw_crop_batch(
    pieces: Sequence[IntArray],
    block_sizes: Sequence[int],
    block_count: int,
    with_diffusion_targets: bool,
    rng: np.random.Generator,
) -> list[Tensor]:
    """Draw crops of random pieces, all with one random block size.

    Args:
        pieces: Voxelized pieces of surface, each of shape (voxels, 3).
        block_sizes: The block sizes to choose from, in voxels.
        block_count: Total number of blocks.
        with_diffusion_targets: True for the `diffusion` stage, and false for the `geometry` stage.
        rng: Source of randomness.

    Returns:
        The fields of a `BlockBatch`, followed by those of `DiffusionTargets` if requested. `unpack_crop_batch`
        separates them.
    """
    block_size = int(rng.choice(block_sizes))
    voxel_size, max_jitter_voxels = _draw_target_kind(rng)
    max_crop_block_count = _MAX_DIFFUSION_CROP_BLOCK_COUNT
    if not with_diffusion_targets:
        voxel_size = 1
        max_crop_block_count = _MAX_GEOMETRY_CROP_BLOCK_COUNT

    tensors_by_crop: list[list[Tensor]] = []
    first_block_index = 0
    while first_block_index < block_count:
        piece = pieces[rng.integers(len(pieces))]
        crop_block_count = min(max_crop_block_count, block_count - first_block_index)
        crop = _draw_crop(piece, block_size, voxel_size, crop_block_count, rng)
        tensors = list(_make_block_batch(crop, first_block_index, rng))
        if with_diffusion_targets:
            crop_index = len(tensors_by_crop)
            tensors.extend(_make_diffusion_targets(crop, crop_index, first_block_index, max_jitter_voxels, rng))
        tensors_by_crop.append(tensors)
        first_block_index += len(crop.blocks.coordinates)
    return [torch.cat(field) for field in zip(*tensors_by_crop, strict=True)]


def unpack_crop_batch(tensors: Sequence[Tensor]) -> tuple[BlockBatch, DiffusionTargets | None]:
    """Separate the result of `draw_crop_batch` into its blocks and, if it has them, its diffusion targets."""
    block_field_count = len(BlockBatch._fields)
    blocks = BlockBatch(*tensors[:block_field_count])
    if len(tensors) == block_field_count:
        return blocks, None
    return blocks, DiffusionTargets(*tensors[block_field_count:])
