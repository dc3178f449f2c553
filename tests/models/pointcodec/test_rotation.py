"""Quantization and serialization of the rotation in the frame header."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from gensec_models.clouds.tiles import parse_tile
from gensec_models.pointcodec.rotation import QuantizedRotation

ROTATIONS = st.builds(QuantizedRotation, st.integers(0, 47), st.tuples(*[st.integers(-63, 63)] * 3))


@given(ROTATIONS)
def test_matrix_is_orthogonal(rotation):
    np.testing.assert_allclose(rotation.matrix @ rotation.matrix.T, np.eye(3), atol=1e-6)


@given(ROTATIONS)
def test_serialization_round_trips(rotation):
    assert QuantizedRotation.from_bytes(rotation.to_bytes()) == rotation


@given(ROTATIONS)
def test_serialized_rotation_is_not_parsed_as_tile(rotation):
    assert parse_tile(rotation.to_bytes()) is None


@given(ROTATIONS)
def test_only_identity_serializes_to_empty_bytes(rotation):
    assert (rotation.to_bytes() == b"") == (rotation == QuantizedRotation())


@given(st.integers(0, 2**31))
def test_from_axes_aligns_any_axes_within_quantization_error(seed):
    axes = Rotation.random(None, seed).as_matrix()
    rotation = QuantizedRotation.from_bytes(QuantizedRotation.from_axes(axes).to_bytes())
    assert np.abs(axes.T @ rotation.matrix).max(1).min() > np.cos(np.radians(0.7))
