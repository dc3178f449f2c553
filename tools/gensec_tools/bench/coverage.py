"""How often a sweep's 95% confidence intervals contain the true mean: `gensec bench intervals`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gensec.sweeps.chart import Chart, format_channel_title
from gensec.sweeps.confidence_intervals import compute_half_width
from gensec.sweeps.traces import read_traces
from gensec.terminal import print_table
from gensec_models.base.arrays import FloatArray
from gensec_models.base.errors import InputError

_SAMPLE_SIZES = (8, 12, 24, 64)


def estimate_coverage(population: FloatArray, sample_size: int, trial_count: int, seed: int = 0) -> float:
    """Return the fraction of random samples whose confidence interval contains the mean of the whole `population`."""
    samples = np.random.default_rng(seed).choice(population, (trial_count, sample_size))
    return float(np.mean([abs(sample.mean() - population.mean()) <= compute_half_width(sample) for sample in samples]))


def _format_coverages(populations: Sequence[FloatArray], trial_count: int) -> list[str]:
    """For each sample size, format the mean, the lowest and the highest coverage over the `populations`."""
    texts = []
    for sample_size in _SAMPLE_SIZES:
        coverages = [
            estimate_coverage(population, sample_size, trial_count, seed) for seed, population in enumerate(populations)
        ]
        texts.append(f"{np.mean(coverages):.1%} ({min(coverages):.0%} to {max(coverages):.0%})")
    return texts


def measure_coverage(sweep_directories: Sequence[Path], trial_count: int) -> None:
    """Print the coverage for each curve and channel of finished sweeps.

    The per-object metrics of each sweep point serve as one population. Points with outages are skipped.
    """
    rows = []
    for directory in sweep_directories:
        chart = Chart(read_traces([directory]))
        for trace in chart.traces:
            for channel in dict.fromkeys(point.channel for point in trace.points):
                populations = [
                    np.array(point.by_object[chart.metric_name])
                    for point in trace.points
                    if point.channel == channel and point.by_object and not point.outages
                ]
                if populations:
                    label = f"{trace.label}, {format_channel_title(channel)}"
                    rows.append([label, len(populations), *_format_coverages(populations, trial_count)])
    if not rows:
        raise InputError(
            "bench intervals: no measured SNR of these sweeps has per-object metrics and zero failed frames; "
            "give the results of a codec sweep at a higher SNR"
        )
    print_table(["curve", "points", *(f"{size} objects" for size in _SAMPLE_SIZES)], rows)
