"""Prepares the dense codec's training data: pieces of the surfaces of meshes and scans, augmented and voxelized."""

from pathlib import Path

import numpy as np

from gensec_models.base.arrays import FloatArray, IntArray
from gensec_models.base.errors import InputError
from gensec_models.clouds.files import read_points
from gensec_models.compression.grid_cells import find_unique_cells
from gensec_models.training.augmentation import draw_rotation_matrix

# Points sampled from the surface of a mesh.
_MESH_SAMPLE_COUNT = 400_000
# Surface area of a piece, in voxel faces.
_PIECE_AREA_VOXELS = 50_000
# The local point density is estimated from the distance to this many nearest neighbors.
_DENSITY_NEIGHBOR_COUNT = 48
# Stray points beyond this squared distance, in voxels, would not fit the voxel grid.
_MAX_SQUARED_RADIUS_VOXELS = 1e10

# Points per voxel face: below about 1.5 a surface has gaps.
_SPARSE_PROBABILITY = 0.12
_SPARSE_DENSITY_RANGE = (0.1, 1.5)
_SOLID_DENSITY_RANGE = (1.5, 16)

# A LiDAR's rings are imitated by keeping thin parallel slabs. Thickness and offset are fractions of their spacing.
_RINGS_PROBABILITY = 0.08
_RING_SPACING_RANGE_VOXELS = (2, 20)
_RING_THICKNESS = 0.08
_RING_OFFSET = 0.02

# Bending displaces the points by a sum of plane waves. Wave numbers are in radians per voxel.
_BENDING_PROBABILITY = 0.75
_BENDING_WAVE_COUNT = 6
_BENDING_WAVE_NUMBER_RANGE = (0.015, 0.25)
_MAX_BENDING_SLOPE_STD = 0.2

_ROTATION_PROBABILITY = 0.8
_NOISE_PROBABILITY = 0.2
_MAX_NOISE_STD_VOXELS = 0.6


def read_surface_points(path: Path) -> FloatArray:
    """Read a scan's points or sample a mesh, as float32 (points, 3) relative to the first point.

    Raises:
        InputError: The file has too few points to estimate their density, or all are equal.
    """
    points = read_points(path, _MESH_SAMPLE_COUNT)
    if len(points) <= _DENSITY_NEIGHBOR_COUNT or not np.ptp(points, axis=0).any():
        raise InputError(
            f"{path}: needs more than {_DENSITY_NEIGHBOR_COUNT} points that are not all equal "
            f"(it has {len(points):,} points); remove it from --data"
        )
    relative_points: FloatArray = (points - points[0]).astype(np.float32)
    return relative_points


def cut_piece(points: FloatArray, density: float, rng: np.random.Generator) -> FloatArray:
    """Cut out the surface around a random point, and scale it to voxel units.

    Args:
        points: A whole surface, shape (points, 3).
        density: Points per unit of area that the scaled piece has at its center.
        rng: Selects the center.

    Returns:
        The points of an area of about 50,000 voxel faces, relative to the center.
    """
    offsets = points - points[rng.integers(len(points))]
    squared_distances = np.einsum("ij,ij->i", offsets, offsets)
    piece_point_count = int(_PIECE_AREA_VOXELS * density)
    ranks = np.minimum([_DENSITY_NEIGHBOR_COUNT, piece_point_count], np.count_nonzero(squared_distances) - 1)
    partitioned = np.partition(squared_distances[squared_distances > 0], ranks)
    squared_neighborhood_radius, squared_piece_radius = partitioned[ranks]
    voxel_size = np.float32(np.sqrt(density * np.pi * squared_neighborhood_radius / _DENSITY_NEIGHBOR_COUNT))
    max_squared_distance = min(squared_piece_radius, _MAX_SQUARED_RADIUS_VOXELS * voxel_size**2)
    piece: FloatArray = offsets[squared_distances <= max_squared_distance] / voxel_size
    return piece


def _select_lidar_rings(points: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Keep only the points in thin, evenly spaced slabs of a random direction. The first point is always kept."""
    heights = (points - points[0]) @ rng.normal(size=3) / rng.uniform(*_RING_SPACING_RANGE_VOXELS)
    ring_points: FloatArray = points[(heights + _RING_OFFSET) % 1 < _RING_THICKNESS]
    return ring_points


def _bend_surface(points: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Displace the points smoothly, by a sum of sinusoidal plane waves."""
    directions = rng.normal(size=(3, _BENDING_WAVE_COUNT))
    min_log_wave_number, max_log_wave_number = np.log(_BENDING_WAVE_NUMBER_RANGE)
    wave_vectors = directions * np.exp(rng.uniform(min_log_wave_number, max_log_wave_number, _BENDING_WAVE_COUNT))
    slope_std = rng.uniform(0, _MAX_BENDING_SLOPE_STD)
    amplitudes = rng.normal(0, slope_std, (_BENDING_WAVE_COUNT, 3)) / np.linalg.norm(wave_vectors, axis=0)[:, None]
    phases = points @ wave_vectors + rng.uniform(0, 2 * np.pi, _BENDING_WAVE_COUNT)
    bent_points: FloatArray = points + np.sin(phases.astype(np.float32)) @ amplitudes
    return bent_points


def _draw_voxelized_piece(surface_points: FloatArray, rng: np.random.Generator) -> IntArray:
    """Cut a piece at a random density, and distort it at random, since furniture meshes are cleaner than real scans."""
    density_range = _SPARSE_DENSITY_RANGE if rng.random() < _SPARSE_PROBABILITY else _SOLID_DENSITY_RANGE
    density = np.exp(rng.uniform(*np.log(density_range)))
    points = cut_piece(surface_points, density, rng)
    if rng.random() < _RINGS_PROBABILITY:
        points = _select_lidar_rings(points, rng)
    if rng.random() < _BENDING_PROBABILITY:
        points = _bend_surface(points, rng)
    if rng.random() < _ROTATION_PROBABILITY:
        points = points @ draw_rotation_matrix(rng)
    if rng.random() < _NOISE_PROBABILITY:
        noise_std = rng.uniform(0, _MAX_NOISE_STD_VOXELS)
        points = points + rng.normal(0, noise_std, points.shape)
    return find_unique_cells(np.rint(points).astype(np.int64)).astype(np.int32)


def make_training_pieces(path: Path, piece_count: int, seed: int) -> list[IntArray]:
    """Cut `piece_count` augmented pieces from a mesh or scan. Each is its distinct voxels, shape (voxels, 3)."""
    surface_points = read_surface_points(path)
    rng = np.random.default_rng([1, seed])
    return [_draw_voxelized_piece(surface_points, rng) for _ in range(piece_count)]
