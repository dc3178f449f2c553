"""Selecting the mask of a whole object, where a segmentation model would as readily return one of its parts."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from gensec_models.base.arrays import BoolArray, FloatArray

PointSegmentFunction = Callable[[FloatArray], tuple[BoolArray, FloatArray]]
"""Maps points (N, 2) on an object in one image to candidate masks (K, height, width) and their predicted IoUs (K,)."""

_PROMPT_POINT_COUNT = 3
_INTERIOR_DEPTH_DIVISOR = 3
"""A prompt point's distance from the mask's boundary is at least the largest such distance divided by this."""

_CONFIDENT_IOU = 0.85
_CONFIDENT_IOU_MARGIN = 0.1
"""A mask is confident if its predicted IoU reaches `_CONFIDENT_IOU`, or is within this margin of the highest one."""
_MIN_OBJECT_AREA_FRACTION = 0.08
"""A confident mask that covers more of the image, and does not touch its border, is a plausible whole object."""
_MIN_SUPPORT_AREA_FRACTION = 0.45
"""Beside such an object, a mask that covers more than this and touches the border is its support, such as a table."""
_SAME_OBJECT_IOU = 0.6
"""Masks that overlap the largest confident one by this IoU are alternative outlines of the same object."""
_DUPLICATE_IOU = 0.8
"""A mask that overlaps an already listed one by this IoU is not offered as a further choice."""
_MAX_CHOICE_COUNT = 4


def select_interior_points(mask: BoolArray) -> FloatArray:
    """Return three pixel coordinates (x, y) that are deep inside a nonempty mask and far from each other."""
    boundary_distances = ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1]
    rows, columns = np.nonzero(boundary_distances >= boundary_distances.max() / _INTERIOR_DEPTH_DIVISOR)
    candidates = np.column_stack([columns, rows]) + 0.5
    candidate_depths = boundary_distances[rows, columns]
    # The initial value exceeds any distance within the image.
    distances_to_selected = np.full(len(candidates), float(sum(mask.shape)))
    points = []
    for _ in range(_PROMPT_POINT_COUNT):
        point = candidates[(candidate_depths * distances_to_selected).argmax()]
        points.append(point)
        distances_to_selected = np.minimum(distances_to_selected, np.linalg.norm(candidates - point, axis=1))
    return np.array(points)


def _compute_ious(masks: BoolArray, reference_mask: BoolArray) -> FloatArray:
    """Return the intersection over union of each of `masks` (K, height, width) with one reference mask."""
    intersections = (masks & reference_mask).sum(axis=(1, 2))
    unions = (masks | reference_mask).sum(axis=(1, 2))
    ious: FloatArray = intersections / np.maximum(unions, 1)
    return ious


def _select_whole_object_mask(masks: BoolArray, predicted_ious: FloatArray) -> BoolArray:
    """Return the best-scoring mask of the largest confidently segmented object, not of the table or floor below it."""
    area_fractions = masks.mean(axis=(1, 2))
    is_confident = predicted_ious >= min(_CONFIDENT_IOU, predicted_ious.max() - _CONFIDENT_IOU_MARGIN)
    touches_border = masks.sum(axis=(1, 2)) > masks[:, 1:-1, 1:-1].sum(axis=(1, 2))
    is_whole_object = is_confident & ~touches_border & (area_fractions > _MIN_OBJECT_AREA_FRACTION)
    if is_whole_object.any():
        is_support = touches_border & (area_fractions > _MIN_SUPPORT_AREA_FRACTION)
        is_confident &= ~is_support
    largest_mask = masks[np.where(is_confident, area_fractions, 0).argmax()]
    is_same_object = _compute_ious(masks, largest_mask) >= _SAME_OBJECT_IOU
    best_mask: BoolArray = masks[np.where(is_same_object, predicted_ious, -1).argmax()]
    return best_mask


def rank_masks(masks: BoolArray, predicted_ious: FloatArray) -> list[BoolArray]:
    """Order a segmenter's candidate masks as choices for the user.

    Args:
        masks: Shape (K, height, width).
        predicted_ious: The segmenter's quality score for each mask, shape (K,).

    Returns:
        At most four distinct masks: the most likely whole object, and then the alternatives by decreasing area.
    """
    choices = [_select_whole_object_mask(masks, predicted_ious)]
    for mask in masks[np.argsort(-predicted_ious)]:
        if len(choices) == _MAX_CHOICE_COUNT:
            break
        if mask.any() and _compute_ious(np.array(choices), mask).max() < _DUPLICATE_IOU:
            choices.append(mask)
    alternatives = sorted(choices[1:], key=lambda mask: int(np.count_nonzero(mask)), reverse=True)
    return [choices[0], *alternatives]


def propose_masks_for_clicks(segment: PointSegmentFunction, clicks: FloatArray) -> list[BoolArray]:
    """Return the masks that a user's clicks may mean, starting with the whole object.

    A click on an eye gives the head a low score, while a click on the cheek gives it a high one. So the segmenter is
    prompted again at interior points of each initial mask, and all masks that contain the user's clicks are ranked.

    Args:
        segment: The segmentation model, bound to the image.
        clicks: Pixel coordinates (x, y) on the object, shape (N, 2).

    Returns:
        Masks (height, width) in the order of `rank_masks`.
    """
    initial_masks, initial_ious = segment(clicks)
    all_masks = list(initial_masks)
    all_ious = list(initial_ious)
    for initial_mask in initial_masks:
        if not initial_mask.any():
            continue
        for point in select_interior_points(initial_mask):
            point_masks, point_ious = segment(point[None])
            best_index = point_ious.argmax()
            all_masks.append(point_masks[best_index])
            all_ious.append(point_ious[best_index])

    masks = np.array(all_masks)
    columns, rows = clicks.astype(int).T
    # A click may miss a mask by one pixel.
    contains_clicks = ndimage.maximum_filter(masks, size=(1, 3, 3))[:, rows, columns].all(axis=1)
    if not contains_clicks.any():
        return rank_masks(initial_masks, initial_ious)
    return rank_masks(masks[contains_clicks], np.array(all_ious)[contains_clicks])
