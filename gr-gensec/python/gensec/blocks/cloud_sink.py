"""The Cloud Sink block."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gensec.blocks.base import Block, halt_flowgraph_on_error
from gensec.blocks.radio_monitor import collect_radio_metadata
from gensec.blocks.roles import Demodulator, Modem
from gensec.blocks.supervisor import find_connected_blocks, finish_external_sources
from gensec.link.messages import DecodedObject, Event
from gensec.link.rx_diagnostics import diagnose_no_frames
from gensec.reporting.html_report import report_flowgraph_run
from gensec.runs.output_paths import create_run_directory
from gensec.runs.run_log import RunLog
from gensec_models.base.modality import Modality
from gensec_models.clouds.modality import with_emd
from gensec_models.clouds.scan_modality import Scans
from gensec_models.codecs.interface import CodecBase, get_modality


class CloudSink(Block):
    """Saves received objects, joins tiles, computes metrics, and writes report.json when the flowgraph stops.

    Inputs:
        frames: Both the modulator's `sent` and the decoder's output. They share a port so that they stay in order.

    Outputs:
        progress: A `Credit` for each completed frame. If the port is unconnected, the source gets it directly.

    Args:
        output_directory: The run directory. If it is empty, a new one is created in runs/.
        keep_symbols: Whether to save each frame's symbols.
        has_receiver: False in a flowgraph that only transmits.
        settings: The `settings` section of the report.
        emd: Whether to compute the exact earth mover's distance of point clouds.
        codec: The codec or modality that saves and compares the objects. None is point clouds and scans.
        keep_objects: Whether to save the received objects.
        report: Called with the closed log when the flowgraph stops. The default writes report.html.
        live: If True, objects are neither saved nor compared, which leaves the CPU to a live display.

    Attributes:
        log: The run's log.
        has_stopped: Whether GNU Radio has stopped this block.
        get_final_settings: Returns the report settings that are known only when the flowgraph stops.
    """

    def __init__(
        self,
        output_directory: str | Path = "",
        keep_symbols: bool = False,
        has_receiver: bool = True,
        settings: dict[str, Any] | None = None,
        emd: bool = True,
        codec: CodecBase | Modality | None = None,
        keep_objects: bool = True,
        report: Callable[[RunLog], object] | None = report_flowgraph_run,
        live: bool = False,
    ) -> None:
        super().__init__(inputs={"frames": DecodedObject}, outputs=["progress"])
        settings = settings or {"command": "flowgraph"}
        modality = with_emd(get_modality(codec or Scans()), emd)
        run_directory = create_run_directory(output_directory, "flowgraph")
        self.log = RunLog(run_directory, settings, modality, has_receiver, keep_symbols, keep_objects and not live)
        self.log.ledger.computes_metrics = not live
        self.has_stopped = False
        self.get_final_settings: Callable[[], dict[str, Any]] = dict
        self._write_report = report
        self._creation_time = time.monotonic()
        self._receivers: list[Demodulator] = []

    def get_frame_count(self) -> int:
        """Return the number of frames that have been logged."""
        return self.log.counts["frames"]

    def on_frames(self, event: Event) -> None:
        """Log an event, and return a credit for each frame that it completes."""
        for credit in self.log.ledger.add(event):
            self.return_credit(credit)

    @halt_flowgraph_on_error
    def start(self) -> bool:
        """Find the flowgraph's modem blocks, whose sample rate and statistics go into the report."""
        self._receivers = []
        for block in find_connected_blocks(self):
            if isinstance(block, Modem):
                self.log.settings["sample_rate_hz"] = block.phy_config.sample_rate_hz
            if isinstance(block, Demodulator) and self.log.has_receiver:
                self._receivers.append(block)
        return True

    @halt_flowgraph_on_error
    def stop(self) -> bool:
        """Complete the log, and write the reports."""
        self.has_stopped = True
        finish_external_sources(self)
        for receiver in self._receivers:
            self._log_receiver_diagnostics(receiver)
        self.log.settings |= collect_radio_metadata(self._creation_time) | self.get_final_settings()
        self.log.close()
        if self._write_report:
            self._write_report(self.log)
        return True

    def _log_receiver_diagnostics(self, receiver: Demodulator) -> None:
        """Log the likely reason if no frame arrived, the count of mirrored bursts, and any channel estimates."""
        statistics = receiver.deframer.stream_statistics
        if self.log.has_received_nothing:
            burst_count = receiver.deframer.get_feedback().bursts_heard
            self.log.settings["heard"] = diagnose_no_frames(statistics, burst_count, receiver.phy_config.sample_rate_hz)
        if statistics.mirrored_burst_count:
            self.log.settings["mirrored_bursts"] = statistics.mirrored_burst_count
        if receiver.csi_recorder:
            summary = receiver.csi_recorder.save(self.log.directory)
            self.log.notes[summary] = None
