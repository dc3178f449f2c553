"""The socket formats of received symbols and of point clouds. Decoding a malformed message raises ValueError."""

from io import BytesIO
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from gensec.link.message_fields import build_received_symbols, flatten_message
from gensec.link.messages import HeaderStatus, ReceivedSymbols
from gensec.phy.header import MAX_CODEC_BYTES, MAX_PAYLOAD_REAL_SYMBOLS
from gensec_models.base.errors import reraise_as_input_error
from gensec_models.base.schema import Settings
from gensec_models.clouds.attributes import infer_attribute_columns
from gensec_models.clouds.point_cloud_data import PointCloudData
from gensec_models.clouds.scan import is_scan

_MAX_METADATA_BYTES = 4096
"""The allowance for the JSON line or .npy header that precedes a message's data."""
MAX_SYMBOL_MESSAGE_BYTES = 8 * MAX_PAYLOAD_REAL_SYMBOLS + _MAX_METADATA_BYTES
"""The size limit of a symbols message, which has two float32 values for each real symbol."""
MAX_CLOUD_BYTES = 48 * 1_000_000 + _MAX_METADATA_BYTES
"""The size limit of a cloud message: a million points of six float64 values."""
_MAX_SYMBOL_MAGNITUDE = 1e4
"""Symbols have a mean square of 1, so a message with a value this large is malformed."""


class _SymbolsMetadata(Settings):
    """The JSON line of a symbols message. Its keys are those of the receiver's PDUs, with `codec_bytes` in hex."""

    format_version: Literal[1] = 1
    header: HeaderStatus
    sequence: int | None = Field(ge=0, lt=2**63)
    run: int | None = Field(ge=0, lt=2**63)
    codec: int | None = Field(ge=0, lt=2**63)
    model_id: int | None = Field(ge=0, lt=2**63)
    check: int | None = Field(default=None, ge=0, lt=2**63)
    captured_s: float | None = None
    skipped_before: int | None = Field(default=None, ge=0, lt=2**63)
    damaged: bool = False
    codec_bytes: str = Field(max_length=2 * MAX_CODEC_BYTES)
    length: int = Field(ge=1, le=MAX_PAYLOAD_REAL_SYMBOLS)
    lost_parts: tuple[Annotated[int, Field(ge=0, lt=128)], ...] = Field(max_length=128)
    snr_db: float
    noise_only_snr_db: float
    clipped_share: float = Field(ge=0, le=1)
    mode: int = Field(ge=0, le=63)
    start_sample: int = Field(gt=-(2**63), lt=2**63)
    airtime_samples: int = Field(ge=0, lt=2**63)


def deserialize_cloud(message: bytes) -> PointCloudData:
    """Parse a point cloud from a socket.

    Args:
        message: Rows of x, y, z as little-endian float64. Or a .npy file, of a scan or of rows with 3, 4 (intensity)
            or 6 (color) columns.
    """
    if not message.startswith(np.lib.format.MAGIC_PREFIX):
        return PointCloudData(np.frombuffer(message, "<f8").reshape(-1, 3))
    with reraise_as_input_error("invalid point cloud message:", Exception):
        rows = np.load(BytesIO(message))
        if is_scan(rows):
            rows = np.column_stack([rows[name] for name in rows.dtype.names])
        if rows.ndim != 2 or rows.shape[1] not in (3, 4, 6) or rows.dtype.kind not in "fiu":
            raise ValueError(f"shape={rows.shape}, dtype={rows.dtype}; send numeric rows with 3, 4 or 6 columns")
    return PointCloudData(rows[:, :3].astype(float), lambda: infer_attribute_columns(rows[:, 3:]))


def serialize_symbols(frame: ReceivedSymbols) -> bytes:
    """Serialize a frame as one line of JSON, then its symbols and their reliabilities as little-endian float32."""
    all_fields, _ = flatten_message(frame)
    fields = {key: value for key, value in all_fields.items() if key in _SymbolsMetadata.model_fields}
    fields["codec_bytes"] = frame.header.codec_bytes.hex()
    json_line = _SymbolsMetadata.model_validate(fields).model_dump_json()
    arrays = np.array([frame.symbols, frame.reliability], "<f4")
    return json_line.encode() + b"\n" + arrays.tobytes()


def deserialize_symbols(message: bytes) -> ReceivedSymbols:
    """Parse and validate a message from `serialize_symbols`."""
    json_line, _, array_bytes = message.partition(b"\n")
    metadata = _SymbolsMetadata.model_validate_json(json_line)
    symbols, reliability = np.frombuffer(array_bytes, "<f4").reshape(2, metadata.length)
    if not np.all(np.abs(symbols) < _MAX_SYMBOL_MAGNITUDE):
        raise ValueError(f"symbols must be finite, with a magnitude below {_MAX_SYMBOL_MAGNITUDE:g}")
    if not np.all((reliability >= 0) & (reliability <= 1)):
        raise ValueError("reliabilities must be from 0 to 1")
    fields = metadata.model_dump()
    fields["codec_bytes"] = bytes.fromhex(metadata.codec_bytes)
    return build_received_symbols(fields, symbols, reliability)
