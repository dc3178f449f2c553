import numpy as np
import pytest

from gensec.phy.config import FORMAT_1, FORMAT_2
from gensec.phy.header import SEGMENT_REAL_SYMBOLS, Header
from gensec.phy.modes import MODES
from gensec.phy.reassembly import PayloadAssembler
from support import apply_channel, measure_snr_db, receive_bursts

CODEC_ID = 9


def receive_payloads(samples):
    """Pass `samples` through a channel at 15 dB, and return the reassembled payloads."""
    assembler = PayloadAssembler()
    payloads = []
    for burst in receive_bursts(apply_channel(samples, 15)):
        payloads += assembler.push(burst)
    return payloads + assembler.flush()


@pytest.mark.parametrize("phy_config", [FORMAT_1, FORMAT_2])
@pytest.mark.parametrize("length", [1, 33, 1025, 8192, 8193, 131_073, pytest.param(1_000_000, marks=pytest.mark.slow)])
def test_a_payload_of_any_length_arrives_whole(phy_config, length, modulate_frames, rng):
    symbols = rng.choice([-1.0, 1.0], length)
    frames = phy_config.split_payload(symbols, Header(3, codec=CODEC_ID))
    (payload,) = receive_payloads(modulate_frames(frames, MODES[0], phy_config))
    assert payload.header.codec == CODEC_ID
    assert payload.lost_parts == []
    max_error = 0.04 if length > 1000 else 0.3
    assert np.mean((payload.symbols - symbols) ** 2) < max_error


@pytest.mark.parametrize(("phy_config", "segments_per_fragment"), [(FORMAT_1, 1), (FORMAT_2, 16)])
def test_lost_fragments_are_erased_and_reported(phy_config, segments_per_fragment, modulate_frames, rng):
    fragment_length = segments_per_fragment * SEGMENT_REAL_SYMBOLS
    symbols = rng.standard_normal(4 * fragment_length + 5)
    fragments = phy_config.split_payload(symbols, Header(3, codec=CODEC_ID))
    (payload,) = receive_payloads(modulate_frames([fragments[1], fragments[3]], MODES[0], phy_config))

    is_received = np.isin(np.arange(len(symbols)) // fragment_length, (1, 3))
    assert payload.lost_parts == np.flatnonzero(~is_received[::SEGMENT_REAL_SYMBOLS]).tolist()
    assert not payload.symbols[~is_received].any()
    assert not payload.reliability[~is_received].any()
    assert measure_snr_db(payload.symbols[is_received], symbols[is_received]) > 14
