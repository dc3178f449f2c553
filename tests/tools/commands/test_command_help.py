"""The help text of the commands."""

import re

import pytest

from gensec.phy.channel_models import CHANNEL_MODELS
from gensec_tools import cli


@pytest.mark.parametrize("command", ["loopback", "demo"])
def test_help_lists_every_channel_model(command, capsys):
    assert cli.run_command([command, "--help"]) == 0
    words = re.findall(r"[\w-]+", capsys.readouterr().out)
    assert set(CHANNEL_MODELS) <= set(words)
