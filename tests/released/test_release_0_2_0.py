"""Recordings, weights, regression cases and other files that release 0.2.0 stored still give the same results.

0.2.0/README.md says how each file was made. Each test runs in a copy of that directory. Where possible, it uses only
what a user has: commands, files, and the import paths that 0.2.0 documented.
"""

import hashlib
import importlib
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import trimesh
import yaml
from PIL import Image

from gensec_models.images.modality import Pictures
from gensec_models.scenes.reading import read_scene
from gensec_tools import cli
from gensec_tools.scene.step_cache import StepResult
from gensec_tools.scene.transmission import render_views
from support import REPOSITORY_ROOT, compile_flowgraphs, get_frame_field, load_report, run_script

RELEASE_DIRECTORY = Path(__file__).parent / "0.2.0"
DEFAULT_WEIGHTS_SHA256 = "37530be744ba5a2b92b386950d43e14d0edaaf0bee5ae7f42bcbd1e2decd6cc9"
RECEIVER_OPTIONS = {
    "objects": "",
    "one-burst": "",
    "no-header": "",
    "tiles": "",
    "picture": "--codec ascm",
    "analog": "--codec analog",
    "digital": "--codec digital",
    "tiny-pooled": "--model weights/pooled.safetensors",
    "tiny-image": "--codec ascm --model weights/image.safetensors",
    "tiny-estimator": "--estimator weights/estimator.safetensors",
}
"""The options with which each stored recording is decoded."""
LOOPBACK_CASES = ["plain", "tiles", "options"]
SWEEP_COMMAND = "sweep --codec default --codec analog --snr 0,10 --rate 128 --objects 2 --frames 2"
DOCUMENTED_IMPORTS = {
    "gensec.blocks": (),
    "gensec.blocks.base": ("raise_block_errors",),
    "gensec.estimation": (),
    "gensec.phy.channel": ("Channel", "ChannelSettings"),
    "gensec.phy.modes": ("mode_for",),
    "gensec.phy.receiver": ("Receiver",),
    "gensec.phy.transmitter": ("Frame", "modulate_burst"),
    "gensec_models.clouds.metrics": ("compare",),
    "gensec_models.clouds.pose": ("Pose",),
    "gensec_models.clouds.sources": ("load_sources",),
    "gensec_models.codecs.cloud": ("CloudCodec",),
    "gensec_models.codecs.interface": ("Codec", "Encoded", "Received"),
    "gensec_models.pointcodec.codec": ("PointCodec",),
    "gensec_models.symbol_channel": ("draw_power_gains", "transmit"),
    "gensec_tools.codec_names": ("open_codec",),
}


@pytest.fixture(autouse=True)
def copy_release_files(use_temporary_directory):
    shutil.copytree(RELEASE_DIRECTORY, Path.cwd(), dirs_exist_ok=True)


def run_command(command_line, expected_status=0):
    """Run a `gensec` command in this process."""
    assert cli.run_command(command_line.split()) == expected_status


def read_json(path):
    return json.loads(Path(path).read_text())


def read_yaml(path):
    return yaml.safe_load(Path(path).read_text())


def read_camera(image_path):
    return json.loads(Image.open(image_path).text["gensec_camera"])


def omit_keys(mapping, *keys):
    return {key: value for key, value in mapping.items() if key not in keys}


def assert_contains(actual, expected, rel=1e-3, key_path=""):
    """Assert recursively that `actual` has every value of `expected`. Its dictionaries may have additional keys."""
    if isinstance(expected, dict):
        for key, expected_value in expected.items():
            assert key in actual, f"{key_path}/{key}"
            assert_contains(actual[key], expected_value, rel, f"{key_path}/{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), key_path
        for index, expected_value in enumerate(expected):
            assert_contains(actual[index], expected_value, rel, f"{key_path}/{index}")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=rel, abs=1e-6), key_path
    else:
        assert actual == expected, key_path


def assert_same_report(actual, expected):
    """Assert that two reports have the same frames, scans and summary, apart from the wording of notes."""
    expected_results = {
        "frames": [omit_keys(frame, "note") for frame in expected["frames"]],
        "scans": expected["scans"],
        "summary": expected["summary"],
    }
    # A single point that crosses the F-score's distance threshold changes the F-score by 0.1%.
    assert_contains(actual, expected_results, rel=5e-3)


def assert_same_file(actual_path, expected_path):
    """Assert that two point clouds, images or arrays are equal up to rounding."""
    if expected_path.suffix == ".ply":
        actual_points = trimesh.load(actual_path, process=False).vertices
        expected_points = trimesh.load(expected_path, process=False).vertices
        np.testing.assert_allclose(actual_points, expected_points, atol=1e-3)
    elif expected_path.suffix == ".png":
        actual_pixels = np.asarray(Image.open(actual_path), float)
        expected_pixels = np.asarray(Image.open(expected_path), float)
        np.testing.assert_allclose(actual_pixels, expected_pixels, atol=1)
        assert_contains(read_camera(actual_path), read_camera(expected_path))
    else:
        np.testing.assert_allclose(np.load(actual_path), np.load(expected_path), atol=1e-3)


def assert_same_files(actual_directory, expected_directory):
    expected_paths = [path for path in expected_directory.rglob("*") if path.suffix in (".ply", ".png", ".npy")]
    assert expected_paths
    for expected_path in expected_paths:
        assert_same_file(actual_directory / expected_path.relative_to(expected_directory), expected_path)


def assert_case_reproduces_its_chamfer_distance(case_directory, capsys):
    """Assert that a regression case gives its stored mean Chamfer distance to within 0.5% in both directions.

    `regress check` accepts any improvement, so a case would also pass if its channel impairments were ignored.
    """
    case_path = Path(case_directory, "case.yaml")
    case = read_yaml(case_path)
    case["tolerances"]["mean_cd_ratio"] = 1.005
    case_path.write_text(yaml.safe_dump(case))
    run_command(f"regress check {case_directory}")
    for frame in case["frames"]:
        frame["cd"] *= 0.99
    case_path.write_text(yaml.safe_dump(case))
    run_command(f"regress check {case_directory}", expected_status=1)
    assert "mean CD rose" in capsys.readouterr().out


@pytest.mark.gnuradio
@pytest.mark.parametrize("name", RECEIVER_OPTIONS)
def test_a_recording_decodes_to_the_same_symbols_and_objects(name):
    run_command(f"rx --radio file:recordings/{name} {RECEIVER_OPTIONS[name]} --keep-symbols --out out")
    assert_same_report(load_report(Path("out")), load_report(Path("rx", name)))
    assert_same_files(Path("out"), Path("rx", name))


@pytest.mark.gnuradio
def test_point_codec_weights_encode_to_the_same_symbols():
    options = f"{RECEIVER_OPTIONS['tiny-pooled']} --rate 32 --snr 10 --radio file:air --keep-symbols --out out"
    run_command(f"tx tx/tiny-pooled/sent/horse.ply {options}")
    assert_same_file(Path("out/horse.symbols.npy"), Path("tx/tiny-pooled/horse.symbols.npy"))


@pytest.mark.gnuradio
def test_image_codec_weights_give_at_least_the_same_psnr_with_the_current_payload_format():
    sent_path = Path("tx/tiny-image/sent/view.png")
    actual_path = Path("out/00000.png")
    stored_path = Path("rx/tiny-image/00000.png")
    options = f"{RECEIVER_OPTIONS['tiny-image']} --radio file:air"
    run_command(f"tx {sent_path} {options} --rate 2048 --snr 10")
    run_command(f"rx {options} --out out")
    modality = Pictures()
    sent_image = modality.load(sent_path)
    actual_metrics = modality.metrics(sent_image, modality.load(actual_path))
    stored_metrics = modality.metrics(sent_image, modality.load(stored_path))
    assert actual_metrics["psnr_db"] >= stored_metrics["psnr_db"]
    assert_contains(read_camera(actual_path), read_camera(stored_path))


def test_the_bundled_weights_that_the_recordings_need_are_unchanged():
    assert load_report(Path("rx/objects"))["settings"]["model_sha256"] == DEFAULT_WEIGHTS_SHA256
    (weights_path,) = (REPOSITORY_ROOT / "models").rglob("default.safetensors")
    assert hashlib.sha256(weights_path.read_bytes()).hexdigest() == DEFAULT_WEIGHTS_SHA256


@pytest.mark.parametrize(
    ("tx_name", "rx_name"),
    [
        ("objects", "objects"),
        ("one-burst", "one-burst"),
        ("tiles", "tiles"),
        ("tiles", "killed"),
        ("picture", "picture"),
    ],
)
def test_finished_and_interrupted_runs_get_the_same_score(tx_name, rx_name):
    run_command(f"score tx/{tx_name} rx/{rx_name} {RECEIVER_OPTIONS[tx_name]} --out out")
    assert_same_report(load_report(Path("out")), read_json(f"scores/{tx_name}.json"))


@pytest.mark.gnuradio
@pytest.mark.parametrize("name", [*LOOPBACK_CASES, "recording"])
def test_a_regression_case_passes(name):
    run_command(f"regress check cases/{name}")


@pytest.mark.slow
@pytest.mark.parametrize("name", LOOPBACK_CASES)
def test_a_loopback_case_runs_with_all_its_settings(name, capsys):
    assert_case_reproduces_its_chamfer_distance(f"cases/{name}", capsys)


@pytest.mark.slow
@pytest.mark.parametrize("name", LOOPBACK_CASES)
def test_a_loopback_run_is_saved_as_the_same_regression_case(name, capsys):
    run_command(f"regress keep loopback/{name} new-case")
    assert_contains(read_yaml("new-case/case.yaml")["frames"], read_yaml(f"cases/{name}/case.yaml")["frames"])
    assert_case_reproduces_its_chamfer_distance("new-case", capsys)


@pytest.mark.parametrize(
    ("run_directory", "rx_name"),
    [
        ("tx/one-burst", "one-burst"),
        ("rx/killed", "tiles"),
        ("rx/picture", "picture"),
        ("rx/tiny-estimator", "tiny-estimator"),
    ],
)
def test_a_run_with_a_recording_is_saved_as_a_regression_case(run_directory, rx_name):
    run_command(f"regress keep {run_directory} new-case")
    rx_directory = Path("rx", rx_name)
    frames = read_yaml("new-case/case.yaml")["frames"]
    expected_snrs_db = get_frame_field(rx_directory, "snr_db_measured")
    assert [frame["rate"] for frame in frames] == get_frame_field(rx_directory, "rate")
    assert [frame["snr_db"] for frame in frames] == pytest.approx(expected_snrs_db, abs=1e-3)
    run_command("regress check new-case")


def test_a_radio_profile_gives_all_its_values():
    # No command reads a profile without opening a radio. This is the call in the Radio Sink block's description.
    from gensec.radio.settings import RadioSettings

    profile = RadioSettings.parse("uhd", 2.45e9, profile="radio/profile.yaml").profile
    expected = read_yaml("radio/profile.yaml")
    assert {name: getattr(profile, name) for name in expected} == expected


@pytest.mark.slow
def test_a_finished_sweep_is_reported_without_replacing_its_points():
    expected_points = read_json("sweep/results.json")["points"]
    Path("sweep/results.json").unlink()
    run_command(f"{SWEEP_COMMAND} --out sweep")
    # A point that was measured again would have a different decoding time.
    assert_contains(read_json("sweep/results.json")["points"], expected_points, rel=0)
    assert Path("sweep/figure.png").stat().st_size > 10_000


@pytest.mark.slow
def test_an_interrupted_sweep_resumes():
    point_lines = Path("half-sweep/points.jsonl").read_text().splitlines()[1:]
    stored_points = [json.loads(line) for line in point_lines]
    run_command(f"{SWEEP_COMMAND} --out half-sweep")
    points = read_json("half-sweep/results.json")["points"]
    assert_contains(points[:2], stored_points, rel=0)
    # The confidence intervals of new points are computed over objects, so their half-widths differ from 0.2.0's.
    finished_points = read_json("sweep/results.json")["points"]
    assert_contains(points, [omit_keys(point, "decode_ms", "half_width") for point in finished_points], rel=5e-3)
    assert [point["objects"] for point in points] == [None, None, 2, 2]


@pytest.mark.slow
def test_a_finished_sweep_is_plotted_together_with_a_new_one():
    run_command(f"{SWEEP_COMMAND} --out new")
    run_command("plot sweep new --x airtime --out both")
    table = Path("both/table.md").read_text()
    assert "uncoded analog points (sweep)" in table
    assert "uncoded analog points (new)" in table
    assert "older intervals" in Path("both/table.tex").read_text()


def test_a_finished_sweep_cannot_be_plotted_against_symbols():
    run_command("plot sweep --x symbols --out out", expected_status=2)


@pytest.mark.slow
def test_a_keypoint_store_detects_the_same_keypoints(capsys):
    command_line = "keypoints detect keypoints/store.safetensors tx/objects/sent/horse.ply --views 2 --out out"
    status = cli.run_command(command_line.split())
    error_output = capsys.readouterr().err
    if status and "facebook/dinov2-small" in error_output:
        pytest.skip(error_output)
    assert status == 0, error_output
    assert_contains(read_json("out/keypoints.json"), read_json("keypoints/keypoints.json"))


def test_a_stored_radiance_field_renders_the_same_views():
    (field_directory,) = Path("scene").glob("field-*")
    scene = read_scene(Path("photos"), 32)
    views = render_views(Path("out"), scene, StepResult(field_directory, {}, {}), 4, torch.device("cpu"))
    assert_same_files(views.directory, Path("scene-views"))


@pytest.mark.slow
def test_a_stored_radiance_field_is_neither_reused_nor_overwritten_by_a_new_fit():
    (field_directory,) = Path("scene").glob("field-*")
    step_record = (field_directory / "step.json").read_bytes()
    run_command("scene photos --size 32 --steps 60 --until field --out scene")
    assert len(list(Path("scene").glob("field-*"))) == 2
    assert (field_directory / "step.json").read_bytes() == step_record


@pytest.mark.slow
def test_an_estimator_has_the_same_nmse_on_its_training_examples(capsys):
    # With this learning rate, training leaves the weights practically unchanged.
    recipe = read_yaml("weights/estimator.yaml") | {"generator_steps": 1, "diffusion_steps": 1, "learning_rate": 1e-9}
    Path("recipe.yaml").write_text(yaml.safe_dump(recipe))
    run_command("train recipe.yaml --data channels --start-from weights/estimator.safetensors --out out")
    nmse_db = re.findall(r"NMSE (\S+) dB", capsys.readouterr().out)[-1]
    assert float(nmse_db) == pytest.approx(-35.59, abs=0.015)


@pytest.fixture(scope="module")
def script_directory(tmp_path_factory):
    """Both stored flowgraphs, compiled in one call because grcc takes seconds to start."""
    directory = tmp_path_factory.mktemp("flowgraphs")
    compile_flowgraphs(["loopback_awgn", "own_codec"], directory, flowgraph_directory=RELEASE_DIRECTORY / "flowgraphs")
    return directory


def assert_flowgraph_delivers_clouds(script_path, option):
    """Run a compiled flowgraph on two clouds, with its output in `out`, and assert that both arrive."""
    run_script(script_path, option, "--clouds", "tx/objects/sent", "--out", "out")
    assert get_frame_field(Path("out"), "status") == ["ok", "ok"]
    assert max(metrics["cd"] for metrics in get_frame_field(Path("out"), "metrics")) < 0.01


@pytest.mark.slow
def test_the_awgn_flowgraph_runs_at_the_given_snr(script_directory):
    assert_flowgraph_delivers_clouds(script_directory / "loopback_awgn.py", "--snr-db=18")
    assert get_frame_field(Path("out"), "snr_db_used") == pytest.approx([18, 18], abs=1)


@pytest.mark.slow
def test_the_custom_codec_flowgraph_runs_the_given_codec(script_directory):
    assert_flowgraph_delivers_clouds(script_directory / "own_codec.py", "--spec=analog")
    assert get_frame_field(Path("out"), "model_id") == [None, None]


@pytest.mark.gnuradio
@pytest.mark.parametrize("module_name", DOCUMENTED_IMPORTS)
def test_a_documented_import_resolves(module_name):
    module = importlib.import_module(module_name)
    assert module.__name__ == module_name
    assert set(DOCUMENTED_IMPORTS[module_name]) <= set(vars(module))
