"""The training recipe of the point codec: its architecture, data augmentation and stages. Field names are YAML keys."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from gensec_models.base.limits import OBJECT_POINT_COUNT
from gensec_models.base.schema import DimensionSize, LayerCount, ScheduleLength, Settings
from gensec_models.nn.schedule import Recipe, Schedule

RECIPE_DIR = Path(__file__).with_name("recipes")

Probability = Annotated[float, Field(ge=0, le=1)]
TokenCount = Literal[8, 16, 32, 64, 128, 256]


class TransformerSizes(Settings):
    """Sizes that all transformers of a model share.

    Attributes:
        width: Number of channels of a token.
        heads: Number of attention heads.
    """

    width: DimensionSize
    heads: DimensionSize

    @model_validator(mode="after")
    def _check_heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width={self.width} must be a multiple of heads={self.heads}")
        return self


class CommonSizes(TransformerSizes):
    """Sizes that the token design and the pooled design share.

    Attributes:
        patches: Number of patches into which the semantic encoder groups the points.
        patch_points: Number of points in a patch.
        pointnet_width: Hidden width of the PointNet that embeds a patch.
        patch_layers: Number of transformer layers over the patches.
        adaptation_stages: Number of adaptation components of each type (SAC, RAC and FAC).
        denoiser_widths: Hidden widths of the diffusion decoder's denoiser.
        sampling_steps: Default number of denoising steps.
    """

    patches: int = Field(ge=32, le=OBJECT_POINT_COUNT)
    patch_points: int = Field(ge=1, le=OBJECT_POINT_COUNT)
    pointnet_width: DimensionSize = Field(ge=2)
    patch_layers: LayerCount
    adaptation_stages: LayerCount
    denoiser_widths: tuple[DimensionSize, ...]
    sampling_steps: DimensionSize


class TokenSizes(CommonSizes):
    """Architecture of the token design, whose tokens remain separate up to the channel code.

    Attributes:
        latent: Selects this design.
        tokens: Number of tokens, and of point groups.
        encoder_layers: Number of transformer layers over the tokens before the channel.
        decoder_layers: Number of transformer layers over the tokens after the channel.
        noise_scale: Unit of the diffused offsets, in RMS radii of the object.
    """

    latent: Literal["tokens"] = "tokens"
    tokens: TokenCount
    encoder_layers: LayerCount
    decoder_layers: LayerCount
    noise_scale: PositiveFloat


class PooledSizes(CommonSizes):
    """Architecture of GenSeC-PC as published, whose latent is one pooled vector.

    Attributes:
        latent: Selects this design.
        tokens: Always 1.
        local_width: Number of channels of a patch's feature before pooling (the paper's d2).
        feature_width: Number of channels of the pooled feature (d).
        condition_width: Number of channels to which the SNR and the rate are expanded (L).
        diffusion_steps: Number of steps of the forward diffusion process.
        betas: Variance of the noise that its first and its last step add. The schedule is linear between them.
        prediction: The output of the denoiser.
        sampler: The sampler that `auto` selects.
        wiener_gains: Whether the JSCC decoder attenuates each feature channel according to the frame's SNR and rate.
            The paper's decoder has no SNR input.
    """

    latent: Literal["pooled"] = "pooled"
    tokens: Literal[1] = 1
    local_width: DimensionSize
    feature_width: DimensionSize
    condition_width: DimensionSize
    diffusion_steps: int = Field(ge=2)
    betas: tuple[PositiveFloat, Annotated[float, Field(gt=0, lt=1)]]
    prediction: Literal["noise", "velocity"]
    sampler: Literal["rectified", "ddim"] = "rectified"
    wiener_gains: bool = False


class Augmentation(Settings):
    """The probability with which each augmentation is applied to a training object.

    Attributes:
        mirror: Mirror it randomly.
        axis_swap: Permute its axes.
        free_rotation: Rotate it randomly.
        stretched: Scale it unevenly along each axis, which changes its proportions and keeps flat faces flat.
        partial: Crop it to a partial scan.
        noisy: Add noise to its coordinates.
        keypoints: Give it the data set's keypoints, or geometric ones if the data set has none.
    """

    mirror: Probability = 0
    axis_swap: Probability = 0
    free_rotation: Probability = 0
    stretched: Probability = 0
    partial: Probability = 0
    noisy: Probability = 0
    keypoints: Probability = 0


class Stage(Schedule):
    """One training stage. docs/guides/training.md lists what each kind trains, and which of these fields it uses.

    Attributes:
        kind: Selects the loss and the trained networks.
        steps: Length of the stage in optimizer steps. Exactly one of `steps` and `epochs` must be set.
        epochs: Length of the stage in passes over the training set.
        hidden_share: Fraction of the patches that are masked.
        complete: Whether the target is the whole, clean object instead of the augmented input.
        transport_weight: Weight of the sliced Wasserstein loss.
        denoising_weight: Weight of the diffusion loss.
        time_segments: Number of intervals of the noise schedule, from each of which one step is drawn for each object.
        loss_points: Number of points of each object on which the loss is computed.
        chamfer_between: Whether eq. 28 compares the noises, as printed, or the shapes.
        sampling_steps: Number of DDIM steps inside the loss.
    """

    kind: Literal["joint", "pretrain", "dual_metric", "jscc_base", "jscc_pruned", "rectify"]
    steps: ScheduleLength | None = None
    epochs: ScheduleLength | None = None
    hidden_share: float = Field(default=0, ge=0, lt=1)
    complete: bool = False
    transport_weight: float = Field(default=0, ge=0)
    denoising_weight: float = Field(default=0, ge=0)
    time_segments: DimensionSize = 12
    loss_points: int = Field(default=OBJECT_POINT_COUNT, ge=8, le=OBJECT_POINT_COUNT)
    chamfer_between: Literal["noises", "shapes"] = "shapes"
    sampling_steps: DimensionSize = 8

    @model_validator(mode="after")
    def _check_exactly_one_length(self) -> Self:
        if (self.steps is None) == (self.epochs is None):
            raise ValueError(f"set either steps or epochs; got steps={self.steps} and epochs={self.epochs}")
        return self

    def get_step_count(self, object_count: int) -> int:
        """Return the number of optimizer steps for a training set of `object_count` objects, rounded up."""
        if self.steps is not None:
            return self.steps
        assert self.epochs is not None
        return (self.epochs * object_count + self.batch - 1) // self.batch


class PointRecipe(Recipe):
    """The training recipe of a point codec model.

    Attributes:
        architecture: The design and its sizes.
        basis_objects: Number of augmented objects to which the token design's `ShapeBasis` is fitted.
        augmentation: The data augmentation of all stages.
        stages: The training stages, in order.
    """

    architecture: TokenSizes | PooledSizes = Field(discriminator="latent")
    basis_objects: ScheduleLength = 60_000
    augmentation: Augmentation
    stages: tuple[Stage, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _check_stages_match_design(self) -> Self:
        latent = self.architecture.latent
        for stage in self.stages:
            if (stage.kind == "joint") != (latent == "tokens"):
                raise ValueError(
                    f"a stage with kind={stage.kind} cannot train latent={latent}; "
                    "use joint stages for latent=tokens, and the other kinds for latent=pooled"
                )
        return self
