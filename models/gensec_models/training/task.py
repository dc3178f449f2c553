"""The interface between a model family and the training loop."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from gensec_models.base.arrays import NumericArray
from gensec_models.base.errors import InputError
from gensec_models.nn.layers import TransformerLayer
from gensec_models.nn.schedule import Recipe, Schedule
from gensec_models.nn.stored_model import WeightsFormat
from gensec_models.training.optimizers import create_optimizers


@dataclass(frozen=True)
class Phase:
    """One stage of a recipe: consecutive steps with their own optimizers, learning-rate warm-up and decay.

    Attributes:
        kind: Name of the stage, shown in the terminal and in TensorBoard.
        step_count: Number of optimizer steps.
        schedule: Batch size and optimizer settings.
    """

    kind: str
    step_count: int
    schedule: Schedule


@dataclass(frozen=True)
class ValidationResult:
    """Validation metrics, as one line of `summary` for the terminal and as `scalars` by TensorBoard tag."""

    summary: str
    scalars: dict[str, float]


def compute_fingerprint(*arrays: NumericArray | None) -> str:
    """Return the CRC-32 of each array that is not None, joined by spaces. It reads about a gigabyte per second."""
    checksums = [zlib.crc32(np.ascontiguousarray(array).data) for array in arrays if array is not None]
    return " ".join(f"{checksum:08x}" for checksum in checksums)


def draw_torch_seed(rng: np.random.Generator) -> int:
    """Draw a seed for a PyTorch generator."""
    return int(rng.integers(2**62))


def _describe_differences(actual: dict[str, Any], expected: dict[str, Any]) -> str:
    """List the architecture settings in which start weights (`actual`) differ from a recipe (`expected`)."""
    return ", ".join(
        f"{key}={actual.get(key)} (the recipe has {value})"
        for key, value in expected.items()
        if actual.get(key) != value
    )


class Task(nn.Module):
    """The data, loss and export of one model family.

    A subclass sets the class variables. Its constructor loads the data and sets `phases` and `data_fingerprint`. It
    must define `draw`, `forward` and `export`; the other methods have defaults. Every network that is an attribute,
    such as a GAN's critic beside `model`, is moved to the device, synchronized between processes and checkpointed.

    Attributes:
        recipe_class: The family's subclass of `Recipe`.
        recipe_directory: Directory of the family's bundled recipes.
        weights_format: Builds, reads and writes the family's models.
        weights_file_name: Name of the exported file.
        recipe: The recipe being trained.
        model: The network that is trained and exported.
        start_weights_sha256: Hash of the weights being fine-tuned, or None.
        phases: The stages of the recipe, in order.
        phase: The current phase. The training loop sets it before it calls `begin_phase`.
        data_fingerprint: From `compute_fingerprint`. A run resumes only on data with the same fingerprint.
        export_time_ratio: Expected duration of `export` over that of the latest `validate`. A time limit reserves
            that time.
    """

    recipe_class: ClassVar[type[Recipe]]
    recipe_directory: ClassVar[Path]
    weights_format: ClassVar[WeightsFormat[Any, Any]]
    weights_file_name: ClassVar[str] = "weights.safetensors"

    recipe: Recipe
    model: nn.Module
    start_weights_sha256: str | None
    phases: list[Phase]
    phase: Phase
    data_fingerprint: str
    export_time_ratio = 0.0

    def __init__(self, recipe: Any, data_directory: Path) -> None:
        """Create `model`, either untrained or from the recipe's start weights.

        Args:
            recipe: An instance of `recipe_class`, which adds an `architecture` to `Recipe`.
            data_directory: The user's `--data`, which the subclass loads.

        Raises:
            InputError: The start weights do not have the recipe's architecture.
        """
        super().__init__()
        self.recipe = recipe
        if not recipe.start_from:
            self.model = self.weights_format.build_model(recipe.architecture)
            self.start_weights_sha256 = None
            return
        start_weights = self.weights_format.load(recipe.start_from)
        start_architecture = start_weights.metadata.recipe.architecture
        if start_architecture != recipe.architecture:
            differences = _describe_differences(start_architecture.model_dump(), recipe.architecture.model_dump())
            raise InputError(
                f"--start-from {recipe.start_from} has {differences}; "
                f"choose weights with the architecture of recipe {recipe.name}, or change the recipe"
            )
        self.model = start_weights.model.train()
        self.start_weights_sha256 = start_weights.sha256

    def use_measured_channel(self, path: Path) -> None:
        """Train through the measured channel in the file `path` instead of simulated fading.

        Raises:
            InputError: The family does not support this, which is the default.
        """
        raise InputError(
            f"--channel {path} is not supported by recipe {self.recipe.name}, only by those of the point codec; "
            "for a channel estimator, prepare the data with `gensec data --channels N --channel FILE`"
        )

    def initialize_from_data(self, rng: np.random.Generator) -> None:
        """Fit the data-dependent parts of an untrained model, on the CPU. Fine-tuning and resuming skip this."""

    def get_bfloat16_modules(self) -> list[nn.Module]:
        """Return the modules that run in bfloat16 under mixed precision.

        The default is only the transformer layers, because 8 significant bits are too few for coordinates.
        """
        layer_classes = (TransformerLayer, nn.TransformerEncoderLayer)
        return [module for module in self.modules() if isinstance(module, layer_classes)]

    def begin_phase(self) -> list[torch.optim.Optimizer]:
        """Select the parameters that `phase` trains, and return their optimizers.

        A resumed run calls this again before it loads the checkpoint.
        """
        return create_optimizers(self.model, self.phase.schedule)

    def draw(self, count: int, rng: np.random.Generator) -> Sequence[Tensor]:
        """Draw a random batch of `count` examples, on the CPU.

        This may run in a worker process, so it must not use the model.
        """
        raise NotImplementedError

    def forward(self, batch: list[Tensor], rng: np.random.Generator, generator: torch.Generator) -> Tensor:
        """Compute the scalar loss of a batch from `draw`. The batch and `generator` are on the model's device."""
        raise NotImplementedError

    def end_phase(self) -> None:
        """Finish `phase`. It is called once, after the phase's last step and before its checkpoint."""

    def validate(self) -> ValidationResult:
        """Compute validation metrics.

        It is called without gradients on the primary process, before the first step and at each checkpoint.
        """
        return ValidationResult(summary="", scalars={})

    def export(self, path: Path) -> None:
        """Write the weights to `path`, and any other results beside it."""
        raise NotImplementedError
