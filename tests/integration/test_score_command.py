"""`gensec score` on two transmitter runs and one receiver run, with known frames erased from the recording."""

import csv
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from gensec.radio.recording_writer import RecordingWriter
from support import CHAIR_PATH, HORSE_PATH, apply_channel, get_frame_field, load_report, run_cli

pytestmark = pytest.mark.slow

FRAMES_PER_RUN = 20
ERASED_SEQUENCES = {0, 7, 8, 13, 19}
HEADERLESS_SEQUENCE = 3
# Contains the preamble and the SIGNAL field, but not the header.
INTACT_SAMPLE_COUNT = 200
FORMULA_FILE_NAME = "=1+1.ply"


class ScoreResult(NamedTuple):
    directory: Path
    stdout: str
    rows: list[dict[str, str]]


def transmit_with_erasures(name, files):
    """Run `tx` into the directory `name`, and return its samples with the chosen frames set to zero."""
    run_cli("tx", *files, "--repeat", 10, "--snr", 10, "--rate", 256, "--radio", f"file:{name}", "--out", name)
    samples = np.fromfile(f"{name}.sigmf-data", "<c8")
    for frame in load_report(Path(name))["frames"]:
        start = frame["start_sample"]
        stop = start + frame["airtime_samples"]
        if frame["sequence"] in ERASED_SEQUENCES:
            samples[start:stop] = 0
        elif frame["sequence"] == HEADERLESS_SEQUENCE:
            samples[start + INTACT_SAMPLE_COUNT : stop] = 0
    return samples


@pytest.fixture(scope="module")
def score_result(tmp_path_factory):
    directory = tmp_path_factory.mktemp("score")
    with chdir(directory):
        Path(FORMULA_FILE_NAME).write_bytes(CHAIR_PATH.read_bytes())
        first_samples = transmit_with_erasures("tx1", [FORMULA_FILE_NAME, HORSE_PATH])
        second_samples = transmit_with_erasures("tx2", [HORSE_PATH, CHAIR_PATH])
        recording = RecordingWriter("received")
        recording.write(apply_channel(np.concatenate([first_samples, second_samples]), 12))
        recording.close()
        run_cli("rx", "--radio", "file:received", "--out", "rx")
        stdout = run_cli("score", "tx1", "tx2", "rx", "--no-emd", "--out", "score").stdout
    rows = list(csv.DictReader((directory / "score/frames.csv").read_text().splitlines()))
    return ScoreResult(directory=directory, stdout=stdout, rows=rows)


def test_each_transmitter_start_has_a_different_run_number(score_result):
    # Run numbers have 32 random bits, so a collision indicates a bug.
    (first_run,) = set(get_frame_field(score_result.directory / "tx1", "run"))
    (second_run,) = set(get_frame_field(score_result.directory / "tx2", "run"))
    assert first_run != second_run


def test_exactly_the_erased_frames_are_outages(score_result):
    outage_sequences = {HEADERLESS_SEQUENCE, *ERASED_SEQUENCES}
    expected_flags = ["1" if sequence in outage_sequences else "0" for sequence in range(FRAMES_PER_RUN)]
    assert [row["outage"] for row in score_result.rows] == expected_flags * 2


def test_frames_are_matched_to_their_sources_across_losses_and_a_restart(score_result):
    assert max(float(row["cd"]) for row in score_result.rows if row["outage"] == "0") < 6e-3


def test_csv_escapes_a_file_name_that_looks_like_a_formula(score_result):
    assert score_result.rows[0]["source"] == "'=1+1.ply"


def test_frames_without_a_verified_header_are_reported(score_result):
    assert "2 arrived without a verified header" in score_result.stdout


def test_score_without_a_transmitter_run_is_rejected(score_result):
    assert "tx run" in run_cli("score", score_result.directory / "rx", expected_status=2).stderr
