"""The Feedback Transmitter block."""

import time
from math import inf

from gensec.blocks.burst_modulator import BurstModulator
from gensec.link.feedback_burst import encode_feedback
from gensec.link.messages import Feedback

_MIN_INTERVAL_S = 0.09
"""The minimum time between bursts. A Burst Receiver reports every 50 ms, so this sends every second report."""


class FeedbackTransmitter(BurstModulator):
    """Sends a receiver's feedback over a return link. Create it with `for_output`.

    Inputs:
        snr: `Feedback` from a Burst Receiver.

    Outputs:
        stream: About ten bursts per second in a robust mode, each with the latest feedback.
    """

    input_port = "snr"
    input_type = Feedback
    _last_send_time = -inf

    def on_snr(self, feedback: Feedback) -> None:
        """Queue the feedback, unless the previous one is recent or still queued."""
        if time.monotonic() - self._last_send_time >= _MIN_INTERVAL_S and not self._queued_payloads:
            self._last_send_time = time.monotonic()
            self.on_symbols(encode_feedback(feedback))
