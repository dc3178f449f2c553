"""The result of `gensec curve`: Chamfer distance (CD) against SNR, measured over a radio and simulated."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gensec.reporting.html_report import save_figure
from gensec.runs.codec_evaluator import CodecEvaluator
from gensec.runs.records import FrameRecord, compute_mean_snr_db
from gensec_models.base.atomic import write_json
from gensec_models.base.errors import InputError

SIMULATED_SNRS_DB = tuple(float(snr_db) for snr_db in np.arange(-20, 25.1, 2.5))

_MIN_SIMULATED_FRAME_COUNT = 64

_MIN_LOG_CD_SLOPE = 0.03
"""Where 2.5 dB change the CD by less than 3%, the scatter of a mean CD would appear as a gap of several dB."""


@dataclass(frozen=True)
class GainStep:
    """The result at one TX gain. The field names are the keys of curve.json.

    Attributes:
        tx_gain_db: The transmitter's gain.
        frames: The number of frames sent, not counting those that the host dropped.
        outages: The number of these frames that gave no point cloud.
        snr_db: The mean measured SNR of the delivered frames, or None if there are none.
        cd: Their mean Chamfer distance.
        gap_db: How much less SNR the simulation needs for the same CD. None where its curve is too flat to tell.
    """

    tx_gain_db: float
    frames: int
    outages: int
    snr_db: float | None = None
    cd: float | None = None
    gap_db: float | None = None

    def __str__(self) -> str:
        line = f"TX gain {self.tx_gain_db:g} dB: {self.outages} of {self.frames} frames in outage"
        if self.cd is not None:
            line += f"; SNR {self.snr_db:.1f} dB, CD {1e3 * self.cd:.2f}e-3"
        if self.gap_db is not None:
            line += f", gap {self.gap_db:+.1f} dB"
        return line


@dataclass
class GainCurve:
    """A codec's simulated CD curve, and the steps measured so far. The field names are the keys of curve.json.

    Attributes:
        rate: Real symbols per object.
        recipe: The codec's label.
        simulated_cd: The mean CD at each of `SIMULATED_SNRS_DB`.
        steps: The measurements, in the order in which they were added.
    """

    rate: int
    recipe: str
    simulated_cd: list[float]
    steps: list[GainStep] = field(default_factory=list)

    @classmethod
    def simulate(cls, evaluator: CodecEvaluator, rate: int) -> "GainCurve":
        """Create a curve without measurements, by sending the evaluator's objects over symbol-level AWGN.

        Raises:
            InputError: If the codec's objects have no Chamfer distance.
        """
        if "cd" not in evaluator.modality.known_metrics:
            raise InputError(
                "`gensec curve` plots the CD of point clouds; for other objects, use `gensec sweep --radio`"
            )
        simulated_cd = []
        for snr_db in SIMULATED_SNRS_DB:
            entries = evaluator.evaluate_awgn(rate, snr_db, _MIN_SIMULATED_FRAME_COUNT)
            simulated_cd.append(evaluator.compute_mean_metric("cd", entries))
        return cls(rate=rate, recipe=evaluator.codec.describe()["label"], simulated_cd=simulated_cd)

    def add_step(self, tx_gain_db: float, frames: Sequence[FrameRecord]) -> GainStep:
        """Summarize the scored frames of a run at `tx_gain_db`, append the result to `steps`, and return it."""
        # A dropped frame was lost by the host, not by the channel.
        counted_frames = [frame for frame in frames if frame.status != "dropped"]
        delivered_frames = [frame for frame in counted_frames if frame.metrics]
        outage_count = len(counted_frames) - len(delivered_frames)
        step = GainStep(tx_gain_db=tx_gain_db, frames=len(counted_frames), outages=outage_count)
        snr_db = compute_mean_snr_db(delivered_frames)
        if snr_db is not None:
            mean_cd = float(np.mean([frame.metrics["cd"] or 0 for frame in counted_frames if frame.metrics]))
            step = replace(step, snr_db=snr_db, cd=mean_cd, gap_db=self._compute_gap_db(snr_db, mean_cd))
        self.steps.append(step)
        return step

    def write_results(self, output_directory: Path) -> None:
        """Write curve.json, curve.png and curve.pdf to `output_directory`."""
        figure = Figure(figsize=(7.5, 6), layout="constrained")
        quality_axes, outage_axes = figure.subplots(2, height_ratios=(3, 1))
        self._plot_quality(quality_axes)
        self._plot_outages(outage_axes)
        for file_name in ("curve.png", "curve.pdf"):
            save_figure(figure, output_directory / file_name)
        write_json(output_directory / "curve.json", {"simulated_snrs_db": SIMULATED_SNRS_DB, **asdict(self)})

    def _compute_gap_db(self, snr_db: float, cd: float) -> float | None:
        """Return `snr_db` minus the SNR at which the simulation reaches `cd`, or None if that is ill-defined."""
        # The running minimum makes the curve monotonic, and so invertible.
        simulated_quality = -np.log(np.minimum.accumulate(self.simulated_cd))
        slope = np.interp(snr_db, SIMULATED_SNRS_DB, np.gradient(simulated_quality))
        equivalent_snr_db = np.interp(-np.log(cd), simulated_quality, SIMULATED_SNRS_DB, left=np.nan, right=np.nan)
        if slope < _MIN_LOG_CD_SLOPE or np.isnan(equivalent_snr_db):
            return None
        return float(snr_db - equivalent_snr_db)

    def _plot_quality(self, axes: Axes) -> None:
        axes.semilogy(SIMULATED_SNRS_DB, 1e3 * np.array(self.simulated_cd), label="simulated, symbol-level AWGN")
        snrs_db = []
        scaled_cds = []
        for step in self.steps:
            if step.snr_db is None or step.cd is None:
                continue
            snrs_db.append(step.snr_db)
            scaled_cds.append(1e3 * step.cd)
            if step.gap_db is not None:
                position = (step.snr_db, 1e3 * step.cd)
                axes.annotate(f"{step.gap_db:+.1f}", position, xytext=(6, 6), textcoords="offset points")
        axes.plot(snrs_db, scaled_cds, "o", label="measured, with the gap in dB")
        title = f"Rate {self.rate}, {self.recipe}, header on"
        axes.set(xlabel="measured SNR (dB)", ylabel="mean CD of delivered frames (thousandths)", title=title)
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("{x:g}")
        axes.grid(alpha=0.3, which="both")
        axes.legend()

    def _plot_outages(self, axes: Axes) -> None:
        gains_db = [step.tx_gain_db for step in self.steps]
        outage_percentages = [100 * step.outages / max(step.frames, 1) for step in self.steps]
        axes.plot(gains_db, outage_percentages, "o-")
        axes.set(xlabel="TX gain (dB)", ylabel="outages (%)", ylim=(-8, 108))
        axes.grid(alpha=0.3)
