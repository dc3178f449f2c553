"""The codecs that release 0.2.0's recordings, regression cases and sweeps were made with."""

from abc import ABC, abstractmethod
from typing import Self, TypeVar

from gensec_models.codecs.interface import CodecBase

CodecType = TypeVar("CodecType", bound=CodecBase)


class HasLegacyVariant(ABC):
    """A built-in codec whose name and options selected other weights in release 0.2.0."""

    @abstractmethod
    def load_legacy_variant(self) -> Self:
        """Return a copy with the weights of release 0.2.0."""


def load_legacy_codec(codec: CodecType) -> CodecType:
    """Return the codec that the same name and options selected in release 0.2.0. That is usually `codec` itself."""
    return codec.load_legacy_variant() if isinstance(codec, HasLegacyVariant) else codec
