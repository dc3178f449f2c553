"""The source coders of small objects, each with its best settings for the given cloud and number of bits.

A message is a non-negative integer below `2**bit_count`.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from gensec_models.base.arrays import FloatArray
from gensec_models.baselines.fixed_modulation import MIN_INFORMATION_BITS
from gensec_models.baselines.objects.octree import decode_octree, iterate_octree_candidates
from gensec_models.clouds.metrics import compute_nearest_distances

SOURCE_CODER_LABELS = {"octree": "octree", "octree-entropy": "entropy-coded octree", "draco": "Draco"}


def _iterate_candidates(source_coder: str, points: FloatArray, bit_count: int) -> Iterator[tuple[int, FloatArray]]:
    """Yield the message of each of a source coder's settings, with the points that it decodes to."""
    if source_coder == "draco":
        from gensec_models.baselines.objects.draco import iterate_draco_candidates  # DracoPy is optional.

        return iterate_draco_candidates(points, bit_count)
    return iterate_octree_candidates(points, bit_count, uses_entropy_model=source_coder == "octree-entropy")


@lru_cache(maxsize=2**12)
def find_best_message(source_coder: str, point_bytes: bytes, bit_count: int) -> int | None:
    """Return the message with the lowest Chamfer distance among a source coder's settings, or None if none fits.

    Args:
        source_coder: A key of `SOURCE_CODER_LABELS`.
        point_bytes: Normalized points as float32 bytes, which makes the call cacheable.
        bit_count: The length of the message.
    """
    if bit_count < MIN_INFORMATION_BITS:
        return None
    points = np.frombuffer(point_bytes, np.float32).reshape(-1, 3)
    chamfer_distances = {}
    for message, decoded_points in _iterate_candidates(source_coder, points, bit_count):
        distances_by_direction = compute_nearest_distances(points, decoded_points)
        chamfer_distances[message] = sum(np.mean(distances**2) for distances in distances_by_direction)
    return min(chamfer_distances, key=chamfer_distances.__getitem__, default=None)


def decode_message(source_coder: str, message: int, bit_count: int) -> FloatArray | None:
    """Decode a message of `bit_count` bits to normalized points, shape (1024, 3). Return None if it is invalid."""
    if source_coder == "draco":
        from gensec_models.baselines.objects.draco import decode_draco  # DracoPy is optional.

        return decode_draco(message, bit_count)
    return decode_octree(message, bit_count, uses_entropy_model=source_coder == "octree-entropy")
