"""The codec interface: its size, its modality, and that the link treats a codec as read-only."""

import inspect
from pathlib import Path

import numpy as np
import pytest

from gensec.link.air import SymbolAir, run_link
from gensec.link.listener import Listener
from gensec.link.sender import Sender, in_rounds
from gensec.phy.channel import ChannelSettings
from gensec.runs.ledger import Ledger
from gensec_models.clouds.modality import with_emd
from gensec_models.clouds.scan_modality import Scans
from gensec_models.codecs.byte_codec import ByteCodec
from gensec_models.codecs.cloud import CloudCodec
from gensec_models.codecs.interface import Codec, Encoded, get_modality
from gensec_models.codecs.registry import create_codec
from gensec_models.images.modality import Pictures
from support import CHAIR_PATH


class FirstPointsCodec(CloudCodec):
    name = "first-points"
    rates = (3072,)

    def encode_shape(self, points, snr_db, rate):
        return Encoded(points.ravel() * 3**0.5)

    def decode_shape(self, received):
        return received.symbols.reshape(-1, 3) / 3**0.5


def run_loopback(codec, paths):
    entries = []
    ledger = Ledger(codec, entries.append)
    objects = in_rounds(codec, codec.read_sources(paths))
    for event in run_link(objects, Sender(codec), SymbolAir(ChannelSettings(), snr_db=30), Listener(codec)):
        ledger.add(event)
    return entries


def test_codec_has_at_most_28_public_members():
    declared_names = {name for base in Codec.__mro__ for name in inspect.get_annotations(base)}
    public_names = {name for name in (*dir(Codec), *declared_names) if not name.startswith("_")}
    assert {"name", "encode", "metrics"} <= public_names
    assert len(public_names) <= 28


def test_link_sets_no_attribute_of_a_codec():
    class ReadOnlyCodec(FirstPointsCodec):
        def __setattr__(self, name, value):
            raise AttributeError(f"the link set {name}")

    codec = ReadOnlyCodec()
    assert [entry.record.status for entry in run_loopback(codec, [CHAIR_PATH])] == ["ok"]
    assert vars(codec) == {}


def test_codecs_metrics_replace_those_of_its_modality():
    class CountingCodec(FirstPointsCodec):
        def metrics(self, sent, received):
            return {"point_count": len(received)} | super().metrics(sent, received)

    (entry,) = run_loopback(CountingCodec(), [CHAIR_PATH])
    assert entry.record.metrics["point_count"] == 1024
    assert entry.record.metrics["cd"] < 1e-3
    assert get_modality(CountingCodec()).outage_metrics(entry.sent)["point_count"] == 1024


def test_codecs_loader_and_suffixes_replace_those_of_its_modality(rng):
    class CustomFormatCodec(FirstPointsCodec):
        suffixes = (".points",)

        def load(self, path):
            return np.fromfile(path).reshape(-1, 3)

    points = rng.random((1024, 3))
    points.tofile("cloud.points")
    (source,) = CustomFormatCodec().read_sources([Path()])
    np.testing.assert_array_equal(np.unique(source.item, axis=0), np.unique(points, axis=0))


@pytest.mark.parametrize(("modality_class", "expected_field"), [(Pictures, "pixels"), (Scans, "points")])
def test_modality_can_be_a_base_class_of_a_codec(modality_class, expected_field):
    class MixedCodec(modality_class, ByteCodec):
        name = "mixed"

        def compress(self, item, most_bytes):
            return b""

        def decompress(self, content):
            return None

    codec = MixedCodec()
    assert get_modality(codec) is codec
    assert expected_field in codec.read_sources([])[0].item.dtype.names


def test_enabling_emd_leaves_the_codecs_modality_unchanged():
    codec = FirstPointsCodec()
    assert with_emd(get_modality(codec), enabled=True).emd
    assert not get_modality(codec).emd


def test_cloud_options_configure_only_that_instance():
    assert create_codec("analog", keep_outliers=True).modality.keep_outliers
    assert not create_codec("analog").modality.keep_outliers
