"""The codec of a run, as the command line chooses it, and as reports and regression cases store it."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from gensec.phy.header import MAX_PAYLOAD_REAL_SYMBOLS
from gensec_models.base.errors import InputError
from gensec_models.base.limits import DEFAULT_TARGET_CHAMFER_DISTANCE, OBJECT_POINT_COUNT
from gensec_models.base.medium import Source
from gensec_models.base.schema import Settings
from gensec_models.clouds.scan import is_scan
from gensec_models.codecs.dispatch import CodecOrDispatcher
from gensec_models.codecs.registry import find_codec, parse_codec_spec

_DEFAULT_OPTIONS = {
    "model": "default",
    "device": "auto",
    "target_cd": DEFAULT_TARGET_CHAMFER_DISTANCE,
    "sampler": "auto",
    "steps": 0,
    "seed": 0,
    "attributes": True,
    "surface": "auto",
    "refine": 0,
}
"""The command line's defaults. An option with its default value, or with None, is not passed to the codec."""
_NO_OP_OPTIONS = {"points": OBJECT_POINT_COUNT, "attributes": False, "surface": "off"}
"""Values that ask for what a codec without the option does anyway, so such a codec need not reject them."""


def resolve_file_path(name_or_path: Any) -> Any:
    """Return the absolute path of a string that names an existing file, and any other value unchanged."""
    is_file = isinstance(name_or_path, str) and Path(name_or_path).is_file()
    return str(Path(name_or_path).resolve()) if is_file else name_or_path


def _migrate_version_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Convert the keys of version 1 reports and cases, which differ between the point codec and other codecs."""
    rates = fields["rates"]
    options = {"model": fields["model"], "device": fields["device"], "target_cd": rates["target_cd"]}
    options |= fields["sampling"]
    keypoints = fields.get("keypoints")
    if keypoints:
        options |= {"keypoints": keypoints["store"], "views": keypoints["views"], "photos": keypoints["photos"]}
    if fields.get("codec"):
        return {
            "spec": fields["codec"],
            "options": options,
            "rate": fields["codec_rate"],
            "max_rate": fields["codec_max_rate"],
        }
    return {"options": options, "rate": rates["rate"], "max_rate": rates["max_rate"]}


class CodecConfig(Settings):
    """Everything that selects a run's codec and its rate.

    Attributes:
        spec: The `--codec` string.
        options: The values of the command line's other codec options, by constructor argument.
        rate: The real symbols in each frame, or None to let the codec choose.
        max_rate: The upper limit of the codec's choice.
    """

    spec: str = "default"
    options: dict[str, Any] = Field(default_factory=dict)
    rate: int | None = Field(default=None, ge=1)
    max_rate: int = Field(default=MAX_PAYLOAD_REAL_SYMBOLS, ge=1)

    @model_validator(mode="before")
    @classmethod
    def _accept_version_1(cls, fields: Any) -> Any:
        is_version_1 = isinstance(fields, dict) and "rates" in fields
        return _migrate_version_1(fields) if is_version_1 else fields

    def resolve_auto(self, sources: Sequence[Source]) -> Self:
        """Return a copy whose `spec` is the one codec that all `sources` need, or `auto` if they need both."""
        scan_count = sum(is_scan(source.item) for source in sources)
        if scan_count == 0:
            spec = "default"
        elif scan_count == len(sources):
            spec = "dense"
        else:
            spec = "auto"
        return self.model_copy(update={"spec": spec})

    def resolve_paths(self) -> Self:
        """Return a copy that names every file by its absolute path, so that it works from any directory."""
        name, *assignments = self.spec.split(",")
        module, colon, class_name = name.rpartition(":")
        spec_parts = [resolve_file_path(module) + colon + resolve_file_path(class_name)]
        for assignment in assignments:
            key, _, value = assignment.partition("=")
            spec_parts.append(f"{key}={resolve_file_path(value)}")
        options = {key: resolve_file_path(value) for key, value in self.options.items()}
        return self.model_copy(update={"spec": ",".join(spec_parts), "options": options})

    def create_codec(self, optional_names: Collection[str] = ("seed",), emd: bool | None = None) -> CodecOrDispatcher:
        """Construct the codec.

        Args:
            optional_names: Options that are dropped, not rejected, if the codec does not take them.
            emd: Whether point clouds are scored by the earth mover's distance too. None leaves it to `spec`.

        Raises:
            InputError: The codec does not take an option, or it is a theoretical bound.
        """
        name, spec_options = parse_codec_spec(self.spec)
        factory = find_codec(name, spec_options)
        options = dict(factory.options)
        for option_name, value in self.options.items():
            if value == _DEFAULT_OPTIONS.get(option_name):
                continue
            is_no_op = option_name in _NO_OP_OPTIONS and value == _NO_OP_OPTIONS[option_name]
            if factory.accepts_option(option_name):
                options[option_name] = value
            elif not (is_no_op or option_name in optional_names):
                raise InputError(f"--{option_name.replace('_', '-')}: codec {self.spec} has no such setting; omit it")
        codec = replace(factory, options=options).create(emd)
        if codec.capabilities.is_theoretical_bound:
            raise InputError(f"codec {self.spec}: is a bound, which cannot cross a link; use it in a sweep")
        return codec
