"""An octree source coder for small objects. It codes breadth first until a fixed number of bits is used up."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

from gensec_models.base.arrays import FloatArray
from gensec_models.base.limits import OBJECT_POINT_COUNT
from gensec_models.clouds.modality import get_halton_points

Cell = tuple[int, int, int]
Leaf = tuple[int, Cell]
"""A node's depth, and its integer coordinates at that depth."""
OccupancyTest = Callable[[int, Cell], bool]

_MAX_DEPTH = 8
_ROOT_HALF_SIDES = (1.0, 1.3, 1.7, 2.3)
"""The choices for the root cube, in RMS radii. Points outside are clipped to its faces."""
_LEAF_FILL_FRACTIONS = (0.5, 0.8)
"""The choices for the fraction of a leaf's side that its decoded points take up."""
_SETTING_BITS = 3
"""A message's lowest bit selects the fill fraction, and the next two select the root cube."""
_PRUNING_THRESHOLDS = (0, 0.25, 0.5)
"""The encoder tries dropping cells with fewer points than these fractions of their level's mean."""
_CHILD_OFFSETS = tuple(product((0, 1), repeat=3))
_COUNT_INCREMENT = 2
"""The entropy model's count for each bit value starts at this, and grows by it: Laplace's estimator."""


class _ExactIntervalCoder:
    """A binary arithmetic coder on the integers below `2**bit_count`, whose one method both encodes and decodes.

    Unlike the streaming coder in `compression`, it has no termination overhead and stops by itself when the interval
    can no longer be split. That matters for messages of a few dozen bits.
    """

    def __init__(self, bit_count: int, message: int | None = None) -> None:
        self.interval_start = 0
        self._interval_size = 1 << bit_count
        self._message = message

    def code_bit(self, bit: bool, zero_weight: int, one_weight: int) -> bool:
        """Encode `bit`, or decode and return one if there is a message. Raise EOFError when the bits are used up."""
        zero_size = self._interval_size * zero_weight // (zero_weight + one_weight)
        if not 0 < zero_size < self._interval_size:
            raise EOFError
        if self._message is not None:
            bit = self._message >= self.interval_start + zero_size
        if bit:
            self.interval_start += zero_size
            self._interval_size -= zero_size
        else:
            self._interval_size = zero_size
        return bit


def _code_octree(coder: _ExactIntervalCoder, is_occupied: OccupancyTest, uses_entropy_model: bool) -> list[Leaf]:
    """Encode or decode occupancy bits level by level until the bits run out, and return the leaves reached.

    A child's context is the number of its occupied face neighbors that are already coded, and the number of occupied
    face neighbors of its parent on the child's side. A decoder's `is_occupied` is ignored.
    """
    counts_by_context: dict[tuple[int, int], list[int]] = defaultdict(lambda: [_COUNT_INCREMENT, _COUNT_INCREMENT])
    parents: list[Cell] = [(0, 0, 0)]
    for depth in range(_MAX_DEPTH):
        parent_set = set(parents)
        children: list[Cell] = []
        child_set: set[Cell] = set()
        for parent_index, (x, y, z) in enumerate(parents):
            finished_child_count = len(children)
            for dx, dy, dz in _CHILD_OFFSETS:
                child = (2 * x + dx, 2 * y + dy, 2 * z + dz)
                cx, cy, cz = child
                coded_neighbors = ((cx - 1, cy, cz), (cx, cy - 1, cz), (cx, cy, cz - 1))
                parent_neighbors = ((x + 2 * dx - 1, y, z), (x, y + 2 * dy - 1, z), (x, y, z + 2 * dz - 1))
                context = (len(child_set.intersection(coded_neighbors)), len(parent_set.intersection(parent_neighbors)))
                counts = counts_by_context[context] if uses_entropy_model else [1, 1]
                try:
                    bit = coder.code_bit(is_occupied(depth + 1, child), counts[0], counts[1])
                except EOFError:
                    finished_leaves = [(depth + 1, cell) for cell in children[:finished_child_count]]
                    return finished_leaves + [(depth, cell) for cell in parents[parent_index:]]
                counts[bit] += _COUNT_INCREMENT
                if bit:
                    children.append(child)
                    child_set.add(child)
        if not children:
            return [(depth, cell) for cell in parents]
        parents = children
    return [(_MAX_DEPTH, cell) for cell in parents]


def _sample_leaves(leaves: list[Leaf], root_half_side: float, fill_fraction: float) -> FloatArray:
    """Return 1,024 points, shape (1024, 3), distributed over the leaves in proportion to their face area."""
    sides = 0.5 ** np.array([depth for depth, _ in leaves])
    cells = np.array([cell for _, cell in leaves])
    cumulative_area = np.cumsum(sides**2) / np.sum(sides**2)
    leaf_indices = np.searchsorted(cumulative_area, (np.arange(OBJECT_POINT_COUNT) + 0.5) / OBJECT_POINT_COUNT)
    cell_coordinates = cells[leaf_indices] + 0.5 + fill_fraction * get_halton_points()[:OBJECT_POINT_COUNT]
    points: FloatArray = root_half_side * (2 * cell_coordinates * sides[leaf_indices, None] - 1)
    return points


def decode_octree(message: int, bit_count: int, uses_entropy_model: bool) -> FloatArray:
    """Decode a message of `bit_count` bits to normalized points, shape (1024, 3). Every message is valid."""
    coder = _ExactIntervalCoder(bit_count - _SETTING_BITS, message >> _SETTING_BITS)
    leaves = _code_octree(coder, lambda depth, cell: False, uses_entropy_model)
    return _sample_leaves(leaves, _ROOT_HALF_SIDES[(message >> 1) & 3], _LEAF_FILL_FRACTIONS[message & 1])


def _make_occupancy_test(points: FloatArray, root_half_side: float, pruning_threshold: float) -> OccupancyTest:
    """Return a test of whether a cell holds at least `pruning_threshold` times its level's mean point count."""
    cells_by_depth: dict[int, set[Cell]] = {}

    def is_occupied(depth: int, cell: Cell) -> bool:
        if depth not in cells_by_depth:
            grid_shape = (2**depth,) * 3
            coordinates = ((points / root_half_side + 1) * 2 ** (depth - 1)).clip(0, 2**depth - 1).astype(int)
            keys, counts = np.unique(np.ravel_multi_index(tuple(coordinates.T), grid_shape), return_counts=True)
            x, y, z = np.unravel_index(keys[counts >= pruning_threshold * counts.mean()], grid_shape)
            cells_by_depth[depth] = set(zip(x.tolist(), y.tolist(), z.tolist(), strict=True))
        return cell in cells_by_depth[depth]

    return is_occupied


def iterate_octree_candidates(
    points: FloatArray, bit_count: int, uses_entropy_model: bool
) -> Iterator[tuple[int, FloatArray]]:
    """For each root cube, pruning threshold and fill fraction, yield the message and the points it decodes to."""
    for (cube_index, root_half_side), threshold in product(enumerate(_ROOT_HALF_SIDES), _PRUNING_THRESHOLDS):
        coder = _ExactIntervalCoder(bit_count - _SETTING_BITS)
        leaves = _code_octree(coder, _make_occupancy_test(points, root_half_side, threshold), uses_entropy_model)
        for fill_index, fill_fraction in enumerate(_LEAF_FILL_FRACTIONS):
            message = (coder.interval_start << _SETTING_BITS) | (cube_index << 1) | fill_index
            yield message, _sample_leaves(leaves, root_half_side, fill_fraction)
