"""Builds and runs the flowgraphs of `gensec rx` and `gensec decode`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from gensec.blocks.burst_receiver import BurstReceiver
from gensec.blocks.cloud_publisher import CloudPublisher
from gensec.blocks.cloud_sink import CloudSink
from gensec.blocks.feedback_sink import FeedbackSink
from gensec.blocks.feedback_transmitter import FeedbackTransmitter
from gensec.blocks.radio_sink import RadioSink
from gensec.blocks.radio_source import RadioSource
from gensec.blocks.recording_source import RecordingSource
from gensec.blocks.symbol_sink import SymbolSink
from gensec.blocks.symbol_source import SymbolSource
from gensec.flowgraph.link_flowgraph import LinkFlowgraph
from gensec.flowgraph.runner import FlowgraphJob, make_receive_job
from gensec.flowgraph.views import create_view, make_gain_slider
from gensec.link.flow_control import LIVE_QUEUE_FRAMES
from gensec.phy.config import FORMAT_2
from gensec.radio.settings import RadioSettings
from gensec.runs.references import ReferenceLookup
from gensec.runs.report_metadata import ReportMetadata
from gensec.runs.run_log import RunLog
from gensec_models.clouds.frame_sequence import open_frame_sequence
from gensec_models.codecs.dispatch import CodecOrDispatcher
from gensec_models.codecs.interface import get_modality

_RECORDING_FORWARD_TIMEOUT_S = 60
"""Time that a forwarded frame of a recording waits for `gensec decode` to take it."""
_RADIO_FORWARD_TIMEOUT_S = 0.1
"""The same timeout for a frame from a radio, whose sample stream cannot be paused."""


@dataclass(frozen=True, kw_only=True)
class RxConfig:
    """The validated options of a receiver. Exactly one of `radio` and `input_recording_path` is set.

    Attributes:
        radio: The receiving radio.
        input_recording_path: The recording to read instead.
        bandwidth_hz: The value of `--bandwidth` for that recording, or None if it was not given.
        output_recording_path: The SigMF recording to write the radio's samples to.
        freq_hz: The carrier frequency for that recording's metadata.
        estimator: The name or the weights file of the channel estimator.
        max_rate: The rate limit that the feedback asks the transmitter to observe.
        feedback_address: The ZeroMQ address at which feedback is published.
        feedback_radio: The radio that transmits feedback over the air.
        forward_address: The ZeroMQ address at which symbols are offered to `gensec decode`, instead of decoding them.
        publish_address: The ZeroMQ address at which decoded point clouds are published.
        reference_paths: The transmitter's input files, to score frames against. An empty list selects the bundled
            samples, and None disables scoring.
        reference_topic: The topic to read from a ROS bag in `reference_paths`.
        keep_symbols: Whether each frame's symbols are saved.
        keep_channel: Whether the channel estimates are saved.
        has_live_view: Whether the run is displayed instead of saving its objects.
        max_frame_count: The number of frames after which the run stops, or None for no limit.
        duration_s: The time after which the run stops, or None for no limit.
    """

    radio: RadioSettings | None
    input_recording_path: Path | None
    bandwidth_hz: float | None
    output_recording_path: Path | None
    freq_hz: float | None
    estimator: str
    max_rate: int | None
    feedback_address: str | None
    feedback_radio: RadioSettings | None
    forward_address: str | None
    publish_address: str | None
    reference_paths: Sequence[Path] | None
    reference_topic: str | None
    keep_symbols: bool
    keep_channel: bool
    has_live_view: bool
    max_frame_count: int | None
    duration_s: float | None


class RxRunner:
    """Runs the receiver's flowgraph once.

    The constructor opens the sockets and the sample source, so that a busy port or a missing radio is reported before
    the caller spends time on loading a codec.
    """

    def __init__(self, config: RxConfig) -> None:
        self._config = config
        self._feedback_sink = FeedbackSink(config.feedback_address) if config.feedback_address else None
        self._symbol_sink = None
        if config.forward_address:
            timeout_s = _RADIO_FORWARD_TIMEOUT_S if config.radio else _RECORDING_FORWARD_TIMEOUT_S
            self._symbol_sink = SymbolSink(config.forward_address, timeout_s)
        self._sample_source: RadioSource | RecordingSource
        if config.radio:
            self._sample_source = RadioSource(config.radio)
            self._phy_config = config.radio.phy_config
        else:
            self._sample_source = RecordingSource(str(config.input_recording_path), config.bandwidth_hz)
            self._phy_config = self._sample_source.recorded_phy_config

    def run(
        self,
        codec: CodecOrDispatcher | None,
        report_metadata: ReportMetadata,
        run_directory: Path,
        on_finish: Callable[[RunLog], None],
    ) -> None:
        """Receive until the recording ends, a limit in the configuration is reached, or the user stops the run.

        Args:
            codec: The codec that decodes the frames. None if their symbols are forwarded.
            report_metadata: The description of the codec for the report.
            run_directory: The directory for the decoded objects, the log and the report.
            on_finish: Called with the log when the run ends, also after an error or Ctrl-C.
        """
        config = self._config
        references = self._create_reference_lookup(codec)
        view = create_view(references) if config.has_live_view else None
        flowgraph = LinkFlowgraph(codec, self._phy_config, config.keep_symbols, view)
        # A radio cannot wait for the decoder, so its frames need a queue.
        queue_frame_count = LIVE_QUEUE_FRAMES if config.radio else 0
        receiver = flowgraph.add_receiver(
            self._sample_source, config.estimator, config.max_rate, queue_frame_count, config.keep_channel
        )
        frame_sink = flowgraph.create_sink(run_directory, self._build_report_settings(report_metadata))
        flowgraph.add_decoder(receiver, frame_sink, self._symbol_sink)
        frame_sink.log.ledger.references = references
        if config.publish_address:
            flowgraph.add_publisher(CloudPublisher(config.publish_address, codec))
        self._connect_feedback(flowgraph, receiver)
        if config.output_recording_path:
            flowgraph.add_recorder(config.output_recording_path, config.freq_hz)

        job = self._create_job(frame_sink)
        gain_slider = make_gain_slider(self._sample_source) if config.radio else None
        flowgraph.run_job(job, lambda: on_finish(frame_sink.log), config.duration_s, gain_slider)

    def _create_reference_lookup(self, codec: CodecOrDispatcher | None) -> ReferenceLookup | None:
        """Return the lookup of each frame's source object, or None if frames are not scored."""
        config = self._config
        if codec is None or config.reference_paths is None:
            return None
        open_sequence = partial(
            open_frame_sequence, get_modality(codec), config.reference_paths, config.reference_topic
        )
        return ReferenceLookup(codec, open_sequence)

    def _build_report_settings(self, report_metadata: ReportMetadata) -> dict[str, Any]:
        """Return the `settings` of the run's report.json."""
        config = self._config
        settings = report_metadata.to_settings() | {
            "command": "rx",
            "feedback": config.feedback_address,
            "forward": config.forward_address,
            "estimator": config.estimator,
            "max_rate": config.max_rate,
        }
        recording_path = config.input_recording_path or config.output_recording_path
        if recording_path:
            settings["recording"] = str(recording_path.resolve())
        if config.radio:
            settings["rx_radio"] = self._sample_source.radio.describe()
        return settings

    def _connect_feedback(self, flowgraph: LinkFlowgraph, receiver: BurstReceiver) -> None:
        """Connect the receiver's feedback to the socket or to the feedback radio, if there is either."""
        if self._feedback_sink:
            flowgraph.add_feedback(receiver, self._feedback_sink)
        feedback_radio = self._config.feedback_radio
        if feedback_radio:
            transmitter = FeedbackTransmitter.for_output(feedback_radio.output_kind, feedback_radio.phy_config)
            flowgraph.add_feedback(receiver, transmitter)
            flowgraph.add_feedback_radio(transmitter, RadioSink(feedback_radio))

    def _create_job(self, frame_sink: CloudSink) -> FlowgraphJob:
        """Describe the run's progress: frames received from a radio, or the part of a recording that was read."""
        if self._config.radio:
            return make_receive_job("Received", frame_sink.get_frame_count, self._config.max_frame_count)
        recording = self._sample_source
        return FlowgraphJob("Reading", lambda: recording.window.completed_count, recording.slot_count)


def run_decoder_flowgraph(
    symbol_source: SymbolSource,
    codec: CodecOrDispatcher,
    report_settings: dict[str, Any],
    run_directory: Path,
    on_finish: Callable[[RunLog], None],
    *,
    keep_symbols: bool,
    max_frame_count: int | None,
    duration_s: float | None,
) -> None:
    """Decode the symbols that a receiver in another process forwards.

    Args:
        symbol_source: The block that reads the forwarded symbols.
        codec: The codec that decodes them.
        report_settings: The `settings` of the run's report.json.
        run_directory: The directory for the decoded objects, the log and the report.
        on_finish: Called with the log when the run ends, also after an error or Ctrl-C.
        keep_symbols: Whether each frame's symbols are saved.
        max_frame_count: The number of frames after which the run stops, or None for no limit.
        duration_s: The time after which the run stops, or None for no limit.
    """
    # This flowgraph has no modem, so the PHY format has no effect.
    flowgraph = LinkFlowgraph(codec, FORMAT_2, keep_symbols)
    frame_sink = flowgraph.create_sink(run_directory, report_settings)
    flowgraph.add_decoder(symbol_source, frame_sink)
    job = make_receive_job("Decoded", frame_sink.get_frame_count, max_frame_count)
    flowgraph.run_job(job, lambda: on_finish(frame_sink.log), duration_s)
