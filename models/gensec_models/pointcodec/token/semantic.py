"""The semantic encoder of the token design (after GenSeC-PC section III-A)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from gensec_models.base.limits import OBJECT_POINT_COUNT
from gensec_models.nn.distances import gather_points
from gensec_models.nn.layers import PointGroupEmbedding, Transformer, make_mlp
from gensec_models.pointcodec.grouping import PATCH_OFFSET_SCALE, Patches, compute_kd_order, group_patches
from gensec_models.pointcodec.recipe import TokenSizes


class PatchPointNet(nn.Module):
    """Embeds each patch as one token, by a pointwise network and max pooling (eq. 7)."""

    def __init__(self, hidden_width: int, width: int) -> None:
        super().__init__()
        self.per_point = nn.Sequential(
            nn.Linear(3, hidden_width // 2), nn.ReLU(), nn.Linear(hidden_width // 2, hidden_width)
        )
        self.per_patch = nn.Linear(hidden_width, width)

    def forward(self, offsets: Tensor) -> Tensor:
        """Map centered patches (batch, patch_count, points_per_patch, 3) to tokens (batch, patch_count, width)."""
        point_features = self.per_point(PATCH_OFFSET_SCALE * offsets)
        patch_tokens: Tensor = self.per_patch(point_features.max(2).values)
        return patch_tokens


class TokenSemanticEncoder(nn.Module):
    """Encodes patches as in the paper (eq. 5-9), and pools them into one token for each point group."""

    def __init__(self, sizes: TokenSizes) -> None:
        super().__init__()
        self.sizes = sizes
        self.pointnet = PatchPointNet(sizes.pointnet_width, sizes.width)
        self.position = make_mlp(3, sizes.width, sizes.width)
        self.mask_token = nn.Parameter(torch.zeros(sizes.width))
        self.patch_transformer = Transformer(sizes.width, sizes.heads, sizes.patch_layers)
        self.keypoint_embedding = make_mlp(3, sizes.width, sizes.width)
        self.cell_embedding = PointGroupEmbedding(sizes.tokens, OBJECT_POINT_COUNT // sizes.tokens, sizes.width)
        self.cell_transformer = Transformer(sizes.width, sizes.heads, sizes.encoder_layers)

    def _encode_patches(self, patches: Patches, is_masked: Tensor | None) -> Tensor:
        """Return one token for each patch, shape (batch, patch_count, width)."""
        patch_tokens = self.pointnet(patches.offsets)
        if is_masked is not None:
            patch_tokens = torch.where(is_masked[..., None], self.mask_token, patch_tokens)
        patch_tokens = self.patch_transformer(patch_tokens + self.position(patches.centers), patches.centers)
        output: Tensor = patch_tokens + patches.is_keypoint[..., None] * self.keypoint_embedding(patches.centers)
        return output

    def forward(self, points: Tensor, keypoints: Tensor | None = None, is_masked: Tensor | None = None) -> Tensor:
        """Compute the semantic feature of a batch of objects.

        Args:
            points: Shape (batch, 1024, 3), centered and of RMS radius 1.
            keypoints: Indices into `points`, shape (batch, keypoint_count), padded at the end with -1.
            is_masked: True for the patches to replace by the mask token, shape (batch, patch_count).

        Returns:
            Each group's ordered points followed by its token, shape (batch, token_count, 3 * points_per_group + width).
        """
        sizes = self.sizes
        patches = group_patches(points, sizes.patches, sizes.patch_points, keypoints)
        patch_tokens = self._encode_patches(patches, is_masked)

        group_indices = torch.unflatten(compute_kd_order(points), 1, (sizes.tokens, -1))
        point_groups = gather_points(points, group_indices)
        # Each point contributes the token of its nearest patch to the mean of its group.
        nearest_patch_one_hot = functional.one_hot(patches.distances.min(1).indices, sizes.patches).to(points.dtype)
        pooled_tokens = gather_points(nearest_patch_one_hot, group_indices).mean(2) @ patch_tokens
        tokens = self.cell_transformer(self.cell_embedding(point_groups) + pooled_tokens, point_groups.mean(2))
        return torch.cat([point_groups.flatten(2), tokens], -1)
