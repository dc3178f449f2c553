"""Runs a live stream in real time between two hosts that share only the virtual radio channel.

It reports latency, memory, frame counts, and how quickly link adaptation follows the SNR.
From the checkout: PYTHONPATH=tests .venv/bin/python -m virtual_radio.live_soak OUTPUT_DIRECTORY CLOUDS [MINUTES] [FPS]
"""

import json
import os
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from support import GENSEC_COMMAND
from virtual_radio.harness import FEEDBACK_FREQ, RX_OPTIONS, TX_OPTIONS, USRP, VirtualRadio, build_soapy_module
from virtual_radio.soak import iterate_minutes, measure_memory_mb, score_link

FADE_DEPTH_DB = 20
FADE_PERIOD_S = 40

# With peak power, such a step takes the SNR from 17 dB to 6 dB.
STEP_PATH_DB = -15
STEP_THRESHOLD_SNR_DB = 9
STEP_COUNT = 8
FALLBACK_THRESHOLD_SNR_DB = -14
HOLD_S = 3
REACTION_TIMEOUT_S = 30


def compute_path_gain_db(time_s):
    return 5 - FADE_DEPTH_DB * np.sin(np.pi * time_s / FADE_PERIOD_S) ** 2


def wait_for_adaptation(threshold_snr_db, journal_path):
    """Return the seconds until the transmitter logs a frame that it coded for an SNR below `threshold_snr_db`."""
    start_s = time.monotonic()
    with journal_path.open("rb") as journal:
        journal.seek(0, os.SEEK_END)
        while time.monotonic() - start_s < REACTION_TIMEOUT_S:
            line = journal.readline()
            if line.endswith(b"}\n") and json.loads(line)["snr_db_used"] < threshold_snr_db:
                return time.monotonic() - start_s
            time.sleep(0.005)
    raise TimeoutError(f"snr_db_used did not fall below {threshold_snr_db} within {REACTION_TIMEOUT_S} s")


def measure_reaction_s(virtual_radio, band_parameters, path_db, threshold_snr_db, journal_path):
    """Starting from a good link, step one band's path gain to `path_db`, and time the transmitter's reaction."""
    virtual_radio.set_parameters(path_db=0)
    time.sleep(HOLD_S)
    band_parameters["path_db"] = path_db
    reaction_s = wait_for_adaptation(threshold_snr_db, journal_path)
    time.sleep(HOLD_S)
    return round(reaction_s, 2)


def run_link(virtual_radio, output_directory, clouds, minute_count, fps):
    """Run the link under slow fading and then under steps. Return each minute's end time and memory use."""
    link_options = ("--radio", USRP, "--feedback-freq", FEEDBACK_FREQ, "--feedback-gain", 36, "--live")
    rx_options = (*link_options, *RX_OPTIONS, "--out", output_directory / "rx")
    tx_options = (*link_options, *TX_OPTIONS, "--fps", fps, "--rate", 16384, "--out", output_directory / "tx")
    receiver = virtual_radio.start_process(*GENSEC_COMMAND, "rx", *rx_options).wait_until_listening()
    virtual_radio.switch_network_namespace()
    sender = virtual_radio.start_process(*GENSEC_COMMAND, "tx", clouds, *tx_options)
    journal_path = output_directory / "tx/journal.jsonl"
    sender.wait_until(journal_path.exists)

    history = []
    for _ in iterate_minutes(virtual_radio, compute_path_gain_db, minute_count, update_period_s=0.05):
        history.append((time.time(), [measure_memory_mb(sender), measure_memory_mb(receiver)]))
    reactions_s = [
        measure_reaction_s(virtual_radio, virtual_radio.parameters, STEP_PATH_DB, STEP_THRESHOLD_SNR_DB, journal_path)
        for _ in range(STEP_COUNT)
    ]
    fallback_s = measure_reaction_s(
        virtual_radio, virtual_radio.feedback_parameters, -100, FALLBACK_THRESHOLD_SNR_DB, journal_path
    )
    print(f"The transmitter followed the steps in {reactions_s} s, and fell back {fallback_s} s after feedback ended")
    sender.interrupt()
    time.sleep(1)
    receiver.interrupt()
    return history


def main(output_directory, clouds, minute_count=10, fps=10):
    """Return the exit status: 1 if a frame is unaccounted for."""
    output_directory.mkdir(parents=True)
    build_soapy_module(output_directory)
    with closing(VirtualRadio(output_directory, output_directory, is_real_time=True)) as virtual_radio:
        history = run_link(virtual_radio, output_directory, clouds, minute_count, fps)
    tx_report, rx_report, score_report = score_link(output_directory)
    timed_frames = [frame for frame in rx_report.frames if frame.latency_s]
    for end_time_s, memory_mb in history:
        latencies_ms = [1e3 * frame.latency_s for frame in timed_frames if 0 <= end_time_s - frame.captured_s < 60]
        percentiles_ms = np.percentile(latencies_ms, (50, 95)).round()
        print(f"{len(latencies_ms)} frames, {percentiles_ms} ms, {np.round(memory_mb)} MB in tx and rx")
    for name, report in (("tx", tx_report), ("rx", rx_report), ("score", score_report)):
        print(name, report.summary["by_status"], report.summary["stream"])
    counts = score_report.summary["stream"]
    return int(len(tx_report.frames) != counts["passed"] + counts["lost"])


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).absolute(), sys.argv[2], *map(int, sys.argv[3:])))
