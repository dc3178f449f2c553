"""Measures a codec on independent channel realizations, with link adaptation already in its steady state."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice
from math import ceil

import numpy as np

from gensec.link.air import Air, SymbolAir
from gensec.link.link_adaptation import TxParameters, select_tx_parameters
from gensec.link.listener import Listener
from gensec.link.messages import EncodedObject, Event, Feature, Payload, SkippedObject
from gensec.link.sender import Sender, extract_feature, make_tx_message
from gensec.phy.channel import ChannelSettings
from gensec.phy.config import FORMAT_2
from gensec.runs.airtime_budget import AirtimeBudget, strip_payload
from gensec.runs.ledger import Entry, Ledger
from gensec_models.base.errors import InputError
from gensec_models.base.medium import Source
from gensec_models.base.metric import Scores
from gensec_models.codecs.dispatch import CodecOrDispatcher
from gensec_models.codecs.interface import get_modality
from gensec_models.codecs.link_aware import BatchCodec

_MAX_BATCH_BYTES = 2**26
"""Limits the total size of the source objects in one batch."""
_SEED_LIMIT = 2**62
"""The exclusive upper bound of a frame's channel seed."""

AirtimeBudgetProvider = Callable[[int, TxParameters], AirtimeBudget | None]
"""Returns a frame's airtime budget, or None, for its sequence number and transmit parameters."""


def _select_batch_size(codec: CodecOrDispatcher, sources: Sequence[Source]) -> int:
    """Return how many frames to encode and decode together."""
    max_batch_size = codec.max_batch_size if isinstance(codec, BatchCodec) else 1
    max_source_bytes = max(source.item.nbytes for source in sources)
    return int(np.clip(_MAX_BATCH_BYTES // max_source_bytes, 1, max_batch_size))


class CodecEvaluator:
    """Sends a set of objects through a codec and a simulated channel, for sweeps and benchmarks.

    Each object's feature is extracted once, however often the object is sent.

    Args:
        codec: The codec or dispatcher under test.
        sources: The objects to send. Frame n carries source n modulo their number.
        against_files: If an object is a subset of a file's points, also compute metrics against all points of the
            file. This is slower.
        decoder_codec: The codec that decodes, if it differs from `codec`.
        has_header: Whether frames are sent with a header.
    """

    def __init__(
        self,
        codec: CodecOrDispatcher,
        sources: Sequence[Source],
        compare_to_originals: bool = False,
        decoder_codec: CodecOrDispatcher | None = None,
        has_header: bool = True,
    ) -> None:
        self.codec = codec
        self.sources = sources
        self.modality = get_modality(codec)
        self._sender = Sender(codec, has_header=has_header)
        self._listener = Listener(decoder_codec or codec)
        self._against_files = compare_to_originals
        self._get_feature = cache(self._extract_feature)
        self._shortest_header_payloads: dict[int, Payload] = {}
        """By source index, a stripped payload with the shortest header that the source has had."""
        self._batch_size = _select_batch_size(codec, sources)

    def _extract_feature(self, source_index: int) -> Feature:
        """Preprocess one source, and run the codec's first stage on it."""
        message = make_tx_message(self.modality, self.sources[source_index])
        if not self._against_files:
            message = replace(message, provenance=replace(message.provenance, original=None))
        return extract_feature(self.codec, message)

    def _configure_sender(self, rate: int | None) -> Sender:
        """Set the sender's rate, and return the sender.

        One sender serves all rates, because a dispatcher selects its codec by the sender's frame count.
        """
        self._sender.rate = rate
        return self._sender

    def round_up_frame_count(self, min_frame_count: int) -> int:
        """Round a frame count up to a multiple of the number of sources, so that each is sent equally often."""
        source_count = len(self.sources)
        return ceil(min_frame_count / source_count) * source_count

    def encode_source(self, index: int, rate: int | None, plan: TxParameters) -> EncodedObject:
        """Encode `sources[index]`.

        Args:
            index: The index of the source.
            rate: The number of real symbols, or None to let the codec choose.
            plan: The transmit parameters that link adaptation selected.
        """
        return self._configure_sender(rate).encode(self._get_feature(index), plan)

    def _encode_within_budget(self, source_index: int, plan: TxParameters, budget: AirtimeBudget) -> EncodedObject:
        """Encode a source at the largest rate that fits an airtime budget.

        That rate depends on the header's length, which is known only after encoding. So the first attempt assumes the
        shortest header so far, and the source is encoded again if the actual header leads to another rate.
        """
        shortest = self._shortest_header_payloads.get(source_index)
        rate = budget.find_max_rate(shortest or budget.reference_payload)
        payload = self.encode_source(source_index, rate, plan)
        if isinstance(payload, SkippedObject):
            return payload
        if shortest is None or len(payload.header.codec_bytes) < len(shortest.header.codec_bytes):
            self._shortest_header_payloads[source_index] = strip_payload(payload)
            if budget.find_max_rate(payload) != rate:
                return self._encode_within_budget(source_index, plan, budget)
        if rate == budget.min_rate or budget.fits(payload):
            return payload
        reduced_rate = min(budget.find_max_rate(payload), rate)
        return self.encode_source(source_index, reduced_rate, plan)

    def _encode_batch(
        self,
        sequences: range,
        rate: int | None,
        plans: list[TxParameters],
        get_budget: AirtimeBudgetProvider | None,
    ) -> list[EncodedObject]:
        """Encode the frames with these sequence numbers. Airtime budgets apply only if the batch size is 1."""
        source_indices = [sequence % len(self.sources) for sequence in sequences]
        if self._batch_size > 1:
            features = [self._get_feature(index) for index in source_indices]
            return self._configure_sender(rate).encode_all(features, plans)
        (source_index,) = source_indices
        (plan,) = plans
        budget = get_budget(sequences[0], plan) if get_budget else None
        if budget:
            return [self._encode_within_budget(source_index, plan, budget)]
        return [self.encode_source(source_index, rate, plan)]

    def _decode_batch(self, events: list[Event]) -> list[Event]:
        """Return `events` with each received payload replaced by its decoding result."""
        if self._batch_size > 1:
            return self._listener.receive_all(events)
        return [self._listener.receive(event) for event in events]

    def evaluate_frames(
        self,
        rate: int | None,
        air: Air,
        conditions: Sequence[tuple[float, TxParameters]],
        seed: int,
        get_airtime_budget: AirtimeBudgetProvider | None = None,
    ) -> Iterator[tuple[Entry, float]]:
        """Send one frame for each of `conditions`, each over a new channel realization.

        Args:
            rate: The real symbols in each frame, or None to let the codec choose.
            air: The simulated channel.
            conditions: For each frame, the channel's true SNR in dB and the transmit parameters.
            seed: Seeds the channel realizations and the noise.
            get_airtime_budget: Provides each frame's airtime budget, which then determines the rate instead of `rate`.

        Yields:
            Each frame's result, and its decoding time in seconds, averaged over its batch.
        """
        entries: list[Entry] = []
        ledger = Ledger(self.codec, entries.append)
        frame_count = len(conditions)
        snrs_db = [snr_db for snr_db, _ in conditions]
        plans = [plan for _, plan in conditions]
        channel_seeds = np.random.default_rng(seed).integers(_SEED_LIMIT, size=frame_count)
        for start in range(0, frame_count, self._batch_size):
            stop = min(start + self._batch_size, frame_count)
            sequences = range(start, stop)
            payloads = self._encode_batch(sequences, rate, plans[start:stop], get_airtime_budget)

            events_by_frame = []
            for sequence, payload in zip(sequences, payloads, strict=True):
                air.redraw(snrs_db[sequence], int(channel_seeds[sequence]))
                header = replace(payload.header, sequence=sequence)
                events_by_frame.append(air.carry([replace(payload, header=header)]))

            channel_events = [event for frame_events in events_by_frame for event in frame_events]
            start_time_s = time.perf_counter()
            decoded_events = iter(self._decode_batch(channel_events))
            decoding_time_s = (time.perf_counter() - start_time_s) / len(sequences)

            for frame_events in events_by_frame:
                for event in islice(decoded_events, len(frame_events)):
                    ledger.add(event)
                yield entries[-1], decoding_time_s
                entries.clear()

    def evaluate_awgn(
        self, rate: int | None, snr_db: float, min_frame_count: int = 1, seed: int = 0, fed_back_db: float | None = None
    ) -> list[Entry]:
        """Send every source over a symbol-level AWGN channel, without the modem, and return each frame's result.

        Args:
            rate: The real symbols in each frame, or None to let the codec choose.
            snr_db: The channel's true SNR.
            min_frame_count: The number of frames, which is rounded up to a multiple of the number of sources.
            seed: Seeds the noise, which equals that of a sweep with the same seed.
            fed_back_db: The SNR that link adaptation assumes. By default, `snr_db`.
        """
        assumed_snr_db = snr_db if fed_back_db is None else fed_back_db
        plan = select_tx_parameters(assumed_snr_db, FORMAT_2)
        conditions = [(snr_db, plan)] * self.round_up_frame_count(min_frame_count)
        results = self.evaluate_frames(rate, SymbolAir(ChannelSettings()), conditions, seed)
        return [entry for entry, _ in results]

    def get_frame_metrics(self, entry: Entry) -> Scores:
        """Return a frame's metrics, or the modality's outage metrics if it failed, so that it counts in every mean.

        Raises:
            InputError: The first metric, by which results are ranked, is not finite.
        """
        metrics = entry.record.metrics or self._compute_outage_metrics(entry)
        if metrics:
            primary_name, primary_value = next(iter(metrics.items()))
            if primary_value is None or not np.isfinite(primary_value):
                method_name = "metrics" if entry.record.metrics else "outage_metrics"
                raise InputError(
                    f"codec {self.codec.name}: {method_name}() returned {primary_name}={primary_value}, which is not "
                    "finite; make it return a finite value for its first metric"
                )
        return metrics

    def _compute_outage_metrics(self, entry: Entry) -> Scores:
        """Return the metrics that a failed frame is assigned."""
        assert entry.sent is not None
        metrics = self.modality.outage_metrics(entry.sent)
        if entry.original is None:
            return metrics
        placeholder = self.modality.make_outage_placeholder(entry.sent)
        return metrics | self.modality.compute_metrics_to_original(entry.original, placeholder)

    def compute_mean_metric(self, metric: str, entries: Sequence[Entry]) -> float:
        """Return the mean of the metric named `metric` over `entries`, including failed frames."""
        values = [self.get_frame_metrics(entry)[metric] for entry in entries]
        return float(np.mean(np.array(values, float)))
