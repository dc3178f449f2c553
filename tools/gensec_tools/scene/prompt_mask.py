"""The step `prompt`, which turns the user's points or text into a mask of the object in one photo.

It runs first, so that a wrong prompt is noticed before the slow steps.
"""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from gensec.runs import fingerprints
from gensec.terminal import print_info
from gensec_models.base.arrays import BoolArray
from gensec_models.base.errors import InputError
from gensec_models.images.files import write_png
from gensec_models.images.view import View, hash_views
from gensec_models.scenes.bounds import has_transparent_background
from gensec_models.scenes.lifting import sample_farthest_views
from gensec_models.scenes.mask_selection import propose_masks_for_clicks, rank_masks
from gensec_models.scenes.prompting import Segmenter, detect_object
from gensec_models.scenes.reading import Scene
from gensec_tools.scene.config import PromptConfig
from gensec_tools.scene.step_cache import StepResult, StepValues, run_step

MASK_NAME = "mask.png"

_SEARCHED_VIEW_COUNT = 8
"""The number of photos in which the detector looks for a text, if the user names no photo."""
_MIN_DETECTION_SCORE = 0.05
"""The detector's score below which a text counts as not found."""
_MIN_MASK_PIXELS = 30
"""A smaller mask counts as empty."""
_PREVIEW_BACKGROUND_WEIGHT = 0.3
"""The factor by which the preview of a mask dims the pixels outside it."""


def _check_prompt(scene: Scene, prompt: PromptConfig) -> None:
    """Require exactly one kind of prompt. None is needed if the photos' transparency marks the object."""
    if prompt.is_empty and not has_transparent_background(scene.views):
        raise InputError(
            'no object is selected; describe it with --text "a red chair", or give --point X,Y in the photo of --view'
        )
    if prompt.points and prompt.text:
        raise InputError("--point and --text both select the object; give only one of them")


def _find_prompt_view(scene: Scene, prompt: PromptConfig) -> View:
    """Return the photo that the prompt names, or else the first. Check that the prompt's points lie inside it."""
    all_views = scene.views + scene.held_out
    matches = [view for view in all_views if prompt.view in (None, view.name, Path(view.name).stem)]
    if not matches:
        raise InputError(f"--view {prompt.view} is not a photo of the scene; give a name such as {scene.views[0].name}")
    view = matches[0]
    width, height = scene.photo_sizes[view.name]
    for x, y in prompt.points:
        if not (0 <= x < width and 0 <= y < height):
            raise InputError(
                f"--point {x:g},{y:g} is outside the photo {view.name}, which is {width} x {height} pixels; "
                "give a pixel on the object"
            )
    return view


def _propose_masks(
    scene: Scene, view: View, prompt: PromptConfig, device: torch.device
) -> tuple[View, list[BoolArray]]:
    """Return the photo in which the object was found, and its candidate masks there, with the most likely first."""
    segmenter = Segmenter(prompt.segmenter, device)
    if not prompt.text:
        scaled_points = np.multiply(prompt.points, view.camera.size) / scene.photo_sizes[view.name]
        return view, propose_masks_for_clicks(partial(segmenter.predict_masks, view), scaled_points)

    searched_views = [view] if prompt.view else sample_farthest_views(scene.views, _SEARCHED_VIEW_COUNT)
    score, best_view, box = detect_object(prompt.text, searched_views, prompt.detector, device)
    if score < _MIN_DETECTION_SCORE:
        raise InputError(
            f'--text "{prompt.text}" was not found: the best detection score is {score:.3f}, and the minimum is '
            f"{_MIN_DETECTION_SCORE}; describe the object in other words, name a --view that shows it well, "
            "or give --point X,Y"
        )
    print_info(f'Found "{prompt.text}" in {best_view.name}, with a detection score of {score:.2f}.')
    return best_view, rank_masks(*segmenter.predict_masks(best_view, box=box))


def _select_mask(masks: list[BoolArray], choice: int, view: View) -> BoolArray:
    """Return the candidate mask number `choice`, counted from 1. It must exist and must not be empty."""
    if choice > len(masks):
        raise InputError(f"--choice {choice} is too large, since the prompt has {len(masks)} candidate masks; lower it")
    mask = masks[choice - 1]
    if mask.sum() < _MIN_MASK_PIXELS:
        raise InputError(
            f"the prompt selects only {mask.sum()} pixels of {view.name}; give a --point or two well inside the object"
        )
    return mask


def _write_mask_preview(path: Path, view: View, mask: BoolArray) -> None:
    """Write the photo with everything outside `mask` dimmed."""
    weights = _PREVIEW_BACKGROUND_WEIGHT + (1 - _PREVIEW_BACKGROUND_WEIGHT) * mask[..., None]
    write_png(path, view.pixels * weights)


def describe_mask_choice(prompt_step: StepResult) -> str:
    """Tell the user how much of the photo the selected mask covers, and how much each other `--choice` would."""
    area_fractions = dict(enumerate(prompt_step.outputs["shares"], start=1))
    selected_fraction = area_fractions.pop(prompt_step.inputs["choice"])
    description = f"The object covers {selected_fraction:.1%} of {prompt_step.outputs['view']}."
    if area_fractions:
        alternatives = [f"--choice {choice} covers {fraction:.1%}" for choice, fraction in area_fractions.items()]
        description += f" If that is the wrong mask: {', '.join(alternatives)}."
    return description


def segment_prompt(
    output_directory: Path, scene: Scene, prompt: PromptConfig, device: torch.device
) -> StepResult | None:
    """Run the step `prompt`, which writes the object's mask in one photo and a preview of each candidate mask.

    Returns:
        The step, or None if there is no prompt and the photos' alpha channel marks the object.

    Raises:
        InputError: The prompt is missing or invalid, or it selects nothing.
    """
    _check_prompt(scene, prompt)
    prompt_view = _find_prompt_view(scene, prompt)
    if prompt.is_empty:
        return None

    def write_masks(step_directory: Path) -> StepValues:
        view, masks = _propose_masks(scene, prompt_view, prompt, device)
        selected_mask = _select_mask(masks, prompt.choice, view)
        Image.fromarray(selected_mask).save(step_directory / MASK_NAME)
        _write_mask_preview(step_directory / "marked.png", view, selected_mask)
        for choice, mask in enumerate(masks, start=1):
            _write_mask_preview(step_directory / f"choice-{choice}.png", view, mask)
        return {"view": view.name, "shares": [float(mask.mean()) for mask in masks]}

    inputs = {
        "photos": hash_views(scene.views + scene.held_out),
        **prompt.model_dump(exclude={"prompted_views"}),
        "model_files": fingerprints.hash_files([prompt.segmenter, prompt.detector]),
    }
    step = run_step(output_directory, "prompt", inputs, write_masks)
    print_info(f"{describe_mask_choice(step)} Previews of the masks are in {step.directory}.")
    return step
