"""95% confidence intervals of a mean over objects."""

import numpy as np
from scipy.special import stdtrit

from gensec_models.base.arrays import FloatArray

_LOWER_PROBABILITY = 0.025
_UPPER_PROBABILITY = 0.975
_RESAMPLE_COUNT = 999
# Samples with a size outside this range get Student's interval alone.
_MIN_BOOTSTRAP_SAMPLE_SIZE = 6
_MAX_BOOTSTRAP_SAMPLE_SIZE = 2000
_MAX_STANDARD_ERROR_RATIO = 10
"""A resample is ignored if its standard error is this many times smaller than the sample's. One that misses the only
outage has almost no variance, and its t statistic would dominate the quantiles."""


def _compute_bootstrap_t_quantile(values: FloatArray, standard_error: float) -> float:
    """Return the larger magnitude of the 2.5% and 97.5% quantiles of the bootstrapped t statistic."""
    count = len(values)
    indices = np.random.default_rng(0).integers(count, size=(_RESAMPLE_COUNT, count))
    resamples = (values - np.mean(values))[indices]
    resample_errors = resamples.std(axis=1, ddof=1) / np.sqrt(count)
    has_variance = resample_errors > standard_error / _MAX_STANDARD_ERROR_RATIO
    t_statistics = resamples.mean(axis=1)[has_variance] / resample_errors[has_variance]
    return float(np.abs(np.quantile(t_statistics, (_LOWER_PROBABILITY, _UPPER_PROBABILITY))).max())


def compute_half_width(values: FloatArray) -> float:
    """Return half the width of the 95% confidence interval of the mean of `values`.

    It is Student's interval, or the longer side of the bootstrap-t interval if that is wider. Student's interval alone
    is too narrow for skewed metrics, such as the Chamfer distances of a dozen objects.

    Args:
        values: Independent observations, shape (count,).

    Returns:
        The half width in the unit of `values`. It is 0 for a single value and for identical values.
    """
    count = len(values)
    if count < 2:
        return 0.0
    standard_error = np.std(values, ddof=1) / np.sqrt(count)
    if standard_error == 0:
        return 0.0
    quantile = stdtrit(count - 1, _UPPER_PROBABILITY)
    if _MIN_BOOTSTRAP_SAMPLE_SIZE <= count <= _MAX_BOOTSTRAP_SAMPLE_SIZE:
        quantile = max(quantile, _compute_bootstrap_t_quantile(values, standard_error))
    return float(quantile * standard_error)
