"""The schema of the image codecs' training recipes. Field names are keys in YAML files and in stored weights."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from gensec_models.base.schema import DimensionSize, LayerCount, ScheduleLength, Settings
from gensec_models.nn.schedule import Recipe, Schedule

RECIPE_DIR = Path(__file__).with_name("recipes")


class ImageArchitecture(Settings):
    """The design and the layer sizes of an image model.

    Attributes:
        design: `ascm` has transformers on both sides, and a mask head that selects the features to send. The others
            have a deconvolution decoder and send every feature: `vit` has a transformer encoder, `cae` a convolutional
            one, and `vae` a convolutional one that also outputs variances.
        width: The number of channels per token.
        encoder_layers: The number of layers in the semantic encoder.
        decoder_layers: The number of layers in the semantic decoder.
        jscc_layers: The number of attention layers in the channel encoder; with 0, it is one feed-forward network.
            Attention layers know the mask, and can encode dropped features into the ones that are sent.
    """

    design: Literal["ascm", "vit", "cae", "vae"]
    width: DimensionSize = Field(ge=32, multiple_of=32)
    encoder_layers: LayerCount
    decoder_layers: LayerCount
    jscc_layers: int = Field(default=0, ge=0, le=64)


class ImageRecipe(Recipe):
    """The architecture and the training settings of an image model.

    Attributes:
        architecture: The design and its layer sizes.
        schedule: The batch size and the optimizer's settings.
        steps: The number of optimizer steps.
        crop: The side length of the square training crops, in pixels.
        cut_out_share: The fraction of crops that get a random alpha outline, as extracted objects have.
        distorted_share: The fraction of crops that are randomly rotated, downscaled and recolored. This augmentation
            compensates for a dataset of similar photos.
        highest_snr_db: Training draws its SNRs from -5 dB up to this value.
        distillation_weight: The loss weight of the divergence between the teacher's and the student's decoded tokens.
        taught_share: The fraction of each batch that is also sent unmasked, as the teacher for distillation.
        spans: Each step draws from this list the side length, in blocks, of the squares that have one common mask
            level. The codec never uses a smaller span than the smallest one here.
    """

    architecture: ImageArchitecture
    schedule: Schedule
    steps: ScheduleLength
    crop: DimensionSize = Field(ge=32, multiple_of=16)
    cut_out_share: float = Field(default=0.7, ge=0, le=1)
    distorted_share: float = Field(default=1, ge=0, le=1)
    highest_snr_db: float = Field(default=25, gt=-5, le=25)
    distillation_weight: float = Field(default=0.05, ge=0)
    taught_share: float = Field(default=1, gt=0, le=1)
    spans: list[Literal[1, 2, 4, 8, 16]] = Field(default=[1], min_length=1)
