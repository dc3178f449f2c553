"""Computes metrics after the fact from the run directories of transmitters and receivers, for `gensec score`."""

import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import asdict, fields
from itertools import product
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

from gensec.runs.ledger import Entry
from gensec.runs.records import FrameRecord, Report, read_report
from gensec.runs.run_log import RunLog
from gensec.terminal import track_progress
from gensec_models.base.arrays import Item
from gensec_models.base.atomic import write_atomic
from gensec_models.base.errors import InputError
from gensec_models.base.modality import Modality
from gensec_models.codecs.interface import CodecBase, get_modality

_NON_OUTAGE_STATUSES = ("ok", "damaged", "dropped")
"""A damaged frame has metrics that reflect the damage. A dropped frame was lost by the host, not by the channel."""
_RECEIVER_DIAGNOSTIC_KEYS = ("heard", "mirrored_bursts")
"""The entries of a receiver's `settings` that are copied to the combined report."""
_FIELDS_OMITTED_FROM_CSV = ("metrics", "lost_parts", "lost_slices", "symbols", "reference", "original", "crs")
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
"""A spreadsheet may evaluate a cell that starts with one of these."""
_SLOT_INDEX = 0
"""Stored frames have no slots. Each is matched by itself in this one, which is the default of `Entry`."""


class _StoredFrame(NamedTuple):
    """A frame's record, and the run directory that its paths are relative to."""

    directory: Path
    record: FrameRecord

    @property
    def frame_id(self) -> tuple[int | None, int | None]:
        """The run number and sequence number, which are equal at both ends of the link."""
        return self.record.run, self.record.sequence

    def load_object(self, relative_path: str | None, modality: Modality) -> Item | None:
        """Load one of the frame's files, or return None if it has no such file."""
        return modality.load(self.directory / relative_path) if relative_path else None


class _OverflowGap(NamedTuple):
    """The sequence numbers of a run's last received frame before an overflow, and of its first one after it."""

    run: int | None
    sequence_before: float
    sequence_after: float

    def contains(self, frame: FrameRecord) -> bool:
        """Return whether the overflow may have caused the loss of `frame`."""
        return frame.run == self.run and self.sequence_before < (frame.sequence or 0) < self.sequence_after


def _split_by_direction(reports: dict[Path, Report]) -> tuple[list[_StoredFrame], list[_StoredFrame]]:
    """Return the sent frames and the received frames. Only a transmitter's records have a `source`."""
    sent_frames = []
    received_frames = []
    has_receiver_report = False
    for directory, report in reports.items():
        if any(record.status == "sent" for record in report.frames):
            sent_frames += [_StoredFrame(directory, record) for record in report.frames]
        if not any(record.source for record in report.frames):
            has_receiver_report = True
        received_frames += [_StoredFrame(directory, record) for record in report.frames if record.source is None]
    if not sent_frames or not has_receiver_report:
        raise InputError(
            "score needs the output directory of a tx run that sent at least one frame, and that of an rx run"
        )
    return sent_frames, received_frames


def _check_run_numbers(sent_frames: list[_StoredFrame], received_frames: list[_StoredFrame]) -> None:
    """Raise InputError if two transmitter starts have the same run number, so that headers are ambiguous.

    This can happen with runs of release 0.2.0, whose run numbers have only 12 bits.
    """
    tx_directories: dict[int | None, Path] = {}
    for directory, record in sent_frames:
        first_directory = tx_directories.setdefault(record.run, directory)
        if first_directory != directory:
            raise InputError(
                f"{first_directory} and {directory} share the run number {record.run}, so received frames cannot be "
                "matched to either; repeat one of the transmissions"
            )
    start_samples: dict[tuple[Path, int | None, int], int | None] = {}
    for directory, record in received_frames:
        if record.run not in tx_directories or record.sequence is None:
            continue
        first_start_sample = start_samples.setdefault((directory, record.run, record.sequence), record.start_sample)
        # One payload may be reported twice if its segments were delivered separately. Each record then has lost_parts.
        if first_start_sample != record.start_sample and not record.lost_parts:
            raise InputError(
                f"{directory}: received two transmissions with the run number {record.run}, so its frames cannot be "
                "matched to sent frames; receive each transmission in a separate run"
            )


def _find_overflow_gaps(reports: Iterable[Report]) -> list[_OverflowGap]:
    """Return one gap for each combination of a receiver overflow and a run that the receiver got frames from."""
    gaps = []
    for report in reports:
        overflow_intervals = report.settings.get("overflow_samples", ())
        runs = {frame.run for frame in report.frames if frame.sequence is not None}
        for (first_sample, last_sample), run in product(overflow_intervals, runs):
            arrivals = [
                (frame.sequence, frame.start_sample or 0)
                for frame in report.frames
                if frame.run == run and frame.sequence is not None
            ]
            before = max((sequence for sequence, start in arrivals if start < first_sample), default=-inf)
            after = min((sequence for sequence, start in arrivals if start > last_sample), default=inf)
            gaps.append(_OverflowGap(run=run, sequence_before=before, sequence_after=after))
    return gaps


def _get_common_sample_rate_hz(reports: dict[Path, Report], sent_frames: list[_StoredFrame]) -> float:
    """Return the transmitters' sample rate, or raise InputError if they differ."""
    sample_rates_hz: set[float] = {reports[frame.directory].settings["sample_rate_hz"] for frame in sent_frames}
    if len(sample_rates_hz) > 1:
        listed_rates = ", ".join(f"{rate_hz / 1e6:g}" for rate_hz in sorted(sample_rates_hz))
        raise InputError(
            f"the tx runs have different bandwidths (sample rates of {listed_rates} MS/s); score each one separately"
        )
    return sample_rates_hz.pop()


def _load_sent_entry(frame: _StoredFrame, modality: Modality) -> Entry:
    """Build the transmitter's entry for a stored frame, with the objects that the transmitter saved."""
    directory, record = frame
    # A live stream's frames are valid without a saved object.
    if not record.source or not (record.reference or record.captured_s):
        raise InputError(
            f"{directory}: frame {record.sequence} has no source or reference file in the report; "
            "give the output directory of a tx run that saved its objects"
        )
    suffix = modality.suffixes[0]
    if record.reference and not record.reference.endswith(suffix):
        raise InputError(
            f"{directory}: {record.reference} is not a {suffix} file; give the --codec that it was sent with"
        )
    original = frame.load_object(record.original, modality)
    reference = frame.load_object(record.reference, modality)
    return Entry(record, sent=reference, original=original)


def _match_frames(
    log: RunLog, sent_frames: list[_StoredFrame], received_frames: list[_StoredFrame], gaps: list[_OverflowGap]
) -> list[_StoredFrame]:
    """Add each sent frame and its received counterpart to `log`. Return the received frames that matched none."""
    # A frame may be in the reports of both a forwarding receiver and a decoder. The one with an output takes priority.
    by_priority = sorted(received_frames, key=lambda frame: frame.record.output is not None)
    unmatched_frames = {frame.frame_id: frame for frame in by_priority}
    for sent_frame in track_progress("Scoring", sent_frames):
        log.ledger.add_sent(_load_sent_entry(sent_frame, log.modality))
        received_frame = unmatched_frames.pop(sent_frame.frame_id, None)
        if received_frame is not None:
            output = received_frame.load_object(received_frame.record.output, log.modality)
            log.ledger.add_received(Entry(received_frame.record, received=output))
        elif any(gap.contains(sent_frame.record) for gap in gaps):
            log.ledger.close_slot(_SLOT_INDEX, "dropped", "the receiver's host lost samples (overflow) near this frame")
        log.ledger.close_slot(_SLOT_INDEX, note="no frame with this run and sequence number was received")
    return list(unmatched_frames.values())


def _sum_setting(key: str, reports: dict[Path, Report], frames: list[_StoredFrame]) -> int:
    """Sum a counter in the `settings` of the reports that `frames` come from."""
    directories = {frame.directory for frame in frames}
    return sum(reports[directory].settings.get(key, 0) for directory in directories)


def _write_frames_csv(log: RunLog) -> None:
    """Write frames.csv for a closed log: one row for each frame, with its record, its metrics and an outage flag."""
    record_columns = [field.name for field in fields(FrameRecord) if field.name not in _FIELDS_OMITTED_FROM_CSV]
    rows = []
    for frame in read_report(log.directory).frames:
        is_outage = frame.status not in _NON_OUTAGE_STATUSES
        rows.append({**asdict(frame), **(frame.metrics or {}), "outage": int(is_outage)})
    write_csv(log.directory / "frames.csv", [*record_columns, *log.get_metric_names(), "outage"], rows)


def score_runs(
    run_directories: Sequence[Path], output_directory: Path, settings: dict[str, Any], codec: CodecBase | Modality
) -> RunLog:
    """Match the frames of transmitter runs to those of receiver runs, and write report.json and frames.csv.

    Every sent frame gets a record. A frame that was not decoded with a verified header is an outage, unless the
    receiver's host dropped it.

    Args:
        run_directories: The output directories of at least one transmitter and one receiver, in any order.
        output_directory: The directory for the combined results.
        settings: The initial `settings` of the combined report.
        codec: The codec, or a modality, that defines the file format and the metrics.

    Returns:
        The closed log of the combined run.

    Raises:
        InputError: One end is missing, the runs are ambiguous or incompatible, or `codec` cannot read their files.
    """
    reports = {directory: read_report(directory) for directory in run_directories}
    sent_frames, received_frames = _split_by_direction(reports)
    _check_run_numbers(sent_frames, received_frames)
    sample_rate_hz = _get_common_sample_rate_hz(reports, sent_frames)
    log = RunLog(output_directory, settings | {"sample_rate_hz": sample_rate_hz}, get_modality(codec))
    for report in reports.values():
        log.settings |= {key: report.settings[key] for key in _RECEIVER_DIAGNOSTIC_KEYS if key in report.settings}

    unmatched_frames = _match_frames(log, sent_frames, received_frames, _find_overflow_gaps(reports.values()))

    status_counts = log.get_summary()["by_status"]
    unidentified_starts = {record.start_sample for _, record in received_frames if record.sequence is None}
    log.settings |= {
        "underflows": _sum_setting("underflows", reports, sent_frames),
        "overflows": _sum_setting("overflows", reports, received_frames),
        "outages": sum(count for status, count in status_counts.items() if status not in _NON_OUTAGE_STATUSES),
        "unidentified_frames": len(unidentified_starts),
        "frames_of_other_runs": sum(frame.record.sequence is not None for frame in unmatched_frames),
    }
    log.close()
    _write_frames_csv(log)
    return log


def _escape_formula(value: object) -> object:
    """Prefix an apostrophe to a string that a spreadsheet would evaluate as a formula."""
    if isinstance(value, str) and value.startswith(_FORMULA_PREFIXES):
        return f"'{value}"
    return value


def write_csv(path: Path, columns: Sequence[str], rows: Sequence[dict[str, Any]]) -> None:
    """Write a CSV file atomically, with strings escaped so that a spreadsheet does not evaluate them as formulas.

    Args:
        path: The output file.
        columns: The column names, in order.
        rows: The values by column name. Other keys are ignored, and a missing key gives an empty cell.
    """
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, columns, extrasaction="ignore")
    writer.writeheader()
    for row in rows:
        writer.writerow({column: _escape_formula(value) for column, value in row.items()})
    write_atomic(path, buffer.getvalue().encode(errors="replace"))
