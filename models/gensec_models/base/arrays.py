"""Array type aliases and array serialization. Shapes are given in the docstring of each function."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating[Any]]
ComplexArray = NDArray[np.complexfloating[Any, Any]]
IntArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]
NumericArray = NDArray[np.number[Any]]
"""An array whose dtype is set by a file or a caller, such as a column of a table."""
Item = NDArray[Any]
"""An object as codecs and sockets exchange it: a plain array, or the structured array of a scan or an image."""


def serialize_npy(array: Item) -> bytes:
    """Return the content of a `.npy` file that stores `array`, without pickling."""
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()
