"""Creating and describing the codecs of a sweep's curves."""

from collections.abc import Sequence
from typing import Any

from gensec.sweeps.config import CurveConfig
from gensec_models.base.medium import Source
from gensec_models.codecs.dispatch import CodecOrDispatcher, resolve_encoder
from gensec_models.codecs.interface import get_modality
from gensec_models.codecs.legacy.release_0_2 import load_legacy_codec
from gensec_models.codecs.registry import find_codec, parse_codec_spec

_TYPICAL_SNR_DB = 10
"""The SNR at which a codec is asked which rate an object needs."""


def _create_codec(spec: str, options: dict[str, Any], journal_header: bytes, needs_emd: bool) -> CodecOrDispatcher:
    """Create one codec. If the journal was begun with other weights, fall back to those of release 0.2.0."""
    name, spec_options = parse_codec_spec(spec)
    codec = find_codec(name, spec_options | options).create(emd=True if needs_emd else None)
    weight_hashes = [value for key, value in codec.describe().items() if "sha256" in key]
    if journal_header and any(weight_hash.encode() not in journal_header for weight_hash in weight_hashes):
        return load_legacy_codec(codec)
    return codec


def create_codec_variants(curve: CurveConfig, journal_header: bytes, needs_emd: bool) -> list[CodecOrDispatcher]:
    """Create one codec for each of a curve's `best_of` variants.

    Args:
        curve: A curve that names a codec.
        journal_header: The first line of the journal to resume, or empty. A resumed sweep keeps the weights that it
            began with, even if the codec's name refers to newer ones.
        needs_emd: Whether the codecs must compute the earth mover's distance, which is slow.
    """
    return [
        _create_codec(str(curve.codec), curve.options | variant_options, journal_header, needs_emd)
        for variant_options in curve.best_of
    ]


def describe_codec_variants(variants: Sequence[CodecOrDispatcher]) -> dict[str, str]:
    """Return the first variant's description, with its label reduced to the parts that all variants' labels have."""
    first_parts, *other_labels = (codec.describe()["label"].split(", ") for codec in variants)
    common_parts = [part for part in first_parts if all(part in label for label in other_labels)]
    return variants[0].describe() | {"label": ", ".join(common_parts or first_parts)}


def supports_rates(codec: CodecOrDispatcher, source: Source, rates: Sequence[int]) -> bool:
    """Return whether `codec` can usefully send `source` at `rates`.

    A fixed-length codec must offer every rate. A variable-length codec must not ask for more than the largest one.
    """
    if not codec.capabilities.variable_length:
        return all(rate in codec.rates for rate in rates)
    item = get_modality(codec).preprocess_item(source).item
    encoder = resolve_encoder(codec, item, _TYPICAL_SNR_DB).codec
    return encoder.rate_for(item, _TYPICAL_SNR_DB) <= max(rates)
