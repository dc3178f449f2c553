"""GNU Radio's stock OFDM transmitter and receiver, as a reference for the modem's speed and sensitivity."""

import time
from typing import NamedTuple

import numpy as np
from gnuradio import blocks, digital, gr

from gensec.phy.numerology import FFT_SIZE
from gensec_models.base.arrays import ComplexArray

_PACKET_BYTES = 2
"""The stock receiver reports a packet only if its payload passes a CRC too, so the payload is short, and BPSK."""
_OCCUPIED_SUBCARRIER_COUNT = 52
_GAP_SAMPLES = 2000
_MIN_DELIVERY_RATIO = 0.99


class StockReception(NamedTuple):
    """The packets that the stock receiver delivered, and the CPU time of all its threads."""

    packet_count: int
    cpu_time_s: float


def run_stock_receiver(samples: ComplexArray) -> StockReception:
    """Run `digital.ofdm_rx` over complex64 samples."""
    flowgraph = gr.top_block()
    source = blocks.vector_source_c(samples)
    sink = blocks.vector_sink_b()
    flowgraph.connect(source, digital.ofdm_rx(bps_payload=1), sink)
    start_time = time.process_time()
    flowgraph.run()
    return StockReception(len(sink.data()) // _PACKET_BYTES, time.process_time() - start_time)


def _modulate_stock_bursts(burst_count: int, rng: np.random.Generator) -> ComplexArray:
    """Return bursts of random packets from `digital.ofdm_tx` at unit power, shape (burst_count, sample_count)."""
    flowgraph = gr.top_block()
    source = blocks.vector_source_b(rng.integers(256, size=burst_count * _PACKET_BYTES).tolist())
    tagger = blocks.stream_to_tagged_stream(1, 1, _PACKET_BYTES, "packet_length")
    sink = blocks.vector_sink_c()
    flowgraph.connect(source, tagger, digital.ofdm_tx(bps_payload=1), sink)
    flowgraph.run()
    bursts = np.array(sink.data()).reshape(burst_count, -1)
    normalized_bursts: ComplexArray = bursts / np.sqrt(np.mean(np.abs(bursts) ** 2))
    return normalized_bursts


def measure_sensitivity_db(burst_count: int, seed: int) -> int | None:
    """Return the lowest integer Es/N0 at which the stock receiver gets 99% of its bursts in plain AWGN, or None."""
    rng = np.random.default_rng(seed)
    spaced_bursts = np.pad(_modulate_stock_bursts(burst_count, rng), ((0, 0), (_GAP_SAMPLES, 0)))
    clean_stream = np.pad(spaced_bursts.ravel(), (0, 10 * _GAP_SAMPLES))
    unit_noise = rng.standard_normal(2 * len(clean_stream)).view(complex) / np.sqrt(2)
    lowest_snr_db = None
    for snr_db in range(30, -16, -1):
        noise_power = FFT_SIZE / _OCCUPIED_SUBCARRIER_COUNT * 10 ** (-snr_db / 10)
        noisy_stream = (clean_stream + unit_noise * np.sqrt(noise_power)).astype(np.complex64)
        if run_stock_receiver(noisy_stream).packet_count >= _MIN_DELIVERY_RATIO * burst_count:
            lowest_snr_db = snr_db
        elif lowest_snr_db is not None:
            break
    return lowest_snr_db
