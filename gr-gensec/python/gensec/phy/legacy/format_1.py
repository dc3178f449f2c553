"""The differences of air format 1, which releases up to 0.2.0 sent, from air format 2.

The receiver needs them for stored recordings. The transmitter needs them to rerun stored regression cases and sweeps.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from gensec.phy.burst_layout import COMMON_FRAME_LENGTHS, BitField, BurstLayout, DecodedHeaders
from gensec.phy.header import (
    BYTE_COUNT_GOLOMB_ORDER,
    CHECK_BITS,
    CRC_BYTES,
    LENGTH_BITS,
    MODEL_BITS,
    RUN_BITS,
    SEGMENT_INDEX_BITS,
    SEGMENT_REAL_SYMBOLS,
    SEQUENCE_GOLOMB_ORDER,
    Header,
)
from gensec.phy.modes import MODES, Mode
from gensec.phy.resource_grid import DATA_ELEMENTS_PER_SYMBOL, get_data_indices, make_interleaver
from gensec.phy.transmitter import Frame, split_payload
from gensec_models.base.arrays import FloatArray, IntArray
from gensec_models.base.bits import BitReader, BitWriter
from gensec_models.fec.convolutional import TAIL_BITS, decode_convolutional, encode_convolutional

FORMAT_1_MODES = MODES[:6]

_HEADER_REPETITION_COUNTS = (1, 2, 6, 16, 38, 90)
"""How many times each mode sends a coded header."""
_MAX_SYMBOL_COUNT = 1280
_MAX_FRAMES_PER_BURST = 8
_MAX_AGGREGATED_SYMBOL_COUNT = 256
"""The transmitter's limit on the OFDM symbols of a burst with several frames."""

# The short form of a header has a shorter run number, no `check`, and a variable-length `length`.
_SHORT_RUN_BITS = 12
_SHORT_LENGTH_GOLOMB_ORDER = 10

# The SIGNAL word.
_LENGTH_INDEX = BitField(shift=9, width=4)
_HEADER_BYTES = BitField(shift=3, width=6)
_LAST_FRAME_INDEX = BitField(shift=0, width=3)


def _pack_header(header: Header) -> bytes:
    """Serialize one header, in the short form if its run number allows that."""
    is_long_form = (header.run or 0) >= 2**_SHORT_RUN_BITS
    writer = BitWriter()
    writer.write_golomb(is_long_form)
    writer.write_golomb(header.sequence, SEQUENCE_GOLOMB_ORDER)
    writer.write_golomb(header.codec)
    writer.write_optional(header.run, RUN_BITS if is_long_form else _SHORT_RUN_BITS)
    writer.write_optional(header.model, MODEL_BITS)
    if is_long_form:
        writer.write_optional(header.check, CHECK_BITS)
        writer.write_optional(header.length, LENGTH_BITS)
    else:
        writer.write(header.length is not None, 1)
        if header.length is not None:
            writer.write_golomb(header.length - 1, _SHORT_LENGTH_GOLOMB_ORDER)
    if (header.length or 0) > SEGMENT_REAL_SYMBOLS:
        writer.write(header.part, SEGMENT_INDEX_BITS)
    writer.write_golomb(len(header.codec_bytes), BYTE_COUNT_GOLOMB_ORDER)
    writer.write_bytes(header.codec_bytes)
    return writer.to_bytes()


def _unpack_header(data: bytes) -> Header:
    """Parse the output of `_pack_header`. Raise ValueError if `data` is too short."""
    reader = BitReader(data)
    is_long_form = reader.read_golomb() > 0
    sequence = reader.read_golomb(SEQUENCE_GOLOMB_ORDER)
    codec = reader.read_golomb()
    run = reader.read_optional(RUN_BITS if is_long_form else _SHORT_RUN_BITS)
    model = reader.read_optional(MODEL_BITS)
    if is_long_form:
        check = reader.read_optional(CHECK_BITS)
        length = reader.read_optional(LENGTH_BITS)
    else:
        check = None
        has_length = reader.read(1)
        length = reader.read_golomb(_SHORT_LENGTH_GOLOMB_ORDER) + 1 if has_length else None
    segment_index = reader.read(SEGMENT_INDEX_BITS) if (length or 0) > SEGMENT_REAL_SYMBOLS else 0
    byte_count = reader.read_golomb(BYTE_COUNT_GOLOMB_ORDER)
    return Header(
        sequence=sequence,
        codec=codec,
        run=run,
        model=model,
        length=length,
        part=segment_index,
        codec_bytes=reader.read_bytes(byte_count),
        check=check,
    )


def _round_up_frame_length(length: int) -> int:
    """Return the shortest of the common frame lengths that holds `length` real symbols."""
    return next(frame_length for frame_length in COMMON_FRAME_LENGTHS if frame_length >= length)


@dataclass(frozen=True)
class Format1Layout(BurstLayout):
    """The layout of a burst in air format 1.

    Each frame has a separate header of `header_byte_count` bytes, which is convolutionally coded and then repeated.
    """

    version: ClassVar[int] = 1

    @cached_property
    def signal_words(self) -> tuple[int, ...]:
        """The SIGNAL field, which always has one word."""
        word = (
            _LENGTH_INDEX.pack(COMMON_FRAME_LENGTHS.index(self.frame_length))
            | _HEADER_BYTES.pack(self.header_byte_count)
            | _LAST_FRAME_INDEX.pack(self.frame_count - 1)
        )
        return (word,)

    @classmethod
    def from_signal_words(cls, mode: Mode, words: tuple[int, ...]) -> BurstLayout | None:
        """Parse a SIGNAL field. Return None if air format 1 does not have the mode, or the burst would be too long."""
        word = words[0]
        layout = cls(
            mode=mode,
            frame_length=COMMON_FRAME_LENGTHS[_LENGTH_INDEX.unpack(word)],
            header_byte_count=_HEADER_BYTES.unpack(word),
            frame_count=_LAST_FRAME_INDEX.unpack(word) + 1,
        )
        return layout if mode in FORMAT_1_MODES and layout.symbol_count <= _MAX_SYMBOL_COUNT else None

    @property
    def header_element_count(self) -> int:
        """The number of resource elements in all repetitions of all frames' headers."""
        if not self.header_byte_count:
            return 0
        return self.frame_count * self._codeword_element_count * self._repetition_count

    @cached_property
    def header_symbol_count(self) -> int:
        """The number of OFDM symbols in the burst, since the headers are interleaved over all of them."""
        return self.symbol_count

    def encode_headers(self, headers: Sequence[Header | None]) -> FloatArray:
        """Encode and repeat each frame's header. The real symbols of a header that is None are 0."""
        real_symbols = np.zeros((self.frame_count, self._repetition_count, 2 * self._codeword_element_count))
        for repetitions, header in zip(real_symbols, headers, strict=True):
            if header:
                repetitions[:] = encode_convolutional(self._pack_with_crc(header))
        return real_symbols.ravel()

    def decode_headers(self, llrs: FloatArray) -> DecodedHeaders | None:
        """Combine the repetitions of each frame's header and decode it. Return None if all headers fail."""
        combined_llrs = llrs.reshape(self.frame_count, self._repetition_count, -1).sum(1)
        headers = [self._unpack_with_crc(decode_convolutional(frame_llrs)) for frame_llrs in combined_llrs]
        if not any(headers):
            return None
        return DecodedHeaders(headers=headers, real_symbols=self.encode_headers(headers))

    def may_be_fragment(self, payload_length: int | None) -> bool:
        """Return whether a header was sent, and the frame has the length of a fragment of such a payload."""
        if not self.header_byte_count:
            return False
        if not payload_length:
            return True
        last_fragment_length = _round_up_frame_length(payload_length % SEGMENT_REAL_SYMBOLS or SEGMENT_REAL_SYMBOLS)
        return self.frame_length in (SEGMENT_REAL_SYMBOLS, last_fragment_length)

    @property
    def _repetition_count(self) -> int:
        return _HEADER_REPETITION_COUNTS[self.mode.index]

    @property
    def _codeword_element_count(self) -> int:
        """At code rate 1/2, each message bit and each tail bit takes one resource element."""
        return 8 * self.header_byte_count + TAIL_BITS

    def _allocate_elements(self) -> tuple[IntArray, IntArray]:
        """Interleave all data elements after the SIGNAL field as one block. Each frame is followed by its header."""
        available = get_data_indices()[self.signal_element_count : self.symbol_count * DATA_ELEMENTS_PER_SYMBOL]
        order = make_interleaver(len(available))[: self.body_element_count]
        indices_by_frame = available[order].reshape(self.frame_count, -1)
        payload_indices, header_indices = np.split(indices_by_frame, [self.frame_element_count], axis=1)
        return header_indices.ravel(), payload_indices.copy()

    def _pack_with_crc(self, header: Header) -> bytes:
        return self._append_crc(_pack_header(header).ljust(self.header_byte_count - CRC_BYTES, b"\0"))

    def _unpack_with_crc(self, data: bytes) -> Header | None:
        """Return the header for which a transmitter would send exactly `data`, or None if there is none."""
        try:
            header = _unpack_header(data[:-CRC_BYTES])
        except ValueError:
            return None
        return header if header.is_valid and self._pack_with_crc(header) == data else None


def split_format_1_payload(symbols: FloatArray, header: Header | None) -> list[Frame]:
    """Split a payload into frames of at most one segment, and zero-pad the last to a common frame length."""
    frames = split_payload(symbols, header, max_frame_length=SEGMENT_REAL_SYMBOLS)
    if len(symbols) in COMMON_FRAME_LENGTHS or not header:
        return frames
    padded_frames = []
    for segment_index, frame in enumerate(frames):
        padding = _round_up_frame_length(len(frame.symbols)) - len(frame.symbols)
        frame_header = replace(header, length=len(symbols), part=segment_index)
        padded_frames.append(Frame(symbols=np.pad(frame.symbols, (0, padding)), header=frame_header))
    return padded_frames


def create_format_1_layout(frames: Sequence[Frame], mode: Mode, power_level: int = 0) -> BurstLayout | None:
    """Return the layout of a burst in air format 1 that carries `frames`, or None if they cannot share a burst.

    Args:
        frames: Frames of one of the common lengths.
        mode: One of `FORMAT_1_MODES`.
        power_level: Ignored, since air format 1 has only the reference level. It matches `create_layout`.
    """
    byte_counts = [len(_pack_header(frame.header)) + CRC_BYTES for frame in frames if frame.header]
    layout = Format1Layout(
        mode=mode,
        frame_length=len(frames[0].symbols),
        header_byte_count=max(byte_counts, default=0),
        frame_count=len(frames),
    )
    if len(frames) > 1 and (len(frames) > _MAX_FRAMES_PER_BURST or layout.symbol_count > _MAX_AGGREGATED_SYMBOL_COUNT):
        return None
    return layout
