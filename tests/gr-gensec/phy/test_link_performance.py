"""Short, seeded versions of the measurements of `gensec bench modem`."""

import pytest

from gensec.phy.channel import ChannelSettings
from gensec.phy.config import FORMAT_2
from gensec.phy.estimation.estimators import estimate_least_squares
from gensec_tools.bench import interference
from gensec_tools.bench.modem import STRESS_SCENARIOS
from gensec_tools.bench.modem_links import measure_link

AWGN = ChannelSettings()

# The minimum payload SNR in each of the benchmark's impaired scenarios. Its first scenario is the unimpaired baseline.
MIN_PAYLOAD_SNRS_DB = {"strong tone": 8.5, "large CFO": 9.5, "mirrored": 9.5, "long echo": 21.5, "fast fading": 10}


def measure(settings, snr_db, frame_length, burst_count, **options):
    return measure_link(settings, snr_db, frame_length, burst_count, seed=1, phy_config=FORMAT_2, **options)


@pytest.mark.parametrize(("snr_db", "max_loss_db"), [(20, 1), (10, 0.5), (0, 0.5), (-10, 0.5)])
def test_awgn_link_is_close_to_ideal(snr_db, max_loss_db):
    result = measure(AWGN, snr_db, frame_length=1024, burst_count=100)
    assert min(result.detected_burst_count, result.correct_header_count) >= 99
    assert result.wrong_header_count == result.spurious_burst_count == 0
    assert -0.3 < result.loss_db < max_loss_db
    assert abs(result.smoothed_error_db) < 0.5


def test_bursts_are_detected_and_measured_at_minus_15_db():
    result = measure(AWGN, -15, frame_length=256, burst_count=60)
    assert result.detected_burst_count >= 57
    assert abs(result.smoothed_error_db) < 0.5


def test_most_headers_arrive_at_minus_20_db():
    assert measure(AWGN, -20, frame_length=256, burst_count=30).correct_header_count >= 26


@pytest.mark.parametrize("snr_db", [20, 0])
def test_tdl_a_link_is_close_to_ideal(snr_db):
    result = measure(ChannelSettings(kind="tdl-a", doppler_hz=50), snr_db, frame_length=1024, burst_count=101)
    assert result.loss_db < 1.5
    assert abs(result.smoothed_error_db) < 1


def test_least_squares_estimator_loses_a_few_db():
    result = measure(AWGN, 10, frame_length=1024, burst_count=20, estimator=estimate_least_squares)
    assert 1 < result.loss_db < 4


@pytest.mark.parametrize(
    ("scenario", "min_snr_db"),
    list(zip(STRESS_SCENARIOS[1:], MIN_PAYLOAD_SNRS_DB.values(), strict=True)),
    ids=list(MIN_PAYLOAD_SNRS_DB),
)
def test_link_works_in_an_impaired_scenario(scenario, min_snr_db):
    _, snr_db, settings, impairment = scenario
    result = measure(settings, snr_db, frame_length=1024, burst_count=100, scenario=impairment)
    assert result.correct_header_count >= 95
    assert result.wrong_header_count == result.spurious_burst_count == 0
    assert result.payload_snr_db > min_snr_db


def test_a_weak_tone_costs_no_more_than_noise_of_its_power():
    weak_tone = interference.StressScenario(interferer=interference.generate_tone, interferer_level_db=-35)
    assert measure(AWGN, 30, frame_length=1024, burst_count=20, scenario=weak_tone).payload_snr_db > 26.5
