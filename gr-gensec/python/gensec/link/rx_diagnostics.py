"""Receiver diagnostics: explains why no frame arrived, and records the channel state information (CSI) over time."""

from math import log10
from pathlib import Path

import numpy as np

from gensec.phy.demodulator import ReceivedBurst
from gensec.phy.numerology import FFT_SIZE, SUBCARRIERS, SYMBOL_SAMPLES
from gensec.phy.power_levels import POWER_LEVELS
from gensec.phy.sync.front_end import StreamStatistics
from gensec.phy.sync.preamble_sync import MAX_CFO
from gensec_models.base.arrays import ComplexArray
from gensec_models.measured_channel import MAX_SNAPSHOT_COUNT, save_measured_channel

CSI_FILE_NAME = "channel.npz"
"""The name of the measured channel's file in a run directory."""
_SNAPSHOT_INTERVAL_SYMBOLS = 32
"""The number of OFDM symbols between two recorded snapshots of a burst's channel."""
_MAX_CLIPPED_FRACTION = 0.01
"""The diagnosis reports clipping if more than this fraction of the samples was clipped."""
_BURST_THRESHOLD_DB = 6
"""The diagnosis reports bursts if the peak power exceeds the noise floor by more than this."""
_MIN_NOISE_FLOOR_DBFS = -90
"""A lower noise floor is raised to this for the comparison with the peak power."""
_MAX_NOISE_FLOOR_DBFS = -25
"""The diagnosis reports a higher noise floor as interference or excessive gain."""
_MIN_POWER = 1e-15
"""Keeps the logarithm of a zero power finite."""


def _convert_to_dbfs(power: float) -> float:
    return 10 * log10(max(power, _MIN_POWER))


def _describe_background(statistics: StreamStatistics, sample_rate_khz: float) -> str:
    """Describe a stream without gr-gensec bursts: other bursts, a tone, continuous interference, or only noise."""
    noise_floor_dbfs = _convert_to_dbfs(statistics.min_power)
    peak_dbfs = _convert_to_dbfs(statistics.max_power)
    if peak_dbfs > max(noise_floor_dbfs, _MIN_NOISE_FLOOR_DBFS) + _BURST_THRESHOLD_DB:
        return (
            "The receiver detected a signal from another system, or one that uses a different --bandwidth, "
            f"in bursts of up to {peak_dbfs:.0f} dBFS."
        )
    if statistics.tone_cycles_per_sample is not None:
        tone_khz = statistics.tone_cycles_per_sample * sample_rate_khz
        return f"The receiver detected only interference: a tone at {tone_khz:+.0f} kHz from the center frequency."
    if noise_floor_dbfs > _MAX_NOISE_FLOOR_DBFS:
        return (
            "The receiver detected only continuous interference, or strongly amplified noise, "
            f"at {noise_floor_dbfs:.0f} dBFS."
        )
    return f"The receiver detected no signal, only steady noise at {noise_floor_dbfs:.0f} dBFS."


def diagnose_no_frames(statistics: StreamStatistics, burst_count: int, sample_rate_hz: float) -> str:
    """Return a message for the user on why a receiver got no frame, with the remedy where one is known.

    Args:
        statistics: What the receiver's front end measured in the stream.
        burst_count: The number of received bursts. Since no frame arrived, all of them were probes.
        sample_rate_hz: The stream's sample rate.
    """
    sample_rate_khz = sample_rate_hz / 1e3
    if burst_count:
        return f"The receiver got {burst_count} probe bursts, but no burst with an object."
    if statistics.excessive_cfo_cycles_per_sample is not None:
        cfo_khz = statistics.excessive_cfo_cycles_per_sample * sample_rate_khz
        return (
            f"A preamble arrived {cfo_khz:+.0f} kHz off the carrier frequency, but the receiver corrects at most "
            f"{MAX_CFO * sample_rate_khz:.0f} kHz. Add that offset to the receiver's --freq, or use a --profile."
        )
    if statistics.clipped_sample_count > _MAX_CLIPPED_FRACTION * statistics.sample_count:
        clipped_fraction = statistics.clipped_sample_count / statistics.sample_count
        return f"The receiver clipped {clipped_fraction:.0%} of its samples. Lower --rx-gain."
    # The onset of a strong tone can be mistaken for a preamble.
    if statistics.preamble_count and statistics.tone_cycles_per_sample is None:
        return (
            f"The receiver detected {statistics.preamble_count} preambles, "
            "but their bursts were too weak or too distorted to demodulate."
        )
    if not statistics.max_power:
        return "The stream was silent: all of its samples had the same value."
    return _describe_background(statistics, sample_rate_khz)


class CsiRecorder:
    """Records the estimated channel gains of received bursts, so that `--channel` can replay them.

    The gains are scaled to the reference power level. Only the first `MAX_SNAPSHOT_COUNT` snapshots are stored.

    Args:
        sample_rate_hz: The sample rate of the received stream.
    """

    def __init__(self, sample_rate_hz: float) -> None:
        self._sample_rate_hz = sample_rate_hz
        self._sample_offsets: list[int] = []
        self._snapshots: list[ComplexArray] = []

    def add_burst(self, burst: ReceivedBurst) -> None:
        """Store evenly spaced snapshots of a burst's channel. A short burst gives one, from its middle."""
        layout = burst.layout
        gains = burst.channel_estimate.gains
        ofdm_start_sample = burst.start_sample + layout.mode.preamble_samples
        reference_scale = 10 ** (-POWER_LEVELS[layout.power_level].gain_db / 20)
        first_symbol_index = min(len(gains), _SNAPSHOT_INTERVAL_SYMBOLS) // 2
        for symbol_index in range(first_symbol_index, len(gains), _SNAPSHOT_INTERVAL_SYMBOLS):
            if len(self._snapshots) >= MAX_SNAPSHOT_COUNT:
                return
            self._sample_offsets.append(ofdm_start_sample + symbol_index * SYMBOL_SAMPLES)
            self._snapshots.append(gains[symbol_index] * reference_scale)

    def save(self, output_directory: Path) -> str:
        """Write `CSI_FILE_NAME` if there are at least two snapshots, and return a status message for the user."""
        if len(self._snapshots) < 2:
            return "The channel was not saved, because that requires at least two received bursts."
        times_s = np.array(self._sample_offsets) / self._sample_rate_hz
        frequencies_hz = SUBCARRIERS / FFT_SIZE * self._sample_rate_hz
        path = output_directory / CSI_FILE_NAME
        save_measured_channel(path, np.array(self._snapshots), times_s, frequencies_hz)
        return (
            f"Saved {len(times_s):,} channel snapshots over {np.ptp(times_s):.3g} s. Replay them with --channel {path}"
        )
