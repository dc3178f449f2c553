"""Loading of pretrained `transformers` models, and preprocessing of their input images."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gensec_models.base.arrays import FloatArray
from gensec_models.base.errors import reraise_as_input_error


class PixelStatistics(NamedTuple):
    """Mean and standard deviation of the RGB values, from 0 to 1, with which a model's inputs are standardized."""

    mean: tuple[float, float, float]
    std: tuple[float, float, float]


IMAGENET_STATISTICS = PixelStatistics(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
CLIP_STATISTICS = PixelStatistics(mean=(0.481, 0.458, 0.408), std=(0.269, 0.261, 0.276))


def load_pretrained(class_name: str, name: str, device: torch.device | None = None) -> Any:
    """Load a pretrained model, tokenizer or configuration with the `transformers` library.

    Args:
        class_name: The `transformers` class to load, such as `Dinov2Model` or `AutoTokenizer`.
        name: A model name on Hugging Face, or a local directory.
        device: For a model, the device to move it to. None for anything that has no weights.

    Returns:
        An instance of the class. A model is in evaluation mode.

    Raises:
        InputError: If `transformers` is not installed, or `name` cannot be downloaded or read.
    """
    install_message = f'{name} requires the transformers library; run pip install ".[keypoints,scene]" in the checkout'
    with reraise_as_input_error(install_message, ImportError):
        import transformers
    transformers_logging: Any = transformers.utils.logging
    transformers_logging.disable_progress_bar()
    transformers_logging.set_verbosity_error()

    load_message = f"model {name}: cannot be loaded; connect to the network to download it, or give a local directory"
    options = {"use_safetensors": True} if device else {}
    with reraise_as_input_error(load_message, OSError, ValueError):
        pretrained = getattr(transformers, class_name).from_pretrained(name, **options)
    return pretrained.to(device).eval() if device else pretrained


def make_model_input(
    image: FloatArray, image_size: int, statistics: PixelStatistics, device: torch.device, padded: bool = True
) -> Tensor:
    """Standardize an image and resize it to the square input of a pretrained model.

    Args:
        image: RGB values from 0 to 1, shape (height, width, 3).
        image_size: Side length of the result, in pixels.
        statistics: The pixel statistics that the model was trained with.
        device: The device of the result.
        padded: If true, pad the image to a square at its right or bottom edge. Otherwise stretch it.

    Returns:
        Shape (1, 3, image_size, image_size).
    """
    standardized = (image - np.array(statistics.mean)) / np.array(statistics.std)
    if padded:
        height, width = image.shape[:2]
        standardized = np.pad(standardized, ((0, max(width - height, 0)), (0, max(height - width, 0)), (0, 0)))
    batch = torch.tensor(standardized, dtype=torch.float32, device=device).permute(2, 0, 1)[None]
    return functional.interpolate(batch, (image_size, image_size), mode="bicubic", antialias=True)
