"""The commands that have both ends of a link: `gensec loopback`, `gensec link` and `gensec score`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gensec.runs.output_paths import create_run_directory
from gensec_tools.commands import options

DEFAULT_CHANNEL = "awgn"
"""Default channel model of a simulated link."""
DEFAULT_SNR_SCHEDULE = "10"
"""Default `--snr` of a simulated link: 10 dB for all frames."""

_channel_option = options.make_panel_option_factory("Channel")
_SNR_HELP = (
    "The mean Es/N0 per subcarrier, in dB. A schedule such as 20,-5@12,20@24 changes it at the given frame numbers."
)


@options.expand_option_groups
def run_loopback(
    codec_options: options.TransceiverOptions,
    phy_options: options.PhyOptions,
    stream_options: options.StreamOptions,
    files: options.Files = None,
    output_directory: options.Out = None,
    channel: Annotated[str, _channel_option(options.CHANNEL_HELP, metavar="NAME|FILE")] = DEFAULT_CHANNEL,
    snr_schedule: Annotated[str, _channel_option(_SNR_HELP, "--snr", metavar="DB")] = DEFAULT_SNR_SCHEDULE,
    doppler_hz: Annotated[float, _channel_option("The maximum Doppler shift of a fading channel, in Hz.")] = 10,
    delay_spread_ns: Annotated[float, _channel_option("The RMS delay spread of a multipath channel, in ns.")] = 300,
    rician_k_db: Annotated[
        float, _channel_option("The Rician K-factor: the ratio of line-of-sight to scattered power, in dB.")
    ] = 10,
    distance_m: Annotated[
        float | None,
        _channel_option("Add the urban micro (UMi) path loss for this distance. --snr is then the SNR at 10 m."),
    ] = None,
    impairments: Annotated[
        str,
        _channel_option("The simulated radio impairments: hackrf, usrp or NAME=VALUE, separated by commas."),
    ] = "none",
    header: options.Header = "on",
    objects_per_burst: options.ObjectsPerBurst = 1,
    estimator: options.Estimator = options.DEFAULT_ESTIMATOR,
    repeat: options.OpenEndedRepeat = None,
    tiles: options.Tiles = 1,
    keep_symbols: options.KeepSymbols = False,
    emd: options.Emd = True,
) -> None:
    """Send point clouds through a simulated channel, with SNR feedback from the receiver."""
    from gensec.flowgraph.views import create_view
    from gensec.phy.impairments import parse_impairments
    from gensec.phy.snr_schedule import SnrSchedule
    from gensec_models.base.schema import validate_settings
    from gensec_tools.commands import codec_setup, inputs, radio_setup, run_results
    from gensec_tools.simulation import LoopbackConfig

    has_header = header == "on"
    inputs.check_stream_options(stream_options, files, tiles, objects_per_burst)
    SnrSchedule.parse(snr_schedule)  # Rejects an invalid schedule before any weights are loaded.
    config_fields = {
        "snr_db": snr_schedule,
        "channel": {
            "kind": channel,
            "doppler_hz": doppler_hz,
            "delay_spread_ns": delay_spread_ns,
            "rician_k_db": rician_k_db,
            "distance_m": distance_m,
            "impairments": parse_impairments(impairments),
        },
        "coding": codec_setup.build_codec_config(
            codec_options, files, tiles, has_header, has_socket_input=bool(stream_options.listen)
        ),
        "air": radio_setup.build_phy_config(phy_options, over_radio=False),
        "objects_per_burst": objects_per_burst,
        "header": header,
        "estimator": estimator,
        "seed": codec_options.seed,
        "repeat": repeat or 1,
        "tiles": tiles,
    }
    config = validate_settings(LoopbackConfig, config_fields, "loopback")
    run_directory = create_run_directory(output_directory, "loopback")

    tx_setup = inputs.load_tx_setup(
        config.coding, stream_options, files, repeat=repeat, tile_count=tiles, emd=emd, has_header=has_header
    )
    config = config.model_copy(update={"coding": tx_setup.codec_config})
    report_metadata = tx_setup.report_metadata
    if (stream_options.duration_s or repeat == 0) and not tx_setup.input_spec.frame_source:
        report_metadata = replace(report_metadata, is_open_ended=True)
    log = config.run_flowgraph(
        tx_setup.codec,
        tx_setup.input_spec.sources,
        run_directory,
        keep_symbols=keep_symbols,
        on_finish=run_results.report_run,
        input_spec=tx_setup.input_spec,
        view=create_view() if stream_options.live else None,
        duration_s=stream_options.duration_s,
        report_metadata=report_metadata,
    )
    run_results.exit_on_input_errors(tx_setup.get_read_errors(), log.frames)


@options.expand_option_groups
def run_radio_link(
    codec_options: options.TransceiverOptions,
    radio_options: options.RadioPairOptions,
    phy_options: options.PhyOptions,
    stream_options: options.StreamOptions,
    radio: options.TxRadio,
    files: options.Files = None,
    output_directory: options.Out = None,
    repeat: options.OpenEndedRepeat = None,
    tiles: options.Tiles = 1,
    keep_symbols: options.KeepSymbols = False,
    emd: options.Emd = True,
    tx_gain: options.TxGain = None,
    profile: options.Profile = None,
    interval_s: options.Interval = options.DEFAULT_INTERVAL_S,
    estimator: options.Estimator = options.DEFAULT_ESTIMATOR,
    objects_per_burst: options.ObjectsPerBurst = 1,
    keep_channel: options.KeepChannel = False,
) -> None:
    """Transmit, receive and score in one process, with one USRP in a cable loop or two radios on this host."""
    from gensec.flowgraph.radio_link import RadioLink
    from gensec.flowgraph.views import create_view
    from gensec_tools.commands import codec_setup, inputs, radio_setup, run_results

    inputs.check_stream_options(stream_options, files, tiles, objects_per_burst)
    codec_config = codec_setup.build_codec_config(
        codec_options, files, tiles, has_socket_input=bool(stream_options.listen)
    )
    phy_config = radio_setup.build_phy_config(phy_options, over_radio=True)
    tx_settings, rx_settings = radio_setup.build_radio_pair_settings(radio, radio_options, phy_config, tx_gain, profile)
    run_directory = create_run_directory(output_directory, "link")

    tx_setup = inputs.load_tx_setup(codec_config, stream_options, files, repeat=repeat, tile_count=tiles, emd=emd)
    view = create_view() if stream_options.live else None
    radio_sink, radio_source = radio_setup.open_radios(tx_settings, rx_settings)
    radio_link = RadioLink(
        radio_sink=radio_sink,
        radio_source=radio_source,
        interval_s=interval_s,
        report=run_results.report_run,
        keep_symbols=keep_symbols,
        objects_per_burst=objects_per_burst,
        keep_channel=keep_channel,
        view=view,
        duration_s=stream_options.duration_s,
    )
    frames = radio_link.run(
        tx_setup.codec,
        tx_setup.input_spec,
        run_directory,
        replace(tx_setup.report_metadata, tile_count=tiles),
        rate=tx_setup.codec_config.rate,
        max_rate=tx_setup.codec_config.max_rate,
        estimator=estimator,
    )
    run_results.exit_on_input_errors(tx_setup.get_read_errors(), frames)


def score_run_directories(
    run_directories: Annotated[
        list[Path],
        Argument(
            metavar="TX_DIR RX_DIR...",
            help="The output directories of tx and rx. If either was restarted, give all of its directories.",
        ),
    ],
    output_directory: options.Out = None,
    codec: Annotated[
        str | None,
        Option(metavar="SPEC", help="The codec of the runs. It is required unless the objects are point clouds."),
    ] = None,
    emd: options.Emd = True,
) -> None:
    """Match sent and received frames by their headers, and write each frame's metrics as CSV and as a report."""
    from gensec.runs.codec_config import CodecConfig
    from gensec.runs.scoring import score_runs
    from gensec_models.clouds.scan_modality import Scans
    from gensec_tools.commands.run_results import report_run

    score_directory = create_run_directory(output_directory, "score")
    codec_or_modality = CodecConfig(spec=codec).create_codec(emd=emd) if codec else Scans(emd=emd)
    report_settings = {"command": "score", "runs": [str(directory) for directory in run_directories]}
    report_run(score_runs(run_directories, score_directory, report_settings, codec_or_modality))
