"""Sweeps over real radios, in which steps of the TX gain replace the simulated SNRs."""

import shutil
from itertools import cycle
from pathlib import Path

from gensec.flowgraph.input_spec import InputSpec
from gensec.flowgraph.radio_link import RadioLink
from gensec.runs.ledger import Entry
from gensec.runs.records import compute_mean_snr_db
from gensec.runs.report_metadata import ReportMetadata
from gensec.sweeps.codec_sweep import CodecSweep
from gensec.sweeps.config import DEFAULT_ESTIMATOR, RADIO_CHANNEL, SweepConfig
from gensec.sweeps.points import PointRequest, SweepPoint, summarize_frames
from gensec.terminal import print_info
from gensec_models.base.errors import InputError

_SIMULATION_ONLY_SETTINGS = (
    "header",
    "impairments",
    "shadowing_db",
    "doppler_hz",
    "fixed_snr_db",
    "feedback_delay_frames",
)


def check_radio_sweep_settings(sweep: SweepConfig) -> None:
    """Check that a sweep can be measured over radios.

    Raises:
        InputError: The sweep or one of its curves uses a feature that only simulations have.
    """
    for settings in (sweep, *sweep.curves):
        changed_values = settings.model_dump(exclude_defaults=True)
        for name in _SIMULATION_ONLY_SETTINGS:
            if name in changed_values:
                raise InputError(
                    f"sweep: {name}={changed_values[name]} applies only to simulations; remove it, or omit --radio"
                )
    if sweep.x == "latency":
        raise InputError("sweep: decoding time is not measured over radios; choose another --x, or omit --radio")
    if not sweep.curves[0].codec:
        raise InputError("sweep: an estimator's NMSE cannot be measured over radios; add --codec, or omit --radio")


class RadioSweep(CodecSweep):
    """Measures codecs over radios. Each point is one run, as of `gensec link`, and is saved in the directory `runs`.

    All points of one TX gain are measured before the next, so the gain never decreases. All curves use equal rates,
    and theoretical bounds are left out.

    Args:
        sweep: The settings.
        output_directory: The directory of the results, which may hold a journal to resume.
        radio_link: The transmitting and the receiving radio.
        gains_db: The TX gains, in ascending order.
        allow_auto_rate: See `CodecSweep`.
    """

    is_simulated = False

    def __init__(
        self,
        sweep: SweepConfig,
        output_directory: Path,
        radio_link: RadioLink,
        gains_db: list[float],
        allow_auto_rate: bool = False,
    ) -> None:
        super().__init__(sweep.model_copy(update={"equal_airtime": False}), output_directory, allow_auto_rate)
        self._radio_link = radio_link
        self._runs_directory = output_directory / "runs"
        curve_indices = self._select_transmittable_curves()
        requests = [
            PointRequest(curve_index=index, channel=RADIO_CHANNEL, signal_level_db=gain_db, rate=rate)
            for gain_db in gains_db
            for index in curve_indices
            for rate in self.sweep.get_curve_rates(sweep.curves[index])
        ]
        if not requests:
            raise InputError("sweep: every curve is a theoretical bound, which radios cannot send; add another --codec")
        radios = {
            "tx_radio": radio_link.radio_sink.radio.describe(),
            "rx_radio": radio_link.radio_source.radio.describe(),
            "gains_db": gains_db,
        }
        self._open_journal(output_directory, requests, self._input_hashes, hardware_setup={"radios": radios})

    def _select_transmittable_curves(self) -> list[int]:
        """Return the indices of the curves that are not theoretical bounds, and print the labels of the others."""
        curve_indices = []
        for index, evaluators in enumerate(self.evaluators):
            codec = evaluators[0].codec
            if codec.capabilities.is_theoretical_bound:
                print_info(f"Left out, because radios cannot send a theoretical bound: {codec.describe()['label']}")
            else:
                curve_indices.append(index)
        return curve_indices

    def _measure_point(self, request: PointRequest) -> SweepPoint:
        """Set the TX gain, run each variant of the requested curve, and return the one with the best first metric."""
        self._radio_link.radio_sink.set_gain(request.signal_level_db)
        evaluators = self.evaluators[request.curve_index]
        points = [self._measure_variant(request, variant_index) for variant_index in range(len(evaluators))]
        metric_name = next(iter(points[0].mean))
        metric = evaluators[0].modality.describe_metric(metric_name)
        return min(points, key=lambda point: metric.cost(point.mean[metric_name]))

    def _measure_variant(self, request: PointRequest, variant_index: int) -> SweepPoint:
        """Send the frames of one `best_of` variant over the radios, and summarize them."""
        curve = self.sweep.curves[request.curve_index]
        evaluator = self.evaluators[request.curve_index][variant_index]
        run_name = f"gain-{request.signal_level_db:g}-curve-{request.curve_index}.{variant_index}-rate-{request.rate}"
        run_directory = self._runs_directory / run_name
        if run_directory.exists():
            # The sweep was interrupted during this point.
            shutil.rmtree(run_directory)

        repetition_count = evaluator.round_up_frame_count(self.sweep.frames) // len(evaluator.sources)
        records = self._radio_link.run(
            evaluator.codec,
            InputSpec(evaluator.sources, repetition_count),
            run_directory,
            ReportMetadata(codec_description=evaluator.codec.describe()),
            request.rate or None,
            estimator=curve.estimator or DEFAULT_ESTIMATOR,
        )
        if any(record.status == "dropped" for record in records):
            raise InputError(
                f"{run_directory}: frames were dropped because this computer was too slow; "
                "raise --interval-s, and resume the sweep with the same --out"
            )
        frame_metrics = [
            evaluator.get_frame_metrics(Entry(record, source.item, original=source.original))
            for record, source in zip(records, cycle(evaluator.sources))
        ]
        return summarize_frames(
            request,
            records,
            frame_metrics,
            self.item_sizes[request.curve_index],
            options=curve.best_of[variant_index],
            snr_db=compute_mean_snr_db(records),
            tx_gain_db=request.signal_level_db,
        )
