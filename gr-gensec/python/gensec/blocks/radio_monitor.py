"""Detects a radio's overflows and underflows for the run's report, and applies the radio's commands."""

import time
from math import inf
from typing import Any
from weakref import WeakSet

import numpy as np
import pmt
from gnuradio import gr

from gensec.blocks.command_port import CommandPortMixin, Setters
from gensec.radio.devices import Radio
from gensec.radio.sample_loss import SampleLossDetector
from gensec_models.base.arrays import ComplexArray

_MONITORS: "WeakSet[RadioMonitor]" = WeakSet()
_RX_TIME_TAG = pmt.intern("rx_time")
_EVENT_CODE_KEY = pmt.intern("event_code")
_MAX_REPORTED_OVERFLOWS = 1000
"""The number of overflows whose positions a report lists. All are counted."""


class RadioMonitor(gr.sync_block, CommandPortMixin):
    """Records where a radio lost samples.

    A receiving USRP adds an `rx_time` tag after each overflow, and a transmitting one sends a message for each
    underflow. SoapySDR's blocks report nothing, so their losses are inferred from the sample count and the clock.

    Inputs:
        stream: The radio's samples at the modem's sample rate. It exists only if `has_stream_input`.
        async_msgs: The events of a transmitting USRP.
        command: Changes the radio's `freq` or `gain`.

    Attributes:
        has_stream_input: False for a transmitting USRP.
        start_time: The `time.monotonic()` of the last `start`.
    """

    def __init__(self, radio: Radio) -> None:
        self._radio = radio
        self._is_usrp = radio.settings.kind == "uhd"
        self.start_time = -inf
        self.has_stream_input = radio.direction == "rx" or not self._is_usrp
        super().__init__("RadioMonitor", [np.complex64] if self.has_stream_input else None, None)
        self.message_port_register_in(pmt.intern("async_msgs"))
        self.set_msg_handler(pmt.intern("async_msgs"), self._handle_usrp_event)
        self.register_command_port(self)
        _MONITORS.add(self)

    def get_setters(self) -> Setters:
        """Return the setters of `freq` in Hz and `gain` in dB."""
        return {"freq": self._radio.retune, "gain": self._radio.set_gain}

    def export_command_port(self, parent: gr.hier_block2) -> None:
        """Give the hierarchical block that contains this one a `command` port, and connect it to this block's."""
        parent.message_port_register_hier_in("command")
        parent.msg_connect(parent, "command", self, "command")

    def start(self) -> bool:
        """Reset the counts, since a radio's blocks are reused in several flowgraphs."""
        self._loss_detector = SampleLossDetector(self._radio.settings.phy_config.sample_rate_hz)
        self._sample_count = 0
        self._usrp_losses: list[tuple[int, int]] = []
        self.start_time = time.monotonic()
        return True

    def _handle_usrp_event(self, message: Any) -> None:
        """Record an underflow or a sequence error. Their positions in the stream are unknown."""
        event_codes = str(pmt.dict_ref(pmt.cdr(message), _EVENT_CODE_KEY, pmt.PMT_NIL))
        if "underflow" in event_codes or "seq_error" in event_codes:
            self._usrp_losses.append((0, 0))

    def work(self, inputs: list[ComplexArray], _: list[ComplexArray]) -> int:
        """Count the input's samples, and record its overflow tags."""
        input_count = len(inputs[0])
        for tag in self.get_tags_in_window(0, 0, input_count, _RX_TIME_TAG):
            sample_index = self._sample_count + tag.offset - self.nitems_read(0)
            # The tag on the first sample marks the start of the stream.
            if sample_index > 0:
                self._usrp_losses.append((sample_index, sample_index))
        self._sample_count += input_count
        if not self._is_usrp:
            self._loss_detector.add_observation(self._sample_count, time.monotonic())
        return input_count

    def get_report_metadata(self) -> dict[str, Any]:
        """Return the report settings that describe the radio and, except for a feedback radio, its sample losses."""
        description = self._radio.describe()
        if self._radio.role:
            return {f"{self._radio.role}_radio": description}
        losses = self._usrp_losses + self._loss_detector.find_losses()
        if self._radio.direction == "tx":
            return {"tx_radio": description, "underflows": len(losses)}
        return {"rx_radio": description, "overflows": len(losses), "overflow_samples": losses[:_MAX_REPORTED_OVERFLOWS]}


def collect_radio_metadata(earliest_start_time: float) -> dict[str, Any]:
    """Return the report settings of all radios that this process started at or after a `time.monotonic()`."""
    metadata: dict[str, Any] = {}
    for monitor in _MONITORS:
        if monitor.start_time >= earliest_start_time:
            metadata |= monitor.get_report_metadata()
    return metadata
