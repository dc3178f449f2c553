"""A selection of traces with a choice of axes: the data, titles and caption that a figure and its tables share."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gensec.phy.channel_models import CHANNEL_MODELS, is_measured_channel
from gensec.sweeps.config import PER_SYMBOL_RAYLEIGH_CHANNEL, RADIO_CHANNEL, RICIAN_UMI_CHANNEL
from gensec.sweeps.points import SweepPoint
from gensec.sweeps.traces import Trace
from gensec.sweeps.x_axes import X_AXES
from gensec_models.base.arrays import FloatArray
from gensec_models.base.errors import InputError

_CHANNEL_TITLE_OVERRIDES = {
    "rayleigh": "flat Rayleigh",
    PER_SYMBOL_RAYLEIGH_CHANNEL: "Rayleigh per symbol",
    RICIAN_UMI_CHANNEL: "Rician UMi",
    RADIO_CHANNEL: "radio",
}
"""Titles for channels that are not registered models, or whose label would be ambiguous beside those."""

Panel = dict[int, list[SweepPoint]]
"""The points of one subplot, by the index of their trace. A trace with no points in the subplot has no entry."""


class LabeledValue(NamedTuple):
    """A swept setting as a number to sort by, and as text for a panel title or a column title."""

    value: float
    label: str


def format_channel_title(kind: str) -> str:
    """Return the display name of a point's `channel`."""
    if kind in _CHANNEL_TITLE_OVERRIDES:
        return _CHANNEL_TITLE_OVERRIDES[kind]
    if is_measured_channel(kind):
        return kind.removesuffix(".npz")
    return CHANNEL_MODELS[kind].label if kind in CHANNEL_MODELS else kind


def get_signal_level(point: SweepPoint) -> LabeledValue:
    """Return the signal level that the sweep set for a point: the TX gain over radios, or else the SNR."""
    if point.tx_gain_db is not None:
        return LabeledValue(value=point.tx_gain_db, label=f"TX gain {point.tx_gain_db:g} dB")
    return LabeledValue(value=point.snr_db or 0.0, label=f"{point.snr_db:g} dB")


def get_rate(point: SweepPoint) -> LabeledValue:
    """Return the rate that the sweep set for a point."""
    return LabeledValue(value=point.rate, label=str(point.rate or "auto"))


def _describe_link(trace: Trace) -> str:
    """Return how a trace was measured, as a phrase for a caption."""
    if trace.points[0].channel == RADIO_CHANNEL:
        return "over radios"
    if not trace.curve.codec or trace.sweep.get_curve_level(trace.curve) == "waveform":
        return "at waveform level"
    return "at symbol level"


def _describe_sample_size(trace: Trace) -> str:
    """Return a trace's number of frames and the kind of its confidence intervals, as a phrase for a caption."""
    frame_count = trace.points[0].frames
    object_counts = {point.objects for point in trace.points}
    if not trace.curve.codec:
        return f"{frame_count} bursts per point, with 95% intervals"
    if frame_count == 1:
        return "one frame per point, so no confidence intervals"
    if None in object_counts:
        return f"{frame_count} frames per point, with older intervals over frames, too narrow if objects repeat"
    population = "the noise of one object" if object_counts == {1} else f"{object_counts.pop()} objects"
    return f"{frame_count} frames per point, with 95% intervals over {population}"


class Chart:
    """Traces of one or more sweeps, and the axes on which they are compared.

    Args:
        traces: The curves. Differences and BD-rates are relative to the first.
        title: The title. This and the next two arguments default to the settings of the first trace's sweep.
        x_axis_name: A key of `X_AXES`.
        metric_name: The metric on the vertical axis.

    Raises:
        InputError: A trace lacks the metric or the quantity of the horizontal axis.
    """

    def __init__(
        self,
        traces: Sequence[Trace],
        title: str | None = None,
        x_axis_name: str | None = None,
        metric_name: str | None = None,
    ) -> None:
        first_trace = traces[0]
        self.traces = traces
        self.title = title or first_trace.sweep.title
        self.x_axis_name = x_axis_name or first_trace.sweep.x
        self.metric_name = metric_name or first_trace.sweep.metric or next(iter(first_trace.points[0].mean))
        self._check_metric()
        self.metric = first_trace.metrics[self.metric_name]
        self._check_x_axis()

    def _check_metric(self) -> None:
        """Raise an InputError if any point lacks the metric."""
        for trace in self.traces:
            if any(self.metric_name not in point.mean for point in trace.points):
                raise InputError(
                    f"--metric {self.metric_name} was not measured for the curve {trace.label}; "
                    f"choose one of {', '.join(trace.points[0].mean)}"
                )

    def _check_x_axis(self) -> None:
        """Raise an InputError if a trace that transmitted frames has no horizontal coordinate for any point."""
        for trace in self.traces:
            has_transmitted = any(point.airtime_samples and point.snr_db is not None for point in trace.points)
            if has_transmitted and np.isnan(self.get_x_values(trace, trace.points)).all():
                raise InputError(
                    f"--x {self.x_axis_name} was not measured for the curve {trace.label}; choose another axis"
                )

    @property
    def is_x_signal_level(self) -> bool:
        """Whether the horizontal axis is the SNR or the TX gain."""
        return self.x_axis_name in ("snr", "gain")

    @property
    def is_over_radios(self) -> bool:
        """Whether every trace was measured over radios."""
        return all(trace.points[0].channel == RADIO_CHANNEL for trace in self.traces)

    @property
    def x_title(self) -> str:
        """The title of the horizontal axis."""
        title = X_AXES[self.x_axis_name].format_title(self.traces[0].element_name)
        return f"measured {title}" if self.is_over_radios and self.x_axis_name == "snr" else title

    @property
    def y_title(self) -> str:
        """The title of the vertical axis: the metric and its unit."""
        title = self.metric.title.replace("_", " ")
        unit = "thousandths" if self.metric.in_thousandths else self.metric.unit
        return f"{title} ({unit})" if unit else title

    @property
    def conditions_caption(self) -> str:
        """One sentence that states the simulation levels, sample sizes and airtime matching of the traces."""
        links = sorted({_describe_link(trace) for trace in self.traces})
        parts = [f"Measured {' and '.join(links)}"]
        parts += dict.fromkeys(_describe_sample_size(trace) for trace in self.traces)
        if any(trace.matches_airtime for trace in self.traces):
            parts.append("baselines may use the first curve's total airtime, and get at least its payload")
        return "; ".join(parts) + "."

    def get_x_values(self, trace: Trace, points: Sequence[SweepPoint], x_axis_name: str | None = None) -> FloatArray:
        """Return the horizontal coordinates of `points` of `trace`, with NaN for a point that has none.

        `x_axis_name` selects another axis than the chart's.
        """
        x_axis = X_AXES[x_axis_name or self.x_axis_name]
        return np.array([x_axis.get_value(point, trace) for point in points], float)

    def get_means(self, points: Sequence[SweepPoint]) -> FloatArray:
        """Return the metric's mean at each point, in the displayed unit."""
        return np.array([self.metric.scale * point.mean[self.metric_name] for point in points])

    def get_half_widths(self, points: Sequence[SweepPoint]) -> FloatArray:
        """Return half the width of the metric's 95% confidence interval at each point, in the displayed unit."""
        return np.array([self.metric.scale * point.half_width[self.metric_name] for point in points])

    def group_into_panels(self, split_by_rate: bool | None = None) -> dict[str, Panel]:
        """Group the points by the conditions that are constant along a curve, and return each group by its title.

        Args:
            split_by_rate: If true, there is one panel for each channel and rate. If false, there is one for each
                channel and signal level. By default it is true if the horizontal axis is the signal level.
        """
        if split_by_rate is None:
            split_by_rate = self.is_x_signal_level
        panels: dict[str, Panel] = {}
        for trace_index, trace in enumerate(self.traces):
            for point in trace.points:
                constant = f"rate {get_rate(point).label}" if split_by_rate else get_signal_level(point).label
                title = f"{format_channel_title(point.channel)}, {constant}"
                if not trace.sweep.header:
                    title += ", header off"
                panels.setdefault(title, {}).setdefault(trace_index, []).append(point)
        return panels
