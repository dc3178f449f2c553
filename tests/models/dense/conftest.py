"""Fixtures for the tests of the dense codec."""

import pytest

from gensec_models.dense.codec import DenseCodec
from support import make_bumpy_sphere, make_colored_scan


@pytest.fixture(scope="session")
def dense_codec():
    return DenseCodec(device="cpu")


@pytest.fixture(scope="session")
def ball_scan():
    """A closed surface of radius 30 with 20,000 points and smoothly varying colors."""
    return make_colored_scan(make_bumpy_sphere(30, 20_000))
