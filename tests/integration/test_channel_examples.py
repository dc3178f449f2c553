"""`gensec data --channels`, which simulates training examples for channel estimators."""

import numpy as np
import pytest

from gensec_models.estimation.examples import load_examples
from gensec_tools import cli

pytestmark = pytest.mark.slow


def simulate_examples(output_directory):
    """Run the command, and return its exit status."""
    return cli.run_command(["data", "--channels", "20", "--out", str(output_directory)])


@pytest.fixture(scope="module")
def dataset_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("examples") / "data"
    assert simulate_examples(directory) == 0
    return directory


def test_true_gains_explain_the_examples_up_to_the_noise(dataset_directory):
    examples = load_examples(dataset_directory, "train")
    residuals = (examples.matched - examples.pilots * examples.gains).sum(axis=1)
    residual_powers = np.abs(residuals) ** 2 / examples.pilots.sum(axis=1)
    assert np.median(residual_powers.mean(axis=1) / examples.noise_power) == pytest.approx(1, abs=0.2)


def test_existing_examples_are_not_overwritten(dataset_directory):
    assert simulate_examples(dataset_directory) == 2
