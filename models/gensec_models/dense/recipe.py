"""The schema of the dense codec's recipes: the sizes of its three networks, and how they are trained.

The field names are keys in recipe files and in the metadata of weights files.
"""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from gensec_models.base.schema import DimensionSize, LayerCount, ScheduleLength, Settings
from gensec_models.nn.schedule import Recipe, Schedule
from gensec_models.nn.stored_model import WeightsMetadata

RECIPE_DIR = Path(__file__).with_name("recipes")
WEIGHTS_DIR = Path(__file__).with_name("weights")


class DenseSizes(Settings):
    """The architecture of a DenseModel.

    Attributes:
        width: The number of features of each block in the geometry model.
        semantic_layers: The number of layers of the semantic encoder.
        jscc_layers: The number of layers of the joint source-channel (JSCC) encoder.
        decoder_layers: The number of layers of the JSCC decoder.
        skeleton_width: The number of hidden units of the octree's entropy model.
        diffusion_width: The number of hidden units of the surface denoiser.
    """

    width: DimensionSize
    semantic_layers: LayerCount
    jscc_layers: LayerCount
    decoder_layers: LayerCount
    skeleton_width: DimensionSize
    diffusion_width: DimensionSize


class DenseStage(Schedule):
    """The training of one network. The inherited field `batch` counts blocks.

    Attributes:
        kind: The network; `skeleton` is the octree's entropy model. `diffusion` trains on the output of the geometry
            model, so it must come after `geometry`.
        steps: The number of optimizer steps.
    """

    kind: Literal["skeleton", "geometry", "diffusion"]
    steps: ScheduleLength


class DenseRecipe(Recipe):
    """The architecture and training procedure of a DenseModel.

    Attributes:
        architecture: The sizes of the networks.
        stages: The training stages, in order.
        pieces: The approximate number of surface regions that are voxelized before the first step, as the training
            set. Each takes up to a megabyte of memory.
        block_sides: The block sizes, in voxels along an edge. Each training step draws one of them.
    """

    architecture: DenseSizes
    stages: list[DenseStage] = Field(min_length=1)
    pieces: ScheduleLength
    block_sides: list[Annotated[int, Field(ge=2, le=32)]] = Field(min_length=1)


class DenseMetadata(WeightsMetadata):
    """The metadata of a weights file: the recipe that it was trained with."""

    recipe: DenseRecipe
