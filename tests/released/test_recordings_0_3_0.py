"""Recordings and regression cases that release 0.3.0 stored still give the same results.

0.3.0/README.md says how each file was made.
"""

import json
import shutil
from pathlib import Path

import pytest

from gensec_tools import cli
from support import load_report

pytestmark = pytest.mark.slow

RELEASE_DIRECTORY = Path(__file__).parent / "0.3.0"
CODEC_OPTIONS = {
    "objects": "",
    "scan": "",
    "digital": "--codec digital",
    "cut-out": "--codec ascm",
    "photo": "--codec ascm",
    "weak-photo": "--codec ascm",
}


def run_command(command_line):
    assert cli.run_command(command_line.split()) == 0


@pytest.mark.parametrize("name", CODEC_OPTIONS)
def test_a_recording_gives_the_same_metrics(name):
    shutil.copytree(RELEASE_DIRECTORY, "release")
    run_command(f"rx --radio file:release/recordings/{name} {CODEC_OPTIONS[name]} --out rx")
    run_command(f"score release/tx/{name} rx {CODEC_OPTIONS[name]} --out out")
    actual = load_report(Path("out"))["summary"]
    expected = json.loads(Path(f"release/scores/{name}.json").read_text())["summary"]
    assert actual["by_status"] == expected["by_status"]
    # The dense codec rounds differently on a processor with bfloat16, which moves single points and so the maxima.
    expected_means = {key: value for key, value in expected["mean"].items() if not key.startswith("max_")}
    actual_means = {key: actual["mean"][key] for key in expected_means}
    tolerance = 2e-2 if name == "scan" else 5e-3
    assert actual_means == pytest.approx(expected_means, rel=tolerance, abs=1e-6)


@pytest.mark.parametrize("name", ["surface", "scan"])
def test_a_regression_case_passes(name):
    shutil.copytree(RELEASE_DIRECTORY / "cases" / name, "case")
    run_command("regress check case")
