"""The last steps of a command that sends or receives: showing its report, and setting its exit status."""

from collections.abc import Sequence

import typer

from gensec.reporting.html_report import write_run_report
from gensec.reporting.text_report import print_run_report
from gensec.runs.records import FrameRecord
from gensec.runs.run_log import RunLog
from gensec.terminal import print_error, print_info
from gensec_tools.commands.exit_status import ExitStatus


def report_run(log: RunLog) -> None:
    """Print the summary of a finished run, write its HTML report, and print the report's path."""
    print_run_report(log)
    print_info(f"Report: {write_run_report(log)}")


def exit_on_input_errors(read_errors: Sequence[str], frames: Sequence[FrameRecord] = ()) -> None:
    """Exit with the status for bad input if a file was unreadable, or if no object at all fitted its rate.

    Args:
        read_errors: One message for each input that could not be read. They have already been printed.
        frames: The frames of the run.
    """
    were_all_frames_skipped = bool(frames) and all(frame.status == "skipped" for frame in frames)
    if were_all_frames_skipped:
        print_error(f"nothing was sent: {frames[0].note}")
    if read_errors or were_all_frames_skipped:
        raise typer.Exit(ExitStatus.BAD_INPUT)
