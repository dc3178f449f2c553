"""The base class of sweeps, and the journal file from which an interrupted sweep resumes.

The journal has one JSON object on each line. The first is a header that identifies the sweep, and each further one is
a `SweepPoint`, in the order of measurement.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from gensec.phy.channel_models import is_measured_channel
from gensec.runs import fingerprints
from gensec.sweeps.config import SweepConfig
from gensec.sweeps.legacy.release_0_2 import adapt_config_to_journal, parse_stored_config
from gensec.sweeps.points import PointRequest, SweepPoint
from gensec.terminal import track_progress
from gensec_models.base.atomic import write_atomic
from gensec_models.base.errors import InputError
from gensec_models.base.locks import LOCK_FILE_NAME, lock_directory
from gensec_models.base.metric import Metric

JOURNAL_NAME = "points.jsonl"
_FIGURE_SETTINGS = {"title", "x", "metric"}
"""The fields of `SweepConfig` that may change when a sweep resumes."""
_ROUNDING_TOLERANCE = 5e-3
"""Allows for another processor's rounding. It is absolute for a metric in dB, and relative for any other."""


def read_journal_header(output_directory: Path) -> bytes:
    """Return the first line of the journal in `output_directory`, or empty bytes if there is no journal."""
    path = output_directory / JOURNAL_NAME
    if not path.exists():
        return b""
    return path.read_bytes().partition(b"\n")[0]


def _normalize_header(header_line: str) -> dict[str, Any]:
    """Parse a journal header, fill in the default settings, and drop the figure settings and input fingerprints."""
    header: dict[str, Any] = json.loads(header_line)
    sweep = parse_stored_config({"title": "", **header["sweep"]})
    return header | {"sweep": sweep.model_dump(exclude=_FIGURE_SETTINGS), "inputs": None}


def _is_same_sweep(stored_header_line: str, header_line: str) -> bool:
    """Return whether two journal headers have the same settings, codecs and radios. A malformed one never does."""
    try:
        return _normalize_header(stored_header_line) == _normalize_header(header_line)
    except (ValueError, LookupError, TypeError):
        return False


def _read_journal_lines(path: Path, header_line: str) -> list[str]:
    """Return a journal's complete lines, or only `header_line` for a new one. Reject a directory with other content."""
    if path.exists():
        # The text after the last newline is what an interrupted write left.
        lines = path.read_text(encoding="utf-8").split("\n")[:-1]
        is_usable = bool(lines) and _is_same_sweep(lines[0], header_line)
    else:
        lines = [header_line]
        is_usable = all(entry.name == LOCK_FILE_NAME for entry in path.parent.iterdir())
    if not is_usable:
        raise InputError(
            f"{path.parent}: contains a sweep with other settings, or unrelated files; "
            "choose another --out directory, or remove this one"
        )
    return lines


def _is_equal_within_rounding(reference: SweepPoint, other: SweepPoint) -> bool:
    """Return whether the first metric of two points differs by no more than `_ROUNDING_TOLERANCE`."""
    name, value = next(iter(reference.mean.items()))
    tolerance = _ROUNDING_TOLERANCE if name.endswith("_db") else _ROUNDING_TOLERANCE * abs(value)
    return abs(other.mean.get(name, np.inf) - value) <= tolerance


def _is_equal_within_interval(reference: SweepPoint, other: SweepPoint) -> bool:
    """Return whether the first metric differs by no more than the full width of the reference's confidence interval."""
    name, value = next(iter(reference.mean.items()))
    return abs(other.mean.get(name, np.inf) - value) <= 2 * reference.half_width[name]


class ResumableSweep(ABC):
    """A sweep that appends each point to a journal, and measures only the points that the journal lacks.

    It resumes only with the same settings, data, codecs and radios. The title and axes of the figure may differ. A
    subclass sets `sweep` and `curve_descriptions`, and ends its constructor with a call to `_open_journal`.
    """

    sweep: SweepConfig
    """The settings in effect, which may be adapted to the codecs or to a stored journal."""
    curve_descriptions: list[dict[str, str]]
    """The `label` of each curve, and the hashes of its weights."""
    points: list[SweepPoint]
    """The points that have been measured, including those that were read from the journal."""
    hardware_setup: dict[str, Any]
    """Further entries for the journal header and results.json, which describe the radios."""
    is_simulated = True
    """Whether the channel is simulated, so that measuring a point again gives the same result."""

    @abstractmethod
    def describe_metric(self, name: str) -> Metric:
        """Return how to display and rank the metric `name` of this sweep's points."""

    def describe_curve_inputs(self) -> list[dict[str, Any]]:
        """Return the `curves` entry of results.json, which identifies the objects that each curve sent."""
        return []

    def run(self) -> None:
        """Measure the remaining points, and append each to the journal as soon as it is complete."""
        for request in track_progress("Points", self._requests[len(self.points) :]):
            point = self._measure_point(request)
            self.points.append(point)
            with self._journal_path.open("a", encoding="utf-8") as journal:
                print(json.dumps(asdict(point)), file=journal)

    @abstractmethod
    def _measure_point(self, request: PointRequest) -> SweepPoint:
        """Measure one point."""

    def _open_journal(
        self,
        output_directory: Path,
        requests: Sequence[PointRequest],
        input_hashes: Mapping[str, str],
        hardware_setup: Mapping[str, Any] | None = None,
    ) -> None:
        """Lock `output_directory`, and start a journal there or load the points of the existing one.

        Args:
            output_directory: The directory of the sweep's results.
            requests: All points of the sweep, in the order of measurement.
            input_hashes: Fingerprints of the data and codecs. The keys are stored, and error messages quote them.
            hardware_setup: See the attribute of this name.

        Raises:
            InputError: The directory is in use or has other content, or an input of its points has changed.
        """
        self._journal_path = lock_directory(output_directory) / JOURNAL_NAME
        self._requests = requests
        self.hardware_setup = dict(hardware_setup or {})
        self.sweep = adapt_config_to_journal(self.sweep, read_journal_header(output_directory), self.is_simulated)

        all_hashes = dict(input_hashes)
        for kind in filter(is_measured_channel, self.sweep.channels):
            all_hashes[f"the channel {kind}"] = fingerprints.hash_files([kind])
        header = {
            "sweep": self.sweep.model_dump(exclude=_FIGURE_SETTINGS),
            "codecs": self.curve_descriptions,
            "inputs": all_hashes,
            **self.hardware_setup,
        }
        header_line = json.dumps(header)
        stored_header_line, *point_lines = _read_journal_lines(self._journal_path, header_line)
        self.points = [SweepPoint(**json.loads(line)) for line in point_lines]

        # Release 0.2.0 stored no fingerprints.
        stored_hashes = json.loads(stored_header_line).get("inputs", all_hashes)
        changed_input = self._find_changed_input(stored_hashes, all_hashes)
        if changed_input:
            raise InputError(
                f"{output_directory}: cannot resume, because {changed_input} changed since the stored points were "
                "measured; choose another --out directory"
            )
        write_atomic(self._journal_path, "".join(line + "\n" for line in [header_line, *point_lines]).encode())

    def _find_changed_input(self, stored_hashes: Mapping[str, str], current_hashes: Mapping[str, str]) -> str | None:
        """Name the first input that differs from the one with which the stored points were measured, if any does."""
        if not self.points:
            return None
        for name, current_hash in current_hashes.items():
            if stored_hashes.get(name) != current_hash:
                return name
        if not self.is_simulated:
            return None
        # No fingerprint covers every file that a codec loads, or a new release's behavior. Measuring again does.
        last_points = {
            point.curve: (point, request) for point, request in zip(self.points, self._requests, strict=False)
        }
        for point, request in last_points.values():
            if not self._can_reproduce(point, request):
                return f"the data, weights or code of curve {point.curve + 1}"
        return None

    def _can_reproduce(self, stored_point: SweepPoint, request: PointRequest) -> bool:
        """Measure a stored point again. A codec with unseeded randomness need only match the confidence interval."""
        repeated_point = self._measure_point(request)
        if _is_equal_within_rounding(stored_point, repeated_point):
            return True
        is_deterministic = _is_equal_within_rounding(repeated_point, self._measure_point(request))
        return not is_deterministic and _is_equal_within_interval(stored_point, repeated_point)
