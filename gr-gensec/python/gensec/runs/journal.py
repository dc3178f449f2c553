"""Writes a run's records to an append-only journal, and converts the journal to report.json when the run ends."""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any

from gensec.runs.output_paths import JOURNAL_FILE_NAME, REPORT_FILE_NAME
from gensec.runs.records import FrameRecord, Report, ScanRecord, is_scan_line
from gensec_models.base.atomic import add_path_to_os_error, open_atomic, write_atomic
from gensec_models.base.errors import InputError


def _serialize_report_header(report: Report) -> str:
    """Return a report as indented JSON, without its lists of records."""
    return json.dumps(report.model_dump(exclude={"scans", "frames"}), indent=1)


def _write_json_array(file: IO[bytes], key: str, element_lines: Iterator[bytes]) -> None:
    """Continue an open JSON object with an array whose elements are already serialized, one on each line."""
    file.write(f',\n "{key}": ['.encode())
    separator = b"\n"
    for line in element_lines:
        file.write(separator + line.rstrip())
        separator = b",\n"
    file.write(b"\n]")


class Journal:
    """A JSON Lines file with the run's settings on its first line, and then one frame or scan record on each line.

    Every record is written at once, so a run needs no memory for old records, and can be read after it was killed.

    Args:
        directory: The run directory.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._path = directory / JOURNAL_FILE_NAME
        self._frame_count = 0
        self._scan_count = 0

    def _create_if_empty(self, settings: dict[str, Any]) -> None:
        """Create the file with its first line, unless a record has already been appended."""
        if self._frame_count or self._scan_count:
            return
        if self._path.exists() or (self._directory / REPORT_FILE_NAME).exists():
            raise InputError(
                f"{self._directory}: contains the results of another run; give each sink a separate output directory"
            )
        header_line = _serialize_report_header(Report(settings=settings)).replace("\n", "")
        self._directory.mkdir(parents=True, exist_ok=True)
        write_atomic(self._path, header_line.encode() + b"\n")

    def append_record(self, record: FrameRecord | ScanRecord, settings: dict[str, Any]) -> None:
        """Append a record. The first call also writes the run's `settings`.

        Raises:
            InputError: The directory contains another run's journal or report.
        """
        self._create_if_empty(settings)
        fields = {name: getattr(record, name) for name in record.__slots__}
        with add_path_to_os_error(self._path), self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(fields, allow_nan=False) + "\n")
        if isinstance(record, ScanRecord):
            self._scan_count += 1
        else:
            self._frame_count += 1

    def _read_record_lines(self, are_scans: bool) -> Iterator[bytes]:
        """Yield the lines of all scans or of all frames, without a last line that a failed write left incomplete."""
        record_count = self._scan_count if are_scans else self._frame_count
        with self._path.open("rb") as file:
            next(file)  # The settings.
            matching_lines = (line for line in file if is_scan_line(line) == are_scans)
            yield from islice(matching_lines, record_count)

    def convert_to_report(self, settings: dict[str, Any], summary: dict[str, Any]) -> None:
        """Write report.json with the final `settings` and `summary`, and delete the journal.

        The records are copied line by line, so memory use does not depend on the length of the run.
        """
        self._create_if_empty(settings)
        header = _serialize_report_header(Report(settings=settings, summary=summary))
        with open_atomic(self._directory / REPORT_FILE_NAME) as file:
            file.write(header.removesuffix("\n}").encode())
            _write_json_array(file, "scans", self._read_record_lines(are_scans=True))
            _write_json_array(file, "frames", self._read_record_lines(are_scans=False))
            file.write(b"}\n")
        self._path.unlink()
