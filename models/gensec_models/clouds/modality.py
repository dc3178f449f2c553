"""The modality of small objects: point clouds that are sent as 1,024 normalized points."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import numpy as np

from gensec_models.base.arrays import FloatArray, Item
from gensec_models.base.limits import OBJECT_POINT_COUNT
from gensec_models.base.medium import Source, Tile
from gensec_models.base.metric import Metric, Scores
from gensec_models.base.modality import ItemSize, Modality, PreprocessedItem
from gensec_models.clouds.files import SUFFIXES, read_point_cloud_data, read_points, write_ply
from gensec_models.clouds.metrics import (
    compare,
    compute_distance_metrics,
    compute_nearest_distances,
    normalize_to_unit_ball,
)
from gensec_models.clouds.point_cloud import PointCloud
from gensec_models.clouds.point_cloud_data import PointCloudData
from gensec_models.clouds.pose import Pose
from gensec_models.clouds.sampling import sample_additional_points
from gensec_models.clouds.scan_metrics import compute_psnr_db, compute_psnr_peak
from gensec_models.clouds.sources import build_tile_sources, get_mesh_sample_count
from gensec_models.clouds.tiles import parse_tile, serialize_tile

CLOUD_METRICS: Mapping[str, Metric] = {
    "cd": Metric("CD", pattern=".2f", in_thousandths=True, never_negative=True),
    "hd": Metric("HD", pattern=".3f", never_negative=True),
    "emd": Metric("EMD", pattern=".3f", never_negative=True),
    "mse": Metric("MSE", never_negative=True),
    "d1_psnr_db": Metric("unit-ball PSNR", "dB", higher_is_better=True),
    "f_score": Metric("F-score", higher_is_better=True),
    "source_d1_db": Metric("D1 to the file", "dB", ".1f", higher_is_better=True),
    "source_rms_error": Metric("RMS error to the file", pattern=".3g", never_negative=True),
    "source_max_error": Metric("largest error to the file", pattern=".3g", never_negative=True),
}


@cache
def get_halton_points() -> FloatArray:
    """Return 4,096 Halton points in the unit cube around the origin. Every prefix of them fills it evenly."""
    from scipy.stats import qmc  # Importing it takes half a second.

    points: FloatArray = qmc.Halton(3, scramble=False).random(4 * OBJECT_POINT_COUNT) - 0.5
    return points


def make_solid_ball(points: FloatArray) -> FloatArray:
    """Return 1,024 points that fill a ball with the center and the RMS radius of `points`."""
    cube = get_halton_points()
    ball = cube[np.linalg.norm(cube, axis=1) < 0.5][:OBJECT_POINT_COUNT]
    normalized_ball = Pose.of(ball).normalise(ball)
    return Pose.of(points.astype(float)).restore(normalized_ball)


def _subsample_evenly(points: FloatArray, point_count: int) -> FloatArray:
    """Return `point_count` rows of `points`, at evenly spaced indices."""
    return np.take(points, np.arange(point_count) * len(points) // point_count, axis=0)


@dataclass(frozen=True, eq=False, kw_only=True)
class Clouds(Modality):
    """Point clouds as small objects: 1,024 or more points in farthest-point order.

    A codec gets the first 1,024, centered and scaled to an RMS radius of 1. The center and the scale (the pose) go in
    the frame header, followed by a tile's position. A failed frame is scored as a solid ball with the object's pose.

    Attributes:
        emd: Whether the metrics include the exact earth mover's distance, which is slow.
        keep_outliers: Whether isolated points and empty sensor returns are sent too.
        columns: The meaning of each column of a table, an array or a `.bin` file, in the syntax of `--columns`.
    """

    emd: bool = False
    keep_outliers: bool = False
    columns: str | None = None

    suffixes = SUFFIXES
    known_metrics = CLOUD_METRICS

    def load(self, path: Path) -> Item:
        """Read the points of a cloud or mesh file, as shape (point_count, 3)."""
        return read_points(path, columns=self.columns)

    def save(self, item: Item, path: Path) -> None:
        """Write plain points or a scan as a PLY file."""
        write_ply(path, item)

    def load_tiles(self, path: Path, tile_count: int) -> list[Source]:
        """Read one file as `tile_count` small objects."""
        has_custom_loader = getattr(self.load, "__func__", None) is not Clouds.load
        if has_custom_loader:
            contents = PointCloudData(np.asarray(self.load(path), float))
        else:
            contents = read_point_cloud_data(path, get_mesh_sample_count(tile_count), columns=self.columns)
        return self.make_sources(path, contents, tile_count)

    def make_sources(self, path: Path, contents: PointCloudData, tile_count: int) -> list[Source]:
        """Turn points that were already read, from a file or a socket, into `tile_count` objects to send."""
        return build_tile_sources(path, contents, tile_count, self.keep_outliers)

    def select_encoder_points(self, item: Item) -> FloatArray:
        """Return the 1,024 points of an object that the encoder gets, before normalization."""
        return item[:OBJECT_POINT_COUNT].astype(float)

    def preprocess_item(self, source: Source) -> PreprocessedItem:
        """Normalize the object, and put its pose and tile position into the header metadata."""
        points = self.select_encoder_points(source.item)
        pose = Pose.of(points)
        surface_points = None
        if source.original is not None:
            surface_points = sample_additional_points(source.item[:OBJECT_POINT_COUNT], source.original)
        return PreprocessedItem(
            item=pose.normalise(points),
            header_metadata=pose.to_bytes() + serialize_tile(source.tile),
            surface_points=None if surface_points is None else pose.normalise(surface_points),
        )

    def parse_header_metadata(self, codec_bytes: bytes, has_tile: bool) -> tuple[Tile | None, bytes]:
        """Skip the pose, and return the tile position or None, and the codec's side information."""
        pose_length = len(Pose.from_bytes(codec_bytes).to_bytes())
        remaining_bytes = codec_bytes[pose_length:]
        tile = parse_tile(remaining_bytes) if has_tile else None
        return tile, remaining_bytes[len(serialize_tile(tile)) :]

    def get_validation_error(self, item: Item) -> str | None:
        """Return why a decoder's output is not a list of finite 3D points, or None if it is."""
        if item.size == 0 or item.size % 3 != 0 or (item.ndim > 1 and item.shape[-1] != 3):
            return f"the codec gave the shape {item.shape}, not (points, 3)"
        if not np.isfinite(item).all():
            return "the codec gave points that are not finite"
        return None

    def postprocess_item(self, item: Item, codec_bytes: bytes | None) -> Item:
        """Restore the source's coordinates. Without a header the pose is unknown, so scale to the unit ball."""
        points = item.reshape(-1, 3)
        if codec_bytes is None:
            return normalize_to_unit_ball(points)
        return Pose.from_bytes(codec_bytes).restore(points)

    def metrics(self, sent: Item, received: Item) -> Scores:
        """Compare the first 1,024 sent points with as many received ones. Fewer received points get no score.

        More points than the reference has would lower the Chamfer distance, so the received cloud is subsampled.
        """
        reference = sent[:OBJECT_POINT_COUNT]
        if len(received) < len(reference):
            return {}
        return asdict(compare(reference, _subsample_evenly(received, len(reference)), self.emd))

    def compute_metrics_to_original(self, original: FloatArray, received: Item) -> Scores:
        """Return the RMS error, the largest error and MPEG's D1 PSNR between the whole file and the received points."""
        distances_by_direction = compute_nearest_distances(original, PointCloud.from_array(received).points)
        rms_error = max(float(np.sqrt(np.mean(values**2))) for values in distances_by_direction)
        return {
            "source_rms_error": rms_error,
            "source_max_error": max(float(values.max()) for values in distances_by_direction),
            "source_d1_db": compute_psnr_db(3 * compute_psnr_peak(original) ** 2, rms_error**2),
        }

    def compute_headerless_metrics(self, sent: Item, received: Item) -> Scores:
        """Score in the unit ball, where `postprocess_item` leaves an object without a pose."""
        return self.metrics(normalize_to_unit_ball(sent[:OBJECT_POINT_COUNT]), received)

    def compute_merged_tile_metrics(self, sent_tiles: Sequence[Item], received_tiles: Sequence[Item]) -> Scores:
        """Return the Chamfer and Hausdorff distances between the merged tiles, at equal points for each tile."""
        tile_point_count = len(sent_tiles[0])
        if min(map(len, received_tiles)) < tile_point_count:
            return {}
        subsampled_tiles = [_subsample_evenly(tile, tile_point_count) for tile in received_tiles]
        return asdict(compute_distance_metrics(np.concatenate(sent_tiles), np.concatenate(subsampled_tiles)))

    def make_outage_placeholder(self, sent: Item) -> Item:
        """Return a solid ball with the object's center and RMS radius."""
        return make_solid_ball(sent[:OBJECT_POINT_COUNT])

    def get_item_size(self, item: Item) -> ItemSize:
        """Count the points that the encoder gets, and their coordinates."""
        point_count = len(item[:OBJECT_POINT_COUNT])
        return ItemSize(element_count=point_count, value_count=3 * point_count, element_name="point")


def with_emd(modality: Modality, enabled: bool) -> Modality:
    """Return a copy of a point-cloud `modality` with the earth mover's distance on or off. Others pass unchanged."""
    return modality.replace_attributes(emd=enabled) if isinstance(modality, Clouds) else modality


def uses_emd(modality: Modality) -> bool:
    """Return whether `modality` scores point clouds by the earth mover's distance too."""
    return isinstance(modality, Clouds) and modality.emd
