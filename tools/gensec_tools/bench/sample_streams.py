"""Sample streams with and without bursts, for measuring the receiver's false alarms, speed and memory."""

import tracemalloc
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from gensec.link.burst_trials import make_random_frame
from gensec.phy.channel import Channel, ChannelSettings
from gensec.phy.dsp import clip_iq, shift_frequency
from gensec.phy.impairments import IMPAIRMENT_PRESETS
from gensec.phy.modes import mode_for
from gensec.phy.numerology import DEFAULT_SAMPLE_RATE_HZ
from gensec.phy.receiver import LATENCY_SAMPLES, Receiver
from gensec.phy.transmitter import modulate_burst
from gensec_models.base.arrays import ComplexArray
from gensec_models.base.errors import reraise_as_input_error

ChunkGenerator = Callable[[np.random.Generator], ComplexArray]

_CHUNK_SAMPLES = 100_000
_GAIN_STEPS_PER_CHUNK = 200
_UINT8_MIDPOINT = 127.5
_LEADING_SAMPLES = 100
_TRAILING_SAMPLES = LATENCY_SAMPLES + 4096


def generate_noise(rng: np.random.Generator) -> ComplexArray:
    """Return one chunk of complex Gaussian noise, with unit variance in I and in Q."""
    return rng.standard_normal(2 * _CHUNK_SAMPLES, np.float32).view(np.complex64)


def _draw_amplitude(rng: np.random.Generator) -> float:
    """Return an amplitude from -20 to 60 dB."""
    return float(10 ** rng.uniform(-1, 3))


def _generate_dc(rng: np.random.Generator) -> ComplexArray:
    """Return a constant of random amplitude and phase, with noise in half of the chunks."""
    noise = generate_noise(rng) * rng.integers(2)
    samples: ComplexArray = noise + _draw_amplitude(rng) * np.exp(2j * np.pi * rng.random())
    return samples


def _generate_tones(rng: np.random.Generator) -> ComplexArray:
    """Return one to four tones of random amplitude and frequency in noise."""
    constant = np.ones(_CHUNK_SAMPLES, complex)
    tone_count = rng.integers(1, 5)
    tones = [_draw_amplitude(rng) * shift_frequency(constant, rng.uniform(-0.5, 0.5)) for _ in range(tone_count)]
    samples: ComplexArray = generate_noise(rng) + np.sum(tones, 0)
    return samples


def _generate_gain_steps(rng: np.random.Generator) -> ComplexArray:
    """Return noise and DC whose gain jumps within 80 dB, after intervals of very uneven length."""
    gains = 10 ** rng.uniform(-2, 2, _GAIN_STEPS_PER_CHUNK)
    noise_with_dc = generate_noise(rng) + 1
    interval_lengths = rng.multinomial(_CHUNK_SAMPLES, rng.dirichlet(np.full(_GAIN_STEPS_PER_CHUNK, 0.3)))
    samples: ComplexArray = noise_with_dc * np.repeat(gains, interval_lengths)
    return samples


def _generate_silence(rng: np.random.Generator) -> ComplexArray:
    """Return up to 100 samples of noise, followed by exact zeros."""
    samples = generate_noise(rng)
    samples[rng.integers(100) :] = 0
    return samples


def _generate_one_bit_noise(rng: np.random.Generator) -> ComplexArray:
    """Return noise so weak that the ADC gives mostly 0, and sometimes 1 or -1."""
    return np.round(clip_iq(0.2 * generate_noise(rng)))


INTERFERENCE_GENERATORS: dict[str, ChunkGenerator] = {
    "DC": _generate_dc,
    "tones": _generate_tones,
    "gain steps": _generate_gain_steps,
    "silence": _generate_silence,
    "noise of one bit": _generate_one_bit_noise,
}
"""Signals without bursts that are known to trigger burst detectors."""


def iterate_chunks(generate_chunk: ChunkGenerator, duration_s: float, seed: int) -> Iterator[ComplexArray]:
    """Yield as many chunks as last `duration_s` at the default sample rate."""
    rng = np.random.default_rng(seed)
    for _ in range(round(duration_s * DEFAULT_SAMPLE_RATE_HZ / _CHUNK_SAMPLES)):
        yield generate_chunk(rng)


def read_cu8(path: Path) -> ComplexArray:
    """Read a raw capture of unsigned 8-bit I and Q values, as RTL-SDR tools write it."""
    with reraise_as_input_error(f"{path}:", OSError):
        values = np.fromfile(path, np.uint8)
    paired_values = values[: len(values) // 2 * 2]
    return (paired_values.astype(np.float32) - _UINT8_MIDPOINT).view(np.complex64)


def count_bursts(chunks: Iterable[ComplexArray]) -> int:
    """Return the number of bursts that a new receiver detects in a stream."""
    receiver = Receiver()
    return sum(len(receiver.push(chunk)) for chunk in chunks) + len(receiver.flush())


def generate_burst_train(
    burst_count: int, rate: int, snr_db: float, seed: int, frames_per_burst: int = 1
) -> ComplexArray:
    """Return random bursts without gaps between them, after AWGN and the `hackrf` impairments."""
    rng = np.random.default_rng(seed)
    bursts = []
    for first_sequence in range(0, burst_count * frames_per_burst, frames_per_burst):
        frames = [make_random_frame(first_sequence + index, rate, rng) for index in range(frames_per_burst)]
        bursts.append(modulate_burst(frames, mode_for(snr_db)).samples)
    channel = Channel(ChannelSettings(impairments=IMPAIRMENT_PRESETS["hackrf"]), snr_db, seed)
    return channel.push(np.pad(np.concatenate(bursts), (_LEADING_SAMPLES, _TRAILING_SAMPLES)))


def measure_retained_bytes(stream: ComplexArray, pass_count: int) -> list[int]:
    """Return the memory that one receiver retains after each of `pass_count` passes over `stream`."""
    tracemalloc.start()
    receiver = Receiver()
    retained_byte_counts = []
    for _ in range(pass_count):
        receiver.push(stream)
        retained_byte_counts.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    return retained_byte_counts
