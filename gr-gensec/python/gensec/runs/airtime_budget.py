"""Gives one codec the same total airtime as another, so that a sweep can compare them fairly."""

from bisect import bisect_right
from dataclasses import replace

import numpy as np

from gensec.link.framer import Framer
from gensec.link.messages import Payload, Provenance
from gensec.phy.burst_layout import COMMON_FRAME_LENGTHS
from gensec.phy.config import PhyConfig
from gensec.phy.header import MAX_PAYLOAD_REAL_SYMBOLS

_MAX_REAL_SYMBOLS_PER_SAMPLE = 2
"""An upper bound for the search: a complex sample carries at most two real symbols."""


def strip_payload(payload: Payload, symbol_count: int | None = None) -> Payload:
    """Return a placeholder with the same airtime as `payload`, but without its symbol values and its source object.

    Args:
        payload: The payload whose header, burst mode and power level are retained.
        symbol_count: The placeholder's length in real symbols. By default, the length of `payload`.
    """
    # A broadcast scalar needs no memory, whatever its length.
    symbols = np.broadcast_to(np.float32(1), symbol_count or payload.symbols.size)
    return replace(payload, symbols=symbols, provenance=Provenance())


class AirtimeBudget:
    """The airtime of a reference payload alone in a burst, including preamble, header, pilots and cyclic prefixes.

    Args:
        reference_payload: The payload of the codec that sets the budget.
        header: Whether frames are sent with a header.
        phy_config: The PHY that carries both payloads.

    Attributes:
        min_rate: The reference payload's length in real symbols. Another codec always gets at least this rate: the
            header format favors the point codec, and that must not penalize a codec with a longer header.
    """

    def __init__(self, reference_payload: Payload, header: bool, phy_config: PhyConfig) -> None:
        self.reference_payload = reference_payload
        self.min_rate = len(reference_payload.symbols)
        self._framer = Framer(phy_config, send_header=header)
        self._max_rates_by_header: dict[tuple[int, int, int | None], int] = {}
        self._budget_samples = self._compute_airtime_samples(reference_payload)

    def _compute_airtime_samples(self, payload: Payload) -> int:
        """Return the airtime of `payload` with the reference's sequence number, burst mode and power level."""
        reference = self.reference_payload
        header = replace(payload.header, sequence=reference.header.sequence)
        comparable_payload = replace(payload, header=header, mode=reference.mode, level=reference.level)
        sent_frames = self._framer.compute_airtime([comparable_payload])
        return sent_frames[0].airtime_samples or 0

    def fits(self, payload: Payload) -> bool:
        """Return whether the airtime of `payload` is within the budget."""
        return self._compute_airtime_samples(payload) <= self._budget_samples

    def find_max_rate(self, payload: Payload) -> int:
        """Return the largest number of real symbols that fit the budget with the header of `payload`.

        The result is never below `min_rate`.
        """
        header = payload.header
        cache_key = (len(header.codec_bytes), header.codec_id, header.model_id)
        if cache_key not in self._max_rates_by_header:
            self._max_rates_by_header[cache_key] = self._search_max_rate(payload)
        return self._max_rates_by_header[cache_key]

    def _search_max_rate(self, payload: Payload) -> int:
        """Compute the result of `find_max_rate` by binary search."""

        def exceeds_budget(rate: int) -> bool:
            return not self.fits(strip_payload(payload, rate))

        upper_bound = min(_MAX_REAL_SYMBOLS_PER_SAMPLE * self._budget_samples, MAX_PAYLOAD_REAL_SYMBOLS)
        candidate_rates = range(self.min_rate + 1, upper_bound + 1)
        max_rate = self.min_rate + bisect_right(candidate_rates, False, key=exceeds_budget)
        # A common frame length has a shorter SIGNAL field, so it may fit although a smaller rate does not.
        next_common_rate = next((length for length in COMMON_FRAME_LENGTHS if length > max_rate), None)
        if next_common_rate and not exceeds_budget(next_common_rate):
            return next_common_rate
        return max_rate
