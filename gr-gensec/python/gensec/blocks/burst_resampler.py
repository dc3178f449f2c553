"""Resampling of length-tagged bursts, for a USRP whose sample rate differs from the modem's."""

from fractions import Fraction

import numpy as np
import pmt
from scipy.signal import resample_poly

from gensec.blocks.base import Block, halt_flowgraph_on_error
from gensec.blocks.output_queue import OutputQueue
from gensec.phy.dsp import clip_iq
from gensec.radio.devices import LENGTH_TAG
from gensec.radio.resampling import CLIP_AMPLITUDE, design_low_pass_filter
from gensec_models.base.arrays import ComplexArray


class BurstResampler(Block):
    """Resamples each burst separately. A stream filter would hold a burst's last samples until the next burst.

    Inputs:
        stream: Bursts without gaps, each with a length tag on its first sample.

    Outputs:
        stream: The same bursts with `ratio` times as many samples, clipped to the DAC's range, with new length tags.
    """

    def __init__(self, ratio: Fraction) -> None:
        super().__init__(stream_in=True, stream_out=True)
        self._ratio = ratio
        self._taps = design_low_pass_filter(ratio.numerator)

    def start(self) -> bool:
        """Reset the state, since a radio's blocks are reused in several flowgraphs."""
        self._output_queue = OutputQueue()
        self._burst_chunks: list[ComplexArray] = []
        self._missing_sample_count = 0
        return True

    def forecast(self, _: int, input_count: int) -> list[int]:
        """Require input only when no output is pending."""
        required_samples = 0 if self._output_queue.pending_sample_count else 1
        return [required_samples] * input_count

    @halt_flowgraph_on_error
    def general_work(self, inputs: list[ComplexArray], outputs: list[ComplexArray]) -> int:
        """Write pending output, after reading more of the current burst if there is none."""
        if not self._output_queue.pending_sample_count:
            self._read_burst_chunk(inputs[0])
            if not self._missing_sample_count:
                self._resample_burst()
        return self._output_queue.write_output(self, outputs[0])

    def _read_burst_chunk(self, samples: ComplexArray) -> None:
        """Consume the input up to the end of the current burst."""
        if not self._missing_sample_count:
            (length_tag,) = self.get_tags_in_window(0, 0, 1, pmt.intern(LENGTH_TAG))
            self._missing_sample_count = pmt.to_long(length_tag.value)
        chunk = samples[: self._missing_sample_count].copy()
        self._burst_chunks.append(chunk)
        self._missing_sample_count -= len(chunk)
        self.consume(0, len(chunk))

    def _resample_burst(self) -> None:
        """Resample the complete burst, and queue it with its length tag."""
        burst = np.concatenate(self._burst_chunks)
        resampled = resample_poly(burst, self._ratio.numerator, self._ratio.denominator, window=self._taps)
        queue = self._output_queue
        queue.add_tag(queue.total_sample_count, pmt.intern(LENGTH_TAG), len(resampled))
        queue.add_samples(clip_iq(resampled, CLIP_AMPLITUDE))
        self._burst_chunks.clear()
