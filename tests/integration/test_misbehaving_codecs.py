"""Commands report the problems of a user's codec file instead of producing a wrong result."""

import json
from pathlib import Path

import pytest

from gensec_models.base.errors import InputError
from gensec_tools.codec_names import open_codec
from support import CHAIR_PATH, run_cli

CODEC_TEMPLATE = """
from gensec_models.baselines.objects.codecs import AnalogPoints
from gensec_models.codecs.interface import DoesNotFit

class UserCodec(AnalogPoints):
    name = "{name}"

    {method}
"""


def write_codec(path, name="user", method=""):
    """Write a subclass of the analog baseline with a one-line `method`, and return its `--codec` string."""
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(CODEC_TEMPLATE.format(name=name, method=method))
    return f"{path}:UserCodec"


def test_codec_is_loaded_from_its_path_and_not_by_its_module_name(monkeypatch):
    # Both files have the name of a module of the standard library.
    monkeypatch.syspath_prepend(".")
    first_spec = write_codec("first/token.py", name="first")
    second_spec = write_codec("second/token.py", name="second")
    assert open_codec(first_spec).name == "first"
    assert open_codec(second_spec).name == "second"
    with pytest.raises(InputError, match="No such file"):
        open_codec("absent/token.py:UserCodec")


@pytest.mark.slow
def test_regression_check_fails_if_a_frame_no_longer_has_metrics():
    spec = write_codec("user_codec.py")
    run_cli("loopback", CHAIR_PATH, "--codec", spec, "--rate", 256, "--no-emd", "--out", "run")
    run_cli("regress", "keep", "run", "case")
    write_codec("user_codec.py", method="def decode_shape(self, received): return super().decode_shape(received)[:500]")
    assert "now has none" in run_cli("regress", "check", "case", expected_status=1).stdout


@pytest.mark.slow
def test_sweep_counts_objects_that_do_not_fit_as_outages_and_prints_the_reason():
    spec = write_codec("user_codec.py", method="def encode_shape(self, *_): raise DoesNotFit('too round')")
    options = ("--data", CHAIR_PATH, "--rate", 256, "--snr", 10, "--frames", 2)
    result = run_cli("sweep", "--codec", spec, *options, "--out", "out")
    assert "2 frames did not fit, and count as outages; too round" in result.stdout
    assert json.loads(Path("out/results.json").read_text())["points"][0]["outages"] == 2
