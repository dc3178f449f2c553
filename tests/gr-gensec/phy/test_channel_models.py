import sys

import numpy as np
import pytest
from pydantic import TypeAdapter, ValidationError

from gensec.phy.channel import Channel, ChannelSettings
from gensec.phy.channel_models import CHANNEL_MODELS, ChannelModelName
from gensec.phy.channel_models.model import ChannelModel
from support import require_reference_data, run_process


def compute_gains(name, **settings):
    """Return the channel's gains at two times (rows) and two frequencies (columns)."""
    channel = Channel(ChannelSettings(kind=name, **settings), snr_db=10, seed=0)
    return channel.response(np.array([0.0, 5000.0]), np.array([-0.2, 0.3]))


@pytest.mark.parametrize("name", ["tdl-a", "tdl-d"])
def test_paths_match_the_3gpp_tables(name):
    table_path = require_reference_data(f"channels/{name.replace('-', '_')}.csv")
    expected = np.loadtxt(table_path, delimiter=",", skiprows=1, usecols=(1, 2))
    np.testing.assert_array_equal(CHANNEL_MODELS[name].paths, expected)


@pytest.mark.parametrize("name", CHANNEL_MODELS)
@pytest.mark.parametrize(
    ("flag", "changed_setting"),
    [
        ("uses_delay_spread", {"delay_spread_ns": 900}),
        ("uses_doppler", {"doppler_hz": 500}),
        ("uses_rician_k", {"rician_k_db": -3}),
    ],
)
def test_a_setting_has_an_effect_exactly_if_the_model_declares_it(name, flag, changed_setting):
    has_effect = not np.allclose(compute_gains(name, **changed_setting), compute_gains(name))
    assert has_effect == getattr(CHANNEL_MODELS[name], flag)


def test_name_annotation_accepts_only_registered_models():
    adapter = TypeAdapter(ChannelModelName)
    assert [adapter.validate_python(name) for name in CHANNEL_MODELS] == list(CHANNEL_MODELS)
    with pytest.raises(ValidationError, match="rayleigh"):
        adapter.validate_python("unregistered")


@pytest.mark.parametrize("paths", [(), ((-1.0, 0.0),)])
def test_a_model_with_invalid_paths_is_rejected(paths):
    with pytest.raises(ValueError, match="channel model broken"):
        ChannelModel(name="broken", label="Broken", paths=paths)


def test_the_table_imports_no_slow_library():
    code = "import sys, gensec.phy.channel_models; print(*sys.modules)"
    module_names = set(run_process(sys.executable, "-c", code).stdout.split())
    assert "gensec.phy.channel_models.tdl" in module_names
    assert not module_names & {"numba", "numpy", "pydantic", "scipy"}
