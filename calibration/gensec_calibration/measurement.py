"""Calibration of two radios on one host: it measures silence, and then a two-level tone at rising TX gain.

The tone alternates between two amplitudes. The ratio at which they arrive shows the transmitter's compression, however
inexact its gain steps are.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from gnuradio import blocks, gr

from gensec.blocks.base import Block, halt_flowgraph_on_error
from gensec.blocks.process_tuning import tune_process
from gensec.blocks.radio_sink import RadioSink
from gensec.blocks.radio_source import RadioSource
from gensec.phy.dsp import shift_frequency
from gensec.phy.numerology import DEFAULT_SAMPLE_RATE_HZ
from gensec.radio.devices import Radio, RadioError
from gensec.radio.profile import CalibrationProfile
from gensec.radio.settings import STREAM_QUEUE_S
from gensec_calibration.spectra import BIN_WIDTH_HZ, MAIN_LOBE_HALF_WIDTH_BINS, Spectrogram, power_to_db
from gensec_models.base.arrays import ComplexArray, FloatArray
from gensec_models.base.errors import InputError

TONE_HZ = 400e3
"""The tone's offset from the transmitter's carrier."""

TONE_AMPLITUDE = 0.7
"""The tone's high level: 9 dB above a burst's mean power, which a burst's peaks seldom exceed."""

DETUNE_HZ = 40e3
"""The receiver is tuned this far below the transmitter, which separates the two radios' carrier leakage and images."""

MIN_TONE_SNR_DB = 20
"""A tone is measured only if it is this far above the background in its main lobe."""

CLIPPING_AMPLITUDE = 0.9
"""A capture whose I or Q exceeds this fraction of full scale counts as clipped."""

TUNING_SETTLE_S = 0.3
"""The duration of the samples that are discarded after the receiver was started or tuned."""

_GAIN_SETTLE_S = 0.15
"""The duration of the samples that are discarded after a change of the TX gain."""

_LEVEL_DIFFERENCE_DB = 10
"""How far the tone's low level lies below its high level."""

_LEVEL_SAMPLES = 32_770
"""The duration of each level. It is a whole number of the tone's periods, so the repeated waveform is continuous."""

_MAX_FREQUENCY_OFFSET_HZ = 330e3
"""The tone is searched for within this distance of TONE_HZ."""

_GAIN_STEP_DB = 2
_MIN_STEP_COUNT = 3

_LINEAR_COMPRESSION_DB = 0.3
"""With less compression than this, the tone counts as undistorted."""

_STOP_COMPRESSION_DB = 1.5
"""With more compression than this, the gain is not raised further."""

_CAPTURE_SAMPLES = 2**17
_CAPTURE_TIMEOUT_S = 30


class SpectrumProbe(Block):
    """A sink that discards its stream, except while `capture_spectrogram` is waiting for samples."""

    def __init__(self) -> None:
        super().__init__(stream_in=True)
        self._position = 0  # Of the next sample, relative to the capture's start.
        self._chunks: list[ComplexArray] = []
        self._capture_complete = threading.Event()
        self._capture_complete.set()

    def capture_spectrogram(self, settle_s: float) -> Spectrogram:
        """Discard `settle_s` of the stream, and return the spectrogram of the samples that follow.

        Raises:
            RadioError: If the samples do not arrive in time.
        """
        self._position = -round(settle_s * DEFAULT_SAMPLE_RATE_HZ)
        self._chunks = []
        self._capture_complete.clear()
        if not self._capture_complete.wait(_CAPTURE_TIMEOUT_S):
            raise RadioError(f"the receiver delivered too few samples in {_CAPTURE_TIMEOUT_S} s; check its cable")
        return Spectrogram.from_samples(np.concatenate(self._chunks)[:_CAPTURE_SAMPLES])

    @halt_flowgraph_on_error
    def general_work(self, inputs: list[ComplexArray], _: list[ComplexArray]) -> int:
        """Consume all input, and keep the part that belongs to a pending capture."""
        samples = inputs[0]
        if not self._capture_complete.is_set():
            self._chunks.append(samples[max(-self._position, 0) :].copy())
            self._position += len(samples)
            if self._position >= _CAPTURE_SAMPLES:
                self._capture_complete.set()
        self.consume(0, len(samples))
        return 0


@dataclass(frozen=True)
class ToneMeasurement:
    """The received tone at one TX gain.

    Attributes:
        tx_gain_db: The gain that the transmitter applied.
        level_dbfs: The tone's high level.
        compression_db: By how much the difference between the two levels has shrunk.
        spectrogram: The capture.
    """

    tx_gain_db: float
    level_dbfs: float
    compression_db: float
    spectrogram: Spectrogram


@dataclass(frozen=True)
class CalibrationResult:
    """A profile, and the measurements from which it was derived.

    Attributes:
        profile: The result.
        background: A capture with the transmitter silent.
        tone: A capture of the undistorted tone.
        gain_sweep: In the order of rising gain. It is empty if the transmitter was on another host.
    """

    profile: CalibrationProfile
    background: Spectrogram
    tone: Spectrogram
    gain_sweep: Sequence[ToneMeasurement] = ()


@contextmanager
def run_block_chains(*chains: Sequence[object]) -> Iterator[None]:
    """Run a flowgraph for the duration of a `with` block. The blocks of each chain are connected in series."""
    graph = gr.top_block("calibration")
    for chain in chains:
        graph.connect(*chain)
    tune_process()
    graph.start()
    try:
        yield
    finally:
        graph.stop()
        graph.wait()


def make_tone_source(envelope: FloatArray) -> object:
    """Return a GNU Radio source of a tone at TONE_HZ, whose amplitude repeats `envelope` forever."""
    samples = shift_frequency(envelope.astype(np.complex128), TONE_HZ / DEFAULT_SAMPLE_RATE_HZ)
    return blocks.vector_source_c(samples, repeat=True)


def find_tone_hz(capture: Spectrogram, background: Spectrogram) -> float:
    """Return the received tone's offset from the receiver's carrier."""
    low_hz = TONE_HZ - _MAX_FREQUENCY_OFFSET_HZ
    high_hz = TONE_HZ + _MAX_FREQUENCY_OFFSET_HZ
    return capture.find_strongest_line_hz(low_hz, high_hz, background)


def do_images_overlap(tone_hz: float) -> bool:
    """Return whether the frequency error cancels the detuning, so that the two radios' IQ images coincide."""
    return abs(tone_hz - TONE_HZ) < 3 * MAIN_LOBE_HALF_WIDTH_BINS * BIN_WIDTH_HZ


def build_profile(
    rx: Radio, background: Spectrogram, tone: Spectrogram, detune_hz: float, high_level_dbfs: float
) -> CalibrationProfile:
    """Build a profile from what the receiver can measure without controlling the transmitter.

    Args:
        rx: The receiver.
        background: A capture with the transmitter silent.
        tone: A capture of the undistorted tone.
        detune_hz: How far the receiver was tuned below the nominal frequency for `tone`.
        high_level_dbfs: The tone's high level, to which the carrier leakage is referred.
    """
    tone_hz = find_tone_hz(tone, background)
    tx_carrier_hz = tone_hz - TONE_HZ
    iq_gain_db, iq_phase_deg = tone.estimate_iq_imbalance(tone_hz)
    leakage_dbfs = power_to_db(tone.measure_lobe_power(tx_carrier_hz))
    # The image follows the tone's envelope, so it is referred to the tone's mean level.
    image_dbfs = power_to_db(tone.measure_lobe_power(tx_carrier_hz - TONE_HZ))
    mean_level_dbfs = power_to_db(tone.measure_line_power(tone_hz, background))
    return CalibrationProfile(
        tx_radio="on another host",
        rx_radio=rx.settings.name,
        freq_hz=rx.settings.freq_hz,
        rx_gain_db=rx.gain_db,
        noise_floor_dbfs=round(power_to_db(background.total_power), 1),
        dc_dbfs=round(power_to_db(abs(background.dc_offset) ** 2), 1),
        frequency_error_ppm=round(1e6 * (tx_carrier_hz - detune_hz) / rx.settings.freq_hz, 3),
        iq_gain_db=round(iq_gain_db, 3),
        iq_phase_deg=round(iq_phase_deg, 2),
        tx_image_dbc=round(image_dbfs - mean_level_dbfs, 1),
        tx_leakage_dbc=round(leakage_dbfs - high_level_dbfs, 1),
        highest_tested_tx_gain_db=None,
        compression_tx_gain_db=None,
    )


def _measure_tone(tx_gain_db: float, capture: Spectrogram, background: Spectrogram) -> ToneMeasurement | None:
    """Measure the two-level tone in `capture`. Return None if its low level is too close to the noise."""
    tone_hz = find_tone_hz(capture, background)
    low_level_dbfs, high_level_dbfs = capture.measure_two_levels_dbfs(tone_hz, background)
    if low_level_dbfs <= power_to_db(background.measure_lobe_power(tone_hz)) + MIN_TONE_SNR_DB:
        return None
    return ToneMeasurement(
        tx_gain_db=tx_gain_db,
        level_dbfs=high_level_dbfs,
        compression_db=low_level_dbfs + _LEVEL_DIFFERENCE_DB - high_level_dbfs,
        spectrogram=capture,
    )


def _sweep_tx_gain(
    sink: RadioSink, probe: SpectrumProbe, background: Spectrogram, max_gain_db: float, log: Callable[[str], None]
) -> list[ToneMeasurement]:
    """Raise the TX gain until `max_gain_db`, compression or clipping, and return the steps with a measurable tone."""
    gain_sweep = []
    for gain_db in np.arange(sink.radio.gain_db, max_gain_db + 1e-6, _GAIN_STEP_DB):
        sink.set_gain(float(gain_db))
        capture = probe.capture_spectrogram(_GAIN_SETTLE_S)
        if capture.peak_amplitude > CLIPPING_AMPLITUDE:
            log(f"The receiver clips at a TX gain of {gain_db:g} dB; lower --rx-gain to test higher ones.")
            break
        step = _measure_tone(sink.radio.gain_db, capture, background)
        if step is None:
            log(f"TX gain {sink.radio.gain_db:g} dB: the tone is too weak to measure")
            continue
        log(f"TX gain {step.tx_gain_db:g} dB: tone at {step.level_dbfs:.1f} dBFS")
        gain_sweep.append(step)
        if step.compression_db > _STOP_COMPRESSION_DB:
            break
    return gain_sweep


def _select_linear_step(gain_sweep: Sequence[ToneMeasurement]) -> ToneMeasurement:
    """Return the step of highest gain at which the tone is undistorted. Raise RadioError if the sweep is unusable."""
    linear_steps = [step for step in gain_sweep if step.compression_db < _LINEAR_COMPRESSION_DB]
    if len(gain_sweep) < _MIN_STEP_COUNT or not linear_steps:
        raise RadioError(
            f"the tone was measurable at {len(gain_sweep)} TX gains and undistorted at {len(linear_steps)}, but "
            f"calibration needs {_MIN_STEP_COUNT} and 1; check cable, attenuator, antenna ports, --rx-gain and "
            "--max-tx-gain"
        )
    return linear_steps[-1]


def _interpolate_compression_point_db(gain_sweep: Sequence[ToneMeasurement]) -> float | None:
    """Return the TX gain at which the compression reaches 1 dB, or None if the sweep ends below that."""
    if gain_sweep[-1].compression_db < 1:
        return None
    index = max(index for index, step in enumerate(gain_sweep) if step.compression_db < 1)
    neighbors = gain_sweep[index : index + 2]
    gain_db = np.interp(1, [step.compression_db for step in neighbors], [step.tx_gain_db for step in neighbors])
    return round(float(gain_db), 2)


def _check_max_gain(tx: Radio, max_gain_db: float) -> None:
    min_allowed_db = tx.gain_db + (_MIN_STEP_COUNT - 1) * _GAIN_STEP_DB
    _, max_allowed_db = tx.get_gain_range_db()
    if not min_allowed_db <= max_gain_db <= max_allowed_db:
        raise InputError(f"max_tx_gain={max_gain_db:g} must be from {min_allowed_db:g} to {max_allowed_db:g}")


def run_calibration(
    sink: RadioSink, source: RadioSource, max_gain_db: float, log: Callable[[str], None]
) -> CalibrationResult:
    """Measure a transmitter and a receiver that are both attached to this host.

    Args:
        sink: The transmitter, opened for a continuous stream and at its lowest gain. It is left at that gain.
        source: The receiver.
        max_gain_db: The highest TX gain to test.
        log: Called with a line of progress for each gain.

    Raises:
        InputError: If `max_gain_db` is outside the transmitter's range, or allows too few steps.
        RadioError: If the tone could not be measured.
    """
    tx = sink.radio
    rx = source.radio
    _check_max_gain(tx, max_gain_db)
    envelope = np.repeat([1, 10 ** (-_LEVEL_DIFFERENCE_DB / 20)], _LEVEL_SAMPLES)
    tone_scaler = blocks.multiply_const_cc(0)
    probe = SpectrumProbe()
    detune_hz = DETUNE_HZ
    rx.tune(tx.settings.freq_hz - detune_hz)
    with run_block_chains([make_tone_source(envelope), tone_scaler, sink], [source, probe]):
        try:
            background = probe.capture_spectrogram(TUNING_SETTLE_S)
            tone_scaler.set_k(TONE_AMPLITUDE)
            probe.capture_spectrogram(STREAM_QUEUE_S)  # Waits until the tone has passed the driver's queue.
            gain_sweep = _sweep_tx_gain(sink, probe, background, max_gain_db, log)
            linear_step = _select_linear_step(gain_sweep)
            tone = linear_step.spectrogram
            if do_images_overlap(find_tone_hz(tone, background)):
                detune_hz = 2 * DETUNE_HZ
                sink.set_gain(linear_step.tx_gain_db)
                rx.tune(tx.settings.freq_hz - detune_hz)
                tone = probe.capture_spectrogram(TUNING_SETTLE_S)
        finally:
            sink.set_gain(None)

    transmitter_fields = {
        "tx_radio": tx.settings.name,
        "highest_tested_tx_gain_db": gain_sweep[-1].tx_gain_db,
        "compression_tx_gain_db": _interpolate_compression_point_db(gain_sweep),
    }
    profile = build_profile(rx, background, tone, detune_hz, linear_step.level_dbfs)
    return CalibrationResult(
        profile=profile.model_copy(update=transmitter_fields), background=background, tone=tone, gain_sweep=gain_sweep
    )
