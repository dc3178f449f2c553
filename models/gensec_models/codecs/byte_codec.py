"""Digital codecs: a source coder's bytes, which the link FEC-codes to suit the fed-back SNR."""

import hashlib
import struct
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import wraps
from typing import TypeVar

import numpy as np

from gensec_models.base.arrays import Item
from gensec_models.base.errors import InputError
from gensec_models.base.limits import DENSE_CODEC_RATES
from gensec_models.codecs.hybrid import select_fec_scheme
from gensec_models.codecs.interface import Capabilities, DoesNotFit, Encoded, Received
from gensec_models.codecs.link_aware import DecodeContext, Decoded, EncodeContext, LinkAwareCodec
from gensec_models.fec.protection import HIGHEST_SNR_DB, LOWEST_SNR_DB, Protection

MAX_MARGIN_DB = 40
_DEFAULT_MARGIN_DB = 0.25
"""The margin on a channel without fading, if the user sets none."""
_MAX_CACHED_RESULTS = 256
_LENGTH_CORRECTIONS = struct.Struct("<2h")
"""Side information: the coded byte count less the payload's capacity, and the number of padding bytes."""

ByteCodecType = TypeVar("ByteCodecType", bound="ByteCodec")


def check_margin(margin_db: float) -> None:
    """Raise InputError unless `margin_db` is a valid SNR margin for FEC."""
    if not 0 <= margin_db <= MAX_MARGIN_DB:
        raise InputError(f"margin_db={margin_db} must be from 0 to {MAX_MARGIN_DB}")


def cache_compression(
    compress: Callable[[ByteCodecType, Item, int], bytes],
) -> Callable[[ByteCodecType, Item, int], bytes]:
    """Cache a slow `compress` method on its codec, since a sweep compresses one object to one size many times."""

    @wraps(compress)
    def compress_cached(codec: ByteCodecType, item: Item, max_bytes: int) -> bytes:
        results: dict[object, bytes] = vars(codec).setdefault("_compression_cache", {})
        key = (hashlib.sha256(item.tobytes()).digest(), item.dtype, max_bytes)
        if key not in results:
            if len(results) >= _MAX_CACHED_RESULTS:
                results.popitem()
            results[key] = compress(codec, item, max_bytes)
        return results[key]

    return compress_cached


class ByteCodec(LinkAwareCodec):
    """A digital codec: a subclass does the source coding, and this class adds CRC, LDPC and QAM.

    The bytes arrive exactly, or the frame fails. A payload may be shorter than the rate. By default, the code rate and
    the constellation suit the fed-back SNR less the fade margin, or less 0.25 dB without fading.

    Args:
        margin_db: A fixed margin below the fed-back SNR, in place of the default.
        fixed_snr_db: An SNR for which to code every frame, whatever the feedback says.
    """

    rates: Sequence[int] = range(1, DENSE_CODEC_RATES.stop)
    capabilities = Capabilities(variable_length=True, supports_airtime_matching=True)
    margin_db: float | None = None
    fixed_snr_db: float | None = None

    def __init__(self, margin_db: float | None = None, fixed_snr_db: float | None = None) -> None:
        if margin_db is not None:
            check_margin(margin_db)
        if fixed_snr_db is not None and not LOWEST_SNR_DB <= fixed_snr_db <= HIGHEST_SNR_DB:
            raise InputError(f"fixed_snr_db={fixed_snr_db} must be from {LOWEST_SNR_DB} to {HIGHEST_SNR_DB}")
        self.margin_db = margin_db
        self.fixed_snr_db = fixed_snr_db

    @abstractmethod
    def compress(self, item: Item, most_bytes: int) -> bytes:
        """Compress an object to at most `most_bytes` bytes.

        Raises:
            DoesNotFit: The object needs more bytes.
        """

    @abstractmethod
    def decompress(self, content: bytes) -> Item | None:
        """Rebuild the object from exactly the bytes that `compress` returned. Return None if they are invalid."""

    def label_for(self, source_coder: str) -> str:
        """Return a legend label that names the `source_coder` and the channel code."""
        if self.fixed_snr_db is not None:
            return f"{source_coder}, LDPC for {self.fixed_snr_db:g} dB"
        if self.margin_db is not None:
            return f"{source_coder}, adaptive LDPC, {self.margin_db:g} dB margin"
        return f"{source_coder}, adaptive LDPC"

    def describe(self) -> dict[str, str]:
        """Return a `label` that names this codec and its channel code."""
        return {"label": self.label_for(self.name)}

    def protection(self, snr_db: float, fade_margin_db: float = 0) -> Protection:
        """Select the modulation and coding scheme for the expected SNR and fade margin."""
        if self.fixed_snr_db is not None:
            return Protection.at(self.fixed_snr_db)
        if self.margin_db is not None:
            return Protection.at(snr_db - self.margin_db)
        return select_fec_scheme(snr_db, _DEFAULT_MARGIN_DB, fade_margin_db)

    def _compress_to_capacity(self, item: Item, capacity_bytes: int, context: EncodeContext) -> bytes:
        """Call `compress`, check the length of its result, and add the link's state to its errors."""
        snr_text = f"snr_db={context.snr_db:.0f}"
        if capacity_bytes < 0:
            raise DoesNotFit(
                f"rate={context.rate} is too small for one FEC-coded byte at {snr_text}; raise --rate or --snr"
            )
        try:
            content = self.compress(item, capacity_bytes)
        except DoesNotFit as error:
            raise DoesNotFit(
                f"rate={context.rate} carries {capacity_bytes:,} bytes at {snr_text}, but {error}; "
                "raise --rate or --snr"
            ) from error
        if len(content) > capacity_bytes:
            raise InputError(f"codec {self.name}: must give at most {capacity_bytes:,} bytes, not {len(content):,}")
        return content

    def encode_payload(self, item: Item, context: EncodeContext) -> Encoded:
        """Compress the object to the bytes that fit in `context.rate` symbols, and FEC-code them."""
        scheme = self.protection(context.snr_db, context.fade_margin_db)
        capacity_bytes = scheme.room(context.rate)
        content = self._compress_to_capacity(item, capacity_bytes, context)

        # A shorter codeword needs a lower code rate, so fewer bytes can cost more symbols. Zero bytes prevent that.
        byte_counts = range(len(content), capacity_bytes + 1)
        padded_length = next(count for count in byte_counts if scheme.cost(count) <= context.rate)
        symbols = scheme.protect(content.ljust(padded_length, b"\0")).astype(np.float32)
        if padded_length == capacity_bytes:
            # A payload of exactly the rate may get a shorter SIGNAL field.
            symbols = np.pad(symbols, (0, context.rate - len(symbols)))

        # The payload's length nearly always implies the byte count, so the header has only corrections, mostly zero.
        length_correction = padded_length - scheme.room(len(symbols))
        corrections = _LENGTH_CORRECTIONS.pack(length_correction, padded_length - len(content))
        return Encoded(symbols, scheme.to_byte() + corrections.rstrip(b"\0"), source_bits=8 * len(content))

    def decode_payload(self, received: Received, context: DecodeContext) -> Decoded:
        """Decode the FEC, and decompress the bytes if they pass their CRC."""
        if not received.side_info:
            return Decoded(None)
        scheme = Protection.from_byte(received.side_info[0])
        corrections = received.side_info[1 : 1 + _LENGTH_CORRECTIONS.size].ljust(_LENGTH_CORRECTIONS.size, b"\0")
        length_correction, padding_length = _LENGTH_CORRECTIONS.unpack(corrections)
        padded_length = scheme.room(len(received.symbols)) + length_correction
        if not 0 <= padding_length <= padded_length:
            return Decoded(None)
        codeword_size = scheme.cost(padded_length)
        if codeword_size > len(received.symbols):
            return Decoded(None)
        content = scheme.recover(received.weighted[:codeword_size], received.snr[:codeword_size], padded_length)
        if content is None:
            return Decoded(None)
        return Decoded(self.decompress(content[: padded_length - padding_length]))
