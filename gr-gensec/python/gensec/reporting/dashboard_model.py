"""The state that the dashboard and the terminal's status line show of a running link.

The link's threads add events to the model, and any other thread may read it. Readers iterate over copies, so no lock
is needed. All timestamps are from `time.monotonic`.
"""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf
from statistics import mean
from typing import NamedTuple

import numpy as np
from scipy.signal import welch

from gensec.link.messages import DroppedFrame, Event, FrameHeader, RxMessage, SentFrame
from gensec.reporting.text_report import MISSING_VALUE, format_metrics
from gensec.runs.ledger import Entry, make_received_entry, make_sent_entry
from gensec.runs.records import POSE_RESTORED_STATUSES, FrameRecord
from gensec.runs.references import ReferenceLookup
from gensec.runs.stream_counters import StreamCounters
from gensec_models.base.arrays import ComplexArray, FloatArray, Item
from gensec_models.base.metric import Scores
from gensec_models.clouds.scan import get_attribute_name, is_scan
from gensec_models.clouds.scan_metrics import compare_scans
from gensec_models.clouds.scan_modality import Scans
from gensec_models.codecs.identity import compute_codec_id

SENT_PANEL = "sent"
RECEIVED_PANEL = "received"
DIGITAL_PANEL = "digital"
HISTORY_S = 30
"""The time span of the dashboard's SNR chart."""

_ANALOG_TITLE = "analog"
"""The title of `RECEIVED_PANEL` when the digital baseline is shown next to it."""
_DIGITAL_CODEC_ID = compute_codec_id("digital-scans")
_TABLE_COLUMN_TITLES = ("rate", "airtime", "frames/s", "latency")
_DISPLAYED_METRICS = ("cd", "d1_db", "y_db")
_SUCCESS_STATUSES = (*POSE_RESTORED_STATUSES, "sent")
_INITIAL_SAMPLE_RATE_HZ = 2e6
"""Used until the link monitor has read the modem's sample rate."""

_MAX_ARRIVALS = 300
"""The number of frames that a panel retains for its statistics."""
_MAX_SNR_SAMPLES = 1000
"""The length of each SNR history."""
_MAX_SENT_ENTRIES = 16
"""The number of sent objects that are retained as references for frames still in transit."""

_RECENT_WINDOW_S = 3.0
"""The window of the panel statistics, and the time for which an SNR or an overload remains current."""
_SNR_AVERAGING_S = 0.5
"""The window over which the displayed SNR is averaged."""
_PERIOD_ESTIMATE_INTERVALS = 4
"""The number of latest inter-arrival times that are averaged to estimate the frame period."""
_STALE_PERIODS = 2.5
_MIN_STALE_S = 1.0
"""A panel is stale after `_STALE_PERIODS` frame periods without a frame, but not before this time."""

_METRIC_POINT_COUNT = 6000
"""The approximate number of points from which the metrics of a large scan are estimated."""
_MAX_SNR_DRIFT_DB = 1.5
"""A panel's metrics are hidden once the SNR differs by more than this from that of the frame they describe."""
_METRICS_CPU_FRACTION = 0.03
"""The fraction of one core that computing metrics may use. It is halved while the host is overloaded."""
_MIN_METRICS_INTERVAL_S = 0.2
"""The shortest pause between two computations of metrics."""

_SPECTRUM_BIN_COUNT = 128
_SPECTRUM_POWER_FLOOR = 1e-15
"""Added to each bin, so that silence has a finite level in dB."""


class _Arrival(NamedTuple):
    """When a panel got a frame, and the frame's record."""

    time_s: float
    record: FrameRecord


@dataclass
class StreamPanel:
    """The state of one point cloud view: the sent stream, the received stream, or the digital baseline.

    Attributes:
        latest_entry: The latest frame, which may have failed.
        arrivals: The times and records of the latest frames.
        metrics: The metrics of a recent frame, not necessarily the latest.
        metrics_snr_db: The measured SNR of the frame that `metrics` describes.
    """

    latest_entry: Entry
    arrivals: deque[_Arrival] = field(default_factory=lambda: deque(maxlen=_MAX_ARRIVALS))
    metrics: Scores = field(default_factory=dict)
    metrics_snr_db: float = 0

    @property
    def cloud(self) -> Item | None:
        """The cloud to draw, or None if the latest frame was not decoded."""
        entry = self.latest_entry
        return entry.sent if entry.record.status == "sent" else entry.received


class PanelStatistics(NamedTuple):
    """The values in a panel's row of the dashboard's table.

    Attributes:
        frames_per_s: The rate of successful frames in the last three seconds.
        rate: The number of real symbols in the latest frame.
        airtime_ms: The airtime of the latest frame.
        latency_ms: The mean latency of the successful frames in the last three seconds.
        is_stale: Whether the next frame is long overdue.
    """

    frames_per_s: float
    rate: int | None
    airtime_ms: float | None
    latency_ms: float | None
    is_stale: bool


def compute_spectrum_db(samples: ComplexArray) -> FloatArray:
    """Estimate the power spectrum of baseband samples by Welch's method.

    Returns:
        The power in each frequency bin in dBFS, from the most negative frequency to the most positive.
    """
    _, powers = welch(samples, nperseg=_SPECTRUM_BIN_COUNT, return_onesided=False, scaling="spectrum", detrend=False)
    centered_powers = np.fft.fftshift(np.nan_to_num(powers))
    powers_db: FloatArray = 10 * np.log10(centered_powers + _SPECTRUM_POWER_FLOOR)
    return powers_db


def _is_stream_stale(arrivals: Sequence[_Arrival], now_s: float) -> bool:
    """Return whether the time since the last arrival is much longer than the stream's frame period."""
    if not arrivals:
        return True
    last_arrival_s = arrivals[-1].time_s
    period_s = _RECENT_WINDOW_S
    if len(arrivals) > _PERIOD_ESTIMATE_INTERVALS:
        earlier_arrival_s = arrivals[-1 - _PERIOD_ESTIMATE_INTERVALS].time_s
        period_s = (last_arrival_s - earlier_arrival_s) / _PERIOD_ESTIMATE_INTERVALS
    return now_s - last_arrival_s > max(_MIN_STALE_S, _STALE_PERIODS * period_s)


def _format_cell(value: float | None, template: str) -> str:
    """Format a table value with a `str.format` template, or return a dash if it is unknown."""
    return MISSING_VALUE if value is None else template.format(value)


class DashboardModel:
    """Accumulates a running link's events for display.

    `add_event` is cheap enough for the link's threads. The expensive work is in `update_next_panel_metrics`, which
    should run in a separate thread.

    Args:
        references: A copy of the transmitter's input files, for a receiver that gets no events from the transmitter.

    Attributes:
        panels: The panels that have had a frame, by name.
        stream_counters: The totals of delivered, lost and skipped frames.
        has_receiver: False if the flowgraph only transmits.
        rx_snr_history: Pairs of a timestamp and the SNR in dB that the receiver measured.
        tx_snr_history: Pairs of a timestamp and the SNR in dB that the codec encoded for.
        spectrum_samples: Recent baseband samples, by the label of their curve in the spectrum chart.
        sample_rate_hz: The modem's sample rate.
        error_message: The error that stopped a block, or an empty string.
    """

    def __init__(self, references: ReferenceLookup | None = None) -> None:
        self.panels: dict[str, StreamPanel] = {}
        self.stream_counters = StreamCounters()
        self.has_receiver = True
        self.rx_snr_history: deque[tuple[float, float]] = deque(maxlen=_MAX_SNR_SAMPLES)
        self.tx_snr_history: deque[tuple[float, float]] = deque(maxlen=_MAX_SNR_SAMPLES)
        self.spectrum_samples: dict[str, ComplexArray] = {}
        self.sample_rate_hz = _INITIAL_SAMPLE_RATE_HZ
        self.error_message = ""
        self._modality = Scans()
        self._references = references
        self._sent_entries: deque[Entry] = deque(maxlen=_MAX_SENT_ENTRIES)
        self._latest_rx_frames: dict[str, tuple[FrameHeader, Entry]] = {}
        """By panel name."""
        self._metrics_update_count = 0
        self._skipped_count = 0
        self._last_overload_s = -inf

    @property
    def is_overloaded(self) -> bool:
        """Whether this host recently skipped or dropped a frame for lack of time. Displays should then use less CPU."""
        return time.monotonic() - self._last_overload_s < _RECENT_WINDOW_S

    def add_event(self, event: Event) -> None:
        """Update the panels and counters with a sent or received frame. Other events are ignored."""
        if isinstance(event, SentFrame):
            self._add_sent_frame(event)
        elif isinstance(event, RxMessage):
            self._add_received_frame(event)

    def _add_sent_frame(self, frame: SentFrame) -> None:
        """Show a sent frame, and retain its object as the reference for the received frame."""
        entry = make_sent_entry(frame)
        record = entry.record
        self._sent_entries.append(entry)
        skipped_count = record.skipped_before or 0
        if skipped_count > self._skipped_count:
            self._skipped_count = skipped_count
            self._last_overload_s = time.monotonic()
        if record.snr_db_used is not None:
            self.tx_snr_history.append((time.monotonic(), record.snr_db_used))
        if record.status == "sent":
            self._update_panel(SENT_PANEL, entry)
        if not self.has_receiver or record.status == "skipped":
            self.stream_counters.add_frame(record)

    def _add_received_frame(self, frame: RxMessage) -> None:
        """Count a received frame, and show it in the panel of its codec."""
        header = frame.header
        entry = make_received_entry(frame, self._modality)
        entry.sent = self._find_sent_object(header)
        self.stream_counters.add_frame(entry.record)
        if isinstance(frame, DroppedFrame):
            self._last_overload_s = time.monotonic()
            return
        if header.status == "failed" and DIGITAL_PANEL in self.panels:
            return  # Without its header, the frame could belong to either panel.
        panel_name = DIGITAL_PANEL if header.codec_id == _DIGITAL_CODEC_ID else RECEIVED_PANEL
        self._update_panel(panel_name, entry)
        self._latest_rx_frames[panel_name] = (header, entry)

    def _find_sent_object(self, header: FrameHeader) -> Item | None:
        """Return the object of the recently sent frame with this header's run and sequence number, if there is one."""
        for entry in self._sent_entries:
            if entry.record.run == header.run and entry.record.sequence == header.sequence:
                return entry.sent
        return None

    def _update_panel(self, name: str, entry: Entry) -> None:
        """Make `entry` the latest frame of a panel, which is created if necessary."""
        panel = self.panels.setdefault(name, StreamPanel(entry))
        panel.latest_entry = entry
        panel.arrivals.append(_Arrival(time_s=time.monotonic(), record=entry.record))

    def get_panel_title(self, name: str) -> str:
        """Return a panel's title: its name, except that "received" becomes "analog" next to the digital baseline."""
        if name == RECEIVED_PANEL and DIGITAL_PANEL in self.panels:
            return _ANALOG_TITLE
        return name

    def list_visible_panels(self) -> list[tuple[str, StreamPanel]]:
        """Return the name and state of each panel that has had a frame, from left to right."""
        names = (SENT_PANEL, RECEIVED_PANEL, DIGITAL_PANEL)
        return [(name, self.panels[name]) for name in names if name in self.panels]

    def get_current_snr_db(self) -> float | None:
        """Return the mean measured SNR of the last half second, else the latest value, or None if that is too old."""
        now_s = time.monotonic()
        history = self.rx_snr_history.copy()
        if not history:
            return None
        latest_time_s, latest_snr_db = history[-1]
        if now_s - latest_time_s > _RECENT_WINDOW_S:
            return None
        recent_snrs_db = [snr_db for time_s, snr_db in history if now_s - time_s < _SNR_AVERAGING_S]
        return mean(recent_snrs_db) if recent_snrs_db else latest_snr_db

    def compute_panel_statistics(self, panel: StreamPanel) -> PanelStatistics:
        """Return a panel's current frame rate, payload size, airtime and latency."""
        now_s = time.monotonic()
        arrivals = panel.arrivals.copy()
        is_stale = _is_stream_stale(arrivals, now_s)
        successes = [
            arrival
            for arrival in arrivals
            if now_s - arrival.time_s < _RECENT_WINDOW_S and arrival.record.status in _SUCCESS_STATUSES
        ]
        frames_per_s = 0.0
        if len(successes) > 1:
            # Once the stream has stopped, the interval extends to the present, so that the frame rate decays.
            end_s = now_s if is_stale else arrivals[-1].time_s
            duration_s = end_s - successes[0].time_s
            if duration_s:
                frames_per_s = (len(successes) - 1) / duration_s
        latencies_ms = [1000 * record.latency_s for _, record in successes if record.latency_s is not None]
        latest_record = panel.latest_entry.record
        airtime_samples = latest_record.airtime_samples
        return PanelStatistics(
            frames_per_s=frames_per_s,
            rate=latest_record.rate,
            airtime_ms=None if airtime_samples is None else 1e3 * airtime_samples / self.sample_rate_hz,
            latency_ms=mean(latencies_ms) if latencies_ms else None,
            is_stale=is_stale,
        )

    def update_next_panel_metrics(self) -> float:
        """Compute the metrics of one receiver panel's latest frame. Successive calls cycle through the panels.

        Returns:
            The time in seconds that the caller should sleep before the next call, to limit the CPU load.
        """
        start_cpu_s = time.thread_time()
        latest_frames = self._latest_rx_frames.copy()
        if latest_frames:
            panel_name = sorted(latest_frames)[self._metrics_update_count % len(latest_frames)]
            self._metrics_update_count += 1
            header, entry = latest_frames[panel_name]
            reference = self._find_reference(header, entry)
            panel = self.panels[panel_name]
            panel.metrics_snr_db = entry.record.snr_db_measured or 0
            panel.metrics = self._estimate_metrics(reference, entry)
        sleep_s = (time.thread_time() - start_cpu_s) / _METRICS_CPU_FRACTION
        if self.is_overloaded:
            sleep_s *= 2
        return max(sleep_s, _MIN_METRICS_INTERVAL_S)

    def _find_reference(self, header: FrameHeader, entry: Entry) -> Item | None:
        """Return the object that was sent, from the transmitter's event or else from the reference files."""
        if entry.sent is not None or self._references is None:
            return entry.sent
        source = self._references.find_source(header)
        return source.item if source else None

    def _estimate_metrics(self, reference: Item | None, entry: Entry) -> Scores:
        """Return a frame's metrics, or none if it cannot be compared. A scan's are estimated from a subsample."""
        received = entry.received
        if reference is None or received is None or entry.record.status not in POSE_RESTORED_STATUSES:
            return {}
        if is_scan(reference) and get_attribute_name(reference) == get_attribute_name(received):
            odd_stride = max(len(reference) // _METRIC_POINT_COUNT, 2) | 1
            return compare_scans(reference, received, odd_stride)
        return self._modality.metrics(reference, received)

    def format_panel_metrics(self, panel: StreamPanel) -> str:
        """Return a panel's metrics as text, or an empty string if the SNR has changed since they were computed."""
        latest_snr_db = panel.latest_entry.record.snr_db_measured or 0
        if abs(latest_snr_db - panel.metrics_snr_db) > _MAX_SNR_DRIFT_DB:
            return ""
        displayed_metrics = {name: value for name, value in panel.metrics.items() if name in _DISPLAYED_METRICS}
        return format_metrics(self._modality, displayed_metrics)

    def _format_statistics(self, panel: StreamPanel) -> list[str]:
        """Return a panel's table cells, in the order of `_TABLE_COLUMN_TITLES`."""
        statistics = self.compute_panel_statistics(panel)
        return [
            _format_cell(statistics.rate, "{:,}"),
            _format_cell(statistics.airtime_ms, "{:.1f} ms"),
            _format_cell(statistics.frames_per_s, "{:.1f}"),
            _format_cell(statistics.latency_ms, "{:.0f} ms"),
        ]

    def format_table_rows(self) -> list[list[str]]:
        """Return the dashboard's table: a row of column titles, and then one row for each panel."""
        rows = [["", *_TABLE_COLUMN_TITLES]]
        for name, panel in self.list_visible_panels():
            rows.append([self.get_panel_title(name), *self._format_statistics(panel)])
        return rows

    def format_frame_counts(self) -> str:
        """Return the totals as text, such as "120 received, 2 lost, 0 skipped"."""
        counters = self.stream_counters
        if not self.has_receiver:
            return f"{counters.delivered_count:,} sent, {counters.skipped_count:,} skipped"
        lost_count = counters.failed_count + counters.missing_count
        return f"{counters.delivered_count:,} received, {lost_count:,} lost, {counters.skipped_count:,} skipped"

    def format_status_line(self) -> str:
        """Return the SNR, each panel's statistics and metrics, and the totals, as one line for the terminal."""
        snr_db = self.get_current_snr_db()
        sections = ["no signal" if snr_db is None else f"SNR {snr_db:.1f} dB"]
        for name, panel in self.list_visible_panels():
            cells = zip(_TABLE_COLUMN_TITLES, self._format_statistics(panel), strict=True)
            values = [f"{title} {text}" for title, text in cells if text != MISSING_VALUE]
            metrics_text = self.format_panel_metrics(panel)
            if metrics_text:
                values.append(metrics_text)
            sections.append(f"{self.get_panel_title(name)}: {', '.join(values)}")
        sections.append(self.format_frame_counts())
        return " | ".join(sections)
