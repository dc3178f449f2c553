"""The base class of all blocks: it converts PDUs to typed messages, and stops the flowgraph on an exception."""

import atexit
import os
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from types import MethodType
from typing import Any

import numpy as np
import pmt
from gnuradio import gr

from gensec.blocks import supervisor
from gensec.blocks.pdu import from_pdu, to_pdu
from gensec.blocks.pmt_serialization import read_pdu
from gensec.blocks.roles import SupervisedBlock
from gensec.link.messages import Credit, Message
from gensec.terminal import print_error
from gensec_models.base.arrays import ComplexArray
from gensec_models.base.errors import InputError

WORK_DONE = -1
"""The return value of `general_work` that tells GNU Radio's scheduler that a block has finished."""
SLOT_TAG = pmt.intern("gensec_slot")
"""Marks the end of a slot, and asks the receiver to report on all samples up to it. It describes no burst."""
BURST_TAG = pmt.intern("gensec_burst")
"""Marks the first sample of a burst, for a recording's annotations. Its value has the keys `samples` and `label`."""

_MIN_OUTPUT_BUFFER_SAMPLES = 65536
"""The minimum size of a stream output's buffer, which limits the samples that one `general_work` call can write."""

_unreported_errors: list[Exception] | None = None
"""The block errors to print when the process exits. None until `fail_on_block_errors` is called."""


def halt_flowgraph_on_error(method: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate a block's method so that an exception in it stops the whole flowgraph.

    GNU Radio itself ends only the failing block's thread, after which the flowgraph hangs. The block's first exception
    is stored in its `error`. Once a block is halted, its decorated methods other than `stop` are not run.
    """

    @wraps(method)
    def call_method(block: "Block", *arguments: Any) -> Any:
        if block.is_halted and method.__name__ != "stop":
            return WORK_DONE
        try:
            return method(block, *arguments)
        except Exception as error:
            if block.error is None:
                block.error = error
            if _unreported_errors is not None:
                _unreported_errors.append(error)
            supervisor.halt_flowgraph(block)
            return WORK_DONE

    return call_method


class Block(gr.basic_block):
    """A block whose message ports carry the types of `gensec.link.messages`.

    A subclass handles the input port NAME in a method `on_NAME`.

    Args:
        inputs: The message type of each input port. With None, the handler gets the PDU's dictionary and vector.
        outputs: The names of the output message ports.
        stream_in: Whether the block has a complex64 stream input.
        stream_out: Whether the block has a complex64 stream output.

    Attributes:
        error: The first exception that the block raised.
        is_halted: Whether an error in any block has stopped the flowgraph.
        is_closing: Set it to make a source start no further frame, so that the flowgraph can end without losing one.
        drop_pending_frames: Set it to make a receiver drop, and report, the frames that still wait for the decoder.
    """

    ends_with_sink = False
    """True for a block that feeds the flowgraph from outside, and so must be finished when the sink stops."""

    def __init__(
        self,
        inputs: Mapping[str, type | None] = {},
        outputs: Iterable[str] = (),
        stream_in: bool = False,
        stream_out: bool = False,
    ) -> None:
        input_signature = [np.complex64] if stream_in else None
        output_signature = [np.complex64] if stream_out else None
        super().__init__(type(self).__name__, input_signature, output_signature)
        self.error: Exception | None = None
        self.is_halted = False
        self.is_closing = False
        self.drop_pending_frames = False
        self.output_ports = tuple(outputs)
        self._pdu_handlers: dict[str, Callable[[Any], None]] = {}
        self._window_owners: dict[int, SupervisedBlock | None] = {}
        self.set_tag_propagation_policy(gr.TPP_DONT)
        if stream_out:
            self.set_min_output_buffer(0, _MIN_OUTPUT_BUFFER_SAMPLES)
        for port in self.output_ports:
            self.message_port_register_out(pmt.intern(port))
        for port, message_type in inputs.items():
            self._register_input_port(port, message_type)
        supervisor.register_block(self)

    def _register_input_port(self, port: str, message_type: type | None) -> None:
        """Add an input port whose PDUs are converted to `message_type` and passed to the method `on_<port>`."""

        @halt_flowgraph_on_error
        def handle_pdu(block: "Block", pdu: Any) -> None:
            message = from_pdu(pdu, message_type) if message_type else read_pdu(pdu)
            getattr(block, f"on_{port}")(message)

        # GNU Radio looks a handler up by its name, so it must be an attribute of the block.
        handle_pdu.__name__ = f"_handle_{port}_pdu"
        handler = MethodType(handle_pdu, self)
        setattr(self, handle_pdu.__name__, handler)
        self._pdu_handlers[port] = handler
        self.message_port_register_in(pmt.intern(port))
        self.set_msg_handler(pmt.intern(port), handler)

    def publish(self, port: str, message: Message) -> None:
        """Send a message as a PDU on an output port."""
        self.message_port_pub(pmt.intern(port), to_pdu(message))

    def return_credit(self, credit: Credit) -> None:
        """Send a flow control credit to the block that waits for it.

        If that block's `progress` input is connected, the credit is published on this block's `progress` output.
        Otherwise it is posted to that block directly.
        """
        if credit.flow_control_id not in self._window_owners:
            self._window_owners[credit.flow_control_id] = supervisor.find_unconnected_window_owner(
                credit.flow_control_id
            )
        owner = self._window_owners[credit.flow_control_id]
        if owner is None:
            self.publish("progress", credit)
        else:
            owner.post("progress", to_pdu(credit))

    def list_subscribers(self, port: str) -> list[str]:
        """Return the aliases of the blocks that an output port is connected to."""
        endpoints = self.to_basic_block().message_subscribers(pmt.intern(port))
        return [str(pmt.car(pmt.nth(index, endpoints))) for index in range(pmt.length(endpoints))]

    def is_busy(self) -> bool:
        """Return whether frames that this block has accepted have yet to reach the sink."""
        return False

    def read_until_slot_end(self, samples: ComplexArray) -> tuple[ComplexArray, dict[str, Any] | None]:
        """Cut the stream input after the first sample that has a slot tag.

        Args:
            samples: The input buffer of the current `general_work` call.

        Returns:
            The samples up to and including the tagged one, and the tag's fields. Without a tag, all samples and None.
        """
        tags = self.get_tags_in_window(0, 0, len(samples), SLOT_TAG)
        if not tags:
            return samples, None
        first_tag = min(tags, key=lambda tag: tag.offset)
        sample_count = first_tag.offset - self.nitems_read(0) + 1
        return samples[:sample_count], pmt.to_python(first_tag.value)

    def drain_port(self, port: str, handler: Callable[[Any], None] | None = None) -> None:
        """Handle all PDUs that are queued on an input port, with `handler` or else with the port's usual handler.

        The scheduler empties one port at a time, so without this call a busy port starves the others.
        """
        handler = handler or self._pdu_handlers[port]
        while True:
            pdu = self.to_basic_block().delete_head_nowait(pmt.intern(port))
            if pdu is None:
                return
            handler(pdu)

    def post(self, port: str, pdu: Any) -> None:
        """Queue a PDU on one of this block's input ports. The block's thread handles it."""
        self.to_basic_block()._post(pmt.intern(port), pdu)

    def finish(self) -> None:
        """End this block. GNU Radio then ends its neighbors, and so the whole flowgraph."""
        self.post("system", pmt.cons(pmt.intern("done"), pmt.from_long(1)))


def list_blocks(flowgraph: object) -> list[Block]:
    """Return the gr-gensec blocks among a flowgraph's attributes, including those inside hierarchical blocks.

    GNU Radio cannot list a flowgraph's Python blocks, but the programs that GRC generates keep each in an attribute.
    """
    attributes = vars(flowgraph).values()
    blocks = [attribute for attribute in attributes if isinstance(attribute, Block)]
    for attribute in attributes:
        if isinstance(attribute, gr.hier_block2):
            blocks += list_blocks(attribute)
    return blocks


def _exit_on_unreported_error() -> None:
    """Print the first unreported block error, if there is one, and exit with status 1."""
    if not _unreported_errors:
        return
    error = _unreported_errors[0]
    if isinstance(error, InputError):
        print_error(str(error))
    else:
        traceback.print_exception(error)
    sys.stdout.flush()
    os._exit(1)


def fail_on_block_errors() -> None:
    """Make any later block error be printed when the process exits, and set the exit status to 1."""
    global _unreported_errors
    if _unreported_errors is None:
        _unreported_errors = []
        atexit.register(_exit_on_unreported_error)


def raise_block_errors(owner: object) -> None:
    """Raise the exception that stopped a flowgraph, if there was one. Call it after the flowgraph has ended.

    Args:
        owner: The flowgraph, which holds its blocks as attributes.
    """
    for block in list_blocks(owner):
        if block.error:
            if _unreported_errors is not None:
                _unreported_errors.clear()
            raise block.error
