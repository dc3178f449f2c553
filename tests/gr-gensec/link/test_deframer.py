"""Reassembly of payloads from bursts that have lost their headers."""

import numpy as np
import pytest

from gensec.link.deframer import Deframer
from gensec.link.framer import Framer
from gensec.link.messages import Payload
from gensec.phy.burst_layout import COMMON_FRAME_LENGTHS
from gensec.phy.config import FORMAT_1, FORMAT_2
from gensec.phy.demodulator import count_samples_through_signal
from gensec.phy.numerology import SYMBOL_SAMPLES
from support import apply_channel

SEGMENT_REAL_SYMBOLS = 8192


def make_sign_payload(rng, symbol_count):
    return Payload(rng.choice([-1.0, 1.0], symbol_count), mode=4)


def erase_after_signal_field(slot, burst_index):
    """Set a burst's header and payload to zero, but keep its preamble and SIGNAL field."""
    start_sample, layout = slot.bursts[burst_index]
    signal_end_sample = start_sample + count_samples_through_signal(layout.mode, len(layout.signal_words))
    slot.samples[signal_end_sample : start_sample + layout.sample_count] = 0


def test_the_frame_lengths_of_the_signal_field_are_frozen():
    assert COMMON_FRAME_LENGTHS[1:] == (32, 64, 128, 256, 384, 512, 640, 768, 896, 1024, 1536, 2048, 3072, 4096, 8192)


@pytest.mark.parametrize("erased_bursts", [{0}, {1}, {4}, {0, 1}, {0, 1, 2, 3}, {0, 1, 2, 3, 4}], ids=str)
@pytest.mark.parametrize(("phy_config", "segments_per_burst"), [(FORMAT_1, 1), (FORMAT_2, 16)], ids=["1", "2"])
def test_a_burst_without_a_header_is_a_loss_within_its_payload_and_not_a_new_frame(
    erased_bursts, phy_config, segments_per_burst, rng
):
    # Each payload fills four bursts, and has a short last segment in a fifth.
    segment_count = 4 * segments_per_burst + 1
    symbol_count = (segment_count - 1) * SEGMENT_REAL_SYMBOLS + 100
    framer = Framer(phy_config, gap_samples=1024)
    damaged_slot = framer.modulate_slot([make_sign_payload(rng, symbol_count)], 0)
    intact_slot = framer.modulate_slot([make_sign_payload(rng, symbol_count)], 0)
    for burst_index in erased_bursts:
        erase_after_signal_field(damaged_slot, burst_index)
    samples = np.pad(np.concatenate([damaged_slot.samples, intact_slot.samples]), (0, 20_000))

    damaged_frame, intact_frame = Deframer(FORMAT_2).push(apply_channel(samples, 15), is_idle=True)

    expected_lost_segments = {index for index in range(segment_count) if index // segments_per_burst in erased_bursts}
    assert set(damaged_frame.measurements.lost_parts) == expected_lost_segments
    assert damaged_frame.header.sequence == (None if len(erased_bursts) == 5 else 0)
    assert intact_frame.measurements.lost_parts == ()
    assert intact_frame.header.sequence == 1


def test_a_single_full_segment_is_delivered_as_a_complete_frame_when_its_header_fails(rng):
    slot = Framer(FORMAT_2).modulate_slot([make_sign_payload(rng, SEGMENT_REAL_SYMBOLS)], 0)
    start_sample, layout = slot.bursts[0]
    first_erased_sample = start_sample + 2048 + 16 * SYMBOL_SAMPLES
    slot.samples[first_erased_sample : start_sample + layout.sample_count] = 0
    (frame,) = Deframer(FORMAT_2).push(apply_channel(slot.samples, 15), is_idle=True)
    assert frame.header.status == "failed"
    assert frame.measurements.lost_parts == ()
    assert len(frame.symbols) == SEGMENT_REAL_SYMBOLS
