"""The base class of sources that wait for their input on a separate thread."""

import threading

from gensec.blocks.base import Block
from gensec.link.flow_control import CreditWindow
from gensec.link.messages import Credit


class ThreadedSource(Block):
    """A flow-controlled source. A subclass implements `_produce_messages`, which runs on a separate thread.

    Inputs:
        progress: The sink's `Credit` messages, which replenish `window`.

    Args:
        output_port: The name of the output message port.
        window: Limits the number of messages between this block and the sink.

    Attributes:
        malformed_message_count: The number of inputs that were invalid, and so were ignored.
    """

    def __init__(self, output_port: str, window: CreditWindow) -> None:
        super().__init__(inputs={"progress": Credit}, outputs=[output_port])
        self.window = window
        self.malformed_message_count = 0
        self._stop_requested = threading.Event()
        self._thread = threading.Thread(target=self._produce_messages, daemon=True)

    def _produce_messages(self) -> None:
        """Publish messages until `_stop_requested` is set."""
        raise NotImplementedError

    def on_progress(self, credit: Credit) -> None:
        """Accept a credit for further messages."""
        self.window.add_credit(credit)

    def can_publish(self) -> bool:
        """Return whether there is credit for another message, and the flowgraph is not closing."""
        return self.window.has_credit and not self.is_closing

    def is_busy(self) -> bool:
        """Return whether published messages have yet to reach the sink."""
        return not self.window.is_idle

    def start(self) -> bool:
        """Start the thread."""
        self._thread.start()
        return True

    def stop(self) -> bool:
        """Stop the thread, and wait for it."""
        self._stop_requested.set()
        self._thread.join()
        return True
