"""OFDM demodulation of a burst, with correction of its carrier and sampling frequency offsets (CFO and SFO)."""

import numpy as np
from scipy import fft

from gensec.phy.dsp import make_phase_ramp, make_phasor
from gensec.phy.numerology import CYCLIC_PREFIX_SAMPLES, FFT_SIZE, SUBCARRIER_COUNT, SUBCARRIERS, SYMBOL_SAMPLES
from gensec.phy.ofdm import compute_direct_dft
from gensec.phy.resource_grid import get_scrambling_grid
from gensec_models.base.arrays import ComplexArray
from gensec_models.base.compiled import njit_fastmath

TRAILING_SAMPLES = 32
"""How many samples after a burst's nominal end its last FFT window may reach."""

_MAX_TIMING_DRIFT_SAMPLES = 24
"""The limit on how far the SFO correction moves an FFT window."""
_MIN_FFT_SYMBOL_COUNT = 24
"""For fewer OFDM symbols, a direct DFT is faster than calling the FFT."""
_ADVANCE_PHASORS = np.exp(2j * np.pi * np.outer(range(FFT_SIZE), SUBCARRIERS) / FFT_SIZE).astype(np.complex64)
"""Row n corrects the subcarriers' phases for an FFT window that starts n samples early."""


@njit_fastmath
def _compute_window_advance(symbol_index: int, chirp_samples: int, sfo: float, window_shift_samples: int) -> int:
    """Return how many samples before the nominal end of its cyclic prefix a symbol's FFT window starts."""
    drift_samples = -sfo * (chirp_samples + (symbol_index + 0.5) * SYMBOL_SAMPLES)
    limited_drift = min(max(round(drift_samples), -_MAX_TIMING_DRIFT_SAMPLES), _MAX_TIMING_DRIFT_SAMPLES)
    return CYCLIC_PREFIX_SAMPLES // 2 - window_shift_samples - limited_drift


@njit_fastmath
def _extract_windows(
    samples: ComplexArray, symbol_count: int, chirp_samples: int, cfo: float, sfo: float, window_shift_samples: int
) -> ComplexArray:
    """Return the FFT windows, of shape (symbol_count, FFT_SIZE), without the CFO and scaled for an unscaled FFT."""
    windows = np.empty((symbol_count, FFT_SIZE), np.complex64)
    ramp = make_phase_ramp(-cfo, FFT_SIZE)
    for symbol_index in range(symbol_count):
        nominal_start = 2 * chirp_samples + symbol_index * SYMBOL_SAMPLES + CYCLIC_PREFIX_SAMPLES
        start = nominal_start - _compute_window_advance(symbol_index, chirp_samples, sfo, window_shift_samples)
        source = samples[start:]
        factor = np.complex64(make_phasor(-cfo * start) * SUBCARRIER_COUNT**0.5 / FFT_SIZE)
        for index in range(FFT_SIZE):
            windows[symbol_index, index] = source[index] * ramp[index] * factor
    return windows


@njit_fastmath
def remove_phase_drift(grid: ComplexArray, chirp_samples: int, cfo: float, sfo: float) -> None:
    """Remove, in place, the phase rotation that a CFO and an SFO cause in each resource element of a burst.

    The CFO's phase is 0 at the start of the preamble, and the SFO's is 0 at its center.
    """
    phasors = np.empty(SUBCARRIER_COUNT, np.complex64)
    phasor_steps = np.empty(SUBCARRIER_COUNT, np.complex64)
    for column in range(SUBCARRIER_COUNT):
        cycles_per_sample = cfo + sfo * SUBCARRIERS[column] / FFT_SIZE
        phasors[column] = make_phasor(-cfo * chirp_samples - cycles_per_sample * (chirp_samples + SYMBOL_SAMPLES / 2))
        phasor_steps[column] = make_phasor(-cycles_per_sample * SYMBOL_SAMPLES)
    for symbol_index in range(len(grid)):
        for column in range(SUBCARRIER_COUNT):
            grid[symbol_index, column] *= phasors[column]
            phasors[column] *= phasor_steps[column]


@njit_fastmath
def _extract_subcarriers(
    spectra: ComplexArray, scrambling_grid: ComplexArray, chirp_samples: int, sfo: float, window_shift_samples: int
) -> ComplexArray:
    """Return the occupied bins of `spectra` as a descrambled grid, corrected for the window positions and the SFO."""
    grid = np.empty((len(spectra), SUBCARRIER_COUNT), np.complex64)
    half_count = SUBCARRIER_COUNT // 2
    for symbol_index in range(len(grid)):
        advance = _compute_window_advance(symbol_index, chirp_samples, sfo, window_shift_samples)
        phasors = _ADVANCE_PHASORS[advance % FFT_SIZE]
        row = grid[symbol_index]
        for index in range(half_count):
            row[index] = spectra[symbol_index, FFT_SIZE - half_count + index]
            row[half_count + index] = spectra[symbol_index, 1 + index]
        for column in range(SUBCARRIER_COUNT):
            row[column] *= phasors[column] * np.conj(scrambling_grid[symbol_index, column])
    if sfo != 0:
        remove_phase_drift(grid, chirp_samples, 0.0, sfo)
    return grid


def demodulate_ofdm(
    samples: ComplexArray, symbol_count: int, chirp_samples: int, cfo: float, sfo: float, window_shift_samples: int
) -> ComplexArray:
    """Convert the first OFDM symbols of a burst to descrambled resource elements.

    Args:
        samples: The burst from the start of its preamble, up to at least `TRAILING_SAMPLES` after the last requested
            symbol. The length is not checked.
        symbol_count: The number of OFDM symbols to demodulate.
        chirp_samples: The mode's chirp length.
        cfo: The carrier frequency offset to remove, in cycles per sample.
        sfo: The sampling frequency offset to remove, as a ratio.
        window_shift_samples: The delay of the FFT windows, which by default start in the middle of the cyclic prefix.

    Returns:
        Shape (symbol_count, SUBCARRIER_COUNT).
    """
    windows = _extract_windows(samples, symbol_count, chirp_samples, cfo, sfo, window_shift_samples)
    is_short = symbol_count < _MIN_FFT_SYMBOL_COUNT
    spectra = compute_direct_dft(windows) if is_short else fft.fft(windows, overwrite_x=True)
    return _extract_subcarriers(spectra, get_scrambling_grid(), chirp_samples, sfo, window_shift_samples)
