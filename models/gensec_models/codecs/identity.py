"""The numbers that identify a codec and its weights in frame headers."""

import hashlib
import zlib

from gensec_models.codecs.interface import CodecBase

POINT_CODEC_ID = 0
_FIRST_HASHED_ID = 2
"""0 is the point codec, and 1 marks plain PDUs that name no codec."""
_HASHED_ID_COUNT = 4093


def compute_codec_id(name: str) -> int:
    """Hash a codec's name to an identifier from 2 to 4,094."""
    return _FIRST_HASHED_ID + zlib.crc32(name.encode()) % _HASHED_ID_COUNT


def get_codec_id(codec: CodecBase) -> int:
    """Return the header's `codec` field: the fixed identifier in the codec's capabilities, or else its name's hash."""
    fixed_id = codec.capabilities.codec_id
    return compute_codec_id(codec.name) if fixed_id is None else fixed_id


def compute_codec_hash(codec: CodecBase) -> int:
    """Return the header's `check` field: 16 bits of a hash of the codec's name and weights.

    It distinguishes codecs whose identifier and `model_id` collide. Only radios and recordings carry it.
    """
    digest = hashlib.sha256(f"{codec.name}{codec.sha256}".encode()).hexdigest()
    return int(digest[:4], 16)
