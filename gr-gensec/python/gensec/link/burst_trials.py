"""Generates random bursts for testing the modem, and computes the true channel gains that they passed through."""

from typing import NamedTuple

import numpy as np

from gensec.link.air import WaveformAir
from gensec.link.messages import FrameHeader, Payload
from gensec.phy.channel import Channel, ChannelSettings
from gensec.phy.config import PhyConfig
from gensec.phy.demodulator import ReceivedBurst
from gensec.phy.header import Header
from gensec.phy.impairments import IMPAIRMENT_PRESETS, Impairments
from gensec.phy.modes import Mode
from gensec.phy.numerology import BURST_RMS, CYCLIC_PREFIX_SAMPLES, FFT_SIZE, SUBCARRIERS, SYMBOL_SAMPLES
from gensec.phy.ofdm import compute_symbol_times
from gensec.phy.transmitter import Frame
from gensec_models.base.arrays import ComplexArray

MAX_OFFSET_HZ = 100e3
"""The largest carrier frequency offset that `draw_hackrf_impairments` draws."""
MAX_CLOCK_ERROR_PPM = 40
"""The largest sample clock error that `draw_hackrf_impairments` draws."""
POSE_BYTES = 3
"""The size of the encoded pose of an object near the origin."""
SAMPLE_RUN_ID = 0xA6C1_53E9
_SAMPLE_MODEL_ID = 0x7B25
_SAMPLE_CODEC_HASH = 0x9D14
"""These three are arbitrary values for the header fields of a random frame."""
_FFT_WINDOW_CENTER_SAMPLES = CYCLIC_PREFIX_SAMPLES // 2 + (FFT_SIZE - 1) / 2
"""The center of the receiver's FFT window, relative to the start of its OFDM symbol."""


def draw_hackrf_impairments(rng: np.random.Generator) -> Impairments:
    """Return the `hackrf` preset with a uniformly random carrier offset, clock error and fractional sample delay."""
    random_fields = {
        "carrier_offset_hz": rng.uniform(-MAX_OFFSET_HZ, MAX_OFFSET_HZ),
        "clock_error_ppm": rng.uniform(-MAX_CLOCK_ERROR_PPM, MAX_CLOCK_ERROR_PPM),
        "delay_samples": rng.random(),
    }
    return IMPAIRMENT_PRESETS["hackrf"].model_copy(update=random_fields)


def make_random_frame(sequence: int, rate: int, rng: np.random.Generator) -> Frame:
    """Return a PHY frame of `rate` Gaussian real symbols with a mean square of 1.

    Its header has every field that the point codec sends over a radio, so that the burst has a realistic length.
    """
    symbols = rng.standard_normal(rate)
    header = Header(
        sequence, run=SAMPLE_RUN_ID, model=_SAMPLE_MODEL_ID, check=_SAMPLE_CODEC_HASH, codec_bytes=rng.bytes(POSE_BYTES)
    )
    return Frame(symbols / np.sqrt(np.mean(symbols**2)), header)


def make_random_payload(sequence: int, rate: int, mode: Mode, rng: np.random.Generator) -> Payload:
    """Return a frame from `make_random_frame` as the `Payload` message that a `Sender` would produce for `mode`."""
    frame = make_random_frame(sequence, rate, rng)
    assert frame.header
    header = FrameHeader(
        sequence=sequence,
        codec_id=0,
        model_id=_SAMPLE_MODEL_ID,
        codec_hash=_SAMPLE_CODEC_HASH,
        codec_bytes=frame.header.codec_bytes,
    )
    return Payload(frame.symbols.astype(np.float32), mode=mode.index, header=header)


class EstimatorTrial(NamedTuple):
    """A channel estimator's inputs for one burst, and the true values that it should estimate.

    All values are scaled so that the channel's mean power gain is 1.

    Attributes:
        received: The received resource grid, shape (symbol_count, SUBCARRIER_COUNT).
        reference_symbols: The transmitted values that the receiver knows, in the same shape. The others are 0.
        noise_power: The receiver's estimate of the noise power per resource element.
        true_gains: The true channel gains, in the same shape, including the residual synchronization errors.
        true_noise_power: The true noise power per resource element.
        timing_phasors: The factor of `true_gains` that the burst's fractional sample delay causes, shape
            (SUBCARRIER_COUNT,).
        airtime_samples: The length of the burst.
    """

    received: ComplexArray
    reference_symbols: ComplexArray
    noise_power: float
    true_gains: ComplexArray
    true_noise_power: float
    timing_phasors: ComplexArray
    airtime_samples: int


def _compute_true_gains(
    channel: Channel, burst: ReceivedBurst, tx_start_sample: int
) -> tuple[ComplexArray, ComplexArray]:
    """Return the channel gains times the receiver's residual timing, CFO and SFO errors, and the timing phasors."""
    layout = burst.layout
    symbol_starts = layout.mode.preamble_samples + SYMBOL_SAMPLES * np.arange(layout.symbol_count, dtype=float)
    window_centers = symbol_starts + _FFT_WINDOW_CENTER_SAMPLES
    rx_times = burst.start_sample + window_centers
    timing_errors = channel.input_times(rx_times) - tx_start_sample - window_centers
    timing_phasors = np.exp(2j * np.pi * np.outer(timing_errors, SUBCARRIERS) / FFT_SIZE)
    gains = channel.response(rx_times, SUBCARRIERS / FFT_SIZE) * timing_phasors

    offsets = burst.channel_estimate.offsets
    timing_corrections = offsets.sfo * compute_symbol_times(layout.symbol_count, layout.mode.chirp_samples)
    corrected_cycles = offsets.cfo * window_centers[:, None] + np.outer(timing_corrections, SUBCARRIERS) / FFT_SIZE
    return gains * np.exp(-2j * np.pi * corrected_cycles), timing_phasors[0]


def run_estimator_trial(
    payload: Payload,
    settings: ChannelSettings,
    snr_db: float,
    seed: int,
    phy_config: PhyConfig,
    header: bool = True,
) -> EstimatorTrial | None:
    """Send one burst through the waveform simulator, and return a channel estimator's inputs with the true channel.

    Args:
        payload: The symbols to send. They must fit in one burst.
        settings: The channel model.
        snr_db: The mean SNR.
        seed: Selects the fading and the noise.
        phy_config: The PHY configuration of both ends.
        header: Whether the frame has a header.

    Returns:
        The trial, or None if the receiver did not detect the burst.
    """
    simulator = WaveformAir(settings, header=header, run=SAMPLE_RUN_ID, air_format=phy_config)
    simulator.redraw(snr_db, seed)
    simulator.carry([payload])
    ((tx_start_sample, layout),) = simulator.slot.bursts
    matching_bursts = [burst for burst in simulator.deframer.latest_bursts if burst.layout == layout]
    if not matching_bursts:
        return None
    burst = matching_bursts[0]
    channel = simulator.channel
    estimate = burst.channel_estimate
    rx_amplitude = BURST_RMS * channel.receiver_gain
    true_gains, timing_phasors = _compute_true_gains(channel, burst, tx_start_sample)
    return EstimatorTrial(
        received=estimate.received_grid / rx_amplitude,
        reference_symbols=estimate.reference_grid,
        noise_power=estimate.noise_power / rx_amplitude**2,
        true_gains=true_gains,
        true_noise_power=10 ** ((channel.extra_loss_db - snr_db) / 10),
        timing_phasors=timing_phasors,
        airtime_samples=layout.sample_count,
    )
