"""The settings of `gensec scene`, grouped by the steps that depend on them.

The field names of the groups are stored as the `inputs` of each step.json.
"""

from typing import Literal

from gensec.phy.channel_models import ChannelModelName
from gensec_models.base.schema import Settings


class FittingConfig(Settings):
    """How each radiance field is fitted."""

    steps: int
    """The number of optimization steps."""
    seed: int


class PromptConfig(Settings):
    """Which object to extract, and the pretrained models that find it."""

    view: str | None
    """The name of the photo to which the prompt refers."""
    points: tuple[tuple[float, float], ...]
    """Pixels (x, y) on the object, at the original size of the photo's file."""
    text: str | None
    """A description of the object, as an alternative to `points`."""
    choice: int = 1
    """Which of the prompt's candidate masks to use, counted from 1."""
    prompted_views: int
    """The number of views that the segmenter processes while the mask is lifted to 3D."""
    segmenter: str
    """The name or directory of a Segment Anything (SAM) model."""
    detector: str
    """The name or directory of the OWL-ViT model that finds `text`."""

    @property
    def is_empty(self) -> bool:
        """Whether the user gave neither points nor a text."""
        return not (self.points or self.text)


class SceneLinkConfig(Settings):
    """The simulated channel over which the object is sent."""

    channel: ChannelModelName
    snr_db: float
    seed: int


class MetricModels(Settings):
    """The names or directories of the pretrained models behind the semantic metrics."""

    backbone: str | None
    """The DINOv2 model for the cosine similarity of image features. None omits that metric."""
    captioner: str | None
    """The BLIP model that captions the views. None omits the caption metrics."""
    embedder: str
    """The BERT model for the cosine similarity of captions."""


class SceneConfig(Settings):
    """All settings of one run of `gensec scene`."""

    image_size: int
    """The side length in pixels to which photos are shrunk."""
    fitting: FittingConfig
    prompt: PromptConfig
    view_count: int
    """The number of views of the object that are rendered and sent."""
    codec: str
    """The image codec that sends the views, as for `--codec`."""
    dense_rate: int | None = None
    """The number of real symbols for sending the object as a scan. With None, the dense codec chooses."""
    link: SceneLinkConfig
    metric_models: MetricModels
    last_step: Literal["field", "object", "link", "scores"]
