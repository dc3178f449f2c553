"""The memory that a run's log and a recording use does not grow with their length."""

import io
import json
import tracemalloc
from pathlib import Path

import numpy as np

from gensec.link.messages import DroppedFrame, Measurements, ReceivedHeader
from gensec.radio.recording_writer import RecordingWriter
from gensec.runs.records import read_report
from gensec.runs.run_log import RunLog
from gensec_models.clouds.modality import Clouds

MAX_PEAK_BYTES = 100_000


def measure_peak_bytes(function):
    """Return the peak memory allocated by `function`, normalized to three open files with buffers of 8 KiB.

    From Python 3.14 on, file buffers are 16 times as large.
    """
    tracemalloc.start()
    function()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak_bytes - 3 * (io.DEFAULT_BUFFER_SIZE - 8192)


def test_a_long_run_writes_its_full_report_with_bounded_memory():
    log = RunLog(Path("out"), {}, Clouds())
    for sequence in range(4000):
        header = ReceivedHeader(status="verified", sequence=sequence)
        log.ledger.add(DroppedFrame(header=header, measurements=Measurements(symbol_count=32)))
    assert len(log.frames) == 1000
    assert measure_peak_bytes(log.close) < MAX_PEAK_BYTES
    assert Path("out/report.json").stat().st_size > 10 * MAX_PEAK_BYTES
    report = read_report(Path("out"))
    assert [frame.sequence for frame in report.frames] == list(range(4000))
    assert report.summary["by_status"] == {"dropped": 4000}
    assert report.summary["payload_symbols"] == 128_000


def test_a_long_recording_writes_all_annotations_with_bounded_memory():
    def write_recording():
        writer = RecordingWriter("air")
        for start_sample in range(10_000):
            writer.add_annotation(start_sample, 2, "a burst")
            writer.write(np.zeros(1))
        writer.close()

    assert measure_peak_bytes(write_recording) < MAX_PEAK_BYTES
    annotations = json.loads(Path("air.sigmf-meta").read_text())["annotations"]
    # The last annotation extends past the end of the samples, so it is omitted.
    assert [annotation["core:sample_start"] for annotation in annotations] == list(range(9999))
    assert sorted(path.name for path in Path().iterdir()) == ["air.sigmf-data", "air.sigmf-meta"]
