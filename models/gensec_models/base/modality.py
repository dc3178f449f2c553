"""A modality is one kind of object, such as point clouds or images: its file I/O, header metadata and metrics."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from gensec_models.base.arrays import FloatArray, IntArray, Item, serialize_npy
from gensec_models.base.atomic import write_atomic
from gensec_models.base.errors import InputError, reraise_as_input_error
from gensec_models.base.medium import SAMPLES_DIRECTORY, Source, Tile, find_files
from gensec_models.base.metric import Metric, Scores, infer_metric

_SUMMARY_METRIC_COUNT = 3


class ItemSize(NamedTuple):
    """The size of an object, for plot axes such as symbols per point or bits per pixel.

    Attributes:
        element_count: The number of points, pixels or array entries.
        value_count: The number of scalar source values in all elements, such as three for each RGB pixel.
        element_name: What one element is called: `point`, `pixel` or `value`.
    """

    element_count: int
    value_count: int
    element_name: str


class PreprocessedItem(NamedTuple):
    """An object as the encoder gets it, and the metadata from which the receiver undoes the preprocessing.

    Attributes:
        item: The encoder's input, such as a centered and scaled cloud.
        header_metadata: Bytes for the frame header, such as the cloud's center and scale.
        keypoints: Indices of a cloud's keypoints in `item`.
        keypoint_class: The object class that the keypoint detector recognized.
        surface_points: More points of a cloud's file, normalized like `item`. Shape (point_count, 3).
    """

    item: Item
    header_metadata: bytes = b""
    keypoints: IntArray | None = None
    keypoint_class: str | None = None
    surface_points: FloatArray | None = None


class Modality:
    """Plain arrays in `.npy` files, which reach the codec unchanged. `Clouds`, `Scans` and `Pictures` extend it.

    A modality is immutable. Plain arrays have no metrics, so their codec defines `metrics`.
    """

    suffixes: tuple[str, ...] = (".npy",)
    """The file suffixes that `load` reads. `save` writes the first."""
    known_metrics: Mapping[str, Metric] = {}
    """How to display and rank each metric, by its name in `metrics`."""
    samples_directory: Path = SAMPLES_DIRECTORY
    """The bundled objects that are sent when the user names no file."""

    def replace_attributes(self, **attributes: Any) -> Self:
        """Return a shallow copy in which the given settings or methods are replaced."""
        modified = copy(self)
        vars(modified).update(attributes)
        return modified

    def load(self, path: Path) -> Item:
        """Read the object in a file."""
        item: Item = np.load(path)
        return item

    def save(self, item: Item, path: Path) -> None:
        """Write an object so that `load` reads it back."""
        write_atomic(path, serialize_npy(item))

    def load_tiles(self, path: Path, tile_count: int) -> list[Source]:
        """Read one file as `tile_count` objects to send. Only point clouds allow a count other than 1."""
        if tile_count != 1:
            raise InputError(f"{path}: only point clouds can be cut into tiles; omit --tiles {tile_count}")
        return [Source(path, self.load(path))]

    def read_sources(self, paths: Iterable[str | Path], tiles: int = 1) -> list[Source]:
        """Read the objects to send.

        Args:
            paths: Files and directories. If it is empty, the bundled samples are read.
            tiles: The number of tiles into which each point cloud is cut.

        Raises:
            InputError: A path is missing, or a file cannot be read.
        """
        sources = []
        for path in find_files(paths, self.suffixes, self.samples_directory):
            with reraise_as_input_error(f"{path}: the codec cannot read it:", OSError, ValueError, EOFError):
                sources += self.load_tiles(path, tiles)
        return sources

    def preprocess_item(self, source: Source) -> PreprocessedItem:
        """Split an object into the encoder's input and the metadata for the frame header."""
        return PreprocessedItem(source.item)

    def parse_header_metadata(self, codec_bytes: bytes, has_tile: bool) -> tuple[Tile | None, bytes]:
        """Split the `codec_bytes` field of a frame header into the modality's metadata and the codec's bytes.

        Args:
            codec_bytes: The header metadata from `preprocess_item`, followed by the codec's side information.
            has_tile: Whether the metadata may include a tile position.

        Returns:
            The tile position or None, and the codec's side information.

        Raises:
            ValueError: The metadata is malformed.
        """
        return None, codec_bytes

    def get_validation_error(self, item: Item) -> str | None:
        """Return why a decoder's output is not a valid object of this modality, or None if it is valid."""
        return None

    def postprocess_item(self, item: Item, codec_bytes: bytes | None) -> Item:
        """Undo `preprocess_item` on a decoded object. `codec_bytes` is None if no verified header arrived."""
        return item

    def metrics(self, sent: Item, received: Item) -> Scores:
        """Score a received object against the sent one. Plots show the first metric, and `best_of` ranks by it."""
        raise InputError("a codec of plain arrays must define metrics(sent, received)")

    def compute_metrics_to_original(self, original: FloatArray, received: Item) -> Scores:
        """Score a received object against all points of its file (`Source.original`), not only the sent subset."""
        return {}

    def compute_headerless_metrics(self, sent: Item, received: Item) -> Scores:
        """Score an object whose preprocessing could not be undone, because no verified header arrived."""
        return self.metrics(sent, received)

    def compute_merged_tile_metrics(self, sent_tiles: Sequence[Item], received_tiles: Sequence[Item]) -> Scores:
        """Score the union of the tiles that arrived against the union of all that were sent."""
        return self.metrics(np.concatenate(sent_tiles), np.concatenate(received_tiles))

    def make_outage_placeholder(self, sent: Item) -> Item:
        """Return the object that is scored when a frame fails: here, an array of zeros."""
        return np.zeros_like(sent)

    def outage_metrics(self, sent: Item) -> Scores:
        """Score a failed frame, so that it counts in a sweep's means."""
        return self.metrics(sent, self.make_outage_placeholder(sent))

    def score_frame(self, sent: Item, received: Item, has_header: bool) -> Scores:
        """Return a frame's metrics as Python floats for a report, with None for values that are not finite."""
        scores = self.metrics(sent, received) if has_header else self.compute_headerless_metrics(sent, received)
        return {name: _convert_to_finite_float(value) for name, value in scores.items()}

    def get_item_size(self, item: Item) -> ItemSize:
        """Count the elements and the scalar values of an object."""
        return ItemSize(element_count=item.size, value_count=item.size, element_name="value")

    def select_summary_metrics(self, names: list[str]) -> list[str]:
        """Return those of a run's metric `names` that its summary tables show."""
        return names[:_SUMMARY_METRIC_COUNT]

    def describe_metric(self, name: str) -> Metric:
        """Return the entry of `known_metrics` for `name`, or else one that is inferred from the name."""
        return self.known_metrics.get(name) or infer_metric(name)


def _convert_to_finite_float(value: float | None) -> float | None:
    """Return `value` as a Python float, or None if it is None, infinite or NaN."""
    if value is None or not np.isfinite(value):
        return None
    return float(value)
