"""Converts input files to the objects that the point codec sends: 1,024 points for each file or tile."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from gensec_models.base.errors import InputError
from gensec_models.base.limits import OBJECT_POINT_COUNT
from gensec_models.base.medium import Source, Tile, find_files
from gensec_models.clouds.files import OBJECT_MESH_SAMPLE_COUNT, SUFFIXES, read_point_cloud_data
from gensec_models.clouds.outliers import remove_outliers
from gensec_models.clouds.point_cloud_data import PointCloudData
from gensec_models.clouds.sampling import (
    MAX_CANDIDATE_COUNT,
    MIN_CANDIDATES_PER_SAMPLE,
    remove_duplicates,
    sample_farthest_points,
    subsample_randomly,
)
from gensec_models.clouds.tiles import MAX_TILES, split_into_tiles

MIN_TILE_POINT_COUNT = 16
"""The number of distinct points that a file must have per tile."""
MAX_COORDINATE = 1e100
"""The largest accepted magnitude of a coordinate. Its reciprocal is the smallest accepted extent of a cloud."""


def build_source(
    path: Path, data: PointCloudData, point_count: int = OBJECT_POINT_COUNT, keep_outliers: bool = False
) -> Source:
    """Remove a cloud's invalid points and outliers, and reduce it by farthest-point sampling.

    Outliers are removed first because farthest-point sampling prefers them, and after normalization a few distant ones
    would shrink the object to a fraction of its size.

    Args:
        path: The file's name, for reports and error messages.
        data: The points that were read.
        point_count: The number of points to sample.
        keep_outliers: Whether to keep empty returns and isolated points. Samples of a mesh are always kept.

    Returns:
        A source whose `item` has shape (point_count, 3), in the file's coordinates. Its `original` is up to 100,000
        random points of the cleaned cloud, followed by all isolated points.

    Raises:
        InputError: The cloud has no finite points, no extent, or coordinates beyond `MAX_COORDINATE`.
    """
    points = data.points[np.isfinite(data.points).all(axis=1)]
    if not len(points):
        raise InputError(f"{path}: contains no finite points; check that it was exported with x, y and z coordinates")
    max_magnitude = np.abs(points).max()
    if max_magnitude > MAX_COORDINATE:
        raise InputError(
            f"{path}: has a coordinate of magnitude {max_magnitude:g}, above the limit of {MAX_COORDINATE:g}; "
            "remove the invalid points, or rescale the cloud"
        )
    isolated_points = points[:0]
    if not (keep_outliers or data.is_mesh):
        points, isolated_points = remove_outliers(points)
    samples = sample_farthest_points(points, point_count)
    if np.ptp(samples, axis=0).max() < 1 / MAX_COORDINATE:
        raise InputError(f"{path}: all its points have the same coordinates; a cloud needs two or more distinct points")
    return Source(
        path=path,
        item=samples,
        outliers_dropped=len(data.points) - len(points),
        note=data.note,
        original=np.concatenate([subsample_randomly(points, MAX_CANDIDATE_COUNT), isolated_points]),
        crs=data.crs,
    )


def build_tile_sources(path: Path, data: PointCloudData, tile_count: int, keep_outliers: bool = False) -> list[Source]:
    """Sample a cloud at uniform density, and split it into tiles of 1,024 points.

    Args:
        path: The file's name, for reports and error messages.
        data: The points that were read.
        tile_count: The number of tiles. For 1, the result is the untiled cloud.
        keep_outliers: Whether to keep empty returns and isolated points.

    Returns:
        One source per tile. The first one's `outliers_dropped` is the count for the entire cloud.

    Raises:
        InputError: `tiles` is out of range, or the cloud is invalid or has too few distinct points.
    """
    if not 1 <= tile_count <= MAX_TILES:
        raise InputError(f"--tiles {tile_count} is out of range; it must be from 1 to {MAX_TILES}")
    untiled_source = build_source(path, data, tile_count * OBJECT_POINT_COUNT, keep_outliers)
    if tile_count == 1:
        return [untiled_source]
    distinct_points = remove_duplicates(untiled_source.item)
    if len(distinct_points) < MIN_TILE_POINT_COUNT * tile_count:
        raise InputError(
            f"{path}: has {len(distinct_points):,} distinct points, but each of {tile_count} tiles needs "
            f"{MIN_TILE_POINT_COUNT}; reduce --tiles"
        )
    return [
        replace(
            untiled_source,
            item=np.resize(tile_points, (OBJECT_POINT_COUNT, 3)),
            tile=Tile(tile_index, tile_count),
            original=None,
            outliers_dropped=untiled_source.outliers_dropped if tile_index == 0 else 0,
        )
        for tile_index, tile_points in enumerate(split_into_tiles(distinct_points, tile_count))
    ]


def get_mesh_sample_count(tile_count: int) -> int:
    """Return how many points to sample from a mesh so that there are enough candidates for this number of tiles."""
    return max(OBJECT_MESH_SAMPLE_COUNT, MIN_CANDIDATES_PER_SAMPLE * OBJECT_POINT_COUNT * min(tile_count, MAX_TILES))


def load_source(path: Path) -> Source:
    """Read a point cloud or mesh file, and reduce it to 1,024 points. Raises InputError for an invalid file."""
    return build_source(path, read_point_cloud_data(path))


def load_sources(paths: Iterable[str | Path], tiles: int = 1) -> list[Source]:
    """Read point cloud and mesh files, and reduce each file or tile to 1,024 points.

    Args:
        paths: Files, and directories whose files are read non-recursively. If empty, the bundled objects are read.
        tiles: The number of tiles into which each file is split.

    Returns:
        `tiles` consecutive sources for each file.

    Raises:
        InputError: A path does not exist, a file is invalid, or `tiles` is out of range.
    """
    sources = []
    for path in find_files(paths, SUFFIXES):
        data = read_point_cloud_data(path, get_mesh_sample_count(tiles))
        sources += build_tile_sources(path, data, tiles)
    return sources
