from itertools import product

import numpy as np
import pytest

from gensec.sweeps.confidence_intervals import compute_half_width
from gensec.sweeps.config import SweepConfig
from gensec.sweeps.points import SweepPoint
from gensec.sweeps.traces import Trace
from gensec_models.base.metric import Metric

# The title has characters that LaTeX, HTML and matplotlib treat specially.
SWEEP_CONFIG = SweepConfig.model_validate({"title": "50% & <b>$", "curves": [{"codec": "any"}], "x": "rate"})
RELATIVE_OBJECT_ERRORS = np.array([1.0, 2, 4, 8])


def make_point(snr_db, rate, rate_factor):
    errors = RELATIVE_OBJECT_ERRORS * (rate_factor / rate) ** 0.5
    return SweepPoint(
        curve=0,
        channel="awgn",
        snr_db=snr_db,
        rate=rate,
        options={},
        frames=4,
        outages=0,
        airtime_samples=4000 + rate,
        decode_ms=1,
        mean={"mse": errors.mean()},
        half_width={"mse": compute_half_width(errors)},
        objects=4,
        payload_reals=rate,
        reals_per_element=rate / 100,
        bandwidth_ratio=rate / 600,
        by_object={"mse": errors.tolist()},
    )


@pytest.fixture(scope="session")
def make_trace():
    """Return a function that makes a trace of four objects, whose error falls with the square root of the rate.

    The trace needs `rate_factor` times the default trace's rate for the same error.
    """

    def make(label, rate_factor=1.0, rates=(32, 256, 2048, 16_384), snrs_db=(0,)):
        return Trace(
            label=label,
            points=[make_point(snr_db, rate, rate_factor) for snr_db, rate in product(snrs_db, rates)],
            curve=SWEEP_CONFIG.curves[0],
            sweep=SWEEP_CONFIG,
            metrics={"mse": Metric("MSE", never_negative=True)},
            provenance="",
            sources_hash="same objects",
        )

    return make
