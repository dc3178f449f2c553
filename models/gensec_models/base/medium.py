"""Input media: finding the files to send, and the record of one object read from them."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from gensec_models.base.arrays import FloatArray, Item
from gensec_models.base.errors import InputError

SAMPLES_DIRECTORY = Path(__file__).parents[1] / "samples"

_DOCUMENTATION_NAME_PATTERN = re.compile("readme|licen[cs]e|copying|source|notes", re.IGNORECASE)
_MAX_LISTED_NAMES = 8


class Tile(NamedTuple):
    """The position of one tile in a cloud that is sent as several. Its tiles have consecutive sequence numbers.

    Attributes:
        tile_index: The index of this tile, from 0.
        tile_count: The number of tiles in the cloud.
    """

    tile_index: int
    tile_count: int


@dataclass(frozen=True)
class Source:
    """One object to send: the content of a file, or one tile of it.

    Attributes:
        path: The file that it was read from.
        item: The object, in the file's coordinates.
        outliers_dropped: The number of invalid or isolated points that were removed.
        tile: Its position among the file's tiles, or None if the file is sent whole.
        note: A warning for the user about how the file was read.
        original: If `item` is a subset of the file's points, all of them, outliers included. Shape (point_count, 3).
        crs: The coordinate reference system of a georeferenced cloud, as WKT.
    """

    path: Path
    item: Item
    outliers_dropped: int = 0
    tile: Tile | None = None
    note: str | None = None
    original: FloatArray | None = None
    crs: str | None = None

    @property
    def points(self) -> FloatArray:
        """The item of a small object: shape (1024, 3), float64, in the file's coordinates."""
        return self.item


def format_outlier_warning(path: str | Path, count: int) -> str:
    """Format the warning that `count` outliers were removed from the file at `path`."""
    noun = "point" if count == 1 else "points"
    return f"{Path(path).name}: left out {count:,} invalid or isolated {noun}"


def select_object_files(paths: Iterable[Path], suffixes: Collection[str]) -> list[Path]:
    """Return the sorted files among `paths` that have one of the `suffixes`.

    A `.txt` file may be a table of points or a description. Text files count only if there is no file of another
    type, and never if they have a name such as README or LICENSE.
    """
    files = sorted(path for path in paths if path.suffix.lower() in suffixes and path.is_file())
    non_text_files = [path for path in files if path.suffix.lower() != ".txt"]
    return non_text_files or [path for path in files if not _DOCUMENTATION_NAME_PATTERN.match(path.name)]


def list_skipped_files(paths: Iterable[str | Path], selected_files: Collection[Path]) -> list[str]:
    """Format one warning for each directory among `paths` that has visible entries besides `selected_files`."""
    selected = set(selected_files)
    warnings = []
    for directory in filter(Path.is_dir, map(Path, paths)):
        entries = [entry for entry in sorted(directory.glob("[!.]*")) if entry not in selected]
        if not entries:
            continue
        names = [f"{entry.name}/" if entry.is_dir() else entry.name for entry in entries]
        warning = f"{directory}: skipped {', '.join(names[:_MAX_LISTED_NAMES])}"
        if len(names) > _MAX_LISTED_NAMES:
            warning += f" and {len(names) - _MAX_LISTED_NAMES} more"
        warnings.append(warning)
    return warnings


def find_files(
    paths: Iterable[str | Path], suffixes: Collection[str], default_path: Path = SAMPLES_DIRECTORY
) -> list[Path]:
    """Expand the user's paths to a list of input files.

    Args:
        paths: Files, which are taken whatever their suffix, and directories, which are not searched recursively.
        suffixes: The lower-case suffixes to take from a directory, such as `.ply`.
        default_path: Used if `paths` is empty.

    Raises:
        InputError: A path does not exist, or a directory has no file with one of the `suffixes`.
    """
    files = []
    for path in [Path(path) for path in paths] or [default_path]:
        if not path.exists():
            raise InputError(f"{path}: no such file or directory")
        if not path.is_dir():
            files.append(path)
            continue
        directory_files = select_object_files(path.glob("[!.]*"), suffixes)
        if not directory_files:
            raise InputError(f"{path}: contains no file of a known type ({' '.join(suffixes)})")
        files += directory_files
    return files
