"""The training recipe of a surface model. Field names are YAML keys."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from gensec_models.base.limits import MAX_OUTPUT_POINTS, OBJECT_POINT_COUNT
from gensec_models.base.schema import DimensionSize, LayerCount, ScheduleLength
from gensec_models.nn.schedule import Recipe, Schedule
from gensec_models.pointcodec.recipe import Augmentation, TokenCount, TransformerSizes

SURFACE_RECIPE_DIR = Path(__file__).parents[1] / "surface_recipes"


class SurfaceSizes(TransformerSizes):
    """Architecture of a surface model.

    Attributes:
        tokens: The base model's `tokens`.
        base_width: The base model's `width`.
        fitter_layers: Number of transformer layers in the symbol fitter.
        decoder_layers: Number of transformer layers in the surface decoder.
        point_width: Hidden width of the networks that move anchors and points.
        sampling_steps: Default number of denoising steps.
    """

    tokens: TokenCount
    base_width: DimensionSize
    fitter_layers: LayerCount
    decoder_layers: LayerCount
    point_width: DimensionSize
    sampling_steps: DimensionSize


class SurfaceStage(Schedule):
    """One training stage of a surface model.

    Attributes:
        kind: `turns` trains the orientation scorer. `patches` trains the symbol fitter, the anchors and their disks.
            `diffusion` trains the denoiser.
        steps: Length of the stage in optimizer steps.
        points: Number of surface points to decode for the loss.
        thinness_weight: Weight of `compute_thickness_loss` in a `diffusion` stage.
    """

    kind: Literal["turns", "patches", "diffusion"]
    steps: ScheduleLength
    points: int = Field(default=OBJECT_POINT_COUNT, ge=OBJECT_POINT_COUNT, le=MAX_OUTPUT_POINTS)
    thinness_weight: float = Field(default=0, ge=0)


class SurfaceRecipe(Recipe):
    """The training recipe of a surface model.

    Attributes:
        base: Name or path of the weights of the base model, which has the token design and stays frozen.
        architecture: The sizes of the added networks.
        augmentation: The data augmentation of all stages.
        stages: The training stages, in order.
    """

    base: str
    architecture: SurfaceSizes
    augmentation: Augmentation
    stages: tuple[SurfaceStage, ...] = Field(min_length=1)
