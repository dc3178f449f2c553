from pathlib import Path

import pytest

from gensec_models.base.errors import InputError
from gensec_models.training.families import TASKS, get_task_class, load_recipe


def write_modified_recipe(name, old_text, new_text):
    text = (get_task_class(load_recipe(name)).recipe_directory / f"{name}.yaml").read_text()
    assert old_text in text
    Path("modified.yaml").write_text(text.replace(old_text, new_text))
    return "modified.yaml"


def test_every_bundled_recipe_loads_by_name_as_its_family():
    expected = [(path.stem, task_class) for task_class in TASKS for path in task_class.recipe_directory.glob("*.yaml")]
    assert [(name, get_task_class(load_recipe(name))) for name, _ in expected] == expected


def test_an_unknown_recipe_name_lists_the_bundled_recipes():
    with pytest.raises(InputError, match=r"recipe defualt: no such file; .*ascm.*default.*gdce"):
        load_recipe("defualt")


def test_a_recipe_accepts_exponents_without_a_decimal_point():
    path = write_modified_recipe("default", "learning_rate: 0.002", "learning_rate: 1e-3")
    assert load_recipe(path).stages[0].learning_rate == 0.001


def test_a_misspelled_stage_key_is_named():
    path = write_modified_recipe("default", "    steps: 11000", "    steps: 11000\n    stpes: 3")
    with pytest.raises(InputError, match=r"modified\.yaml: stages\.0\.stpes"):
        load_recipe(path)


@pytest.mark.parametrize(
    ("name", "old_text", "new_text", "message"),
    [
        ("ascm", "crop:", "corp:", "an image codec's recipe modified.yaml: crop: Field required; corp"),
        ("gdce", "estimator:", "estimater:", "a channel estimator's recipe modified.yaml: estimator: Field required"),
        ("gdce", "diffusion_steps: 300", "", "a channel estimator's recipe .* must both be 0, or neither"),
        ("default", "stages:", "stage:", "a point-cloud model's recipe modified.yaml: .*stages: Field required"),
        ("ascm", "decay: linear}", "decay: linear", "modified.yaml: not valid YAML"),
    ],
)
def test_an_invalid_recipe_is_reported_with_the_errors_of_its_family(name, old_text, new_text, message):
    with pytest.raises(InputError, match=message):
        load_recipe(write_modified_recipe(name, old_text, new_text))
