"""The training task of the image codecs."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from gensec_models.imagecodec.model import ImageModel
from gensec_models.imagecodec.recipe import RECIPE_DIR, ImageRecipe
from gensec_models.imagecodec.weights import IMAGE_WEIGHTS, ImageWeightsMetadata
from gensec_models.training.image_crops import draw_crops, load_photos
from gensec_models.training.image_loss import compute_image_loss
from gensec_models.training.task import Phase, Task, compute_fingerprint, draw_torch_seed

# An untrained model's linear transform is fitted to this many crops, of this many pixels a side.
_BASIS_CROP_COUNT = 600
_BASIS_CROP_SIZE = 64


class ImageTask(Task):
    """Trains an image codec on any directory of photos. All are used for training, so there is no validation."""

    recipe_class = ImageRecipe
    recipe_directory = RECIPE_DIR
    weights_format = IMAGE_WEIGHTS

    recipe: ImageRecipe
    model: ImageModel

    def __init__(self, recipe: ImageRecipe, data_directory: Path) -> None:
        super().__init__(recipe, data_directory)
        self._photos = load_photos(data_directory)
        self.phases = [Phase(kind=recipe.architecture.design, step_count=recipe.steps, schedule=recipe.schedule)]
        self.data_fingerprint = compute_fingerprint(self._photos.permute(0, 2, 3, 1).numpy())

    def initialize_from_data(self, rng: np.random.Generator) -> None:
        """Fit the model's linear transform to the principal components of the patches in random crops."""
        (photos,) = self.draw(_BASIS_CROP_COUNT, rng)
        generator = torch.Generator().manual_seed(draw_torch_seed(rng))
        self.model.fit_basis(draw_crops(photos, _BASIS_CROP_SIZE, self.recipe, generator))

    def get_bfloat16_modules(self) -> list[nn.Module]:
        """Return the task itself, so that the whole loss is autocast. The model keeps pixels in float32."""
        return [self]

    def draw(self, count: int, rng: np.random.Generator) -> list[Tensor]:
        """Draw `count` whole photos. `forward` crops them, which is much faster on a GPU than on its host."""
        return [self._photos[rng.integers(len(self._photos), size=count)]]

    def forward(self, batch: list[Tensor], rng: np.random.Generator, generator: torch.Generator) -> Tensor:
        """Compute the loss of one random crop of each photo."""
        (photos,) = batch
        with torch.autocast(generator.device.type, enabled=False):
            crops = draw_crops(photos, self.recipe.crop, self.recipe, generator)
        region_size = int(rng.choice(self.recipe.spans))
        return compute_image_loss(self.model, crops, self.recipe, region_size, generator)

    def export(self, path: Path) -> None:
        """Write the weights."""
        IMAGE_WEIGHTS.save(path, self.model, ImageWeightsMetadata(recipe=self.recipe))
