"""The registry of trainable model families, and the loading of their recipes."""

from pydantic import ValidationError

from gensec_models.base.schema import read_raw_yaml, resolve_name_or_path, validate_settings
from gensec_models.nn.schedule import Recipe
from gensec_models.training.dense_task import DenseTask
from gensec_models.training.estimator_task import EstimatorTask
from gensec_models.training.image_task import ImageTask
from gensec_models.training.point_task import PointTask
from gensec_models.training.surface_task import SurfaceTask
from gensec_models.training.task import Task

TASKS: tuple[type[Task], ...] = (PointTask, ImageTask, EstimatorTask, DenseTask, SurfaceTask)


def _count_recipe_errors(recipe_class: type[Recipe], values: object) -> tuple[int, int]:
    """Return the number of top-level keys that `recipe_class` lacks, and the number of all validation errors."""
    try:
        recipe_class.model_validate(values)
    except ValidationError as error:
        unknown_key_count = len(values.keys() - recipe_class.model_fields) if isinstance(values, dict) else 0
        return unknown_key_count, error.error_count()
    return 0, 0


def load_recipe(name_or_path: str, start_from: str | None = None) -> Recipe:
    """Load a training recipe of any model family.

    A recipe does not name its family. It is assigned to the family that it matches best, so an invalid file is
    reported with that family's errors.

    Args:
        name_or_path: Name of a bundled recipe, or path of a YAML file.
        start_from: Name or path of weights to fine-tune. It overrides the recipe's `start_from`.

    Raises:
        InputError: The recipe does not exist or is invalid.
    """
    bundled_paths = (path for task_class in TASKS for path in task_class.recipe_directory.glob("*.yaml"))
    path = resolve_name_or_path("recipe", name_or_path, bundled_paths)
    values = read_raw_yaml(path)
    task_class = min(TASKS, key=lambda candidate: _count_recipe_errors(candidate.recipe_class, values))
    recipe = validate_settings(task_class.recipe_class, values, f"{task_class.weights_format.family}'s recipe {path}")
    return recipe.model_copy(update={"start_from": start_from or recipe.start_from})


def get_task_class(recipe: Recipe) -> type[Task]:
    """Return the subclass of `Task` that trains `recipe`."""
    return next(task_class for task_class in TASKS if task_class.recipe_class is type(recipe))
