"""Keypoint detection with the pretrained backbone, and a store of the bundled chair and horse."""

import json
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError
from scipy.spatial.transform import Rotation

from gensec_models.clouds.files import read_points, write_ply
from gensec_models.keypoints.detector import Detector, build_store
from gensec_models.keypoints.features import DEFAULT_BACKBONE, Backbone
from gensec_models.keypoints.labels import iterate_labeled_shapes
from support import CHAIR_PATH, HORSE_PATH, get_frame_field, run_cli

pytestmark = pytest.mark.slow

ROTATION = Rotation.from_rotvec([1, 2, 0.5]).as_matrix()


def find_extreme_points(points):
    return {
        "top": points[points[:, 1].argmax()],
        "front": points[points[:, 2].argmax()],
        "back": points[points[:, 2].argmin()],
    }


@pytest.fixture(scope="module")
def backbone():
    """Skip only if the model is not cached and cannot be downloaded. Any failure to load it is an error."""
    try:
        for file_name in ("config.json", "model.safetensors"):
            hf_hub_download(DEFAULT_BACKBONE, file_name)
    except LocalEntryNotFoundError as error:
        pytest.skip(f"{DEFAULT_BACKBONE} cannot be downloaded: {error}")
    return Backbone(device="cpu")


@pytest.fixture(scope="module")
def store_path(backbone, tmp_path_factory):
    data_directory = tmp_path_factory.mktemp("labeled")
    for cloud_path in (CHAIR_PATH, HORSE_PATH):
        class_directory = data_directory / cloud_path.stem
        class_directory.mkdir()
        points = read_points(cloud_path)
        labels = {name: position.tolist() for name, position in find_extreme_points(points).items()}
        write_ply(class_directory / "a.ply", points)
        (class_directory / "a.json").write_text(json.dumps(labels))
    store = build_store(list(iterate_labeled_shapes(data_directory, 3)), backbone, view_count=4)
    store.save(data_directory / "store.safetensors")
    return data_directory / "store.safetensors"


@pytest.fixture(scope="module")
def detector(store_path):
    return Detector(store_path, views=4, device="cpu")


def test_class_of_rotated_and_resampled_object_is_detected(detector):
    class_name, _ = detector.detect(read_points(CHAIR_PATH)[1024:] @ ROTATION)
    assert class_name == "chair"


def test_keypoints_of_transformed_and_resampled_object_are_detected(detector):
    horse = read_points(HORSE_PATH)
    resampled_horse = horse[1024:]
    class_name, indices = detector.detect(500 * resampled_horse @ ROTATION + 1e4)
    assert class_name == "horse"
    expected_positions = list(find_extreme_points(horse).values())
    assert np.linalg.norm(resampled_horse[indices] - expected_positions, axis=1).max() < 0.3


def test_keypoints_change_symbols_of_loopback(store_path):
    arguments = ("loopback", HORSE_PATH, "--snr", 20, "--keep-symbols")
    run_cli(*arguments, "--out", "plain")
    run_cli(*arguments, "--keypoints", store_path, "--views", 2, "--out", "guided")
    assert get_frame_field(Path("guided"), "keypoint_class") == ["horse"]
    assert get_frame_field(Path("guided"), "metrics")[0]["cd"] < 5e-3
    assert not np.array_equal(np.load("plain/horse.symbols.npy"), np.load("guided/horse.symbols.npy"))
