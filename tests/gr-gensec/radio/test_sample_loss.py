"""Detection of lost samples from a stream's timing."""

import numpy as np

from gensec.radio.sample_loss import SampleLossDetector

SAMPLE_RATE_HZ = 2e6
CHUNK_SAMPLES = 20_000
CLOCK_DRIFT = 1e-4


def find_losses(delays_s):
    """Return the losses that are detected when each chunk arrives with its delay."""
    detector = SampleLossDetector(SAMPLE_RATE_HZ)
    for chunk_count, delay_s in enumerate(delays_s, start=1):
        sample_count = chunk_count * CHUNK_SAMPLES
        detector.add_observation(sample_count, sample_count / SAMPLE_RATE_HZ * (1 + CLOCK_DRIFT) + delay_s)
    return detector.find_losses()


def test_delayed_stream_has_no_loss(rng):
    jitter_s = rng.exponential(0.01, 200_000)
    delays_s = np.zeros(200_000)
    delays_s[500:800] = np.linspace(2, 0, 300)  # A stall, after which the stream catches up.
    delays_s[-5:] = 1  # A stall just before the end.
    assert find_losses(jitter_s + delays_s) == []


def test_permanent_delay_is_located_as_a_loss(rng):
    delays_s = rng.exponential(0.01, 1000)
    delays_s[500:] += 0.25
    ((first_sample, last_sample),) = find_losses(delays_s)
    assert 480 * CHUNK_SAMPLES < first_sample <= 500 * CHUNK_SAMPLES < last_sample
