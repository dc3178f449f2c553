"""Overflows, underflows and slow decoders, against the virtual radio."""

from pathlib import Path

import pytest

from support import CHAIR_PATH, get_frame_field, load_report
from virtual_radio.frames import wait_for_frame_count
from virtual_radio.harness import HACKRF_1, HACKRF_2, RX_GAIN_OPTIONS, RX_OPTIONS, TX_OPTIONS, USRP

OUTPUT = Path("out")
LINK_OPTIONS = (*TX_OPTIONS, *RX_GAIN_OPTIONS, "--no-emd", "--out", OUTPUT)
RX_COMMAND = ("rx", "--radio", USRP, *RX_OPTIONS, "--out", OUTPUT)
OPEN_LOOP_TX_COMMAND = ("tx", CHAIR_PATH, "--radio", USRP, *TX_OPTIONS, "--snr", 10)


def make_decoder_delay(statement):
    """Return set-up code that makes the default codec execute `statement` before it decodes each frame."""
    return f"""
import os, time
from gensec_models.pointcodec.codec import PointCodec
original_generate = PointCodec.generate
def generate(*arguments):
    {statement}
    return original_generate(*arguments)
PointCodec.generate = generate
"""


# The 80 frames take at least 4 s. A HackRF runs at 8 MS/s and starts with 1.35 s of silence, and a USRP's TX stream
# holds only its bursts. So each underflow hits the probes, and each overflow, at 2 s or 4.5 s, hits the frames.
@pytest.mark.parametrize(
    ("radio_options", "underflow_sample", "overflow_sample"),
    [(("--radio", USRP), 1, 4_000_000), (("--radio", HACKRF_1, "--rx-radio", HACKRF_2), 12_000_000, 36_000_000)],
    ids=["usrp", "hackrf"],
)
def test_lost_samples_are_reported_and_cause_no_outage(virtual_radio, radio_options, underflow_sample, overflow_sample):
    virtual_radio.set_parameters(underflow_sample=underflow_sample, overflow_sample=overflow_sample, overflow_s=0.6)
    output = virtual_radio.start_cli("link", CHAIR_PATH, "--repeat", 80, *radio_options, *LINK_OPTIONS).wait_for_exit()
    settings = load_report(OUTPUT)["settings"]
    assert (settings["underflows"], settings["overflows"], settings["outages"]) == (1, 1, 0)
    assert "Overflows: " in output
    assert "Underflows: " in (OUTPUT / "report.html").read_text()
    assert get_frame_field(OUTPUT, "status").count("dropped") >= 3


def test_link_waits_for_a_slow_decoder(virtual_radio):
    command = ("link", CHAIR_PATH, "--repeat", 100, "--interval-s", 0, "--radio", USRP, *LINK_OPTIONS)
    virtual_radio.start_cli(*command, setup_code=make_decoder_delay("time.sleep(0.08)")).wait_for_exit()
    assert get_frame_field(OUTPUT, "status") == ["ok"] * 100


def test_rx_drops_the_oldest_frames_while_the_decoder_is_blocked(virtual_radio):
    setup_code = make_decoder_delay("while not os.path.exists('resume'): time.sleep(0.05)")
    receiver = virtual_radio.start_cli(*RX_COMMAND, setup_code=setup_code).wait_until_listening()
    virtual_radio.start_cli(*OPEN_LOOP_TX_COMMAND, "--repeat", 100, "--interval-s", 0.02).wait_for_exit()
    Path("resume").touch()
    wait_for_frame_count(receiver, OUTPUT, 100)
    assert "the decoder was slower than the stream" in receiver.interrupt()
    statuses = get_frame_field(OUTPUT, "status")
    dropped_count = statuses.count("dropped")
    assert dropped_count >= 25
    assert statuses == ["ok"] * 3 + ["dropped"] * dropped_count + ["ok"] * (97 - dropped_count)


def test_ctrl_c_decodes_the_frames_that_have_arrived(virtual_radio):
    setup_code = make_decoder_delay("time.sleep(0.3)")
    receiver = virtual_radio.start_cli(*RX_COMMAND, setup_code=setup_code).wait_until_listening()
    virtual_radio.start_cli(*OPEN_LOOP_TX_COMMAND, "--repeat", 25, "--interval-s", 0.01).wait_for_exit()
    receiver.wait_until((OUTPUT / "00005.ply").exists).interrupt()
    assert get_frame_field(OUTPUT, "status") == ["ok"] * 25
