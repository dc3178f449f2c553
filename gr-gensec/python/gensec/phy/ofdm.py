"""OFDM modulation, and the per-subcarrier operations that the receiver's stages share."""

import numpy as np
from scipy import fft

from gensec.phy.dsp import make_phasor
from gensec.phy.numerology import CYCLIC_PREFIX_SAMPLES, FFT_SIZE, SUBCARRIER_COUNT, SYMBOL_SAMPLES
from gensec_models.base.arrays import ComplexArray, FloatArray
from gensec_models.base.compiled import njit_fastmath

_IMPULSE_SPECTRA = fft.fft(np.multiply.outer([1, 1j], np.eye(FFT_SIZE))).astype(np.complex64).view(np.float32)
"""Shape (2, FFT_SIZE, 2 * FFT_SIZE): the DFT of a real and of an imaginary impulse at each sample, as I/Q pairs."""


def modulate_ofdm(grid: ComplexArray) -> ComplexArray:
    """Convert resource elements to time-domain samples, with cyclic prefixes.

    Args:
        grid: Shape (symbol_count, SUBCARRIER_COUNT), of unit mean power.

    Returns:
        Shape (symbol_count * SYMBOL_SAMPLES,), of unit mean power.
    """
    half_count = SUBCARRIER_COUNT // 2
    spectra = np.zeros((len(grid), FFT_SIZE), np.complex64)
    spectra[:, -half_count:] = grid[:, :half_count]
    spectra[:, 1 : half_count + 1] = grid[:, half_count:]
    symbols = fft.ifft(spectra, norm="forward", overwrite_x=True)
    symbols *= np.float32(SUBCARRIER_COUNT**-0.5)
    return np.hstack([symbols[:, -CYCLIC_PREFIX_SAMPLES:], symbols]).ravel()


def compute_symbol_times(symbol_count: int, chirp_samples: int) -> FloatArray:
    """Return the center of each OFDM symbol of a burst, in samples after the center of its preamble."""
    return chirp_samples + (np.arange(symbol_count) + 0.5) * SYMBOL_SAMPLES


@njit_fastmath
def compute_direct_dft(windows: ComplexArray) -> ComplexArray:
    """Compute the DFT of each row by direct summation. For a few rows, this is faster than calling an FFT library.

    Args:
        windows: Shape (row_count, FFT_SIZE).

    Returns:
        The unscaled spectra, of the same shape.
    """
    spectra = np.empty(windows.shape, np.complex64)
    components = np.empty(2 * FFT_SIZE, np.float32)
    for row in range(len(windows)):
        components[:] = 0
        for sample_index in range(FFT_SIZE):
            sample = windows[row, sample_index]
            real_response = _IMPULSE_SPECTRA[0, sample_index]
            imaginary_response = _IMPULSE_SPECTRA[1, sample_index]
            for index in range(2 * FFT_SIZE):
                components[index] += sample.real * real_response[index] + sample.imag * imaginary_response[index]
        for bin_index in range(FFT_SIZE):
            spectra[row, bin_index] = complex(components[2 * bin_index], components[2 * bin_index + 1])
    return spectra


@njit_fastmath
def make_delay_compensation(delay_samples: float) -> ComplexArray:
    """Return the phasors, of shape (SUBCARRIER_COUNT,), that remove a delay when multiplied with a grid's rows."""
    half_count = SUBCARRIER_COUNT // 2
    phasors = np.empty(SUBCARRIER_COUNT, np.complex128)
    phasor = 1 + 0j
    phasor_step = make_phasor(delay_samples / FFT_SIZE)
    for index in range(half_count):
        phasor *= phasor_step
        phasors[half_count + index] = phasor
        phasors[half_count - 1 - index] = np.conj(phasor)
    return phasors
