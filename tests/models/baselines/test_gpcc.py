"""The G-PCC baseline, with a test double for MPEG's program, and with the real one where it is installed."""

import csv
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from gensec_models.base.errors import InputError
from gensec_models.clouds.point_cloud import PointCloud
from gensec_models.clouds.scan import as_scan
from gensec_tools.bench.scan_baselines import tabulate_gpcc
from gensec_tools.codec_names import open_codec
from support import require_reference_data


@pytest.fixture
def fake_program():
    """Return the relative path, with a space in it, of an executable test double."""
    path = Path("my tmc3")
    path.write_text(f"#!{sys.executable} -S\n{Path(__file__).with_name('fake_tmc3.py').read_text()}")
    path.chmod(0o755)
    return f"./{path}"


@pytest.mark.slow
def test_search_fills_the_bytes_with_geometry_and_colors(fake_program, georeferenced_scan):
    codec = open_codec("digital", source="gpcc", program=fake_program, tool="octree")
    content = codec.compress(georeferenced_scan, 2000)
    decoded = codec.decompress(content)
    scores = codec.metrics(georeferenced_scan, decoded)
    assert 1700 < len(content) <= 2000
    assert PointCloud.from_array(decoded).colors is not None
    assert scores["rms_error"] < 4
    assert scores["y_db"] > 15


def test_program_errors_are_reported(fake_program, georeferenced_scan):
    codec = open_codec("gpcc", program=fake_program, node=8)
    with pytest.raises(InputError, match="status 1: Error: not in this test"):
        codec.compress(as_scan(georeferenced_scan["points"]), 2000)


def test_missing_program_is_named():
    with pytest.raises(InputError, match="found no program absent"):
        open_codec("gpcc,program=absent")


def read_rate_points(path, cloud_name):
    rows = [row for row in csv.DictReader(path.read_text().splitlines()) if row["cloud"] == cloud_name]
    return [[float(row[name] or 0) for name in ("bits", "d1_db", "y_db")] for row in rows]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("tmc3"), reason="needs MPEG's tmc3 on the PATH")
def test_real_program_gives_the_reference_rate_points():
    data_directory = require_reference_data("scans/bench")
    tabulate_gpcc(open_codec("dense").read_sources([data_directory / "drill.ply"]), "tmc3", Path("actual.csv"))
    expected = read_rate_points(data_directory / "gpcc.csv", "drill")
    np.testing.assert_allclose(read_rate_points(Path("actual.csv"), "drill"), expected, atol=0.011)
