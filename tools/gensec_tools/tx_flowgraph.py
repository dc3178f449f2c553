"""Builds and runs the flowgraph of `gensec tx`: source, encoder, modulator, and a radio or a recording."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gensec.blocks.burst_modulator import BurstModulator
from gensec.blocks.cloud_sink import CloudSink
from gensec.blocks.codec_encoder import CodecEncoder
from gensec.blocks.feedback_receiver import FeedbackReceiver
from gensec.blocks.feedback_source import FeedbackSource
from gensec.blocks.radio_sink import RadioSink
from gensec.blocks.radio_source import RadioSource
from gensec.blocks.recording_sink import RecordingSink
from gensec.flowgraph.input_spec import InputSpec
from gensec.flowgraph.link_flowgraph import LinkFlowgraph
from gensec.flowgraph.radio_link import RADIO_WINDOW_FRAMES
from gensec.flowgraph.runner import FlowgraphJob
from gensec.flowgraph.views import create_view, make_gain_slider
from gensec.link.control import LiveControl, StatedControl
from gensec.phy.config import PhyConfig
from gensec.radio.settings import RadioSettings
from gensec.runs.report_metadata import ReportMetadata
from gensec.runs.run_log import RunLog
from gensec_models.codecs.dispatch import CodecOrDispatcher

_RADIO_DRAIN_TIME_S = 0.5
"""Time allowed for the last burst to leave the radio before the radio is closed."""


@dataclass(frozen=True, kw_only=True)
class TxConfig:
    """The validated options of a transmitter. Exactly one of `radio` and `recording_path` is set.

    Attributes:
        phy_config: The physical layer.
        radio: The transmitting radio.
        recording_path: The SigMF recording to write instead.
        freq_hz: The carrier frequency for the recording's metadata.
        feedback_address: The ZeroMQ address at which the receiver publishes its feedback.
        feedback_radio: The radio that receives feedback over the air.
        open_loop_snr_db: The SNR to encode for if there is no feedback.
        rate: The number of real symbols per frame, or None to let the codec choose.
        max_rate: The upper limit of the codec's choice.
        has_header: False for purely analog frames.
        tile_count: The number of tiles that each file was split into.
        objects_per_burst: The maximum number of frames in one burst.
        interval_s: The minimum time between bursts. It does not apply to a recording or a live stream.
        max_wait_s: The longest time that a frame waits for others to fill its burst.
        keep_symbols: Whether each frame's symbols are saved.
        has_live_view: Whether the run is displayed instead of saving its objects.
        duration_s: The time after which the run stops, or None for no limit.
    """

    phy_config: PhyConfig
    radio: RadioSettings | None
    recording_path: Path | None
    freq_hz: float | None
    feedback_address: str | None
    feedback_radio: RadioSettings | None
    open_loop_snr_db: float
    rate: int | None
    max_rate: int
    has_header: bool
    tile_count: int
    objects_per_burst: int
    interval_s: float
    max_wait_s: float
    keep_symbols: bool
    has_live_view: bool
    duration_s: float | None

    @property
    def has_feedback(self) -> bool:
        """Whether the receiver reports its SNR, through a socket or over the air."""
        return bool(self.feedback_address or self.feedback_radio)


class _DrainTimer:
    """Detects the end of a transmission whose feedback radio would otherwise keep the flowgraph running."""

    def __init__(self, sink: CloudSink) -> None:
        self._sink = sink
        self._deadline_s = math.inf

    def has_expired(self) -> bool:
        """Return whether the sink has been stopped for `_RADIO_DRAIN_TIME_S`. The runner polls this method."""
        if self._sink.has_stopped:
            self._deadline_s = min(self._deadline_s, time.monotonic() + _RADIO_DRAIN_TIME_S)
        else:
            self._deadline_s = math.inf
        return time.monotonic() > self._deadline_s


def _create_feedback_block(config: TxConfig) -> FeedbackSource | FeedbackReceiver | None:
    """Create the block that delivers the receiver's feedback, or return None for an open-loop link."""
    if config.feedback_address:
        return FeedbackSource(config.feedback_address)
    if config.feedback_radio:
        return FeedbackReceiver()
    return None


def _create_sample_sink(config: TxConfig) -> RadioSink | RecordingSink:
    """Open the radio, or create the recording."""
    if config.radio:
        return RadioSink(config.radio)
    return RecordingSink(str(config.recording_path), config.phy_config, config.freq_hz)


def _create_link_control(config: TxConfig, burst_interval_s: float) -> StatedControl:
    """Create the link adaptation, which follows the feedback if there is any, and otherwise the open-loop SNR."""
    if config.has_feedback:
        return LiveControl(config.phy_config, interval_s=burst_interval_s / config.objects_per_burst)
    return StatedControl(config.open_loop_snr_db, config.phy_config)


def _build_report_settings(
    config: TxConfig, report_metadata: ReportMetadata, sample_sink: RadioSink | RecordingSink
) -> dict[str, Any]:
    """Return the `settings` of the run's report.json."""
    settings = report_metadata.to_settings() | {
        "command": "tx",
        "feedback": config.feedback_address,
        "snr_db": None if config.has_feedback else config.open_loop_snr_db,
        "header": "on" if config.has_header else "off",
        "tiles": config.tile_count,
        "objects_per_burst": config.objects_per_burst,
        "air": config.phy_config.model_dump(),
    }
    if config.recording_path:
        settings["recording"] = str(config.recording_path.resolve())
    else:
        settings["tx_radio"] = sample_sink.radio.describe()
    return settings


def run_tx_flowgraph(
    config: TxConfig,
    codec: CodecOrDispatcher,
    input_spec: InputSpec,
    report_metadata: ReportMetadata,
    run_directory: Path,
    on_finish: Callable[[RunLog], None],
) -> RunLog:
    """Transmit the input, and return the log of the run.

    Args:
        config: The transmitter's options.
        codec: The codec that encodes the input.
        input_spec: The objects or the stream to send.
        report_metadata: The description of the codec and the input for the report.
        run_directory: The directory for the log and the report.
        on_finish: Called with the log when the run ends, also after an error or Ctrl-C.
    """
    source = input_spec.create_source_block(codec, RADIO_WINDOW_FRAMES * config.objects_per_burst)
    feedback_block = _create_feedback_block(config)
    sample_sink = _create_sample_sink(config)
    report_settings = _build_report_settings(config, report_metadata, sample_sink)

    # A recording is not written in real time, and a live stream is paced by its frame rate.
    burst_interval_s = config.interval_s if config.radio and not input_spec.is_live else 0
    link_control = _create_link_control(config, burst_interval_s)
    modulator = BurstModulator.for_output(
        config.radio.output_kind if config.radio else "recording",
        config.phy_config,
        config.has_header,
        config.objects_per_burst,
        burst_interval_s,
        config.max_wait_s,
    )
    encoder = CodecEncoder(codec, config.rate, link_control, config.max_rate, config.has_header)

    view = create_view() if config.has_live_view else None
    flowgraph = LinkFlowgraph(codec, config.phy_config, config.keep_symbols, view)
    frame_sink = flowgraph.create_sink(run_directory, report_settings, has_receiver=False)
    flowgraph.add_transmitter(source, encoder, modulator, sample_sink, frame_sink)
    if feedback_block:
        flowgraph.add_feedback(feedback_block, encoder)
        if config.feedback_radio:
            flowgraph.add_feedback_radio(feedback_block, RadioSource(config.feedback_radio))

    job = FlowgraphJob(
        "Sending",
        lambda: source.completed_frame_count,
        input_spec.total_frame_count,
        _DrainTimer(frame_sink).has_expired if config.feedback_radio else None,
        stall_timeout_s=input_spec.stall_timeout_s + burst_interval_s + config.max_wait_s,
    )
    gain_slider = make_gain_slider(sample_sink) if config.radio else None
    flowgraph.run_job(job, lambda: on_finish(frame_sink.log), config.duration_s, gain_slider)
    return frame_sink.log
