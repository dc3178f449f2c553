"""A loopback whose channel drops samples reports the affected frames as damaged."""

from pathlib import Path

import pytest

from support import CHAIR_PATH, load_report, run_cli


@pytest.mark.slow
def test_a_frame_that_lost_samples_is_reported_as_damaged_and_never_as_ok():
    options = ("--snr", 20, "--rate", 1024, "--repeat", 150, "--impairments", "drops_per_s=100", "--no-emd")
    output = run_cli("loopback", CHAIR_PATH, *options, "--out", "out").stdout
    assert "damaged: part of it was lost" in output
    frames = load_report(Path("out"))["frames"]
    # The frame after a lost burst is encoded for the fallback SNR, so its quality is not comparable.
    comparable_frames = [frame for frame in frames if frame["status"] == "ok" and frame["snr_db_used"] > 10]
    chamfer_distances = [frame["metrics"]["cd"] for frame in comparable_frames]
    assert max(chamfer_distances) < 1.3 * min(chamfer_distances)
    damaged_count = sum(frame["status"] == "damaged" for frame in frames)
    assert damaged_count > 5
    assert len(list(Path("out").glob("*.damaged.ply"))) == damaged_count
