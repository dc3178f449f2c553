"""Runs a compiled radio flowgraph from the working directory, and saves a screenshot of its window as NAME.png.

The test coordinates with this program through its output, and by creating files in the working directory.
"""

import argparse
import sys
import time
from importlib import import_module
from pathlib import Path

import pmt
from PyQt5 import Qt

from gensec.blocks.base import Block

TX_PARAMETERS = {"tx_gain": 36, "fps": 3}
RX_PARAMETERS = {"rx_gain": 40}
STATUS_INTERVAL_S = 10


def process_events_until(condition, model):
    """Run Qt's event loop until `condition()` is true. Print the link's status regularly, to explain a timeout."""
    next_status_time = time.monotonic() + STATUS_INTERVAL_S
    while not condition():
        if time.monotonic() > next_status_time:
            next_status_time += STATUS_INTERVAL_S
            print("Waiting:", model.format_status_line(), model.error_message, flush=True)
        Qt.QApplication.processEvents()
        time.sleep(0.02)


def is_link_established(model):
    has_frames = model.stream_counters.delivered_count > 3
    return has_frames and (model.get_current_snr_db() or 0) > 10 and model.spectrum_samples


def change_frequency_and_gain(flowgraph, command_source):
    """Move the tuning slider by 700 kHz, then send an invalid gain and a valid one that is 10 dB lower."""
    model = flowgraph.view.model
    flowgraph._tuning_khz_win.d_widget.counter.setValue(700)
    print("Retuned", flush=True)
    process_events_until(lambda: Path("frequency-checked").exists(), model)
    process_events_until(lambda: model.stream_counters.delivered_count > 12, model)
    command_source.message_port_pub(pmt.intern("out"), pmt.cons(pmt.intern("gain"), pmt.from_double(200)))
    command_source.message_port_pub(pmt.intern("out"), pmt.to_pmt({"gain": 26}))
    process_events_until(lambda: (model.get_current_snr_db() or 99) < 12, model)


parser = argparse.ArgumentParser()
parser.add_argument("name")
parser.add_argument("radio")
parser.add_argument("--retune", action="store_true")
arguments = parser.parse_args()

has_transmitter = not arguments.name.endswith("_rx")
has_receiver = not arguments.name.endswith("_tx")
parameters = {}
if has_transmitter:
    parameters |= TX_PARAMETERS
if has_receiver:
    parameters |= RX_PARAMETERS

sys.path.insert(0, str(Path.cwd()))
flowgraph_class = getattr(import_module(arguments.name), arguments.name)
application = Qt.QApplication([])
flowgraph = flowgraph_class(radio=arguments.radio, freq=915e6, out=arguments.name, **parameters)
command_source = Block(outputs=["out"])
if has_transmitter:
    flowgraph.msg_connect(command_source, "out", flowgraph.radio_sink, "command")
flowgraph.start()
flowgraph.show()

model = flowgraph.view.model
process_events_until(lambda: is_link_established(model), model)
# The window must fit on a small laptop screen.
assert flowgraph.width() <= 1366
assert flowgraph.height() <= 700
assert not any(scroll_bar.isVisible() for scroll_bar in flowgraph.findChildren(Qt.QScrollBar))
flowgraph.grab().save(f"{arguments.name}.png")
print("Screenshot saved", flush=True)

if arguments.retune:
    change_frequency_and_gain(flowgraph, command_source)
process_events_until(lambda: Path("close-window").exists(), model)
flowgraph.close()
