"""The Dashboard block."""

import math
import os
import time

from PyQt5.QtCore import QTimer
from PyQt5.QtWidgets import QApplication

from gensec.blocks.link_monitor import LinkMonitor
from gensec.gui.dashboard_widget import DashboardWidget
from gensec.runs.references import ReferenceLookup
from gensec.terminal import has_display

_STOP_POLL_INTERVAL_MS = 500
"""How often an offscreen window checks whether its flowgraph has stopped."""
_CLOSE_DELAY_S = 1.0
"""The transmitter's end stops this block while its last frames are still on their way to the receiver."""

# This must precede the QApplication of a program that GRC generated, which would abort without a display.
if not has_display():
    os.environ["QT_QPA_PLATFORM"] = "offscreen"


class Dashboard(LinkMonitor):
    """A `LinkMonitor` that is displayed in the Qt widget `widget`.

    Without a display nobody can close the window, so it then closes when the flowgraph stops.

    Inputs:
        frames: The modulator's `sent`, the decoder's output, or both.

    Outputs:
        progress: A `Credit` for each completed frame, if this block paces the flowgraph.
    """

    def __init__(self, references: ReferenceLookup | None = None) -> None:
        super().__init__(references)
        self.widget = DashboardWidget(self.model)
        self._close_time_s = math.inf
        if QApplication.platformName() == "offscreen":
            timer = QTimer(self.widget)
            timer.timeout.connect(self._close_windows_if_stopped)
            timer.start(_STOP_POLL_INTERVAL_MS)

    def _close_windows_if_stopped(self) -> None:
        """Close the windows `_CLOSE_DELAY_S` after this block was first seen stopped."""
        if self.stopped.is_set():
            self._close_time_s = min(self._close_time_s, time.monotonic() + _CLOSE_DELAY_S)
        if time.monotonic() >= self._close_time_s:
            QApplication.closeAllWindows()
