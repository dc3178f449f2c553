"""Converts the link's messages to and from the flat dictionaries of PDUs and sockets.

The keys are a stable interface. Every transmitter message is written with the same keys, and so is every receiver
message. When reading, every key is optional, None counts as absent, and unknown keys are ignored.
"""

from collections.abc import Mapping
from typing import Any

from gensec.link.messages import (
    PLAIN_CODEC,
    Credit,
    DecodedObject,
    DecodingInfo,
    DroppedFrame,
    FailedFrame,
    Feature,
    Feedback,
    ForwardedFrame,
    FrameHeader,
    FramerInput,
    InputObject,
    Measurements,
    Message,
    Payload,
    Probe,
    Provenance,
    ReceivedFeature,
    ReceivedHeader,
    ReceivedSymbols,
    RxMessage,
    Scheduling,
    SentFrame,
    SkippedObject,
    SlotEnd,
    Tracking,
)
from gensec.phy.modes import FALLBACK_MODE
from gensec_models.base.arrays import Item
from gensec_models.base.errors import InputError

Fields = dict[str, Any]
"""A message's values by key, without its main array."""

_TX_DEFAULTS: Fields = {
    "sequence": None,
    "last": False,
    "codec_bytes": b"",
    "source": None,
    "reference": None,
    "original": None,
    "crs": None,
    "outliers_dropped": None,
    "tile": None,
    "tiles": None,
    "surface": None,
    "keypoints": None,
    "keypoint_class": None,
    "note": None,
    "pacer": None,
    "captured_s": None,
    "skipped_before": None,
    "frame_period_s": None,
    "codec": PLAIN_CODEC,
    "model_id": None,
    "check": None,
    "mode": FALLBACK_MODE.index,
    "level": 0,
    "snr_db_used": None,
    "source_bits": None,
    "headerless": None,
    "fault": None,
    "event": None,
    "run": None,
    "slot": 0,
    "start_sample": None,
    "airtime_samples": None,
}
_RX_DEFAULTS: Fields = {
    "reliability": None,
    "header": "off",
    "sequence": None,
    "run": None,
    "codec": None,
    "model_id": None,
    "check": None,
    "codec_bytes": b"",
    "captured_s": None,
    "skipped_before": None,
    "length": None,
    "lost_parts": (),
    "damaged": False,
    "snr_db": None,
    "noise_only_snr_db": None,
    "clipped_share": None,
    "mode": None,
    "start_sample": None,
    "airtime_samples": None,
    "event": "received",
    "slot": 0,
    "pacer": None,
    "symbols": None,
    "tile": None,
    "tiles": None,
    "slices": None,
    "lost_slices": (),
    "fault": None,
    "forwarded": False,
    "latency_s": None,
}
_KEYS_BY_ATTRIBUTE = {
    "clipped_fraction": "clipped_share",
    "codec_hash": "check",
    "codec_id": "codec",
    "ends_burst": "last",
    "error_message": "fault",
    "flow_control_id": "pacer",
    "slice_count": "slices",
    "status": "header",
    "symbol_count": "length",
    "tile_count": "tiles",
    "tile_index": "tile",
}
"""The attributes whose key differs from their name."""


def _map_attributes_to_keys(*attributes: str) -> dict[str, str]:
    return {attribute: _KEYS_BY_ATTRIBUTE.get(attribute, attribute) for attribute in attributes}


_RECORD_TYPES = (FrameHeader, Provenance, Scheduling, ReceivedHeader, Measurements, Tracking, DecodingInfo)
_KEYS_BY_TYPE: dict[type, dict[str, str]] = {
    **{record: _map_attributes_to_keys(*record.__dataclass_fields__) for record in _RECORD_TYPES},
    InputObject: _map_attributes_to_keys("surface"),
    Feature: _map_attributes_to_keys("surface"),
    Payload: _map_attributes_to_keys("mode", "level", "snr_db_used", "source_bits", "headerless"),
    SkippedObject: _map_attributes_to_keys("mode", "level", "snr_db_used", "error_message"),
    Probe: _map_attributes_to_keys("mode", "level"),
    SentFrame: _map_attributes_to_keys("slot", "start_sample", "airtime_samples"),
    SlotEnd: _map_attributes_to_keys("slot", "flow_control_id"),
    Credit: _map_attributes_to_keys("flow_control_id", "count"),
}
"""For each type, the key of each attribute that is copied as it is."""


def flatten_message(message: Message) -> tuple[Fields, Item | None]:
    """Convert a message to its fields and its main array, which is None if the message has none."""
    if isinstance(message, InputObject | Feature | FramerInput):
        return _flatten_tx_message(message)
    if isinstance(message, SentFrame):
        fields, data = _flatten_tx_message(message.content)
        _write_attributes(fields, message)
        fields["event"] = "sent"
        return fields, data
    if isinstance(message, RxMessage):
        return _flatten_rx_message(message)
    if isinstance(message, Feedback):
        return dict(vars(message)), None
    fields = {}
    _write_attributes(fields, message)
    if isinstance(message, SlotEnd):
        fields["event"] = "slot_end"
    return fields, None


def _write_attributes(fields: Fields, *records: object) -> None:
    for record in records:
        for attribute, key in _KEYS_BY_TYPE[type(record)].items():
            fields[key] = getattr(record, attribute)


def _flatten_tx_message(message: InputObject | Feature | FramerInput) -> tuple[Fields, Item | None]:
    fields = _TX_DEFAULTS.copy()
    _write_attributes(fields, message)
    if not isinstance(message, Probe):
        _write_attributes(fields, message.header, message.provenance, message.scheduling)
    match message:
        case InputObject():
            return fields, message.item
        case Feature():
            return fields, message.values
        case Payload():
            return fields, message.symbols
    return fields, None


def _flatten_rx_message(message: RxMessage) -> tuple[Fields, Item | None]:
    fields = _RX_DEFAULTS.copy()
    _write_attributes(fields, message.header, message.measurements, message.tracking)
    if not message.header.is_verified and message.header.codec_id == PLAIN_CODEC:
        fields["codec"] = None
    if not isinstance(message, ReceivedSymbols | DroppedFrame):
        _write_attributes(fields, message.decoding)
    match message:
        case ReceivedSymbols():
            fields["reliability"] = message.reliability
            return fields, message.symbols
        case ReceivedFeature():
            return fields, message.values
        case DecodedObject():
            fields["latency_s"] = message.latency_s
            return fields, message.item
        case FailedFrame():
            fields["fault"] = message.error_message
            fields["latency_s"] = message.latency_s
        case ForwardedFrame():
            fields["forwarded"] = True
        case DroppedFrame():
            fields["event"] = "dropped"
    return fields, None


def build_message(fields: Mapping[str, Any], data: Item | None, expected_type: type) -> Message:
    """Build a message from its fields and its main array.

    Args:
        fields: The values by key.
        data: The main array, or None.
        expected_type: The message type that the consumer processes. The keys do not say whether `data` is an object,
            a feature or symbols, so this does.

    Returns:
        A message of `expected_type`, unless the `event` key or the lack of `data` indicates another type.

    Raises:
        InputError: If an object or a feature is expected, and `data` is None.
    """
    event = fields.get("event")
    if event == "slot_end":
        return SlotEnd(**_read_attributes(fields, SlotEnd))
    if event in ("received", "dropped"):
        return _build_rx_message(fields, data, expected_type)
    if expected_type in (InputObject, Feature):
        return _build_encoder_input(fields, data, expected_type)
    if expected_type in (Payload, SkippedObject, Probe):
        if data is None and not fields.get("fault"):
            return Probe(**_read_attributes(fields, Probe))
        return _build_encoded_object(fields, data)
    if event == "sent" or expected_type is SentFrame:
        return SentFrame(_build_encoded_object(fields, data), **_read_attributes(fields, SentFrame))
    if expected_type is Credit:
        return Credit(**_read_attributes(fields, Credit))
    return _build_rx_message(fields, data, expected_type)


def build_received_symbols(fields: Mapping[str, Any], symbols: Item, reliability: Item) -> ReceivedSymbols:
    """Build a demodulated frame from its fields and its two arrays."""
    return ReceivedSymbols(symbols, reliability, **_read_rx_metadata(fields))


def _read_attributes(fields: Mapping[str, Any], record_type: type) -> dict[str, Any]:
    """Return the constructor arguments of `record_type` that `fields` has a value for."""
    keys = _KEYS_BY_TYPE[record_type]
    return {attribute: fields[key] for attribute, key in keys.items() if fields.get(key) is not None}


def _read_tx_metadata(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "header": FrameHeader(**_read_attributes(fields, FrameHeader)),
        "provenance": Provenance(**_read_attributes(fields, Provenance)),
        "scheduling": Scheduling(**_read_attributes(fields, Scheduling)),
    }


def _read_rx_metadata(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "header": ReceivedHeader(**_read_attributes(fields, ReceivedHeader)),
        "measurements": Measurements(**_read_attributes(fields, Measurements)),
        "tracking": Tracking(**_read_attributes(fields, Tracking)),
    }


def _build_encoder_input(fields: Mapping[str, Any], data: Item | None, expected_type: type) -> InputObject | Feature:
    if data is None:
        raise InputError(
            "a PDU for an encoder has no data; fill its vector, or put a .npy file's bytes in its `object` field"
        )
    if expected_type is Feature:
        return Feature(data, fields.get("surface"), **_read_tx_metadata(fields))
    return InputObject(data, fields.get("surface"), **_read_tx_metadata(fields))


def _build_encoded_object(fields: Mapping[str, Any], data: Item | None) -> Payload | SkippedObject:
    metadata = _read_tx_metadata(fields)
    if data is None:
        attributes = _read_attributes(fields, SkippedObject)
        attributes.setdefault("error_message", "")
        return SkippedObject(**attributes, **metadata)
    return Payload(data, **_read_attributes(fields, Payload), **metadata)


def _build_rx_message(fields: Mapping[str, Any], data: Item | None, expected_type: type) -> RxMessage:
    if fields.get("event") == "dropped":
        return DroppedFrame(**_read_rx_metadata(fields))
    if expected_type is ReceivedSymbols and data is not None and fields.get("reliability") is not None:
        return build_received_symbols(fields, data, fields["reliability"])
    metadata = _read_rx_metadata(fields)
    decoding = DecodingInfo(**_read_attributes(fields, DecodingInfo))
    if data is None and fields.get("forwarded"):
        return ForwardedFrame(decoding, **metadata)
    if data is None:
        return FailedFrame(fields.get("fault"), decoding, fields.get("latency_s"), **metadata)
    # Data without reliabilities at a decoder's input has already been decoded, by a user's block.
    if expected_type in (ReceivedSymbols, ReceivedFeature):
        return ReceivedFeature(data, decoding, **metadata)
    return DecodedObject(data, decoding, fields.get("latency_s"), **metadata)
