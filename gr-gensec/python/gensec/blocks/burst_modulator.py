"""The Burst Modulator block."""

import secrets
import threading
import time
from collections import deque
from itertools import islice
from math import inf
from typing import NamedTuple, Self

import numpy as np
import pmt

from gensec.blocks.base import BURST_TAG, SLOT_TAG, Block, halt_flowgraph_on_error
from gensec.blocks.output_queue import OutputQueue
from gensec.blocks.pmt_serialization import make_pdu
from gensec.blocks.slot_tag_watchdog import SlotTagWatchdog
from gensec.link.framer import GUARD_SAMPLES, POST_REPORT_SAMPLES, Framer, Slot
from gensec.link.messages import EncodedObject, FramerInput, Payload, Probe
from gensec.link.warm_up import warm_up_modem
from gensec.phy.config import PhyConfig
from gensec.phy.header import RUN_BITS
from gensec.radio.devices import LENGTH_TAG
from gensec.radio.settings import STREAM_QUEUE_S
from gensec_models.base.arrays import ComplexArray
from gensec_models.base.limits import DEFAULT_BURST_MAX_WAIT_S
from gensec_models.codecs.stages import check_power

_IDLE_CHUNK_SAMPLES = 8192
"""The number of zeros that a continuous stream gets at a time while no burst is due."""
_POWER_TOLERANCE = 0.1
"""How far the mean square of a payload from outside may deviate from 1, since it need be 1 only on average."""
_POWER_SAMPLING_TOLERANCE = 6
"""Divided by the square root of a payload's length, the further deviation that is allowed for sampling error."""


class _OutputTiming(NamedTuple):
    """The arguments of `BurstModulator` that depend on the destination of its stream."""

    gap_samples: int | None
    silence_s: float
    is_radio: bool


_TIMING_BY_OUTPUT = {
    "simulation": _OutputTiming(gap_samples=None, silence_s=0, is_radio=False),
    "recording": _OutputTiming(gap_samples=1024, silence_s=0, is_radio=False),
    "usrp": _OutputTiming(gap_samples=0, silence_s=0, is_radio=True),
    "soapy": _OutputTiming(gap_samples=0, silence_s=STREAM_QUEUE_S, is_radio=True),
}


class _QueuedPayload(NamedTuple):
    """A payload, with the `time.monotonic()` of its arrival."""

    arrival_time: float
    payload: EncodedObject


class BurstModulator(Block):
    """Modulates payloads of real symbols into OFDM bursts.

    Inputs:
        symbols: A `Payload` of real symbols with mean square 1, a `SkippedObject`, or a `Probe` (a PDU without data).

    Outputs:
        stream: The bursts and the silence between them. Each burst has a length tag, which a USRP needs.
        sent: A `SentFrame` for each object, with its position in the stream.

    Args:
        phy_config: The PHY format, bandwidth and power limit.
        header: Whether frames have a header.
        objects_per_burst: The maximum number of payloads in a burst. A payload marked `ends_burst` ends it early.
        gap_samples: The number of zeros between bursts. None is for a simulation, in which each burst is followed by
            enough zeros for the receiver to finish it.
        run: The run ID for the frame headers.
        interval_s: The minimum time between the starts of two groups of payloads.
        silence_s: If positive, the stream never pauses, and it begins and ends with this much silence. All radios but
            the USRP need that.
        max_wait_s: The maximum time that a payload waits for others to fill its burst. None is no limit.
    """

    input_port = "symbols"
    input_type: type = Payload

    def __init__(
        self,
        phy_config: PhyConfig,
        header: bool = True,
        objects_per_burst: int = 1,
        gap_samples: int | None = None,
        run: int | None = None,
        interval_s: float = 0,
        silence_s: float = 0,
        max_wait_s: float | None = None,
    ) -> None:
        super().__init__(inputs={self.input_port: self.input_type, "wake": None}, outputs=["sent"], stream_out=True)
        warm_up_modem()
        self.phy_config = phy_config
        self.is_simulated = gap_samples is None
        self.latest_slot: Slot | None = None
        self._objects_per_burst = objects_per_burst
        self._interval_s = interval_s
        self._max_wait_s = max_wait_s
        self._framer = Framer(phy_config, send_header=header, gap_samples=gap_samples, run_id=run)
        self._watchdog = SlotTagWatchdog(self) if self.is_simulated else None
        self._queued_payloads: deque[_QueuedPayload] = deque()
        self._queued_probes: deque[Probe] = deque()
        self._earliest_send_time = 0.0
        self._wake_time = 0.0
        self._is_refilling = False
        self._silence: ComplexArray = np.zeros(round(silence_s * phy_config.sample_rate_hz), np.complex64)
        self._output_queue = OutputQueue()
        self._output_queue.add_samples(self._silence)

    @classmethod
    def for_output(
        cls,
        output: str,
        phy_config: PhyConfig,
        header: bool = True,
        objects_per_burst: int = 1,
        interval_s: float = 0,
        max_wait_s: float = DEFAULT_BURST_MAX_WAIT_S,
    ) -> Self:
        """Create a modulator whose timing suits `output`: "simulation", "recording", "usrp" or "soapy".

        Outside a simulation the run ID is random, so that a receiver can tell a restarted transmitter's frames from
        earlier ones. `max_wait_s` applies only to radios. The class describes the other arguments.
        """
        timing = _TIMING_BY_OUTPUT[output]
        return cls(
            phy_config,
            header=header,
            objects_per_burst=objects_per_burst,
            gap_samples=timing.gap_samples,
            run=None if output == "simulation" else secrets.randbits(RUN_BITS),
            interval_s=interval_s,
            silence_s=timing.silence_s,
            max_wait_s=max_wait_s if timing.is_radio else None,
        )

    @property
    def is_drained(self) -> bool:
        """Whether all payloads so far have been written to the output stream."""
        return not (self._queued_payloads or self._output_queue.has_pending_tags or self._is_refilling)

    def on_symbols(self, payload: FramerInput) -> None:
        """Queue a payload or a probe.

        Raises:
            InputError: If the payload's mean square is clearly not 1.
        """
        if isinstance(payload, Probe):
            # The encoder waits for the probe's feedback, so a probe is not subject to `interval_s`.
            self._queued_probes.append(payload)
            return
        # A payload with `snr_db_used` comes from a `Sender`, which has already checked its power.
        if isinstance(payload, Payload) and payload.snr_db_used is None:
            tolerance = _POWER_TOLERANCE + _POWER_SAMPLING_TOLERANCE / len(payload.symbols) ** 0.5
            check_power("a payload", payload.symbols, tolerance)
        self._queued_payloads.append(_QueuedPayload(arrival_time=time.monotonic(), payload=payload))

    def on_wake(self, _: object) -> None:
        """Do nothing. The message exists because the scheduler calls `general_work` after any message."""

    @halt_flowgraph_on_error
    def general_work(self, _: list[ComplexArray], outputs: list[ComplexArray]) -> int:
        """Write queued samples, after modulating the next burst if there are none."""
        if not self._output_queue.pending_sample_count:
            self._is_refilling = True
            self._refill_output_queue()
            self._is_refilling = False
        return self._output_queue.write_output(self, outputs[0])

    def _refill_output_queue(self) -> None:
        """Queue the next burst if one is due, and otherwise any silence that the output needs."""
        payload_count, send_time = self._schedule_next_group()
        if self._queued_probes:
            self._modulate_group([self._queued_probes.popleft()])
        elif send_time <= time.monotonic():
            self._modulate_group([self._queued_payloads.popleft().payload for _ in range(payload_count)])
            self._earliest_send_time = time.monotonic() + self._interval_s
        elif self.finished():
            # The closing silence is sent only once.
            self._output_queue.add_samples(self._silence)
            self._silence = self._silence[:0]
        elif self._watchdog:
            padding_samples = self._watchdog.poll_padding(self._framer.slot_count)
            self._output_queue.add_samples(np.zeros(padding_samples, np.complex64))
        elif len(self._silence):
            self._output_queue.add_samples(self._silence[:_IDLE_CHUNK_SAMPLES])
        else:
            self._schedule_wake_up(send_time)

    def _schedule_next_group(self) -> tuple[int, float]:
        """Return how many queued payloads form the next burst, and its `time.monotonic()`: infinite if none is due."""
        payload_count = 0
        for queued in islice(self._queued_payloads, self._objects_per_burst):
            payload_count += 1
            if queued.payload.scheduling.ends_burst or payload_count == self._objects_per_burst:
                return payload_count, self._earliest_send_time
        if payload_count == 0 or self._max_wait_s is None:
            return 0, inf
        deadline = self._queued_payloads[0].arrival_time + self._max_wait_s
        return payload_count, max(self._earliest_send_time, deadline)

    def _schedule_wake_up(self, wake_time: float) -> None:
        """Have `general_work` called at `wake_time`. The scheduler would leave an idle source for up to 250 ms."""
        if wake_time == inf or wake_time == self._wake_time:
            return
        self._wake_time = wake_time
        timer = threading.Timer(wake_time - time.monotonic(), self.post, ["wake", make_pdu({})])
        timer.daemon = True
        timer.start()

    def _modulate_group(self, group: list[FramerInput]) -> None:
        """Modulate one slot, queue its samples and tags, and publish its `SentFrame` messages."""
        queue = self._output_queue
        slot = self._framer.modulate_slot(group, queue.total_sample_count)
        self.latest_slot = slot
        for start_sample, layout in slot.bursts:
            queue.add_tag(start_sample - GUARD_SAMPLES, pmt.intern(LENGTH_TAG), layout.sample_count + 2 * GUARD_SAMPLES)
            queue.add_tag(start_sample, BURST_TAG, {"samples": layout.sample_count, "label": layout.label})
        for sent_frame in slot.sent_frames:
            self.publish("sent", sent_frame)
        queue.add_samples(slot.samples)
        slot_fields = {"next_frame": self._framer.object_count, "idle": True}
        queue.add_tag(queue.total_sample_count - POST_REPORT_SAMPLES - 1, SLOT_TAG, slot_fields)
        if self._watchdog:
            queue.add_samples(np.zeros(self._watchdog.padding_samples, np.complex64))
