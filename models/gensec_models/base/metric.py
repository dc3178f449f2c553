"""Quality metrics: the values of one frame, and how each metric is displayed and ranked."""

import re
from typing import NamedTuple

Scores = dict[str, float | None]
"""Metric values by name. None marks a value that is undefined or not finite."""

_HIGHER_IS_BETTER_PATTERN = re.compile(r"snr|ssim|accuracy|f_?score|iou", re.IGNORECASE)


class Metric(NamedTuple):
    """How a metric is displayed and ranked. Sweep results store these fields under the same names.

    Attributes:
        title: The name in tables and on plot axes.
        unit: The unit after a value, such as `dB`.
        pattern: The format specification of a value, such as `.2f`.
        in_thousandths: Whether tables show the value multiplied by 1,000.
        higher_is_better: Whether a larger value means better quality.
        never_negative: Whether zero is a lower bound, to which confidence intervals are clipped.
    """

    title: str
    unit: str = ""
    pattern: str = ".4g"
    in_thousandths: bool = False
    higher_is_better: bool = False
    never_negative: bool = False

    @property
    def scale(self) -> float:
        """The factor by which tables multiply a value."""
        return 1e3 if self.in_thousandths else 1.0

    def cost(self, value: float) -> float:
        """Return `value`, negated if higher is better, so that the best result has the lowest cost."""
        return -value if self.higher_is_better else value


def infer_metric(name: str) -> Metric:
    """Describe a metric from its name alone: lower is better, except for names like PSNR, SSIM and accuracy."""
    return Metric(title=name, higher_is_better=bool(_HIGHER_IS_BETTER_PATTERN.search(name)))
