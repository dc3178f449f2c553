"""The receiver's step `rebuilt`, which fits a radiance field to the received views and uses nothing else."""

from pathlib import Path

import torch

from gensec_models.base.errors import InputError
from gensec_models.images.files import convert_pillow_to_pixels, parse_png_camera, read_pillow_image
from gensec_models.images.view import View, hash_views
from gensec_models.scenes.export import write_surface_ply, write_turntable
from gensec_models.scenes.reading import MIN_PHOTO_COUNT
from gensec_tools.scene.config import FittingConfig
from gensec_tools.scene.extraction import CLOUD_NAME, fit_and_save_field
from gensec_tools.scene.step_cache import StepResult, StepValues, run_step

TURNTABLE_NAME = "turntable.gif"


def read_posed_images(directory: Path) -> list[View]:
    """Read the PNG files of `directory` that store a camera, in order of their names. Hidden files are ignored."""
    views = []
    for path in sorted(directory.glob("[!.]*.png")):
        image = read_pillow_image(path)
        camera = parse_png_camera(image, path)
        if camera:
            views.append(View(path.name, convert_pillow_to_pixels(image), camera))
    return views


def reconstruct_object(
    output_directory: Path, received_directory: Path, fitting: FittingConfig, device: torch.device
) -> StepResult:
    """Run the step `rebuilt`, which writes the receiver's field, point cloud and turntable animation of the object.

    Raises:
        InputError: `received_directory`, the directory of a receiver's run, has too few views with cameras.
    """
    views = read_posed_images(received_directory)
    if len(views) < MIN_PHOTO_COUNT:
        raise InputError(
            f"{received_directory}: contains {len(views)} views with cameras, but a field needs {MIN_PHOTO_COUNT}; "
            "the run's report lists the views that were lost. Send more views, or raise the SNR"
        )

    def fit_received_views(step_directory: Path) -> StepValues:
        field = fit_and_save_field(views, fitting, device, step_directory)
        write_turntable(step_directory / TURNTABLE_NAME, field, [view.camera for view in views])
        write_surface_ply(step_directory / CLOUD_NAME, field, views)
        return {"views": len(views)}

    inputs = {"views": hash_views(views), **fitting.model_dump()}
    return run_step(output_directory, "rebuilt", inputs, fit_received_views)
