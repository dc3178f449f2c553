"""Drawing a chart as a figure for a paper: at its printed size, and legible in grayscale."""

from collections.abc import Sequence
from math import ceil
from textwrap import fill
from typing import Any, Literal

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, MaxNLocator, NullLocator

from gensec.sweeps.chart import Chart, Panel
from gensec.sweeps.x_axes import X_AXES

FigureWidth = Literal["column", "page"]

_WIDTHS_INCHES = {"column": 3.5, "page": 7.16}
"""The widths of one column and of the whole text in IEEE's two-column layout."""
_FONT_SIZE_POINTS = 8
_SMALL_FONT_SIZE_POINTS = 7.5

# Approximate sizes at this font size, from which the layout is computed before any text is rendered.
_CHARACTERS_PER_INCH = 17
_LEGEND_HANDLE_CHARACTERS = 8
_PANEL_TITLE_MARGIN_CHARACTERS = 6
_TEXT_LINE_HEIGHT_INCHES = 0.135
_LEGEND_ENTRY_SPACING_LINES = 0.3
_CAPTION_SPACING_LINES = 0.5
_FIGURE_MARGIN_INCHES = 0.1
_PANEL_HEIGHT_INCHES = 2.35
_Y_AXIS_LENGTH_INCHES = 1.7
_Y_AXIS_LABELS_WIDTH_INCHES = 0.6

# The minimum distance between tick labels on each kind of axis.
_LOG_X_TICK_SPACING_INCHES = 0.42
_LOG_Y_TICK_SPACING_INCHES = 0.16
_DECIBEL_TICK_SPACING_INCHES = 0.3
_LINEAR_TICK_SPACING_INCHES = 0.45

_MIN_LOG_SCALE_RATIO = 3
"""An axis is logarithmic only if its largest value exceeds its smallest by more than this factor."""
_LOG_Y_MARGIN_FACTOR = 1.4
_LOG_TICK_MANTISSAS = (
    range(10, 100, 1),
    range(10, 100, 5),
    range(10, 100, 10),
    (10, 15, 20, 30, 50, 70),
    (10, 20, 50),
    (10, 30),
    (10,),
)
"""Candidates for the ticks within a decade, from the finest to the coarsest."""

_COLORS = ("#000000", "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
"""The palette of Okabe and Ito, which color-blind readers can distinguish."""
_MARKERS = "osD^vPX<>*hpd"
_LINE_STYLES = ("-", "--", "-.", ":", (0, (6, 1.5, 1, 1.5, 1, 1.5)), (0, (8, 2)), (0, (1, 3)))


def _get_marker_style(trace_index: int) -> dict[str, Any]:
    """Return the color and marker of a trace, as keyword arguments for `Axes.plot`."""
    return {
        "color": _COLORS[trace_index % len(_COLORS)],
        "marker": _MARKERS[trace_index % len(_MARKERS)],
        "markersize": 3.8,
        "markeredgewidth": 0.8,
    }


def _escape_math(text: str) -> str:
    """Escape dollar signs, so that matplotlib does not parse a user's text as a formula."""
    return text.replace("$", r"\$")


def _count_lines(text: str) -> int:
    """Return the number of lines in wrapped text."""
    return text.count("\n") + 1


def _format_log_tick(value: float, _position: float) -> str:
    """Format a tick label, with the suffix k from 10,000 on."""
    return f"{value / 1e3:g}k" if value >= 1e4 else f"{value:g}"


def _set_log_ticks(axis: Axis, length_inches: float, min_spacing_inches: float) -> None:
    """Give a logarithmic axis the finest set of round ticks whose labels do not overlap."""
    min_exponent, max_exponent = np.log10(axis.get_view_interval())
    decades = 10.0 ** np.arange(np.floor(min_exponent) - 1, np.ceil(max_exponent))
    min_spacing_decades = (max_exponent - min_exponent) * min_spacing_inches / length_inches
    for mantissas in _LOG_TICK_MANTISSAS:
        candidates = np.outer(decades, mantissas).ravel()
        ticks = [tick for tick in candidates if min_exponent <= np.log10(tick) <= max_exponent]
        if (np.diff(np.log10(ticks)) >= min_spacing_decades).all():
            break
    # If even one tick per decade is too dense, decades are skipped.
    axis.set_major_locator(FixedLocator(ticks[:: ceil(min_spacing_decades)]))
    axis.set_major_formatter(_format_log_tick)
    axis.set_minor_locator(NullLocator())


def _draw_curve(axes: Axes, chart: Chart, panel: Panel, trace_index: int) -> None:
    """Draw one trace's points of a panel, with error bars, and with hollow markers where there were outages."""
    points = panel[trace_index]
    x = chart.get_x_values(chart.traces[trace_index], points)
    y = chart.get_means(points)
    half_widths = chart.get_half_widths(points)
    style = _get_marker_style(trace_index)

    # If every frame was an outage, the interval would describe only the placeholder objects.
    has_bar = [point.outages < point.frames for point in points]
    axes.errorbar(x[has_bar], y[has_bar], half_widths[has_bar], fmt="none", ecolor=style["color"], elinewidth=0.6)

    # The line styles shift by one whenever the colors repeat.
    line_style = _LINE_STYLES[(trace_index + trace_index // len(_COLORS)) % len(_LINE_STYLES)]
    order = np.argsort(x, kind="stable")
    axes.plot(x[order], y[order], linestyle=line_style, linewidth=1, gid=str(trace_index), **style)

    has_outages = [point.outages > 0 for point in points]
    axes.plot(x[has_outages], y[has_outages], linestyle="none", markerfacecolor="white", zorder=3, **style)


def _draw_panel(axes: Axes, chart: Chart, panel: Panel, length_inches: float) -> None:
    """Draw the curves of one subplot, and set the scale and ticks of its horizontal axis of `length_inches`."""
    for trace_index in panel:
        _draw_curve(axes, chart, panel, trace_index)
    axes.set_xlabel(chart.x_title)
    axes.grid(color="0.88", linewidth=0.5)
    has_wide_range = 0 < _MIN_LOG_SCALE_RATIO * axes.dataLim.x0 < axes.dataLim.x1
    if X_AXES[chart.x_axis_name].allows_log_scale and has_wide_range:
        axes.set_xscale("log")
        _set_log_ticks(axes.xaxis, length_inches, _LOG_X_TICK_SPACING_INCHES)
    else:
        spacing_inches = _DECIBEL_TICK_SPACING_INCHES if chart.is_x_signal_level else _LINEAR_TICK_SPACING_INCHES
        axes.xaxis.set_major_locator(MaxNLocator(int(length_inches / spacing_inches), steps=[1, 2, 5, 10]))


def _set_y_scale(axes: Axes, chart: Chart) -> None:
    """Make the vertical axis logarithmic if the metric is an error in linear units that spans a wide range."""
    means = np.concatenate([chart.get_means(trace.points) for trace in chart.traces])
    is_linear_error = chart.metric.unit != "dB" and not chart.metric.higher_is_better
    if is_linear_error and 0 <= _MIN_LOG_SCALE_RATIO * means.min() < means.max():
        axes.set_yscale("log")
        axes.set_ylim(means[means > 0].min() / _LOG_Y_MARGIN_FACTOR, means.max() * _LOG_Y_MARGIN_FACTOR)
        _set_log_ticks(axes.yaxis, _Y_AXIS_LENGTH_INCHES, _LOG_Y_TICK_SPACING_INCHES)


def _choose_column_count(panel_count: int, width: FigureWidth) -> int:
    """Return the number of subplots in a row: one in a text column, up to three on a page, and 2 x 2 for four."""
    if width == "column":
        return 1
    return 2 if panel_count == 4 else min(panel_count, 3)


def _draw_panels(figure: Figure, chart: Chart, panels: dict[str, Panel], row_count: int, column_count: int) -> None:
    """Fill `figure` with a grid of subplots that share their vertical axis."""
    width_inches = figure.get_figwidth()
    title_characters = int(width_inches * _CHARACTERS_PER_INCH) // column_count - _PANEL_TITLE_MARGIN_CHARACTERS
    grid = figure.subplots(row_count, column_count, sharey=True, squeeze=False)
    for axes, (title, panel) in zip(grid.flat, panels.items(), strict=False):
        _draw_panel(axes, chart, panel, width_inches / column_count - _Y_AXIS_LABELS_WIDTH_INCHES)
        axes.set_title(_escape_math(fill(title, title_characters)))
        axes.tick_params(labelsize=_FONT_SIZE_POINTS)
    for unused_axes in grid.flat[len(panels) :]:
        unused_axes.remove()
    _set_y_scale(grid[0, 0], chart)
    for axes in grid[:, 0]:
        axes.set_ylabel(_escape_math(chart.y_title))


def _draw_legend(figure: Figure, labels: Sequence[str], column_count: int) -> None:
    """Add one legend below all subplots, with an entry for each trace."""
    lines_by_id = {line.get_gid(): line for axes in figure.axes for line in axes.lines}
    figure.legend(
        [lines_by_id[str(trace_index)] for trace_index in range(len(labels))],
        labels,
        loc="outside lower center",
        ncols=column_count,
        frameon=False,
        handlelength=3.6,
        labelspacing=_LEGEND_ENTRY_SPACING_LINES,
        fontsize=_SMALL_FONT_SIZE_POINTS,
    )


def draw_figure(chart: Chart, width: FigureWidth | None = None, with_caption: bool = True) -> Figure:
    """Draw a chart with one subplot for each of its panels.

    Args:
        chart: The traces and axes.
        width: The printed width. By default it is `column` for one panel, and `page` for more.
        with_caption: Whether to put the title and the conditions above the subplots. A paper has its own caption.
    """
    panels = chart.group_into_panels()
    if width is None:
        width = "column" if len(panels) == 1 else "page"
    width_inches = _WIDTHS_INCHES[width]
    column_count = _choose_column_count(len(panels), width)
    row_count = ceil(len(panels) / column_count)

    line_characters = int(width_inches * _CHARACTERS_PER_INCH)
    legend_column_count = 2 if width == "page" else 1
    label_characters = line_characters // legend_column_count - _LEGEND_HANDLE_CHARACTERS
    labels = [_escape_math(fill(trace.label, label_characters)) for trace in chart.traces]
    conditions = f"{chart.conditions_caption} Hollow markers have outages."
    caption = f"{fill(chart.title, line_characters)}\n{fill(conditions, line_characters)}"

    legend_line_count = sum(_count_lines(label) + _LEGEND_ENTRY_SPACING_LINES for label in labels)
    text_line_count: float = ceil(legend_line_count / legend_column_count)
    if with_caption:
        text_line_count += _count_lines(caption) + _CAPTION_SPACING_LINES
    text_height_inches = _TEXT_LINE_HEIGHT_INCHES * text_line_count
    height_inches = _PANEL_HEIGHT_INCHES * row_count + text_height_inches + _FIGURE_MARGIN_INCHES

    with rc_context({"font.size": _FONT_SIZE_POINTS, "axes.titlesize": _FONT_SIZE_POINTS, "axes.linewidth": 0.6}):
        figure = Figure(figsize=(width_inches, height_inches), layout="constrained")
        _draw_panels(figure, chart, panels, row_count, column_count)
        if with_caption:
            figure.suptitle(_escape_math(caption), fontsize=_SMALL_FONT_SIZE_POINTS)
        _draw_legend(figure, labels, legend_column_count)
    return figure
