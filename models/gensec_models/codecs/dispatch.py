"""Choosing a codec for each object at the transmitter, and for each frame at the receiver."""

from abc import abstractmethod
from typing import NamedTuple

from gensec_models.base.arrays import Item
from gensec_models.codecs.interface import Codec, CodecBase


class EncoderSelection(NamedTuple):
    """The codec that a dispatcher chose for one object.

    Attributes:
        codec: The encoder.
        item: Its input, which the dispatcher may have converted for it.
        header_metadata: Bytes for the frame header from that conversion, such as a pose.
        warning: For the user, if this codec is a fallback that loses part of the object.
    """

    codec: Codec
    item: Item
    header_metadata: bytes = b""
    warning: str | None = None


class CodecDispatcher(CodecBase):
    """Routes each object and each frame to one of several codecs.

    A link accepts a dispatcher wherever it accepts a codec. A codec that has a fallback, such as the dense codec at a
    very low SNR, inherits from this class too, and selects itself for the objects that it can send.
    """

    @abstractmethod
    def select_encoder(self, item: Item, snr_db: float, frame_index: int = 0) -> EncoderSelection:
        """Choose the codec for one object.

        Args:
            item: The preprocessed object.
            snr_db: The SNR that the transmitter expects on the channel.
            frame_index: The number of frames that this transmitter has encoded before.
        """

    @abstractmethod
    def select_decoder(self, codec_id: int | None) -> Codec:
        """Choose the codec for a frame whose header has this `codec_id`. It is None without a verified header."""


CodecOrDispatcher = Codec | CodecDispatcher
"""What `--codec` names, and what a link is given."""


def resolve_encoder(codec: CodecOrDispatcher, item: Item, snr_db: float, frame_index: int = 0) -> EncoderSelection:
    """Return a dispatcher's choice for `item`, or else the codec itself. See `CodecDispatcher.select_encoder`."""
    if isinstance(codec, CodecDispatcher):
        return codec.select_encoder(item, snr_db, frame_index)
    return EncoderSelection(codec, item)


def resolve_decoder(codec: CodecOrDispatcher, codec_id: int | None) -> Codec:
    """Return a dispatcher's choice for a header's `codec_id`, or else the codec itself."""
    return codec.select_decoder(codec_id) if isinstance(codec, CodecDispatcher) else codec
