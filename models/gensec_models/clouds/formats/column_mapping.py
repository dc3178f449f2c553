"""Which columns of a table or an array are coordinates and attributes, and the `--columns` option that sets this."""

import re
from dataclasses import dataclass, field

import numpy as np

from gensec_models.base.arrays import Item
from gensec_models.base.errors import InputError
from gensec_models.clouds.formats.checks import UnreadableFileError
from gensec_models.clouds.formats.geographic import project_if_geographic
from gensec_models.clouds.point_cloud_data import PointCloudData

MAX_INFERRED_COLUMN_COUNT = 16
"""An array or a `.bin` file with more values per point is read only with `--columns`."""

_SKIPPED_COLUMN = "_"
_CARTESIAN_NAMES = ("x", "y", "z")
_GEOGRAPHIC_NAMES = ("lon", "lat", "z")
_ATTRIBUTE_NAMES = ("r", "g", "b", "intensity")
_DEFAULT_DTYPE = "f4"


@dataclass(frozen=True)
class ColumnMapping:
    """The meaning of the columns of a table or an array. All indices count from 0.

    Attributes:
        coordinate_indices: The columns of x, y and z.
        attribute_indices: The column of each color channel or intensity, by its name.
        unnamed_indices: Further numeric columns, whose values may show that they are an attribute.
        is_geographic: Whether x and y are longitude and latitude, or None if that is unknown.
        dtypes: The NumPy type of every column. Only `.bin` files need it.
    """

    coordinate_indices: tuple[int, ...]
    attribute_indices: dict[str, int] = field(default_factory=dict)
    unnamed_indices: tuple[int, ...] = ()
    is_geographic: bool | None = None
    dtypes: tuple[str, ...] = ()

    def check_column_count(self, column_count: int) -> None:
        """Raise UnreadableFileError if a file with `column_count` columns lacks a coordinate or attribute column."""
        required_count = max(*self.coordinate_indices, *self.attribute_indices.values()) + 1
        if column_count < required_count:
            raise UnreadableFileError(
                f"has {column_count} columns, but --columns refers to column {required_count}; "
                "list only the columns that the file has"
            )


def _is_real_dtype(dtype: str) -> bool:
    """Return whether a string names a NumPy float or integer type."""
    try:
        return np.dtype(dtype).kind in "fiu"
    except (TypeError, ValueError):
        return False


def parse_columns_option(columns: str) -> ColumnMapping:
    """Parse the value of `--columns`.

    Args:
        columns: A name for each column in order, separated by commas or spaces, as in `_,x,y,z,intensity`. The name
            `_` skips a column. A suffix, as in `x:f8`, gives the column's NumPy type in a `.bin` file.

    Raises:
        InputError: A name is unknown, repeated or missing, or a type is invalid.
    """
    names = []
    dtypes = []
    for entry in re.split(r"[,\s]+", columns.strip().lower()):
        name, _, dtype = entry.partition(":")
        names.append(name)
        dtypes.append(dtype or _DEFAULT_DTYPE)

    is_geographic = "lon" in names
    coordinate_names = _GEOGRAPHIC_NAMES if is_geographic else _CARTESIAN_NAMES
    used_names = [name for name in names if name != _SKIPPED_COLUMN]
    has_duplicates = len(set(used_names)) < len(used_names)
    if has_duplicates or set(used_names) - set(_ATTRIBUTE_NAMES) != set(coordinate_names):
        raise InputError(
            f"--columns {columns} is invalid; name the columns in order, with each of x,y,z or of lon,lat,z once, "
            f"optionally {','.join(_ATTRIBUTE_NAMES)}, and _ to skip a column, as in --columns _,x,y,z"
        )
    for dtype in dtypes:
        if not _is_real_dtype(dtype):
            raise InputError(
                f"--columns {columns} has the invalid type {dtype}; "
                "use a NumPy float or integer type, such as f4, f8, i2 or u1"
            )
    return ColumnMapping(
        coordinate_indices=tuple(names.index(name) for name in coordinate_names),
        attribute_indices={name: names.index(name) for name in used_names if name in _ATTRIBUTE_NAMES},
        is_geographic=is_geographic,
        dtypes=tuple(dtypes),
    )


def apply_column_mapping(rows: Item, mapping: ColumnMapping) -> PointCloudData:
    """Extract the points and attributes from an array. Columns that are mapped as degrees are projected to meters.

    Args:
        rows: A structured array of shape (point_count,), or a matrix of shape (point_count, column_count).
        mapping: The meaning of its fields or columns.

    Raises:
        UnreadableFileError: The array has too few columns, or its degrees are out of range.
    """
    column_values = [rows[name] for name in rows.dtype.names] if rows.dtype.names else list(rows.T)
    mapping.check_column_count(len(column_values))
    points = np.column_stack([column_values[index] for index in mapping.coordinate_indices]).astype(float)
    attribute_columns = {name: column_values[index] for name, index in mapping.attribute_indices.items()}
    data = PointCloudData(points=points, read_columns=lambda: attribute_columns)
    return project_if_geographic(data, is_geographic=bool(mapping.is_geographic))
