"""The weights file of a learned channel estimator."""

from gensec_models.estimation.model import EstimatorModel
from gensec_models.estimation.recipe import WEIGHTS_DIR, EstimatorRecipe
from gensec_models.nn.stored_model import WeightsFormat, WeightsMetadata


class EstimatorMetadata(WeightsMetadata):
    """The description in the weights file of a channel estimator.

    Attributes:
        recipe: The recipe with which it was trained.
        examples: Number of examples in the training set.
    """

    recipe: EstimatorRecipe
    examples: int


ESTIMATOR_WEIGHTS = WeightsFormat(
    family="a channel estimator",
    metadata_key="gensec_estimator",
    metadata_class=EstimatorMetadata,
    build_model=EstimatorModel,
    shipped_directory=WEIGHTS_DIR,
)
