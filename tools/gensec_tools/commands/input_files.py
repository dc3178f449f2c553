"""Reads the input files that a command line names, and tells the user about each one that is not used."""

from pathlib import Path

import typer

from gensec.terminal import print_error, print_info, track_progress
from gensec_models.base.errors import InputError
from gensec_models.base.medium import Source, find_files, list_skipped_files
from gensec_models.base.modality import Modality
from gensec_models.codecs.interface import CodecBase, get_modality
from gensec_tools.commands.exit_status import ExitStatus


def find_input_files(modality: Modality, paths: list[Path]) -> list[Path]:
    """Expand `paths` to the files that `modality` reads, and print which other files in the directories are ignored.

    An empty list selects the modality's bundled samples.
    """
    files = find_files(paths, modality.suffixes, modality.samples_directory)
    for notice in list_skipped_files(paths, files):
        print_info(notice)
    return files


def read_sources(
    reader: CodecBase | Modality, paths: list[Path] | None, tile_count: int = 1
) -> tuple[list[Source], list[str]]:
    """Read every input file. An unreadable file is reported and skipped, and the command exits if all are unreadable.

    Args:
        reader: The codec or the modality that reads the files.
        paths: Files and directories. None selects the bundled samples.
        tile_count: The number of tiles to split each point cloud into.

    Returns:
        The objects or tiles that were read, and one error message for each unreadable file.
    """
    sources: list[Source] = []
    read_errors = []
    for path in track_progress("Reading", find_input_files(get_modality(reader), paths or [])):
        try:
            sources += reader.read_sources([path], tile_count)
        except InputError as error:
            print_error(str(error))
            read_errors.append(str(error))
    if not sources:
        raise typer.Exit(ExitStatus.BAD_INPUT)
    return sources, read_errors
