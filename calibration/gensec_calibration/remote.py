"""Calibration between two hosts: one keys a tone on and off, and the other measures it against the pauses."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gensec.blocks.radio_sink import RadioSink
from gensec.blocks.radio_source import RadioSource
from gensec.radio.devices import RadioError
from gensec_calibration.measurement import (
    CLIPPING_AMPLITUDE,
    DETUNE_HZ,
    MIN_TONE_SNR_DB,
    TONE_AMPLITUDE,
    TUNING_SETTLE_S,
    CalibrationResult,
    SpectrumProbe,
    build_profile,
    do_images_overlap,
    find_tone_hz,
    make_tone_source,
    run_block_chains,
)
from gensec_calibration.spectra import Spectrogram, power_to_db

_KEYED_AMPLITUDE = TONE_AMPLITUDE / 8**0.5
"""9 dB below TONE_AMPLITUDE: a burst's mean power, at which the transmitter is linear."""

_KEYING_SAMPLES = 400_000
"""The duration of the tone, and of each pause."""

# An attempt spans two keying periods, so that one capture falls within the tone and one within a pause.
_CAPTURES_PER_ATTEMPT = 12
_CAPTURE_GAP_S = 0.01

_MAX_EXCESS_POWER_DB = 1
"""The total power may rise by this much more than the tone's. Otherwise the signal is not a pure tone."""

_TIMEOUT_S = 60


@dataclass(frozen=True)
class _KeyedTone:
    """Captures of a pause and of the tone, and the tone's frequency and level."""

    background: Spectrogram
    tone: Spectrogram
    frequency_hz: float
    level_dbfs: float


def transmit_tone(sink: RadioSink, duration_s: float) -> None:
    """Transmit the keyed tone for `duration_s`. `sink` must be open for a continuous stream."""
    envelope = np.repeat([_KEYED_AMPLITUDE, 0], _KEYING_SAMPLES)
    with run_block_chains([make_tone_source(envelope), sink]):
        time.sleep(duration_s)


def _detect_keyed_tone(probe: SpectrumProbe) -> _KeyedTone | None:
    """Compare the strongest of several captures with the weakest. A steady line is in both, and so is ignored."""
    captures = [probe.capture_spectrogram(_CAPTURE_GAP_S) for _ in range(_CAPTURES_PER_ATTEMPT)]
    captures.sort(key=lambda capture: capture.total_power)
    background = captures[0]
    tone = captures[-1]
    frequency_hz = find_tone_hz(tone, background)
    level_dbfs = power_to_db(tone.measure_line_power(frequency_hz, background))
    noise_dbfs = power_to_db(background.measure_lobe_power(frequency_hz))
    added_power_dbfs = power_to_db(tone.total_power - background.total_power)
    if level_dbfs < noise_dbfs + MIN_TONE_SNR_DB or level_dbfs < added_power_dbfs - _MAX_EXCESS_POWER_DB:
        return None
    if tone.peak_amplitude > CLIPPING_AMPLITUDE:
        raise RadioError("the tone clips the receiver; lower --rx-gain, or the other host's --tx-gain")
    return _KeyedTone(background=background, tone=tone, frequency_hz=frequency_hz, level_dbfs=level_dbfs)


def measure_remote_tone(source: RadioSource, log: Callable[[str], None]) -> CalibrationResult:
    """Calibrate a receiver against the tone of `transmit_tone` on another host. Compression is not measured.

    Args:
        source: The receiver.
        log: Called with a line for the user.

    Raises:
        RadioError: If no tone is detected within a minute, or the tone clips the receiver.
    """
    rx = source.radio
    probe = SpectrumProbe()
    detune_hz = DETUNE_HZ
    deadline_s = time.monotonic() + _TIMEOUT_S
    log("Listening for `gensec tone`.")
    with run_block_chains([source, probe]):
        while time.monotonic() < deadline_s:
            rx.tune(rx.settings.freq_hz - detune_hz)
            probe.capture_spectrogram(TUNING_SETTLE_S)
            detection = _detect_keyed_tone(probe)
            if detection is None:
                continue
            if do_images_overlap(detection.frequency_hz):
                detune_hz += DETUNE_HZ
                continue
            profile = build_profile(rx, detection.background, detection.tone, detune_hz, detection.level_dbfs)
            return CalibrationResult(profile=profile, background=detection.background, tone=detection.tone)
    raise RadioError(
        f"no calibration tone was detected in {_TIMEOUT_S} s; run `gensec tone` on the other host at the same --freq, "
        "or raise its --tx-gain"
    )
