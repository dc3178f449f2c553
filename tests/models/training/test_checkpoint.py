import shutil
from pathlib import Path

import pytest
import torch

from gensec_models.base.errors import InputError
from gensec_models.estimation.examples import load_examples, save_examples
from gensec_models.training.checkpoint import load_checkpoint
from training_support import interrupt_at_step, make_gan_recipe, run_training

RECIPE = make_gan_recipe(generator_steps=1, diffusion_steps=1)
FINE_TUNING_RECIPE = make_gan_recipe(generator_steps=1, diffusion_steps=1, start_from="start.safetensors")
CHECKPOINT_PATH = Path("run/checkpoint.pt")


@pytest.fixture(scope="module")
def reference_weights(channel_dataset, tmp_path_factory):
    """The weights file of an uninterrupted run of RECIPE. Its checkpoint is in the same directory."""
    return run_training(RECIPE, channel_dataset, tmp_path_factory.mktemp("reference"))


@pytest.fixture
def finished_run(reference_weights):
    shutil.copytree(reference_weights.parent, "run")


@pytest.fixture
def fine_tuned_run(reference_weights, channel_dataset):
    shutil.copy(reference_weights, "start.safetensors")
    run_training(FINE_TUNING_RECIPE, channel_dataset, "run")


def raises_mismatch(difference):
    return pytest.raises(InputError, match=f"checkpoint.pt: belongs to a run that differs in {difference};")


def test_another_recipe_does_not_resume(fine_tuned_run, channel_dataset):
    with raises_mismatch(r"recipe \(batch\)"):
        run_training(FINE_TUNING_RECIPE.model_copy(update={"batch": 2}), channel_dataset, "run")


def test_another_seed_does_not_resume(fine_tuned_run, channel_dataset):
    with raises_mismatch("seed"):
        run_training(FINE_TUNING_RECIPE, channel_dataset, "run", seed=1)


def test_fine_tuning_does_not_resume_without_its_start_weights(fine_tuned_run, channel_dataset):
    with raises_mismatch("start weights"):
        run_training(RECIPE, channel_dataset, "run")


def test_other_start_weights_at_the_same_path_do_not_resume(fine_tuned_run, channel_dataset):
    shutil.copy("run/estimator.safetensors", "start.safetensors")
    with raises_mismatch("start weights"):
        run_training(FINE_TUNING_RECIPE, channel_dataset, "run")


def test_data_with_one_changed_value_does_not_resume(fine_tuned_run, channel_dataset):
    changed_directory = shutil.copytree(channel_dataset, Path("changed"))
    examples = load_examples(changed_directory, "train")
    examples.gains[7, 0, 0] += 1
    save_examples(changed_directory, "train", examples)
    with raises_mismatch("data"):
        run_training(FINE_TUNING_RECIPE, changed_directory, "run")


def test_moved_data_and_start_weights_resume(fine_tuned_run, reference_weights, channel_dataset):
    recipe = FINE_TUNING_RECIPE.model_copy(update={"start_from": str(reference_weights)})
    reports = []
    run_training(recipe, shutil.copytree(channel_dataset, "moved"), "run", reports.append)
    assert [report.step for report in reports] == [2]


def test_a_truncated_or_foreign_checkpoint_is_rejected(finished_run, channel_dataset):
    content = CHECKPOINT_PATH.read_bytes()
    truncated_contents = [content[:size] for size in (0, 10, 5000, len(content) // 2, len(content) - 1)]
    for corrupt_content in (b"text", *truncated_contents):
        CHECKPOINT_PATH.write_bytes(corrupt_content)
        with pytest.raises(InputError, match=r"checkpoint\.pt: is truncated"):
            run_training(RECIPE, channel_dataset, "run")


def test_a_checkpoint_of_a_newer_format_is_rejected(finished_run, channel_dataset):
    torch.save({"format_version": 3}, CHECKPOINT_PATH)
    with pytest.raises(InputError, match="has format version 3"):
        run_training(RECIPE, channel_dataset, "run")


def test_weights_without_a_checkpoint_are_not_overwritten(finished_run, channel_dataset):
    CHECKPOINT_PATH.unlink()
    with pytest.raises(InputError, match="holds weights but no checkpoint"):
        run_training(RECIPE, channel_dataset, "run")


@pytest.mark.parametrize("layout", ["model_and_optimizers", "parts", "identity_and_states"])
def test_a_version_1_checkpoint_resumes(reference_weights, channel_dataset, layout):
    with pytest.raises(KeyboardInterrupt):
        run_training(RECIPE, channel_dataset, "run", interrupt_at_step(1))
    state_dicts = load_checkpoint(CHECKPOINT_PATH).parts
    recipe_json = RECIPE.model_dump_json()
    contents_by_layout = {
        "model_and_optimizers": {"recipe": recipe_json, "model": state_dicts[0], "optimisers": state_dicts[1:]},
        "parts": {"recipe": recipe_json, "parts": state_dicts},
        "identity_and_states": {
            "format_version": 1,
            "identity": f"{RECIPE.model_dump_json(exclude={'checkpoint_every'})} 0 190 120",
            "states": state_dicts,
        },
    }
    torch.save({**contents_by_layout[layout], "step": 1}, CHECKPOINT_PATH)
    reports = []
    weights_path = run_training(RECIPE, channel_dataset, "run", reports.append)
    assert reports[0].step == 1
    assert weights_path.read_bytes() == reference_weights.read_bytes()
