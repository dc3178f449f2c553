"""The `gensec rx` and `gensec decode` commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gensec.runs.output_paths import create_run_directory
from gensec_models.base.errors import InputError
from gensec_models.base.limits import POINT_CODEC_RATES
from gensec_tools.commands import options


@options.expand_option_groups
def run_receiver(
    codec_options: options.DecoderOptions,
    tuning_options: options.TuningOptions,
    feedback_options: options.FeedbackRadioOptions,
    radio: options.RadioOrRecording,
    files: Annotated[
        list[Path] | None, Argument(metavar="[FILE|DIR]...", help="The inputs that tx sends, for --score.")
    ] = None,
    live: options.Live = False,
    score: Annotated[
        bool, Option("--score", help="Score each frame against a local copy of the inputs that tx sends.")
    ] = False,
    topic: options.Topic = None,
    publish_address: Annotated[
        str | None, options.make_address_option("Publish each decoded point cloud at this address.", "--publish")
    ] = None,
    output_directory: options.Out = None,
    feedback_address: Annotated[
        str | None, options.make_address_option("Publish the measured SNR for tx at this address.", "--feedback")
    ] = None,
    max_rate: Annotated[
        int | None,
        Option(
            min=POINT_CODEC_RATES[0],
            max=options.MAX_RATE,
            help="Ask tx, through the feedback, to send at most this many real symbols per frame.",
        ),
    ] = None,
    output_recording_path: Annotated[
        Path | None,
        Option("--record", metavar="PATH", help="Also save the samples as a SigMF recording, at 8 bytes per sample."),
    ] = None,
    forward_address: Annotated[
        str | None,
        options.make_address_option("Do not decode, but offer the symbols to `gensec decode` here.", "--forward"),
    ] = None,
    max_frame_count: options.FrameCount = None,
    duration_s: options.Duration = None,
    keep_symbols: options.KeepSymbols = False,
    rx_gain: options.RxGain = None,
    rx_antenna: options.Antenna = None,
    amplifier: options.Amplifier = False,
    profile: options.Profile = None,
    estimator: options.Estimator = options.DEFAULT_ESTIMATOR,
    bandwidth: options.Bandwidth = None,
    keep_channel: options.KeepChannel = False,
) -> None:
    """Receive bursts from a radio or a recording, and decode their objects."""
    from gensec.radio.settings import RadioSettings, parse_recording_path
    from gensec.runs.report_metadata import ReportMetadata
    from gensec_tools.commands import codec_setup, radio_setup, run_results

    codec_config = codec_setup.build_codec_config(codec_options)
    input_recording_path = parse_recording_path(radio)
    run_directory = create_run_directory(output_directory, "rx")
    phy_config = radio_setup.build_phy_config(options.PhyOptions(bandwidth=bandwidth), over_radio=False)
    radio_settings = None
    if input_recording_path is None:
        radio_settings = RadioSettings.parse(
            radio,
            freq_hz=tuning_options.freq,
            sample_rate_hz=tuning_options.sample_rate,
            gain_db=rx_gain,
            antenna=rx_antenna,
            amplifier=amplifier,
            profile=profile,
            phy_config=phy_config,
        )
    elif output_recording_path or profile or max_frame_count or duration_s:
        raise InputError("a recording is read whole and unmodified; omit --record, --profile, --count and --duration-s")
    if (files or topic) and not score:
        raise InputError("input files need --score, and so does --topic; rx reads them only to score frames")
    if forward_address and (score or live or publish_address):
        raise InputError("--forward does not decode frames; omit --score, --live and --publish")
    feedback_radio = radio_setup.build_feedback_radio_settings(radio_settings, feedback_options)
    if feedback_radio and feedback_address:
        raise InputError("give either --feedback or --feedback-freq, but not both")
    if live and codec_config.spec == "auto":
        # Like `auto`, `compare` selects the decoder by each frame's header, but it loads every codec at the start.
        codec_config = codec_config.model_copy(update={"spec": "compare"})

    from gensec_tools.rx_flowgraph import RxConfig, RxRunner

    config = RxConfig(
        radio=radio_settings,
        input_recording_path=input_recording_path,
        bandwidth_hz=bandwidth,
        output_recording_path=output_recording_path,
        freq_hz=tuning_options.freq,
        estimator=estimator,
        max_rate=max_rate,
        feedback_address=feedback_address,
        feedback_radio=feedback_radio,
        forward_address=forward_address,
        publish_address=publish_address,
        reference_paths=(files or []) if score else None,
        reference_topic=topic,
        keep_symbols=keep_symbols,
        keep_channel=keep_channel,
        has_live_view=live,
        max_frame_count=max_frame_count,
        duration_s=duration_s,
    )
    runner = RxRunner(config)
    if forward_address:
        # A forwarding receiver loads no codec, and therefore does not import PyTorch.
        runner.run(None, ReportMetadata(), run_directory, run_results.report_run)
    else:
        codec, report_metadata = codec_setup.load_codec(codec_config)
        runner.run(codec, report_metadata, run_directory, run_results.report_run)


@options.expand_option_groups
def decode_forwarded_symbols(
    codec_options: options.DecoderOptions,
    symbols_address: Annotated[
        str, options.make_address_option("The address at which `gensec rx --forward` offers its symbols.", "--symbols")
    ],
    output_directory: options.Out = None,
    max_frame_count: options.FrameCount = None,
    duration_s: options.Duration = None,
    keep_symbols: options.KeepSymbols = False,
) -> None:
    """Decode objects from the symbols that a receiver on another host forwards."""
    from gensec.blocks.symbol_source import SymbolSource
    from gensec_tools.commands import codec_setup, run_results
    from gensec_tools.rx_flowgraph import run_decoder_flowgraph

    symbol_source = SymbolSource(symbols_address)
    run_directory = create_run_directory(output_directory, "decode")
    codec, report_metadata = codec_setup.load_codec(codec_setup.build_codec_config(codec_options))
    report_settings = report_metadata.to_settings() | {"command": "decode", "symbols": symbols_address}
    run_decoder_flowgraph(
        symbol_source,
        codec,
        report_settings,
        run_directory,
        run_results.report_run,
        keep_symbols=keep_symbols,
        max_frame_count=max_frame_count,
        duration_s=duration_s,
    )
