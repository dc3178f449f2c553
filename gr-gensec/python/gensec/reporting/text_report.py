"""Formats a run's results as text, for the terminal and the HTML report."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from gensec.runs.records import FrameRecord, ScanRecord
from gensec.runs.run_log import RunLog
from gensec.terminal import print_info, print_table
from gensec_models.base.metric import Metric, Scores
from gensec_models.base.modality import Modality

MISSING_VALUE = "-"
"""Shown in place of a value that is unknown."""

_MAX_TABLE_ROWS = 24
"""The number of frames that the terminal lists."""
_DETAIL_METRICS = ("max_error", "peak", "source_d1_db", "source_rms_error", "source_max_error")
"""The metrics that the HTML report shows in addition to the terminal's."""


def _format_number(value: float | None, format_spec: str, scale: float = 1) -> str:
    """Format `value * scale`, or return a dash if `value` is None."""
    return MISSING_VALUE if value is None else format(value * scale, format_spec)


def _format_unit_suffix(metric: Metric) -> str:
    """Return the text that directly follows a metric's value, such as "e-3" or " dB"."""
    if metric.in_thousandths:
        return "e-3"
    return f" {metric.unit}".rstrip()


def format_metrics(modality: Modality, metrics: Scores, format_spec: str | None = None) -> str:
    """Return the modality's summary metrics as text, such as "D1 62.1 dB, Y-PSNR 30.4 dB".

    Args:
        modality: Selects the metrics, and defines their titles and units.
        metrics: The values by name. Those that are None are omitted.
        format_spec: Overrides each metric's number format.
    """
    texts = []
    for name in modality.select_summary_metrics(list(metrics)):
        if metrics[name] is not None:
            metric = modality.describe_metric(name)
            number = _format_number(metrics[name], format_spec or metric.pattern, metric.scale)
            texts.append(f"{metric.title} {number}{_format_unit_suffix(metric)}")
    return ", ".join(texts)


def format_frame_name(frame: FrameRecord) -> str:
    """Return the name of a frame's input file, or else of its output file, followed by its tile index if it has one."""
    name = Path(frame.source or frame.output or frame.symbols or "").name
    return name if frame.tile is None else f"{name} tile {frame.tile}"


def format_scan_name(scan: ScanRecord) -> str:
    """Return the name of a merged scan's output file, else that of its input file, else its first frame's number."""
    return Path(scan.output or scan.source or f"scan from frame {scan.first_sequence}").name


def format_scan_summary(log: RunLog, scan: ScanRecord) -> str:
    """Return how many tiles of a scan were merged, which are missing, and the metrics of the merged cloud."""
    text = f"{scan.tiles - len(scan.holes)} of {scan.tiles} tiles merged"
    if scan.holes:
        noun = "tile" if len(scan.holes) == 1 else "tiles"
        text += f"; missing {noun} {', '.join(map(str, scan.holes))}"
    if scan.metrics:
        text += f". Merged scan: {format_metrics(log.modality, scan.metrics, '.3g')}"
    return f"{text}."


def _format_metric_columns(modality: Modality, frame: FrameRecord, metric_names: list[str]) -> dict[str, str]:
    """Return the named metrics of a frame as text, keyed by their titles with units."""
    values = frame.metrics or {}
    columns = {}
    for name in metric_names:
        metric = modality.describe_metric(name)
        title = f"{metric.title} {_format_unit_suffix(metric).strip()}".strip()
        columns[title] = _format_number(values.get(name), metric.pattern, metric.scale)
    return columns


def format_frame_columns(log: RunLog, frame: FrameRecord) -> dict[str, str]:
    """Return a frame's rate, SNRs, airtime and summary metrics as text, keyed by column title."""
    link_columns = {
        "rate": _format_number(frame.rate, "d"),
        "encoder SNR dB": _format_number(frame.snr_db_used, ".1f"),
        "measured SNR dB": _format_number(frame.snr_db_measured, ".1f"),
        "airtime ms": _format_number(frame.airtime_samples, ".2f", log.ms_per_sample),
    }
    # A frame without metrics gets the columns of the first frame that has some, so that both appear in one table.
    example_metrics = frame.metrics or next((other.metrics for other in log.frames if other.metrics), {})
    metric_names = log.modality.select_summary_metrics(list(example_metrics))
    return link_columns | _format_metric_columns(log.modality, frame, metric_names)


def format_frame_details(log: RunLog, frame: FrameRecord) -> dict[str, str]:
    """Return the values of a frame that only the HTML report has room for, as text keyed by label."""
    metric_names = [name for name in _DETAIL_METRICS if name in (frame.metrics or {})]
    radio_columns = {
        "noise-only SNR dB": _format_number(frame.snr_db_noise_only, ".1f"),
        "clipped samples": _format_number(frame.clipped_share, ".1%"),
    }
    return _format_metric_columns(log.modality, frame, metric_names) | radio_columns


def format_summary_line(log: RunLog) -> str:
    """Return a run's frame counts by status, its total payload and airtime, and its mean metrics."""
    if not log.frames:
        return "No frames."
    summary = log.get_summary()
    status_counts = ", ".join(f"{count} {status}" for status, count in summary["by_status"].items())
    airtime_ms = summary["airtime_samples"] * log.ms_per_sample
    sentences = [
        f"Frames: {status_counts}.",
        f"{summary['payload_symbols']:,} real payload symbols in {airtime_ms:.2f} ms of airtime.",
    ]
    unidentified_count = log.settings.get("unidentified_frames")
    if unidentified_count:
        sentences.append(f"{unidentified_count} arrived without a verified header, and are counted as lost.")
    other_run_count = log.settings.get("frames_of_other_runs")
    if other_run_count:
        sentences.append(f"{other_run_count} more came from other transmitter runs, and are not counted.")
    means = summary["mean"]
    if means:
        metrics_text = format_metrics(log.modality, {name: means.get(name) for name in log.get_metric_names()})
        sentences.append(f"Mean over {summary['scored']} of {summary['frames']} frames: {metrics_text}.")
    return " ".join(sentences)


def _format_stream_summary(stream: dict[str, Any], has_receiver: bool) -> str:
    """Describe a live stream's frame counts, frame rate and latency, from `StreamCounters.get_summary`."""
    counts = f"{stream['passed']:,} received, {stream['lost']:,} lost" if has_receiver else f"{stream['passed']:,} sent"
    frame_rate = _format_number(stream["frames_per_s"], ".1f")
    text = f"Stream: {counts}, {stream['skipped']:,} skipped by the sender; {frame_rate} frames per second."
    latency_ms = stream["latency_ms"]
    if latency_ms:
        return (
            f"{text} Latency: median {latency_ms['median']} ms, 95th percentile {latency_ms['95%']} ms, "
            f"maximum {latency_ms['most']} ms."
        )
    if has_receiver:
        return f"{text} The latency is unknown; the clocks of the two hosts may not be synchronized."
    return text


def _collect_radio_warnings(settings: dict[str, Any]) -> list[str]:
    """Return a warning for each kind of radio fault that a report's `settings` count."""
    warnings = []
    for key, side in (("underflows", "transmitter"), ("overflows", "receiver")):
        if settings.get(key):
            warnings.append(
                f"{key.title()}: {settings[key]}. The {side}'s host was too slow for the sample rate, "
                "and samples were lost."
            )
    if settings.get("mirrored_bursts"):
        warnings.append(
            f"Mirrored bursts: {settings['mirrored_bursts']}. I and Q were swapped between the transmitter and the "
            "receiver, which corrected it."
        )
    return warnings


def _collect_no_reception_advice(settings: dict[str, Any]) -> list[str]:
    """Return the receiver's diagnosis of a run in which nothing arrived, and what to check on a radio."""
    lines = []
    if "heard" in settings:
        lines.append(f"No frame arrived. {settings['heard']}")
    rx_radio = settings.get("rx_radio")
    if rx_radio and settings["command"] != "tx":
        tx_radio = settings.get("tx_radio")
        tx_gain_option = f"--tx-gain from {tx_radio['gain_db']:g} dB" if tx_radio else "--tx-gain"
        lines.append(
            f"Check that the cable or antenna is connected to port {rx_radio['antenna']}, and that both radios are "
            f"tuned to {rx_radio['freq_hz'] / 1e6:.9g} MHz. Then, with the attenuator connected, raise "
            f"{tx_gain_option} in steps of 5 dB, or raise --rx-gain from {rx_radio['gain_db']:g} dB. "
            "See docs/guides/radios.md."
        )
    return lines


def collect_warnings(log: RunLog) -> list[str]:
    """Return the lines that accompany a run's results: frame notes, stream statistics, radio faults and advice."""
    lines = list(log.notes)
    for key, count in log.settings.items():
        if key.startswith("malformed_"):
            lines.append(f"Ignored {count} {key.replace('_', ' ')}.")
    stream = log.stream_counters.get_summary()
    missing_count = log.stream_counters.missing_count
    if stream:
        lines.append(_format_stream_summary(stream, log.has_receiver))
    elif missing_count:
        lines.append(f"Gaps in the sequence numbers show that {missing_count:,} more frames were lost or not sent.")
    lines += _collect_radio_warnings(log.settings)
    if log.has_received_nothing:
        lines += _collect_no_reception_advice(log.settings)
    return lines


def _print_frame_tables(log: RunLog) -> None:
    """Print a run's first frames, in one table for each distinct set of metrics."""
    rows_by_titles = defaultdict(list)
    for frame in log.frames[:_MAX_TABLE_ROWS]:
        columns = format_frame_columns(log, frame)
        rows_by_titles[tuple(columns)].append([format_frame_name(frame), frame.status, *columns.values()])
    for titles, rows in rows_by_titles.items():
        print_table(["object", "status", *titles], rows)
    omitted_count = log.counts["frames"] - _MAX_TABLE_ROWS
    if omitted_count > 0:
        print_info(f"... and {omitted_count} more frames in report.json")


def print_run_report(log: RunLog) -> None:
    """Print a run's first frames, its warnings, its summary, and the scans that were merged from tiles."""
    _print_frame_tables(log)
    for line in (*collect_warnings(log), format_summary_line(log)):
        print_info(line)
    for scan in log.scans:
        print_info(f"{format_scan_name(scan)}: {format_scan_summary(log, scan)}")
    omitted_count = log.counts["scans"] - len(log.scans)
    if omitted_count:
        print_info(
            f"... and {omitted_count} more scans in report.json; "
            f"{log.counts['incomplete_scans']} of all {log.counts['scans']} scans have missing tiles"
        )
