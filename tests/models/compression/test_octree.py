"""Tests of the occupancy octree's coder, with the bundled probability network."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gensec_models.compression.arithmetic_coder import create_decoder, create_encoder, get_bitstream
from gensec_models.compression.grid_cells import AXIS_BITS, find_unique_cells
from gensec_models.compression.octree import (
    build_octree,
    compute_octree_contexts,
    decode_occupancy_octree,
    encode_occupancy_octree,
)
from gensec_models.dense.model import DENSE_WEIGHTS
from support import make_bumpy_sphere

COORDINATES = st.integers(0, 40) | st.just(2**AXIS_BITS - 1)
CELL_LISTS = st.lists(st.tuples(COORDINATES, COORDINATES, COORDINATES), min_size=1, max_size=200)
SURFACE_DEPTH = 5


@pytest.fixture(scope="module")
def entropy_model():
    return DENSE_WEIGHTS.load("dense").model.skeleton


@pytest.fixture(scope="module")
def weights(entropy_model):
    return entropy_model.export_weights()


@pytest.fixture(scope="module")
def surface_cells():
    return find_unique_cells((make_bumpy_sphere(30) / 4 + 16).astype(int))


@pytest.fixture(scope="module")
def surface_bit_count(surface_cells, weights):
    return encode_occupancy_octree(create_encoder(max_bytes=0), surface_cells, SURFACE_DEPTH, weights).sum()


def encode_cells(cells, weights):
    """Return the bitstream, the octree's depth, and the encoder's estimate of the number of bits."""
    depth = int(cells.max()).bit_length()
    encoder = create_encoder(max_bytes=10_000)
    cell_bits = encode_occupancy_octree(encoder, cells, depth, weights)
    return get_bitstream(encoder), depth, cell_bits.sum()


@given(cell_list=CELL_LISTS)
def test_any_set_of_cells_is_decoded_losslessly(weights, cell_list):
    cells = find_unique_cells(np.array(cell_list))
    bitstream, depth, _ = encode_cells(cells, weights)
    assert np.array_equal(decode_occupancy_octree(create_decoder(bitstream), depth, weights, len(cells)), cells)


@given(cell_list=CELL_LISTS)
def test_bitstream_exceeds_the_estimate_by_at_most_9_bits(weights, cell_list):
    bitstream, _, estimated_bit_count = encode_cells(find_unique_cells(np.array(cell_list)), weights)
    assert 8 * len(bitstream) <= estimated_bit_count + 9


def test_decoder_rejects_more_cells_than_max_cell_count(surface_cells, weights):
    bitstream, depth, _ = encode_cells(surface_cells, weights)
    with pytest.raises(ValueError, match="above max_cell_count=100"):
        decode_occupancy_octree(create_decoder(bitstream), depth, weights, max_cell_count=100)


def test_code_length_matches_the_cross_entropy_of_the_pytorch_model(entropy_model, surface_cells, surface_bit_count):
    cross_entropy_nats = 0
    for height, level in enumerate(build_octree(surface_cells, SURFACE_DEPTH)):
        contexts = torch.tensor(compute_octree_contexts(level.nodes, level.children, height))
        children = torch.tensor(level.children).float()
        logits = entropy_model(contexts, children).detach()
        level_loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, children, reduction="sum")
        cross_entropy_nats += level_loss.item()
    assert surface_bit_count == pytest.approx(cross_entropy_nats / np.log(2), rel=0.05)


def test_smooth_surface_takes_less_than_1_5_bits_per_cell(surface_cells, surface_bit_count):
    assert surface_bit_count < 1.5 * len(surface_cells)
