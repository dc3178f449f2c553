"""Opens ZeroMQ sockets with a message size limit, on the loopback interface unless the user names a host."""

import re

import zmq

from gensec_models.base.errors import InputError

DEFAULT_HIGH_WATER_MARK = 8
"""The number of messages that ZeroMQ queues in each direction."""
_MAX_PORT = 65535
_ADDRESS_PATTERN = re.compile(r"(?:tcp://)?(?:(?P<host>[\w.*-]+):)?(?P<port>\d{1,5})")


def parse_endpoint(address: str) -> str:
    """Convert `PORT`, `HOST:PORT` or `tcp://HOST:PORT` to a ZeroMQ endpoint. The default host is 127.0.0.1.

    Raises:
        InputError: If `address` has another form, or its port is out of range.
    """
    match = _ADDRESS_PATTERN.fullmatch(address)
    if not match or not 1 <= int(match["port"]) <= _MAX_PORT:
        raise InputError(f"address {address} is invalid; it must be PORT or HOST:PORT, with PORT from 1 to {_MAX_PORT}")
    host = "127.0.0.1" if match["host"] in (None, "localhost") else match["host"]
    return f"tcp://{host}:{match['port']}"


def _suggest_remedy(error: zmq.ZMQError, bind: bool) -> str:
    if error.errno == zmq.EADDRINUSE:
        return "stop the program that uses this port, or choose another port"
    if bind:
        return "use an IP address of this host"
    return "use the name or IP address of the peer's host"


def open_socket(
    socket_type: int, address: str, bind: bool, max_message_bytes: int, high_water_mark: int = DEFAULT_HIGH_WATER_MARK
) -> "zmq.Socket[bytes]":
    """Create a ZeroMQ socket, and bind or connect it. Closing the socket discards its unsent messages.

    Args:
        socket_type: A ZeroMQ socket type, such as `zmq.PULL`.
        address: `PORT`, `HOST:PORT` or `tcp://HOST:PORT`.
        bind: True to listen on the address, or False to connect to it.
        max_message_bytes: A peer that announces a larger message is disconnected before any of it is stored.
        high_water_mark: The number of messages that are queued in each direction.

    Raises:
        InputError: If the address is invalid or cannot be used.
    """
    endpoint = parse_endpoint(address)
    socket: zmq.Socket[bytes] = zmq.Context.instance().socket(socket_type)
    socket.maxmsgsize = max_message_bytes
    socket.linger = 0
    socket.sndhwm = high_water_mark
    socket.rcvhwm = high_water_mark
    try:
        if bind:
            socket.bind(endpoint)
        else:
            socket.connect(endpoint)
    except zmq.ZMQError as error:
        socket.close()
        raise InputError(f"address {endpoint}: {error.strerror}; {_suggest_remedy(error, bind)}") from error
    return socket
