"""Small signal processing functions. The compiled ones can also be called from other Numba kernels."""

from typing import Any, Protocol

import numpy as np

from gensec_models.base.arrays import ComplexArray, FloatArray
from gensec_models.base.compiled import njit_fastmath

EPSILON = 1e-100
"""Added to a power or an energy that may be 0, before a division or a logarithm."""


class ComplexScalar(Protocol):
    """A Python or NumPy complex number of any precision."""

    @property
    def real(self) -> Any:
        """The real part."""

    @property
    def imag(self) -> Any:
        """The imaginary part."""


@njit_fastmath
def compute_power(value: ComplexScalar) -> float:
    """Return `abs(value) ** 2`, without taking a square root."""
    power: float = value.real * value.real + value.imag * value.imag
    return power


@njit_fastmath
def make_phasor(phase_cycles: float) -> complex:
    """Return `exp(2j * pi * phase_cycles)`."""
    return complex(np.cos(2 * np.pi * phase_cycles), np.sin(2 * np.pi * phase_cycles))


@njit_fastmath
def make_phase_ramp(cycles_per_sample: float, sample_count: int) -> ComplexArray:
    """Return `sample_count` complex64 samples of a unit-amplitude tone that starts at phase 0."""
    ramp = np.empty(sample_count, np.complex64)
    phasor = 1 + 0j
    phasor_step = make_phasor(cycles_per_sample)
    for index in range(sample_count):
        ramp[index] = phasor
        phasor *= phasor_step
    return ramp


def shift_frequency(samples: ComplexArray, cycles_per_sample: float) -> ComplexArray:
    """Return `samples` shifted up in frequency by `cycles_per_sample`. The first sample keeps its phase."""
    return samples * make_phase_ramp(float(cycles_per_sample), len(samples))


def clip_iq(samples: ComplexArray, limit: float = 1.0) -> ComplexArray:
    """Return `samples` as complex64, with I and Q clipped separately to +/-`limit`, as a data converter does."""
    components = samples.astype(np.complex64, copy=False).view(np.float32)
    clipped: ComplexArray = np.clip(components, -limit, limit).view(np.complex64)
    return clipped


@njit_fastmath
def interpolate_peak(values: FloatArray, peak_index: int) -> float:
    """Locate a peak between samples, by fitting a parabola through it and its two neighbors.

    Returns:
        The position of the parabola's maximum relative to `peak_index`. It is 0 if the peak is at an end of `values`,
        or if the parabola has no maximum.
    """
    if not 0 < peak_index < len(values) - 1:
        return 0.0
    left: float = values[peak_index - 1]
    center: float = values[peak_index]
    right: float = values[peak_index + 1]
    curvature = left - 2 * center + right
    return (left - right) / (2 * curvature) if curvature < 0 else 0.0
