from pathlib import Path

import numpy as np
import pytest
import trimesh

from gensec_models.base.errors import InputError
from gensec_models.clouds.files import write_ply
from gensec_models.dense.model import DENSE_WEIGHTS
from gensec_models.dense.recipe import DenseRecipe
from gensec_models.training.families import load_recipe
from gensec_tools.codec_names import open_codec
from support import make_bumpy_sphere
from training_support import run_training

LEARNING_STEP_COUNT = 80


def make_dense_recipe(step_count):
    """Return a tiny dense recipe with `step_count` steps per stage, and half as many for the diffusion."""
    values = load_recipe("dense").model_dump() | {"pieces": 4, "block_sides": [6, 8]}
    widths = {"width": 48, "skeleton_width": 16, "diffusion_width": 16}
    values["architecture"] = dict.fromkeys(values["architecture"], 1) | widths
    for stage in values["stages"]:
        stage |= {"steps": step_count, "batch": 160, "learning_rate": 0.01, "matrix_learning_rate": 0.02}
    values["stages"][-1]["steps"] = (step_count + 1) // 2
    return DenseRecipe.model_validate(values)


def write_scan(path, points):
    path.parent.mkdir(parents=True)
    write_ply(path, points)


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    """The weights file and the progress reports of a run on one synthetic scan, validated on another."""
    directory = tmp_path_factory.mktemp("dense")
    for seed, split in enumerate(("train", "val")):
        write_scan(directory / f"data/{split}/scans/ball.ply", make_bumpy_sphere(20, 20_000, seed))
    reports = []
    recipe = make_dense_recipe(LEARNING_STEP_COUNT)
    return run_training(recipe, directory / "data", directory / "run", reports.append), reports


@pytest.mark.slow
def test_the_skeleton_stage_lowers_its_loss(finished_run):
    _, reports = finished_run
    losses = [report.loss for report in reports if report.phase == "skeleton" and report.loss]
    assert np.mean(losses[-10:]) < 0.8 * losses[0]


@pytest.mark.slow
def test_the_geometry_and_diffusion_stages_each_raise_d1(finished_run):
    _, reports = finished_run
    d1_values_db = [report.validation.scalars["d1_db/scans"] for report in reports if report.validation]
    untrained_db, _, after_geometry_db, after_diffusion_db = d1_values_db
    assert untrained_db + 3 < after_geometry_db < after_diffusion_db


@pytest.mark.slow
def test_the_weights_store_their_recipe(finished_run):
    weights_path, _ = finished_run
    assert DENSE_WEIGHTS.load(str(weights_path)).metadata.recipe == make_dense_recipe(LEARNING_STEP_COUNT)


@pytest.mark.slow
def test_the_weights_open_as_a_dense_codec(finished_run):
    weights_path, _ = finished_run
    assert open_codec(str(weights_path)).name == "dense"


@pytest.mark.slow
def test_training_runs_on_a_mesh_in_bfloat16(monkeypatch):
    monkeypatch.setattr("gensec_models.training.dense_pieces._MESH_SAMPLE_COUNT", 5000)
    Path("data/train").mkdir(parents=True)
    trimesh.creation.icosphere(1).export("data/train/ball.obj")
    assert run_training(make_dense_recipe(2), "data", "run", precision="bf16").is_file()


def test_a_scan_of_equal_points_is_named():
    write_scan(Path("data/train/scans/ball.ply"), np.ones((100, 3)))
    write_scan(Path("data/val/scans/ball.ply"), make_bumpy_sphere(20, 1000))
    with pytest.raises(InputError, match=r"ball\.ply: needs more than"):
        run_training(make_dense_recipe(1), "data", "run")


def test_a_missing_data_directory_is_named():
    with pytest.raises(InputError, match="absent holds no meshes or scans"):
        run_training(make_dense_recipe(1), "absent", "run")


def test_the_shipped_weights_were_trained_with_the_bundled_recipe():
    assert DENSE_WEIGHTS.load("dense").metadata.recipe == load_recipe("dense")
