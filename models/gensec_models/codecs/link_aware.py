"""Optional extensions of the codec interface: access to the link's state, and batches."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gensec_models.base.arrays import Item
from gensec_models.codecs.interface import Codec, Encoded, Received


@dataclass(frozen=True)
class EncodeContext:
    """What the transmitter knows about the link when it encodes one frame.

    Attributes:
        snr_db: The expected SNR, clipped to the codec's `snr_range_db`.
        rate: The number of real symbols that the payload may have.
        fade_margin_db: How far below `snr_db` a burst may arrive because of fading.
        has_header: False if it is known that no frame header, and so no side information, will be sent.
        low_latency: True for a live stream, where a codec may trade a little quality for speed.
    """

    snr_db: float
    rate: int
    fade_margin_db: float = 0
    has_header: bool = True
    low_latency: bool = False


@dataclass(frozen=True)
class DecodeContext:
    """What the receiver knows about the link when it decodes one frame.

    Attributes:
        low_latency: True for a live stream, where a codec may trade a little quality for speed.
    """

    low_latency: bool = False


class Decoded(NamedTuple):
    """A decoder's output for one frame.

    Attributes:
        feature: The input of the generation stage, or None if the frame could not be decoded.
        slice_count: The number of independently coded slices in the payload, or None if it has no slices.
        erased_slices: The indices of the slices that did not arrive.
    """

    feature: Item | None
    slice_count: int | None = None
    erased_slices: tuple[int, ...] = ()


class LinkAwareCodec(Codec):
    """A codec that needs more than the SNR and the rate, such as the fade margin for its FEC.

    The link calls `encode_payload`, `decode_payload` and `generate_with_side_info` in place of `encode`, `decode` and
    `generate_item`. `encode` and `decode` remain for direct use, with a default context.
    """

    @abstractmethod
    def encode_payload(self, item: Item, context: EncodeContext) -> Encoded:
        """Encode one object into `context.rate` real symbols, or fewer if the codec has a variable length."""

    @abstractmethod
    def decode_payload(self, received: Received, context: DecodeContext) -> Decoded:
        """Decode one frame, and report which of its slices were erased."""

    def generate_with_side_info(self, feature: Item, side_info: bytes | None) -> Item:
        """Build the object from a decoded feature. `side_info` is None if no verified header arrived."""
        return self.generate_item(feature)

    def encode(self, item: Item, snr_db: float, rate: int) -> Encoded:
        """Encode one object for a channel without fading. See `Codec.encode`."""
        return self.encode_payload(item, EncodeContext(snr_db, rate))

    def decode(self, received: Received) -> Item | None:
        """Decode one frame at full quality. Return None if it cannot be decoded."""
        return self.decode_payload(received, DecodeContext()).feature


class BatchCodec(Codec):
    """A codec that is faster on several frames at once. Sweeps pass it up to `max_batch_size` frames in a call."""

    max_batch_size: int

    @abstractmethod
    def encode_batch(self, items: Sequence[Item], snrs_db: Sequence[float]) -> list[Encoded]:
        """Encode each object for its SNR, at the rate that `rate_for` chooses for it."""

    @abstractmethod
    def generate_batch(self, features: Sequence[Item]) -> list[Item]:
        """Return the result of `generate_item` for each feature."""
