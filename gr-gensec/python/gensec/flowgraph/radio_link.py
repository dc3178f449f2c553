"""A transmitter and a receiver in one flowgraph, with radios between them."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf
from pathlib import Path

from gensec.blocks.burst_modulator import BurstModulator
from gensec.blocks.burst_receiver import BurstReceiver
from gensec.blocks.cloud_sink import CloudSink
from gensec.blocks.codec_encoder import CodecEncoder
from gensec.blocks.object_source import ObjectSource
from gensec.blocks.radio_sink import RadioSink
from gensec.blocks.radio_source import RadioSource
from gensec.blocks.stream_source import StreamSource
from gensec.flowgraph.input_spec import InputSpec
from gensec.flowgraph.link_flowgraph import LinkFlowgraph
from gensec.flowgraph.runner import FlowgraphJob
from gensec.flowgraph.views import View, make_gain_slider
from gensec.link.control import LiveControl
from gensec.phy.receiver import LATENCY_SAMPLES
from gensec.radio.settings import STREAM_QUEUE_S
from gensec.runs.records import FrameRecord, read_report
from gensec.runs.report_metadata import ReportMetadata
from gensec.runs.run_log import RunLog
from gensec.runs.scoring import score_runs
from gensec_models.base.errors import InputError
from gensec_models.base.limits import MAX_COUNT_OPTION
from gensec_models.codecs.dispatch import CodecOrDispatcher

RADIO_WINDOW_FRAMES = 2
"""The number of objects that are encoded ahead of the radio. More would delay the effect of feedback."""

_STEP_COUNT_EPSILON = 1e-9
"""Keeps a rounding error from dropping the last gain step."""


@dataclass
class _LinkProgress:
    """Determines how far a run over radios has come, and when it is complete."""

    source: ObjectSource | StreamSource
    modulator: BurstModulator
    receiver: BurstReceiver
    tx_sink: CloudSink
    rx_sink: CloudSink
    total_frame_count: int | None
    _start_time: float = field(default_factory=time.monotonic, init=False)
    _end_stream_time_s: float = field(default=inf, init=False)
    """The time in the received stream after which no further frame can arrive."""

    def count_completed_frames(self) -> int:
        """Return the progress in frames. One that was sent but not yet received counts half."""
        unreceived_count = max(self.tx_sink.get_frame_count() - self.rx_sink.get_frame_count(), 0)
        return self.source.completed_frame_count - unreceived_count // 2

    def is_complete(self) -> bool:
        """Return whether every frame has been received, or can no longer arrive.

        The timeout is measured in received samples instead of by the clock, so that a slow host is not mistaken for a
        bad channel.
        """
        source = self.source
        sample_rate_hz = self.receiver.phy_config.sample_rate_hz
        has_sent_all = source.window.is_idle and (
            source.is_closing or source.completed_frame_count == self.total_frame_count
        )
        if has_sent_all and self.modulator.is_drained:
            receiver_delay_s = (self.receiver.deframer.timeout_samples + 2 * LATENCY_SAMPLES) / sample_rate_hz
            end_stream_time_s = time.monotonic() - self._start_time + STREAM_QUEUE_S + receiver_delay_s
            self._end_stream_time_s = min(self._end_stream_time_s, end_stream_time_s)
        if has_sent_all and self.rx_sink.log.counts["named"] >= self.tx_sink.get_frame_count():
            return True
        stream_time_s = self.receiver.deframer.sample_count / sample_rate_hz
        return stream_time_s > self._end_stream_time_s and not self.receiver.is_busy()


@dataclass(frozen=True)
class RadioLink:
    """A pair of open radios, over which `gensec link`, `gensec curve` and `gensec sweep --radio` send objects.

    Attributes:
        radio_sink: The transmitting radio.
        radio_source: The receiving radio.
        interval_s: The minimum time between bursts. It does not apply to a live stream.
        report: Called with each run's combined log.
        keep_symbols: Whether to save each frame's symbols.
        objects_per_burst: The maximum number of objects in a burst.
        keep_channel: Whether to save the channel estimates.
        view: A live display.
        duration_s: The maximum duration of a run. None is no limit.
    """

    radio_sink: RadioSink
    radio_source: RadioSource
    interval_s: float
    report: Callable[[RunLog], object]
    keep_symbols: bool = False
    objects_per_burst: int = 1
    keep_channel: bool = False
    view: View | None = None
    duration_s: float | None = None

    def probe_gain_steps_db(self, max_gain_db: float, step_db: float) -> list[float]:
        """Return the distinct TX gains that the radio applies, in steps from its current gain up to `max_gain_db`.

        The radio's gain resolution, or a profile's limit, may map several steps to one gain. This method sets each
        gain on the radio and then restores the first, so call it only while nothing is being transmitted.

        Raises:
            InputError: If `max_gain_db` is below the current gain or above the radio's maximum.
        """
        radio = self.radio_sink.radio
        initial_gain_db = radio.gain_db
        _, radio_max_gain_db = radio.get_gain_range_db()
        if not initial_gain_db <= max_gain_db <= radio_max_gain_db:
            raise InputError(
                f"--max-tx-gain {max_gain_db:g} must be from {initial_gain_db:g} to {radio_max_gain_db:g} dB, "
                "which are the current TX gain and the radio's maximum"
            )
        step_count = int((max_gain_db - initial_gain_db) / step_db + _STEP_COUNT_EPSILON) + 1
        gains_db = set()
        for step_index in range(step_count):
            radio.set_gain(min(initial_gain_db + step_index * step_db, max_gain_db))
            gains_db.add(radio.gain_db)
        radio.set_gain(initial_gain_db)
        return sorted(gains_db)

    def run(
        self,
        codec: CodecOrDispatcher,
        input_spec: InputSpec,
        output_directory: Path,
        report_metadata: ReportMetadata,
        rate: int | None = None,
        max_rate: int | None = None,
        estimator: str = "lmmse",
    ) -> list[FrameRecord]:
        """Send objects over the radios, starting with empty queues and new probes.

        The two ends log to the subdirectories tx and rx, as separate processes would. Their logs are then compared.

        Args:
            codec: The codec of both ends.
            input_spec: The objects to send.
            output_directory: The run directory.
            report_metadata: Describes the codec and the input in the report.
            rate: The number of real symbols in a frame. With None the codec chooses it.
            max_rate: The upper limit of the rate that the codec chooses.
            estimator: The name of a channel estimator, or the path of its weights.

        Returns:
            The frames of the combined report.
        """
        tx_settings = self.radio_sink.radio.settings
        phy_config = tx_settings.phy_config
        interval_s = 0 if input_spec.is_live else self.interval_s
        settings = report_metadata.to_settings() | {
            "tx_radio": self.radio_sink.radio.describe(),
            "rx_radio": self.radio_source.radio.describe(),
            "interval_s": interval_s,
            "estimator": estimator,
            "air": phy_config.model_dump(),
            "objects_per_burst": self.objects_per_burst,
        }
        flowgraph = LinkFlowgraph(codec, phy_config, self.keep_symbols, self.view)
        tx_sink = flowgraph.create_sink(output_directory / "tx", settings | {"command": "tx"}, has_receiver=False)
        rx_sink = flowgraph.create_sink(output_directory / "rx", settings | {"command": "rx"})

        # The transmitter waits for the receiver, so the backlog needs no real limit. Only live frames are dropped.
        receiver = flowgraph.add_receiver(
            self.radio_source, estimator, backlog_frames=MAX_COUNT_OPTION, keep_channel=self.keep_channel
        )
        flowgraph.add_decoder(receiver, rx_sink)

        frame_interval_s = interval_s / self.objects_per_burst
        control = LiveControl(phy_config, interval_s=frame_interval_s, can_send=receiver.is_keeping_up)
        encoder = CodecEncoder(codec, rate=rate, control=control, max_rate=max_rate)
        source = input_spec.create_source_block(codec, RADIO_WINDOW_FRAMES * self.objects_per_burst)
        modulator = BurstModulator.for_output(
            tx_settings.output_kind, phy_config, objects_per_burst=self.objects_per_burst, interval_s=interval_s
        )
        flowgraph.add_transmitter(source, encoder, modulator, self.radio_sink, tx_sink)
        flowgraph.add_feedback(receiver, encoder)

        def write_combined_report() -> None:
            self.report(
                score_runs(
                    [output_directory / "tx", output_directory / "rx"],
                    output_directory,
                    settings | {"command": "link"},
                    codec,
                )
            )

        progress = _LinkProgress(
            source=source,
            modulator=modulator,
            receiver=receiver,
            tx_sink=tx_sink,
            rx_sink=rx_sink,
            total_frame_count=input_spec.total_frame_count,
        )
        job = FlowgraphJob(
            title="Sending",
            get_completed_count=progress.count_completed_frames,
            total_count=input_spec.total_frame_count,
            is_complete=progress.is_complete,
            stall_timeout_s=input_spec.stall_timeout_s + interval_s,
        )
        flowgraph.run_job(job, write_combined_report, self.duration_s, make_gain_slider(self.radio_sink))
        flowgraph.disconnect_all()
        return read_report(output_directory).frames
