"""Runs dashboard.py from the working directory, changes its controls, and saves a screenshot as dashboard.png."""

import sys
import time
from importlib import import_module
from pathlib import Path

from PyQt5 import Qt

from gensec.phy.channel_models import CHANNEL_MODELS


def wait_for_received_frame(panels, condition):
    """Run Qt's event loop until `condition` is true for the record of the latest received frame."""
    while not ("received" in panels and condition(panels["received"].latest_entry.record)):
        Qt.QApplication.processEvents()
        time.sleep(0.02)


sys.path.insert(0, str(Path.cwd()))
flowgraph_class = import_module("dashboard").dashboard
application = Qt.QApplication([])
flowgraph = flowgraph_class()
flowgraph.start()
flowgraph.show()

channel_menu = flowgraph._fading_combo_box
menu_labels = [channel_menu.itemText(index) for index in range(channel_menu.count())]
assert menu_labels == [model.label for model in CHANNEL_MODELS.values()]

panels = flowgraph.objects.model.panels
wait_for_received_frame(panels, lambda record: abs(record.snr_db_measured - 10) < 1)
flowgraph.set_snr_db(20)
flowgraph.set_fading("rician")
flowgraph.set_rate(64)
wait_for_received_frame(panels, lambda record: record.rate == 64 and record.snr_db_measured > 16)

# The window must fit on a small laptop screen.
assert flowgraph.width() <= 1366
assert flowgraph.height() <= 700
assert not any(scroll_bar.isVisible() for scroll_bar in flowgraph.findChildren(Qt.QScrollBar))
flowgraph.objects.widget.grab().save("dashboard.png")
flowgraph.stop()
flowgraph.wait()
