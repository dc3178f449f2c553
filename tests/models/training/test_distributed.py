"""Two processes train under torchrun. They start once for all tests, and run torchrun_worker.py."""

import sys
from pathlib import Path

import pytest
import torch

from gensec_models.base.medium import SAMPLES_DIRECTORY
from gensec_models.pointcodec.weights import load_weights
from support import run_process
from training_support import make_gan_recipe, make_image_recipe, make_point_recipe, write_recipe

pytestmark = pytest.mark.slow

WORKER_PATH = Path(__file__).with_name("torchrun_worker.py")
TRAINED_NETWORKS_BY_RECIPE = {"pooled": {"model"}, "image": {"model"}, "estimator": {"model", "critic"}}


@pytest.fixture(scope="module")
def run_directory(cloud_dataset, channel_dataset, tmp_path_factory):
    """The directory with the results of both processes, and their terminal output in `output.txt`."""
    directory = tmp_path_factory.mktemp("torchrun")
    recipes = {
        "pooled": make_point_recipe("pooled", steps=1, batch=2),
        "image": make_image_recipe("ascm", step_count=1000, checkpoint_interval=500),
        "estimator": make_gan_recipe(generator_steps=1000, diffusion_steps=1000),
        "tuned": make_point_recipe("default", steps=2, batch=2, learning_rate=1e-4, matrix_learning_rate=1e-4),
    }
    for name, recipe in recipes.items():
        write_recipe(recipe, directory / f"{name}.yaml")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2, "--master-addr", "127.0.0.1"]
    result = run_process(*torchrun, WORKER_PATH, cloud_dataset, SAMPLES_DIRECTORY, channel_dataset, cwd=directory)
    (directory / "output.txt").write_text(result.stdout)
    return directory


def load_process_results(run_directory, name):
    return [torch.load(run_directory / f"{name}.{rank}.pt") for rank in (0, 1)]


@pytest.mark.parametrize("name", TRAINED_NETWORKS_BY_RECIPE)
def test_both_processes_execute_the_same_steps_under_a_time_limit(run_directory, name):
    primary, secondary = load_process_results(run_directory, name)
    assert 5 <= primary["step_count"] == secondary["step_count"] < 20


@pytest.mark.parametrize("name", TRAINED_NETWORKS_BY_RECIPE)
def test_both_processes_end_with_identical_weights(run_directory, name):
    primary, secondary = load_process_results(run_directory, name)
    torch.testing.assert_close(primary["final"], secondary["final"], rtol=0, atol=0)


@pytest.mark.parametrize("name", TRAINED_NETWORKS_BY_RECIPE)
def test_every_network_is_trained(run_directory, name):
    primary, _ = load_process_results(run_directory, name)
    changed_keys = [key for key, tensor in primary["initial"].items() if not torch.equal(tensor, primary["final"][key])]
    assert {key.split(".")[0] for key in changed_keys} == TRAINED_NETWORKS_BY_RECIPE[name]


@pytest.mark.parametrize("name", TRAINED_NETWORKS_BY_RECIPE)
def test_the_weights_are_exported(run_directory, name):
    assert list((run_directory / name).glob("*.safetensors"))


def test_only_one_process_reports_progress(run_directory):
    output = (run_directory / "output.txt").read_text()
    assert output.count("Step 2") == 1
    assert output.count("Weights:") == 1


def test_fine_tuning_in_bfloat16_changes_the_shipped_weights_slightly(run_directory):
    shipped = load_weights("default").model.jscc_decoder.layout.weight
    tuned = load_weights(str(run_directory / "tuned/weights.safetensors")).model.jscc_decoder.layout.weight
    assert 0 < (tuned - shipped).norm() < 0.05 * shipped.norm()
