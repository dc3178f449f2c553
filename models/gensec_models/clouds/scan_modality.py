"""The modalities of scans: point clouds that are sent with all their points, and with colors or intensity."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from gensec_models.base.arrays import FloatArray, Item
from gensec_models.base.errors import InputError
from gensec_models.base.limits import DENSE_CODEC_THRESHOLD_POINTS
from gensec_models.base.medium import SAMPLES_DIRECTORY, Source, Tile
from gensec_models.base.metric import Metric, Scores
from gensec_models.base.modality import ItemSize, PreprocessedItem
from gensec_models.clouds.files import (
    SCAN_MESH_SAMPLE_COUNT,
    build_scan,
    is_written_scan,
    read_point_cloud_data,
    read_scan,
)
from gensec_models.clouds.modality import CLOUD_METRICS, Clouds, make_solid_ball
from gensec_models.clouds.outliers import remove_outliers
from gensec_models.clouds.point_cloud import PointCloud
from gensec_models.clouds.point_cloud_data import PointCloudData
from gensec_models.clouds.scan import as_scan, is_scan
from gensec_models.clouds.scan_metrics import compare_scans

SCAN_METRICS: Mapping[str, Metric] = {
    **CLOUD_METRICS,
    "d1_db": Metric("D1", "dB", ".1f", higher_is_better=True),
    "d2_db": Metric("D2", "dB", ".1f", higher_is_better=True),
    "y_db": Metric("Y-PSNR", "dB", ".1f", higher_is_better=True),
    "intensity_db": Metric("intensity", "dB", ".1f", higher_is_better=True),
    "rms_error": Metric("RMS error", pattern=".3g", never_negative=True),
    "max_error": Metric("largest error", pattern=".3g", never_negative=True),
    "max_stray": Metric("farthest stray", pattern=".3g", never_negative=True),
    "peak": Metric("peak", never_negative=True),
}
_SUMMARY_METRICS = ("d1_db", "d2_db", "y_db", "intensity_db", "rms_error", "cd", "hd", "emd")
# A scan's header holds its origin and voxel size in float32, so both must stay well inside that type's range.
_MAX_COORDINATE = 1e30
_MIN_EXTENT = 1e-20
_MID_GRAY = 128


def is_large_cloud(contents: PointCloudData) -> bool:
    """Return whether a file is a mesh, or has too many finite points to be sent as a small object by default."""
    return contents.is_mesh or bool(np.isfinite(contents.points).all(1).sum() > DENSE_CODEC_THRESHOLD_POINTS)


def _check_coordinate_range(path: Path, points: FloatArray) -> None:
    """Raise InputError if a scan's coordinates are too large, or if it has no extent."""
    lower_corner, upper_corner = np.transpose([(axis.min(), axis.max()) for axis in points.T])
    if np.abs([lower_corner, upper_corner]).max() > _MAX_COORDINATE:
        raise InputError(f"{path}: has coordinates beyond {_MAX_COORDINATE:g}; rescale the scan")
    if (upper_corner - lower_corner).max() < _MIN_EXTENT:
        raise InputError(f"{path}: all its points have the same coordinates")


def _fill_missing_attribute(sent: PointCloud, received: Item) -> Item:
    """Return `received`, with the middle of the sent attribute's range at every point if no attribute arrived."""
    received_cloud = PointCloud.from_array(received)
    if received_cloud.attribute_name is not None:
        return received
    if sent.colors is not None:
        return as_scan(received_cloud.points, np.asarray(_MID_GRAY))
    if sent.intensity is not None:
        mid_intensity = (sent.intensity.min() + sent.intensity.max()) / 2
        return as_scan(received_cloud.points, intensity=np.asarray(mid_intensity))
    return received


@dataclass(frozen=True, eq=False)
class Scans(Clouds):
    """Point clouds as scans: structured arrays of every point of a file, with its colors or intensity.

    A scan is scored against all its points. Plain arrays of points, such as the point codec's output, are handled as
    in `Clouds`.

    Attributes:
        attributes: Whether colors or intensity are read.
    """

    attributes: bool = True

    known_metrics = SCAN_METRICS
    samples_directory = SAMPLES_DIRECTORY / "dense"

    def load(self, path: Path) -> Item:
        """Read a file that `save` wrote, as the kind of object that was saved: a scan or plain points."""
        return read_scan(path) if is_written_scan(path) else super().load(path)

    def load_tiles(self, path: Path, tile_count: int) -> list[Source]:
        """Read one file with its attribute, and pass it to `make_sources`."""
        contents = read_point_cloud_data(path, SCAN_MESH_SAMPLE_COUNT, self.attributes, self.columns)
        return self.make_sources(path, contents, tile_count)

    def make_sources(self, path: Path, contents: PointCloudData, tile_count: int) -> list[Source]:
        """Turn points that were already read into one scan, without invalid points and outliers."""
        if tile_count != 1:
            raise InputError(f"{path}: a scan is sent whole; omit --tiles {tile_count}, or add --model default")
        try:
            finite_scan = build_scan(path, contents, self.attributes)
        except InputError as error:  # The points have been read already, so the attribute is at fault.
            finite_scan = build_scan(path, contents, False)
            contents = contents.with_note(f"sent without colors or intensity, since {error}")
        if len(finite_scan) == 0:
            raise InputError(f"{path}: contains no finite points")

        scan = finite_scan
        original = None
        if not (self.keep_outliers or contents.is_mesh):
            scan, outliers = remove_outliers(finite_scan)
            if len(outliers) > 0:
                original = np.concatenate([PointCloud.from_array(scan).points, outliers])
        _check_coordinate_range(path, PointCloud.from_array(scan).points)
        dropped_count = len(contents.points) - len(scan)
        return [
            Source(path, scan, outliers_dropped=dropped_count, note=contents.note, original=original, crs=contents.crs)
        ]

    def preprocess_item(self, source: Source) -> PreprocessedItem:
        """Pass a scan on unchanged, and normalize a small object."""
        return PreprocessedItem(source.item) if is_scan(source.item) else super().preprocess_item(source)

    def get_validation_error(self, item: Item) -> str | None:
        """Return why a decoder's output does not hold finite 3D points, or None if it does."""
        return super().get_validation_error(PointCloud.from_array(item).points)

    def postprocess_item(self, item: Item, codec_bytes: bytes | None) -> Item:
        """Pass a scan on unchanged, and restore the pose of a small object."""
        return item if is_scan(item) else super().postprocess_item(item, codec_bytes)

    def metrics(self, sent: Item, received: Item) -> Scores:
        """Return MPEG's metrics for a sent scan, and those of `Clouds` for a small object.

        An attribute that did not arrive is scored as the middle of its range.
        """
        if not is_scan(sent):
            return super().metrics(sent, PointCloud.from_array(received).points)
        return compare_scans(sent, _fill_missing_attribute(PointCloud.from_array(sent), received))

    def compute_headerless_metrics(self, sent: Item, received: Item) -> Scores:
        """Score a small object in the unit ball. A scan without its header gets no score."""
        return {} if is_scan(sent) else super().compute_headerless_metrics(sent, received)

    def make_outage_placeholder(self, sent: Item) -> Item:
        """Return a solid ball with the center and the RMS radius of the scan or small object."""
        if is_scan(sent):
            return make_solid_ball(PointCloud.from_array(sent).points)
        return super().make_outage_placeholder(sent)

    def get_item_size(self, item: Item) -> ItemSize:
        """Count the points, and their coordinates and attribute values."""
        if not is_scan(item):
            return super().get_item_size(item)
        cloud = PointCloud.from_array(item)
        values_per_point = 3
        if cloud.colors is not None:
            values_per_point += 3
        elif cloud.intensity is not None:
            values_per_point += 1
        return ItemSize(element_count=len(cloud), value_count=values_per_point * len(cloud), element_name="point")

    def select_summary_metrics(self, names: list[str]) -> list[str]:
        """Return the PSNRs, the RMS error and the distances among `names`, in a fixed order."""
        return [name for name in _SUMMARY_METRICS if name in names]


class ScansOnly(Scans):
    """The modality of a codec that takes nothing but scans, and codes their position itself."""

    def preprocess_item(self, source: Source) -> PreprocessedItem:
        """Convert plain points to a scan, and drop the attribute if `attributes` is false."""
        cloud = PointCloud.from_array(source.item)
        if is_scan(source.item) and (self.attributes or cloud.attribute_name is None):
            return PreprocessedItem(source.item)
        return PreprocessedItem(as_scan(cloud.points))

    def parse_header_metadata(self, codec_bytes: bytes, has_tile: bool) -> tuple[Tile | None, bytes]:
        """Return all bytes as side information, since these frames have neither pose nor tile position."""
        return None, codec_bytes


@dataclass(frozen=True, eq=False)
class ScansOrObjects(Scans):
    """The modality of a dispatcher that has codecs for both scans and small objects.

    Attributes:
        scan_policy: Which files are read as scans. `large` is meshes and large clouds, and `large-untiled` is the
            same unless tiles are requested.
    """

    scan_policy: Literal["all", "large", "large-untiled", "none"] = "large"

    samples_directory = SAMPLES_DIRECTORY

    def _reads_as_scan(self, contents: PointCloudData, tile_count: int) -> bool:
        """Apply `scan_policy` to one file."""
        match self.scan_policy:
            case "all":
                return True
            case "large":
                return is_large_cloud(contents)
            case "large-untiled":
                return tile_count == 1 and is_large_cloud(contents)
            case "none":
                return False

    def make_sources(self, path: Path, contents: PointCloudData, tile_count: int) -> list[Source]:
        """Turn points that were already read into one scan, or into `tile_count` small objects."""
        if self._reads_as_scan(contents, tile_count):
            return super().make_sources(path, contents, tile_count)
        return Clouds.make_sources(self, path, contents, tile_count)
