"""The radiance field: a sparse voxel grid of density and first-degree spherical harmonics.

Values are stored at the vertices (corners) of the occupied cells and interpolated trilinearly. The grid spans the
contracted coordinates of a `Region`. Grid coordinates are in units of cells, from 0 to the resolution R on each axis.
"""

from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from gensec_models.base.schema import Settings
from gensec_models.base.tensor_files import read_tensors, write_tensors
from gensec_models.scenes.region import Region

CELLS_PER_BLOCK_SIDE = 4
"""Ray marching skips empty space in cubic blocks of this many cells per side. A resolution must be a multiple of it."""
COLOR_COEFFICIENT_COUNT = 12
"""Four spherical harmonics (constant, x, y, z) for each of three colors."""

_CORNER_OFFSETS = torch.tensor(list(product((0, 1), repeat=3)))
"""The eight corners of a cell relative to its lowest one, shape (8, 3)."""
_CORNER_COUNT = len(_CORNER_OFFSETS)
_BOUNDARY_MARGIN = 1e-3
"""Keeps a grid coordinate below an upper cell boundary, so that it does not round into the next cell."""
_METADATA_KEY = "gensec_field"


def dilate_grid(grid: Tensor) -> Tensor:
    """Return a copy of a 3D boolean grid in which the 26 neighbors of every true cell are true as well."""
    for axis in range(3):
        source = grid
        grid = source.clone()
        length = source.shape[axis] - 1
        grid.narrow(axis, 1, length).logical_or_(source.narrow(axis, 0, length))
        grid.narrow(axis, 0, length).logical_or_(source.narrow(axis, 1, length))
    return grid


@dataclass(frozen=True)
class TrilinearInterpolator:
    """The linear map from values at a field's vertices to values at a set of points.

    Attributes:
        vertex_indices: The eight vertices around each point, shape (points, 8).
        weights: Their interpolation weights, shape (points, 8).
    """

    vertex_indices: Tensor
    weights: Tensor

    def select(self, point_indices: Tensor) -> "TrilinearInterpolator":
        """Return the interpolator for a subset of the points."""
        return TrilinearInterpolator(
            vertex_indices=self.vertex_indices.index_select(0, point_indices),
            weights=self.weights.index_select(0, point_indices),
        )

    def interpolate(self, vertex_values: Tensor) -> Tensor:
        """Interpolate values (vertices, C) at the points, giving (points, C)."""
        return functional.embedding_bag(self.vertex_indices, vertex_values, mode="sum", per_sample_weights=self.weights)

    def scatter_to_vertices(self, point_values: Tensor, vertex_count: int) -> Tensor:
        """Apply the transpose of `interpolate`: accumulate values (points, C) into (vertex_count, C)."""
        if point_values.is_cuda:
            contributions = (self.weights[:, :, None] * point_values[:, None]).flatten(0, 1)
            sums = point_values.new_zeros(vertex_count, point_values.shape[1])
            return sums.index_add_(0, self.vertex_indices.flatten(), contributions)
        # On a CPU, SciPy's sparse product is several times as fast as any equivalent in PyTorch.
        column_starts = np.arange(0, self.weights.numel() + 1, _CORNER_COUNT, dtype=np.int32)
        matrix = sparse.csc_matrix(
            (self.weights.numpy().ravel(), self.vertex_indices.numpy().ravel(), column_starts),
            shape=(vertex_count, len(point_values)),
        )
        return torch.from_numpy(matrix @ point_values.numpy())


class _FieldMetadata(Settings):
    """The metadata of a field file. `region` has the keys `centre`, `radius` and `sky` (the background color)."""

    format_version: Literal[1] = 1
    resolution: int
    region: dict[str, Any]


def _index_vertices(occupied: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
    """Return the grid coordinates of the occupied cells' vertices (V, 3), and each cell's vertex indices (cells, 8)."""
    resolution = len(occupied)
    device = occupied.device
    is_vertex_used = torch.zeros((resolution + 1,) * 3, dtype=torch.bool, device=device)
    for x, y, z in _CORNER_OFFSETS.tolist():
        is_vertex_used[x : x + resolution, y : y + resolution, z : z + resolution] |= occupied
    strides = torch.tensor([(resolution + 1) ** 2, resolution + 1, 1], device=device)
    flat_corners = (cells * strides).sum(1, keepdim=True) + (_CORNER_OFFSETS.to(device) * strides).sum(1)
    vertex_index_by_flat_corner = is_vertex_used.flatten().cumsum(0, dtype=torch.int32) - 1
    return is_vertex_used.nonzero(), vertex_index_by_flat_corner[flat_corners]


def _find_blocks_near_content(occupied: Tensor) -> Tensor:
    """Return for each block, in flattened order, whether it or a neighboring block has an occupied cell."""
    axis_shape = (len(occupied) // CELLS_PER_BLOCK_SIDE, CELLS_PER_BLOCK_SIDE)
    is_block_occupied = occupied.view(axis_shape * 3).any(5).any(3).any(1)
    return dilate_grid(is_block_occupied).flatten()


class RadianceField:
    """A sparse voxel radiance field. Its density and color coefficients start at zero.

    Args:
        region: The part of the world that the grid covers.
        occupied: Which cells exist, as booleans of shape (R, R, R). The field is created on this tensor's device.

    Attributes:
        resolution: R, the number of cells per side.
        cell_size: The side length of a cell in contracted coordinates.
        cells: The grid coordinates of each occupied cell, shape (cells, 3).
        vertices: The grid coordinates of each vertex of an occupied cell, shape (V, 3).
        cell_vertex_indices: The indices of each occupied cell's vertices, shape (cells, 8).
        is_block_near_content: For each block in flattened order, whether rays have to sample it.
        density: The density at each vertex before the softplus activation, shape (V, 1).
        color: The spherical harmonics coefficients at each vertex before the sigmoid activation, shape (V, 12).
    """

    def __init__(self, region: Region, occupied: Tensor) -> None:
        self.region = region
        self.occupied = occupied
        self.device = occupied.device
        self.resolution = len(occupied)
        self.cell_size = 2 * region.extent / self.resolution
        self.cells = occupied.nonzero()
        self._cell_index_grid = torch.full((self.resolution**3,), -1, dtype=torch.int32, device=self.device)
        self._cell_index_grid[occupied.flatten()] = torch.arange(len(self.cells), dtype=torch.int32, device=self.device)
        self.vertices, self.cell_vertex_indices = _index_vertices(occupied, self.cells)
        self.is_block_near_content = _find_blocks_near_content(occupied)
        self.density = torch.zeros(len(self.vertices), 1, device=self.device)
        self.color = torch.zeros(len(self.vertices), COLOR_COEFFICIENT_COUNT, device=self.device)

    def to_grid_coordinates(self, points: Tensor) -> Tensor:
        """Map points (..., 3) from region coordinates to grid coordinates, clamped to the grid."""
        grid_points = (self.region.contract_points(points) / self.cell_size).add_(self.resolution / 2)
        return grid_points.clamp_(0, self.resolution - _BOUNDARY_MARGIN)

    def find_cells(self, grid_points: Tensor) -> Tensor:
        """Return the index of the occupied cell that contains each point (N, 3), or -1 for empty space."""
        x, y, z = grid_points.int().unbind(1)
        return self._cell_index_grid.index_select(0, (x * self.resolution + y) * self.resolution + z)

    def make_interpolator(self, grid_points: Tensor, cell_indices: Tensor) -> TrilinearInterpolator:
        """Return the interpolator for points (N, 3) that lie in the occupied cells `cell_indices` (N,)."""
        fractions = grid_points.T.contiguous().frac()
        # Each has the shape (2, N): the weights of the lower and the upper corner on that axis.
        x_weights, y_weights, z_weights = torch.stack([1 - fractions, fractions], dim=1)
        corner_weights = (x_weights[:, None] * y_weights)[:, :, None] * z_weights
        return TrilinearInterpolator(
            vertex_indices=self.cell_vertex_indices.index_select(0, cell_indices),
            weights=corner_weights.reshape(_CORNER_COUNT, -1).T.contiguous(),
        )

    def resample(self, retained_cells: Tensor, resolution: int) -> Self:
        """Interpolate a part of this field onto a new grid.

        Args:
            retained_cells: The cells to retain, as booleans of shape (R, R, R). All of them must be occupied.
            resolution: The new grid's number of cells per side.
        """
        scale = self.resolution / resolution
        # For each new cell coordinate, the coordinate of the old cell that contains its center.
        parents = ((torch.arange(resolution, device=self.device) + 0.5) * scale).long()
        new_field = type(self)(self.region, retained_cells[parents][:, parents][:, :, parents])

        # A new vertex may lie just outside the old cells, so it is clamped into the parent of an adjacent new cell.
        adjacent_cell_indices = torch.zeros(len(new_field.vertices), dtype=torch.long, device=self.device)
        for vertex_indices in new_field.cell_vertex_indices.T:
            adjacent_cell_indices[vertex_indices] = torch.arange(len(vertex_indices), device=self.device)
        parent_cells = parents[new_field.cells[adjacent_cell_indices]]
        grid_points = parent_cells + (new_field.vertices * scale - parent_cells).clamp(0, 1 - _BOUNDARY_MARGIN)

        interpolator = self.make_interpolator(grid_points, self.find_cells(grid_points))
        new_field.density = interpolator.interpolate(self.density)
        new_field.color = interpolator.interpolate(self.color)
        return new_field

    def to_dense_grid(self, cell_flags: Tensor) -> Tensor:
        """Expand one boolean per occupied cell to the shape (R, R, R), with False for empty space."""
        return torch.zeros_like(self.occupied).masked_scatter_(self.occupied, cell_flags)

    def save(self, path: Path) -> None:
        """Write the field to a safetensors file, with density and color rounded to float16."""
        region = {
            "centre": self.region.center.tolist(),
            "radius": self.region.radius,
            "sky": self.region.background_color,
        }
        arrays = {
            "occupied": np.packbits(self.occupied.cpu().numpy()),
            "density": self.density.cpu().half().numpy(),
            "colour": self.color.cpu().half().numpy(),
        }
        write_tensors(path, _METADATA_KEY, _FieldMetadata(resolution=self.resolution, region=region), arrays)

    @classmethod
    def load(cls, path: Path, device: torch.device) -> Self:
        """Read a file that `save` wrote onto `device`.

        Raises:
            InputError: If the file is unreadable or is not a radiance field.
        """
        metadata, arrays = read_tensors(path, _METADATA_KEY, _FieldMetadata, f"{path}: is not a radiance field file:")
        region = Region(
            center=np.array(metadata.region["centre"]),
            radius=metadata.region["radius"],
            background_color=metadata.region["sky"],
        )
        occupied = np.unpackbits(arrays["occupied"]).reshape((metadata.resolution,) * 3) > 0
        field = cls(region, torch.from_numpy(occupied).to(device))
        field.density = torch.tensor(arrays["density"], device=device).float()
        field.color = torch.tensor(arrays["colour"], device=device).float()
        return field
