"""Running a step of the scene pipeline, or reusing the directory that an earlier run wrote for the same inputs."""

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from time import perf_counter
from typing import Any

from gensec.runs import fingerprints
from gensec.terminal import print_info
from gensec_models.base.atomic import write_json

StepValues = dict[str, Any]
"""Named values that can be written as JSON."""

_RECORD_NAME = "step.json"
"""It is written last, so it marks a step's directory as complete."""
_DIRECTORY_HASH_LENGTH = 8


@dataclass(frozen=True)
class StepResult:
    """A finished step.

    Attributes:
        directory: Holds the step's files. Its name contains a hash of `inputs`.
        inputs: The settings and fingerprints on which the step depends.
        outputs: The step's metrics and counts, and its duration as `seconds`. Stored files call them `figures`.
    """

    directory: Path
    inputs: StepValues
    outputs: StepValues


def run_step(
    output_directory: Path, name: str, inputs: StepValues, compute: Callable[[Path], StepValues]
) -> StepResult:
    """Run a step, unless an earlier run has finished it with the same inputs and the same source code.

    Args:
        output_directory: The directory in which the step gets a subdirectory. Other inputs give another subdirectory,
            so no result is overwritten or mistaken for that of other inputs.
        name: The step's name, which is the prefix of its subdirectory.
        inputs: Everything on which the result depends, apart from the source code.
        compute: Writes the step's files into the empty directory that it gets, and returns the step's outputs.
    """
    tools_directory = Path(__file__).parents[1]
    inputs = inputs | {"program": fingerprints.hash_source_code(tools_directory)}
    inputs_hash = sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()
    step_directory = output_directory / f"{name}-{inputs_hash[:_DIRECTORY_HASH_LENGTH]}"
    record_path = step_directory / _RECORD_NAME
    if record_path.exists():
        print_info(f"{name}: reusing the result of an earlier run in {step_directory}")
    else:
        # An interrupted run may have left an incomplete directory.
        shutil.rmtree(step_directory, ignore_errors=True)
        step_directory.mkdir(parents=True)
        start_time_s = perf_counter()
        outputs = compute(step_directory)
        duration_s = round(perf_counter() - start_time_s, 1)
        write_json(record_path, {"inputs": inputs, "figures": outputs | {"seconds": duration_s}})
        print_info(f"{name}: finished in {duration_s:.0f} s; the result is in {step_directory}")
    record = json.loads(record_path.read_bytes())
    return StepResult(directory=step_directory, inputs=record["inputs"], outputs=record["figures"])
