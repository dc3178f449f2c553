"""Lossless coding of a set of grid cells as an occupancy octree, with a learned probability model.

The octree is coded level by level from the root, and the nodes of a level in lexicographic order. A small network
predicts each of a node's eight occupancy bits, and the arithmetic coder codes the bit with that probability.

The encoder and the decoder must compute bit-identical probabilities. So this module evaluates the network itself, as
float32 products and sums in a fixed order, which every CPU rounds identically. Do not reorder these operations, enable
fastmath, or move them to BLAS or a GPU. `octree_model.OctreeEntropyModel` is the same network in PyTorch, for training.
"""

from typing import NamedTuple

import numpy as np

from gensec_models.base.arrays import FloatArray, IntArray
from gensec_models.base.compiled import njit_cached
from gensec_models.compression.arithmetic_coder import PROBABILITY_SCALE, code_bit
from gensec_models.compression.grid_cells import (
    CENTER_NEIGHBOR,
    NEIGHBOR_COUNT,
    find_neighbor_indices,
    pack_cell_keys,
    unpack_cell_keys,
)

CHILD_COUNT = 8
_CHILD_OFFSETS = np.indices((2, 2, 2)).reshape(3, -1).T
"""Child 4x + 2y + z of a node lies at the offset (x, y, z)."""

# A node's context is a vector of zeros and ones with four parts:
# 1. whether each of the 27 neighbors exists;
# 2. the occupancy bits of the 13 neighbors that are coded before the node;
# 3. the node's height above the leaves, one-hot;
# 4. the density, a moving average of the child counts of the preceding nodes, one-hot.
_HEIGHT_BIN_COUNT = 3
_DENSITY_BIN_COUNT = 12
_NEIGHBOR_CHILDREN_OFFSET = NEIGHBOR_COUNT
_HEIGHT_OFFSET = _NEIGHBOR_CHILDREN_OFFSET + CHILD_COUNT * CENTER_NEIGHBOR
_DENSITY_OFFSET = _HEIGHT_OFFSET + _HEIGHT_BIN_COUNT
CONTEXT_SIZE = _DENSITY_OFFSET + _DENSITY_BIN_COUNT
_DENSITY_BINS_PER_CHILD = 3
_INITIAL_DENSITY = 3.0
_DENSITY_TIME_CONSTANT = 16
"""In nodes."""

# A table converts logits to probabilities, because the last bit of exp() differs between CPUs.
_LOGIT_STEPS_PER_UNIT = 32
_MAX_LOGIT_STEPS = 256
_TABLE_LOGITS = np.arange(-_MAX_LOGIT_STEPS, _MAX_LOGIT_STEPS + 1) / _LOGIT_STEPS_PER_UNIT
_SIGMOID_TABLE = np.rint(PROBABILITY_SCALE / (1 + np.exp(-_TABLE_LOGITS))).astype(int)

_ONLINE_LEARNING_RATE = 0.002
"""The step size of the gradient descent that adapts the output layer to the octree while it is coded."""
_SEVEN_EMPTY_CHILDREN = 1 << (CHILD_COUNT - 1)
"""The prefix after seven 0 bits. A prefix is a leading 1, followed by the node's occupancy bits that are coded."""


class OctreeWeights(NamedTuple):
    """The weights of the probability network, as contiguous float32 arrays.

    Attributes:
        context_layer: Shape (CONTEXT_SIZE, 2 * width).
        node_layer: Shape (2 * width, width).
        prefix_embeddings: One row for each prefix of a node's occupancy bits, shape (256, width).
        hidden_layer: Shape (width, width).
        output_layer: One row for each child, shape (8, width).
    """

    context_layer: FloatArray
    node_layer: FloatArray
    prefix_embeddings: FloatArray
    hidden_layer: FloatArray
    output_layer: FloatArray


class OctreeLevel(NamedTuple):
    """The nodes of an octree at one height.

    Attributes:
        nodes: Their coordinates in lexicographic order, shape (node_count, 3).
        children: Their occupancy bits, which are 1 for each child that exists, shape (node_count, 8).
        parent_indices: For each node or leaf of the level below, the index of its parent in `nodes`.
    """

    nodes: IntArray
    children: IntArray
    parent_indices: IntArray


def build_octree(cells: IntArray, depth: int) -> list[OctreeLevel]:
    """Build the octree whose leaves are `cells`, of shape (cell_count, 3).

    Returns:
        `depth` levels, indexed by height: the parents of the leaves come first, and the root last.
    """
    levels = []
    for _ in range(depth):
        parent_keys, parent_indices = np.unique(pack_cell_keys(cells >> 1), return_inverse=True)
        child_indices = (cells & 1) @ (4, 2, 1)
        children = np.zeros((len(parent_keys), CHILD_COUNT), np.uint8)
        children[parent_indices, child_indices] = 1
        cells = unpack_cell_keys(parent_keys)
        levels.append(OctreeLevel(nodes=cells, children=children, parent_indices=parent_indices))
    return levels


@njit_cached
def _fill_context(
    context: FloatArray, neighbor_indices: IntArray, children: IntArray, height: int, density: float
) -> None:
    """Write the context of one node, whose 27 `neighbor_indices` refer to the rows of `children`."""
    context[:] = 0
    for neighbor in range(NEIGHBOR_COUNT):
        if neighbor_indices[neighbor] < 0:
            continue
        context[neighbor] = 1
        if neighbor < CENTER_NEIGHBOR:
            offset = _NEIGHBOR_CHILDREN_OFFSET + CHILD_COUNT * neighbor
            for child in range(CHILD_COUNT):
                context[offset + child] = children[neighbor_indices[neighbor], child]
    height_bin = min(height, _HEIGHT_BIN_COUNT - 1)
    context[_HEIGHT_OFFSET + height_bin] = 1
    density_bin = min(int(_DENSITY_BINS_PER_CHILD * (density - 1)), _DENSITY_BIN_COUNT - 1)
    context[_DENSITY_OFFSET + density_bin] = 1


@njit_cached
def _update_density(density: float, occupancy_bits: IntArray) -> float:
    """Return the moving average of the child count after one more node."""
    next_density: float = density + (occupancy_bits.sum() - density) / _DENSITY_TIME_CONSTANT
    return next_density


@njit_cached
def compute_octree_contexts(nodes: IntArray, children: IntArray, height: int) -> FloatArray:
    """Compute the network inputs that the coder uses for one octree level, as training data.

    Args:
        nodes: The `nodes` of an `OctreeLevel`.
        children: The `children` of the same level.
        height: The index of the level, which is 0 for the parents of the leaves.

    Returns:
        Shape (node_count, CONTEXT_SIZE).
    """
    contexts = np.empty((len(nodes), CONTEXT_SIZE), np.float32)
    neighbor_indices = find_neighbor_indices(nodes, nodes)
    density = _INITIAL_DENSITY
    for node in range(len(nodes)):
        _fill_context(contexts[node], neighbor_indices[node], children, height, density)
        density = _update_density(density, children[node])
    return contexts


@njit_cached
def _apply_relu_linear(inputs: FloatArray, weights: FloatArray, outputs: FloatArray, active_indices: IntArray) -> None:
    """Compute `outputs = relu(inputs) @ weights` in a fixed order. `active_indices` is scratch space."""
    # List the positive inputs without a branch: an index is overwritten unless the count advances.
    active_count = 0
    for index in range(len(inputs)):
        active_indices[active_count] = index
        active_count += inputs[index] > 0

    # Accumulate their rows of weights, four at a time and then the remainder.
    outputs[:] = 0
    for start in range(0, active_count - 3, 4):
        row_0 = active_indices[start]
        row_1 = active_indices[start + 1]
        row_2 = active_indices[start + 2]
        row_3 = active_indices[start + 3]
        input_0 = inputs[row_0]
        input_1 = inputs[row_1]
        input_2 = inputs[row_2]
        input_3 = inputs[row_3]
        for column in range(len(outputs)):
            first_pair = input_0 * weights[row_0, column] + input_1 * weights[row_1, column]
            second_pair = input_2 * weights[row_2, column] + input_3 * weights[row_3, column]
            outputs[column] += first_pair + second_pair
    for index in range(active_count - active_count % 4, active_count):
        row = active_indices[index]
        input_value = inputs[row]
        for column in range(len(outputs)):
            outputs[column] += input_value * weights[row, column]


@njit_cached
def _look_up_probability(logit: np.float32) -> int:
    """Return the sigmoid of `logit`, as an integer probability for the arithmetic coder."""
    table_index = int(_LOGIT_STEPS_PER_UNIT * logit + _MAX_LOGIT_STEPS + 0.5)
    probability: int = _SIGMOID_TABLE[min(max(table_index, 0), 2 * _MAX_LOGIT_STEPS)]
    return probability


@njit_cached
def _code_level(
    coder: IntArray, nodes: IntArray, children: IntArray, height: int, weights: OctreeWeights
) -> FloatArray:
    """Encode the occupancy bits `children` of one level, or decode into them, and return each node's cost in bits.

    After each bit, one gradient step updates `weights.output_layer` in place.
    """
    context_layer, node_layer, prefix_embeddings, hidden_layer, output_layer = weights
    width = output_layer.shape[1]
    context = np.empty(CONTEXT_SIZE, np.float32)
    context_features = np.empty(context_layer.shape[1], np.float32)
    node_features, child_features, hidden_features = np.empty((3, width), np.float32)
    scratch_indices = np.empty(CONTEXT_SIZE + len(context_features), np.uint32)

    neighbor_indices = find_neighbor_indices(nodes, nodes)
    node_bits = np.zeros(len(nodes))
    density = _INITIAL_DENSITY
    for node in range(len(nodes)):
        _fill_context(context, neighbor_indices[node], children, height, density)
        _apply_relu_linear(context, context_layer, context_features, scratch_indices)
        _apply_relu_linear(context_features, node_layer, node_features, scratch_indices)
        prefix = 1
        for child in range(CHILD_COUNT):
            if prefix == _SEVEN_EMPTY_CHILDREN:
                # Every node has at least one child, so this bit is not coded.
                children[node, child] = 1
                break

            for unit in range(width):
                child_features[unit] = node_features[unit] + prefix_embeddings[prefix, unit]
            _apply_relu_linear(child_features, hidden_layer, hidden_features, scratch_indices)
            logit = np.float32(0)
            for unit in range(width):
                hidden_features[unit] = max(hidden_features[unit], np.float32(0))
                logit += hidden_features[unit] * output_layer[child, unit]
            probability = _look_up_probability(logit)

            bit = code_bit(coder, int(np.int64(children[node, child])), probability)
            children[node, child] = bit
            prefix = 2 * prefix + bit
            node_bits[node] -= np.log2((probability if bit else PROBABILITY_SCALE - probability) / PROBABILITY_SCALE)

            gradient_step = np.float32(_ONLINE_LEARNING_RATE * (bit - probability / PROBABILITY_SCALE))
            for unit in range(width):
                output_layer[child, unit] += gradient_step * hidden_features[unit]
        density = _update_density(density, children[node])
    return node_bits


def _copy_output_layer(weights: OctreeWeights) -> OctreeWeights:
    """Return weights whose output layer can be adapted to one octree without changing `weights`."""
    return weights._replace(output_layer=weights.output_layer.copy())


def encode_occupancy_octree(encoder: IntArray, cells: IntArray, depth: int, weights: OctreeWeights) -> FloatArray:
    """Encode a set of grid cells, such as occupied blocks or voxels.

    Args:
        encoder: An arithmetic encoder.
        cells: Unique cells with coordinates from 0 to 2^depth - 1, shape (cell_count, 3).
        depth: The number of octree levels.
        weights: The probability network.

    Returns:
        The bits attributed to each cell, shape (cell_count,). A node's bits are divided equally among its children.
    """
    weights = _copy_output_layer(weights)
    levels = build_octree(cells, depth)
    inherited_bits: FloatArray = np.zeros(1)
    for height in reversed(range(depth)):
        level = levels[height]
        node_bits = _code_level(encoder, level.nodes, level.children, height, weights)
        bits_per_child = (inherited_bits + node_bits) / level.children.sum(1)
        inherited_bits = bits_per_child[level.parent_indices]
    return inherited_bits


def decode_occupancy_octree(decoder: IntArray, depth: int, weights: OctreeWeights, max_cell_count: int) -> IntArray:
    """Decode the cells that `encode_occupancy_octree` wrote.

    Args:
        decoder: An arithmetic decoder.
        depth: The encoder's number of octree levels.
        weights: The encoder's probability network.
        max_cell_count: Bounds the time and memory that a corrupt bitstream can consume.

    Returns:
        The cells in lexicographic order, shape (cell_count, 3).

    Raises:
        ValueError: As soon as a level has more than `max_cell_count` cells.
    """
    weights = _copy_output_layer(weights)
    nodes: IntArray = np.zeros((1, 3), np.int64)
    for height in reversed(range(depth)):
        children = np.zeros((len(nodes), CHILD_COUNT), np.uint8)
        _code_level(decoder, nodes, children, height, weights)
        parent_indices, child_indices = children.nonzero()
        if len(parent_indices) > max_cell_count:
            raise ValueError(
                f"the octree is corrupt: a level has {len(parent_indices)} cells, above max_cell_count={max_cell_count}"
            )
        child_cells = 2 * nodes[parent_indices] + _CHILD_OFFSETS[child_indices]
        nodes = unpack_cell_keys(np.sort(pack_cell_keys(child_cells)))
    return nodes
