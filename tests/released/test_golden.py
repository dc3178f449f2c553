"""Seeded runs give the numbers that release 0.3.0 gave.

The tests use only the documented Python API and the command line. Select an area with `-k`: point, dense, image,
baseline, fec, modem, estimator, sweep or training. GENSEC_GOLDEN_EXACT=1 compares every value to rounding, which
holds only on the machine and with the library versions that made the recording.
"""

import hashlib
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, features

from gensec.estimation import open_estimator
from gensec.link.air import SymbolAir, WaveformAir, run_link
from gensec.link.listener import Listener
from gensec.link.sender import Sender, in_rounds
from gensec.phy.channel import Channel, ChannelSettings
from gensec.phy.modes import mode_for
from gensec.phy.receiver import Receiver
from gensec.phy.transmitter import Frame, modulate_burst
from gensec.runs.ledger import Ledger
from gensec_models.clouds.files import read_scan, write_ply
from gensec_models.clouds.scan import as_scan
from gensec_models.codecs.interface import Codec, Encoded, Received
from gensec_models.fec.protection import Protection
from gensec_models.symbol_channel import draw_power_gains, transmit
from gensec_tools.codec_names import open_codec
from golden import DEFAULT_TOLERANCE, EXACT_MODE_ONLY, GoldenResults, write_jittered_copy

RELEASE_DIRECTORY = Path(__file__).parent / "0.3.0"
ROTATED_CHAIR = RELEASE_DIRECTORY / "tx/objects/originals/askew.ply"
HORSE = RELEASE_DIRECTORY.parent / "0.2.0/loopback/options/sent/horse.ply"
COLOR_SCAN = RELEASE_DIRECTORY / "tx/scan/sent/scan.ply"
IMAGE_WITH_ALPHA = RELEASE_DIRECTORY / "tx/cut-out/sent/cut-out.png"
PHOTO = RELEASE_DIRECTORY / "tx/photo/sent/photo.png"

# One point that crosses a threshold changes a metric such as the F-score by 0.1%.
METRIC_TOLERANCE = 5e-3
# These metrics follow a single point, so rounding may change them by any amount in a thresholded point cloud.
EXTREMUM_METRIC_PREFIXES = ("max_", "source_max_", "stray")
# JPEG, WebP, AVIF and Draco encoders differ between library versions.
THIRD_PARTY_ENCODER_TOLERANCE = 5e-2
# Gradient steps through nearest-neighbor assignments amplify rounding errors about a thousandfold.
REFINEMENT_TOLERANCES = {"symbol_tolerance": 2e-2, "output_tolerance": 5e-3, "metric_tolerance": 5e-2}

HACKRF_IMPAIRMENTS = {
    "carrier_offset_hz": 98e3,
    "clock_error_ppm": 40,
    "delay_samples": 0.4,
    "phase_noise_deg": 1,
    "dc_db": -5,
    "iq_image_db": -35,
    "bits": 8,
}


@pytest.fixture(autouse=True)
def force_float32_on_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)


@pytest.fixture
def golden(request):
    """The results of the running test. The word after `test_` names the area, and so the file of recorded values."""
    return GoldenResults(area=request.node.name.split("_")[1], case_name=request.node.name)


def parametrize_cases(**cases):
    return pytest.mark.parametrize("case", cases.values(), ids=cases.keys())


def run_objects(codec, paths, air, rate, tile_count=1):
    """Send the files over `air`. Return the transmitter's ledger entries and the scored ones."""
    transmitter_entries = []
    scored_entries = []
    transmitter_ledger = Ledger(codec, transmitter_entries.append, has_receiver=False)
    scoring_ledger = Ledger(codec, scored_entries.append)
    objects = in_rounds(codec, codec.read_sources(paths, tile_count))
    for event in run_link(objects, Sender(codec, rate=rate), air, Listener(codec)):
        transmitter_ledger.add(event)
        scoring_ledger.add(event)
    scoring_ledger.close()
    return [entry for entry in transmitter_entries if entry.record.status == "sent"], scored_entries


def add_item(golden, name, item, tolerance):
    """Add a plain array, or each field of a point cloud's or an image's structured array."""
    if item.dtype.names is None:
        golden.add(name, item, tolerance)
        return
    for field in ("points", "colours", "intensity", "pixels"):
        if field in item.dtype.names:
            golden.add(f"{name}/{field}", item[field], tolerance)


def verify_codec(
    golden,
    spec,
    path,
    rate,
    snr_db=10,
    channel="awgn",
    header=True,
    tile_count=1,
    symbol_tolerance=DEFAULT_TOLERANCE,
    output_tolerance=DEFAULT_TOLERANCE,
    metric_tolerance=METRIC_TOLERANCE,
):
    """Send one file at symbol level, and verify the transmitted symbols, the decoded object and its metrics."""
    air = SymbolAir(ChannelSettings(kind=channel), snr_db, seed=1, header=header)
    sent_entries, scored_entries = run_objects(open_codec(spec), [path], air, rate, tile_count)
    assert len(sent_entries) == len(scored_entries) == tile_count
    record = scored_entries[-1].record
    for name in ("status", "model_id", "mode", "snr_db_used", "slices"):
        golden.add(name, getattr(record, name))
    for name in ("rate", "source_bits", "airtime_samples"):
        golden.add(name, getattr(record, name), symbol_tolerance)
    golden.add("symbols", sent_entries[-1].symbols, symbol_tolerance)
    add_item(golden, "output", scored_entries[-1].received, output_tolerance)
    for name, value in (record.metrics or {}).items():
        is_unstable = output_tolerance is EXACT_MODE_ONLY and name.startswith(EXTREMUM_METRIC_PREFIXES)
        golden.add(f"metrics/{name}", value, EXACT_MODE_ONLY if is_unstable else metric_tolerance)
    golden.verify()


@parametrize_cases(
    default={"spec": "default", "rate": 512},
    automatic_rate={"spec": "default", "rate": None, "snr_db": 5},
    low_snr={"spec": "default", "rate": 64, "snr_db": -5, "channel": "tdl-c"},
    no_surface={"spec": "default,surface=off", "rate": 256},
    no_header={"spec": "default", "rate": 256, "header": False},
    tiles={"spec": "default", "rate": 128, "tile_count": 2},
    ddim={"spec": "default,surface=off,sampler=ddim,steps=4,seed=3", "rate": 256},
    completion={"spec": "completion,half=true,noise=0.01", "rate": 512},
    pooled={"spec": "pooled", "rate": 256},
    pooled_ddpm={"spec": "pooled,sampler=ddpm,steps=8", "rate": 128},
    pooled_rectified={"spec": "pooled,sampler=rectified", "rate": 128},
    pooled_short={"spec": "pooled-short", "rate": 256},
    pooled_mse={"spec": "pooled-mse", "rate": 256},
)
def test_point_codec(golden, case):
    verify_codec(golden, path=HORSE, **case)


@parametrize_cases(
    surface={"spec": "default,points=3000", "rate": 256},
    refined={"spec": "default,points=2000,refine=3", "rate": 128, **REFINEMENT_TOLERANCES},
    chosen_by_auto={"spec": "auto", "rate": 256},
)
def test_point_codec_on_a_rotated_object(golden, case):
    verify_codec(golden, path=write_jittered_copy(ROTATED_CHAIR), **case)


@pytest.fixture
def intensity_scan():
    """The color scan, off its voxel grid and with an intensity in place of the colors."""
    points = read_scan(COLOR_SCAN)["points"]
    points = 0.01 * (points + np.random.default_rng(0).uniform(-0.5, 0.5, points.shape))
    write_ply(Path("intensity.ply"), as_scan(points, intensity=100 + 80 * np.sin(3 * points.sum(axis=1))))
    return Path("intensity.ply")


# The decoder thresholds occupancy probabilities, so rounding may add a voxel and shift every later point's index.
@parametrize_cases(
    color={"spec": "dense", "rate": 3072},
    geometry_only={"spec": "dense,attributes=false,points=2000,steps=2", "rate": 1024, "snr_db": 0},
    several_slices={"spec": "dense,attribute_share=0.3", "rate": 12000, "snr_db": 20, "channel": "tdl-a"},
    automatic_rate={"spec": "dense", "rate": None, "snr_db": 15},
)
def test_dense_codec(golden, case):
    verify_codec(golden, path=COLOR_SCAN, output_tolerance=EXACT_MODE_ONLY, **case)


def test_dense_fallback_at_low_snr(golden):
    verify_codec(golden, "dense", write_jittered_copy(COLOR_SCAN), rate=3072, snr_db=-8)


def test_dense_codec_with_intensity(golden, intensity_scan):
    verify_codec(golden, "dense", intensity_scan, rate=3072, output_tolerance=EXACT_MODE_ONLY)


@pytest.fixture(scope="module")
def bundled_view():
    """An image with alpha and a camera. With fewer blocks, masks of several granularities would tie."""
    return open_codec("webp").read_sources([])[0].path


@parametrize_cases(
    masked={"spec": "ascm", "rate": 4096},
    low_snr={"spec": "ascm", "rate": 6144, "snr_db": 0, "channel": "rician"},
    automatic_rate={"spec": "ascm,share=0.1", "rate": None},
)
def test_image_codec_with_alpha(golden, bundled_view, case):
    verify_codec(golden, path=bundled_view, **case)


def test_image_codec_without_mask(golden):
    verify_codec(golden, "ascm,mask=false", IMAGE_WITH_ALPHA, rate=2048)


@pytest.mark.parametrize("snr_db", [10, 2])
def test_image_codec_on_a_photo(golden, bundled_view, snr_db):
    """Below 5.5 dB, other weights code the photo."""
    Image.open(bundled_view).convert("RGB").crop((20, 30, 110, 100)).save("photo.png")
    verify_codec(golden, "ascm", Path("photo.png"), rate=3072, snr_db=snr_db)


THIRD_PARTY_ENCODER = {
    "symbol_tolerance": EXACT_MODE_ONLY,
    "output_tolerance": EXACT_MODE_ONLY,
    "metric_tolerance": THIRD_PARTY_ENCODER_TOLERANCE,
}


@parametrize_cases(
    octree_entropy={"spec": "digital", "rate": 512},
    octree={"spec": "digital,source=octree,margin_db=3", "rate": 512},
    draco={"spec": "digital,source=draco", "rate": 1024, "snr_db": 15, **THIRD_PARTY_ENCODER},
    fixed_snr={"spec": "digital,fixed_snr_db=4", "rate": 512},
    bpsk={"spec": "digital,modulation=bpsk", "rate": 512},
    qpsk={"spec": "digital,modulation=qpsk,source=octree", "rate": 512},
    qam16={"spec": "digital,modulation=16qam", "rate": 512, "snr_db": 15},
    analog={"spec": "analog,repeats=2", "rate": 512},
    scan_octree={"spec": "digital-scans", "path": COLOR_SCAN, "rate": 3072},
    scan_geometry={"spec": "digital-scans,attributes=false", "path": COLOR_SCAN, "rate": 2048},
    jpeg={"spec": "jpeg", "path": PHOTO, "rate": 2048, **THIRD_PARTY_ENCODER},
    webp={"spec": "webp", "path": IMAGE_WITH_ALPHA, "rate": 2048, **THIRD_PARTY_ENCODER},
)
def test_baseline_codec(golden, case):
    verify_codec(golden, **({"path": HORSE} | case))


@pytest.mark.skipif(not features.check("avif"), reason="this build of Pillow has no AVIF support")
def test_baseline_avif(golden):
    verify_codec(golden, "avif", PHOTO, rate=2048, **THIRD_PARTY_ENCODER)


def test_baseline_scan_with_intensity(golden, intensity_scan):
    verify_codec(golden, "digital-scans", intensity_scan, rate=3072)


@parametrize_cases(octree={"spec": "digital"}, draco={"spec": "digital,source=draco", **THIRD_PARTY_ENCODER})
def test_baseline_large_scan(golden, case):
    """More than 8,192 vertices make `digital` code the file as a whole scan."""
    directions = np.random.default_rng(0).normal(size=(9000, 3))
    points = directions / np.linalg.norm(directions, axis=1, keepdims=True) * [3, 2, 1]
    write_ply(Path("ellipsoid.ply"), as_scan(points, 128 + 100 * np.sin(2 * points)))
    verify_codec(golden, path=Path("ellipsoid.ply"), rate=4096, **case)


def test_baseline_bytes(golden):
    Path("content.bin").write_bytes(np.random.default_rng(0).bytes(100))
    verify_codec(golden, "bytes", Path("content.bin"), rate=1024)


@pytest.mark.parametrize(("snr_db", "byte_count"), [(-15, 4), (-3, 30), (3, 9), (7, 400), (14, 1500), (24, 200)])
def test_fec_codeword(golden, snr_db, byte_count):
    rng = np.random.default_rng(0)
    content = rng.bytes(byte_count)
    code = Protection.at(snr_db)
    symbols = code.protect(content)
    golden.add("symbols", symbols)
    golden.add("signs", hashlib.sha256(np.packbits(symbols > 0).tobytes()).hexdigest())
    golden.add("header_byte", code.to_byte().hex())
    golden.add("symbol_count", int(code.cost(byte_count)))
    golden.add("capacity_bytes", int(code.room(3000)))
    for margin_db in (-4, 0.5, 3):
        snr = 10 ** ((snr_db + margin_db) / 10)
        noisy_symbols = symbols + rng.normal(0, snr**-0.5, len(symbols))
        recovered = code.recover(snr * noisy_symbols, np.full(len(symbols), snr), byte_count)
        golden.add(f"is_recovered/{margin_db}", recovered == content)
    golden.verify()


def test_fec_cost_at_every_snr(golden):
    for byte_count in (10, 1000):
        costs = [int(Protection.at(snr_db).cost(byte_count)) for snr_db in np.arange(-20, 25.25, 0.25)]
        golden.add(f"symbol_counts/{byte_count}", costs)
    golden.verify()


def verify_burst(
    golden, snr_db=15, level=0, frame_count=1, symbol_count=512, is_uneven=False, estimator="lmmse", **channel
):
    """Send one burst without a header. Verify the transmitted and received samples and the symbol estimates."""
    symbols = np.random.default_rng(0).standard_normal((frame_count, symbol_count))
    if is_uneven:
        symbols *= np.geomspace(30, 1, symbol_count)
    symbols /= np.sqrt(np.mean(symbols**2, axis=1, keepdims=True))
    burst = modulate_burst([Frame(row, header=None) for row in symbols], mode_for(snr_db), level)
    received_samples = Channel(ChannelSettings(**channel), snr_db, seed=2).push(np.pad(burst.samples, (1000, 4096)))
    receiver = Receiver(open_estimator(estimator))
    (received_burst,) = receiver.push(received_samples) + receiver.flush()
    if estimator == "lmmse":
        golden.add("transmitted_samples", burst.samples)
        golden.add("received_samples", received_samples)
    golden.add("estimates", np.array([frame.lmmse() for frame in received_burst.frames]))
    golden.add("reliability", np.array([frame.reliability() for frame in received_burst.frames]))
    golden.verify()


@parametrize_cases(
    mode_0={"snr_db": 10},
    mode_1={"snr_db": 5},
    mode_2={"snr_db": 0},
    mode_3={"snr_db": -5},
    mode_4={"snr_db": -9},
    mode_5={"snr_db": -13},
    mode_6={"snr_db": -18},
    peak_level_2={"level": 2},
    peak_level_7={"level": 7, "snr_db": 0},
    several_frames={"frame_count": 3, "symbol_count": 255},
    spread={"symbol_count": 2048, "is_uneven": True, "kind": "tdl-a"},
    long_fading={"symbol_count": 20000, "kind": "tdl-c", "doppler_hz": 100, "impairments": HACKRF_IMPAIRMENTS},
    hackrf={"impairments": HACKRF_IMPAIRMENTS},
    leakage_and_clipping={"impairments": {"leakage_db": -15, "clip_db": 4, "carrier_offset_hz": -200e3}},
    rayleigh={"kind": "rayleigh", "doppler_hz": 50},
    rician_path_loss={"kind": "rician", "rician_k_db": 5, "distance_m": 20, "snr_db": 25},
    tdl_d={"kind": "tdl-d", "delay_spread_ns": 600},
)
def test_modem_burst(golden, case):
    verify_burst(golden, **case)


class IdentityCodec(Codec):
    """Sends an array as its symbols, and returns the estimates with their reliabilities."""

    name = "identity"
    rates = (600, 140_000)

    def encode(self, item, snr_db, rate):
        return Encoded(item, side_info=b"golden")

    def decode(self, received: Received):
        assert received.side_info in (None, b"golden")
        return np.stack([received.symbols, received.reliability])

    def metrics(self, sent, received):
        return {"mse": float(np.mean((sent - received[0]) ** 2))}


def verify_link(golden, snr_db, symbol_count=600, **channel):
    """Send two payloads through the waveform, with probes, headers and SNR feedback."""
    paths = [Path("first.npy"), Path("second.npy")]
    for seed, path in enumerate(paths):
        symbols = np.random.default_rng(seed).standard_normal(symbol_count)
        np.save(path, symbols / np.sqrt(np.mean(symbols**2)))
    air = WaveformAir(ChannelSettings(**channel), snr=snr_db, seed=3, run=7)
    _, entries = run_objects(IdentityCodec(), paths, air, symbol_count)
    for index, entry in enumerate(entries):
        for name in ("status", "mode", "start_sample", "airtime_samples"):
            golden.add(f"{index}/{name}", getattr(entry.record, name))
        for name in ("snr_db_used", "snr_db_measured", "snr_db_noise_only"):
            golden.add(f"{index}/{name}", getattr(entry.record, name), METRIC_TOLERANCE)
    golden.add("estimates", entries[-1].received[0])
    golden.add("reliability", entries[-1].received[1])
    golden.verify()


@parametrize_cases(
    high_snr={"snr_db": 20, "impairments": HACKRF_IMPAIRMENTS},
    low_snr={"snr_db": -8},
    fading={"snr_db": 12, "kind": "tdl-a", "doppler_hz": 30},
    dropped_samples={"snr_db": 15, "symbol_count": 140_000, "impairments": {"drops_per_s": 30}},
)
def test_modem_link(golden, case):
    verify_link(golden, **case)


@pytest.mark.parametrize("name", ["ls", "mmse", "omp", "amp", "smoothers", "mlp", "unet", "cgan", "gdce", "gdce-plain"])
def test_estimator_in_receiver(golden, name):
    verify_burst(golden, snr_db=12, symbol_count=12_000, estimator=name, kind="tdl-c", doppler_hz=80)


def test_training_symbol_channel(golden):
    generator = torch.Generator().manual_seed(0)
    symbols = torch.randn(4, 30, generator=generator)
    for fading in ("awgn", "rayleigh", "rayleigh-per-symbol"):
        power_gains = draw_power_gains(fading, 4, 30, generator)
        estimates, reliability = transmit(symbols, torch.tensor([-5.0, 0, 10, 20]), power_gains, generator)
        golden.add(f"{fading}/estimates", estimates.numpy())
        golden.add(f"{fading}/reliability", reliability.numpy())
    golden.verify()
