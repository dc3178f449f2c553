"""DFT spreading, which distributes each symbol of a payload over all resource elements of its segment.

Without it, a payload with a few strong symbols would cause spectral lines and high peaks.
"""

from collections.abc import Iterator

import numpy as np
from scipy import fft

from gensec.phy.burst_layout import SEGMENT_ELEMENTS
from gensec.phy.resource_grid import get_scrambling_grid
from gensec_models.base.arrays import ComplexArray, FloatArray

_MAX_EXCESS_CONCENTRATION = 0.005
"""At this excess over Gaussian symbols, the subcarriers' powers would scatter by half of their mean."""
_MIN_ENERGY = 1e-9
"""Prevents a division by zero for a frame of zeros."""
_MIN_SNR = np.float32(1e-20)
"""Prevents a division by zero for a segment whose gains are all 0."""


def _iterate_segments(elements: ComplexArray) -> Iterator[ComplexArray]:
    """Yield views of shape (frames, segments, elements): first of all full segments, then of the shorter last one."""
    frame_count, element_count = elements.shape
    full_count = element_count // SEGMENT_ELEMENTS * SEGMENT_ELEMENTS
    if full_count > 0:
        yield elements[:, :full_count].reshape(frame_count, -1, SEGMENT_ELEMENTS)
    if full_count < element_count:
        yield elements[:, None, full_count:]


def _get_scrambling_sequence(length: int) -> ComplexArray:
    return get_scrambling_grid().ravel()[:length]


def needs_spreading(elements: ComplexArray) -> bool:
    """Return whether the power of the frames' first segments is much more concentrated than that of Gaussian symbols.

    Other payloads are not spread, since spreading costs coded bits some of a frequency-selective channel's capacity.

    Args:
        elements: The payloads' complex symbols, of shape (frame_count, element_count).
    """
    if not elements.size:
        return False
    powers = np.abs(elements[:, :SEGMENT_ELEMENTS]) ** 2
    concentrations = np.square(powers).sum(1) / np.maximum(powers.sum(1), _MIN_ENERGY) ** 2
    gaussian_concentration = 2 / powers.shape[1]
    return bool(concentrations.mean() - gaussian_concentration > _MAX_EXCESS_CONCENTRATION)


def spread_in_place(elements: ComplexArray) -> None:
    """Scramble each segment of `elements`, of shape (frame_count, element_count), and replace it with its DFT."""
    for segments in _iterate_segments(elements):
        scrambled = segments * _get_scrambling_sequence(segments.shape[2])
        segments[:] = fft.fft(scrambled, norm="ortho", overwrite_x=True)


def compute_effective_snr(snrs: FloatArray) -> FloatArray:
    """Return the uniform SNR that gives the same mean squared error, after LMMSE equalization, as varying SNRs.

    Args:
        snrs: Linear SNRs, of shape (..., count).

    Returns:
        Shape (..., 1).
    """
    errors = 1 / (1 + snrs)
    effective_snr: FloatArray = (snrs * errors).sum(-1, keepdims=True) / errors.sum(-1, keepdims=True)
    return effective_snr


def despread_in_place(elements: ComplexArray, gains: ComplexArray, noise_power: float) -> None:
    """Equalize and despread received frames.

    Both arrays are overwritten, such that `elements = gains * transmitted + noise` holds for the symbols before
    spreading, with the same `noise_power` and with one real gain for each segment.

    Args:
        elements: The received resource elements, of shape (frame_count, element_count).
        gains: Their channel gains, of the same shape.
        noise_power: The noise power per resource element.
    """
    for segments, segment_gains in zip(_iterate_segments(elements), _iterate_segments(gains), strict=True):
        snrs = (segment_gains.real**2 + segment_gains.imag**2) / np.float32(noise_power)
        effective_snr = compute_effective_snr(snrs) + _MIN_SNR
        effective_gain = np.sqrt(effective_snr * np.float32(noise_power))
        equalized = segments * segment_gains.conj() / (1 + snrs)
        despread = fft.ifft(equalized, norm="ortho", overwrite_x=True)
        descrambled = despread * _get_scrambling_sequence(segments.shape[2]).conj()
        segments[:] = descrambled * ((1 + effective_snr) / effective_gain)
        segment_gains[:] = effective_gain
