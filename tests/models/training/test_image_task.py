from pathlib import Path

import numpy as np
import pytest
import torch

from gensec.runs.codec_evaluator import CodecEvaluator
from gensec_models.base.medium import SAMPLES_DIRECTORY
from gensec_models.imagecodec.codec import ImageCodec
from gensec_models.training import image_task
from gensec_models.training.image_crops import draw_crops
from gensec_models.training.image_loss import compute_image_loss
from gensec_models.training.trainer import Trainer, TrainingSetup
from training_support import interrupt_at_step, make_image_recipe, requires_gpu, run_training


@pytest.fixture(autouse=True)
def fit_the_basis_to_fewer_crops(monkeypatch):
    monkeypatch.setattr(image_task, "_BASIS_CROP_COUNT", 50)


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=requires_gpu)])
@pytest.mark.parametrize("design", ["ascm", "vit", "cae", "vae"])
def test_training_gives_a_working_codec_with_a_lower_loss(design, device, monkeypatch):
    recipe = make_image_recipe(design, 60, checkpoint_interval=60, learning_rate=0.006, matrix_learning_rate=0.02)
    precision = "bf16" if device == "cuda" else "fp32"
    trainer = Trainer(recipe, TrainingSetup(SAMPLES_DIRECTORY, Path("run"), torch.device(device), precision=precision))
    # The loss varies between batches by far more than 60 steps can gain, so one batch is both trained and scored.
    (photos,) = trainer.task.draw(4, np.random.default_rng(1))
    crops = draw_crops(photos, recipe.crop, recipe, torch.Generator().manual_seed(1)).to(device)
    monkeypatch.setattr(image_task, "draw_crops", lambda *_: crops)

    def measure_loss():
        generator = torch.Generator(device).manual_seed(0)
        return compute_image_loss(trainer.task.model, crops.repeat(8, 1, 1, 1), recipe, 1, generator).item()

    initial_loss = measure_loss()
    codec = ImageCodec(str(trainer.train()), device)
    assert measure_loss() < initial_loss - 0.1
    (entry,) = CodecEvaluator(codec, codec.read_sources([SAMPLES_DIRECTORY / "teddy-view-0.png"])).evaluate_awgn(
        None, 10
    )
    assert entry.received["pixels"].shape == (128, 128, 4)


def test_a_resumed_run_equals_an_uninterrupted_one():
    recipe = make_image_recipe("ascm", step_count=5)
    with pytest.raises(KeyboardInterrupt):
        run_training(recipe, SAMPLES_DIRECTORY, "resumed", interrupt_at_step(3))
    resumed_weights = run_training(recipe, SAMPLES_DIRECTORY, "resumed").read_bytes()
    assert resumed_weights == run_training(recipe, SAMPLES_DIRECTORY, "uninterrupted").read_bytes()
