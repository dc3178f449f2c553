"""The preamble that starts every burst."""

from functools import cache

import numpy as np

from gensec.phy.numerology import OCCUPIED_FRACTION
from gensec_models.base.arrays import ComplexArray


@cache
def make_preamble(chirp_samples: int, delay_samples: float = 0.0) -> ComplexArray:
    """Return an up-chirp followed by a down-chirp, each of which sweeps the occupied band at unit power.

    Args:
        chirp_samples: The length of one chirp.
        delay_samples: A delay, which may be fractional. Samples outside the delayed preamble are 0.

    Returns:
        Shape (2 * chirp_samples,). The array is cached, so do not modify it.
    """
    times = np.arange(2 * chirp_samples) - delay_samples + 0.5
    up_phases = np.pi * OCCUPIED_FRACTION * (times % chirp_samples - chirp_samples / 2) ** 2 / chirp_samples
    phases = np.where(times < chirp_samples, up_phases, -up_phases)
    is_inside = (times >= 0) & (times < 2 * chirp_samples)
    return np.where(is_inside, np.exp(1j * phases), 0).astype(np.complex64)
