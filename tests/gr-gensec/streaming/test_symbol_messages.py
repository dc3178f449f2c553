"""The socket message in which a receiver forwards a frame's symbols to a decoder in another process."""

import json

import numpy as np
import pytest

from gensec.link.message_fields import build_received_symbols, flatten_message
from gensec.streaming.serialization import deserialize_symbols, serialize_symbols

FIELDS = {
    "header": "verified",
    "sequence": 1,
    "run": 2,
    "codec": 0,
    "model_id": 3,
    "length": 4,
    "lost_parts": (2,),
    "snr_db": 1.0,
    "noise_only_snr_db": 2.0,
    "clipped_share": 0.0,
    "mode": 0,
    "start_sample": 5,
    "airtime_samples": 6,
}
MESSAGE = serialize_symbols(build_received_symbols(FIELDS | {"codec_bytes": b"\1\2"}, np.arange(4), np.full(4, 0.5)))


def test_round_trip_preserves_fields_symbols_and_codec_bytes():
    frame = deserialize_symbols(MESSAGE)
    fields, _ = flatten_message(frame)
    assert {name: fields[name] for name in FIELDS} == FIELDS
    assert frame.symbols.tolist() == [0, 1, 2, 3]
    assert frame.header.codec_bytes == b"\1\2"


@pytest.mark.parametrize(
    "message",
    [
        pytest.param(b"", id="empty"),
        pytest.param(MESSAGE[:-1], id="truncated"),
        pytest.param(MESSAGE + bytes(8), id="trailing-bytes"),
        pytest.param(MESSAGE[:-4] + np.float32("nan").tobytes(), id="nan"),
        pytest.param(MESSAGE.replace(b'"length":4', b'"length":1000000'), id="wrong-length"),
        pytest.param(MESSAGE.replace(b'"0102"', b'"zz"'), id="invalid-hex"),
        pytest.param(json.dumps({"length": 10**12}).encode(), id="huge-length"),
    ],
)
def test_malformed_message_is_rejected(message):
    with pytest.raises(ValueError, match=r"."):
        deserialize_symbols(message)
