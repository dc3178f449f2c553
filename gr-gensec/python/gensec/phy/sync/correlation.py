"""Time-domain correlation kernels for short templates.

They keep real and imaginary parts in separate rows, so that the compiler vectorizes their loops.
"""

from functools import partial

import numpy as np

from gensec.phy.dsp import ComplexScalar
from gensec_models.base.arrays import ComplexArray, FloatArray
from gensec_models.base.compiled import njit_fastmath


@njit_fastmath
def compute_dot_product(template: ComplexArray, samples: ComplexArray) -> complex:
    """Return the sum of `template[n] * samples[n]` over the length of `template`, without conjugation."""
    real_sum = np.float32(0)
    imaginary_sum = np.float32(0)
    for index in range(len(template)):
        product = template[index] * samples[index]
        real_sum += product.real
        imaginary_sum += product.imag
    return complex(real_sum, imaginary_sum)


@partial(njit_fastmath, inline="always")
def accumulate_product(
    sums: FloatArray, factor: ComplexScalar, real_parts: FloatArray, imaginary_parts: FloatArray
) -> None:
    """Add `factor * (real_parts + 1j * imaginary_parts)` to `sums`, whose two rows are real and imaginary parts."""
    for index in range(len(real_parts)):
        sums[0, index] += factor.real * real_parts[index] - factor.imag * imaginary_parts[index]
        sums[1, index] += factor.real * imaginary_parts[index] + factor.imag * real_parts[index]


@njit_fastmath
def correlate_directly(samples: ComplexArray, conjugate_template: ComplexArray) -> ComplexArray:
    """Return the correlation at each lag at which the template lies entirely within `samples`."""
    lag_count = len(samples) - len(conjugate_template) + 1
    real_parts = samples.real.copy()
    imaginary_parts = samples.imag.copy()
    sums = np.zeros((2, lag_count), np.float32)
    for start in range(len(conjugate_template)):
        end = start + lag_count
        accumulate_product(sums, conjugate_template[start], real_parts[start:end], imaginary_parts[start:end])
    correlations: ComplexArray = sums[0] + np.complex64(1j) * sums[1]
    return correlations
