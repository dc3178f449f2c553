"""The Symbol Sink block."""

import zmq

from gensec.blocks.base import Block
from gensec.blocks.socket_options import LINGER_MS, MAX_HANDSHAKE_BYTES
from gensec.link.flow_control import LIVE_QUEUE_FRAMES
from gensec.link.messages import DecodingInfo, Event, FailedFrame, ForwardedFrame, ReceivedSymbols
from gensec.streaming.serialization import serialize_symbols
from gensec.streaming.sockets import open_socket


class SymbolSink(Block):
    """Forwards received symbols through a ZeroMQ PUSH socket to a decoder in another process or on another host.

    Inputs:
        symbols: `ReceivedSymbols` from a Burst Receiver.

    Outputs:
        frames: For the Cloud Sink: a `ForwardedFrame`, or a `FailedFrame` after a timeout. Other events pass through.

    Args:
        address: "PORT" on the loopback interface, or "HOST:PORT".
        timeout_s: How long to wait for a decoder to accept a frame before the frame is dropped.
    """

    port = "frames"
    """The name of the output port."""

    def __init__(self, address: str, timeout_s: float = 0.1) -> None:
        super().__init__(inputs={"symbols": ReceivedSymbols}, outputs=[self.port])
        self._socket = open_socket(
            zmq.PUSH, address, bind=True, max_message_bytes=MAX_HANDSHAKE_BYTES, high_water_mark=LIVE_QUEUE_FRAMES
        )
        self._socket.linger = LINGER_MS
        self._timeout_ms = round(1000 * timeout_s)

    def on_symbols(self, event: Event) -> None:
        """Forward a frame's symbols, and publish the outcome."""
        if isinstance(event, ReceivedSymbols):
            event = self._forward_frame(event)
        self.publish(self.port, event)

    def _forward_frame(self, frame: ReceivedSymbols) -> ForwardedFrame | FailedFrame:
        decoding = DecodingInfo(symbols=frame.symbols)
        if not self._socket.poll(self._timeout_ms, zmq.POLLOUT):
            return FailedFrame(
                f"no decoder accepted the frame within {self._timeout_ms} ms",
                decoding,
                header=frame.header,
                measurements=frame.measurements,
                tracking=frame.tracking,
            )
        self._socket.send(serialize_symbols(frame), zmq.NOBLOCK)
        return ForwardedFrame(decoding, header=frame.header, measurements=frame.measurements, tracking=frame.tracking)

    def stop(self) -> bool:
        """Close the socket."""
        self._socket.close()
        return True
