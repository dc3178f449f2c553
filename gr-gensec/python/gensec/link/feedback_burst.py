"""Packs feedback into the header of a short burst, for a return link over a radio.

The header's codec bytes contain, in order: the optional SNR, the age, the fade margin, the Doppler spread, the delay
spread, the maximum rate, and the burst count.
"""

import numpy as np

from gensec.link.messages import Feedback, FrameHeader, Payload, ReceivedSymbols, Scheduling
from gensec.phy.modes import FALLBACK_MODE
from gensec_models.base.bits import BitReader, BitWriter
from gensec_models.codecs.identity import compute_codec_id

FEEDBACK_CODEC_ID = compute_codec_id("feedback")
"""The codec ID that marks a frame as feedback."""

# The widths and quantization steps of the fields. They are part of the transmitted format.
_SNR_BITS = 10
_SNR_STEP_DB = 0.125
_MIN_SNR_DB = -48
_AGE_BITS = 6
_AGE_STEP_S = 0.25
_MAX_RATE_BITS = 20
_GOLOMB_ORDER = 4
_GOLOMB_FIELD_STEPS = {"fade_margin_db": 0.25, "doppler_per_symbol": 1e-4, "delay_spread_samples": 0.02}

_FILLER_SYMBOLS = np.ones(32, np.float32)
"""The payload of a feedback frame, which the receiver ignores."""


def _quantize_snr(snr_db: float | None) -> int | None:
    """Return the index of the nearest SNR that the field can represent."""
    if snr_db is None:
        return None
    return int(np.clip(round((snr_db - _MIN_SNR_DB) / _SNR_STEP_DB), 0, 2**_SNR_BITS - 1))


def encode_feedback(feedback: Feedback) -> Payload:
    """Return a payload in the fallback mode whose header carries `feedback`, without `last_sequence` and `slots`."""
    writer = BitWriter()
    writer.write_optional(_quantize_snr(feedback.snr_db), _SNR_BITS)
    age_index = min(int((feedback.age_s or 0) / _AGE_STEP_S), 2**_AGE_BITS - 1)
    writer.write(age_index, _AGE_BITS)
    for field_name, step in _GOLOMB_FIELD_STEPS.items():
        writer.write_golomb(round(getattr(feedback, field_name) / step), _GOLOMB_ORDER)
    writer.write(feedback.max_rate, _MAX_RATE_BITS)
    writer.write_golomb(feedback.bursts_heard, _GOLOMB_ORDER)
    header = FrameHeader(codec_id=FEEDBACK_CODEC_ID, codec_bytes=writer.to_bytes())
    return Payload(_FILLER_SYMBOLS, mode=FALLBACK_MODE.index, header=header, scheduling=Scheduling(ends_burst=True))


def _parse_feedback(codec_bytes: bytes) -> Feedback:
    """Parse a feedback frame's codec bytes. Raise ValueError if they are truncated or a value is out of range."""
    reader = BitReader(codec_bytes)
    snr_index = reader.read_optional(_SNR_BITS)
    age_index = reader.read(_AGE_BITS)
    fields: dict[str, float] = {}
    if snr_index is not None:
        fields["snr_db"] = _MIN_SNR_DB + snr_index * _SNR_STEP_DB
        fields["age_s"] = age_index * _AGE_STEP_S
    for field_name, step in _GOLOMB_FIELD_STEPS.items():
        fields[field_name] = reader.read_golomb(_GOLOMB_ORDER) * step
    fields["max_rate"] = reader.read(_MAX_RATE_BITS)
    fields["bursts_heard"] = reader.read_golomb(_GOLOMB_ORDER)
    return Feedback.model_validate(fields)


def decode_feedback(frame: ReceivedSymbols) -> Feedback | None:
    """Return the feedback in a frame's header, or None if the frame is not a valid feedback frame."""
    if frame.header.codec_id != FEEDBACK_CODEC_ID:
        return None
    try:
        return _parse_feedback(frame.header.codec_bytes)
    except ValueError:
        return None
