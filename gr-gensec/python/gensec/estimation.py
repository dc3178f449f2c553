"""Looks up channel estimators by name. The learned ones need PyTorch, so they are created here, outside the modem."""

from pathlib import Path

from gensec.phy.estimation.estimators import Estimator, estimate_fixed_mmse, estimate_least_squares, estimate_lmmse
from gensec.phy.estimation.sparse import estimate_amp, estimate_omp
from gensec_models.base.errors import InputError
from gensec_models.estimation.recipe import WEIGHTS_DIR, EstimatorArchitecture

_CLASSICAL_ESTIMATORS: dict[str, Estimator] = {
    "lmmse": estimate_lmmse,
    "ls": estimate_least_squares,
    "mmse": estimate_fixed_mmse,
    "omp": estimate_omp,
    "amp": estimate_amp,
}
_BUNDLED_WEIGHTS_NAMES = {"mlp": "mlp", "unet": "unet", "cgan": "gdce", "gdce": "gdce", "gdce-plain": "gdce-plain"}
"""The stem of each learned estimator's weights file. `cgan` is `gdce` without its diffusion refinement."""
ESTIMATOR_NAMES = (*_CLASSICAL_ESTIMATORS, "smoothers", *_BUNDLED_WEIGHTS_NAMES)
"""The names that `--estimator` accepts. `smoothers` averages the learned estimators' inputs, without a network."""


def find_weights_file(name_or_path: str) -> Path | None:
    """Return the path of an estimator's weights, or None if it has no trained weights.

    Raises:
        InputError: If `name_or_path` is neither one of `ESTIMATOR_NAMES` nor an existing file.
    """
    if name_or_path in _BUNDLED_WEIGHTS_NAMES:
        return WEIGHTS_DIR / f"{_BUNDLED_WEIGHTS_NAMES[name_or_path]}.safetensors"
    if name_or_path in ESTIMATOR_NAMES:
        return None
    path = Path(name_or_path)
    if not path.is_file():
        raise InputError(f"estimator {name_or_path} is neither a weights file nor one of {', '.join(ESTIMATOR_NAMES)}")
    return path


def open_estimator(name_or_path: str) -> Estimator:
    """Create a channel estimator for a `Receiver` or a `WaveformAir`.

    Args:
        name_or_path: One of `ESTIMATOR_NAMES`, or the path of a weights file, as for `--estimator`.

    Raises:
        InputError: If there is no such estimator or file.
    """
    if name_or_path in _CLASSICAL_ESTIMATORS:
        return _CLASSICAL_ESTIMATORS[name_or_path]
    weights_path = find_weights_file(name_or_path)

    # Imported here, so that the classical estimators do not load PyTorch.
    from gensec_models.estimation.estimator import LearnedEstimator
    from gensec_models.estimation.model import EstimatorModel
    from gensec_models.estimation.weights import ESTIMATOR_WEIGHTS

    model = ESTIMATOR_WEIGHTS.load(str(weights_path)).model if weights_path else EstimatorModel(EstimatorArchitecture())
    return LearnedEstimator(model, refine=name_or_path != "cgan")
