"""The digital baseline for scans: an entropy-coded octree and RAHT."""

import numpy as np
import pytest

from gensec_models.baselines.scans.octree import OctreeScanCodec
from gensec_models.clouds.point_cloud import PointCloud
from gensec_models.clouds.scan import as_scan
from gensec_models.clouds.scan_modality import Scans
from gensec_models.codecs.interface import DoesNotFit, Received
from gensec_models.compression import raht

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def horse():
    return Scans().read_sources([])[0].item


def transmit_scan(scan, rate, expected_snr_db, actual_snr_db=None):
    """Return the payload's length, and the scan that is decoded after an AWGN channel."""
    codec = OctreeScanCodec()
    snr = 10 ** ((expected_snr_db if actual_snr_db is None else actual_snr_db) / 10)
    encoded = codec.encode(scan, expected_snr_db, rate)
    symbol_count = len(encoded.symbols)
    noise = np.random.default_rng(0).normal(size=symbol_count)
    estimates = (snr * encoded.symbols + snr**0.5 * noise) / (1 + snr)
    reliability = np.full(symbol_count, snr / (1 + snr))
    return symbol_count, codec.decode(Received(estimates, reliability, encoded.side_info))


@pytest.fixture(scope="module")
def results_by_rising_snr(horse):
    return [transmit_scan(horse, 12_000, snr_db) for snr_db in (-8, 0, 10, 20)]


@pytest.fixture
def raht_example(rng):
    """Return merges, values whose second channel is constant, and the values' RAHT coefficients."""
    merges = raht.build_merges(np.unique(rng.integers(2**12, size=500)))
    voxel_count = len(merges.node_indices) + 1
    values = np.column_stack([rng.normal(size=voxel_count), np.ones(voxel_count)])
    coefficients = values.copy()
    raht.apply_transform(coefficients, merges, False)
    return merges, values, coefficients


def test_raht_preserves_energy(raht_example):
    _, values, coefficients = raht_example
    assert np.sum(coefficients**2, 0) == pytest.approx(np.sum(values**2, 0))


def test_raht_puts_a_constant_into_the_first_coefficient(raht_example):
    _, _, coefficients = raht_example
    assert coefficients[1:, 1] == pytest.approx(0)


def test_inverse_raht_restores_the_values(raht_example):
    merges, values, coefficients = raht_example
    raht.apply_transform(coefficients, merges, True)
    np.testing.assert_allclose(coefficients, values, atol=1e-9)


def test_payload_nearly_fills_the_rate(results_by_rising_snr):
    assert all(11_000 < symbol_count <= 12_000 for symbol_count, _ in results_by_rising_snr)


@pytest.mark.parametrize("metric_name", ["d1_db", "y_db"])
def test_quality_rises_with_the_snr(horse, results_by_rising_snr, metric_name):
    psnrs_db = [Scans().metrics(horse, scan)[metric_name] for _, scan in results_by_rising_snr]
    assert (np.diff(psnrs_db) > 1).all()


def test_frame_fails_3_db_below_the_expected_snr(horse):
    _, decoded = transmit_scan(horse, 12_000, expected_snr_db=10, actual_snr_db=7)
    assert decoded is None


def test_voxelized_scan_is_lossless_at_a_high_rate(horse):
    points = np.unique(horse["points"] // 8, axis=0)
    symbol_count, decoded = transmit_scan(as_scan(points), 50_000, 10)
    assert symbol_count < 10_000
    np.testing.assert_array_equal(np.unique(decoded["points"], axis=0), points)


@pytest.mark.parametrize("point_count", [2, 30, 5000])
def test_intensity_and_large_coordinates_are_preserved(point_count, rng):
    points = rng.random((point_count, 3)) * (20, 20, 0.5) + (5e5, 5e6, 100)
    scan = as_scan(points, intensity=points[:, 0] - 5e5)
    _, decoded = transmit_scan(scan, 20_000, 15)
    scores = Scans().metrics(scan, decoded)
    assert PointCloud.from_array(decoded).attribute_name == "intensity"
    assert scores["rms_error"] < 1
    assert scores["intensity_db"] > 25


def test_rate_that_is_too_small_raises_does_not_fit(horse):
    with pytest.raises(DoesNotFit):
        transmit_scan(horse, 256, -15)
