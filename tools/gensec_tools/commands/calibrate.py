"""The commands that measure a pair of radios: `gensec calibrate`, `gensec tone` and `gensec curve`."""

from dataclasses import replace
from typing import Annotated

from typer import Option

from gensec.runs.output_paths import create_run_directory
from gensec.terminal import print_info
from gensec_models.base.errors import InputError
from gensec_tools.commands import options

_MAX_TX_GAIN_HELP = "The highest transmit gain that is safe for the receiver's input."
_NON_MEASUREMENT_PROFILE_FIELDS = {"format_version", "tx_radio", "rx_radio"}


@options.expand_option_groups
def send_calibration_tone(
    tuning_options: options.TuningOptions,
    radio: options.TxRadio,
    tx_gain: options.TxGain = None,
    tx_antenna: options.Antenna = None,
    duration_s: Annotated[
        float, Option(min=1, max=options.MAX_TIME_OPTION_S, help="The length of the tone, in seconds.")
    ] = 60,
) -> None:
    """Transmit the tone that `gensec calibrate --remote` measures on another host."""
    from gensec.blocks.radio_sink import RadioSink
    from gensec.radio.settings import RadioSettings
    from gensec_calibration.remote import transmit_tone

    radio_settings = RadioSettings.parse(
        radio,
        freq_hz=tuning_options.freq,
        sample_rate_hz=tuning_options.sample_rate,
        gain_db=tx_gain,
        antenna=tx_antenna,
    )
    radio_sink = RadioSink(radio_settings, bursts=False)
    print_info(f"Sending a tone for {duration_s:g} s. Press Ctrl-C to stop earlier.")
    transmit_tone(radio_sink, duration_s)


@options.expand_option_groups
def calibrate_radios(
    radio_options: options.RadioPairOptions,
    radio: options.TxRadio,
    max_tx_gain: Annotated[float | None, Option(metavar="DB", help=_MAX_TX_GAIN_HELP)] = None,
    remote: Annotated[
        bool, Option("--remote", help="Do not transmit, but measure the tone of `gensec tone` on another host.")
    ] = False,
    output_directory: options.Out = None,
) -> None:
    """Measure the noise floor, DC offset, IQ imbalance, frequency error and linear gain range, and save a profile."""
    from gensec.blocks.radio_source import RadioSource
    from gensec.phy.config import FORMAT_2
    from gensec_calibration.measurement import run_calibration
    from gensec_calibration.profile_files import write_calibration_results
    from gensec_calibration.remote import measure_remote_tone
    from gensec_tools.commands import radio_setup

    has_local_transmitter = max_tx_gain is not None
    if remote == has_local_transmitter:
        raise InputError("give --max-tx-gain if the transmitter is on this host, or --remote if not, but not both")
    tx_settings, rx_settings = radio_setup.build_radio_pair_settings(radio, radio_options, FORMAT_2)
    run_directory = create_run_directory(output_directory, "calibrate")
    if max_tx_gain is None:
        result = measure_remote_tone(RadioSource(rx_settings), print_info)
    else:
        radio_sink, radio_source = radio_setup.open_radios(tx_settings, rx_settings, bursts=False)
        result = run_calibration(radio_sink, radio_source, max_tx_gain, print_info)
    for name, value in result.profile.model_dump(exclude=_NON_MEASUREMENT_PROFILE_FIELDS).items():
        value_text = "not reached" if value is None else f"{value:g}"
        print_info(f"{name}: {value_text}")
    print_info(f"Profile: {write_calibration_results(result, run_directory)}")


@options.expand_option_groups
def measure_gain_curve(
    codec_options: options.CodecOptions,
    gain_options: options.GainStepOptions,
    phy_options: options.PhyOptions,
    radio: options.TxRadio,
    max_tx_gain: Annotated[float, Option(metavar="DB", help=_MAX_TX_GAIN_HELP)],
    files: options.Files = None,
    output_directory: options.Out = None,
    repeat: options.Repeat = 5,
    rate: Annotated[int, Option(help="The number of real symbols per object.")] = 512,
    columns: options.Columns = None,
) -> None:
    """Step the transmit gain, and plot the measured Chamfer distance against SNR beside the simulated curve."""
    from gensec.flowgraph.input_spec import InputSpec
    from gensec.flowgraph.radio_link import RadioLink
    from gensec.reporting.html_report import report_flowgraph_run
    from gensec.runs.codec_evaluator import CodecEvaluator
    from gensec_calibration.gain_curve import GainCurve
    from gensec_tools.commands import codec_setup, input_files, radio_setup, run_results

    phy_config = radio_setup.build_phy_config(phy_options, over_radio=True)
    tx_settings, rx_settings = radio_setup.build_radio_pair_settings(
        radio, gain_options, phy_config, gain_options.min_tx_gain, gain_options.profile
    )
    run_directory = create_run_directory(output_directory, "curve")

    codec_config = codec_setup.build_codec_config(codec_options)
    constructor_options = dict(codec_config.options)
    if columns:
        constructor_options["columns"] = columns
    codec_config = codec_config.model_copy(update={"rate": rate, "options": constructor_options})
    codec, report_metadata = codec_setup.load_codec(codec_config, emd=False)
    sources, read_errors = input_files.read_sources(codec, files)
    report_metadata = replace(report_metadata, skipped_files=read_errors)

    radio_sink, radio_source = radio_setup.open_radios(tx_settings, rx_settings)
    radio_link = RadioLink(
        radio_sink=radio_sink,
        radio_source=radio_source,
        interval_s=gain_options.interval_s,
        report=report_flowgraph_run,
    )
    gains_db = radio_link.probe_gain_steps_db(max_tx_gain, gain_options.step_db)
    curve = GainCurve.simulate(CodecEvaluator(codec, sources), rate)
    input_spec = InputSpec(sources=sources, repeat=repeat)
    for gain_db in gains_db:
        radio_sink.set_gain(gain_db)
        frames = radio_link.run(codec, input_spec, run_directory / f"gain-{gain_db:g}", report_metadata, rate)
        print_info(str(curve.add_step(gain_db, frames)))
        curve.write_results(run_directory)  # After every step, so that an interrupted run has results.
    print_info(f"Curve: {run_directory / 'curve.png'}")
    run_results.exit_on_input_errors(read_errors)
