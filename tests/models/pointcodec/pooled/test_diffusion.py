"""The noise schedule of the paper's diffusion decoder."""

import numpy as np
import pytest

from gensec_models.pointcodec.pooled.diffusion import PooledDiffusionDecoder
from gensec_models.pointcodec.weights import load_weights


@pytest.fixture(scope="module")
def decoder():
    return load_weights("pooled").model.diffusion_decoder


def test_full_schedule_visits_every_step_in_descending_order(decoder: PooledDiffusionDecoder):
    assert [level.time for level in decoder.make_schedule(2000)] == list(range(1999, -1, -1))


def test_short_schedule_starts_at_end_of_published_forward_process(decoder: PooledDiffusionDecoder):
    expected_signal_power = np.prod(1 - np.linspace(1e-4, 1e-2, 2000))
    assert decoder.make_schedule(8)[0].signal_weight ** 2 == pytest.approx(expected_signal_power, rel=1e-4)
