"""Runs every model and a few steps of every recipe on a GPU and on the CPU: `gensec bench device`.

It needs only the bundled samples.
"""

import time
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import torch

from gensec.runs.codec_evaluator import CodecEvaluator
from gensec.terminal import print_error, print_info, print_table
from gensec_models.base.errors import InputError
from gensec_models.base.medium import SAMPLES_DIRECTORY
from gensec_models.clouds.files import read_points, write_ply
from gensec_models.clouds.scan_modality import Scans
from gensec_models.codecs.registry import POINT_MODELS
from gensec_models.images.metrics import compute_psnr_and_ssim
from gensec_models.nn.device import choose_device
from gensec_models.scenes.bounds import estimate_region
from gensec_models.scenes.demo import write_demo_scene
from gensec_models.scenes.fitting import fit_field
from gensec_models.scenes.reading import read_scene
from gensec_models.scenes.rendering import render_field
from gensec_models.training.families import TASKS, load_recipe
from gensec_models.training.trainer import Trainer, TrainingSetup
from gensec_tools.channel_examples import prepare_channel_dataset
from gensec_tools.codec_names import open_codec

_CODEC_SPECS = {
    **{name: name for name in (*POINT_MODELS, "dense", "ascm")},
    "surface": "default,points=16384,refine=2",
    "ascm-photos": "ascm,model=ascm-photos",
    "ascm-weak": "ascm,model=ascm-weak",
}
_FAST_START_OVERRIDES = {"basis_objects": 1500, "pieces": 4}
"""Recipe fields that are reduced so that the data preparation before the first step is short."""
_SNR_DB = 10
_SCENE_IMAGE_SIZE = 64
_FIELD_STEP_COUNT = 100
_CHANNEL_EXAMPLE_COUNT = 64
_METRIC_TOLERANCE = 0.03
"""The relative difference between the devices' metrics that still counts as agreement."""


class TimedResult(NamedTuple):
    """One metric or loss of a workload, and the time of one frame or training step."""

    name: str
    value: float
    time_s: float


Workload = Callable[[torch.device], Iterable[TimedResult]]


def _run_codec(spec: str, device: torch.device) -> Iterator[TimedResult]:
    """Send a codec's bundled samples twice, and yield the second pass's first metric and time for each frame."""
    codec = open_codec(spec, device=device.type)
    evaluator = CodecEvaluator(codec, codec.read_sources([]))
    evaluator.evaluate_awgn(None, _SNR_DB)
    start_time = time.perf_counter()
    entries = evaluator.evaluate_awgn(None, _SNR_DB)
    frame_time_s = (time.perf_counter() - start_time) / len(entries)
    metric_name = next(iter(evaluator.get_frame_metrics(entries[0])))
    yield TimedResult(metric_name, evaluator.compute_mean_metric(metric_name, entries), frame_time_s)


def _run_scene_fit(work_directory: Path, device: torch.device) -> Iterator[TimedResult]:
    """Fit a radiance field to the demo scene, and yield the PSNR of a held-out view and the time for each step."""
    scene_directory = work_directory / "scene"
    if not scene_directory.exists():
        write_demo_scene(scene_directory)
    held_out_view, *views = read_scene(scene_directory, _SCENE_IMAGE_SIZE).views
    start_time = time.perf_counter()
    field = fit_field(views, estimate_region(views), _FIELD_STEP_COUNT, device)
    psnr_db = compute_psnr_and_ssim(held_out_view.pixels, render_field(field, held_out_view.camera))["psnr_db"]
    yield TimedResult("psnr_db", psnr_db, (time.perf_counter() - start_time) / _FIELD_STEP_COUNT)


@cache
def _prepare_training_data(work_directory: Path, package_name: str) -> Path:
    """Return a small data set, made from the bundled samples, for the recipes of one model package."""
    if package_name == "imagecodec":
        return SAMPLES_DIRECTORY
    data_directory = work_directory / package_name
    data_directory.mkdir()
    if package_name == "pointcodec":
        clouds = np.array([read_points(path) for path in sorted(SAMPLES_DIRECTORY.glob("*.ply"))], np.float16)
        np.save(data_directory / "train.npy", clouds)
        np.save(data_directory / "val.npy", clouds[:1])
    elif package_name == "dense":
        write_ply(data_directory / "train/scans/horse.ply", Scans().read_sources([])[0].item)
    elif package_name == "estimation":
        prepare_channel_dataset(None, _CHANNEL_EXAMPLE_COUNT, data_directory, 0, lambda _: None, None)
    return data_directory


def _run_training(
    recipe_path: Path, work_directory: Path, step_count: int, device: torch.device
) -> Iterator[TimedResult]:
    """Run `step_count` steps of each phase of a recipe, and yield each phase's mean loss and time for each step."""
    recipe = load_recipe(str(recipe_path))
    overrides = {name: value for name, value in _FAST_START_OVERRIDES.items() if name in type(recipe).model_fields}
    data_directory = _prepare_training_data(work_directory, package_name=recipe_path.parents[1].name)
    setup = TrainingSetup(data_directory, work_directory / "unused", device)
    for phase, losses, step_time_s in Trainer(recipe.model_copy(update=overrides), setup).dry_run(step_count):
        yield TimedResult(f"{phase} loss", float(np.mean(losses)), step_time_s)


def list_workloads(work_directory: Path, step_count: int) -> dict[str, Workload]:
    """Return every codec, the scene fit and every recipe, by the name that selects it on the command line."""
    workloads: dict[str, Workload] = {name: partial(_run_codec, spec) for name, spec in _CODEC_SPECS.items()}
    workloads["scene"] = partial(_run_scene_fit, work_directory)
    for recipe_path in sorted(path for task in TASKS for path in task.recipe_directory.glob("*.yaml")):
        workloads[f"train-{recipe_path.stem}"] = partial(_run_training, recipe_path, work_directory, step_count)
    return workloads


def _results_agree(device_result: TimedResult, cpu_result: TimedResult) -> bool:
    """Compare two results. Training draws other random numbers on each device, so losses need only be finite."""
    if device_result.name.endswith("loss"):
        return bool(np.isfinite([device_result.value, cpu_result.value]).all())
    return abs(device_result.value - cpu_result.value) <= _METRIC_TOLERANCE * abs(cpu_result.value)


def _run_on_both_devices(workload: Workload, device: torch.device) -> list[tuple[TimedResult, TimedResult]]:
    """Return pairs of the device's and the CPU's results, and restore the thread count, which codecs set to 1."""
    thread_count = torch.get_num_threads()
    try:
        device_results = list(workload(device))
        return list(zip(device_results, workload(torch.device("cpu")), strict=True))
    finally:
        torch.set_num_threads(thread_count)


def compare_devices(device_name: str, selected_names: Collection[str], step_count: int) -> list[str]:
    """Print each workload's results and times on a device and on the CPU. One that fails does not stop the others.

    Args:
        device_name: `auto`, `cpu` or `cuda`.
        selected_names: The workloads to run. If it is empty, all are run.
        step_count: The training steps in each phase of a recipe.

    Returns:
        The names of the workloads that raised an exception, or whose results disagreed.
    """
    device, device_description = choose_device(device_name)
    print_info(f"Device: {device_description}. The CPU trains on {torch.get_num_threads()} threads, and codes on one")
    rows = []
    failed_names = []
    with TemporaryDirectory() as work_directory:
        workloads = list_workloads(Path(work_directory), step_count)
        unknown_names = sorted(set(selected_names) - set(workloads))
        if unknown_names:
            raise InputError(f"bench device: unknown {', '.join(unknown_names)}; choose among {', '.join(workloads)}")
        for name, workload in workloads.items():
            if selected_names and name not in selected_names:
                continue
            try:
                result_pairs = _run_on_both_devices(workload, device)
            except Exception as error:
                print_error(f"{name}: {type(error).__name__}: {error}")
                failed_names.append(name)
                continue
            for pair in result_pairs:
                values = [f"{result.value:.4g}" for result in pair]
                times_ms = [f"{1e3 * result.time_s:.1f}" for result in pair]
                rows.append([name, pair[0].name, *values, *times_ms, "yes" if _results_agree(*pair) else "NO"])
            if not all(_results_agree(*pair) for pair in result_pairs):
                failed_names.append(name)
    print_table(["", "metric", "device", "CPU", "device ms", "CPU ms", "agree"], rows)
    return failed_names
