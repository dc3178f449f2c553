"""Integration with GNU Radio Companion (GRC) and its compiler `grcc`: open, run, and install the blocks."""

import os
import runpy
import shutil
import site
import subprocess
import sys
import sysconfig
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from gensec.terminal import has_display
from gensec_models.base.atomic import write_atomic
from gensec_models.base.errors import InputError
from gensec_models.base.schema import resolve_name_or_path

_DIRECTORY_LAYOUTS = (
    ("gr-gensec/grc", "flowgraphs"),
    ("share/gnuradio/grc/blocks", "share/gr-gensec/flowgraphs"),
)
"""The block directory and the flowgraph directory, relative to a checkout and to an installation prefix."""

_MAX_COMPILER_MESSAGE_LENGTH = 400
"""Number of characters of grcc's output that an error message quotes."""

_PACKAGE_NAMES = ("gensec", "gensec_models", "gensec_calibration", "gensec_tools")
_STUB_MARKER = "# Written by `gensec grc --install`."
"""The start of every import stub. It distinguishes a stub from a user's file of the same name."""
_IMPORT_STUB_TEMPLATE = f"""{_STUB_MARKER} Only a program that imports this module gets these paths.
import importlib.machinery
import sys

paths = {{paths!r}}
if not importlib.machinery.PathFinder.find_spec(__name__, paths):
    raise ImportError("gr-gensec has moved; run `gensec grc --install` again")
sys.path[:0] = [path for path in paths if path not in sys.path]
del sys.modules[__name__]
importlib.import_module(__name__)
"""
"""A module that extends `sys.path`, and then replaces itself with the real package of the same name."""


def find_grc_directories() -> tuple[Path, Path]:
    """Return the directories of the block descriptions and of the bundled flowgraphs.

    Raises:
        FileNotFoundError: No parent directory of this file is a checkout or an installation prefix.
    """
    for root in Path(__file__).parents:
        for block_directory, flowgraph_directory in _DIRECTORY_LAYOUTS:
            if (root / block_directory / "gensec_channel.block.yml").exists():
                return root / block_directory, root / flowgraph_directory
    raise FileNotFoundError("the block descriptions (gensec_*.block.yml) are missing; install gr-gensec again")


def find_flowgraph(name_or_path: str) -> Path:
    """Return the .grc file for the name of a bundled flowgraph, or for a path."""
    _, flowgraph_directory = find_grc_directories()
    return resolve_name_or_path("flowgraph", name_or_path, flowgraph_directory.glob("*.grc"))


def prepare_editable_flowgraph(name_or_path: str) -> Path:
    """Return a .grc file that the user may modify.

    Companion writes its Python script beside the file and runs it there. A bundled flowgraph is therefore copied to the
    working directory, unless a file of that name is already there.
    """
    flowgraph_path = find_flowgraph(name_or_path)
    if flowgraph_path == Path(name_or_path):
        return flowgraph_path
    copy_path = Path(flowgraph_path.name)
    if not copy_path.exists():
        shutil.copyfile(flowgraph_path, copy_path)
    return copy_path


def _build_grc_command(program_name: str) -> list[str]:
    """Return the command that starts a GNU Radio program with this Python, which then also runs its flowgraphs."""
    program_path = shutil.which(program_name)
    if not program_path:
        raise FileNotFoundError(f"{program_name} is not on the PATH; install GNU Radio")
    return [sys.executable, program_path]


def _build_grc_environment() -> dict[str, str]:
    """Return this process's environment, with the GenSeC blocks first on the block search path."""
    block_directory, _ = find_grc_directories()
    search_path = str(block_directory)
    inherited_search_path = os.environ.get("GRC_BLOCKS_PATH")
    if inherited_search_path:
        search_path += os.pathsep + inherited_search_path
    return {**os.environ, "GRC_BLOCKS_PATH": search_path}


def open_in_companion(flowgraph_path: Path) -> None:
    """Replace this process with GNU Radio Companion, which opens `flowgraph_path`."""
    command = _build_grc_command("gnuradio-companion")
    environment = _build_grc_environment()
    # Naming no real terminal program makes Companion run flowgraphs in its console. In a terminal window, the output
    # would vanish when the flowgraph ends, and Companion's Kill button might not reach a running transmitter.
    environment.setdefault("GR_CONF_GRC_XTERM_EXECUTABLE", "none (flowgraphs run in the console below)")
    os.execve(sys.executable, [*command, str(flowgraph_path)], environment)


def _summarize_compiler_error(process: subprocess.CompletedProcess[str]) -> str:
    """Return grcc's error message as one line: what it printed after it loaded the flowgraph, or else its stderr."""
    _, _, loading_output = process.stdout.rpartition(">>> Loading: ")
    _, _, error_output = loading_output.partition("\n")
    message = " ".join((error_output or process.stderr).split())
    return message.replace("*", "")[:_MAX_COMPILER_MESSAGE_LENGTH]


def _compile_flowgraph(flowgraph_path: Path, output_directory: str) -> Path:
    """Compile a .grc file with grcc, and return the path of the Python script."""
    command = [*_build_grc_command("grcc"), "-o", output_directory, str(flowgraph_path)]
    process = subprocess.run(command, env=_build_grc_environment(), capture_output=True, text=True)
    earlier_output, _, generation_output = process.stdout.rpartition(">>> Generating: ")
    if process.returncode != 0 or not earlier_output:
        raise InputError(f"{flowgraph_path}: grcc cannot compile it: {_summarize_compiler_error(process)}")
    script_path = Path(generation_output.splitlines()[0])
    # grcc omits the blocks that it does not know, and still reports success.
    if b"connect(" not in script_path.read_bytes():
        raise InputError(f"{flowgraph_path}: none of its blocks is installed, or none is connected")
    return script_path


def compile_and_run(flowgraph_path: Path, arguments: list[str]) -> None:
    """Compile a .grc file, and run it in this process. Without a display, its window is rendered offscreen.

    Args:
        flowgraph_path: The .grc file. The flowgraph can import the modules in the same directory.
        arguments: The flowgraph's command-line arguments.

    Raises:
        InputError: The file does not compile, or it has no connected blocks.
    """
    with TemporaryDirectory() as build_directory:
        script_path = _compile_flowgraph(flowgraph_path, build_directory)
        if not has_display():
            os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
        sys.argv = [script_path.name, *arguments]
        sys.path[:0] = [build_directory, str(flowgraph_path.parent)]
        runpy.run_path(str(script_path), run_name="__main__")


def _get_user_directories() -> tuple[Path, Path]:
    """Return this user's directory for Companion blocks, and their site-packages for this version of Python."""
    from gnuradio.grc.core.Config import Config

    return Path(Config.hier_block_lib_dir, "gensec"), Path(site.getusersitepackages())


def _list_stub_paths(module_directory: Path) -> list[Path]:
    """Return the path of each package's import stub."""
    return [module_directory / f"{package_name}.py" for package_name in _PACKAGE_NAMES]


def _list_import_paths() -> list[str]:
    """Return the directories that hold this project's packages and their dependencies, without duplicates."""
    import_paths = [str(Path(import_module(package_name).__path__[0]).parent) for package_name in _PACKAGE_NAMES]
    import_paths.append(sysconfig.get_path("purelib"))
    return list(dict.fromkeys(import_paths))


def uninstall_grc_blocks() -> None:
    """Remove the symbolic links and the import stubs that `install_grc_blocks` created, and no other files."""
    block_directory, module_directory = _get_user_directories()
    for description_path in block_directory.glob("*.yml"):
        if description_path.is_symlink():
            description_path.unlink()
    for stub_path in _list_stub_paths(module_directory):
        if stub_path.exists() and stub_path.read_bytes().startswith(_STUB_MARKER.encode()):
            stub_path.unlink()


def install_grc_blocks() -> tuple[Path, Path]:
    """Make the blocks available to this user's `gnuradio-companion` and `grcc`, when started without `gensec`.

    The block descriptions are linked into the user's block directory. The user's site-packages gets one import stub for
    each package, which redirects the import to this installation.

    Returns:
        The directory of the links and the directory of the stubs.

    Raises:
        InputError: A file of the user's has the name of a stub.
    """
    uninstall_grc_blocks()
    block_directory, module_directory = _get_user_directories()
    stub_paths = _list_stub_paths(module_directory)
    for stub_path in stub_paths:
        if stub_path.exists():
            raise InputError(
                f"{stub_path}: is a file of your own that would shadow the {stub_path.stem} package; rename it"
            )
    block_directory.mkdir(parents=True, exist_ok=True)
    description_directory, _ = find_grc_directories()
    for description_path in description_directory.glob("gensec_*.yml"):
        (block_directory / description_path.name).symlink_to(description_path)
    stub_source = _IMPORT_STUB_TEMPLATE.format(paths=_list_import_paths())
    for stub_path in stub_paths:
        write_atomic(stub_path, stub_source.encode())
    return block_directory, module_directory
