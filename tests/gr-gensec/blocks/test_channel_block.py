"""The Channel block's commands."""

import pmt
import pytest

from gensec.blocks.channel import Channel
from gensec.phy.channel import ChannelSettings
from gensec.phy.channel_models import CHANNEL_MODELS
from gensec.phy.config import FORMAT_2


@pytest.fixture
def channel():
    return Channel(ChannelSettings(), FORMAT_2)


@pytest.mark.parametrize("model_name", CHANNEL_MODELS)
def test_a_command_selects_any_registered_channel_model(channel, model_name, capsys):
    initial_simulator = channel._simulator
    channel.handle_command(pmt.cons(pmt.intern("kind"), pmt.intern(model_name)))
    assert channel._simulator is not initial_simulator
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [({"kind": "unknown"}, "ignored kind=unknown"), ({"gain": 3}, "settings are snr, kind"), (5, "or a dictionary")],
)
def test_an_invalid_command_prints_an_error_and_is_ignored(channel, command, expected_message, capsys):
    initial_simulator = channel._simulator
    channel.handle_command(pmt.to_pmt(command))
    assert channel._simulator is initial_simulator
    assert expected_message in " ".join(capsys.readouterr().err.split())
