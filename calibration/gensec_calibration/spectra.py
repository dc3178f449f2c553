"""Spectral analysis of a received calibration tone."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from gensec.phy.numerology import DEFAULT_SAMPLE_RATE_HZ
from gensec_models.base.arrays import ComplexArray, FloatArray, IntArray

BIN_COUNT = 4096
BIN_WIDTH_HZ = DEFAULT_SAMPLE_RATE_HZ / BIN_COUNT

MAIN_LOBE_HALF_WIDTH_BINS = 4
"""The window spreads a spectral line over this many bins to either side."""

MIN_POWER = 1e-20
"""Keeps levels in dB finite."""

# The four-term Blackman-Harris window, whose side lobes are too low to mask an IQ image.
_WINDOW_COEFFICIENTS = [0.35875, -0.48829, 0.14128, -0.01168]
_WINDOW = np.cos(2 * np.pi / BIN_COUNT * np.outer(np.arange(BIN_COUNT), np.arange(4))) @ _WINDOW_COEFFICIENTS

_STEADY_SEGMENT_FRACTION = 13 / 32
"""The fraction of segments that is averaged for each level of a two-level tone. The rest may contain a transition."""


def power_to_db(power: float) -> float:
    """Convert a power to dB. Zero and negative powers give -200 dB."""
    return float(10 * np.log10(max(power, MIN_POWER)))


def _get_main_lobe_bins(frequency_hz: float) -> IntArray:
    """Return the indices of the bins that a spectral line covers. They are negative for a negative frequency."""
    offsets = np.arange(-MAIN_LOBE_HALF_WIDTH_BINS, MAIN_LOBE_HALF_WIDTH_BINS + 1)
    return round(frequency_hz / BIN_WIDTH_HZ) + offsets


@dataclass(frozen=True)
class Spectrogram:
    """The windowed FFTs of consecutive segments of a capture, with DC removed.

    Several methods take a `background`: the spectrogram of a capture in which the transmitter was silent.

    Attributes:
        segments: Shape (segment_count, BIN_COUNT), scaled so that a row's powers sum to the segment's mean power.
        dc_offset: The mean of the samples.
        peak_amplitude: The largest absolute value of I or Q, with full scale at 1.
    """

    segments: ComplexArray
    dc_offset: complex
    peak_amplitude: float

    @classmethod
    def from_samples(cls, samples: ComplexArray) -> "Spectrogram":
        """Analyze complex64 samples at the modem's default sample rate. An incomplete last segment is ignored."""
        rows = samples[: len(samples) // BIN_COUNT * BIN_COUNT].reshape(-1, BIN_COUNT)
        dc_offset = complex(np.mean(rows @ _WINDOW) / _WINDOW.sum())
        return cls(
            segments=fft.fft((rows - dc_offset) * _WINDOW) / np.sqrt(BIN_COUNT * np.sum(_WINDOW**2)),
            dc_offset=dc_offset,
            peak_amplitude=float(np.abs(samples.view(np.float32)).max()),
        )

    @property
    def bin_powers(self) -> FloatArray:
        """The power in each bin, averaged over the segments. Shape (BIN_COUNT,), in FFT order."""
        powers: FloatArray = np.mean(np.abs(self.segments) ** 2, axis=0)
        return powers

    @property
    def total_power(self) -> float:
        """The mean power of the samples, without DC."""
        return float(self.bin_powers.sum())

    def measure_lobe_power(self, frequency_hz: float) -> float:
        """Return the power in the main lobe around `frequency_hz`, including noise."""
        return float(self.bin_powers[_get_main_lobe_bins(frequency_hz)].sum())

    def measure_line_power(self, frequency_hz: float, background: "Spectrogram") -> float:
        """Return the power of the spectral line at `frequency_hz`, after subtracting the background's."""
        return float((self.bin_powers - background.bin_powers)[_get_main_lobe_bins(frequency_hz)].sum())

    def measure_two_levels_dbfs(self, frequency_hz: float, background: "Spectrogram") -> tuple[float, float]:
        """Return the low and the high level of a spectral line that spends half of the time at each."""
        lobe_powers = np.sum(np.abs(self.segments[:, _get_main_lobe_bins(frequency_hz)]) ** 2, axis=1)
        sorted_powers = np.sort(lobe_powers) - background.measure_lobe_power(frequency_hz)
        steady_count = int(len(sorted_powers) * _STEADY_SEGMENT_FRACTION)
        return power_to_db(sorted_powers[:steady_count].mean()), power_to_db(sorted_powers[-steady_count:].mean())

    def find_strongest_line_hz(self, low_hz: float, high_hz: float, background: "Spectrogram") -> float:
        """Return the frequency of the line that rises most above the background, between two positive frequencies."""
        excess_powers = self.bin_powers - background.bin_powers
        low_bin = round(low_hz / BIN_WIDTH_HZ)
        high_bin = round(high_hz / BIN_WIDTH_HZ)
        peak_bin = low_bin + int(excess_powers[low_bin:high_bin].argmax())
        lobe_bins = _get_main_lobe_bins(peak_bin * BIN_WIDTH_HZ)
        # The lobe's centroid locates the line between bins. The tiny addend keeps the weights' sum above zero.
        return float(np.average(lobe_bins, weights=self.bin_powers[lobe_bins] + 1e-30) * BIN_WIDTH_HZ)

    def estimate_iq_imbalance(self, tone_hz: float) -> tuple[float, float]:
        """Estimate the receiver's IQ imbalance from the mirror image of a tone, at `-tone_hz`.

        Returns:
            The gain in dB and the phase in degrees of Q relative to I, as `CalibrationProfile` defines them.
        """
        lobe_bins = _get_main_lobe_bins(tone_hz)
        tone = self.segments[:, lobe_bins]
        image = self.segments[:, -lobe_bins]
        # The least-squares solution of image = image_coefficient * conj(tone).
        image_coefficient = np.sum(image * tone) / np.sum(np.abs(tone) ** 2)
        imbalance = (1 - image_coefficient) / (1 + image_coefficient)
        return float(20 * np.log10(abs(imbalance))), float(-np.degrees(np.angle(imbalance)))
