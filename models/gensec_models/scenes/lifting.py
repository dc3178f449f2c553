"""Mask inverse rendering: lifting an object's 2D mask in one view to a 3D mask on a radiance field.

The 3D mask is projected into further views, where it prompts the segmentation model. The resulting 2D masks in turn
extend the 3D mask. Finally, the 3D mask separates the object from its background in every photo.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import PIL.Image
import torch
from scipy import ndimage

from gensec_models.base.arrays import BoolArray, FloatArray
from gensec_models.images.camera import Camera
from gensec_models.images.view import View
from gensec_models.scenes.field import RadianceField, dilate_grid
from gensec_models.scenes.mask_selection import select_interior_points
from gensec_models.scenes.rendering import render_field, trace_camera_rays

SegmentFunction = Callable[[View, FloatArray], tuple[BoolArray, FloatArray]]
"""Maps a view and points (N, 2) on the object to candidate masks (K, height, width) and their predicted IoUs (K,)."""

_MAX_TRACE_SIZE = 128
"""Masks are traced with at most this many rays per side, about the grid's resolution. More would add no detail."""
_NEGATIVE_VOTE_WEIGHT = 0.5
"""The weight of a pixel outside a 2D mask, relative to a pixel inside."""
_COVERAGE_THRESHOLD = 0.5
"""A pixel counts as object or as background if a larger fraction of it has that label."""
_MIN_MASK_AGREEMENT = 0.5
"""A candidate mask is rejected if its IoU with the projected 3D mask, over the labeled pixels, is lower."""

_CARVING_MARGIN_PIXELS = 2
"""A vertex counts as outside a 2D mask if it projects farther than this from it."""
_VIEWS_PER_TOLERATED_MISS = 5
"""A vertex is carved away if it is outside the mask in more than one in this many of the views that see it."""
_MAX_MASKS_PER_SIGHTING = 3
"""A vertex is also carved away if fewer than one in this many of the masks' cameras see it."""

_GAP_RADIUS_FRACTION = 0.06
"""Gaps up to this radius, relative to the square root of the object's area, may be artifacts of the field."""
_MIN_RESEGMENTED_GAP_FRACTION = 0.02
"""A view is segmented again only if its gaps exceed this fraction of the object's area."""

_MIN_BACKGROUND_COVERAGE = 0.3
"""To become opaque, a pixel's object coverage must exceed this value as well as its background coverage."""
_ALPHA_SLOPE = 4
"""How steeply alpha rises with the difference between those coverages."""
_MIN_OCCLUDED_ALPHA = 0.9
"""A background pixel is an occluder if the object, rendered alone, has a higher alpha there."""

_MIN_SOLID_DENSITY = -3.0
"""A cell is solid if one of its vertices has a higher raw density."""
_MIN_COMPONENT_FRACTION = 0.02
"""A connected component of solid cells is a floater if it is smaller than this fraction of the largest one."""


def sample_farthest_views(views: Sequence[View], count: int, first_view: View | None = None) -> list[View]:
    """Select views with well-separated cameras, by farthest point sampling of the camera positions.

    Args:
        views: The views to choose from.
        count: The number of views to return. The result is shorter if there are fewer distinct positions.
        first_view: The first view of the result, which need not be in `views`. By default `views[0]`.
    """
    selected_views = [first_view or views[0]]
    positions = np.array([view.camera.position for view in views])
    distances = np.full(len(views), np.inf)
    while len(selected_views) < count:
        distances = np.minimum(distances, np.linalg.norm(positions - selected_views[-1].camera.position, axis=1))
        if not distances.any():
            break
        selected_views.append(views[int(distances.argmax())])
    return selected_views


def _get_trace_camera(camera: Camera) -> Camera:
    """Return the camera downscaled to at most `_MAX_TRACE_SIZE` pixels per side."""
    width, height = camera.size
    scale = min(1, _MAX_TRACE_SIZE / max(width, height))
    return camera.with_size((round(width * scale), round(height * scale)))


def _resize_plane(plane: FloatArray | BoolArray, size: tuple[int, int]) -> FloatArray:
    """Resize a single-channel image bilinearly to `size` (width, height)."""
    image = PIL.Image.fromarray(plane.astype(np.float32))
    return np.asarray(image.resize(size, PIL.Image.Resampling.BILINEAR))


class VoxelMask:
    """A 3D segmentation of a radiance field.

    It holds a confidence at every vertex: positive on the object, negative on the background, and 0 if never observed.
    """

    def __init__(self, field: RadianceField) -> None:
        self._field = field
        self._confidence = torch.zeros_like(field.density)

    def add_mask(self, camera: Camera, mask: BoolArray) -> None:
        """Add the votes of a 2D mask (height, width) to the vertices, in proportion to their rendering weights.

        This is one gradient step on the mask projection loss with its negative term. That loss is linear in the
        confidence, so the step does not depend on earlier ones.
        """
        trace_camera = _get_trace_camera(camera)
        coverage = torch.tensor(_resize_plane(mask, trace_camera.size).ravel(), device=self._field.device)
        pixel_votes = coverage - _NEGATIVE_VOTE_WEIGHT * (1 - coverage)
        for chunk in trace_camera_rays(self._field, trace_camera):
            sample_votes = chunk.weights * pixel_votes[chunk.pixel_range][chunk.samples.ray_indices]
            interpolator = chunk.samples.interpolator
            self._confidence += interpolator.scatter_to_vertices(sample_votes[:, None], len(self._confidence))

    def carve(self, masks: Sequence[tuple[Camera, BoolArray]]) -> None:
        """Relabel object vertices as background if too many 2D masks exclude them, or too few cameras see them.

        This removes haze that lies in front of the object in one view, and so received that view's positive votes.
        """
        field = self._field
        vertex_indices = (self._confidence[:, 0] > 0).nonzero()[:, 0]
        contracted_points = field.vertices[vertex_indices].cpu().numpy() * field.cell_size - field.region.extent
        points = field.region.to_world(contracted_points)
        view_counts = np.zeros(len(points))
        miss_counts = np.zeros(len(points))
        for camera, mask in masks:
            is_visible = camera.is_in_frustum(points)
            pixel_coordinates, _ = camera.project(points[is_visible])
            columns, rows = pixel_coordinates.astype(int).T
            dilated_mask = ndimage.binary_dilation(mask, iterations=_CARVING_MARGIN_PIXELS)
            view_counts[is_visible] += 1
            miss_counts[is_visible] += ~dilated_mask[rows, columns]
        is_often_outside = _VIEWS_PER_TOLERATED_MISS * miss_counts > view_counts
        is_rarely_visible = _MAX_MASKS_PER_SIGHTING * view_counts < len(masks)
        self._confidence[vertex_indices[torch.from_numpy(is_often_outside | is_rarely_visible)]] *= -1

    def project(self, camera: Camera) -> tuple[FloatArray, FloatArray]:
        """Render the labels into a camera's image.

        Returns:
            The fraction of each pixel that shows the object, and the fraction that shows known background. Both have
            the shape (height, width). Unobserved and empty space counts for neither.
        """
        trace_camera = _get_trace_camera(camera)
        chunk_coverages = []
        for chunk in trace_camera_rays(self._field, trace_camera):
            confidence = chunk.samples.interpolator.interpolate(self._confidence)
            labels = torch.cat([confidence > 0, confidence < 0], dim=1)
            chunk_coverages.append(chunk.samples.sum_by_ray(chunk.weights[:, None] * labels))
        width, height = trace_camera.size
        object_coverage, background_coverage = torch.cat(chunk_coverages).T.cpu().numpy().reshape(2, height, width)
        return _resize_plane(object_coverage, camera.size), _resize_plane(background_coverage, camera.size)

    def extract_object_field(self) -> RadianceField:
        """Return a copy of the field with only the cells whose vertices have a positive total confidence."""
        is_object_cell = self._confidence[self._field.cell_vertex_indices, 0].sum(1) > 0
        return self._field.resample(self._field.to_dense_grid(is_object_cell), self._field.resolution)


@dataclass(frozen=True)
class _ProjectedLabels:
    """The pixels of a view that the 3D mask labels as object and as background, each (height, width)."""

    view: View
    is_object: BoolArray
    is_background: BoolArray


def _project_labels(voxel_mask: VoxelMask, view: View) -> _ProjectedLabels:
    """Project the 3D mask into a view, and threshold its coverages."""
    object_coverage, background_coverage = voxel_mask.project(view.camera)
    return _ProjectedLabels(
        view=view,
        is_object=object_coverage > _COVERAGE_THRESHOLD,
        is_background=background_coverage > _COVERAGE_THRESHOLD,
    )


def _segment_from_labels(labels: _ProjectedLabels, segment: SegmentFunction) -> BoolArray | None:
    """Prompt the segmenter with projected labels, and return its best mask that agrees with them, if any."""
    if not labels.is_object.any():
        return None
    masks, predicted_ious = segment(labels.view, select_interior_points(labels.is_object))
    intersections = (masks & labels.is_object).sum(axis=(1, 2))
    unions = labels.is_object.sum() + (masks & labels.is_background).sum(axis=(1, 2))
    agreements = intersections / unions
    # Agreement alone would favor the largest mask, which may include background that no view has labeled yet.
    best_index = np.where(agreements >= _MIN_MASK_AGREEMENT, agreements + predicted_ious, 0).argmax()
    if not agreements[best_index] >= _MIN_MASK_AGREEMENT:
        return None
    best_mask: BoolArray = masks[best_index]
    return best_mask


def lift_mask(
    field: RadianceField,
    views: Sequence[View],
    first_mask: BoolArray,
    segment: SegmentFunction,
    on_view: Callable[[int], None],
) -> tuple[VoxelMask, dict[str, BoolArray]]:
    """Build an object's 3D mask from its 2D mask in one view, by segmenting the other views one after another.

    Args:
        field: The field of the whole scene.
        views: The views to segment.
        first_mask: The object's mask in `views[0]`, shape (height, width).
        segment: The segmentation model.
        on_view: Called after each further view with the number of views processed so far.

    Returns:
        The 3D mask, and the accepted 2D masks by view name. A view is omitted if no candidate agreed with the 3D mask.
    """
    voxel_mask = VoxelMask(field)
    voxel_mask.add_mask(views[0].camera, first_mask)
    accepted_masks = [(views[0], first_mask)]
    pending_views = list(views[1:])
    while pending_views:
        # Continue with the view nearest to an accepted one, since it sees the most surface that is already labeled.
        accepted_positions = np.array([view.camera.position for view, _ in accepted_masks])
        distances = [np.linalg.norm(accepted_positions - view.camera.position, axis=1).min() for view in pending_views]
        next_view = pending_views.pop(int(np.argmin(distances)))
        mask = _segment_from_labels(_project_labels(voxel_mask, next_view), segment)
        if mask is not None:
            accepted_masks.append((next_view, mask))
            voxel_mask.add_mask(next_view.camera, mask)
        on_view(len(views) - len(pending_views))
    voxel_mask.carve([(view.camera, mask) for view, mask in accepted_masks])
    return voxel_mask, {view.name: mask for view, mask in accepted_masks}


def _find_gaps(mask: BoolArray) -> BoolArray:
    """Return the holes and narrow notches of a mask: the pixels that a closing with hole filling adds to it."""
    if not mask.any():
        return mask
    radius = _GAP_RADIUS_FRACTION * np.sqrt(mask.sum())
    padding = int(radius) + 2
    dilated = ndimage.distance_transform_edt(~np.pad(mask, padding)) <= radius
    closed: BoolArray = ndimage.distance_transform_edt(ndimage.binary_fill_holes(dilated)) > radius
    return closed[padding:-padding, padding:-padding] & ~mask


def resegment_views(
    voxel_mask: VoxelMask, views: Iterable[View], segment: SegmentFunction, max_view_count: int
) -> dict[str, BoolArray]:
    """Run the segmenter on the views in which the projected 3D mask has the largest gaps.

    Args:
        voxel_mask: The result of `lift_mask`.
        views: The candidate views.
        segment: The segmentation model.
        max_view_count: The maximum number of views to segment.

    Returns:
        The 2D masks that agree with the 3D mask, by view name.
    """
    candidates = []
    for view in views:
        labels = _project_labels(voxel_mask, view)
        gap_fraction = _find_gaps(labels.is_object).sum() / max(labels.is_object.sum(), 1)
        if gap_fraction > _MIN_RESEGMENTED_GAP_FRACTION:
            candidates.append((gap_fraction, labels))
    candidates.sort(key=lambda candidate: -candidate[0])

    masks = {}
    for _, labels in candidates[:max_view_count]:
        mask = _segment_from_labels(labels, segment)
        if mask is not None:
            masks[labels.view.name] = mask
    return masks


def remove_background(
    view: View, voxel_mask: VoxelMask, object_field: RadianceField, segmenter_mask: BoolArray | None = None
) -> View:
    """Make everything but the object transparent in a view.

    A gap in the projected 3D mask may be a real opening, or a part where the scene's field is too thin. The
    `segmenter_mask` decides which. Without it, the gap is marked as unknown, so that other views decide.

    Args:
        view: A view of the whole scene.
        voxel_mask: The object's 3D mask.
        object_field: The result of `voxel_mask.extract_object_field()`, which reveals where the object is occluded.
        segmenter_mask: The segmenter's 2D mask for this view, if there is one.

    Returns:
        The view with its pixels multiplied by the mask. Occluded and unknown pixels are NaN.
    """
    object_coverage, background_coverage = voxel_mask.project(view.camera)
    coverage_margin = object_coverage - np.maximum(background_coverage, _MIN_BACKGROUND_COVERAGE)
    alpha = (0.5 + _ALPHA_SLOPE * coverage_margin).clip(0, 1)
    is_gap = ndimage.binary_dilation(_find_gaps(alpha > _COVERAGE_THRESHOLD)) & (alpha < 1)

    unoccluded_alpha = render_field(object_field, _get_trace_camera(view.camera))[..., 3]
    may_show_object = _resize_plane(unoccluded_alpha, view.camera.size) > _MIN_OCCLUDED_ALPHA
    if segmenter_mask is None:
        may_show_object |= is_gap
    else:
        alpha = np.where(is_gap, segmenter_mask, alpha * ndimage.binary_dilation(segmenter_mask))
    is_unknown = may_show_object & (alpha < _COVERAGE_THRESHOLD)
    return replace(view, pixels=np.where(is_unknown[..., None], np.nan, view.pixels * alpha[..., None]))


def remove_floaters(field: RadianceField) -> RadianceField:
    """Return the field without its floaters: disconnected solid components that are tiny beside the largest one."""
    is_solid_cell = field.density[field.cell_vertex_indices, 0].amax(1) > _MIN_SOLID_DENSITY
    solid_grid = field.to_dense_grid(is_solid_cell).cpu().numpy()
    if not solid_grid.any():
        return field
    component_labels, _ = ndimage.label(solid_grid, structure=np.ones((3, 3, 3)))
    component_sizes = np.bincount(component_labels[solid_grid])
    is_in_large_component = component_sizes[component_labels] >= _MIN_COMPONENT_FRACTION * component_sizes.max()
    # Retain two more cells in every direction, which hold the surface's semi-transparent boundary.
    retained_cells = dilate_grid(dilate_grid(torch.from_numpy(is_in_large_component).to(field.device)))
    return field.resample(retained_cells & field.occupied, field.resolution)
