"""Simulates the path from a sender to a listener, at symbol level or through the OFDM waveform."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

import numpy as np

from gensec.link.deframer import Deframer
from gensec.link.framer import GUARD_SAMPLES, POST_REPORT_SAMPLES, Framer
from gensec.link.listener import Listener
from gensec.link.messages import (
    Event,
    Feedback,
    FrameHeader,
    FramerInput,
    InputObject,
    Measurements,
    Payload,
    Probe,
    ReceivedHeader,
    ReceivedSymbols,
    SlotEnd,
    Tracking,
)
from gensec.link.sender import Sender, extract_feature
from gensec.phy.burst_layout import SEGMENT_ELEMENTS
from gensec.phy.channel import Channel, ChannelSettings
from gensec.phy.config import FORMAT_2, PhyConfig
from gensec.phy.estimation.estimators import Estimator, estimate_lmmse
from gensec.phy.header import MAX_PAYLOAD_REAL_SYMBOLS
from gensec.phy.power_levels import POWER_LEVELS
from gensec.phy.resource_grid import pack_complex_symbols
from gensec.phy.snr_schedule import SnrSchedule
from gensec.phy.spreading import compute_effective_snr, needs_spreading
from gensec_models.base.arrays import ComplexArray, FloatArray

_DEFAULT_START_SAMPLE = 300
"""The offset of the first burst in a restarted stream."""
_SUBCARRIER_STRIDE = 19
"""Puts adjacent symbols on distant subcarriers, as the modem does."""
_FADING_STREAM = 1
_NOISE_STREAM = 2
"""Combined with the seed, these select independent random streams."""


class Air(Protocol):
    """Simulates the transmission of one slot at a time. A seed gives both implementations the same fading."""

    def redraw(self, snr_db: float, seed: int) -> None:
        """Draw a new, independent channel realization for the next slot."""

    def carry(self, payloads: Sequence[FramerInput]) -> list[Event]:
        """Transmit one slot, and return its `SentFrame` records, any `ReceivedSymbols`, and a `SlotEnd`."""

    def feedback(self) -> Feedback:
        """Return the receiver's feedback after the last slot."""


class SymbolAir:
    """Simulates `y = h x + n` for each symbol, with a receiver that knows `h` and the SNR. Headers always arrive.

    Args:
        settings: The channel model.
        snr_db: The mean SNR.
        seed: Selects the fading and the noise.
        header: Whether frames have a header.
        per_symbol: If True, every complex symbol has independent Rayleigh fading, as in the paper.
        air_format: The PHY configuration, which determines airtime and spreading.
    """

    def __init__(
        self,
        settings: ChannelSettings,
        snr_db: float = 10,
        seed: int = 0,
        header: bool = True,
        per_symbol: bool = False,
        air_format: PhyConfig = FORMAT_2,
    ) -> None:
        self._settings = settings
        self._has_header = header
        self._per_symbol = per_symbol
        self._phy_config = air_format
        self._framer = Framer(air_format, send_header=header)
        self.redraw(snr_db, seed)

    def redraw(self, snr_db: float, seed: int) -> None:
        """Draw a new, independent channel realization for the next slot."""
        self._snr_db = snr_db
        self._seed = seed
        self._noise_rng = np.random.default_rng([seed, _NOISE_STREAM])

    def power_gains(self, cells: int) -> FloatArray:
        """Return `|h|^2` for each of `cells` complex symbols."""
        if self._per_symbol:
            return np.random.default_rng([self._seed, _FADING_STREAM]).exponential(size=cells)
        channel = Channel(self._settings, 0, self._seed, self._phy_config.bandwidth_hz)
        subcarrier_gains = channel.carrier_power_gains()
        subcarrier_indices = _SUBCARRIER_STRIDE * np.arange(cells) % len(subcarrier_gains)
        power_gains: FloatArray = subcarrier_gains[subcarrier_indices]
        return power_gains

    def carry(self, payloads: Sequence[FramerInput]) -> list[Event]:
        """Transmit one slot, and return its `SentFrame` records, their `ReceivedSymbols`, and a `SlotEnd`."""
        sent_frames = self._framer.compute_airtime(payloads)
        received_frames = [
            self._transmit_payload(frame.content, frame.slot)
            for frame in sent_frames
            if isinstance(frame.content, Payload)
        ]
        return [*sent_frames, *received_frames, SlotEnd(self._framer.slot_count - 1)]

    def feedback(self) -> Feedback:
        """Return ideal feedback: the true mean SNR, and one received burst for each slot."""
        slot_count = self._framer.slot_count
        return Feedback(
            snr_db=self._snr_db, max_rate=MAX_PAYLOAD_REAL_SYMBOLS, bursts_heard=slot_count, slots=slot_count
        )

    def _compute_symbol_snr(self, payload: Payload) -> FloatArray:
        """Return the linear SNR of each real symbol, after fading, limiter distortion and spreading."""
        symbol_count = len(payload.symbols)
        complex_symbols = pack_complex_symbols(np.pad(payload.symbols, (0, symbol_count % 2)))
        channel_snr = self.power_gains(len(complex_symbols)) * 10 ** (self._snr_db / 10)
        snr = np.asarray(POWER_LEVELS[payload.level].compute_sinr(channel_snr))
        if self._phy_config.version > 1 and not self._per_symbol and needs_spreading(complex_symbols[None]):
            for start in range(0, len(snr), SEGMENT_ELEMENTS):
                segment = slice(start, start + SEGMENT_ELEMENTS)
                snr[segment] = compute_effective_snr(snr[segment])
        return np.repeat(snr, 2)[:symbol_count]

    def _transmit_payload(self, payload: Payload, slot_index: int) -> ReceivedSymbols:
        snr = self._compute_symbol_snr(payload)
        noise = self._noise_rng.standard_normal(len(payload.symbols))
        return ReceivedSymbols(
            symbols=(snr * payload.symbols + np.sqrt(snr) * noise) / (1 + snr),
            reliability=snr / (1 + snr),
            header=_build_verified_header(payload.header) if self._has_header else ReceivedHeader(),
            measurements=Measurements(snr_db=POWER_LEVELS[payload.level].compute_sinr_db(self._snr_db)),
            tracking=Tracking(slot=slot_index),
        )


def _build_verified_header(header: FrameHeader) -> ReceivedHeader:
    """Return the header as an ideal receiver reads it, without `codec_hash`."""
    return ReceivedHeader(
        status="verified",
        sequence=header.sequence,
        run=header.run,
        codec_id=header.codec_id,
        model_id=header.model_id,
        codec_bytes=header.codec_bytes,
        captured_s=header.captured_s,
        skipped_before=header.skipped_before,
    )


class WaveformAir:
    """Simulates the modulator, the channel and the receiver on one continuous sample stream, as a flowgraph does.

    Args:
        settings: The channel model.
        snr: The mean SNR in dB, or a schedule of SNRs by frame number.
        seed: Selects the fading and the noise.
        header: Whether frames have a header.
        estimator: The receiver's channel estimator.
        run: The run number for the headers, or None to send none.
        air_format: The PHY configuration of both ends.
    """

    def __init__(
        self,
        settings: ChannelSettings,
        snr: str | float = 10,
        seed: int = 0,
        header: bool = True,
        estimator: Estimator = estimate_lmmse,
        run: int | None = None,
        air_format: PhyConfig = FORMAT_2,
    ) -> None:
        self.settings = settings
        self._phy_config = air_format
        self._framer = Framer(air_format, send_header=header, run_id=run)
        self.deframer = Deframer(air_format, estimator=estimator)
        self.redraw(0, seed, GUARD_SAMPLES)
        self._snr_schedule = SnrSchedule.parse(str(snr))

    def create_channel(self, snr_db: float, seed: int) -> Channel:
        """Create the channel for `redraw`. A subclass may add impairments here."""
        return Channel(self.settings, snr_db, seed, self._phy_config.bandwidth_hz)

    def redraw(self, snr_db: float, seed: int, start_sample: int = _DEFAULT_START_SAMPLE) -> None:
        """Draw a new channel realization, and restart the receiver, which keeps only its feedback state.

        Args:
            snr_db: The mean SNR, which replaces any schedule.
            seed: Selects the fading and the noise.
            start_sample: The offset of the first burst in the new stream.
        """
        self.channel = self.create_channel(snr_db, seed)
        self._snr_schedule = SnrSchedule((0,), (snr_db,))
        self.deframer.restart()
        self._pending_samples: ComplexArray = np.zeros(start_sample - GUARD_SAMPLES, np.complex64)
        self._sample_count = len(self._pending_samples)

    def carry(self, payloads: Sequence[FramerInput]) -> list[Event]:
        """Transmit one slot, and return its `SentFrame` records, any `ReceivedSymbols`, and a `SlotEnd`."""
        self.channel.snr_db = self._snr_schedule.get_snr_db(self._framer.object_count)
        self.slot = self._framer.modulate_slot(payloads, self._sample_count)
        self._sample_count += len(self.slot.samples)
        # As in a flowgraph, the last samples of a slot reach the receiver after it has reported on that slot.
        samples = np.concatenate([self._pending_samples, self.slot.samples])
        self._pending_samples = samples[-POST_REPORT_SAMPLES:]
        channel_output = self.channel.push(samples[:-POST_REPORT_SAMPLES])
        received_frames = self.deframer.push(channel_output, is_idle=True)
        return [*self.slot.sent_frames, *received_frames, self.deframer.end_slot()]

    def feedback(self) -> Feedback:
        """Return the receiver's feedback after the last slot."""
        return self.deframer.get_feedback()


def run_link(objects: Iterable[InputObject], sender: Sender, air: Air, listener: Listener) -> Iterator[Event]:
    """Run the whole link as a loop, with closed-loop feedback.

    Args:
        objects: The objects to send, such as those of `in_rounds`.
        sender: Encodes the objects.
        air: Simulates the modem and the channel.
        listener: Decodes the received frames.

    Yields:
        The events that a flowgraph's sink would receive, in the same order.
    """

    def transmit_slot(messages: Sequence[FramerInput]) -> Iterator[Event]:
        yield from map(listener.receive, air.carry(messages))
        sender.control.update_feedback(air.feedback())

    burst_group: list[FramerInput] = []
    for input_object in objects:
        sender.waiting.append(extract_feature(sender.codec, input_object))
        for message in iter(sender.next_payload, None):
            if isinstance(message, Probe):
                yield from transmit_slot([message])
                continue
            burst_group.append(message)
            if message.scheduling.ends_burst or sender.control.objects_per_burst == 1:
                yield from transmit_slot(burst_group)
                burst_group = []
    if burst_group:
        yield from map(listener.receive, air.carry(burst_group))
