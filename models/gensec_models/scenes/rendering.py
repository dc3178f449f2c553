"""Volume rendering of a radiance field, by ray marching with empty-space skipping."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gensec_models.base.arrays import FloatArray
from gensec_models.images.camera import Camera
from gensec_models.scenes.field import CELLS_PER_BLOCK_SIDE, RadianceField, TrilinearInterpolator
from gensec_models.scenes.region import Region

_DENSITY_SCALE = 100
"""Converts the activated density to optical depth per region radius. Stored fields depend on it."""
_NEAR_PLANE_FRACTION = 0.4
"""Rays start at this fraction of the camera's distance from the region's center."""
_MIN_TRANSMITTANCE = 2e-3
"""Samples that less light reaches are dropped."""
_MIN_OPTICAL_DEPTH = 2e-5
"""Samples that absorb less light are dropped."""
_SURFACE_OPACITY = 0.5
"""The surface is where a ray's accumulated opacity reaches this value."""
_CHUNK_RAY_COUNT_BY_DEVICE = {"cpu": 8192, "cuda": 32_768}
"""The number of rays that are rendered at once, which bounds memory use."""


@dataclass(frozen=True)
class RaySamples:
    """The sample points of a batch of rays, in flat arrays that are sorted by ray and then from front to back.

    Attributes:
        ray_count: The number of rays, including those without samples.
        ray_indices: The ray of each sample, shape (samples,).
        cell_indices: The occupied cell that contains each sample.
        contracted_offsets: Each sample's signed distance along its ray from the ray's closest approach to the region's
            center, in contracted coordinates.
        camera_distances: Each sample's distance from its ray's origin, in region radii.
        interpolator: Interpolates the field's vertex values at the samples.
    """

    ray_count: int
    ray_indices: Tensor
    cell_indices: Tensor
    contracted_offsets: Tensor
    camera_distances: Tensor
    interpolator: TrilinearInterpolator

    def select(self, sample_indices: Tensor) -> "RaySamples":
        """Return a subset of the samples. `sample_indices` must be increasing."""
        return RaySamples(
            ray_count=self.ray_count,
            ray_indices=self.ray_indices.index_select(0, sample_indices),
            cell_indices=self.cell_indices.index_select(0, sample_indices),
            contracted_offsets=self.contracted_offsets.index_select(0, sample_indices),
            camera_distances=self.camera_distances.index_select(0, sample_indices),
            interpolator=self.interpolator.select(sample_indices),
        )

    def sum_by_ray(self, values: Tensor) -> Tensor:
        """Sum values (samples, C) over each ray, giving (ray_count, C)."""
        channel_sums = [
            values.new_zeros(self.ray_count).index_add(0, self.ray_indices, channel) for channel in values.T
        ]
        return torch.stack(channel_sums, dim=1)

    def sum_preceding(self, values: Tensor) -> Tensor:
        """Return for each sample the sum of `values` (samples,) over the samples in front of it on the same ray."""
        # One cumulative sum runs over all rays, so it needs float64 for the subtraction of each ray's start.
        exclusive_sums = values.cumsum(0, dtype=torch.float64) - values
        sample_counts = torch.bincount(self.ray_indices, minlength=self.ray_count)
        first_sample_indices = (sample_counts.cumsum(0) - sample_counts).index_select(0, self.ray_indices)
        return (exclusive_sums - exclusive_sums.index_select(0, first_sample_indices)).float()


@dataclass(frozen=True)
class RayChunk:
    """The traced rays of consecutive pixels of one image.

    Attributes:
        pixel_range: The rays' pixels, as indices into the flattened image.
        directions: The rays' unit directions, shape (rays, 3).
        samples: The rays' samples.
        weights: The samples' rendering weights, shape (samples,).
    """

    pixel_range: slice
    directions: Tensor
    samples: RaySamples
    weights: Tensor


def make_camera_rays(camera: Camera, region: Region, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the origins in region coordinates and the unit directions of a camera's rays, each (pixels, 3)."""
    directions = torch.tensor(camera.get_ray_directions().reshape(-1, 3), dtype=torch.float32, device=device)
    origin = directions.new_tensor((camera.position - region.center) / region.radius)
    return origin.expand_as(directions), directions


def _compute_optical_depths(field: RadianceField, sample_density: Tensor) -> Tensor:
    """Convert raw densities (samples, 1) to the optical depth of one step, shape (samples,)."""
    activated_density: Tensor = functional.softplus(sample_density[:, 0])
    return activated_density * (_DENSITY_SCALE * field.cell_size)


def _is_near_content(field: RadianceField, points: Tensor) -> Tensor:
    """Return whether each point (rays, segments, 3), in region coordinates, lies in a block that must be sampled."""
    block_count = field.resolution // CELLS_PER_BLOCK_SIDE
    x, y, z = (field.to_grid_coordinates(points) / CELLS_PER_BLOCK_SIDE).int().unbind(2)
    block_indices = (x * block_count + y) * block_count + z
    return field.is_block_near_content.index_select(0, block_indices.flatten()).view(x.shape)


def _sample_occupied_cells(
    field: RadianceField, origins: Tensor, directions: Tensor, jitter: Tensor | None
) -> RaySamples:
    """Sample rays in steps of one cell, wherever they pass through occupied cells."""
    region = field.region
    # Offsets along a ray are measured from its closest approach to the region's center. Equal steps in contracted
    # offsets are then approximately equal steps in the grid, also in the shell.
    closest_distances = -(origins * directions).sum(1)
    closest_points = origins + closest_distances[:, None] * directions
    near_offsets = _NEAR_PLANE_FRACTION * origins.norm(dim=1) - closest_distances

    # Coarse pass: divide each ray into segments as long as a block, and select those whose midpoint is near content.
    segment_length = CELLS_PER_BLOCK_SIDE * field.cell_size
    segment_count = field.resolution // CELLS_PER_BLOCK_SIDE
    segment_starts = torch.arange(segment_count, device=field.device) * segment_length - region.extent
    midpoint_offsets = region.uncontract_distances(segment_starts + segment_length / 2)
    midpoints = closest_points[:, None] + midpoint_offsets[:, None] * directions[:, None]
    is_selected = _is_near_content(field, midpoints) & (midpoint_offsets > near_offsets[:, None])
    segment_rays, segment_indices = is_selected.nonzero().unbind(1)

    # Fine pass: take one sample per cell length in each selected segment.
    step_phases = 0.5 if jitter is None else jitter[segment_rays, None]
    steps = torch.arange(CELLS_PER_BLOCK_SIDE, device=field.device) + step_phases
    contracted_offsets = segment_starts[segment_indices, None] + steps * field.cell_size
    offsets = region.uncontract_distances(contracted_offsets)
    points = torch.addcmul(closest_points[segment_rays, None], offsets[..., None], directions[segment_rays, None])
    grid_points = field.to_grid_coordinates(points).flatten(0, 1)
    cell_indices = field.find_cells(grid_points)

    hit_indices = (cell_indices >= 0).nonzero()[:, 0]
    ray_indices = segment_rays.index_select(0, hit_indices // CELLS_PER_BLOCK_SIDE)
    hit_cell_indices = cell_indices.index_select(0, hit_indices)
    hit_offsets = offsets.flatten().index_select(0, hit_indices)
    return RaySamples(
        ray_count=len(origins),
        ray_indices=ray_indices,
        cell_indices=hit_cell_indices,
        contracted_offsets=contracted_offsets.flatten().index_select(0, hit_indices),
        camera_distances=hit_offsets + closest_distances.index_select(0, ray_indices),
        interpolator=field.make_interpolator(grid_points.index_select(0, hit_indices), hit_cell_indices),
    )


@torch.no_grad()
def march_rays(field: RadianceField, origins: Tensor, directions: Tensor, jitter: Tensor | None = None) -> RaySamples:
    """Sample rays once per cell length, omitting samples that are empty or occluded.

    Args:
        field: The field to sample.
        origins: The rays' origins in region coordinates, shape (rays, 3).
        directions: The rays' unit directions, shape (rays, 3).
        jitter: The position of each ray's samples within their steps, from 0 to 1, shape (rays,). By default 0.5.
    """
    samples = _sample_occupied_cells(field, origins, directions, jitter)
    optical_depths = _compute_optical_depths(field, samples.interpolator.interpolate(field.density))
    is_unoccluded = samples.sum_preceding(optical_depths) < -np.log(_MIN_TRANSMITTANCE)
    is_significant = is_unoccluded & (optical_depths > _MIN_OPTICAL_DEPTH)
    return samples.select(is_significant.nonzero()[:, 0])


def compute_rendering_weights(field: RadianceField, samples: RaySamples, sample_density: Tensor) -> Tensor:
    """Return each sample's contribution to its ray's color: its opacity times the transmittance in front of it.

    Args:
        field: The sampled field.
        samples: The result of `march_rays`.
        sample_density: The field's raw density interpolated at the samples, shape (samples, 1).

    Returns:
        Shape (samples,).
    """
    optical_depths = _compute_optical_depths(field, sample_density)
    opacity = -(-optical_depths).expm1()
    transmittance = (-samples.sum_preceding(optical_depths)).exp()
    return opacity * transmittance


def composite_samples(samples: RaySamples, weights: Tensor, color_coefficients: Tensor, directions: Tensor) -> Tensor:
    """Evaluate the samples' view-dependent colors and sum them along each ray.

    Args:
        samples: The result of `march_rays`.
        weights: The samples' rendering weights, shape (samples,).
        color_coefficients: The field's spherical harmonics interpolated at the samples, shape (samples, 12).
        directions: The rays' unit directions, shape (rays, 3).

    Returns:
        RGBA with premultiplied alpha, shape (rays, 4).
    """
    # The first-degree basis functions are half the direction's components.
    x, y, z = 0.5 * directions.index_select(0, samples.ray_indices).T[:, :, None]
    constant_terms, x_terms, y_terms, z_terms = color_coefficients.chunk(4, dim=1)
    colors = (constant_terms + x * x_terms + y * y_terms + z * z_terms).sigmoid()
    return samples.sum_by_ray(torch.cat([colors * weights[:, None], weights[:, None]], dim=1))


def trace_camera_rays(field: RadianceField, camera: Camera) -> Iterator[RayChunk]:
    """March the rays of all of a camera's pixels through the field, yielding them in chunks in row-major order."""
    origins, directions = make_camera_rays(camera, field.region, field.device)
    chunk_size = _CHUNK_RAY_COUNT_BY_DEVICE[origins.device.type]
    for start in range(0, len(origins), chunk_size):
        pixel_range = slice(start, start + chunk_size)
        samples = march_rays(field, origins[pixel_range], directions[pixel_range])
        weights = compute_rendering_weights(field, samples, samples.interpolator.interpolate(field.density))
        yield RayChunk(pixel_range=pixel_range, directions=directions[pixel_range], samples=samples, weights=weights)


def _render_chunk(field: RadianceField, chunk: RayChunk) -> Tensor:
    """Return the premultiplied RGBA pixels (rays, 4) of traced rays."""
    color_coefficients = chunk.samples.interpolator.interpolate(field.color)
    return composite_samples(chunk.samples, chunk.weights, color_coefficients, chunk.directions)


def render_field(field: RadianceField, camera: Camera) -> FloatArray:
    """Render a field as RGBA pixels (height, width, 4) with premultiplied alpha, without any background color."""
    width, height = camera.size
    pixels = torch.cat([_render_chunk(field, chunk) for chunk in trace_camera_rays(field, camera)])
    return pixels.cpu().numpy().reshape(height, width, 4)


def compute_surface_points(field: RadianceField, camera: Camera) -> tuple[FloatArray, FloatArray]:
    """Find where each of a camera's rays reaches an opacity of one half. Rays that never do are omitted.

    Returns:
        The points in world coordinates, and their pixels' RGB colors from 0 to 1. Both have the shape (points, 3).
    """
    camera_offsets = []
    colors = []
    for chunk in trace_camera_rays(field, camera):
        samples = chunk.samples
        preceding_opacity = samples.sum_preceding(chunk.weights)
        is_surface = (preceding_opacity < _SURFACE_OPACITY) & (preceding_opacity + chunk.weights >= _SURFACE_OPACITY)
        sample_indices = is_surface.nonzero()[:, 0]
        ray_indices = samples.ray_indices[sample_indices]
        pixels = _render_chunk(field, chunk)[ray_indices]
        camera_offsets.append(samples.camera_distances[sample_indices, None] * chunk.directions[ray_indices])
        colors.append(pixels[:, :3] / pixels[:, 3:])
    world_offsets = field.region.radius * torch.cat(camera_offsets).cpu().double().numpy()
    return camera.position + world_offsets, torch.cat(colors).cpu().numpy()
