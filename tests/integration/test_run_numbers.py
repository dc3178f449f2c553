"""`gensec score` rejects runs of release 0.2.0 whose frames it cannot match unambiguously."""

import json
import shutil
from pathlib import Path

from support import REPOSITORY_ROOT, run_cli


def copy_stored_run(side, destination):
    shutil.copytree(REPOSITORY_ROOT / "tests/released/0.2.0" / side / "objects", destination)


def test_two_transmitters_with_the_same_run_number_are_rejected():
    copy_stored_run("tx", "tx1")
    copy_stored_run("tx", "tx2")
    copy_stored_run("rx", "rx")
    assert "share the run number" in run_cli("score", "tx1", "tx2", "rx", expected_status=2).stderr


def test_a_receiver_with_two_transmissions_of_the_same_run_number_is_rejected():
    copy_stored_run("tx", "tx")
    copy_stored_run("rx", "rx")
    report_path = Path("rx/report.json")
    report = json.loads(report_path.read_text())
    report["frames"] += [frame | {"start_sample": frame["start_sample"] + 10**6} for frame in report["frames"]]
    report_path.write_text(json.dumps(report))
    assert "two transmissions" in run_cli("score", "tx", "rx", expected_status=2).stderr
