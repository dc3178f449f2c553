"""The table of simulated channel models, from which every list of channels is derived.

To add a model, write a module in this package that defines `MODELS`, a tuple of `ChannelModel`, and add the module's
name to `_MODULE_NAMES`. The package imports only the standard library, so that command-line help stays fast.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Literal

from gensec.phy.channel_models.model import ChannelModel

_MODULE_NAMES = (
    "awgn",
    "flat_fading",
    "tdl",
)


def _load_models() -> dict[str, ChannelModel]:
    """Collect the `MODELS` of all registered modules."""
    models: dict[str, ChannelModel] = {}
    for module_name in _MODULE_NAMES:
        for model in import_module(f"{__name__}.{module_name}").MODELS:
            if model.name in models:
                raise ValueError(f"channel model {model.name} in {module_name}.py is already defined; rename it")
            models[model.name] = model
    return models


CHANNEL_MODELS = _load_models()
"""All models by name, in the order in which menus list them."""

if TYPE_CHECKING:
    ChannelModelName = str
else:
    ChannelModelName = Literal[tuple(CHANNEL_MODELS)]
    """An annotation with which pydantic and Typer accept exactly the names in `CHANNEL_MODELS`."""


def is_measured_channel(kind: str) -> bool:
    """Return whether `kind`, a value of `--channel`, is the path of a measured channel rather than a model's name."""
    return kind.lower().endswith(".npz")


def validate_channel_kind(kind: str, *extra_names: str) -> str:
    """Return `kind` if it is a model's name, one of `extra_names`, or the path of a measured channel.

    Raises:
        ValueError: If it is none of these.
    """
    names = (*CHANNEL_MODELS, *extra_names)
    if kind not in names and not is_measured_channel(kind):
        raise ValueError(f"{kind} is neither a measured channel's .npz file nor one of {', '.join(names)}")
    return kind
