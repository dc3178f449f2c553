"""The Feedback Sink block."""

import zmq

from gensec.blocks.base import Block
from gensec.blocks.socket_options import MAX_HANDSHAKE_BYTES
from gensec.link.messages import Feedback
from gensec.streaming.sockets import open_socket


class FeedbackSink(Block):
    """Publishes a receiver's feedback as JSON on a ZeroMQ PUB socket.

    Inputs:
        snr: `Feedback` from a Burst Receiver.

    Args:
        address: "PORT" on the loopback interface, or "HOST:PORT".
    """

    def __init__(self, address: str) -> None:
        super().__init__(inputs={"snr": Feedback})
        self._socket = open_socket(zmq.PUB, address, bind=True, max_message_bytes=MAX_HANDSHAKE_BYTES)

    def on_snr(self, feedback: Feedback) -> None:
        """Send the feedback to all subscribers."""
        self._socket.send_string(feedback.model_dump_json())

    def stop(self) -> bool:
        """Close the socket."""
        self._socket.close()
        return True
