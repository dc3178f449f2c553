"""Interrupts each example flowgraph while it runs, and measures in real time how long it takes to exit.

From the checkout: PYTHONPATH=tests .venv/bin/python -m virtual_radio.ctrl_c OUTPUT_DIRECTORY [FLOWGRAPH_NAME...]
"""

import os
import sys
import time
from contextlib import closing
from pathlib import Path

from gensec.runs.records import read_report
from support import CHAIR_PATH, DENSE_HORSE_PATH, GENSEC_COMMAND, REPOSITORY_ROOT, compile_flowgraphs, run_process
from virtual_radio.harness import HACKRF_1, HACKRF_2, RX_OPTIONS, TX_OPTIONS, USRP, VirtualRadio, build_soapy_module

MAX_EXIT_TIME_S = 5
CLOUD_OPTIONS = ("--clouds", "clouds")
FLOWGRAPH_OPTIONS = {
    "loopback_awgn": CLOUD_OPTIONS,
    "loopback_rayleigh": CLOUD_OPTIONS,
    "own_codec": CLOUD_OPTIONS,
    "dense_scan": ("--scans", "scans"),
    "scene_views": ("--pictures", "views"),
    "record": CLOUD_OPTIONS,
    "replay": ("--recording", "recording"),
    "usrp_tx": (*CLOUD_OPTIONS, "--radio", USRP, *TX_OPTIONS),
    "hackrf_tx": (*CLOUD_OPTIONS, "--radio", HACKRF_1, *TX_OPTIONS),
    "usrp_rx": ("--radio", USRP, *RX_OPTIONS),
    "hackrf_rx": ("--radio", HACKRF_2, *RX_OPTIONS),
    "usrp_cable_loop": (*CLOUD_OPTIONS, "--radio", USRP, *TX_OPTIONS),
    "dashboard": (),
}
TX_RADIO_OF_RECEIVER = {"usrp_rx": USRP, "hackrf_rx": HACKRF_1}


def create_input_directory(name, source_path, file_count):
    """Fill a new directory with links to one file, enough of them that no flowgraph finishes by itself."""
    Path(name).mkdir()
    for index in range(file_count):
        Path(name, f"{index}{source_path.suffix}").symlink_to(source_path)


def interrupt_flowgraph(virtual_radio, name):
    """Return the seconds from Ctrl-C to the flowgraph's exit, and the frame count of each of its reports."""
    if name in TX_RADIO_OF_RECEIVER:
        radio_options = ("--radio", TX_RADIO_OF_RECEIVER[name], *TX_OPTIONS)
        virtual_radio.start_cli("tx", "--repeat", 0, *radio_options, "--snr", 10, "--interval-s", 0.2)
    run_directory = Path("out", name)
    options = (*FLOWGRAPH_OPTIONS[name], "--out", run_directory)
    process = virtual_radio.start_process(sys.executable, f"{name}.py", *options)
    process.wait_until(lambda: any(run_directory.rglob("journal.jsonl")))
    time.sleep(1)
    assert not process.has_exited(), process.read_output()
    interrupt_time_s = time.monotonic()
    process.interrupt()
    exit_time_s = time.monotonic() - interrupt_time_s
    return exit_time_s, [len(read_report(path.parent).frames) for path in run_directory.rglob("report.html")]


def main(output_directory, names):
    """Return the exit status: 1 if a flowgraph exits too slowly or reports no frame."""
    output_directory.mkdir(parents=True)
    os.chdir(output_directory)
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    create_input_directory("clouds", CHAIR_PATH, 400)
    create_input_directory("views", CHAIR_PATH.with_name("teddy-view-0.png"), 400)
    create_input_directory("scans", DENSE_HORSE_PATH, 30)
    build_soapy_module(output_directory)
    compile_flowgraphs(names, output_directory)
    if "replay" in names:
        run_process(*GENSEC_COMMAND, "tx", "clouds", "--snr", 10, "--radio", "file:recording")

    has_failed = False
    for name in names:
        radio_directory = output_directory / f"radio-{name}"
        radio_directory.mkdir()
        with closing(VirtualRadio(output_directory, radio_directory, is_real_time=True)) as virtual_radio:
            exit_time_s, frame_counts = interrupt_flowgraph(virtual_radio, name)
        print(f"{name}: exited {exit_time_s:.1f} s after Ctrl-C, with reports of {frame_counts} frames", flush=True)
        if exit_time_s > MAX_EXIT_TIME_S or not any(frame_counts):
            has_failed = True
    all_names = {path.stem for path in (REPOSITORY_ROOT / "flowgraphs").glob("*.grc")}
    print("Not tested:", *sorted(all_names - set(names)))
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).absolute(), sys.argv[2:] or list(FLOWGRAPH_OPTIONS)))
