"""Simulated sweeps of codecs: agreement with theory and between the two levels, outages, and fair comparisons."""

from pathlib import Path

import numpy as np
import pytest
from scipy.stats import norm

from gensec.phy.channel_models import CHANNEL_MODELS
from gensec.phy.channel_models.model import ChannelModel
from gensec.phy.numerology import SYMBOL_SAMPLES
from gensec.sweeps.chart import format_channel_title
from gensec.sweeps.codec_sweep import SimulatedSweep
from gensec.sweeps.config import SweepConfig
from gensec_models.base.errors import InputError
from gensec_models.clouds.sources import load_source
from gensec_tools.codec_names import open_codec
from support import CHAIR_PATH, DENSE_HORSE_PATH

LEVELS = ("symbols", "waveform")
CHAIR_DATA = [str(CHAIR_PATH)]
SCAN_SETTINGS = {"data": [str(DENSE_HORSE_PATH)], "snrs_db": [10], "frames": 1, "equal_airtime": True}


def run_sweep(*curves, output_directory="out", **settings):
    """Measure a sweep, and return one list of points for each curve."""
    config = SweepConfig.model_validate({"title": "test", "curves": curves, "frames": 8, **settings})
    sweep = SimulatedSweep(config, Path(output_directory))
    sweep.run()
    return [[point for point in sweep.points if point.curve == index] for index in range(len(curves))]


def get_first_metric(points):
    return np.array([next(iter(point.mean.values())) for point in points])


def test_uncoded_bpsk_waveform_has_the_theoretical_bit_error_rate():
    (points,) = run_sweep({"codec": "bits"}, level="waveform", impairments="hackrf", snrs_db=[-5, 4], rates=[4096])
    equivalent_snrs_db = 10 * np.log10(norm.isf(get_first_metric(points)) ** 2 / 2)
    np.testing.assert_allclose(equivalent_snrs_db, [-5, 4], atol=0.5)


@pytest.mark.parametrize(("modulation", "threshold_db"), [("bpsk", -2), ("qpsk", 1), ("16qam", 6.5)])
def test_ldpc_waterfall_is_at_the_same_snr_at_both_levels(modulation, threshold_db):
    curves = [{"codec": f"bits,ldpc=true,modulation={modulation}", "level": level} for level in LEVELS]
    curve_points = run_sweep(*curves, snrs_db=[threshold_db - 1.5, threshold_db + 2], rates=[1024])
    assert [get_first_metric(points).tolist() for points in curve_points] == [[1, 0], [1, 0]]


@pytest.mark.slow
def test_both_levels_agree_on_the_same_fades():
    curves = [{"codec": "default", "level": level} for level in LEVELS]
    symbol_points, waveform_points = run_sweep(
        *curves, channels=["awgn", "rayleigh"], snrs_db=[5, 15], rates=[256], frames=24
    )
    np.testing.assert_allclose(get_first_metric(waveform_points), get_first_metric(symbol_points), rtol=0.1)
    awgn_5_db_cd, _, rayleigh_5_db_cd, _ = get_first_metric(symbol_points)
    assert rayleigh_5_db_cd > 1.15 * awgn_5_db_cd


@pytest.mark.parametrize("level", LEVELS)
def test_newly_registered_channel_model_can_be_swept(level, monkeypatch):
    model = ChannelModel(name="two-path", label="Two paths", paths=((0.0, 0.0), (2.0, 0.0)))
    monkeypatch.setitem(CHANNEL_MODELS, model.name, model)
    (points,) = run_sweep({"codec": "bits"}, level=level, channels=["awgn", model.name], snrs_db=[8], rates=[1024])
    awgn_bit_error_rate, faded_bit_error_rate = get_first_metric(points)
    assert awgn_bit_error_rate + 0.005 < faded_bit_error_rate < 0.3
    assert format_channel_title(points[1].channel) == "Two paths"


@pytest.fixture(scope="module")
def best_modulation_points(tmp_path_factory):
    """The best of three modulations of the digital baseline, by SNR in dB."""
    variants = [{"modulation": "16qam"}, {"modulation": "qpsk"}, {"modulation": "bpsk"}]
    (points,) = run_sweep(
        {"codec": "digital", "best_of": variants},
        output_directory=tmp_path_factory.mktemp("sweep"),
        snrs_db=[-10, 4, 12],
        data=CHAIR_DATA,
    )
    return {point.snr_db: point for point in points}


def test_failed_frames_count_as_outages(best_modulation_points):
    assert [point.outages for point in best_modulation_points.values()] == [8, 0, 0]


def test_outages_get_the_outage_metrics_of_the_codec(best_modulation_points):
    expected_cd = open_codec("digital").outage_metrics(load_source(CHAIR_PATH).points)["cd"]
    assert best_modulation_points[-10].mean["cd"] == pytest.approx(expected_cd)


def test_each_point_shows_its_best_variant(best_modulation_points):
    assert best_modulation_points[4].options == {"modulation": "qpsk"}
    assert best_modulation_points[12].options == {"modulation": "16qam"}


@pytest.fixture(scope="module")
def cd_by_codec(tmp_path_factory):
    """The mean Chamfer distance of the point codec and of three baselines at 5 dB."""
    names = ("default", "digital", "capacity", "analog")
    curves = [{"codec": name} for name in names]
    curve_points = run_sweep(*curves, output_directory=tmp_path_factory.mktemp("sweep"), snrs_db=[5])
    return {name: points[0].mean["cd"] for name, points in zip(names, curve_points, strict=True)}


@pytest.mark.slow
def test_point_codec_beats_the_baselines(cd_by_codec):
    assert cd_by_codec["default"] < cd_by_codec["digital"]
    assert cd_by_codec["default"] < cd_by_codec["analog"] < 0.1


@pytest.mark.slow
def test_capacity_bound_beats_the_ldpc_code(cd_by_codec):
    assert cd_by_codec["capacity"] < cd_by_codec["digital"]


@pytest.mark.slow
def test_digital_baseline_improves_without_outages_from_minus_8_to_20_db():
    snrs_db = [-8, -4, 0, 5, 10, 15, 20]
    (points,) = run_sweep(
        {"codec": "digital"}, level="waveform", snrs_db=snrs_db, rates=[2048], data=CHAIR_DATA, frames=2
    )
    assert not any(point.outages for point in points)
    cds = get_first_metric(points)
    assert (cds[1:] < 0.95 * cds[:-1]).all()


@pytest.fixture(scope="module")
def equal_airtime_points(tmp_path_factory):
    """The points of three codecs at equal airtime. The digital baseline's first one, at 0 dB, is not compared."""
    names = ("default", "digital", "analog")
    curve_points = run_sweep(
        *({"codec": name} for name in names),
        output_directory=tmp_path_factory.mktemp("sweep"),
        snrs_db=[0, 10],
        rates=[128, 384],
        objects=2,
        frames=2,
        equal_airtime=True,
    )
    return dict(zip(names, curve_points, strict=True))


def test_baseline_gets_the_airtime_of_the_first_curve(equal_airtime_points):
    for reference, baseline in zip(
        equal_airtime_points["default"][1:], equal_airtime_points["digital"][1:], strict=True
    ):
        assert 0 <= reference.airtime_samples - baseline.airtime_samples <= SYMBOL_SAMPLES


def test_baseline_gets_at_least_the_payload_of_the_first_curve(equal_airtime_points):
    baseline_points = equal_airtime_points["digital"][1:] + equal_airtime_points["analog"]
    assert all(point.payload_reals >= point.rate for point in baseline_points)


def test_baseline_gets_a_small_object_beside_the_point_codec():
    (digital_point,), (learned_point,) = run_sweep({"codec": "digital"}, {"codec": "default"}, **SCAN_SETTINGS)
    assert "cd" in digital_point.mean
    assert "cd" in learned_point.mean


@pytest.mark.slow
def test_baseline_gets_the_whole_scan_beside_the_dense_codec():
    (dense_point,), (digital_point,) = run_sweep(
        {"codec": "dense,attributes=false"}, {"codec": "digital"}, rates=[2048], **SCAN_SETTINGS
    )
    assert digital_point.mean.keys() == dense_point.mean.keys()
    assert digital_point.mean["d1_db"] > 45
    assert dense_point.airtime_samples >= digital_point.airtime_samples
    scan_point_count = len(open_codec("dense").read_sources([])[0].item)
    assert digital_point.bits_per_element * scan_point_count > 1.3 * 2048


@pytest.mark.slow
def test_repeating_the_objects_does_not_narrow_the_confidence_interval():
    ((sent_once,),) = run_sweep({"codec": "default"}, snrs_db=[10], frames=8, output_directory="once")
    ((repeated,),) = run_sweep({"codec": "default"}, snrs_db=[10], frames=48, output_directory="repeated")
    assert repeated.objects == 8
    assert len(repeated.by_object["cd"]) == 8
    assert repeated.half_width["cd"] == pytest.approx(sent_once.half_width["cd"], rel=0.25)


@pytest.fixture(scope="module")
def source_d1_points(tmp_path_factory):
    """Points with MPEG's D1 against the source file, by SNR in dB. At -15 dB the frames are lost."""
    (points,) = run_sweep(
        {"codec": "digital"},
        output_directory=tmp_path_factory.mktemp("sweep"),
        snrs_db=[-15, 10],
        metric="source_d1_db",
        data=CHAIR_DATA,
    )
    return {point.snr_db: point for point in points}


def test_source_d1_uses_the_size_of_the_source_file_as_its_peak(source_d1_points):
    means = source_d1_points[10].mean
    longest_side = np.ptp(load_source(CHAIR_PATH).original, axis=0).max()
    assert means["source_d1_db"] == pytest.approx(10 * np.log10(3 * (longest_side / means["source_rms_error"]) ** 2))


def test_source_d1_includes_outages(source_d1_points):
    assert source_d1_points[-15].mean["source_d1_db"] < source_d1_points[10].mean["source_d1_db"] - 5


def test_codec_that_needs_a_header_is_rejected_without_one():
    with pytest.raises(InputError, match="cannot be decoded without"):
        run_sweep({"codec": "digital"}, header=False)
