"""The Feedback Source block."""

import zmq

from gensec.blocks.socket_reader import SocketReader
from gensec.link.flow_control import CreditWindow
from gensec.link.messages import Feedback
from gensec.streaming.sockets import open_socket

_MAX_FEEDBACK_BYTES = 4096
"""The number of bytes of a message that are parsed."""
_MAX_SOCKET_MESSAGE_BYTES = 2**20
"""ZeroMQ disconnects a peer that sends a larger message."""


class FeedbackSource(SocketReader):
    """Subscribes to a Feedback Sink. Malformed messages are ignored and counted.

    Inputs:
        progress: Not needed, since feedback is not flow-controlled.

    Outputs:
        snr: `Feedback` for each valid message.

    Args:
        address: The Feedback Sink's "PORT" on the loopback interface, or "HOST:PORT".
    """

    ends_with_sink = True

    def __init__(self, address: str) -> None:
        socket = open_socket(zmq.SUB, address, bind=False, max_message_bytes=_MAX_SOCKET_MESSAGE_BYTES)
        socket.subscribe(b"")
        super().__init__(socket, "snr", CreditWindow(1))

    def can_publish(self) -> bool:
        """Return True even while the flowgraph is closing, since the frames in flight still need feedback."""
        return True

    def handle_socket_message(self, message: bytes) -> None:
        """Validate a JSON message, and publish it."""
        self.publish("snr", Feedback.model_validate_json(message[:_MAX_FEEDBACK_BYTES], strict=True))
