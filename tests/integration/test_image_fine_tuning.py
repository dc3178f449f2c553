"""Fine-tuning the image codec from the command line, and sending with the result."""

from pathlib import Path

import pytest

from gensec_models.base.medium import SAMPLES_DIRECTORY
from gensec_models.imagecodec.recipe import RECIPE_DIR
from support import get_frame_field, run_cli


@pytest.mark.slow
def test_frames_of_fine_tuned_weights_are_not_decoded_with_the_shipped_weights():
    recipe = (RECIPE_DIR / "ascm.yaml").read_text().replace("steps: 4000", "steps: 2")
    Path("tune.yaml").write_text(recipe)
    run_cli("train", "tune.yaml", "--data", SAMPLES_DIRECTORY, "--start-from", "ascm", "--out", "tuned")
    run_cli("tx", "--codec", "ascm", "--model", "tuned/weights.safetensors", "--radio", "file:air", "--out", "tx")
    run_cli("rx", "--codec", "ascm", "--radio", "file:air", "--out", "rx")
    assert get_frame_field(Path("rx"), "status") == ["undecoded"] * 4
