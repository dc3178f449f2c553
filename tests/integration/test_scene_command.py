"""The command `gensec scene`."""

import json
import re
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch
import trimesh
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from PIL import Image

from gensec_models.scenes.prompting import detect_object
from gensec_models.scenes.reading import read_scene
from support import get_frame_field, require_reference_data, run_cli

pytestmark = pytest.mark.slow

SEGMENTER = "facebook/sam2.1-hiera-tiny"
DETECTOR = "google/owlvit-base-patch32"
SMALL_DEMO_OPTIONS = ("--size", 64, "--steps", 100, "--prompted-views", 3, "--views", 16, "--out", "out")


def require_pretrained_model(name):
    """Skip only if the model is not cached, and the hub is unreachable or does not serve it.

    The model is not loaded here, so a missing library or a failure to load it fails the test.
    """
    try:
        hf_hub_download(name, "config.json")
    except LocalEntryNotFoundError as error:
        pytest.skip(f"{name} cannot be downloaded: {error}")
    except HfHubHTTPError as error:
        if error.response.status_code not in (403, 404):
            raise
        pytest.skip(f"the model hub does not serve {name}: {error}")


def find_step_directory(output_directory, step_name):
    (step_directory,) = output_directory.glob(f"{step_name}-*")
    return step_directory


def read_step_outputs(output_directory, step_name):
    return json.loads((find_step_directory(output_directory, step_name) / "step.json").read_text())["figures"]


class DemoRun(NamedTuple):
    output_directory: Path
    stdout: str


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The demo scene, run up to the step `field` and then again to the end."""
    require_pretrained_model(SEGMENTER)
    working_directory = tmp_path_factory.mktemp("demo")
    with chdir(working_directory):
        run_cli("scene", *SMALL_DEMO_OPTIONS, "--until", "field")
        stdout = run_cli("scene", *SMALL_DEMO_OPTIONS).stdout
    return DemoRun(output_directory=working_directory / "out", stdout=stdout)


def test_second_run_reuses_the_fitted_field(demo):
    assert "field: reusing the result of an earlier run" in demo.stdout


def test_alternative_masks_are_offered(demo):
    assert re.search(r"covers 2\d\.\d% of 00.png.* --choice 2 covers", demo.stdout)
    assert (find_step_directory(demo.output_directory, "prompt") / "choice-2.png").exists()


def test_receiver_renders_resemble_the_sender_renders(demo):
    metrics = read_step_outputs(demo.output_directory, "scores")
    assert metrics["against_renders"]["box_psnr_db"] > 22
    assert metrics["dino_cosine"] > 0.6


def test_captions_are_not_compared_by_default(demo):
    assert "caption_bleu" not in read_step_outputs(demo.output_directory, "scores")


def test_reconstructed_cloud_is_the_brown_teddy_without_floor_truck_and_chair(demo):
    cloud = trimesh.load(find_step_directory(demo.output_directory, "rebuilt") / "object.ply")
    assert np.quantile(np.abs(cloud.vertices), 0.99) < 0.55
    red, _, blue = np.median(cloud.colors[:, :3], axis=0)
    assert red > 2 * blue


def test_turntable_has_30_frames(demo):
    assert Image.open(find_step_directory(demo.output_directory, "rebuilt") / "turntable.gif").n_frames == 30


def test_views_take_far_more_airtime_than_the_point_cloud(demo):
    view_airtime = read_step_outputs(demo.output_directory, "link")["airtime_samples"]
    cloud_airtime = read_step_outputs(demo.output_directory, "cloud-link")["airtime_samples"]
    assert view_airtime > 10 * cloud_airtime


def test_printed_report_path_leads_to_the_comparison_with_the_point_cloud(demo):
    report_path = demo.output_directory.parent / demo.stdout.split("Report: ")[-1].strip()
    assert "point cloud" in report_path.read_text()


def test_receiver_reconstructs_from_a_recording_with_lost_views(demo):
    views_directory = find_step_directory(demo.output_directory, "views")
    run_cli("tx", views_directory, "--codec", "ascm", "--radio", "file:air", "--snr", 15, "--out", "tx")
    run_cli("rx", "--codec", "ascm", "--radio", "file:air", "--out", "rx")
    assert get_frame_field(Path("rx"), "status") == ["ok"] * 16
    for file_name in get_frame_field(Path("rx"), "output")[::4]:
        Path("rx", file_name).unlink()
    run_cli("scene", "--received", "rx", "--steps", 40, "--out", "out")
    assert read_step_outputs(Path("out"), "rebuilt")["views"] == 12


@pytest.fixture(scope="module")
def fox_directory():
    require_pretrained_model(DETECTOR)
    return require_reference_data("scenes/fox")


def test_text_prompt_finds_the_fox(fox_directory):
    views = read_scene(fox_directory, 128).views[:1]
    box = detect_object("a fox head", views, DETECTOR, torch.device("cpu")).box
    pixel_on_head = [45, 50]
    assert (box[:2] < pixel_on_head).all()
    assert (box[2:] > pixel_on_head).all()
    assert np.prod(box[2:] - box[:2]) < 0.5 * 72 * 128


def test_text_of_an_absent_object_is_rejected_with_the_alternative(fox_directory):
    options = ("--text", "a teapot", "--view", "0001", "--size", 128)
    stderr = run_cli("scene", fox_directory, *options, expected_status=2).stderr
    assert "was not found" in stderr
    assert "--point" in stderr


def test_directory_without_camera_poses_is_rejected_with_the_remedy():
    Path("photos").mkdir()
    assert "colmap" in run_cli("scene", "photos", expected_status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("photos", "--text"),
        ("photos --point 5,35", "which is 40 x 30"),
        ("--received photos", "a field needs 4"),
    ],
    ids=["no prompt", "point outside the photo", "too few received views"],
)
def test_invalid_input_is_rejected_with_the_cause(arguments, expected_message):
    Path("photos").mkdir()
    Image.new("RGB", (40, 30)).save("photos/a.jpg")
    frame = {"file_path": "a.jpg", "transform_matrix": np.eye(4).tolist()}
    Path("photos/transforms.json").write_text(json.dumps({"fl_x": 50, "frames": [frame] * 5}))
    assert expected_message in run_cli("scene", *arguments.split(), expected_status=2).stderr
