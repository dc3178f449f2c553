"""The schema of a run's report.json, and its reader. docs/reference/formats.md specifies the file."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from math import log10
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from gensec import __version__
from gensec.runs.output_paths import JOURNAL_FILE_NAME, REPORT_FILE_NAME
from gensec_models.base.errors import InputError, reraise_as_input_error
from gensec_models.base.metric import Scores
from gensec_models.base.schema import Settings, validate_settings

Status = Literal[
    "sent",  # Transmitted, in a run without a receiver.
    "ok",  # Decoded completely, with a verified header.
    "damaged",  # Decoded, although part of the signal was lost.
    "partial",  # Decoded, except for some erased slices.
    "unverified",  # Decoded without a verified header, so its position and scale are unknown.
    "undecoded",  # Received, but decoding failed or did not take place.
    "dropped",  # Discarded because the receiving host was too slow.
    "forwarded",  # Passed to a decoder in another process.
    "lost",  # Transmitted, but not received.
    "skipped",  # Not transmitted, because the object did not fit the rate.
    "interrupted",  # Still in transit when the run ended.
]
"""The outcome of a frame."""
POSE_RESTORED_STATUSES: tuple[Status, ...] = ("ok", "damaged", "partial")
"""The statuses of a frame whose object was decoded and transformed back to the coordinates of its source."""


@dataclass(slots=True)
class FrameRecord:
    """One element of a report's `frames`. A field is None if it does not apply, or only the other end can know it.

    The names are the report's keys. Output file paths are relative to the run directory.

    Attributes:
        sequence: The sequence number in the frame header.
        run: The run number in the frame header, which identifies one start of a transmitter.
        status: The frame's outcome.
        note: An explanation of the status, or a warning.
        source: The path of the input file.
        reference: The file with the sent object.
        original: The file with all points of the input, if the sent object is a subset of them.
        output: The file with the decoded object.
        symbols: The file with the frame's real symbols.
        crs: The coordinate reference system of a georeferenced cloud, as WKT.
        model_id: 16 bits that identify the codec's weights.
        rate: The number of real symbols in the payload.
        source_bits: The size of the compressed object, for a digital codec.
        mode: The index of the burst mode.
        snr_db_used: The SNR that the codec encoded for.
        snr_db_measured: The SINR that the receiver measured on the pilots.
        snr_db_noise_only: The SNR relative to the noise in the silence before the burst.
        clipped_share: The fraction of received samples that were clipped.
        start_sample: The offset of the frame's first burst in the sample stream.
        airtime_samples: The frame's portion of the length of its bursts, including all overhead.
        captured_s: The capture time of a live stream's frame, in Unix time.
        latency_s: The time from capture to the end of decoding.
        skipped_before: The total number of frames that the live stream skipped before this one.
        outliers_dropped: The number of invalid or isolated points that were removed from the input.
        keypoint_class: The object class that the keypoint detector chose.
        tile: The index of this tile among the tiles of its file.
        tiles: The number of tiles of its file.
        lost_parts: The indices of the payload's segments that did not arrive.
        slices: The number of independently decodable slices in the payload.
        lost_slices: The indices of the erased slices.
        metrics: The quality of the decoded object, by metric name.
    """

    sequence: int | None = None
    run: int | None = None
    status: Status = "sent"
    note: str | None = None
    source: str | None = None
    reference: str | None = None
    original: str | None = None
    output: str | None = None
    symbols: str | None = None
    crs: str | None = None
    model_id: int | None = None
    rate: int | None = None
    source_bits: int | None = None
    mode: int | None = None
    snr_db_used: float | None = None
    snr_db_measured: float | None = None
    snr_db_noise_only: float | None = None
    clipped_share: float | None = None
    start_sample: int | None = None
    airtime_samples: int | None = None
    captured_s: float | None = None
    latency_s: float | None = None
    skipped_before: int | None = None
    outliers_dropped: int | None = None
    keypoint_class: str | None = None
    tile: int | None = None
    tiles: int | None = None
    lost_parts: tuple[int, ...] = ()
    slices: int | None = None
    lost_slices: tuple[int, ...] = ()
    metrics: Scores | None = None


@dataclass(slots=True)
class ScanRecord:
    """One element of a report's `scans`: a cloud that was sent as tiles, one in each frame, and merged again.

    Attributes:
        run: The run number of its frames.
        first_sequence: The sequence number of tile 0.
        tiles: The number of tiles that were sent.
        holes: The indices of the tiles that are missing from the merged cloud.
        source: The path of the input file.
        reference: The file with the union of the sent tiles, relative to the run directory.
        output: The file with the union of the received tiles, relative to the run directory.
        metrics: The quality of `output` relative to `reference`.
        crs: The coordinate reference system of a georeferenced cloud, as WKT.
    """

    run: int | None
    first_sequence: int
    tiles: int
    holes: tuple[int, ...]
    source: str | None = None
    reference: str | None = None
    output: str | None = None
    metrics: Scores | None = None
    crs: str | None = None


class Report(Settings):
    """The content of a run's report.json.

    Attributes:
        format_version: The version of this schema.
        gensec_version: The release that wrote the report.
        settings: The command's options, and descriptions of the codec and the radios.
        summary: Totals and means over all frames. It is empty for a run that has not finished.
        scans: The clouds that were merged from tiles.
        frames: All frames, in order of completion.
    """

    format_version: Literal[1, 2, 3] = 3
    gensec_version: str = __version__
    settings: dict[str, Any]
    summary: dict[str, Any] = Field(default_factory=dict)
    scans: list[ScanRecord] = Field(default_factory=list)
    frames: list[FrameRecord] = Field(default_factory=list)


def compute_mean_snr_db(frames: Iterable[FrameRecord]) -> float | None:
    """Average the frames' measured SNRs as linear power ratios. Return the mean in dB, or None if none was measured."""
    linear_snrs = [10 ** (frame.snr_db_measured / 10) for frame in frames if frame.snr_db_measured is not None]
    if not linear_snrs:
        return None
    return 10 * log10(sum(linear_snrs) / len(linear_snrs))


def is_scan_line(line: bytes) -> bool:
    """Return whether a line of a journal is a `ScanRecord` rather than a `FrameRecord`, without parsing it."""
    # This cannot match inside a JSON string, where the quotes would be escaped.
    return b', "holes": ' in line


def _parse_journal(content: bytes) -> dict[str, Any]:
    """Convert a journal to the structure of report.json. An unterminated last line is ignored."""
    header_line, *record_lines = content.split(b"\n")[:-1]
    scans = [json.loads(line) for line in record_lines if is_scan_line(line)]
    frames = [json.loads(line) for line in record_lines if not is_scan_line(line)]
    return {**json.loads(header_line), "scans": scans, "frames": frames}


def read_report(folder: Path) -> Report:
    """Read a finished run's report, or the results so far from the journal of a running or killed run.

    Args:
        folder: The run directory.

    Raises:
        InputError: The directory has neither file, or the file is invalid.
    """
    path = folder / REPORT_FILE_NAME
    if not path.exists():
        path = folder / JOURNAL_FILE_NAME
    if not path.exists():
        raise InputError(f"{folder}: {REPORT_FILE_NAME} is missing; give the output directory of a run")
    with reraise_as_input_error(f"{path}: the file is damaged:", ValueError, TypeError):
        content = path.read_bytes()
        fields = json.loads(content) if path.name == REPORT_FILE_NAME else _parse_journal(content)
        return validate_settings(Report, fields, str(path))
