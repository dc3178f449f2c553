"""A burst's layout: how its SIGNAL field describes it, and which resource elements hold its header and payloads."""

from binascii import crc_hqx
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import ClassVar, NamedTuple

import numpy as np

from gensec.phy.header import CRC_BYTES, SEGMENT_REAL_SYMBOLS, Header, pack_headers, unpack_headers
from gensec.phy.modes import Mode
from gensec.phy.numerology import SUBCARRIER_COUNT, SYMBOL_SAMPLES
from gensec.phy.resource_grid import (
    DATA_ELEMENTS_PER_SYMBOL,
    MAX_SYMBOL_COUNT,
    count_ofdm_symbols,
    count_signal_elements,
    get_data_indices,
    get_signal_indices,
    make_interleaver,
    pack_complex_symbols,
)
from gensec.phy.signal_code import FORMAT_2_FLAG, SIGNAL_DATA_BITS, encode_signal_word
from gensec_models.base.arrays import ComplexArray, FloatArray, IntArray
from gensec_models.fec.ldpc import LdpcCode, get_ldpc_code

COMMON_FRAME_LENGTHS = (0, 32, 64, 128, 256, 384, 512, 640, 768, 896, 1024, 1536, 2048, 3072, 4096, 8192)
"""The frame lengths, in real symbols, that a single SIGNAL word can express. A burst of length 0 is a probe."""
MAX_FRAMES_PER_BURST = 64
MAX_BURST_REAL_SYMBOLS = 16 * SEGMENT_REAL_SYMBOLS
SEGMENT_ELEMENTS = SEGMENT_REAL_SYMBOLS // 2
"""The number of resource elements in a segment."""

_MAX_CODEWORD_BYTES = 478
"""A longer header is split into several LDPC codewords."""
_CODEWORD_OVERHEAD_BYTES = 4
"""Each codeword gets the resource elements of this many additional bytes, since short codes are weaker."""
_ASSUMED_HEADER_BYTES = 40
"""The length of a long header, which is assumed where the actual header is not yet known."""
_CRC_INITIAL_VALUE = 0xFFFF
_BPSK_LEVELS = np.array([1, -1], np.float32)
_SEGMENT_INTERLEAVER = make_interleaver(SEGMENT_ELEMENTS)


class BitField(NamedTuple):
    """A range of bits in a SIGNAL word."""

    shift: int
    width: int

    def pack(self, value: int) -> int:
        """Return `value` at this field's position. It must fit the field."""
        return value << self.shift

    def unpack(self, word: int) -> int:
        """Return this field's value in `word`."""
        return (word >> self.shift) & ((1 << self.width) - 1)


# The first SIGNAL word. If it is the only one, _LENGTH is an index into COMMON_FRAME_LENGTHS. Otherwise _LENGTH holds
# the high bits of the frame length.
_POWER_LEVEL = BitField(shift=11, width=3)
_IS_SPREAD = BitField(shift=10, width=1)
_LENGTH = BitField(shift=6, width=4)
_HEADER_BYTES_LOW = BitField(shift=1, width=5)
_HAS_MORE_WORDS = BitField(shift=0, width=1)
# The second word.
_LENGTH_LOW = BitField(shift=0, width=SIGNAL_DATA_BITS)
# The third word.
_HEADER_BYTES_HIGH = BitField(shift=7, width=7)
_IS_FRAGMENT = BitField(shift=6, width=1)
_LAST_FRAME_INDEX = BitField(shift=0, width=6)


class DecodedHeaders(NamedTuple):
    """The result of decoding a burst's header field.

    Attributes:
        headers: Each frame's header, or None if it failed its CRC.
        real_symbols: The re-encoded header field, with 0 where it is unknown. It serves as additional pilots.
    """

    headers: Sequence[Header | None]
    real_symbols: FloatArray


@dataclass(frozen=True)
class BurstLayout:
    """The parameters of a burst in air format 2, and the sizes and positions that follow from them.

    Attributes:
        mode: The burst mode.
        frame_length: The number of real symbols in each frame.
        header_byte_count: The length of the serialized headers including the CRC, or 0 if no header is sent.
        frame_count: The number of frames.
        power_level: An index into `POWER_LEVELS`.
        is_spread: Whether the payloads are DFT-spread.
        is_fragment: Whether the frame holds only some segments of a longer payload.
    """

    version: ClassVar[int] = 2
    mode: Mode
    frame_length: int = 0
    header_byte_count: int = 0
    frame_count: int = 1
    power_level: int = 0
    is_spread: bool = False
    is_fragment: bool = False

    @cached_property
    def signal_words(self) -> tuple[int, ...]:
        """The SIGNAL field: one word if that can describe the layout, otherwise three."""
        header_bytes_high, header_bytes_low = divmod(self.header_byte_count, 1 << _HEADER_BYTES_LOW.width)
        first_word = (
            FORMAT_2_FLAG
            | _POWER_LEVEL.pack(self.power_level)
            | _IS_SPREAD.pack(self.is_spread)
            | _HEADER_BYTES_LOW.pack(header_bytes_low)
        )
        is_single_payload = self.frame_count == 1 and not self.is_fragment
        if is_single_payload and header_bytes_high == 0 and self.frame_length in COMMON_FRAME_LENGTHS:
            return (first_word | _LENGTH.pack(COMMON_FRAME_LENGTHS.index(self.frame_length)),)

        length_high, length_low = divmod(self.frame_length, 1 << _LENGTH_LOW.width)
        first_word |= _LENGTH.pack(length_high) | _HAS_MORE_WORDS.pack(1)
        second_word = FORMAT_2_FLAG | _LENGTH_LOW.pack(length_low)
        third_word = (
            FORMAT_2_FLAG
            | _HEADER_BYTES_HIGH.pack(header_bytes_high)
            | _IS_FRAGMENT.pack(self.is_fragment)
            | _LAST_FRAME_INDEX.pack(self.frame_count - 1)
        )
        return first_word, second_word, third_word

    @classmethod
    def from_signal_words(cls, mode: Mode, words: tuple[int, ...]) -> "BurstLayout | None":
        """Parse a SIGNAL field. Return None unless a transmitter would send exactly these words."""
        first_word = words[0]
        header_byte_count = _HEADER_BYTES_LOW.unpack(first_word)
        if len(words) == 1:
            frame_length = COMMON_FRAME_LENGTHS[_LENGTH.unpack(first_word)]
            frame_count = 1
            is_fragment = False
        else:
            _, second_word, third_word = words
            frame_length = (_LENGTH.unpack(first_word) << _LENGTH_LOW.width) | _LENGTH_LOW.unpack(second_word)
            header_byte_count |= _HEADER_BYTES_HIGH.unpack(third_word) << _HEADER_BYTES_LOW.width
            frame_count = _LAST_FRAME_INDEX.unpack(third_word) + 1
            is_fragment = bool(_IS_FRAGMENT.unpack(third_word))
        layout = cls(
            mode=mode,
            frame_length=frame_length,
            header_byte_count=header_byte_count,
            frame_count=frame_count,
            power_level=_POWER_LEVEL.unpack(first_word),
            is_spread=bool(_IS_SPREAD.unpack(first_word)),
            is_fragment=is_fragment,
        )
        is_within_limits = (
            frame_count * frame_length <= MAX_BURST_REAL_SYMBOLS and layout.symbol_count <= MAX_SYMBOL_COUNT
        )
        return layout if is_within_limits and layout.signal_words == words else None

    @property
    def signal_element_count(self) -> int:
        """The number of resource elements in the SIGNAL field."""
        return count_signal_elements(self.mode, len(self.signal_words))

    @property
    def header_element_count(self) -> int:
        """The number of resource elements in the header field."""
        overhead_bytes = _CODEWORD_OVERHEAD_BYTES * self._codeword_count
        return self.mode.header_elements_per_byte * (self.header_byte_count + overhead_bytes)

    @property
    def frame_element_count(self) -> int:
        """The number of resource elements in each frame."""
        return (self.frame_length + 1) // 2

    @property
    def body_element_count(self) -> int:
        """The number of resource elements in the header field and all frames together."""
        return self.header_element_count + self.frame_count * self.frame_element_count

    @cached_property
    def symbol_count(self) -> int:
        """The number of OFDM symbols in the burst."""
        return count_ofdm_symbols(self.signal_element_count + self.body_element_count)

    @cached_property
    def header_symbol_count(self) -> int:
        """The number of OFDM symbols, from the start of the burst, that contain the whole header field."""
        element_count = self.signal_element_count + self.header_element_count + SEGMENT_ELEMENTS
        return min(self.symbol_count, count_ofdm_symbols(element_count))

    @cached_property
    def sample_count(self) -> int:
        """The length of the burst in samples, including the preamble."""
        return self.mode.preamble_samples + self.symbol_count * SYMBOL_SAMPLES

    @property
    def label(self) -> str:
        """A short description for plots and stream tags."""
        return f"mode {self.mode.index}, {self.frame_count} x {self.frame_length} symbols"

    @property
    def payload_fraction(self) -> float:
        """The fraction of resource elements that carry payload. The preamble counts as OFDM symbols of its duration."""
        total_element_count = self.sample_count / SYMBOL_SAMPLES * SUBCARRIER_COUNT
        return self.frame_count * self.frame_length / 2 / total_element_count

    @property
    def header_indices(self) -> IntArray:
        """The flat grid indices of the header field, of shape (header_element_count,)."""
        return _get_element_map(self).header_indices

    @property
    def payload_indices(self) -> IntArray:
        """The flat grid indices of the payloads, of shape (frame_count, frame_element_count)."""
        return _get_element_map(self).payload_indices

    def get_reference_grid(self, header_symbols: FloatArray | None = None) -> ComplexArray:
        """Return the unscrambled grid without the payloads. Pilots and unused resource elements are 1.

        Args:
            header_symbols: The encoded header field, as real symbols. If None, its elements are 0, like the payloads'.

        Returns:
            Shape (symbol_count, SUBCARRIER_COUNT). Without `header_symbols`, the array is cached, so do not modify it.
        """
        element_map = _get_element_map(self)
        if header_symbols is None:
            return element_map.reference_grid
        grid = element_map.reference_grid.copy()
        grid.ravel()[element_map.header_indices] = pack_complex_symbols(header_symbols)
        return grid

    def encode_headers(self, headers: Sequence[Header]) -> FloatArray:
        """Serialize the frames' headers, append the CRC, and apply the LDPC code.

        Returns:
            Shape (2 * header_element_count,), with values of +1 and -1.
        """
        bits = np.unpackbits(np.frombuffer(self._append_crc(pack_headers(headers)), np.uint8))
        messages = []
        start = 0
        for code in self._header_codes:
            messages.append(bits[start : start + code.message_bit_count])
            start += code.message_bit_count
        return self._encode_messages(messages)

    def decode_headers(self, llrs: FloatArray) -> DecodedHeaders | None:
        """Decode the header field, or return None if the LDPC decoder, the CRC or the parser fails.

        Args:
            llrs: Shape (2 * header_element_count,): the log-likelihood ratio that each real symbol is positive.
        """
        messages = []
        start = 0
        for code in self._header_codes:
            message = code.decode(-llrs[start : start + code.coded_bit_count])
            if message is None:
                return None
            messages.append(message)
            start += code.coded_bit_count
        data = np.packbits(_concatenate_bits(messages)).tobytes()
        if self._compute_crc(data) != 0:  # The CRC of a message followed by its own CRC is 0.
            return None
        try:
            headers = unpack_headers(data[:-CRC_BYTES], self.frame_count, self.is_fragment)
        except ValueError:
            return None
        return DecodedHeaders(headers=headers, real_symbols=self._encode_messages(messages))

    def may_be_fragment(self, payload_length: int | None) -> bool:
        """Return whether the frame, judged without its header, may be a fragment of a longer payload.

        Args:
            payload_length: The number of real symbols in that payload, or None if it is unknown. Air format 2 does not
                need it, since its SIGNAL field marks fragments.
        """
        return self.is_fragment

    @property
    def _codeword_count(self) -> int:
        return -(-self.header_byte_count // _MAX_CODEWORD_BYTES)

    @cached_property
    def _header_codes(self) -> list[LdpcCode]:
        """The LDPC code of each codeword, among which the header's bytes are divided evenly."""
        codes = []
        for codeword_index in range(self._codeword_count):
            byte_count = (self.header_byte_count + codeword_index) // self._codeword_count
            element_count = self.mode.header_elements_per_byte * (byte_count + _CODEWORD_OVERHEAD_BYTES)
            codes.append(get_ldpc_code(8 * byte_count, 2 * element_count))
        return codes

    def _encode_messages(self, messages: Sequence[IntArray]) -> FloatArray:
        """Encode each codeword's message bits, and map the coded bits to +1 and -1."""
        codewords = [code.encode(message) for code, message in zip(self._header_codes, messages, strict=True)]
        return _BPSK_LEVELS.take(_concatenate_bits(codewords))

    def _compute_crc(self, data: bytes) -> int:
        """Return the CRC-16 of the SIGNAL words followed by `data`, so that a valid header also verifies the words."""
        signal_bytes = b"".join([word.to_bytes(2, "big") for word in self.signal_words])
        return crc_hqx(signal_bytes + data, _CRC_INITIAL_VALUE)

    def _append_crc(self, data: bytes) -> bytes:
        return data + self._compute_crc(data).to_bytes(CRC_BYTES, "big")

    def _allocate_elements(self) -> tuple[IntArray, IntArray]:
        """Return `header_indices` and `payload_indices`, by interleaving the body in blocks of one segment.

        The header is interleaved with the first segment only, so decoding it does not need the end of a long burst.
        """
        header_count = self.header_element_count
        body_count = self.body_element_count
        first_count = min(body_count, header_count + SEGMENT_ELEMENTS)
        full_block_count, last_count = divmod(body_count - first_count, SEGMENT_ELEMENTS)
        full_blocks = first_count + SEGMENT_ELEMENTS * np.arange(full_block_count)[:, None] + _SEGMENT_INTERLEAVER
        last_block = body_count - last_count + make_interleaver(last_count)
        order = np.concatenate([make_interleaver(first_count), full_blocks.ravel(), last_block])
        indices = get_data_indices()[self.signal_element_count :][order]
        return indices[:header_count], indices[header_count:].reshape(self.frame_count, -1)


def count_signal_words(first_word: int) -> int:
    """Return the number of words in a SIGNAL field, of either air format, that starts with `first_word`."""
    return 3 if first_word & FORMAT_2_FLAG and _HAS_MORE_WORDS.unpack(first_word) else 1


def compute_max_frame_length(mode: Mode, sample_count: float) -> int:
    """Return how many real symbols fit in a burst of `sample_count` samples that has one frame and a long header."""
    shortest_layout = BurstLayout(mode=mode, frame_length=1, header_byte_count=_ASSUMED_HEADER_BYTES)
    payload_symbol_count = int((sample_count - shortest_layout.sample_count) // SYMBOL_SAMPLES)
    return payload_symbol_count * 2 * DATA_ELEMENTS_PER_SYMBOL


def make_signal_grid(mode: Mode, words: Sequence[int], symbol_count: int) -> ComplexArray:
    """Return a reference grid of `symbol_count` OFDM symbols that holds only the pilots and the given SIGNAL words."""
    elements = np.ones(symbol_count * SUBCARRIER_COUNT, np.complex64)
    elements[get_data_indices()[: symbol_count * DATA_ELEMENTS_PER_SYMBOL]] = 0
    if words:
        for word, indices in zip(words, get_signal_indices(mode, len(words)), strict=True):
            elements[indices] = pack_complex_symbols(encode_signal_word(word))
    return elements.reshape(symbol_count, SUBCARRIER_COUNT)


def _concatenate_bits(arrays: Sequence[IntArray]) -> IntArray:
    """Concatenate `arrays`, without a copy in the usual case that there is only one."""
    return np.concatenate(arrays) if len(arrays) > 1 else arrays[0]


class _ElementMap(NamedTuple):
    header_indices: IntArray
    payload_indices: IntArray
    reference_grid: ComplexArray


@lru_cache(maxsize=8)
def _get_element_map(layout: BurstLayout) -> _ElementMap:
    """Return the arrays that depend only on the layout. Equal layouts share them."""
    header_indices, payload_indices = layout._allocate_elements()
    grid = make_signal_grid(layout.mode, layout.signal_words, layout.symbol_count)
    elements = grid.ravel()
    elements[get_data_indices()[layout.signal_element_count : layout.symbol_count * DATA_ELEMENTS_PER_SYMBOL]] = 1
    elements[header_indices] = 0
    elements[payload_indices] = 0
    return _ElementMap(header_indices=header_indices, payload_indices=payload_indices, reference_grid=grid)
