"""The text that summarizes a run."""

from pathlib import Path

import pytest

from gensec.reporting.text_report import collect_warnings, format_scan_summary
from gensec.runs.ledger import Entry
from gensec.runs.records import FrameRecord, ScanRecord
from gensec.runs.run_log import RunLog
from gensec_models.clouds.modality import Clouds


@pytest.fixture
def log():
    return RunLog(Path("out"), {}, Clouds())


@pytest.mark.parametrize(
    ("missing_tiles", "expected"),
    [
        ((), "4 of 4 tiles merged."),
        ((1,), "3 of 4 tiles merged; missing tile 1."),
        ((0, 3), "2 of 4 tiles merged; missing tiles 0, 3."),
    ],
)
def test_scan_summary_lists_the_missing_tiles(log, missing_tiles, expected):
    scan = ScanRecord(run=1, first_sequence=0, tiles=4, holes=missing_tiles)
    assert format_scan_summary(log, scan) == expected


def test_gaps_in_sequence_numbers_are_reported(log):
    for sequence in (2, 3, 7):
        log.ledger.add_received(Entry(FrameRecord(sequence=sequence, status="ok")))
    assert collect_warnings(log) == ["Gaps in the sequence numbers show that 3 more frames were lost or not sent."]


def test_live_stream_summary_gives_counts_frame_rate_and_latency(log):
    for sequence, latency_s in ((0, 0.01), (1, 0.02), (3, 0.09)):
        record = FrameRecord(sequence=sequence, status="ok", captured_s=100 + sequence / 3, latency_s=latency_s)
        log.ledger.add_received(Entry(record))
    assert collect_warnings(log) == [
        "Stream: 3 received, 1 lost, 0 skipped by the sender; 2.0 frames per second. "
        "Latency: median 20 ms, 95th percentile 90 ms, maximum 90 ms."
    ]
