"""Writing of SigMF recordings."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from gensec import __version__
from gensec.phy.config import FORMAT_2, PhyConfig
from gensec_models.base.arrays import ComplexArray
from gensec_models.base.atomic import add_path_to_os_error, open_atomic
from gensec_models.base.errors import InputError, reraise_as_input_error


def get_sigmf_paths(path: str | Path) -> tuple[Path, Path]:
    """Return the paths of a recording's metadata file and data file, given either of them or their common stem."""
    stem = str(path).removesuffix(".sigmf-meta").removesuffix(".sigmf-data")
    return Path(f"{stem}.sigmf-meta"), Path(f"{stem}.sigmf-data")


def _build_metadata(frequency_hz: float | None, phy_config: PhyConfig) -> dict[str, Any]:
    """Build the SigMF metadata of a new recording, without annotations."""
    global_fields = {
        "core:datatype": "cf32_le",
        "core:version": "1.2.0",
        "core:sample_rate": phy_config.sample_rate_hz,
        "core:recorder": f"gr-gensec {__version__}",
        "core:extensions": [{"name": "gensec", "version": "1.0.0", "optional": True}],
        "gensec:air_format": phy_config.version,
        "gensec:bandwidth_hz": phy_config.bandwidth_hz,
    }
    capture: dict[str, float] = {"core:sample_start": 0}
    if frequency_hz is not None:
        capture["core:frequency"] = frequency_hz
    return {"global": global_fields, "captures": [capture]}


class RecordingWriter:
    """Writes complex float32 samples to a SigMF recording.

    The metadata file is written first, so the samples so far are readable however the process ends. Annotations are
    kept in a temporary file until `close`, so memory use does not grow with the recording's length.

    Args:
        path: The metadata file, the data file, or their common stem.
        frequency_hz: The carrier frequency to store, if it is known.
        phy_config: The waveform, whose sample rate, bandwidth and version are stored.

    Raises:
        InputError: If the recording exists or cannot be created.
    """

    def __init__(self, path: str | Path, frequency_hz: float | None = None, phy_config: PhyConfig = FORMAT_2) -> None:
        self._metadata_path, self._data_path = get_sigmf_paths(path)
        if self._metadata_path.exists() or self._data_path.exists():
            raise InputError(f"{path}: the recording already exists; choose another name, or remove it")
        with reraise_as_input_error(f"{self._data_path}:", OSError):
            self._data_path.parent.mkdir(parents=True, exist_ok=True)
            self._data_file = self._data_path.open("xb")
            # Each line holds an annotation's end sample, a space, and its JSON text.
            self._annotation_file = TemporaryFile(dir=self._data_path.parent)  # noqa: SIM115
        self._metadata_json = json.dumps(_build_metadata(frequency_hz, phy_config), indent=1)
        self._sample_count = 0
        self._write_metadata(annotations=())

    def write(self, samples: ComplexArray) -> None:
        """Append samples of shape (count,), and flush them to the operating system."""
        with add_path_to_os_error(self._data_path):
            self._data_file.write(samples.astype("<c8").tobytes())
            self._data_file.flush()
        self._sample_count += len(samples)

    def add_annotation(self, start_sample: int, samples: int, label: str) -> None:
        """Annotate a burst. The annotation is dropped if the recording ends before the burst does.

        Args:
            start_sample: The index of the burst's first sample.
            samples: The burst's length. The name is that of the field in the modulator's burst tag.
            label: The text to store as `core:label`.
        """
        annotation = {"core:sample_start": start_sample, "core:sample_count": samples, "core:label": label}
        with add_path_to_os_error(self._metadata_path):
            self._annotation_file.write(f"{start_sample + samples} {json.dumps(annotation)}\n".encode())

    def close(self) -> None:
        """Close the data file, and add the annotations to the metadata file."""
        with add_path_to_os_error(self._data_path):
            self._data_file.close()
        with add_path_to_os_error(self._metadata_path), self._annotation_file:
            self._write_metadata(self._iterate_complete_annotations())

    def _iterate_complete_annotations(self) -> Iterator[bytes]:
        """Yield the JSON text of each annotation whose samples have all been written."""
        self._annotation_file.seek(0)
        for line in self._annotation_file:
            end_sample, annotation_json = line.split(maxsplit=1)
            if int(end_sample) <= self._sample_count:
                yield annotation_json.rstrip()

    def _write_metadata(self, annotations: Iterable[bytes]) -> None:
        """Replace the metadata file, streaming the annotations into its JSON object as the last member."""
        with open_atomic(self._metadata_path) as metadata_file:
            metadata_file.write(self._metadata_json.removesuffix("\n}").encode() + b',\n "annotations": [')
            separator = b"\n"
            for annotation_json in annotations:
                metadata_file.write(separator + annotation_json)
                separator = b",\n"
            metadata_file.write(b"\n]}\n")
