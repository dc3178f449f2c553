"""Recognizes coordinates and attributes by their column names, such as `POINT_X (m)`, `Easting` or `Points:0`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from gensec_models.clouds.attributes import is_attribute_name
from gensec_models.clouds.formats.checks import UnreadableFileError
from gensec_models.clouds.formats.column_mapping import ColumnMapping


class _HorizontalNames(NamedTuple):
    """The names of x and of y in one convention, each in order of preference."""

    x_names: tuple[str, ...]
    y_names: tuple[str, ...]
    is_geographic: bool | None = None


_HORIZONTAL_CONVENTIONS = (
    _HorizontalNames(x_names=("x",), y_names=("y",)),
    _HorizontalNames(
        x_names=("easting", "east", "e", "rechtswert", "ost"), y_names=("northing", "north", "n", "hochwert", "nord")
    ),
    _HorizontalNames(x_names=("longitude", "lon", "long", "lng"), y_names=("latitude", "lat"), is_geographic=True),
)
"""In order of preference."""
_Z_NAMES = ("z", "elevation", "elev", "ele", "altitude", "alt", "height", "h", "höhe", "level", "rl", "depth")

_UNIT_WORDS = {"m", "mm", "cm", "km", "um", "ft", "feet", "in", "meters", "metres", "deg", "degrees", "dd"}
_POSITION_WORD = re.compile(
    r"points?|pt|p|pos|position|coords?|coordinates?|loc|location|vertex|centroid"
    r"|world|global|utm|field|pose|gps|decimal|axis"
)
"""Matches a word that qualifies an axis name without changing its meaning, as `pos` does and `normal` does not."""
_VECTOR_NAMES = ("points", "coordinates", "position")
_AXIS_BY_COMPONENT = {"0": "x", "1": "y", "2": "z"}
"""ParaView and similar programs number the components of a vector, as in `Points:0`."""

_BRACKETED_TEXT = re.compile(r"[(\[].*?[)\]]")
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")
_WORD = re.compile(r"[^\W_]+")
_ROW_LABEL_NAME = re.compile(
    r"|point|pt|(.*\b)?(id|no|nr|num|number|index|row|fid|objectid|name|label|time|timestamp|t|unnamed 0)"
)
_PLACEHOLDER_NAME = re.compile(r"(v|c|x|col|column|field|var|unnamed)? ?\d*")


def _split_words(column_name: str) -> list[str]:
    """Return a name's lowercase words without units, such as `["point", "x"]` for `POINT_X (m)` or `pointX`."""
    spaced_name = _CAMEL_CASE_BOUNDARY.sub(" ", _BRACKETED_TEXT.sub("", column_name))
    words = _WORD.findall(spaced_name.lower())
    has_unit_suffix = len(words) > 1 and words[-1] in _UNIT_WORDS
    return words[:-1] if has_unit_suffix else words


def _get_base_name(column_name: str) -> str:
    """Return a name without units and position qualifiers, such as `x` for `pos_x_mm` or `Points:0`."""
    words = _split_words(column_name)
    significant_words = [word for word in words if not _POSITION_WORD.fullmatch(word)]
    if len(significant_words) != 1:
        return " ".join(words)
    base_name = significant_words[0]
    if words[0] in _VECTOR_NAMES:
        return _AXIS_BY_COMPONENT.get(base_name, base_name)
    return base_name


def is_row_label_name(column_name: str) -> bool:
    """Return whether a column name is empty or denotes a row's index, name or timestamp."""
    return bool(_ROW_LABEL_NAME.fullmatch(" ".join(_split_words(column_name))))


def is_placeholder_name(column_name: str) -> bool:
    """Return whether a column name is one that programs generate for unnamed columns, such as `V1` or `Column 2`."""
    return bool(_PLACEHOLDER_NAME.fullmatch(" ".join(_split_words(column_name))))


def _find_axis_column(axis_names: Sequence[str], column_names: Sequence[str], base_names: Sequence[str]) -> int | None:
    """Return the index of the column with the first of `axis_names` that occurs. `x` is preferred to `pos_x`."""
    for axis_name in axis_names:
        indices = [index for index, base_name in enumerate(base_names) if base_name == axis_name]
        unqualified_indices = [index for index in indices if len(_split_words(column_names[index])) == 1]
        indices = unqualified_indices or indices
        if len(indices) > 1:
            raise UnreadableFileError(
                f"has the columns {column_names[indices[0]]} and {column_names[indices[1]]} for the same coordinate; "
                "select one by naming the columns in order, as in --columns _,x,y,z"
            )
        if indices:
            return indices[0]
    return None


def _find_attribute_columns(column_names: Sequence[str]) -> dict[str, int]:
    """Return the index of each color or intensity column by its normalized name."""
    normalized_names = ["_".join(_split_words(column_name)) for column_name in column_names]
    return {name: index for index, name in enumerate(normalized_names) if is_attribute_name(name)}


def map_columns_by_name(column_names: Sequence[str]) -> ColumnMapping | None:
    """Identify the coordinate and attribute columns, or return None if the names do not include three coordinates.

    Raises:
        UnreadableFileError: Two columns match the same coordinate equally well.
    """
    base_names = [_get_base_name(column_name) for column_name in column_names]
    for convention in _HORIZONTAL_CONVENTIONS:
        x_index = _find_axis_column(convention.x_names, column_names, base_names)
        y_index = _find_axis_column(convention.y_names, column_names, base_names)
        if x_index is None or y_index is None:
            continue
        z_index = _find_axis_column(_Z_NAMES, column_names, base_names)
        if z_index is not None:
            return ColumnMapping(
                coordinate_indices=(x_index, y_index, z_index),
                attribute_indices=_find_attribute_columns(column_names),
                is_geographic=convention.is_geographic,
            )
    return None
