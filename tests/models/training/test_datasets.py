"""`gensec data` prepares the layouts of public datasets for training."""

import json
from pathlib import Path

import numpy as np
import pytest
import trimesh

from gensec_models.clouds.dataset import load_split
from gensec_models.clouds.preparation import find_dataset_entries
from support import require_reference_data, run_cli
from training_support import make_point_recipe, run_training


def write_box_meshes(paths):
    for index, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        trimesh.creation.box((1, 2, 3 + index)).export(path)


@pytest.fixture(scope="module")
def prepared_modelnet(tmp_path_factory):
    """A directory with a small `ModelNet` that has one invalid file, the dataset `set` made of it, and `errors.txt`."""
    directory = tmp_path_factory.mktemp("modelnet")
    write_box_meshes(
        directory / f"ModelNet/{category}/{split}/{index}.off"
        for category in ("bed", "cup")
        for split in ("train", "test")
        for index in (1, 2)
    )
    (directory / "ModelNet/bed/train/3.off").write_text("OFF\n")
    result = run_cli("data", directory / "ModelNet", "--out", directory / "set", expected_status=2)
    (directory / "errors.txt").write_text(result.stderr)
    return directory


@pytest.mark.slow
def test_an_invalid_file_is_named(prepared_modelnet):
    assert "3.off" in (prepared_modelnet / "errors.txt").read_text()


@pytest.mark.slow
def test_modelnet_keeps_its_test_split(prepared_modelnet):
    splits = {name: load_split(prepared_modelnet / "set", name) for name in ("train", "val", "test")}
    assert len(splits["train"].clouds) + len(splits["val"].clouds) == 4
    assert splits["test"].categories == ["bed", "bed", "cup", "cup"]


@pytest.mark.slow
def test_clouds_are_scaled_to_the_unit_ball(prepared_modelnet):
    clouds = load_split(prepared_modelnet / "set", "test").clouds
    assert np.linalg.norm(clouds[:, :1024], axis=2).max(axis=1) == pytest.approx([1] * 4, abs=0.01)


@pytest.mark.slow
def test_an_existing_dataset_is_not_overwritten(prepared_modelnet):
    result = run_cli("data", prepared_modelnet / "ModelNet", "--out", prepared_modelnet / "set", expected_status=2)
    assert "holds a data set" in result.stderr


def test_shapenet_has_one_object_per_directory():
    names = ["0269/a/models/model_normalized.obj", "0300/b/models/model_normalized.obj", "0300/b/other.ply"]
    write_box_meshes(Path("ShapeNet", name) for name in names)
    assert [item.category for item in find_dataset_entries(Path("ShapeNet"))] == ["0269", "0300"]


@pytest.fixture(scope="module")
def keypointnet_dataset(tmp_path_factory):
    """A dataset made of 14 real KeypointNet shapes, whose split files name 10, 2 and 2 of them."""
    directory = tmp_path_factory.mktemp("keypointnet")
    source_directory = directory / "KeypointNet"
    (source_directory / "splits").mkdir(parents=True)
    for subdirectory in ("pcds", "annotations"):
        (source_directory / subdirectory).symlink_to(require_reference_data(f"keypoints/{subdirectory}"))
    names = [f"{path.parent.name}-{path.stem}" for path in sorted((source_directory / "pcds").glob("*/*.pcd"))]
    for split, split_names in {"train": names[:10], "test": names[10:12], "val": names[12:]}.items():
        (source_directory / f"splits/{split}.txt").write_text("\n".join(split_names))
    assert "10 train, 2 val, 2 test" in run_cli("data", source_directory, "--out", directory / "set").stdout
    return directory / "set"


@pytest.mark.slow
def test_keypointnet_keypoints_lie_on_their_clouds(keypointnet_dataset):
    split = load_split(keypointnet_dataset, "train")
    for cloud, keypoints in zip(split.clouds, split.keypoints, strict=True):
        # Keypoints are padded with NaN.
        distances = np.linalg.norm(keypoints[:, None] - cloud, axis=2).min(axis=1)
        assert np.sum(distances < 0.01) == np.isfinite(distances).sum() > 5


@pytest.mark.slow
def test_training_on_keypointnet_reports_each_category(keypointnet_dataset):
    run_training(make_point_recipe("pooled", steps=1, batch=2), keypointnet_dataset, "run")
    assert list(json.loads(Path("run/categories.json").read_text())["categories"]) == ["airplane", "chair"]
