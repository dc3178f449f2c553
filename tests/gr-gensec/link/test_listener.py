"""The listener decodes only frames that were encoded with its own weights."""

import pytest

from gensec.link.air import WaveformAir, run_link
from gensec.link.listener import Listener
from gensec.link.messages import DecodedObject, RxMessage
from gensec.link.sender import Sender, in_rounds
from gensec.phy.channel import ChannelSettings
from gensec_models.baselines.objects.codecs import AnalogPoints
from support import CHAIR_PATH

MAX_RUN_ID = 2**32 - 1


def make_codec(sha256):
    codec = AnalogPoints()
    codec.model_id = 0xABCD
    codec.sha256 = sha256
    return codec


@pytest.mark.parametrize(("tx_sha256", "is_decoded"), [("abcd0", True), ("abcd1", False)])
def test_weights_with_the_same_model_id_are_distinguished_by_their_hash(tx_sha256, is_decoded):
    tx_codec = make_codec(tx_sha256)
    rx_codec = make_codec("abcd0")
    objects = in_rounds(tx_codec, tx_codec.read_sources([CHAIR_PATH]))
    simulator = WaveformAir(ChannelSettings(), 20, run=MAX_RUN_ID)
    events = run_link(objects, Sender(tx_codec, 256), simulator, Listener(rx_codec))
    (frame,) = (event for event in events if isinstance(event, RxMessage))
    assert isinstance(frame, DecodedObject) == is_decoded
    assert frame.header.run == MAX_RUN_ID
