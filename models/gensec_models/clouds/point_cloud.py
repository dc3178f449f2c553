"""The in-memory type of a point cloud, and its conversion to and from the structured array of a scan."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gensec_models.base.arrays import BoolArray, FloatArray, IntArray, Item, NumericArray

POINTS_FIELD = "points"
COLORS_FIELD = "colours"
"""The spelling is part of the socket format and of the interface of users' codecs."""
INTENSITY_FIELD = "intensity"
MAX_COLOR_VALUE = 255


def round_colors(colors: NumericArray) -> NDArray[np.uint8]:
    """Round and clip color values on the scale 0 to 255 to uint8. An array of uint8 is not copied."""
    if colors.dtype == np.uint8:
        return colors.astype(np.uint8, copy=False)
    rounded_colors: FloatArray = np.rint(colors).clip(0, MAX_COLOR_VALUE)
    return rounded_colors.astype(np.uint8)


@dataclass(frozen=True, eq=False)
class PointCloud:
    """Points with at most one attribute: colors or intensity.

    Attributes:
        points: Coordinates in the unit of the source, shape (point_count, 3).
        colors: 8-bit RGB values, shape (point_count, 3), or None.
        intensity: Values on the scale of the sensor, shape (point_count,), or None.
    """

    points: FloatArray
    colors: NDArray[np.uint8] | None = None
    intensity: FloatArray | None = None

    def __len__(self) -> int:
        """Return the number of points."""
        return len(self.points)

    @classmethod
    def from_array(cls, item: Item) -> Self:
        """Wrap a scan's structured array, or plain points of shape (point_count, 3), without copying."""
        field_names = item.dtype.names or ()
        if POINTS_FIELD not in field_names:
            return cls(points=item)
        return cls(
            points=item[POINTS_FIELD],
            colors=item[COLORS_FIELD] if COLORS_FIELD in field_names else None,
            intensity=item[INTENSITY_FIELD] if INTENSITY_FIELD in field_names else None,
        )

    def to_array(self) -> Item:
        """Copy the cloud into a scan: the structured array that codecs and sockets exchange.

        Returns:
            Shape (point_count,), with the field `points` (3 x float64), and either `colours` (3 x uint8),
            `intensity` (float32) or neither.
        """
        fields = [(POINTS_FIELD, "(3,)<f8")]
        if self.colors is not None:
            fields.append((COLORS_FIELD, "(3,)u1"))
        elif self.intensity is not None:
            fields.append((INTENSITY_FIELD, "<f4"))
        scan = np.empty(len(self), fields)
        scan[POINTS_FIELD] = self.points
        if self.colors is not None:
            scan[COLORS_FIELD] = self.colors
        elif self.intensity is not None:
            scan[INTENSITY_FIELD] = self.intensity
        return scan

    @property
    def attribute_name(self) -> str | None:
        """The structured array's field name for the attribute: `colours`, `intensity` or None."""
        if self.colors is not None:
            return COLORS_FIELD
        return None if self.intensity is None else INTENSITY_FIELD

    def select_points(self, selection: IntArray | BoolArray | slice) -> Self:
        """Return the points that an index array, a mask or a slice selects, with their attribute."""
        return type(self)(
            points=self.points[selection],
            colors=None if self.colors is None else self.colors[selection],
            intensity=None if self.intensity is None else self.intensity[selection],
        )
