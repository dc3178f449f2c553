"""The Symbol Source block."""

import zmq

from gensec.blocks.socket_reader import SocketReader
from gensec.link.flow_control import CreditWindow, assign_credit
from gensec.streaming.serialization import MAX_SYMBOL_MESSAGE_BYTES, deserialize_symbols
from gensec.streaming.sockets import open_socket

_WINDOW_FRAMES = 3
"""The maximum number of frames between this block and the sink."""


class SymbolSource(SocketReader):
    """Reads the frames of a Symbol Sink, as fast as the decoder processes them.

    If the decoder is too slow, frames accumulate at the Symbol Sink, whose flowgraph drops and reports them.

    Inputs:
        progress: The sink's `Credit` messages.

    Outputs:
        symbols: `ReceivedSymbols`, as from a Burst Receiver.

    Args:
        address: The Symbol Sink's "PORT" on the loopback interface, or "HOST:PORT".
    """

    def __init__(self, address: str) -> None:
        socket = open_socket(zmq.PULL, address, bind=False, max_message_bytes=MAX_SYMBOL_MESSAGE_BYTES)
        super().__init__(socket, "symbols", CreditWindow(_WINDOW_FRAMES))

    def handle_socket_message(self, message: bytes) -> None:
        """Parse a frame, and publish it with a credit."""
        self.publish("symbols", assign_credit(deserialize_symbols(message), self.window))
