"""The diffusion decoder that generates a surface of any number of points from a received feature.

The base model's 1,024 points are corrected and become anchors. Each output point starts on a disk around its anchor,
and the denoiser moves it onto the surface and away from its neighbors.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from gensec_models.base.limits import OBJECT_POINT_COUNT
from gensec_models.nn.layers import PointGroupEmbedding, Transformer, zero_init
from gensec_models.nn.samplers import Denoiser, NoiseLevel, Sampling, make_sigma_schedule, run_sampler
from gensec_models.pointcodec.local_geometry import (
    Neighborhoods,
    assign_anchors,
    find_neighborhoods,
    sample_disk_offsets,
)
from gensec_models.pointcodec.surface.point_features import (
    FEATURE_COUNT,
    LENGTH_SCALE,
    VECTOR_COUNT,
    compute_point_features,
)
from gensec_models.pointcodec.surface.recipe import SurfaceSizes

_EMBEDDING_WIDTH = 17
"""Number of learned channels that describe each anchor to the denoiser."""
_ANCHOR_UPDATE_COUNT = 2
"""Number of networks that move the anchors relative to their neighbors, one after the other."""
_ANCHOR_SHIFT_SCALE = 0.03
"""Unit of the transformer's corrections of the anchors, in RMS radii of the object."""
_DISK_TRANSFORM_SCALE = 0.3
"""Unit of the learned deviation of a disk's transform from the identity."""
_RADIUS_INPUT_SCALE = 4
"""Scales a neighborhood's radius to a network input of about 1, from which 1 is then subtracted."""
_INITIAL_SIGMA = 0.015
"""The noise level that the schedule assumes for the initial points, in RMS radii of the object."""
_POINTS_PER_CHUNK = 2048
"""Number of points in one call of the denoising network."""


class SurfacePatches(NamedTuple):
    """A surface as 1,024 small patches, one around each anchor.

    Attributes:
        anchors: Shape (batch, 1024, 3).
        neighborhoods: The nearest anchors of each anchor.
        embeddings: The denoiser's condition for the points of each anchor, shape (batch, 1024, 17).
        disk_transforms: The linear map that deforms each anchor's disk, shape (batch, 1024, 3, 3).
    """

    anchors: Tensor
    neighborhoods: Neighborhoods
    embeddings: Tensor
    disk_transforms: Tensor


def sample_initial_points(patches: SurfacePatches, point_count: int, generator: torch.Generator) -> Tensor:
    """Spread points over the deformed disks, which gives the diffusion's initial state (batch, point_count, 3)."""
    offsets = sample_disk_offsets(patches.anchors, patches.neighborhoods, point_count, generator)
    if point_count % OBJECT_POINT_COUNT == 0:
        # All anchors have equally many points, so broadcasting replaces the lookup of each point's anchor.
        offsets_by_anchor = torch.unflatten(offsets, 1, (OBJECT_POINT_COUNT, -1))
        return (patches.anchors[:, :, None] + offsets_by_anchor @ patches.disk_transforms).flatten(1, 2)
    anchor_indices = torch.from_numpy(assign_anchors(point_count, OBJECT_POINT_COUNT))
    centers = patches.anchors[:, anchor_indices]
    return centers + (offsets[:, :, None] @ patches.disk_transforms[:, anchor_indices])[:, :, 0]


class DisplacementHead(nn.Module):
    """Predicts a point's displacement, as a weighted sum of the vectors in its features plus one free vector.

    Args:
        width: Number of hidden channels.
        extra_output_count: Number of further values to predict for each point.
    """

    def __init__(self, width: int, extra_output_count: int = 0) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(FEATURE_COUNT + _EMBEDDING_WIDTH + 1, width),
            nn.ReLU(inplace=True),
            nn.Linear(width, width),
            nn.ReLU(inplace=True),
            zero_init(nn.Linear(width, 3 * VECTOR_COUNT + 3 + extra_output_count)),
        )
        self.vector_sum_matrix = nn.Buffer(torch.eye(3).repeat(VECTOR_COUNT, 1), persistent=False)

    def forward(self, features: Tensor, embeddings: Tensor, radii: Tensor) -> tuple[Tensor, Tensor]:
        """Predict the displacement of each point.

        Args:
            features: The result of `compute_point_features`, shape (..., FEATURE_COUNT).
            embeddings: The embedding of each point's anchor, shape (..., 17).
            radii: The radius of that anchor's neighborhood, shape (..., 1).

        Returns:
            The displacements, shape (..., 3), and the extra outputs, shape (..., extra_output_count).
        """
        outputs = self.layers(torch.cat([features, embeddings, _RADIUS_INPUT_SCALE * radii - 1], -1)).float()
        vector_weights, free_vector, extra_outputs = outputs.tensor_split([3 * VECTOR_COUNT, 3 * VECTOR_COUNT + 3], -1)
        weighted_sum = (vector_weights * features[..., : 3 * VECTOR_COUNT]) @ self.vector_sum_matrix
        return (weighted_sum + free_vector) * (radii / LENGTH_SCALE), extra_outputs


class SurfaceDecoder(nn.Module):
    """Generates a surface from the points and tokens that the base model decodes.

    Attributes:
        shifts: Predicts a correction of each anchor from its token.
        hints: Predicts each anchor's embedding from its token.
        settlers: Move the anchors relative to their neighbors, and update their embeddings.
        shapes: Predicts the transform of each anchor's disk from its embedding.
        denoiser: Moves the output points at each diffusion step.
    """

    def __init__(self, sizes: SurfaceSizes) -> None:
        super().__init__()
        self.sizes = sizes
        points_per_group = OBJECT_POINT_COUNT // sizes.tokens
        self.entry = nn.Linear(sizes.base_width, sizes.width)
        self.cell_embedding = PointGroupEmbedding(sizes.tokens, points_per_group, sizes.width)
        self.transformer = Transformer(sizes.width, sizes.heads, sizes.decoder_layers)
        self.norm = nn.LayerNorm(sizes.width)
        self.shifts = zero_init(nn.Linear(sizes.width, 3 * points_per_group))
        self.hints = nn.Linear(sizes.width, _EMBEDDING_WIDTH * points_per_group)
        self.settlers = nn.ModuleList(
            DisplacementHead(sizes.point_width, _EMBEDDING_WIDTH) for _ in range(_ANCHOR_UPDATE_COUNT)
        )
        self.shapes = zero_init(nn.Linear(_EMBEDDING_WIDTH, 3 * 3))
        self.denoiser = DisplacementHead(sizes.point_width)

    def predict_patches(self, point_groups: Tensor, tokens: Tensor) -> SurfacePatches:
        """Predict the anchors and their disks from the result of `PointModel.estimate_point_groups`.

        Args:
            point_groups: Shape (batch, token_count, points_per_group, 3).
            tokens: Shape (batch, token_count, base_width).
        """
        batch_size = len(point_groups)
        tokens = self.entry(tokens) + self.cell_embedding(point_groups)
        tokens = self.norm(self.transformer(tokens, point_groups.mean(2)))
        anchors = point_groups.flatten(1, 2) + _ANCHOR_SHIFT_SCALE * self.shifts(tokens).reshape(
            batch_size, OBJECT_POINT_COUNT, 3
        )
        embeddings = self.hints(tokens).reshape(batch_size, OBJECT_POINT_COUNT, _EMBEDDING_WIDTH)

        neighborhoods = find_neighborhoods(anchors)
        radii = anchors.new_tensor(neighborhoods.radii)[..., None]
        for head in self.settlers:
            features = compute_point_features(anchors, anchors, neighborhoods)
            displacements, embedding_updates = head(features, embeddings, radii)
            anchors = anchors + displacements
            embeddings = embeddings + embedding_updates

        deformations = _DISK_TRANSFORM_SCALE * self.shapes(embeddings).unflatten(-1, (3, 3))
        return SurfacePatches(
            anchors=anchors,
            neighborhoods=neighborhoods,
            embeddings=embeddings,
            disk_transforms=torch.eye(3, device=anchors.device) + deformations,
        )

    def make_surface_denoiser(self, patches: SurfacePatches, point_count: int) -> Denoiser:
        """Create the function that moves a state of shape (batch, point_count, 3) onto the surface of `patches`.

        The state itself shows how noisy it is, so the denoiser is not conditioned on the time.
        """
        anchor_indices = torch.from_numpy(assign_anchors(point_count, OBJECT_POINT_COUNT)).to(patches.anchors.device)
        radii = patches.anchors.new_tensor(patches.neighborhoods.radii)[..., None]
        embedding_chunks = torch.split(patches.embeddings.index_select(1, anchor_indices), _POINTS_PER_CHUNK, 1)
        radius_chunks = torch.split(radii.index_select(1, anchor_indices), _POINTS_PER_CHUNK, 1)

        def denoise(state: Tensor, level: NoiseLevel) -> Tensor:
            features = compute_point_features(state, patches.anchors, patches.neighborhoods)
            chunks = zip(torch.split(features, _POINTS_PER_CHUNK, 1), embedding_chunks, radius_chunks, strict=True)
            displacements = [self.denoiser(*chunk)[0] for chunk in chunks]
            return state + torch.cat(displacements, 1)

        return denoise

    def make_schedule(self, step_count: int) -> list[NoiseLevel]:
        """Return the noise levels of `step_count` steps, or of the recipe's `sampling_steps` if it is 0."""
        return make_sigma_schedule(step_count or self.sizes.sampling_steps, _INITIAL_SIGMA)

    def forward(self, point_groups: Tensor, tokens: Tensor, sampling: Sampling, generator: torch.Generator) -> Tensor:
        """Generate the surfaces of a batch of objects.

        Args:
            point_groups: The base model's points, shape (batch, token_count, points_per_group, 3).
            tokens: The base model's tokens, shape (batch, token_count, base_width).
            sampling: The sampler, the step count, and a point count of at least 1,024.
            generator: Source of the noise.

        Returns:
            Shape (batch, sampling.points, 3).
        """
        patches = self.predict_patches(point_groups, tokens)
        state = sample_initial_points(patches, sampling.points, generator)
        denoise = self.make_surface_denoiser(patches, sampling.points)
        return run_sampler(sampling, denoise, state, self.make_schedule(sampling.steps), generator)
