"""Simulated hardware impairments of a transmitting and a receiving radio."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from gensec.phy.dsp import clip_iq, shift_frequency
from gensec.phy.interpolation import KERNEL_RADIUS_SAMPLES, evaluate_interpolation_kernel
from gensec.phy.numerology import BURST_RMS
from gensec_models.base.arrays import ComplexArray, FloatArray
from gensec_models.base.errors import InputError
from gensec_models.base.schema import Settings, validate_settings

_RESAMPLER_PHASE_COUNT = 1024
"""The resampler rounds positions to this many steps per sample."""
_PHASE_NOISE_CORNER_HZ = 10e3
"""The corner frequency of the phase noise's one-pole spectrum."""
_PHASE_NOISE_TONE_COUNT = 16
"""The number of sinusoids whose sum approximates the phase noise."""
_SAMPLES_PER_DROP = 1000


class Impairments(Settings):
    """The strength of each impairment. All are off by default. Levels in dB are relative to a burst's mean power."""

    carrier_offset_hz: float = Field(default=0, ge=-10e6, le=10e6)
    """The carrier frequency offset (CFO) between the two radios."""
    clock_error_ppm: float = Field(default=0, ge=-1000, le=1000)
    """The sampling frequency offset (SFO) between the two radios."""
    delay_samples: float = Field(default=0, ge=0, le=1)
    """The fractional offset between their sampling instants."""
    phase_noise_deg: float = Field(default=0, ge=0, le=180)
    """The RMS phase noise."""
    leakage_db: float | None = Field(default=None, le=40)
    """The transmitter's carrier leakage, which the receiver sees at the carrier frequency offset."""
    dc_db: float | None = Field(default=None, le=40)
    """The receiver's DC offset."""
    iq_image_db: float | None = Field(default=None, le=0)
    """The mirror image that the receiver's IQ imbalance causes."""
    clip_db: float | None = Field(default=None, ge=-20, le=60)
    """The level at which the transmitter clips I and Q."""
    bits: int | None = Field(default=None, ge=2, le=24)
    """The resolution of the receiver's ADC."""
    drops_per_s: float = Field(default=0, ge=0, le=100)
    """The mean rate of receiver overflows, each of which drops 1,000 samples."""


IMPAIRMENT_PRESETS = {
    "none": Impairments(),
    "hackrf": Impairments(
        carrier_offset_hz=98e3,
        clock_error_ppm=40,
        delay_samples=0.4,
        phase_noise_deg=1,
        dc_db=-5,
        iq_image_db=-35,
        bits=8,
    ),
    "usrp": Impairments(
        carrier_offset_hz=9.8e3,
        clock_error_ppm=4,
        delay_samples=0.4,
        phase_noise_deg=0.5,
        dc_db=-30,
        iq_image_db=-45,
        bits=12,
    ),
}
"""Assumed values, not measurements: two units at opposite ends of their clock tolerance, at 2.45 GHz."""


def parse_impairments(text: str) -> Impairments:
    """Parse a comma-separated list of presets and NAME=VALUE pairs, such as `hackrf,carrier_offset_hz=-20e3`.

    Later entries override earlier ones.

    Raises:
        InputError: If a preset or a name is unknown, or a value is invalid.
    """
    values: dict[str, object] = {}
    for entry in map(str.strip, text.split(",")):
        name, separator, value = entry.partition("=")
        if separator:
            values[name] = value
        elif name in IMPAIRMENT_PRESETS:
            values |= IMPAIRMENT_PRESETS[name].model_dump(exclude_defaults=True)
        elif name:
            preset_names = ", ".join(IMPAIRMENT_PRESETS)
            raise InputError(f"impairments: {name} is neither NAME=VALUE nor one of the presets {preset_names}")
    return validate_settings(Impairments, values, "impairments")


@cache
def _get_resampling_filters() -> FloatArray:
    """Return the taps for each fractional position from 0 to 1, of shape (_RESAMPLER_PHASE_COUNT + 1, tap_count)."""
    fractions = np.arange(_RESAMPLER_PHASE_COUNT + 1)[:, None] / _RESAMPLER_PHASE_COUNT
    tap_positions = np.arange(1 - KERNEL_RADIUS_SAMPLES, KERNEL_RADIUS_SAMPLES + 1)
    return evaluate_interpolation_kernel(tap_positions - fractions).astype(np.float32)


def _convert_db_to_amplitude(level_db: float) -> float:
    return float(10 ** (level_db / 20))


class ImpairmentModel:
    """Applies `Impairments` to a stream, chunk by chunk.

    Each chunk passes `apply_transmitter_impairments`, the fading, `apply_oscillator_offsets`, the noise, and then
    `apply_receiver_impairments`.

    Raises:
        InputError: If the carrier frequency offset exceeds half of `sample_rate_hz`.
    """

    def __init__(self, settings: Impairments, rng: np.random.Generator, sample_rate_hz: float) -> None:
        if abs(settings.carrier_offset_hz) > sample_rate_hz / 2:
            raise InputError(
                f"impairments: carrier_offset_hz={settings.carrier_offset_hz:g} exceeds half the sample rate, which is "
                f"{sample_rate_hz / 2:g} Hz at this bandwidth; reduce the offset or raise --bandwidth"
            )
        self._settings = settings
        self._rng = rng
        self._sample_rate_hz = sample_rate_hz
        self._leakage_phasor, self._dc_phasor, self._image_phasor = np.exp(2j * np.pi * rng.random(3))

        # Sinusoids at Cauchy-distributed frequencies add up to noise with a one-pole spectrum.
        tone_frequencies_hz = rng.standard_cauchy(_PHASE_NOISE_TONE_COUNT) * _PHASE_NOISE_CORNER_HZ
        self._tone_cycles_per_sample = tone_frequencies_hz / sample_rate_hz
        self._tone_start_cycles = rng.random(_PHASE_NOISE_TONE_COUNT)

        self._needs_resampling = bool(settings.clock_error_ppm or settings.delay_samples)
        self._resampling_step = 1 + 1e-6 * settings.clock_error_ppm
        self._resampler_history: ComplexArray = np.zeros(2 * KERNEL_RADIUS_SAMPLES + 1, np.complex64)
        # The position of the next output sample, in input samples from the start of the history.
        self._resampler_position = KERNEL_RADIUS_SAMPLES + 1 - settings.delay_samples

    def apply_transmitter_impairments(self, chunk: ComplexArray) -> ComplexArray:
        """Return `chunk` with the transmitter's clipping and carrier leakage."""
        settings = self._settings
        if settings.clip_db is not None:
            chunk = clip_iq(chunk, BURST_RMS * _convert_db_to_amplitude(settings.clip_db))
        if settings.leakage_db is not None:
            chunk = chunk + BURST_RMS * _convert_db_to_amplitude(settings.leakage_db) * self._leakage_phasor
        return chunk

    def apply_oscillator_offsets(self, chunk: ComplexArray, start_sample: int) -> ComplexArray:
        """Apply the sampling frequency offset, the phase noise and the carrier frequency offset.

        Args:
            chunk: The next samples of the stream.
            start_sample: The index in the output stream of the first sample that this call returns.

        Returns:
            The samples, whose count may differ from that of `chunk` because of the resampling.
        """
        if self._needs_resampling:
            chunk = self._resample(chunk)
        if not chunk.any():
            return chunk
        if self._settings.phase_noise_deg:
            phase_noise = self._compute_phase_noise(start_sample, len(chunk))
            chunk = chunk * (np.cos(phase_noise) + 1j * np.sin(phase_noise))
        cfo = self._settings.carrier_offset_hz / self._sample_rate_hz
        shifted: ComplexArray = shift_frequency(chunk, cfo) * np.exp(2j * np.pi * cfo * start_sample)
        return shifted

    def apply_receiver_impairments(self, chunk: ComplexArray, adc_gain: float) -> ComplexArray:
        """Return `chunk` with IQ imbalance, DC offset, quantization after `adc_gain`, and dropped samples."""
        settings = self._settings
        if settings.iq_image_db is not None:
            image_gain = np.complex64(_convert_db_to_amplitude(settings.iq_image_db) * self._image_phasor)
            chunk = chunk + image_gain * chunk.conj()
        if settings.dc_db is not None:
            chunk = chunk + np.complex64(BURST_RMS * _convert_db_to_amplitude(settings.dc_db) * self._dc_phasor)
        if settings.bits is not None:
            full_scale = 2 ** (settings.bits - 1) - 1
            chunk = np.round(clip_iq(chunk * adc_gain) * full_scale) / full_scale
        drop_probability = settings.drops_per_s * len(chunk) / self._sample_rate_hz
        if self._rng.random() < drop_probability:
            drop_start = self._rng.integers(len(chunk) - _SAMPLES_PER_DROP)
            chunk = np.delete(chunk, slice(drop_start, drop_start + _SAMPLES_PER_DROP))
        return chunk

    def compute_adc_gain(self, mean_power: float) -> float:
        """Return the gain that puts a signal of `mean_power` 12 dB below the ADC's full scale, or 1 without an ADC."""
        return 1.0 if self._settings.bits is None else float(BURST_RMS / np.sqrt(mean_power))

    def compute_input_times(self, output_times: FloatArray) -> FloatArray:
        """Map sample positions in the output of `apply_oscillator_offsets` to positions in its input."""
        latency_samples = KERNEL_RADIUS_SAMPLES if self._needs_resampling else 0
        input_times = output_times * self._resampling_step - self._settings.delay_samples - latency_samples
        return np.asarray(input_times, float)

    def compute_cfo_phasors(self, output_times: FloatArray) -> ComplexArray:
        """Return the rotation by the carrier frequency offset at the given sample positions in the output."""
        phasors: ComplexArray = np.exp(
            2j * np.pi * self._settings.carrier_offset_hz / self._sample_rate_hz * output_times
        )
        return phasors

    def _compute_phase_noise(self, start_sample: int, sample_count: int) -> FloatArray:
        """Return the phase error, in radians, of `sample_count` samples from `start_sample` on."""
        start_phases = 2 * np.pi * ((self._tone_start_cycles + self._tone_cycles_per_sample * start_sample) % 1)
        phase_steps = (2 * np.pi * (self._tone_cycles_per_sample % 1)).astype(np.float32)
        sample_indices = np.arange(sample_count, dtype=np.float32)
        tone_phases = np.outer(phase_steps, sample_indices) + start_phases[:, None].astype(np.float32)
        tone_amplitude = np.float32(np.radians(self._settings.phase_noise_deg) * (2 / _PHASE_NOISE_TONE_COUNT) ** 0.5)
        phase_noise: FloatArray = np.cos(tone_phases).sum(0) * tone_amplitude
        return phase_noise

    def _resample(self, chunk: ComplexArray) -> ComplexArray:
        """Interpolate the stream at the receiver's sampling instants, as far as `chunk` allows."""
        samples = np.concatenate([self._resampler_history, chunk.astype(np.complex64)])
        self._resampler_history = samples[len(chunk) :]
        end_position = len(samples) - KERNEL_RADIUS_SAMPLES - 1
        output_count = int(np.ceil((end_position - self._resampler_position) / self._resampling_step))
        positions = self._resampler_position + self._resampling_step * np.arange(output_count)
        self._resampler_position += self._resampling_step * output_count - len(chunk)
        if not samples.any():
            return np.zeros(output_count, np.complex64)

        indices = positions.astype(int)
        phase_indices = np.rint((positions - indices) * _RESAMPLER_PHASE_COUNT).astype(int)
        windows = sliding_window_view(samples, 2 * KERNEL_RADIUS_SAMPLES)[indices + 1 - KERNEL_RADIUS_SAMPLES]
        resampled: ComplexArray = np.einsum("nt,nt->n", windows, _get_resampling_filters()[phase_indices])
        return resampled
