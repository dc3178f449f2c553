"""Paths, process runners and data generators that several test files use."""

import json
import multiprocessing
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import forked
from gensec.link.air import SymbolAir
from gensec.link.messages import Payload
from gensec.phy.channel import Channel, ChannelSettings
from gensec.phy.impairments import IMPAIRMENT_PRESETS
from gensec.phy.receiver import Receiver
from gensec_models.base.medium import SAMPLES_DIRECTORY
from gensec_models.clouds.scan import as_scan
from gensec_models.codecs.interface import Received
from gensec_models.images.camera import Camera

REPOSITORY_ROOT = Path(__file__).parents[1]
CHAIR_PATH = SAMPLES_DIRECTORY / "chair.ply"
HORSE_PATH = SAMPLES_DIRECTORY / "horse.ply"
DENSE_HORSE_PATH = SAMPLES_DIRECTORY / "dense" / "horse.laz"
SPHERE_CENTERS = np.array([[0.0, 0, 0], [0.65, 0, 0]])
"""The centers of the two spheres in the synthetic test scene."""
_WARM_UP_NOTICE = re.compile(r"^gensec: .* a minute on first use\n", re.MULTILINE)
"""Printed only if compilation takes several seconds, which depends on the host's load and on earlier tests."""
GENSEC_COMMAND = [sys.executable, "-m", "gensec_tools"]
HACKRF_CHANNEL = ChannelSettings(impairments=IMPAIRMENT_PRESETS["hackrf"])
_COMMAND_TIMEOUT_S = 240

# The fork server finds the `preloaded` module through PYTHONPATH.
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (os.environ.get("PYTHONPATH"), str(REPOSITORY_ROOT / "tests"))))
_FORK_SERVER = multiprocessing.get_context("forkserver")
_FORK_SERVER.set_forkserver_preload(["preloaded", "zmq"])


def require_reference_data(name):
    """Return the path of `name` in ../shared/data, or skip the test if it does not exist."""
    path = REPOSITORY_ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the reference data {name} is missing from ../shared/data")
    return path


def run_process(*command, expected_status=0, timeout=_COMMAND_TIMEOUT_S, **options):
    """Run a program, check its exit status, and return its `CompletedProcess`. `options` go to `subprocess.run`."""
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=timeout, **options)
    assert result.returncode == expected_status, result.stdout + result.stderr
    return result


def run_cli(*arguments, setup_code="", **options):
    """Run the `gensec` command in a forked process, check its exit status, and return its `CompletedProcess`.

    Args:
        *arguments: The command line without the program's name. Each argument is converted to a string.
        setup_code: Python code that the process executes first.
        **options: `expected_status`, which defaults to 0, and `timeout` in seconds.
    """
    code = f"{setup_code}\nfrom gensec_tools.cli import main\nmain()"
    return _run_forked(code, "gensec", *arguments, **options)


def run_script(path, *arguments, setup_code="", **options):
    """Run a Python script as `__main__`, in the same way as `run_cli` runs the command."""
    code = f"{setup_code}\nimport runpy\nrunpy.run_path({str(path)!r}, None, '__main__')"
    return _run_forked(code, path, *arguments, **options)


def _run_forked(code, *arguments, expected_status=0, timeout=_COMMAND_TIMEOUT_S):
    """Execute `code` in a child of the fork server, which has already imported the slow third-party libraries."""
    with tempfile.NamedTemporaryFile("r") as stdout_file, tempfile.NamedTemporaryFile("r") as stderr_file:
        output_paths = (stdout_file.name, stderr_file.name)
        process = _FORK_SERVER.Process(
            target=forked.run_command, args=(list(map(str, arguments)), code, dict(os.environ), output_paths)
        )
        process.start()
        process.join(timeout)
        process.kill()
        stderr = _WARM_UP_NOTICE.sub("", stderr_file.read())
        result = subprocess.CompletedProcess(arguments, process.exitcode, stdout_file.read(), stderr)
    assert result.returncode == expected_status, result.stdout + result.stderr
    return result


def load_report(run_directory):
    """Return a run's report.json as a dictionary."""
    return json.loads((run_directory / "report.json").read_text())


def get_frame_field(run_directory, name):
    """Return the value of the key `name` for every frame in a run's report."""
    return [frame[name] for frame in load_report(run_directory)["frames"]]


def apply_channel(samples, snr_db, settings=HACKRF_CHANNEL, seed=0):
    """Pad `samples` with 300 zeros before and 4,096 after, and pass them through a simulated channel."""
    return Channel(settings, snr_db, seed).push(np.pad(samples, (300, 4096)))


def receive_bursts(stream, **options):
    """Return all bursts that a new `Receiver(**options)` finds in a complete sample stream."""
    receiver = Receiver(**options)
    return receiver.push(stream) + receiver.flush()


def measure_snr_db(estimate, truth):
    """Return the SNR of real `estimate` as a noisy copy of `truth`, regardless of its scale."""
    estimate = np.asarray(estimate, float)
    truth = np.asarray(truth, float)
    squared_correlation = np.dot(estimate, truth) ** 2 / (np.dot(estimate, estimate) * np.dot(truth, truth))
    return 10 * np.log10(squared_correlation / (1 - squared_correlation))


def prepare_home_directory(directory):
    """Prepare `directory` as a new user's home, and return it as a value for HOME.

    Its .cache is shared among all tests, because grcc takes four times as long without a cache.
    """
    shared_cache = REPOSITORY_ROOT / ".pytest_cache/home"
    shared_cache.mkdir(parents=True, exist_ok=True)
    cache_link = Path(directory, ".cache")
    if not cache_link.exists():
        cache_link.symlink_to(shared_cache)
    return str(directory)


def compile_flowgraphs(
    names,
    output_directory,
    block_directory=REPOSITORY_ROOT / "gr-gensec/grc",
    flowgraph_directory=REPOSITORY_ROOT / "flowgraphs",
):
    """Compile NAME.grc to NAME.py in `output_directory` for each of `names`, in one call of grcc."""
    environment = {
        **os.environ,
        "GRC_BLOCKS_PATH": str(block_directory),
        "HOME": prepare_home_directory(output_directory),
    }
    grc_paths = [flowgraph_directory / f"{name}.grc" for name in names]
    command = [sys.executable, shutil.which("grcc"), "-o", output_directory, *grc_paths]
    run_process(*command, env=environment, cwd=output_directory)


def compile_flowgraph(name, *directories):
    """Compile one flowgraph into the working directory, and return the script's path.

    Args:
        name: The stem of the .grc file.
        *directories: Optionally, `block_directory` and `flowgraph_directory` for `compile_flowgraphs`.
    """
    compile_flowgraphs([name], Path.cwd(), *directories)
    return Path(f"{name}.py").resolve(strict=True)


def make_bumpy_sphere(radius, count=60_000, seed=0):
    """Return `count` random points, shape (count, 3), on a sphere whose radius varies smoothly by up to 6."""
    directions = np.random.default_rng(seed).normal(size=(count, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return directions * (radius + 2 * np.sin(7 * directions).sum(1, keepdims=True))


def make_colored_scan(points):
    """Return `points` as a scan whose red, green and blue vary sinusoidally along x, y and z."""
    phases = points / np.ptp(points, axis=0).max() * 12 + [0, 1, 2]
    return as_scan(points, 128 + 100 * np.sin(phases))


def transmit_over_awgn(encoded, snr_db, seed=0):
    """Pass a codec's `Encoded` through a symbol-level AWGN channel, and return the decoder's `Received`."""
    _, frame, _ = SymbolAir(ChannelSettings(), snr_db, seed).carry([Payload(encoded.symbols)])
    return Received(frame.symbols, frame.reliability, encoded.side_info)


def make_camera_ring(count, side=32, center=(0, 0, 0)):
    """Return `count` cameras at varying heights on a ring of radius 3, facing `center`, with `side` x `side` pixels."""
    angles = 2 * np.pi * np.arange(count) / count
    offsets = 3 * np.column_stack([np.sin(angles), 0.5 * np.cos(3 * angles), np.cos(angles)])
    up_direction = np.array([0, 1, 0])
    focal_length = 1.8 * side
    return [Camera.look_at(np.array(center), offset + center, up_direction, focal_length, side) for offset in offsets]
