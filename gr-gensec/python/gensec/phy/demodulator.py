"""Demodulation of one synchronized burst: its SIGNAL field, then its headers, then its payloads."""

from collections.abc import Sequence
from functools import lru_cache
from math import log10
from typing import NamedTuple

import numpy as np

from gensec.phy.burst_layout import BurstLayout, DecodedHeaders, make_signal_grid
from gensec.phy.dsp import compute_power
from gensec.phy.estimation.burst_estimator import BurstEstimator, ChannelEstimate
from gensec.phy.estimation.estimators import Estimator, estimate_lmmse
from gensec.phy.estimation.quality import estimate_channel_quality, estimate_noise_floor
from gensec.phy.header import Header
from gensec.phy.legacy.format_1 import Format1Layout
from gensec.phy.legacy.format_1_fit import fit_format_1
from gensec.phy.modes import Mode
from gensec.phy.numerology import SYMBOL_SAMPLES
from gensec.phy.power_levels import POWER_LEVELS
from gensec.phy.resource_grid import count_ofdm_symbols, count_signal_elements, get_signal_indices
from gensec.phy.signal_code import FORMAT_2_FLAG, decode_signal_word
from gensec.phy.spreading import despread_in_place
from gensec.phy.sync.preamble_sync import SyncResult
from gensec_models.base.arrays import ComplexArray, FloatArray, IntArray
from gensec_models.base.compiled import njit_fastmath

_NOISE_FLOOR_SAMPLES = 3 * SYMBOL_SAMPLES
"""The noise floor is measured on this many samples, which end 16 samples before the burst."""
LEADING_SAMPLES = _NOISE_FLOOR_SAMPLES + 16
"""The number of samples before a burst that a `Demodulator` needs."""

# A SIGNAL word is accepted above the first of these results of `decode_signal_word`, and is reliable from the second.
_MIN_SIGNAL_CORRELATION = 4.7
_RELIABLE_SIGNAL_CORRELATION = 5.8
_MAX_STATIC_SIGNAL_SYMBOLS = 2
"""A SIGNAL field of up to this many OFDM symbols is decoded only with the preamble's channel estimate."""
_SHORT_BURST_SAMPLES = 2048
"""In a shorter burst, the preamble's channel and CFO estimates are usually good enough to decode the header."""
_REFINEMENT_COUNT = 2
"""How many times a burst is searched for disturbances and estimated again."""
_QPSK_LLR_SCALE = 8**0.5
"""A QPSK bit's LLR is this times the matched filter's output, divided by the noise power."""

# Reported SNRs are limited to this range of linear ratios.
_MIN_SNR = 1e-9
_MAX_SNR = 1e6


@njit_fastmath
def _equalize(elements: ComplexArray, gains: ComplexArray, noise_power: float) -> FloatArray:
    """Return shape (2, 2 * len(elements)): the LMMSE estimate of each real symbol, and its reliability."""
    output = np.empty((2, 2 * len(elements)), np.float32)
    for index in range(len(elements)):
        gain_power = np.float32(compute_power(gains[index]))
        scale = np.float32(1) / (gain_power + np.float32(noise_power))
        matched = elements[index] * np.conj(gains[index])
        output[0, 2 * index] = matched.real * scale * np.float32(2**0.5)
        output[0, 2 * index + 1] = matched.imag * scale * np.float32(2**0.5)
        reliability = gain_power * scale
        output[1, 2 * index] = reliability
        output[1, 2 * index + 1] = reliability
    return output


class ReceivedFrame(NamedTuple):
    """One frame's resource elements before equalization: `cells = gains * transmitted + noise`.

    Spreading is already undone. Where a part of the burst was noisier, `cells` and `gains` are scaled down together, so
    that one `noise_power` holds for all elements.

    Attributes:
        cells: The received resource elements, each of which carries two real symbols.
        gains: The estimated channel gain of each element.
        noise_power: The noise power per element.
        header: None if no header was sent or if it failed its CRC. The burst's layout tells which.
        reals: The number of real symbols in the frame. None means two for each element.
    """

    cells: ComplexArray
    gains: ComplexArray
    noise_power: float
    header: Header | None
    reals: int | None = None

    def equalised(self) -> FloatArray:
        """Return `lmmse()` and `reliability()` as the two rows of one array, of shape (2, reals)."""
        return _equalize(self.cells, self.gains, self.noise_power)[:, : self.reals]

    def reliability(self) -> FloatArray:
        """Return SNR / (1 + SNR) for each real symbol, which ranges from 0 (erased) to 1 (noiseless)."""
        reliabilities: FloatArray = self.equalised()[1]
        return reliabilities

    def lmmse(self) -> FloatArray:
        """Return the LMMSE estimate of each real symbol. Divided by `reliability()`, it is the zero-forcing one."""
        estimates: FloatArray = self.equalised()[0]
        return estimates


class ReceivedBurst(NamedTuple):
    """A demodulated burst, with measurements of its channel.

    Attributes:
        start_sample: The index in the stream at which the preamble starts.
        layout: The parameters from the SIGNAL field.
        frames: The frames. A probe has none.
        snr_db: The SNR of the reference elements, in which distortion counts as noise.
        noise_only_snr_db: The SNR with the noise measured just before the burst. It is meaningful only if nothing was
            transmitted then.
        damaged: Whether disturbances or deep fades cost a significant part of the SNR.
        doppler_spread: The RMS Doppler spread, in cycles per OFDM symbol.
        delay_spread_samples: The RMS delay spread.
        clipped_fraction: The fraction of the burst's samples that the receiver's ADC clipped.
        samples: The burst's samples after the front end, conjugated if the spectrum was inverted.
        channel_estimate: The default estimator's result, even if another estimator was used for the frames.
    """

    start_sample: int
    layout: BurstLayout
    frames: tuple[ReceivedFrame, ...]
    snr_db: float
    noise_only_snr_db: float
    damaged: bool
    doppler_spread: float
    delay_spread_samples: float
    clipped_fraction: float
    samples: ComplexArray
    channel_estimate: ChannelEstimate


@njit_fastmath
def _combine_repetitions(grid: ComplexArray, gains: ComplexArray, indices: IntArray, scale: float) -> FloatArray:
    """Apply maximum-ratio combining to the repetitions of a field, and return its soft real symbols times `scale`.

    Args:
        grid: The received grid.
        gains: The gains of the whole grid, or one row that applies to all OFDM symbols.
        indices: The field's flat grid indices, of shape (repetition_count, element_count).
        scale: A factor for the result.
    """
    sums = np.zeros(indices.shape[1], np.complex64)
    elements = grid.ravel()
    element_gains = gains.ravel()
    for repetition_indices in indices:
        for position in range(len(repetition_indices)):
            index = repetition_indices[position]
            sums[position] += elements[index] * np.conj(element_gains[index % len(element_gains)]) * np.float32(scale)
    return sums.view(np.float32)


@njit_fastmath
def _gather_elements(grid: ComplexArray, indices: IntArray) -> ComplexArray:
    """Return `grid.ravel()[indices]` for two-dimensional `indices`, without NumPy's bounds checks."""
    gathered = np.empty(indices.shape, np.complex64)
    elements = grid.ravel()
    for row in range(len(indices)):
        for column in range(indices.shape[1]):
            gathered[row, column] = elements[indices[row, column]]
    return gathered


@lru_cache(maxsize=64)
def parse_signal_field(mode: Mode, words: tuple[int, ...]) -> BurstLayout | None:
    """Return the layout, in either air format, that the SIGNAL `words` describe, or None if they are invalid."""
    layout_class = BurstLayout if words[0] & FORMAT_2_FLAG else Format1Layout
    return layout_class.from_signal_words(mode, words)


def count_samples_through_signal(mode: Mode, word_count: int) -> int:
    """Return the number of samples from the start of a burst to the end of its first `word_count` SIGNAL words."""
    return mode.preamble_samples + SYMBOL_SAMPLES * count_ofdm_symbols(count_signal_elements(mode, word_count))


def _decode_header_field(
    layout: BurstLayout, grid: ComplexArray, gains: ComplexArray, noise_power: float
) -> DecodedHeaders | None:
    """Compute the LLRs of the header field with one channel estimate, and decode them."""
    llrs = _combine_repetitions(grid, gains, layout.header_indices[None], _QPSK_LLR_SCALE / noise_power)
    return layout.decode_headers(llrs)


def _count_valid_headers(decoded: DecodedHeaders | None) -> int:
    return 0 if decoded is None else len(decoded.headers) - decoded.headers.count(None)


def _extract_frames(
    layout: BurstLayout, estimate: ChannelEstimate, estimator: Estimator, headers: Sequence[Header | None]
) -> tuple[ReceivedFrame, ...]:
    """Deinterleave and despread each frame's resource elements, with their gains according to `estimator`."""
    if layout.frame_length == 0:
        return ()
    gains = estimate.gains
    if estimator is not estimate_lmmse:
        gains = np.asarray(estimator(estimate.received_grid, estimate.reference_grid, estimate.noise_power))
    if gains.shape != estimate.gains.shape:
        raise ValueError(f"the channel estimator returned shape {gains.shape}, but must return {estimate.gains.shape}")
    gains = np.ascontiguousarray(estimate.apply_disturbances(gains), np.complex64)

    payload_indices = layout.payload_indices
    frame_elements = _gather_elements(estimate.received_grid, payload_indices)
    frame_gains = _gather_elements(gains, payload_indices)
    if layout.is_spread:
        despread_in_place(frame_elements, frame_gains, estimate.noise_power)
    return tuple(
        ReceivedFrame(
            cells=frame_elements[frame_index],
            gains=frame_gains[frame_index],
            noise_power=estimate.noise_power,
            header=header,
            reals=layout.frame_length,
        )
        for frame_index, header in enumerate(headers)
    )


def _convert_snr_to_db(snr: float) -> float:
    return 10 * log10(min(max(snr, _MIN_SNR), _MAX_SNR))


class Demodulator:
    """Demodulates one burst, in steps that each need more of its samples.

    The preamble gives a first channel estimate, for decoding the SIGNAL field. That field and the pilots give the
    estimate for the header. A header that passes its CRC then serves as additional pilots for the payloads.

    The methods take `samples` that start `LEADING_SAMPLES` before the burst, and extend `TRAILING_SAMPLES` beyond the
    part that is to be demodulated.

    Attributes:
        signal_words: The SIGNAL words that have been decoded so far.
        is_signal_reliable: Whether all of them were decoded with a clear margin.
    """

    def __init__(self, mode: Mode, sync: SyncResult) -> None:
        self.signal_words: tuple[int, ...] = ()
        self.is_signal_reliable = True
        self._mode = mode
        self._sync = sync
        self._burst_estimator = BurstEstimator(mode, sync)

    def decode_signal_words(self, samples: ComplexArray, word_count: int, expected_words: tuple[int, ...]) -> bool:
        """Extend `signal_words` to `word_count` words.

        Args:
            samples: The samples up to the end of those words.
            word_count: The total number of words, including those that are already decoded.
            expected_words: A guess of the whole field, such as the previous burst's. A right guess saves time.

        Returns:
            Whether the new words are distinguishable from noise.
        """
        burst_samples = self._undo_mirroring(samples)[LEADING_SAMPLES:]
        symbol_count = count_ofdm_symbols(count_signal_elements(self._mode, word_count))
        grid = self._burst_estimator.demodulate(burst_samples, symbol_count)
        correlation, words = self._decode_new_words(grid, self._sync.gains, word_count, expected_words)
        if correlation < _RELIABLE_SIGNAL_CORRELATION and symbol_count > _MAX_STATIC_SIGNAL_SYMBOLS:
            # The channel may have changed since the preamble, so estimate it from the pilots and try again.
            reference = make_signal_grid(self._mode, self.signal_words, symbol_count)
            estimate = self._burst_estimator.estimate_channel(burst_samples, reference)
            second_attempt = self._decode_new_words(estimate.received_grid, estimate.gains, word_count, expected_words)
            correlation, words = max((correlation, words), second_attempt)
        self.signal_words += words
        self.is_signal_reliable = self.is_signal_reliable and correlation >= _RELIABLE_SIGNAL_CORRELATION
        return correlation > _MIN_SIGNAL_CORRELATION

    def demodulate_burst(
        self, samples: ComplexArray, layout: BurstLayout, estimator: Estimator, clipped_fraction: float
    ) -> ReceivedBurst:
        """Decode the headers, estimate the channel, and extract the frames.

        Args:
            samples: The samples up to the end of the burst.
            layout: The layout that `signal_words` describe.
            estimator: The channel estimator for the payloads.
            clipped_fraction: The value for the result's field of that name.

        Raises:
            ValueError: If `estimator` returns an array of the wrong shape.
        """
        samples = self._undo_mirroring(samples)
        burst_samples = samples[LEADING_SAMPLES:]
        is_short = layout.sample_count < _SHORT_BURST_SAMPLES
        grid = self._burst_estimator.demodulate(burst_samples, layout.symbol_count) if is_short else None
        decoded = self._decode_headers(burst_samples, layout, grid) if layout.header_byte_count else None
        reference = layout.get_reference_grid(decoded.real_symbols if decoded else None)
        estimate = self._burst_estimator.estimate_channel(burst_samples, reference, _REFINEMENT_COUNT, received=grid)
        start = LEADING_SAMPLES
        if layout.version == 1 and estimate.disturbances is None:
            start, estimate = fit_format_1(
                samples, start, self._mode.chirp_samples, self._sync, estimate.reference_grid
            )
        headers = decoded.headers if decoded else [None] * layout.frame_count

        distortion_db = POWER_LEVELS[layout.power_level].distortion_db
        quality = estimate_channel_quality(estimate.gains, estimate.noise_power, estimate.disturbances, distortion_db)
        noise_floor = estimate_noise_floor(samples[:_NOISE_FLOOR_SAMPLES], estimate.offsets.cfo)
        noise_floor = max(noise_floor, quality.mean_channel_power / _MAX_SNR)
        return ReceivedBurst(
            start_sample=self._sync.start_sample + start - LEADING_SAMPLES,
            layout=layout,
            frames=_extract_frames(layout, estimate, estimator, headers),
            snr_db=_convert_snr_to_db(quality.snr),
            noise_only_snr_db=_convert_snr_to_db(quality.mean_channel_power / noise_floor),
            damaged=quality.is_damaged,
            doppler_spread=quality.doppler_spread,
            delay_spread_samples=quality.delay_spread_samples,
            clipped_fraction=clipped_fraction,
            samples=samples[start : start + layout.sample_count].copy(),
            channel_estimate=estimate,
        )

    def _undo_mirroring(self, samples: ComplexArray) -> ComplexArray:
        return samples.conj() if self._sync.is_mirrored else samples

    def _decode_new_words(
        self, grid: ComplexArray, gains: ComplexArray, word_count: int, expected_words: tuple[int, ...]
    ) -> tuple[float, tuple[int, ...]]:
        """Decode the words after `signal_words`. Return their lowest correlation, and the words."""
        signal_indices = get_signal_indices(self._mode, word_count)
        words = []
        correlations = []
        for word_index in range(len(self.signal_words), word_count):
            soft_bits = _combine_repetitions(grid, gains, signal_indices[word_index], 1 / self._sync.noise_power)
            expected_word = expected_words[word_index] if word_index < len(expected_words) else 0
            word, correlation = decode_signal_word(soft_bits, expected_word)
            words.append(word)
            correlations.append(correlation)
        return min(correlations), tuple(words)

    def _decode_headers(
        self, burst_samples: ComplexArray, layout: BurstLayout, grid: ComplexArray | None
    ) -> DecodedHeaders | None:
        """Try increasingly expensive channel estimates until all headers are valid, and return the best attempt.

        If the burst's `grid` is given, the first attempt uses it with the preamble's channel estimate.
        """
        best = None
        if grid is not None:
            best = _decode_header_field(layout, grid, self._sync.gains, self._sync.noise_power)
        for refinement_count in (0, _REFINEMENT_COUNT):
            if best is not None and all(best.headers):
                break
            reference = layout.get_reference_grid()[: layout.header_symbol_count]
            estimate = self._burst_estimator.estimate_channel(burst_samples, reference, refinement_count)
            if refinement_count > 0 and estimate.disturbances is None:
                break  # This estimate equals the previous one.
            gains = estimate.apply_disturbances(estimate.gains)
            decoded = _decode_header_field(layout, estimate.received_grid, gains, estimate.noise_power)
            if best is None or _count_valid_headers(decoded) >= _count_valid_headers(best):
                best = decoded
        return best
