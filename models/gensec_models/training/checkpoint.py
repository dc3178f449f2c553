"""The checkpoint file of a training run, and the check that it belongs to the run that resumes from it."""

import io
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from pydantic import ValidationError

from gensec_models.base.atomic import write_atomic
from gensec_models.base.errors import InputError, reraise_as_input_error
from gensec_models.nn.schedule import Recipe
from gensec_models.training.legacy.checkpoint_v1 import convert_checkpoint_v1
from gensec_models.training.task import Task

FORMAT_VERSION = 2

# What reading a truncated or foreign file may raise.
_CORRUPT_FILE_ERRORS = (RuntimeError, EOFError, UnpicklingError, ValueError, LookupError, TypeError, AttributeError)


@dataclass(frozen=True)
class Checkpoint:
    """The state from which a training run resumes. The field names are the keys of the file.

    Attributes:
        identity: The result of `get_run_identity`.
        step: Position in the recipe's schedule.
        steps_taken: Number of optimizer steps executed. It is below `step` if a time limit has skipped steps.
        parts: State dicts of the task's networks, followed by those of the current phase's optimizers.
    """

    identity: dict[str, Any]
    step: int
    steps_taken: int
    parts: list[dict[str, Any]]


def get_run_identity(task: Task, seed: int) -> dict[str, Any]:
    """Return the values that must be equal between a run and the checkpoint that it resumes from.

    Start weights and data are identified by their content, so their files may move.
    """
    return {
        "recipe": task.recipe.model_dump(mode="json", exclude={"start_from"}),
        "seed": seed,
        "start weights": task.start_weights_sha256,
        "data": task.data_fingerprint,
    }


def check_run_identity(
    path: Path, stored_identity: dict[str, Any], run_identity: dict[str, Any], recipe_class: type[Recipe]
) -> None:
    """Check that the checkpoint at `path` belongs to this run. Values that it did not record are not compared.

    Raises:
        InputError: The identities differ. The message names each difference.
    """
    stored_recipe = stored_identity["recipe"]
    # Validation fills in the defaults of settings that were added after the checkpoint was written.
    with suppress(ValidationError):
        stored_recipe = recipe_class.model_validate(stored_recipe).model_dump(mode="json")
    changed_keys = [key for key, value in run_identity["recipe"].items() if stored_recipe.get(key) != value]

    differences = []
    if changed_keys:
        differences.append(f"recipe ({', '.join(changed_keys)})")
    for name, stored_value in stored_identity.items():
        if name != "recipe" and stored_value != run_identity[name]:
            differences.append(name)
    if differences:
        raise InputError(
            f"{path}: belongs to a run that differs in {' and '.join(differences)}; "
            "repeat that run's settings to resume it, or choose another --out"
        )


def save_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    """Write a checkpoint atomically."""
    buffer = io.BytesIO()
    torch.save({"format_version": FORMAT_VERSION, **vars(checkpoint)}, buffer)
    write_atomic(path, buffer.getvalue())


def load_checkpoint(path: Path) -> Checkpoint:
    """Read a checkpoint of this or an earlier release, with its tensors on the CPU.

    Raises:
        InputError: The file is corrupt, or has a newer format version.
    """
    with reraise_as_input_error(
        f"{path}: is truncated or not a checkpoint; delete it, or choose another --out", *_CORRUPT_FILE_ERRORS
    ):
        content = torch.load(io.BytesIO(path.read_bytes()), map_location="cpu", weights_only=True)
        version = content.pop("format_version", 1)
        if version == 1:
            return Checkpoint(**convert_checkpoint_v1(content))
        if version == FORMAT_VERSION:
            return Checkpoint(**content)
    raise InputError(
        f"{path}: has format version {version}, but this release reads up to {FORMAT_VERSION}; upgrade gr-gensec"
    )
