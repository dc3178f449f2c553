"""How commands handle tables, georeferenced clouds and outliers."""

import contextlib
from pathlib import Path

import laspy
import numpy as np
import pyproj
import pytest

from cloud_support import LIDAR_POINTS, XYZ_ROW, write_table
from gensec_models.clouds.files import read_points
from support import load_report, make_bumpy_sphere, run_cli

pytestmark = pytest.mark.slow

BALL = make_bumpy_sphere(20, 9000) / 20
POINTS_IN_DEGREES = LIDAR_POINTS * [1e-5, 1e-5, 1] + [-70.5, -41.7, 20]
WGS_84_EPSG_CODE = 4326
UTM_19S_EPSG_CODE = 32719


@pytest.fixture(scope="module")
def directory_run_output(tmp_path_factory):
    """The terminal output of a loopback of a directory with a survey table and a drawing."""
    with contextlib.chdir(tmp_path_factory.mktemp("tables")):
        Path("scans").mkdir()
        write_table("No|Northing|Easting|Elev", "{number}|{y}|{x}|{z}").rename("scans/site.csv")
        Path("scans/plan.dwg").touch()
        return run_cli("loopback", "scans", "--no-emd").stdout


def test_detected_columns_are_printed(directory_run_output):
    assert "read the columns Easting, Northing, Elev as x, y, z" in directory_run_output


def test_skipped_files_are_printed(directory_run_output):
    assert "scans: skipped plan.dwg" in directory_run_output


@pytest.fixture
def timestamped_table():
    return write_table("", "{time}|" + XYZ_ROW)


def test_ambiguous_table_is_a_usage_error_that_suggests_columns(timestamped_table):
    assert "--columns _,x,y,z" in run_cli("loopback", timestamped_table, expected_status=2).stderr


def test_loopback_applies_the_columns_option(timestamped_table):
    assert "columns 2, 3, 4" in run_cli("loopback", timestamped_table, "--columns", "_,x,y,z", "--no-emd").stdout


def test_sweep_accepts_the_columns_option(timestamped_table):
    input_options = ("--data", timestamped_table, "--columns", "_,x,y,z")
    run_cli("sweep", "--codec", "analog", *input_options, "--frames", 1, "--snr", 0, expected_status=0)


@pytest.fixture(scope="module")
def geographic_run(tmp_path_factory):
    """The run directory and terminal output of a loopback of survey.laz and named.csv, both in degrees."""
    directory = tmp_path_factory.mktemp("geographic")
    with contextlib.chdir(directory):
        header = laspy.LasHeader(version="1.4", point_format=6)
        header.scales = [1e-9, 1e-9, 1e-3]
        header.offsets = [-70, -41, 0]
        header.add_crs(pyproj.CRS(WGS_84_EPSG_CODE))
        las = laspy.LasData(header)
        las.xyz = POINTS_IN_DEGREES
        las.write("survey.laz")
        rows = POINTS_IN_DEGREES[:, [1, 0, 2]]
        np.savetxt("named.csv", rows, "%.9f", ",", header="Latitude,Longitude,Altitude", comments="")
        result = run_cli("loopback", "survey.laz", "named.csv", "--no-emd", "--out", "out")
    return directory / "out", result.stdout


def test_projection_is_printed(geographic_run):
    _, output = geographic_run
    assert "UTM zone 19S" in output


@pytest.mark.parametrize("name", ["survey", "named"])
def test_received_cloud_is_georeferenced_like_its_source(geographic_run, name):
    run_directory, _ = geographic_run
    received = laspy.read(run_directory / "gis" / f"{name}.laz")
    crs = received.header.parse_crs()
    assert crs.to_epsg() == UTM_19S_EPSG_CODE
    transformer = pyproj.Transformer.from_crs(crs, WGS_84_EPSG_CODE, always_xy=True)
    received_degrees = np.column_stack(transformer.transform(*received.xyz.T))
    assert (np.abs(received_degrees.mean(axis=0) - POINTS_IN_DEGREES.mean(axis=0)) < [1e-5, 1e-5, 0.2]).all()


def run_loopback_with_outliers(model, *options):
    """Send a unit ball with five empty returns and one point 39 units from its surface, and return the output."""
    np.save("scan.npy", np.vstack([BALL + 3, np.zeros((5, 3)), [[3, 3, 43]]]))
    return run_cli("loopback", "scan.npy", "--model", model, "--no-emd", "--out", "out", *options).stdout


@pytest.fixture(scope="module", params=["default", "dense"])
def outlier_run(request, tmp_path_factory):
    """The run directory and terminal output of a loopback that drops outliers."""
    directory = tmp_path_factory.mktemp("outliers")
    with contextlib.chdir(directory):
        return directory / "out", run_loopback_with_outliers(request.param)


def test_number_of_dropped_outliers_is_printed(outlier_run):
    _, output = outlier_run
    assert "scan.npy: left out 6 invalid or isolated points" in output


def test_dropped_outliers_are_not_received(outlier_run):
    run_directory, _ = outlier_run
    (frame,) = load_report(run_directory)["frames"]
    assert read_points(run_directory / frame["output"]).max() < 5


def test_dropped_outliers_count_in_the_error_to_the_file(outlier_run):
    run_directory, _ = outlier_run
    (frame,) = load_report(run_directory)["frames"]
    assert frame["metrics"]["source_max_error"] == pytest.approx(39, abs=0.5)


@pytest.mark.parametrize("model", ["default", "dense"])
def test_keep_outliers_option_sends_them(model):
    assert "invalid or isolated" not in run_loopback_with_outliers(model, "--keep-outliers")
    assert read_points(Path("out/sent/scan.ply")).max() == 43


def test_score_command_counts_dropped_outliers():
    np.save("scan.npy", np.vstack([BALL[:3000], [[0, 0, 40]]]))
    run_cli("tx", "scan.npy", "--radio", "file:recording", "--snr", 10, "--out", "tx")
    run_cli("rx", "--radio", "file:recording", "--out", "rx")
    run_cli("score", "tx", "rx", "--no-emd", "--out", "score")
    assert load_report(Path("score"))["frames"][0]["metrics"]["source_max_error"] == pytest.approx(39, abs=0.5)
