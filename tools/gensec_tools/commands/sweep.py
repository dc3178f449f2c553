"""The commands `gensec sweep` and `gensec plot`. Slow imports are inside the functions, so that `--help` is fast."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from gensec.runs.output_paths import create_run_directory
from gensec.terminal import print_info
from gensec_models.base.errors import InputError
from gensec_tools.commands import options

if TYPE_CHECKING:
    from gensec.sweeps.chart import Chart
    from gensec.sweeps.config import SweepConfig
    from gensec.sweeps.journal import ResumableSweep
    from gensec.sweeps.traces import Trace

_DEFAULT_SWEEP_NAME = "default"

_XAxisOption = Annotated[
    Literal["snr", "rate", "airtime", "symbols", "bits", "ratio", "energy", "latency", "gain"] | None,
    Option(help="Plot this quantity on the horizontal axis."),
]
_MetricOption = Annotated[
    str | None, Option(help="Plot this metric on the vertical axis.", show_default="the codec's first metric")
]
_WidthOption = Annotated[
    Literal["column", "page"] | None,
    Option(help="Size the figure for one column or the full page of a paper.", show_default="column for one panel"),
]


def _print_summary(chart: "Chart", output_directory: Path) -> None:
    """Print a chart's means, BD-rates and conditions, and the path of its report."""
    from gensec.sweeps import tabulation
    from gensec.sweeps.export import format_markdown_table

    for table in (tabulation.tabulate_means(chart), tabulation.tabulate_bd_rates(chart)):
        if table.rows:
            for line in format_markdown_table(table).splitlines():
                print_info(line)
            print_info("")
    print_info(chart.conditions_caption)
    print_info(f"Report: {output_directory / 'report.html'}")


def _split_list_option(text: str | None) -> list[str] | str | None:
    """Split a comma-separated option. An absent or empty option is returned unchanged."""
    return text.split(",") if text else text


def _repeat_curves_for_estimators(curves: list[dict[str, Any]], estimators: list[str]) -> list[dict[str, Any]]:
    """Repeat each curve once for each estimator, except for curves at symbol level, which use no estimator."""
    if not curves[0]["codec"]:
        return [{"estimator": estimator} for estimator in estimators]
    symbol_curves = []
    waveform_curves = []
    for curve in curves:
        curve_without_estimator = curve | {"estimator": None}
        if curve.get("level") == "symbols":
            symbol_curves.append(curve)
        elif curve_without_estimator not in waveform_curves:
            waveform_curves.append(curve_without_estimator)
    return symbol_curves + [curve | {"estimator": estimator} for curve in waveform_curves for estimator in estimators]


def _build_sweep_config(
    name_or_path: str,
    overrides: dict[str, object],
    phy_options: options.PhyOptions,
    estimators: list[str] | None,
    columns: str | None,
    uses_radio: bool,
) -> "SweepConfig":
    """Read a sweep file and apply the command line's options. An entry of `overrides` that is None has no effect."""
    from gensec.sweeps.config import SweepConfig, load_sweep_config
    from gensec_models.base.schema import validate_settings
    from gensec_tools.commands import radio_setup

    file_config = load_sweep_config(name_or_path)
    values = file_config.model_dump()
    values["air"] = radio_setup.build_phy_config(phy_options, uses_radio, file_config.air)
    if estimators or uses_radio:
        values["level"] = "waveform"
    if uses_radio and values["x"] == "snr":
        values["x"] = "gain"
    values |= {name: value for name, value in overrides.items() if value is not None}
    if estimators:
        values["curves"] = _repeat_curves_for_estimators(values["curves"], estimators)
    if columns:
        for curve in values["curves"]:
            curve["options"] = curve.get("options", {}) | {"columns": columns}
    return validate_settings(SweepConfig, values, "sweep")


def _create_radio_sweep(
    config: "SweepConfig",
    output_directory: Path,
    radio: str,
    gain_steps: options.GainStepOptions,
    max_tx_gain_db: float | None,
    allow_auto_rate: bool,
) -> "ResumableSweep":
    """Open the radios, and create a sweep that steps the TX gain up to `max_tx_gain_db`."""
    from gensec.flowgraph.radio_link import RadioLink
    from gensec.reporting.html_report import write_run_report
    from gensec.sweeps.radio_sweep import RadioSweep, check_radio_sweep_settings
    from gensec_tools.commands import radio_setup

    if max_tx_gain_db is None:
        raise InputError(
            "sweep: --radio needs --max-tx-gain, the highest TX gain that is safe for the receiver's input"
        )
    check_radio_sweep_settings(config)
    radio_settings = radio_setup.build_radio_pair_settings(
        radio, gain_steps, config.air, gain_steps.min_tx_gain, gain_steps.profile
    )
    radio_link = RadioLink(*radio_setup.open_radios(*radio_settings), gain_steps.interval_s, write_run_report)
    gains_db = radio_link.probe_gain_steps_db(max_tx_gain_db, gain_steps.step_db)
    return RadioSweep(config, output_directory, radio_link, gains_db, allow_auto_rate)


@options.expand_option_groups
def run_sweep_command(
    gain_steps: options.GainStepOptions,
    phy_options: options.PhyOptions,
    file: Annotated[
        str,
        Argument(metavar="[SWEEP]", help="Run this bundled sweep or YAML file. Options override its settings."),
    ] = _DEFAULT_SWEEP_NAME,
    out: Annotated[
        Path | None,
        options.make_output_option("Write the results here. If the directory holds an unfinished sweep, resume it."),
    ] = None,
    codec: Annotated[
        list[str] | None, Option(metavar="SPEC", help="Measure this codec. Repeat the option for each curve.")
    ] = None,
    estimator: Annotated[
        list[str] | None,
        Option(metavar="NAME|PATH", help="Measure each curve with this channel estimator. Repeat it to compare them."),
    ] = None,
    data: Annotated[
        list[Path] | None, Option(exists=True, help="Send the objects of this data set, file or directory.")
    ] = None,
    columns: options.Columns = None,
    split: Annotated[Literal["train", "val", "test"] | None, Option(help="Send this split of the data set.")] = None,
    channel: Annotated[
        str | None, Option(metavar="A,B", help="Simulate these channel models or measured channel files.")
    ] = None,
    snr: Annotated[str | None, Option(metavar="DB,DB", help="Measure at these mean SNRs.")] = None,
    rate: Annotated[
        str | None, Option(metavar="N,N", help="Send this many real symbols per frame. With auto, the codec chooses.")
    ] = None,
    equal: Annotated[
        Literal["airtime", "rate"] | None,
        Option(help="Give the baselines the same total airtime as the first curve, or the same rate."),
    ] = None,
    level: Annotated[
        Literal["symbols", "waveform"] | None,
        Option(help="Simulate only the symbols, with a known channel, or the whole waveform through the modem."),
    ] = None,
    header: Annotated[Literal["on", "off"] | None, Option(help="Send frames with or without a header.")] = None,
    objects: Annotated[int | None, Option(help="Send at most this many distinct objects.")] = None,
    frames: Annotated[int | None, Option(help="Send at least this many frames for each point.")] = None,
    x: _XAxisOption = None,
    metric: _MetricOption = None,
    width: _WidthOption = None,
    seed: Annotated[int | None, Option(help="Draw the fading and the noise from this random seed.")] = None,
    radio: Annotated[
        str | None,
        options.radio("Measure over this radio by stepping its TX gain, instead of simulating.", metavar="KIND"),
    ] = None,
    max_tx_gain: Annotated[
        float | None,
        options.radio("Never exceed this TX gain. It must be safe for the receiver's input.", metavar="DB"),
    ] = None,
) -> None:
    """Measure codecs and baselines by channel, SNR and rate, and write tables and figures."""
    if radio and (channel or snr or level or equal == "airtime"):
        raise InputError(
            "sweep: --channel, --snr, --level and --equal airtime apply only to simulations; omit them, or omit --radio"
        )
    if not radio and (max_tx_gain is not None or gain_steps != options.GainStepOptions()):
        raise InputError("sweep: radio options, such as --max-tx-gain and --freq, need --radio; add it, or omit them")
    overrides: dict[str, object] = {
        "title": "Sweep" if codec else None,
        "curves": [{"codec": spec} for spec in codec] if codec else None,
        "channels": _split_list_option(channel),
        "snrs_db": _split_list_option(snr),
        "rates": _split_list_option(rate),
        "equal_airtime": equal == "airtime" if equal else None,
        "level": level,
        "header": header,
        "data": [str(path) for path in data] if data else None,
        "split": split,
        "objects": objects,
        "frames": frames,
        "seed": seed,
        "x": x,
        "metric": metric,
    }
    config = _build_sweep_config(file, overrides, phy_options, estimator, columns, uses_radio=bool(radio))

    import torch

    from gensec.sweeps.codec_sweep import create_simulated_sweep
    from gensec.sweeps.export import write_sweep_results

    # Frames are processed one at a time, and floating-point sums must not depend on the number of cores.
    torch.set_num_threads(1)
    output_directory = out or create_run_directory(None, "sweep")
    allow_auto_rate = file == _DEFAULT_SWEEP_NAME and not rate
    if radio:
        experiment = _create_radio_sweep(config, output_directory, radio, gain_steps, max_tx_gain, allow_auto_rate)
    else:
        experiment = create_simulated_sweep(config, output_directory, allow_auto_rate)
    print_info(f"Writing results to {output_directory}. If interrupted, resume with --out {output_directory}.")
    experiment.run()
    chart = write_sweep_results(experiment, output_directory, width)
    _print_summary(chart, output_directory)


def _select_traces(traces: list["Trace"], selection: str | None) -> list["Trace"]:
    """Return the traces that `--curves` lists by number, in that order. Without a selection, return all."""
    traces_by_number = {str(number): trace for number, trace in enumerate(traces, start=1)}
    numbers = selection.replace(" ", "").split(",") if selection else list(traces_by_number)
    if not numbers or any(number not in traces_by_number for number in numbers):
        choices = "; ".join(f"{number}: {trace.label}" for number, trace in traces_by_number.items())
        raise InputError(f"--curves {selection} names a curve that does not exist; choose from {choices}")
    return [traces_by_number[number] for number in numbers]


def run_plot_command(
    sweeps: Annotated[
        list[Path], Argument(exists=True, metavar="SWEEP...", help="Read the finished sweeps in these directories.")
    ],
    out: options.Out = None,
    curves: Annotated[
        str | None, Option(metavar="N,N", help="Draw only these curves. They are numbered from 1 across all sweeps.")
    ] = None,
    label: Annotated[
        list[str] | None, Option(help="Use this text in the legend. Repeat the option once for each curve.")
    ] = None,
    title: Annotated[str | None, Option(help="Use this title instead of the first sweep's.")] = None,
    x: _XAxisOption = None,
    metric: _MetricOption = None,
    width: _WidthOption = None,
) -> None:
    """Draw the curves of finished sweeps, of any release, in one figure and table. Nothing is measured."""
    from gensec.sweeps.chart import Chart
    from gensec.sweeps.export import write_chart
    from gensec.sweeps.traces import read_traces

    traces = _select_traces(read_traces(sweeps), curves)
    if label:
        if len(label) != len(traces):
            raise InputError(f"--label was given {len(label)} times for {len(traces)} curves; give it once for each")
        traces = [trace.with_label(text) for trace, text in zip(traces, label, strict=True)]
    chart = Chart(traces, title=title, x_axis_name=x, metric_name=metric)
    output_directory = create_run_directory(out, "plot")
    write_chart(chart, output_directory, width)
    _print_summary(chart, output_directory)
