"""Version 1 of the checkpoint format, which release 0.2.0 wrote in one layout per model family."""

import json
from typing import Any

# An estimator's checkpoint omits `checkpoint_every` from its recipe. This is that setting's default.
_DEFAULT_CHECKPOINT_INTERVAL = 500


def convert_checkpoint_v1(content: dict[str, Any]) -> dict[str, Any]:
    """Convert the content of a version 1 checkpoint to the keys of version 2.

    The run's identity holds only the recipe and, for an estimator, the seed, because version 1 recorded no more.
    """
    states = content.get("parts") or content.get("states") or [content["model"], *content["optimisers"]]
    if "recipe" in content:
        identity = {"recipe": json.loads(content["recipe"])}
    else:
        recipe_json, seed, _, _ = content["identity"].rsplit(" ", 3)
        recipe = {"checkpoint_every": _DEFAULT_CHECKPOINT_INTERVAL, **json.loads(recipe_json)}
        identity = {"recipe": recipe, "seed": int(seed)}
    return {"identity": identity, "step": content["step"], "steps_taken": content["step"], "parts": states}
