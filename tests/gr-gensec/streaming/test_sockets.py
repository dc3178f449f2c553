"""Parsing of socket addresses. These tests open no socket."""

import pytest

from gensec.streaming.sockets import parse_endpoint
from gensec_models.base.errors import InputError


@pytest.mark.parametrize(
    ("address", "expected_endpoint"),
    [
        ("5555", "tcp://127.0.0.1:5555"),
        ("localhost:5555", "tcp://127.0.0.1:5555"),
        ("tcp://127.0.0.2:65535", "tcp://127.0.0.2:65535"),
    ],
)
def test_an_address_becomes_a_tcp_endpoint(address, expected_endpoint):
    assert parse_endpoint(address) == expected_endpoint


@pytest.mark.parametrize("address", ["0", "65536", "localhost", "udp://localhost:5555"])
def test_an_invalid_address_is_rejected(address):
    with pytest.raises(InputError, match="must be PORT or HOST:PORT"):
        parse_endpoint(address)
