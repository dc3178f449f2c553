"""Loads a transmitter's codec together with its input, which is either a list of objects or a stream of frames.

The two are loaded together because `--codec auto` depends on the input, and the input's reader depends on the codec.
"""

from dataclasses import dataclass, replace
from pathlib import Path

from gensec.flowgraph.input_spec import InputSpec
from gensec.runs.codec_config import CodecConfig
from gensec.runs.report_metadata import ReportMetadata, StreamMetadata
from gensec.streaming.frame_sources import PlaybackSource, SocketSource
from gensec_models.base.errors import InputError
from gensec_models.base.medium import Source
from gensec_models.base.modality import Modality
from gensec_models.clouds.formats.bags import is_bag
from gensec_models.clouds.frame_sequence import DEFAULT_FPS, FrameSequence, open_frame_sequence
from gensec_models.clouds.modality import Clouds
from gensec_models.codecs.dispatch import CodecOrDispatcher
from gensec_models.codecs.interface import get_modality
from gensec_tools.commands.codec_setup import load_codec
from gensec_tools.commands.input_files import find_input_files, read_sources
from gensec_tools.commands.options import StreamOptions


@dataclass(frozen=True, kw_only=True)
class TxSetup:
    """A transmitter's codec and input, ready to run.

    Attributes:
        codec_config: The user's codec choice, with `auto` resolved if all inputs need the same codec.
        codec: The codec that `codec_config` describes.
        input_spec: The objects or the stream to send.
        report_metadata: The description of the codec and the input for the run's report.
    """

    codec_config: CodecConfig
    codec: CodecOrDispatcher
    input_spec: InputSpec
    report_metadata: ReportMetadata

    def get_read_errors(self) -> list[str]:
        """Return one message for each input file or frame that could not be read.

        Call this after the run, since a stream is read while it is sent. Malformed messages on a socket are not
        included: they are errors of the program that sent them, and do not affect this command's exit status.
        """
        frame_source = self.input_spec.frame_source
        if isinstance(frame_source, PlaybackSource):
            return list(frame_source.error_messages)
        return list(self.report_metadata.skipped_files or ())


def check_stream_options(
    stream_options: StreamOptions, files: list[Path] | None, tile_count: int, objects_per_burst: int
) -> None:
    """Raise `InputError` if the stream options conflict with the input files, `--tiles` or `--objects-per-burst`."""
    if stream_options.listen and (files or stream_options.topic):
        raise InputError("give either --listen or files (with any --topic) as the input, but not both")
    if tile_count == 1 and objects_per_burst == 1:
        return
    if stream_options.is_real_time:
        raise InputError("a live stream is sent frame by frame; omit --tiles and --objects-per-burst")
    if _contains_bag(files or []):
        raise InputError("a bag is sent frame by frame; omit --tiles and --objects-per-burst")


def _contains_bag(paths: list[Path]) -> bool:
    """Return whether one of `paths` is a ROS bag."""
    return any(is_bag(path) for path in paths)


def _load_first_readable_frame(sequence: FrameSequence) -> list[Source]:
    """Return the first frame that loads. If none does, raise the error of the last one."""
    last_error = InputError("the input contains no frames")
    for load_frame in sequence.iterate_loaders():
        try:
            return load_frame()
        except InputError as error:
            last_error = error
    raise last_error


def _open_playback(modality: Modality, paths: list[Path], stream_options: StreamOptions, repeat: int) -> InputSpec:
    """Open a ROS bag, or a list of files, as a stream with one frame for each message or file."""
    sequence = open_frame_sequence(modality, paths, stream_options.topic, stream_options.is_real_time)
    fps = (stream_options.fps or sequence.fps) if stream_options.is_real_time else None
    frame_source = PlaybackSource(sequence, fps, repeat)
    input_spec = InputSpec(sources=_load_first_readable_frame(sequence), repeat=repeat, frame_source=frame_source)
    if not _contains_bag(paths):
        find_input_files(modality, paths)  # Prints the files that the stream ignores.
    return input_spec


def _open_socket(modality: Modality, address: str, stream_options: StreamOptions, tile_count: int) -> InputSpec:
    """Open a ZeroMQ socket as a stream of point clouds."""
    if not isinstance(modality, Clouds):
        raise InputError("--listen: takes point clouds, but the selected codec sends another type of object")
    fps = (stream_options.fps or DEFAULT_FPS) if stream_options.is_real_time else None
    return InputSpec(sources=[], repeat=0, frame_source=SocketSource(address, modality, tile_count, fps))


def load_tx_setup(
    codec_config: CodecConfig,
    stream_options: StreamOptions,
    files: list[Path] | None,
    *,
    repeat: int | None,
    tile_count: int,
    emd: bool = True,
    has_header: bool = True,
) -> TxSetup:
    """Load the codec, and read the input files or open the input stream.

    Args:
        codec_config: The result of `build_codec_config`.
        stream_options: The options that select a stream. A ROS bag among `files` selects one too.
        files: The input files and directories. None selects the bundled samples.
        repeat: The number of passes over the input, where 0 is unlimited. None means 0 with `--live`, and otherwise 1.
        tile_count: The number of tiles to split each point cloud into.
        emd: Whether point clouds are also scored by the earth mover's distance.
        has_header: False for `--header off`.
    """
    paths = files or []
    if repeat is None:
        repeat = 0 if stream_options.live else 1
    if stream_options.is_real_time or stream_options.listen or stream_options.topic or _contains_bag(paths):
        return _load_stream_setup(codec_config, stream_options, paths, repeat, tile_count, emd, has_header)
    return _load_file_setup(codec_config, paths, repeat, tile_count, emd, has_header)


def _load_file_setup(
    codec_config: CodecConfig, paths: list[Path], repeat: int, tile_count: int, emd: bool, has_header: bool
) -> TxSetup:
    """Load the codec and read all input files. For `auto`, the files are read first, since they select the codec."""
    if codec_config.spec == "auto":
        sources, read_errors = read_sources(codec_config.create_codec(), paths, tile_count)
        codec_config = codec_config.resolve_auto(sources)
        codec, report_metadata = load_codec(codec_config, emd, has_header)
    else:
        codec, report_metadata = load_codec(codec_config, emd, has_header)
        sources, read_errors = read_sources(codec, paths, tile_count)
    return TxSetup(
        codec_config=codec_config,
        codec=codec,
        input_spec=InputSpec(sources=sources, repeat=repeat),
        report_metadata=replace(report_metadata, skipped_files=read_errors),
    )


def _load_stream_setup(
    codec_config: CodecConfig,
    stream_options: StreamOptions,
    paths: list[Path],
    repeat: int,
    tile_count: int,
    emd: bool,
    has_header: bool,
) -> TxSetup:
    """Load the codec and open the stream. For `auto`, the first frame of a stored stream selects the codec."""
    if codec_config.spec == "auto" and not stream_options.listen:
        auto_modality = get_modality(codec_config.create_codec())
        sequence = open_frame_sequence(auto_modality, paths, stream_options.topic, stream_options.is_real_time)
        codec_config = codec_config.resolve_auto(_load_first_readable_frame(sequence))
    codec, report_metadata = load_codec(codec_config, emd, has_header)
    if stream_options.listen:
        input_spec = _open_socket(get_modality(codec), stream_options.listen, stream_options, tile_count)
    else:
        input_spec = _open_playback(get_modality(codec), paths, stream_options, repeat)
    assert input_spec.frame_source
    stream_metadata = StreamMetadata(fps=input_spec.frame_source.fps, topic=stream_options.topic)
    return TxSetup(
        codec_config=codec_config,
        codec=codec,
        input_spec=input_spec,
        report_metadata=replace(report_metadata, stream=stream_metadata),
    )
