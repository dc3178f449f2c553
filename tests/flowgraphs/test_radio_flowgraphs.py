"""The bundled flowgraphs for radios, on the virtual radio."""

import sys
from pathlib import Path

import pytest
from matplotlib.image import imread

from support import get_frame_field, run_cli
from virtual_radio.harness import HACKRF_1, HACKRF_2, RX_OPTIONS, TX_OPTIONS, USRP

DRIVER_PATH = Path(__file__).parent / "drivers/radio_window.py"
BUNDLED_OBJECT_COUNT = 8

parametrize_radios = pytest.mark.parametrize(
    ("kind", "tx_radio", "rx_radio"), [("usrp", USRP, USRP), ("hackrf", HACKRF_1, HACKRF_2)], ids=["usrp", "hackrf"]
)


def has_all_clouds(directory_pattern):
    return len(list(Path().glob(f"{directory_pattern}/0*.ply"))) == BUNDLED_OBJECT_COUNT


def wait_for_output(process, text):
    process.wait_until(lambda: text in process.read_output())


def assert_screenshot_shows_the_horse(flowgraph_name):
    """Check for the reddish pixels of the bundled animation in the cloud panels."""
    panels = imread(f"{flowgraph_name}.png")[100:400, :1000]
    red = panels[..., 0]
    green = panels[..., 1]
    assert (red > green + 0.1).sum() > 1000


@pytest.mark.parametrize(("kind", "radio"), [("usrp", USRP), ("hackrf", HACKRF_1)], ids=["usrp", "hackrf"])
def test_a_transmitter_does_not_start_without_a_frequency(copy_compiled_flowgraph, virtual_radio, kind, radio):
    process = virtual_radio.start_process(sys.executable, copy_compiled_flowgraph(f"{kind}_tx"), "--radio", radio)
    assert "explicit frequency" in process.wait_for_exit(expected_status=1)


@parametrize_radios
def test_a_transmitter_and_a_receiver_form_a_link_with_feedback(
    copy_compiled_flowgraph, virtual_radio, kind, tx_radio, rx_radio
):
    tx_program = copy_compiled_flowgraph(f"{kind}_tx")
    rx_program = copy_compiled_flowgraph(f"{kind}_rx")
    receiver = virtual_radio.start_process(sys.executable, rx_program, "--radio", rx_radio, *RX_OPTIONS, "--out", "rx")
    transmitter = virtual_radio.start_process(
        sys.executable, tx_program, "--radio", tx_radio, *TX_OPTIONS, "--out", "tx"
    )
    transmitter.wait_for_exit()
    receiver.wait_until(lambda: has_all_clouds("rx")).interrupt()
    assert get_frame_field(Path("rx"), "status") == ["ok"] * BUNDLED_OBJECT_COUNT
    assert min(get_frame_field(Path("tx"), "snr_db_used")) > 10


def test_usrp_cable_loop_writes_runs_that_gensec_score_pairs(copy_compiled_flowgraph, virtual_radio):
    program = copy_compiled_flowgraph("usrp_cable_loop")
    process = virtual_radio.start_process(sys.executable, program, "--radio", USRP, *TX_OPTIONS)
    process.wait_until(lambda: has_all_clouds("runs/*")).interrupt()
    run_cli("score", *Path("runs").iterdir(), "--out", "score")
    assert get_frame_field(Path("score"), "status") == ["ok"] * BUNDLED_OBJECT_COUNT


@parametrize_radios
def test_the_dashboards_of_both_ends_show_a_live_stream(
    copy_compiled_flowgraph, virtual_radio, kind, tx_radio, rx_radio
):
    virtual_radio.environment["HOME"] = "."
    processes = {}
    for name, radio in ((f"{kind}_rx", rx_radio), (f"{kind}_tx", tx_radio)):
        copy_compiled_flowgraph(name)
        processes[name] = virtual_radio.start_process(sys.executable, DRIVER_PATH, name, radio)
    for process in processes.values():
        wait_for_output(process, "Screenshot saved")
    Path("close-window").touch()
    for name, process in processes.items():
        process.wait_for_exit()
        assert_screenshot_shows_the_horse(name)


def test_a_slider_and_commands_change_a_running_radio(copy_compiled_flowgraph, virtual_radio):
    virtual_radio.environment["HOME"] = "."
    copy_compiled_flowgraph("usrp_cable_loop")
    process = virtual_radio.start_process(sys.executable, DRIVER_PATH, "usrp_cable_loop", USRP, "--retune")
    wait_for_output(process, "Retuned")
    assert virtual_radio.parameters["tx_freq"] == 915.7e6
    Path("frequency-checked").touch()
    Path("close-window").touch()
    assert "ignored gain=200" in process.wait_for_exit()
    assert virtual_radio.parameters["tx_gain_db"] == 26
    assert_screenshot_shows_the_horse("usrp_cable_loop")
