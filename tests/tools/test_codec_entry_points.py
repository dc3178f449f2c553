"""Codecs that another package installs under the entry point group `gensec.codecs`."""

from pathlib import Path

import pytest

from gensec_models.base.errors import InputError
from gensec_tools.codec_names import open_codec


@pytest.fixture(autouse=True)
def install_plugin(use_temporary_directory, monkeypatch):
    """Make a distribution visible that registers the codec `plugin`."""
    metadata_directory = Path("plugin-1.dist-info")
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (metadata_directory / "entry_points.txt").write_text(
        "[gensec.codecs]\nplugin = gensec_models.baselines.random_bits:RandomBits\n"
    )
    monkeypatch.syspath_prepend(Path.cwd())


def test_entry_point_codec_is_created_with_its_options():
    assert open_codec("plugin,modulation=qpsk").name == "qpsk, uncoded"


@pytest.mark.parametrize(
    ("spec", "expected_message"),
    [
        ("unknown", "is not an installed codec"),
        ("plugin,color=red", "color"),
        ("pathlib:Path", "subclass"),
        ("digital,margin_db=much", "must be a number"),
    ],
)
def test_invalid_codec_spec_is_rejected_with_the_cause(spec, expected_message):
    with pytest.raises(InputError, match=expected_message):
        open_codec(spec)
