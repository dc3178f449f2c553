"""Small recipes and runners that the training tests share."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from gensec.link.burst_trials import make_random_frame
from gensec.phy.modes import MODES
from gensec.phy.transmitter import modulate_burst
from gensec.radio.recording_writer import RecordingWriter
from gensec_models.estimation.recipe import EstimatorRecipe
from gensec_models.imagecodec.recipe import ImageRecipe
from gensec_models.pointcodec.recipe import PointRecipe
from gensec_models.training.families import load_recipe
from gensec_models.training.trainer import Trainer, TrainingSetup
from gensec_tools import cli
from support import apply_channel

CPU = torch.device("cpu")

requires_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def run_training(recipe, data_directory, output_directory, on_progress=lambda _: None, device=CPU, **setup_options):
    """Train `recipe`, or resume it, and return the path of the weights."""
    setup = TrainingSetup(Path(data_directory), Path(output_directory), device, **setup_options)
    return Trainer(recipe, setup).train(on_progress)


def run_cli_in_process(line):
    """Run a `gensec` command line in this process, and return its exit status."""
    return cli.run_command(line.split())


def interrupt_at_step(step):
    """Return a progress callback that imitates Ctrl-C once the run has reached `step`."""

    def on_progress(progress):
        if progress.step >= step:
            raise KeyboardInterrupt

    return on_progress


def write_recipe(recipe, path="recipe.yaml"):
    """Write a recipe as YAML, and return the path."""
    Path(path).write_text(yaml.safe_dump(json.loads(recipe.model_dump_json())))
    return path


def make_point_recipe(name, architecture_overrides=(), recipe_overrides=(), **stage_overrides):
    """Return a bundled point-model recipe with other settings. `stage_overrides` must include `steps`."""
    values = load_recipe(name).model_dump(mode="json") | dict(recipe_overrides)
    values["architecture"] |= dict(architecture_overrides)
    values["stages"] = [{**stage, "epochs": None, **stage_overrides} for stage in values["stages"]]
    return PointRecipe.model_validate(values)


def make_image_recipe(design, step_count, checkpoint_interval=2, **schedule_overrides):
    """Return the bundled recipe of an image codec design, with a tiny model and small crops."""
    values = load_recipe(design).model_dump()
    values |= {"steps": step_count, "crop": 32, "checkpoint_every": checkpoint_interval}
    values["architecture"] |= {"width": 32, "encoder_layers": 1, "decoder_layers": 1}
    values["schedule"] |= {"batch": 4, **schedule_overrides}
    return ImageRecipe.model_validate(values)


def make_gan_recipe(generator_steps=40, diffusion_steps=2, **overrides):
    """Return the recipe of a tiny channel estimator that is trained as a conditional GAN."""
    values = {
        "name": "tiny-gan",
        "loss": "cgan",
        "generator_steps": generator_steps,
        "diffusion_steps": diffusion_steps,
        "estimator": {"width": 4, "smoothers": False, "refinement_steps": 2},
        "learning_rate": 0.04,
        "batch": 4,
    }
    return EstimatorRecipe.model_validate(values | overrides)


def record_two_path_channel(directory, snr_db, rng):
    """Write a recording of 12 bursts that have crossed a static channel with two paths."""
    bursts = [modulate_burst([make_random_frame(sequence, 256, rng)], MODES[1]).samples for sequence in range(12)]
    impulse_response = [0.8, 0, 0.6j]
    recording = RecordingWriter(f"{directory}/air")
    recording.write(apply_channel(np.convolve(np.concatenate(bursts), impulse_response), snr_db))
    recording.close()


def get_nmse_db(progress):
    """Return the validation NMSE of an estimator's progress report."""
    return progress.validation.scalars["validation_nmse_db"]
