"""The Burst Receiver block."""

import pmt

from gensec.blocks.base import Block, halt_flowgraph_on_error
from gensec.blocks.pmt_serialization import make_pdu
from gensec.estimation import open_estimator
from gensec.link.deframer import Deframer
from gensec.link.flow_control import DropOldestQueue
from gensec.link.messages import Credit
from gensec.link.rx_diagnostics import CsiRecorder
from gensec.link.warm_up import warm_up_modem
from gensec.phy.config import PhyConfig
from gensec.phy.demodulator import ReceivedBurst
from gensec.phy.resource_grid import pack_complex_symbols
from gensec_models.base.arrays import ComplexArray

_FEEDBACK_INTERVAL_S = 0.05
"""The stream time after which feedback is repeated if no burst has arrived."""
_OVERLOAD_FRAME_COUNT = 8
"""With this many frames waiting for the decoder, the receiver is not keeping up."""
_OVERLOAD_SAMPLE_COUNT = 250_000
"""With this many samples in its input buffer, the receiver is not keeping up."""
_MIN_SPECTRUM_SAMPLES = 512
"""A shorter input is not saved for the dashboard's spectrum."""
_MAX_SPECTRUM_SAMPLES = 2048
"""The number of samples at the end of an input that are saved for the dashboard's spectrum."""


class BurstReceiver(Block):
    """Detects and demodulates the OFDM bursts in a continuous stream.

    Inputs:
        stream: Baseband samples at the modem's sample rate.
        progress: The sink's `Credit` messages, which pace the decoder if `backlog_frames` is positive.

    Outputs:
        symbols: `ReceivedSymbols` with each payload's LMMSE estimates, a `DroppedFrame` for each dropped frame, and a
            `SlotEnd` for each slot tag.
        snr: `Feedback`, after every burst and slot tag, and otherwise every 50 ms of the stream.
        burst: Each burst's samples as a complex PDU, for plots and a recording's annotations.
        cells: Each payload's equalized symbols as a complex PDU, for constellation plots.

    Args:
        phy_config: The PHY format and bandwidth.
        estimator: One of `gensec.estimation.ESTIMATOR_NAMES`, or the path of a weights file.
        max_rate: The maximum number of real symbols per frame that the feedback allows. None is no limit.
        backlog_frames: The maximum number of frames that wait for the decoder, beyond which the oldest is dropped.
            With 0, every frame is passed on at once.
        keep_channel: Whether to record the channel estimates, which the Cloud Sink then saves.
    """

    def __init__(
        self,
        phy_config: PhyConfig,
        estimator: str = "lmmse",
        max_rate: int | None = 1024,
        backlog_frames: int = 0,
        keep_channel: bool = False,
    ) -> None:
        super().__init__(inputs={"progress": Credit}, outputs=["symbols", "snr", "burst", "cells"], stream_in=True)
        warm_up_modem()
        self.phy_config = phy_config
        self.csi_recorder = CsiRecorder(phy_config.sample_rate_hz) if keep_channel else None
        self.deframer = Deframer(phy_config, estimator=open_estimator(estimator), max_rate=max_rate)
        self._backlog = DropOldestQueue(backlog_frames)
        self.window = self._backlog.window
        self.is_processing = False
        self.latest_burst: ReceivedBurst | None = None
        self.latest_samples: ComplexArray | None = None
        self._buffered_sample_count = 0
        self._last_feedback_sample = 0

    def is_keeping_up(self) -> bool:
        """Return whether few samples wait for this block, and few frames for the decoder."""
        has_few_frames = len(self._backlog.frames) < _OVERLOAD_FRAME_COUNT
        return has_few_frames and self._buffered_sample_count < _OVERLOAD_SAMPLE_COUNT

    def is_busy(self) -> bool:
        """Return whether frames are waiting for the decoder, or are being decoded."""
        return bool(self._backlog.frames) or not self._backlog.window.is_idle

    def on_progress(self, credit: Credit) -> None:
        """Accept a credit, and pass on the frames that it allows."""
        self._backlog.window.add_credit(credit)
        self._publish_frames()

    @halt_flowgraph_on_error
    def general_work(self, inputs: list[ComplexArray], _: list[ComplexArray]) -> int:
        """Demodulate the input up to the next slot tag, and publish the results."""
        samples, slot_fields = self.read_until_slot_end(inputs[0])
        self.is_processing = True
        self._buffered_sample_count = len(inputs[0])
        # A radio's stream never ends, so its samples are discarded once the flowgraph is closing.
        accepted_samples = samples[:0] if self.is_closing and self._backlog.max_length else samples
        is_idle = bool(slot_fields and slot_fields["idle"])
        self._backlog.frames += self.deframer.push(accepted_samples, is_idle=is_idle)
        self._publish_frames()
        bursts = self.deframer.latest_bursts
        if bursts:
            self._publish_plot_data()
            self.latest_burst = bursts[-1]
        if self.csi_recorder:
            for burst in bursts:
                self.csi_recorder.add_burst(burst)
        if slot_fields:
            self.publish("symbols", self.deframer.end_slot(slot_fields.get("pacer")))
        if slot_fields or bursts or self._is_feedback_due():
            self._last_feedback_sample = self.deframer.sample_count
            if len(samples) >= _MIN_SPECTRUM_SAMPLES:
                self.latest_samples = samples[-_MAX_SPECTRUM_SAMPLES:].copy()
            self.publish("snr", self.deframer.get_feedback())
        self.consume(0, len(samples))
        self.is_processing = False
        return 0

    def _is_feedback_due(self) -> bool:
        """Return whether `_FEEDBACK_INTERVAL_S` of the stream has passed since the last feedback."""
        elapsed_samples = self.deframer.sample_count - self._last_feedback_sample
        return elapsed_samples >= _FEEDBACK_INTERVAL_S * self.phy_config.sample_rate_hz

    def _publish_frames(self) -> None:
        """Publish the frames that the decoder has credit for, and report those that are dropped."""
        if self.drop_pending_frames:
            self._backlog.max_length = min(self._backlog.max_length, 1)
        while True:
            frame = self._backlog.pop_frame()
            if frame is None:
                return
            self.publish("symbols", frame)

    def _publish_plot_data(self) -> None:
        """Publish the latest bursts on the ports `burst` and `cells`, if these are connected."""
        bursts = self.deframer.latest_bursts
        if self.list_subscribers("burst"):
            for burst in bursts:
                fields = {"start_sample": burst.start_sample, "label": burst.layout.label}
                self.message_port_pub(pmt.intern("burst"), make_pdu(fields, burst.samples))
        if self.list_subscribers("cells"):
            for burst in bursts:
                for frame in burst.frames:
                    symbols = pack_complex_symbols(frame._replace(reals=None).lmmse())
                    self.message_port_pub(pmt.intern("cells"), make_pdu({}, symbols))
