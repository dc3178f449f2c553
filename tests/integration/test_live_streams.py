"""Streams of frames and the demo, through the commands."""

import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest

from gensec.runs.records import read_report
from gensec_models.clouds.files import read_points, read_scan, write_ply
from gensec_models.clouds.scan import as_scan
from gensec_models.clouds.scan_modality import Scans
from support import CHAIR_PATH, HORSE_PATH, get_frame_field, load_report, run_cli, run_process

OUTPUT = Path("out")
SCAN_COUNT = 12


@pytest.fixture(autouse=True)
def remove_display(monkeypatch):
    """Make live commands print to the terminal instead of opening a window."""
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def scan_directory():
    """A sequence of small scans, in which `step{n}.ply` is shifted by n along x."""
    directory = Path("scans")
    scan = Scans().read_sources([])[0].item[::7]
    for index in range(SCAN_COUNT):
        write_ply(directory / f"step{index}.ply", as_scan(scan["points"] / 100 + (index, 0, 0), scan["colours"]))
    return directory


def test_source_that_is_too_fast_has_frames_skipped_in_order(scan_directory):
    fps = 300
    output = run_cli("loopback", scan_directory, "--fps", fps, "--repeat", 30, "--rate", 2048, "--out", OUTPUT).stdout
    counts = load_report(OUTPUT)["summary"]["stream"]
    assert counts["passed"] + counts["skipped"] == 30 * SCAN_COUNT
    assert counts["lost"] == 0
    assert counts["skipped"] > 0
    assert f"{counts['skipped']} skipped by the sender" in output

    frames = read_report(OUTPUT).frames
    source_indices = [frame.sequence + frame.skipped_before for frame in frames]
    assert [Path(frame.source).stem for frame in frames] == [f"step{index % SCAN_COUNT}" for index in source_indices]
    assert np.diff([frame.captured_s for frame in frames]) == pytest.approx(np.diff(source_indices) / fps, abs=0.01)
    assert min(frame.metrics["d1_db"] for frame in frames) > 40
    assert all(frame.latency_s > 0 for frame in frames)
    assert "a stream cannot be run again" in run_cli("regress", "keep", OUTPUT, "case", expected_status=2).stderr


def test_rate_is_reduced_to_fit_the_frame_period(scan_directory):
    fps = 50
    bandwidth_hz = 2e5
    run_cli("loopback", scan_directory, "--fps", fps, "--rate", 50_000, "--bandwidth", bandwidth_hz, "--out", OUTPUT)
    max_airtime_s = max(get_frame_field(OUTPUT, "airtime_samples")) / (bandwidth_hz * 4 / 3)
    assert 0.6 < max_airtime_s * fps <= 0.8


def test_invalid_frame_is_skipped_and_named(scan_directory):
    (scan_directory / "step0.ply").write_text("no cloud")
    result = run_cli("loopback", scan_directory, "--fps", 20, "--rate", 1500, "--out", OUTPUT, expected_status=2)
    assert "step0.ply" in result.stderr
    assert "scans/step11.ply" in get_frame_field(OUTPUT, "source")


def test_demo_prints_both_codecs_and_writes_no_clouds():
    output = run_cli("demo", "--duration-s", 5, "--rate", 4096, "--fps", 4, "--out", OUTPUT).stdout
    assert re.search(r"SNR \d+\.\d dB.*analog: rate 4,096.*latency.*D1.*digital: rate [34],\d+.*latency", output)
    assert set(get_frame_field(OUTPUT, "status")) == {"ok"}
    airtimes = get_frame_field(OUTPUT, "airtime_samples")
    assert np.ptp(airtimes) < 0.1 * max(airtimes)
    assert sorted(path.name for path in OUTPUT.iterdir()) == ["report.html", "report.json"]


def make_point_cloud_message(message_types, scan, ros_version):
    """Make a PointCloud2 of 32 bytes per point, with one extra point of NaN."""
    float32_datatype = 7
    field_offsets = {"x": 0, "y": 4, "z": 8, "rgb": 16}
    rows = np.zeros((len(scan) + 1, 8), "<f4")
    rows[:-1, :3] = scan["points"]
    rows[-1, :3] = np.nan
    rows.view(np.uint8)[:-1, 16:19] = scan["colours"][:, ::-1]
    header_fields = {"stamp": message_types["builtin_interfaces/msg/Time"](0, 0), "frame_id": "map"}
    if ros_version == 1:
        header_fields["seq"] = 0
    point_field = message_types["sensor_msgs/msg/PointField"]
    return message_types["sensor_msgs/msg/PointCloud2"](
        header=message_types["std_msgs/msg/Header"](**header_fields),
        height=1,
        width=len(rows),
        fields=[point_field(name, offset, float32_datatype, 1) for name, offset in field_offsets.items()],
        is_bigendian=False,
        point_step=32,
        row_step=rows.nbytes,
        data=rows.view(np.uint8).ravel(),
        is_dense=False,
    )


def write_bag(path, scans, ros_version):
    """Write the first scan to the topic /back, and the others to /front."""
    from rosbags import rosbag1, rosbag2
    from rosbags.typesys import Stores, get_typestore

    message_type = "sensor_msgs/msg/PointCloud2"
    if ros_version == 1:
        typestore = get_typestore(Stores.ROS1_NOETIC)
        serialize = typestore.serialize_ros1
        writer = rosbag1.Writer(path)
    else:
        typestore = get_typestore(Stores.LATEST)
        serialize = typestore.serialize_cdr
        writer = rosbag2.Writer(path, version=8)
    with writer:
        front_topic = writer.add_connection("/front", message_type, typestore=typestore)
        back_topic = writer.add_connection("/back", message_type, typestore=typestore)
        for index, scan in enumerate(scans):
            message = make_point_cloud_message(typestore.types, scan, ros_version)
            timestamp_ns = index * 10**8 + 1
            writer.write(back_topic if index == 0 else front_topic, timestamp_ns, serialize(message, message_type))


@pytest.fixture(params=[("drive.bag", 1), ("drive", 2)], ids=["ros1", "ros2"])
def bag(request, scan_directory):
    """The path of a ROS bag with two topics, and the scans of its topic /front."""
    name, ros_version = request.param
    scans = [read_scan(scan_directory / f"step{index}.ply") for index in range(4)]
    write_bag(Path(name), scans, ros_version)
    return name, scans[1:]


def test_bag_with_two_topics_needs_the_topic_option(bag):
    bag_path, _ = bag
    assert re.search("--topic to one of: .*/front", run_cli("loopback", bag_path, expected_status=2).stderr)


def test_bag_topic_is_sent_frame_by_frame_in_color(bag):
    bag_path, scans = bag
    run_cli("loopback", bag_path, "--topic", "/front", "--out", OUTPUT)
    assert get_frame_field(OUTPUT, "status") == ["ok"] * 3
    assert get_frame_field(OUTPUT, "outliers_dropped") == [1] * 3
    for scan, reference in zip(scans, get_frame_field(OUTPUT, "reference"), strict=True):
        np.testing.assert_array_equal(read_scan(OUTPUT / reference)["colours"], scan["colours"])
        np.testing.assert_allclose(read_points(OUTPUT / reference), scan["points"], atol=1e-5)


@pytest.fixture(scope="module")
def recorded_run(tmp_path_factory):
    """The run directory of a transmitter that sent a chair and a horse twice, and its recording as a `--radio`."""
    directory = tmp_path_factory.mktemp("recorded-run")
    radio = f"file:{directory}/recording"
    run_cli("tx", CHAIR_PATH, HORSE_PATH, "--repeat", 2, "--snr", 10, "--radio", radio, "--out", directory / "tx")
    return directory / "tx", radio


def test_rx_score_option_agrees_with_the_score_command(recorded_run):
    tx_directory, radio = recorded_run
    run_cli("rx", "--radio", radio, "--score", CHAIR_PATH, HORSE_PATH, "--out", "rx")
    run_cli("score", tx_directory, "rx", "--no-emd", "--out", OUTPUT)
    expected_cds = [metrics["cd"] for metrics in get_frame_field(OUTPUT, "metrics")]
    assert [metrics["cd"] for metrics in get_frame_field(Path("rx"), "metrics")] == pytest.approx(expected_cds)


def test_rx_does_not_score_a_frame_against_another_object(recorded_run):
    _, radio = recorded_run
    output = run_cli("rx", "--radio", radio, "--score", HORSE_PATH, "--out", OUTPUT).stdout
    assert [bool(metrics) for metrics in get_frame_field(OUTPUT, "metrics")] == [False, True] * 2
    assert "does not match the reference file" in output


@pytest.mark.parametrize(
    ("command", "expected_text"),
    [
        ("loopback --live --tiles 2", "frame by frame"),
        ("loopback --topic /points", "a bag"),
        ("loopback broken.bag", "broken.bag: is corrupt or not a ROS bag"),
        ("tx --radio file:air --fps 10", "a recording takes every frame"),
        ("tx --radio uhd --freq 915e6 --feedback-freq 916e6", "at least 3e+06 Hz away"),
        ("rx --radio uhd --freq 915e6 --feedback-gain 10", "--feedback-freq that you may use"),
        ("rx --radio hackrf --freq 915e6 --feedback-freq 868e6", "--feedback-radio"),
        ("rx --radio file:air some.ply", "files need --score"),
        ("demo --freq 915e6", "either --radio"),
        ("calibrate --radio uhd --freq 915e6", "--remote"),
    ],
)
def test_conflicting_options_are_rejected(virtual_radio, command, expected_text):
    # If a check fails to reject its command, the virtual radio's namespace keeps it away from real devices.
    Path("broken.bag").write_text("no bag")
    assert expected_text in virtual_radio.start_cli(*command.split()).wait_for_exit(expected_status=2)


# The demo polls `is_closed`. Each poll advances the generator `operate_window` by one step.
WINDOW_DRIVER = """
import sys
from PyQt5 import Qt
from gensec.flowgraph.views import WindowView
from gensec_tools.cli import run_command

def operate_window(view):
    panels = view.monitor.model.panels
    window = view.window
    while len(panels) < 3:
        yield
    assert window.width() <= 1366 and window.height() <= 700
    freeze_feedback_checkbox = window.findChild(Qt.QCheckBox)
    freeze_feedback_checkbox.setChecked(True)
    window.findChild(Qt.QSlider).setValue(15)
    while (panels["received"].latest_entry.record.snr_db_measured or 9) > 8 or panels["digital"].cloud is not None:
        yield
    assert panels["received"].cloud is not None
    freeze_feedback_checkbox.setChecked(False)
    while panels["digital"].cloud is None:
        yield
    window.close()
    while True:
        yield

original_is_closed = WindowView.is_closed
operators = {}

def is_closed(view):
    next(operators.setdefault(view, operate_window(view)))
    return original_is_closed(view)

WindowView.is_closed = is_closed
sys.exit(run_command("demo --rate 8192 --fps 4 --out out".split()))
"""


def test_window_shows_the_digital_cliff_while_feedback_is_frozen():
    environment = {**os.environ, "QT_QPA_PLATFORM": "offscreen", "HOME": "."}
    run_process(sys.executable, "-c", WINDOW_DRIVER, env=environment, timeout=100)
    assert set(get_frame_field(OUTPUT, "status")) == {"ok", "undecoded"}
