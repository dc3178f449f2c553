"""Reads the E57 format of terrestrial laser scanners."""

from pathlib import Path

import numpy as np

from gensec_models.clouds.formats.checks import check_point_limit
from gensec_models.clouds.point_cloud_data import Columns, PointCloudData

_COORDINATE_FIELDS = ("cartesianX", "cartesianY", "cartesianZ")
_COLUMN_NAME_BY_FIELD = {"colorRed": "r", "colorGreen": "g", "colorBlue": "b", "intensity": "intensity"}


def _read_scans(path: Path, include_attributes: bool) -> list[Columns]:
    """Return the fields of each non-empty scan in the file, with the scan's pose applied to its coordinates."""
    import pye57

    with pye57.E57(str(path)) as file:
        point_counts = [file.get_header(scan_index).point_count for scan_index in range(file.scan_count)]
        check_point_limit(sum(point_counts))
        return [
            file.read_scan(
                scan_index, intensity=include_attributes, colors=include_attributes, ignore_missing_fields=True
            )
            for scan_index, point_count in enumerate(point_counts)
            if point_count
        ]


def _read_attribute_columns(path: Path) -> Columns:
    """Return the color and intensity fields that every scan in the file has."""
    scans = _read_scans(path, include_attributes=True)
    return {
        column_name: np.concatenate([scan[field] for scan in scans])
        for field, column_name in _COLUMN_NAME_BY_FIELD.items()
        if all(field in scan for scan in scans)
    }


def read_e57(path: Path) -> PointCloudData:
    """Read all scans of an E57 file as one cloud, each transformed by its pose."""
    scan_points = [
        np.column_stack([scan[field] for field in _COORDINATE_FIELDS])
        for scan in _read_scans(path, include_attributes=False)
    ]
    points = np.concatenate([np.empty((0, 3)), *scan_points])
    return PointCloudData(points=points, read_columns=lambda: _read_attribute_columns(path))
