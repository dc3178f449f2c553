"""Sweeps that release 0.2.0 stored. They name no PHY format and do not describe their metrics."""

import re
from collections.abc import Mapping
from typing import Any

from gensec.phy.config import FORMAT_1
from gensec.sweeps.config import SweepConfig
from gensec_models.base.metric import Metric, infer_metric
from gensec_models.clouds.scan_modality import Scans
from gensec_models.images.modality import Pictures

_KNOWN_METRICS = {**Scans.known_metrics, **Pictures.known_metrics, "nmse_db": Metric(title="NMSE", unit="dB")}
_FORMAT_2_PATTERN = re.compile(rb'"air": .*"version": 2')


def parse_stored_config(stored_values: Mapping[str, Any]) -> SweepConfig:
    """Validate the `sweep` entry of a journal or of results.json. Without the key `air`, it used PHY format 1."""
    return SweepConfig.model_validate({"air": FORMAT_1, **stored_values})


def describe_legacy_metric(name: str) -> Metric:
    """Describe a metric of a results.json that has no `metrics` entry."""
    return _KNOWN_METRICS.get(name) or infer_metric(name)


def adapt_config_to_journal(sweep: SweepConfig, journal_header: bytes, is_simulated: bool) -> SweepConfig:
    """Return the settings with which to resume a journal, so that new points are comparable to its stored points.

    Args:
        sweep: The settings that the user gave.
        journal_header: The first line of the journal, or empty for a new sweep.
        is_simulated: False for a sweep over radios, which keeps the PHY format of `sweep`.

    Returns:
        `sweep` itself for a new sweep, or if the header names PHY format 2. Otherwise a copy with the behavior of
        release 0.2.0: PHY format 1, and equal rates instead of equal airtime.
    """
    if not journal_header or _FORMAT_2_PATTERN.search(journal_header):
        return sweep
    phy_config = sweep.air.model_copy(update={"version": 1}) if is_simulated else sweep.air
    return sweep.model_copy(update={"air": phy_config, "equal_airtime": False})
