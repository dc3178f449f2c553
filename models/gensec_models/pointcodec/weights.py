"""The weights file of the point codec, whose metadata holds the recipe and a table of validation results."""

from pathlib import Path

import numpy as np

from gensec_models.base.schema import Settings
from gensec_models.nn.stored_model import WeightsFormat, WeightsMetadata
from gensec_models.pointcodec.model import PointModel
from gensec_models.pointcodec.recipe import PointRecipe

WEIGHTS_DIR = Path(__file__).with_name("weights")


class QualityTable(Settings):
    """Mean Chamfer distance (CD) on the validation split, over a symbol-level AWGN channel.

    Attributes:
        rates: Real symbol counts, in ascending order.
        snrs_db: SNRs, in ascending order.
        cd: One row for each rate, and one column for each SNR.
    """

    rates: tuple[int, ...]
    snrs_db: tuple[float, ...]
    cd: tuple[tuple[float, ...], ...]

    def interpolate_cd(self, rate: int, snr_db: float) -> float:
        """Return the expected CD at one of the `rates`, by linear interpolation of log(CD) over the SNR."""
        log_cds = np.log(self.cd[self.rates.index(rate)])
        return float(np.exp(np.interp(snr_db, self.snrs_db, log_cds)))

    def choose_rate(self, snr_db: float, target_cd: float) -> int:
        """Return the smallest rate whose expected CD at `snr_db` is at most `target_cd`, or else the largest rate."""
        for rate in self.rates:
            if self.interpolate_cd(rate, snr_db) <= target_cd:
                return rate
        return self.rates[-1]


class PointMetadata(WeightsMetadata):
    """The description in the weights file of a point codec model."""

    recipe: PointRecipe
    quality: QualityTable


POINT_WEIGHTS = WeightsFormat(
    family="a point-cloud model",
    metadata_key="gensec",
    metadata_class=PointMetadata,
    build_model=PointModel,
    shipped_directory=WEIGHTS_DIR,
)
load_weights = POINT_WEIGHTS.load
save_weights = POINT_WEIGHTS.save
