"""The dense codec's time and memory, and the FEC's gap to capacity: `gensec bench scan-speed` and `protection`."""

import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from gensec.link.air import SymbolAir
from gensec.link.messages import Payload, ReceivedSymbols
from gensec.phy.channel import ChannelSettings
from gensec.terminal import print_table, track_progress
from gensec_models.base.arrays import FloatArray
from gensec_models.clouds.files import write_ply
from gensec_models.clouds.scan import as_scan
from gensec_models.codecs.interface import Received
from gensec_models.dense.codec import DenseCodec
from gensec_models.fec.protection import Protection
from gensec_tools.bench.large_files import generate_terrain, read_peak_memory_gb

_SNR_DB = 10
# A small scan is coded repeatedly, until this many points or this many rounds have been timed.
_TIMED_POINT_COUNT = 1_000_000
_MAX_ROUND_COUNT = 15

_FEC_SNRS_DB = (-10, -5, 0, 2.5, 5, 10, 15, 20)
_FEC_BLOCK_BYTE_COUNTS = (100, 475)
_FEC_BLOCK_COUNT = 1000


def _transmit_over_awgn(symbols: FloatArray, snr_db: float, seed: int, side_info: bytes = b"") -> Received:
    """Return a decoder's input for `symbols` after a symbol-level AWGN channel."""
    frame = SymbolAir(ChannelSettings(), snr_db, seed).carry([Payload(symbols)])[1]
    assert isinstance(frame, ReceivedSymbols)
    return Received(frame.symbols, frame.reliability, side_info)


def _time_scan(path: Path, rate: int | None, model: str) -> list[str]:
    """Return a table row with the median times to encode and decode a scan. Encoding includes choosing the rate."""
    codec = DenseCodec(model)
    codec.warm_up()
    scan = codec.read_sources([path])[0].item
    encode_times_s = []
    decode_times_s = []
    for seed in range(min(1 + _TIMED_POINT_COUNT // len(scan), _MAX_ROUND_COUNT)):
        start_time = time.perf_counter()
        encoded = codec.encode(scan, _SNR_DB, rate or codec.rate_for(scan, _SNR_DB))
        encode_times_s.append(time.perf_counter() - start_time)
        received = _transmit_over_awgn(encoded.symbols, _SNR_DB, seed, encoded.side_info)
        start_time = time.perf_counter()
        codec.decode(received)
        decode_times_s.append(time.perf_counter() - start_time)
    times_ms = [f"{1e3 * np.median(times_s):,.0f}" for times_s in (encode_times_s, decode_times_s)]
    return [path.name, f"{len(scan):,}", f"{len(encoded.symbols):,}", *times_ms, f"{read_peak_memory_gb():.2f}"]


def _write_colored_terrain(directory: Path, point_count: int) -> Path:
    """Write a synthetic scan with smoothly varying colors, and return its path."""
    points = generate_terrain(point_count)
    path = directory / f"terrain-{point_count}.ply"
    write_ply(path, as_scan(points, 128 + 100 * np.sin(points @ np.tri(3) / 3)))
    return path


def measure_dense_codec_speed(scan_paths: list[Path], rate: int | None, terrain_point_count: int, model: str) -> None:
    """Print the dense codec's times and peak memory on one core, each scan in a new process.

    Args:
        scan_paths: The scans to code.
        rate: The real symbols for each scan, or None for the automatic rate.
        terrain_point_count: If positive, also a synthetic scan of so many points, and one of a tenth as many.
        model: The weights, by name or path.
    """
    paths = list(scan_paths)
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        if terrain_point_count > 0:
            paths.append(_write_colored_terrain(Path(directory), terrain_point_count // 10))
            paths.append(_write_colored_terrain(Path(directory), terrain_point_count))
        for path in track_progress("Measuring", paths):
            with ProcessPoolExecutor(1, get_context("spawn")) as executor:
                rows.append(executor.submit(_time_scan, path, rate, model).result())
    print_table(["scan", "points", "real symbols", "encode ms", "decode ms", "peak GB"], rows)


def _measure_fec_scheme(snr_db: float, byte_count: int) -> list[object]:
    """Return a table row for blocks of `byte_count` bytes, sent at exactly the SNR that their scheme is chosen for."""
    scheme = Protection.at(snr_db)
    rng = np.random.default_rng(0)
    error_count = 0
    decode_time_s = 0.0
    for seed in range(_FEC_BLOCK_COUNT):
        content = rng.bytes(byte_count)
        received = _transmit_over_awgn(scheme.protect(content), snr_db, seed)
        start_time = time.perf_counter()
        decoded = scheme.recover(received.weighted, received.snr, byte_count)
        decode_time_s += time.perf_counter() - start_time
        if decoded != content:
            error_count += 1
    bits_per_real = 8 * byte_count / scheme.cost(byte_count)
    shannon_limit_db = 10 * np.log10(4**bits_per_real - 1)
    return [
        snr_db,
        byte_count,
        4 ** scheme.codewords(byte_count).bits_per_real,
        f"{bits_per_real:.3f}",
        f"{snr_db - shannon_limit_db:.2f}",
        f"{error_count / _FEC_BLOCK_COUNT:.1%}",
        f"{8e-6 * byte_count * _FEC_BLOCK_COUNT / decode_time_s:.1f}",
    ]


def measure_fec_efficiency() -> None:
    """Print the FEC's gap to capacity, block error rate and speed. The gap counts the user's bytes, not the CRC."""
    rows = []
    for snr_db in track_progress("Measuring", _FEC_SNRS_DB):
        rows += [_measure_fec_scheme(snr_db, byte_count) for byte_count in _FEC_BLOCK_BYTE_COUNTS]
    print_table(["SNR dB", "bytes", "QAM", "bits/real", "gap dB", "block errors", "decoding Mbit/s"], rows)
