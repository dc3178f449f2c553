"""The receiver, which finds and demodulates the bursts in a continuous stream of samples."""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from gensec.phy.burst_layout import BurstLayout, count_signal_words
from gensec.phy.demodulator import (
    LEADING_SAMPLES,
    Demodulator,
    ReceivedBurst,
    count_samples_through_signal,
    parse_signal_field,
)
from gensec.phy.estimation.estimators import Estimator, estimate_lmmse
from gensec.phy.modes import MODES, Mode
from gensec.phy.sync.front_end import BLOCK_SAMPLES, FRONT_END_DELAY_SAMPLES, FrontEnd
from gensec.phy.sync.ofdm_demodulation import TRAILING_SAMPLES
from gensec.phy.sync.preamble_detection import MIN_LONG_PREAMBLE_SAMPLES, OVERLAP_SAMPLES, Candidate, detect_preambles
from gensec.phy.sync.preamble_sync import MAX_CFO, SyncResult, compute_search_margin, synchronize_preamble
from gensec_models.base.arrays import ComplexArray

LATENCY_SAMPLES = BLOCK_SAMPLES + 2 * FRONT_END_DELAY_SAMPLES
"""A burst is returned at most this many samples after its end."""

_HISTORY_SAMPLES = OVERLAP_SAMPLES + compute_search_margin(MODES[-1]) + LEADING_SAMPLES
"""The number of samples before a pending search or reception that it may still need."""
_BUFFER_SAMPLES = 2**19
"""More than the longest burst, its history and two blocks together."""
_DUPLICATE_DISTANCE_SAMPLES = 24
"""Two preambles of one mode that start at most this far apart are the same preamble."""
_MIN_COUNTED_MODE_INDEX = 2
"""The statistics do not count the preambles of shorter modes, since a click can imitate them."""


class _Search(NamedTuple):
    """A pending run of `detect_preambles` on one block."""

    block_start: int
    long_modes: bool


class _Reception(NamedTuple):
    """The work in progress on one candidate. The coroutine yields whenever it has to wait for more samples."""

    start_sample: int
    coroutine: Generator[None, None, ReceivedBurst | None]


class Receiver:
    """Finds and demodulates bursts of all modes and both air formats, without prior knowledge of the transmitter.

    The stream is processed in blocks at fixed positions, so the result does not depend on how the stream is divided
    among calls of `push`. To save time, the inside of a burst is searched for preambles only if the burst turns out to
    be damaged, and so might hide another.

    Args:
        estimator: The channel estimator for the payloads.

    Attributes:
        statistics: What the receiver has observed in the stream so far.
    """

    def __init__(self, estimator: Estimator = estimate_lmmse) -> None:
        self._estimator = estimator
        self._front_end = FrontEnd()
        self.statistics = self._front_end.statistics
        self._input_fill_count = 0

        # The front end's output. The buffer holds the stream's samples from _buffer_start up to _buffer_end.
        self._buffer = np.zeros(_BUFFER_SAMPLES, np.complex64)
        self._is_clipped = np.zeros(_BUFFER_SAMPLES, bool)
        self._buffer_end = -FRONT_END_DELAY_SAMPLES
        self._buffer_start = self._buffer_end - _HISTORY_SAMPLES

        self._pending_searches: list[_Search] = []
        self._pending_receptions: list[_Reception] = []
        self._last_start_by_mode = [self._buffer_start] * len(MODES)
        self._last_signal_words: tuple[int, ...] = ()

        # The samples of the burst, if any, whose SIGNAL field was reliable and whose end has not arrived yet.
        self._active_span = range(0)
        # The samples of the latest burst that arrived undamaged and with all of its headers.
        self._intact_span = range(0)
        # From here to the end of that burst, no gap between intact bursts is long enough for a burst of a long mode.
        self._intact_run_start = 0

    def push(self, samples: ComplexArray) -> list[ReceivedBurst]:
        """Append complex baseband `samples` to the stream, and return the bursts that they complete."""
        bursts = []
        while len(samples) > 0:
            count = min(len(samples), BLOCK_SAMPLES - self._input_fill_count)
            self._front_end.input_block[self._input_fill_count : self._input_fill_count + count] = samples[:count]
            self._input_fill_count += count
            samples = samples[count:]
            if self._input_fill_count == BLOCK_SAMPLES:
                self._input_fill_count = 0
                bursts += self._process_block()
        return bursts

    def flush(self) -> list[ReceivedBurst]:
        """End the stream, and return the remaining bursts. The missing part of a truncated burst counts as silence."""
        # The front end turns NaN into silence, and leaves it out of the DC estimate and the statistics.
        padding = np.full(LATENCY_SAMPLES, np.nan, np.complex64)
        bursts = self.push(padding)
        while self._pending_receptions:
            bursts += self.push(padding)
        return bursts

    def _process_block(self) -> list[ReceivedBurst]:
        """Append the front end's next block to the buffer, resume the receptions, and run the searches that are due."""
        if self._buffer_end + BLOCK_SAMPLES - self._buffer_start > _BUFFER_SAMPLES:
            self._discard_old_samples()
        block = self._get_buffer_slice(self._buffer_end, BLOCK_SAMPLES)
        self._front_end.process_block(self._buffer[block], self._is_clipped[block])
        self._pending_searches.append(_Search(block_start=self._buffer_end, long_modes=False))
        self._pending_searches.append(_Search(block_start=self._buffer_end, long_modes=True))
        self._buffer_end += BLOCK_SAMPLES

        receptions = self._pending_receptions
        self._pending_receptions = []
        bursts = self._resume_receptions(receptions)
        while self._pending_searches and not self._can_defer(self._pending_searches[0]):
            bursts += self._resume_receptions(self._run_search(self._pending_searches.pop(0)))
        return sorted(bursts, key=lambda burst: burst.start_sample)

    def _get_buffer_slice(self, start_sample: int, sample_count: int) -> slice:
        """Convert a range of the stream to a slice of the buffer."""
        offset = start_sample - self._buffer_start
        return slice(offset, offset + sample_count)

    def _discard_old_samples(self) -> None:
        """Move the samples that pending work still needs to the start of the buffer."""
        pending_starts = [search.block_start for search in self._pending_searches]
        pending_starts += [reception.start_sample for reception in self._pending_receptions]
        new_start = min([self._buffer_end, *pending_starts]) - _HISTORY_SAMPLES
        retained_count = self._buffer_end - new_start
        retained = self._get_buffer_slice(new_start, retained_count)
        self._buffer[:retained_count] = self._buffer[retained]
        self._is_clipped[:retained_count] = self._is_clipped[retained]
        self._buffer_start = new_start

    def _run_search(self, search: _Search) -> list[_Reception]:
        """Search one block for preambles, and create a reception for each candidate."""
        window = self._get_buffer_slice(search.block_start - OVERLAP_SAMPLES, OVERLAP_SAMPLES + BLOCK_SAMPLES)
        candidates = detect_preambles(self._buffer[window], search.block_start, search.long_modes)
        return [
            _Reception(start_sample=candidate.start_sample, coroutine=self._receive_burst(candidate))
            for candidate in candidates
        ]

    def _resume_receptions(self, receptions: list[_Reception]) -> list[ReceivedBurst]:
        """Run each reception as far as it can go. Queue those that must wait, and return the completed bursts."""
        bursts = []
        for reception in receptions:
            try:
                next(reception.coroutine)
            except StopIteration as completion:
                if completion.value is not None:
                    bursts.append(completion.value)
            else:
                self._pending_receptions.append(reception)
        return bursts

    def _continues_intact_run(self, start_sample: int) -> bool:
        """Return whether a burst at `start_sample` leaves no room for a long mode after the latest intact burst."""
        if not self._intact_span:
            return False
        return self._intact_span.start < start_sample <= self._intact_span.stop + MIN_LONG_PREAMBLE_SAMPLES

    def _can_defer(self, search: _Search) -> bool:
        """Return whether `search` should wait, since it may be unnecessary if the active burst arrives intact."""
        if not self._active_span:
            return False
        if not search.long_modes:
            return True
        return self._intact_run_start <= search.block_start and self._continues_intact_run(self._active_span.start)

    def _record_intact_burst(self, span: range) -> None:
        """Remember an intact burst, and cancel the searches of blocks that cannot contain another preamble."""
        if not self._continues_intact_run(span.start):
            self._intact_run_start = span.start
        self._intact_span = span
        remaining_searches = []
        for search in self._pending_searches:
            occupied_start = self._intact_run_start if search.long_modes else span.start
            if search.block_start < occupied_start or search.block_start + BLOCK_SAMPLES > span.stop:
                remaining_searches.append(search)
        self._pending_searches = remaining_searches

    def _wait_for_samples(self, start_sample: int, sample_count: int) -> Generator[None, None, ComplexArray]:
        """Yield until the given range of the stream has arrived, and then return a view of it."""
        while self._buffer_end < start_sample + sample_count:
            yield
        return self._buffer[self._get_buffer_slice(start_sample, sample_count)]

    def _wait_for_burst_samples(self, sync: SyncResult, sample_count: int) -> Generator[None, None, ComplexArray]:
        """Wait for the first `sample_count` samples of a burst, with the margins that a `Demodulator` needs."""
        total_count = LEADING_SAMPLES + sample_count + TRAILING_SAMPLES
        return self._wait_for_samples(sync.start_sample - LEADING_SAMPLES, total_count)

    def _receive_burst(self, candidate: Candidate) -> Generator[None, None, ReceivedBurst | None]:
        """Take a candidate through all stages. Return None as soon as one of them rejects it."""
        sync = yield from self._synchronize(candidate)
        if sync is None:
            return None
        demodulator = Demodulator(candidate.mode, sync)
        layout = yield from self._receive_signal_field(demodulator, candidate.mode, sync)
        if layout is None:
            return None
        if abs(sync.cfo) > MAX_CFO:
            self.statistics.excessive_cfo_cycles_per_sample = -sync.cfo if sync.is_mirrored else sync.cfo
            return None
        self._last_signal_words = demodulator.signal_words

        span = range(sync.start_sample, sync.start_sample + layout.sample_count)
        is_active_burst = demodulator.is_signal_reliable and not self._active_span
        if is_active_burst:
            self._active_span = span
        samples = yield from self._wait_for_burst_samples(sync, layout.sample_count)
        clipped_count = np.count_nonzero(self._is_clipped[self._get_buffer_slice(span.start, layout.sample_count)])
        burst = demodulator.demodulate_burst(samples, layout, self._estimator, clipped_count / layout.sample_count)
        if sync.is_mirrored:
            self.statistics.mirrored_burst_count += 1
        if is_active_burst:
            self._active_span = range(0)
            has_all_headers = not layout.header_byte_count or all(frame.header for frame in burst.frames)
            if has_all_headers and not burst.damaged:
                self._record_intact_burst(span)
        return burst

    def _synchronize(self, candidate: Candidate) -> Generator[None, None, SyncResult | None]:
        """Confirm a candidate's preamble. Return None for a false alarm, a duplicate, or one inside an intact burst."""
        mode = candidate.mode
        # A CFO moves a candidate by less than a quarter of its chirp, so this sample is inside the candidate's burst.
        inner_sample = candidate.start_sample + mode.chirp_samples // 4
        while inner_sample in self._active_span:
            yield
        if inner_sample in self._intact_span:
            return None

        margin = compute_search_margin(mode)
        first_sample = candidate.start_sample - margin
        samples = yield from self._wait_for_samples(first_sample, mode.chirp_samples + 2 * margin)
        sync = synchronize_preamble(samples, first_sample, mode)
        if sync is None:
            return None

        # A chirp at the boundary between two blocks is a candidate in both.
        previous_start = self._last_start_by_mode[mode.index]
        self._last_start_by_mode[mode.index] = sync.start_sample
        if abs(sync.start_sample - previous_start) <= _DUPLICATE_DISTANCE_SAMPLES:
            return None
        if mode.index >= _MIN_COUNTED_MODE_INDEX:
            self.statistics.preamble_count += 1
        return sync

    def _receive_signal_field(
        self, demodulator: Demodulator, mode: Mode, sync: SyncResult
    ) -> Generator[None, None, BurstLayout | None]:
        """Decode the first SIGNAL word and any that it announces. Return their layout, or None if they are invalid."""
        word_count = 1
        while len(demodulator.signal_words) < word_count:
            samples = yield from self._wait_for_burst_samples(sync, count_samples_through_signal(mode, word_count))
            if not demodulator.decode_signal_words(samples, word_count, self._last_signal_words):
                return None
            word_count = count_signal_words(demodulator.signal_words[0])
        return parse_signal_field(mode, demodulator.signal_words)
