"""Saves a run as a regression case, and checks a case by repeating the run offline.

A loopback case repeats the whole chain from its sources and seed. A recording case runs only the modem on stored
samples, so it stays valid when a codec is retrained.
"""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import yaml

from gensec.estimation import open_estimator
from gensec.link.deframer import Deframer
from gensec.link.messages import ReceivedSymbols
from gensec.link.rx_diagnostics import CSI_FILE_NAME
from gensec.phy.channel_models import is_measured_channel
from gensec.radio.recording_reader import RecordingReader
from gensec.radio.recording_writer import RecordingWriter
from gensec.runs.codec_config import resolve_file_path
from gensec.runs.records import Report, read_report
from gensec_models.base.atomic import write_atomic
from gensec_models.base.errors import InputError, reraise_as_input_error
from gensec_models.base.medium import Source, Tile
from gensec_models.base.schema import read_yaml_settings, validate_settings
from gensec_models.codecs.dispatch import CodecOrDispatcher
from gensec_tools.legacy import regression_cases as legacy
from gensec_tools.regression_case import FrameResult, RegressionCase, compare_frames, compare_symbols
from gensec_tools.simulation import LoopbackConfig

CASE_FILE_NAME = "case.yaml"
_RECORDING_NAME = "air"
"""Name of a case's SigMF recording, without the suffix."""
_SYMBOLS_FILE_NAME = "symbols.npy"


def _demodulate_recording(recording_path: Path, estimator: str | None) -> list[ReceivedSymbols]:
    """Return every frame in a recording, without decoding it. An `estimator` of None selects the default."""
    reader = RecordingReader(recording_path)
    deframer = Deframer(reader.phy_config, estimator=open_estimator(estimator or "lmmse"))
    frames: list[ReceivedSymbols] = []
    for chunk in reader.iterate_chunks():
        frames += deframer.push(chunk)
    frames += deframer.push(np.zeros(0, np.complex64), is_idle=True)
    return frames


def _replace_channel_file(config: LoopbackConfig, channel_path: str | Path) -> LoopbackConfig:
    """Return a copy of `config` that reads its measured channel from `channel_path`."""
    channel = config.channel.model_copy(update={"kind": str(channel_path)})
    return config.model_copy(update={"channel": channel})


def _read_repeatable_config(report: Report, run_directory: Path) -> LoopbackConfig:
    """Return the settings of a loopback run, or raise `InputError` if the run cannot serve as a case."""
    if "stream" in report.settings:
        raise InputError(
            f"{run_directory}: a stream cannot be run again with identical frames; save a loopback of its files instead"
        )
    stored_fields = {name: value for name, value in report.settings.items() if name in LoopbackConfig.model_fields}
    config = legacy.restore_phy_format(validate_settings(LoopbackConfig, stored_fields, str(run_directory)))
    for frame in report.frames:
        if frame.metrics and "cd" not in frame.metrics and "d1_db" not in frame.metrics:
            raise InputError(
                f"{run_directory}: its objects have no CD or D1 to check; save a recording of them as the case instead"
            )
    has_all_frames = len(report.frames) == report.settings["objects"] * config.repeat
    if not has_all_frames or any(frame.status == "interrupted" for frame in report.frames):
        raise InputError(f"{run_directory}: the run was interrupted; only a complete run can be saved as a case")
    return config


def _create_loopback_case(report: Report, run_directory: Path, case_directory: Path) -> RegressionCase:
    """Copy a loopback run's inputs to `case_directory`, and return the case."""
    config = _read_repeatable_config(report, run_directory)
    first_pass_frames = report.frames[: report.settings["objects"]]
    source_names = tuple(str(frame.reference) for frame in first_pass_frames)
    original_names = {}
    if "surface_sha256" in report.settings:  # Only the surface model uses the points that a source was sampled from.
        original_names = {str(frame.reference): frame.original for frame in first_pass_frames if frame.original}
    for file_name in (*source_names, *original_names.values()):
        write_atomic(case_directory / file_name, (run_directory / file_name).read_bytes())

    if is_measured_channel(config.channel.kind):
        with reraise_as_input_error(f"{config.channel.kind}:", OSError):
            write_atomic(case_directory / CSI_FILE_NAME, Path(config.channel.kind).read_bytes())
        config = _replace_channel_file(config, CSI_FILE_NAME)
    # Weights and codec files are not copied, so the case refers to them by absolute path.
    config = config.model_copy(
        update={"coding": config.coding.resolve_paths(), "estimator": resolve_file_path(config.estimator)}
    )
    case = RegressionCase(
        loopback=config,
        sources=source_names,
        originals=original_names,
        frames=tuple(FrameResult.from_record(frame) for frame in report.frames),
    )
    if report.format_version <= legacy.LAST_LEGACY_REPORT_VERSION:
        return case.model_copy(update={"format_version": legacy.LAST_LEGACY_CASE_VERSION})
    return case


def _copy_recording(source_path: Path, destination_path: Path) -> None:
    """Convert a recording in any supported format to a plain SigMF recording."""
    reader = RecordingReader(source_path)
    writer = RecordingWriter(destination_path, None, reader.phy_config)
    # `pairwise` omits the last chunk, which is padding that only flushes a receiver.
    for chunk, _ in pairwise(reader.iterate_chunks()):
        writer.write(chunk)
    writer.close()


def _create_recording_case(recording_path: Path, case_directory: Path, estimator: str | None) -> RegressionCase:
    """Write a recording and its demodulated symbols to `case_directory`, and return the case."""
    frames = _demodulate_recording(recording_path, estimator)
    if not frames:
        raise InputError(f"{recording_path}: the recording contains no frame to check")
    _copy_recording(recording_path, case_directory / _RECORDING_NAME)
    np.save(case_directory / _SYMBOLS_FILE_NAME, np.concatenate([frame.symbols for frame in frames]))
    return RegressionCase(
        estimator=resolve_file_path(estimator),
        frames=tuple(FrameResult.from_received_symbols(frame) for frame in frames),
    )


def _create_case_files(run_path: Path, report: Report | None, case_directory: Path) -> RegressionCase:
    """Write all files of a case except case.yaml. `report` is None if `run_path` is a recording."""
    if report is None:
        return _create_recording_case(run_path, case_directory, estimator=None)
    if report.settings.get("command") == "loopback":
        return _create_loopback_case(report, run_path, case_directory)
    recording_path = report.settings.get("recording")
    if not recording_path:
        raise InputError(f"{run_path}: cannot be run again offline; a case needs a loopback or a run with a recording")
    return _create_recording_case(Path(recording_path), case_directory, report.settings.get("estimator"))


def create_case(run_path: Path, case_directory: Path) -> RegressionCase:
    """Save a run as a regression case.

    Args:
        run_path: The directory of a loopback run or of a run that wrote or read a recording, or a recording itself.
        case_directory: The directory to create. It appears only once the case is complete.

    Raises:
        InputError: `case_directory` exists, or the run cannot be repeated offline.
    """
    if case_directory.exists():
        raise InputError(f"{case_directory}: already exists; choose another name, or remove it")
    report = read_report(run_path) if run_path.is_dir() else None
    case_directory.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=case_directory.parent) as temporary_directory:
        staging_directory = Path(temporary_directory, "case")
        staging_directory.mkdir()
        case = _create_case_files(run_path, report, staging_directory)
        case_yaml = yaml.safe_dump(case.model_dump(mode="json"), sort_keys=False)
        (staging_directory / CASE_FILE_NAME).write_text(case_yaml, encoding="utf-8")
        staging_directory.rename(case_directory)
    return case


def find_case_directories(search_paths: Sequence[Path]) -> list[Path]:
    """Return the sorted directories of all cases in or below `search_paths`.

    Raises:
        InputError: One of the paths contains no case.
    """
    case_directories = []
    for search_path in search_paths:
        case_files = list(search_path.rglob(CASE_FILE_NAME))
        if not case_files:
            raise InputError(f"{search_path}: holds no case ({CASE_FILE_NAME} is missing)")
        case_directories += [case_file.parent for case_file in case_files]
    return sorted(case_directories)


def _load_case_sources(
    case: RegressionCase, case_directory: Path, codec: CodecOrDispatcher, tile_count: int
) -> list[Source]:
    """Load the objects of a loopback case. Each run of `tile_count` consecutive sources came from one file."""
    originals = {name: codec.load(case_directory / file_name) for name, file_name in case.originals.items()}
    sources = []
    for index, name in enumerate(case.sources):
        path = case_directory / name
        tile = Tile(index % tile_count, tile_count) if tile_count > 1 else None
        sources.append(Source(path, codec.load(path), tile=tile, original=originals.get(name)))
    return sources


def _rerun_loopback(
    config: LoopbackConfig, case: RegressionCase, case_directory: Path, device: str
) -> list[FrameResult]:
    """Send the sources of `case` through the loopback `config`, with the codec on `device`."""
    codec_config = config.coding.model_copy(update={"options": config.coding.options | {"device": device}})
    codec = codec_config.create_codec(optional_names=("seed", "device"))
    codec = legacy.restore_codec_weights(codec, case.format_version)
    sources = _load_case_sources(case, case_directory, codec, config.tiles)
    with TemporaryDirectory() as run_directory:
        log = config.run_flowgraph(codec, sources, Path(run_directory))
        return [FrameResult.from_record(frame) for frame in read_report(log.directory).frames]


def _check_recording_case(case: RegressionCase, case_directory: Path) -> list[str]:
    """Demodulate a case's recording. Compare the frames, and if they match, their symbols."""
    frames = _demodulate_recording(case_directory / _RECORDING_NAME, case.estimator)
    failures = compare_frames(case, [FrameResult.from_received_symbols(frame) for frame in frames])
    if failures:
        return failures
    stored_symbols = np.load(case_directory / _SYMBOLS_FILE_NAME)
    return compare_symbols(stored_symbols, [frame.symbols for frame in frames], case.tolerances.symbol_error_db)


def check_case(case_directory: Path, device: str) -> list[str]:
    """Repeat a case's run, and compare the results with the stored ones.

    Args:
        case_directory: The directory that holds case.yaml.
        device: The value of `--device` for the codec of a loopback case.

    Returns:
        One message for each result that is worse than its tolerance allows. The list is empty if the case passes.
    """
    case = read_yaml_settings(RegressionCase, case_directory / CASE_FILE_NAME, is_pyyaml_output=True)
    if case.loopback is None:
        return _check_recording_case(case, case_directory)
    config = legacy.restore_phy_format(case.loopback)
    if is_measured_channel(config.channel.kind):
        config = _replace_channel_file(config, case_directory / config.channel.kind)
    return compare_frames(case, _rerun_loopback(config, case, case_directory, device))
