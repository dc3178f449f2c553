"""The content of a sweep's results.json, and the measured curves that are read from it."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from gensec import __version__
from gensec.sweeps.config import CurveConfig, SweepConfig
from gensec.sweeps.journal import ResumableSweep
from gensec.sweeps.legacy.release_0_2 import describe_legacy_metric, parse_stored_config
from gensec.sweeps.points import SweepPoint
from gensec_models.base.errors import InputError, reraise_as_input_error
from gensec_models.base.metric import Metric

RESULTS_NAME = "results.json"
_FORMAT_VERSION = 2
_DEFAULT_ELEMENT_NAME = "point"


@dataclass(frozen=True, kw_only=True)
class Trace:
    """One curve of a sweep with its measured points.

    Attributes:
        label: The text for legends and tables.
        points: The points, in the order of measurement. There is at least one.
        curve: The curve's settings.
        sweep: The settings of the sweep that it belongs to.
        metrics: How to display and rank each metric.
        provenance: The seed, the library versions and the hashes of the weights, as one line of text.
        sources_hash: A fingerprint of the objects. Traces with the same one can be compared object by object.
        element_name: What an object consists of: `point`, `pixel` or `value`.
        matches_airtime: Whether the curve got the airtime of its sweep's first curve.
    """

    label: str
    points: list[SweepPoint]
    curve: CurveConfig
    sweep: SweepConfig
    metrics: dict[str, Metric]
    provenance: str
    sources_hash: str | None = None
    element_name: str = _DEFAULT_ELEMENT_NAME
    matches_airtime: bool = False

    def with_label(self, label: str) -> Self:
        """Return a copy with `label`. If each point is the best of several variants, the label is made to say so."""
        variant_count = len(self.curve.best_of)
        if variant_count > 1:
            label += f", best of {variant_count} in hindsight"
        return replace(self, label=label)


def serialize_results(measured_sweep: ResumableSweep) -> dict[str, Any]:
    """Return the content of results.json for a sweep that has run."""
    metric_names = dict.fromkeys(name for point in measured_sweep.points for name in point.mean)
    library_versions = {name: version(name) for name in ("numpy", "scipy", "torch")}
    return {
        "format_version": _FORMAT_VERSION,
        "versions": {"gr-gensec": __version__, **library_versions},
        "sweep": measured_sweep.sweep.model_dump(),
        "codecs": measured_sweep.curve_descriptions,
        "curves": measured_sweep.describe_curve_inputs(),
        "metrics": {name: measured_sweep.describe_metric(name)._asdict() for name in metric_names},
        **measured_sweep.hardware_setup,
        "points": [asdict(point) for point in measured_sweep.points],
    }


def _format_label(curve: CurveConfig, description: dict[str, str]) -> str:
    """Join the label of a curve's codec or estimator with the settings that distinguish the curve."""
    # Without a codec, the description's label already is the estimator's name.
    estimator = curve.estimator if curve.codec else None
    return ", ".join(part for part in (description["label"], curve.label, estimator, curve.level) if part)


def _format_provenance(seed: int, versions: dict[str, str], description: dict[str, str]) -> str:
    """List the seed, the library versions and the hashes of a curve's weights."""
    parts = [f"seed {seed}"]
    parts += [f"{library} {library_version}" for library, library_version in versions.items()]
    parts += [f"{key.replace('_', ' ')} {value}" for key, value in description.items() if "sha256" in key]
    return ", ".join(parts)


def parse_traces(results: dict[str, Any]) -> list[Trace]:
    """Return a trace for each curve that has points in `results`, the content of any release's results.json."""
    sweep = parse_stored_config(results["sweep"])
    points = [SweepPoint(**fields) for fields in results["points"]]
    metrics = {name: describe_legacy_metric(name) for point in points for name in point.mean}
    metrics |= {name: Metric(**fields) for name, fields in results.get("metrics", {}).items()}
    curve_inputs = results.get("curves") or [{}] * len(sweep.curves)
    traces = []
    for index, (curve, description) in enumerate(zip(sweep.curves, results["codecs"], strict=True)):
        curve_points = [point for point in points if point.curve == index]
        if not curve_points:
            continue
        inputs = dict(curve_inputs[index])
        trace = Trace(
            label="",
            points=curve_points,
            curve=curve,
            sweep=sweep,
            metrics=metrics,
            provenance=_format_provenance(sweep.seed, results["versions"], description),
            sources_hash=inputs.get("objects"),
            element_name=inputs.get("element", _DEFAULT_ELEMENT_NAME),
            matches_airtime=inputs.get("matches_airtime", False),
        )
        traces.append(trace.with_label(_format_label(curve, description)))
    return traces


def _read_results_file(path: Path) -> list[Trace]:
    """Read the traces of one results.json."""
    with (
        reraise_as_input_error(f"{path}:", OSError),
        reraise_as_input_error(f"{path}: is not the results file of a sweep:", ValueError, LookupError, TypeError),
    ):
        results = json.loads(path.read_bytes())
        if results["format_version"] > _FORMAT_VERSION:
            raise InputError(
                f"{path}: has format_version={results['format_version']}, but this release reads up to "
                f"{_FORMAT_VERSION}; upgrade gr-gensec"
            )
        return parse_traces(results)


def read_traces(paths: Sequence[Path]) -> list[Trace]:
    """Read the curves of finished sweeps. A label that occurs more than once gets its directory's name appended.

    Args:
        paths: Directories of sweeps, or their results.json files.

    Raises:
        InputError: A file is missing, is not a sweep's results, or has the format of a later release.
    """
    traces_with_origin = []
    for path in paths:
        results_path = path / RESULTS_NAME if path.is_dir() else path
        directory_name = results_path.absolute().parent.name
        traces_with_origin += [(trace, directory_name) for trace in _read_results_file(results_path)]
    labels = [trace.label for trace, _ in traces_with_origin]
    return [
        replace(trace, label=f"{trace.label} ({directory_name})") if labels.count(trace.label) > 1 else trace
        for trace, directory_name in traces_with_origin
    ]
