"""Power levels for a transmitter that is limited by its peak power.

Level 0 is the reference. Each higher level has more mean power under the same peaks, at the cost of more distortion.
That pays as long as the distortion stays below the noise.
"""

from typing import NamedTuple

import numpy as np

from gensec_models.base.arrays import FloatArray

_MIN_NOISE_TO_DISTORTION_RATIO = 0.5
"""Noise that is weaker than this, relative to the distortion, cannot be measured."""


class PowerLevel(NamedTuple):
    """The effect of amplifying a burst and then limiting its peaks.

    As linear ratios, `1 / SINR = 1 / (gain * SNR) + distortion`, where the SNR is that at the reference level.

    Attributes:
        drive_db: The amplification before the limiter.
        gain_db: The power of the undistorted signal after the limiter, relative to the reference level.
        distortion_db: The power of the distortion, relative to that signal.
    """

    drive_db: float
    gain_db: float
    distortion_db: float

    def compute_sinr(self, reference_snr: FloatArray | float) -> FloatArray | float:
        """Return the linear SINR at this level, given the linear SNR at the reference level."""
        inverse_gain: float = 10 ** (-self.gain_db / 10)
        distortion: float = 10 ** (self.distortion_db / 10)
        return reference_snr / (inverse_gain + reference_snr * distortion)

    def compute_sinr_db(self, reference_snr_db: float) -> float:
        """Return the SINR at this level, given the SNR at the reference level."""
        return float(10 * np.log10(self.compute_sinr(10 ** (reference_snr_db / 10))))

    def compute_reference_snr_db(self, sinr_db: float) -> tuple[float, bool]:
        """Invert `compute_sinr_db`.

        Returns:
            The SNR at the reference level, and whether it is only a lower bound because distortion masks the noise.
        """
        if not self.gain_db:
            return sinr_db, False
        distortion = 10 ** (self.distortion_db / 10)
        noise = 10 ** (-sinr_db / 10) - distortion
        min_noise = _MIN_NOISE_TO_DISTORTION_RATIO * distortion
        snr_db = float(-10 * np.log10(max(noise, min_noise)))
        return snr_db - self.gain_db, noise < min_noise


POWER_LEVELS = (
    PowerLevel(drive_db=0, gain_db=0, distortion_db=-np.inf),
    PowerLevel(drive_db=2.5, gain_db=2.5, distortion_db=-40.1),
    PowerLevel(drive_db=4, gain_db=4, distortion_db=-33.6),
    PowerLevel(drive_db=5, gain_db=4.9, distortion_db=-28.4),
    PowerLevel(drive_db=6, gain_db=5.8, distortion_db=-23.8),
    PowerLevel(drive_db=7, gain_db=6.5, distortion_db=-20.2),
    PowerLevel(drive_db=8.5, gain_db=7.4, distortion_db=-16),
    PowerLevel(drive_db=10.5, gain_db=8, distortion_db=-11.8),
)
"""The gains and distortions are those of `peak_limiter.clip_and_filter`, and are part of the air format."""


def select_power_level(reference_snr_db: float) -> int:
    """Return the index of the power level above 0 that gives the highest SINR at `reference_snr_db`."""
    return max(range(1, len(POWER_LEVELS)), key=lambda index: POWER_LEVELS[index].compute_sinr_db(reference_snr_db))
