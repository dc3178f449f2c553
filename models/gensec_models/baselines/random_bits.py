"""A check of the link itself: random bits, whose error rates can be compared with theory."""

import zlib
from pathlib import Path

import numpy as np

from gensec_models.base.arrays import IntArray, Item
from gensec_models.base.metric import Scores
from gensec_models.baselines import fixed_modulation
from gensec_models.baselines.objects.codecs import FIXED_MODULATION_RATES
from gensec_models.baselines.options import validate_choice
from gensec_models.clouds.modality import Clouds
from gensec_models.codecs.interface import Codec, Encoded, Received


def _generate_bits(item: Item, bit_count: int) -> IntArray:
    """Return pseudo-random bits that are seeded by `item`, so that the scorer can generate them again."""
    return np.random.default_rng(zlib.crc32(item.tobytes())).integers(2, size=bit_count)


class RandomBits(Codec):
    """Sends pseudo-random bits, and scores their error rate. An input file only seeds them.

    Args:
        modulation: `bpsk`, `qpsk` or `16qam`.
        ldpc: Whether the bits are coded at rate 1/2. The metric is then the frame error rate, and else the bit's.
    """

    rates = FIXED_MODULATION_RATES
    equaliser = "zero-forced"
    suffixes = Clouds.suffixes

    def __init__(self, modulation: str = "bpsk", ldpc: bool = False) -> None:
        self._modulation = validate_choice("modulation", modulation, fixed_modulation.BITS_PER_SYMBOL)
        self._uses_ldpc = ldpc
        self.name = f"{modulation}, LDPC" if ldpc else f"{modulation}, uncoded"

    def load(self, path: Path) -> Item:
        """Return the file's CRC-32 as an array of one number."""
        return np.array([zlib.crc32(path.read_bytes())], float)

    def encode(self, item: Item, snr_db: float, rate: int) -> Encoded:
        """Fill `rate` real symbols with the bits that `item` seeds."""
        information_bit_count = fixed_modulation.count_information_bits(rate, self._modulation)
        if self._uses_ldpc:
            return Encoded(fixed_modulation.encode_frame(_generate_bits(item, information_bit_count), self._modulation))
        symbols = fixed_modulation.map_bits(_generate_bits(item, 2 * information_bit_count), self._modulation)
        return Encoded(fixed_modulation.normalize_power(symbols))

    def decode(self, received: Received) -> Item | None:
        """Return the decoded bits, or the hard decisions if there is no code."""
        if self._uses_ldpc:
            return fixed_modulation.decode_frame(received, self._modulation)
        llrs = fixed_modulation.compute_llrs(received.symbols, received.snr, self._modulation)
        return (llrs > 0).astype(int)

    def metrics(self, sent: Item, received: Item) -> Scores:
        """Return whether the frame has an error, or without a code the fraction of wrong bits."""
        bit_error_rate = float(np.mean(received != _generate_bits(sent, len(received))))
        if self._uses_ldpc:
            return {"frame_error_rate": float(bit_error_rate > 0)}
        return {"bit_error_rate": bit_error_rate}

    def outage_metrics(self, sent: Item) -> Scores:
        """Score a failed frame as a frame error, or as guessed bits."""
        return {"frame_error_rate": 1.0} if self._uses_ldpc else {"bit_error_rate": 0.5}
