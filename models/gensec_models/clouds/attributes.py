"""Recognizes colors and intensity among the per-point columns of a file."""

import re

import numpy as np

from gensec_models.base.arrays import FloatArray, NumericArray
from gensec_models.clouds.point_cloud import MAX_COLOR_VALUE, PointCloud, round_colors
from gensec_models.clouds.point_cloud_data import Columns

UINT16_COLOR_SCALE = 257
"""The ratio of 16-bit to 8-bit color values, 65,535 / 255."""

_COLOR_NAME = re.compile(r"(?:diffuse|colou?r|scalar)?[_ ]?(?P<channel>r|g|b)(?:ed|reen|lue|f)?")
_INTENSITY_NAME = re.compile(r"(?:scalar_)?(?:i|intensity|intensities|reflectance|reflectivity|refc|remission)")

_SPLAT_COLOR_NAMES = ("f_dc_0", "f_dc_1", "f_dc_2")
"""The columns in which a file of Gaussian splats stores the degree-0 spherical harmonic coefficients of RGB."""
_SPHERICAL_HARMONIC_DEGREE_0 = 0.2820948
"""The value of that basis function, 1 / (2 sqrt(pi))."""

_COLOR_OFFSETS_BY_COLUMN_COUNT = {3: (0,), 4: (1,), 6: (0, 3)}
"""For each number of unnamed columns after x, y and z, the indices at which an RGB triple may start."""
INFERABLE_COLUMN_COUNTS = (1, *_COLOR_OFFSETS_BY_COLUMN_COUNT)
"""The numbers of unnamed columns in which `infer_attribute_columns` can find an attribute."""
_COLOR_TEST_ROW_COUNT = 1000
"""The maximum number of rows that are examined to distinguish colors from normals."""


def is_attribute_name(column_name: str) -> bool:
    """Return whether a lowercase column name denotes a color channel or intensity."""
    return bool(_COLOR_NAME.fullmatch(column_name) or _INTENSITY_NAME.fullmatch(column_name))


def make_color_columns(colors: NumericArray) -> Columns:
    """Split RGB or RGBA values of shape (point_count, channel_count) into the columns `r`, `g` and `b`."""
    return dict(zip("rgb", colors.T, strict=False))


def _rescale_to_8_bits(colors: NumericArray) -> NumericArray:
    """Rescale colors to 0..255. Files use a maximum of 1, 255 or 65,535, and the dtype does not indicate which."""
    colors = np.nan_to_num(colors)
    max_value = colors.max(initial=0)
    if max_value > MAX_COLOR_VALUE:
        return colors / UINT16_COLOR_SCALE
    if max_value <= 1 and colors.dtype.kind == "f":
        return colors * MAX_COLOR_VALUE
    return colors


def _unpack_colors(packed_colors: NumericArray) -> NumericArray:
    """Convert 32-bit words with the bit layout 0xAARRGGBB to RGB bytes of shape (point_count, 3)."""
    little_endian_words = np.ascontiguousarray(packed_colors, packed_colors.dtype.newbyteorder("<"))
    bgra = little_endian_words.view(np.uint8).reshape(-1, 4)
    return bgra[:, 2::-1]


def extract_colors(columns: Columns) -> NumericArray | None:
    """Find RGB values in three channel columns, in one packed 32-bit column, or in Gaussian splat coefficients.

    Args:
        columns: Per-point values by lowercase name.

    Returns:
        Shape (point_count, 3), on the scale 0 to 255 but neither rounded nor clipped. None if there are no colors.
    """
    channels = {}
    for name, values in columns.items():
        match = _COLOR_NAME.fullmatch(name)
        if match:
            channels[match["channel"]] = values
    if len(channels) == 3:
        return _rescale_to_8_bits(np.column_stack([channels[channel] for channel in "rgb"]))

    packed_colors = columns.get("rgb", columns.get("rgba"))
    if packed_colors is not None and packed_colors.itemsize == 4:
        return _unpack_colors(packed_colors)

    if all(name in columns for name in _SPLAT_COLOR_NAMES):
        coefficients = np.nan_to_num([columns[name] for name in _SPLAT_COLOR_NAMES]).T
        return MAX_COLOR_VALUE * (0.5 + _SPHERICAL_HARMONIC_DEGREE_0 * coefficients)
    return None


def _extract_intensity(columns: Columns) -> FloatArray | None:
    """Return the first intensity column that is not constant, with non-finite values set to 0."""
    for name, values in columns.items():
        if _INTENSITY_NAME.fullmatch(name):
            intensity = np.nan_to_num(values, posinf=0, neginf=0)
            if (intensity != intensity[:1]).any():
                return intensity.astype(np.float32, copy=False)
    return None


def build_point_cloud(points: FloatArray, columns: Columns) -> PointCloud:
    """Combine `points` with the colors among `columns`, or else with the intensity.

    All-black colors and constant intensity are ignored, because programs fill unused fields with a constant.
    """
    columns = {name.lower(): values for name, values in columns.items()}
    colors = extract_colors(columns)
    if colors is not None and colors.any():
        return PointCloud(points=points, colors=round_colors(colors))
    return PointCloud(points=points, intensity=_extract_intensity(columns))


def _are_plausible_colors(triples: NumericArray) -> bool:
    """Return whether rows of three values are not normals, and are either within 0..1 or non-negative integers."""
    stride = len(triples) // _COLOR_TEST_ROW_COUNT + 1
    sample = np.nan_to_num(triples[::stride].astype(float))
    lengths = np.linalg.norm(sample, axis=1).round(1)
    are_normals = np.isin(lengths, (0, 1)).all()
    if are_normals or (sample < 0).any():
        return False
    return bool(sample.max() <= 1 or not (sample % 1).any())


def infer_attribute_columns(values: NumericArray) -> Columns:
    """Name the unnamed columns that follow x, y and z, from their number and their values.

    One column is intensity. Three are colors, unless they are normals. Four are intensity followed by colors, as in
    `.pts` files, and only the colors are used. Six may be colors and normals in either order.

    Args:
        values: Shape (point_count, column_count), without the coordinates.

    Returns:
        The column `intensity`, the columns `r`, `g` and `b`, or no columns.
    """
    column_count = values.shape[1]
    if column_count == 1:
        return {"intensity": values[:, 0]}
    for offset in _COLOR_OFFSETS_BY_COLUMN_COUNT.get(column_count, ()):
        triples = values[:, offset : offset + 3]
        if _are_plausible_colors(triples):
            return make_color_columns(triples)
    return {}
