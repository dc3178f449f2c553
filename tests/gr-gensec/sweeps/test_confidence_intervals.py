import numpy as np
import pytest
from scipy import stats

from gensec.sweeps.confidence_intervals import compute_half_width
from gensec_tools.bench.coverage import estimate_coverage


@pytest.mark.parametrize(("sample_size", "trial_count"), [(8, 4000), (12, 1000), (64, 1000)])
@pytest.mark.parametrize("distribution", [stats.norm(30, 2), stats.lognorm(0.5)], ids=["normal", "lognormal"])
def test_intervals_cover_the_true_mean_in_95_percent_of_samples(distribution, sample_size, trial_count):
    population = distribution.ppf((np.arange(10_000) + 0.5) / 10_000)
    assert 0.92 < estimate_coverage(population, sample_size, trial_count) < 0.98


def test_small_sample_gets_the_student_interval():
    values = np.array([1.0, 2, 4, 8])
    assert compute_half_width(values) == pytest.approx(stats.t.ppf(0.975, 3) * stats.sem(values))


@pytest.mark.parametrize("sample_size", [1, 9])
def test_constant_sample_has_zero_half_width(sample_size):
    assert compute_half_width(np.ones(sample_size)) == 0
