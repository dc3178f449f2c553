"""Hybrid digital-analog codecs: each slice of a payload has FEC-coded bytes followed by analog symbols."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gensec_models.base.arrays import FloatArray, Item
from gensec_models.base.errors import InputError
from gensec_models.codecs.interface import Capabilities, Encoded, Received
from gensec_models.codecs.link_aware import DecodeContext, Decoded, EncodeContext, LinkAwareCodec
from gensec_models.codecs.stages import check_power, validate_symbols
from gensec_models.fec.length_code import LENGTH_BITS, decode_length, encode_length, get_length_symbol_count
from gensec_models.fec.protection import Protection

MIN_SLICE_SYMBOL_COUNT = 8192
"""The smallest slice size in real symbols: one frame of a burst."""
_SLICE_SIZES = tuple(MIN_SLICE_SYMBOL_COUNT * frame_count for frame_count in (1, 2, 4, 8))
_MIN_SLICE_BYTES = 400
"""A slice grows until it can hold this many FEC-coded bytes, since shorter LDPC codewords are weaker."""
_TYPICAL_SLICE_BYTES = 250
_MAX_SLICE_BYTES = 2**LENGTH_BITS - 1
_FADING_THRESHOLD_DB = 1
"""A larger fade margin than this indicates a fading channel."""
_FREQUENCY_SELECTIVITY_MARGIN_DB = 1.5
"""Subcarriers of unequal gain carry less than their mean SNR suggests, which the fade margin does not include."""
_NO_SYMBOLS = np.zeros(0)


def select_fec_scheme(snr_db: float, margin_db: float, fade_margin_db: float) -> Protection:
    """Select the modulation and coding scheme for `snr_db`, less the larger of two margins.

    Args:
        snr_db: The SNR that the transmitter expects on the channel.
        margin_db: The codec's minimum margin.
        fade_margin_db: How far below `snr_db` a burst may arrive because of fading.
    """
    if fade_margin_db > _FADING_THRESHOLD_DB:
        fade_margin_db += _FREQUENCY_SELECTIVITY_MARGIN_DB
    return Protection.at(snr_db - max(margin_db, fade_margin_db))


class Slice(NamedTuple):
    """One independently decodable part of a payload.

    Attributes:
        protected: Bytes that the link FEC-codes. They arrive exactly or not at all.
        symbols: Analog real symbols of mean square 1.
    """

    protected: bytes
    symbols: FloatArray = _NO_SYMBOLS


class ReceivedSlice(NamedTuple):
    """A slice whose bytes passed their CRC.

    Attributes:
        protected: The bytes that were sent.
        analog: LMMSE estimates of the analog symbols. They run to the end of the slice, so they may include padding.
    """

    protected: bytes
    analog: Received


@dataclass(frozen=True)
class Budget:
    """The size of a payload, its division into slices, and the cost of FEC-coded bytes in it.

    Attributes:
        rate: The maximum number of real symbols in the payload.
        protection: The modulation and coding scheme of the bytes.
    """

    rate: int
    protection: Protection

    @property
    def slice_reals(self) -> int:
        """The real symbols in a full slice: 8,192, or up to eight times that if the code rate is low."""
        min_size = self.protection.cost(_MIN_SLICE_BYTES)
        return next((size for size in _SLICE_SIZES if size >= min_size), _SLICE_SIZES[-1])

    @property
    def slices(self) -> list[int]:
        """The number of real symbols in each slice. Only the last may be short."""
        slice_size = self.slice_reals
        return [min(slice_size, self.rate - start) for start in range(0, self.rate, slice_size)]

    @property
    def bits_per_real(self) -> float:
        """The information bits in each real symbol of FEC-coded bytes, for a slice with a few hundred bytes."""
        return 8 * _TYPICAL_SLICE_BYTES / self.protection.cost(_TYPICAL_SLICE_BYTES)

    @property
    def length_field_size(self) -> int:
        """The real symbols at the start of each slice that encode its number of bytes."""
        return get_length_symbol_count(self.protection.snr_db)

    def cost(self, size: int) -> int:
        """Return the real symbols that `size` FEC-coded bytes take in a slice, with their length field."""
        return self.length_field_size + self.protection.cost(size)

    def room(self, reals: int) -> int:
        """Return the most FEC-coded bytes that fit in `reals` real symbols of a slice, or -1 if not even 0 do."""
        codeword_size = max(reals - self.length_field_size, 0)
        return min(self.protection.room(codeword_size), _MAX_SLICE_BYTES)


def _decode_slice(received: Received, budget: Budget) -> ReceivedSlice | None:
    """Decode the bytes of one slice's symbols. Return None if the CRC fails or an analog symbol was lost."""
    symbol_count = len(received.symbols)
    codeword_start = budget.length_field_size
    if codeword_start > symbol_count:
        return None
    weighted_symbols = received.weighted
    byte_count = decode_length(weighted_symbols[:codeword_start])
    analog_start = budget.cost(byte_count)
    if analog_start > symbol_count or not received.reliability[analog_start:].all():
        return None
    codeword = slice(codeword_start, analog_start)
    content = budget.protection.recover(weighted_symbols[codeword], received.snr[codeword], byte_count)
    if content is None:
        return None
    analog = Received(received.symbols[analog_start:], received.reliability[analog_start:], None)
    return ReceivedSlice(protected=content, analog=analog)


class HybridCodec(LinkAwareCodec):
    """A codec that sends FEC-coded bytes beside its analog symbols, and leaves the FEC to the link.

    The link picks the LDPC code rate and the constellation from the fed-back SNR. A slice whose bytes fail their CRC,
    or that loses a burst, is erased, and the other slices still arrive.
    """

    capabilities = Capabilities(variable_length=True)
    margin_db: float = 3.5
    """How far the SNR may fall below the expected one before the bytes fail. The link widens it in fading."""

    @abstractmethod
    def encode_slices(self, item: Item, snr_db: float, budget: Budget) -> tuple[Sequence[Slice], bytes]:
        """Encode one object.

        Args:
            item: The result of `extract_feature`.
            snr_db: The SNR that the transmitter expects on the channel.
            budget: The size of each slice, and the cost of bytes in it.

        Returns:
            At most one slice for each entry of `budget.slices`, and up to 39 bytes of side information.
        """

    @abstractmethod
    def decode_slices(self, slices: Sequence[ReceivedSlice | None], side_info: bytes, budget: Budget) -> Item | None:
        """Decode one frame.

        Args:
            slices: The slices in order, with None for an erased one. At least one is not None.
            side_info: The bytes that `encode_slices` returned.
            budget: As the encoder had it, except that `rate` is the payload's actual length.

        Returns:
            The input of `generate_item`, or None if the frame cannot be decoded.
        """

    def make_budget(self, snr_db: float, rate: int, fade_margin_db: float = 0) -> Budget:
        """Return the budget of a payload of `rate` real symbols, with the FEC for this SNR and fade margin."""
        return Budget(rate, select_fec_scheme(snr_db, self.margin_db, fade_margin_db))

    def _encode_slices_in_context(
        self, item: Item, budget: Budget, context: EncodeContext
    ) -> tuple[Sequence[Slice], bytes]:
        """Call `encode_slices`. A subclass that needs more of the context than the SNR overrides this."""
        return self.encode_slices(item, context.snr_db, budget)

    def _decode_slices_in_context(
        self, slices: Sequence[ReceivedSlice | None], side_info: bytes, budget: Budget, context: DecodeContext
    ) -> Item | None:
        """Call `decode_slices`. A subclass that needs the context overrides this."""
        return self.decode_slices(slices, side_info, budget)

    def encode_payload(self, item: Item, context: EncodeContext) -> Encoded:
        """Serialize each slice as its length field, its codeword, its analog symbols and zero padding."""
        budget = self.make_budget(context.snr_db, context.rate, context.fade_margin_db)
        slices, side_info = self._encode_slices_in_context(item, budget, context)
        slice_sizes = budget.slices
        if not 0 < len(slices) <= len(slice_sizes):
            raise InputError(f"codec {self.name}: must give 1 to {len(slice_sizes)} slices, not {len(slices)}")

        segments = []
        for index, (content, analog_symbols) in enumerate(slices):
            padding_size = slice_sizes[index] - budget.cost(len(content)) - len(analog_symbols)
            if padding_size < 0 or len(content) > _MAX_SLICE_BYTES:
                raise InputError(f"codec {self.name}: slice {index} does not fit its {slice_sizes[index]} real symbols")
            segments.append(encode_length(len(content), budget.length_field_size))
            segments.append(budget.protection.protect(content))
            segments.append(validate_symbols(self.name, analog_symbols, len(analog_symbols)))
            if index < len(slices) - 1:
                segments.append(np.zeros(padding_size))
        check_power(f"codec {self.name}", np.concatenate([analog_symbols for _, analog_symbols in slices]))
        return Encoded(np.concatenate(segments, dtype=np.float32), budget.protection.to_byte() + side_info)

    def decode_payload(self, received: Received, context: DecodeContext) -> Decoded:
        """Decode the bytes of each slice, and pass the slices to `decode_slices` if at least one arrived."""
        if not received.side_info:
            return Decoded(None)
        budget = Budget(len(received.symbols), Protection.from_byte(received.side_info[0]))
        slices = []
        for start in range(0, budget.rate, budget.slice_reals):
            span = slice(start, start + budget.slice_reals)
            slices.append(_decode_slice(Received(received.symbols[span], received.reliability[span], None), budget))
        erased_slices = tuple(index for index, received_slice in enumerate(slices) if received_slice is None)
        feature = None
        if len(erased_slices) < len(slices):
            feature = self._decode_slices_in_context(slices, received.side_info[1:], budget, context)
        return Decoded(feature, slice_count=len(slices), erased_slices=erased_slices)
