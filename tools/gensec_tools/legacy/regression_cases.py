"""Reproduces the conditions of runs and regression cases from release 0.2.0 and earlier."""

from gensec.phy.config import FORMAT_1
from gensec_models.codecs.dispatch import CodecOrDispatcher
from gensec_models.codecs.legacy.release_0_2 import load_legacy_codec
from gensec_tools.simulation import LoopbackConfig

LAST_LEGACY_REPORT_VERSION = 2
"""The highest `format_version` of a report.json that was produced with the models of release 0.2.0."""
LAST_LEGACY_CASE_VERSION = 3
"""The highest `format_version` of a case.yaml that was produced with the models of release 0.2.0."""


def restore_phy_format(config: LoopbackConfig) -> LoopbackConfig:
    """Select PHY format 1 if the stored settings name no format, since such a run used that format.

    Only the original format exposes each frame to the same noise and fading again.
    """
    if "air" in config.model_fields_set:
        return config
    return config.model_copy(update={"air": FORMAT_1})


def restore_codec_weights(codec: CodecOrDispatcher, case_version: int) -> CodecOrDispatcher:
    """Return the variant of `codec` that a case with the `format_version` `case_version` was produced with."""
    if case_version > LAST_LEGACY_CASE_VERSION:
        return codec
    return load_legacy_codec(codec)
