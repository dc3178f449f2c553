"""The simulated channels of a sweep, and the link adaptation that feedback would converge to on each of them.

In this module, `kind` is an entry of `SweepConfig.channels`.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from gensec.link.air import SymbolAir
from gensec.link.channel_smoothing import SNR_WINDOW_BURSTS, ChannelSpreads, SnrSmoother, SpreadSmoother
from gensec.link.link_adaptation import TxParameters, select_tx_parameters
from gensec.phy.channel import Channel, ChannelSettings
from gensec.phy.channel_models import CHANNEL_MODELS
from gensec.phy.config import PhyConfig
from gensec.phy.estimation.quality import estimate_channel_quality
from gensec.phy.impairments import Impairments
from gensec.phy.numerology import FFT_SIZE, SUBCARRIER_COUNT, SUBCARRIERS, SYMBOL_SAMPLES
from gensec.sweeps.config import PER_SYMBOL_RAYLEIGH_CHANNEL, RICIAN_UMI_CHANNEL
from gensec_models.base.errors import InputError

_UMI_DISTANCE_M = 10
"""The distance at which the nominal SNR holds, so that `rician-umi` differs from `rician` only by its shadowing."""
_DRIFT_TIME_CONSTANT_FRAMES = 20
"""The lag at which the autocorrelation of the SNR drift has fallen to 1/e."""
_DRIFT_RANDOM_STREAM = 3
"""Is combined with the sweep's seed, to make the drift independent of fading and noise."""


def make_channel_settings(kind: str, doppler_hz: float = 0, impairments: Impairments | None = None) -> ChannelSettings:
    """Return the channel simulator's settings for a channel of a sweep.

    Raises:
        InputError: `kind` is per-symbol Rayleigh fading, which has no waveform model.
    """
    if kind == PER_SYMBOL_RAYLEIGH_CHANNEL:
        raise InputError(f"channel {kind} exists at symbol level only; use --level symbols, or another channel")
    values = {"kind": kind, "doppler_hz": doppler_hz, "impairments": impairments or {}}
    if kind == RICIAN_UMI_CHANNEL:
        values |= {"kind": "rician", "distance_m": _UMI_DISTANCE_M}
    return ChannelSettings.model_validate(values)


def create_symbol_air(kind: str, phy_config: PhyConfig, has_header: bool = True) -> SymbolAir:
    """Create the symbol-level simulator, `y = h x + n`, for a channel of a sweep."""
    fades_per_symbol = kind == PER_SYMBOL_RAYLEIGH_CHANNEL
    settings = ChannelSettings() if fades_per_symbol else make_channel_settings(kind)
    return SymbolAir(settings, header=has_header, per_symbol=fades_per_symbol, air_format=phy_config)


@cache
def _estimate_fade_margin_db(kind: str, phy_config: PhyConfig) -> float:
    """Return the fade margin that a receiver would report after a full window of independently faded bursts."""
    smoother = SnrSmoother()
    simulator = create_symbol_air(kind, phy_config)
    for seed in range(SNR_WINDOW_BURSTS):
        simulator.redraw(0, seed)
        smoother.add_measurement(10 * np.log10(simulator.power_gains(SUBCARRIER_COUNT).mean()))
    _, fade_margin_db = smoother.get_estimate() or (0, 0)
    return fade_margin_db


@cache
def _estimate_delay_spread_samples(kind: str, phy_config: PhyConfig) -> float:
    """Return the delay spread that a receiver would report after a full window of noise-free bursts."""
    if kind == PER_SYMBOL_RAYLEIGH_CHANNEL:
        return 0
    smoother = SpreadSmoother()
    for seed in range(SNR_WINDOW_BURSTS):
        fading = Channel(make_channel_settings(kind), 0, seed, phy_config.bandwidth_hz).fading
        gains = fading.compute_response(np.zeros(1), SUBCARRIERS / FFT_SIZE).astype(np.complex64)
        quality = estimate_channel_quality(gains, 1, None, -np.inf)
        smoother.add_measurement(10 * np.log10(quality.snr), 0, quality.delay_spread_samples)
    return smoother.get_estimate().delay_samples


def _compute_doppler_spread(kind: str, phy_config: PhyConfig, max_doppler_hz: float) -> float:
    """Return the RMS width of the Jakes Doppler spectrum in cycles per OFDM symbol, or 0 for a static channel."""
    if kind in CHANNEL_MODELS and not CHANNEL_MODELS[kind].uses_doppler:
        return 0.0
    rms_doppler_hz: float = max_doppler_hz / 2**0.5
    return rms_doppler_hz * SYMBOL_SAMPLES / phy_config.sample_rate_hz


def select_steady_state_parameters(
    kind: str, reported_snr_db: float, phy_config: PhyConfig, doppler_hz: float = 0
) -> TxParameters:
    """Return the transmit parameters that link adaptation selects once feedback on a channel has converged.

    Args:
        kind: The channel.
        reported_snr_db: The mean SNR that the receiver reports.
        phy_config: The PHY configuration.
        doppler_hz: The maximum Doppler shift.
    """
    spreads = ChannelSpreads(
        _compute_doppler_spread(kind, phy_config, doppler_hz), _estimate_delay_spread_samples(kind, phy_config)
    )
    return select_tx_parameters(float(reported_snr_db), phy_config, _estimate_fade_margin_db(kind, phy_config), spreads)


def simulate_delayed_feedback(
    adapt_link: Callable[[float], TxParameters],
    snr_db: float,
    frame_count: int,
    drift_db: float,
    delay_frames: int,
    seed: int = 0,
) -> list[tuple[float, TxParameters]]:
    """Simulate a slowly drifting SNR, and link adaptation that learns of it with a delay.

    The drift in dB is a first-order Gauss-Markov process.

    Args:
        adapt_link: The link adaptation: a function from the reported SNR in dB to transmit parameters.
        snr_db: The long-term mean of the SNR.
        frame_count: The number of frames.
        drift_db: The standard deviation of the drift.
        delay_frames: The age of the SNR that `adapt_link` gets.
        seed: Selects the drift.

    Returns:
        For each frame, its true SNR in dB and its transmit parameters.
    """
    correlation = np.exp(-1 / _DRIFT_TIME_CONSTANT_FRAMES)
    drift = np.random.default_rng([seed, _DRIFT_RANDOM_STREAM]).normal(size=frame_count)
    for index in range(1, frame_count):
        drift[index] = correlation * drift[index - 1] + np.sqrt(1 - correlation**2) * drift[index]
    true_snrs_db = [float(value) for value in snr_db + drift_db * drift]
    conditions = []
    for index, true_snr_db in enumerate(true_snrs_db):
        reported_snr_db = true_snrs_db[max(index - delay_frames, 0)]
        conditions.append((true_snr_db, adapt_link(reported_snr_db)))
    return conditions
