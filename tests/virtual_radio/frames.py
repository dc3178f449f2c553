"""Reading the frames of a run that is still in progress."""

from pathlib import Path

from gensec.runs.records import read_report


def read_frames(run_directory):
    """Return the frames that a run has logged so far. There are none before it has created its journal."""
    if not any(Path(run_directory).glob("*.json*")):
        return []
    return read_report(Path(run_directory)).frames


def wait_for_frame_count(process, run_directory, min_count):
    """Wait until a run has logged at least `min_count` frames."""
    process.wait_until(lambda: len(read_frames(run_directory)) >= min_count)


def wait_for_latest_frames(process, run_directory, predicate, count=5):
    """Wait until each of a run's latest `count` frames satisfies `predicate`."""

    def do_latest_frames_match():
        latest_frames = read_frames(run_directory)[-count:]
        return len(latest_frames) == count and all(map(predicate, latest_frames))

    process.wait_until(do_latest_frames_match)
