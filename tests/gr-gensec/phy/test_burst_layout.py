import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gensec.link.burst_trials import make_random_frame
from gensec.phy.burst_layout import COMMON_FRAME_LENGTHS, BurstLayout
from gensec.phy.config import FORMAT_1, FORMAT_2
from gensec.phy.header import MAX_CODEC_BYTES, SEGMENT_REAL_SYMBOLS, Header
from gensec.phy.legacy.format_1 import FORMAT_1_MODES, Format1Layout
from gensec.phy.modes import MODES, mode_for
from gensec.phy.numerology import SUBCARRIER_COUNT
from gensec.phy.resource_grid import get_signal_indices
from gensec.phy.transmitter import Frame, create_layout
from gensec_tools.bench.modem import compute_samples_per_frame

LLR_SCALE = 8


@st.composite
def draw_burst_headers(draw):
    """Draw the headers of one burst: either one fragment's, or those of up to 64 whole payloads."""
    length = draw(st.none() | st.integers(1, 1_000_000))
    shared_fields = {
        "codec": draw(st.integers(0, 8190)),
        "run": draw(st.none() | st.integers(0, 2**32 - 1)),
        "model": draw(st.none() | st.integers(0, 65535)),
        "check": draw(st.none() | st.integers(0, 65535)),
        "length": length,
        "part": draw(st.integers(0, ((length or 1) - 1) // SEGMENT_REAL_SYMBOLS)),
    }
    sequences = sorted(draw(st.sets(st.integers(0, 2**32), min_size=1, max_size=1 if length else 64)))
    codec_bytes = st.binary(max_size=MAX_CODEC_BYTES)
    return [Header(sequence, codec_bytes=draw(codec_bytes), **shared_fields) for sequence in sequences]


def create_layout_for_headers(headers, mode, power_level=0):
    return create_layout([Frame(np.ones(33), header) for header in headers], mode, power_level)


def list_layouts(mode):
    """Return two-frame layouts of many lengths, in each air format that has the mode."""
    options = {"mode": mode, "header_byte_count": 11, "frame_count": 2}
    layouts = [BurstLayout(frame_length=length, **options) for length in (*COMMON_FRAME_LENGTHS, 1, 20_001)]
    if mode in FORMAT_1_MODES:
        layouts += [Format1Layout(frame_length=length, **options) for length in COMMON_FRAME_LENGTHS]
    return layouts


@given(headers=draw_burst_headers(), mode=st.sampled_from(MODES[:3]))
def test_signal_field_describes_the_layout_for_any_headers(headers, mode):
    layout = create_layout_for_headers(headers, mode)
    assert BurstLayout.from_signal_words(mode, layout.signal_words) == layout


@given(headers=draw_burst_headers(), mode=st.sampled_from(MODES[:3]))
def test_headers_survive_encoding_and_decoding(headers, mode):
    layout = create_layout_for_headers(headers, mode)
    real_symbols = layout.encode_headers(headers)
    assert len(real_symbols) == 2 * len(layout.header_indices)
    assert layout.decode_headers(LLR_SCALE * real_symbols).headers == headers


@given(headers=draw_burst_headers(), mode=st.sampled_from(MODES[:3]))
def test_header_crc_fails_with_a_different_signal_field(headers, mode):
    real_symbols = create_layout_for_headers(headers, mode).encode_headers(headers)
    other_layout = create_layout_for_headers(headers, mode, power_level=1)
    assert other_layout.decode_headers(LLR_SCALE * real_symbols) is None


@pytest.mark.parametrize("layout_class", [BurstLayout, Format1Layout])
def test_noise_does_not_decode_as_a_header(layout_class, rng):
    layout = layout_class(mode=MODES[0], frame_length=256, header_byte_count=11)
    for _ in range(300):
        assert layout.decode_headers(rng.normal(0, 4, 2 * len(layout.header_indices))) is None


@pytest.mark.parametrize("mode", MODES)
def test_fields_occupy_distinct_elements_inside_the_burst(mode):
    for layout in list_layouts(mode):
        fields = (get_signal_indices(mode, len(layout.signal_words)), layout.header_indices, layout.payload_indices)
        indices = np.concatenate([field.ravel() for field in fields])
        assert len(set(indices)) == len(indices)
        assert indices.max() < layout.symbol_count * SUBCARRIER_COUNT


@pytest.mark.parametrize("mode", MODES)
def test_signal_field_describes_the_layout_for_any_frame_length(mode):
    for layout in list_layouts(mode):
        assert layout.from_signal_words(mode, layout.signal_words) == layout


@pytest.mark.parametrize(
    ("sequence", "length", "snr_db", "min_fraction"), [(5000, 1024, 10, 0.6), (0, 100_000, -5, 0.85)]
)
def test_payload_fills_most_of_its_burst(sequence, length, snr_db, min_fraction, rng):
    layout = create_layout([make_random_frame(sequence, length, rng)], mode_for(snr_db))
    assert layout.payload_fraction >= min_fraction


@pytest.mark.parametrize(("snr_db", "max_samples"), [(10, 300), (-5, 800), (-15, 5000)])
def test_aggregated_frames_have_little_overhead(snr_db, max_samples):
    assert compute_samples_per_frame(32, 256, mode_for(snr_db), FORMAT_2) <= max_samples


@pytest.mark.parametrize("mode", FORMAT_1_MODES)
def test_a_single_frame_takes_no_more_airtime_than_in_format_1(mode):
    for length in (32, 128, 256, 1024):
        assert compute_samples_per_frame(1, length, mode, FORMAT_2) <= compute_samples_per_frame(
            1, length, mode, FORMAT_1
        )
