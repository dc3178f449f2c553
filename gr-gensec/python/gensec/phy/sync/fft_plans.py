"""Reusable FFTW plans for the transforms that every block of a stream needs.

SciPy's FFTs take twice as long, partly because of page faults.
"""

from functools import lru_cache
from threading import get_ident

import pyfftw

from gensec_models.base.arrays import ComplexArray


class FftPlan:
    """An unscaled complex64 FFT of each row of a fixed buffer.

    Attributes:
        input: Shape (row_count, fft_size). Fill it before each call of `execute`.
    """

    def __init__(self, row_count: int, fft_size: int, inverse: bool) -> None:
        self.input: ComplexArray = pyfftw.empty_aligned((row_count, fft_size), "complex64")
        self._output: ComplexArray = pyfftw.empty_aligned((row_count, fft_size), "complex64")
        direction = "FFTW_BACKWARD" if inverse else "FFTW_FORWARD"
        # With FFTW_MEASURE, the plan would differ from run to run, and so would the last digits of the results.
        self._plan = pyfftw.FFTW(self.input, self._output, direction=direction, flags=["FFTW_ESTIMATE"])

    def execute(self) -> ComplexArray:
        """Transform `input`, and return the output buffer, which the next call overwrites."""
        self._plan.execute()
        return self._output


@lru_cache(maxsize=32)
def _get_plan_for_thread(row_count: int, fft_size: int, inverse: bool, _thread_id: int) -> FftPlan:
    return FftPlan(row_count, fft_size, inverse)


def get_fft_plan(row_count: int, fft_size: int, inverse: bool = False) -> FftPlan:
    """Return the calling thread's cached plan. Threads do not share plans, since each plan has its buffers."""
    return _get_plan_for_thread(row_count, fft_size, inverse, get_ident())
