"""Reads headerless LiDAR `.bin` files, which do not specify the number or type of values per point."""

from pathlib import Path

import numpy as np

from gensec_models.base.arrays import FloatArray
from gensec_models.clouds.formats.checks import UnreadableFileError, check_point_limit
from gensec_models.clouds.formats.column_mapping import MAX_INFERRED_COLUMN_COUNT, ColumnMapping, apply_column_mapping
from gensec_models.clouds.point_cloud_data import PointCloudData

# Both layouts are float32 values that start with x, y, z and intensity.
_KITTI_COLUMN_COUNT = 4
_NUSCENES_COLUMN_COUNT = 5
_NUSCENES_SUFFIX = ".pcd.bin"

_SAMPLE_VALUE_COUNT = 60_000
"""The number of values at the start of the file from which its layout is estimated."""
# Bytes that are read as the wrong type give extreme magnitudes. A type is rejected if more than this fraction of the
# nonzero values are outside these limits.
_MAX_IMPLAUSIBLE_FRACTION = 0.005
_MIN_PLAUSIBLE_MAGNITUDE = 1e-20
_MAX_PLAUSIBLE_MAGNITUDE = 1e12
_STD_EPSILON = 1e-9
"""Prevents a division by zero for a constant feature."""
_CHANCE_CORRECTION_FACTOR = 3
"""Random data explains about column_count / value_count of the variance. This multiple of it is subtracted."""
_MIN_EXPLAINED_VARIANCE = 0.01
"""If no column count explains more than this fraction of the variance, the layout is unknown."""
_NEAR_BEST_FRACTION = 0.9
"""Multiples of the true column count score about as well, so the smallest within this fraction of the best wins."""


def _compute_value_features(values: FloatArray) -> FloatArray:
    """Return standardized features (3, value_count): quantile, its distance from 0.5, and being an integer."""
    quantiles = np.sort(values).searchsorted(values) / len(values)
    features = np.array([quantiles, np.abs(quantiles - 0.5), values % 1 == 0])
    centered_features: FloatArray = features - features.mean(axis=1, keepdims=True)
    feature_stds: FloatArray = features.std(axis=1, keepdims=True) + _STD_EPSILON
    return centered_features / feature_stds


def _estimate_column_count(path: Path, dtype: str) -> int | None:
    """Estimate the number of values per point, or return None if the file shows no such period as type `dtype`.

    Each column of a point cloud has a different distribution. So the right column count is the one for which the
    column means explain the largest fraction of the variance of the values' features.
    """
    with np.errstate(invalid="ignore"):
        values = np.nan_to_num(np.fromfile(path, dtype, _SAMPLE_VALUE_COUNT).astype(float), posinf=0, neginf=0)
    magnitudes = np.abs(values[values != 0])
    is_implausible = (magnitudes > _MAX_PLAUSIBLE_MAGNITUDE) | (magnitudes < _MIN_PLAUSIBLE_MAGNITUDE)
    if not len(magnitudes) or np.mean(is_implausible) > _MAX_IMPLAUSIBLE_FRACTION:
        return None

    features = _compute_value_features(values)
    file_size = path.stat().st_size
    explained_variances = {}
    for column_count in range(3, MAX_INFERRED_COLUMN_COUNT + 1):
        row_count = len(values) // column_count
        if not row_count or file_size % (column_count * np.dtype(dtype).itemsize):
            continue
        feature_tables = features[:, : row_count * column_count].reshape(len(features), row_count, column_count)
        column_means = feature_tables.mean(axis=1)
        chance_level = _CHANCE_CORRECTION_FACTOR * column_count / len(values)
        explained_variances[column_count] = float(np.mean(column_means**2)) - chance_level
    best_variance = max(explained_variances.values(), default=0)
    if best_variance <= _MIN_EXPLAINED_VARIANCE:
        return None
    return min(
        count for count, variance in explained_variances.items() if variance >= _NEAR_BEST_FRACTION * best_variance
    )


def _describe_unexpected_layout(path: Path, default_column_count: int) -> str:
    """Return an error message that ends with a `--columns` value for the file's apparent layout, or with examples."""
    default_layout = f"the default of {default_column_count} float32 values per point"
    for dtype, type_suffix in (("<f4", ""), ("<f8", ":f8")):
        column_count = _estimate_column_count(path, dtype)
        if column_count:
            column_names = ["x", "y", "z"] + ["_"] * (column_count - 3)
            option_value = ",".join(name + type_suffix for name in column_names)
            return (
                f"appears to have {column_count} {np.dtype(dtype).name} values per point, not {default_layout}; "
                f"name every column, as in --columns {option_value}"
            )
    return (
        f"does not appear to have {default_layout}; "
        "name every column, as in --columns x,y,z,intensity,_ or x:f8,y:f8,z:f8,_:u1"
    )


def read_bin(path: Path, explicit_mapping: ColumnMapping | None) -> PointCloudData:
    """Read a file of little-endian records.

    Args:
        path: A `.bin` file.
        explicit_mapping: The user's `--columns`. If None, the layout of KITTI is assumed, or that of nuScenes for a
            name that ends in `.pcd.bin`, and the statistics of the values must confirm it.

    Raises:
        UnreadableFileError: The file does not match the layout, or exceeds the point limit.
    """
    is_nuscenes = path.name.lower().endswith(_NUSCENES_SUFFIX)
    default_column_count = _NUSCENES_COLUMN_COUNT if is_nuscenes else _KITTI_COLUMN_COUNT
    mapping = explicit_mapping or ColumnMapping(
        coordinate_indices=(0, 1, 2), attribute_indices={"intensity": 3}, dtypes=("f4",) * default_column_count
    )
    record_dtype = np.dtype(
        [(str(index), np.dtype(dtype).newbyteorder("<")) for index, dtype in enumerate(mapping.dtypes)]
    )
    file_size = path.stat().st_size
    point_count, remaining_byte_count = divmod(file_size, record_dtype.itemsize)
    check_point_limit(point_count)
    if explicit_mapping is None:
        if remaining_byte_count or _estimate_column_count(path, "<f4") != default_column_count:
            raise UnreadableFileError(_describe_unexpected_layout(path, default_column_count))
    elif remaining_byte_count:
        raise UnreadableFileError(
            f"has {file_size:,} bytes, which is not a multiple of the {record_dtype.itemsize} bytes per point that "
            "--columns specifies; list every column with its type, as in --columns x:f8,y:f8,z:f8,_:u1"
        )
    return apply_column_mapping(np.fromfile(path, record_dtype, point_count), mapping)
