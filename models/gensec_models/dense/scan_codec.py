"""The base class of the dense codec and of the digital baselines for scans."""

from collections.abc import Sequence

import numpy as np

from gensec_models.base.arrays import Item
from gensec_models.base.errors import InputError
from gensec_models.base.limits import DENSE_CODEC_RATES
from gensec_models.base.modality import Modality
from gensec_models.clouds.point_cloud import PointCloud
from gensec_models.clouds.scan import as_scan
from gensec_models.clouds.scan_modality import ScansOnly
from gensec_models.codecs.hybrid import Budget, HybridCodec
from gensec_models.codecs.interface import Received
from gensec_models.codecs.link_aware import LinkAwareCodec
from gensec_models.dense.rate_control import DEFAULT_ATTRIBUTE_FRACTIONS, estimate_full_resolution_rate
from gensec_models.fec.protection import Protection

_SMALL_RATE_STEP = 1024
_LARGE_RATE_STEP = 4096
"""An automatic rate above this is rounded to a multiple of it, and a smaller one to a multiple of the small step."""
_MIN_ATTRIBUTE_FRACTION = 0.05
_MAX_ATTRIBUTE_FRACTION = 0.9
_WARM_UP_SNR_DB = 10
_WARM_UP_RELIABILITY = 0.99


class ScanCodec(LinkAwareCodec):
    """A codec that takes every cloud as a scan. All of them choose the same automatic rate, for fair comparisons.

    Args:
        attributes: Whether colors or intensity are sent.
        attribute_share: The largest fraction of the budget that they may take, or None for the default of each kind.
    """

    rates: Sequence[int] = DENSE_CODEC_RATES
    modality: Modality = ScansOnly()

    def __init__(self, attributes: bool = True, attribute_share: float | None = None) -> None:
        if attribute_share is not None and not _MIN_ATTRIBUTE_FRACTION <= attribute_share <= _MAX_ATTRIBUTE_FRACTION:
            raise InputError(
                f"attribute_share={attribute_share} must be from {_MIN_ATTRIBUTE_FRACTION} to {_MAX_ATTRIBUTE_FRACTION}"
            )
        self.modality = ScansOnly(attributes)
        self._attribute_fraction = attribute_share

    def get_attribute_fraction(self, scan: Item) -> float:
        """Return the largest fraction of the budget that the scan's colors or intensity may take: 0 if it has none."""
        attribute_name = PointCloud.from_array(scan).attribute_name
        if attribute_name is not None and self._attribute_fraction is not None:
            return self._attribute_fraction
        return DEFAULT_ATTRIBUTE_FRACTIONS[attribute_name]

    def rate_for(self, item: Item, snr_db: float) -> int:
        """Return the rate at which the dense codec delivers this scan at about its own resolution."""
        budget = Budget(0, Protection.at(snr_db - HybridCodec.margin_db))
        exact_rate = estimate_full_resolution_rate(item, budget, self.get_attribute_fraction(item))
        step = _LARGE_RATE_STEP if exact_rate > _LARGE_RATE_STEP else _SMALL_RATE_STEP
        step_count = max(round(exact_rate / step), 1)
        return min(step_count * step, self.rates[-1])

    def _code_warm_up_scans(self) -> None:
        """Encode and decode two small scans, with and without colors, which loads or compiles the Numba kernels."""
        # The exponent spaces the points unevenly, so that they are not taken for a voxel grid.
        points = np.indices((40, 40, 1)).reshape(3, -1).T ** 1.1
        for scan in (as_scan(points, points), as_scan(points)):
            encoded = self.encode(scan, _WARM_UP_SNR_DB, _SMALL_RATE_STEP)
            reliability = np.full(len(encoded.symbols), _WARM_UP_RELIABILITY)
            self.decode(Received(encoded.symbols, reliability, encoded.side_info))
