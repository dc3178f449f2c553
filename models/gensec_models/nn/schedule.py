"""The parts that the training recipes of all model families share. Field names are YAML keys."""

from typing import Literal

from pydantic import Field, PositiveFloat

from gensec_models.base.schema import DimensionSize, ScheduleLength, Settings


class Recipe(Settings):
    """Base class of training recipes. Each model family adds an `architecture` and its training settings.

    Attributes:
        name: Identifies the recipe in labels and messages.
        start_from: Name or path of the weights to fine-tune, or None to train from scratch.
        checkpoint_every: Number of training steps between checkpoints.
    """

    name: str
    start_from: str | None = None
    checkpoint_every: ScheduleLength = 500


class Schedule(Settings):
    """Optimizer settings and learning-rate schedule of one training stage.

    Attributes:
        batch: Number of examples in one step, summed over all processes.
        learning_rate: Peak learning rate of Adam or AdamW.
        matrix_learning_rate: Peak learning rate of Muon, which then trains the large weight matrices. With None, AdamW
            trains all parameters.
        weight_decay: Decoupled weight decay of Muon or AdamW.
        warmup_share: Fraction of the steps over which the learning rate rises to its peak.
        decay: Shape of the learning-rate decay.
    """

    batch: DimensionSize
    learning_rate: PositiveFloat
    matrix_learning_rate: PositiveFloat | None = None
    weight_decay: float = Field(ge=0)
    warmup_share: float = Field(default=0.01, gt=0, lt=0.4)
    decay: Literal["cosine", "linear"] = "cosine"
