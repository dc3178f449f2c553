"""Selection of the orientation in which an object is coded best.

A geometric search first aligns the object's faces with the coordinate axes. A network then ranks the 48 signed
permutations of those axes by the Chamfer distance (CD) that it predicts for each.
"""

import numpy as np
import torch
from torch import Tensor, nn

from gensec_models.base.arrays import FloatArray
from gensec_models.nn.distances import gather_points
from gensec_models.nn.layers import make_zero_output_mlp
from gensec_models.pointcodec.grouping import compute_kd_order
from gensec_models.pointcodec.rotation import AXIS_PERMUTATIONS, QuantizedRotation

_POINTS_PER_PATCH = 8
"""Size of the patches whose normals and long axes are aligned."""
_DISTINCTNESS_EXPONENT = 8
"""Suppresses the patches that are not clearly flat or elongated."""
_EIGENVALUE_EPSILON = 1e-9
_ALIGNMENT_ITERATION_COUNT = 8
_QUATERNION_COMPONENT_45_DEGREES = 62
"""150 * tan(45 degrees / 2), rounded."""
_INITIAL_ROTATIONS = np.array(
    [
        QuantizedRotation(quaternion_xyz=tuple(components)).matrix
        for components in _QUATERNION_COMPONENT_45_DEGREES * np.eye(4, 3, k=-1, dtype=int)
    ]
)
"""The search starts from the principal axes, and from those rotated by 45 degrees about each of them."""
_MIN_ALIGNMENT_GAIN = 0.05
"""The relative gain in alignment below which an object is not rotated."""
_MIN_LOG_CD_GAIN = 0.06
"""The predicted gain in log(CD) below which the axes of an already aligned object are not permuted."""

# The network's input is the center and the extent of each point group of a subsample of the object.
_SUBSAMPLE_POINT_COUNT = 256
_GROUP_COUNT = 64
_GROUP_INDEX_BITS_BY_AXIS = (0b100100, 0b010010, 0b001001)
"""The bits of a group's index that the k-d splits along x, y and z determine. Mirroring an axis inverts its bits."""
_MIRRORING_COUNT = 8
_CENTER_SCALE = 2
_EXTENT_SCALE = 4
_LOG_CD_SCALE = 0.1
"""Unit of the network's output."""


def _compute_principal_directions(patches: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the normals and then the long axes of `patches` (patch_count, point_count, 3), and their distinctness.

    The distinctness, from 0 to 1, is the relative gap between the direction's eigenvalue and the middle eigenvalue.
    """
    centered = patches - patches.mean(1, keepdims=True)
    eigenvalues, eigenvectors = np.linalg.eigh(centered.transpose(0, 2, 1) @ centered)
    distinctness = np.diff(eigenvalues) / (eigenvalues[:, 1:] + eigenvalues[:, :-1] + _EIGENVALUE_EPSILON)
    return np.concatenate([eigenvectors[..., 0], eigenvectors[..., 2]]), distinctness.T.ravel()


def estimate_axis_alignment(points: FloatArray) -> QuantizedRotation:
    """Find the rotation that best aligns an object's faces, thin parts and principal axes with the coordinate axes.

    The alignment is the weighted sum of the fourth powers of the cosines between those directions and the axes.

    Args:
        points: A centered cloud, shape (1024, 3).

    Returns:
        A rotation without an axis permutation. It is the identity if the object is already nearly aligned.
    """
    patch_count = len(points) // _POINTS_PER_PATCH
    order = compute_kd_order(torch.from_numpy(points)[None], patch_count).numpy()
    patch_directions, patch_distinctness = _compute_principal_directions(points[order.reshape(-1, _POINTS_PER_PATCH)])
    object_directions, object_distinctness = _compute_principal_directions(points[None])
    directions = np.concatenate([patch_directions, object_directions])
    weights = np.concatenate([patch_distinctness**_DISTINCTNESS_EXPONENT / patch_count, object_distinctness])

    _, principal_axes = np.linalg.eigh(points.T @ points)
    candidate_axes = principal_axes @ _INITIAL_ROTATIONS
    for _ in range(_ALIGNMENT_ITERATION_COUNT):
        # The orthogonal matrix nearest to the gradient increases the alignment.
        cosines = directions @ candidate_axes
        gradients = directions.T * weights @ (cosines * cosines * cosines)
        left_vectors, _, right_vectors = np.linalg.svd(gradients)
        candidate_axes = left_vectors @ right_vectors

    # The last alignment is that of the unrotated object.
    cosines = directions @ np.concatenate([candidate_axes, np.eye(3)[None]])
    alignments = weights @ np.square(np.square(cosines)).sum(2).T
    if alignments[:-1].max() > (1 + _MIN_ALIGNMENT_GAIN) * alignments[-1]:
        return QuantizedRotation.from_axes(candidate_axes[alignments.argmax()])
    return QuantizedRotation()


class OrientationScorer(nn.Module):
    """Predicts from an object's coarse shape how well it is coded under each of the 48 `AXIS_PERMUTATIONS`.

    Args:
        width: Number of hidden channels.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.score = make_zero_output_mlp(2 * 3 * _GROUP_COUNT, width, 1)
        axis_orders = AXIS_PERMUTATIONS[::_MIRRORING_COUNT].astype(np.float32)
        mirror_signs = np.array([matrix.diagonal() for matrix in AXIS_PERMUTATIONS[:_MIRRORING_COUNT]], np.float32)
        inverted_bits = (mirror_signs < 0) @ np.array(_GROUP_INDEX_BITS_BY_AXIS)
        mirrored_group_indices = np.arange(_GROUP_COUNT) ^ inverted_bits[:, None]
        self.axis_orders = nn.Buffer(torch.from_numpy(axis_orders), persistent=False)
        self.mirror_signs = nn.Buffer(torch.from_numpy(mirror_signs), persistent=False)
        self.mirrored_group_indices = nn.Buffer(torch.from_numpy(mirrored_group_indices), persistent=False)

    def forward(self, points: Tensor) -> Tensor:
        """Predict log(CD) for each axis permutation, up to a constant for each object.

        Args:
            points: Centered clouds in farthest-point order, shape (batch, point_count, 3).

        Returns:
            Shape (batch, 48).
        """
        # The points are grouped once for each of the 6 axis orders. Mirroring only renumbers the groups.
        permuted = (points[:, None, :_SUBSAMPLE_POINT_COUNT] @ self.axis_orders).flatten(0, 1)
        ordered = gather_points(permuted, compute_kd_order(permuted, _GROUP_COUNT))
        point_groups = torch.unflatten(ordered, 1, (_GROUP_COUNT, -1))
        centers = point_groups.mean(2)[:, self.mirrored_group_indices] * self.mirror_signs[:, None]
        extents = (point_groups.amax(2) - point_groups.amin(2))[:, self.mirrored_group_indices]
        features = torch.cat([_CENTER_SCALE * centers, _EXTENT_SCALE * extents - 1], 3).flatten(2)
        scores: Tensor = self.score(features)
        return _LOG_CD_SCALE * scores.view(len(points), -1)

    def rank_rotations(self, points: FloatArray) -> list[QuantizedRotation]:
        """Return the object's axis alignment combined with each of the 48 axis permutations, the best first.

        Args:
            points: A centered cloud in farthest-point order, shape (1024, 3).
        """
        alignment = estimate_axis_alignment(points)
        aligned_points = self.mirror_signs.new_tensor(points @ alignment.matrix)
        log_cds = self(aligned_points[None])[0].tolist()
        if alignment == QuantizedRotation():
            log_cds[0] -= _MIN_LOG_CD_GAIN
        ranking = sorted(range(len(AXIS_PERMUTATIONS)), key=lambda index: log_cds[index])
        return [QuantizedRotation(axis_permutation=index, quaternion_xyz=alignment.quaternion_xyz) for index in ranking]
