"""The description of a run's codec and inputs that the commands pass down to the run's report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class StreamMetadata:
    """Describes a run whose input was a stream of frames.

    Attributes:
        fps: The frame rate of a live stream. None if no frame may be skipped.
        topic: The ROS topic that the user selected.
    """

    fps: float | None
    topic: str | None


@dataclass(frozen=True, kw_only=True)
class ReportMetadata:
    """The part of a report's `settings` that describes the codec and the inputs. A None field is not written.

    Attributes:
        coding: The user's codec choice, as JSON values. Key `coding`.
        codec_description: The result of the codec's `describe`, whose keys are written as they are.
        device: The codec's description of its compute device. Key `device`, which is written together with `coding`.
        skipped_files: One error message for each input file that could not be read. Key `skipped`.
        stream: Describes the input stream. Key `stream`.
        is_open_ended: True if files were repeated until the run was stopped. It is written as an empty `stream`.
        tile_count: The number of tiles that each file was cut into. Key `tiles`.
    """

    coding: Mapping[str, Any] | None = None
    codec_description: Mapping[str, str] = field(default_factory=dict)
    device: str | None = None
    skipped_files: Sequence[str] | None = None
    stream: StreamMetadata | None = None
    is_open_ended: bool = False
    tile_count: int | None = None

    def to_settings(self) -> dict[str, Any]:
        """Return the entries for the `settings` of report.json."""
        settings: dict[str, Any] = {}
        if self.coding is not None:
            settings["coding"] = dict(self.coding)
        settings.update(self.codec_description)
        if self.coding is not None:
            settings["device"] = self.device
        if self.skipped_files is not None:
            settings["skipped"] = list(self.skipped_files)
        if self.stream is not None:
            settings["stream"] = {"fps": self.stream.fps, "topic": self.stream.topic}
        elif self.is_open_ended:
            settings["stream"] = {}
        if self.tile_count is not None:
            settings["tiles"] = self.tile_count
        return settings
