"""Hashes of the inputs of saved results, so that a result is never reused after its data, code or weights changed."""

import hashlib
import os
import sys
import sysconfig
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import gensec
import gensec_models
from gensec_models.base.medium import Source
from gensec_models.codecs.dispatch import CodecOrDispatcher

_MODELS_DIRECTORY = Path(gensec_models.__file__).parent
_GENSEC_DIRECTORY = Path(gensec.__file__).parent
_FINGERPRINT_HEX_DIGITS = 16


def _hash_chunks(chunks: Iterable[bytes]) -> str:
    """Return a truncated SHA-256 of a sequence of byte strings, which also depends on the boundaries between them."""
    chunk_digests = b"".join(hashlib.sha256(chunk).digest() for chunk in chunks)
    return hashlib.sha256(chunk_digests).hexdigest()[:_FINGERPRINT_HEX_DIGITS]


def _list_files(value: object) -> list[Path]:
    """Return the file that `value` names, the files directly in the directory that it names, or nothing."""
    # Unlike Path.exists, os.path.exists does not raise for a string that is too long to be a path.
    if not isinstance(value, str | Path) or not os.path.exists(value):  # noqa: PTH110
        return []
    path = Path(value)
    if path.is_file():
        return [path]
    return [child for child in sorted(path.iterdir()) if child.is_file()]


def hash_files(paths: Iterable[object]) -> str:
    """Hash the content of files, and of the files directly in directories. Other values in `paths` are ignored."""
    return _hash_chunks(file.read_bytes() for path in paths for file in _list_files(path))


@cache
def hash_source_code(tools_directory: Path) -> str:
    """Hash the Python files of `gensec_models`, `gensec` and `tools_directory`, which include the version number."""
    packages = (_MODELS_DIRECTORY, _GENSEC_DIRECTORY, tools_directory)
    return hash_files(file for package in packages for file in sorted(package.rglob("*.py")))


def hash_sources(sources: Iterable[Source]) -> str:
    """Hash the arrays of the objects to send. Their paths do not matter."""
    return _hash_chunks(source.item.tobytes() for source in sources)


def _find_user_code(codec: CodecOrDispatcher) -> list[Path]:
    """Return the files of a user's codec class and its bases, and the imported modules in their directories."""
    module_files: dict[str, Path] = {}
    for module_name, module in list(sys.modules.items()):
        file_name = vars(module).get("__file__")
        if file_name:
            module_files[module_name] = Path(file_name)
    class_files = {module_files[base.__module__] for base in type(codec).__mro__ if base.__module__ in module_files}

    standard_library = Path(sysconfig.get_path("stdlib"))
    site_packages = Path(sysconfig.get_path("purelib"))
    user_directories = {
        file.parent
        for file in class_files
        if file.parent not in (standard_library, site_packages) and not file.is_relative_to(_MODELS_DIRECTORY)
    }
    user_files = {file for file in module_files.values() if file.parent in user_directories}
    # A codec that is installed as a single module is included, but not the unrelated modules next to it.
    user_files |= {file for file in class_files if file.parent == site_packages}
    return sorted(user_files)


def hash_codec(codec: CodecOrDispatcher, spec: str, options: Iterable[object] = ()) -> str:
    """Hash a user's codec code, and the files that a codec's options name, such as weights.

    Args:
        codec: The codec. The code of built-in codecs is left to `hash_source_code`.
        spec: Its `--codec` string, `name,key=value,...`.
        options: The values of further options.
    """
    spec_values = [assignment.partition("=")[2] for assignment in spec.split(",")[1:]]
    option_files = [value for value in (*spec_values, *options) if os.path.isfile(str(value))]  # noqa: PTH113
    return hash_files([*_find_user_code(codec), *option_files])
