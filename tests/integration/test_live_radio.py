"""Live streams and feedback over the air, against the virtual radio."""

import re
from pathlib import Path

import numpy as np
import pytest

from gensec_models.clouds.scan import as_scan
from gensec_models.clouds.scan_modality import Scans
from support import CHAIR_PATH, REPOSITORY_ROOT, get_frame_field, load_report, run_cli
from virtual_radio.frames import read_frames, wait_for_frame_count, wait_for_latest_frames
from virtual_radio.harness import FEEDBACK_FREQ, HACKRF_1, HACKRF_2, RX_GAIN_OPTIONS, RX_OPTIONS, TX_OPTIONS, USRP

OUTPUT = Path("out")
FEEDBACK_LINK_OPTIONS = ("--feedback-freq", FEEDBACK_FREQ, "--feedback-gain", 36)
FALLBACK_SNR_DB = -15


@pytest.fixture(autouse=True)
def remove_display(virtual_radio):
    """Make `--live` print to the terminal instead of opening a window."""
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        virtual_radio.environment.pop(name, None)


@pytest.mark.parametrize(
    ("tx_radio", "rx_radio", "feedback_radio_options"),
    [(USRP, USRP, ()), (HACKRF_1, HACKRF_2, ("--feedback-radio", USRP))],
    ids=["usrp", "two-pairs"],
)
def test_feedback_crosses_the_air_between_hosts_without_a_network(
    virtual_radio, tx_radio, rx_radio, feedback_radio_options
):
    options = (*FEEDBACK_LINK_OPTIONS, *feedback_radio_options, "--live")
    receiver = virtual_radio.start_cli("rx", "--radio", rx_radio, *RX_OPTIONS, *options, "--out", "rx")
    receiver.wait_until_listening()
    virtual_radio.switch_network_namespace()
    tx_options = ("--radio", tx_radio, *TX_OPTIONS, *options, "--power", "average")
    sender = virtual_radio.start_cli("tx", CHAIR_PATH, *tx_options, "--out", "tx")

    wait_for_frame_count(sender, "tx", 4)
    wait_for_latest_frames(sender, "tx", lambda frame: frame.snr_db_used > 11, count=3)
    virtual_radio.set_parameters(path_db=-15)
    wait_for_latest_frames(sender, "tx", lambda frame: -4 < frame.snr_db_used < 1, count=3)
    virtual_radio.feedback_parameters["path_db"] = -100
    wait_for_latest_frames(sender, "tx", lambda frame: frame.snr_db_used == FALLBACK_SNR_DB, count=3)
    wait_for_frame_count(receiver, "rx", len(read_frames("rx")) + 6)
    sender.interrupt()
    assert "latency" in receiver.interrupt()

    run_cli("score", "tx", "rx", "--out", OUTPUT)
    counts = load_report(OUTPUT)["summary"]["stream"]
    assert counts["passed"] + counts["lost"] == len(read_frames("tx"))
    assert counts["passed"] > 10
    assert load_report(Path("tx"))["settings"]["feedback_radio"]["freq_hz"] == 868e6


def test_transmitter_with_a_feedback_radio_exits_by_itself(virtual_radio):
    options = ("--radio", USRP, *FEEDBACK_LINK_OPTIONS)
    receiver = virtual_radio.start_cli("rx", *options, *RX_OPTIONS, "--count", 8, "--out", "rx").wait_until_listening()
    virtual_radio.start_cli("tx", *options, *TX_OPTIONS, "--out", "tx").wait_for_exit()
    receiver.wait_for_exit()
    assert get_frame_field(Path("rx"), "status") == ["ok"] * 8
    assert min(get_frame_field(Path("tx"), "snr_db_used")) > 10


def test_documented_programs_feed_a_live_link_and_receive_its_clouds(virtual_radio):
    page = (REPOSITORY_ROOT / "docs/guides/live-streams.md").read_text()
    pusher_code, subscriber_code = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    # The subscriber is changed to save its first scan and exit.
    subscriber_code = subscriber_code.replace("while True", "for _ in range(1)") + "np.save('received.npy', scan)"
    small_scan = Scans().read_sources([])[0].item[::7]
    scan = as_scan(small_scan["points"] / 100 + (3, 0, 0), small_scan["colours"])
    np.save("cloud.npy", np.column_stack([scan["points"], scan["colours"]]))

    rx_options = ("--radio", USRP, *RX_OPTIONS, "--publish", 5558, "--live")
    receiver = virtual_radio.start_cli("rx", *rx_options, "--out", "rx").wait_until_listening()
    subscriber = virtual_radio.start_python(subscriber_code)
    tx_options = ("--radio", USRP, *TX_OPTIONS, "--listen", 5557, "--fps", 5, "--rate", 4096, "--snr", 10)
    sender = virtual_radio.start_cli("tx", *tx_options, "--out", "tx")
    virtual_radio.start_python(pusher_code)
    subscriber.wait_for_exit()
    assert Scans().metrics(scan, np.load("received.npy"))["y_db"] > 22

    wait_for_frame_count(sender, "tx", 5)
    sender.interrupt()
    receiver.interrupt()
    assert load_report(Path("tx"))["summary"]["stream"]["skipped"] > 0


def test_demo_runs_over_a_radio(virtual_radio):
    options = ("--radio", USRP, *TX_OPTIONS, *RX_GAIN_OPTIONS, "--duration-s", 5, "--fps", 3, "--rate", 4096)
    virtual_radio.start_cli("demo", *options, "--out", OUTPUT).wait_for_exit()
    # Until the first feedback arrives, the digital baseline's bytes may not fit the rate.
    statuses = [frame.status for frame in read_frames(OUTPUT) if frame.snr_db_used > 0]
    assert set(statuses) == {"ok"}
    assert len(statuses) > 3
