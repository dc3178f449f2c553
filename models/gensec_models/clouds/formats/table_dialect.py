"""The syntax of a text table: its field separator and its number format, and how both are detected."""

import csv
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from gensec_models.clouds.formats.checks import UnreadableFileError

COMMENT_PREFIXES = ("#", "//", "%")
NO_ROWS_MESSAGE = "has no rows of three or more numbers; a table needs one point per line, with x, y and z"

NumericMask = tuple[bool, ...]
"""For each field of a row, whether it is a number."""

_NON_SPACE_GROUP_SEPARATORS = "'\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
"""Thousands separators other than the period, the comma and the ordinary space."""
_NUMBER = re.compile(
    rf"[-+]?((\d+([., {_NON_SPACE_GROUP_SEPARATORS}]\d{{3}})*(\.\d*|,\d+)?|[.,]\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE
)
"""Matches a number in any supported locale."""
_MAX_NUMBER_LENGTH = 59
"""A longer field is never a number, which bounds the time to match it."""
_MISSING_VALUE = re.compile(r"|-+|na|n/a|null|none|#[\w/]+[!?]?", re.IGNORECASE)
"""Matches an empty field, a placeholder, or a spreadsheet's error code such as #N/A."""
_WHITESPACE_SEPARATED_FIELD = re.compile(r'"[^"]*"|[^ \t]+')

_CANDIDATE_SEPARATORS = (";", "\t", "|", None, ",")
"""In order of preference. None is any run of whitespace. The comma is last because numbers can contain it."""
_SEPARATOR_SAMPLE_LINE_COUNT = 300
"""The separator is detected from this many lines at the end of the sample, which are the least likely to be titles."""
_ALIGNMENT_SAMPLE_LINE_COUNT = 20
"""Tabs count as alignment and not as separators if each of this many lines has consecutive tabs."""
_MAX_TITLE_LINE_COUNT = 30
_MAX_LINES_PER_DATA_ROW = 3
"""A separator is accepted if, apart from `_MAX_TITLE_LINE_COUNT` lines, at least one line in this many is data."""


def is_number(field: str) -> bool:
    """Return whether a field is a number in any supported locale."""
    return len(field) <= _MAX_NUMBER_LENGTH and bool(_NUMBER.fullmatch(field))


def is_missing_value(field: str) -> bool:
    """Return whether a field is empty or marks a missing value, such as `NA`, `--` or `#N/A`."""
    return bool(_MISSING_VALUE.fullmatch(field))


def get_numeric_mask(fields: Sequence[str]) -> NumericMask:
    """Return for each field whether it is a number."""
    return tuple(map(is_number, fields))


def count_numbers(fields: Sequence[str]) -> int:
    """Return how many of the fields are numbers."""
    return sum(map(is_number, fields))


def split_fields(line: str, separator: str | None) -> list[str]:
    """Split a line into fields without quotes or padding. A `separator` of None means any run of spaces and tabs."""
    if separator is None:
        return [field.strip('"') for field in _WHITESPACE_SEPARATED_FIELD.findall(line)]
    fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [field.strip() for field in fields]


@dataclass(frozen=True)
class TableDialect:
    """The syntax of a table's data rows.

    Attributes:
        separator: The character between fields, or None for any run of whitespace.
        column_count: The number of fields in a complete row.
        has_decimal_comma: Whether the decimal mark is a comma and not a period.
    """

    separator: str | None
    column_count: int
    has_decimal_comma: bool

    def normalize_numbers(self, text: str) -> str:
        """Remove thousands separators and make the decimal mark a period. `text` must have no commas between fields."""
        group_separators = "." if self.has_decimal_comma else ","
        group_separators += _NON_SPACE_GROUP_SEPARATORS
        if self.separator is not None:
            group_separators += " "
        if any(character in text for character in group_separators):
            text = re.sub(rf"(?<=\d)[{group_separators}](?=\d{{3}}(?!\d))", "", text)
        return text.replace(",", ".") if self.has_decimal_comma else text

    def parse_number(self, field: str) -> float:
        """Return the value of a field, or NaN for a missing value. Raise ValueError for any other text."""
        return math.nan if _MISSING_VALUE.fullmatch(field) else float(self.normalize_numbers(field))


def _find_typical_row(lines: Sequence[str], separator: str | None) -> NumericMask | None:
    """Return the most common mask with three or more numbers, or None if `separator` gives too few such rows."""
    # Alignment tabs would give empty fields, at different indices from row to row.
    if separator == "\t" and all("\t\t" in line.strip() for line in lines[-_ALIGNMENT_SAMPLE_LINE_COUNT:]):
        return None
    # The order is reversed so that later lines win a tie.
    masks = [get_numeric_mask(split_fields(line, separator)) for line in reversed(lines)]
    data_masks = [mask for mask in masks if sum(mask) >= 3]
    if not data_masks or _MAX_LINES_PER_DATA_ROW * len(data_masks) < len(lines) - _MAX_TITLE_LINE_COUNT:
        return None
    return Counter(data_masks).most_common(1)[0][0]


def detect_separator(lines: Sequence[str]) -> tuple[str | None, NumericMask]:
    """Detect the field separator from the first lines of a table.

    Returns:
        The separator, or None for whitespace; and which fields of a typical data row are numbers.

    Raises:
        UnreadableFileError: No separator gives rows with three numbers.
    """
    nonblank_lines = [line for line in lines if line.strip(' \t,;"')]
    uncommented_lines = [line for line in nonblank_lines if not line.lstrip().startswith(COMMENT_PREFIXES)]
    # The second attempt is for tables whose rows start with a label such as #1.
    for candidate_lines in (uncommented_lines, nonblank_lines):
        for separator in _CANDIDATE_SEPARATORS:
            numeric_mask = _find_typical_row(candidate_lines[-_SEPARATOR_SAMPLE_LINE_COUNT:], separator)
            if numeric_mask is not None:
                return separator, numeric_mask
    raise UnreadableFileError(NO_ROWS_MESSAGE)


def _any_matches(numbers: Sequence[str], pattern: str) -> bool:
    """Return whether the regular expression `pattern` occurs in any of the numbers."""
    return any(map(re.compile(pattern).search, numbers))


def _is_decimal_mark(mark: str, numbers: Sequence[str]) -> bool:
    """Return whether `mark` occurs where no thousands separator can, as in 1.5, 0.125 or 1234.567."""
    mark = re.escape(mark)
    is_not_before_group = rf"{mark}(?!\d{{3}}($|[.,]))"
    is_not_after_group = rf"(^[-+]?0?|\d{{4}}){mark}"
    return _any_matches(numbers, f"{is_not_before_group}|{is_not_after_group}")


def _is_thousands_separator(mark: str, numbers_by_column: Sequence[Sequence[str]]) -> bool:
    """Return whether `mark` demonstrably groups digits.

    It does in 1,234,567 and in 1,234.5. It also does if a column has both 999 and 1,001, unless another number shows it
    to be the decimal mark.
    """
    numbers = [number for column in numbers_by_column for number in column]
    if _any_matches(numbers, rf"{re.escape(mark)}\d{{3}}[.,]"):
        return True
    has_column_around_thousand = any(
        _any_matches(column, r"^-?[1-9]\d\d$") and _any_matches(column, rf"^-?\d{re.escape(mark)}\d{{3}}$")
        for column in numbers_by_column
    )
    return has_column_around_thousand and not _is_decimal_mark(mark, numbers)


def detect_decimal_comma(numbers_by_column: Sequence[Sequence[str]], separator: str | None) -> bool:
    """Return whether a table's decimal mark is a comma.

    Args:
        numbers_by_column: A sample of the text of the numbers in each numeric column.
        separator: The table's field separator.

    Raises:
        UnreadableFileError: The commas within numbers could be either decimal marks or thousands separators.
    """
    if _is_thousands_separator(".", numbers_by_column):
        return True
    if _is_thousands_separator(",", numbers_by_column):
        return False
    numbers = [number for column in numbers_by_column for number in column]
    numbers_with_comma = [number for number in numbers if "," in number]
    if not numbers_with_comma:
        # Spreadsheets separate fields with semicolons in the locales that have a decimal comma.
        return separator == ";" and not any("." in number for number in numbers)
    if separator == "," and not _is_decimal_mark(",", numbers):
        raise UnreadableFileError(
            f"has numbers such as {numbers_with_comma[0]}, whose comma could be a decimal mark or a thousands "
            "separator; save it with decimal points and without thousands separators"
        )
    return True
