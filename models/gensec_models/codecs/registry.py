"""The registry of codecs: from a name and options to a codec object."""

import inspect
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from importlib.util import module_from_spec, spec_from_file_location
from numbers import Real
from pathlib import Path
from types import ModuleType
from typing import Any
from zlib import crc32

import yaml

from gensec_models.base.errors import InputError, reraise_as_input_error
from gensec_models.base.modality import Modality
from gensec_models.base.strict_yaml import parse_strict_yaml
from gensec_models.base.tensor_files import has_metadata_key
from gensec_models.clouds.modality import Clouds
from gensec_models.codecs.dispatch import CodecDispatcher, CodecOrDispatcher
from gensec_models.codecs.interface import Codec, get_modality

ENTRY_POINT_GROUP = "gensec.codecs"
POINT_MODELS = ("default", "completion", "pooled", "pooled-short", "pooled-mse")

BUILT_IN_CODECS = {
    **{model: f"gensec_models.pointcodec.codec:PointCodec,model={model}" for model in POINT_MODELS},
    "dense": "gensec_models.dense.codec:DenseCodec",
    "auto": "gensec_models.automatic:AutomaticDispatcher",
    "compare": "gensec_models.automatic:AlternatingDispatcher",
    "ascm": "gensec_models.imagecodec.codec:ImageCodec",
    "digital": "gensec_models.baselines.digital:DigitalDispatcher",
    "digital-scans": "gensec_models.baselines.scans.octree:OctreeScanCodec",
    "gpcc": "gensec_models.baselines.scans.gpcc:GpccCodec",
    "jpeg": "gensec_models.baselines.image_files:ImageFileCodec,source=jpeg",
    "webp": "gensec_models.baselines.image_files:ImageFileCodec,source=webp",
    "avif": "gensec_models.baselines.image_files:ImageFileCodec,source=avif",
    "bytes": "gensec_models.baselines.raw_bytes:RawBytesCodec",
    "table": "gensec_models.baselines.published_table:PublishedTableCodec",
    "capacity": "gensec_models.baselines.objects.codecs:CapacityBound",
    "analog": "gensec_models.baselines.objects.codecs:AnalogPoints",
    "bits": "gensec_models.baselines.random_bits:RandomBits",
}
"""Each short name's `MODULE:CLASS`, with any default options. A module is imported only when its codec is used."""

_FIXED_MODULATION_CODEC = "gensec_models.baselines.objects.codecs:FixedModulationCodec"
_DIGITAL_CLOUD_SOURCES = ("octree-entropy", "octree", "draco")
_DIGITAL_SOURCES_BY_CODEC_NAME = ("gpcc", "jpeg", "webp", "avif", "bytes", "table")
"""`digital,source=NAME` is the same as the built-in codec NAME for these."""
_CLOUD_OPTIONS = frozenset(option.name for option in fields(Clouds))
"""Every codec of point clouds takes these. They configure its modality, unless its constructor names them."""
_NUMERIC_ANNOTATIONS = (int, float, int | None, float | None)


def parse_codec_spec(spec: str) -> tuple[str, dict[str, Any]]:
    """Split `NAME,KEY=VALUE,...` into the name and the options. Each value is parsed as YAML."""
    name, *assignments = spec.split(",")
    options = {}
    for assignment in assignments:
        key, _, value = assignment.partition("=")
        with reraise_as_input_error(f"codec {name}: an option's value is not valid YAML:", yaml.YAMLError, ValueError):
            options[key.strip()] = parse_strict_yaml(value)
    return name, options


def is_dense_model(name_or_path: str) -> bool:
    """Return whether a `--model` value names weights of the dense codec."""
    return name_or_path == "dense" or has_metadata_key(Path(name_or_path), "gensec_dense")


@cache
def _import_file(path: Path) -> ModuleType:
    """Import a user's Python file, which may import its neighbors, under a name that no other module has."""
    sys.path.insert(0, str(path.parent))
    module_spec = spec_from_file_location(f"{path.stem}_{crc32(bytes(path)):08x}", path)
    if module_spec is None or module_spec.loader is None:
        raise ImportError(f"{path} is not a Python source file")
    module = sys.modules.setdefault(module_spec.name, module_from_spec(module_spec))
    module_spec.loader.exec_module(module)
    return module


def _import_target(target: str) -> object:
    """Import what an entry point, `MODULE:NAME` or `FILE.py:NAME` refers to."""
    for entry_point in entry_points(group=ENTRY_POINT_GROUP, name=target):
        return entry_point.load()
    module_name, _, attribute_name = target.rpartition(":")
    if not module_name:
        raise InputError(
            f"codec {target}: is not an installed codec, MODULE:CLASS or FILE.py:CLASS; "
            f"the built-in codecs are {', '.join(BUILT_IN_CODECS)}"
        )
    with reraise_as_input_error(f"codec {target}:", ImportError, AttributeError, FileNotFoundError):
        if module_name.endswith(".py"):
            return getattr(_import_file(Path(module_name).resolve(strict=True)), attribute_name)
        return getattr(import_module(module_name), attribute_name)


@dataclass(frozen=True)
class CodecFactory:
    """A codec class with the options for it, before any weights are loaded.

    Attributes:
        name: The codec's name in error messages.
        codec_class: The class to instantiate.
        options: The options that the codec's name implies, updated by the user's.
    """

    name: str
    codec_class: type[CodecOrDispatcher]
    options: Mapping[str, Any] = field(default_factory=dict)

    def _get_modality_option_names(self) -> frozenset[str]:
        """Return the options that go to the codec's modality, not to its constructor."""
        if not (issubclass(self.codec_class, Clouds) or isinstance(self.codec_class.modality, Clouds)):
            return frozenset()
        return _CLOUD_OPTIONS - inspect.signature(self.codec_class).parameters.keys()

    def accepts_option(self, option_name: str) -> bool:
        """Return whether the codec's constructor or its modality takes this option."""
        parameters = inspect.signature(self.codec_class).parameters
        accepts_any_keyword = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        return accepts_any_keyword or option_name in parameters or option_name in self._get_modality_option_names()

    def _check_arguments(self, arguments: Mapping[str, Any]) -> None:
        """Raise InputError for a constructor argument that is unknown, missing, or not a number where one is due."""
        signature = inspect.signature(self.codec_class)
        for option_name, value in arguments.items():
            if not self.accepts_option(option_name):
                known_names = ", ".join(signature.parameters) or "none"
                raise InputError(f"codec {self.name}: has no option {option_name}; its options are {known_names}")
            parameter = signature.parameters.get(option_name)
            if parameter and parameter.annotation in _NUMERIC_ANNOTATIONS and not isinstance(value, Real | None):
                raise InputError(f"codec {self.name}: {option_name} must be a number, not {value!r}")
        with reraise_as_input_error(f"codec {self.name}:", TypeError):
            signature.bind(**arguments)

    def create(self, emd: bool | None = None) -> CodecOrDispatcher:
        """Check the options, and construct the codec.

        Args:
            emd: If not None, it overrides the option `emd` of a point-cloud codec. Other codecs ignore it.
        """
        modality_option_names = self._get_modality_option_names()
        arguments = {name: value for name, value in self.options.items() if name not in modality_option_names}
        self._check_arguments(arguments)
        codec = self.codec_class(**arguments)

        settings = {name: value for name, value in self.options.items() if name in modality_option_names and value}
        if emd is not None and isinstance(get_modality(codec), Clouds):
            settings["emd"] = emd
        if settings and isinstance(codec, Modality):
            return codec.replace_attributes(**settings)
        if settings:
            codec.modality = codec.modality.replace_attributes(**settings)
        return codec


def _resolve_digital(options: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return the spec and the remaining options of the baseline that `digital`'s `source` and `modulation` select."""
    source = options.get("source", _DIGITAL_CLOUD_SOURCES[0])
    if source in _DIGITAL_SOURCES_BY_CODEC_NAME:
        return BUILT_IN_CODECS[source], {name: value for name, value in options.items() if name != "source"}
    if source not in _DIGITAL_CLOUD_SOURCES:
        known_sources = ", ".join((*_DIGITAL_CLOUD_SOURCES, *_DIGITAL_SOURCES_BY_CODEC_NAME))
        raise InputError(f"source={source} must be one of {known_sources}")
    return _FIXED_MODULATION_CODEC if "modulation" in options else BUILT_IN_CODECS["digital"], options


def find_codec(name: str, options: Mapping[str, Any]) -> CodecFactory:
    """Look up a codec without constructing it.

    Args:
        name: A built-in name, a `.safetensors` file of the point codec or the dense codec, an entry point in the group
            `gensec.codecs`, `MODULE:CLASS` or `FILE.py:CLASS`.
        options: The user's options.

    Raises:
        InputError: `name` refers to no subclass of `Codec` or `CodecDispatcher`.
    """
    options = dict(options)
    if name == "digital":
        spec, options = _resolve_digital(options)
    elif name.endswith(".safetensors"):
        spec = BUILT_IN_CODECS["dense" if is_dense_model(name) else "default"]
        options = {"model": name, **options}
    else:
        spec = BUILT_IN_CODECS.get(name, name)
    target, default_options = parse_codec_spec(spec)
    codec_class = _import_target(target)
    if not (inspect.isclass(codec_class) and issubclass(codec_class, (Codec, CodecDispatcher))):
        raise InputError(f"codec {name}: is not a subclass of Codec")
    return CodecFactory(name, codec_class, default_options | options)


def create_codec(name: str, /, **options: Any) -> CodecOrDispatcher:
    """Construct the codec that `name` refers to. See `find_codec` for the forms of a name.

    The `options` go to its constructor. Every codec of point clouds also takes `emd`, `keep_outliers` and `columns`.
    """
    return find_codec(name, options).create()
