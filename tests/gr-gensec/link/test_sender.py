"""The sender's choice of SNR and rate, and objects that do not fit."""

from dataclasses import replace

import pytest

from gensec.link.air import SymbolAir, WaveformAir
from gensec.link.control import StatedControl
from gensec.link.link_adaptation import select_tx_parameters
from gensec.link.sender import Sender, extract_feature, make_tx_message
from gensec.phy.channel import ChannelSettings
from gensec.phy.config import FORMAT_2
from gensec_models.codecs.interface import get_modality
from gensec_models.pointcodec.codec import PointCodec
from gensec_models.pointcodec.weights import QualityTable
from support import CHAIR_PATH


def extract_chair_feature(codec):
    (source,) = codec.read_sources([CHAIR_PATH])
    return extract_feature(codec, make_tx_message(get_modality(codec), source))


@pytest.mark.parametrize("snr_db", [-30, 35])
def test_a_codec_without_an_snr_range_gets_the_snr_unchanged(sign_codec, send_signs, snr_db):
    send_signs([32], SymbolAir(ChannelSettings(), 10), control=StatedControl(snr_db, FORMAT_2))
    assert sign_codec.encoded_snrs_db == [snr_db]


@pytest.mark.parametrize(("snr_db", "expected_snr_db"), [(-30, -15), (35, 20)])
def test_the_snr_is_clipped_to_the_range_of_the_point_codec(codec, snr_db, expected_snr_db):
    payload = Sender(codec).encode(extract_chair_feature(codec), select_tx_parameters(snr_db, FORMAT_2))
    assert payload.snr_db_used == expected_snr_db


@pytest.fixture(scope="module")
def three_rate_codec():
    """A point codec that meets its target Chamfer distance from rate 256 at 20 dB, and from rate 1024 at 0 dB."""
    codec = PointCodec(device="cpu", target_cd=0.005)
    table = QualityTable(rates=(32, 256, 1024), snrs_db=(0, 20), cd=((0.02, 0.008), (0.008, 0.003), (0.004, 0.002)))
    codec.metadata = codec.metadata.model_copy(update={"quality": table})
    codec.rates = table.rates
    return codec


@pytest.mark.parametrize(
    ("snr_db", "fixed_rate", "sender_max_rate", "receiver_max_rate", "expected_rate"),
    [
        pytest.param(20, None, 1024, None, 256, id="high-snr"),
        pytest.param(0, None, 1024, None, 1024, id="low-snr"),
        pytest.param(0, None, 500, None, 256, id="sender-limit"),
        pytest.param(0, None, 1024, 100, 32, id="receiver-limit"),
        pytest.param(0, 32, 1024, None, 32, id="fixed-rate"),
    ],
)
def test_the_rate_is_the_smallest_that_meets_the_target_within_both_limits(
    three_rate_codec, snr_db, fixed_rate, sender_max_rate, receiver_max_rate, expected_rate
):
    sender = Sender(three_rate_codec, rate=fixed_rate, max_rate=sender_max_rate)
    parameters = replace(select_tx_parameters(snr_db, FORMAT_2), max_rate=receiver_max_rate)
    payload = sender.encode(extract_chair_feature(three_rate_codec), parameters)
    assert len(payload.symbols) == expected_rate


def test_an_object_that_does_not_fit_is_skipped_and_uses_a_sequence_number(send_signs):
    records = send_signs([32, 50, 30], WaveformAir(ChannelSettings(), 20))
    assert [(record.sequence, record.status, record.rate) for record in records] == [
        (0, "ok", 32),
        (1, "skipped", None),
        (2, "ok", 32),
    ]
    assert records[1].note == "needs 50"
