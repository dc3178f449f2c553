"""Stress scenarios for the modem beyond the channel models: amplifiers, echoes, interferers and a mirrored spectrum."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import fft
from scipy.signal import resample_poly

from gensec.link.air import WaveformAir
from gensec.phy.channel import Channel, ChannelSettings
from gensec.phy.dsp import shift_frequency
from gensec.phy.numerology import BURST_RMS, OCCUPIED_FRACTION
from gensec.radio.recording_reader import RecordingReader
from gensec.radio.resampling import CLIP_AMPLITUDE, design_low_pass_filter
from gensec_models.base.arrays import ComplexArray

SampleTransform = Callable[[ComplexArray], ComplexArray]
SignalGenerator = Callable[[np.random.Generator], ComplexArray]

_OVERSAMPLING = 4
"""The ratio of a HackRF's sample rate to the modem's."""
_CHANNEL_SPACING = OCCUPIED_FRACTION / 0.9
"""In cycles per sample. As in LTE, a signal occupies nine tenths of its channel."""
_TONE_SAMPLE_COUNT = 2**16
_ECHO_PHASE_RAD = 1
_AMPLIFIER_POLYNOMIAL_ORDER = 7
_CAPTURE_SPECS = {
    "Wi-Fi": "iq_wifi_usrp/radiated_dot11n_6.5mbps.ci16,type=ci16_le,rate=20e6",
    "LTE": "iq_lte_hackrf/f1815.3MHz_19.2Msps.ci8,type=ci8,rate=19.2e6",
    "meters": "iq_915_rtlsdr/ert_meters.cu8,type=cu8,rate=2359296",
}


@dataclass(frozen=True)
class StressScenario:
    """What happens to a burst in addition to the simulated channel.

    Attributes:
        transmit_transform: Applied to the transmitted samples, such as an amplifier or an echo.
        interferer: Generates a signal of unit power, which is added cyclically at the receiver.
        interferer_level_db: The interferer's power relative to a burst's.
        mirrored: Whether the receiver's spectrum is mirrored, as if I and Q were swapped.
    """

    transmit_transform: SampleTransform = np.asarray
    interferer: SignalGenerator | None = None
    interferer_level_db: float = 0
    mirrored: bool = False


class _StressChannel(Channel):
    """A channel that applies a stress scenario. The interferer is added with the noise, before the ADC."""

    def __init__(self, scenario: StressScenario, settings: ChannelSettings, snr_db: float, seed: int) -> None:
        super().__init__(settings, snr_db, seed)
        self._scenario = scenario
        self._interference: ComplexArray = np.zeros(1, complex)
        if scenario.interferer is not None:
            amplitude = BURST_RMS * 10 ** (scenario.interferer_level_db / 20)
            self._interference = amplitude * scenario.interferer(np.random.default_rng(seed))
        self._interference_power = float(np.mean(np.abs(self._interference) ** 2))

    @property
    def receiver_gain(self) -> float:
        return self._impairment_model.compute_adc_gain(BURST_RMS**2 + self._noise_power + self._interference_power)

    def _draw_noise(self, sample_count: int) -> ComplexArray:
        sample_indices = np.arange(self._output_sample_count - sample_count, self._output_sample_count)
        interference: ComplexArray = self._interference[sample_indices % len(self._interference)].astype(np.complex64)
        return super()._draw_noise(sample_count) + interference

    def push(self, samples: ComplexArray) -> ComplexArray:
        received = super().push(self._scenario.transmit_transform(samples))
        return received.conj() if self._scenario.mirrored else received


class StressSimulator(WaveformAir):
    """A waveform-level simulator whose channels apply `scenario`. The other arguments are those of `WaveformAir`."""

    def __init__(self, scenario: StressScenario, *arguments: Any, **options: Any) -> None:
        self._scenario = scenario
        super().__init__(*arguments, **options)

    def create_channel(self, snr_db: float, seed: int) -> Channel:
        """Return a new channel realization with the scenario applied."""
        return _StressChannel(self._scenario, self.settings, snr_db, seed)


def generate_tone(rng: np.random.Generator) -> ComplexArray:
    """Return a whole number of periods of a unit-power tone at a random frequency in the occupied band."""
    period_count = round(rng.uniform(-0.5, 0.5) * OCCUPIED_FRACTION * _TONE_SAMPLE_COUNT)
    return shift_frequency(np.ones(_TONE_SAMPLE_COUNT, np.complex64), period_count / _TONE_SAMPLE_COUNT)


def make_two_path_channel(delay_samples: int, level_db: float) -> SampleTransform:
    """Return a transform that adds an echo `level_db` relative to the direct path, and keeps the total power."""
    echo_gain = 10 ** (level_db / 20) * np.exp(1j * _ECHO_PHASE_RAD)
    return lambda samples: (samples + echo_gain * np.roll(samples, delay_samples)) / np.hypot(1, abs(echo_gain))


def _load_recorded_interferer(capture_spec: Path) -> SignalGenerator:
    """Return a generator of a capture's samples, resampled to the modem's rate and normalized, from a random start."""
    chunks = list(RecordingReader(capture_spec).iterate_chunks())
    samples = np.concatenate(chunks[:-1])
    samples = (samples - samples.mean()) / samples.std()
    return lambda rng: np.roll(samples, rng.integers(len(samples)))


def load_recorded_interferers(data_directory: Path) -> dict[str, SignalGenerator]:
    """Return generators of the Wi-Fi, LTE and utility meter captures in `data_directory`, by label."""
    return {label: _load_recorded_interferer(data_directory / spec) for label, spec in _CAPTURE_SPECS.items()}


def upsample_to_radio_rate(samples: ComplexArray) -> ComplexArray:
    """Upsample four times and clip I and Q, as a Radio Sink does for a HackRF."""
    upsampled = resample_poly(samples, _OVERSAMPLING, 1, window=design_low_pass_filter(_OVERSAMPLING))
    in_phase = upsampled.real.clip(-CLIP_AMPLITUDE, CLIP_AMPLITUDE)
    quadrature = upsampled.imag.clip(-CLIP_AMPLITUDE, CLIP_AMPLITUDE)
    clipped: ComplexArray = in_phase + 1j * quadrature
    return clipped


def measure_adjacent_channel_dbc(upsampled: ComplexArray) -> float:
    """Return the power in the stronger adjacent channel relative to the signal's own, each over the occupied band."""
    power_spectrum = np.abs(fft.fft(upsampled)) ** 2
    frequencies = fft.fftfreq(len(upsampled), 1 / _OVERSAMPLING)

    def sum_channel_power(center_frequency: float) -> float:
        return float(power_spectrum[np.abs(frequencies - center_frequency) < OCCUPIED_FRACTION / 2].sum())

    adjacent_power = max(sum_channel_power(-_CHANNEL_SPACING), sum_channel_power(_CHANNEL_SPACING))
    return float(10 * np.log10(adjacent_power / sum_channel_power(0)))


def _compute_polynomial_terms(samples: Any) -> ComplexArray:
    """Return `x * |x|**k` for each order k, shape (sample_count, order), with the amplitude of x limited to 1."""
    amplitudes = np.abs(samples)
    limited_samples = samples / amplitudes.clip(min=1)
    powers = amplitudes.clip(max=1)[:, None] ** np.arange(_AMPLIFIER_POLYNOMIAL_ORDER)
    terms: ComplexArray = powers * limited_samples[:, None]
    return terms


def fit_amplifier_model(record_path: Path) -> SampleTransform:
    """Fit a memoryless polynomial to a measured power amplifier, scaled to a gain of 1 at the reference power.

    The amplifier's memory is ignored, since it matters only at a hundred times the modem's bandwidth.

    Args:
        record_path: A `.npz` file with the input `x` and the output `y`. The largest input is taken as full scale.
    """
    with np.load(record_path) as record:
        inputs = record["x"] / np.abs(record["x"]).max()
        outputs = record["y"]
    coefficients = np.linalg.lstsq(_compute_polynomial_terms(inputs), outputs, rcond=None)[0]
    # Quantiles of the Rayleigh distribution, which an OFDM burst's amplitudes follow.
    typical_amplitudes = BURST_RMS * np.sqrt(-np.log(np.linspace(0.001, 0.999, 999)))
    output_correlation = typical_amplitudes @ _compute_polynomial_terms(typical_amplitudes) @ coefficients
    coefficients *= typical_amplitudes @ typical_amplitudes / output_correlation
    return lambda samples: _compute_polynomial_terms(samples) @ coefficients


def make_amplifier_stage(amplify: SampleTransform) -> SampleTransform:
    """Return a transform of modem-rate samples that upsamples them, applies `amplify`, and decimates again."""
    receive_filter = design_low_pass_filter(_OVERSAMPLING)
    return lambda samples: resample_poly(
        amplify(upsample_to_radio_rate(samples)), 1, _OVERSAMPLING, window=receive_filter
    )
