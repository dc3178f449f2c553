"""Whether keypoints help a model whose patches are masked, or that gets half an object: `gensec bench masking`."""

from collections.abc import Sequence

import numpy as np

from gensec.terminal import print_table
from gensec_models.base.arrays import FloatArray
from gensec_models.base.limits import OBJECT_POINT_COUNT
from gensec_models.clouds.dataset import DatasetSplit
from gensec_models.pointcodec.weights import load_weights
from gensec_models.training.augmentation import draw_geometric_keypoints
from gensec_models.training.point_validation import AwgnCondition, measure_chamfer_distances
from gensec_tools.bench.point_codec import crop_to_halves

_MASKED_FRACTIONS = (0, 0.25, 0.5, 0.8)
_NO_CHANNEL = AwgnCondition(0, 0)


def measure_masking(models: Sequence[str], clouds: FloatArray, seed: int) -> None:
    """Print the CD without a channel, as in GenSeC-PC's figure 7. Half an object is scored against itself.

    Args:
        models: Weights of the point codec, by name or path.
        clouds: The objects, shape (object_count, point_count, 3).
        seed: Seeds the cropping and the keypoints.
    """
    rng = np.random.default_rng(seed)
    inputs = {"whole": clouds[:, :OBJECT_POINT_COUNT], "half": crop_to_halves(clouds, rng)}
    splits = {}
    for input_label, input_clouds in inputs.items():
        keypoints = np.array([draw_geometric_keypoints(cloud, rng) for cloud in input_clouds])
        splits[input_label, "none"] = DatasetSplit(input_clouds)
        splits[input_label, "geometric"] = DatasetSplit(input_clouds, keypoints)

    rows = []
    for model in models:
        network = load_weights(model).model
        for labels, split in splits.items():
            mean_cds = [
                measure_chamfer_distances(network, split, [_NO_CHANNEL], masked_fraction=fraction).mean()
                for fraction in _MASKED_FRACTIONS
            ]
            rows.append([model, *labels, *(f"{1e3 * cd:.2f}" for cd in mean_cds)])
    print_table(["CD e-3", "object", "keypoints", *(f"{fraction:.0%} masked" for fraction in _MASKED_FRACTIONS)], rows)
