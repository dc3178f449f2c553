"""Loads training photos, and draws augmented crops of them. Some crops get an outline, as extracted objects have."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor
from torch.nn import functional

from gensec_models.base.errors import InputError
from gensec_models.imagecodec.recipe import ImageRecipe
from gensec_models.images.files import IMAGE_SUFFIXES, read_pillow_image

# Photos are kept in memory as squares of this many pixels a side.
_STORED_PHOTO_SIZE = 256

# A distorted crop is rotated by any angle with this probability, and otherwise by a multiple of 90 degrees.
_FREE_ROTATION_PROBABILITY = 0.5
# Ranges of the logarithm of the downscaling factor.
_DISTORTED_LOG_SCALE_RANGE = (-0.2, 1.1)
_UNDISTORTED_LOG_SCALE_RANGE = (0, 0.4)
# Distance of a crop's center from the photo's, along each axis, in halves of the photo's size.
_MAX_CENTER_OFFSET = 0.6

# Recoloring may shuffle the color channels. It applies one gamma, and a gain for each channel.
_CHANNEL_SHUFFLE_PROBABILITY = 0.5
_LOG_GAMMA_RANGE = (-0.4, 0.6)
_CHANNEL_GAIN_RANGE = (0.75, 1.2)

# An outline is a contour of a random height field, the sum of three fields with this many knots a side.
_COARSE_KNOT_COUNT = 3
_MEDIUM_KNOT_COUNT = 10
_FINE_KNOT_COUNT = 30
_MAX_FINE_AMPLITUDE = 0.5
# A higher offset of the height field makes more of the crop opaque.
_HEIGHT_OFFSET_RANGE = (-0.3, 0.5)
# An outline's edge is one pixel wide, plus up to this many.
_MAX_EXTRA_EDGE_WIDTH_PIXELS = 4
# Keeps the distance to the outline finite where the height field is flat.
_SLOPE_EPSILON = 1e-4


class _UniformSampler:
    """Draws uniform random values for each example of a batch, on the generator's device."""

    def __init__(self, batch_size: int, generator: torch.Generator) -> None:
        self._batch_size = batch_size
        self._generator = generator

    def draw(self, low: float, high: float, *shape: int) -> Tensor:
        """Draw values from `low` to `high`, of shape (batch, *shape)."""
        values = torch.empty(self._batch_size, *shape, device=self._generator.device)
        return values.uniform_(low, high, generator=self._generator)


def load_photos(directory: Path) -> Tensor:
    """Load every photo under `directory`, cropped to a square and resized, as uint8 of shape (photos, 3, 256, 256).

    Raises:
        InputError: The directory holds no photos.
    """
    paths = sorted(path for path in directory.rglob("[!.]*") if path.suffix.lower() in IMAGE_SUFFIXES)
    if not paths:
        raise InputError(f"--data {directory} holds no photos; give a directory of {', '.join(IMAGE_SUFFIXES)} files")
    size = (_STORED_PHOTO_SIZE, _STORED_PHOTO_SIZE)
    squares = [ImageOps.fit(read_pillow_image(path).convert("RGB"), size, Image.Resampling.LANCZOS) for path in paths]
    return torch.from_numpy(np.stack([np.asarray(square) for square in squares])).permute(0, 3, 1, 2)


def _draw_affine_matrices(crop_size: int, is_distorted: Tensor, sampler: _UniformSampler) -> Tensor:
    """Draw matrices (batch, 2, 3) from crop to photo coordinates, which scale, flip, shift and possibly rotate."""
    is_freely_rotated = sampler.draw(0, 1) < _FREE_ROTATION_PROBABILITY
    free_angles = sampler.draw(0, 2 * torch.pi)
    right_angles = sampler.draw(0, 4).floor() * torch.pi / 2
    angles = torch.where(is_freely_rotated, free_angles, right_angles)
    angles = torch.where(is_distorted, angles, 0)

    distorted_log_scales = sampler.draw(*_DISTORTED_LOG_SCALE_RANGE)
    undistorted_log_scales = sampler.draw(*_UNDISTORTED_LOG_SCALE_RANGE)
    log_scales = torch.where(is_distorted, distorted_log_scales, undistorted_log_scales)
    scales = crop_size / _STORED_PHOTO_SIZE * log_scales.exp()

    flip_signs = sampler.draw(-1, 1).sign()
    cosines = scales * angles.cos()
    sines = scales * angles.sin()
    linear_parts = torch.stack([flip_signs * cosines, -sines, flip_signs * sines, cosines], dim=1).unflatten(1, (2, 2))
    center_offsets = sampler.draw(-_MAX_CENTER_OFFSET, _MAX_CENTER_OFFSET, 2, 1)
    return torch.cat([linear_parts, center_offsets], dim=2)


def _recolor_randomly(colors: Tensor, sampler: _UniformSampler) -> Tensor:
    """Apply a random channel order, gamma and channel gains to images of shape (batch, 3, height, width)."""
    is_shuffled = sampler.draw(0, 1, 1) < _CHANNEL_SHUFFLE_PROBABILITY
    shuffled_orders = sampler.draw(0, 1, 3).argsort(dim=1)
    channel_orders = torch.where(is_shuffled, shuffled_orders, torch.arange(3, device=colors.device))
    colors = colors.gather(1, channel_orders[..., None, None].expand_as(colors))
    gammas = sampler.draw(*_LOG_GAMMA_RANGE, 1, 1, 1).exp()
    channel_gains = sampler.draw(*_CHANNEL_GAIN_RANGE, 3, 1, 1)
    return (colors**gammas * channel_gains).clamp(0, 1)


def _draw_smooth_field(knot_count: int, size: int, sampler: _UniformSampler) -> Tensor:
    """Interpolate a square grid of random values from -1 to 1 to the shape (batch, 1, size, size)."""
    return functional.interpolate(sampler.draw(-1, 1, 1, knot_count, knot_count), (size, size), mode="bicubic")


def _draw_outline_alpha(size: int, sampler: _UniformSampler) -> Tensor:
    """Draw alpha masks (batch, 1, size, size) of random blobs with soft edges.

    The powers of the uniform values make smooth outlines and sharp edges the most likely.
    """
    heights = _draw_smooth_field(_COARSE_KNOT_COUNT, size, sampler)
    medium_amplitudes = sampler.draw(0, 1, 1, 1, 1) ** 2
    heights = heights + medium_amplitudes * _draw_smooth_field(_MEDIUM_KNOT_COUNT, size, sampler)
    fine_amplitudes = _MAX_FINE_AMPLITUDE * sampler.draw(0, 1, 1, 1, 1) ** 4
    heights = heights + fine_amplitudes * _draw_smooth_field(_FINE_KNOT_COUNT, size, sampler)

    slopes = torch.stack(torch.gradient(heights, dim=(2, 3))).norm(dim=0) + _SLOPE_EPSILON
    edge_widths_pixels = 1 + _MAX_EXTRA_EDGE_WIDTH_PIXELS * sampler.draw(0, 1, 1, 1, 1) ** 3
    signed_distances_pixels = (heights + sampler.draw(*_HEIGHT_OFFSET_RANGE, 1, 1, 1)) / slopes
    alpha: Tensor = (0.5 + signed_distances_pixels / edge_widths_pixels).clamp(0, 1)
    return alpha


def draw_crops(photos: Tensor, crop_size: int, recipe: ImageRecipe, generator: torch.Generator) -> Tensor:
    """Draw one augmented crop from each photo.

    Args:
        photos: From `load_photos`, on the generator's device.
        crop_size: Width and height of the crops, in pixels.
        recipe: Gives the fractions of crops that are distorted and that get an outline.
        generator: Source of randomness.

    Returns:
        RGBA from 0 to 1 with premultiplied alpha, shape (photos, 4, crop_size, crop_size).
    """
    sampler = _UniformSampler(len(photos), generator)
    is_distorted = sampler.draw(0, 1) < recipe.distorted_share
    matrices = _draw_affine_matrices(crop_size, is_distorted, sampler)
    grid = functional.affine_grid(matrices, [len(photos), 3, crop_size, crop_size], align_corners=False)
    # Downscaling without a low-pass filter gives the fine texture that small renderings have and photos lack.
    colors = functional.grid_sample(photos / 255, grid, padding_mode="reflection", align_corners=False)
    colors = torch.where(is_distorted[:, None, None, None], _recolor_randomly(colors, sampler), colors)

    outline_alpha = _draw_outline_alpha(crop_size, sampler)
    has_outline = sampler.draw(0, 1, 1, 1, 1) < recipe.cut_out_share
    alpha = torch.where(has_outline, outline_alpha, 1)
    return torch.cat([colors * alpha, alpha], dim=1)
