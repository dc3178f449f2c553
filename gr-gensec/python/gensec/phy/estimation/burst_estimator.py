"""Estimation of one burst's frequency offsets, channel and disturbances, each in turn, from its reference elements."""

from typing import NamedTuple

import numpy as np

from gensec.phy.estimation.disturbances import DisturbanceProfile, find_disturbances
from gensec.phy.estimation.lmmse import estimate_gains_and_noise
from gensec.phy.modes import Mode
from gensec.phy.numerology import FFT_SIZE, SUBCARRIER_COUNT, SYMBOL_SAMPLES
from gensec.phy.sync.ofdm_demodulation import demodulate_ofdm
from gensec.phy.sync.preamble_sync import SyncResult
from gensec.phy.sync.tracking import MAX_SFO, FrequencyOffsets, track_offsets
from gensec_models.base.arrays import ComplexArray

_ACQUISITION_SYMBOLS = 128
"""A burst of more than twice this many OFDM symbols first has its offsets estimated on this many."""
_BOUNDARY_PENALTY = 3.0
"""The cost of each boundary between disturbed intervals, as a negative log-likelihood."""

# The burst is demodulated again if the improved offsets move its last FFT window by more than this many samples, or if
# the CFO's error caused inter-carrier interference (ICI) of more than this fraction of the noise power.
_MAX_TIMING_ERROR_SAMPLES = 0.6
_MAX_ICI_TO_NOISE_RATIO = 0.005


class ChannelEstimate(NamedTuple):
    """A burst's grids and channel, such that `received_grid = gains * reference_grid + noise` on reference elements.

    Attributes:
        received_grid: Shape (symbol_count, SUBCARRIER_COUNT), with `offsets` removed, and whitened by `disturbances`.
        reference_grid: The same shape, whitened by `disturbances`.
        noise_power: The noise power per resource element in the undisturbed part of the burst.
        gains: The channel gains without the disturbances, of the same shape as the grids.
        offsets: The carrier and sampling frequency offsets.
        disturbances: The deviations from `gains` and `noise_power`, or None if there are none.
    """

    received_grid: ComplexArray
    reference_grid: ComplexArray
    noise_power: float
    gains: ComplexArray
    offsets: FrequencyOffsets
    disturbances: DisturbanceProfile | None

    def apply_disturbances(self, gains: ComplexArray) -> ComplexArray:
        """Convert gains of the undisturbed channel to the gains from the transmitted elements to `received_grid`."""
        if self.disturbances is None:
            return gains
        _, effective_gains = self.disturbances.whiten(self.received_grid, gains)
        return effective_gains

    def compute_cost(self) -> float:
        """Return the mean log noise power of the reference elements, plus a penalty for each interval boundary.

        Of two estimates of the same burst, the one with the lower cost is better.
        """
        if self.disturbances is None:
            return float(np.log(self.noise_power))
        noise_ratios = self.disturbances.relative_noise_powers[self.reference_grid != 0]
        boundary_count = np.count_nonzero(np.diff(self.disturbances.relative_gains[:, 0]))
        mean_log_noise = np.log(self.noise_power * noise_ratios).mean()
        return float(mean_log_noise + _BOUNDARY_PENALTY * boundary_count / len(noise_ratios))


class BurstEstimator:
    """Demodulates one synchronized burst, and estimates its channel.

    The methods take the burst's `samples` from the start of its preamble, already conjugated if it is mirrored. They
    must extend `TRAILING_SAMPLES` beyond the last OFDM symbol that is requested.
    """

    def __init__(self, mode: Mode, sync: SyncResult) -> None:
        self._chirp_samples = mode.chirp_samples
        self._sync = sync
        self._initial_offsets = FrequencyOffsets(cfo=sync.cfo, cfo_std=sync.cfo_std, sfo=0.0, sfo_std=MAX_SFO / 2)

    def demodulate(
        self, samples: ComplexArray, symbol_count: int, offsets: FrequencyOffsets | None = None
    ) -> ComplexArray:
        """Return the grid of the first `symbol_count` OFDM symbols, with `offsets` or the preamble's CFO removed."""
        offsets = offsets or self._initial_offsets
        return demodulate_ofdm(
            samples, symbol_count, self._chirp_samples, offsets.cfo, offsets.sfo, self._sync.window_shift_samples
        )

    def estimate_channel(
        self,
        samples: ComplexArray,
        reference: ComplexArray,
        refinement_count: int = 0,
        disturbances: DisturbanceProfile | None = None,
        received: ComplexArray | None = None,
    ) -> ChannelEstimate:
        """Estimate the offsets and the channel over the first OFDM symbols of the burst.

        Args:
            samples: The burst's samples.
            reference: The reference grid of those symbols.
            refinement_count: How many times to search for disturbances and, if there are any, to estimate again.
            disturbances: Disturbances to allow for from the start.
            received: The result of `demodulate` for those symbols, if the caller has it. It is modified in place.

        Returns:
            The estimate with the lowest cost.
        """
        symbol_count = len(reference)
        prior_offsets = self._initial_offsets
        if symbol_count > 2 * _ACQUISITION_SYMBOLS and disturbances is None:
            # With an uncorrected SFO, the FFT windows of a long burst would drift out of their cyclic prefixes.
            first_symbols = self.demodulate(samples, _ACQUISITION_SYMBOLS)
            prior_offsets = self._track_offsets(first_symbols, reference[:_ACQUISITION_SYMBOLS], prior_offsets)
        if received is None:
            received = self.demodulate(samples, symbol_count, prior_offsets)

        whitened_received, whitened_reference = _whiten_grids(received, reference, disturbances)
        offsets = self._track_offsets(whitened_received, whitened_reference, prior_offsets)
        # With disturbances, tracking has corrected only the whitened copy of the received grid.
        if disturbances is not None or self._needs_new_demodulation(prior_offsets, offsets, symbol_count):
            received = self.demodulate(samples, symbol_count, offsets)
            whitened_received, _ = _whiten_grids(received, reference, disturbances)

        gains, noise_power = estimate_gains_and_noise(whitened_received, whitened_reference)
        estimate = ChannelEstimate(
            received_grid=whitened_received,
            reference_grid=whitened_reference,
            noise_power=noise_power,
            gains=gains,
            offsets=offsets,
            disturbances=disturbances,
        )
        profiles = find_disturbances(received, reference, gains) if refinement_count > 0 else []
        if not profiles:
            return estimate
        alternatives = [
            self.estimate_channel(samples, reference, refinement_count - 1, profile) for profile in profiles
        ]
        return min(estimate, *alternatives, key=ChannelEstimate.compute_cost)

    def _track_offsets(
        self, received: ComplexArray, reference: ComplexArray, offsets: FrequencyOffsets
    ) -> FrequencyOffsets:
        """Improve `offsets` relative to the preamble's channel estimate, and correct `received` in place."""
        sync = self._sync
        return track_offsets(received, reference, sync.gains, sync.noise_power, self._chirp_samples, offsets)

    def _needs_new_demodulation(self, old: FrequencyOffsets, new: FrequencyOffsets, symbol_count: int) -> bool:
        """Return whether the offsets changed by more than a phase correction of the grid can make up for."""
        gains = self._sync.gains
        channel_power = float(gains.conj().dot(gains).real) / SUBCARRIER_COUNT
        ici_power = channel_power * (np.pi * FFT_SIZE * (new.cfo - old.cfo)) ** 2 / 3
        timing_error_samples = abs(new.sfo - old.sfo) * symbol_count * SYMBOL_SAMPLES
        max_ici_power = _MAX_ICI_TO_NOISE_RATIO * self._sync.noise_power
        return timing_error_samples > _MAX_TIMING_ERROR_SAMPLES or ici_power > max_ici_power


def _whiten_grids(
    received: ComplexArray, reference: ComplexArray, disturbances: DisturbanceProfile | None
) -> tuple[ComplexArray, ComplexArray]:
    """Return whitened copies of the grids, or the grids themselves if there are no disturbances."""
    if disturbances is None:
        return received, reference
    return disturbances.whiten(received, reference)
