"""Preprocesses glTF and GLB files, whose normalized integer coordinates trimesh would not scale."""

import json
from base64 import b64decode, b64encode
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any
from urllib.parse import unquote

import numpy as np

from gensec_models.base.arrays import IntArray
from gensec_models.clouds.formats.checks import UnreadableFileError

_JsonObject = dict[str, Any]

# The values of an accessor's `componentType`.
_DTYPE_BY_INTEGER_COMPONENT_TYPE = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2"}
_FLOAT_COMPONENT_TYPE = 5126

# A GLB file is a header, a JSON chunk and a binary chunk. Each chunk starts with a 4-byte length and a 4-byte type.
_GLB_MAGIC = b"glTF"
_GLB_HEADER_BYTES = 12
_CHUNK_HEADER_BYTES = 8


def _parse_glb(content: bytes) -> tuple[_JsonObject, int]:
    """Return a GLB file's JSON document, and the offset of its binary chunk's data."""
    json_length = int.from_bytes(content[_GLB_HEADER_BYTES : _GLB_HEADER_BYTES + 4], "little")
    json_start = _GLB_HEADER_BYTES + _CHUNK_HEADER_BYTES
    json_end = json_start + json_length
    return json.loads(content[json_start:json_end]), json_end + _CHUNK_HEADER_BYTES


def _check_compression(document: _JsonObject) -> None:
    """Raise UnreadableFileError if the file requires a mesh decompressor that is not available."""
    required_extensions = " ".join(document.get("extensionsRequired", ()))
    if "meshopt" in required_extensions:
        raise UnreadableFileError("is compressed with meshopt, which is not supported; export it without compression")
    if "draco" in required_extensions and not find_spec("DracoPy"):
        raise UnreadableFileError(
            'is compressed with Draco, which requires DracoPy; run pip install ".[baselines]" in the checkout'
        )


def _find_normalized_accessors(document: _JsonObject) -> list[_JsonObject]:
    """Return the accessors of positions and texture coordinates that are stored as normalized integers."""
    accessor_indices = set()
    for mesh in document.get("meshes", ()):
        for primitive in mesh["primitives"]:
            for attribute_name, accessor_index in primitive["attributes"].items():
                if attribute_name.startswith(("POSITION", "TEXCOORD")):
                    accessor_indices.add(accessor_index)
    accessors = [document["accessors"][index] for index in accessor_indices]
    return [accessor for accessor in accessors if accessor.get("normalized") and "bufferView" in accessor]


def _make_embedded_buffer(content: bytes) -> _JsonObject:
    """Return a glTF buffer object that contains `content` as a data URI."""
    return {"byteLength": len(content), "uri": "data:application/octet-stream;base64," + b64encode(content).decode()}


def _convert_accessor_to_float(document: _JsonObject, accessor: _JsonObject, buffers: list[bytes]) -> None:
    """Scale an accessor's integers to floats within -1..1 or 0..1, and point it to a new buffer that holds them."""
    buffer_view = document["bufferViews"][accessor["bufferView"]]
    dtype = np.dtype(_DTYPE_BY_INTEGER_COMPONENT_TYPE[accessor["componentType"]])
    component_count = int(accessor["type"][-1])  # The type is VEC2 or VEC3.
    integers: IntArray = np.ndarray(
        shape=(accessor["count"], component_count),
        dtype=dtype,
        buffer=buffers[buffer_view["buffer"]],
        offset=buffer_view.get("byteOffset", 0) + accessor.pop("byteOffset", 0),
        strides=(buffer_view.get("byteStride", component_count * dtype.itemsize), dtype.itemsize),
    )
    float_bytes = (integers / np.iinfo(dtype).max).clip(min=-1).astype("<f4").tobytes()
    document["buffers"].append(_make_embedded_buffer(float_bytes))
    document["bufferViews"].append({"buffer": len(document["buffers"]) - 1, "byteLength": len(float_bytes)})
    accessor["bufferView"] = len(document["bufferViews"]) - 1
    accessor["componentType"] = _FLOAT_COMPONENT_TYPE
    accessor["normalized"] = False


def preprocess_gltf(content: bytes, read_external_file: Callable[[str], bytes]) -> tuple[bytes, str]:
    """Convert a glTF or GLB file to an equivalent one with float coordinates and without external buffers.

    Args:
        content: The file's bytes.
        read_external_file: Returns the bytes of a file that the glTF file refers to by a relative path.

    Returns:
        The bytes to pass to trimesh, and their file type, `glb` or `gltf`.

    Raises:
        UnreadableFileError: The meshes use a compression that cannot be decoded.
    """
    is_glb = content.startswith(_GLB_MAGIC)
    if is_glb:
        document, binary_chunk_offset = _parse_glb(content)
    else:
        document = json.loads(content)
        binary_chunk_offset = len(content)
    _check_compression(document)
    normalized_accessors = _find_normalized_accessors(document)
    if is_glb and not normalized_accessors:
        return content, "glb"

    buffers = []
    for buffer in document.get("buffers", ()):
        uri = buffer.get("uri")
        if uri is None:
            buffers.append(content[binary_chunk_offset:])
        elif uri.startswith("data:"):
            buffers.append(b64decode(uri.partition(",")[2]))
        else:
            buffers.append(read_external_file(unquote(uri)))
    document["buffers"] = [_make_embedded_buffer(buffer) for buffer in buffers]
    for accessor in normalized_accessors:
        _convert_accessor_to_float(document, accessor, buffers)
    return json.dumps(document).encode(), "gltf"
