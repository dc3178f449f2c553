"""From objects to symbols: the transmitting end of the link, up to the modem."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import count

from gensec.link.control import FEEDBACK_TIMEOUT_S, LockstepControl, StatedControl
from gensec.link.link_adaptation import TxParameters
from gensec.link.messages import (
    TILED,
    EncodedObject,
    Feature,
    FrameHeader,
    FramerInput,
    InputObject,
    Payload,
    Provenance,
    Scheduling,
    SkippedObject,
)
from gensec.link.warm_up import warm_up_codec
from gensec.phy.burst_layout import compute_max_frame_length
from gensec.phy.config import FORMAT_2
from gensec_models.base.errors import InputError
from gensec_models.base.medium import Source
from gensec_models.base.modality import Modality
from gensec_models.codecs.dispatch import CodecOrDispatcher, EncoderSelection, resolve_encoder
from gensec_models.codecs.identity import compute_codec_hash, get_codec_id
from gensec_models.codecs.interface import Codec, CodecBase, DoesNotFit, Encoded, get_modality
from gensec_models.codecs.link_aware import BatchCodec, EncodeContext
from gensec_models.codecs.stages import run_encoder, run_extraction

_MAX_AIRTIME_FRACTION = 0.8
"""The part of a live stream's frame period that a frame may take. The rest is for probes and for catching up."""
_MAX_LISTED_RATES = 16


def make_tx_message(modality: Modality, source: Source) -> InputObject:
    """Preprocess a source for the codec, and wrap it in the transmitter's first message."""
    preprocessed = modality.preprocess_item(source)
    provenance = Provenance(
        source=str(source.path).encode(errors="replace").decode(),  # A PDU holds only valid UTF-8.
        reference=source.item,
        original=source.original,
        crs=source.crs,
        outliers_dropped=source.outliers_dropped,
        tile_index=None if source.tile is None else source.tile.tile_index,
        tile_count=None if source.tile is None else source.tile.tile_count,
        keypoints=preprocessed.keypoints,
        keypoint_class=preprocessed.keypoint_class,
        note=source.note,
    )
    header = FrameHeader(codec_bytes=preprocessed.header_metadata)
    return InputObject(preprocessed.item, preprocessed.surface_points, header=header, provenance=provenance)


def in_rounds(medium: CodecBase | Modality, sources: Sequence[Source], repeat: int = 1) -> Iterator[InputObject]:
    """Yield the transmitter's input messages, with sequence numbers from 0.

    Args:
        medium: The codec, or a modality, that preprocesses each source. It does so once, however often it is sent.
        sources: The objects to send, in order.
        repeat: How many times the whole list is sent, or 0 to repeat it without end.
    """
    modality = get_modality(medium)

    @cache
    def get_message(source_index: int) -> InputObject:
        return make_tx_message(modality, sources[source_index])

    frame_count = repeat * len(sources)
    for sequence in range(frame_count) if repeat > 0 else count():
        message = get_message(sequence % len(sources))
        header = replace(message.header, sequence=sequence)
        yield replace(message, header=header, scheduling=Scheduling(ends_burst=sequence + 1 == frame_count))


def extract_feature(codec: CodecOrDispatcher, message: InputObject) -> Feature:
    """Run the codec's first stage, which depends on neither SNR nor rate.

    A dispatcher passes the object through, and the codec that it selects later runs the stage.
    """
    values = message.item
    unused_surface = message.surface
    if isinstance(codec, Codec):
        values = run_extraction(codec, message.item, message.provenance.keypoints, message.surface)
        if codec.capabilities.uses_surface_points:
            unused_surface = None
    return Feature(
        values, unused_surface, header=message.header, provenance=message.provenance, scheduling=message.scheduling
    )


def check_rate(codec: CodecBase, rate: int | None, max_rate: int | None = None) -> None:
    """Raise InputError if the codec does not have `rate`, or if `max_rate` is below the rate that it must use."""
    rates = codec.rates
    if rate and rate not in rates:
        if len(rates) <= _MAX_LISTED_RATES:
            raise InputError(f"rate={rate} is not supported by this codec; use one of {', '.join(map(str, rates))}")
        raise InputError(
            f"rate={rate} is not supported by this codec, which has {len(rates):,} rates "
            f"from {min(rates)} to {max(rates)}"
        )
    if max_rate:
        min_rate = rate or min(rates)
        if max_rate < min_rate:
            raise InputError(f"max_rate={max_rate} is below the rate {min_rate}; raise --max-rate")


def check_header_setting(codec: CodecBase, has_header: bool) -> None:
    """Raise InputError if the header is off, and the codec's payloads cannot be decoded without it."""
    if codec.capabilities.variable_length and not has_header:
        raise InputError(f"--header off: codec {codec.name} cannot be decoded without a header; use --header on")


def _clip_snr(codec: Codec, snr_db: float) -> float:
    """Clip an SNR to the range that the codec was made for."""
    min_snr_db, max_snr_db = codec.snr_range_db
    return float(min(max(snr_db, min_snr_db), max_snr_db))


def _find_largest_rate(rates: Sequence[int], max_rate: int) -> int:
    """Return the largest of `rates` up to `max_rate`, or the smallest if all exceed it."""
    if max_rate in rates:
        return max_rate
    return max((rate for rate in rates if rate <= max_rate), default=min(rates))


def _complete_header(codec: Codec, feature: Feature, side_info: bytes) -> FrameHeader:
    """Return the feature's header with the codec's identifiers and side information added."""
    codec_id = get_codec_id(codec)
    if feature.provenance.tile_count is not None and codec.capabilities.sends_side_info:
        codec_id += TILED
    return replace(
        feature.header,
        codec_id=codec_id,
        model_id=codec.model_id,
        codec_hash=compute_codec_hash(codec),
        codec_bytes=feature.header.codec_bytes + side_info,
    )


def _extract_for_selected_codec(selection: EncoderSelection, feature: Feature) -> Feature:
    """Run the first stage of the codec that a dispatcher selected, and add the selection's metadata and warning."""
    note = "; ".join(filter(None, (feature.provenance.note, selection.warning))) or None
    message = InputObject(
        selection.item,
        feature.surface,
        header=replace(feature.header, codec_bytes=feature.header.codec_bytes + selection.header_metadata),
        provenance=replace(feature.provenance, note=note),
        scheduling=feature.scheduling,
    )
    return extract_feature(selection.codec, message)


class Sender:
    """The link's encoder: it turns features into payloads, when and for the SNR that its controller says.

    A frame of a live stream never gets more symbols than its period can carry.

    Args:
        codec: A codec or a dispatcher.
        rate: The real symbols in each frame, or None to let the codec choose.
        max_rate: If set, the codec's choice is limited to this, and to the budget that the receiver feeds back.
        control: Decides when to send, and for which SNR. By default, it waits for feedback on each frame.
        has_header: False if the framer will send no header, so that the codec does not rely on side information.

    Attributes:
        waiting: The queue of features to send. The caller appends to it.
    """

    def __init__(
        self,
        codec: CodecOrDispatcher,
        rate: int | None = None,
        max_rate: int | None = None,
        control: StatedControl | None = None,
        has_header: bool = True,
    ) -> None:
        check_rate(codec, rate, max_rate)
        warm_up_codec(codec)
        self.codec = codec
        self.rate = rate
        self.control = control or LockstepControl(FORMAT_2)
        self.waiting: deque[Feature] = deque()
        self._max_rate = max_rate
        self._has_header = has_header
        self._encoded_frame_count = 0
        self._has_reprobed = False
        self._frozen_parameters: TxParameters | None = None

    def hold(self, is_on: bool) -> None:
        """Freeze link adaptation at the present SNR with no fade margin, or release it.

        The demo uses this to show the effect of an unexpected drop in SNR.
        """
        self._frozen_parameters = replace(self.control.get_tx_parameters(), fade_margin_db=0) if is_on else None

    def _select_rate(self, codec: Codec, feature: Feature, snr_db: float, plan: TxParameters) -> int:
        """Return the user's rate or the codec's choice, lowered to the budget and to a live stream's frame period."""
        requested_rate = self.rate or codec.rate_for(feature.values, snr_db)
        rate_limit = requested_rate
        if self._max_rate and not self.rate:
            rate_limit = min(rate_limit, self._max_rate, plan.max_rate or self._max_rate)
        frame_period_s = feature.scheduling.frame_period_s
        if frame_period_s:
            max_samples = _MAX_AIRTIME_FRACTION * frame_period_s * self.control.phy_config.sample_rate_hz
            rate_limit = min(rate_limit, compute_max_frame_length(plan.mode, max_samples))
        if rate_limit == requested_rate and not self.rate:
            return requested_rate
        # The user's rate was checked against a dispatcher's rates, and the selected codec may not have it.
        return _find_largest_rate(codec.rates, rate_limit)

    def encode_all(self, features: Sequence[Feature], plans: Sequence[TxParameters]) -> list[EncodedObject]:
        """Return the result of `encode` for each feature and its plan, in one batch if the codec supports that."""
        if not isinstance(self.codec, BatchCodec):
            return [self.encode(feature, plan) for feature, plan in zip(features, plans, strict=True)]
        snrs_db = [_clip_snr(self.codec, plan.snr_db) for plan in plans]
        batch = self.codec.encode_batch([feature.values for feature in features], snrs_db)
        return [self.encode(*arguments) for arguments in zip(features, plans, batch, strict=True)]

    def encode(self, feature: Feature, plan: TxParameters, ready: Encoded | None = None) -> EncodedObject:
        """Encode one feature.

        Args:
            feature: The result of the codec's first stage.
            plan: The transmit parameters: SNR, fade margin, burst mode and power level.
            ready: Symbols that were already computed in a batch. They are used if they fit the rate.

        Returns:
            A `Payload` with its header, or a `SkippedObject` if the object does not fit the rate.
        """
        selection = resolve_encoder(self.codec, feature.values, plan.snr_db, self._encoded_frame_count)
        self._encoded_frame_count += 1
        codec = selection.codec
        if codec is not self.codec:
            feature = _extract_for_selected_codec(selection, feature)
        snr_db = _clip_snr(codec, plan.snr_db)
        try:
            context = EncodeContext(
                snr_db=snr_db,
                rate=self._select_rate(codec, feature, snr_db, plan),
                fade_margin_db=max(plan.fade_margin_db, self.control.min_fade_margin_db),
                has_header=self._has_header,
                low_latency=bool(feature.scheduling.frame_period_s),
            )
            if ready is not None and len(ready.symbols) <= context.rate:
                encoded = ready
            else:
                encoded = run_encoder(codec, feature.values, context)
        except DoesNotFit as error:
            return SkippedObject(
                str(error),
                mode=plan.mode.index,
                level=plan.power_level,
                snr_db_used=snr_db,
                header=_complete_header(codec, feature, side_info=b""),
                provenance=feature.provenance,
                scheduling=feature.scheduling,
            )
        return Payload(
            encoded.symbols,
            mode=plan.mode.index,
            level=plan.power_level,
            snr_db_used=snr_db,
            source_bits=encoded.source_bits,
            headerless=encoded.headerless,
            header=_complete_header(codec, feature, encoded.side_info),
            provenance=feature.provenance,
            scheduling=feature.scheduling,
        )

    def _is_urgent(self, feature: Feature) -> bool:
        """Return whether this is a frame of a fast live stream, which serves as a probe and must not wait for one."""
        frame_period_s = feature.scheduling.frame_period_s
        return bool(self.control.poll_interval_s and frame_period_s and frame_period_s <= FEEDBACK_TIMEOUT_S)

    def next_payload(self) -> FramerInput | None:
        """Return the probe or the encoded object that may be sent now, or None if the sender must wait."""
        if not self.waiting:
            return None
        action = self.control.get_next_action()
        if action == "wait":
            return None
        feature = self.waiting[0]
        plan = self._frozen_parameters or self.control.get_tx_parameters()
        probe = self.control.make_probe()
        is_urgent = self._is_urgent(feature)
        if action == "probe" and not is_urgent:
            return probe

        payload = self.encode(feature, plan)
        # After one lost burst the fallback mode assumes a very low SNR. If that changes the object's codec or
        # skips the object, probe once more first: the receiver may well report a better SNR.
        is_degraded = isinstance(payload, SkippedObject) or payload.provenance.note != feature.provenance.note
        if is_degraded and plan.is_fallback and not is_urgent and not self._has_reprobed:
            self._has_reprobed = True
            self.control.restart_probing()
            return probe
        self._has_reprobed = False
        self.waiting.popleft()
        ends_burst = self.control.ends_burst(payload.scheduling.ends_burst)
        return replace(payload, scheduling=replace(payload.scheduling, ends_burst=ends_burst))
