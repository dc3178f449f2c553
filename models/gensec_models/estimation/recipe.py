"""The architecture and training recipe of a learned channel estimator. Field names are YAML keys."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, NonNegativeInt, model_validator

from gensec_models.base.schema import DimensionSize, ScheduleLength, Settings
from gensec_models.nn.schedule import Recipe

RECIPE_DIR = Path(__file__).with_name("recipes")
WEIGHTS_DIR = Path(__file__).with_name("weights")


class EstimatorArchitecture(Settings):
    """Architecture of a learned channel estimator.

    Attributes:
        network: The type of the generator.
        width: The base channel count, of which the networks' hidden widths are multiples.
        smoothers: Whether the networks also get the estimates of a bank of Wiener smoothers. Without them they get
            only the paper's inputs: the pilots and the received signal.
        refinement_steps: Number of steps of the diffusion model. With 0, there is no diffusion model.
    """

    network: Literal["unet", "mlp"] = "unet"
    width: int = Field(default=16, ge=2, le=256)
    smoothers: bool = True
    refinement_steps: int = Field(default=0, ge=0, le=100)


class EstimatorRecipe(Recipe):
    """The training recipe of a learned channel estimator.

    Attributes:
        estimator: The architecture.
        loss: The generator's loss: L1 plus an adversarial loss (`cgan`), or the squared error (`mse`).
        adversarial_weight: Weight of the adversarial loss, relative to L1.
        generator_steps: Number of optimizer steps that train the generator.
        diffusion_steps: Number of optimizer steps that then train the diffusion model.
        batch: Number of examples in one step.
        learning_rate: Peak learning rate of the generator and the diffusion model.
    """

    estimator: EstimatorArchitecture
    loss: Literal["cgan", "mse"]
    adversarial_weight: float = Field(default=0.01, ge=0)
    generator_steps: ScheduleLength
    diffusion_steps: NonNegativeInt = 0
    batch: DimensionSize = 128
    learning_rate: float = Field(default=2e-3, gt=0)

    @model_validator(mode="after")
    def _check_diffusion_settings_agree(self) -> Self:
        if bool(self.diffusion_steps) != bool(self.estimator.refinement_steps):
            raise ValueError(
                f"diffusion_steps={self.diffusion_steps} and refinement_steps={self.estimator.refinement_steps} "
                "must both be 0, or neither"
            )
        return self

    @property
    def architecture(self) -> EstimatorArchitecture:
        """The field `estimator`, under the name that the recipes of all model families share."""
        return self.estimator
