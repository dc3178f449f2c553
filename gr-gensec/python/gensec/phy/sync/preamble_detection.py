"""Detection of up-chirps in a stream, with one matched filter for each mode.

A *match* is a squared normalized correlation: the fraction of a window's energy that a template explains. It depends on
neither the receiver's gain nor the noise level.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import fft

from gensec.phy.dsp import compute_power
from gensec.phy.modes import MODES, Mode
from gensec.phy.preamble import make_preamble
from gensec.phy.sync.fft_plans import get_fft_plan
from gensec.phy.sync.front_end import BLOCK_SAMPLES
from gensec_models.base.arrays import ComplexArray, FloatArray
from gensec_models.base.compiled import njit_fastmath

OVERLAP_SAMPLES = MODES[-1].chirp_samples
"""The number of samples before a block that the detector needs."""


class _FilterBank(NamedTuple):
    """Modes whose matched filters share the forward FFTs of an overlap-save convolution."""

    modes: tuple[Mode, ...]
    fft_size: int


_SHORT_MODE_BANKS = (_FilterBank(modes=MODES[:3], fft_size=2048),)
_LONG_MODE_BANKS = (
    _FilterBank(modes=MODES[3:5], fft_size=5120),
    _FilterBank(modes=MODES[5:], fft_size=OVERLAP_SAMPLES + BLOCK_SAMPLES),
)
MIN_LONG_PREAMBLE_SAMPLES = _LONG_MODE_BANKS[0].modes[0].preamble_samples
"""The length of the shortest preamble among the long modes."""

_FALSE_ALARM_EXPONENTS = (14, 14, 14, 14, 14, 13, 12.5)
"""By mode. Short chirps are sent with energy to spare, so they can afford a lower false alarm rate."""
_SCAN_SAMPLES = 256
"""The peak search first tests runs of this length for any threshold crossing, in a vectorized loop."""
_ENERGY_FLOOR_RATIO = 1e-9
"""Relative to the whole input's energy. Next to a strong burst, exact silence holds only the FFT's rounding errors."""


class Candidate(NamedTuple):
    """A possible burst of a `mode`, whose up-chirp starts near `start_sample` in the stream."""

    start_sample: int
    mode: Mode


@cache
def compute_detection_threshold(false_alarm_exponent: float, template_samples: int) -> float:
    """Return the match that white noise exceeds with probability `exp(-false_alarm_exponent)`."""
    return float(-np.expm1(-false_alarm_exponent / (template_samples - 1)))


@cache
def _get_filter_spectra(bank: _FilterBank) -> ComplexArray:
    """Return the spectra of unit-energy matched filters, of shape (mode_count, fft_size).

    A filter's output n belongs to the chirp whose last sample is n - 1.
    """
    taps = np.zeros((len(bank.modes), bank.fft_size), np.complex64)
    for mode_taps, mode in zip(taps, bank.modes, strict=True):
        up_chirp = make_preamble(mode.chirp_samples)[: mode.chirp_samples]
        mode_taps[1 : mode.chirp_samples + 1] = up_chirp[::-1].conj() / np.sqrt(mode.chirp_samples)
    spectra: ComplexArray = fft.fft(taps, norm="forward")
    return spectra


@njit_fastmath
def compute_cumulative_energy(samples: ComplexArray) -> FloatArray:
    """Return an array of length `len(samples) + 1` whose entry n is the energy of `samples[:n]`."""
    cumulative_energy = np.empty(len(samples) + 1)
    total = 0.0
    for index in range(len(samples)):
        cumulative_energy[index] = total
        total += compute_power(samples[index])
    cumulative_energy[-1] = total
    return cumulative_energy


@njit_fastmath
def _fill_overlapping_rows(samples: ComplexArray, hop_samples: int, rows: ComplexArray) -> None:
    """Copy slices of `samples`, `hop_samples` apart, to `rows`. The last row ends with the last sample."""
    last_start = len(samples) - rows.shape[1]
    for row_index in range(len(rows)):
        row = rows[row_index]
        source = samples[last_start - hop_samples * (len(rows) - 1 - row_index) :]
        for index in range(len(row)):
            row[index] = source[index]


@njit_fastmath
def _multiply_rows(filter_spectrum: ComplexArray, spectra: ComplexArray, products: ComplexArray) -> None:
    """Write each row of `spectra`, multiplied by `filter_spectrum`, to `products`."""
    for row_index in range(len(spectra)):
        spectrum = spectra[row_index]
        product = products[row_index]
        for index in range(len(product)):
            product[index] = filter_spectrum[index] * spectrum[index]


@njit_fastmath
def _find_chirp_ends(
    filter_outputs: ComplexArray, hop_samples: int, cumulative_energy: FloatArray, chirp_samples: int, threshold: float
) -> list[int]:
    """Return the indices in the block at which the match peaks above `threshold`.

    Of peaks less than one chirp apart, only the highest is returned, since the others are its sidelobes.

    Args:
        filter_outputs: Shape (row_count, fft_size). The last `hop_samples` entries of each row are valid.
        hop_samples: The distance between rows, a multiple of `_SCAN_SAMPLES`.
        cumulative_energy: That of the overlap followed by the block.
        chirp_samples: The length of the matched filter.
        threshold: The minimum match.
    """
    surplus_samples = hop_samples * len(filter_outputs) - BLOCK_SAMPLES
    first_valid_column = filter_outputs.shape[1] - hop_samples
    energy_floor = _ENERGY_FLOOR_RATIO * cumulative_energy[-1]
    chirp_ends = [0][:0]  # An empty list whose element type Numba can infer.
    best_match = 0.0
    for start in range(0, BLOCK_SAMPLES, _SCAN_SAMPLES):
        row_index, column = divmod(surplus_samples + start, hop_samples)
        outputs = filter_outputs[row_index, first_valid_column + column :][:_SCAN_SAMPLES]
        energy_at_end = cumulative_energy[OVERLAP_SAMPLES + start :]
        energy_at_start = cumulative_energy[OVERLAP_SAMPLES + start - chirp_samples :]

        crossing_count = 0
        components = outputs.view(np.float32)
        for index in range(len(outputs)):
            real = components[2 * index]
            imaginary = components[2 * index + 1]
            window_energy = energy_at_end[index] - energy_at_start[index] + energy_floor
            crossing_count += real * real + imaginary * imaginary > np.float32(threshold * window_energy)
        if crossing_count == 0:
            continue

        for index in range(_SCAN_SAMPLES):
            match = compute_power(outputs[index]) / (energy_at_end[index] - energy_at_start[index] + energy_floor)
            if match > threshold:
                if not chirp_ends or start + index - chirp_ends[-1] >= chirp_samples:
                    chirp_ends.append(start + index)
                    best_match = match
                elif match > best_match:
                    chirp_ends[-1] = start + index
                    best_match = match
    return chirp_ends


def detect_preambles(samples: ComplexArray, block_start: int, long_modes: bool) -> list[Candidate]:
    """Find the up-chirps that end in one block of the stream.

    Args:
        samples: The `OVERLAP_SAMPLES` samples before the block, followed by the block.
        block_start: The index of the block's first sample in the stream.
        long_modes: Whether to search for modes 3 to 6, rather than for modes 0 to 2.

    Returns:
        The candidates, in stream order.
    """
    cumulative_energy = compute_cumulative_energy(samples)
    if not cumulative_energy[-1] > 0:
        return []
    candidates = []
    for bank in _LONG_MODE_BANKS if long_modes else _SHORT_MODE_BANKS:
        hop_samples = bank.fft_size - bank.modes[-1].chirp_samples
        row_count = -(-BLOCK_SAMPLES // hop_samples)
        forward_plan = get_fft_plan(row_count, bank.fft_size)
        inverse_plan = get_fft_plan(row_count, bank.fft_size, inverse=True)
        _fill_overlapping_rows(samples, hop_samples, forward_plan.input)
        spectra = forward_plan.execute()
        for mode, filter_spectrum in zip(bank.modes, _get_filter_spectra(bank), strict=True):
            _multiply_rows(filter_spectrum, spectra, inverse_plan.input)
            outputs = inverse_plan.execute()
            threshold = compute_detection_threshold(_FALSE_ALARM_EXPONENTS[mode.index], mode.chirp_samples)
            for chirp_end in _find_chirp_ends(outputs, hop_samples, cumulative_energy, mode.chirp_samples, threshold):
                candidates.append(Candidate(start_sample=block_start + chirp_end - mode.chirp_samples, mode=mode))
    return sorted(candidates)
