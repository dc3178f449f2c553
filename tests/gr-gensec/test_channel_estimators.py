"""The channel estimators that `--estimator` names, and the trial bursts on which they are measured."""

import numpy as np
import pytest

from gensec.estimation import ESTIMATOR_NAMES, open_estimator
from gensec.link.burst_trials import make_random_payload, run_estimator_trial
from gensec.phy.channel import ChannelSettings
from gensec.phy.config import FORMAT_2
from gensec.phy.impairments import IMPAIRMENT_PRESETS, Impairments
from gensec.phy.modes import MODES
from gensec_models.base.errors import InputError
from support import REPOSITORY_ROOT

TIME_VARYING_CHANNEL = ChannelSettings(kind="tdl-c", doppler_hz=50, impairments=IMPAIRMENT_PRESETS["hackrf"])


def compute_nmse_db(estimate, reference):
    return 10 * np.log10(np.sum(np.abs(estimate - reference) ** 2) / np.sum(np.abs(reference) ** 2))


@pytest.mark.parametrize(
    "impairments", [Impairments(), Impairments(carrier_offset_hz=-7e4, clock_error_ppm=35, bits=14)]
)
def test_true_gains_predict_the_received_reference_symbols(impairments, rng):
    payload = make_random_payload(0, 1024, MODES[3], rng)
    channel = TIME_VARYING_CHANNEL.model_copy(update={"impairments": impairments})
    trial = run_estimator_trial(payload, channel, 60, 1, FORMAT_2)
    received_references = np.where(trial.reference_symbols != 0, trial.received, 0)
    assert compute_nmse_db(trial.true_gains * trial.reference_symbols, received_references) < -35


@pytest.fixture(scope="module", params=[(32, 0), (8192, 5)], ids=["short", "long"])
def trial(request):
    """A very short or very long burst at 15 dB."""
    rate, mode_index = request.param
    payload = make_random_payload(0, rate, MODES[mode_index], np.random.default_rng(0))
    return run_estimator_trial(payload, TIME_VARYING_CHANNEL, 15, 2, FORMAT_2)


@pytest.fixture(scope="module")
def estimators():
    return {name: open_estimator(name) for name in ESTIMATOR_NAMES}


@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_estimator_is_accurate_at_any_burst_length(estimators, trial, name):
    gains = estimators[name](trial.received, trial.reference_symbols, trial.noise_power)
    max_nmse_db = -9 if name == "ls" else -14
    assert compute_nmse_db(gains, trial.true_gains) < max_nmse_db


@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_estimate_scales_with_the_receiver_gain(estimators, trial, name):
    gains = estimators[name](trial.received, trial.reference_symbols, trial.noise_power)
    scaled_gains = estimators[name](1e-5j * trial.received, trial.reference_symbols, 1e-10 * trial.noise_power)
    assert compute_nmse_db(scaled_gains, 1e-5j * gains) < -60


def test_unknown_estimator_is_rejected_with_the_valid_names():
    with pytest.raises(InputError, match="one of lmmse, ls"):
        open_estimator("gdse")


@pytest.mark.parametrize("path", ["README.md", "models/gensec_models/pointcodec/weights/default.safetensors"])
def test_file_without_estimator_weights_is_rejected(path):
    with pytest.raises(InputError, match="not the weights of a channel estimator"):
        open_estimator(str(REPOSITORY_ROOT / path))
