"""How the link calls a codec's four stages: with inputs protected from modification, and with outputs checked."""

from dataclasses import replace

import numpy as np

from gensec_models.base.arrays import ComplexArray, FloatArray, IntArray, Item
from gensec_models.base.errors import InputError
from gensec_models.codecs.interface import Codec, Encoded, Equalizer, Received
from gensec_models.codecs.link_aware import DecodeContext, Decoded, EncodeContext, LinkAwareCodec

_DEFAULT_POWER_TOLERANCE = 0.1
"""The relative deviation of the mean square from 1 that `check_power` accepts."""
_MAX_MEAN_SQUARE = 1.01
"""Allows for rounding only: extra transmit power would give a codec an unfair advantage."""
# Lower bounds for divisors, which are 0 where nothing arrived.
_MIN_RELIABILITY = 1e-12
_MIN_TOTAL_SNR = 1e-30


def check_power(
    owner_name: str, symbols: FloatArray | ComplexArray, tolerance: float = _DEFAULT_POWER_TOLERANCE
) -> None:
    """Raise InputError unless `symbols` have a mean square near 1, which every SNR and reliability assumes.

    Args:
        owner_name: Who produced the symbols, for the error message.
        symbols: A payload. Zeros that pad it do not count against the lower limit.
        tolerance: The accepted relative deviation.
    """
    energy = float(np.vdot(symbols, symbols).real)
    nonzero_count = np.count_nonzero(symbols)
    if not nonzero_count / (1 + tolerance) <= energy <= symbols.size * (1 + tolerance):
        mean_square = energy / nonzero_count
        raise InputError(f"{owner_name}: its symbols must have mean square 1, not {mean_square:.3g}; scale them")


def validate_symbols(codec_name: str, symbols: FloatArray, expected_count: int) -> FloatArray:
    """Return a codec's `symbols` as float32, or raise InputError for a wrong type or shape, or too much power."""
    if np.iscomplexobj(symbols):
        raise InputError(f"codec {codec_name}: must give real symbols; send a complex symbol as two real ones")
    symbols = np.asarray(symbols, np.float32)
    requirement = f"codec {codec_name}: must give {expected_count} symbols of mean square 1"
    if symbols.shape != (expected_count,):
        raise InputError(f"{requirement}, not shape {symbols.shape}")
    mean_square = np.sum(symbols**2) / max(symbols.size, 1)
    if not mean_square <= _MAX_MEAN_SQUARE:  # NaN fails this comparison too.
        raise InputError(f"{requirement}, not mean square {mean_square:.3g}")
    return symbols


def encode_and_validate(codec: Codec, item: Item, snr_db: float, rate: int) -> Encoded:
    """Call `codec.encode`, and check that it gave `rate` real symbols of mean square 1."""
    result = codec.encode(item, snr_db, rate)
    encoded = result if isinstance(result, Encoded) else Encoded(result)
    symbols = validate_symbols(codec.name, encoded.symbols, rate)
    check_power(f"codec {codec.name}", symbols)
    return replace(encoded, symbols=symbols)


def _protect_input(codec: Codec, item: Item) -> Item:
    """Return a copy of `item` if the codec may modify it, since a sweep encodes the same array many times."""
    return item.copy() if codec.capabilities.mutates_input else item


def run_extraction(codec: Codec, item: Item, keypoints: IntArray | None, surface_points: FloatArray | None) -> Item:
    """Run the first transmitter stage, `extract_feature`.

    Args:
        codec: The encoder.
        item: The preprocessed object.
        keypoints: Indices of a cloud's keypoints in `item`, or None.
        surface_points: More points of a cloud, shape (point_count, 3). They are appended for a codec that uses them.
    """
    if codec.capabilities.uses_surface_points and surface_points is not None:
        item = np.concatenate([item.reshape(-1, 3), surface_points])
    return codec.extract_feature(_protect_input(codec, np.asarray(item)), keypoints)


def run_encoder(codec: Codec, feature: Item, context: EncodeContext) -> Encoded:
    """Run the second transmitter stage, which turns a feature into symbols.

    Raises:
        DoesNotFit: The object needs more than `context.rate` symbols.
    """
    feature = _protect_input(codec, feature)
    if isinstance(codec, LinkAwareCodec):
        return codec.encode_payload(feature, context)
    return encode_and_validate(codec, feature, context.snr_db, context.rate)


def run_decoder(codec: Codec, received: Received, context: DecodeContext) -> Decoded:
    """Run the first receiver stage, which turns equalized symbols into a feature."""
    if isinstance(codec, LinkAwareCodec):
        return codec.decode_payload(received, context)
    return Decoded(codec.decode(received))


def run_generation(codec: Codec, feature: Item, side_info: bytes | None) -> Item:
    """Run the second receiver stage, which turns a feature into the object."""
    if isinstance(codec, LinkAwareCodec):
        return codec.generate_with_side_info(feature, side_info)
    return codec.generate_item(feature)


def equalize_symbols(
    equalizer: Equalizer, lmmse_estimates: FloatArray, reliability: FloatArray, side_info: bytes | None
) -> Received:
    """Convert the receiver's LMMSE estimates to the form that a codec's `equaliser` names.

    Args:
        equalizer: The form of the returned symbols. See `Codec.equaliser`.
        lmmse_estimates: Shape (rate,).
        reliability: SNR / (1 + SNR) of each symbol, shape (rate,).
        side_info: Passed through to the result.
    """
    received = Received(lmmse_estimates, reliability, side_info)
    if equalizer == "lmmse":
        return received
    symbols = lmmse_estimates / np.maximum(reliability, _MIN_RELIABILITY)
    if equalizer == "raw":
        power_gains = received.snr * np.count_nonzero(reliability) / max(received.snr.sum(), _MIN_TOTAL_SNR)
        symbols = symbols * np.sqrt(power_gains)
    return Received(symbols, reliability, side_info)
