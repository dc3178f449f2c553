"""Running the steps of `gensec scene` in order."""

from pathlib import Path

import torch

from gensec.terminal import print_info, print_table
from gensec_models.base.errors import InputError
from gensec_models.codecs.interface import get_modality
from gensec_models.images.modality import Pictures
from gensec_models.nn.device import choose_device
from gensec_models.scenes import demo
from gensec_models.scenes.reading import Scene, read_scene
from gensec_tools.codec_names import open_codec
from gensec_tools.scene import transmission
from gensec_tools.scene.config import SceneConfig
from gensec_tools.scene.evaluation import evaluate_reconstruction
from gensec_tools.scene.extraction import extract_object, fit_scene
from gensec_tools.scene.prompt_mask import segment_prompt
from gensec_tools.scene.reconstruction import reconstruct_object
from gensec_tools.scene.report import tabulate_steps, write_report
from gensec_tools.scene.step_cache import StepResult, StepValues, run_step


def _choose_and_print_device(device_name: str) -> torch.device:
    """Resolve `--device`, and tell the user which device it is."""
    device, description = choose_device(device_name)
    print_info(f"Device: {description}")
    return device


def _write_demo_photos(step_directory: Path) -> StepValues:
    """Render the photos of the synthetic demo scene."""
    return {"photos": demo.write_demo_scene(step_directory)}


def _read_and_describe_scene(photo_directory: Path, image_size: int) -> Scene:
    """Read the posed photos, and print their number and any warnings about them."""
    scene = read_scene(photo_directory, image_size)
    summary = f"{photo_directory}: {len(scene.views)} photos for fitting, and {len(scene.held_out)} held out"
    if scene.missing_photo_count:
        summary += f"; {scene.missing_photo_count} listed photos are missing"
    print_info(summary)
    for note in scene.notes:
        print_info(f"{photo_directory}: {note}")
    return scene


def _check_image_codec(codec_spec: str, device_name: str) -> None:
    """Reject a codec that does not send images, before any slow step has run."""
    codec = open_codec(codec_spec, device=device_name)
    if not isinstance(get_modality(codec), Pictures):
        raise InputError(f"--codec {codec_spec} cannot send images with their cameras; use an image codec such as ascm")


def _run_steps(
    output_directory: Path, scene: Scene, config: SceneConfig, device: torch.device, device_name: str
) -> dict[str, StepResult]:
    """Run the steps up to `config.last_step`, and return them by their keys in report.json."""
    if config.last_step == "field":
        return {"field": fit_scene(output_directory, scene, config.fitting, device)}

    steps = {}
    prompt_step = segment_prompt(output_directory, scene, config.prompt, device)
    if prompt_step:
        steps["prompt"] = prompt_step
    steps["field"] = fit_scene(output_directory, scene, config.fitting, device)
    object_step = extract_object(
        output_directory, scene, steps["field"], prompt_step, config.prompt, config.fitting, device
    )
    steps["object"] = object_step
    steps["views"] = transmission.render_views(output_directory, scene, object_step, config.view_count, device)
    if config.last_step == "object":
        return steps

    link = config.link
    steps["link"] = transmission.send_views(output_directory, steps["views"], link, config.codec, device_name)
    steps["cloud_link"] = transmission.send_small_object(output_directory, object_step, link, device_name)
    steps["scan_link"] = transmission.send_scan(output_directory, object_step, link, config.dense_rate, device_name)
    if config.last_step == "link":
        return steps

    received_directory = steps["link"].directory / transmission.RUN_DIRECTORY_NAME
    steps["rebuilt"] = reconstruct_object(output_directory, received_directory, config.fitting, device)
    steps["scores"] = evaluate_reconstruction(
        output_directory, object_step, steps["rebuilt"], config.metric_models, device
    )
    return steps


def _report_results(output_directory: Path, source_directory: Path, steps: dict[str, StepResult]) -> None:
    """Write the report, and print its tables and its path."""
    report_path = write_report(output_directory, source_directory, steps)
    for table in tabulate_steps(steps):
        print_table(table.column_titles, table.rows)
    print_info(f"Report: {report_path}")


def run_receiver(received_directory: Path, output_directory: Path, config: SceneConfig, device_name: str) -> None:
    """Reconstruct the object from the views in `received_directory`, a run of `gensec rx`, and write a report."""
    device = _choose_and_print_device(device_name)
    reconstruction_step = reconstruct_object(output_directory, received_directory, config.fitting, device)
    _report_results(output_directory, received_directory, {"rebuilt": reconstruction_step})


def run_scene(photo_directory: Path | None, output_directory: Path, config: SceneConfig, device_name: str) -> None:
    """Extract, transmit, reconstruct and evaluate an object, up to `config.last_step`, and write a report.

    Args:
        photo_directory: Posed photos of the scene. With None, a synthetic demo scene is rendered and used.
        output_directory: Gets one subdirectory for each step. Steps that it already holds are reused.
        config: The settings.
        device_name: The value of `--device`.
    """
    if photo_directory is None:
        photo_directory = run_step(output_directory, "demo", {}, _write_demo_photos).directory
        if config.prompt.is_empty:
            demo_prompt = config.prompt.model_copy(update={"points": (demo.DEMO_PROMPT_POINT,)})
            config = config.model_copy(update={"prompt": demo_prompt})
    scene = _read_and_describe_scene(photo_directory, config.image_size)
    device = _choose_and_print_device(device_name)
    _check_image_codec(config.codec, device_name)
    steps = _run_steps(output_directory, scene, config, device, device_name)
    _report_results(output_directory, photo_directory, steps)
