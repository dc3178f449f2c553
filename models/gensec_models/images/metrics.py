"""Pixel-level image quality metrics: PSNR, SSIM and MS-SSIM.

All functions take premultiplied RGBA pixels of shape (height, width, 4), and compare them on a white background.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from skimage.metrics import structural_similarity

from gensec_models.base.arrays import FloatArray
from gensec_models.images.image import composite_on_white

_compute_ssim = partial(structural_similarity, data_range=1, gaussian_weights=True, use_sample_covariance=False)
"""SSIM as Wang et al. define it, with a Gaussian window with a standard deviation of 1.5 pixels."""
_SSIM_WINDOW_SIZE = 11
_SSIM_K1 = 0.01
"""The standard stabilizing constant of SSIM's luminance term."""
_SSIM_K1_WITHOUT_LUMINANCE = 1e4
"""A constant so large that the luminance term becomes 1."""
_MS_SSIM_SCALE_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)
"""The exponents of Wang, Simoncelli and Bovik, from the finest scale to the coarsest."""
_MS_SSIM_MIN_SIZE = (_SSIM_WINDOW_SIZE - 1) * 2 ** (len(_MS_SSIM_SCALE_WEIGHTS) - 1) + 1
"""The smallest image side, 161 pixels, for which the window still fits at the coarsest scale."""
_MIN_MSE = 1e-10
"""Caps the PSNR of identical images at 100 dB."""
_MIN_OBJECT_ALPHA = 0.5
"""A pixel with a higher alpha belongs to the object."""


def _downsample_by_two(planes: FloatArray) -> FloatArray:
    """Average 2 x 2 pixels of (channels, images, height, width), repeating the edge of an odd side."""
    height, width = planes.shape[2:]
    padded = np.pad(planes, [(0, 0), (0, 0), (0, height % 2), (0, width % 2)], "edge")
    phases = [padded[..., row::2, column::2] for row in (0, 1) for column in (0, 1)]
    downsampled: FloatArray = np.mean(phases, axis=0)
    return downsampled


def compute_ms_ssim(reference: FloatArray, reconstruction: FloatArray) -> float | None:
    """Return the multi-scale SSIM of Wang, Simoncelli and Bovik, averaged over the color channels.

    Returns:
        A value from 0 to 1, or None if a side has fewer than the 161 pixels that five scales need.
    """
    if min(reference.shape[:2]) < _MS_SSIM_MIN_SIZE:
        return None
    images = np.stack([composite_on_white(reference), composite_on_white(reconstruction)])
    pairs_by_channel = images.transpose(3, 0, 1, 2)
    channel_products = np.ones(3)
    for scale_index, weight in enumerate(_MS_SSIM_SCALE_WEIGHTS):
        # Only the coarsest scale includes the luminance term.
        is_coarsest = scale_index == len(_MS_SSIM_SCALE_WEIGHTS) - 1
        k1 = _SSIM_K1 if is_coarsest else _SSIM_K1_WITHOUT_LUMINANCE
        similarities = [_compute_ssim(*pair, K1=k1) for pair in pairs_by_channel]
        channel_products *= np.maximum(similarities, 0) ** weight
        pairs_by_channel = _downsample_by_two(pairs_by_channel)
    return float(channel_products.mean())


def compute_psnr_and_ssim(reference: FloatArray, reconstruction: FloatArray) -> dict[str, float]:
    """Return the metrics `psnr_db` and `ssim` of an image pair. SSIM is averaged over the color channels."""
    reference_rgb = composite_on_white(reference)
    reconstruction_rgb = composite_on_white(reconstruction)
    ssim = _compute_ssim(reference_rgb, reconstruction_rgb, channel_axis=2)
    mse = np.mean((reference_rgb - reconstruction_rgb) ** 2)
    psnr_db = -10 * np.log10(_MIN_MSE if mse < _MIN_MSE else mse)
    return {"psnr_db": float(psnr_db), "ssim": float(ssim)}


def _find_object_box(pixels: FloatArray) -> tuple[slice, slice] | None:
    """Return the row and column range of the opaque pixels, or None if it is too small for the SSIM window."""
    rows, columns = np.nonzero(pixels[..., 3] > _MIN_OBJECT_ALPHA)
    if len(rows) == 0 or min(np.ptp(rows), np.ptp(columns)) < _SSIM_WINDOW_SIZE:
        return None
    return slice(rows.min(), rows.max() + 1), slice(columns.min(), columns.max() + 1)


def compute_mean_image_metrics(
    references: Sequence[FloatArray], reconstructions: Sequence[FloatArray]
) -> dict[str, float]:
    """Average PSNR and SSIM over the image pairs whose reference shows the object.

    Returns:
        `psnr_db` and `ssim` of the whole images, and `box_psnr_db` and `box_ssim` inside the bounding box of the
        reference's opaque pixels. Empty if no reference shows enough of the object.
    """
    pair_metrics = []
    for reference, reconstruction in zip(references, reconstructions, strict=True):
        box = _find_object_box(reference)
        if box is None:
            continue
        metrics = compute_psnr_and_ssim(reference, reconstruction)
        box_metrics = compute_psnr_and_ssim(reference[box], reconstruction[box])
        pair_metrics.append(metrics | {f"box_{name}": value for name, value in box_metrics.items()})
    if not pair_metrics:
        return {}
    return {name: float(np.mean([metrics[name] for metrics in pair_metrics])) for name in pair_metrics[0]}
