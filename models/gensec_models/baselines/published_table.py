"""A table of bit counts and quality, such as a paper's, as a baseline behind the link's channel code."""

import csv
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from gensec_models.base.arrays import FloatArray, Item
from gensec_models.base.errors import InputError, reraise_as_input_error
from gensec_models.base.medium import Source
from gensec_models.base.metric import Scores
from gensec_models.base.modality import ItemSize, Modality, PreprocessedItem
from gensec_models.base.text import open_text
from gensec_models.clouds.scan_modality import Scans
from gensec_models.codecs.byte_codec import ByteCodec
from gensec_models.codecs.interface import DoesNotFit
from gensec_models.images.modality import IMAGE_METRICS, Pictures

_SCAN_METRIC_NAMES = ("d1_db", "d2_db", "y_db", "intensity_db")
_METRIC_NAMES = (*_SCAN_METRIC_NAMES, *IMAGE_METRICS)
_SIZE_COLUMNS = ("bits", "bpp")


class PublishedTable:
    """Rate-distortion curves from a CSV file.

    The file has a column `bits` or `bpp`, and metric columns named as in reports. A row whose first metric is empty is
    skipped. With a column `object` or `cloud`, each input file gets the rows that name its stem. Each value of a
    column `tool` is a separate curve.

    Attributes:
        metric_names: The file's metric columns, in its order.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        with reraise_as_input_error(f"{path}:", OSError, csv.Error), open_text(path) as file:
            header_line = file.readline()
            delimiter = max(",;\t", key=header_line.count)
            column_names = [name.strip().lower() for name in next(csv.reader([header_line], delimiter=delimiter), [])]
            rows = list(csv.DictReader(file, column_names, delimiter=delimiter))
        self._size_column = next((name for name in _SIZE_COLUMNS if name in column_names), "")
        self.metric_names = [name for name in column_names if name in _METRIC_NAMES]
        if not self._size_column or not self.metric_names:
            raise InputError(f"{path}: needs a column bits or bpp, and one of {', '.join(_METRIC_NAMES)}")

        self._rows_by_object_and_tool: dict[tuple[str, str], list[list[float]]] = defaultdict(list)
        for line_number, row in enumerate(rows, 2):
            values = self._parse_row(row, f"{path}: line {line_number}")
            if values is not None:
                object_name = (row.get("object") or row.get("cloud") or "").strip()
                self._rows_by_object_and_tool[object_name, row.get("tool") or ""].append(values)

    def _parse_row(self, row: dict[str, str | None], location: str) -> list[float] | None:
        """Return a row's size and metrics, with NaN for empty fields, or None if its first metric is empty."""
        if None in row:  # csv.DictReader stores surplus fields under this key.
            raise InputError(f"{location} has more fields than the header line")
        size_text, *metric_texts = ((row[name] or "").strip() for name in (self._size_column, *self.metric_names))
        has_first_metric = bool(metric_texts[0])
        if has_first_metric and self._size_column == "bits" and not size_text.isdecimal():
            raise InputError(f"{location}: bits must be plain digits, not '{size_text}'")
        with reraise_as_input_error(f"{location}:", ValueError):
            values = [float(text.replace(",", ".") or "nan") for text in (size_text, *metric_texts)]
        if not has_first_metric:
            return None
        if not (values[0] > 0 and np.isfinite(values[:2]).all()):
            raise InputError(f"{location}: needs a positive {self._size_column} and a finite {self.metric_names[0]}")
        return values

    def get_curves(self, object_name: str, element_count: int = 1) -> list[FloatArray]:
        """Return each tool's curve for one object.

        Args:
            object_name: The stem of the object's file.
            element_count: Its number of points or pixels, which converts `bpp` to bits.

        Returns:
            Arrays of shape (1 + metric_count, row_count): bit counts in ascending order, and then each metric.
        """
        bits_per_unit = element_count if self._size_column == "bpp" else 1
        curves = []
        for (row_object_name, _), rows in self._rows_by_object_and_tool.items():
            if row_object_name in ("", object_name):
                curve = np.array(sorted(rows)).T
                curve[0] *= bits_per_unit
                curves.append(curve)
        if not curves:
            raise InputError(f"{self._path}: has no row for {object_name}")
        return curves

    def interpolate_best_scores(self, curves: list[FloatArray], bit_count: float) -> Scores:
        """Return each metric's best value over the `curves` at `bit_count`, interpolated in the logarithm of bits.

        A value is None if `bit_count` is below the start of every curve.
        """
        values_by_curve = []
        for bit_counts, *metric_rows in curves:
            # More bits can always be left unused, so each metric is replaced by its running maximum.
            envelopes = [np.fmax.accumulate(values) for values in metric_rows]
            log_bit_counts = np.log(bit_counts)
            values_by_curve.append(
                [np.interp(np.log(bit_count), log_bit_counts, envelope, left=np.nan) for envelope in envelopes]
            )
        best_values = np.fmax.reduce(values_by_curve)
        return {
            name: None if np.isnan(value) else float(value)
            for name, value in zip(self.metric_names, best_values, strict=True)
        }


class _TableModality(Modality):
    """Reads the scans or images that a table describes, and scores a received bit count by looking it up."""

    def __init__(self, table: PublishedTable) -> None:
        self._table = table
        self._file_modality = Scans() if table.metric_names[0] in _SCAN_METRIC_NAMES else Pictures()
        self._curves_by_item_id: dict[int, list[FloatArray]] = {}
        self.suffixes = self._file_modality.suffixes
        self.known_metrics = self._file_modality.known_metrics
        self.samples_directory = self._file_modality.samples_directory

    def load_tiles(self, path: Path, tile_count: int) -> list[Source]:
        return self._file_modality.load_tiles(path, tile_count)

    def get_item_size(self, item: Item) -> ItemSize:
        return self._file_modality.get_item_size(item)

    def preprocess_item(self, source: Source) -> PreprocessedItem:
        """Replace the object by the smallest and the largest number of bytes that the table has for it."""
        curves = self._table.get_curves(source.path.stem, self.get_item_size(source.item).element_count)
        self._curves_by_item_id[id(source.item)] = curves
        bit_counts = np.concatenate([curve[0] for curve in curves])
        return PreprocessedItem(np.ceil(np.array([bit_counts.min(), bit_counts.max()]) / 8))

    def metrics(self, sent: Item, received: Item) -> Scores:
        return self._table.interpolate_best_scores(self._curves_by_item_id[id(sent)], received[0])

    def outage_metrics(self, sent: Item) -> Scores:
        scores = self._file_modality.outage_metrics(sent)
        return {name: scores.get(name) for name in self._table.metric_names}


class PublishedTableCodec(ByteCodec):
    """Sends as many dummy bytes as the link can carry. If they arrive, the object gets the table's scores for them.

    Args:
        file: The path of the table. See `PublishedTable`.
        margin_db: See `ByteCodec`.
        fixed_snr_db: See `ByteCodec`.
    """

    name = "table"
    capabilities = replace(ByteCodec.capabilities, is_theoretical_bound=True, accepts_shared_scans=True)

    def __init__(self, file: str, margin_db: float | None = None, fixed_snr_db: float | None = None) -> None:
        super().__init__(margin_db, fixed_snr_db)
        self._table_name = Path(file).stem
        self.modality = _TableModality(PublishedTable(Path(file)))

    def describe(self) -> dict[str, str]:
        """Return a label that names the table's file and the channel code."""
        return {"label": self.label_for(f"{self._table_name} (from a table)")}

    def compress(self, item: Item, most_bytes: int) -> bytes:
        """Return as many zero bytes as fit and as the table covers. `item` is the table's range in bytes."""
        min_table_bytes, max_table_bytes = item
        if most_bytes < min_table_bytes:
            raise DoesNotFit(f"the lowest rate in the published table needs {min_table_bytes:,.0f} bytes")
        return bytes(min(most_bytes, int(max_table_bytes)))

    def decompress(self, content: bytes) -> Item:
        """Return the number of bits that arrived, as an array of one number."""
        return np.array([8.0 * len(content)])
