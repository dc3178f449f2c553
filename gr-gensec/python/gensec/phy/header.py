"""Frame headers, and their serialization. A burst sends the fields that its frames share only once."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from gensec_models.base.bits import BitReader, BitWriter, zigzag_decode, zigzag_encode

# The widths of the header's fixed-length fields.
RUN_BITS = 32
MODEL_BITS = 16
CHECK_BITS = 16
LENGTH_BITS = 20
SEGMENT_INDEX_BITS = 7
CRC_BYTES = 2

# The orders of the exponential Golomb codes of its variable-length fields. The other such fields have order 0.
SEQUENCE_GOLOMB_ORDER = 4
BYTE_COUNT_GOLOMB_ORDER = 2

MAX_CODEC_BYTES = 60
"""The maximum length of a frame's side information."""
SEGMENT_REAL_SYMBOLS = 8192
"""The length of a segment, which is the unit in which long payloads are fragmented and losses are reported."""
MAX_PAYLOAD_REAL_SYMBOLS = 1_000_000

# A received header with a larger sequence number or codec number is rejected.
_MAX_SEQUENCE = 2**62 - 1
_MAX_CODEC = 2**16 - 1


@dataclass(frozen=True)
class Header:
    """The metadata of one frame. Fields that are None are not sent.

    Attributes:
        sequence: The payload's sequence number.
        codec: The number that identifies the codec.
        run: A random number that identifies the transmitter's run.
        model: The first 16 bits of the SHA-256 of the codec's weights.
        length: For a fragment, the number of real symbols in the whole payload.
        part: For a fragment, the index of the first segment that it holds.
        codec_bytes: The codec's side information.
        check: The first 16 bits of the SHA-256 of the codec's name and its weights' hash.
    """

    sequence: int
    codec: int = 0
    run: int | None = None
    model: int | None = None
    length: int | None = None
    part: int = 0
    codec_bytes: bytes = b""
    check: int | None = None

    @property
    def is_valid(self) -> bool:
        """Whether `length` is within its limit, and the segment `part` starts inside the payload."""
        if not self.length:
            return self.part <= 0
        return self.part * SEGMENT_REAL_SYMBOLS < self.length <= MAX_PAYLOAD_REAL_SYMBOLS

    def can_precede(self, other: "Header") -> bool:
        """Return whether a frame with this header can directly precede one with `other` in the same burst."""
        if self.length is not None or other.length is not None:
            return False
        return self.sequence < other.sequence and self._get_shared_fields() == other._get_shared_fields()

    def _get_shared_fields(self) -> tuple[int | None, ...]:
        """Return the fields that a burst sends once for all of its frames."""
        return self.codec, self.run, self.model, self.check


def pack_headers(headers: Sequence[Header]) -> bytes:
    """Serialize the headers of one burst, without the CRC.

    Args:
        headers: At least one header. `Header.can_precede` must hold for each consecutive pair.
    """
    first = headers[0]
    writer = BitWriter()
    writer.write_golomb(first.sequence, SEQUENCE_GOLOMB_ORDER)
    writer.write_golomb(first.codec)
    writer.write_optional(first.run, RUN_BITS)
    writer.write_optional(first.model, MODEL_BITS)
    writer.write_optional(first.check, CHECK_BITS)
    if first.length:
        writer.write(first.length, LENGTH_BITS)
        writer.write(first.part, SEGMENT_INDEX_BITS)
    writer.write_golomb(len(first.codec_bytes), BYTE_COUNT_GOLOMB_ORDER)
    writer.write_bytes(first.codec_bytes)
    for previous, header in pairwise(headers):
        writer.write_golomb(header.sequence - previous.sequence - 1)
        writer.write_golomb(zigzag_encode(len(header.codec_bytes) - len(previous.codec_bytes)))
        writer.write_bytes(header.codec_bytes)
    return writer.to_bytes()


def unpack_headers(data: bytes, frame_count: int, is_fragment: bool) -> list[Header]:
    """Parse the output of `pack_headers`.

    Args:
        data: The serialized headers, without the CRC.
        frame_count: The number of headers, from the SIGNAL field.
        is_fragment: Whether the fields `length` and `part` are present, from the SIGNAL field.

    Raises:
        ValueError: If `data` is too short, or a field is out of range.
    """
    reader = BitReader(data)
    sequence = reader.read_golomb(SEQUENCE_GOLOMB_ORDER)
    codec = reader.read_golomb()
    run = reader.read_optional(RUN_BITS)
    model = reader.read_optional(MODEL_BITS)
    check = reader.read_optional(CHECK_BITS)
    length = reader.read(LENGTH_BITS) if is_fragment else None
    segment_index = reader.read(SEGMENT_INDEX_BITS) if is_fragment else 0
    byte_count = reader.read_golomb(BYTE_COUNT_GOLOMB_ORDER)

    headers = []
    for frame_index in range(frame_count):
        if frame_index > 0:
            sequence += reader.read_golomb() + 1
            byte_count += zigzag_decode(reader.read_golomb())
        if not 0 <= byte_count <= MAX_CODEC_BYTES or sequence > _MAX_SEQUENCE or codec > _MAX_CODEC:
            raise ValueError(f"header {frame_index} has a field out of range: {sequence=}, {codec=}, {byte_count=}")
        header = Header(
            sequence=sequence,
            codec=codec,
            run=run,
            model=model,
            length=length,
            part=segment_index,
            codec_bytes=reader.read_bytes(byte_count),
            check=check,
        )
        headers.append(header)
    if not headers[0].is_valid:
        raise ValueError(f"a header describes an impossible fragment: {length=}, {segment_index=}")
    return headers
