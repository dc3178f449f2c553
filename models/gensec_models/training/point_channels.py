"""The random link conditions and channels through which the point and surface models are trained."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from gensec_models.base.limits import POINT_CODEC_MAX_SNR_DB, POINT_CODEC_MIN_SNR_DB, POINT_CODEC_RATES
from gensec_models.estimation.examples import SUBCARRIER_FREQUENCIES
from gensec_models.measured_channel import load_measured_channel
from gensec_models.pointcodec.symbols import make_rate_mask
from gensec_models.symbol_channel import TrainingFading, draw_power_gains, transmit

_FADING_PROBABILITIES: dict[TrainingFading, float] = {"awgn": 0.7, "rayleigh": 0.2, "rayleigh-per-symbol": 0.1}

# The modem's default bandwidth and its sample rate, at which a measured channel is evaluated.
_BANDWIDTH_HZ = 1.5e6
_SAMPLE_RATE_HZ = 2e6

# Only this fraction of the frames may have an SNR below 0 dB. The best code there is nearly linear, and easy to learn.
_FULL_SNR_RANGE_PROBABILITY = 0.5
# The true SNR may exceed the highest SNR that the encoder is given by this much.
_SNR_HEADROOM_DB = 2
# Stale feedback is independent of the true SNR. Fresh feedback has a Gaussian error.
_STALE_FEEDBACK_PROBABILITY = 0.08
_FEEDBACK_ERROR_STD_DB = 0.7


@dataclass(frozen=True)
class LinkConditions:
    """The link condition of each frame in a batch. All tensors have the shape (batch,).

    Attributes:
        rate: Number of real symbols sent.
        snr_db: The channel's true mean SNR.
        feedback_snr_db: The SNR that the encoder is given.
    """

    rate: Tensor
    snr_db: Tensor
    feedback_snr_db: Tensor


def draw_link_conditions(frame_count: int, rng: np.random.Generator, device: torch.device) -> LinkConditions:
    """Draw a rate, a true SNR and an imperfect feedback SNR for each frame."""
    min_snr_db = np.where(rng.random(frame_count) < _FULL_SNR_RANGE_PROBABILITY, POINT_CODEC_MIN_SNR_DB, 0)
    snr_db = rng.uniform(min_snr_db, POINT_CODEC_MAX_SNR_DB + _SNR_HEADROOM_DB)
    is_stale = rng.random(frame_count) < _STALE_FEEDBACK_PROBABILITY
    stale_snr_db = rng.uniform(POINT_CODEC_MIN_SNR_DB, POINT_CODEC_MAX_SNR_DB, frame_count)
    estimated_snr_db = snr_db + rng.normal(0, _FEEDBACK_ERROR_STD_DB, frame_count)
    feedback_snr_db = np.where(is_stale, stale_snr_db, estimated_snr_db)
    return LinkConditions(
        rate=torch.from_numpy(rng.choice(POINT_CODEC_RATES, frame_count)).to(device),
        snr_db=torch.from_numpy(snr_db).float().to(device),
        feedback_snr_db=torch.from_numpy(feedback_snr_db)
        .float()
        .clamp(POINT_CODEC_MIN_SNR_DB, POINT_CODEC_MAX_SNR_DB)
        .to(device),
    )


class TrainingChannel(Protocol):
    """A differentiable channel with an LMMSE equalizer."""

    def __call__(
        self, symbols: Tensor, snr_db: Tensor, rate: Tensor, rng: np.random.Generator, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        """Send the first `rate` symbols of each frame, and erase the others.

        Args:
            symbols: Real symbols, shape (batch, 1024).
            snr_db: Mean SNR of each frame, shape (batch,).
            rate: Number of real symbols that each frame sends, shape (batch,).
            rng: Selects each frame's fading.
            generator: Source of the noise and of random gains.

        Returns:
            The LMMSE estimates and their reliability, each of shape (batch, 1024).
        """


def transmit_over_random_fading(
    symbols: Tensor, snr_db: Tensor, rate: Tensor, rng: np.random.Generator, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Send each frame over AWGN, flat Rayleigh or per-symbol Rayleigh fading, at random. See `TrainingChannel`."""
    frame_counts = rng.multinomial(len(symbols), list(_FADING_PROBABILITIES.values()))
    gains_by_fading = [
        draw_power_gains(fading, int(frame_count), POINT_CODEC_RATES[-1], generator)
        for fading, frame_count in zip(_FADING_PROBABILITIES, frame_counts, strict=True)
    ]
    power_gains = torch.cat(gains_by_fading).to(symbols.device)
    return transmit(symbols, snr_db, power_gains * make_rate_mask(rate), generator)


class MeasuredTrainingChannel:
    """A `TrainingChannel` that gives each frame a random snapshot of a measured channel.

    Attributes:
        power_gains: |h|^2 on the modem's 48 subcarriers at the default bandwidth, shape (antennas * snapshots, 48).
    """

    def __init__(self, path: Path) -> None:
        channel = load_measured_channel(path, _BANDWIDTH_HZ)
        responses = channel.compute_frequency_responses(channel.gains, SUBCARRIER_FREQUENCIES * _SAMPLE_RATE_HZ)
        self.power_gains = torch.from_numpy(np.abs(responses) ** 2).float().flatten(0, 1)

    def __call__(
        self, symbols: Tensor, snr_db: Tensor, rate: Tensor, rng: np.random.Generator, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        """Send each frame with one effective gain, since the modem spreads every symbol over all subcarriers.

        The effective gain is the one whose LMMSE error equals the mean LMMSE error of the subcarriers.
        """
        snapshot_indices = rng.integers(len(self.power_gains), size=len(symbols))
        subcarrier_gains = self.power_gains[snapshot_indices].to(symbols.device)
        lmmse_errors = 1 / (1 + subcarrier_gains * 10 ** (snr_db[:, None] / 10))
        weighted_gain_sums = (subcarrier_gains * lmmse_errors).sum(dim=1, keepdim=True)
        effective_gains = weighted_gain_sums / lmmse_errors.sum(dim=1, keepdim=True)
        return transmit(symbols, snr_db, effective_gains * make_rate_mask(rate), generator)
