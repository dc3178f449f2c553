"""Displays a command's running flowgraph in a window, or in the terminal if there is no display."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from gensec.blocks.link_monitor import LinkMonitor
from gensec.runs.references import ReferenceLookup
from gensec.terminal import has_display, print_info

if TYPE_CHECKING:
    from PyQt5.QtWidgets import QHBoxLayout

    from gensec.blocks.radio_sink import RadioSink
    from gensec.blocks.radio_source import RadioSource
    from gensec.link.sender import Sender

_STATUS_LINE_INTERVAL_S = 1
_SLIDER_STEPS_PER_DB = 2
"""A `QSlider` has integer positions."""
_SLIDER_LABEL_WIDTH_PX = 170


class SliderSpec(NamedTuple):
    """Describes a slider in the window.

    Attributes:
        title: The label.
        initial_db: The initial value in dB.
        min_db: The minimum in dB.
        max_db: The maximum in dB.
        on_change: Called with the new value in dB when the slider moves.
    """

    title: str
    initial_db: float
    min_db: float
    max_db: float
    on_change: Callable[[float], None]


def make_gain_slider(block: "RadioSink | RadioSource") -> SliderSpec:
    """Describe a slider for a radio's gain. A transmitter's slider cannot exceed the gain that the user specified."""
    radio = block.radio
    min_gain_db, max_gain_db = radio.get_gain_range_db()
    if radio.direction == "tx":
        max_gain_db = radio.gain_db
    return SliderSpec(
        title=f"{radio.direction.upper()} gain",
        initial_db=radio.gain_db,
        min_db=min_gain_db,
        max_db=max_gain_db,
        on_change=lambda gain_db: block.apply_settings(gain=gain_db),
    )


class TerminalView:
    """Prints a status line every second.

    Attributes:
        monitor: The block that the flowgraph's frames must be connected to.
    """

    def __init__(self, references: ReferenceLookup | None) -> None:
        self.monitor = LinkMonitor(references)
        self._next_print_time = time.monotonic() + _STATUS_LINE_INTERVAL_S

    def show(self, slider_spec: SliderSpec | None, sender: "Sender | None") -> None:
        """Do nothing, since a terminal has no controls."""

    def is_closed(self) -> bool:
        """Print the status line if it is due, and return False. Call this regularly."""
        if time.monotonic() >= self._next_print_time:
            self._next_print_time = time.monotonic() + _STATUS_LINE_INTERVAL_S
            print_info(self.monitor.model.format_status_line())
        return False


class WindowView:
    """Shows the dashboard and its controls in a Qt window. Qt is imported only when such a view is created.

    Attributes:
        monitor: The block that the flowgraph's frames must be connected to.
        window: The top-level widget.
    """

    def __init__(self, references: ReferenceLookup | None) -> None:
        from PyQt5.QtWidgets import QApplication, QWidget

        from gensec.blocks.dashboard import Dashboard

        self._application = QApplication.instance() or QApplication(["gensec"])
        self.monitor = Dashboard(references)
        self.window = QWidget()

    def show(self, slider_spec: SliderSpec | None, sender: "Sender | None") -> None:
        """Open the window.

        Args:
            slider_spec: A slider to show below the dashboard.
            sender: If given, a check box freezes its link adaptation.
        """
        from PyQt5.QtWidgets import QCheckBox, QHBoxLayout, QVBoxLayout

        layout = QVBoxLayout(self.window)
        layout.addWidget(self.monitor.widget, stretch=1)
        controls = QHBoxLayout()
        layout.addLayout(controls)
        if slider_spec:
            _add_slider(controls, slider_spec)
        if sender:
            check_box = QCheckBox("Hold the feedback")
            check_box.toggled.connect(sender.hold)
            controls.addWidget(check_box)
        self.window.setWindowTitle("gr-gensec")
        self.window.show()

    def is_closed(self) -> bool:
        """Process Qt's pending events, and return whether the user has closed the window. Call this regularly."""
        self._application.processEvents()
        return not self.window.isVisible()


def _add_slider(layout: "QHBoxLayout", spec: SliderSpec) -> None:
    """Add a slider to `layout`, with a label that shows its value."""
    from PyQt5.QtCore import Qt
    from PyQt5.QtWidgets import QLabel, QSlider

    title, initial_db, min_db, max_db, on_change = spec
    label = QLabel(f"{title}: {initial_db:g} dB")
    label.setMinimumWidth(_SLIDER_LABEL_WIDTH_PX)
    slider = QSlider(Qt.Orientation.Horizontal)
    slider.setRange(round(_SLIDER_STEPS_PER_DB * min_db), int(_SLIDER_STEPS_PER_DB * max_db))
    slider.setValue(round(_SLIDER_STEPS_PER_DB * initial_db))

    def handle_move(position: int) -> None:
        value_db = position / _SLIDER_STEPS_PER_DB
        label.setText(f"{title}: {value_db:g} dB")
        on_change(value_db)

    slider.valueChanged.connect(handle_move)
    layout.addWidget(label)
    layout.addWidget(slider, stretch=1)


View = TerminalView | WindowView


def create_view(references: ReferenceLookup | None = None) -> View:
    """Create a window view if there is a display, and otherwise a terminal view.

    Args:
        references: Finds the transmitted objects, for the metrics of a flowgraph that only receives.
    """
    return WindowView(references) if has_display() else TerminalView(references)
