"""The simulated channel between a transmitter's samples and a receiver's."""

from typing import Annotated

import numpy as np
from pydantic import AfterValidator, Field

from gensec.phy.channel_models import CHANNEL_MODELS, is_measured_channel, validate_channel_kind
from gensec.phy.fading import Fading, JakesFading, MeasuredFading
from gensec.phy.impairments import ImpairmentModel, Impairments
from gensec.phy.interpolation import KERNEL_RADIUS_SAMPLES
from gensec.phy.numerology import BURST_RMS, DEFAULT_BANDWIDTH_HZ, FFT_SIZE, OCCUPIED_FRACTION, SUBCARRIERS
from gensec.phy.path_loss import compute_umi_path_loss_db, draw_umi_shadowing_db
from gensec_models.base.arrays import ComplexArray, FloatArray
from gensec_models.base.errors import InputError
from gensec_models.base.schema import Settings
from gensec_models.measured_channel import load_measured_channel

CHUNK_SAMPLES = 2048
"""The channel processes its input in chunks of this length."""
REFERENCE_DISTANCE_M = 10.0
"""The line-of-sight distance at which a channel with path loss has its nominal SNR."""
_MAX_DOPPLER_TO_BANDWIDTH_RATIO = 1 / 1500

# The lambda hides the function's further parameters, which pydantic would try to fill.
_ModelNameOrPath = Annotated[str, AfterValidator(lambda kind: validate_channel_kind(kind))]


class ChannelSettings(Settings):
    """The parameters of a simulated channel, except for its SNR."""

    kind: _ModelNameOrPath = "awgn"
    """The name of a channel model, or the path of a measured channel's .npz file, as for `--channel`."""
    doppler_hz: float = Field(default=10, ge=0, le=1000)
    """The maximum Doppler shift."""
    delay_spread_ns: float = Field(default=300, ge=0, le=10_000)
    """The RMS delay spread of a frequency-selective model."""
    rician_k_db: float = Field(default=10, ge=-40, le=60)
    """The Rician model's K-factor: the power of the direct ray relative to the scattered component."""
    distance_m: float | None = Field(default=None, ge=REFERENCE_DISTANCE_M, le=5000)
    """Enables UMi path loss and shadowing at this distance. The nominal SNR is then that at 10 m in line of sight."""
    carrier_hz: float = Field(default=2.45e9, ge=0.5e9, le=100e9)
    """The carrier frequency, which affects only the path loss."""
    impairments: Impairments = Impairments()
    """The hardware impairments of the two radios."""


def _create_fading(settings: ChannelSettings, bandwidth_hz: float, rng: np.random.Generator) -> Fading:
    """Draw a realization of the channel model, or a starting point in the measured channel."""
    sample_rate_hz = bandwidth_hz / OCCUPIED_FRACTION
    if is_measured_channel(settings.kind):
        return MeasuredFading(load_measured_channel(settings.kind, bandwidth_hz), sample_rate_hz, rng)
    return JakesFading(
        model=CHANNEL_MODELS[settings.kind],
        delay_spread_samples=settings.delay_spread_ns * 1e-9 * sample_rate_hz,
        max_doppler=settings.doppler_hz / sample_rate_hz,
        rician_k_db=settings.rician_k_db,
        rng=rng,
    )


def _draw_extra_loss_db(settings: ChannelSettings, rng: np.random.Generator) -> float:
    """Return the path loss and shadowing at `settings.distance_m`, relative to the reference distance."""
    if settings.distance_m is None:
        return 0.0
    has_line_of_sight = not is_measured_channel(settings.kind) and CHANNEL_MODELS[settings.kind].has_line_of_sight
    path_loss_db = compute_umi_path_loss_db(settings.distance_m, settings.carrier_hz, has_line_of_sight)
    shadowing_db = draw_umi_shadowing_db(has_line_of_sight, rng)
    reference_loss_db = compute_umi_path_loss_db(REFERENCE_DISTANCE_M, settings.carrier_hz, has_line_of_sight=True)
    return path_loss_db + shadowing_db - reference_loss_db


class Channel:
    """Applies fading, noise and hardware impairments to a stream of samples.

    The stream is processed in chunks at fixed positions, so the output depends on the seed, but not on how the stream
    is divided among calls of `push`. Less than one chunk of 2,048 samples is buffered.

    Args:
        settings: The fading, the path loss and the impairments.
        snr_db: The mean Es/N0 per subcarrier, for a burst at the reference power level.
        seed: Determines the fading, the impairments and the noise.
        bandwidth_hz: The signal's bandwidth. The sample rate is 4/3 of it.

    Attributes:
        snr_db: The current SNR, which may be changed at any time.
        fading: The realization of the multipath fading.
        extra_loss_db: The path loss and shadowing. They are simulated by raising the noise power.

    Raises:
        InputError: If the Doppler shift or the carrier frequency offset is too high for the bandwidth, or the measured
            channel cannot be loaded.
    """

    def __init__(
        self, settings: ChannelSettings, snr_db: float, seed: int, bandwidth_hz: float = DEFAULT_BANDWIDTH_HZ
    ) -> None:
        max_doppler_hz = _MAX_DOPPLER_TO_BANDWIDTH_RATIO * bandwidth_hz
        if settings.doppler_hz > max_doppler_hz:
            raise InputError(
                f"channel: doppler_hz={settings.doppler_hz:g} exceeds the maximum of {max_doppler_hz:g} at this "
                f"bandwidth ({bandwidth_hz:g} Hz); lower --doppler-hz or raise --bandwidth"
            )
        fading_seed, impairment_seed, noise_seed = np.random.SeedSequence(seed).spawn(3)
        fading_rng = np.random.default_rng(fading_seed)
        self.snr_db = snr_db
        self.fading = _create_fading(settings, bandwidth_hz, fading_rng)
        self.extra_loss_db = _draw_extra_loss_db(settings, fading_rng)
        self._impairment_model = ImpairmentModel(
            settings.impairments, np.random.default_rng(impairment_seed), bandwidth_hz / OCCUPIED_FRACTION
        )
        self._noise_rng = np.random.default_rng(noise_seed)
        self._buffer: ComplexArray = np.zeros(0, np.complex64)
        self._input_sample_count = 0
        self._output_sample_count = 0

    @property
    def receiver_gain(self) -> float:
        """The amplitude gain before the receiver's ADC, which is 1 unless quantization is simulated."""
        return self._impairment_model.compute_adc_gain(BURST_RMS**2 + self._noise_power)

    def input_times(self, times: FloatArray) -> FloatArray:
        """Map sample positions in the output stream to the input positions that reach them over the first path."""
        return self._impairment_model.compute_input_times(times) - KERNEL_RADIUS_SAMPLES

    def response(self, times: FloatArray, frequencies: FloatArray) -> ComplexArray:
        """Return the true gains of the fading and the carrier frequency offset, from `input_times` to the output.

        Args:
            times: Shape (time_count,): sample positions in the output stream.
            frequencies: Shape (frequency_count,), in cycles per sample.

        Returns:
            Shape (time_count, frequency_count).
        """
        fading_gains = self.fading.compute_response(self._impairment_model.compute_input_times(times), frequencies)
        return fading_gains * self._impairment_model.compute_cfo_phasors(times)[:, None]

    def carrier_power_gains(self) -> FloatArray:
        """Return `|h|^2` of each of the 48 subcarriers at the start of the stream, including the path loss."""
        gains = self.fading.compute_response(np.zeros(1), SUBCARRIERS / FFT_SIZE)[0]
        power_gains: FloatArray = np.abs(gains) ** 2 * 10 ** (-self.extra_loss_db / 10)
        return power_gains

    def push(self, samples: ComplexArray) -> ComplexArray:
        """Append `samples` to the input stream, and return the output of all chunks that they complete."""
        pending = np.concatenate([self._buffer, samples])
        complete_count = len(pending) - len(pending) % CHUNK_SAMPLES
        self._buffer = pending[complete_count:]
        outputs = [self._process_chunk(chunk) for chunk in pending[:complete_count].reshape(-1, CHUNK_SAMPLES)]
        return np.concatenate(outputs, dtype=np.complex64) if outputs else np.zeros(0, np.complex64)

    @property
    def _noise_power(self) -> float:
        """The noise power per sample, of which only the occupied fraction falls on the subcarriers."""
        return float(BURST_RMS**2 / OCCUPIED_FRACTION * 10 ** ((self.extra_loss_db - self.snr_db) / 10))

    def _process_chunk(self, chunk: ComplexArray) -> ComplexArray:
        """Pass one chunk through the transmitter's impairments, the fading, the noise and the receiver's."""
        chunk = self._impairment_model.apply_transmitter_impairments(chunk)
        chunk = self.fading.filter_chunk(chunk, self._input_sample_count)
        chunk = self._impairment_model.apply_oscillator_offsets(chunk, self._output_sample_count).astype(np.complex64)
        self._input_sample_count += CHUNK_SAMPLES
        self._output_sample_count += len(chunk)
        chunk = chunk + self._draw_noise(len(chunk))
        return self._impairment_model.apply_receiver_impairments(chunk, self.receiver_gain)

    def _draw_noise(self, sample_count: int) -> ComplexArray:
        component_std: float = (self._noise_power / 2) ** 0.5
        return self._noise_rng.standard_normal(2 * sample_count, np.float32).view(np.complex64) * component_std
