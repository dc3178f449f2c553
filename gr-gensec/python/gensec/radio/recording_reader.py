"""Reading of recorded samples: SigMF in all its forms, and raw captures whose data type and rate the user states."""

import json
import re
import tarfile
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gensec.phy.config import FORMAT_2, PhyConfig
from gensec.phy.receiver import LATENCY_SAMPLES
from gensec.radio.recording_writer import get_sigmf_paths
from gensec.radio.resampling import FILTER_HALF_LENGTH, approximate_rate_ratio, design_low_pass_filter
from gensec_models.base.arrays import ComplexArray, NumericArray
from gensec_models.base.errors import InputError, reraise_as_input_error
from gensec_models.base.schema import validate_settings

CHUNK_SAMPLES = 65536

_MIN_RATE_FRACTION = 0.8
"""The lowest sample rate of a recording, over the modem's. The signal occupies 0.75 of the modem's rate."""

_MAX_RATE_HZ = 250e6

_RESAMPLING_MARGIN_SAMPLES = 2 * FILTER_HALF_LENGTH
"""Extra samples at the modem's rate on either side of a chunk, which cover the resampling filter's transient."""

_TRAILING_OPTION_PATTERN = re.compile(r",(type|rate)=([^,/]*)$")
_COMPLEX_DATATYPE_PATTERN = re.compile(r"c(f(32|64)|[iu](8|16|32))(_[lb]e)?")
_ARCHIVE_SUFFIXES = (".sigmf", ".sigmf.gz", ".sigmf.xz", ".sigmf.zip")

_PARSE_ERRORS = (ValueError, LookupError, TypeError, AttributeError, EOFError, tarfile.TarError, zipfile.BadZipFile)
"""What malformed metadata or a damaged archive can raise, besides the sigmf package's own errors."""

_Metadata = dict[str, Any]
_Bytes = NDArray[np.uint8]


def _split_options(name: str) -> tuple[Path, dict[str, str]]:
    """Split `PATH,type=...,rate=...` into the path and the options."""
    options = {}
    while match := _TRAILING_OPTION_PATTERN.search(name):
        options[match[1]] = match[2]
        name = name[: match.start()]
    return Path(name), options


def _map_file(path: Path) -> _Bytes:
    with reraise_as_input_error(f"{path}:", OSError):
        if path.stat().st_size == 0:  # An empty file cannot be mapped.
            return np.zeros(0, np.uint8)
        return np.memmap(path, mode="r")


def _open_archive(path: Path) -> tuple[_Metadata, _Bytes]:
    import sigmf

    archive = sigmf.sigmffile.fromarchive(path, skip_checksum=True)
    # An uncompressed archive is mapped, whereas sigmf unpacks a compressed one into memory.
    content = _map_file(path) if archive.data_file else np.frombuffer(archive.data_buffer.getbuffer(), np.uint8)
    metadata = json.loads(archive.dumps())
    start = archive.data_offset - archive._get_ncd_offset()
    end = archive.data_offset + archive.data_size_bytes + metadata["global"].get("core:trailing_bytes", 0)
    return metadata, content[start:end]


def _open_recording(path: Path, options: dict[str, str]) -> tuple[_Metadata, _Bytes]:
    """Return a recording's SigMF metadata and the bytes of its dataset, including any header and trailing bytes."""
    import sigmf

    metadata_path, default_data_path = get_sigmf_paths(path)
    single_file = next((file for file in (path, Path(f"{path}.sigmf")) if file.is_file()), None)
    if metadata_path.exists() or single_file is None:
        with reraise_as_input_error(f"{metadata_path}:", OSError):
            metadata = json.loads(metadata_path.read_bytes())
        data_path = sigmf.sigmffile.get_dataset_filename_from_metadata(metadata_path, metadata) or default_data_path
        return metadata, _map_file(data_path)
    if single_file.name.endswith(_ARCHIVE_SUFFIXES):
        return _open_archive(single_file)
    if "type" not in options or "rate" not in options:
        raise InputError(
            f"{path}: has no SigMF metadata; state its data type and sample rate, "
            f"as in file:{path},type=cu8,rate=2.048e6"
        )
    return {"global": {}}, _map_file(path)


def _read_phy_config(global_fields: _Metadata, bandwidth_hz: float | None, path: Path) -> PhyConfig:
    """Return the waveform that the metadata states, which must agree with the user's `bandwidth_hz`."""
    stored_bandwidth_hz = global_fields.get("gensec:bandwidth_hz")
    if stored_bandwidth_hz and bandwidth_hz and bandwidth_hz != stored_bandwidth_hz:
        raise InputError(
            f"{path}: was made with a bandwidth of {stored_bandwidth_hz:g} Hz, but bandwidth={bandwidth_hz:g}; "
            "omit --bandwidth"
        )
    values = {
        "bandwidth_hz": stored_bandwidth_hz or bandwidth_hz or FORMAT_2.bandwidth_hz,
        "version": global_fields.get("gensec:air_format", FORMAT_2.version),
    }
    return validate_settings(PhyConfig, values, str(path))


def _check_sample_format(datatype: str, rate_hz: float, channel_count: int, modem_rate_hz: float, path: Path) -> None:
    if not _COMPLEX_DATATYPE_PATTERN.fullmatch(datatype):
        raise InputError(f"{path}: has the data type {datatype}; it must be a complex one, such as cf32_le or cu8")
    min_rate_hz = _MIN_RATE_FRACTION * modem_rate_hz
    if not min_rate_hz <= rate_hz <= _MAX_RATE_HZ:
        raise InputError(
            f"{path}: has a sample rate of {rate_hz:g}; this bandwidth needs {min_rate_hz:g} to {_MAX_RATE_HZ:g}"
        )
    if channel_count != 1:
        raise InputError(f"{path}: has {channel_count} channels; only recordings of one channel can be read")


def _split_captures(metadata: _Metadata, dataset: _Bytes, datatype: str) -> list[NumericArray]:
    """Return a view of shape (sample_count, 2) of the I and Q values of each SigMF capture segment."""
    import sigmf

    captures = metadata.get("captures") or [{"core:sample_start": 0}]
    global_fields = {**metadata["global"], "core:datatype": datatype}
    layout = sigmf.SigMFFile({**metadata, "global": global_fields, "captures": captures})
    layout.data_size_bytes = len(dataset)
    component_dtype = np.dtype(sigmf.sigmffile.dtype_info(datatype)["component_dtype"])
    bytes_per_sample = 2 * component_dtype.itemsize
    views = []
    for capture_index in range(len(captures)):
        start, end = layout.get_capture_byte_boundaries(capture_index)
        capture_bytes = dataset[start : max(end, 0)]
        # If the recorder was killed, the data may end inside a sample.
        usable_size = len(capture_bytes) // bytes_per_sample * bytes_per_sample
        views.append(capture_bytes[:usable_size].view(component_dtype).reshape(-1, 2))
    return views


def _get_full_scale_range(component_dtype: np.dtype[Any]) -> tuple[int, int]:
    """Return the stored values that stand for -1 and 1."""
    if component_dtype.kind == "f":
        return -1, 1
    max_value = np.iinfo(component_dtype).max
    if component_dtype.kind == "i":
        return -max_value, max_value
    return 0, max_value


class RecordingReader:
    """Reads a recording in chunks, converted to complex64 at the modem's sample rate.

    Args:
        name: The recording's path. For a raw capture, append its format, as in `PATH,type=cu8,rate=2.048e6`.
        bandwidth_hz: The signal's bandwidth. By default it is the recording's stated one, or else the modem's default.

    Attributes:
        phy_config: The waveform of the recorded signal.
        sample_count: The recording's length at the modem's sample rate.

    Raises:
        InputError: If the recording is missing, malformed or empty, or its sample format is not supported.
    """

    def __init__(self, name: str | Path, bandwidth_hz: float | None = None) -> None:
        import sigmf

        path, options = _split_options(str(name))
        metadata_path, _ = get_sigmf_paths(path)
        reported_path = metadata_path if metadata_path.exists() else path
        message = f"{reported_path}: is not a valid SigMF recording:"
        with warnings.catch_warnings(), reraise_as_input_error(message, sigmf.error.SigMFError, *_PARSE_ERRORS):
            warnings.simplefilter("ignore")
            metadata, dataset = _open_recording(path, options)
            global_fields = metadata["global"]
            self.phy_config = _read_phy_config(global_fields, bandwidth_hz, reported_path)
            modem_rate_hz = self.phy_config.sample_rate_hz
            datatype = options.get("type") or global_fields["core:datatype"]
            rate_hz = float(options.get("rate") or global_fields.get("core:sample_rate", modem_rate_hz))
            channel_count = global_fields.get("core:num_channels", 1)
            _check_sample_format(datatype, rate_hz, channel_count, modem_rate_hz, reported_path)
            self._captures = _split_captures(metadata, dataset, datatype)
        self._rate_ratio = approximate_rate_ratio(rate_hz, modem_rate_hz)
        # Capture i holds the stored samples from _capture_bounds[i] to _capture_bounds[i + 1].
        self._capture_bounds = np.cumsum([0, *map(len, self._captures)])
        self.sample_count = int(int(self._capture_bounds[-1]) / self._rate_ratio)
        if self.sample_count == 0:
            raise InputError(f"{reported_path}: contains no samples")

    def iterate_chunks(self, chunk_samples: int = CHUNK_SAMPLES) -> Iterator[ComplexArray]:
        """Yield the samples in chunks of up to `chunk_samples`, followed by one chunk of NaN.

        A receiver treats NaN as missing samples. They flush its buffers, and unlike zeros do not bias its DC estimate.
        """
        read_samples = self._read_stored if self._rate_ratio == 1 else self._read_resampled
        for start in range(0, self.sample_count, chunk_samples):
            yield read_samples(start, min(start + chunk_samples, self.sample_count))
        yield np.full(LATENCY_SAMPLES, np.nan, np.complex64)

    def _read_stored(self, start: int, end: int) -> ComplexArray:
        """Read a range of samples at the recording's rate, with full scale at 1 and zeros outside the recording."""
        values = np.zeros((end - start, 2), np.float32)
        low, high = _get_full_scale_range(self._captures[0].dtype)
        overlaps_range = (self._capture_bounds[:-1] < end) & (self._capture_bounds[1:] > start)
        for capture_index in np.flatnonzero(overlaps_range):
            capture_start = self._capture_bounds[capture_index]
            overlap_start = max(start, capture_start)
            stored_values = self._captures[capture_index][overlap_start - capture_start : end - capture_start]
            destination = values[overlap_start - start :][: len(stored_values)]
            with np.errstate(all="ignore"):  # A float recording may hold values that float32 cannot.
                destination[:] = stored_values
                destination -= (low + high) / 2
        samples: ComplexArray = (values / np.float32((high - low) / 2)).view(np.complex64)[:, 0]
        return samples

    def _read_resampled(self, start: int, end: int) -> ComplexArray:
        """Read a range of samples at the modem's rate."""
        from scipy.signal import resample_poly

        # One period of the resampler turns `decimation` stored samples into `interpolation` output samples.
        decimation, interpolation = self._rate_ratio.as_integer_ratio()
        start_period = (start - _RESAMPLING_MARGIN_SAMPLES) // interpolation
        end_period = (end + _RESAMPLING_MARGIN_SAMPLES + interpolation - 1) // interpolation
        stored_samples = self._read_stored(start_period * decimation, end_period * decimation)
        taps = design_low_pass_filter(max(interpolation, decimation))
        resampled: ComplexArray = resample_poly(stored_samples, interpolation, decimation, window=taps)
        offset = start_period * interpolation
        return resampled[start - offset : end - offset].astype(np.complex64)
