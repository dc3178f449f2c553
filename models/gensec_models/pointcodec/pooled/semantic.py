"""The paper's semantic encoder, which pools a cloud into one vector (GenSeC-PC section III-A)."""

import torch
from torch import Tensor, nn

from gensec_models.nn.layers import make_mlp
from gensec_models.pointcodec.grouping import PATCH_OFFSET_SCALE, group_patches
from gensec_models.pointcodec.recipe import PooledSizes

_EMBEDDING_HIDDEN_WIDTH = 128
"""Of the networks that embed a patch center as a position and as a keypoint."""
_CENTER_SCALE = 2
"""Scales a patch center at the input of the position embedding."""
_FEED_FORWARD_EXPANSION = 4
"""Hidden width of a transformer layer's feed-forward network, relative to the token width."""


def _pool_by_softmax(features: Tensor) -> Tensor:
    """Average (batch, patch_count, channels) to (batch, 1, channels), weighted by each channel's softmax."""
    return (features.softmax(1) * features).sum(1, keepdim=True)


def _append_pooled_feature(features: Tensor, pooled_feature: Tensor) -> Tensor:
    """Concatenate `pooled_feature` to each of the `features` from which it was pooled."""
    return torch.cat([features, pooled_feature.expand_as(features)], -1)


class PooledSemanticEncoder(nn.Module):
    """Groups a cloud into patches, encodes them with a PointNet and a transformer, and pools them (eq. 5-9)."""

    def __init__(self, sizes: PooledSizes) -> None:
        super().__init__()
        self.sizes = sizes
        pointnet_width = sizes.pointnet_width
        width = sizes.width
        self.point_features = make_mlp(3, pointnet_width, 2 * pointnet_width)
        self.patch_features = make_mlp(4 * pointnet_width, 4 * pointnet_width, width)
        self.position = make_mlp(3, _EMBEDDING_HIDDEN_WIDTH, width)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                d_model=width,
                nhead=sizes.heads,
                dim_feedforward=_FEED_FORWARD_EXPANSION * width,
                dropout=0,
                activation="gelu",
                batch_first=True,
                norm_first=True,
            )
            for _ in range(sizes.patch_layers)
        )
        self.norm = nn.LayerNorm(width)
        self.mask_token = nn.Parameter(torch.zeros(width))
        self.keypoint_embedding = make_mlp(3, _EMBEDDING_HIDDEN_WIDTH, width)
        self.local_features = make_mlp(width, sizes.local_width, sizes.local_width)
        self.global_features = make_mlp(2 * sizes.local_width, sizes.feature_width, sizes.feature_width)

    def _encode_patches(self, offsets: Tensor, centers: Tensor) -> Tensor:
        """Apply the PointNet and the transformer, which give one token for each patch."""
        point_features = self.point_features(PATCH_OFFSET_SCALE * offsets)  # eq. 7
        point_features = _append_pooled_feature(point_features, point_features.max(2, keepdim=True).values)
        tokens: Tensor = self.patch_features(point_features).max(2).values
        position_embedding = self.position(_CENTER_SCALE * centers)
        for layer in self.layers:  # eq. 6
            tokens = layer(tokens + position_embedding)
        return tokens

    def forward(self, points: Tensor, keypoints: Tensor | None = None, is_masked: Tensor | None = None) -> Tensor:
        """Compute the semantic feature of a batch of objects.

        Args:
            points: Shape (batch, 1024, 3), centered and of RMS radius 1.
            keypoints: Indices into `points`, shape (batch, keypoint_count), padded at the end with -1.
            is_masked: True for the patches to replace by the mask token, shape (batch, patch_count). Every object
                must have the same number of masked patches.

        Returns:
            Shape (batch, 1, feature_width).
        """
        patches = group_patches(points, self.sizes.patches, self.sizes.patch_points, keypoints)  # eq. 5
        is_visible = torch.ones_like(patches.is_keypoint) if is_masked is None else ~is_masked
        visible_offsets = torch.unflatten(patches.offsets[is_visible], 0, (len(points), -1))
        visible_centers = torch.unflatten(patches.centers[is_visible], 0, (len(points), -1))
        visible_tokens = self._encode_patches(visible_offsets, visible_centers)

        mask_tokens = self.mask_token.expand(*is_visible.shape, -1)
        tokens = mask_tokens.masked_scatter(is_visible[..., None], self.norm(visible_tokens))  # eq. 8
        tokens = tokens + patches.is_keypoint[..., None] * self.keypoint_embedding(patches.centers)  # eq. 9

        local_features = self.local_features(tokens)
        global_features = self.global_features(_append_pooled_feature(local_features, _pool_by_softmax(local_features)))
        return _pool_by_softmax(global_features)
