"""The surface model and its weights file."""

from pathlib import Path

from torch import nn

from gensec_models.base.errors import InputError
from gensec_models.nn.stored_model import Weights, WeightsFormat, WeightsMetadata
from gensec_models.pointcodec.surface.decoder import SurfaceDecoder
from gensec_models.pointcodec.surface.orientation import OrientationScorer
from gensec_models.pointcodec.surface.recipe import SurfaceRecipe, SurfaceSizes
from gensec_models.pointcodec.surface.symbol_fitter import SymbolFitter

SURFACE_WEIGHTS_DIR = Path(__file__).parents[1] / "surface_weights"


class SurfaceModel(nn.Module):
    """The three networks that extend a base model.

    The symbols remain valid for the base model alone, so transmitter and receiver need not both use a surface model.

    Attributes:
        orienter: Selects the rotation of the object at the transmitter.
        fitter: Corrects the symbols at the transmitter.
        decoder: Generates the surface at the receiver.
    """

    def __init__(self, sizes: SurfaceSizes) -> None:
        super().__init__()
        self.orienter = OrientationScorer(sizes.width)
        self.fitter = SymbolFitter(sizes)
        self.decoder = SurfaceDecoder(sizes)


class SurfaceMetadata(WeightsMetadata):
    """The description in the weights file of a surface model.

    Attributes:
        recipe: The recipe with which it was trained.
        base_sha256: Hash of the weights file of the base model on which it was trained.
    """

    recipe: SurfaceRecipe
    base_sha256: str


SURFACE_WEIGHTS = WeightsFormat(
    family="a surface model",
    metadata_key="gensec_surface",
    metadata_class=SurfaceMetadata,
    build_model=SurfaceModel,
    shipped_directory=SURFACE_WEIGHTS_DIR,
)


def load_surface_weights(base_sha256: str, surface: str) -> Weights[SurfaceModel, SurfaceMetadata] | None:
    """Load the surface model that the option `--surface` selects for a base model.

    Args:
        base_sha256: Hash of the base model's weights file.
        surface: A path, `off`, or `auto` for the shipped surface model if it was trained on this base model.

    Returns:
        The weights, or None if no surface model applies.

    Raises:
        InputError: If an explicitly selected surface model cannot be read, or was trained on another base model.
    """
    if surface == "off":
        return None
    weights = SURFACE_WEIGHTS.load("surface" if surface == "auto" else surface)
    if weights.metadata.base_sha256 == base_sha256:
        return weights
    if surface == "auto":
        return None
    raise InputError(
        f"surface={surface} was trained on other base weights (base={weights.metadata.recipe.base} in its recipe); "
        "select those with --model, or use --surface off"
    )
