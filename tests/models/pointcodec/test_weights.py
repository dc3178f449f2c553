"""The Chamfer distance (CD) of the shipped weights, as a function of the rate and the SNR."""

import numpy as np
import pytest

from gensec_models.clouds.dataset import DatasetSplit
from gensec_models.clouds.sources import load_sources
from gensec_models.pointcodec.weights import load_weights
from gensec_models.training.point_validation import AwgnCondition, measure_chamfer_distances


@pytest.fixture(scope="module")
def bundled_objects():
    """Each bundled object twice, so that it is sent under two noise realizations."""
    return DatasetSplit(np.array([source.points for source in load_sources([])] * 2))


@pytest.fixture(scope="module")
def default_model():
    return load_weights("default").model


@pytest.fixture(scope="module")
def pooled_weights():
    return load_weights("pooled")


@pytest.fixture(scope="module")
def default_cd_by_rate(default_model, bundled_objects):
    """The mean CD of the default model at 10 dB."""
    rates = (32, 64, 128, 256, 512, 1024)
    mean_cds = measure_chamfer_distances(
        default_model, bundled_objects, [AwgnCondition(rate, 10) for rate in rates]
    ).mean(1)
    return dict(zip(rates, mean_cds, strict=True))


def test_default_cd_decreases_with_rate(default_cd_by_rate):
    assert (np.diff(list(default_cd_by_rate.values())) < 0).all()


def test_default_cd_is_below_limit_at_rate_256(default_cd_by_rate):
    assert default_cd_by_rate[256] < 6e-3


def test_default_cd_decreases_with_snr(default_model, bundled_objects):
    conditions = [AwgnCondition(256, snr_db) for snr_db in range(-15, 21, 5)]
    assert (np.diff(measure_chamfer_distances(default_model, bundled_objects, conditions).mean(1)) < 0).all()


def test_pooled_cd_decreases_with_snr(pooled_weights, bundled_objects):
    conditions = [AwgnCondition(1024, snr_db) for snr_db in range(-15, 11, 5)]
    assert (np.diff(measure_chamfer_distances(pooled_weights.model, bundled_objects, conditions).mean(1)) < 0).all()


def test_pooled_quality_table_decreases_with_snr_at_every_rate(pooled_weights):
    assert (np.diff(pooled_weights.metadata.quality.cd) < 0).all()
