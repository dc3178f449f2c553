"""Sends bursts one at a time over random radio impairments with closed-loop feedback, and collects statistics."""

from dataclasses import dataclass, replace

import numpy as np

from gensec.link.burst_trials import SAMPLE_RUN_ID, draw_hackrf_impairments, make_random_payload
from gensec.link.control import PROBE_BURST_COUNT, LockstepControl
from gensec.link.framer import GUARD_SAMPLES
from gensec.link.messages import Payload
from gensec.phy.channel import ChannelSettings
from gensec.phy.config import PhyConfig
from gensec.phy.estimation.estimators import Estimator, estimate_lmmse
from gensec.phy.header import Header
from gensec.phy.numerology import FFT_SIZE, SUBCARRIERS, SYMBOL_SAMPLES
from gensec_models.base.arrays import FloatArray
from gensec_tools.bench.interference import StressScenario, StressSimulator

_NO_STRESS = StressScenario()
_MAX_START_SAMPLE = 4000
_FEEDBACK_WINDOW_BURSTS = 100
"""The fed-back SNR is compared with the true mean SNR of this many recent bursts."""
_MIN_SQUARED_CORRELATION = 1e-9


@dataclass(frozen=True)
class LinkStatistics:
    """The result of `measure_link`. A burst that is not detected enters the payload's SNR as zeros.

    Attributes:
        sent_burst_count: The bursts with a payload, not counting probes.
        detected_burst_count: Those that the receiver found with the right layout.
        correct_header_count: Those whose header was decoded correctly.
        wrong_header_count: The headers that passed their CRC with wrong content.
        spurious_burst_count: The detections that match no burst that was sent.
        payload_snr_db: The effective SNR of the received payload symbols.
        loss_db: How far that is below the SNR of an ideal receiver, which has no impairments and knows the channel.
        smoothed_error_db: The fed-back SNR's largest error, from the 100th burst on, or else at the last burst.
        mean_airtime_samples: The mean length of a burst.
    """

    sent_burst_count: int
    detected_burst_count: int
    correct_header_count: int
    wrong_header_count: int
    spurious_burst_count: int
    payload_snr_db: float
    loss_db: float
    smoothed_error_db: float
    mean_airtime_samples: float


@dataclass
class _LinkTotals:
    """Sums over the bursts of one measurement."""

    detected_burst_count: int = 0
    correct_header_count: int = 0
    wrong_header_count: int = 0
    spurious_burst_count: int = 0
    airtime_samples: int = 0
    cross_correlation: float = 0
    estimate_power: float = 0
    ideal_mse: float = 0

    def add_burst(self, simulator: StressSimulator, payload: Payload, true_snrs: FloatArray) -> None:
        """Add the simulator's latest burst, given its payload and the true linear SNR of each resource element."""
        ((_, layout),) = simulator.slot.bursts
        self.airtime_samples += layout.sample_count
        self.ideal_mse += float(np.mean(1 / (1 + true_snrs[layout.payload_indices])))

        expected_header = _build_expected_header(payload)
        received_bursts = simulator.deframer.latest_bursts
        for burst in received_bursts:
            self.wrong_header_count += sum(frame.header not in (None, expected_header) for frame in burst.frames)
        matching_burst = next((burst for burst in received_bursts if burst.layout == layout), None)
        if matching_burst is None:
            self.spurious_burst_count += len(received_bursts)
            return
        self.spurious_burst_count += len(received_bursts) - 1
        self.detected_burst_count += 1
        frame = matching_burst.frames[0]
        if frame.header == expected_header:
            self.correct_header_count += 1
        estimates = frame.lmmse()
        self.cross_correlation += float(np.mean(estimates * payload.symbols))
        self.estimate_power += float(np.mean(estimates**2))


def _build_expected_header(payload: Payload) -> Header:
    """Return the PHY header that the framer sends for a payload of one segment."""
    fields = payload.header
    assert fields.sequence is not None
    return Header(
        fields.sequence, fields.codec_id, SAMPLE_RUN_ID, fields.model_id, None, 0, fields.codec_bytes, fields.codec_hash
    )


def _compute_true_snrs(simulator: StressSimulator, mean_snr_db: float) -> FloatArray:
    """Return the linear SNR that the fading gave each resource element of the simulator's latest burst."""
    ((start_sample, layout),) = simulator.slot.bursts
    symbol_centers = SYMBOL_SAMPLES * (np.arange(layout.symbol_count) + 0.5)
    sample_times = start_sample + layout.mode.preamble_samples + symbol_centers
    gains = simulator.channel.fading.compute_response(sample_times, SUBCARRIERS / FFT_SIZE)
    snrs: FloatArray = np.abs(gains).ravel() ** 2 * 10 ** (mean_snr_db / 10)
    return snrs


def measure_link(
    settings: ChannelSettings,
    snr_db: float,
    rate: int,
    burst_count: int,
    seed: int,
    estimator: Estimator = estimate_lmmse,
    *,
    phy_config: PhyConfig,
    scenario: StressScenario = _NO_STRESS,
) -> LinkStatistics:
    """Send probes and then `burst_count` random payloads, each with new fading and new HackRF impairments.

    Args:
        settings: The channel. An impairment that it sets, such as a carrier offset, replaces the random one.
        snr_db: The channel's mean SNR.
        rate: The real symbols in each payload.
        burst_count: The number of payloads.
        seed: Seeds the payloads, the impairments and the channel.
        estimator: The receiver's channel estimator.
        phy_config: The PHY format and the power limit.
        scenario: What else happens to each burst.
    """
    rng = np.random.default_rng(seed)
    controller = LockstepControl(phy_config)
    simulator = StressSimulator(scenario, settings, estimator=estimator, run=SAMPLE_RUN_ID, air_format=phy_config)
    fixed_impairments = settings.impairments.model_dump(exclude_defaults=True)
    totals = _LinkTotals()
    true_mean_snrs = []
    feedback_errors_db = []
    for sequence in range(-PROBE_BURST_COUNT, burst_count):
        is_probe = sequence < 0
        parameters = controller.get_tx_parameters()
        payload = make_random_payload(max(sequence, 0), rate, parameters.mode, rng)
        payload = replace(payload, level=parameters.power_level)
        impairments = draw_hackrf_impairments(rng).model_copy(update=fixed_impairments)
        simulator.settings = settings.model_copy(update={"impairments": impairments})
        channel_seed = int(rng.integers(2**62))
        simulator.redraw(snr_db, channel_seed, start_sample=int(rng.integers(GUARD_SAMPLES, _MAX_START_SAMPLE)))
        simulator.carry([controller.make_probe() if is_probe else payload])
        feedback = simulator.feedback()
        controller.update_feedback(feedback)
        true_snrs = _compute_true_snrs(simulator, snr_db)
        true_mean_snrs.append(true_snrs.mean())
        if is_probe:
            continue
        totals.add_burst(simulator, payload, true_snrs)
        if sequence >= min(_FEEDBACK_WINDOW_BURSTS, burst_count - 1):
            fed_back_db = -np.inf if feedback.snr_db is None else feedback.snr_db
            feedback_errors_db.append(fed_back_db - 10 * np.log10(np.mean(true_mean_snrs[-_FEEDBACK_WINDOW_BURSTS:])))

    squared_correlation = _MIN_SQUARED_CORRELATION
    if totals.detected_burst_count > 0:
        squared_correlation = totals.cross_correlation**2 / (totals.estimate_power * burst_count)
    payload_snr_db = float(-10 * np.log10(1 / squared_correlation - 1))
    ideal_snr_db = float(10 * np.log10(burst_count / totals.ideal_mse - 1))
    return LinkStatistics(
        sent_burst_count=burst_count,
        detected_burst_count=totals.detected_burst_count,
        correct_header_count=totals.correct_header_count,
        wrong_header_count=totals.wrong_header_count,
        spurious_burst_count=totals.spurious_burst_count,
        payload_snr_db=payload_snr_db,
        loss_db=ideal_snr_db - payload_snr_db,
        smoothed_error_db=max(feedback_errors_db, key=abs),
        mean_airtime_samples=totals.airtime_samples / burst_count,
    )
