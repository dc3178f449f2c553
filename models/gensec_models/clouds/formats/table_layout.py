"""Detects the structure of a text table: where its data rows start, and which columns are the coordinates."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gensec_models.base.arrays import FloatArray
from gensec_models.clouds.attributes import is_attribute_name
from gensec_models.clouds.formats.checks import UnreadableFileError
from gensec_models.clouds.formats.column_mapping import ColumnMapping
from gensec_models.clouds.formats.column_names import is_placeholder_name, is_row_label_name, map_columns_by_name
from gensec_models.clouds.formats.table_dialect import (
    COMMENT_PREFIXES,
    NO_ROWS_MESSAGE,
    NumericMask,
    TableDialect,
    count_numbers,
    detect_decimal_comma,
    detect_separator,
    get_numeric_mask,
    is_missing_value,
    is_number,
    split_fields,
)

_DECIMAL_MARK = re.compile("[.,]")
_SPACE_WITHIN_NAME = re.compile(r"(?i) +(?=[(\[])|(?<=point) (?=id|no|n[ua]m)|(?<=gps) (?=time)")
"""Matches the space in column names such as `X (m)`, `Point ID` and `GPS time`."""
_MIN_DATA_ROW_NUMBER_COUNT = 2
"""A line with this many numbers can be a data row in which a coordinate is missing or invalid."""
_MAX_QUOTED_LENGTH = 100
"""The maximum number of characters of the header that an error message quotes."""
_COLUMNS_REMEDY = "name the columns in order, as in --columns _,x,y,z"

_MIN_INDEX_ROW_COUNT = 4
"""With fewer rows, a first column is never taken for a row index."""
_MIN_AMBIGUITY_ROW_COUNT = 10
"""With fewer rows, an increasing first column may be chance, and is not reported as ambiguous."""
_MIN_INCREASING_FRACTION = 0.5
"""A column that never decreases counts as increasing if at least this fraction of its steps are positive."""
_MIN_UNIT_STEP_FRACTION = 0.9
"""Increasing integers are a row index if more than this fraction of their steps are 1."""


@dataclass(frozen=True)
class TableLayout:
    """Everything that is needed to read the points of a table.

    Attributes:
        dialect: The syntax of the data rows.
        first_row_index: The number of lines before the first data row.
        mapping: The coordinate and attribute columns.
        column_names: The names in the header line. It may have fewer names than the table has columns, or none.
    """

    dialect: TableDialect
    first_row_index: int
    mapping: ColumnMapping
    column_names: Sequence[str] = ()

    def get_column_label(self, column_index: int) -> str:
        """Return a column's name, or its number from 1 if it has none."""
        return self.column_names[column_index] if column_index < len(self.column_names) else str(column_index + 1)


@dataclass(frozen=True)
class _TableSample:
    """The start of a table: the lines before its data, its data rows as fields, and the indices of numeric columns."""

    dialect: TableDialect
    preamble_lines: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric_indices: list[int]


def _get_numeric_indices(numeric_mask: NumericMask) -> list[int]:
    """Return the indices of the fields that are numbers."""
    return [index for index, is_numeric in enumerate(numeric_mask) if is_numeric]


def _is_data_row(fields: Sequence[str], numeric_mask: NumericMask) -> bool:
    """Return whether a line resembles the typical row. It may have missing values, a label, or a trailing comment."""
    numeric_indices = _get_numeric_indices(numeric_mask)
    if len(fields) <= numeric_indices[2]:
        return False
    first_three_fields = fields[numeric_indices[0] :][:3]
    if len(fields) != len(numeric_mask) and not all(map(is_number, first_three_fields)):
        return False
    values = [fields[index] for index in numeric_indices if index < len(fields)]
    if values[0].startswith(COMMENT_PREFIXES) and not is_missing_value(values[0]):
        return False
    # The first of more than three numeric columns may be a point ID, which can be text in some rows.
    checked_values = values[1:] if len(values) > 3 else values
    if not all(is_number(value) or is_missing_value(value) for value in checked_values):
        return False
    return count_numbers(values) >= _MIN_DATA_ROW_NUMBER_COUNT


def _is_numeric_title(fields: Sequence[str], next_fields: Sequence[str], separator: str | None) -> bool:
    """Return whether a line of numbers is pandas' default header 0, 1, 2 or a date such as 12 03 2024."""
    values = [field for field in fields if field]
    if separator is not None and values == [str(index) for index in range(len(values))]:
        return True
    has_leading_zero = any(re.match(r"0\d", value) for value in values[1:])
    is_date = has_leading_zero and all(map(str.isdecimal, values))
    return is_date and not all(map(str.isdecimal, next_fields))


def _sample_table(lines: Sequence[str]) -> _TableSample:
    """Detect the dialect, and separate the preamble from the data rows."""
    separator, numeric_mask = detect_separator(lines)
    split_lines = [split_fields(line, separator) for line in lines]
    first_row_index = next(
        index
        for index, fields in enumerate(split_lines)
        if _is_data_row(fields, numeric_mask) or get_numeric_mask(fields) == numeric_mask
    )
    has_next_line = first_row_index + 1 < len(split_lines)
    if has_next_line and _is_numeric_title(split_lines[first_row_index], split_lines[first_row_index + 1], separator):
        first_row_index += 1

    column_count = len(numeric_mask)
    rows = [
        fields
        for fields in split_lines[first_row_index:]
        if len(fields) == column_count and _is_data_row(fields, numeric_mask)
    ]
    if not rows:
        raise UnreadableFileError(NO_ROWS_MESSAGE)
    numeric_indices = _get_numeric_indices(numeric_mask)
    numbers_by_column = [[row[index] for row in rows if is_number(row[index])] for index in numeric_indices]
    has_decimal_comma = detect_decimal_comma(numbers_by_column, separator)
    return _TableSample(
        dialect=TableDialect(separator=separator, column_count=column_count, has_decimal_comma=has_decimal_comma),
        preamble_lines=lines[:first_row_index],
        rows=rows,
        numeric_indices=numeric_indices,
    )


def _split_header(line: str, sample: _TableSample) -> list[str]:
    """Split a line of the preamble into column names, aligned with the columns of the data where possible."""
    # A `#` that is a field by itself names the column of row numbers. Otherwise it is a comment prefix.
    if not line.startswith(("#,", "#;", "#\t")):
        line = line.lstrip("#/% ")
    if sample.dialect.separator is None:
        line = _SPACE_WITHIN_NAME.sub("_", line)
    names = split_fields(line, sample.dialect.separator)

    # R writes no column name above its row names, which are text or count from 1.
    if len(names) == sample.dialect.column_count - 1 and not is_row_label_name(names[0]):
        first_field = sample.rows[0][0]
        if first_field == "1" or not (is_number(first_field) or _DECIMAL_MARK.search(first_field)):
            return ["", *names]
    return names


def _check_comma_ambiguity(sample: _TableSample, column_names: Sequence[str]) -> None:
    """Reject rows such as 1,5,2,5,3,5, which could be 1.5, 2.5 and 3.5, unless the header names every column."""
    dialect = sample.dialect
    if dialect.separator != "," or len(sample.numeric_indices) <= 3 or len(column_names) >= dialect.column_count:
        return
    if not any(_DECIMAL_MARK.search(row[index]) for row in sample.rows for index in sample.numeric_indices):
        raise UnreadableFileError(
            "has only integers between its commas, which could be decimal commas; if they separate columns, "
            "give --columns x,y,z; otherwise save it with decimal points"
        )


def _starts_with_row_index(values: FloatArray) -> bool:
    """Return whether the first of three or four unnamed columns is a row index and not a coordinate.

    Args:
        values: The first numeric columns of the sample, shape (row_count, 3 or 4).

    Raises:
        UnreadableFileError: The first column increases, but could be either a sorted coordinate or an index or time.
    """
    values = values[np.isfinite(values).all(axis=1)]
    steps = np.diff(values[:, 0])
    if len(values) < _MIN_INDEX_ROW_COUNT or steps.min() < 0 or np.mean(steps > 0) < _MIN_INCREASING_FRACTION:
        return False
    is_integer_column = np.count_nonzero(values % 1, axis=0) == 0
    are_middle_columns_fractional = not is_integer_column[1:3].any()
    has_unit_steps = np.mean(steps == 1) > _MIN_UNIT_STEP_FRACTION
    is_counter = is_integer_column[0] and steps.min() > 0 and (has_unit_steps or are_middle_columns_fractional)

    if values.shape[1] == 3:
        is_ambiguous = is_counter and (steps == 1).all()
    elif is_counter:
        return True
    else:
        # Sorted points also increase. They are evident if the fourth column is an integer attribute beside
        # fractional y and z, or if y and z are voxel indices. Otherwise the first column may be a timestamp.
        has_integer_attribute = is_integer_column[3] and are_middle_columns_fractional
        is_voxelized = is_integer_column[1:3].all()
        is_ambiguous = not (has_integer_attribute or is_voxelized)
    if is_ambiguous and len(values) >= _MIN_AMBIGUITY_ROW_COUNT:
        raise UnreadableFileError(
            "has a first column that never decreases, so it could be a timestamp or a row index; "
            "give --columns _,x,y,z to skip it, or --columns x,y,z to read it as x"
        )
    return False


def _select_columns_by_value(sample: _TableSample, numeric_indices: list[int]) -> list[int]:
    """Return the numeric columns of a table without column names, except a leading row index."""
    leading_indices = numeric_indices[:4]
    leading_fields = [[row[index] for index in leading_indices] for row in sample.rows]
    values = [
        [sample.dialect.parse_number(field) for field in fields]
        for fields in leading_fields
        if all(map(is_number, fields))
    ]
    has_row_index = _starts_with_row_index(np.array(values).reshape(-1, len(leading_indices)))
    return numeric_indices[1:] if has_row_index else numeric_indices


def _select_columns_by_exclusion(numeric_indices: list[int], column_names: Sequence[str]) -> list[int]:
    """Return the three numeric columns that remain without the row labels, if none of them is an attribute."""
    indices = [index for index in numeric_indices if not is_row_label_name(column_names[index])]
    names = [column_names[index] for index in indices]
    # Single letters are exempt, so that columns named a, b, c are not mistaken for blue.
    has_attribute = any(len(name) > 1 and is_attribute_name(name.lower()) for name in names)
    if len(indices) != 3 or has_attribute:
        raise UnreadableFileError(
            f"has the columns {', '.join(column_names)[:_MAX_QUOTED_LENGTH]}, among which x, y and z cannot be "
            f"identified; {_COLUMNS_REMEDY}"
        )
    return indices


def _build_named_layout(
    sample: _TableSample, column_names: list[str], mapping: ColumnMapping, later_lines: Sequence[Sequence[str]]
) -> TableLayout:
    """Build the layout for a header that names the coordinates. `later_lines` are the preamble's lines below it."""
    dialect = sample.dialect
    _check_comma_ambiguity(sample, column_names)
    # If whitespace is the separator, a name of two words shifts the names that follow it.
    has_surplus_names = dialect.separator is None and len(column_names) > dialect.column_count
    may_be_shifted = has_surplus_names and min(mapping.coordinate_indices) > 0
    if may_be_shifted or max(mapping.coordinate_indices) >= dialect.column_count:
        raise UnreadableFileError(
            f"has {len(column_names)} names in its header but {dialect.column_count} columns; {_COLUMNS_REMEDY}"
        )

    first_row_index = len(sample.preamble_lines)
    has_invalid_row = any(
        len(fields) == dialect.column_count and count_numbers(fields) >= _MIN_DATA_ROW_NUMBER_COUNT
        for fields in later_lines
    )
    if has_invalid_row:
        # Start at that row and do not skip it as a title, so that the reader reports its line number.
        for line_index, line in enumerate(sample.preamble_lines):
            if count_numbers(split_fields(line, dialect.separator)) >= _MIN_DATA_ROW_NUMBER_COUNT:
                first_row_index = line_index
    return TableLayout(dialect=dialect, first_row_index=first_row_index, mapping=mapping, column_names=column_names)


def _get_unrecognized_header(sample: _TableSample, line: str) -> list[str]:
    """Return the names in the last line of the preamble if it is a header with a name for each column, or else none."""
    names = _split_header(line, sample)
    if len(names) != sample.dialect.column_count or line.startswith(COMMENT_PREFIXES):
        return []
    # If whitespace is the separator, any title with the right number of words would qualify.
    if sample.dialect.separator is None and not any(map(is_row_label_name, names)):
        return []
    return names


def _build_unnamed_layout(sample: _TableSample, column_names: list[str]) -> TableLayout:
    """Build the layout of a table whose header is absent or does not name the coordinates."""
    _check_comma_ambiguity(sample, column_names)
    numeric_indices = sample.numeric_indices
    if all(map(is_placeholder_name, column_names)):
        # pandas writes its index as a first column with an empty name.
        if column_names[:1] == [""] and numeric_indices[0] == 0 and len(numeric_indices) > 3:
            numeric_indices = numeric_indices[1:]
        column_names = []
        indices = _select_columns_by_value(sample, numeric_indices)
    else:
        indices = _select_columns_by_exclusion(numeric_indices, column_names)
    return TableLayout(
        dialect=sample.dialect,
        first_row_index=len(sample.preamble_lines),
        mapping=ColumnMapping(coordinate_indices=tuple(indices[:3]), unnamed_indices=tuple(indices[3:])),
        column_names=column_names,
    )


def detect_table_layout(lines: Sequence[str], explicit_mapping: ColumnMapping | None) -> TableLayout:
    """Detect a table's dialect, its first data row and its coordinate columns.

    The columns are those of `explicit_mapping`; or else those that the header line nearest to the data names as
    coordinates; or else the first three numeric columns that are not a row index or another label.

    Args:
        lines: The first few thousand lines of the file, without line terminators.
        explicit_mapping: The user's `--columns`, or None.

    Raises:
        UnreadableFileError: There are no data rows, or the table could be read in more than one way.
    """
    sample = _sample_table(lines)
    if explicit_mapping:
        explicit_mapping.check_column_count(sample.dialect.column_count)
        return TableLayout(dialect=sample.dialect, first_row_index=len(sample.preamble_lines), mapping=explicit_mapping)

    nonblank_lines = [line for line in sample.preamble_lines if line.strip(" \t,;")]
    later_lines: list[list[str]] = []
    for line in reversed(nonblank_lines):
        column_names = _split_header(line, sample)
        mapping = map_columns_by_name(column_names)
        if mapping:
            return _build_named_layout(sample, column_names, mapping, later_lines)
        later_lines.append(column_names)
    column_names = _get_unrecognized_header(sample, nonblank_lines[-1]) if nonblank_lines else []
    return _build_unnamed_layout(sample, column_names)
