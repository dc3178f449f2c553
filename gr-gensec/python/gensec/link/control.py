"""Link controllers, which decide when the transmitter sends or probes, and whether it trusts the latest feedback."""

import time
from collections.abc import Callable
from math import inf
from typing import Literal

from gensec.link.link_adaptation import TxParameters, select_from_feedback, select_open_loop
from gensec.link.messages import Feedback, Probe
from gensec.phy.config import PhyConfig
from gensec.phy.header import MAX_PAYLOAD_REAL_SYMBOLS

PROBE_BURST_COUNT = 8
"""The number of probe bursts from which the receiver measures the channel before the first object."""
PROBE_INTERVAL_S = 0.05
"""The minimum time between a radio's probes."""
PROBE_TIMEOUT_S = 8.0
"""A radio stops probing after this time, even if no feedback has arrived."""
FEEDBACK_TIMEOUT_S = 1.0
"""Feedback is not trusted if its latest message arrived longer ago than this."""
MAX_MEASUREMENT_AGE_S = 5.0
"""Feedback is not trusted if the receiver's latest burst is older than this."""
_MAX_ENCODING_LEAD_S = 0.5
"""An object is encoded up to this long before it is due, so that the modulator need not wait for it."""
_ACK_TIMEOUT_MARGIN_S = 0.5
_MAX_ROUND_TRIP_S = 1.5
"""The acknowledgment timeout is the first round-trip time, limited to this maximum, plus the margin."""
_PROBE_POWER_LEVEL = 1
"""The highest power level of a probe. At higher levels, limiter distortion would mask the noise."""
_PROBE_MODE_STEPS = 2
"""A probe that is sent below the payload's power level uses a mode this many steps more robust."""
_INITIAL_FEEDBACK = Feedback(bursts_heard=0, max_rate=MAX_PAYLOAD_REAL_SYMBOLS)

TxAction = Literal["wait", "probe", "send"]
"""What the transmitter does next: nothing yet, send a probe, or send its next object."""


class StatedControl:
    """The open-loop controller: it uses the SNR that the user states, ignores feedback, and never waits.

    It is also the base class of the closed-loop controllers.

    Args:
        snr_db: The SNR that the receiver is expected to measure.
        phy_config: The transmitter's PHY configuration.
    """

    poll_interval_s: float | None = None
    """How often to call `get_next_action` again, or None if time alone cannot change its result."""
    min_fade_margin_db = 1.0
    """The smallest margin for FEC-coded bytes.

    An open-loop SNR may be wrong by this much, and so may a radio's first feedback at a new power level.
    """
    objects_per_burst = 1
    """How many objects this controller groups into a burst. The modulator may group those of any controller."""

    def __init__(self, snr_db: float, phy_config: PhyConfig) -> None:
        self.phy_config = phy_config
        self._tx_parameters = select_open_loop(snr_db, phy_config)

    def get_tx_parameters(self) -> TxParameters:
        """Return the SNR, burst mode and power level for the next object."""
        return self._tx_parameters

    def make_probe(self) -> Probe:
        """Return a probe for the current conditions.

        For a weak link the probe gets a longer preamble instead of more power, so that distortion masks no noise.
        """
        parameters = self.get_tx_parameters()
        most_robust_index = self.phy_config.modes[-1].index
        if parameters.is_fallback:
            mode_index = most_robust_index
        elif parameters.power_level > _PROBE_POWER_LEVEL:
            mode_index = min(parameters.mode.index + _PROBE_MODE_STEPS, most_robust_index)
        else:
            mode_index = min(parameters.mode.index, most_robust_index)
        return Probe(mode=mode_index, level=min(parameters.power_level, _PROBE_POWER_LEVEL))

    def ends_burst(self, is_last: bool) -> bool:
        """Register a sent object, and return whether its burst must go out without waiting for further objects.

        Args:
            is_last: Whether the object's source marked it as the last of its burst.
        """
        return is_last

    def update_feedback(self, feedback: Feedback) -> None:
        """Store the receiver's latest feedback. The open-loop controller ignores it."""

    def get_next_action(self) -> TxAction:
        """Return what to do while an object is ready. The caller must then perform a returned "probe" or "send"."""
        return "send"

    def restart_probing(self) -> None:
        """Register that a probe replaced the last "send", so that the next object waits for the probe's feedback."""


class LockstepControl(StatedControl):
    """The closed-loop controller for simulations: each slot waits for the feedback on the previous slot.

    A seed therefore gives the same run on any machine. The controller starts with `PROBE_BURST_COUNT` probes, and
    uses the fallback mode after each slot in which the receiver detected no burst.

    Args:
        phy_config: The transmitter's PHY configuration.
        objects_per_burst: How many objects share one burst.
    """

    min_fade_margin_db = 0.0

    def __init__(self, phy_config: PhyConfig, objects_per_burst: int = 1) -> None:
        self.phy_config = phy_config
        self.objects_per_burst = objects_per_burst
        self._feedback = _INITIAL_FEEDBACK
        self._tx_parameters = select_from_feedback(self._feedback, phy_config, is_trusted=False)
        self._sent_slot_count = 0
        self._burst_object_count = 0

    def update_feedback(self, feedback: Feedback) -> None:
        """Adapt the link to `feedback`, if it reports on a new slot."""
        if feedback.slots <= self._feedback.slots:
            return
        was_received = feedback.bursts_heard > self._feedback.bursts_heard
        self._tx_parameters = select_from_feedback(feedback, self.phy_config, is_trusted=was_received)
        self._feedback = feedback

    def get_next_action(self) -> TxAction:
        """Wait for the feedback on the previous slot, then probe during the first slots, and send afterward."""
        if self._feedback.slots < self._sent_slot_count:
            return "wait"
        if self._sent_slot_count >= PROBE_BURST_COUNT:
            return "send"
        self._sent_slot_count += 1
        return "probe"

    def restart_probing(self) -> None:
        """Count the extra probe's slot, so that the next object waits for its feedback."""
        self._sent_slot_count += 1

    def ends_burst(self, is_last: bool) -> bool:
        """Count a sent object, and end the burst and its slot if the object is the last or the burst is full."""
        self._burst_object_count += 1
        if not is_last and self._burst_object_count % self.objects_per_burst:
            return False
        self._burst_object_count = 0
        self._sent_slot_count += 1
        return True


class LiveControl(StatedControl):
    """The closed-loop controller for radios, which works in real time.

    It probes until the receiver has acknowledged `PROBE_BURST_COUNT` bursts, or for at most `PROBE_TIMEOUT_S`. Then it
    sends without waiting for feedback, and probes again only before an object that follows a pause. It uses the
    fallback mode while the feedback is outdated, or while a burst stays unacknowledged for clearly longer than the
    first round trip took.

    Args:
        phy_config: The transmitter's PHY configuration.
        clock: Returns a monotonic time in seconds.
        interval_s: The time between objects. The controller paces them, so that none is encoded for an outdated SNR.
        can_send: Nothing is sent while this returns False.
    """

    poll_interval_s = PROBE_INTERVAL_S / 2

    def __init__(
        self,
        phy_config: PhyConfig,
        clock: Callable[[], float] = time.monotonic,
        interval_s: float = 0,
        can_send: Callable[[], bool] = lambda: True,
    ) -> None:
        self.phy_config = phy_config
        self._clock = clock
        self._interval_s = interval_s
        self._can_send = can_send
        self._feedback = _INITIAL_FEEDBACK
        self._last_feedback_time_s = -inf
        self._last_send_time_s = -inf
        self._next_object_time_s = -inf
        self._first_unacknowledged_time_s = inf
        self._ack_timeout_s = 0.0  # Set by the first acknowledgment.
        self.restart_probing()

    def restart_probing(self) -> None:
        """Start a new series of probes before the next object."""
        self._acknowledged_burst_count = 0
        self._probing_start_time_s = inf

    def get_tx_parameters(self) -> TxParameters:
        """Return parameters that are adapted to the latest feedback, or the fallback mode if it is not trusted."""
        now_s = self._clock()
        is_trusted = (
            now_s - self._last_feedback_time_s < FEEDBACK_TIMEOUT_S
            and (self._feedback.age_s or 0) < MAX_MEASUREMENT_AGE_S
            and now_s - self._first_unacknowledged_time_s < self._ack_timeout_s
        )
        return select_from_feedback(self._feedback, self.phy_config, is_trusted=is_trusted)

    def update_feedback(self, feedback: Feedback) -> None:
        """Store `feedback`, and take any increase in its burst count as an acknowledgment."""
        # A receiver's first message may count the bursts of an earlier transmitter.
        is_first_message = self._last_feedback_time_s == -inf
        new_burst_count = 0 if is_first_message else feedback.bursts_heard - self._feedback.bursts_heard
        self._feedback = feedback
        self._last_feedback_time_s = self._clock()
        if new_burst_count <= 0:
            return
        if not self._ack_timeout_s:
            round_trip_s = max(self._last_feedback_time_s - self._first_unacknowledged_time_s, 0)
            self._ack_timeout_s = _ACK_TIMEOUT_MARGIN_S + min(round_trip_s, _MAX_ROUND_TRIP_S)
        self._acknowledged_burst_count += new_burst_count
        self._first_unacknowledged_time_s = inf

    def get_next_action(self) -> TxAction:
        """Wait until the next object is due, probe if the receiver needs a measurement, and otherwise send."""
        now_s = self._clock()
        if now_s < self._next_object_time_s or not self._can_send():
            return "wait"
        is_measurement_expiring = now_s - self._last_send_time_s > MAX_MEASUREMENT_AGE_S - FEEDBACK_TIMEOUT_S
        is_receiver_connected = now_s - self._last_feedback_time_s < FEEDBACK_TIMEOUT_S
        if is_measurement_expiring and is_receiver_connected:
            self.restart_probing()
        self._probing_start_time_s = min(self._probing_start_time_s, now_s)
        self._first_unacknowledged_time_s = min(self._first_unacknowledged_time_s, now_s)

        has_probing_timed_out = now_s - self._probing_start_time_s > PROBE_TIMEOUT_S
        if self._acknowledged_burst_count < PROBE_BURST_COUNT and not has_probing_timed_out:
            if now_s - self._last_send_time_s < PROBE_INTERVAL_S:
                return "wait"
            self._last_send_time_s = now_s
            return "probe"
        self._last_send_time_s = now_s
        self._next_object_time_s = max(self._next_object_time_s, now_s - _MAX_ENCODING_LEAD_S) + self._interval_s
        return "send"
