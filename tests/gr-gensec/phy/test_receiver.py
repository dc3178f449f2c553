"""The receiver's behavior on streams with many bursts, with no bursts, and with corrupted samples."""

import numpy as np
import pytest

from gensec.link.burst_trials import make_random_frame
from gensec.link.deframer import Deframer
from gensec.phy.channel import ChannelSettings
from gensec.phy.config import FORMAT_2
from gensec.phy.impairments import parse_impairments
from gensec.phy.modes import MODES
from gensec.phy.numerology import BURST_RMS
from gensec.phy.receiver import Receiver
from gensec.phy.transmitter import Frame, modulate_burst
from gensec_models.base.limits import POINT_CODEC_RATES
from gensec_tools.bench import sample_streams
from support import apply_channel, measure_snr_db, receive_bursts, require_reference_data


def make_burst_train(modes, rng):
    """Return one frame of 512 real symbols for each mode, and the samples of their bursts back to back."""
    frames = [make_random_frame(sequence, 512, rng) for sequence in range(len(modes))]
    bursts = [modulate_burst([frame], mode).samples for frame, mode in zip(frames, modes, strict=True)]
    return frames, np.concatenate(bursts)


def list_sequences(bursts):
    return [frame.header.sequence for burst in bursts for frame in burst.frames if frame.header]


def measure_payload_snrs_db(bursts, sent_frames):
    pairs = zip(bursts, sent_frames, strict=True)
    return np.array([measure_snr_db(burst.frames[0].lmmse(), sent.symbols) for burst, sent in pairs])


@pytest.mark.parametrize("length", [*POINT_CODEC_RATES, 777, 50_001])
def test_frame_length_is_detected_without_a_header(length, rng):
    burst_count = -(-500 // length)  # Enough for at least 500 symbols.
    payloads = rng.standard_normal((burst_count, length))
    samples = np.concatenate([modulate_burst([Frame(payload, None)], MODES[0]).samples for payload in payloads])
    bursts = receive_bursts(apply_channel(samples, 15))
    assert [burst.frames[0].header for burst in bursts] == [None] * burst_count
    assert measure_snr_db(np.concatenate([burst.frames[0].lmmse() for burst in bursts]), payloads.ravel()) > 14


def test_payload_is_delivered_when_its_header_fails(rng):
    sent_frames, samples = make_burst_train([MODES[1]] * 30, rng)
    bursts = receive_bursts(apply_channel(samples, -3))
    headerless_frames = [burst.frames[0] for burst in bursts if burst.frames[0].header is None]
    assert len(headerless_frames) > 10
    for frame in headerless_frames:
        assert max(measure_snr_db(frame.lmmse(), sent.symbols) for sent in sent_frames) > -5.5


@pytest.mark.parametrize("name", ["noise", *sample_streams.INTERFERENCE_GENERATORS])
def test_noise_and_interference_cause_no_false_alarms(name):
    generator = sample_streams.INTERFERENCE_GENERATORS.get(name, sample_streams.generate_noise)
    assert sample_streams.count_bursts(sample_streams.iterate_chunks(generator, 2, seed=0)) == 0


def test_recorded_mode_s_signals_cause_no_false_alarms():
    samples = sample_streams.read_cu8(require_reference_data("iq/dump1090/modes1.bin"))
    assert sample_streams.count_bursts([samples]) == 0


@pytest.mark.parametrize("snr_db", [10, 60])
def test_bursts_of_all_modes_arrive_back_to_back(snr_db, rng):
    modes = [MODES[index] for index in rng.integers(len(MODES), size=40)]
    _, samples = make_burst_train(modes, rng)
    bursts = receive_bursts(apply_channel(samples, snr_db))
    assert list_sequences(bursts) == list(range(40))
    assert len(bursts) == 40


@pytest.mark.parametrize("seed", range(4))
def test_bursts_of_mixed_modes_lengths_and_gaps_arrive_in_order(seed):
    rng = np.random.default_rng(seed)
    mode_indices = rng.choice(6, 80, p=[0.6, 0.1, 0.1, 0.1, 0.05, 0.05])
    lengths = rng.choice([32, 256, 256, 30_000], 80)
    frames = [make_random_frame(sequence, length, rng) for sequence, length in enumerate(lengths)]
    padded_bursts = []
    for frame, mode_index in zip(frames, mode_indices, strict=True):
        gap_samples = rng.choice([0, 512, 1100])
        padded_bursts.append(np.pad(modulate_burst([frame], MODES[mode_index]).samples, (gap_samples, 0)))
    stream = apply_channel(np.pad(np.concatenate(padded_bursts), (300, 25_000)), 20)
    assert [frame.header.sequence for frame in Deframer(FORMAT_2).push(stream)] == list(range(80))


def test_bursts_arrive_from_a_noiseless_stream(rng):
    frames, samples = make_burst_train(MODES, rng)
    bursts = receive_bursts(np.pad(samples, (0, 50_000)))
    assert list_sequences(bursts) == list(range(len(MODES)))
    assert measure_payload_snrs_db(bursts, frames).min() > 30


@pytest.mark.parametrize("gain", [0.01, 100])
def test_result_does_not_depend_on_the_receiver_gain(gain, rng):
    _, samples = make_burst_train(MODES, rng)
    stream = apply_channel(samples, 8)
    for expected, actual in zip(receive_bursts(stream), receive_bursts(gain * stream), strict=True):
        assert actual.snr_db == pytest.approx(expected.snr_db, abs=1e-3)
        np.testing.assert_allclose(actual.frames[0].lmmse(), expected.frames[0].lmmse(), atol=1e-3)


def test_result_does_not_depend_on_buffer_sizes(rng):
    _, samples = make_burst_train(MODES, rng)
    stream = apply_channel(samples, 8)
    receiver = Receiver()
    bursts = []
    for buffer in np.split(stream, np.sort(rng.integers(len(stream), size=300))):
        bursts += receiver.push(buffer)
    bursts += receiver.flush()
    assert len(bursts) == len(MODES)
    for expected, actual in zip(receive_bursts(stream), bursts, strict=True):
        np.testing.assert_array_equal(actual.frames[0].lmmse(), expected.frames[0].lmmse())


@pytest.mark.parametrize("corruption", ["nan", "inf", "huge", "zeros", "dropped"])
@pytest.mark.parametrize("offset_in_burst", [20, 400, 600])
def test_corrupted_samples_affect_only_their_burst(corruption, offset_in_burst, rng):
    frames, samples = make_burst_train([MODES[0]] * 9, rng)
    stream = apply_channel(samples, 15)
    corrupted_sequence = 4
    channel_delay_samples = 330
    start = channel_delay_samples + corrupted_sequence * len(samples) // len(frames) + offset_in_burst
    if corruption == "dropped":
        stream = np.delete(stream, slice(start, start + 150))
    else:
        stream[start : start + 150] = {"nan": np.nan, "inf": np.inf, "huge": 1e30, "zeros": 0}[corruption]

    received_frames = [burst.frames[0] for burst in receive_bursts(stream)]
    frames_by_sequence = {frame.header.sequence: frame for frame in received_frames if frame.header}
    for sequence, sent in enumerate(frames):
        if sequence != corrupted_sequence:
            assert measure_snr_db(frames_by_sequence[sequence].lmmse(), sent.symbols) > 13


def test_a_truncated_burst_does_not_hide_the_next_one(rng):
    long_burst = modulate_burst([make_random_frame(0, 100_000, rng)], MODES[0]).samples
    short_burst = modulate_burst([make_random_frame(1, 64, rng)], MODES[0]).samples
    bursts = receive_bursts(apply_channel(np.concatenate([long_burst[:20_000], np.zeros(5000), short_burst]), 15))
    assert [(burst.frames[0].header.sequence, burst.damaged) for burst in bursts] == [(0, True), (1, False)]


def test_carrier_leakage_does_not_degrade_the_payload(rng):
    frames, samples = make_burst_train([MODES[0]] * 20, rng)
    settings = ChannelSettings(impairments=parse_impairments("hackrf,leakage_db=-20"))
    bursts = receive_bursts(apply_channel(samples, 15, settings))
    assert list_sequences(bursts) == list(range(20))
    assert measure_payload_snrs_db(bursts, frames).mean() > 14


@pytest.mark.gnuradio
def test_bursts_arrive_through_the_channel_models_of_gnu_radio(rng):
    from gnuradio import blocks, channels, gr

    frames, samples = make_burst_train([MODES[2]] * 30, rng)
    flowgraph = gr.top_block()
    sink = blocks.vector_sink_c()
    flowgraph.connect(
        blocks.vector_source_c(np.pad(samples, 2000)),
        channels.fading_model(N=8, fDTs=10 / 2e6, LOS=True, K=4.0, seed=1),
        channels.channel_model(
            noise_voltage=BURST_RMS / 10, frequency_offset=0.04, epsilon=1.00003, taps=[1, 0.3j], noise_seed=2
        ),
        sink,
    )
    flowgraph.run()
    bursts = receive_bursts(np.array(sink.data(), np.complex64))
    assert list_sequences(bursts) == list(range(30))
    assert np.median(measure_payload_snrs_db(bursts, frames)) > 13
