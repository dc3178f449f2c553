"""Compiling flowgraphs with the system's grcc, and with `gensec run`."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from support import (
    CHAIR_PATH,
    GENSEC_COMMAND,
    REPOSITORY_ROOT,
    get_frame_field,
    prepare_home_directory,
    run_cli,
    run_process,
)


def remove_variables(environment, *prefixes):
    return {name: value for name, value in environment.items() if not name.startswith(prefixes)}


def test_grc_install_lets_the_system_python_run_flowgraphs_until_uninstall(tmp_path):
    gensec_environment = remove_variables(os.environ, "XDG_", "GRC_") | {"HOME": prepare_home_directory(tmp_path)}
    system_environment = remove_variables(gensec_environment, "PYTHONPATH", "VIRTUAL_ENV")
    system_python = Path(sys.base_prefix, "bin/python3")
    flowgraph_path = REPOSITORY_ROOT / "flowgraphs/own_codec.grc"

    run_process(*GENSEC_COMMAND, "grc", "--install", env=gensec_environment)
    # A second installation must succeed too.
    run_process(*GENSEC_COMMAND, "grc", "--install", env=gensec_environment)
    run_process(system_python, shutil.which("grcc"), flowgraph_path, env=system_environment)
    run_process(system_python, "own_codec.py", "--spec", "analog", "--out", "out", env=system_environment)
    assert get_frame_field(Path("out"), "status") == ["ok"] * 8

    # Other programs of the system's Python must not see the virtual environment's packages.
    is_virtual_environment = sys.prefix != sys.base_prefix
    if is_virtual_environment:
        assert sys.prefix not in run_process(system_python, "-m", "site", env=system_environment).stdout

    run_process(*GENSEC_COMMAND, "grc", "--uninstall", env=gensec_environment)
    assert not list(tmp_path.rglob("gensec*.py"))
    assert not list(tmp_path.rglob("gensec*.yml"))


def test_run_compiles_a_flowgraph_and_passes_it_the_options(monkeypatch):
    monkeypatch.setenv("HOME", prepare_home_directory("."))
    run_cli("run", "loopback_awgn", "--clouds", CHAIR_PATH, "--snr-db", 3, "--out", "out")
    assert get_frame_field(Path("out"), "snr_db_measured") == pytest.approx([3], abs=1)
    assert not any(Path().glob("*.py"))


def test_run_rejects_a_flowgraph_with_unknown_blocks(monkeypatch):
    monkeypatch.setenv("HOME", prepare_home_directory("."))
    flowgraph_text = (REPOSITORY_ROOT / "flowgraphs/loopback_awgn.grc").read_text()
    Path("unknown_blocks.grc").write_text(flowgraph_text.replace("id: gensec_", "id: unknown_"))
    assert "unknown_blocks.grc" in run_cli("run", "unknown_blocks.grc", expected_status=2).stderr
