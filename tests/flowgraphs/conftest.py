"""Fixtures for the tests of the bundled .grc files."""

import shutil
from pathlib import Path

import pytest

from support import REPOSITORY_ROOT, compile_flowgraphs


@pytest.fixture(scope="session")
def copy_compiled_flowgraph(tmp_path_factory):
    """A function that copies a flowgraph's Python program to the working directory, and returns its path.

    All flowgraphs are compiled at once, since grcc takes seconds to start.
    """
    names = sorted(path.stem for path in (REPOSITORY_ROOT / "flowgraphs").glob("*.grc"))
    output_directory = tmp_path_factory.mktemp("flowgraphs")
    compile_flowgraphs(names, output_directory)

    def copy_program(name):
        return Path(shutil.copy(output_directory / f"{name}.py", Path.cwd()))

    return copy_program
