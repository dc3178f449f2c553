"""Draws text and scatter charts in the dashboard's style."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PyQt5.QtCore import QLineF, QPointF, QRectF, Qt
from PyQt5.QtGui import QColor, QPainter, QPen, QPolygonF

from gensec_models.base.arrays import FloatArray

TEXT_COLOR = QColor("#232a33")
MUTED_COLOR = QColor("#7b8594")
GRID_COLOR = QColor("#dde2e8")
ERROR_COLOR = QColor("#c0261b")

ALIGN_LEFT = Qt.AlignmentFlag.AlignLeft
ALIGN_RIGHT = Qt.AlignmentFlag.AlignRight
ALIGN_CENTER = Qt.AlignmentFlag.AlignHCenter

LABEL_FONT_PX = 13
LABEL_HEIGHT_PX = 18
_AXIS_FONT_PX = 12
_MAX_REGULAR_FONT_PX = 16
"""Larger text is bold."""

_LEFT_MARGIN_PX = 44
_TOP_MARGIN_PX = 26
_RIGHT_MARGIN_PX = 14
_BOTTOM_MARGIN_PX = 20
_TITLE_HEIGHT_PX = 20
_Y_LABEL_WIDTH_PX = 38
_X_LABEL_GAP_PX = 2
_LEGEND_GAP_PX = 12
_DOT_SIZE_PX = 3


class Trace(NamedTuple):
    """One data series of a chart.

    Attributes:
        label: The text in the legend.
        color: The color of the dots and of the label.
        x_fractions: The horizontal positions, from 0 at the left edge to 1 at the right edge.
        values: The vertical positions, in the unit of the chart's ticks.
    """

    label: str
    color: QColor
    x_fractions: FloatArray
    values: FloatArray


class ChartPainter(QPainter):
    """A `QPainter` with methods for labels and charts."""

    def draw_label(
        self,
        area: QRectF,
        text: str,
        font_px: int = LABEL_FONT_PX,
        color: QColor = TEXT_COLOR,
        alignment: int = ALIGN_CENTER,
    ) -> None:
        """Draw word-wrapped text, vertically centered in `area`, with the given horizontal `alignment`."""
        font = self.font()
        font.setPixelSize(font_px)
        font.setBold(font_px > _MAX_REGULAR_FONT_PX)
        self.setFont(font)
        self.setPen(color)
        self.drawText(area, int(alignment) | Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextWordWrap, text)

    def draw_chart(
        self, area: QRectF, title: str, y_ticks: Sequence[int], x_labels: tuple[str, str], traces: Sequence[Trace]
    ) -> None:
        """Draw a scatter chart with a title and a legend.

        Args:
            area: The rectangle of the whole chart.
            title: The text above the plot.
            y_ticks: Evenly spaced, increasing values. Data outside their range is clipped to it.
            x_labels: The texts under the left and right ends of the x axis.
            traces: The data series.
        """
        plot = area.adjusted(_LEFT_MARGIN_PX, _TOP_MARGIN_PX, -_RIGHT_MARGIN_PX, -_BOTTOM_MARGIN_PX)
        header = QRectF(plot.left(), area.top(), plot.width(), _TITLE_HEIGHT_PX)
        self.draw_label(header, title, alignment=ALIGN_LEFT)
        for tick, y in zip(y_ticks, np.linspace(plot.bottom(), plot.top(), len(y_ticks)), strict=True):
            self.setPen(GRID_COLOR)
            self.drawLine(QLineF(plot.left(), y, plot.right(), y))
            label_area = QRectF(area.left(), y - LABEL_HEIGHT_PX / 2, _Y_LABEL_WIDTH_PX, LABEL_HEIGHT_PX)
            self.draw_label(label_area, str(tick), _AXIS_FONT_PX, MUTED_COLOR, ALIGN_RIGHT)
        footer = QRectF(plot.left(), plot.bottom() + _X_LABEL_GAP_PX, plot.width(), LABEL_HEIGHT_PX)
        self.draw_label(footer, x_labels[0], _AXIS_FONT_PX, MUTED_COLOR, ALIGN_LEFT)
        self.draw_label(footer, x_labels[1], _AXIS_FONT_PX, MUTED_COLOR, ALIGN_RIGHT)
        for trace in traces:
            # The legend fills the header from right to left.
            self.draw_label(header, trace.label, color=trace.color, alignment=ALIGN_RIGHT)
            header.setRight(header.right() - self.fontMetrics().horizontalAdvance(trace.label) - _LEGEND_GAP_PX)
            x_px = plot.left() + trace.x_fractions * plot.width()
            y_px = np.interp(trace.values, (y_ticks[0], y_ticks[-1]), (plot.bottom(), plot.top()))
            self.setPen(QPen(trace.color, _DOT_SIZE_PX))
            self.drawPoints(QPolygonF([QPointF(x, y) for x, y in zip(x_px.tolist(), y_px.tolist(), strict=True)]))
