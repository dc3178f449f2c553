"""The losses that train a surface model, and that `SymbolRefiner` minimizes for a single object."""

import torch
from torch import Tensor

from gensec_models.base.limits import OBJECT_POINT_COUNT
from gensec_models.nn.distances import compute_chamfer_distance, compute_squared_nn_distances
from gensec_models.pointcodec.local_geometry import assign_anchors
from gensec_models.pointcodec.model import PointModel
from gensec_models.pointcodec.surface.decoder import SurfaceDecoder, SurfacePatches, sample_initial_points
from gensec_models.pointcodec.surface.point_features import LENGTH_SCALE, TO_PLANE_FEATURES, compute_point_features

_CURVATURE_TOLERANCE = 0.1
"""The squared distance from the local plane, in feature units, that is attributed to a true surface's curvature."""
# Added to each Chamfer distance before taking the logarithm, which limits the gradient of very small distances.
_SURFACE_CD_OFFSET = 1e-3
_BASE_CD_OFFSET = 2e-3
_BASE_CD_WEIGHT = 0.5
"""Weight of the loss of the base model's 1,024 points, relative to that of the surface."""


def _estimate_one_way_distance(cloud: Tensor, target: Tensor, query_count: int, generator: torch.Generator) -> Tensor:
    """Return the mean squared distance from `query_count` random points of `cloud` to their nearest in `target`."""
    indices = torch.randperm(cloud.shape[1], generator=generator, device=generator.device)[:query_count]
    queries = cloud.index_select(1, indices.to(cloud.device))
    return compute_squared_nn_distances(queries, target).mean(1)


def compute_surface_loss(surface: Tensor, decoded: Tensor, query_count: int, generator: torch.Generator) -> Tensor:
    """Estimate the logarithm of the Chamfer distance between dense clouds, from a random subset of each.

    Args:
        surface: Samples of the true surface, shape (batch, surface_count, 3).
        decoded: Shape (batch, decoded_count, 3).
        query_count: Number of points of each cloud whose distance to the other cloud is measured.
        generator: Source of the subsets.

    Returns:
        Shape (batch,).
    """
    surface_to_decoded = _estimate_one_way_distance(surface, decoded, query_count, generator)
    decoded_to_surface = _estimate_one_way_distance(decoded, surface, query_count, generator)
    return (surface_to_decoded + decoded_to_surface + _SURFACE_CD_OFFSET).log()


def compute_thickness_loss(decoded: Tensor, patches: SurfacePatches) -> Tensor:
    """Penalize points that lie farther from their anchors' local plane than a curved surface explains.

    Where the symbols leave the position of the surface uncertain, a diffuse layer of points around it would minimize
    the Chamfer distance. This loss favors a thin surface instead.

    Args:
        decoded: Shape (batch, point_count, 3).
        patches: The patches from which `decoded` was generated.

    Returns:
        Shape (batch,).
    """
    anchor_indices = assign_anchors(decoded.shape[1], OBJECT_POINT_COUNT)
    radii = decoded.new_tensor(patches.neighborhoods.radii[:, anchor_indices, None])
    to_plane = compute_point_features(decoded, patches.anchors, patches.neighborhoods)[..., TO_PLANE_FEATURES]
    # The features have no gradient. This term is zero, and supplies the gradient with respect to the points.
    to_plane = to_plane - LENGTH_SCALE * (decoded - decoded.detach()) / radii
    return (to_plane.square().sum(2) - _CURVATURE_TOLERANCE).relu().mean(1)


def compute_receiver_loss(
    base: PointModel,
    decoder: SurfaceDecoder,
    feature: Tensor,
    surface: Tensor,
    point_count: int,
    generator: torch.Generator,
) -> Tensor:
    """Score both outputs that a receiver can decode from a feature: a surface, and the base model's 1,024 points.

    The surface is scored before the first diffusion step.

    Args:
        base: The base model.
        decoder: The surface decoder.
        feature: The result of `base.decode`.
        surface: Samples of the true surface, shape (batch, surface_count, 3). The first 1,024 were encoded.
        point_count: Number of surface points to decode.
        generator: Source of all random choices.

    Returns:
        A weighted sum of the logarithms of both Chamfer distances, shape (batch,).
    """
    point_groups, tokens = base.estimate_point_groups(feature)
    initial_points = sample_initial_points(decoder.predict_patches(point_groups, tokens), point_count, generator)
    base_cd, _ = compute_chamfer_distance(surface[:, :OBJECT_POINT_COUNT], point_groups.flatten(1, 2))
    log_surface_cd = compute_surface_loss(surface, initial_points, OBJECT_POINT_COUNT, generator)
    return log_surface_cd + _BASE_CD_WEIGHT * (base_cd + _BASE_CD_OFFSET).log()
