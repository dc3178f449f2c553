"""Installations outside the checkout. They use this environment's libraries, but never its copy of the project."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from support import CHAIR_PATH, REPOSITORY_ROOT, compile_flowgraph, get_frame_field, run_process

pytestmark = pytest.mark.slow

PIP_COMMAND = (sys.executable, "-m", "pip")

# Prints four paths, and compiles one Numba kernel, whose cache file must be written inside the installation.
PRINT_LOCATIONS = """
import gensec
import gensec_models
from gensec_models.fec.protection import Protection
from gensec_tools.companion import find_grc_directories

print(gensec, gensec_models, find_grc_directories())
Protection.at(0).protect(b"data")
"""

# Compiling the whole modem takes longer than running it as plain Python, so only one search kernel is compiled.
RUN_SCRIPT_WITHOUT_JIT = """
import runpy
import sys

import numba
import torch

from gensec_models.nn.distances import find_nearest_indices

find_nearest_indices(*torch.ones(2, 1, 1, 3))
numba.config.DISABLE_JIT = True
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A new git repository whose only commit is the current working tree."""
    directory = tmp_path_factory.mktemp("source") / "gr-gensec"
    listing = run_process("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=REPOSITORY_ROOT)
    for file_name in listing.stdout.split("\0"):
        if (REPOSITORY_ROOT / file_name).is_file():
            (directory / file_name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY_ROOT / file_name, directory / file_name)
    for git_arguments in ("init -q", "add .", "-c user.name=test -c user.email=test@example.invalid commit -qm all"):
        run_process("git", *git_arguments.split(), cwd=directory)
    return directory


def assert_installation_sends_a_frame(prefix, script_path, *arguments):
    """Check that the installation under `prefix` is self-contained, and that the script delivers one frame."""
    (package_directory,) = prefix.rglob("gensec_models")
    site_packages = package_directory.parent
    environment = {**os.environ, "PYTHONPATH": str(site_packages)}
    locations = run_process(sys.executable, "-c", PRINT_LOCATIONS, env=environment).stdout
    assert locations.count(str(prefix)) == 4
    assert any(site_packages.rglob("*.nbi"))

    run_process(sys.executable, "-c", RUN_SCRIPT_WITHOUT_JIT, script_path, *arguments, "--out", "out", env=environment)
    assert get_frame_field(Path("out"), "status") == ["ok"]


def install_with_pip(requirement, prefix):
    """Install `requirement` under `prefix`, and return the path of the `gensec` script."""
    run_process(*PIP_COMMAND, "install", "--no-deps", "--ignore-installed", "--prefix", prefix, requirement)
    (script_path,) = prefix.rglob("bin/gensec")
    return script_path


def test_pip_installation_from_a_wheel_runs_a_loopback(repository, tmp_path):
    run_process(*PIP_COMMAND, "wheel", "--no-deps", repository)
    (wheel_path,) = tmp_path.glob("*.whl")
    prefix = tmp_path / "prefix"
    script_path = install_with_pip(wheel_path, prefix)
    assert_installation_sends_a_frame(prefix, script_path, "loopback", CHAIR_PATH)


def test_pip_installation_from_git_runs_a_loopback(repository, tmp_path):
    prefix = tmp_path / "prefix"
    script_path = install_with_pip(f"git+file://{repository}", prefix)
    assert_installation_sends_a_frame(prefix, script_path, "loopback", CHAIR_PATH)


def test_cmake_installation_runs_a_flowgraph_and_the_command(repository, tmp_path):
    prefix = tmp_path / "prefix"
    definitions = [f"-DCMAKE_INSTALL_PREFIX={prefix}", f"-DPYTHON_EXECUTABLE={sys.executable}"]
    run_process("cmake", "-S", repository, "-B", "build", *definitions)
    run_process("cmake", "--install", "build")
    block_directory = prefix / "share/gnuradio/grc/blocks"
    flowgraph_directory = prefix / "share/gr-gensec/flowgraphs"
    script_path = compile_flowgraph("loopback_awgn", block_directory, flowgraph_directory)
    assert_installation_sends_a_frame(prefix, script_path, "--clouds", CHAIR_PATH)
    assert "loopback" in run_process(prefix / "bin/gensec", "--help").stdout
