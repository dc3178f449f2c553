"""Finds the source of a received frame in the receiver's copy of the transmitter's input files."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice

from gensec.link.messages import FrameHeader
from gensec_models.base.errors import InputError
from gensec_models.base.medium import Source
from gensec_models.base.modality import Modality
from gensec_models.clouds.frame_sequence import FrameLoader, FrameSequence
from gensec_models.codecs.interface import CodecBase, get_modality


class ReferenceLookup:
    """Maps frame headers to reference objects, which are used only for metrics and never reach the decoder.

    Args:
        codec: The codec, or a modality, that preprocessed the objects at the transmitter.
        open_sequence: Opens the reference files. Its argument is True to read them as a live stream does, and False
            to read them as objects that are sent one by one.
    """

    def __init__(self, codec: CodecBase | Modality, open_sequence: Callable[[bool], FrameSequence]) -> None:
        self._modality = get_modality(codec)
        self._get_sequence = cache(open_sequence)
        self._rewind(self._get_sequence(False))

    def _rewind(self, sequence: FrameSequence) -> None:
        """Start reading `sequence` from its first frame."""
        self._sequence = sequence
        self._loaders: Iterator[FrameLoader] = sequence.iterate_loaders()
        self._next_index = 0

    def _seek_loader(self, sequence: FrameSequence, index: int) -> FrameLoader:
        """Return the loader of frame `index`. A sequence can only be read forward, so an earlier index rewinds it."""
        if sequence is not self._sequence or index < self._next_index:
            self._rewind(sequence)
        loader = next(islice(self._loaders, index - self._next_index, None))
        self._next_index = index + 1
        return loader

    def find_source(self, header: FrameHeader) -> Source | None:
        """Return the reference object at the index that the header's sequence number and skip count imply.

        Returns:
            The object, or None if the header has no sequence number, the object cannot be read, or the header's
            metadata (such as the cloud's center and scale) shows that another object was sent.
        """
        if header.sequence is None:
            return None
        is_live_stream = header.captured_s is not None
        sequence = self._get_sequence(is_live_stream)
        index = (header.sequence + (header.skipped_before or 0)) % sequence.frame_count
        load_frame = self._seek_loader(sequence, index)
        try:
            (source,) = load_frame()
        except InputError:
            return None
        expected_metadata = self._modality.preprocess_item(source).header_metadata
        return source if header.codec_bytes.startswith(expected_metadata) else None
