"""A queue of samples and tags for a block's stream output."""

from collections import deque
from typing import Any, NamedTuple

import pmt

from gensec.blocks.base import Block
from gensec_models.base.arrays import ComplexArray


class _Tag(NamedTuple):
    """A stream tag. `key` is a PMT symbol."""

    offset: int
    key: Any
    value: dict[str, Any] | int


class OutputQueue:
    """Holds samples and tags until the output buffer has space, since a burst may be larger than that buffer.

    Attributes:
        total_sample_count: The number of samples ever added, which is the stream offset of the next one.
        pending_sample_count: The number of samples that have yet to be written.
    """

    def __init__(self) -> None:
        self.total_sample_count = 0
        self.pending_sample_count = 0
        self._chunks: deque[ComplexArray] = deque()
        self._tags: deque[_Tag] = deque()

    @property
    def has_pending_tags(self) -> bool:
        """Whether a tagged sample has yet to be written."""
        return bool(self._tags)

    def add_samples(self, samples: ComplexArray) -> None:
        """Append samples, without copying them."""
        if len(samples):
            self._chunks.append(samples)
            self.total_sample_count += len(samples)
            self.pending_sample_count += len(samples)

    def add_tag(self, offset: int, key: Any, value: dict[str, Any] | int) -> None:
        """Tag the sample at the stream offset `offset`, which must not have been written. Offsets must not decrease."""
        self._tags.append(_Tag(offset=offset, key=key, value=value))

    def write_output(self, block: Block, output: ComplexArray) -> int:
        """Move as many samples as fit into `output`, add their tags to `block`, and return the number of samples."""
        written_count = 0
        while self._chunks and written_count < len(output):
            chunk = self._chunks.popleft()
            count = min(len(chunk), len(output) - written_count)
            output[written_count : written_count + count] = chunk[:count]
            written_count += count
            if count < len(chunk):
                self._chunks.appendleft(chunk[count:])
        self.pending_sample_count -= written_count
        end_offset = self.total_sample_count - self.pending_sample_count
        while self._tags and self._tags[0].offset < end_offset:
            tag = self._tags.popleft()
            block.add_item_tag(0, tag.offset, tag.key, pmt.to_pmt(tag.value))
        return written_count
