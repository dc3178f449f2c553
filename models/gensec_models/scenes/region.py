"""The region of interest of a scene, and the coordinate systems that it defines.

- World coordinates are those of the camera poses.
- Region coordinates are shifted and scaled so that the region of interest is the unit ball.
- Contracted coordinates equal region coordinates inside that ball. In an unbounded scene, all space outside the ball is
  mapped into a shell around it, so that a finite voxel grid covers everything.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gensec_models.base.arrays import FloatArray

SHELL_THICKNESS = 0.5
"""Thickness, in region radii, of the shell that holds the contracted background of an unbounded scene."""
_MAX_SHELL_FRACTION = 0.995
"""The shell's outer surface is infinitely far away, so the inverse contraction stops at this fraction of the shell."""
_RADIUS_EPSILON = 1e-9
"""Avoids a division by zero at the center."""


@dataclass(frozen=True)
class Region:
    """The ball that contains a scene's main content.

    Attributes:
        center: The ball's center in world coordinates, shape (3,).
        radius: The ball's radius in world units.
        background_color: For an unbounded scene, the RGB color from 0 to 1 of rays that hit nothing. None for a single
            object on a transparent background, which lies entirely inside the ball.
    """

    center: FloatArray
    radius: float
    background_color: Sequence[float] | None = None

    @property
    def is_unbounded(self) -> bool:
        """Whether the scene has content outside the ball."""
        return self.background_color is not None

    @property
    def extent(self) -> float:
        """Half the side length of the voxel grid, in contracted coordinates."""
        return 1 + SHELL_THICKNESS if self.is_unbounded else 1.0

    def contract_points(self, points: Tensor) -> Tensor:
        """Map points (..., 3) from region coordinates to contracted coordinates."""
        if not self.is_unbounded:
            return points
        radii = points.square().sum(-1, keepdim=True).sqrt_().clamp_(min=1)
        contracted_radii: Tensor = 1 + SHELL_THICKNESS - SHELL_THICKNESS**2 / (radii - 1 + SHELL_THICKNESS)
        return points * (contracted_radii / radii)

    def uncontract_distances(self, contracted_distances: Tensor) -> Tensor:
        """Map signed distances from the center from contracted coordinates to region coordinates."""
        if not self.is_unbounded:
            return contracted_distances
        shell_depths = (contracted_distances.abs() - 1).clamp(0, _MAX_SHELL_FRACTION * SHELL_THICKNESS)
        distances_beyond_ball: Tensor = SHELL_THICKNESS**2 / (SHELL_THICKNESS - shell_depths) - SHELL_THICKNESS
        return contracted_distances.clamp(-1, 1) + contracted_distances.sign() * distances_beyond_ball

    def to_world(self, contracted_points: FloatArray) -> FloatArray:
        """Map points (N, 3) from contracted coordinates to world coordinates."""
        contracted_radii = np.linalg.norm(contracted_points, axis=1, keepdims=True) + _RADIUS_EPSILON
        radii = self.uncontract_distances(torch.from_numpy(contracted_radii)).numpy()
        world_points: FloatArray = self.center + self.radius * contracted_points / contracted_radii * radii
        return world_points

    def get_cell_centers(self, resolution: int) -> FloatArray:
        """Return the contracted coordinates (R, R, R, 3) of the cell centers of a grid with R = `resolution`."""
        axis_coordinates = ((np.arange(resolution) + 0.5) * 2 / resolution - 1) * self.extent
        grids = np.meshgrid(axis_coordinates, axis_coordinates, axis_coordinates, indexing="ij")
        return np.stack(grids, axis=-1)
