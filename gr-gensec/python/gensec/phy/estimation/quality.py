"""Measures of a burst's channel: its SNR, whether part of it was lost, and its Doppler and delay spreads."""

from typing import NamedTuple

import numpy as np

from gensec.phy.dsp import EPSILON, compute_power, make_phase_ramp
from gensec.phy.estimation.disturbances import DisturbanceProfile
from gensec.phy.numerology import CYCLIC_PREFIX_SAMPLES, FFT_SIZE, SUBCARRIER_COUNT, SUBCARRIERS, SYMBOL_SAMPLES
from gensec.phy.ofdm import compute_direct_dft
from gensec.phy.spreading import compute_effective_snr
from gensec_models.base.arrays import ComplexArray, FloatArray
from gensec_models.base.compiled import njit_fastmath

_DEEP_FADE_RATIO = 10.0
"""An OFDM symbol is in a deep fade if the strongest symbol has this many times its power."""
_DAMAGE_THRESHOLD_DB = 2.0
"""A burst is damaged if disturbances and deep fades cost this much of its SNR."""
_MAX_RELEVANT_SNR = 100.0
"""A loss of SNR above this linear ratio (20 dB) does not count as damage."""
_MIN_SNR = 1e-30
_DELAY_SPREAD_SYMBOLS = 8
"""The delay spread is measured on at most this many evenly spaced OFDM symbols."""


class ChannelQuality(NamedTuple):
    """Summary measures of a burst's channel.

    Attributes:
        mean_channel_power: The mean power of the gains.
        snr: The SNR per subcarrier, as a linear ratio.
        is_damaged: Whether disturbances or deep fades cost a significant part of the SNR.
        doppler_spread: The RMS Doppler spread, in cycles per OFDM symbol.
        delay_spread_samples: The RMS delay spread.
    """

    mean_channel_power: float
    snr: float
    is_damaged: bool
    doppler_spread: float
    delay_spread_samples: float


@njit_fastmath
def _estimate_delay_spread(gains: ComplexArray) -> float:
    """Return the RMS delay spread in samples, from the correlation between adjacent subcarriers."""
    correlation = 0j
    energy = EPSILON
    for row in gains[:: len(gains) // _DELAY_SPREAD_SYMBOLS + 1]:
        for column in range(SUBCARRIER_COUNT - 1):
            if SUBCARRIERS[column + 1] == SUBCARRIERS[column] + 1:
                correlation += row[column + 1] * np.conj(row[column])
                energy += (compute_power(row[column + 1]) + compute_power(row[column])) / 2
    return float(np.sqrt(max(2 - 2 * abs(correlation) / energy, 0)) * FFT_SIZE / (2 * np.pi))


@njit_fastmath
def _summarize_gains(gains: ComplexArray) -> tuple[FloatArray, float, float, float, float]:
    """Return each symbol's mean power, their mean, their max-to-min ratio, the Doppler spread and the delay spread."""
    symbol_powers = np.empty(len(gains))
    total_change = 0.0
    for symbol_index in range(len(gains)):
        row = gains[symbol_index]
        previous_row = gains[max(symbol_index - 1, 0)]
        energy = np.float32(0)
        change_energy = np.float32(0)
        for column in range(SUBCARRIER_COUNT):
            energy += np.float32(compute_power(row[column]))
            change_energy += np.float32(compute_power(row[column] - previous_row[column]))
        symbol_powers[symbol_index] = energy / SUBCARRIER_COUNT
        total_change += float(change_energy) / SUBCARRIER_COUNT
    mean_power = symbol_powers.mean() + EPSILON
    fade_ratio = symbol_powers.max() / (symbol_powers.min() + EPSILON)
    doppler_spread = np.sqrt(total_change / max(len(gains) - 1, 1) / mean_power) / (2 * np.pi)
    return symbol_powers, mean_power, fade_ratio, doppler_spread, _estimate_delay_spread(gains)


def _assess_damage(
    symbol_snrs: FloatArray, disturbances: DisturbanceProfile | None, distortion_db: float
) -> tuple[float, bool]:
    """Return the effective SNR of the whole burst, and whether it is much lower than that of the undamaged symbols."""
    if disturbances is None:
        snr_factors = np.ones((len(symbol_snrs), 1))
    else:
        snr_factors = np.abs(disturbances.relative_gains) ** 2 / disturbances.relative_noise_powers
    burst_snr = float(compute_effective_snr((symbol_snrs[:, None] * snr_factors).ravel())[0])

    undamaged_snrs = symbol_snrs
    is_undisturbed = snr_factors.max(1) == 1
    if is_undisturbed.any():
        fade_threshold = symbol_snrs[is_undisturbed].max() / _DEEP_FADE_RATIO
        undamaged_snrs = symbol_snrs[is_undisturbed & (symbol_snrs >= fade_threshold)]
    # The limiter's distortion is concentrated around the peaks, which must not count as damage.
    distortion_limited_snr = 10 ** ((-distortion_db - _DAMAGE_THRESHOLD_DB) / 10)
    undamaged_snr = min(float(compute_effective_snr(undamaged_snrs)[0]), _MAX_RELEVANT_SNR, distortion_limited_snr)
    return burst_snr, undamaged_snr > burst_snr * 10 ** (_DAMAGE_THRESHOLD_DB / 10)


def estimate_channel_quality(
    gains: ComplexArray, noise_power: float, disturbances: DisturbanceProfile | None, distortion_db: float
) -> ChannelQuality:
    """Summarize a burst's channel estimate.

    Args:
        gains: The gains without the disturbances, complex64, of shape (symbol_count, SUBCARRIER_COUNT).
        noise_power: The noise power per resource element in the undisturbed part.
        disturbances: If given, the reported SNR is the one that would give an undisturbed burst the same error.
        distortion_db: The transmitter's distortion at the burst's power level, or -inf for none.
    """
    symbol_powers, mean_power, fade_ratio, doppler_spread, delay_spread_samples = _summarize_gains(gains)
    snr = mean_power / noise_power
    is_damaged = False
    if disturbances is not None or fade_ratio >= _DEEP_FADE_RATIO:
        burst_snr, is_damaged = _assess_damage(symbol_powers / noise_power + _MIN_SNR, disturbances, distortion_db)
        if disturbances is not None:
            snr = burst_snr
    return ChannelQuality(
        mean_channel_power=mean_power,
        snr=snr,
        is_damaged=is_damaged,
        doppler_spread=doppler_spread,
        delay_spread_samples=delay_spread_samples,
    )


@njit_fastmath
def estimate_noise_floor(samples: ComplexArray, cfo: float) -> float:
    """Return the mean power that a resource element would receive from `samples`.

    Args:
        samples: A part of the stream without a burst, a whole number of OFDM symbols long.
        cfo: The burst's carrier frequency offset in cycles per sample, which locates its subcarriers.
    """
    windows = samples.reshape(-1, SYMBOL_SAMPLES)[:, CYCLIC_PREFIX_SAMPLES // 2 : -CYCLIC_PREFIX_SAMPLES // 2]
    energy = 0.0
    for spectrum in compute_direct_dft(windows * make_phase_ramp(-cfo, FFT_SIZE)):
        for subcarrier in SUBCARRIERS:
            energy += compute_power(spectrum[subcarrier])
    return energy / (windows.size * FFT_SIZE)
