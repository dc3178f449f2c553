"""Converts a sample stream to received payloads, and maintains the receiver's feedback."""

from gensec.link.channel_smoothing import SnrSmoother, SpreadSmoother
from gensec.link.messages import Feedback, Measurements, ReceivedHeader, ReceivedSymbols, SlotEnd, Tracking
from gensec.link.timestamps import TIMESTAMP_FLAG, split_timestamp
from gensec.phy.config import PhyConfig
from gensec.phy.demodulator import ReceivedBurst
from gensec.phy.estimation.estimators import Estimator, estimate_lmmse
from gensec.phy.header import MAX_PAYLOAD_REAL_SYMBOLS
from gensec.phy.numerology import SYMBOL_SAMPLES
from gensec.phy.power_levels import POWER_LEVELS
from gensec.phy.reassembly import PayloadAssembler, ReceivedPayload
from gensec.phy.receiver import Receiver
from gensec.phy.resource_grid import MAX_SYMBOL_COUNT
from gensec_models.base.arrays import ComplexArray


class Deframer:
    """Detects the bursts in a stream, reassembles their segments into payloads, and maintains the feedback state.

    Args:
        phy_config: The receiver's PHY configuration.
        estimator: The channel estimator.
        max_rate: The largest rate that the feedback offers. By default, any rate.

    Attributes:
        timeout_samples: How long an incomplete payload waits for its next segment: one second plus the longest burst.
        slot_count: The number of slots that have ended.
        sample_count: The number of samples since the last `restart`.
        latest_bursts: The bursts that the last `push` detected.
        stream_statistics: The front end's statistics of the stream.
    """

    def __init__(
        self, phy_config: PhyConfig, *, estimator: Estimator = estimate_lmmse, max_rate: int | None = None
    ) -> None:
        self._phy_config = phy_config
        self._estimator = estimator
        self._max_rate = max_rate or MAX_PAYLOAD_REAL_SYMBOLS
        self._snr_smoother = SnrSmoother()
        self._spread_smoother = SpreadSmoother()
        self._last_sequence: int | None = None
        self._burst_count = 0
        self.timeout_samples = round(phy_config.sample_rate_hz) + MAX_SYMBOL_COUNT * SYMBOL_SAMPLES
        self.slot_count = 0
        self.restart()

    def restart(self) -> None:
        """Start a new sample stream, but keep the feedback state."""
        self._receiver = Receiver(self._estimator)
        self._assembler = PayloadAssembler()
        self._last_burst_end_sample = 0
        self.stream_statistics = self._receiver.statistics
        self.sample_count = 0
        self.latest_bursts: list[ReceivedBurst] = []

    def push(self, samples: ComplexArray, is_idle: bool = False) -> list[ReceivedSymbols]:
        """Process the next samples of the stream, and return the payloads that they complete.

        Args:
            samples: Baseband samples.
            is_idle: True if no burst follows these samples, so that incomplete payloads are returned at once.
        """
        self.latest_bursts = self._receiver.push(samples)
        self.sample_count += len(samples)
        payloads = []
        for burst in self.latest_bursts:
            self._update_feedback(burst)
            payloads += self._assembler.push(burst)
        if is_idle:
            payloads += self._assembler.flush()
        else:
            payloads += self._assembler.expire(self.sample_count - self.timeout_samples)
        return [self._build_message(payload) for payload in payloads]

    def end_slot(self, flow_control_id: int | None = None) -> SlotEnd:
        """Count the current slot, and return the message that marks its end."""
        slot_end = SlotEnd(self.slot_count, flow_control_id)
        self.slot_count += 1
        return slot_end

    def get_feedback(self) -> Feedback:
        """Return the receiver's current state, for the transmitter."""
        snr_db, fade_margin_db = self._snr_smoother.get_estimate() or (None, 0)
        doppler_per_symbol, delay_spread_samples = self._spread_smoother.get_estimate()
        age_samples = max(self.sample_count - self._last_burst_end_sample, 0)
        return Feedback(
            snr_db=snr_db,
            fade_margin_db=fade_margin_db,
            doppler_per_symbol=min(doppler_per_symbol, 1),
            delay_spread_samples=delay_spread_samples,
            max_rate=self._max_rate,
            bursts_heard=self._burst_count,
            last_sequence=self._last_sequence,
            age_s=None if snr_db is None else age_samples / self._phy_config.sample_rate_hz,
            slots=self.slot_count,
        )

    def _update_feedback(self, burst: ReceivedBurst) -> None:
        self._snr_smoother.add_measurement(
            *POWER_LEVELS[burst.layout.power_level].compute_reference_snr_db(burst.snr_db)
        )
        self._spread_smoother.add_measurement(burst.snr_db, burst.doppler_spread, burst.delay_spread_samples)
        self._burst_count += 1
        self._last_burst_end_sample = burst.start_sample + burst.layout.sample_count
        for frame in burst.frames:
            if frame.header:
                self._last_sequence = frame.header.sequence

    def _build_message(self, payload: ReceivedPayload) -> ReceivedSymbols:
        first_burst = payload.bursts[0]
        measurements = Measurements(
            symbol_count=len(payload.symbols),
            lost_parts=tuple(payload.lost_parts),
            damaged=any(burst.damaged for burst in payload.bursts),
            snr_db=payload.snr_db,
            noise_only_snr_db=first_burst.noise_only_snr_db,
            clipped_fraction=max(burst.clipped_fraction for burst in payload.bursts),
            mode=first_burst.layout.mode.index,
            start_sample=first_burst.start_sample,
            airtime_samples=payload.airtime_samples,
        )
        return ReceivedSymbols(
            payload.symbols,
            payload.reliability,
            header=_parse_header(payload),
            measurements=measurements,
            tracking=Tracking(slot=self.slot_count),
        )


def _parse_header(payload: ReceivedPayload) -> ReceivedHeader:
    """Convert a payload's PHY header, and separate any capture timestamp from its codec bytes."""
    phy_header = payload.header
    if phy_header is None:
        return ReceivedHeader(status="failed" if payload.header_sent else "off")
    timestamp = None
    codec_bytes = phy_header.codec_bytes
    if phy_header.codec & TIMESTAMP_FLAG:
        timestamp, codec_bytes = split_timestamp(codec_bytes)
    return ReceivedHeader(
        status="verified",
        sequence=phy_header.sequence,
        run=phy_header.run,
        codec_id=phy_header.codec - TIMESTAMP_FLAG if timestamp else phy_header.codec,
        model_id=phy_header.model,
        codec_hash=phy_header.check,
        codec_bytes=codec_bytes,
        captured_s=timestamp.captured_s if timestamp else None,
        skipped_before=timestamp.skipped_before if timestamp else None,
    )
