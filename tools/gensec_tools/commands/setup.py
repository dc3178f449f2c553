"""The commands for the installation and for GNU Radio Companion: `gensec grc`, `gensec run` and `gensec doctor`."""

from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from gensec.terminal import print_info
from gensec_tools import companion
from gensec_tools.commands.exit_status import ExitStatus

if TYPE_CHECKING:
    from gensec_tools.diagnostics import CheckResult

_FLOWGRAPH_HELP = "The name of a bundled flowgraph, or a .grc file."


def open_companion(
    name: Annotated[str, Argument(metavar="[NAME]", help=_FLOWGRAPH_HELP)] = "loopback_awgn",
    install: Annotated[
        bool,
        Option("--install", help="Open nothing, but install the blocks for this user's gnuradio-companion and grcc."),
    ] = False,
    uninstall: Annotated[bool, Option("--uninstall", help="Remove the files that --install created.")] = False,
) -> None:
    """Open a flowgraph in GNU Radio Companion, with the GenSeC blocks available."""
    if uninstall:
        companion.uninstall_grc_blocks()
    elif install:
        block_directory, module_directory = companion.install_grc_blocks()
        print_info(
            f"Companion and grcc now find the blocks in {block_directory}, "
            f"and the Python packages through {module_directory}."
        )
    else:
        companion.open_in_companion(companion.prepare_editable_flowgraph(name))


def run_grc_flowgraph(
    name: Annotated[str, Argument(metavar="NAME", help=_FLOWGRAPH_HELP)],
    arguments: Annotated[
        list[str] | None, Argument(metavar="[OPTION]...", help="The options to pass to the flowgraph.")
    ] = None,
) -> None:
    """Compile a Companion flowgraph and run it. No display is needed."""
    companion.compile_and_run(companion.find_flowgraph(name), arguments or [])


def _print_check_result(result: "CheckResult") -> None:
    """Print the verdict of one check, and its remedy if it did not pass."""
    if result.remedy is None:
        verdict = "ok"
    elif result.is_required:
        verdict = "FAIL"
    else:
        verdict = "note"
    print_info(f"{verdict:4}  {result.name}: {result.details}")
    if result.remedy:
        print_info(f"      fix: {result.remedy}")


def diagnose_installation(
    radios: Annotated[
        bool, Option("--radios", help="Also search for radios. The drivers send broadcasts on the local network.")
    ] = False,
) -> None:
    """Check the installation, and show how to fix anything that is missing or mismatched."""
    from gensec_tools import diagnostics

    results = diagnostics.check_installation()
    if radios:
        results += diagnostics.discover_radios()
    for result in results:
        _print_check_result(result)
    if any(result.remedy and result.is_required for result in results):
        raise typer.Exit(ExitStatus.FAILURE)
