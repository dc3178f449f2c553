"""The roles by which blocks find each other in a flowgraph, without importing each other's classes."""

from typing import Any, Protocol, runtime_checkable

from gensec.link.deframer import Deframer
from gensec.link.flow_control import CreditWindow
from gensec.link.framer import Slot
from gensec.link.listener import Listener
from gensec.link.messages import Feedback
from gensec.link.rx_diagnostics import CsiRecorder
from gensec.phy.config import PhyConfig
from gensec.phy.demodulator import ReceivedBurst
from gensec.runs.run_log import RunLog
from gensec_models.base.arrays import ComplexArray


class SupervisedBlock(Protocol):
    """What the supervisor needs of every block. `Block` implements it."""

    output_ports: tuple[str, ...]
    is_halted: bool
    error: Exception | None
    ends_with_sink: bool

    def alias(self) -> str:
        """Return the block's unique name in GNU Radio."""

    def list_subscribers(self, port: str) -> list[str]:
        """Return the aliases of the blocks that an output port is connected to."""

    def post(self, port: str, pdu: Any) -> None:
        """Queue a PDU on one of the block's input ports."""

    def finish(self) -> None:
        """End the block."""


@runtime_checkable
class WindowOwner(Protocol):
    """A block that waits for the sink's flow control credits."""

    window: CreditWindow


@runtime_checkable
class Modem(Protocol):
    """A Burst Modulator or a Burst Receiver."""

    phy_config: PhyConfig


@runtime_checkable
class Modulator(Modem, Protocol):
    """A Burst Modulator."""

    is_simulated: bool
    latest_slot: Slot | None


@runtime_checkable
class Demodulator(Modem, Protocol):
    """A Burst Receiver."""

    deframer: Deframer
    is_processing: bool
    csi_recorder: CsiRecorder | None
    latest_burst: ReceivedBurst | None
    latest_samples: ComplexArray | None


@runtime_checkable
class Encoder(Protocol):
    """A block that encodes objects, and receives feedback."""

    latest_feedback: Feedback | None


@runtime_checkable
class Decoder(Protocol):
    """A block that decodes received symbols."""

    listener: Listener


@runtime_checkable
class ReportWriter(Protocol):
    """A Cloud Sink."""

    log: RunLog


@runtime_checkable
class MalformedMessageCounter(Protocol):
    """A source that discards invalid input, and counts it."""

    malformed_message_count: int


@runtime_checkable
class FeedbackDemodulator(Protocol):
    """A Feedback Receiver."""

    feedback_message_count: int
