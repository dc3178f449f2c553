"""The format of all weights files: float16 safetensors, with a JSON description under one metadata key."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

import torch
from torch import nn

from gensec_models.base.errors import reraise_as_input_error
from gensec_models.base.schema import Settings, resolve_name_or_path
from gensec_models.base.tensor_files import read_tensors, write_tensors


class WeightsMetadata(Settings):
    """Base class of the description in a weights file.

    Each model family narrows `recipe` to its recipe class, and may add results that were measured after training.
    """

    format_version: Literal[1] = 1
    recipe: Any


ModelT = TypeVar("ModelT", bound=nn.Module)
MetadataT = TypeVar("MetadataT", bound=WeightsMetadata)


@dataclass(frozen=True)
class Weights(Generic[ModelT, MetadataT]):
    """A loaded weights file.

    Attributes:
        model: The model, on the CPU and in evaluation mode.
        metadata: The description stored in the file.
        sha256: Hash of the file, in hexadecimal.
    """

    model: ModelT
    metadata: MetadataT
    sha256: str

    @property
    def model_id(self) -> int:
        """The first 16 bits of the hash, which identify these weights in a frame header."""
        return int(self.sha256[:4], 16)


@dataclass(frozen=True)
class WeightsFormat(Generic[ModelT, MetadataT]):
    """Reads and writes the weights files of one model family.

    Attributes:
        family: The family's name in error messages, with its article, such as "an image codec".
        metadata_key: The safetensors metadata key that holds the description.
        metadata_class: The class that validates the description.
        build_model: Creates an untrained model from a recipe's `architecture`.
        shipped_directory: Contains the weights that can be loaded by name.
    """

    family: str
    metadata_key: str
    metadata_class: type[MetadataT]
    build_model: Callable[[Any], ModelT]
    shipped_directory: Path

    def save(self, path: Path, model: ModelT, metadata: MetadataT) -> None:
        """Write the state dict of `model`, rounded to float16, and `metadata` to `path`."""
        arrays = {name: tensor.cpu().half().contiguous().numpy() for name, tensor in model.state_dict().items()}
        write_tensors(path, self.metadata_key, metadata, arrays)

    def load(self, name_or_path: str) -> Weights[ModelT, MetadataT]:
        """Load shipped weights by name, or any weights of this family by path.

        Raises:
            InputError: If the file does not exist, or does not contain a model of this family.
        """
        path = resolve_name_or_path("model", name_or_path, self.shipped_directory.glob("*.safetensors"))
        error_message = f"model {path}: not the weights of {self.family}; use a file written by `gensec train`"
        metadata, arrays = read_tensors(path, self.metadata_key, self.metadata_class, error_message)
        model = self.build_model(metadata.recipe.architecture)
        with reraise_as_input_error(error_message, RuntimeError):
            model.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
        return Weights(model=model.eval(), metadata=metadata, sha256=hashlib.sha256(path.read_bytes()).hexdigest())
