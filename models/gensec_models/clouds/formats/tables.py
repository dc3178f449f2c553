"""Reads points from text tables, as scanners and spreadsheets export them."""

import math
import re
import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from gensec_models.base.arrays import FloatArray, Item
from gensec_models.base.text import open_text
from gensec_models.clouds.attributes import INFERABLE_COLUMN_COUNTS, infer_attribute_columns
from gensec_models.clouds.formats import checks
from gensec_models.clouds.formats.checks import TOO_LARGE_REMEDY, UnreadableFileError
from gensec_models.clouds.formats.column_mapping import ColumnMapping
from gensec_models.clouds.formats.geographic import project_if_geographic
from gensec_models.clouds.formats.table_dialect import COMMENT_PREFIXES, TableDialect, split_fields
from gensec_models.clouds.formats.table_layout import TableLayout, detect_table_layout
from gensec_models.clouds.point_cloud_data import Columns, PointCloudData

_SAMPLE_LINE_COUNT = 2000
"""The number of lines from which the layout is detected."""
_MAX_SAMPLE_LINE_LENGTH = 2**16
"""Bounds the memory for that sample if the file is not text."""
_CHUNK_CHARACTER_COUNT = 2**22
"""Rows are parsed in chunks of about this size, because lines take ten times the memory of their points."""
_LINE_COUNTING_CHUNK_BYTES = 2**24
_MIN_ROW_BYTES = len("0 0 0\n")
_MAX_QUOTED_LENGTH = 60
"""The maximum number of characters of a line that an error message quotes."""

_DOS_END_OF_FILE = "\x1a"
_QUOTED_FIELD = re.compile(r'"([^"\n]*)"')
_SUMMARY_LABELS = (
    "(grand |sub)?totals?|sum|summe|gesamt|mean|average|avg|mittelwert|median|min|max|minimum|maximum|count|std|stdev"
)
_SUMMARY_ROW = re.compile(rf'^[ \t,;"]*({_SUMMARY_LABELS}):?["\t ,;].*', re.IGNORECASE | re.MULTILINE)
"""Matches a spreadsheet's row of totals or statistics by its English or German label."""

# An unlabeled last row is a row of totals if the table has enough rows, if it is larger in magnitude than the rows
# just above it, and if it equals the column sums within both tolerances, which allow for rounding.
_MIN_ROW_COUNT_WITH_TOTALS = 5
_TOTALS_COMPARISON_ROW_COUNT = 100
_TOTALS_RELATIVE_TOLERANCE = 1e-4
_TOTALS_SMALLEST_SUM_TOLERANCE = 0.01


def _replace_special_characters(text: str) -> str:
    """Replace typographic minus signs, and remove DOS end-of-file characters."""
    return text.replace("\N{MINUS SIGN}", "-").replace(_DOS_END_OF_FILE, "")


def _read_sample_lines(path: Path) -> list[str]:
    """Return the first lines of the file, without line terminators."""
    with open_text(path) as file:
        lines = iter(partial(file.readline, _MAX_SAMPLE_LINE_LENGTH), "")
        return [_replace_special_characters(line).rstrip("\n") for line in islice(lines, _SAMPLE_LINE_COUNT)]


def _iterate_text_chunks(path: Path, skipped_line_count: int) -> Iterator[str]:
    """Yield the text after the first `skipped_line_count` lines, in chunks of complete lines."""
    with open_text(path) as file:
        for _ in range(skipped_line_count):
            file.readline()
        for text in iter(partial(file.read, _CHUNK_CHARACTER_COUNT), ""):
            yield _replace_special_characters(text + file.readline())


def _normalize_chunk(text: str, dialect: TableDialect) -> str:
    """Convert the numbers in a chunk to the format that NumPy parses."""
    if dialect.separator != ",":
        return dialect.normalize_numbers(text)

    def unquote_field(match: re.Match[str]) -> str:
        # Commas that remain in a text field would become separators.
        return dialect.normalize_numbers(match[1]).replace(",", "") or " "

    # In a comma-separated table, only quoted numbers can contain commas.
    return _QUOTED_FIELD.sub(unquote_field, text) if '"' in text else text


def _parse_regular_lines(lines: list[str], dialect: TableDialect, column_indices: Sequence[int]) -> FloatArray:
    """Parse normalized lines quickly with NumPy. Raise ValueError unless every non-blank line is a complete row."""
    # If whitespace is the separator, an empty field shifts the later ones. Requiring the last column detects that.
    last_index = dialect.column_count - 1
    guard_indices = [last_index] if dialect.separator is None and last_index not in column_indices else []
    row_dtype = np.dtype([("values", float, (len(column_indices),)), ("guard", "S1", (len(guard_indices),))])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # NumPy warns about a chunk without rows.
        records: Item = np.loadtxt(
            lines,
            row_dtype,
            comments=None,
            delimiter=dialect.separator,
            quotechar='"',
            usecols=[*column_indices, *guard_indices],
            ndmin=1,
        )
    values: FloatArray = records["values"]
    return values


def _parse_field(fields: Sequence[str], column_index: int, dialect: TableDialect) -> float | None:
    """Return a field's number, NaN for a missing value, or None if the field is text or is absent from the line."""
    try:
        return dialect.parse_number(fields[column_index])
    except (ValueError, IndexError):
        return None


def _parse_irregular_lines(
    lines: Sequence[str], dialect: TableDialect, column_indices: Sequence[int], first_line_number: int
) -> FloatArray:
    """Parse lines one at a time. They may include missing values, comments, repeated headers and point counts."""
    rows = []
    for line_number, line in enumerate(lines, first_line_number):
        fields = split_fields(line, dialect.separator)
        values = [_parse_field(fields, column_index, dialect) for column_index in column_indices]
        coordinates = values[:3]
        has_all_coordinates = None not in coordinates
        has_finite_coordinate = any(value is not None and math.isfinite(value) for value in coordinates)
        is_text = not has_all_coordinates and not has_finite_coordinate
        if is_text or not any(fields):
            continue
        # A spreadsheet may omit the empty fields at the end of a row, which is unambiguous only with a separator.
        if has_all_coordinates and (dialect.separator is not None or len(fields) >= dialect.column_count):
            rows.append([math.nan if value is None else value for value in values])
            continue
        is_comment = line.lstrip().startswith(COMMENT_PREFIXES)
        is_point_count = line.strip(" \t,;").isdecimal()  # One precedes each scan in a `.pts` file.
        if not (is_comment or is_point_count):
            raise UnreadableFileError(
                f"line {line_number} is incomplete or has a coordinate that is not a number: "
                f"{line[:_MAX_QUOTED_LENGTH]!r}; correct or delete that line"
            )
    return np.reshape(rows, (-1, len(column_indices)))


def _ends_with_totals(points: FloatArray) -> bool:
    """Return whether the last row of `points` (row_count, 3) is the sum of the others."""
    if len(points) < _MIN_ROW_COUNT_WITH_TOTALS:
        return False
    last_magnitudes = np.abs(points[-1])
    preceding_magnitude = np.nanmax(np.abs(points[-_TOTALS_COMPARISON_ROW_COUNT:-1]), initial=0)
    is_largest = last_magnitudes.max() > preceding_magnitude
    if not is_largest:
        return False
    column_sums = np.nansum(points[:-1], axis=0)
    absolute_tolerance = _TOTALS_SMALLEST_SUM_TOLERANCE * last_magnitudes.min()
    return np.allclose(points[-1], column_sums, rtol=_TOTALS_RELATIVE_TOLERANCE, atol=absolute_tolerance)


def _read_rows(path: Path, layout: TableLayout, attribute_indices: Sequence[int] = ()) -> FloatArray:
    """Return x, y, z and the given columns of all data rows, shape (row_count, 3 or more). Missing values are NaN."""
    dialect = layout.dialect
    column_indices = [*layout.mapping.coordinate_indices, *attribute_indices]
    can_have_row_labels = min(layout.mapping.coordinate_indices) > 0
    blocks: list[FloatArray] = [np.empty((0, len(column_indices)))]
    line_number = layout.first_row_index + 1
    for text in _iterate_text_chunks(path, layout.first_row_index):
        if can_have_row_labels:
            text = _SUMMARY_ROW.sub("", text)
        normalized_lines = _normalize_chunk(text, dialect).split("\n")
        try:
            blocks.append(_parse_regular_lines(normalized_lines, dialect, column_indices))
        except ValueError:
            blocks.append(_parse_irregular_lines(text.split("\n"), dialect, column_indices, line_number))
        line_number += len(normalized_lines) - 1
    rows = np.concatenate(blocks)
    return rows[:-1] if _ends_with_totals(rows[:, :3]) else rows


def _read_attribute_columns(path: Path, layout: TableLayout) -> Columns:
    """Read the named attribute columns, or else infer an attribute from the unnamed ones."""
    mapping = layout.mapping
    if mapping.attribute_indices:
        attribute_indices = tuple(mapping.attribute_indices.values())
    elif len(mapping.unnamed_indices) in INFERABLE_COLUMN_COUNTS:
        attribute_indices = mapping.unnamed_indices
    else:
        return {}
    rows = _read_rows(path, layout, attribute_indices)
    attribute_values = rows[:, 3:]
    has_finite_point = np.isfinite(rows[:, :3]).all(axis=1)
    if np.isnan(attribute_values[has_finite_point]).any():
        labels = ", ".join(layout.get_column_label(index) for index in attribute_indices)
        raise UnreadableFileError(
            f"has missing values in its color or intensity columns ({labels}); fill them in, or delete those rows"
        )
    if mapping.attribute_indices:
        return dict(zip(mapping.attribute_indices, attribute_values.T, strict=True))
    return infer_attribute_columns(attribute_values)


def _check_line_count(path: Path) -> None:
    """Raise UnreadableFileError if the file has more lines than a header and the maximum number of points."""
    if path.stat().st_size <= _MIN_ROW_BYTES * checks.MAX_POINT_COUNT:
        return
    with path.open("rb") as file:
        line_count = sum(chunk.count(b"\n") for chunk in iter(partial(file.read, _LINE_COUNTING_CHUNK_BYTES), b""))
    if line_count > checks.MAX_POINT_COUNT + 1:
        raise UnreadableFileError(
            f"has {line_count:,} lines, but the limit is {checks.MAX_POINT_COUNT:,} points; {TOO_LARGE_REMEDY}"
        )


def read_table(path: Path, explicit_mapping: ColumnMapping | None = None) -> PointCloudData:
    """Read a text table with one point per row. Titles, comments, point counts and rows of totals are skipped.

    Args:
        path: A UTF-8 or UTF-16 text file.
        explicit_mapping: The user's `--columns`, or None to detect the coordinate and attribute columns.

    Returns:
        The points, with NaN for missing coordinates, and a note that names the columns that were read.

    Raises:
        UnreadableFileError: The table is ambiguous, has an invalid row, or exceeds the point limit.
    """
    _check_line_count(path)
    layout = detect_table_layout(_read_sample_lines(path), explicit_mapping)
    coordinate_labels = ", ".join(layout.get_column_label(index) for index in layout.mapping.coordinate_indices)
    note = f"read the columns {coordinate_labels} as x, y, z"
    if layout.dialect.has_decimal_comma:
        note += ", with decimal commas"
    data = PointCloudData(
        points=_read_rows(path, layout), read_columns=lambda: _read_attribute_columns(path, layout), note=note
    )
    return project_if_geographic(data, layout.mapping.is_geographic)
