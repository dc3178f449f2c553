"""Fixtures and markers for all tests."""

import os

# Tests run several processes at once, whose thread pools would spin against each other.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")

from contextlib import chdir, closing, contextmanager
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

SLOW_DIRECTORIES = [Path(__file__).parent / name for name in ("integration", "flowgraphs")]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)  # The markers must exist before `-m` deselects by them.
def pytest_collection_modifyitems(items):
    """Mark as slow the tests that use the virtual radio or lie in one of `SLOW_DIRECTORIES`."""
    for item in items:
        uses_radio = "open_virtual_radio" in item.fixturenames
        if uses_radio or any(item.path.is_relative_to(directory) for directory in SLOW_DIRECTORIES):
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def codec():
    """The default point cloud codec, on the CPU."""
    from gensec_models.pointcodec.codec import PointCodec

    return PointCodec("default", "cpu")


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    """Run each test in an empty working directory."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def open_virtual_radio(tmp_path_factory):
    """A context manager for a `VirtualRadio` whose processes run in a given directory.

    It serves module-scoped fixtures, through which several tests share one run. Other tests use `virtual_radio`.
    """
    from virtual_radio.harness import VirtualRadio, build_soapy_module

    module_directory = tmp_path_factory.mktemp("soapy-module")
    build_soapy_module(module_directory)

    @contextmanager
    def open_radio(working_directory):
        state_directory = tmp_path_factory.mktemp("virtual-radio")
        with chdir(working_directory), closing(VirtualRadio(module_directory, state_directory)) as radio:
            yield radio

    return open_radio


@pytest.fixture
def virtual_radio(open_virtual_radio, use_temporary_directory, tmp_path):
    """A `VirtualRadio`, whose processes are killed when the test ends."""
    with open_virtual_radio(tmp_path) as radio:
        yield radio
