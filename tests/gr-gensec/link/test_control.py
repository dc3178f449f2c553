"""The closed-loop link controllers."""

import numpy as np
import pytest

from gensec.link.control import LiveControl, LockstepControl
from gensec.link.messages import Feedback
from gensec.phy.config import FORMAT_2
from gensec.phy.modes import MODES

MEASURED_SNR_DB = 12
FALLBACK_SNR_DB = -15


def test_lockstep_starts_with_one_robust_probe_and_waits_for_its_feedback():
    control = LockstepControl(FORMAT_2)
    assert control.get_next_action() == "probe"
    assert control.get_next_action() == "wait"
    assert control.make_probe().mode == MODES[-1].index


def test_lockstep_adapts_to_a_received_burst():
    control = LockstepControl(FORMAT_2)
    control.update_feedback(Feedback(snr_db=35, bursts_heard=1, slots=1))
    assert control.get_tx_parameters().snr_db == 35
    assert control.get_tx_parameters().mode == MODES[0]


def test_lockstep_uses_the_fallback_mode_after_a_lost_burst():
    control = LockstepControl(FORMAT_2)
    control.update_feedback(Feedback(snr_db=35, bursts_heard=1, slots=1))
    control.update_feedback(Feedback(snr_db=35, bursts_heard=1, slots=2))
    assert control.get_tx_parameters().snr_db == FALLBACK_SNR_DB
    assert control.get_tx_parameters().mode == MODES[5]


class LiveControlDriver:
    """Runs a `LiveControl` on a simulated clock."""

    def __init__(self, interval_s=0):
        self.now_s = 0.0
        self.control = LiveControl(FORMAT_2, clock=lambda: self.now_s, interval_s=interval_s)

    def advance(self, duration_s, **feedback_fields):
        """Advance the clock, deliver feedback if fields are given, and return the next action and its SNR."""
        self.now_s += duration_s
        if feedback_fields:
            self.control.update_feedback(Feedback(snr_db=MEASURED_SNR_DB, **feedback_fields))
        return self.control.get_next_action(), self.control.get_tx_parameters().snr_db


@pytest.fixture
def connected_driver():
    """A controller whose eight probes were acknowledged within 0.11 s, and which has just sent an object."""
    driver = LiveControlDriver()
    driver.advance(0, bursts_heard=500)
    assert driver.advance(0.11, bursts_heard=508) == ("send", MEASURED_SNR_DB)
    return driver


def test_live_control_ignores_the_bursts_of_an_earlier_transmitter():
    assert LiveControlDriver().advance(0, bursts_heard=500) == ("probe", FALLBACK_SNR_DB)


def test_live_control_waits_between_probes():
    driver = LiveControlDriver()
    driver.advance(0, bursts_heard=500)
    action, _ = driver.advance(0.01)
    assert action == "wait"


def test_live_control_uses_the_fallback_mode_while_no_feedback_arrives(connected_driver):
    assert connected_driver.advance(1.1) == ("send", FALLBACK_SNR_DB)
    assert connected_driver.advance(0.1, bursts_heard=509) == ("send", MEASURED_SNR_DB)


def test_live_control_uses_the_fallback_mode_after_the_acknowledgment_timeout(connected_driver):
    assert connected_driver.advance(0.3, bursts_heard=508) == ("send", MEASURED_SNR_DB)
    assert connected_driver.advance(0.5, bursts_heard=508) == ("send", FALLBACK_SNR_DB)


def test_live_control_probes_again_if_the_measurement_is_outdated(connected_driver):
    assert connected_driver.advance(9, bursts_heard=509, age_s=8) == ("probe", FALLBACK_SNR_DB)


def test_live_control_sends_in_the_fallback_mode_after_probing_times_out():
    driver = LiveControlDriver()
    assert driver.advance(0) == ("probe", FALLBACK_SNR_DB)
    assert driver.advance(9) == ("send", FALLBACK_SNR_DB)
    assert driver.control.get_tx_parameters().mode == MODES[5]


@pytest.mark.parametrize(("interval_s", "expected_probe_count"), [(0.5, 8), (6, 32), (600, 32)])
def test_live_control_paces_objects_and_probes_again_after_each_long_pause(interval_s, expected_probe_count):
    poll_interval_s = 0.06
    driver = LiveControlDriver(interval_s)
    probe_count = 0
    send_times_s = []
    last_burst_time_s = 0.0
    while len(send_times_s) < 4:
        age_s = driver.now_s + poll_interval_s - last_burst_time_s
        action, snr_db = driver.advance(poll_interval_s, bursts_heard=probe_count + len(send_times_s), age_s=age_s)
        if action == "wait":
            continue
        last_burst_time_s = driver.now_s
        if action == "probe":
            probe_count += 1
        else:
            assert snr_db == MEASURED_SNR_DB
            send_times_s.append(driver.now_s)
    assert probe_count == expected_probe_count
    assert np.diff(send_times_s)[1:] == pytest.approx([interval_s] * 2, abs=0.1)
