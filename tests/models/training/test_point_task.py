import io
import shutil
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from gensec.phy.numerology import SUBCARRIERS
from gensec_models.measured_channel import save_measured_channel
from gensec_models.pointcodec.model import PointModel
from support import CHAIR_PATH, get_frame_field, run_cli
from training_support import make_point_recipe, requires_gpu, run_cli_in_process, run_training, write_recipe

pytestmark = pytest.mark.slow

SMALL_TOKEN_ARCHITECTURE = {"width": 32, "decoder_layers": 1}


@pytest.fixture(scope="module")
def token_run(cloud_dataset, tmp_path_factory):
    """The output directory and the terminal output of 40 steps of a small token model, with two checkpoints."""
    directory = tmp_path_factory.mktemp("token")
    recipe_overrides = {"basis_objects": 1500, "checkpoint_every": 20}
    recipe = make_point_recipe("default", SMALL_TOKEN_ARCHITECTURE, recipe_overrides, steps=40, batch=4)
    recipe_path = write_recipe(recipe, directory / "recipe.yaml")
    with redirect_stdout(io.StringIO()) as output:
        assert run_cli_in_process(f"train {recipe_path} --data {cloud_dataset} --out {directory}/run") == 0
    return directory / "run", output.getvalue()


def parse_mean_log_chamfer_distance(validation_line):
    """Average the log of each value in a line such as `CD e-3 5.1 at (32, 10 dB), 3.2 at (256, 10 dB)`."""
    return np.log([float(part.split(" at")[0].split()[-1]) for part in validation_line.split("),")]).mean()


def test_a_token_model_learns(token_run):
    _, output = token_run
    validation_lines = [line for line in output.splitlines() if "CD e-3" in line]
    untrained, halfway, final = map(parse_mean_log_chamfer_distance, validation_lines)
    assert final < halfway
    assert final < untrained


def test_training_writes_a_tensorboard_log(token_run):
    run_directory, _ = token_run
    assert list((run_directory / "tensorboard").glob("events*"))


def test_trained_token_weights_run_in_a_loopback(token_run):
    run_directory, _ = token_run
    run_cli("loopback", CHAIR_PATH, "--model", run_directory / "weights.safetensors", "--out", "out")
    assert get_frame_field(Path("out"), "metrics")[0]["cd"] < 0.02


@pytest.fixture(scope="module")
def measured_channel_runs(cloud_dataset, tmp_path_factory):
    """A directory with a recipe, the channels `flat.npz` and `notched.npz`, and a run through each of them."""
    directory = tmp_path_factory.mktemp("measured")
    recipe = make_point_recipe("default", SMALL_TOKEN_ARCHITECTURE, {"basis_objects": 1500}, steps=2, batch=2)
    recipe_path = write_recipe(recipe, directory / "recipe.yaml")
    for name, second_path_gain in {"flat": 0, "notched": 1}.items():
        response = 1 + second_path_gain * np.exp(-2j * np.pi * 2 * SUBCARRIERS / 64)
        channel_path = directory / f"{name}.npz"
        save_measured_channel(channel_path, np.tile(response, (3, 1)), np.arange(3.0), SUBCARRIERS * 31_250.0)
        options = f"--data {cloud_dataset} --channel {channel_path} --out {directory / name}"
        assert run_cli_in_process(f"train {recipe_path} {options}") == 0
    return directory


def test_the_measured_channel_changes_the_weights(measured_channel_runs):
    flat_weights = (measured_channel_runs / "flat/weights.safetensors").read_bytes()
    assert flat_weights != (measured_channel_runs / "notched/weights.safetensors").read_bytes()


def test_another_measured_channel_does_not_resume(measured_channel_runs, cloud_dataset, monkeypatch):
    monkeypatch.chdir(measured_channel_runs)
    assert run_cli_in_process(f"train recipe.yaml --data {cloud_dataset} --channel flat.npz --out notched") == 2


def test_a_run_interrupted_in_every_stage_equals_an_uninterrupted_one(cloud_dataset):
    recipe = make_point_recipe("pooled", recipe_overrides={"checkpoint_every": 2}, steps=4, batch=2)
    expected_weights = run_training(recipe, cloud_dataset, "uninterrupted").read_bytes()
    interrupted_stages = []

    def interrupt_once_per_stage(progress):
        if progress.step % 4 == 3 and progress.phase not in interrupted_stages:
            interrupted_stages.append(progress.phase)
            raise KeyboardInterrupt

    for _ in recipe.stages:
        with pytest.raises(KeyboardInterrupt):
            run_training(recipe, cloud_dataset, "resumed", interrupt_once_per_stage)
    weights_path = run_training(recipe, cloud_dataset, "resumed", interrupt_once_per_stage)
    assert interrupted_stages == ["pretrain", "dual_metric", "jscc_base", "jscc_pruned", "rectify"]
    assert weights_path.read_bytes() == expected_weights


@pytest.fixture(scope="module")
def untrained_paper_model():
    """The `paper` recipe with one step per stage, and the state dict from which training with seed 0 starts."""
    recipe = make_point_recipe("paper", {"sampling_steps": 1}, steps=1, batch=2, loss_points=64, sampling_steps=2)
    torch.manual_seed(0)
    return recipe, PointModel(recipe.architecture).state_dict()


def test_the_paper_recipe_has_the_published_parameter_count(untrained_paper_model):
    _, state_dict = untrained_paper_model
    assert 53e6 < sum(tensor.numel() for name, tensor in state_dict.items() if "rectified" not in name) < 58e6


def test_the_paper_recipe_trains_every_network(untrained_paper_model, cloud_dataset, monkeypatch):
    # Each stage's checkpoint would take 0.6 GB.
    monkeypatch.setattr("gensec_models.training.trainer.save_checkpoint", lambda *_: None)
    recipe, initial_state = untrained_paper_model
    trained_state = safetensors.torch.load_file(run_training(recipe, cloud_dataset, "run"))
    changed_modules = {
        ".".join(name.split(".")[:2])
        for name, initial_tensor in initial_state.items()
        if not torch.equal(trained_state[name], initial_tensor.half())
    }
    shutil.rmtree("run")
    assert changed_modules >= {
        "semantic_encoder.layers",
        "jscc_encoder.branches",
        "jscc_decoder.exit",
        "diffusion_decoder.rectified",
    }


@requires_gpu
@pytest.mark.parametrize("name", ["completion", "pooled"])
def test_training_on_cuda_has_finite_losses(cloud_dataset, name):
    reports = []
    recipe = make_point_recipe(name, steps=2, batch=2)
    run_training(recipe, cloud_dataset, "run", reports.append, torch.device("cuda"), precision="bf16")
    assert np.isfinite([report.loss for report in reports[1:]]).all()
