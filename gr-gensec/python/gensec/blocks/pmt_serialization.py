"""Converts PDUs to and from Python values through PMT's serialization format.

`pmt.to_pmt` and `pmt.to_python` make calls into C++ for every number. Building or parsing the serialized bytes takes
one such call for a whole PDU. Each serialized value is a one-byte type tag followed by big-endian content.
"""

from collections.abc import Callable
from functools import lru_cache
from struct import Struct
from typing import Any

import numpy as np
import pmt
from numpy.typing import NDArray

# The type tags of GNU Radio's serialization format.
_TAG_TRUE = 0x00
_TAG_FALSE = 0x01
_TAG_SYMBOL = 0x02
_TAG_INT32 = 0x03
_TAG_DOUBLE = 0x04
_TAG_NULL = 0x06
_TAG_PAIR = 0x07
_TAG_VECTOR = 0x08
_TAG_DICT = 0x09
_TAG_UNIFORM_VECTOR = 0x0A
_TAG_INT64 = 0x0D

_CONSTANTS_BY_TAG = {_TAG_TRUE: True, _TAG_FALSE: False, _TAG_NULL: None}
_BYTES_BY_CONSTANT = {constant: bytes([tag]) for tag, constant in _CONSTANTS_BY_TAG.items()}
_STRUCTS_BY_TAG = {
    _TAG_INT32: Struct(">Bi"),
    _TAG_INT64: Struct(">Bq"),
    _TAG_DOUBLE: Struct(">Bd"),
    _TAG_SYMBOL: Struct(">BH"),
}
"""The tag and a number: the value itself, or for a symbol the length of the UTF-8 text that follows."""
_VECTOR_HEADER = Struct(">BI")
"""The tag and the element count."""
_UNIFORM_VECTOR_HEADER = Struct(">BBIB")
"""The tag, the element type, the element count, and the number of padding bytes before the elements."""
_UNIFORM_VECTOR_PADDING = b"\0"
_ELEMENT_TYPES_BY_DTYPE_CODE = {"B": 0x00, "f": 0x08, "d": 0x09, "F": 0x0A}
"""PMT's element types for uint8, float32, float64 and complex64."""
_DTYPE_CODES_BY_ELEMENT_TYPE = {element_type: code for code, element_type in _ELEMENT_TYPES_BY_DTYPE_CODE.items()}

_PDU_PREFIX = bytes([_TAG_PAIR])
"""A PDU is a pair of a dictionary and a vector."""
_DICT_ENTRY_PREFIX = bytes([_TAG_DICT, _TAG_PAIR])
"""A dictionary is a linked list of (key, value) pairs."""
_DICT_END = bytes([_TAG_NULL])

_CACHEABLE_TYPES = {type(None), bool, int, str}
_EMPTY_VECTOR = np.zeros(0, np.float32)


def _serialize_with_pmt(value: Any) -> bytes:
    """Serialize a value of any type that PMT supports, slowly."""
    return bytes(pmt.serialize_str(pmt.to_pmt(value)))


def _serialize_symbol(text: str) -> bytes:
    encoded = text.encode()
    return _STRUCTS_BY_TAG[_TAG_SYMBOL].pack(_TAG_SYMBOL, len(encoded)) + encoded


def _serialize_integer(value: int) -> bytes:
    tag = _TAG_INT32 if -(2**31) <= value < 2**31 else _TAG_INT64
    return _STRUCTS_BY_TAG[tag].pack(tag, value)


def _serialize_float(value: float) -> bytes:
    return _STRUCTS_BY_TAG[_TAG_DOUBLE].pack(_TAG_DOUBLE, value)


def _serialize_list(values: list[Any]) -> bytes:
    return _VECTOR_HEADER.pack(_TAG_VECTOR, len(values)) + b"".join(map(_serialize_value, values))


def _serialize_array(array: NDArray[Any]) -> bytes:
    dtype_code = array.dtype.char
    if dtype_code not in _ELEMENT_TYPES_BY_DTYPE_CODE:
        return _serialize_with_pmt(array)
    element_type = _ELEMENT_TYPES_BY_DTYPE_CODE[dtype_code]
    header = _UNIFORM_VECTOR_HEADER.pack(_TAG_UNIFORM_VECTOR, element_type, array.size, len(_UNIFORM_VECTOR_PADDING))
    big_endian = np.ascontiguousarray(array, ">" + dtype_code)
    return b"".join([header, _UNIFORM_VECTOR_PADDING, big_endian.data])


_SERIALIZERS_BY_TYPE: dict[type, Callable[[Any], bytes]] = {
    type(None): _BYTES_BY_CONSTANT.__getitem__,
    bool: _BYTES_BY_CONSTANT.__getitem__,
    int: _serialize_integer,
    float: _serialize_float,
    str: _serialize_symbol,
    list: _serialize_list,
    np.ndarray: _serialize_array,
}


def _serialize_value(value: Any) -> bytes:
    serialize = _SERIALIZERS_BY_TYPE.get(type(value), _serialize_with_pmt)
    return serialize(value)


@lru_cache(maxsize=256)
def _serialize_key(key: str) -> bytes:
    """Serialize a dictionary entry up to its value."""
    return _DICT_ENTRY_PREFIX + _serialize_symbol(key)


@lru_cache(maxsize=512, typed=True)
def _serialize_cached_entry(key: str, value: Any) -> bytes:
    """Serialize a dictionary entry through a cache, since most fields are equal in successive messages."""
    return _serialize_key(key) + _serialize_value(value)


def make_pdu(fields: dict[str, Any], data: NDArray[Any] = _EMPTY_VECTOR) -> Any:
    """Return the PDU `pmt.cons(pmt.to_pmt(fields), pmt.to_pmt(data))`, in less time than that expression takes."""
    parts = [_PDU_PREFIX]
    # PMT prepends each new entry to a dictionary.
    for key, value in reversed(fields.items()):
        if type(value) in _CACHEABLE_TYPES:
            parts.append(_serialize_cached_entry(key, value))
        else:
            parts.append(_serialize_key(key) + _serialize_value(value))
    parts.append(_DICT_END)
    parts.append(_serialize_array(data))
    return pmt.deserialize_str(b"".join(parts))


def _parse_array(serialized: bytes, offset: int) -> tuple[NDArray[Any], int]:
    _, element_type, count, padding_bytes = _UNIFORM_VECTOR_HEADER.unpack_from(serialized, offset)
    dtype_code = _DTYPE_CODES_BY_ELEMENT_TYPE[element_type]
    offset += _UNIFORM_VECTOR_HEADER.size + padding_bytes
    big_endian = np.frombuffer(serialized, ">" + dtype_code, count, offset)
    return big_endian.astype(dtype_code), offset + big_endian.nbytes


def _parse_list(serialized: bytes, offset: int) -> tuple[list[Any], int]:
    _, count = _VECTOR_HEADER.unpack_from(serialized, offset)
    offset += _VECTOR_HEADER.size
    values = []
    for _ in range(count):
        value, offset = _parse_value(serialized, offset)
        values.append(value)
    return values, offset


def _parse_value(serialized: bytes, offset: int) -> tuple[Any, int]:
    """Return the value at `offset`, and the offset after it. Raise KeyError for a type that no link message has."""
    tag = serialized[offset]
    if tag in _CONSTANTS_BY_TAG:
        return _CONSTANTS_BY_TAG[tag], offset + 1
    if tag == _TAG_UNIFORM_VECTOR:
        return _parse_array(serialized, offset)
    if tag == _TAG_VECTOR:
        return _parse_list(serialized, offset)
    layout = _STRUCTS_BY_TAG[tag]
    _, number = layout.unpack_from(serialized, offset)
    offset += layout.size
    if tag == _TAG_SYMBOL:
        end_offset = offset + number
        return serialized[offset:end_offset].decode(), end_offset
    return number, offset


def read_pdu(pdu: Any) -> tuple[dict[str, Any], Any]:
    """Return a PDU's dictionary, and its vector as a NumPy array."""
    serialized = pmt.serialize_str(pdu)
    fields = {}
    offset = len(_PDU_PREFIX)
    prefix_length = len(_DICT_ENTRY_PREFIX)
    try:
        while serialized[offset] in (_TAG_DICT, _TAG_PAIR):
            key, offset = _parse_value(serialized, offset + prefix_length)
            fields[key], offset = _parse_value(serialized, offset)
        data, _ = _parse_value(serialized, offset + len(_DICT_END))
    except KeyError:
        # Another module's PDU may have types that only PMT's converter supports.
        return pmt.to_python(pmt.car(pdu)) or {}, pmt.to_python(pmt.cdr(pdu))
    return fields, data
