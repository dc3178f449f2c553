"""The ./gensec launcher script. The tests run a copy of it, with stubs for every program that installs software."""

import os
import shutil
from pathlib import Path

import pytest

from support import REPOSITORY_ROOT, run_process

CALL_LOG = Path("calls")
LOG_ARGUMENTS = f'echo "$@" >>{CALL_LOG}'


@pytest.fixture
def run_in_checkout(tmp_path):
    """A function that runs a command in a minimal checkout, with the stubs in bin/ first on the PATH."""
    for file_name in ("gensec", "tools/environment.sh", "pyproject.toml"):
        Path(file_name).parent.mkdir(exist_ok=True)
        shutil.copy(REPOSITORY_ROOT / file_name, file_name)
    environment = {"PATH": f"{tmp_path}/bin:{os.defpath}"}

    def run_command(*command, expected_status=0):
        return run_process(*command, expected_status=expected_status, env=environment)

    return run_command


def write_stub(path, shell_code):
    stub_path = Path(path)
    stub_path.parent.mkdir(parents=True, exist_ok=True)
    stub_path.write_text(f"#!/bin/sh\n{shell_code}\n")
    stub_path.chmod(0o755)


@pytest.mark.parametrize("purpose", ["run", "dev"])
def test_packages_are_installed_only_on_the_first_start(run_in_checkout, purpose):
    write_stub(".venv/bin/python", LOG_ARGUMENTS)
    Path(".venv/constraints.txt").touch()
    run_in_checkout("bash", "-c", f"root=$PWD; source tools/environment.sh; prepare_environment {purpose}")
    assert "pip install" in CALL_LOG.read_text()

    CALL_LOG.unlink()
    commands = ["sweep", "scene", "keypoints detect", "bench results", "loopback --codec digital"]
    for command in commands:
        run_in_checkout("./gensec", *command.split())
    assert CALL_LOG.read_text().splitlines() == [f"-m gensec_tools {command}" for command in commands]


def test_unsupported_operating_system_is_rejected(run_in_checkout):
    write_stub("bin/uname", "echo Darwin")
    assert "only Linux" in run_in_checkout("./gensec", "loopback", expected_status=1).stderr


def test_nothing_is_installed_if_the_distribution_has_an_old_gnu_radio(run_in_checkout):
    write_stub("bin/apt-get", LOG_ARGUMENTS)
    write_stub("bin/sudo", 'exec "$@"')
    write_stub("bin/apt-cache", "echo '  Candidate: 3.10.1.1-2'")
    shell_code = "source tools/environment.sh; install_system_packages gnuradio"
    error_message = run_in_checkout("bash", "-c", shell_code, expected_status=1).stderr
    assert "3.10.1.1-2" in error_message
    assert "Ubuntu 24.04" in error_message
    assert "install" not in CALL_LOG.read_text()
