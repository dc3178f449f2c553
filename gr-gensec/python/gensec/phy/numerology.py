"""The OFDM numerology and the reference signal level.

The modem counts time in samples, so the bandwidth only sets the rate at which the samples are played.
"""

import numpy as np

DEFAULT_BANDWIDTH_HZ = 1.5e6
FFT_SIZE = 64
CYCLIC_PREFIX_SAMPLES = 8
SYMBOL_SAMPLES = FFT_SIZE + CYCLIC_PREFIX_SAMPLES
"""The length of one OFDM symbol, including its cyclic prefix."""

SUBCARRIERS = np.r_[-24:0, 1:25]
"""The signed FFT bin of each column of a grid. The DC subcarrier is unused."""
SUBCARRIER_COUNT = len(SUBCARRIERS)
OCCUPIED_FRACTION = SUBCARRIER_COUNT / FFT_SIZE
"""The signal's bandwidth divided by the sample rate."""
DEFAULT_SAMPLE_RATE_HZ = DEFAULT_BANDWIDTH_HZ / OCCUPIED_FRACTION

BURST_RMS = 0.25
"""The RMS amplitude of a burst at the reference power level: 12 dB below the full scale of I or Q."""
