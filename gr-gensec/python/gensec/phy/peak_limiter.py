"""Peak-to-average power reduction by iterative clipping and filtering."""

import numpy as np

from gensec.phy.dsp import compute_power
from gensec_models.base.arrays import ComplexArray, FloatArray
from gensec_models.base.compiled import njit_fastmath

FILTER_TAIL_SAMPLES = 24
"""The number of samples that the filters add before a burst, and again after it."""

_FILTER_RADIUS = 12
_TAP_COUNT = 2 * _FILTER_RADIUS + 1
_OVERSAMPLING = 3
"""Peaks are detected at this multiple of the sample rate, since a DAC's output also peaks between the samples."""
_ITERATION_COUNT = 2
_CLIPPING_AMPLITUDE = 0.93
"""The envelope above this amplitude is cancelled. Full scale is 1."""
_CANCELLATION_GAIN = 1.4
"""The excess is amplified by this factor before it is subtracted, since filtering removes part of it."""


def _design_low_pass(cutoff_cycles_per_sample: float, kaiser_beta: float, delays_samples: FloatArray) -> FloatArray:
    """Return one Kaiser-windowed sinc filter for each delay, of shape (delay_count, _TAP_COUNT)."""
    times = np.arange(-_FILTER_RADIUS, _FILTER_RADIUS + 1) - delays_samples[:, None]
    window_argument = (1 - (times / (_FILTER_RADIUS + 1)) ** 2).clip(0)
    window = np.i0(kaiser_beta * np.sqrt(window_argument)) / np.i0(kaiser_beta)
    width = 2 * cutoff_cycles_per_sample
    taps: FloatArray = width * np.sinc(width * times) * window
    return taps.astype(np.float32)


_PHASE_DELAYS = np.arange(_OVERSAMPLING) / _OVERSAMPLING
_CHANNEL_FILTER = _design_low_pass(cutoff_cycles_per_sample=0.44, kaiser_beta=4.5, delays_samples=np.zeros(1))[0]
"""Suppresses the OFDM signal's sidelobes in the adjacent channels."""
_INTERPOLATION_FILTERS = _design_low_pass(cutoff_cycles_per_sample=0.5, kaiser_beta=4, delays_samples=_PHASE_DELAYS)
"""A polyphase filter that oversamples the signal."""
_DECIMATION_FILTERS = _design_low_pass(cutoff_cycles_per_sample=0.41, kaiser_beta=3, delays_samples=-_PHASE_DELAYS)
"""A polyphase filter that confines the oversampled clipping error to the channel."""
_DECIMATION_FILTERS /= np.float32(_OVERSAMPLING)


@njit_fastmath
def _add_filtered(output: ComplexArray, samples: ComplexArray, taps: FloatArray) -> None:
    """Add the filtered `samples` to `output`, except within `_FILTER_RADIUS` of either end."""
    output_components = output[_FILTER_RADIUS:].view(np.float32)
    components = samples.view(np.float32)
    for index in range(len(components) - 4 * _FILTER_RADIUS):
        total = np.float32(0)
        for tap_index in range(_TAP_COUNT):
            total += taps[tap_index] * components[index + 2 * tap_index]
        output_components[index] += total


@njit_fastmath
def _cancel_peaks(samples: ComplexArray) -> None:
    """Subtract, in place, a band-limited copy of the part of the oversampled envelope that exceeds the limit."""
    corrections = np.zeros((_OVERSAMPLING, len(samples)), np.complex64)
    limit = np.float32(_CLIPPING_AMPLITUDE)
    cancellation_gain = np.float32(_CANCELLATION_GAIN)
    for _ in range(_ITERATION_COUNT):
        corrections[0] = samples
        corrections[1:] = 0
        for phase in range(_OVERSAMPLING):
            # The row first holds one phase of the oversampled signal, and is then scaled to that phase's correction.
            row = corrections[phase]
            if phase > 0:
                _add_filtered(row, samples, _INTERPOLATION_FILTERS[phase])
            components = row.view(np.float32)
            for index in range(len(row)):
                amplitude = np.sqrt(np.float32(compute_power(row[index])))
                scale = cancellation_gain * (limit / max(amplitude, limit) - np.float32(1))
                components[2 * index] *= scale
                components[2 * index + 1] *= scale
        for phase in range(_OVERSAMPLING):
            _add_filtered(samples, corrections[phase], _DECIMATION_FILTERS[phase])


def clip_and_filter(samples: ComplexArray) -> ComplexArray:
    """Limit a burst's envelope to full scale, and its spectrum to the channel.

    Returns:
        The limited burst, which is `FILTER_TAIL_SAMPLES` longer at each end.
    """
    padding = FILTER_TAIL_SAMPLES + _FILTER_RADIUS
    padded = np.zeros(len(samples) + 2 * padding, np.complex64)
    padded[padding:-padding] = samples
    filtered = np.zeros_like(padded)
    _add_filtered(filtered, padded, _CHANNEL_FILTER)
    _cancel_peaks(filtered)
    return filtered[_FILTER_RADIUS:-_FILTER_RADIUS]
