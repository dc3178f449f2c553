"""Airtime budgets with which a baseline uses the same total airtime as a sweep's first curve."""

from dataclasses import replace
from functools import lru_cache

from gensec.link.link_adaptation import TxParameters
from gensec.link.messages import Payload
from gensec.phy.config import PhyConfig
from gensec.runs.airtime_budget import AirtimeBudget, strip_payload
from gensec.runs.codec_evaluator import CodecEvaluator

_CACHE_SIZE = 8192
"""The number of reference payloads, and of budgets, that are cached."""


class AirtimeMatcher:
    """Encodes frames with a reference codec, and provides the airtime of each as a budget for other codecs.

    Args:
        reference_evaluator: The codec and objects of the sweep's first curve.
        has_header: Whether frames have a header.
    """

    def __init__(self, reference_evaluator: CodecEvaluator, has_header: bool) -> None:
        self._reference_evaluator = reference_evaluator
        self._has_header = has_header
        self._get_cached_payload = lru_cache(_CACHE_SIZE)(self._encode_reference_payload)
        self._get_cached_budget = lru_cache(_CACHE_SIZE)(self._compute_budget)

    def get_budget(
        self, phy_config: PhyConfig, rate: int, sequence: int, tx_parameters: TxParameters
    ) -> AirtimeBudget | None:
        """Return the airtime of one frame of the reference codec, or None if that codec skips the frame's object.

        Args:
            phy_config: The PHY configuration.
            rate: The reference codec's rate, or `AUTO_RATE`.
            sequence: The frame's sequence number, which also selects the object.
            tx_parameters: What link adaptation selected for the frame.
        """
        return self._get_cached_budget(phy_config, rate, sequence, tx_parameters)

    def _encode_reference_payload(self, rate: int, source_index: int, tx_parameters: TxParameters) -> Payload | None:
        """Encode one object, and keep only what determines its airtime. None if the codec skips it."""
        payload = self._reference_evaluator.encode_source(source_index, rate or None, tx_parameters)
        return strip_payload(payload) if isinstance(payload, Payload) else None

    def _compute_budget(
        self, phy_config: PhyConfig, rate: int, sequence: int, tx_parameters: TxParameters
    ) -> AirtimeBudget | None:
        """Compute the uncached result of `get_budget`, with the frame's own sequence number in the header."""
        source_index = sequence % len(self._reference_evaluator.sources)
        payload = self._get_cached_payload(rate, source_index, tx_parameters)
        if payload is None:
            return None
        header = replace(payload.header, sequence=sequence)
        return AirtimeBudget(replace(payload, header=header), self._has_header, phy_config)
