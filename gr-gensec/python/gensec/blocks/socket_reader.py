"""The base class of sources that read messages from a ZeroMQ socket."""

import zmq

from gensec.blocks.base import halt_flowgraph_on_error
from gensec.blocks.threaded_source import ThreadedSource
from gensec.link.flow_control import CreditWindow

_SOCKET_TIMEOUT_MS = 50
"""How long to wait for a message before checking whether the block has been stopped."""
_CREDIT_POLL_INTERVAL_S = 0.005
"""How often to check for credit while there is none."""


class SocketReader(ThreadedSource):
    """Reads a socket on a separate thread while the credit window is not full, and closes it when the block stops.

    A subclass implements `handle_socket_message`. The ports are those of `ThreadedSource`.
    """

    def __init__(self, socket: zmq.Socket[bytes], output_port: str, window: CreditWindow) -> None:
        super().__init__(output_port, window)
        self._socket = socket

    def handle_socket_message(self, message: bytes) -> None:
        """Parse a message, and publish it.

        Raises:
            ValueError: If the message is malformed. It is then counted and ignored.
        """
        raise NotImplementedError

    @halt_flowgraph_on_error
    def _produce_messages(self) -> None:
        with self._socket as socket:
            while not self._stop_requested.is_set():
                if not self.can_publish():
                    self._stop_requested.wait(_CREDIT_POLL_INTERVAL_S)
                elif socket.poll(_SOCKET_TIMEOUT_MS):
                    try:
                        self.handle_socket_message(socket.recv())
                    except ValueError:
                        self.malformed_message_count += 1
