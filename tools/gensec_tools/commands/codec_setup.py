"""Converts the codec options of the command line to a `CodecConfig`, and loads that codec."""

from pathlib import Path
from typing import Any

from gensec.link.sender import check_header_setting, check_rate
from gensec.runs.codec_config import CodecConfig
from gensec.runs.report_metadata import ReportMetadata
from gensec.terminal import print_info
from gensec_models.base.errors import InputError
from gensec_models.base.limits import DEFAULT_TARGET_CHAMFER_DISTANCE, POINT_CODEC_RATES
from gensec_models.base.medium import find_files
from gensec_models.base.schema import validate_settings
from gensec_models.clouds.modality import Clouds
from gensec_models.codecs.dispatch import CodecOrDispatcher
from gensec_models.codecs.registry import is_dense_model
from gensec_tools.commands.options import CodecOptions, DecoderOptions, EncoderOptions


def check_photos_option(keypoint_store: Path | None, photos: Path | None, files: list[Path] | None) -> None:
    """Raise `InputError` if `--photos` is given without a keypoint store, or without exactly one input file."""
    if not photos:
        return
    if not (keypoint_store and files and len(find_files(files, Clouds.suffixes)) == 1):
        raise InputError(f"--photos {photos} shows one object, so it requires one point cloud file and --keypoints")


def _parse_rate(rate_option: str) -> int | None:
    """Return the value of `--rate` as a number of real symbols, or None for `auto`."""
    if rate_option == "auto":
        return None
    if not rate_option.isdecimal():
        raise InputError(f"--rate {rate_option}: must be auto or a whole number of real symbols")
    return int(rate_option)


def _collect_constructor_options(codec_options: CodecOptions) -> dict[str, Any]:
    """Return the arguments for the codec's constructor, except the weights, as JSON values."""
    values: dict[str, Any] = {"surface": codec_options.surface, "device": codec_options.device}
    if isinstance(codec_options, EncoderOptions):
        values["target_cd"] = codec_options.target_cd
        values["refine"] = codec_options.refine
        values["attributes"] = codec_options.attributes == "on"
    if isinstance(codec_options, DecoderOptions):
        values["sampler"] = codec_options.sampler
        values["steps"] = codec_options.steps
        values["points"] = codec_options.points
        values["seed"] = codec_options.seed
    if isinstance(codec_options, EncoderOptions):
        values |= _collect_input_options(codec_options)
    return values


def _collect_input_options(encoder_options: EncoderOptions) -> dict[str, Any]:
    """Return the options for reading files and detecting keypoints, but only those that the user gave."""
    values: dict[str, Any] = {}
    if encoder_options.keypoints:
        values["keypoints"] = str(encoder_options.keypoints.absolute())
        values["views"] = encoder_options.views
        values["photos"] = str(encoder_options.photos.absolute()) if encoder_options.photos else None
    if encoder_options.keep_outliers:
        values["keep_outliers"] = True
    if encoder_options.columns:
        values["columns"] = encoder_options.columns
    return values


def _has_point_codec_option(encoder_options: EncoderOptions, rate: int | None) -> bool:
    """Return whether one of the codec options has a value that is meant for the point codec."""
    max_point_rate = POINT_CODEC_RATES[-1]
    has_point_rate = any(limit and limit <= max_point_rate for limit in (rate, encoder_options.max_rate))
    return (
        has_point_rate
        or encoder_options.model != "auto"
        or encoder_options.surface != "auto"
        or encoder_options.target_cd != DEFAULT_TARGET_CHAMFER_DISTANCE
        or encoder_options.refine > 0
        or encoder_options.keypoints is not None
    )


def build_codec_config(
    codec_options: CodecOptions,
    files: list[Path] | None = None,
    tile_count: int = 1,
    has_header: bool = True,
    has_socket_input: bool = False,
) -> CodecConfig:
    """Validate the codec options against each other, without loading any weights.

    For a transmitter, `--codec auto` resolves to the dense codec if `--model` names its weights, and to the point codec
    if any setting is meant for that codec. For a receiver it stays `auto`, since each frame's header names the codec.

    Args:
        codec_options: The codec options of a transmitter, a receiver or both.
        files: The input files and directories.
        tile_count: The value of `--tiles`.
        has_header: False for `--header off`.
        has_socket_input: Whether the point clouds come from `--listen`.

    Raises:
        InputError: An option is invalid, or conflicts with another.
    """
    spec = codec_options.codec
    config_fields: dict[str, Any] = {"rate": None}
    if isinstance(codec_options, EncoderOptions):
        check_photos_option(codec_options.keypoints, codec_options.photos, files)
        if tile_count > 1 and (codec_options.photos or not has_header):
            raise InputError(f"--tiles {tile_count} cannot be combined with --photos or --header off")
        rate = _parse_rate(codec_options.rate)
        config_fields["rate"] = rate
        if codec_options.max_rate:
            config_fields["max_rate"] = codec_options.max_rate
        link_needs_point_codec = tile_count > 1 or not has_header or (has_socket_input and not rate)
        if spec == "auto" and is_dense_model(codec_options.model):
            spec = "dense"
        elif spec == "auto" and (link_needs_point_codec or _has_point_codec_option(codec_options, rate)):
            spec = "default"

    constructor_options = _collect_constructor_options(codec_options)
    if codec_options.model != "auto":
        # The dispatcher behind `auto` holds both codecs, and takes their weights as separate arguments.
        is_dispatcher_dense_model = spec == "auto" and is_dense_model(codec_options.model)
        constructor_options["dense_model" if is_dispatcher_dense_model else "model"] = codec_options.model
    return validate_settings(CodecConfig, {"spec": spec, "options": constructor_options, **config_fields}, "codec")


def load_codec(
    config: CodecConfig, emd: bool = True, has_header: bool = True
) -> tuple[CodecOrDispatcher, ReportMetadata]:
    """Construct the codec, and print the device that it runs on.

    Args:
        config: The codec and its rate.
        emd: Whether point clouds are also scored by the earth mover's distance.
        has_header: False for `--header off`.

    Returns:
        The codec, and its description for the run's report.

    Raises:
        InputError: The codec does not support the rate, or it needs a header and `has_header` is False.
    """
    codec = config.create_codec(emd=emd)
    check_rate(codec, config.rate, config.max_rate)
    check_header_setting(codec, has_header)
    if codec.device_description:
        print_info(f"Device: {codec.device_description}")
    report_metadata = ReportMetadata(
        coding=config.model_dump(mode="json"), codec_description=codec.describe(), device=codec.device_description
    )
    return codec, report_metadata
