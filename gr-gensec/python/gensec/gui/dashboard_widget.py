"""The dashboard's widget. Point clouds and an SNR meter are above; the spectrum, SNR history and a table are below."""

import time

import numpy as np
from PyQt5.QtCore import QPoint, QPointF, QRectF, QSize, QTimer
from PyQt5.QtGui import QColor, QMouseEvent, QPaintEvent, QShowEvent
from PyQt5.QtWidgets import QWidget

from gensec.gui.chart_painter import (
    ALIGN_LEFT,
    ALIGN_RIGHT,
    ERROR_COLOR,
    GRID_COLOR,
    LABEL_FONT_PX,
    LABEL_HEIGHT_PX,
    MUTED_COLOR,
    TEXT_COLOR,
    ChartPainter,
    Trace,
)
from gensec.gui.cloud_renderer import CloudRenderer
from gensec.gui.spectrum_traces import BURST_TRACE, INPUT_TRACE
from gensec.reporting.dashboard_model import (
    DIGITAL_PANEL,
    HISTORY_S,
    RECEIVED_PANEL,
    SENT_PANEL,
    DashboardModel,
    StreamPanel,
    compute_spectrum_db,
)
from gensec_models.clouds.scan import is_scan

_PANEL_COLORS = {SENT_PANEL: QColor("#1f6fd0"), RECEIVED_PANEL: QColor("#d9601a"), DIGITAL_PANEL: QColor("#6a45b8")}
_SPECTRUM_COLORS = {INPUT_TRACE: MUTED_COLOR, BURST_TRACE: _PANEL_COLORS[RECEIVED_PANEL]}
_CLOUD_BRIGHTNESS_PERCENT = 135
"""A cloud without colors is drawn in its panel's color, lightened by this factor."""
_STALE_CLOUD_OPACITY = 0.3

_SNR_TICKS_DB = (-20, -10, 0, 10, 20, 30)
_SPECTRUM_TICKS_DBFS = (-90, -70, -50, -30, -10)
_METER_COLOR_RANGE_DB = (-10, 12)
_METER_HUE_RANGE = (0, 0.36)
"""The meter's bar goes from red to green over `_METER_COLOR_RANGE_DB`."""
_METER_SATURATION = 0.8
_METER_BRIGHTNESS = 0.72

_MIN_SIZE = QSize(900, 500)
_INITIAL_WINDOW_SIZE = QSize(1280, 660)
_METER_WIDTH_PX = 230
_BOTTOM_ROW_HEIGHT_PX = 190
_TABLE_COLUMN_COUNT = 5
_TABLE_ROW_HEIGHT_PX = 30
_MIN_WIDE_COLUMN_PX = 70
"""Narrower table columns get a smaller font."""
_DRAG_PX_PER_RAD = 100

_BODY_FONT_PX = 15
_METER_TITLE_FONT_PX = 18
_TITLE_FONT_PX = 22
_PANEL_ERROR_FONT_PX = 26
_NO_SIGNAL_FONT_PX = 36
_SNR_FONT_PX = 72

_MIN_REPAINT_INTERVAL_MS = 100
_MAX_REPAINT_INTERVAL_MS = 1000
_CPU_FRACTION = 0.25
"""The CPU time of a repaint, as a fraction of the pause that follows it."""
_OVERLOADED_CPU_FRACTION = 0.06
"""The same while the link is dropping frames for lack of CPU time."""


class DashboardWidget(QWidget):
    """Displays a `DashboardModel` ten times per second, or less often if painting would slow the link down.

    Dragging with the mouse rotates the clouds.
    """

    def __init__(self, model: DashboardModel) -> None:
        super().__init__()
        self._model = model
        self._renderer = CloudRenderer()
        self._last_mouse_position = QPoint()
        self.setMinimumSize(_MIN_SIZE)
        self._repaint_timer = QTimer(self)
        self._repaint_timer.timeout.connect(self.update)
        self._repaint_timer.start(_MIN_REPAINT_INTERVAL_MS)

    def showEvent(self, _: QShowEvent | None) -> None:
        """Enlarge the window, which a program from GRC would open small and with scroll bars."""
        window = self.window()
        if window:
            window.resize(window.size().expandedTo(_INITIAL_WINDOW_SIZE))

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        """Start a drag."""
        assert event
        self._last_mouse_position = event.pos()

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        """Rotate the clouds by the distance that the mouse was dragged."""
        assert event
        movement = event.pos() - self._last_mouse_position
        self._last_mouse_position = event.pos()
        self._renderer.rotate_camera(movement.x() / _DRAG_PX_PER_RAD, movement.y() / _DRAG_PX_PER_RAD)

    def paintEvent(self, _: QPaintEvent | None) -> None:
        """Draw the whole dashboard, and schedule the next repaint."""
        start_cpu_time = time.thread_time()
        start_time = time.monotonic()
        painter = ChartPainter(self)
        painter.fillRect(self.rect(), QColor("white"))
        panels_width = self.width() - _METER_WIDTH_PX
        top_row_height = self.height() - _BOTTOM_ROW_HEIGHT_PX
        self._draw_panels(painter, QRectF(0, 0, panels_width, top_row_height))
        self._draw_snr_meter(painter, QRectF(panels_width, 0, _METER_WIDTH_PX, top_row_height))
        bottom_row = (self._draw_spectrum, self._draw_snr_history, self._draw_table)
        column_width = self.width() / len(bottom_row)
        for column_index, draw in enumerate(bottom_row):
            draw(painter, QRectF(column_index * column_width, top_row_height, column_width, _BOTTOM_ROW_HEIGHT_PX - 4))
        painter.end()
        self._schedule_repaint(cpu_time_s=time.thread_time() - start_cpu_time, elapsed_s=time.monotonic() - start_time)

    def _schedule_repaint(self, cpu_time_s: float, elapsed_s: float) -> None:
        """Restart the timer with a delay that limits the CPU load, given the cost of the last repaint."""
        cpu_fraction = _OVERLOADED_CPU_FRACTION if self._model.is_overloaded else _CPU_FRACTION
        delay_ms = max(1000 * cpu_time_s / cpu_fraction, _MIN_REPAINT_INTERVAL_MS - 1000 * elapsed_s)
        self._repaint_timer.start(round(min(delay_ms, _MAX_REPAINT_INTERVAL_MS)))

    def _draw_panels(self, painter: ChartPainter, area: QRectF) -> None:
        """Draw the cloud panels side by side, and over them any error of the flowgraph."""
        panels = self._model.list_visible_panels()
        for panel_index, (name, panel) in enumerate(panels):
            width = area.width() / len(panels)
            self._draw_panel(painter, QRectF(panel_index * width, 0, width, area.height()), name, panel)
        message_area = area.adjusted(20, 0, -20, 0)
        if self._model.error_message:
            painter.draw_label(message_area, self._model.error_message, _TITLE_FONT_PX, ERROR_COLOR)
        elif not panels:
            painter.draw_label(message_area, "waiting for a frame", _TITLE_FONT_PX, MUTED_COLOR)

    def _draw_panel(self, painter: ChartPainter, area: QRectF, name: str, panel: StreamPanel) -> None:
        """Draw one stream's title, its latest cloud, and a caption."""
        title_area = QRectF(area.left(), 4, area.width(), 30)
        painter.draw_label(title_area, self._model.get_panel_title(name), _TITLE_FONT_PX, _PANEL_COLORS[name])
        cloud = panel.cloud
        status = panel.latest_entry.record.status
        image_area = area.adjusted(0, 36, 0, -28)
        if cloud is None or not (is_scan(cloud) or cloud.shape[1:] == (3,)):
            reason = "not decoded" if cloud is None else "no point cloud"
            painter.draw_label(image_area, reason, _PANEL_ERROR_FONT_PX, ERROR_COLOR)
            return

        is_stale = self._model.compute_panel_statistics(panel).is_stale
        image_size = int(min(image_area.width(), image_area.height()))
        color = _PANEL_COLORS[name].lighter(_CLOUD_BRIGHTNESS_PERCENT)
        image = self._renderer.render_image(name, cloud, (color.red(), color.green(), color.blue()), image_size)
        painter.setOpacity(_STALE_CLOUD_OPACITY if is_stale else 1)
        painter.drawImage(image_area.center() - QPointF(image_size / 2, image_size / 2), image)
        painter.setOpacity(1)

        caption_area = QRectF(area.left(), image_area.bottom(), area.width(), 24)
        if is_stale:
            painter.draw_label(caption_area, "no new frame", _BODY_FONT_PX, ERROR_COLOR)
        elif status in ("ok", "sent"):
            painter.draw_label(caption_area, self._model.format_panel_metrics(panel), _BODY_FONT_PX)
        else:
            painter.draw_label(caption_area, status, _BODY_FONT_PX, ERROR_COLOR)

    def _draw_snr_meter(self, painter: ChartPainter, area: QRectF) -> None:
        """Draw the current SNR as a number and as a vertical bar."""
        title = "Measured SNR, dB" if self._model.has_receiver else "Feedback SNR, dB"
        painter.draw_label(QRectF(area.left(), 4, area.width(), 30), title, _METER_TITLE_FONT_PX)
        bar = QRectF(area.center().x() - 30, 128, 76, area.height() - 146)
        painter.fillRect(bar, GRID_COLOR)
        for tick_db, y in zip(_SNR_TICKS_DB, np.linspace(bar.bottom(), bar.top(), len(_SNR_TICKS_DB)), strict=True):
            label_area = QRectF(bar.left() - 48, y - LABEL_HEIGHT_PX / 2, 40, LABEL_HEIGHT_PX)
            painter.draw_label(label_area, str(tick_db), color=MUTED_COLOR, alignment=ALIGN_RIGHT)

        value_area = QRectF(area.left(), 30, area.width(), 88)
        snr_db = self._model.get_current_snr_db()
        if snr_db is None:
            painter.draw_label(value_area, "no signal", _NO_SIGNAL_FONT_PX, ERROR_COLOR)
            return
        painter.draw_label(value_area, f"{snr_db:.1f}", _SNR_FONT_PX)
        unfilled_height = float(np.interp(snr_db, (_SNR_TICKS_DB[0], _SNR_TICKS_DB[-1]), (bar.height(), 0)))
        hue = float(np.interp(snr_db, _METER_COLOR_RANGE_DB, _METER_HUE_RANGE))
        color = QColor.fromHsvF(hue, _METER_SATURATION, _METER_BRIGHTNESS)
        painter.fillRect(bar.adjusted(0, unfilled_height, 0, 0), color)

    def _draw_spectrum(self, painter: ChartPainter, area: QRectF) -> None:
        traces = []
        for label, color in _SPECTRUM_COLORS.items():
            samples = self._model.spectrum_samples.get(label)
            if samples is not None:
                power_dbfs = compute_spectrum_db(samples)
                x_fractions = np.linspace(0, 1, len(power_dbfs))
                traces.append(Trace(label=label, color=color, x_fractions=x_fractions, values=power_dbfs))
        nyquist_mhz = self._model.sample_rate_hz / 2e6
        x_labels = (f"-{nyquist_mhz:.3g} MHz", f"+{nyquist_mhz:.3g} MHz")
        painter.draw_chart(area, "Spectrum, dBFS", _SPECTRUM_TICKS_DBFS, x_labels, traces)

    def _draw_snr_history(self, painter: ChartPainter, area: QRectF) -> None:
        """Draw the SNR that the encoder assumed and the SNR that the receiver measured, over time."""
        traces = []
        for label, color, history in (
            ("assumed", _PANEL_COLORS[SENT_PANEL], self._model.tx_snr_history),
            ("measured", _PANEL_COLORS[RECEIVED_PANEL], self._model.rx_snr_history),
        ):
            if not history:
                continue
            # The history is copied first, since another thread appends to it.
            times, snrs_db = np.array(history.copy()).T
            x_fractions = 1 + (times - time.monotonic()) / HISTORY_S
            is_recent = x_fractions >= 0
            traces.append(
                Trace(label=label, color=color, x_fractions=x_fractions[is_recent], values=snrs_db[is_recent])
            )
        painter.draw_chart(area, "SNR, dB", _SNR_TICKS_DB, (f"{HISTORY_S} s ago", "now"), traces)

    def _draw_table(self, painter: ChartPainter, area: QRectF) -> None:
        """Draw each stream's statistics, and the frame counts below them."""
        table = area.adjusted(14, 0, -16, 0)
        column_width = table.width() / _TABLE_COLUMN_COUNT
        rows = self._model.format_table_rows()
        for row_index, row in enumerate(rows):
            is_header = row_index == 0
            font_px = LABEL_FONT_PX if is_header or column_width <= _MIN_WIDE_COLUMN_PX else _BODY_FONT_PX
            color = MUTED_COLOR if is_header else TEXT_COLOR
            row_top = table.top() + _TABLE_ROW_HEIGHT_PX * row_index
            for column_index, text in enumerate(row):
                cell = QRectF(table.left() + column_index * column_width, row_top, column_width, 26)
                painter.draw_label(cell, text, font_px, color, ALIGN_LEFT if column_index == 0 else ALIGN_RIGHT)
        footer = QRectF(table.left(), table.top() + _TABLE_ROW_HEIGHT_PX * len(rows) + 6, table.width(), 40)
        painter.draw_label(footer, self._model.format_frame_counts(), _BODY_FONT_PX, alignment=ALIGN_LEFT)
