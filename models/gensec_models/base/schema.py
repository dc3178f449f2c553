"""The base class of all settings objects, and functions that find, read and validate settings files."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from gensec_models.base.errors import InputError, reraise_as_input_error
from gensec_models.base.strict_yaml import parse_strict_yaml

DimensionSize = Annotated[int, Field(ge=1, le=16_384)]
"""A recipe field for the size of a tensor dimension, such as a layer width or a batch size."""
LayerCount = Annotated[int, Field(ge=1, le=256)]
"""A recipe field for the number of layers in a stack."""
ScheduleLength = Annotated[int, Field(ge=1, le=10**9)]
"""A recipe field for the length of a training schedule."""


class Settings(BaseModel):
    """Base class of immutable settings. Validation rejects unknown keys and non-finite numbers."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


SettingsT = TypeVar("SettingsT", bound=Settings)


def _describe_validation_error(error: ValidationError) -> str:
    """Return one line with the dotted key and the message of each failed check."""
    descriptions = []
    for details in error.errors():
        key = ".".join(map(str, details["loc"]))
        descriptions.append(f"{key}: {details['msg']}" if key else details["msg"])
    return "; ".join(descriptions)


def validate_settings(settings_class: type[SettingsT], values: object, origin: str) -> SettingsT:
    """Build a settings object from unchecked values.

    Args:
        settings_class: The class to instantiate.
        values: Usually a dictionary of field values.
        origin: The file or option that the values came from, for the error message.

    Raises:
        InputError: If validation fails. The message names `origin` and every invalid key.
    """
    try:
        return settings_class.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{origin}: {_describe_validation_error(error)}") from error


def read_raw_yaml(path: Path, *, is_pyyaml_output: bool = False) -> Any:
    """Read a YAML file without validating its values.

    Args:
        path: The file.
        is_pyyaml_output: Whether PyYAML wrote the file; see `parse_strict_yaml`.

    Raises:
        InputError: If the file cannot be read or is not valid YAML.
    """
    with (
        reraise_as_input_error(f"{path}:", OSError),
        reraise_as_input_error(f"{path}: not valid YAML:", yaml.YAMLError, ValueError),
    ):
        return parse_strict_yaml(path.read_bytes(), is_pyyaml_output=is_pyyaml_output)


def read_yaml_settings(settings_class: type[SettingsT], path: Path, is_pyyaml_output: bool = False) -> SettingsT:
    """Read a YAML file and validate it as `settings_class`.

    Set `is_pyyaml_output` for a file that PyYAML wrote; see `parse_strict_yaml`.

    Raises:
        InputError: If the file cannot be read, is not valid YAML, or has invalid values.
    """
    values = read_raw_yaml(path, is_pyyaml_output=is_pyyaml_output)
    return validate_settings(settings_class, values, str(path))


def resolve_name_or_path(file_type: str, name_or_path: str, bundled: Iterable[Path]) -> Path:
    """Return the bundled file with the given name, or else the file with the given path.

    Args:
        file_type: A singular noun for the error message, such as "sweep" or "recipe".
        name_or_path: The name of a bundled file without its suffix, or the path of any file.
        bundled: The files of this type that ship with the package.

    Raises:
        InputError: If neither exists. The message lists the bundled names.
    """
    paths_by_name = {path.stem: path for path in bundled}
    path = paths_by_name.get(name_or_path, Path(name_or_path))
    if not path.is_file():
        bundled_names = ", ".join(sorted(paths_by_name))
        raise InputError(f"{file_type} {name_or_path}: no such file; the bundled {file_type}s are {bundled_names}")
    return path
