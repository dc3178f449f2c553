"""Resampling between the modem's sample rate and that of a radio or a recording."""

from fractions import Fraction

import numpy as np

from gensec_models.base.arrays import FloatArray

CLIP_AMPLITUDE = 0.99
"""The limit for I and Q after interpolation, whose overshoot would wrap around in a radio's integer samples."""

FILTER_HALF_LENGTH = 16
"""How far the low-pass filter extends to either side, in samples at the lower rate."""

_KAISER_BETA = 5.65
"""Kaiser's formula gives this for a stopband attenuation of 60 dB."""

_MAX_RATIO_ERROR = 2e-6
_MAX_DENOMINATOR_BITS = 20


def design_low_pass_filter(oversampling: int) -> FloatArray:
    """Design the anti-imaging and anti-aliasing filter of a resampler.

    In cycles per sample at the lower rate, the passband ends at 0.445, and the stopband starts at 0.555 with 60 dB.

    Args:
        oversampling: The rate at which the filter runs, divided by the lower rate.

    Returns:
        Taps of shape (2 * FILTER_HALF_LENGTH * oversampling + 1,) and dtype float32, with a DC gain of 1.
    """
    half_length = FILTER_HALF_LENGTH * oversampling
    tap_indices = np.arange(-half_length, half_length + 1)
    taps = np.sinc(tap_indices / oversampling) * np.kaiser(len(tap_indices), _KAISER_BETA)
    normalized_taps: FloatArray = (taps / taps.sum()).astype(np.float32)
    return normalized_taps


def approximate_rate_ratio(rate_hz: float, modem_rate_hz: float) -> Fraction:
    """Return a fraction with a small denominator that is within 2 ppm of `rate_hz / modem_rate_hz`.

    The receiver corrects the remaining error as it would a sample clock offset.
    """
    exact_ratio = Fraction(rate_hz) / Fraction(modem_rate_hz)
    candidates = (exact_ratio.limit_denominator(2**bit_count) for bit_count in range(_MAX_DENOMINATOR_BITS + 1))
    return next(ratio for ratio in candidates if abs(ratio / exact_ratio - 1) < _MAX_RATIO_ERROR)
