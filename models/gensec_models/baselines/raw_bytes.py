"""A codec that sends any file, byte for byte."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from gensec_models.base.arrays import Item
from gensec_models.base.atomic import write_atomic
from gensec_models.base.errors import InputError
from gensec_models.base.metric import Metric, Scores
from gensec_models.codecs.byte_codec import ByteCodec
from gensec_models.codecs.interface import DoesNotFit
from gensec_models.fec.protection import HIGHEST_SNR_DB, Protection


class RawBytesCodec(ByteCodec):
    """Sends the bytes of a file of any type, uncompressed, in one frame. They arrive as a `.bin` file."""

    name = "bytes"
    suffixes = (".bin",)
    known_metrics: Mapping[str, Metric] = {"frame_error_rate": Metric("frame error rate", never_negative=True)}

    def load(self, path: Path) -> Item:
        """Read a file as a uint8 array, or raise InputError if it is empty or could not fit a frame at any SNR."""
        byte_count = path.stat().st_size
        max_byte_count = Protection.at(HIGHEST_SNR_DB).room(self.rates[-1])
        if not 0 < byte_count <= max_byte_count:
            raise InputError(f"{path}: has {byte_count:,} bytes, and a frame takes from 1 to {max_byte_count:,}")
        return np.fromfile(path, np.uint8)

    def save(self, item: Item, path: Path) -> None:
        """Write the bytes to a file."""
        write_atomic(path, item.astype(np.uint8).tobytes())

    def compress(self, item: Item, most_bytes: int) -> bytes:
        """Return the file's bytes unchanged, or raise DoesNotFit if there are more than `most_bytes`."""
        if len(item) > most_bytes:
            raise DoesNotFit(f"the file has {len(item):,} bytes")
        return item.astype(np.uint8).tobytes()

    def decompress(self, content: bytes) -> Item:
        """Return the bytes as a uint8 array."""
        return np.frombuffer(content, np.uint8)

    def metrics(self, sent: Item, received: Item) -> Scores:
        """Return a frame error rate of 0 if the bytes are equal, and else 1."""
        return {"frame_error_rate": float(not np.array_equal(sent, received))}

    def outage_metrics(self, sent: Item) -> Scores:
        """Score a failed frame as a frame error."""
        return {"frame_error_rate": 1.0}
