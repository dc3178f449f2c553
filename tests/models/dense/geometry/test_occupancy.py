"""Tests of the conversion between voxels and occupancy probabilities."""

import numpy as np
import pytest

from gensec_models.compression.grid_cells import find_unique_cells
from gensec_models.compression.voxel_grid import partition_into_blocks
from gensec_models.dense.geometry.occupancy import create_occupancy_grids, select_occupied_voxels
from support import make_bumpy_sphere

BLOCK_SIZES = [5, 8, 16]


@pytest.mark.parametrize("block_size", BLOCK_SIZES)
def test_probabilities_of_0_and_1_select_exactly_the_occupied_voxels(block_size):
    voxels = find_unique_cells(np.rint(make_bumpy_sphere(30, 20_000) + 50).astype(int))
    blocks = partition_into_blocks(voxels.astype(float), origin=np.zeros(3), voxel_size=1.0, block_size=block_size)
    probabilities = create_occupancy_grids(blocks.point_offsets, blocks.voxel_coordinates, block_size).astype(
        np.float32
    )
    block_indices, voxel_coordinates = select_occupied_voxels(probabilities, oversampling=1.0)
    selected_voxels = block_size * blocks.coordinates[block_indices] + voxel_coordinates
    assert np.array_equal(find_unique_cells(selected_voxels), voxels)


@pytest.mark.parametrize("block_size", BLOCK_SIZES)
def test_block_whose_probabilities_are_all_0_gets_one_voxel(block_size):
    probabilities = np.zeros((100, block_size, block_size, block_size), np.float32)
    block_indices, _ = select_occupied_voxels(probabilities)
    assert block_indices.tolist() == list(range(100))
