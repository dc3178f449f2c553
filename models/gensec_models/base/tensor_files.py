"""Safetensors files that store a settings object as JSON under one key of their metadata."""

import json
from pathlib import Path
from typing import Any

import safetensors.numpy
from numpy.typing import NDArray

from gensec_models.base.atomic import write_atomic
from gensec_models.base.errors import reraise_as_input_error
from gensec_models.base.schema import Settings, SettingsT, validate_settings

NamedArrays = dict[str, NDArray[Any]]
"""The tensors of a file by name. Each may have a different dtype."""


def _read_metadata(path: Path) -> dict[str, str]:
    """Read a safetensors file's metadata without loading its tensors."""
    with safetensors.safe_open(path, "np") as file:
        return file.metadata() or {}


def write_tensors(path: Path, key: str, description: Settings, arrays: NamedArrays) -> None:
    """Write `arrays` atomically to a safetensors file, with `description` as JSON under the metadata `key`."""
    content = safetensors.numpy.save(arrays, {key: description.model_dump_json()})
    write_atomic(path, content)


def has_metadata_key(path: Path, key: str) -> bool:
    """Return whether `path` is a readable safetensors file whose metadata contains `key`."""
    try:
        return key in _read_metadata(path)
    except (OSError, safetensors.SafetensorError):
        return False


def read_tensors(
    path: Path, key: str, settings_class: type[SettingsT], error_message: str
) -> tuple[SettingsT, NamedArrays]:
    """Read a file that `write_tensors` wrote.

    Args:
        path: The safetensors file.
        key: The metadata key of the description, which identifies the file's type.
        settings_class: The class that validates the description.
        error_message: The message for a file that is unreadable or of another type. If it ends in a colon, the cause
            is appended.

    Returns:
        The description and the arrays.

    Raises:
        InputError: If the file is unreadable, lacks `key`, or has an invalid description.
    """
    with reraise_as_input_error(error_message, OSError, safetensors.SafetensorError, KeyError, ValueError):
        values = json.loads(_read_metadata(path)[key])
        description = validate_settings(settings_class, values, str(path))
        return description, safetensors.numpy.load_file(path)
