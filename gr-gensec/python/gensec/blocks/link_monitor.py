"""Collects a running link's state for the dashboard or the terminal, without blocking the link."""

import threading
import time
from collections.abc import Callable

from gensec.blocks import supervisor
from gensec.blocks.base import Block, halt_flowgraph_on_error
from gensec.blocks.roles import Decoder, Demodulator, Encoder, Modulator, ReportWriter, SupervisedBlock
from gensec.gui.spectrum_traces import BURST_TRACE, INPUT_TRACE
from gensec.link.messages import DecodedObject, Event, Feedback
from gensec.phy.demodulator import ReceivedBurst
from gensec.reporting.dashboard_model import DashboardModel
from gensec.runs.ledger import Ledger
from gensec.runs.references import ReferenceLookup
from gensec_models.clouds.scan_modality import Scans

_POLL_INTERVAL_S = 0.05
"""How often the modem blocks' SNR and samples are read."""
_MAX_SPECTRUM_SAMPLES = 8192
"""The number of a burst's samples from which its spectrum is computed."""
_MAX_FEEDBACK_AGE_S = 1
"""The SNR in feedback is not displayed if the receiver's last burst is at least this old."""


class LinkMonitor(Block):
    """Keeps a `DashboardModel` up to date. It polls the flowgraph's modem blocks, so these need no connection to it.

    Inputs:
        frames: The modulator's `sent`, the decoder's output, or both.

    Outputs:
        progress: A `Credit` for each completed frame, if the port is connected or the flowgraph has no Cloud Sink.

    Args:
        references: Finds the transmitted objects, for the metrics of a flowgraph that only receives.

    Attributes:
        model: The state to display.
        stopped: Set when the flowgraph has stopped.
    """

    def __init__(self, references: ReferenceLookup | None = None) -> None:
        super().__init__(inputs={"frames": DecodedObject}, outputs=["progress"])
        self.model = DashboardModel(references)
        self.stopped = threading.Event()
        self._pacing_ledger: Ledger | None = None
        self._blocks: set[SupervisedBlock] = set()
        self._receiver: Demodulator | None = None
        self._encoder: Encoder | None = None
        self._modulator: Modulator | None = None
        self._last_snr_origin: ReceivedBurst | Feedback | None = None

    @halt_flowgraph_on_error
    def start(self) -> bool:
        """Find the blocks to poll, and start the threads that poll them and compute metrics."""
        blocks = supervisor.find_connected_blocks(self)
        self._blocks = blocks
        self._receiver = next((block for block in blocks if isinstance(block, Demodulator)), None)
        self._encoder = next((block for block in blocks if isinstance(block, Encoder)), None)
        self._modulator = next((block for block in blocks if isinstance(block, Modulator)), None)
        self.model.has_receiver = any(isinstance(block, Decoder) for block in blocks)
        modem = self._receiver or self._modulator
        if modem:
            self.model.sample_rate_hz = modem.phy_config.sample_rate_hz
        has_cloud_sink = any(isinstance(block, ReportWriter) for block in blocks)
        if self.list_subscribers("progress") or not has_cloud_sink:
            is_simulated = any(isinstance(block, Modulator) and block.is_simulated for block in blocks)
            self._pacing_ledger = Ledger(Scans(), lambda _: None, self.model.has_receiver and is_simulated)
            self._pacing_ledger.computes_metrics = False
        for task in (self._poll_modem, self.model.update_next_panel_metrics):
            threading.Thread(target=self._repeat_task, args=[task], daemon=True).start()
        return True

    def on_frames(self, event: Event) -> None:
        """Add an event to the model, and return its credits if this block paces the flowgraph."""
        self.model.add_event(event)
        if self._pacing_ledger:
            for credit in self._pacing_ledger.add(event):
                self.return_credit(credit)

    def stop(self) -> bool:
        """Stop the threads, and put any block's error into the model."""
        self.model.error_message = next((str(block.error) for block in self._blocks if block.error), "")
        if self._pacing_ledger:
            supervisor.finish_external_sources(self)
        self.stopped.set()
        return True

    @halt_flowgraph_on_error
    def _repeat_task(self, task: Callable[[], float]) -> None:
        """Call `task` until the flowgraph stops. It returns the seconds to wait before the next call."""
        while not self.stopped.wait(task()):
            pass

    def _poll_modem(self) -> float:
        """Copy the latest SNR and samples to the model, and return the seconds until the next poll."""
        if self._receiver:
            self._poll_receiver(self._receiver)
        elif self._encoder:
            self._poll_transmitter(self._encoder)
        return _POLL_INTERVAL_S

    def _poll_receiver(self, receiver: Demodulator) -> None:
        burst = receiver.latest_burst
        if burst:
            self.model.spectrum_samples[BURST_TRACE] = burst.samples[-_MAX_SPECTRUM_SAMPLES:]
            self._record_snr(burst)
        if receiver.latest_samples is not None:
            self.model.spectrum_samples[INPUT_TRACE] = receiver.latest_samples

    def _poll_transmitter(self, encoder: Encoder) -> None:
        feedback = encoder.latest_feedback
        if feedback and (feedback.age_s or 0) < _MAX_FEEDBACK_AGE_S:
            self._record_snr(feedback)
        slot = self._modulator.latest_slot if self._modulator else None
        if slot:
            _, layout = slot.bursts[0]
            sample_count = min(layout.sample_count, _MAX_SPECTRUM_SAMPLES)
            self.model.spectrum_samples[BURST_TRACE] = slot.samples[:sample_count]

    def _record_snr(self, origin: ReceivedBurst | Feedback) -> None:
        """Add the SNR of a burst or of feedback to the history, once."""
        if origin is not self._last_snr_origin and origin.snr_db is not None:
            self.model.rx_snr_history.append((time.monotonic(), origin.snr_db))
        self._last_snr_origin = origin
