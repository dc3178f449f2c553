"""Conversion of the link's messages to and from PDUs."""

from dataclasses import asdict

import numpy as np
import pmt
import pytest

from gensec.blocks.pdu import from_pdu, register_zero_copy, to_pdu
from gensec.blocks.pmt_serialization import make_pdu, read_pdu
from gensec.link.messages import (
    Credit,
    DecodedObject,
    DecodingInfo,
    DroppedFrame,
    FailedFrame,
    Feature,
    ForwardedFrame,
    FrameHeader,
    InputObject,
    Measurements,
    Payload,
    Probe,
    Provenance,
    ReceivedFeature,
    ReceivedHeader,
    ReceivedSymbols,
    Scheduling,
    SentFrame,
    SkippedObject,
    SlotEnd,
    Tracking,
)
from gensec_models.base.errors import InputError

TX_METADATA = {
    "header": FrameHeader(sequence=7, run=0, codec_id=9, model_id=3, codec_hash=4, codec_bytes=b"\0\xff"),
    "provenance": Provenance(reference=np.eye(3), keypoints=np.array([5, 2]), tile_index=0, tile_count=2),
    "scheduling": Scheduling(ends_burst=True, flow_control_id=0, frame_period_s=0.1),
}
RX_METADATA = {
    "header": ReceivedHeader(status="verified", sequence=0, codec_id=0, captured_s=1.5, skipped_before=2),
    "measurements": Measurements(symbol_count=2, lost_parts=(0, 2), snr_db=-3.5, clipped_fraction=0.25),
    "tracking": Tracking(slot=3, flow_control_id=1),
}
DECODING = DecodingInfo(symbols=np.float32([1, 2]), tile_index=1, tile_count=2, slice_count=3, lost_slices=(1,))
STRUCTURED_ITEM = np.array((np.ones((2, 2)), 3), [("pixels", "f4", (2, 2)), ("other", "i2")])
TX_KEYS = """sequence last codec_bytes source reference original crs outliers_dropped tile tiles surface keypoints
keypoint_class note pacer captured_s skipped_before frame_period_s codec model_id check mode level snr_db_used
source_bits headerless fault event run slot start_sample airtime_samples"""
RX_KEYS = """reliability header sequence run codec model_id check codec_bytes captured_s skipped_before length
lost_parts damaged snr_db noise_only_snr_db clipped_share mode start_sample airtime_samples event slot pacer symbols
tile tiles slices lost_slices fault forwarded latency_s"""

# Each message, with the type that a port which receives it expects, and its keys.
MESSAGE_CASES = [
    (InputObject(np.ones((4, 3), np.float32), np.zeros((2, 3)), **TX_METADATA), InputObject, TX_KEYS),
    (Feature(STRUCTURED_ITEM, **TX_METADATA), Feature, TX_KEYS),
    (Payload(np.float32([1, -1]), 2, 1, 4.5, 80, np.float32([-1, 1]), **TX_METADATA), Payload, TX_KEYS),
    (SkippedObject("too large", 2, 1, 4.5, **TX_METADATA), Payload, TX_KEYS),
    (Probe(), Payload, TX_KEYS),
    (SentFrame(Payload(np.ones(2), **TX_METADATA), 1, 256, 900), DecodedObject, TX_KEYS),
    (SentFrame(SkippedObject("too large", **TX_METADATA), slot=1), DecodedObject, TX_KEYS),
    (ReceivedSymbols(np.float32([1, 2]), np.float32([0, 0.5]), **RX_METADATA), ReceivedSymbols, RX_KEYS),
    (ReceivedFeature(np.ones((2, 2), np.float32), DECODING, **RX_METADATA), ReceivedFeature, RX_KEYS),
    (DecodedObject(STRUCTURED_ITEM, DECODING, 0.25, **RX_METADATA), DecodedObject, RX_KEYS),
    (FailedFrame("wrong codec", DECODING, 0.25, **RX_METADATA), ReceivedFeature, RX_KEYS),
    (ForwardedFrame(DECODING, **RX_METADATA), DecodedObject, RX_KEYS),
    (DroppedFrame(), ReceivedSymbols, RX_KEYS),
    (SlotEnd(3, flow_control_id=0), ReceivedSymbols, "slot pacer event"),
    (Credit(0, count=5), Credit, "pacer count"),
]


@pytest.mark.parametrize(("message", "expected_type"), [case[:2] for case in MESSAGE_CASES])
def test_messages_survive_a_round_trip_through_a_pdu(message, expected_type):
    restored = from_pdu(to_pdu(message), expected_type)
    assert type(restored) is type(message)
    np.testing.assert_equal(asdict(restored), asdict(message))


@pytest.mark.parametrize(("message", "expected_keys"), [case[::2] for case in MESSAGE_CASES])
def test_pdus_have_the_keys_of_release_0_3_0(message, expected_keys):
    fields, _ = read_pdu(to_pdu(message))
    assert set(fields) - {"object", "row_shape"} == set(expected_keys.split())


@pytest.mark.parametrize("expected_type", [InputObject, Feature, Payload, ReceivedFeature, DecodedObject])
def test_every_pdu_key_is_optional(expected_type):
    data = np.float32([1, -1])
    message = from_pdu(make_pdu({"sequence": None, "unknown_key": 1}, data), expected_type)
    np.testing.assert_equal(asdict(message), asdict(expected_type(data)))


def test_an_encoder_input_without_data_is_rejected():
    with pytest.raises(InputError, match="has no data"):
        from_pdu(make_pdu({"sequence": 0}), InputObject)


def test_a_very_large_source_is_not_copied_into_pdus():
    scan = np.zeros((2_000_000, 3))
    register_zero_copy(scan)
    pdu = to_pdu(InputObject(scan, provenance=Provenance(reference=scan)))
    assert len(pmt.serialize_str(pdu)) < 2000
    restored = from_pdu(pdu, InputObject)
    assert restored.item is restored.provenance.reference is scan


def test_received_symbols_have_the_documented_pdu_fields():
    header = ReceivedHeader(status="failed")
    frame = ReceivedSymbols(
        np.float32([1, 2]), np.float32([0, 0.5]), header=header, measurements=Measurements(snr_db=4.0)
    )
    fields, data = read_pdu(to_pdu(frame))
    assert data.tolist() == [1, 2]
    assert fields["header"] == "failed"
    assert fields["sequence"] is None
    assert fields["snr_db"] == 4
    assert fields["codec"] is None
