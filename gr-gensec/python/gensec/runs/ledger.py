"""Matches received frames to sent frames and computes their metrics, during a run or later for `gensec score`."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf

from gensec.link.messages import (
    Credit,
    DecodedObject,
    DroppedFrame,
    Event,
    FailedFrame,
    ForwardedFrame,
    FrameHeader,
    ReceivedFeature,
    ReceivedSymbols,
    RxMessage,
    SentFrame,
    SkippedObject,
    SlotEnd,
)
from gensec.runs.records import POSE_RESTORED_STATUSES, FrameRecord, Status
from gensec.runs.references import ReferenceLookup
from gensec_models.base.arrays import FloatArray, Item
from gensec_models.base.modality import Modality
from gensec_models.codecs.interface import CodecBase, get_modality

_NOTES_BY_HEADER_STATUS = {"failed": "the header failed its CRC", "off": "the frame was sent without a header"}


@dataclass
class Entry:
    """The result of one frame: its record for the report, and its arrays.

    Attributes:
        record: The frame's status, measurements and metrics.
        sent: The object as the user gave it.
        received: The decoded object. It is in the coordinates of `sent` if the status is `ok`, `damaged` or `partial`.
        symbols: The real symbols that were received, or, if there is no receiver, those that were sent. Shape (rate,).
        slot: The index of the slot that carried the frame.
        pacer: The flow control ID of the credit window to notify when the frame is complete.
        original: All points of the input file, if `sent` is a subset of them.
    """

    record: FrameRecord
    sent: Item | None = None
    received: Item | None = None
    symbols: FloatArray | None = None
    slot: int = 0
    pacer: int | None = None
    original: Item | None = None


def _build_record(header: FrameHeader) -> FrameRecord:
    """Return a record with the fields that a frame header carries."""
    return FrameRecord(
        sequence=header.sequence,
        run=header.run,
        model_id=header.model_id,
        captured_s=header.captured_s,
        skipped_before=header.skipped_before,
    )


def make_sent_entry(frame: SentFrame) -> Entry:
    """Build an entry from the transmitter's information about a frame."""
    content = frame.content
    provenance = content.provenance
    record = _build_record(content.header)
    record.source = provenance.source
    record.crs = provenance.crs
    record.outliers_dropped = provenance.outliers_dropped
    record.keypoint_class = provenance.keypoint_class
    record.tile = provenance.tile_index
    record.tiles = provenance.tile_count
    record.snr_db_used = content.snr_db_used
    record.start_sample = frame.start_sample
    record.airtime_samples = frame.airtime_samples
    entry = Entry(
        record,
        sent=provenance.reference,
        slot=frame.slot,
        pacer=content.scheduling.flow_control_id,
        original=provenance.original,
    )
    if isinstance(content, SkippedObject):
        record.status = "skipped"
        record.note = content.error_message
        return entry
    record.note = provenance.note
    record.mode = content.mode
    record.rate = len(content.symbols)
    record.source_bits = content.source_bits
    entry.symbols = content.symbols
    return entry


def _classify_frame(frame: RxMessage) -> tuple[Status, str | None]:
    """Return a received frame's status, and the note that explains it."""
    match frame:
        case DroppedFrame():
            return "dropped", "the frame was discarded because the decoder was slower than the stream"
        case ForwardedFrame():
            return "forwarded", None
        case FailedFrame():
            return "undecoded", frame.error_message
        case ReceivedSymbols() | ReceivedFeature():
            return "undecoded", "the frame was received, but no decoder processed it"
    decoding = frame.decoding
    if decoding.lost_slices:
        erased_count = len(decoding.lost_slices)
        return "partial", f"{erased_count} of {decoding.slice_count} slices were lost, so the object is incomplete"
    if not frame.header.is_verified:
        return "unverified", _NOTES_BY_HEADER_STATUS.get(frame.header.status)
    if frame.measurements.damaged or frame.measurements.lost_parts:
        return "damaged", "part of it was lost to dropped samples, a fade or interference, but the frame was decoded"
    return "ok", None


def make_received_entry(frame: RxMessage, modality: Modality) -> Entry:
    """Build an entry from the receiver's information about a frame.

    Args:
        frame: The frame, at any stage of decoding.
        modality: Restores a decoded object's position and scale from the frame header.
    """
    measurements = frame.measurements
    record = _build_record(frame.header)
    record.status, record.note = _classify_frame(frame)
    record.rate = measurements.symbol_count
    record.mode = measurements.mode
    record.start_sample = measurements.start_sample
    record.airtime_samples = measurements.airtime_samples
    record.snr_db_measured = measurements.snr_db
    record.snr_db_noise_only = measurements.noise_only_snr_db
    record.clipped_share = measurements.clipped_fraction
    record.lost_parts = measurements.lost_parts
    entry = Entry(record, slot=frame.tracking.slot, pacer=frame.tracking.flow_control_id)
    if not isinstance(frame, ReceivedSymbols | DroppedFrame):
        record.tile = frame.decoding.tile_index
        record.tiles = frame.decoding.tile_count
        record.slices = frame.decoding.slice_count
        record.lost_slices = frame.decoding.lost_slices
        entry.symbols = frame.decoding.symbols
    if isinstance(frame, DecodedObject | FailedFrame):
        record.latency_s = frame.latency_s
    if isinstance(frame, DecodedObject):
        codec_bytes = frame.header.codec_bytes if frame.header.is_verified else None
        entry.received = modality.postprocess_item(frame.item, codec_bytes)
    return entry


def _merge_records(tx_record: FrameRecord, rx_record: FrameRecord) -> FrameRecord:
    """Return the transmitter's record, completed with the fields that only the receiver can determine."""
    notes = [note for note in (rx_record.note, tx_record.note) if note]
    return replace(
        tx_record,
        status=rx_record.status,
        note="; ".join(notes) or None,
        snr_db_measured=rx_record.snr_db_measured,
        snr_db_noise_only=rx_record.snr_db_noise_only,
        clipped_share=rx_record.clipped_share,
        latency_s=rx_record.latency_s,
        lost_parts=rx_record.lost_parts,
        slices=rx_record.slices,
        lost_slices=rx_record.lost_slices,
    )


class Ledger:
    """Matches received frames to sent frames, and computes the metrics of each pair.

    The ledger is outside the link: it is the only component that sees both ends. A frame with a verified header is
    matched by its run and sequence number. Frames without one are matched in order of arrival when their slot ends.

    Args:
        medium: The codec, or a modality, that defines the metrics.
        file: Called exactly once for each frame, with its complete entry.
        has_receiver: False if only the transmitter's events will be added. Its frames are then complete at once.

    Attributes:
        computes_metrics: Set it to False to match frames without computing their metrics.
    """

    def __init__(self, medium: CodecBase | Modality, file: Callable[[Entry], None], has_receiver: bool = True) -> None:
        self.computes_metrics = True
        self.references: ReferenceLookup | None = None
        """A copy of the transmitter's input files, for a receiver that gets no events from the transmitter."""
        self._modality = get_modality(medium)
        self._on_result = file
        self._has_receiver = has_receiver
        self._pending_tx_entries: list[Entry] = []
        self._unidentified_rx_entries: list[Entry] = []
        self._completed_counts: Counter[int | None] = Counter()
        """The number of messages that have been fully processed, by flow control ID."""
        self._credited_counts: Counter[int | None] = Counter()
        """The value of `_completed_counts` when `add` last returned."""

    def add(self, event: Event) -> list[Credit]:
        """Process the link's next event: a sent frame, a received frame, or the end of a slot.

        Returns:
            One flow control credit for each credit window whose count of completed messages has increased.
        """
        if isinstance(event, SlotEnd):
            self.close_slot(event.slot)
            self._completed_counts[event.flow_control_id] += 1
        elif isinstance(event, SentFrame):
            self.add_sent(make_sent_entry(event))
        else:
            rx_entry = make_received_entry(event, self._modality)
            self._add_reference_metrics(rx_entry, event.header)
            self.add_received(rx_entry)
        return self._collect_credits()

    def _collect_credits(self) -> list[Credit]:
        """Return the credits that have changed since the previous call."""
        credits = [
            Credit(flow_control_id=flow_control_id, count=count)
            for flow_control_id, count in self._completed_counts.items()
            if flow_control_id is not None and count > self._credited_counts[flow_control_id]
        ]
        self._credited_counts = self._completed_counts.copy()
        return credits

    def _add_reference_metrics(self, rx_entry: Entry, header: FrameHeader) -> None:
        """If there are `references`, look up the frame's source in them, and add it and the metrics to `rx_entry`."""
        if self.references is None or not self.computes_metrics:
            return
        if rx_entry.received is None or rx_entry.record.status not in POSE_RESTORED_STATUSES:
            return
        source = self.references.find_source(header)
        if source is None:
            rx_entry.record.note = (
                "the frame has no metrics: its header does not match the reference file with its sequence number"
            )
            return
        rx_entry.sent = source.item
        rx_entry.record.metrics = self._modality.score_frame(source.item, rx_entry.received, True)

    def add_sent(self, tx_entry: Entry) -> None:
        """Add a sent frame. If there is a receiver, the frame is pending until it arrives or its slot ends."""
        if self._has_receiver:
            self._pending_tx_entries.append(tx_entry)
        else:
            self._complete_frame(tx_entry)

    def add_received(self, rx_entry: Entry) -> None:
        """Add a received frame. If it cannot belong to any pending frame of its slot, it is reported on its own."""
        self._completed_counts[rx_entry.pacer] += 1
        rx_record = rx_entry.record
        candidates = [entry for entry in self._pending_tx_entries if entry.slot == rx_entry.slot]
        for tx_entry in candidates:
            if tx_entry.record.run == rx_record.run and tx_entry.record.sequence == rx_record.sequence:
                self._pending_tx_entries = [entry for entry in self._pending_tx_entries if entry is not tx_entry]
                self._complete_frame(self._merge_entries(tx_entry, rx_entry))
                return
        if candidates and rx_record.sequence is None:
            self._unidentified_rx_entries.append(rx_entry)
        else:
            self._on_result(rx_entry)

    def _merge_entries(self, tx_entry: Entry, rx_entry: Entry) -> Entry:
        """Combine the two ends' entries of one frame, and compute its metrics."""
        record = _merge_records(tx_entry.record, rx_entry.record)
        entry = replace(tx_entry, record=record, received=rx_entry.received, symbols=rx_entry.symbols)
        if self.computes_metrics:
            self._add_metrics(entry)
        return entry

    def _add_metrics(self, entry: Entry) -> None:
        """Set the metrics in the record of `entry`, if it has both a sent and a received object."""
        if entry.sent is None or entry.received is None:
            return
        record = entry.record
        is_pose_restored = record.status in POSE_RESTORED_STATUSES
        record.metrics = self._modality.score_frame(entry.sent, entry.received, is_pose_restored) or None
        if not record.metrics:
            record.note = record.note or (
                "no metrics could be computed, for example because the received cloud has fewer points than were sent"
            )
        elif entry.original is not None and is_pose_restored:
            record.metrics |= self._modality.compute_metrics_to_original(entry.original, entry.received)

    def _complete_frame(self, entry: Entry) -> None:
        """Report the result of a sent frame, and count it for the transmitter's flow control."""
        self._on_result(entry)
        self._completed_counts[entry.pacer] += 1

    def close_slot(self, slot: float, status: Status = "lost", note: str = "the receiver detected no burst") -> None:
        """Complete all pending frames of `slot` and earlier slots.

        Frames that arrived without a verified header are first matched to the pending frames, in order.

        Args:
            slot: The index of the slot that has ended, or infinity for all slots.
            status: The status of each frame that has not arrived.
            note: The explanation of that status.
        """
        while self._pending_tx_entries and self._pending_tx_entries[0].slot <= slot:
            entry = self._pending_tx_entries.pop(0)
            was_transmitted = entry.record.status == "sent"
            if was_transmitted and self._unidentified_rx_entries:
                entry = self._merge_entries(entry, self._unidentified_rx_entries.pop(0))
            elif was_transmitted:
                record = replace(entry.record, status=status, note=note)
                entry = replace(entry, record=record, symbols=None)
            self._complete_frame(entry)
        # Any that remain are further fragments of the payloads that were just matched.
        self._unidentified_rx_entries.clear()

    def close(self) -> None:
        """Complete all pending frames. Those that have not arrived get the status `interrupted`."""
        self.close_slot(inf, "interrupted", "the run ended before the frame was received")
