"""Fitting a radiance field to views by gradient descent, from a coarse grid to a fine, pruned one."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gensec_models.base.errors import InputError
from gensec_models.images.view import View
from gensec_models.scenes.bounds import compute_distances_to_object, compute_visual_hull
from gensec_models.scenes.field import CELLS_PER_BLOCK_SIDE, RadianceField, dilate_grid
from gensec_models.scenes.region import Region
from gensec_models.scenes.rendering import (
    RaySamples,
    composite_samples,
    compute_rendering_weights,
    make_camera_rays,
    march_rays,
)


class _Stage(NamedTuple):
    """A period of fitting on one grid, with its fractions of the final resolution and of all steps."""

    resolution_fraction: float
    step_fraction: float


_STAGES = (
    _Stage(resolution_fraction=0.25, step_fraction=0.15),
    _Stage(resolution_fraction=0.5, step_fraction=0.2),
    _Stage(resolution_fraction=0.75, step_fraction=0.15),
    _Stage(resolution_fraction=1.0, step_fraction=0.15),
    _Stage(resolution_fraction=1.0, step_fraction=0.35),
)

# Limits of the final grid, in cells per side and in occupied cells.
_MIN_RESOLUTION = 32
_MAX_BOUNDED_RESOLUTION = 256
_MAX_UNBOUNDED_RESOLUTION = 192
_MAX_CELL_COUNT = 900_000

_BATCH_RAY_COUNT = 4096
_SILHOUETTE_MARGIN_FRACTION = 0.05
"""Transparent pixels are fitted only within this distance of the object, as a fraction of the image's longer side."""
_INITIAL_DENSITY = -6.0
"""The raw density at the start, which is almost transparent."""

_DENSITY_LEARNING_RATE = 0.3
_COLOR_LEARNING_RATE = 0.1
_FINAL_LEARNING_RATE_FACTOR = 0.1
"""The learning rates decay exponentially to this fraction over all stages."""
_WARMUP_STEPS = 10
"""The learning rates rise linearly over this many steps at the start of each stage."""
_ADAM_BETAS = (0.9, 0.99)
_ADAM_EPSILON = 1e-10
_DISTORTION_LOSS_WEIGHT = 0.01
"""The weight of the distortion loss at the last step. It rises linearly from 0."""

_PRUNING_THRESHOLD = 0.02
"""A cell is retained after a stage if it or a neighbor had a sample with a higher rendering weight."""
_PRUNING_THRESHOLD_GROWTH = 1.2
"""The threshold is multiplied by this until at most `_MAX_CELL_COUNT` cells remain."""


def _choose_resolutions(views: Sequence[View], region: Region) -> list[int]:
    """Return each stage's grid resolution. The last has about one cell per pixel at the region's center."""
    pixel_footprints = [np.linalg.norm(view.camera.position - region.center) / view.camera.focal[0] for view in views]
    max_resolution = _MAX_UNBOUNDED_RESOLUTION if region.is_unbounded else _MAX_BOUNDED_RESOLUTION
    final_resolution = int(np.clip(2 * region.radius / np.median(pixel_footprints), _MIN_RESOLUTION, max_resolution))
    return [
        CELLS_PER_BLOCK_SIDE * round(stage.resolution_fraction * final_resolution / CELLS_PER_BLOCK_SIDE)
        for stage in _STAGES
    ]


def _create_initial_field(
    views: Sequence[View], region: Region, resolution: int, device: torch.device
) -> RadianceField:
    """Create an almost transparent field that fills the object's visual hull, or all of an unbounded region."""
    if region.is_unbounded:
        occupied = np.linalg.norm(region.get_cell_centers(resolution), axis=3) < region.extent + 2 / resolution
    else:
        occupied = compute_visual_hull(views, region, resolution)
    field = RadianceField(region, torch.from_numpy(occupied).to(device))
    field.density += _INITIAL_DENSITY
    return field


def _collect_training_rays(views: Sequence[View], region: Region, device: torch.device) -> Tensor:
    """Return one row (origin, direction, RGBA pixel) per training ray, shape (rays, 10).

    NaN pixels are omitted, and so are transparent pixels far from the object, whose rays pass through no cell.
    """
    rays_by_view = []
    for view in views:
        is_near_object = compute_distances_to_object(view) < _SILHOUETTE_MARGIN_FRACTION * max(view.camera.size)
        is_usable = is_near_object & np.isfinite(view.pixels[..., 3])
        origins, directions = make_camera_rays(view.camera, region, device)
        pixels = torch.tensor(view.pixels.reshape(-1, 4), dtype=torch.float32, device=device)
        rays_by_view.append(torch.cat([origins, directions, pixels], dim=1)[is_usable.ravel()])
    return torch.cat(rays_by_view)


def _compute_density_step_scales(field: RadianceField, views: Sequence[View]) -> Tensor:
    """Return a factor (V, 1) for each vertex's density updates, which is small where few cameras see the vertex.

    This is DVGO's view-count-based learning rate. Without it, each photo is explained by floaters close to its camera.
    """
    region = field.region
    if not region.is_unbounded:
        return torch.ones_like(field.density)
    block_count = field.resolution // CELLS_PER_BLOCK_SIDE
    block_centers = region.to_world(region.get_cell_centers(block_count).reshape(-1, 3))
    view_counts = np.sum([view.camera.is_in_frustum(block_centers) for view in views], axis=0)
    visibility = torch.tensor(view_counts / view_counts.max(), dtype=torch.float32, device=field.device)
    vertex_blocks = (field.vertices // CELLS_PER_BLOCK_SIDE).clamp(max=block_count - 1)
    vertex_visibility = visibility.view(block_count, block_count, block_count)[vertex_blocks.unbind(1)]
    return vertex_visibility[:, None].sqrt()


def _compute_distortion_loss(field: RadianceField, samples: RaySamples, weights: Tensor) -> Tensor:
    """Return Mip-NeRF 360's distortion loss, the weighted distance between samples on a ray. It suppresses haze."""
    offsets = samples.contracted_offsets
    distances_to_preceding = offsets * samples.sum_preceding(weights) - samples.sum_preceding(weights * offsets)
    sample_losses = weights * (2 * distances_to_preceding + weights * field.cell_size / 3)
    return sample_losses.sum() / samples.ray_count


def _compute_gradients(
    field: RadianceField, rays: Tensor, progress: float, generator: torch.Generator
) -> tuple[RaySamples, Tensor]:
    """Set the gradients of the field's density and color for a batch of rays, at a `progress` from 0 to 1.

    Returns:
        The rays' samples, and their rendering weights.
    """
    random_values = torch.rand(len(rays), 4, generator=generator, device=field.device)
    origins, directions, target_pixels = rays.split([3, 3, 4], dim=1)
    samples = march_rays(field, origins, directions, jitter=random_values[:, 3])
    sample_density = samples.interpolator.interpolate(field.density).requires_grad_()
    sample_color = samples.interpolator.interpolate(field.color).requires_grad_()
    weights = compute_rendering_weights(field, samples, sample_density)
    rgba_errors = composite_samples(samples, weights, sample_color, directions) - target_pixels

    # Behind a single object, a random background color per ray turns an error in alpha into an error in color.
    background = random_values[:, :3]
    if field.region.background_color is not None:
        background = random_values.new_tensor(field.region.background_color)
    color_loss = (rgba_errors[:, :3] - background * rgba_errors[:, 3:]).square().mean()
    loss = color_loss + _DISTORTION_LOSS_WEIGHT * progress * _compute_distortion_loss(field, samples, weights)

    # Autograd stops at the samples; the interpolator carries the gradients on to the vertices.
    density_gradient, color_gradient = torch.autograd.grad(loss, [sample_density, sample_color])
    field.density.grad = samples.interpolator.scatter_to_vertices(density_gradient, len(field.vertices))
    field.color.grad = samples.interpolator.scatter_to_vertices(color_gradient, len(field.vertices))
    return samples, weights.detach()


def _optimize_stage(
    field: RadianceField,
    views: Sequence[View],
    rays: Tensor,
    *,
    step_indices: range,
    total_step_count: int,
    generator: torch.Generator,
    on_step: Callable[[int], None] | None,
) -> Tensor:
    """Optimize `field` in place, and return the largest rendering weight that occurred in each of its cells."""
    parameter_groups = [{"params": [field.density]}, {"params": [field.color]}]
    optimizer = torch.optim.Adam(parameter_groups, betas=_ADAM_BETAS, eps=_ADAM_EPSILON, fused=True)
    density_group, color_group = optimizer.param_groups
    density_step_scales = _compute_density_step_scales(field, views)
    max_cell_weights = torch.zeros(len(field.cells), device=field.device)
    for step_index in step_indices:
        progress = step_index / total_step_count
        ray_indices = torch.randint(len(rays), (_BATCH_RAY_COUNT,), generator=generator, device=field.device)
        samples, weights = _compute_gradients(field, rays[ray_indices], progress, generator)

        decay = _FINAL_LEARNING_RATE_FACTOR**progress
        warmup = min(1, (step_index - step_indices.start + 1) / _WARMUP_STEPS)
        density_group["lr"] = _DENSITY_LEARNING_RATE * decay * warmup
        color_group["lr"] = _COLOR_LEARNING_RATE * decay * warmup
        previous_density = field.density.clone()
        optimizer.step()
        # Adam has no per-element learning rate, so the update is partly undone afterward.
        field.density.lerp_(previous_density, 1 - density_step_scales)

        max_cell_weights.scatter_reduce_(0, samples.cell_indices.long(), weights, "amax")
        if on_step is not None:
            on_step(step_index + 1)
    return max_cell_weights


def _prune_and_resample(field: RadianceField, max_cell_weights: Tensor, resolution: int) -> RadianceField:
    """Resample the cells that contributed to some ray, and their neighbors; if too many, only the strongest ones."""
    max_occupied_fraction = _MAX_CELL_COUNT / resolution**3
    threshold = _PRUNING_THRESHOLD
    while True:
        retained_cells = dilate_grid(field.to_dense_grid(max_cell_weights > threshold)) & field.occupied
        if retained_cells.float().mean() <= max_occupied_fraction:
            break
        threshold *= _PRUNING_THRESHOLD_GROWTH
    if not retained_cells.any():
        raise InputError(
            "the radiance field is empty after fitting; raise --steps, and check that the camera poses belong to these "
            "photos"
        )
    return field.resample(retained_cells, resolution)


def fit_field(
    views: Sequence[View],
    region: Region,
    step_count: int,
    device: torch.device,
    seed: int = 0,
    on_step: Callable[[int], None] | None = None,
) -> RadianceField:
    """Fit a radiance field to views, in five stages of nondecreasing resolution with pruning after each.

    Args:
        views: The training views. NaN pixels are ignored.
        region: The region of interest, usually from `estimate_region`.
        step_count: The total number of optimizer steps.
        device: The device to fit on.
        seed: The seed for the choice of rays, their jitter and their background colors.
        on_step: Called after each step with the number of completed steps.

    Raises:
        InputError: If no cell has become opaque enough to be retained.
    """
    resolutions = _choose_resolutions(views, region)
    next_resolutions = [*resolutions[1:], resolutions[-1]]
    stage_end_steps = np.rint(step_count * np.cumsum([stage.step_fraction for stage in _STAGES])).astype(int).tolist()
    rays = _collect_training_rays(views, region, device)
    generator = torch.Generator(device).manual_seed(seed)

    field = _create_initial_field(views, region, resolutions[0], device)
    start_step = 0
    for end_step, next_resolution in zip(stage_end_steps, next_resolutions, strict=True):
        max_cell_weights = _optimize_stage(
            field,
            views,
            rays,
            step_indices=range(start_step, end_step),
            total_step_count=step_count,
            generator=generator,
            on_step=on_step,
        )
        field = _prune_and_resample(field, max_cell_weights, next_resolution)
        start_step = end_step
    return field
