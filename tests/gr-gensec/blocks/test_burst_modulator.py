"""The Burst Modulator, alone and with the other modem blocks."""

import numpy as np
import pmt
import pytest
from gnuradio import blocks, gr

from gensec.blocks.burst_modulator import BurstModulator
from gensec.blocks.burst_receiver import BurstReceiver
from gensec.blocks.channel import Channel
from gensec.blocks.pdu import from_pdu, to_pdu
from gensec.link.messages import Payload, SentFrame
from gensec.phy.channel import ChannelSettings
from gensec.phy.config import FORMAT_2
from gensec_models.base.errors import InputError
from virtual_radio.harness import wait_until


def test_a_float_pdu_without_metadata_passes_through_the_modem_blocks(rng):
    symbols = rng.choice([-1.0, 1.0], 20_001)
    modulator = BurstModulator(FORMAT_2)
    receiver = BurstReceiver(FORMAT_2)
    modem_blocks = (modulator, Channel(ChannelSettings(), FORMAT_2, snr=20), receiver)
    message_store = blocks.message_debug()
    flowgraph = gr.top_block()
    flowgraph.connect(*modem_blocks)
    flowgraph.msg_connect(receiver, "symbols", message_store, "store")

    flowgraph.start()
    modulator.post("symbols", pmt.cons(pmt.PMT_NIL, pmt.init_f32vector(len(symbols), symbols)))
    # The receiver publishes the frame, and then the end of its slot.
    wait_until(lambda: message_store.num_messages() >= 2 or any(block.error for block in modem_blocks), timeout_s=500)
    modulator.finish()
    flowgraph.wait()

    received_symbols = pmt.to_python(pmt.cdr(message_store.get_message(0)))
    np.testing.assert_array_equal(np.sign(received_symbols), symbols)


def test_queued_payloads_fill_a_burst_and_the_rest_follow_after_max_wait():
    payload_count = 6
    modulator = BurstModulator.for_output("usrp", FORMAT_2, objects_per_burst=4, max_wait_s=0.3)
    message_store = blocks.message_debug()
    flowgraph = gr.top_block()
    flowgraph.connect(modulator, blocks.null_sink(gr.sizeof_gr_complex))
    flowgraph.msg_connect(modulator, "sent", message_store, "store")
    for _ in range(payload_count):
        modulator.post("symbols", to_pdu(Payload(np.ones(64, np.float32), mode=0)))

    flowgraph.start()
    wait_until(lambda: message_store.num_messages() == payload_count)
    flowgraph.stop()
    flowgraph.wait()

    slots = [from_pdu(message_store.get_message(index), SentFrame).slot for index in range(payload_count)]
    assert slots == [0, 0, 0, 0, 1, 1]


@pytest.mark.parametrize(
    ("amplitude", "expected_message"), [(0.7, "mean square 1, not 0.4"), (2, "not 4"), (1j, "must hold reals")]
)
def test_a_payload_that_is_not_real_with_unit_power_is_rejected(amplitude, expected_message):
    modulator = BurstModulator(FORMAT_2)
    with pytest.raises(InputError, match=expected_message):
        modulator.on_symbols(Payload(np.full(1024, amplitude)))
        modulator._refill_output_queue()
