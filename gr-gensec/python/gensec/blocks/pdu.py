"""Converts the link's messages to and from GNU Radio PDUs, which are a dictionary and a float32 vector."""

from collections import deque
from collections.abc import Callable
from functools import lru_cache
from io import BytesIO
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from gensec.blocks.pmt_serialization import make_pdu, read_pdu
from gensec.link.message_fields import build_message, flatten_message
from gensec.link.messages import Feedback, Message
from gensec.runs.output_paths import insert_bounded
from gensec_models.base.arrays import Item

_MAX_COPIED_SOURCE_BYTES = 2**25
"""A larger source array is passed by reference."""
_MAX_COPIED_STREAM_BYTES = 2**18
"""A larger array of a live stream is passed by reference."""
_RETAINED_FRAME_COUNT = 24
"""How many frames of a live stream are kept alive. It must exceed the number that can be in a flowgraph."""
_NPY_HEADER_LENGTH_FIELD = slice(8, 10)
"""The bytes of a version 1.0 .npy file that give the length of the rest of its header."""

_ZERO_COPY_ARRAYS: WeakValueDictionary[int, Item] = WeakValueDictionary()
"""The arrays that PDUs refer to by `id`."""
_LAYOUTS_BY_NPY_HEADER: dict[bytes, tuple[np.dtype[Any], tuple[int, ...]]] = {}

_PackedArray = int | NDArray[np.uint8]
"""The `id` of a registered array, or the bytes of a .npy file."""


def register_zero_copy(array: Item) -> None:
    """Let PDUs refer to `array` instead of copying it, if it is larger than 32 MB.

    The caller must keep the array alive and unchanged.
    """
    if array.nbytes > _MAX_COPIED_SOURCE_BYTES:
        _ZERO_COPY_ARRAYS[id(array)] = array


class ZeroCopyRegistry:
    """Lets PDUs refer to a live stream's large arrays, and keeps these alive until they have left the flowgraph."""

    def __init__(self) -> None:
        self._retained_frames: deque[tuple[Item | None, ...]] = deque(maxlen=_RETAINED_FRAME_COUNT)

    def register_frame(self, *arrays: Item | None) -> None:
        """Register those of one frame's arrays that are larger than 256 kB."""
        self._retained_frames.append(arrays)
        for array in arrays:
            if array is not None and array.nbytes > _MAX_COPIED_STREAM_BYTES:
                _ZERO_COPY_ARRAYS[id(array)] = array


@lru_cache(maxsize=64)
def _build_npy_header(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    """Headers are cached in both directions, since writing or parsing one takes longer than copying a small array."""
    buffer = BytesIO()
    description = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(buffer, description)
    header = buffer.getvalue()
    insert_bounded(_LAYOUTS_BY_NPY_HEADER, header, (dtype, shape))
    return header


def _pack_array(array: Item) -> _PackedArray:
    if _ZERO_COPY_ARRAYS.get(id(array)) is array:
        return id(array)
    return np.frombuffer(_build_npy_header(array.dtype, array.shape) + array.tobytes(), np.uint8)


def _unpack_array(packed: _PackedArray) -> Item:
    if isinstance(packed, int):
        return _ZERO_COPY_ARRAYS[packed]
    header_length = int.from_bytes(packed[_NPY_HEADER_LENGTH_FIELD].tobytes(), "little")
    data_offset = _NPY_HEADER_LENGTH_FIELD.stop + header_length
    layout = _LAYOUTS_BY_NPY_HEADER.get(packed[:data_offset].tobytes())
    if layout is None:
        array: Item = np.load(BytesIO(packed.tobytes()))
        return array
    dtype, shape = layout
    return packed[data_offset:].view(dtype).reshape(shape)


class _Converter(NamedTuple):
    """Converts a value that PMT cannot represent to one that it can, and back."""

    pack: Callable[[Any], Any]
    unpack: Callable[[Any], Any]


_ARRAY_CONVERTER = _Converter(pack=_pack_array, unpack=_unpack_array)
_TUPLE_CONVERTER = _Converter(pack=list, unpack=tuple)
_CONVERTERS_BY_KEY = {
    "codec_bytes": _Converter(pack=lambda content: np.frombuffer(content, np.uint8), unpack=bytes),
    "lost_parts": _TUPLE_CONVERTER,
    "lost_slices": _TUPLE_CONVERTER,
    "keypoints": _Converter(pack=lambda indices: indices.tolist(), unpack=np.array),
    "reference": _ARRAY_CONVERTER,
    "original": _ARRAY_CONVERTER,
    "surface": _ARRAY_CONVERTER,
    "headerless": _ARRAY_CONVERTER,
}


def to_pdu(message: Message) -> Any:
    """Convert a message to a PDU.

    A float32 array becomes the PDU's vector, with the shape of one row in `row_shape`. Any other array, such as an
    image with its camera, becomes a .npy file in the field `object`.
    """
    fields, data = flatten_message(message)
    for key, converter in _CONVERTERS_BY_KEY.items():
        if fields.get(key) is not None:
            fields[key] = converter.pack(fields[key])
    if data is None:
        return make_pdu(fields)
    if data.dtype != np.float32 or data.size == 0 or data.ndim == 0:
        fields["object"] = _pack_array(data)
        return make_pdu(fields)
    fields["row_shape"] = list(data.shape[1:])
    return make_pdu(fields, data.ravel())


def from_pdu(pdu: Any, expected_type: type) -> Message | None:
    """Convert a PDU to a message. Absent keys take their default values.

    Args:
        pdu: A PMT pair of a dictionary and a vector.
        expected_type: The class in `gensec.link.messages` that the port processes.

    Returns:
        A message of `expected_type`, unless the PDU's `event` or its lack of data indicates another type. None for an
        empty PDU where `Feedback` is expected.
    """
    fields, vector = read_pdu(pdu)
    if expected_type is Feedback:
        return Feedback.model_validate(fields) if fields else None
    for key, converter in _CONVERTERS_BY_KEY.items():
        if fields.get(key) is not None:
            fields[key] = converter.unpack(fields[key])
    data = None
    if "object" in fields:
        data = _unpack_array(fields["object"])
    elif np.size(vector):
        row_shape = fields.get("row_shape") or ()
        data = vector.reshape(-1, *row_shape)
    return build_message(fields, data, expected_type)
