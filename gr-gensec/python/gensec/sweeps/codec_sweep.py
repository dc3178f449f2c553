"""Sweeps whose curves are codecs: reading their objects, and measuring their points in simulation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from math import inf
from pathlib import Path
from typing import Any

import numpy as np

from gensec.estimation import open_estimator
from gensec.link.air import Air, WaveformAir
from gensec.link.sender import check_header_setting, check_rate
from gensec.phy.impairments import parse_impairments
from gensec.runs import fingerprints
from gensec.runs.codec_evaluator import CodecEvaluator
from gensec.runs.ledger import Entry
from gensec.runs.records import FrameRecord
from gensec.sweeps.airtime_matching import AirtimeMatcher
from gensec.sweeps.conditions import (
    create_symbol_air,
    make_channel_settings,
    select_steady_state_parameters,
    simulate_delayed_feedback,
)
from gensec.sweeps.config import AUTO_RATE, DEFAULT_ESTIMATOR, CurveConfig, SweepConfig
from gensec.sweeps.curve_codecs import create_codec_variants, describe_codec_variants, supports_rates
from gensec.sweeps.journal import ResumableSweep, read_journal_header
from gensec.sweeps.nmse_sweep import NmseSweep, describe_estimator
from gensec.sweeps.points import PointRequest, SweepPoint, summarize_frames
from gensec.terminal import print_info
from gensec_models.base.arrays import FloatArray
from gensec_models.base.errors import InputError
from gensec_models.base.medium import Source, format_outlier_warning, list_skipped_files
from gensec_models.base.metric import Metric, Scores
from gensec_models.base.modality import ItemSize
from gensec_models.clouds.dataset import load_split
from gensec_models.clouds.scan import is_scan
from gensec_models.codecs.dispatch import CodecOrDispatcher
from gensec_models.codecs.interface import CodecBase, get_modality

_METRICS_THAT_NEED_EMD = ("emd", "mse")
"""These use the point matching of the earth mover's distance, which is computed only if a sweep shows them."""


def wrap_clouds_as_sources(clouds: FloatArray) -> list[Source]:
    """Turn clouds of shape (cloud_count, point_count, 3) into objects to send, with numbered file names."""
    return [Source(Path(f"object-{index}.ply"), cloud, original=cloud) for index, cloud in enumerate(clouds)]


def _read_sources(sweep: SweepConfig, codec: CodecOrDispatcher, warnings: list[str]) -> list[Source]:
    """Read up to `sweep.objects` evenly spaced objects of the sweep's data. Add skipped files to `warnings`."""
    is_dataset = len(sweep.data) == 1 and Path(sweep.data[0], f"{sweep.split}.npy").is_file()
    if is_dataset:
        sources = wrap_clouds_as_sources(load_split(Path(sweep.data[0]), sweep.split).clouds)
    else:
        sources = codec.read_sources(sweep.data)
        warnings.extend(list_skipped_files(sweep.data, [source.path for source in sources]))
    count = min(sweep.objects or len(sources), len(sources))
    return [sources[index * len(sources) // count] for index in range(count)]


def _accepts_sources(codec: CodecBase, reader: CodecBase, sources: list[Source]) -> bool:
    """Return whether `codec` can encode `sources` as the codec `reader` has read them."""
    capabilities = codec.capabilities
    has_same_file_types = get_modality(codec).suffixes == get_modality(reader).suffixes
    return has_same_file_types and all(
        capabilities.accepts_shared_scans if is_scan(source.item) else capabilities.accepts_shared_objects
        for source in sources
    )


def _read_curve_sources(sweep: SweepConfig, codecs: list[CodecOrDispatcher], warnings: list[str]) -> list[list[Source]]:
    """Read the objects of each curve. Where it can, a baseline gets those of the first codec that is no baseline."""
    reader = next((codec for codec in codecs if not codec.capabilities.supports_airtime_matching), codecs[0])
    shared_sources = _read_sources(sweep, reader, warnings)
    curve_sources = []
    for codec in codecs:
        if codec is reader or _accepts_sources(codec, reader, shared_sources):
            curve_sources.append(shared_sources)
        else:
            curve_sources.append(_read_sources(sweep, codec, warnings))
    return curve_sources


def _list_source_warnings(sources: Sequence[Source]) -> list[str]:
    """Return the messages about how the sources' files were interpreted, and about outliers that were dropped."""
    warnings = [source.note for source in sources if source.note]
    for source in sources:
        if source.outliers_dropped:
            warnings.append(format_outlier_warning(source.path, source.outliers_dropped))
    return warnings


class CodecSweep(ResumableSweep):
    """The base class of sweeps whose curves are codecs. It creates the codecs and reads their objects.

    Args:
        sweep: The settings.
        output_directory: The directory of the results, which may hold a journal to resume.
        allow_auto_rate: Set it if the user has named no rate. Then `sweep.rates` is replaced by the automatic rate
            if it does not suit the first codec, as for scans and images.

    Attributes:
        evaluators: For each curve, one evaluator for each of its `best_of` variants.
        item_sizes: For each curve, the size of each of its objects.
    """

    def __init__(self, sweep: SweepConfig, output_directory: Path, allow_auto_rate: bool = False) -> None:
        journal_header = read_journal_header(output_directory)
        needs_emd = sweep.metric in _METRICS_THAT_NEED_EMD
        curve_variants = [create_codec_variants(curve, journal_header, needs_emd) for curve in sweep.curves]
        first_variants = [variants[0] for variants in curve_variants]
        warnings: list[str] = []
        curve_sources = _read_curve_sources(sweep, first_variants, warnings)
        if allow_auto_rate and not supports_rates(first_variants[0], curve_sources[0][0], sweep.rates):
            sweep = sweep.model_copy(update={"rates": (AUTO_RATE,)})

        self.sweep = sweep
        self.curve_descriptions = []
        self.evaluators: list[list[CodecEvaluator]] = []
        self.item_sizes: list[list[ItemSize]] = []
        for curve, variants, sources in zip(sweep.curves, curve_variants, curve_sources, strict=True):
            self._add_curve(curve, variants, sources)
            warnings += _list_source_warnings(sources)
        self._input_hashes = self._hash_inputs()
        for warning in dict.fromkeys(warnings):
            print_info(warning)

    def _add_curve(self, curve: CurveConfig, variants: list[CodecOrDispatcher], sources: list[Source]) -> None:
        """Check that a curve's codecs accept the sweep's rates and header setting, and create their evaluators."""
        has_header = self.sweep.header
        for codec, rate in product(variants, self.sweep.get_curve_rates(curve)):
            check_rate(codec, rate)
            check_header_setting(codec, has_header)
        compares_to_files = (self.sweep.metric or "").startswith("source_")
        self.evaluators.append(
            [CodecEvaluator(codec, sources, compares_to_files, has_header=has_header) for codec in variants]
        )
        self.curve_descriptions.append(describe_codec_variants(variants) | describe_estimator(curve.estimator))
        modality = get_modality(variants[0])
        self.item_sizes.append([modality.get_item_size(source.item) for source in sources])

    def _hash_inputs(self) -> dict[str, str]:
        """Return fingerprints of all objects and of each curve's codec files, under the keys that journals store."""
        all_sources = [source for evaluators in self.evaluators for source in evaluators[0].sources]
        hashes = {"the data": fingerprints.hash_sources(all_sources)}
        for index, curve in enumerate(self.sweep.curves):
            codec = self.evaluators[index][0].codec
            option_values = [value for options in (curve.options, *curve.best_of) for value in options.values()]
            hashes[f"the codec of curve {index + 1}"] = fingerprints.hash_codec(codec, str(curve.codec), option_values)
        return hashes

    def matches_airtime(self, curve_index: int) -> bool:
        """Return whether a curve gets the airtime of the first curve, at the rates that both curves have."""
        if curve_index == 0 or not self.sweep.equal_airtime:
            return False
        evaluator = self.evaluators[curve_index][0]
        paths = [source.path for source in evaluator.sources]
        first_curve_paths = [source.path for source in self.evaluators[0][0].sources]
        return evaluator.codec.capabilities.supports_airtime_matching and paths == first_curve_paths

    def describe_curve_inputs(self) -> list[dict[str, Any]]:
        """Return the `curves` entry of results.json, which identifies the objects that each curve sent."""
        return [
            {
                "objects": fingerprints.hash_sources(evaluators[0].sources),
                "files": [str(source.path) for source in evaluators[0].sources],
                "element": self.item_sizes[index][0].element_name,
                "matches_airtime": self.matches_airtime(index),
            }
            for index, evaluators in enumerate(self.evaluators)
        ]

    def describe_metric(self, name: str) -> Metric:
        """Return how the first curve's modality displays and ranks the metric `name`."""
        return self.evaluators[0][0].modality.describe_metric(name)


@dataclass
class _VariantResult:
    """The frames of one `best_of` variant at one point. `cost` sums their first metric, signed so that lower wins."""

    options: dict[str, Any]
    cost: float = 0.0
    records: list[FrameRecord] = field(default_factory=list)
    frame_metrics: list[Scores] = field(default_factory=list)
    decode_times_s: list[float] = field(default_factory=list)


class SimulatedSweep(CodecSweep):
    """Measures codecs over simulated channels, at symbol or waveform level. It takes the arguments of `CodecSweep`."""

    def __init__(self, sweep: SweepConfig, output_directory: Path, allow_auto_rate: bool = False) -> None:
        self._impairments = parse_impairments(sweep.impairments)
        self._estimators = {
            curve.estimator: open_estimator(curve.estimator or DEFAULT_ESTIMATOR) for curve in sweep.curves
        }
        super().__init__(sweep, output_directory, allow_auto_rate)
        self._curves_with_skip_warning: set[int] = set()
        self._airtime_matcher = AirtimeMatcher(self.evaluators[0][0], sweep.header)
        requests = [
            PointRequest(curve_index=index, channel=channel, signal_level_db=snr_db, rate=rate)
            for index, curve in enumerate(sweep.curves)
            for channel, rate, snr_db in product(sweep.channels, self.sweep.get_curve_rates(curve), sweep.snrs_db)
        ]
        self._open_journal(output_directory, requests, self._input_hashes)

    def _measure_point(self, request: PointRequest) -> SweepPoint:
        """Simulate each variant of the requested curve, and summarize the one with the best first metric."""
        curve = self.sweep.curves[request.curve_index]
        variants = list(zip(curve.best_of, self.evaluators[request.curve_index], strict=True))
        # The previous point's best variant goes first. It is likely to win again, so the others can stop early.
        previous_best_options = self.points[-1].options if self.points else None
        variants.sort(key=lambda variant: variant[0] != previous_best_options)

        best = self._measure_variant(request, *variants[0], cost_limit=inf)
        for options, evaluator in variants[1:]:
            result = self._measure_variant(request, options, evaluator, cost_limit=best.cost)
            if result.cost < best.cost:
                best = result
        self._warn_about_skipped_frames(request, best.records)
        return summarize_frames(
            request,
            best.records,
            best.frame_metrics,
            self.item_sizes[request.curve_index],
            options=best.options,
            snr_db=request.signal_level_db,
            decode_ms=1e3 * float(np.median(best.decode_times_s)),
        )

    def _measure_variant(
        self, request: PointRequest, options: dict[str, Any], evaluator: CodecEvaluator, cost_limit: float
    ) -> _VariantResult:
        """Simulate one variant's frames. Stop early once a sum of non-negative errors has reached `cost_limit`."""
        result = _VariantResult(options=options)
        for entry, decode_time_s in self._simulate_frames(request, evaluator):
            metrics = evaluator.get_frame_metrics(entry)
            result.records.append(entry.record)
            result.frame_metrics.append(metrics)
            result.decode_times_s.append(decode_time_s)
            name, value = next(iter(metrics.items()))
            metric = evaluator.modality.describe_metric(name)
            result.cost += metric.cost(value or 0)
            if metric.never_negative and result.cost >= cost_limit:
                break
        return result

    def _warn_about_skipped_frames(self, request: PointRequest, records: Sequence[FrameRecord]) -> None:
        """Print why the sender skipped frames, at most once for each curve."""
        reasons = [record.note for record in records if record.status == "skipped"]
        if not reasons or request.curve_index in self._curves_with_skip_warning:
            return
        self._curves_with_skip_warning.add(request.curve_index)
        print_info(
            f"Curve {request.curve_index + 1}, channel {request.channel} at an SNR of {request.signal_level_db:g} dB: "
            f"{len(reasons)} frames did not fit, and count as outages; {reasons[0]}"
        )

    def _create_simulator(self, curve: CurveConfig, channel: str) -> Air:
        """Create the channel simulator for a curve's level: the whole modem, or the symbol-level model."""
        sweep = self.sweep
        if sweep.get_curve_level(curve) == "symbols":
            return create_symbol_air(channel, sweep.air, sweep.header)
        settings = make_channel_settings(channel, sweep.doppler_hz, self._impairments)
        estimator = self._estimators[curve.estimator]
        return WaveformAir(settings, header=sweep.header, estimator=estimator, air_format=sweep.air)

    def _simulate_frames(self, request: PointRequest, evaluator: CodecEvaluator) -> Iterator[tuple[Entry, float]]:
        """Return a lazy iterator over the frames of one point, each with its decoding time in seconds."""
        sweep = self.sweep
        curve = sweep.curves[request.curve_index]
        simulator = self._create_simulator(curve, request.channel)
        adapt_link = partial(
            select_steady_state_parameters, request.channel, phy_config=sweep.air, doppler_hz=sweep.doppler_hz
        )
        frame_count = evaluator.round_up_frame_count(sweep.frames)
        conditions = simulate_delayed_feedback(
            adapt_link,
            request.signal_level_db,
            frame_count,
            drift_db=sweep.shadowing_db,
            delay_frames=curve.feedback_delay_frames,
            seed=sweep.seed,
        )
        if curve.fixed_snr_db is not None:
            conditions = [(true_snr_db, adapt_link(curve.fixed_snr_db)) for true_snr_db, _ in conditions]

        get_airtime_budget = None
        if self.matches_airtime(request.curve_index) and request.rate in sweep.get_curve_rates(sweep.curves[0]):
            get_airtime_budget = partial(self._airtime_matcher.get_budget, sweep.air, request.rate)
        return evaluator.evaluate_frames(request.rate or None, simulator, conditions, sweep.seed, get_airtime_budget)


def create_simulated_sweep(sweep: SweepConfig, output_directory: Path, allow_auto_rate: bool = False) -> ResumableSweep:
    """Create a simulated sweep of codecs, or of channel estimators if the curves name no codec.

    Args:
        sweep: The settings.
        output_directory: The directory of the results. If it holds a journal of this sweep, the sweep resumes.
        allow_auto_rate: See `CodecSweep`.

    Raises:
        InputError: The settings cannot be simulated, or the directory holds something else.
    """
    if sweep.x == "gain":
        raise InputError("--x gain plots the TX gain, which a simulation does not have; add --radio, or use --x snr")
    if sweep.curves[0].codec:
        return SimulatedSweep(sweep, output_directory, allow_auto_rate)
    return NmseSweep(sweep, output_directory)
