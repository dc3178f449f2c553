"""The `digital` dispatcher."""

from pathlib import Path

import pytest

from gensec_models.base.medium import SAMPLES_DIRECTORY
from gensec_tools.codec_names import open_codec
from support import DENSE_HORSE_PATH, get_frame_field, run_cli

pytestmark = pytest.mark.slow


def test_draco_scan_quality_rises_with_the_rate(georeferenced_scan, transmit_item):
    codec = open_codec("digital,source=draco").select_encoder(georeferenced_scan, snr_db=10).codec
    coarse_scores = codec.metrics(georeferenced_scan, transmit_item(codec, georeferenced_scan, rate=4000))
    fine_scores = codec.metrics(georeferenced_scan, transmit_item(codec, georeferenced_scan, rate=30_000))
    assert fine_scores["d1_db"] > coarse_scores["d1_db"] + 4
    assert fine_scores["y_db"] > 24


@pytest.mark.parametrize(
    ("path", "transmitter_spec"),
    [(SAMPLES_DIRECTORY / "chair.ply", "digital,source=octree,modulation=16qam"), (DENSE_HORSE_PATH, "digital")],
    ids=["object with fixed modulation", "scan"],
)
def test_default_receiver_decodes_any_source_coder_and_modulation(path, transmitter_spec):
    run_cli("tx", path, "--codec", transmitter_spec, "--snr", 15, "--rate", 2048, "--radio", "file:recording")
    run_cli("rx", "--codec", "digital", "--radio", "file:recording", "--out", "received")
    assert get_frame_field(Path("received"), "status") == ["ok"]
