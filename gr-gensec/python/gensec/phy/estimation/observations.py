"""A burst's reference elements as a compact list, which is the input of the LMMSE estimator's regressions."""

from typing import NamedTuple

import numpy as np

from gensec.phy.dsp import compute_power
from gensec.phy.numerology import SUBCARRIER_COUNT
from gensec_models.base.arrays import ComplexArray, FloatArray, IntArray
from gensec_models.base.compiled import njit_fastmath


class Observations(NamedTuple):
    """Sufficient statistics of the reference elements. The arrays have one entry per observation, in time order.

    Attributes:
        symbol_indices: The OFDM symbol of each observation.
        columns: Its column in the grid.
        correlations: The received value times the conjugate of the reference value.
        reference_powers: The power of the reference value.
        cumulative_energy: The received energy of all observations so far. The last entry is the total.
        element_count: The number of resource elements that the observations stand for.
    """

    symbol_indices: IntArray
    columns: IntArray
    correlations: ComplexArray
    reference_powers: FloatArray
    cumulative_energy: FloatArray
    element_count: int


@njit_fastmath
def collect_observations(received: ComplexArray, reference: ComplexArray) -> Observations:
    """Return one observation for each nonzero element of `reference`. Both grids must be C-contiguous."""
    received_elements = received.ravel()
    reference_elements = reference.ravel()
    # To avoid a branch, every index is written, and is then overwritten unless the count has advanced.
    element_indices = np.empty(reference.size + 1, np.int32)
    count = 0
    for element_index in range(reference.size):
        element_indices[count] = element_index
        count += (reference_elements[element_index].real != 0) | (reference_elements[element_index].imag != 0)

    symbol_indices = np.empty(count, np.int32)
    columns = np.empty(count, np.int32)
    correlations = np.empty(count, np.complex128)
    reference_powers = np.empty(count)
    cumulative_energy = np.empty(count)
    energy = 0.0
    for index in range(count):
        received_value = np.complex128(received_elements[element_indices[index]])
        reference_value = np.complex128(reference_elements[element_indices[index]])
        symbol_indices[index], columns[index] = divmod(element_indices[index], SUBCARRIER_COUNT)
        correlations[index] = received_value * np.conj(reference_value)
        reference_powers[index] = compute_power(reference_value)
        energy += compute_power(received_value)
        cumulative_energy[index] = energy
    return Observations(
        symbol_indices=symbol_indices,
        columns=columns,
        correlations=correlations,
        reference_powers=reference_powers,
        cumulative_energy=cumulative_energy,
        element_count=count,
    )


@njit_fastmath
def sum_over_time(observations: Observations) -> Observations:
    """Merge the observations into one for each subcarrier, which is all that a static channel model needs."""
    correlations = np.zeros(SUBCARRIER_COUNT, np.complex128)
    reference_powers = np.zeros(SUBCARRIER_COUNT)
    for index in range(len(observations.columns)):
        column = observations.columns[index]
        correlations[column] += observations.correlations[index]
        reference_powers[column] += observations.reference_powers[index]
    columns = np.arange(SUBCARRIER_COUNT).astype(np.int32)
    return Observations(
        symbol_indices=np.zeros_like(columns),
        columns=columns,
        correlations=correlations,
        reference_powers=reference_powers,
        cumulative_energy=observations.cumulative_energy[-1:],
        element_count=observations.element_count,
    )


@njit_fastmath
def truncate_observations(observations: Observations, symbol_count: int) -> Observations:
    """Return the observations in the first `symbol_count` OFDM symbols."""
    count = int(np.searchsorted(observations.symbol_indices, symbol_count))
    return Observations(
        symbol_indices=observations.symbol_indices[:count],
        columns=observations.columns[:count],
        correlations=observations.correlations[:count],
        reference_powers=observations.reference_powers[:count],
        cumulative_energy=observations.cumulative_energy[:count],
        element_count=count,
    )
