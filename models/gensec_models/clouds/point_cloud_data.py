"""The raw result of reading a point cloud, before it is filtered, sampled or given an attribute."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Self

from gensec_models.base.arrays import FloatArray, NumericArray

Columns = Mapping[str, NumericArray]
"""Per-point values by their name in the file, each of shape (point_count,)."""


@dataclass(frozen=True, eq=False)
class PointCloudData:
    """What a reader extracted from a file or a message.

    Attributes:
        points: Shape (point_count, 3). May include NaN and infinite coordinates.
        read_columns: Returns the other per-point values, such as colors. It is a function so that they are read only
            if they are needed.
        is_mesh: Whether the points were sampled from the surface of a mesh.
        note: A message for the user about how the file was interpreted.
        crs: The coordinate reference system of georeferenced points, as well-known text (WKT).
    """

    points: FloatArray
    read_columns: Callable[[], Columns] = dict
    is_mesh: bool = False
    note: str | None = None
    crs: str | None = None

    def with_note(self, note: str) -> Self:
        """Return a copy with `note` appended to the existing note."""
        combined_note = "; ".join(part for part in (self.note, note) if part)
        return replace(self, note=combined_note)
