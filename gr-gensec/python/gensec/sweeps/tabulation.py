"""The tables of a chart: the means, the paired differences to the first curve, and the BD-rates."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gensec.reporting.html_report import Table
from gensec.sweeps.bd_rate import compute_bd_rate
from gensec.sweeps.chart import Chart, Panel, format_channel_title, get_rate, get_signal_level
from gensec.sweeps.confidence_intervals import compute_half_width
from gensec.sweeps.points import SweepPoint
from gensec.sweeps.traces import Trace
from gensec.sweeps.x_axes import X_AXES
from gensec_models.base.arrays import FloatArray

_LABEL_COLUMN_COUNT = 2
"""Each row begins with its panel's title and its curve's label."""
_MIN_ROUNDED_OUTAGE_FRACTION = 0.005
"""A smaller fraction of outages would be rounded to 0%, so it is shown as <1%."""
_MAX_BD_RATE_OUTAGE_FRACTION = 0.5
"""A point with this fraction of outages, or more, is left out of BD-rates."""


class PairedDifference(NamedTuple):
    """The mean per-object difference of a metric between two curves, and the half width of its 95% interval."""

    mean: float
    half_width: float


def _format_interval(mean: float, half_width: float, always_signed: bool = False) -> str:
    """Format `mean ± half_width`, with both rounded to the second significant digit of the half width."""
    sign = "+" if always_signed else ""
    if not half_width:
        return f"{mean:{sign}.3g} ± 0"
    decimal_count = max(1 - int(np.floor(np.log10(half_width))), 0)
    return f"{mean:{sign}.{decimal_count}f} ± {half_width:.{decimal_count}f}"


def _tabulate_points(chart: Chart, format_cell: Callable[[Trace, SweepPoint], str], title: str, note: str) -> Table:
    """Make a row for each panel and curve, and a column for each signal level or rate. Omit those with no text."""
    get_column = get_signal_level if chart.is_x_signal_level else get_rate
    columns = sorted({get_column(point) for trace in chart.traces for point in trace.points})
    rows = []
    for panel_title, panel in chart.group_into_panels().items():
        for trace_index, points in panel.items():
            trace = chart.traces[trace_index]
            cells = {get_column(point): format_cell(trace, point) for point in points}
            if any(cells.values()):
                rows.append([panel_title, trace.label, *(cells.get(column, "") for column in columns)])
    titles = [title, "codec", *(column.label for column in columns)]
    used_indices = [
        index for index in range(len(titles)) if index < _LABEL_COLUMN_COUNT or any(row[index] for row in rows)
    ]
    return Table(
        column_titles=[titles[index] for index in used_indices],
        rows=[[row[index] for index in used_indices] for row in rows],
        note=note,
    )


def _compares_simulation_levels(chart: Chart) -> bool:
    """Return whether the chart shows one codec of one sweep against SNR, at symbol and then at waveform level."""
    if [trace.curve.level for trace in chart.traces] != ["symbols", "waveform"]:
        return False
    symbol_trace, waveform_trace = chart.traces
    return (
        symbol_trace.curve.codec == waveform_trace.curve.codec
        and symbol_trace.sweep == waveform_trace.sweep
        and chart.x_axis_name == "snr"
        and not chart.is_over_radios
    )


def _compute_log_quality(chart: Chart, points: Sequence[SweepPoint]) -> FloatArray:
    """Return the negative logarithm of each point's error metric, or NaN where the error is 0."""
    log_quality: FloatArray = -np.log([error or np.nan for error in chart.get_means(points)])
    return log_quality


def _format_implementation_losses(chart: Chart, panel: Panel) -> list[str]:
    """Format, for each SNR, how many dB less the symbol level needs to reach the error of the waveform level."""
    symbol_points = sorted(panel[0], key=get_signal_level)
    waveform_points = sorted(panel[1], key=get_signal_level)
    snrs_db = chart.get_x_values(chart.traces[0], symbol_points)
    symbol_quality = _compute_log_quality(chart, symbol_points)
    is_finite = np.isfinite(symbol_quality)
    equivalent_snrs_db = np.interp(
        _compute_log_quality(chart, waveform_points),
        np.maximum.accumulate(symbol_quality[is_finite]),
        snrs_db[is_finite],
        left=np.nan,
        right=np.nan,
    )
    return ["" if np.isnan(loss_db) else f"{loss_db:.1f}" for loss_db in snrs_db - equivalent_snrs_db]


def _insert_implementation_losses(chart: Chart, rows: list[list[str]]) -> None:
    """Insert a row with the modem's SNR loss after the rows of each panel that has both simulation levels."""
    for panel_title, panel in chart.group_into_panels().items():
        if len(panel) == len(chart.traces):
            last_row_index = max(index for index, row in enumerate(rows) if row[0] == panel_title)
            loss_row = [panel_title, "SNR loss of the waveform (dB)", *_format_implementation_losses(chart, panel)]
            rows.insert(last_row_index + 1, loss_row)


def _tabulate_estimators(chart: Chart) -> Table:
    """Make a row for each channel estimator, with its mean NMSE by SNR and by channel, and its range of CPU times."""
    all_points = [point for trace in chart.traces for point in trace.points]
    signal_levels = sorted({get_signal_level(point) for point in all_points})
    channels = list(dict.fromkeys(point.channel for point in all_points))
    rows = []
    for trace in chart.traces:
        groups = [[point for point in trace.points if get_signal_level(point) == level] for level in signal_levels]
        groups += [[point for point in trace.points if point.channel == channel] for channel in channels]
        means = [f"{chart.get_means(group).mean():.1f}" if group else "" for group in groups]
        times_ms = [point.decode_ms or 0 for point in trace.points]
        rows.append([trace.label, *means, f"{min(times_ms):.1f} to {max(times_ms):.1f}"])
    level_titles = [level.label for level in signal_levels]
    channel_titles = [format_channel_title(channel) for channel in channels]
    note = (
        "An SNR's column is the mean over all channels, and a channel's column is the mean over all SNRs. "
        "Times are CPU times. Bursts that the receiver did not detect are excluded from the NMSE."
    )
    return Table(column_titles=[chart.y_title, *level_titles, *channel_titles, "ms per burst"], rows=rows, note=note)


def _format_mean(chart: Chart, with_interval: bool, _: Trace, point: SweepPoint) -> str:
    """Format a point's mean, followed by its percentage of outages, decoding time and measured SNR where they apply."""
    (mean,) = chart.get_means([point])
    (half_width,) = chart.get_half_widths([point])
    text = _format_interval(mean, half_width) if with_interval else f"{mean:.3g}"
    outage_fraction = point.outages / point.frames
    if outage_fraction >= _MIN_ROUNDED_OUTAGE_FRACTION:
        text += f" ({outage_fraction:.0%})"
    elif outage_fraction > 0:
        text += " (<1%)"
    if chart.x_axis_name == "latency":
        text += f" in {point.decode_ms:.1f} ms"
    if point.tx_gain_db is not None and point.snr_db is not None:
        text += f" at SNR {point.snr_db:.1f}"
    return text


def tabulate_means(chart: Chart, with_intervals: bool = False) -> Table:
    """Tabulate the mean of the chart's metric at every point, optionally with its 95% confidence interval.

    A chart of channel estimators gets a more compact table, of means by SNR and by channel.
    """
    if not any(trace.curve.codec for trace in chart.traces):
        return _tabulate_estimators(chart)
    note = "The percentage of outages is in parentheses. Outages are included in each mean."
    table = _tabulate_points(chart, partial(_format_mean, chart, with_intervals), chart.y_title, note)
    if _compares_simulation_levels(chart):
        _insert_implementation_losses(chart, table.rows)
    return table


def compute_paired_difference(chart: Chart, trace: Trace, point: SweepPoint) -> PairedDifference | None:
    """Subtract the first trace's metric from that of `point`, object by object, under the same conditions.

    Returns:
        The difference in the metric's stored unit. None if `trace` is the first trace, if the two did not send the
        same two or more objects, or if the first trace has no point with this channel, signal level and rate.
    """
    reference_trace = chart.traces[0]
    has_same_objects = bool(trace.sources_hash) and trace.sources_hash == reference_trace.sources_hash
    if trace is reference_trace or not has_same_objects or not point.by_object or point.objects == 1:
        return None
    conditions = (point.channel, get_signal_level(point), point.rate)
    for reference in reference_trace.points:
        if reference.by_object and (reference.channel, get_signal_level(reference), reference.rate) == conditions:
            differences = np.subtract(point.by_object[chart.metric_name], reference.by_object[chart.metric_name])
            return PairedDifference(mean=float(differences.mean()), half_width=compute_half_width(differences))
    return None


def _format_difference(chart: Chart, trace: Trace, point: SweepPoint) -> str:
    """Format a point's paired difference to the first trace in the displayed unit. Empty if there is none."""
    difference = compute_paired_difference(chart, trace, point)
    if difference is None:
        return ""
    scale = chart.metric.scale
    return _format_interval(scale * difference.mean, scale * difference.half_width, always_signed=True)


def tabulate_differences(chart: Chart) -> Table:
    """Tabulate each curve's paired difference to the first curve. The table has no rows if none can be paired."""
    note = f"Each curve minus {chart.traces[0].label}, paired object by object, with 95% confidence intervals."
    return _tabulate_points(chart, partial(_format_difference, chart), f"difference in {chart.y_title}", note)


def _extract_cost_quality_curve(
    chart: Chart, panel: Panel, trace_index: int, cost_axis_name: str
) -> tuple[FloatArray, FloatArray]:
    """Return a trace's costs and qualities for `compute_bd_rate`. A non-negative metric is taken in its logarithm."""
    points = panel[trace_index]
    costs = chart.get_x_values(chart.traces[trace_index], points, cost_axis_name)
    means = chart.get_means(points)
    is_usable = np.isfinite(costs) & [point.outages < _MAX_BD_RATE_OUTAGE_FRACTION * point.frames for point in points]
    if chart.metric.never_negative:
        is_usable &= means > 0
        values = np.log(means[is_usable])
    else:
        values = means[is_usable]
    qualities = values if chart.metric.higher_is_better else -values
    return costs[is_usable], qualities


def tabulate_bd_rates(chart: Chart) -> Table:
    """Tabulate each curve's BD-rate relative to the first curve, for each channel and signal level.

    The cost is the quantity on the horizontal axis if that is a transmission cost, or else the airtime.
    """
    cost_axis_name = chart.x_axis_name if X_AXES[chart.x_axis_name].is_cost else "airtime"
    rows = []
    for panel_title, panel in chart.group_into_panels(split_by_rate=False).items():
        if 0 not in panel:
            continue
        curves = {index: _extract_cost_quality_curve(chart, panel, index, cost_axis_name) for index in panel}
        anchor_curve = curves.pop(0)
        for trace_index, curve in curves.items():
            bd_rate = compute_bd_rate(anchor_curve, curve)
            if bd_rate is not None:
                rows.append([panel_title, chart.traces[trace_index].label, f"{bd_rate:+.0%}"])

    anchor_trace = chart.traces[0]
    cost_name = X_AXES[cost_axis_name].format_title(anchor_trace.element_name).partition(" (")[0]
    note = (
        f"How much more {cost_name} each curve needs than {anchor_trace.label}, "
        f"averaged over the range of {chart.metric.title} that both reach."
    )
    titles = [f"BD-rate in {cost_name}", "codec", f"for equal {chart.metric.title}"]
    return Table(column_titles=titles, rows=rows, note=note)
