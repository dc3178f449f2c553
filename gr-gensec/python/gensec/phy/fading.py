"""Time-varying multipath fading of a stream of samples, from a channel model or from a measurement."""

from abc import ABC, abstractmethod
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gensec.phy.channel_models.model import ChannelModel
from gensec.phy.interpolation import KERNEL_RADIUS_SAMPLES, evaluate_interpolation_kernel
from gensec_models.base.arrays import ComplexArray, FloatArray, NumericArray
from gensec_models.measured_channel import MeasuredChannel

_RAYS_PER_PATH = 32
"""The number of sinusoids whose sum approximates a Rayleigh-fading path."""
_GAIN_INTERVAL_SAMPLES = 128
"""The path gains are computed at this interval, and interpolated linearly in between."""


@lru_cache(maxsize=8)
def _design_path_filters(delays_samples: tuple[float, ...]) -> FloatArray:
    """Return a fractional delay filter for each path, of shape (path_count, tap_count), oldest sample first."""
    tap_delays = np.arange(int(max(delays_samples)) + KERNEL_RADIUS_SAMPLES, -KERNEL_RADIUS_SAMPLES - 1, -1)
    return evaluate_interpolation_kernel(tap_delays - np.array(delays_samples)[:, None])


class Fading(ABC):
    """A tapped delay line with time-varying path gains. Its filters add a latency of `KERNEL_RADIUS_SAMPLES`.

    Args:
        delays_samples: Each path's delay, which may be fractional.
    """

    def __init__(self, delays_samples: FloatArray) -> None:
        self._delays_samples = delays_samples
        self._path_filters = _design_path_filters(tuple(delays_samples))
        self._history: ComplexArray = np.zeros(self._path_filters.shape[1] - 1, np.complex64)

    @abstractmethod
    def _compute_path_gains(self, times_samples: NumericArray) -> ComplexArray:
        """Return the paths' complex gains, of shape (time_count, path_count)."""

    def compute_response(self, times_samples: FloatArray, frequencies: FloatArray) -> ComplexArray:
        """Return the true frequency response, without the filters' latency.

        Args:
            times_samples: Shape (time_count,), from the start of the stream.
            frequencies: Shape (frequency_count,), in cycles per sample.

        Returns:
            Shape (time_count, frequency_count).
        """
        path_responses: ComplexArray = np.exp(-2j * np.pi * np.outer(self._delays_samples, frequencies))
        return self._compute_path_gains(times_samples) @ path_responses

    def filter_chunk(self, chunk: ComplexArray, start_sample: int) -> ComplexArray:
        """Pass the next chunk of the stream through the channel, and return as many samples.

        Args:
            chunk: The samples. Their count must be a multiple of 128.
            start_sample: The index of the chunk's first sample in the stream.
        """
        samples = np.concatenate([self._history, chunk])
        self._history = samples[len(chunk) :]
        if not samples.any():
            return chunk

        # Each interval is filtered with the gains at its start and with those at its end, and the two are cross-faded.
        path_gains = self._compute_path_gains(start_sample + np.arange(0, len(chunk) + 1, _GAIN_INTERVAL_SAMPLES))
        if self._delays_samples.any():
            filters = (path_gains @ self._path_filters).astype(np.complex64)
            windows = sliding_window_view(samples, filters.shape[1])
            interval_windows = windows.reshape(len(filters) - 1, _GAIN_INTERVAL_SAMPLES, -1).copy()
            start_outputs = (interval_windows @ filters[:-1, :, None])[..., 0]
            end_outputs = (interval_windows @ filters[1:, :, None])[..., 0]
        else:
            flat_gains = path_gains.sum(1, keepdims=True)
            intervals = samples[KERNEL_RADIUS_SAMPLES:-KERNEL_RADIUS_SAMPLES].reshape(-1, _GAIN_INTERVAL_SAMPLES)
            start_outputs = intervals * flat_gains[:-1]
            end_outputs = intervals * flat_gains[1:]
        changes = (end_outputs - start_outputs) * np.arange(_GAIN_INTERVAL_SAMPLES) / _GAIN_INTERVAL_SAMPLES
        outputs: ComplexArray = start_outputs + changes
        return outputs.ravel()


class JakesFading(Fading):
    """A random realization of a channel model, of mean power 1. Each path is a sum of rays with a Jakes spectrum.

    Args:
        model: The power delay profile.
        delay_spread_samples: The RMS delay spread, which scales the model's delays.
        max_doppler: The maximum Doppler shift, in cycles per sample.
        rician_k_db: The power of the direct ray relative to the scattered component, if the model uses it.
        rng: The source of the rays' angles of arrival and phases.
    """

    def __init__(
        self,
        model: ChannelModel,
        delay_spread_samples: float,
        max_doppler: float,
        rician_k_db: float,
        rng: np.random.Generator,
    ) -> None:
        normalized_delays, powers_db = np.array(model.paths, float).T
        super().__init__(normalized_delays * delay_spread_samples)
        if model.uses_rician_k:
            powers_db[0] += rician_k_db
        powers = 10 ** (powers_db / 10)

        shape = (len(powers), _RAYS_PER_PATH)
        arrival_angles = np.pi * (np.arange(_RAYS_PER_PATH) + rng.random(shape)) / _RAYS_PER_PATH
        self._doppler_shifts = max_doppler * np.cos(arrival_angles)
        self._ray_gains = np.exp(2j * np.pi * rng.random(shape)) / np.sqrt(_RAYS_PER_PATH)
        if model.has_line_of_sight:
            # Identical rays add up to one ray of unit amplitude.
            self._doppler_shifts[0] = model.line_of_sight_doppler_ratio * max_doppler
            self._ray_gains[0] = self._ray_gains[0, 0] / np.sqrt(_RAYS_PER_PATH)
        self._ray_gains *= np.sqrt(powers / powers.sum())[:, None]

    def _compute_path_gains(self, times_samples: NumericArray) -> ComplexArray:
        phasors = np.exp(2j * np.pi * self._doppler_shifts * times_samples[:, None, None])
        path_gains: ComplexArray = (self._ray_gains * phasors).sum(2)
        return path_gains


class MeasuredFading(Fading):
    """A replay of a measured channel, from an antenna and a start time that are drawn from `rng`."""

    def __init__(self, measurement: MeasuredChannel, sample_rate_hz: float, rng: np.random.Generator) -> None:
        super().__init__(measurement.delays_s * sample_rate_hz)
        self._measurement = measurement
        self._sample_rate_hz = sample_rate_hz
        self._antenna_index, self._start_s = measurement.draw_replay_start(rng)

    def _compute_path_gains(self, times_samples: NumericArray) -> ComplexArray:
        times_s = np.asarray(self._start_s + times_samples / self._sample_rate_hz, dtype=float)
        return self._measurement.interpolate_path_gains(self._antenna_index, times_s)
