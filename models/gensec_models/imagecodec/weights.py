"""The weights file format of the image models: safetensors, with the training recipe in the metadata."""

from pathlib import Path

from gensec_models.imagecodec.model import ImageModel
from gensec_models.imagecodec.recipe import ImageRecipe
from gensec_models.nn.stored_model import WeightsFormat, WeightsMetadata

WEIGHTS_DIR = Path(__file__).with_name("weights")


class ImageWeightsMetadata(WeightsMetadata):
    """The metadata of an image model's weights file. The model is rebuilt from the recipe's architecture."""

    recipe: ImageRecipe


IMAGE_WEIGHTS = WeightsFormat("an image codec", "gensec_image", ImageWeightsMetadata, ImageModel, WEIGHTS_DIR)
"""Loads and saves image models, and finds the bundled ones by name."""
