"""The `gensec` command: registers the subcommands, and converts an exception to one line and an exit status."""

import os
import sys

import typer

from gensec.terminal import print_error
from gensec_models.base.errors import InputError
from gensec_models.base.locks import unlock_all_directories
from gensec_tools.commands import bench, calibrate, demo, keypoints, links, regress, rx, scene, setup, sweep, train, tx
from gensec_tools.commands.exit_status import ExitStatus

app = typer.Typer(help="A testbed for generative 3D semantic communication over GNU Radio.", add_completion=False)

# `gensec --help` lists the commands in this order.
app.command("loopback")(links.run_loopback)
app.command("demo")(demo.run_demo)
app.command("grc")(setup.open_companion)
app.command("doctor")(setup.diagnose_installation)
app.command("tx")(tx.run_transmitter)
app.command("rx")(rx.run_receiver)
app.command("decode")(rx.decode_forwarded_symbols)
app.command("link")(links.run_radio_link)
app.command("score")(links.score_run_directories)
app.command("calibrate")(calibrate.calibrate_radios)
app.command("tone")(calibrate.send_calibration_tone)
app.command("curve")(calibrate.measure_gain_curve)
app.command("sweep")(sweep.run_sweep_command)
app.command("plot")(sweep.run_plot_command)
app.command("scene")(scene.run_scene_command)
app.command("data")(train.prepare_training_data)
app.command("train")(train.train_model)
# Every option after the flowgraph's name is passed on to the flowgraph.
app.command("run", context_settings={"allow_interspersed_args": False})(setup.run_grc_flowgraph)
app.add_typer(keypoints.app, name="keypoints")
app.add_typer(regress.app, name="regress")
app.add_typer(bench.app, name="bench")


def _report_exception(error: Exception) -> ExitStatus:
    """Print `error` as one line, and return the exit status for it."""
    # Typer's usage errors are recognized by this method, since their class depends on the version of Typer.
    format_usage_message = getattr(error, "format_message", None)
    if format_usage_message:
        print_error(format_usage_message())
        return ExitStatus.BAD_INPUT
    if isinstance(error, InputError):
        print_error(str(error))
        return ExitStatus.BAD_INPUT
    if isinstance(error, OSError):
        print_error(str(error))
    else:
        print_error(f"{type(error).__name__}: {error}")
    return ExitStatus.FAILURE


def run_command(arguments: list[str]) -> int:
    """Run one `gensec` command line in this process.

    An exception is printed as one line. If the environment variable GENSEC_TRACEBACK is set, it propagates instead.

    Args:
        arguments: The command line without the program name. An empty list prints the help.

    Returns:
        The exit status: 0 on success, 1 on failure, 2 for bad usage or input, and 130 after Ctrl-C.
    """
    try:
        exit_status = app(arguments or ["--help"], prog_name="gensec", standalone_mode=False)
    except Exception as error:
        if os.environ.get("GENSEC_TRACEBACK"):
            raise
        exit_status = _report_exception(error)
    finally:
        unlock_all_directories()
    return int(exit_status or ExitStatus.SUCCESS)


def main() -> None:
    """Run the command line in `sys.argv`, and exit with its status."""
    # The modem's matrices are small, so BLAS threads would only compete with the flowgraph's threads for the cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.exit(run_command(sys.argv[1:]))
