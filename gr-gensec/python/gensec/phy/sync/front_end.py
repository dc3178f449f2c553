"""The receiver's first stage, which removes DC, invalid samples and narrowband interference from the stream."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from gensec.phy.dsp import compute_power
from gensec.phy.numerology import OCCUPIED_FRACTION
from gensec.phy.sync.fft_plans import get_fft_plan
from gensec_models.base.arrays import BoolArray, ComplexArray, FloatArray
from gensec_models.base.compiled import njit_fastmath

BLOCK_SAMPLES = 16384
"""The receiver processes its input in blocks of this length."""
FRONT_END_DELAY_SAMPLES = 1024
"""The latency of the interference filter: half of an STFT frame."""

_MAX_VALID_AMPLITUDE = 1e12
"""Larger samples are invalid, since sums of their squares could overflow in single precision."""
_CLIPPING_AMPLITUDE = 0.95
"""I or Q above this counts as clipped. It is below the full scale of 1, since a decimating filter rounds flat tops."""

# The short-time Fourier transform (STFT), with a Hann window whose values are repeated for I and Q.
_BIN_COUNT = 2 * FRONT_END_DELAY_SAMPLES
_HANN_WINDOW = (np.sin(np.pi * (np.arange(_BIN_COUNT) + 0.5) / _BIN_COUNT) ** 2).astype(np.float32).repeat(2)
_SPECTRUM_ENERGY_TO_POWER = 8 / 3 / _BIN_COUNT**2
"""Converts a spectrum's energy to the mean power per sample. The Hann window's mean square is 3/8."""

_GROUP_BINS = 32
"""The strongest bin of each group of this size is compared with this many bins on either side."""
_TONE_POWER_RATIO = 25
"""A tone exceeds most of those bins by this ratio. An OFDM subcarrier does not, nor does a burst that repeats."""
_MIN_WEAK_NEIGHBOR_FRACTION = 0.75
_ROUNDING_NOISE_RATIO = 1e-12
"""A floor, relative to the strongest frame's energy. In a noiseless stream, rounding errors would look like tones."""

_NOTCH_BINS = 49
"""The number of bins around a tone on which the Wiener filter acts."""
_NOISE_FLOOR_MARGIN = 8
"""Persistent power counts as interference as far as it exceeds this multiple of its median over all bins."""
_SIGNAL_BIN_STRIDE = 8
"""The power of the desired signal is estimated from every 8th bin outside the notches."""


@dataclass
class StreamStatistics:
    """What a receiver has observed in its stream, for diagnosing why it received no frames.

    Attributes:
        sample_count: The number of samples in blocks without invalid samples.
        clipped_sample_count: How many of those were clipped.
        min_power: The mean power of the weakest STFT frame in those blocks. A frame lasts about 1 ms at 2 MS/s.
        max_power: The mean power of the strongest such frame.
        tone_cycles_per_sample: The frequency of the strongest tone in the latest block that had one.
        excessive_cfo_cycles_per_sample: The CFO of the latest burst that was rejected because of its CFO.
        preamble_count: The number of confirmed preambles, not counting the short ones that a click can imitate.
        mirrored_burst_count: The number of bursts that arrived with an inverted spectrum.
    """

    sample_count: int = 0
    clipped_sample_count: int = 0
    min_power: float = np.inf
    max_power: float = 0
    tone_cycles_per_sample: float | None = None
    excessive_cfo_cycles_per_sample: float | None = None
    preamble_count: int = 0
    mirrored_burst_count: int = 0


@njit_fastmath
def _remove_dc(block: ComplexArray, is_clipped: BoolArray) -> int:
    """Subtract the mean of the valid samples from `block`, zero the invalid ones, and fill in `is_clipped`.

    Returns:
        The number of valid samples. A sample is invalid if it is NaN or too large.
    """
    components = block.view(np.float32)
    zero = np.float32(0)
    validity_limit = np.float32(_MAX_VALID_AMPLITUDE)
    clipping_limit = np.float32(_CLIPPING_AMPLITUDE)
    is_valid = np.empty(len(block), np.bool_)
    valid_count = 0
    real_sum = zero
    imaginary_sum = zero
    # The loop has no branches, so that it is vectorized.
    for index in range(len(block)):
        real = components[2 * index]
        imaginary = components[2 * index + 1]
        is_sample_valid = (abs(real) < validity_limit) & (abs(imaginary) < validity_limit)
        is_valid[index] = is_sample_valid
        is_clipped[index] = (abs(real) >= clipping_limit) | (abs(imaginary) >= clipping_limit)
        valid_count += is_sample_valid
        real_sum += real if is_sample_valid else zero
        imaginary_sum += imaginary if is_sample_valid else zero

    real_mean = real_sum / np.float32(max(valid_count, 1))
    imaginary_mean = imaginary_sum / np.float32(max(valid_count, 1))
    for index in range(len(block)):
        components[2 * index] -= real_mean
        components[2 * index + 1] -= imaginary_mean
    if valid_count < len(block):
        for index in range(len(block)):
            if not is_valid[index]:
                block[index] = 0
    return valid_count


@njit_fastmath
def _compute_persistent_powers(spectra: ComplexArray) -> tuple[FloatArray, FloatArray]:
    """Return each bin's minimum power over the STFT frames that are not silent, and each frame's energy."""
    min_powers = np.full(_BIN_COUNT, np.inf, np.float32)
    frame_energies = np.zeros(len(spectra))
    powers = np.empty(_BIN_COUNT, np.float32)
    for frame_index in range(len(spectra)):
        for bin_index in range(_BIN_COUNT):
            powers[bin_index] = compute_power(spectra[frame_index, bin_index])
        frame_energies[frame_index] = powers.sum()
        if frame_energies[frame_index] != 0:
            for bin_index in range(_BIN_COUNT):
                min_powers[bin_index] = min(min_powers[bin_index], powers[bin_index])
    return min_powers + np.float32(_ROUNDING_NOISE_RATIO * frame_energies.max()), frame_energies


@njit_fastmath
def _detect_tones(powers: FloatArray) -> BoolArray:
    """Mark the bins, away from DC, that are far stronger than most bins on both sides.

    The edge of a wideband signal is stronger than the bins on one side only, so it is not marked.
    """
    is_tone = np.zeros(_BIN_COUNT, np.bool_)
    wrapped_powers = np.concatenate((powers[-_GROUP_BINS:], powers, powers[:_GROUP_BINS]))
    for group_start in range(0, _BIN_COUNT, _GROUP_BINS):
        peak_bin = group_start + powers[group_start : group_start + _GROUP_BINS].argmax()
        threshold = powers[peak_bin] / np.float32(_TONE_POWER_RATIO)
        weak_count_below = 0
        weak_count_above = 0
        for offset in range(_GROUP_BINS):
            weak_count_below += wrapped_powers[peak_bin + offset] < threshold
            weak_count_above += wrapped_powers[peak_bin + _GROUP_BINS + 1 + offset] < threshold
        is_isolated = min(weak_count_below, weak_count_above) > _MIN_WEAK_NEIGHBOR_FRACTION * _GROUP_BINS
        is_tone[peak_bin] = is_isolated and 1 < peak_bin < _BIN_COUNT - 1
    return is_tone


@njit_fastmath
def _fill_windowed_frames(samples: ComplexArray, start: int, hop_samples: int, frames: ComplexArray) -> None:
    """Write Hann-windowed slices of `samples`, from `start` on and `hop_samples` apart, to the rows of `frames`."""
    for frame_index in range(len(frames)):
        output_components = frames[frame_index].view(np.float32)
        components = samples[start + frame_index * hop_samples :].view(np.float32)
        for index in range(2 * _BIN_COUNT):
            output_components[index] = components[index] * _HANN_WINDOW[index]


def _compute_stft(samples: ComplexArray, start: int, hop_samples: int) -> ComplexArray:
    """Return the spectra, of shape (frame_count, _BIN_COUNT), in a buffer that the next call may overwrite."""
    frame_count = (len(samples) - start - _BIN_COUNT) // hop_samples + 1
    plan = get_fft_plan(frame_count, _BIN_COUNT)
    _fill_windowed_frames(samples, start, hop_samples, plan.input)
    return plan.execute()


class FrontEnd:
    """Conditions a stream block by block, with a latency of `FRONT_END_DELAY_SAMPLES`.

    Attributes:
        input_block: Shape (BLOCK_SAMPLES,). Fill it before each call of `process_block`.
        statistics: The observations so far.
    """

    def __init__(self) -> None:
        self.statistics = StreamStatistics()
        # The end of the previous block, followed by the current block.
        self._samples = np.zeros(FRONT_END_DELAY_SAMPLES + BLOCK_SAMPLES, np.complex64)
        self._is_clipped = np.zeros(len(self._samples), bool)
        self.input_block = self._samples[FRONT_END_DELAY_SAMPLES:]
        # The part of the previous block's interference estimate that overlaps the next output block.
        self._interference_tail: ComplexArray | None = None

    def process_block(self, output: ComplexArray, is_clipped: BoolArray) -> None:
        """Consume `input_block`, and write the next `BLOCK_SAMPLES` samples of the delayed output.

        Args:
            output: Receives the samples.
            is_clipped: Receives, for each of them, whether it was clipped in the input.
        """
        valid_count = _remove_dc(self.input_block, self._is_clipped[FRONT_END_DELAY_SAMPLES:])
        output[:] = self._samples[:BLOCK_SAMPLES]
        is_clipped[:] = self._is_clipped[:BLOCK_SAMPLES]
        if self._interference_tail is not None:
            output[:FRONT_END_DELAY_SAMPLES] -= self._interference_tail
            self._interference_tail = None

        spectra = _compute_stft(self._samples, FRONT_END_DELAY_SAMPLES, _BIN_COUNT)
        persistent_powers, frame_energies = _compute_persistent_powers(spectra)
        is_tone = _detect_tones(persistent_powers)
        if is_tone.any():
            strongest_bin = np.where(is_tone, persistent_powers, 0).argmax()
            self.statistics.tone_cycles_per_sample = float(fft.fftfreq(_BIN_COUNT)[strongest_bin])
            self._cancel_tones(is_tone, persistent_powers, output)

        self._samples[:FRONT_END_DELAY_SAMPLES] = self._samples[BLOCK_SAMPLES:]
        self._is_clipped[:FRONT_END_DELAY_SAMPLES] = self._is_clipped[BLOCK_SAMPLES:]
        if valid_count == BLOCK_SAMPLES:
            self._update_statistics(is_clipped, frame_energies)

    def _update_statistics(self, is_clipped: BoolArray, frame_energies: FloatArray) -> None:
        statistics = self.statistics
        statistics.sample_count += BLOCK_SAMPLES
        statistics.clipped_sample_count += int(np.count_nonzero(is_clipped))
        statistics.min_power = min(statistics.min_power, _SPECTRUM_ENERGY_TO_POWER * float(frame_energies.min()))
        statistics.max_power = max(statistics.max_power, _SPECTRUM_ENERGY_TO_POWER * float(frame_energies.max()))

    def _cancel_tones(self, is_tone: BoolArray, persistent_powers: FloatArray, output: ComplexArray) -> None:
        """Estimate the tones with a Wiener filter on half-overlapping STFT frames, and subtract them from `output`.

        Unlike a fixed notch, the filter leaves a burst intact if the burst is stronger than the tone.
        """
        is_notched = ndimage.maximum_filter1d(is_tone, _NOTCH_BINS, mode="wrap")
        spectra = _compute_stft(self._samples, 0, FRONT_END_DELAY_SAMPLES)

        # The small constants prevent divisions by zero, if all bins are notched or a frame is silent.
        clean_powers = np.abs(spectra[:, np.flatnonzero(~is_notched)[::_SIGNAL_BIN_STRIDE]]) ** 2
        occupied_bin_count = np.float32(OCCUPIED_FRACTION * clean_powers.shape[1] + 1e-9)
        signal_powers = clean_powers.sum(1, keepdims=True) / occupied_bin_count + np.float32(1e-30)
        noise_floor = np.median(persistent_powers)
        interference_powers = np.maximum(persistent_powers[is_notched] - _NOISE_FLOOR_MARGIN * noise_floor, 0)
        wiener_gains = interference_powers / (interference_powers + signal_powers)

        interference_spectra = np.zeros_like(spectra)
        interference_spectra[:, is_notched] = spectra[:, is_notched] * wiener_gains
        first_halves, second_halves = np.split(fft.ifft(interference_spectra, overwrite_x=True), 2, axis=1)
        output -= first_halves.ravel()
        output[FRONT_END_DELAY_SAMPLES:] -= second_halves[:-1].ravel()
        self._interference_tail = second_halves[-1]
