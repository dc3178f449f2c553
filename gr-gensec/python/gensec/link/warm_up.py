"""Compiles or loads the Numba kernels of the modem and the codec in advance, since a real-time stream cannot wait."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np

from gensec.link.deframer import Deframer
from gensec.link.framer import Framer
from gensec.link.messages import Payload
from gensec.phy.config import FORMAT_2
from gensec.phy.dsp import shift_frequency
from gensec.terminal import print_error
from gensec_models.codecs.interface import CodecBase

_NOTICE_DELAY_S = 6
"""The user is told about a warm-up that takes longer than this."""


@contextmanager
def _notify_if_slow(notice: str) -> Iterator[None]:
    """Print `notice` to stderr if the `with` block is still running after `_NOTICE_DELAY_S`."""
    timer = threading.Timer(_NOTICE_DELAY_S, print_error, [notice])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def warm_up_codec(codec: CodecBase) -> None:
    """Run the codec's warm-up, and print a notice if it is slow."""
    with _notify_if_slow("preparing the codec; this can take a minute on first use"):
        codec.warm_up()


@cache
def warm_up_modem() -> None:
    """Run every kernel of the modem, once per process, and print a notice if that is slow.

    It modulates and receives two bursts that exercise the limiter, spreading, a dropout and an interfering tone.
    """
    with _notify_if_slow("compiling the modem; this takes about a minute on first use"):
        heavy_tailed_symbols = np.random.default_rng(0).standard_normal(4096) ** 3 / 4
        framer = Framer(FORMAT_2)
        short_slot = framer.modulate_slot([Payload(heavy_tailed_symbols[:256], mode=2)], first_sample=0)
        damaged_slot = framer.modulate_slot([Payload(heavy_tailed_symbols, mode=0, level=1)], first_sample=0)
        damaged_slot.samples[2000:3000] = 0
        stream = np.concatenate([short_slot.samples, damaged_slot.samples])
        tone = shift_frequency(np.full(len(stream), 0.01, np.complex64), 0.1)
        Deframer(FORMAT_2).push(stream + tone)
