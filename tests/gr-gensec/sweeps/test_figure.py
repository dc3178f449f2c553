"""The properties that a figure needs to be printed in a paper."""

from itertools import combinations
from typing import NamedTuple

import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from gensec.sweeps.chart import Chart
from gensec.sweeps.figure import draw_figure


class Layout(NamedTuple):
    x_axis_name: str
    rates: tuple
    snrs_db: tuple
    width: str


LAYOUTS = [
    Layout(x_axis_name="rate", rates=(32, 1_000_000), snrs_db=(0, 5, 10), width="page"),
    Layout(x_axis_name="airtime", rates=(640, 768, 896), snrs_db=(0, 5, 10), width="page"),
    Layout(x_axis_name="symbols", rates=(1, 30, 900), snrs_db=(0,), width="column"),
    Layout(x_axis_name="snr", rates=(64, 128), snrs_db=tuple(range(-20, 41, 2)), width="column"),
]


@pytest.fixture(scope="module", params=LAYOUTS, ids=lambda layout: layout.x_axis_name)
def layout(request):
    return request.param


@pytest.fixture(scope="module")
def figure(layout, make_trace):
    """A rendered figure of three traces with long labels."""
    traces = [
        make_trace(
            f"a rather long name of curve {factor}, with options, in hindsight", factor, layout.rates, layout.snrs_db
        )
        for factor in (1, 2, 9)
    ]
    rendered_figure = draw_figure(Chart(traces, x_axis_name=layout.x_axis_name), layout.width)
    FigureCanvasAgg(rendered_figure).draw()
    return rendered_figure


def list_all_axes(figure):
    return [axis for subplot in figure.axes for axis in (subplot.xaxis, subplot.yaxis)]


def list_tick_labels(axis):
    minimum, maximum = axis.get_view_interval()
    return [tick.label1 for tick in axis.get_major_ticks() if minimum <= tick.get_loc() <= maximum]


def list_text_boxes(figure):
    """Return the bounding boxes of the legend, the caption, the axis titles and the tick labels."""
    artists = [figure.legends[0], *figure.texts]
    for axis in list_all_axes(figure):
        artists += [text for text in (*list_tick_labels(axis), axis.label) if text.get_visible() and text.get_text()]
    return [artist.get_window_extent(figure.canvas.get_renderer()) for artist in artists]


def test_figure_has_its_printed_width(figure, layout):
    assert figure.get_figwidth() == {"column": 3.5, "page": 7.16}[layout.width]


def test_every_axis_has_several_ticks(figure):
    assert all(len(list_tick_labels(axis)) > 1 for axis in list_all_axes(figure))


def test_texts_do_not_overlap(figure):
    assert not any(first.overlaps(second) for first, second in combinations(list_text_boxes(figure), 2))


def test_texts_are_inside_the_figure(figure):
    assert all(figure.bbox.contains(*corner) for box in list_text_boxes(figure) for corner in box.corners())


def test_curves_differ_in_marker_and_line_style(figure):
    lines = figure.legends[0].get_lines()
    assert len({line.get_marker() for line in lines}) == 3
    assert len({line.get_linestyle() for line in lines}) == 3
