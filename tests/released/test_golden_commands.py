"""Seeded commands give the numbers that release 0.3.0 gave. test_golden.py explains the selection and the modes."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from tensorboardX.proto.event_pb2 import Event

from gensec_models.clouds.files import read_scan, write_ply
from golden import EXACT_MODE_ONLY, GOLDEN_DIRECTORY, GoldenResults, write_jittered_copy
from support import run_cli

RELEASE_DIRECTORY = Path(__file__).parent / "0.3.0"
OLDER_RELEASE_DIRECTORY = Path(__file__).parent / "0.2.0"
ROTATED_CHAIR = RELEASE_DIRECTORY / "tx/objects/originals/askew.ply"
HORSE = OLDER_RELEASE_DIRECTORY / "loopback/options/sent/horse.ply"
MEASURED_CHANNEL = RELEASE_DIRECTORY / "measured/channel.npz"

FORCE_FLOAT32_ON_CPU = """
import torch
torch.cuda.is_available = lambda: False
torch.cpu._is_avx512_bf16_supported = lambda: False
"""

# One point that crosses a threshold changes a metric such as the F-score by 0.1%.
METRIC_TOLERANCE = 5e-3
# Adam's first update is the gradient's sign, which rounding may flip where the gradient is nearly zero.
LOSS_TOLERANCE = 5e-3
# An untrained image codec starts from principal components, whose signs depend on the LAPACK library.
UNTRAINED_IMAGE_LOSS_TOLERANCE = 0.1

pytestmark = pytest.mark.slow


@pytest.fixture
def golden(request):
    """The results of the running test. The word after `test_` names the area, and so the file of recorded values."""
    return GoldenResults(area=request.node.name.split("_")[1], case_name=request.node.name)


def run_command(*arguments):
    return run_cli(*arguments, setup_code=FORCE_FLOAT32_ON_CPU)


def verify_sweep(golden, *arguments):
    data_options = ["--data", HORSE, "--data", write_jittered_copy(ROTATED_CHAIR)]
    run_command("sweep", *arguments, *data_options, "--frames", 2, "--out", "sweep")
    points = json.loads(Path("sweep/results.json").read_text())["points"]
    golden.add("point_count", len(points))
    for index, point in enumerate(points):
        golden.add(f"{index}/channel", Path(point["channel"]).name)  # A measured channel is an absolute path.
        for name in ("snr_db", "rate", "frames", "outages", "airtime_samples", "payload_reals"):
            golden.add(f"{index}/{name}", point[name])
        for name in ("cd", "d1_psnr_db"):
            golden.add(f"{index}/mean/{name}", point["mean"][name], METRIC_TOLERANCE)
        golden.add(f"{index}/half_width/cd", point["half_width"]["cd"], 10 * METRIC_TOLERANCE)
    golden.verify()


def test_sweep_at_symbol_level(golden):
    codecs = ["--codec", "default", "--codec", "digital", "--codec", "capacity"]
    verify_sweep(golden, *codecs, "--channel", "rayleigh-per-symbol,rician-umi", "--snr", "0,12", "--rate", 128)


def test_sweep_at_waveform_level(golden):
    codecs = ["--codec", "default", "--codec", "analog"]
    waveform = ["--level", "waveform", "--power", "peak", "--bandwidth", "1e6"]
    verify_sweep(golden, *codecs, *waveform, "--channel", f"tdl-a,{MEASURED_CHANNEL}", "--snr", 8, "--rate", 256)


def read_logged_scalars(directory):
    """Return each TensorBoard tag's values in the order of logging."""
    (path,) = directory.iterdir()
    content = path.read_bytes()
    scalars = {}
    offset = 0
    while offset < len(content):
        # A record is its 8-byte length, a 4-byte checksum, the event and another 4-byte checksum.
        (length,) = struct.unpack_from("<Q", content, offset)
        for value in Event.FromString(content[offset + 12 : offset + 12 + length]).summary.value:
            scalars.setdefault(value.tag, []).append(value.simple_value)
        offset += length + 16
    return scalars


def verify_training(golden, recipe_name, data_directory, *arguments, loss_tolerance=LOSS_TOLERANCE):
    """Train a recipe of recipes.yaml. Verify every loss and validation value, and a digest of the final weights."""
    recipe = yaml.safe_load((GOLDEN_DIRECTORY / "recipes.yaml").read_text())[recipe_name]
    Path("recipe.yaml").write_text(yaml.safe_dump(recipe))
    run_command("train", "recipe.yaml", "--data", data_directory, "--seed", 1, "--out", "run", *arguments)
    for tag, values in read_logged_scalars(Path("run/tensorboard")).items():
        golden.add(tag, np.array(values), loss_tolerance)
    state = torch.load("run/checkpoint.pt", weights_only=True)["parts"][0]
    golden.add("tensor_count", len(state))
    tensors = [state[name].double() for name in sorted(state)]
    golden.add("weight_norms", np.array([tensor.norm().item() for tensor in tensors]), loss_tolerance)
    golden.add("weight_sums", np.array([tensor.sum().item() for tensor in tensors]), EXACT_MODE_ONLY)
    golden.verify()


@pytest.fixture
def cloud_dataset():
    """Four stretched copies of the chair for training, and one for validation."""
    points = read_scan(write_jittered_copy(ROTATED_CHAIR))["points"]
    clouds = (points - points.mean(axis=0)) * np.random.default_rng(0).uniform(0.5, 1, (5, 1, 3))
    clouds /= np.linalg.norm(clouds, axis=2).max(axis=1)[:, None, None]
    Path("data").mkdir()
    np.save("data/train.npy", clouds[:4].astype(np.float32))
    np.save("data/val.npy", clouds[4:].astype(np.float32))
    return Path("data")


@pytest.mark.parametrize("recipe_name", ["pooled", "surface"])
def test_training_on_clouds(golden, cloud_dataset, recipe_name):
    verify_training(golden, recipe_name, cloud_dataset)


def test_training_tokens_through_a_measured_channel(golden, cloud_dataset):
    verify_training(golden, "token", cloud_dataset, "--channel", MEASURED_CHANNEL)


def test_training_dense(golden):
    for seed, split in enumerate(("train", "val")):
        directions = np.random.default_rng(seed).normal(size=(10_000, 3))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        radii = 20 + 2 * np.sin(7 * directions).sum(axis=1, keepdims=True)
        Path("data", split, "scans").mkdir(parents=True)
        write_ply(Path("data", split, "scans", "ball.ply"), directions * radii)
    verify_training(golden, "dense", "data")


def test_training_image_fine_tuning(golden):
    verify_training(golden, "ascm", OLDER_RELEASE_DIRECTORY / "photos")


def test_training_image_from_scratch(golden):
    verify_training(golden, "vae", OLDER_RELEASE_DIRECTORY / "photos", loss_tolerance=UNTRAINED_IMAGE_LOSS_TOLERANCE)


@pytest.mark.parametrize("recipe_name", ["gdce", "mlp"])
def test_training_estimator(golden, recipe_name):
    verify_training(golden, recipe_name, OLDER_RELEASE_DIRECTORY / "channels")


def test_estimator_training_examples(golden):
    run_command("data", "--channels", 12, "--seed", 1, "--out", "examples")
    with np.load("examples/channels-train.npz") as arrays:
        for name in arrays.files:
            golden.add(name, arrays[name])
    golden.verify()
