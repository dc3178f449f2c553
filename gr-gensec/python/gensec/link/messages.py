"""The messages that the stages of a link exchange, with one type for each stage.

    transmitter:  InputObject -> Feature -> Payload or SkippedObject -> SentFrame
    receiver:     ReceivedSymbols -> ReceivedFeature -> DecodedObject
                  or, at any stage, FailedFrame, DroppedFrame or ForwardedFrame

In a flowgraph a message is a PDU. Its array is the PDU's vector, and the fields of the message and of its records form
one flat dictionary. A field's PDU key is its name, unless its description gives another.
`gensec.link.message_fields` implements this mapping.
"""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from gensec.phy.modes import FALLBACK_MODE
from gensec_models.base.arrays import FloatArray, IntArray, Item
from gensec_models.base.schema import Settings

PLAIN_CODEC = 1
"""The codec ID of symbols that name no codec."""
TILED = 4096
"""Added to the codec ID if the codec bytes contain a tile index before the codec's side information."""

HeaderStatus = Literal["verified", "failed", "off"]
"""Whether a frame's header passed its CRC, failed it, or was not sent."""


@dataclass(frozen=True, kw_only=True)
class FrameHeader:
    """The values that a frame's header carries from the transmitter to the receiver.

    Attributes:
        sequence: The frame's sequence number. If None, the framer assigns the next one.
        run: Identifies one start of a transmitter. The framer sets it.
        codec_id: Identifies the codec, and may include `TILED`. PDU key `codec`.
        model_id: 16 bits that identify the codec's weights.
        codec_hash: 16 further bits that distinguish codecs and weights with equal IDs. PDU key `check`.
        codec_bytes: The object's label, such as its pose and tile index, then the codec's side information.
        captured_s: The capture time of a live stream's frame, in Unix time.
        skipped_before: The total number of frames that the live stream has skipped so far.
    """

    sequence: int | None = None
    run: int | None = None
    codec_id: int = PLAIN_CODEC
    model_id: int | None = None
    codec_hash: int | None = None
    codec_bytes: bytes = b""
    captured_s: float | None = None
    skipped_before: int | None = None


# Transmitter


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """Describes the origin of an object for the scorer and the report. None of it is transmitted.

    Attributes:
        source: The path of the input file.
        reference: The object as the user gave it, which the result is scored against.
        original: All points of the file, if `reference` is a subset of them.
        crs: The coordinate reference system of a georeferenced cloud.
        outliers_dropped: The number of points that were removed as outliers.
        tile_index: The object's index among the tiles of its file. PDU key `tile`.
        tile_count: The number of tiles of its file. PDU key `tiles`.
        keypoints: The indices of the points that the semantic encoder samples first.
        keypoint_class: The object class that the keypoint detector chose.
        note: A remark for the user on how the object was sent.
    """

    source: str | None = None
    reference: Item | None = None
    original: Item | None = None
    crs: str | None = None
    outliers_dropped: int | None = None
    tile_index: int | None = None
    tile_count: int | None = None
    keypoints: IntArray | None = None
    keypoint_class: str | None = None
    note: str | None = None


@dataclass(frozen=True, kw_only=True)
class Scheduling:
    """Controls when the transmitter sends an object.

    Attributes:
        ends_burst: If True, the object does not wait for others to share its burst. PDU key `last`.
        flow_control_id: The credit window to notify when the sink has finished with the object. PDU key `pacer`.
        frame_period_s: The frame period of a live stream, which limits the object's airtime.
    """

    ends_burst: bool = False
    flow_control_id: int | None = None
    frame_period_s: float | None = None


@dataclass(frozen=True, kw_only=True)
class _TxMetadata:
    """The records that accompany an object through every stage of the transmitter."""

    header: FrameHeader = FrameHeader()
    provenance: Provenance = Provenance()
    scheduling: Scheduling = Scheduling()


@dataclass(frozen=True)
class InputObject(_TxMetadata):
    """An object that is ready for a codec's `extract_feature`.

    Attributes:
        item: The prepared object, such as a normalized point cloud.
        surface: Further points of a cloud, shape (N, 3), normalized like `item`.
    """

    item: Item
    surface: FloatArray | None = None


@dataclass(frozen=True)
class Feature(_TxMetadata):
    """The output of a codec's `extract_feature`, which is ready for its `encode`.

    Attributes:
        values: The feature. For a codec without a feature extractor, it is the object.
        surface: The input's further points if the codec did not use them. A fallback codec still may.
    """

    values: Item
    surface: FloatArray | None = None


@dataclass(frozen=True)
class Payload(_TxMetadata):
    """The channel symbols of one object, ready for the framer.

    Attributes:
        symbols: Real symbols of mean square 1, shape (rate,).
        mode: An index into the PHY's burst modes.
        level: An index into the PHY's power levels.
        snr_db_used: The SNR that the codec encoded for. None if the symbols did not come from a `Sender`.
        source_bits: The size of the compressed object, for a digital codec.
        headerless: The symbols that replace `symbols` if the framer sends no header.
    """

    symbols: FloatArray
    mode: int = FALLBACK_MODE.index
    level: int = 0
    snr_db_used: float | None = None
    source_bits: int | None = None
    headerless: FloatArray | None = None


@dataclass(frozen=True)
class SkippedObject(_TxMetadata):
    """An object that could not be encoded. It takes a sequence number, but no airtime.

    Attributes:
        error_message: Why it was skipped. PDU key `fault`.
        mode: The index of the burst mode that it would have used.
        level: The index of the power level that it would have used.
        snr_db_used: The SNR that the codec tried to encode for.
    """

    error_message: str
    mode: int = FALLBACK_MODE.index
    level: int = 0
    snr_db_used: float | None = None


@dataclass(frozen=True, kw_only=True)
class Probe:
    """A request for a burst without a payload, from which the receiver measures the channel.

    Attributes:
        mode: An index into the PHY's burst modes.
        level: An index into the PHY's power levels.
    """

    mode: int = FALLBACK_MODE.index
    level: int = 0


EncodedObject = Payload | SkippedObject
"""The result of encoding one object."""
FramerInput = Payload | SkippedObject | Probe
"""What a sender passes to the framer."""


@dataclass(frozen=True)
class SentFrame:
    """The framer's record of one object. Its PDU has the `event` "sent".

    Attributes:
        content: The payload or skipped object, with the sequence number, run and burst mode that the framer used.
        slot: The index of the slot that contains it.
        start_sample: The offset of its first burst in the sample stream. None if it was skipped.
        airtime_samples: Its share of the length of its bursts. None if it was skipped.
    """

    content: EncodedObject
    slot: int = 0
    start_sample: int | None = None
    airtime_samples: int | None = None


# Receiver


@dataclass(frozen=True, kw_only=True)
class ReceivedHeader(FrameHeader):
    """A header as the receiver read it. The inherited fields keep their defaults unless it is verified.

    Attributes:
        status: Whether the header arrived. PDU key `header`.
    """

    status: HeaderStatus = "off"

    @property
    def is_verified(self) -> bool:
        """Whether the header passed its CRC."""
        return self.status == "verified"


@dataclass(frozen=True, kw_only=True)
class Measurements:
    """What the modem measured while it received a frame. A symbol-level simulation sets only `snr_db`.

    Attributes:
        symbol_count: The payload's length in real symbols. PDU key `length`.
        lost_parts: The indices of the payload's segments that did not arrive.
        damaged: Whether part of a burst was lost, or was much weaker than the rest.
        snr_db: The mean SNR of the frame's bursts.
        noise_only_snr_db: The SNR of the first burst, relative to the noise alone.
        clipped_fraction: The largest fraction of clipped samples in any of the bursts. PDU key `clipped_share`.
        mode: The index of the first burst's mode.
        start_sample: The offset of the first burst in the sample stream.
        airtime_samples: The frame's share of the length of its bursts.
    """

    symbol_count: int | None = None
    lost_parts: tuple[int, ...] = ()
    damaged: bool = False
    snr_db: float | None = None
    noise_only_snr_db: float | None = None
    clipped_fraction: float | None = None
    mode: int | None = None
    start_sample: int | None = None
    airtime_samples: int | None = None


@dataclass(frozen=True, kw_only=True)
class Tracking:
    """Lets the sink match a received frame to a sent one, and return a flow control credit for it.

    Attributes:
        slot: The index of the slot in which the frame arrived.
        flow_control_id: The credit window to notify when the sink has finished with the frame. PDU key `pacer`.
    """

    slot: int = 0
    flow_control_id: int | None = None


@dataclass(frozen=True, kw_only=True)
class DecodingInfo:
    """What the decoder was given and what it found, as far as it got.

    Attributes:
        symbols: The decoder's input symbols, shape (rate,).
        tile_index: The object's index among the tiles of its file. PDU key `tile`.
        tile_count: The number of tiles of its file. PDU key `tiles`.
        slice_count: The number of independently decodable slices in the payload. PDU key `slices`.
        lost_slices: The indices of the slices that could not be decoded.
    """

    symbols: FloatArray | None = None
    tile_index: int | None = None
    tile_count: int | None = None
    slice_count: int | None = None
    lost_slices: tuple[int, ...] = ()


@dataclass(frozen=True, kw_only=True)
class _RxMetadata:
    """The records that accompany a frame through every stage of the receiver. Its PDU has the `event` "received"."""

    header: ReceivedHeader = ReceivedHeader()
    measurements: Measurements = Measurements()
    tracking: Tracking = Tracking()


@dataclass(frozen=True)
class ReceivedSymbols(_RxMetadata):
    """A demodulated payload, ready for a codec's `decode`.

    Attributes:
        symbols: LMMSE estimates of the real symbols, shape (rate,).
        reliability: SNR / (1 + SNR) of each estimate, shape (rate,).
    """

    symbols: FloatArray
    reliability: FloatArray


@dataclass(frozen=True)
class ReceivedFeature(_RxMetadata):
    """The output of a codec's `decode`, which is ready for its `generate_item`."""

    values: Item
    decoding: DecodingInfo = DecodingInfo()


@dataclass(frozen=True)
class DecodedObject(_RxMetadata):
    """The output of a codec's `generate_item`.

    Attributes:
        item: The object, still in the codec's normalized coordinates.
        decoding: The decoder's input and findings.
        latency_s: The time from the capture of a live stream's frame to the end of decoding.
    """

    item: Item
    decoding: DecodingInfo = DecodingInfo()
    latency_s: float | None = None


@dataclass(frozen=True)
class FailedFrame(_RxMetadata):
    """A frame that arrived, but could not be decoded.

    Attributes:
        error_message: Why decoding failed. PDU key `fault`, which a user's block may omit.
        decoding: The decoder's input and findings.
        latency_s: The time from the capture to the failure, if the failure was in `generate_item`.
    """

    error_message: str | None
    decoding: DecodingInfo = DecodingInfo()
    latency_s: float | None = None


@dataclass(frozen=True)
class ForwardedFrame(_RxMetadata):
    """A frame whose symbols were sent to a decoder in another process. Its PDU has `forwarded` set."""

    decoding: DecodingInfo = DecodingInfo()


@dataclass(frozen=True)
class DroppedFrame(_RxMetadata):
    """A frame that was discarded because the decoder was too slow. Its PDU has the `event` "dropped"."""


RxMessage = ReceivedSymbols | ReceivedFeature | DecodedObject | FailedFrame | ForwardedFrame | DroppedFrame
"""A received frame at any stage."""


# Control


@dataclass(frozen=True)
class SlotEnd:
    """Marks that no more frames will arrive from this slot or earlier ones. Its PDU has the `event` "slot_end".

    Only simulations and recordings have slots.

    Attributes:
        slot: The index of the slot.
        flow_control_id: The credit window to notify when the sink has finished with the slot. PDU key `pacer`.
    """

    slot: int
    flow_control_id: int | None = None


@dataclass(frozen=True)
class Credit:
    """Tells a credit window how many of its messages the sink has finished with.

    Attributes:
        flow_control_id: Identifies the window. PDU key `pacer`.
        count: The cumulative number of messages.
    """

    flow_control_id: int
    count: int


class Feedback(Settings):
    """The receiver's complete state, which every feedback message repeats.

    Attributes:
        format_version: The version of this message's format.
        snr_db: The smoothed SNR, converted to the reference power level. None until a burst is received.
        fade_margin_db: How far fades fall below `snr_db`.
        doppler_per_symbol: The RMS Doppler spread, in cycles per OFDM symbol.
        delay_spread_samples: The RMS delay spread.
        max_rate: The largest number of real symbols that the receiver accepts for one object.
        bursts_heard: The number of bursts received so far.
        last_sequence: The sequence number in the latest verified header.
        age_s: The time since the latest burst. None until a burst is received.
        slots: The number of slot tags received so far. Only simulations have them.
    """

    format_version: Literal[1] = 1
    snr_db: float | None = Field(default=None, ge=-200, le=200)
    fade_margin_db: float = Field(default=0, ge=0, le=400)
    doppler_per_symbol: float = Field(default=0, ge=0, le=1)
    delay_spread_samples: float = Field(default=0, ge=0, le=100)
    max_rate: int = Field(default=1024, ge=32, lt=2**31)
    bursts_heard: int = Field(ge=0, lt=2**63)
    last_sequence: int | None = Field(default=None, ge=0, lt=2**63)
    age_s: float | None = Field(default=None, ge=0)
    slots: int = Field(default=0, ge=0, lt=2**63)


Event = SentFrame | RxMessage | SlotEnd
"""What reaches a sink, and its `Ledger`."""
Message = InputObject | Feature | FramerInput | Event | Credit | Feedback
"""Any message of the link."""
