"""FEC-coded bytes: a CRC, the LDPC code and a QAM constellation, with the code rate chosen from the SNR."""

from binascii import crc_hqx
from bisect import bisect_right
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from math import ceil, floor, sqrt
from typing import NamedTuple

import numpy as np

from gensec_models.base.arrays import FloatArray
from gensec_models.fec.ldpc import get_ldpc_code, get_max_message_bits
from gensec_models.fec.qam import SUPPORTED_BITS_PER_REAL, compute_bicm_capacity, compute_llrs, map_bits
from gensec_models.fec.scrambler import generate_scrambling_bits

STEPS_PER_DB = 4
"""The resolution of the SNR that a scheme is designed for."""
LOWEST_SNR_DB = -20
HIGHEST_SNR_DB = 25
_CRC_BYTES = 2
_CRC_INITIAL_VALUE = 0xFFFF
_CAPACITY_TABLE_SNRS_DB = np.arange(LOWEST_SNR_DB - 10, HIGHEST_SNR_DB + 1, 0.5)
"""It starts below LOWEST_SNR_DB, because capacity is looked up at the SNR minus the decoder's gap."""

# The gap between the SNR that the LDPC decoder needs for 1% block errors and the SNR of the BICM capacity, fitted to
# this decoder. These values determine the codeword lengths, so they are part of the air format.
_BASE_GAP_DB = 0.68
_LOW_SNR_THRESHOLD_DB = -3
_LOW_SNR_GAP_DB = 0.35
_QAM256_GAP_DB = 0.08
_SHORT_BLOCK_GAP_DB = 17
"""Divided by the square root of the number of message bits."""
_SHORT_BLOCK_GAP_DB_PER_BIT = 4
"""Added to _SHORT_BLOCK_GAP_DB for each bit that a real symbol carries."""
_VERY_SHORT_BLOCK_GAP_DB = 20
"""Divided by the number of message bits."""
_MAX_CODE_RATE = 0.85
_SHORT_BLOCK_RATE_BACKOFF = 1.5
"""Divided by the square root of the number of message bits, and subtracted from _MAX_CODE_RATE."""


class Codewords(NamedTuple):
    """The segmentation of a message and its CRC into LDPC codewords of equal size.

    Attributes:
        codeword_count: The number of codewords.
        message_bit_count: The message bits in each codeword.
        symbol_count: The real symbols of each codeword.
        bits_per_real: The coded bits in each real symbol, from 1 for QPSK to 4 for 256-QAM.
    """

    codeword_count: int
    message_bit_count: int
    symbol_count: int
    bits_per_real: int


@cache
def _get_capacity_table(bits_per_real: int) -> FloatArray:
    """Return the BICM capacity of a constellation at each of _CAPACITY_TABLE_SNRS_DB."""
    return np.array([compute_bicm_capacity(snr_db, bits_per_real) for snr_db in _CAPACITY_TABLE_SNRS_DB])


def _estimate_spectral_efficiency(snr_db: float, message_bit_count: int, bits_per_real: int) -> float:
    """Return the message bits per real symbol at which 1% of the codewords of this size and constellation fail."""
    gap_db = _BASE_GAP_DB
    if snr_db < _LOW_SNR_THRESHOLD_DB:
        gap_db += _LOW_SNR_GAP_DB
    if bits_per_real == 4:
        gap_db += _QAM256_GAP_DB
    gap_db += (_SHORT_BLOCK_GAP_DB + _SHORT_BLOCK_GAP_DB_PER_BIT * bits_per_real) / sqrt(message_bit_count)
    gap_db += _VERY_SHORT_BLOCK_GAP_DB / message_bit_count
    capacity = float(np.interp(snr_db - gap_db, _CAPACITY_TABLE_SNRS_DB, _get_capacity_table(bits_per_real)))
    max_code_rate = _MAX_CODE_RATE - _SHORT_BLOCK_RATE_BACKOFF / sqrt(message_bit_count)
    return min(capacity, bits_per_real * max_code_rate)


@lru_cache(maxsize=4096)
def _segment_message(snr_db: float, byte_count: int) -> Codewords:
    """Choose the number of codewords, their length and their constellation for a message of `byte_count` bytes."""
    total_bit_count = 8 * (byte_count + _CRC_BYTES)
    # The maximum codeword size depends on the code rate, which depends on the codeword size. So iterate.
    max_message_bits = get_max_message_bits(code_rate=1)
    while True:
        codeword_count = ceil(total_bit_count / max_message_bits)
        message_bit_count = ceil(total_bit_count / codeword_count)
        estimate_efficiency = partial(_estimate_spectral_efficiency, snr_db, message_bit_count)
        bits_per_real = max(SUPPORTED_BITS_PER_REAL, key=estimate_efficiency)
        symbol_count = ceil(message_bit_count / estimate_efficiency(bits_per_real))
        max_message_bits = get_max_message_bits(code_rate=message_bit_count / (symbol_count * bits_per_real))
        if message_bit_count <= max_message_bits:
            return Codewords(
                codeword_count=codeword_count,
                message_bit_count=message_bit_count,
                symbol_count=symbol_count,
                bits_per_real=bits_per_real,
            )


@dataclass(frozen=True)
class Protection:
    """A modulation and coding scheme (MCS): it encodes bytes as real symbols, for a channel of a given SNR.

    At that SNR, up to 1% of its codewords fail. A CRC-16 detects the failures.

    Attributes:
        step: The SNR that the scheme is designed for, in units of 0.25 dB.
    """

    step: int

    @classmethod
    def at(cls, snr_db: float) -> "Protection":
        """Return the scheme for `snr_db`, which is clipped to between -20 and 25 dB, and rounded down to 0.25 dB."""
        clipped_snr_db = min(max(snr_db, LOWEST_SNR_DB), HIGHEST_SNR_DB)
        return cls(step=floor(STEPS_PER_DB * clipped_snr_db))

    @classmethod
    def from_byte(cls, byte: int) -> "Protection":
        """Return the scheme that a header byte from `to_byte` identifies."""
        return cls.at(LOWEST_SNR_DB + byte / STEPS_PER_DB)

    def to_byte(self) -> bytes:
        """Return the byte that identifies this scheme in a frame header."""
        return bytes([self.step - STEPS_PER_DB * LOWEST_SNR_DB])

    @property
    def snr_db(self) -> float:
        """The SNR that the scheme is designed for."""
        return self.step / STEPS_PER_DB

    def codewords(self, size: int) -> Codewords:
        """Return the segmentation of a message of `size` bytes into LDPC codewords."""
        return _segment_message(self.snr_db, size)

    def cost(self, size: int) -> int:
        """Return the number of real symbols that a message of `size` bytes occupies, including its CRC."""
        codewords = self.codewords(size)
        return codewords.codeword_count * codewords.symbol_count

    def room(self, reals: int) -> int:
        """Return the capacity in bytes of `reals` real symbols.

        Returns:
            A message size that fits, while one more byte does not. It is -1 if even an empty message does not fit.
        """
        candidate_sizes = range(reals * max(SUPPORTED_BITS_PER_REAL) // 8)
        return bisect_right(candidate_sizes, reals, key=self.cost) - 1

    def protect(self, content: bytes) -> FloatArray:
        """Append a CRC to `content`, and then LDPC-encode, scramble, modulate and interleave it.

        Returns:
            Real symbols with an expected mean square of 1, shape (cost(len(content)),).
        """
        codeword_count, message_bit_count, symbol_count, bits_per_real = self.codewords(len(content))
        code = get_ldpc_code(message_bit_count, symbol_count * bits_per_real)
        scrambling_bits = generate_scrambling_bits(code.coded_bit_count)
        content_with_crc = content + crc_hqx(content, _CRC_INITIAL_VALUE).to_bytes(_CRC_BYTES, "big")
        padded_bits = np.unpackbits(np.frombuffer(content_with_crc, np.uint8), count=codeword_count * message_bit_count)
        codeword_symbols = []
        for message in padded_bits.reshape(codeword_count, message_bit_count):
            coded_bits = code.encode(message) ^ scrambling_bits
            codeword_symbols.append(map_bits(coded_bits.reshape(bits_per_real, -1)))
        return np.column_stack(codeword_symbols).ravel()

    def recover(self, weighted: FloatArray, snr: FloatArray, size: int) -> bytes | None:
        """Decode the received symbols of `protect`.

        Args:
            weighted: Each zero-forced real symbol times its `snr`, shape (cost(size),).
            snr: The linear SNR of each symbol, shape (cost(size),).
            size: The number of bytes that were encoded.

        Returns:
            The bytes, or None if the LDPC decoder does not converge or the CRC fails.
        """
        codeword_count, message_bit_count, symbol_count, bits_per_real = self.codewords(size)
        code = get_ldpc_code(message_bit_count, symbol_count * bits_per_real)
        descrambling_signs = 1 - 2.0 * generate_scrambling_bits(code.coded_bit_count)
        messages = []
        for codeword_index in range(codeword_count):
            symbol_indices = slice(codeword_index, None, codeword_count)
            llrs = compute_llrs(weighted[symbol_indices], snr[symbol_indices], bits_per_real)
            message = code.decode(llrs.ravel() * descrambling_signs)
            if message is None:
                return None
            messages.append(message)
        content_with_crc = np.packbits(np.concatenate(messages))[: size + _CRC_BYTES].tobytes()
        if crc_hqx(content_with_crc, _CRC_INITIAL_VALUE) != 0:
            return None
        return content_with_crc[:size]
