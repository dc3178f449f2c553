"""The training loop of every model. It runs the phases of a task in order, on one or several processes."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from tensorboardX import SummaryWriter
from torch import Tensor, nn
from torch.optim import Optimizer

from gensec_models.base.errors import InputError
from gensec_models.nn.device import has_bfloat16
from gensec_models.nn.schedule import Recipe
from gensec_models.training.checkpoint import (
    Checkpoint,
    check_run_identity,
    get_run_identity,
    load_checkpoint,
    save_checkpoint,
)
from gensec_models.training.data_loading import iterate_batches
from gensec_models.training.distributed import broadcast_value, get_rank_and_process_count, wrap_ddp
from gensec_models.training.families import get_task_class
from gensec_models.training.optimizers import set_learning_rates
from gensec_models.training.task import ValidationResult, draw_torch_seed
from gensec_models.training.time_limit import TimeLimit

# The model's gradient is clipped to this L2 norm.
_MAX_GRADIENT_NORM = 1.0


@dataclass(frozen=True)
class TrainingSetup:
    """The settings of a training run that are not part of its recipe.

    Attributes:
        data_directory: The training data, in the layout that the recipe's task expects.
        output_directory: Receives the weights, the checkpoint and the TensorBoard log.
        device: This process's device.
        seed: Seed of all randomness.
        precision: `auto` is bfloat16 on a GPU that supports it, and otherwise float32.
        minutes: Time limit for the whole run, or None.
        clock: Returns the current time in seconds.
        channel: File of a measured channel to train through instead of simulated fading, or None.
    """

    data_directory: Path
    output_directory: Path
    device: torch.device
    seed: int = 0
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    minutes: float | None = None
    clock: Callable[[], float] = time.monotonic
    channel: Path | None = None


@dataclass(frozen=True)
class Progress:
    """A report of the training loop. The first report of a run has a validation result and no loss.

    Attributes:
        step: Position in the schedule.
        phase: The current phase's `kind`.
        loss: Loss of the latest step.
        validation: Present before the first step and at each checkpoint.
    """

    step: int
    phase: str
    loss: float | None
    validation: ValidationResult | None


def _log_progress(writer: SummaryWriter, progress: Progress) -> None:
    """Write a report's loss and validation metrics to TensorBoard."""
    if progress.loss is not None:
        writer.add_scalar(f"loss/{progress.phase}", progress.loss, progress.step)
    if progress.validation is not None:
        for tag, value in progress.validation.scalars.items():
            writer.add_scalar(tag, value, progress.step)


class Trainer:
    """One training run of a recipe. It resumes from the checkpoint in the output directory, if there is one.

    All randomness of a step derives from the seed, the process's rank and the number of executed steps, so on a CPU a
    resumed run equals an uninterrupted one. Under torchrun, create it inside `open_training_device`. The processes
    then split each batch, and only the primary process validates, reports progress and writes files.

    Attributes:
        task: The model family's data, model and loss.
        is_primary_process: Whether this process has rank 0.
        total_step_count: Length of the recipe's schedule, over all phases.
        step: Position in the schedule.
        executed_step_count: Optimizer steps executed. It is below `step` if a time limit has skipped steps.
        uses_bfloat16: Whether mixed precision is on.
    """

    def __init__(self, recipe: Recipe, setup: TrainingSetup) -> None:
        """Load the data, and either read the checkpoint or initialize the model.

        Raises:
            InputError: The data or start weights are unusable, or the output directory holds another run.
        """
        self._setup = setup
        self._time_limit = None if setup.minutes is None else TimeLimit(setup.minutes, setup.clock)
        self._rank, self._process_count = get_rank_and_process_count()
        self.is_primary_process = self._rank == 0

        torch.manual_seed(setup.seed)
        self.task = get_task_class(recipe)(recipe, setup.data_directory)
        if setup.channel:
            self.task.use_measured_channel(setup.channel)
        self.total_step_count = sum(phase.step_count for phase in self.task.phases)

        self._weights_path = setup.output_directory / self.task.weights_file_name
        self._checkpoint_path = setup.output_directory / "checkpoint.pt"
        self._identity = get_run_identity(self.task, setup.seed)
        checkpoint = self._resume_run() if self._checkpoint_path.exists() else self._start_run()
        self.step = checkpoint.step
        self.executed_step_count = checkpoint.steps_taken
        # These are loaded once the resumed phase has created its optimizers.
        self._pending_state_dicts = checkpoint.parts
        # Estimated duration of the final validation and the export. It is None before the first validation.
        self._finishing_time_s: float | None = None

        self.task.to(setup.device)
        self.uses_bfloat16 = self._configure_precision()

    def _resume_run(self) -> Checkpoint:
        """Read the checkpoint, and check that it belongs to this run."""
        checkpoint = load_checkpoint(self._checkpoint_path)
        check_run_identity(self._checkpoint_path, checkpoint.identity, self._identity, self.task.recipe_class)
        if "data" not in checkpoint.identity and checkpoint.step >= self.total_step_count:
            raise InputError(
                f"{self._checkpoint_path}: belongs to a finished run and does not record its data, "
                "so it cannot be matched to --data; choose another --out"
            )
        return checkpoint

    def _start_run(self) -> Checkpoint:
        """Initialize the model for a new run, and return an empty checkpoint."""
        if self._weights_path.exists():
            raise InputError(
                f"--out {self._setup.output_directory} holds weights but no checkpoint; choose another --out"
            )
        if not self.task.recipe.start_from:
            self.task.initialize_from_data(np.random.default_rng([self._setup.seed, 0]))
        return Checkpoint(identity=self._identity, step=0, steps_taken=0, parts=[])

    def _configure_precision(self) -> bool:
        """Put the task's mixed-precision modules under autocast if the setup calls for it. Return whether any are."""
        device = self._setup.device
        if self._setup.precision == "auto":
            is_enabled = device.type == "cuda" and has_bfloat16(device)
        else:
            is_enabled = self._setup.precision == "bf16"
        modules = self.task.get_bfloat16_modules() if is_enabled else []
        for module in modules:
            module.forward = torch.autocast(device.type, torch.bfloat16)(module.forward)
        return bool(modules)

    def train(self, on_progress: Callable[[Progress], None] = lambda _: None) -> Path:
        """Run the rest of the schedule, and export the weights.

        Args:
            on_progress: Called on the primary process, before the first step and after every step.

        Returns:
            The path of the weights file.
        """
        with SummaryWriter(
            str(self._setup.output_directory / "tensorboard"), write_to_disk=self.is_primary_process
        ) as writer:
            end_step = 0
            for phase in self.task.phases:
                self.task.phase = phase
                end_step += phase.step_count
                # A checkpoint at a phase's last step holds that phase's optimizers, so that phase must load it.
                if self.step > end_step:
                    continue
                for progress in self._run_phase(end_step):
                    _log_progress(writer, progress)
                    on_progress(progress)
        if self.is_primary_process:
            self.task.export(self._weights_path)
        return self._weights_path

    def dry_run(self, steps: int) -> Iterator[tuple[str, list[float], float]]:
        """Run only the first `steps` steps of each phase, without validating or writing files.

        Yields:
            For each phase: its kind, the loss of each step, and the duration of the fastest step in seconds.
        """
        setup = self._setup
        for phase in self.task.phases:
            self.task.phase = phase
            optimizers = self.task.begin_phase()
            draw_batch = partial(self.task.draw, phase.schedule.batch)
            losses = []
            durations_s = []
            for step, batch in enumerate(iterate_batches(draw_batch, range(steps), [setup.seed], setup.device)):
                set_learning_rates(optimizers, phase.schedule, step, phase.step_count)
                start_time_s = setup.clock()
                loss = self._run_step(self.task, optimizers, batch, np.random.default_rng(step))
                losses.append(loss.item())
                durations_s.append(setup.clock() - start_time_s)
            self.task.end_phase()
            yield phase.kind, losses, min(durations_s)

    def _run_phase(self, end_step: int) -> Iterator[Progress]:
        """Train the current phase until the schedule reaches `end_step`. Only the primary process yields."""
        phase = self.task.phase
        optimizers = self.task.begin_phase()
        checkpointed_objects: list[nn.Module | Optimizer] = [*self.task.children(), *optimizers]
        self._load_pending_state(checkpointed_objects)
        if self.is_primary_process and self._finishing_time_s is None:
            yield Progress(step=self.step, phase=phase.kind, loss=None, validation=self._validate())

        loss_module = wrap_ddp(self.task)
        process_seed = (self._setup.seed, 1 + self._rank)
        draw_batch = partial(self.task.draw, math.ceil(phase.schedule.batch / self._process_count))
        batch_indices = range(self.executed_step_count, self.executed_step_count + end_step - self.step)
        start_step = end_step - phase.step_count
        for batch in iterate_batches(draw_batch, batch_indices, process_seed, self._setup.device):
            set_learning_rates(optimizers, phase.schedule, self.step - start_step, phase.step_count)
            loss_rng = np.random.default_rng([*process_seed, self.executed_step_count, 1])
            loss = self._run_step(loss_module, optimizers, batch, loss_rng)
            self.step = self._choose_next_step(end_step)
            self.executed_step_count += 1
            is_last_step = self.step == end_step
            if is_last_step:
                self.task.end_phase()
            if self.is_primary_process:
                validation = None
                if is_last_step or self.executed_step_count % self.task.recipe.checkpoint_every == 0:
                    self._save_checkpoint(checkpointed_objects)
                    validation = self._validate()
                yield Progress(step=self.step, phase=phase.kind, loss=loss.item(), validation=validation)
            if is_last_step:
                break

    def _load_pending_state(self, checkpointed_objects: list[nn.Module | Optimizer]) -> None:
        """Restore the networks and optimizers from the checkpoint, unless that is done or the run is new."""
        if not self._pending_state_dicts:
            return
        for checkpointed_object, state_dict in zip(checkpointed_objects, self._pending_state_dicts, strict=True):
            checkpointed_object.load_state_dict(state_dict)
        self._pending_state_dicts = []

    def _save_checkpoint(self, checkpointed_objects: list[nn.Module | Optimizer]) -> None:
        """Write the schedule position and the state of the networks and optimizers."""
        checkpoint = Checkpoint(
            identity=self._identity,
            step=self.step,
            steps_taken=self.executed_step_count,
            parts=[checkpointed_object.state_dict() for checkpointed_object in checkpointed_objects],
        )
        save_checkpoint(self._checkpoint_path, checkpoint)

    def _run_step(
        self, loss_module: nn.Module, optimizers: list[Optimizer], batch: list[Tensor], rng: np.random.Generator
    ) -> Tensor:
        """Compute the batch's loss, backpropagate it, and update the weights. Return the loss."""
        device = self._setup.device
        torch_seed = draw_torch_seed(rng)
        # Layers such as dropout take no generator, and use the global one.
        torch.manual_seed(torch_seed + 1)
        loss: Tensor = loss_module(batch, rng, torch.Generator(device).manual_seed(torch_seed))
        self.task.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(self.task.model.parameters(), _MAX_GRADIENT_NORM, error_if_nonfinite=True)
        # Autocast applies to Muon's matrix products.
        with torch.autocast(device.type, torch.bfloat16, enabled=self.uses_bfloat16):
            for optimizer in optimizers:
                optimizer.step()
        return loss

    def _choose_next_step(self, end_step: int) -> int:
        """Return the next schedule position. A time limit may skip steps, but never a phase's first or last."""
        next_step = self.step + 1
        if self._time_limit is None or next_step == end_step:
            return next_step
        target_step = self._time_limit.compute_target_step(
            next_step, self.total_step_count, self._finishing_time_s or 0
        )
        return broadcast_value(min(target_step, end_step - 1))

    @torch.no_grad()
    def _validate(self) -> ValidationResult:
        """Validate the model, and estimate from the duration how long the final validation and export will take."""
        start_time_s = self._setup.clock()
        result = self.task.validate()
        duration_s = self._setup.clock() - start_time_s
        self._finishing_time_s = duration_s * (1 + self.task.export_time_ratio)
        return result
