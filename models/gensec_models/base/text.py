"""Reading text files of unknown encoding."""

import json
from pathlib import Path
from typing import TextIO


def open_text(path: Path) -> TextIO:
    """Open a UTF-8 or UTF-16 text file for reading, with or without a byte order mark.

    Undecodable bytes become replacement characters, so the numbers in a file of another encoding remain readable.
    """
    with path.open("rb") as file:
        encoding = json.detect_encoding(file.read(4))
    return path.open(encoding=encoding, errors="replace")
