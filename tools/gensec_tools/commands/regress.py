"""The `gensec regress` commands."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from gensec.terminal import print_info
from gensec_tools.commands import options
from gensec_tools.commands.exit_status import ExitStatus

_MAX_PRINTED_FAILURES = 10
"""Number of failure messages that are printed for each case. The JUnit report has all of them."""

app = typer.Typer(help="Save runs as regression cases, and check those cases offline.")


@app.command("keep")
def save_regression_case(
    run_path: Annotated[
        Path,
        Argument(
            metavar="RUN",
            help="The directory of a loopback run or of a run that wrote or read a recording, or a recording itself.",
        ),
    ],
    case_directory: Annotated[Path, Argument(metavar="CASE", help="The directory to create for the case.")],
) -> None:
    """Save a run as a regression case."""
    from gensec_tools.regression import create_case

    case = create_case(run_path, case_directory)
    case_type = "loopback" if case.loopback else "recording"
    print_info(f"Saved a {case_type} case in {case_directory}. Frames: {len(case.frames)}")


@app.command("check")
def check_regression_cases(
    paths: Annotated[
        list[Path], Argument(metavar="CASES...", help="Case directories, or directories to search for cases.")
    ],
    junit_path: Annotated[
        Path | None, Option("--junit", metavar="FILE", help="Also write the results to this file as JUnit XML.")
    ] = None,
    device: options.Device = "auto",
) -> None:
    """Check regression cases against their tolerances. The exit status is 1 if any case fails."""
    from gensec_tools.junit import write_junit_report
    from gensec_tools.regression import check_case, find_case_directories

    results = []
    for case_directory in find_case_directories(paths):
        try:
            failures = check_case(case_directory, device)
        except Exception as error:  # One broken case must not hide the results of the others.
            failures = [f"{type(error).__name__}: {error}"]
        results.append((case_directory, failures))
        verdict = "FAILED" if failures else "passed"
        print_info(f"{verdict}  {case_directory}")
        for failure in failures[:_MAX_PRINTED_FAILURES]:
            print_info(f"        {failure}")
    if junit_path:
        write_junit_report(junit_path, results)
    if any(failures for _, failures in results):
        raise typer.Exit(ExitStatus.FAILURE)
