"""`tx`, `rx` and `link` through the real gr-uhd and gr-soapy blocks, against the virtual radio."""

import csv
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import sigmf

from gensec.runs.records import read_report
from gensec_models.clouds.files import read_points
from support import CHAIR_PATH, DENSE_HORSE_PATH, HORSE_PATH, get_frame_field, load_report, run_cli
from virtual_radio.frames import read_frames, wait_for_frame_count, wait_for_latest_frames
from virtual_radio.harness import HACKRF_1, HACKRF_2, RX_GAIN_OPTIONS, RX_OPTIONS, TX_OPTIONS, USRP

OUTPUT = Path("out")
USRP_TX = ("--radio", USRP, *TX_OPTIONS)
USRP_RX = ("--radio", USRP, *RX_OPTIONS)
FEEDBACK_OPTIONS = ("--feedback", 5555)
AVERAGE_POWER = ("--power", "average")
RADIO_PAIRS = {"usrp": (USRP, USRP), "hackrf": (HACKRF_1, HACKRF_2)}
HUNDRED_OBJECTS = (CHAIR_PATH, HORSE_PATH, "--repeat", 50, "--rate", 512)


@pytest.fixture(scope="module", params=RADIO_PAIRS)
def hundred_object_run(request, open_virtual_radio, tmp_path_factory):
    """The scored result of 100 objects between two processes, with feedback over a socket."""
    tx_radio, rx_radio = RADIO_PAIRS[request.param]
    directory = tmp_path_factory.mktemp("hundred-objects")
    with open_virtual_radio(directory) as virtual_radio:
        receiver = virtual_radio.start_cli("rx", "--radio", rx_radio, *RX_OPTIONS, *FEEDBACK_OPTIONS, "--out", "rx")
        receiver.wait_until_listening()
        tx_options = ("--radio", tx_radio, *TX_OPTIONS, *FEEDBACK_OPTIONS)
        virtual_radio.start_cli("tx", *HUNDRED_OBJECTS, *tx_options, "--out", "tx").wait_for_exit()
        wait_for_frame_count(receiver, "rx", 100)
        receiver.interrupt()
        run_cli("score", "tx", "rx", "--no-emd", "--out", "score")
    return SimpleNamespace(
        score_directory=directory / "score",
        snr_db=np.mean(get_frame_field(directory / "score", "snr_db_measured")),
        radio_parameters=virtual_radio.parameters,
    )


@pytest.mark.xdist_group("hundred_object_run")
class TestHundredObjects:
    def test_all_arrive(self, hundred_object_run):
        assert get_frame_field(hundred_object_run.score_directory, "status") == ["ok"] * 100

    def test_transmitter_codes_for_the_measured_snr(self, hundred_object_run):
        used_snrs_db = get_frame_field(hundred_object_run.score_directory, "snr_db_used")
        assert used_snrs_db == pytest.approx([hundred_object_run.snr_db] * 100, abs=1)

    def test_snr_is_limited_by_noise_and_not_by_distortion(self, hundred_object_run):
        noise_only_snrs_db = get_frame_field(hundred_object_run.score_directory, "snr_db_noise_only")
        assert np.mean(noise_only_snrs_db) == pytest.approx(hundred_object_run.snr_db, abs=1)

    def test_amplifier_stays_off_and_no_sample_wraps(self, hundred_object_run):
        assert hundred_object_run.radio_parameters["tx_amplifier_db"] == 0
        assert hundred_object_run.radio_parameters["wrapped_sample_count"] == 0

    def test_quality_matches_the_simulation(self, hundred_object_run):
        run_cli("loopback", *HUNDRED_OBJECTS, "--snr", hundred_object_run.snr_db, "--no-emd", "--out", OUTPUT)
        measured_cd = load_report(hundred_object_run.score_directory)["summary"]["mean"]["cd"]
        assert measured_cd == pytest.approx(load_report(OUTPUT)["summary"]["mean"]["cd"], rel=0.1)


@pytest.mark.parametrize(("tx_radio", "rx_radio"), RADIO_PAIRS.values(), ids=RADIO_PAIRS)
def test_recording_of_a_single_object_replays_to_the_same_cloud(virtual_radio, tx_radio, rx_radio):
    rx_options = ("--radio", rx_radio, *RX_OPTIONS, "--count", 1, "--record", "recording")
    receiver = virtual_radio.start_cli("rx", *rx_options, "--out", "rx").wait_until_listening()
    virtual_radio.start_cli("tx", CHAIR_PATH, "--radio", tx_radio, *TX_OPTIONS, "--snr", 10).wait_for_exit()
    receiver.wait_for_exit()
    assert len(sigmf.fromfile("recording.sigmf-meta").get_annotations()) == 1
    run_cli("rx", "--radio", "file:recording", "--out", "replay")
    np.testing.assert_allclose(read_points(Path("replay/00000.ply")), read_points(Path("rx/00000.ply")), atol=1e-3)
    Path("recording.sigmf-data").unlink()  # It is large, and pytest keeps its temporary directories.


def test_dense_scan_crosses_two_hackrfs(virtual_radio):
    radio_options = ("--radio", HACKRF_1, "--rx-radio", HACKRF_2, *TX_OPTIONS, *RX_GAIN_OPTIONS)
    virtual_radio.start_cli("link", DENSE_HORSE_PATH, *radio_options, "--repeat", 2, "--out", OUTPUT).wait_for_exit()
    frames = read_frames(OUTPUT)
    assert [frame.status for frame in frames] == ["ok", "ok"]
    assert min(frame.metrics["d1_db"] for frame in frames) > 58
    assert min(frame.metrics["y_db"] for frame in frames) > 28


def start_receiver(virtual_radio, run_directory):
    return virtual_radio.start_cli("rx", *USRP_RX, *FEEDBACK_OPTIONS, "--out", run_directory).wait_until_listening()


def start_endless_sender(virtual_radio, run_directory):
    options = (*USRP_TX, *FEEDBACK_OPTIONS, *AVERAGE_POWER, "--interval-s", 0.1)
    return virtual_radio.start_cli("tx", CHAIR_PATH, "--repeat", 0, *options, "--out", run_directory)


def is_coded_for_high_snr(frame):
    return frame.snr_db_used > 11 and frame.mode == 0 and frame.rate < 1024


def is_in_fallback_mode(frame):
    return frame.mode == 5 and frame.snr_db_used == -15


def test_link_adaptation_follows_the_path_gain(virtual_radio):
    start_receiver(virtual_radio, "rx")
    sender = start_endless_sender(virtual_radio, "tx")
    wait_for_latest_frames(sender, "tx", is_coded_for_high_snr)
    expected_snr_db = read_frames("tx")[-1].snr_db_used - 20
    virtual_radio.set_parameters(path_db=-20)
    wait_for_latest_frames(
        sender, "tx", lambda frame: abs(frame.snr_db_used - expected_snr_db) < 1.5 and frame.rate == 1024
    )
    virtual_radio.set_parameters(path_db=0)
    wait_for_latest_frames(sender, "tx", is_coded_for_high_snr)


def test_link_recovers_from_a_restart_of_either_end(virtual_radio):
    receiver = start_receiver(virtual_radio, "rx1")
    sender = start_endless_sender(virtual_radio, "tx1")
    wait_for_latest_frames(sender, "tx1", is_coded_for_high_snr)

    receiver.kill()
    wait_for_latest_frames(sender, "tx1", is_in_fallback_mode)
    receiver = start_receiver(virtual_radio, "rx2")
    wait_for_latest_frames(sender, "tx1", is_coded_for_high_snr)

    sender.kill()
    sender = start_endless_sender(virtual_radio, "tx2")
    wait_for_latest_frames(sender, "tx2", is_coded_for_high_snr)
    sender.interrupt()
    last_sent = read_frames("tx2")[-1]
    wait_for_latest_frames(
        receiver, "rx2", lambda frame: (frame.run, frame.sequence) == (last_sent.run, last_sent.sequence), count=1
    )
    receiver.interrupt()

    run_cli("score", "tx1", "tx2", "rx1", "rx2", "--no-emd", "--out", "score")
    statuses = [row["status"] for row in csv.DictReader(Path("score/frames.csv").read_text().splitlines())]
    second_run_count = len(read_frames("tx2"))
    assert len(statuses) == len(read_frames("tx1")) + second_run_count
    assert statuses[-second_run_count:] == ["ok"] * second_run_count
    assert statuses.count("lost") >= 5


def test_objects_after_a_long_pause_are_coded_for_the_measured_snr(virtual_radio):
    options = (*USRP_TX, *RX_GAIN_OPTIONS, "--interval-s", 5.5)
    virtual_radio.start_cli("link", CHAIR_PATH, "--repeat", 3, *options, "--out", OUTPUT).wait_for_exit()
    assert get_frame_field(OUTPUT, "status") == ["ok"] * 3
    assert min(get_frame_field(OUTPUT, "snr_db_used")) > 11


MALFORMED_FEEDBACK_COUNT = 7
FEEDBACK_PUBLISHER = r"""
import time, zmq
socket = zmq.Context().socket(zmq.XPUB)
socket.bind("tcp://127.0.0.1:5555")
socket.recv()  # Waits for the subscription.
invalid_values = [b'{"snr_db": NaN, "bursts_heard": 1}', b'{"bursts_heard": -1}']
for message in [b"", b"\xff", b"[]", b"{}", *invalid_values, b"[" * 100_000]:
    socket.send(message)
    time.sleep(0.02)
for burst_count in range(2000):
    socket.send_json({"snr_db": 12.0, "bursts_heard": burst_count, "max_rate": 64})
    time.sleep(0.05)
"""


def test_malformed_feedback_is_ignored_and_counted(virtual_radio):
    virtual_radio.start_python(FEEDBACK_PUBLISHER)
    sender = virtual_radio.start_cli("tx", CHAIR_PATH, *USRP_TX, *FEEDBACK_OPTIONS, *AVERAGE_POWER, "--out", OUTPUT)
    assert f"Ignored {MALFORMED_FEEDBACK_COUNT} malformed feedback messages" in sender.wait_for_exit()
    assert get_frame_field(OUTPUT, "snr_db_used") == [12]
    assert get_frame_field(OUTPUT, "rate") == [64]


CLOUD_PUSHER = """
import numpy, zmq
socket = zmq.Context().socket(zmq.PUSH)
socket.connect("tcp://127.0.0.1:5557")
cloud = numpy.load("chair.npy")
for message in (cloud.tobytes(), b"short", (cloud * numpy.nan).tobytes(), cloud.tobytes()):
    socket.send(message)
socket.close()
socket.context.term()
"""


def test_clouds_from_a_socket_reach_a_decoder_behind_another_socket(virtual_radio):
    decoder = virtual_radio.start_cli("decode", "--symbols", 5556, "--count", 4, "--out", "decoded")
    decoder.wait_until_listening()
    receiver = virtual_radio.start_cli("rx", *USRP_RX, "--forward", 5556, "--out", "rx").wait_until_listening()
    sender = virtual_radio.start_cli("tx", "--listen", 5557, "--tiles", 2, *USRP_TX, "--snr", 10, "--out", "tx")
    np.save("chair.npy", read_points(CHAIR_PATH) + 50)
    virtual_radio.start_python(CLOUD_PUSHER).wait_for_exit()
    decoder.wait_for_exit()
    assert "Ignored 2 malformed source messages" in sender.interrupt()
    assert "4 forwarded" in receiver.interrupt()

    run_cli("score", "tx", "rx", "decoded", "--out", OUTPUT)
    assert [scan.metrics["cd"] < 5e-3 for scan in read_report(OUTPUT).scans] == [True, True]
    decoded_scans = read_report(Path("decoded")).scans
    assert [(scan.output, scan.holes) for scan in decoded_scans] == [("scan.ply", ()), ("scan-2.ply", ())]


def test_link_reports_receiver_clipping(virtual_radio):
    virtual_radio.set_parameters(ppm=0)
    virtual_radio.start_cli("link", CHAIR_PATH, HORSE_PATH, *USRP_TX, "--rx-gain", 62, "--out", OUTPUT).wait_for_exit()
    report = load_report(OUTPUT)
    assert get_frame_field(OUTPUT, "status") == ["ok", "ok"]
    for frame in report["frames"]:
        assert frame["clipped_share"] > 0.05
        assert frame["snr_db_noise_only"] > frame["snr_db_measured"]
    assert report["settings"]["tx_radio"]["gain_db"] == 36
