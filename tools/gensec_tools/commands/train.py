"""The `gensec data` and `gensec train` commands."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from gensec.terminal import print_error, print_info, progress_bar, track_progress
from gensec_models.base.errors import InputError
from gensec_models.base.limits import DATASET_POINT_COUNT, MAX_COUNT_OPTION, OBJECT_POINT_COUNT
from gensec_models.base.locks import lock_directory
from gensec_tools.commands import options

if TYPE_CHECKING:
    from gensec_models.base.arrays import FloatArray
    from gensec_models.training.trainer import Progress

_MAX_DATASET_POINT_COUNT = 2**14
"""Upper limit of the number of points that a dataset stores for each object."""


def _load_keypoint_detector(store_path: Path, view_count: int, device: str) -> Callable[["FloatArray"], "FloatArray"]:
    """Return a function from an object's points, shape (N, 3), to the coordinates of its keypoints, shape (K, 3)."""
    from gensec_models.keypoints.detector import Detector

    detector = Detector(store_path, view_count, device=device)

    def detect_keypoints(points: "FloatArray") -> "FloatArray":
        _, point_indices = detector.detect(points)
        return points[point_indices]

    return detect_keypoints


def prepare_training_data(
    directory: Annotated[
        Path | None,
        options.make_directory_argument(
            "The objects: KeypointNet, ShapeNet, ModelNet, or any directory of meshes or point clouds."
        ),
    ] = None,
    output_directory: Annotated[Path, Option("--out", metavar="DIR", help="The directory for the dataset.")] = Path(
        "runs/data"
    ),
    keypoints: options.Keypoints = None,
    views: options.Views = options.DEFAULT_VIEW_COUNT,
    columns: options.Columns = None,
    device: options.Device = "auto",
    point_count: Annotated[
        int,
        Option(
            "--points",
            min=OBJECT_POINT_COUNT,
            max=_MAX_DATASET_POINT_COUNT,
            help="The number of points to store for each object. Use 8192 to train a surface model.",
        ),
    ] = DATASET_POINT_COUNT,
    channel_example_count: Annotated[
        int | None,
        Option(
            "--channels",
            min=2,
            max=MAX_COUNT_OPTION,
            metavar="N",
            help="Prepare this many examples for a channel estimator: simulated, or from the recordings in DIRECTORY.",
        ),
    ] = None,
    measured_channel: options.MeasuredChannelFile = None,
    seed: options.Seed = 0,
) -> None:
    """Prepare a dataset for training a codec or a channel estimator."""
    from gensec_tools.commands.run_results import exit_on_input_errors

    if measured_channel and (directory or not channel_example_count or measured_channel.suffix != ".npz"):
        raise InputError("data: --channel takes an .npz file, requires --channels, and allows no input directory")
    lock_directory(output_directory)
    read_errors: list[str] = []
    if channel_example_count:
        from gensec_tools.channel_examples import prepare_channel_dataset

        with progress_bar("Preparing", channel_example_count) as advance_to:
            split_sizes = prepare_channel_dataset(
                directory, channel_example_count, output_directory, seed, advance_to, measured_channel
            )
    elif directory:
        from gensec_models.clouds.preparation import find_dataset_entries, prepare_dataset

        detect_keypoints = _load_keypoint_detector(keypoints, views, device) if keypoints else None
        entries = track_progress("Preparing", find_dataset_entries(directory))
        split_sizes, read_errors = prepare_dataset(
            entries, output_directory, detect_keypoints, print_error, columns, point_count
        )
    else:
        raise InputError("data: give a directory of objects, or give --channels to simulate channel examples")
    split_summary = ", ".join(f"{size} {split}" for split, size in split_sizes.items())
    print_info(f"{output_directory}: {split_summary}")
    exit_on_input_errors(read_errors)


class _TrainingProgressPrinter:
    """Advances the progress bar, and prints each validation result with the mean loss since the previous one."""

    def __init__(self, advance_to: Callable[[int], None]) -> None:
        self._advance_to = advance_to
        self._losses: list[float] = []

    def report_step(self, progress: "Progress") -> None:
        """Handle the trainer's report of one step."""
        self._advance_to(progress.step)
        if progress.loss is not None:
            self._losses.append(progress.loss)
        if not progress.validation:
            return
        summaries = []
        if self._losses:
            summaries.append(f"mean loss {sum(self._losses) / len(self._losses):.3f}")
        if progress.validation.summary:
            summaries.append(progress.validation.summary)
        if summaries:
            print_info(f"Step {progress.step} ({progress.phase}): {'; '.join(summaries)}")
        self._losses.clear()


def train_model(
    data_directory: Annotated[
        Path,
        Option("--data", metavar="DIR", help="A dataset from `gensec data`, or photos to train an image codec on."),
    ],
    recipe_name: Annotated[
        str, Argument(metavar="[RECIPE]", help="The name of a bundled recipe, or a YAML file.")
    ] = "default",
    output_directory: Annotated[
        Path | None,
        options.make_output_option(
            "The directory for the results. If it holds an unfinished run, resume it.", "runs/RECIPE"
        ),
    ] = None,
    start_from: Annotated[
        str | None, Option(metavar="NAME|PATH", help="Fine-tune these bundled weights or this weights file.")
    ] = None,
    measured_channel: options.MeasuredChannelFile = None,
    minutes: Annotated[
        float | None, Option(metavar="N", help="Shorten the schedule so that training ends within this many minutes.")
    ] = None,
    precision: Annotated[
        Literal["auto", "fp32", "bf16"],
        Option(help="The floating-point format. auto selects bf16 on a GPU that supports it."),
    ] = "auto",
    device: options.Device = "auto",
    seed: options.Seed = 0,
) -> None:
    """Train a codec or a channel estimator, in one process or under torchrun."""
    from gensec_models.training.distributed import get_rank_and_process_count, open_training_device
    from gensec_models.training.families import load_recipe
    from gensec_models.training.trainer import Trainer, TrainingSetup

    if minutes is not None and not minutes > 0:  # The negated comparison also rejects NaN.
        raise InputError(f"--minutes {minutes:g}: must be above 0")
    recipe = load_recipe(recipe_name, start_from)
    run_directory = output_directory or Path("runs", Path(recipe_name).stem)
    with open_training_device(device) as (torch_device, device_description):
        rank, _ = get_rank_and_process_count()
        if rank == 0:
            lock_directory(run_directory)
        training_setup = TrainingSetup(
            data_directory=data_directory,
            output_directory=run_directory,
            device=torch_device,
            seed=seed,
            precision=precision,
            minutes=minutes,
            channel=measured_channel,
        )
        trainer = Trainer(recipe, training_setup)
        precision_note = ", with bfloat16" if trainer.uses_bfloat16 else ""
        print_info(f"Device: {device_description}{precision_note}")
        with progress_bar("Training", trainer.total_step_count) as advance_to:
            weights_path = trainer.train(_TrainingProgressPrinter(advance_to).report_step)
    if not trainer.is_primary_process:
        return
    if trainer.executed_step_count < trainer.total_step_count:
        print_info(
            f"The time limit allowed {trainer.executed_step_count} of the recipe's {trainer.total_step_count} steps."
        )
    print_info(f"Weights: {weights_path}")
