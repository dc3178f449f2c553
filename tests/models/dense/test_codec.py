"""End-to-end tests of the dense codec over an AWGN channel."""

import numpy as np
import pytest
from scipy.spatial import cKDTree

from gensec_models.clouds.files import read_scan
from gensec_models.clouds.scan import as_scan
from gensec_models.clouds.scan_metrics import compare_scans
from gensec_models.codecs.interface import DoesNotFit, Encoded, Received
from gensec_models.codecs.link_aware import DecodeContext
from gensec_models.compression.scan_header import ScanHeader
from gensec_models.compression.voxel_grid import VoxelGrid
from gensec_models.dense.codec import DenseCodec
from support import DENSE_HORSE_PATH, REPOSITORY_ROOT, make_bumpy_sphere, make_colored_scan, transmit_over_awgn

SLICE_SIZE = 8192
BALL_POINTS = make_bumpy_sphere(30, 20_000)
DEGENERATE_POINT_SETS = {
    "two points": np.array([[0.0, 0, 1], [1, 2, 3]]),
    "line": np.arange(9000.0)[:, None] * [1, 0, 0],
    "plane": np.indices((100, 100, 1)).reshape(3, -1).T * 0.1,
    "solid cube": np.random.default_rng(0).uniform(size=(30_000, 3)),
    "duplicate points": np.tile(BALL_POINTS[:2000], (10, 1)),
    "distant outlier": np.vstack([BALL_POINTS, [1e5, 1e5, 0]]),
    "scaled by 1e-15": BALL_POINTS * 1e-15,
    "scaled by 1e20": BALL_POINTS * 1e20,
}


@pytest.fixture(scope="module")
def horse_scan():
    return read_scan(DENSE_HORSE_PATH)


@pytest.fixture(scope="module")
def uniform_color_scan():
    return as_scan(BALL_POINTS, np.array([200, 30, 30]))


def measure_round_trip(codec, scan, rate, encoder_snr_db=10, channel_snr_db=None):
    """Return the metrics of the decoded scan, after checking the limits on symbol count, power and point count."""
    encoded = codec.encode(scan, encoder_snr_db, rate)
    assert len(encoded.symbols) <= rate
    assert np.mean(encoded.symbols**2) < 1.05
    decoded = codec.decode(transmit_over_awgn(encoded, encoder_snr_db if channel_snr_db is None else channel_snr_db))
    assert len(decoded) <= 1.5 * len(scan)
    return compare_scans(scan, decoded)


def get_encoder_grid(codec, scan, rate) -> VoxelGrid:
    """Return the grid that the encoder chooses at 10 dB."""
    side_info = codec.encode(scan, 10, rate).side_info
    # The first byte identifies the modulation and coding scheme.
    return ScanHeader.from_bytes(side_info[1:]).grid


def test_bundled_scan_fills_its_budget_exactly(dense_codec, horse_scan):
    assert len(dense_codec.encode(horse_scan, 10, 12_345).symbols) == 12_345


def test_too_small_a_rate_is_rejected(dense_codec, ball_scan):
    with pytest.raises(DoesNotFit, match="rate=256 is too small for a scan at snr_db=-5; raise --rate or --snr"):
        dense_codec.encode(ball_scan, -5, 256)


@pytest.fixture(scope="module")
def horse_metrics_by_rate(dense_codec, horse_scan):
    return {rate: measure_round_trip(dense_codec, horse_scan, rate) for rate in (4096, 16_384)}


@pytest.mark.parametrize(("metric", "min_gain_db"), [("d1_db", 3), ("y_db", 2)])
def test_quality_rises_with_the_rate(horse_metrics_by_rate, metric, min_gain_db):
    assert horse_metrics_by_rate[16_384][metric] > horse_metrics_by_rate[4096][metric] + min_gain_db


@pytest.mark.parametrize(("metric", "min_psnr_db"), [("d1_db", 60), ("y_db", 30.5)])
def test_bundled_scan_reaches_the_expected_psnr(horse_metrics_by_rate, metric, min_psnr_db):
    assert horse_metrics_by_rate[16_384][metric] > min_psnr_db


def test_geometry_quality_rises_with_the_snr(dense_codec, horse_scan):
    d1_db = [measure_round_trip(dense_codec, horse_scan, 8192, snr_db)["d1_db"] for snr_db in (-5, 2, 10, 20)]
    assert (np.diff(d1_db) > 0.3).all()


def test_quality_follows_the_channel_snr_without_a_cliff(dense_codec, ball_scan):
    metrics = {snr_db: measure_round_trip(dense_codec, ball_scan, 4096, 10, snr_db) for snr_db in (7, 10, 16)}
    for name in ("d1_db", "y_db"):
        assert metrics[10][name] - 2 < metrics[7][name] < metrics[10][name] < metrics[16][name]


def test_payload_encoded_on_another_cpu_is_decoded(dense_codec, ball_scan):
    with np.load(REPOSITORY_ROOT / "tests/cases/dense-payload.npz") as stored:
        encoded = Encoded(stored["symbols"].astype(np.float32), stored["side_info"].tobytes())
    metrics = compare_scans(ball_scan, dense_codec.decode(transmit_over_awgn(encoded, 10)))
    assert metrics["d1_db"] == pytest.approx(46.3, abs=0.2)
    assert metrics["y_db"] == pytest.approx(27.5, abs=0.2)


def test_georeferenced_scan_with_intensity_is_decoded_in_its_original_units(dense_codec):
    scan = as_scan(BALL_POINTS * 0.01 + [500_000, 5_400_000, -30], intensity=-20 + BALL_POINTS[:, 0] / 5)
    metrics = measure_round_trip(dense_codec, scan, 4096)
    assert metrics["rms_error"] < 0.005
    assert metrics["intensity_db"] > 32


@pytest.mark.parametrize("name", DEGENERATE_POINT_SETS)
@pytest.mark.parametrize("rate", [1024, "auto", pytest.param(200_000, marks=pytest.mark.slow)])
def test_degenerate_scan_is_reconstructed(dense_codec, name, rate):
    points = DEGENERATE_POINT_SETS[name]
    scan = make_colored_scan(points)
    if rate == "auto":
        rate = dense_codec.rate_for(scan, 10)
    extent_without_outlier = np.ptp(points[: len(BALL_POINTS)], axis=0).max()
    assert measure_round_trip(dense_codec, scan, rate)["rms_error"] < 0.04 * extent_without_outlier


def test_voxelized_scan_is_coded_on_its_lattice(dense_codec, horse_scan):
    points = (0.0018 * horse_scan["points"] + [0.1234, -5, 7]).astype(np.float32)
    grid = get_encoder_grid(dense_codec, as_scan(points), 4096)
    assert grid.is_voxelized
    assert grid.voxel_size == pytest.approx(0.0018, rel=1e-4)


def test_rounded_coordinates_are_not_mistaken_for_a_lattice(dense_codec):
    assert not get_encoder_grid(dense_codec, as_scan(BALL_POINTS.round(3)), 4096).is_voxelized


def test_uniform_color_leaves_more_symbols_for_geometry(dense_codec, uniform_color_scan, ball_scan):
    uniform_grid = get_encoder_grid(dense_codec, uniform_color_scan, 2048)
    textured_grid = get_encoder_grid(dense_codec, ball_scan, 2048)
    assert (
        uniform_grid.block_size * uniform_grid.voxel_size < 0.85 * textured_grid.block_size * textured_grid.voxel_size
    )


def test_uniform_color_is_decoded_within_3_gray_levels(dense_codec, uniform_color_scan):
    decoded = dense_codec.decode(transmit_over_awgn(dense_codec.encode(uniform_color_scan, 10, 2048), 10))
    assert np.abs(decoded["colours"] - uniform_color_scan["colours"][0].astype(int)).max() <= 3


@pytest.fixture(scope="module", params=[(100, 0, "auto"), (5000, 3, "ddim"), (90_000, 2, "ddpm")], ids=str)
def resampled_ball(request, dense_codec, ball_scan):
    """A requested number of points, and the points that a decoder with that setting returns."""
    point_count, step_count, sampler = request.param
    received = transmit_over_awgn(dense_codec.encode(ball_scan, 10, 4096), 10)
    decoder = DenseCodec(device="cpu", points=point_count, steps=step_count, sampler=sampler)
    return point_count, decoder.decode(received)["points"]


def test_decoder_returns_the_requested_number_of_distinct_points(resampled_ball):
    point_count, points = resampled_ball
    assert len(points) == point_count
    # In bfloat16, two points occasionally get the same coordinates.
    assert len(np.unique(points, axis=0)) > 0.999 * point_count


def test_requested_points_lie_on_the_surface(resampled_ball):
    _, points = resampled_ball
    radii = np.linalg.norm(points, axis=1)
    expected_radii = 30 + 2 * np.sin(7 * points / radii[:, None]).sum(1)
    assert np.sqrt(np.mean((radii - expected_radii) ** 2)) < 0.35


@pytest.fixture(scope="module")
def received_horse(dense_codec, horse_scan):
    return transmit_over_awgn(dense_codec.encode(horse_scan, 10, 3 * SLICE_SIZE), 10)


@pytest.fixture(scope="module")
def horse_without_second_slice(dense_codec, received_horse):
    is_received = np.arange(len(received_horse.symbols)) // SLICE_SIZE != 1
    return dense_codec.decode_payload(
        Received(
            received_horse.symbols * is_received, received_horse.reliability * is_received, received_horse.side_info
        ),
        DecodeContext(),
    )


def test_erased_slice_is_reported(horse_without_second_slice):
    assert horse_without_second_slice.slice_count == 3
    assert horse_without_second_slice.erased_slices == (1,)


def test_erased_slice_removes_part_of_the_points(dense_codec, received_horse, horse_without_second_slice):
    assert 0.4 < len(horse_without_second_slice.feature) / len(dense_codec.decode(received_horse)) < 0.9


def test_erased_slice_does_not_distort_the_other_slices(horse_scan, horse_without_second_slice):
    decoded = horse_without_second_slice.feature
    distances, nearest_indices = cKDTree(horse_scan["points"]).query(decoded["points"])
    assert np.sqrt(np.mean(distances**2)) < 0.5
    assert np.abs(decoded["colours"] - horse_scan["colours"][nearest_indices].astype(int)).mean() < 6
