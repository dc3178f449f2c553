"""Converts a sent and a received point cloud to the compact form that viewer.js draws in the HTML report."""

from base64 import b64encode
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gensec.runs.records import FrameRecord, ScanRecord
from gensec_models.base.arrays import FloatArray, Item, NumericArray
from gensec_models.clouds.nearest import build_kd_tree, query_nearest_distances
from gensec_models.clouds.sampling import subsample_evenly
from gensec_models.clouds.scan import get_points, is_scan
from gensec_models.clouds.scan_modality import Scans
from gensec_models.clouds.viewing import estimate_point_spacing, get_display_colors, guess_up_axis

STEPS_PER_RADIUS = 8192
"""Coordinates are stored as int16, in units of the reference cloud's radius divided by this."""

_MAX_COORDINATE = np.iinfo(np.int16).max
_MAX_ERROR_LEVEL = np.iinfo(np.uint8).max
_PAGE_POINT_BUDGET = 3_000_000
"""The number of points that is divided among all clouds of a page, within the following limits for each cloud."""
_MIN_POINT_LIMIT = 16_384
_MAX_POINT_LIMIT = 1_200_000
_BOUNDS_POINT_COUNT = 16_384
"""The number of points from which a cloud's center and radius are estimated."""
_FULL_SCALE_TO_RMS_ERROR = 4
"""The end of the error color scale, as a multiple of the received cloud's RMS error."""
_SMALL_OBJECT_DOT_SCALE = 0.22
"""A small object's dots have this fraction of the size that would cover its surface."""
_SCAN_CANVAS_PIXELS = 900
_SMALL_OBJECT_CANVAS_PIXELS = 560


class CanvasData(NamedTuple):
    """One cloud, as the `data-` attributes of its canvas element. Arrays are in base64, and empty if absent.

    Attributes:
        points: Little-endian int16 coordinates, shape (point_count, 3). See `STEPS_PER_RADIUS`.
        colors: RGB as uint8, shape (point_count, 3).
        errors: Each point's position on the error color scale as uint8, shape (point_count,).
        dot_size: The side of the square that is drawn for each point, in units of the radius.
        size_pixels: The width and height of the canvas.
    """

    points: str
    colors: str
    errors: str
    dot_size: float
    size_pixels: int


class ViewerData(NamedTuple):
    """The views of one frame or merged scan, which rotate together.

    Attributes:
        canvases: The clouds, keyed by "sent" and "received". Either may be absent.
        up_axis: The axis that initially points up, such as "z" or "-y".
        full_scale_error: The distance at the end of the error color scale, or None if there are no errors to show.
        is_scan: Whether the clouds are scans, which get the full width of the page.
    """

    canvases: dict[str, CanvasData]
    up_axis: str
    full_scale_error: float | None
    is_scan: bool


def _encode_base64(array: NumericArray | None) -> str:
    """Return an array's bytes in base64, or an empty string for None."""
    return "" if array is None else b64encode(np.ascontiguousarray(array).data).decode()


def _build_canvas_data(cloud: Item, reference: Item, error_levels: NumericArray | None) -> CanvasData:
    """Quantize `cloud` relative to the unit ball of `reference`, so that a wrong position or scale is visible."""
    reference_points = subsample_evenly(get_points(reference), _BOUNDS_POINT_COUNT)
    center = (reference_points.min(0) + reference_points.max(0)) / 2
    radius = np.linalg.norm(reference_points - center, axis=1).max() or 1
    points = (get_points(cloud) - center) / radius
    quantized_points = np.clip(points * STEPS_PER_RADIUS, -_MAX_COORDINATE, _MAX_COORDINATE).astype("<i2")
    dot_size = estimate_point_spacing(points)
    if not is_scan(cloud):
        dot_size *= _SMALL_OBJECT_DOT_SCALE
    return CanvasData(
        points=_encode_base64(quantized_points),
        colors=_encode_base64(get_display_colors(cloud, reference)),
        errors=_encode_base64(error_levels),
        dot_size=dot_size,
        size_pixels=_SCAN_CANVAS_PIXELS if is_scan(reference) else _SMALL_OBJECT_CANVAS_PIXELS,
    )


def _compute_nearest_distances(cloud: Item, target: Item) -> FloatArray:
    """Return the distance from each point of `cloud` to the nearest point of `target`."""
    return query_nearest_distances(build_kd_tree(get_points(target)), get_points(cloud))


def build_viewer_data(
    record: FrameRecord | ScanRecord, run_directory: Path, section_count: int, *, is_pose_restored: bool
) -> ViewerData | None:
    """Load, subsample and quantize the sent and received clouds of a record.

    A point's error is its distance to the nearest point of the other cloud, before that cloud is subsampled.

    Args:
        record: Names the two files.
        run_directory: The directory that the record's paths are relative to.
        section_count: The number of frames and scans on the page, among which the point budget is divided.
        is_pose_restored: Whether the received cloud is in the sent cloud's coordinates. If not, each cloud is
            normalized separately, and no errors are computed.

    Returns:
        The viewer's data, or None if the record has no PLY file.
    """
    file_names = {"sent": record.reference, "received": record.output}
    clouds = {
        side: Scans().load(run_directory / name) for side, name in file_names.items() if name and name.endswith(".ply")
    }
    if not clouds:
        return None
    reference = clouds["sent"] if "sent" in clouds else clouds["received"]
    points_per_cloud = _PAGE_POINT_BUDGET // (len(file_names) * section_count)
    point_limit = int(np.clip(points_per_cloud, _MIN_POINT_LIMIT, _MAX_POINT_LIMIT))
    displayed_clouds = {side: subsample_evenly(cloud, point_limit) for side, cloud in clouds.items()}

    error_levels: dict[str, NumericArray] = {}
    full_scale_error = None
    if is_pose_restored and "sent" in clouds and "received" in clouds:
        errors = {
            "sent": _compute_nearest_distances(displayed_clouds["sent"], clouds["received"]),
            "received": _compute_nearest_distances(displayed_clouds["received"], clouds["sent"]),
        }
        rms_error = np.sqrt(np.mean(errors["received"] ** 2))
        full_scale_error = _FULL_SCALE_TO_RMS_ERROR * rms_error or 1
        for side, distances in errors.items():
            levels = _MAX_ERROR_LEVEL * distances / full_scale_error
            error_levels[side] = levels.clip(0, _MAX_ERROR_LEVEL).astype(np.uint8)

    canvases = {
        side: _build_canvas_data(cloud, reference if is_pose_restored else cloud, error_levels.get(side))
        for side, cloud in displayed_clouds.items()
    }
    return ViewerData(
        canvases=canvases,
        up_axis=guess_up_axis(reference),
        full_scale_error=full_scale_error,
        is_scan=is_scan(reference),
    )
