"""The sender's steps `field` and `object`: a radiance field of the whole scene, then one of the object alone."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from gensec.terminal import progress_bar, track_progress
from gensec_models.base.errors import InputError
from gensec_models.images.files import write_png
from gensec_models.images.metrics import compute_mean_image_metrics
from gensec_models.images.view import View, hash_views
from gensec_models.scenes import lifting
from gensec_models.scenes.bounds import estimate_region, has_transparent_background
from gensec_models.scenes.export import write_surface_ply
from gensec_models.scenes.field import RadianceField
from gensec_models.scenes.fitting import fit_field
from gensec_models.scenes.prompting import Segmenter
from gensec_models.scenes.reading import Scene
from gensec_models.scenes.rendering import render_field
from gensec_tools.scene.config import FittingConfig, PromptConfig
from gensec_tools.scene.prompt_mask import MASK_NAME
from gensec_tools.scene.step_cache import StepResult, StepValues, run_step

FIELD_NAME = "field.safetensors"
CLOUD_NAME = "object.ply"

_MAX_EVALUATION_VIEW_COUNT = 16
"""The limit on the held-out photos on which metrics are computed."""
_RESEGMENTED_VIEWS_PER_PROMPTED_VIEW = 2
"""Limits how many further photos are segmented to fill gaps in the lifted mask."""
_MIN_MASK_ALPHA = 0.5
"""A pixel with a higher alpha belongs to the object in the saved masks."""


def _select_evaluation_views(scene: Scene) -> list[View]:
    """Return up to `_MAX_EVALUATION_VIEW_COUNT` evenly spaced held-out photos."""
    stride = ceil(len(scene.held_out) / _MAX_EVALUATION_VIEW_COUNT)
    return scene.held_out[::stride]


def fit_and_save_field(
    views: Sequence[View],
    fitting: FittingConfig,
    device: torch.device,
    step_directory: Path,
    depth: float | None = None,
) -> RadianceField:
    """Fit a radiance field to posed images, and save it in `step_directory`.

    Args:
        views: The images with their cameras.
        fitting: The number of steps and the seed.
        device: The device on which to fit.
        step_directory: Where to write `FIELD_NAME`.
        depth: The scene's `depth`, if it is known, for `estimate_region`.

    Returns:
        The field as it is read back from its file, so that this run uses the same values as one that reuses the file.
    """
    with progress_bar("Fitting", fitting.steps) as set_progress:
        field = fit_field(views, estimate_region(views, depth), fitting.steps, device, fitting.seed, set_progress)
    field.save(step_directory / FIELD_NAME)
    return RadianceField.load(step_directory / FIELD_NAME, device)


def fit_scene(output_directory: Path, scene: Scene, fitting: FittingConfig, device: torch.device) -> StepResult:
    """Run the step `field`, which fits a radiance field to the photos and evaluates it on the held-out ones."""

    def fit_and_evaluate(step_directory: Path) -> StepValues:
        field = fit_and_save_field(scene.views, fitting, device, step_directory, scene.depth)
        evaluation_views = _select_evaluation_views(scene)
        renders = [render_field(field, view.camera) for view in evaluation_views]
        if field.region.background_color:
            background_rgba = [*field.region.background_color, 1]
            renders = [pixels + (1 - pixels[..., 3:]) * background_rgba for pixels in renders]
        for index, pixels in enumerate(renders):
            write_png(step_directory / f"held-out-{index:02d}.png", pixels)
        metrics = compute_mean_image_metrics([view.pixels for view in evaluation_views], renders)
        return {**metrics, "fitted_views": len(scene.views)}

    inputs = {"photos": hash_views(scene.views + scene.held_out), **fitting.model_dump()}
    return run_step(output_directory, "field", inputs, fit_and_evaluate)


def _remove_backgrounds(
    scene: Scene, field: RadianceField, prompt_step: StepResult, prompt: PromptConfig, mask_directory: Path
) -> tuple[Scene, int]:
    """Lift the prompt's mask into the scene's field, and use it to make the background of every photo transparent.

    Returns:
        The scene with masked photos, and the number of views whose segmentation was accepted during lifting.
    """
    all_views = scene.views + scene.held_out
    segmenter = Segmenter(prompt.segmenter, field.device)
    prompt_view = next(view for view in all_views if view.name == prompt_step.outputs["view"])
    prompt_mask = np.asarray(Image.open(prompt_step.directory / MASK_NAME))
    lifting_views = lifting.sample_farthest_views(scene.views, prompt.prompted_views, prompt_view)
    with progress_bar("Lifting the mask to 3D", len(lifting_views)) as set_progress:
        lifted_mask, accepted_masks = lifting.lift_mask(
            field, lifting_views, prompt_mask, segmenter.predict_masks, set_progress
        )

    remaining_views = [view for view in scene.views if view.name not in accepted_masks]
    masks_by_view_name = accepted_masks | lifting.resegment_views(
        lifted_mask,
        track_progress("Checking the mask for gaps", remaining_views),
        segmenter.predict_masks,
        _RESEGMENTED_VIEWS_PER_PROMPTED_VIEW * prompt.prompted_views,
    )

    object_field = lifted_mask.extract_object_field()
    mask_directory.mkdir()
    masked_views = []
    for view in track_progress("Masking", all_views):
        masked_view = lifting.remove_background(view, lifted_mask, object_field, masks_by_view_name.get(view.name))
        Image.fromarray(masked_view.pixels[..., 3] > _MIN_MASK_ALPHA).save(mask_directory / f"{view.name}.png")
        masked_views.append(masked_view)
    if not has_transparent_background(masked_views):
        raise InputError(
            f"the prompt selects the whole scene, as {prompt_step.directory} shows; give a --point on one object"
        )
    fitted_count = len(scene.views)
    masked_scene = replace(scene, views=masked_views[:fitted_count], held_out=masked_views[fitted_count:])
    return masked_scene, len(accepted_masks)


def extract_object(
    output_directory: Path,
    scene: Scene,
    field_step: StepResult,
    prompt_step: StepResult | None,
    prompt: PromptConfig,
    fitting: FittingConfig,
    device: torch.device,
) -> StepResult:
    """Run the step `object`, which writes the object's field and point cloud, and reference images for the metrics.

    A new field is fitted to the masked photos, so that its whole grid resolves the object. If `prompt_step` is None,
    the photos show the object alone, and the field of `field_step` is used unchanged.
    """

    def fit_object(step_directory: Path) -> StepValues:
        field = RadianceField.load(field_step.directory / FIELD_NAME, device)
        masked_scene = scene
        outputs: StepValues = {}
        if prompt_step:
            mask_directory = step_directory / "masks"
            masked_scene, accepted_view_count = _remove_backgrounds(scene, field, prompt_step, prompt, mask_directory)
            outputs["accepted_views"] = accepted_view_count
            field = lifting.remove_floaters(fit_and_save_field(masked_scene.views, fitting, device, step_directory))
        field.save(step_directory / FIELD_NAME)
        for index, view in enumerate(_select_evaluation_views(masked_scene)):
            write_png(step_directory / f"photos/{index:02d}.png", np.nan_to_num(view.pixels), view.camera)
            write_png(step_directory / f"renders/{index:02d}.png", render_field(field, view.camera), view.camera)
        write_surface_ply(step_directory / CLOUD_NAME, field, scene.views)
        return outputs

    inputs: StepValues = {"field": field_step.directory.name}
    if prompt_step:
        inputs |= {"prompt": prompt_step.directory.name, "prompted_views": prompt.prompted_views}
    return run_step(output_directory, "object", inputs, fit_object)
