"""From symbols to objects: the receiving end of the link, after the modem."""

from collections.abc import Sequence

import numpy as np

from gensec.link.messages import (
    TILED,
    DecodedObject,
    DecodingInfo,
    Event,
    FailedFrame,
    ReceivedFeature,
    ReceivedHeader,
    ReceivedSymbols,
    RxMessage,
)
from gensec.link.timestamps import measure_latency_s
from gensec.link.warm_up import warm_up_codec
from gensec_models.base.arrays import Item
from gensec_models.base.medium import Tile
from gensec_models.codecs.dispatch import CodecOrDispatcher, resolve_decoder
from gensec_models.codecs.identity import compute_codec_hash, get_codec_id
from gensec_models.codecs.interface import Codec, get_modality
from gensec_models.codecs.legacy.release_0_2 import load_legacy_codec
from gensec_models.codecs.link_aware import BatchCodec, DecodeContext
from gensec_models.codecs.stages import equalize_symbols, run_decoder, run_generation


def _get_header_codec_id(header: ReceivedHeader) -> int | None:
    """Return the codec identifier in a header, without the flag for tiles, or None if the header is not verified."""
    return header.codec_id % TILED if header.is_verified else None


def _parse_codec_bytes(codec: Codec, header: ReceivedHeader) -> tuple[Tile | None, bytes | None]:
    """Return a header's tile position and side information, both None if it is not verified. May raise ValueError."""
    if not header.is_verified:
        return None, None
    may_have_tile = header.codec_id >= TILED or not codec.capabilities.sends_side_info
    return get_modality(codec).parse_header_metadata(header.codec_bytes, may_have_tile)


def _describe_codec_mismatch(codec: Codec, header: ReceivedHeader) -> str | None:
    """Return how a verified header shows that its frame is from another codec or other weights, or else None."""
    sent_codec_id = _get_header_codec_id(header)
    if sent_codec_id != get_codec_id(codec):
        return f"sent by codec {sent_codec_id}, but the receiver has codec {get_codec_id(codec)}; use the same --codec"
    if header.model_id is not None and codec.model_id is not None and header.model_id != codec.model_id:
        return (
            f"sent with model {header.model_id:04x}, but the receiver has model {codec.model_id:04x}; "
            "use the same --model"
        )
    if header.codec_hash is not None and header.codec_hash != compute_codec_hash(codec):
        return "sent with another codec or other weights: the identifiers match, but the hash in the header differs"
    return None


def _build_failed_frame(
    frame: RxMessage, error_message: str, decoding: DecodingInfo, frame_latency_s: float | None = None
) -> FailedFrame:
    return FailedFrame(
        error_message,
        decoding,
        frame_latency_s,
        header=frame.header,
        measurements=frame.measurements,
        tracking=frame.tracking,
    )


def _validate_output(codec: Codec, frame: ReceivedFeature, output: Item) -> DecodedObject | FailedFrame:
    """Wrap a codec's output for `frame` as a decoded object, or as a failed frame if it is not a valid object."""
    item = np.asarray(output)
    error_message = get_modality(codec).get_validation_error(item)
    frame_latency_s = measure_latency_s(frame.header.captured_s)
    if error_message is not None:
        return _build_failed_frame(frame, error_message, frame.decoding, frame_latency_s)
    return DecodedObject(
        item,
        frame.decoding,
        frame_latency_s,
        header=frame.header,
        measurements=frame.measurements,
        tracking=frame.tracking,
    )


class Listener:
    """The link's decoder: it checks that a frame is for this codec and these weights, equalizes it, and decodes it.

    A frame that fails becomes a `FailedFrame`, which gives the reason. Events of other types pass unchanged.

    Args:
        codec: A codec or a dispatcher.
    """

    def __init__(self, codec: CodecOrDispatcher) -> None:
        warm_up_codec(codec)
        self.codec = codec
        self._legacy_codecs_by_id: dict[int, Codec] = {}
        # What the latest verified header showed. A frame without a header is assumed to be from the same transmitter.
        self._last_codec = resolve_decoder(codec, None)
        self._last_mismatch: str | None = None

    def _select_codec(self, header: ReceivedHeader) -> Codec:
        """Return the codec for a frame, with release 0.2.0's weights if the header names those."""
        codec = resolve_decoder(self.codec, _get_header_codec_id(header))
        if header.model_id in (None, codec.model_id):
            return codec
        codec_id = get_codec_id(codec)
        if codec_id not in self._legacy_codecs_by_id:
            self._legacy_codecs_by_id[codec_id] = load_legacy_codec(codec)
        legacy_codec = self._legacy_codecs_by_id[codec_id]
        return legacy_codec if legacy_codec.model_id == header.model_id else codec

    def _check_frame(self, codec: Codec, frame: ReceivedSymbols) -> str | None:
        """Return why `codec` cannot decode this frame, or None. A verified header also updates the listener's state."""
        if frame.header.is_verified:
            self._last_codec = codec
            self._last_mismatch = _describe_codec_mismatch(codec, frame.header)
        elif frame.measurements.lost_parts:
            return "none of its segments had a header, so their positions in the payload are unknown"
        elif codec is not self._last_codec:
            return f"its header is missing, and the frame before it was of the codec {self._last_codec.name}"
        if self._last_mismatch is not None:
            return self._last_mismatch
        symbol_count = len(frame.symbols)
        if not codec.capabilities.variable_length and symbol_count not in codec.rates:
            return f"its length of {symbol_count} symbols is not a rate of this codec"
        return None

    def decode(self, frame: Event) -> Event:
        """Run the first stage, which turns `ReceivedSymbols` into a `ReceivedFeature` or a `FailedFrame`."""
        if not isinstance(frame, ReceivedSymbols):
            return frame
        header = frame.header
        codec = self._select_codec(header)
        error_message = self._check_frame(codec, frame)
        if error_message is not None:
            return _build_failed_frame(frame, error_message, DecodingInfo(symbols=frame.symbols))
        try:
            tile, side_info = _parse_codec_bytes(codec, header)
        except ValueError:
            return _build_failed_frame(frame, "its header holds no valid pose", DecodingInfo(symbols=frame.symbols))

        received = equalize_symbols(codec.equaliser, frame.symbols, frame.reliability, side_info)
        decoded = run_decoder(codec, received, DecodeContext(low_latency=bool(header.captured_s)))
        decoding = DecodingInfo(
            symbols=received.symbols,
            tile_index=None if tile is None else tile.tile_index,
            tile_count=None if tile is None else tile.tile_count,
            slice_count=decoded.slice_count,
            lost_slices=decoded.erased_slices,
        )
        if decoded.feature is None:
            all_erased = len(decoded.erased_slices) == decoded.slice_count
            error_message = "no slice arrived intact" if all_erased else "the codec could not decode it"
            return _build_failed_frame(frame, error_message, decoding)
        feature = np.asarray(decoded.feature)
        return ReceivedFeature(
            feature, decoding, header=header, measurements=frame.measurements, tracking=frame.tracking
        )

    def generate_output(self, frame: Event) -> Event:
        """Run the second stage, which turns a `ReceivedFeature` into a `DecodedObject` or a `FailedFrame`."""
        if not isinstance(frame, ReceivedFeature):
            return frame
        codec = self._select_codec(frame.header)
        _, side_info = _parse_codec_bytes(codec, frame.header)
        return _validate_output(codec, frame, run_generation(codec, frame.values, side_info))

    def receive(self, frame: Event) -> Event:
        """Run both stages, which turn `ReceivedSymbols` into a `DecodedObject` or a `FailedFrame`."""
        return self.generate_output(self.decode(frame))

    def receive_all(self, frames: Sequence[Event]) -> list[Event]:
        """Return the result of `receive` for each frame, generated in one batch if the codec supports that."""
        if not isinstance(self.codec, BatchCodec):
            return [self.receive(frame) for frame in frames]
        events = [self.decode(frame) for frame in frames]
        features_by_index = {index: event for index, event in enumerate(events) if isinstance(event, ReceivedFeature)}
        outputs = self.codec.generate_batch([feature.values for feature in features_by_index.values()])
        for (index, feature), output in zip(features_by_index.items(), outputs, strict=True):
            events[index] = _validate_output(self.codec, feature, output)
        return events
