import numpy as np
import pytest

from gensec_models.base.medium import SAMPLES_DIRECTORY
from gensec_models.clouds.files import read_points
from training_support import record_two_path_channel, run_cli_in_process


@pytest.fixture(scope="session")
def cloud_dataset(tmp_path_factory):
    """A dataset directory with the bundled clouds for training, and the first of them for validation."""
    directory = tmp_path_factory.mktemp("clouds")
    clouds = np.array([read_points(path) for path in sorted(SAMPLES_DIRECTORY.glob("*.ply"))])
    np.save(directory / "train.npy", np.round(clouds * 120).astype(np.int8))
    np.save(directory / "val.npy", clouds[:1].astype(np.float16))
    return directory


@pytest.fixture(scope="session")
def channel_dataset(tmp_path_factory):
    """A dataset directory with 200 examples for a channel estimator, from a recording of a two-path channel."""
    directory = tmp_path_factory.mktemp("channels")
    record_two_path_channel(directory / "recording", 25, np.random.default_rng(0))
    assert run_cli_in_process(f"data {directory}/recording --channels 200 --out {directory}/data") == 0
    return directory / "data"
