"""The dense codec's quality through the modem, beside G-PCC and Draco: `gensec bench scans`."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from gensec.link.air import WaveformAir, run_link
from gensec.link.link_adaptation import TxParameters, select_tx_parameters
from gensec.link.listener import Listener
from gensec.link.sender import Sender, in_rounds
from gensec.phy.channel import ChannelSettings
from gensec.phy.config import FORMAT_2
from gensec.reporting.html_report import save_figure
from gensec.runs.codec_evaluator import CodecEvaluator
from gensec.runs.ledger import Entry, Ledger
from gensec.sweeps.conditions import make_channel_settings, select_steady_state_parameters, simulate_delayed_feedback
from gensec.terminal import print_info, print_table
from gensec_models.base.arrays import FloatArray
from gensec_models.base.errors import InputError
from gensec_models.base.medium import Source, find_files
from gensec_models.base.metric import Scores
from gensec_models.baselines.published_table import PublishedTable, PublishedTableCodec
from gensec_models.baselines.scans.gpcc import GpccCodec
from gensec_models.clouds.files import SUFFIXES
from gensec_models.clouds.metrics import normalize_to_unit_ball
from gensec_models.clouds.point_cloud import COLORS_FIELD
from gensec_models.clouds.rendering import render_points
from gensec_models.clouds.scan import get_points
from gensec_models.clouds.viewing import estimate_point_spacing
from gensec_models.codecs.interface import Codec
from gensec_models.dense.codec import DenseCodec
from gensec_tools.bench.scan_baselines import compute_bit_budget, score_at_bit_budget, tabulate_gpcc
from gensec_tools.bench.surface_quality import SURFACE_POINT_COUNT, ReferenceSurface

_SNR_DB = 10
_GEOMETRY_RATES = {
    "loot": (20_000, 40_000, 80_000),
    "lion": (4096, 8192, 16_384),
    "office": (4096, 8192, 16_384),
    "drill": (2048, 4096, 8192),
}
_COLOR_RATES = {"loot": (32_400, 96_000), "lion": (24_576,), "office": (24_576,), "drill": (16_384,)}
_LIDAR_RATE = 100_000
_SURFACE_RATE = 1024
_MISMATCH_OFFSETS_DB = (-3, 6)

_FADING_CLOUD_NAME = "lion"
_FADING_RATE = 16_384
_FADING_FRAME_COUNT = 100
_SHADOWING_STD_DB = 3
_FEEDBACK_DELAY_FRAMES = 8
_DIGITAL_MARGINS_DB = (2, 4, 6, 8, 10, 12)

_ILLUSTRATED_RATES = (32_768, 8192)
_ILLUSTRATION_SIZE = 900
_ILLUSTRATION_ZOOM = 1.2
_ILLUSTRATION_OFFSET = (0, 0.06, 0)
_ILLUSTRATION_ANGLES_RAD = (-1.0, 0.25)


class ScanBenchmarkSettings(NamedTuple):
    """The inputs of the scan benchmarks.

    Attributes:
        data_directory: The four test clouds, LiDAR sweeps or meshes, as the benchmark needs.
        model: The dense codec's weights, by name or path.
        gpcc_table_path: A CSV file with G-PCC's rate points on the test clouds.
        tmc3_program: G-PCC's reference software, by path or name.
    """

    data_directory: Path
    model: str
    gpcc_table_path: Path
    tmc3_program: str


def _run_loopback(codec: Codec, sources: Sequence[Source], rate: int, snr_db: float = _SNR_DB) -> list[Entry]:
    """Send scans as `gensec loopback` does: through the modem in AWGN, adapted to the SNR that is fed back."""
    entries: list[Entry] = []
    ledger = Ledger(codec, entries.append)
    simulator = WaveformAir(ChannelSettings(), snr_db)
    for event in run_link(in_rounds(codec, sources), Sender(codec, rate), simulator, Listener(codec)):
        ledger.add(event)
    return entries


def _read_named_scan(codec: Codec, directory: Path, name: str) -> Source:
    """Read the cloud file in `directory` whose stem is `name`."""
    for path in find_files([directory], SUFFIXES):
        if path.stem == name:
            return codec.read_sources([path])[0]
    raise InputError(f"{directory}: contains no cloud named {name}")


def _select_metrics(scores: Scores | None, *names: str) -> FloatArray:
    """Return the named metrics as an array, with NaN for those that are missing."""
    return np.array([(scores or {}).get(name) for name in names], float)


def _format_values(values: Iterable[float], pattern: str = ".1f") -> list[str]:
    return ["-" if np.isnan(value) else format(value, pattern) for value in values]


def _format_point_count_ratio(entry: Entry) -> str:
    """Format the number of decoded points for each point of the source."""
    if entry.received is None or entry.sent is None:
        return "-"
    return f"{len(entry.received) / len(entry.sent):.2f}"


def measure_gpcc_rate_points(settings: ScanBenchmarkSettings) -> None:
    """Write the table of G-PCC's rate points on the four test clouds, which other benchmarks read."""
    codec = DenseCodec()
    sources = [_read_named_scan(codec, settings.data_directory, name) for name in _GEOMETRY_RATES]
    tabulate_gpcc(sources, settings.tmc3_program, settings.gpcc_table_path)


def measure_geometry(settings: ScanBenchmarkSettings) -> None:
    """Print D1 and D2 without colors at three SNRs, beside G-PCC's for the bits of a good channel code."""
    codec = DenseCodec(settings.model, attributes=False)
    table = PublishedTable(settings.gpcc_table_path)
    for snr_db in (_SNR_DB, 0, 20):
        rows = []
        gains_db = []
        for name, rates in _GEOMETRY_RATES.items():
            source = _read_named_scan(codec, settings.data_directory, name)
            for rate in rates:
                (entry,) = _run_loopback(codec, [source], rate, snr_db)
                gpcc_scores = table.interpolate_best_scores(table.get_curves(name), compute_bit_budget(rate, snr_db))
                dense_psnrs_db = _select_metrics(entry.record.metrics, "d1_db", "d2_db")
                gpcc_psnrs_db = _select_metrics(gpcc_scores, "d1_db", "d2_db")
                psnr_texts = _format_values([*dense_psnrs_db, *gpcc_psnrs_db])
                rows.append([name, rate, entry.record.status, *psnr_texts, _format_point_count_ratio(entry)])
                gains_db.append(dense_psnrs_db - gpcc_psnrs_db)
        print_table([f"at {snr_db} dB", "rate", "status", "D1", "D2", "G-PCC D1", "G-PCC D2", "points ratio"], rows)
        valid_gains_db = np.array(gains_db)[~np.isnan(gains_db).any(1)]
        print_info(
            f"Over {len(valid_gains_db)} rows of this table, the D1 and D2 PSNRs exceed G-PCC's by "
            f"{valid_gains_db.mean(0).round(2)} dB on average, and by at least {valid_gains_db.min(0).round(2)} dB"
        )


def measure_color(settings: ScanBenchmarkSettings) -> None:
    """Print D1, D2 and Y-PSNR with colors. G-PCC splits its bits like the dense codec, and colors its own geometry."""
    codec = DenseCodec(settings.model)
    gpcc = GpccCodec(settings.tmc3_program)
    rows = []
    for name, rates in _COLOR_RATES.items():
        source = _read_named_scan(codec, settings.data_directory, name)
        for rate in rates:
            (entry,) = _run_loopback(codec, [source], rate)
            gpcc_scores = score_at_bit_budget(gpcc, source.item, compute_bit_budget(rate, _SNR_DB))
            psnr_texts = []
            for scores in (entry.record.metrics, gpcc_scores):
                psnr_texts += _format_values(_select_metrics(scores, "d1_db", "d2_db", "y_db"), ".2f")
            rows.append([name, rate, *psnr_texts, _format_point_count_ratio(entry)])
    print_table(["cloud", "rate", "D1", "D2", "Y-PSNR", "G-PCC D1", "G-PCC D2", "G-PCC Y-PSNR", "points ratio"], rows)


class _FrameSeries(NamedTuple):
    """The D1 PSNR of each frame of a run, and the fraction of its frames whose status is `ok`."""

    d1_psnrs_db: FloatArray
    ok_fraction: float


def _evaluate_frames(
    codec: Codec, source: Source, rate: int, channel: str, conditions: Sequence[tuple[float, TxParameters]]
) -> _FrameSeries:
    """Send one frame through the modem for each pair of a true SNR and the transmitter's parameters."""
    evaluator = CodecEvaluator(codec, [source])
    simulator = WaveformAir(make_channel_settings(channel))
    entries = [entry for entry, _ in evaluator.evaluate_frames(rate, simulator, conditions, 0)]
    d1_psnrs_db = np.array([evaluator.get_frame_metrics(entry)["d1_db"] for entry in entries], float)
    return _FrameSeries(d1_psnrs_db, float(np.mean([entry.record.status == "ok" for entry in entries])))


def measure_snr_mismatch(settings: ScanBenchmarkSettings) -> None:
    """Print how D1 changes if the channel's SNR is lower or higher than the encoder expects."""
    codec = DenseCodec(settings.model, attributes=False)
    parameters = select_tx_parameters(_SNR_DB, FORMAT_2)
    conditions = [(_SNR_DB + offset_db, parameters) for offset_db in (0, *_MISMATCH_OFFSETS_DB)]
    rows = []
    for name, (_, middle_rate, _) in _GEOMETRY_RATES.items():
        source = _read_named_scan(codec, settings.data_directory, name)
        d1_psnrs_db = _evaluate_frames(codec, source, middle_rate, "awgn", conditions).d1_psnrs_db
        changes_db = d1_psnrs_db[1:] - d1_psnrs_db[0]
        rows.append([name, middle_rate, f"{d1_psnrs_db[0]:.2f}", *_format_values(changes_db, "+.2f")])
    change_titles = [f"change at {offset_db:+d} dB" for offset_db in _MISMATCH_OFFSETS_DB]
    print_table([f"encoded for {_SNR_DB} dB", "rate", "D1", *change_titles], rows)


def measure_fading(settings: ScanBenchmarkSettings) -> None:
    """Print D1 in fading with delayed feedback. The digital link gets the best of several margins, in hindsight."""
    codec = DenseCodec(settings.model, attributes=False)
    source = _read_named_scan(codec, settings.data_directory, _FADING_CLOUD_NAME)
    rows = []
    for channel in ("rician", "tdl-d"):
        select_parameters = partial(select_steady_state_parameters, channel, phy_config=FORMAT_2)
        conditions = simulate_delayed_feedback(
            select_parameters, _SNR_DB, _FADING_FRAME_COUNT, _SHADOWING_STD_DB, _FEEDBACK_DELAY_FRAMES
        )
        gpcc_series = {}
        for margin_db in _DIGITAL_MARGINS_DB:
            gpcc = PublishedTableCodec(str(settings.gpcc_table_path), margin_db)
            label = f"G-PCC, {margin_db} dB margin"
            gpcc_series[label] = _evaluate_frames(gpcc, source, _FADING_RATE, channel, conditions)
        best_gpcc = max(gpcc_series.items(), key=lambda item: float(np.nan_to_num(item[1].d1_psnrs_db).mean()))
        dense_series = _evaluate_frames(codec, source, _FADING_RATE, channel, conditions)
        for label, (d1_psnrs_db, ok_fraction) in (("dense", dense_series), best_gpcc):
            worst_tenth_db = np.sort(d1_psnrs_db)[: len(d1_psnrs_db) // 10].mean()
            psnr_texts = _format_values([d1_psnrs_db.mean(), float(np.median(d1_psnrs_db)), worst_tenth_db])
            rows.append([f"{channel}: {label}", *psnr_texts, f"{ok_fraction:.0%}"])
    print_table([f"{_FADING_CLOUD_NAME}, rate {_FADING_RATE}", "mean D1", "median", "worst tenth", "ok"], rows)


def measure_lidar(settings: ScanBenchmarkSettings) -> None:
    """Print the errors on LiDAR sweeps. Draco sends only geometry, and G-PCC splits its bits like the dense codec."""
    from gensec_models.baselines.scans.draco import DracoScanCodec  # DracoPy is optional.

    codec = DenseCodec(settings.model)
    baselines = {"G-PCC": GpccCodec(settings.tmc3_program), "Draco": DracoScanCodec(attributes=False)}
    bit_budget = compute_bit_budget(_LIDAR_RATE, _SNR_DB)
    rows = []
    for entry in _run_loopback(codec, codec.read_sources([settings.data_directory]), _LIDAR_RATE):
        assert entry.sent is not None
        scores_by_codec = {"dense": entry.record.metrics}
        for label, baseline in baselines.items():
            scores_by_codec[label] = score_at_bit_budget(baseline, entry.sent, bit_budget)
        for label, scores in scores_by_codec.items():
            values = _select_metrics(scores, "rms_error", "max_stray", "max_error", "intensity_db")
            rows.append([f"{Path(str(entry.record.source)).name}: {label}", *_format_values(values, ".3f")])
    print_table(["sweep", "RMS", "farthest stray", "largest error", "intensity dB"], rows)


def measure_surfaces(settings: ScanBenchmarkSettings) -> None:
    """Print the dense codec's surface CD on meshes at the point codec's largest rate, for comparison with that."""
    codec = DenseCodec(settings.model, attributes=False, points=SURFACE_POINT_COUNT)
    paths = find_files([settings.data_directory], SUFFIXES)
    entries = _run_loopback(codec, codec.read_sources(paths), _SURFACE_RATE)
    chamfer_distances = [
        ReferenceSurface(path).compute_chamfer_distance(get_points(np.asarray(entry.received)))
        for path, entry in zip(paths, entries, strict=True)
    ]
    print_info(f"Surface CD of {len(paths)} meshes at rate {_SURFACE_RATE}: {1e3 * np.mean(chamfer_distances):.3f}e-3")


def draw_drill_illustration(settings: ScanBenchmarkSettings) -> None:
    """Write scan.png: the drill as sent, and as received at two rates."""
    codec = DenseCodec(settings.model)
    drill = _read_named_scan(codec, settings.data_directory, "drill")
    scans_by_title = {f"sent: {len(drill.item):,} points": drill.item}
    for rate in _ILLUSTRATED_RATES:
        (entry,) = _run_loopback(codec, [drill], rate)
        d1_db, y_db = _select_metrics(entry.record.metrics, "d1_db", "y_db")
        title = f"received: {rate:,} symbols at {_SNR_DB} dB\nD1 {d1_db:.1f} dB, Y-PSNR {y_db:.1f} dB"
        scans_by_title[title] = np.asarray(entry.received)

    figure = Figure(figsize=(11, 4.4), layout="constrained")
    for axes, (title, scan) in zip(figure.subplots(1, len(scans_by_title)), scans_by_title.items(), strict=True):
        points = _ILLUSTRATION_ZOOM * normalize_to_unit_ball(get_points(scan), get_points(drill.item))
        points = points + np.array(_ILLUSTRATION_OFFSET)
        spacing = estimate_point_spacing(points)
        axes.imshow(render_points(points, scan[COLORS_FIELD], spacing, _ILLUSTRATION_SIZE, *_ILLUSTRATION_ANGLES_RAD))
        axes.set_title(title, fontsize=11)
        axes.set_axis_off()
    save_figure(figure, Path("scan.png"))


SCAN_BENCHMARKS = {
    "gpcc": measure_gpcc_rate_points,
    "geometry": measure_geometry,
    "colour": measure_color,
    "mismatch": measure_snr_mismatch,
    "fading": measure_fading,
    "lidar": measure_lidar,
    "surfaces": measure_surfaces,
    "picture": draw_drill_illustration,
}
"""By the name that selects each on the command line."""
