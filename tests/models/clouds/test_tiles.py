"""Cutting a cloud into tiles, and the tile position in the frame header."""

from pathlib import Path

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from gensec_models.base.errors import InputError
from gensec_models.base.medium import Tile
from gensec_models.clouds.modality import Clouds
from gensec_models.clouds.point_cloud_data import PointCloudData
from gensec_models.clouds.pose import Pose
from gensec_models.clouds.sources import build_tile_sources, load_sources
from gensec_models.clouds.tiles import MAX_TILES, parse_tile, serialize_tile
from terrain import TERRAIN_LENGTH_M, TERRAIN_WIDTH_M, make_terrain

POINTS_PER_TILE = 1024


@given(
    tile_count=st.integers(2, MAX_TILES),
    tile_number=st.integers(0, MAX_TILES),
    size_step=st.integers(-99, 99),
    center=st.tuples(st.integers(), st.integers(), st.integers()),
)
def test_tile_position_is_parsed_after_any_pose(tile_count, tile_number, size_step, center):
    pose = Pose(size_step, center)
    tile = Tile(tile_number % tile_count, tile_count)
    metadata = pose.to_bytes() + serialize_tile(tile)
    modality = Clouds()
    assert modality.parse_header_metadata(pose.to_bytes(), has_tile=True) == (None, b"")
    assert modality.parse_header_metadata(metadata, has_tile=True) == (tile, b"")
    assert modality.parse_header_metadata(metadata + b"side", has_tile=True) == (tile, b"side")
    assert modality.parse_header_metadata(metadata, has_tile=False) == (None, serialize_tile(tile))
    assert Pose.from_bytes(metadata) == pose


@given(st.binary(max_size=40))
def test_arbitrary_bytes_parse_to_a_valid_tile_or_none(content):
    tile = parse_tile(content)
    assert tile is None or 0 <= tile.tile_index < tile.tile_count <= MAX_TILES


@pytest.fixture(params=[3, 9])
def tile_count(request):
    return request.param


@pytest.fixture
def terrain_tiles(tile_count):
    np.save("terrain.npy", make_terrain())
    return [source.points for source in load_sources(["terrain.npy"], tile_count)]


def test_tiles_are_disjoint(terrain_tiles, tile_count):
    distinct_points = np.unique(np.concatenate(terrain_tiles), axis=0)
    assert len(distinct_points) == tile_count * POINTS_PER_TILE


def test_bounding_boxes_of_tiles_barely_overlap(terrain_tiles):
    total_area_m2 = sum(np.ptp(tile, axis=0)[:2].prod() for tile in terrain_tiles)
    assert total_area_m2 < 1.3 * TERRAIN_LENGTH_M * TERRAIN_WIDTH_M


def test_mesh_is_sampled_densely_enough_for_many_tiles():
    trimesh.creation.box().export("box.stl")
    distinct_counts = {len(np.unique(source.points, axis=0)) for source in load_sources(["box.stl"], 32)}
    assert distinct_counts == {POINTS_PER_TILE}


def test_tiles_of_a_small_cloud_are_padded_to_full_size():
    sources = build_tile_sources(Path("small"), PointCloudData(make_terrain()[:100]), 4)
    assert {source.points.shape for source in sources} == {(POINTS_PER_TILE, 3)}


def test_cloud_with_too_few_points_for_its_tiles_is_rejected():
    with pytest.raises(InputError, match="small: has 100 distinct points"):
        build_tile_sources(Path("small"), PointCloudData(make_terrain()[:100]), 8)
