"""Opening the codec that a `--codec` string names."""

from typing import Any

from gensec_models.codecs.dispatch import CodecOrDispatcher
from gensec_models.codecs.registry import create_codec, parse_codec_spec


def open_codec(spec: str, **options: Any) -> CodecOrDispatcher:
    """Construct the codec that `--codec SPEC` names.

    Args:
        spec: A built-in name, a weights file of the point codec or the dense codec, an entry point in the group
            `gensec.codecs`, `MODULE:CLASS` or `FILE.py:CLASS`. Options may follow, as `,KEY=VALUE`.
        **options: More arguments for the codec's constructor. They override those in `spec`.

    Returns:
        A `Codec`; or, for `auto`, `compare` and `digital`, a `CodecDispatcher` that picks one for each object.

    Raises:
        InputError: The name or an option is unknown or invalid.
    """
    name, spec_options = parse_codec_spec(spec)
    return create_codec(name, **(spec_options | options))
