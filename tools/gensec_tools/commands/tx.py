"""The `gensec tx` command."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Option

from gensec.runs.output_paths import create_run_directory
from gensec_models.base.errors import InputError
from gensec_models.base.limits import DEFAULT_BURST_MAX_WAIT_S
from gensec_tools.commands import options

if TYPE_CHECKING:
    from gensec_models.base.medium import Source

_MAX_RECORDING_FREQ_HZ = 1e12
"""Upper limit of the carrier frequency in a recording's metadata."""


def _check_recording_options(
    feedback_address: str | None, repeat: int | None, stream_options: options.StreamOptions, freq_hz: float | None
) -> None:
    """Raise `InputError` for the options that a transmission to a recording does not support."""
    if feedback_address or repeat == 0 or stream_options.is_real_time:
        raise InputError(
            "a recording takes every frame once and gives no feedback; omit --feedback, --repeat 0, --live and --fps"
        )
    if freq_hz is not None and not 0 <= freq_hz < _MAX_RECORDING_FREQ_HZ:
        raise InputError(f"--freq {freq_hz}: must be in Hz, such as 915e6")


def _resolve_open_loop_snr_db(snr_db: float | None) -> float:
    """Return `--snr` after checking its range, or the SNR of the fallback mode if it was not given."""
    from gensec.phy.modes import FALLBACK_SNR_DB
    from gensec.phy.snr_schedule import SnrSchedule

    return SnrSchedule.parse(str(FALLBACK_SNR_DB if snr_db is None else snr_db)).get_snr_db(0)


def _reject_scans(sources: Sequence["Source"]) -> None:
    """Raise `InputError` if one of `sources` is a scan, which cannot be encoded for an unknown SNR."""
    from gensec_models.clouds.scan import is_scan

    for source in sources:
        if is_scan(source.item):
            raise InputError(f"{source.path}: a scan can only be encoded for a known SNR; give --snr or --feedback")


@options.expand_option_groups
def run_transmitter(
    codec_options: options.EncoderOptions,
    tuning_options: options.TuningOptions,
    phy_options: options.PhyOptions,
    stream_options: options.StreamOptions,
    feedback_options: options.FeedbackRadioOptions,
    radio: options.RadioOrRecording,
    files: options.Files = None,
    output_directory: options.Out = None,
    feedback_address: Annotated[
        str | None,
        options.make_address_option("Adapt the link to the SNR that the receiver publishes here.", "--feedback"),
    ] = None,
    snr_db: Annotated[
        float | None,
        Option(
            "--snr",
            metavar="DB",
            help="The open-loop SNR: the SNR to encode for when there is no feedback. The default is -15.",
        ),
    ] = None,
    repeat: options.OpenEndedRepeat = None,
    objects_per_burst: options.ObjectsPerBurst = 1,
    max_wait_s: Annotated[
        float,
        options.radio(
            "The longest time that an object waits for others to fill its burst, in seconds.",
            min=0,
            max=options.MAX_TIME_OPTION_S,
        ),
    ] = DEFAULT_BURST_MAX_WAIT_S,
    tiles: options.Tiles = 1,
    keep_symbols: options.KeepSymbols = False,
    tx_gain: options.TxGain = None,
    tx_antenna: options.Antenna = None,
    amplifier: options.Amplifier = False,
    profile: options.Profile = None,
    interval_s: options.Interval = options.DEFAULT_INTERVAL_S,
    header: options.Header = "on",
) -> None:
    """Encode point clouds, and transmit them with a radio or write them to a recording."""
    from gensec.radio.settings import RadioSettings, parse_recording_path
    from gensec_tools.commands import codec_setup, inputs, radio_setup, run_results

    has_header = header == "on"
    inputs.check_stream_options(stream_options, files, tiles, objects_per_burst)
    codec_config = codec_setup.build_codec_config(
        codec_options, files, tiles, has_header, has_socket_input=bool(stream_options.listen)
    )
    recording_path = parse_recording_path(radio)
    phy_config = radio_setup.build_phy_config(phy_options, over_radio=recording_path is None)
    radio_settings = None
    if recording_path:
        _check_recording_options(feedback_address, repeat, stream_options, tuning_options.freq)
    else:
        radio_settings = RadioSettings.parse(
            radio,
            freq_hz=tuning_options.freq,
            sample_rate_hz=tuning_options.sample_rate,
            gain_db=tx_gain,
            antenna=tx_antenna,
            amplifier=amplifier,
            profile=profile,
            phy_config=phy_config,
        )
    feedback_radio = radio_setup.build_feedback_radio_settings(radio_settings, feedback_options)
    snr_source_count = sum([bool(feedback_address), feedback_radio is not None, snr_db is not None])
    if snr_source_count > 1:
        raise InputError("give either --feedback, --feedback-freq or --snr, since each of them determines the SNR")
    open_loop_snr_db = _resolve_open_loop_snr_db(snr_db)
    run_directory = create_run_directory(output_directory, "tx")

    tx_setup = inputs.load_tx_setup(
        codec_config, stream_options, files, repeat=repeat, tile_count=tiles, has_header=has_header
    )
    if snr_source_count == 0:
        _reject_scans(tx_setup.input_spec.sources)

    from gensec_tools.tx_flowgraph import TxConfig, run_tx_flowgraph

    config = TxConfig(
        phy_config=phy_config,
        radio=radio_settings,
        recording_path=recording_path,
        freq_hz=tuning_options.freq,
        feedback_address=feedback_address,
        feedback_radio=feedback_radio,
        open_loop_snr_db=open_loop_snr_db,
        rate=tx_setup.codec_config.rate,
        max_rate=tx_setup.codec_config.max_rate,
        has_header=has_header,
        tile_count=tiles,
        objects_per_burst=objects_per_burst,
        interval_s=interval_s,
        max_wait_s=max_wait_s,
        keep_symbols=keep_symbols,
        has_live_view=stream_options.live,
        duration_s=stream_options.duration_s,
    )
    log = run_tx_flowgraph(
        config, tx_setup.codec, tx_setup.input_spec, tx_setup.report_metadata, run_directory, run_results.report_run
    )
    run_results.exit_on_input_errors(tx_setup.get_read_errors(), log.frames)
