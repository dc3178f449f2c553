"""Measures the extent and point spacing of a scan, and chooses a voxel grid that gives a target number of blocks.

A `block_length` is the edge length of a block in the scan's unit. A `block_size` is the same edge in voxels.
"""

from dataclasses import dataclass

import numpy as np

from gensec_models.base.arrays import FloatArray
from gensec_models.base.compiled import njit_cached
from gensec_models.clouds.sampling import subsample_evenly
from gensec_models.compression.grid_cells import AXIS_BITS, find_unique_keys
from gensec_models.compression.voxel_grid import BLOCK_SIZES, ORIGIN_STEPS_PER_VOXEL, VoxelGrid, quantize_points

# The estimate of the point spacing.
_PROBE_COUNT = 31
"""The number of points whose nearest neighbors are searched."""
_NEAREST_NEIGHBOR_COUNT = 8
_VOXEL_SIZE_PER_RADIUS = 0.7
"""The voxel size as a fraction of the median distance from a probe to its 8th nearest neighbor."""

# The detection of a scan that is already voxelized.
_LATTICE_SAMPLE_COUNT = 4096
_MAX_GAP_STEPS = 4.5
"""The first estimate of the lattice spacing uses only coordinate gaps of less than this many steps."""
_LATTICE_TOLERANCE = 0.05
"""The maximum distance of a coordinate from the lattice, in lattice steps."""

# The limits of the block length.
_MIN_VOXEL_SIZE_FRACTION = 0.5
"""A scan that is not voxelized may get voxels as small as this fraction of its `voxel_size`."""
_MIN_BLOCKS_PER_EXTENT = 32
"""However few points a scan has, its extent may be divided into this many blocks."""
_MAX_BLOCKS_PER_EXTENT = 2**AXIS_BITS - 4
_BLOCK_LENGTH_TOLERANCE = 0.999
"""Allows for rounding when a block length is compared with the minimum."""
_RESAMPLED_BLOCK_SIZE_RANGE = (8, 12)
"""The block sizes of a grid other than the scan's lattice. Within the range, voxels keep about the scan's spacing."""

# The search for a block length.
_SAMPLES_PER_BLOCK = 16
_MIN_SAMPLE_COUNT = 4096
_MAX_SEARCH_ITERATIONS = 12
_LOG_COUNT_TOLERANCE = 0.15
"""The search stops once the natural logarithm of the block count is this close to that of the target."""
_MAX_LOG_STEP = 2
"""The largest change of the block length's natural logarithm in one iteration."""
_INITIAL_DIMENSION = 1.8
_DIMENSION_RANGE = (0.3, 3)


@njit_cached
def _insert_sorted(values: FloatArray, new_value: float) -> None:
    """Insert `new_value` into the ascending array `values`, and discard the last element."""
    index = len(values) - 1
    while index > 0 and values[index - 1] > new_value:
        values[index] = values[index - 1]
        index -= 1
    values[index] = new_value


@njit_cached
def _measure_bounds_and_distances(points: FloatArray, probes: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Compute the bounding box and each probe's nearest-neighbor distances, in a single pass over the points.

    Returns:
        The minimum and maximum corner, shape (2, 3); and the smallest nonzero distances from each probe, ascending and
        padded with infinity, shape (len(probes), _NEAREST_NEIGHBOR_COUNT).
    """
    bounds = np.empty((2, 3))
    bounds[:] = points[0]
    probe_x, probe_y, probe_z = probes.T.copy()
    nearest_squared_distances = np.full((len(probes), _NEAREST_NEIGHBOR_COUNT), np.inf)
    # A contiguous copy of the last column, so that the loop over the probes is vectorized.
    squared_radii = np.full(len(probes), np.inf)
    squared_distances = np.empty(len(probes))
    for index in range(len(points)):
        x = points[index, 0]
        y = points[index, 1]
        z = points[index, 2]
        for axis in range(3):
            bounds[0, axis] = min(bounds[0, axis], points[index, axis])
            bounds[1, axis] = max(bounds[1, axis], points[index, axis])
        hit_count = 0
        for probe in range(len(probes)):
            squared_distances[probe] = (probe_x[probe] - x) ** 2 + (probe_y[probe] - y) ** 2 + (probe_z[probe] - z) ** 2
            hit_count += squared_distances[probe] < squared_radii[probe]
        if hit_count == 0:
            continue
        for probe in range(len(probes)):
            if 0 < squared_distances[probe] < squared_radii[probe]:
                _insert_sorted(nearest_squared_distances[probe], squared_distances[probe])
                squared_radii[probe] = nearest_squared_distances[probe, -1]
    return bounds, np.sqrt(nearest_squared_distances)


def _detect_lattice_spacing(points: FloatArray, min_corner: FloatArray, initial_spacing: float) -> float | None:
    """Return the spacing, near `initial_spacing`, of a cubic lattice that contains the points, or None if none does."""
    # First estimate: the short gaps between successive coordinate values.
    gaps = np.diff(np.sort(points, 0), axis=0).ravel()
    gap_steps = np.where(gaps < _MAX_GAP_STEPS * initial_spacing, np.rint(gaps / initial_spacing), 0)
    if not gap_steps.any():
        return None
    spacing = gaps[gap_steps > 0].sum() / gap_steps.sum()

    # Second estimate: a least-squares fit over the whole extent.
    offsets = points - min_corner
    offset_steps = np.rint(offsets / spacing)
    spacing = np.sum(offsets * offset_steps) / max(np.sum(offset_steps**2), 1)
    if spacing != 0 and np.abs(offsets / spacing - offset_steps).max() < _LATTICE_TOLERANCE:
        return float(spacing)
    return None


@dataclass(frozen=True)
class ScanStatistics:
    """What an encoder measures of a scan's points in order to choose a grid. Lengths are in the scan's unit.

    Attributes:
        points: Shape (point_count, 3).
        min_corner: The minimum of each coordinate, shape (3,).
        extent: The longest edge of the bounding box.
        voxel_size: The voxel edge length that matches the density of the points.
        is_voxelized: Whether the points already lie on a cubic lattice with the spacing `voxel_size`.
    """

    points: FloatArray
    min_corner: FloatArray
    extent: float
    voxel_size: float
    is_voxelized: bool

    @classmethod
    def from_points(cls, points: FloatArray) -> "ScanStatistics":
        """Measure points of shape (point_count, 3)."""
        probes = subsample_evenly(points, _PROBE_COUNT).copy()
        (min_corner, max_corner), neighbor_distances = _measure_bounds_and_distances(points, probes)
        extent = float((max_corner - min_corner).max())
        neighbor_distances = np.minimum(neighbor_distances, extent)
        voxel_size = _VOXEL_SIZE_PER_RADIUS * float(np.median(neighbor_distances[:, -1]))

        min_distance = neighbor_distances[:, 0].min()
        lattice_spacing = _detect_lattice_spacing(
            subsample_evenly(points, _LATTICE_SAMPLE_COUNT), min_corner, min_distance
        )
        # A lattice much finer than the point spacing only means that the coordinates were rounded.
        if lattice_spacing is not None and lattice_spacing > voxel_size / 2:
            return cls(
                points=points, min_corner=min_corner, extent=extent, voxel_size=lattice_spacing, is_voxelized=True
            )
        return cls(points=points, min_corner=min_corner, extent=extent, voxel_size=voxel_size, is_voxelized=False)

    @property
    def min_block_length(self) -> float:
        """The length below which blocks would add no detail, or their coordinates would exceed AXIS_BITS."""
        min_useful_length = BLOCK_SIZES[0] * self.voxel_size
        if not self.is_voxelized:
            min_useful_length *= _MIN_VOXEL_SIZE_FRACTION
        min_useful_length = min(min_useful_length, self.extent / _MIN_BLOCKS_PER_EXTENT)
        return max(min_useful_length, self.extent / _MAX_BLOCKS_PER_EXTENT)

    def estimate_block_count(self, block_length: float, expected_count: float) -> int:
        """Count the occupied blocks of a subsample of the points.

        Args:
            block_length: The edge length of a block.
            expected_count: A rough estimate of the result, which sets the size of the subsample.
        """
        sample = subsample_evenly(self.points, int(_SAMPLES_PER_BLOCK * expected_count) + _MIN_SAMPLE_COUNT)
        first_block_center = self.min_corner - self.voxel_size / 2 + block_length / 2
        block_keys, _ = quantize_points(sample, first_block_center, block_length, 1)
        unique_keys, _ = find_unique_keys(block_keys)
        return len(unique_keys)

    def find_block_length(self, target_block_count: float) -> float:
        """Search for the block length at which about `target_block_count` blocks are occupied.

        The count is proportional to `block_length ** -dimension`, where the dimension is 2 on a surface, and less along
        the rings of a LiDAR. The search is the secant method on the logarithms of length and count.
        """

        def compute_log_count_error(block_length: float) -> float:
            return float(np.log(self.estimate_block_count(block_length, target_block_count) / target_block_count))

        length = max(self.voxel_size * float(np.sqrt(len(self.points) / target_block_count)), self.min_block_length)
        error = compute_log_count_error(length)
        dimension = _INITIAL_DIMENSION
        for _ in range(_MAX_SEARCH_ITERATIONS):
            log_step = np.clip(error / dimension, -_MAX_LOG_STEP, _MAX_LOG_STEP)
            next_length = float(np.clip(length * np.exp(log_step), self.min_block_length, 2 * self.extent))
            if abs(error) < _LOG_COUNT_TOLERANCE or next_length == length:
                return next_length
            next_error = compute_log_count_error(next_length)
            dimension = float(np.clip((error - next_error) / np.log(next_length / length), *_DIMENSION_RANGE))
            length = next_length
            error = next_error
        return length

    def choose_grid(self, block_length: float) -> VoxelGrid:
        """Return a grid whose blocks have about this length. A voxelized scan keeps its lattice if possible."""
        block_size = round(block_length / self.voxel_size)
        is_long_enough = block_size * self.voxel_size > _BLOCK_LENGTH_TOLERANCE * self.min_block_length
        if self.is_voxelized and block_size in BLOCK_SIZES and is_long_enough:
            return self.create_grid(self.voxel_size, block_size, is_voxelized=True)
        block_size = int(np.clip(block_size, *_RESAMPLED_BLOCK_SIZE_RANGE))
        return self.create_grid(block_length / block_size, block_size, is_voxelized=False)

    def create_grid(self, voxel_size: float, block_size: int, is_voxelized: bool) -> VoxelGrid:
        """Return a grid whose origin is the scan's minimum corner, rounded to the precision of a scan header."""
        voxel_size = float(np.float32(voxel_size))
        origin_steps = np.rint(self.min_corner / voxel_size * ORIGIN_STEPS_PER_VOXEL)
        return VoxelGrid(
            voxel_size=voxel_size,
            origin_steps=tuple(map(int, origin_steps)),
            block_size=block_size,
            is_voxelized=is_voxelized,
        )
