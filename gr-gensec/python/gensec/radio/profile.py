"""The calibration profile of a pair of radios, as stored in profile.yaml."""

from typing import Literal

import numpy as np
from pydantic import Field

from gensec_models.base.schema import Settings


class CalibrationProfile(Settings):
    """What `gensec calibrate` measured on one transmitter and one receiver.

    Levels in dBFS are relative to the receiver's full scale, and those in dBc to the calibration tone.
    The receiver's IQ imbalance is modeled as `Q' = gain * (Q cos(phase) + I sin(phase))`, with I unchanged.
    """

    format_version: Literal[1, 2] = 2
    tx_radio: str
    rx_radio: str
    freq_hz: float = Field(gt=0)
    """The carrier frequency of the measurement."""
    rx_gain_db: float
    noise_floor_dbfs: float
    """The received power while the transmitter is silent, without DC."""
    dc_dbfs: float
    """The power of the receiver's DC offset."""
    frequency_error_ppm: float = Field(ge=-1000, le=1000)
    """How far the transmitter's carrier lies above the receiver's."""
    iq_gain_db: float = Field(ge=-10, le=10)
    iq_phase_deg: float = Field(ge=-45, le=45)
    tx_image_dbc: float
    """The mirror image that the transmitter's IQ imbalance causes."""
    tx_leakage_dbc: float
    """The transmitter's carrier leakage."""
    highest_tested_tx_gain_db: float | None
    """None if the transmitter was on another host."""
    compression_tx_gain_db: float | None
    """The TX gain that compresses a burst's peaks by 1 dB, or None if no tested gain did."""

    @property
    def image_coefficient(self) -> complex:
        """The `c` for which `y - c * conj(y)` removes the receiver's IQ image from the samples `y`."""
        imbalance = 10 ** (self.iq_gain_db / 20) * np.exp(-1j * np.radians(self.iq_phase_deg))
        return complex((1 - imbalance) / (1 + imbalance))
