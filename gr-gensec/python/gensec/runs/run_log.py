"""Collects the results of a run, and stores them in the run directory."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from gensec.phy.numerology import DEFAULT_SAMPLE_RATE_HZ
from gensec.runs.journal import Journal
from gensec.runs.ledger import Entry, Ledger
from gensec.runs.object_writer import ObjectWriter
from gensec.runs.records import FrameRecord, ScanRecord
from gensec.runs.stream_counters import StreamCounters
from gensec.runs.tile_assembler import TileAssembler, TiledScan
from gensec_models.base.locks import unlock_directory
from gensec_models.base.medium import format_outlier_warning
from gensec_models.base.modality import Modality
from gensec_models.codecs.interface import CodecBase, get_modality

# These limit what stays in memory, and thus what the terminal and the HTML report can show.
_MAX_RETAINED_FRAMES = 1000
_MAX_RETAINED_SCANS = 24
_MAX_NOTES = 24

_GEOREFERENCE_NOTE = "The subdirectory gis contains the received clouds as LAZ, with their coordinate reference system."


class RunLog:
    """Saves each frame that its `ledger` completes, and accumulates the run's summary.

    It never overwrites a file that it did not write. Records go to a journal, so a run can last for days, and can be
    read after it was killed. Only totals and the first records stay in memory; `read_report` returns all records.

    Args:
        directory: The run directory. Paths in the records are relative to it.
        settings: The initial `settings` of the report.
        codec: The codec, or a modality, that defines the file format and the metrics.
        has_receiver: False for a run that only transmits.
        keep_symbols: Whether to save the symbols of every frame, and not only those of undecoded frames.
        keep_objects: Whether to save the sent and received objects.

    Attributes:
        settings: The report's `settings`, which callers may extend until `close`.
        ledger: Takes the link's events.
        stream_counters: The frame rate, latency and losses.
        frames: The first frame records.
        scans: The first records of scans that were merged from tiles.
        notes: An ordered set of messages for the user, such as each distinct status with its explanation.
        counts: The totals `frames`, `scored` (frames with metrics), `named` (frames with a sequence number),
            `payload_symbols`, `airtime_samples`, `scans` and `incomplete_scans`.
    """

    def __init__(
        self,
        directory: Path,
        settings: dict[str, Any],
        codec: CodecBase | Modality,
        has_receiver: bool = True,
        keep_symbols: bool = False,
        keep_objects: bool = True,
    ) -> None:
        self.directory = directory
        self.modality = get_modality(codec)
        self.settings: dict[str, Any] = {"sample_rate_hz": DEFAULT_SAMPLE_RATE_HZ, **settings}
        self.has_receiver = has_receiver
        self.ledger = Ledger(self.modality, self._record_frame, has_receiver)
        self.stream_counters = StreamCounters()
        self.frames: list[FrameRecord] = []
        self.scans: list[ScanRecord] = []
        self.notes: dict[str, None] = {}
        self.counts: Counter[str] = Counter()
        self._journal = Journal(directory)
        self._writer = ObjectWriter(directory, self.modality, saves_objects=keep_objects, saves_symbols=keep_symbols)
        self._tile_assembler = TileAssembler(self._record_scan)
        self._status_counts: Counter[str] = Counter()
        self._metric_sums: defaultdict[str, float] = defaultdict(float)
        self._metric_counts: Counter[str] = Counter()

    @property
    def ms_per_sample(self) -> float:
        """The sample period in milliseconds."""
        return float(1e3 / self.settings["sample_rate_hz"])

    @property
    def has_received_nothing(self) -> bool:
        """Whether the run has a receiver, and every frame so far was lost or interrupted."""
        return self.has_receiver and set(self._status_counts) <= {"lost", "interrupted"}

    def _record_frame(self, entry: Entry) -> None:
        """Save a completed frame, and add it to the journal, the totals and its scan."""
        frame = entry.record
        self._writer.save_frame(entry, frame_index=self.counts["frames"])
        self._journal.append_record(frame, self.settings)
        self._add_to_totals(frame)
        if len(self.frames) < _MAX_RETAINED_FRAMES:
            self.frames.append(frame)
        self._add_georeference_note()
        if frame.note:
            self._add_note(f"{frame.status}: {frame.note}")
        if frame.outliers_dropped:
            self._add_note(format_outlier_warning(frame.source or "", frame.outliers_dropped))
        if self.has_receiver:
            self._tile_assembler.add_frame(entry)

    def _record_scan(self, scan: TiledScan) -> None:
        """Save a scan that was merged from tiles, compute its metrics, and add it to the journal."""
        record = scan.record
        sent_tiles = list(scan.sent_tiles.values())
        received_tiles = list(scan.received_tiles.values())
        self._writer.save_scan(record, sent_tiles, received_tiles)
        self._add_georeference_note()
        if sent_tiles and received_tiles:
            record.metrics = self.modality.compute_merged_tile_metrics(sent_tiles, received_tiles) or None
        self._journal.append_record(record, self.settings)
        self.counts["scans"] += 1
        if record.holes:
            self.counts["incomplete_scans"] += 1
        if len(self.scans) < _MAX_RETAINED_SCANS:
            self.scans.append(record)

    def _add_to_totals(self, frame: FrameRecord) -> None:
        """Update the counters and sums from which the summary is computed."""
        self.stream_counters.add_frame(frame)
        self._status_counts[frame.status] += 1
        self.counts["frames"] += 1
        self.counts["payload_symbols"] += frame.rate or 0
        self.counts["airtime_samples"] += frame.airtime_samples or 0
        if frame.sequence is not None:
            self.counts["named"] += 1
        if frame.metrics:
            self.counts["scored"] += 1
            for name, value in frame.metrics.items():
                self._metric_sums[name] += float(value or 0)
                if value is not None:
                    self._metric_counts[name] += 1

    def _add_note(self, note: str) -> None:
        """Add a message for the user, unless there are too many."""
        if len(self.notes) < _MAX_NOTES:
            self.notes[note] = None

    def _add_georeference_note(self) -> None:
        """Tell the user about georeferenced copies if any were written, regardless of the limit on notes."""
        if self._writer.has_georeferenced_files:
            self.notes[_GEOREFERENCE_NOTE] = None

    def get_metric_names(self) -> list[str]:
        """Return the names of all metrics of any frame, in order of first appearance."""
        return list(self._metric_sums)

    def get_summary(self) -> dict[str, Any]:
        """Return the report's `summary`. A metric has a mean only if every frame with metrics has a value for it."""
        scored_count = self.counts["scored"]
        means = {
            name: total / scored_count
            for name, total in self._metric_sums.items()
            if self._metric_counts[name] == scored_count
        }
        return {
            "frames": self.counts["frames"],
            "by_status": dict(self._status_counts),
            "scored": scored_count,
            "mean": means or None,
            "payload_symbols": self.counts["payload_symbols"],
            "airtime_samples": self.counts["airtime_samples"],
            "stream": self.stream_counters.get_summary(),
        }

    def close(self) -> None:
        """Complete all pending frames and scans, replace the journal with report.json, and unlock the directory."""
        self.ledger.close()
        self._tile_assembler.close()
        self._journal.convert_to_report(self.settings, self.get_summary())
        unlock_directory(self.directory)
