"""Per-point features of an object: the DINOv2 features of its views, projected back onto its points."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gensec_models.base.arrays import FloatArray
from gensec_models.keypoints.surface import SurfaceGraph
from gensec_models.keypoints.views import IMAGE_SIZE, ObjectView
from gensec_models.nn.device import choose_device
from gensec_models.nn.pretrained import IMAGENET_STATISTICS, load_pretrained

DEFAULT_BACKBONE = "facebook/dinov2-small"

_NORM_EPSILON = 1e-12
_MIN_VIEW_WEIGHT = 1e-6
"""A point whose smoothed count of views does not exceed this value gets a feature of zeros."""


def normalize_vectors(vectors: FloatArray) -> FloatArray:
    """Scale `vectors` to unit length along the last axis. A zero vector stays zero."""
    normalized: FloatArray = vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + _NORM_EPSILON)
    return normalized


@dataclass(frozen=True)
class ShapeFeatures:
    """An object and its image features.

    Attributes:
        surface: The object's points and their neighbor graph.
        point_features: A unit vector for each point, shape (point_count, channels).
        global_feature: A unit vector for the whole object, shape (channels,).
    """

    surface: SurfaceGraph
    point_features: FloatArray
    global_feature: FloatArray


def _sample_patch_tokens(patch_tokens: Tensor, views: Sequence[ObjectView]) -> FloatArray:
    """Interpolate each view's grid of tokens at its points' pixels, giving (view_count, channels, point_count)."""
    grid_size = round(patch_tokens.shape[1] ** 0.5)
    feature_maps = torch.unflatten(patch_tokens.mT, 2, (grid_size, grid_size))
    pixel_coordinates = np.array([view.pixel_coordinates for view in views])
    sample_grid = torch.tensor(pixel_coordinates * 2 / IMAGE_SIZE - 1, dtype=torch.float32)
    samples = functional.grid_sample(feature_maps, sample_grid[:, None], padding_mode="border", align_corners=False)
    return samples[:, :, 0].numpy()


class Backbone:
    """A pretrained DINOv2 image encoder.

    Args:
        name: The model's name on Hugging Face, or a local directory.
        device: `auto`, `cpu` or `cuda`.
    """

    def __init__(self, name: str = DEFAULT_BACKBONE, device: str = "auto") -> None:
        self.name = name
        self._device, _ = choose_device(device)
        self._model = load_pretrained("Dinov2Model", name, self._device)

    @torch.inference_mode()
    def extract_features(self, surface: SurfaceGraph, views: Sequence[ObjectView]) -> ShapeFeatures:
        """Encode the `views` of an object, and average each point's features over the views in which it is visible."""
        images = (np.array([view.image for view in views]) - IMAGENET_STATISTICS.mean) / IMAGENET_STATISTICS.std
        batch = torch.tensor(images, dtype=torch.float32, device=self._device).permute(0, 3, 1, 2)
        tokens = self._model(batch)[0].cpu()
        class_tokens = tokens[:, 0]
        view_features = _sample_patch_tokens(tokens[:, 1:], views)

        # Smoothing both the sums and the counts gives a point that is visible in no view its neighbors' features.
        visibility = np.array([view.is_visible for view in views], np.float32)
        feature_sums = surface.smooth_values(np.einsum("vcn,vn->nc", view_features, visibility))
        view_counts = surface.smooth_values(visibility.sum(0))
        features = feature_sums / np.maximum(view_counts, _MIN_VIEW_WEIGHT)[:, None]
        has_feature = view_counts > _MIN_VIEW_WEIGHT
        centered_features = np.where(has_feature[:, None], features - features[has_feature].mean(0), 0)
        return ShapeFeatures(
            surface=surface,
            point_features=normalize_vectors(centered_features),
            global_feature=normalize_vectors(class_tokens.mean(0).numpy()),
        )
