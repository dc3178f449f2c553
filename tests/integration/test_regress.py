"""The `gensec regress` commands, and the project's regression cases in tests/cases."""

import shutil
from contextlib import chdir
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
import yaml

from gensec.phy.header import Header
from gensec.phy.legacy.format_1 import FORMAT_1_MODES, create_format_1_layout
from gensec.phy.modes import MODES
from gensec.phy.transmitter import Frame, modulate_burst, modulate_with_layout
from gensec_models.pointcodec.weights import load_weights, save_weights
from support import CHAIR_PATH, HORSE_PATH, REPOSITORY_ROOT, run_cli

CASES_DIRECTORY = REPOSITORY_ROOT / "tests/cases"


@pytest.mark.slow
def test_project_regression_cases_pass():
    case_count = len(list(CASES_DIRECTORY.glob("*/case.yaml")))
    assert case_count > 1
    assert run_cli("regress", "check", CASES_DIRECTORY).stdout.count("passed") == case_count


def assert_bursts_match_recording(bursts, case_name):
    """Compare the samples of `bursts` with the 16-bit recording of one of the project's cases."""
    stored_components = np.fromfile(CASES_DIRECTORY / case_name / "air.sigmf-data", "<i2") / 32767
    samples = np.concatenate([burst.samples for burst in bursts])
    np.testing.assert_allclose(samples.view(np.float32), stored_components, atol=1e-4)


def test_transmitter_reproduces_the_samples_of_phy_format_1():
    """Old loopback cases depend on this. The recording holds one noiseless burst of each mode."""
    case = yaml.safe_load((CASES_DIRECTORY / "air-format-1/case.yaml").read_text())
    bursts = []
    for mode, stored_frame in zip(FORMAT_1_MODES, case["frames"], strict=True):
        header_fields = dict(stored_frame["header"])
        header_fields["codec_bytes"] = bytes.fromhex(header_fields["codec_bytes"])
        symbols = np.sqrt(2) * np.cos(np.arange(stored_frame["rate"]) ** 2)
        frames = [Frame(symbols, Header(**header_fields))]
        bursts.append(modulate_with_layout(frames, create_format_1_layout(frames, mode)))
    assert_bursts_match_recording(bursts, "air-format-1")


def make_frame(symbol_count, header, boosted_symbol_count=0):
    """Return a frame of deterministic symbols with unit power. The first ones may have 8 times the amplitude."""
    symbols = np.cos(np.arange(symbol_count) ** 2)
    symbols[:boosted_symbol_count] *= 8
    return Frame(symbols / np.sqrt(np.mean(symbols**2)), header)


def make_format_2_bursts():
    """Return one burst of each mode. Together they use every header field."""
    full_burst = [
        make_frame(33, Header(1000 + index**2, 7, 2**31 + 5, codec_bytes=bytes(range(index % 17))))
        for index in range(64)
    ]
    frames_and_power_levels = (
        (full_burst, 0),
        ([make_frame(9001, Header(70_000, 1, length=8192 + 9001, part=1))], 0),
        ([make_frame(256, Header(3, 0, 2748, 4660, codec_bytes=b"\x9a\x81\x40", check=77), boosted_symbol_count=8)], 0),
        ([make_frame(1024, Header(4, 5))], 4),
        ([make_frame(100, None), make_frame(100, None)], 0),
        ([make_frame(32, Header(5, 1))], 0),
        ([make_frame(64, Header(6, 1))], 0),
    )
    return [
        modulate_burst(frames, mode, power_level)
        for mode, (frames, power_level) in zip(MODES, frames_and_power_levels, strict=True)
    ]


def test_transmitter_reproduces_the_samples_of_phy_format_2():
    assert_bursts_match_recording(make_format_2_bursts(), "air-format-2")


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """A directory with model.safetensors, and two cases that use it: cases/loopback and cases/rx.

    The runs that the cases came from are deleted, so the cases must be self-contained.
    """
    directory = tmp_path_factory.mktemp("workspace")
    with chdir(directory):
        weights = load_weights("default")
        save_weights(Path("model.safetensors"), weights.model, weights.metadata)
        model_option = ["--model", "model.safetensors"]
        link_options = ["--repeat", 2, "--channel", "rician", "--rate", 256]
        run_cli("loopback", CHAIR_PATH, HORSE_PATH, *link_options, *model_option, "--out", "loopback")
        run_cli("tx", CHAIR_PATH, "--snr", 10, *model_option, "--radio", "file:air", "--out", "tx")
        run_cli("rx", "--radio", "file:air", *model_option, "--estimator", "ls", "--out", "rx")
        for run_name in ("loopback", "rx"):
            run_cli("regress", "keep", run_name, f"cases/{run_name}")
            shutil.rmtree(run_name)
    return directory


@pytest.fixture
def corrupted_encoder(workspace):
    """Corrupt the encoder in the workspace's weights file for the duration of one test."""
    model_path = workspace / "model.safetensors"
    original_bytes = model_path.read_bytes()
    weights = load_weights("default")
    output_layer = weights.model.jscc_encoder.exit
    with torch.no_grad():
        output_layer.bias += 2 * torch.randn(48, generator=torch.Generator().manual_seed(0))
        output_layer.weight *= -3
    save_weights(model_path, weights.model, weights.metadata)
    yield
    model_path.write_bytes(original_bytes)


@pytest.mark.slow
def test_saved_cases_pass_without_their_runs(workspace):
    run_cli("regress", "check", workspace / "cases")


@pytest.mark.slow
def test_recording_case_stores_the_estimator_of_its_run(workspace):
    assert "estimator: ls" in (workspace / "cases/rx/case.yaml").read_text()


@pytest.mark.slow
@pytest.mark.usefixtures("corrupted_encoder")
def test_corrupted_encoder_fails_the_loopback_case_but_not_the_recording_case(workspace):
    shutil.copytree(workspace / "cases", "cases")
    assert "CD rose" in run_cli("regress", "check", "cases", "--junit", "junit.xml", expected_status=1).stdout
    suite = ElementTree.parse("junit.xml").getroot()
    failure_counts = [(test_case.get("name"), len(test_case)) for test_case in suite]
    assert failure_counts == [("cases/loopback", 1), ("cases/rx", 0)]


@pytest.mark.slow
def test_changed_symbols_fail_the_recording_case(workspace):
    shutil.copytree(workspace / "cases/rx", "case")
    np.save("case/symbols.npy", -np.load("case/symbols.npy"))
    assert "symbols differ" in run_cli("regress", "check", "case", expected_status=1).stdout
