import numpy as np
import pytest

from gensec.link.burst_trials import make_random_frame
from gensec.phy.config import FORMAT_1, FORMAT_2
from gensec.phy.header import Header
from gensec.phy.modes import MODES, mode_for
from gensec.phy.numerology import BURST_RMS, CYCLIC_PREFIX_SAMPLES, SYMBOL_SAMPLES
from gensec.phy.transmitter import Frame, modulate_burst, split_payload
from gensec_models.base.errors import InputError
from support import apply_channel, measure_snr_db, receive_bursts

# The codec changes after the second frame, and the sequence number decreases after the third.
INCOMPATIBLE_FRAMES = [
    Frame(np.ones(32), Header(sequence, codec)) for sequence, codec in [(1, 0), (4, 0), (5, 7), (2, 7), (3, 7)]
]


def test_preamble_and_ofdm_symbols_have_the_reference_power(rng):
    burst = modulate_burst([make_random_frame(0, 1024, rng)], MODES[3])
    powers = np.abs(burst.samples / BURST_RMS) ** 2
    preamble_powers, symbol_powers = np.split(powers, [MODES[3].preamble_samples])
    assert preamble_powers.mean() == pytest.approx(1, abs=1e-3)
    assert symbol_powers.reshape(-1, SYMBOL_SAMPLES)[:, CYCLIC_PREFIX_SAMPLES:].mean() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(("phy_config", "frame_counts"), [(FORMAT_1, [8] * 8 + [6]), (FORMAT_2, [64, 6])])
def test_frames_are_aggregated_up_to_the_limit_of_the_air_format(phy_config, frame_counts, modulate_frames, rng):
    frames = [make_random_frame(sequence, 256, rng) for sequence in range(70)]
    bursts = receive_bursts(apply_channel(modulate_frames(frames, MODES[0], phy_config), 10))
    assert [len(burst.frames) for burst in bursts] == frame_counts
    received_frames = [frame for burst in bursts for frame in burst.frames]
    for received, sent in zip(received_frames, frames, strict=True):
        assert received.header == sent.header
        assert measure_snr_db(received.lmmse(), sent.symbols) > 8


@pytest.mark.parametrize("snr_db", [10, -5, -15])
def test_all_headers_of_an_aggregated_burst_arrive(snr_db, rng):
    frames = [make_random_frame(sequence, 256, rng) for sequence in range(32)]
    (burst,) = receive_bursts(apply_channel(modulate_burst(frames, mode_for(snr_db)).samples, snr_db))
    assert [frame.header for frame in burst.frames] == [frame.header for frame in frames]


def test_aggregation_starts_a_new_burst_at_an_incompatible_header(modulate_frames):
    bursts = receive_bursts(apply_channel(modulate_frames(INCOMPATIBLE_FRAMES, MODES[0]), 15))
    assert [[frame.header.sequence for frame in burst.frames] for burst in bursts] == [[1, 4], [5], [2, 3]]


def test_modulate_burst_rejects_incompatible_headers():
    with pytest.raises(InputError, match="one size and codec"):
        modulate_burst(INCOMPATIBLE_FRAMES, MODES[0])


@pytest.mark.parametrize(
    ("symbols", "header", "message"),
    [
        pytest.param(np.ones(1_000_001), Header(0), "1,000,000", id="too long"),
        pytest.param(np.ones(131_073), None, "header", id="fragments without a header"),
        pytest.param(np.full(32, np.nan), None, "NaN", id="not finite"),
    ],
)
def test_invalid_payload_is_rejected(symbols, header, message):
    with pytest.raises(InputError, match=message):
        split_payload(symbols, header)
