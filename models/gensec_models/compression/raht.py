"""The region-adaptive hierarchical transform (RAHT; de Queiroz and Chou, 2016), and a code for its coefficients.

RAHT is an orthonormal Haar wavelet transform for the attributes of an irregular set of voxels. From the leaves of the
octree to its root, and along one axis at a time, it merges two adjacent nodes into a low-pass coefficient, which is
merged further, and a high-pass coefficient, which is final.
"""

from typing import NamedTuple

import numpy as np

from gensec_models.base.arrays import FloatArray, IntArray
from gensec_models.base.compiled import njit_cached
from gensec_models.compression.arithmetic_coder import code_sign, code_unary

_ROUNDING_OFFSET = 0.35
"""Less than 0.5, which gives the quantizer a dead zone, because smaller magnitudes take fewer bits."""
_MAX_MAGNITUDE = 2**16
"""The largest quantized coefficient."""

# The contexts of the entropy code.
_WEIGHT_CLASS_COUNT = 8
_MAGNITUDE_CLASS_COUNT = 3
"""The classes are a magnitude of 0, of 1, and of 2 or more."""
_UNARY_CONTEXT_COUNT = 4


class RahtMerges(NamedTuple):
    """The merge steps of the transform for one set of voxels, from fine to coarse.

    Attributes:
        node_indices: The two nodes of each merge, shape (voxel_count - 1, 2). A node has the index of its first voxel.
        weights: The number of voxels in each of those nodes, shape (voxel_count - 1, 2).
    """

    node_indices: IntArray
    weights: FloatArray


@njit_cached
def build_merges(morton_codes: IntArray) -> RahtMerges:
    """Build the merge steps for voxels with these sorted, unique Morton codes."""
    node_count = len(morton_codes)
    node_codes = morton_codes.copy()
    node_weights = np.ones(node_count)
    active_nodes = np.arange(node_count)
    merged_nodes = np.empty((node_count - 1, 2), np.int64)
    merged_weights = np.empty((node_count - 1, 2))
    merge_count = 0
    while node_count > 1:
        # Drop the lowest bit of every code, and merge the consecutive nodes whose codes become equal.
        remaining_count = 0
        for node in active_nodes[:node_count]:
            node_codes[node] >>= 1
            if remaining_count > 0 and node_codes[active_nodes[remaining_count - 1]] == node_codes[node]:
                sibling = active_nodes[remaining_count - 1]
                merged_nodes[merge_count, 0] = sibling
                merged_nodes[merge_count, 1] = node
                merged_weights[merge_count, 0] = node_weights[sibling]
                merged_weights[merge_count, 1] = node_weights[node]
                node_weights[sibling] += node_weights[node]
                merge_count += 1
            else:
                active_nodes[remaining_count] = node
                remaining_count += 1
        node_count = remaining_count
    return RahtMerges(node_indices=merged_nodes, weights=merged_weights)


@njit_cached
def apply_transform(values: FloatArray, merges: RahtMerges, inverse: bool) -> None:
    """Apply the transform or its inverse in place.

    The forward transform stores each high-pass coefficient in the row of the merge's second node, and the DC
    coefficient in row 0.

    Args:
        values: The attributes of the voxels in Morton order, or their coefficients, shape (voxel_count, channel_count).
        merges: From `build_merges`.
        inverse: Whether to transform coefficients back to attributes.
    """
    merge_count = len(merges.node_indices)
    for step in range(merge_count):
        merge = merge_count - 1 - step if inverse else step
        first_node, second_node = merges.node_indices[merge]
        first_weight, second_weight = merges.weights[merge]
        cosine = np.sqrt(first_weight / (first_weight + second_weight))
        sine = np.sqrt(second_weight / (first_weight + second_weight))
        if inverse:
            sine = -sine
        for channel in range(values.shape[1]):
            first_value = values[first_node, channel]
            second_value = values[second_node, channel]
            values[first_node, channel] = cosine * first_value + sine * second_value
            values[second_node, channel] = cosine * second_value - sine * first_value


def quantize_coefficients(coefficients: FloatArray, step_size: float) -> IntArray:
    """Quantize coefficients to integer multiples of `step_size`, with a dead zone, and return the integers."""
    quantized = np.trunc(coefficients / step_size + np.copysign(_ROUNDING_OFFSET, coefficients))
    clipped: IntArray = quantized.clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE).astype(np.int64)
    return clipped


@njit_cached
def code_coefficients(coder: IntArray, coefficients: IntArray, merges: RahtMerges) -> None:
    """Encode quantized coefficients, or decode into them: first the DC coefficient, and then from coarse to fine.

    A magnitude has an adaptive unary code. Its context is the channel, the number of voxels in the merge, the
    magnitudes of the coarser coefficients that cover those voxels, and the magnitude in the preceding channel.

    Args:
        coder: An arithmetic encoder or decoder.
        coefficients: Shape (voxel_count, channel_count).
        merges: From `build_merges`.
    """
    channel_count = coefficients.shape[1]
    context_shape = (channel_count, _WEIGHT_CLASS_COUNT, _MAGNITUDE_CLASS_COUNT, _MAGNITUDE_CLASS_COUNT)
    counts = np.ones((*context_shape, _UNARY_CONTEXT_COUNT, 2), np.int64)
    parent_classes = np.zeros(coefficients.shape, np.int64)
    merge_count = len(merges.node_indices)
    for merge in range(merge_count, -1, -1):
        if merge == merge_count:
            # The DC coefficient.
            first_node = 0
            second_node = 0
            weight_class = 0
        else:
            first_node = merges.node_indices[merge, 0]
            second_node = merges.node_indices[merge, 1]
            weight_class = min(int(np.log2(merges.weights[merge].sum())), _WEIGHT_CLASS_COUNT - 1)
        magnitude_class = 0
        for channel in range(channel_count):
            parent_class = parent_classes[first_node, channel]
            context_counts = counts[channel, weight_class, parent_class, magnitude_class]
            coefficient = coefficients[second_node, channel]
            magnitude = code_unary(coder, abs(coefficient), context_counts, _MAX_MAGNITUDE)
            # Most coefficients are zero, and a call for each of them would add a quarter to this function's time.
            coefficients[second_node, channel] = code_sign(coder, coefficient, magnitude) if magnitude else 0
            magnitude_class = min(magnitude, _MAGNITUDE_CLASS_COUNT - 1)
            # Both nodes inherit the class. That of a coarser coefficient decays by one with each merge.
            inherited_class = max(magnitude_class, parent_class - 1)
            parent_classes[first_node, channel] = inherited_class
            parent_classes[second_node, channel] = inherited_class
