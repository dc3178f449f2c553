"""Runs a loopback: a transmitter and a receiver in one process, connected by a simulated channel."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from gensec.estimation import open_estimator
from gensec.link.air import WaveformAir, run_link
from gensec.link.control import LockstepControl
from gensec.link.listener import Listener
from gensec.link.sender import Sender, in_rounds
from gensec.phy.burst_layout import MAX_FRAMES_PER_BURST
from gensec.phy.channel import ChannelSettings
from gensec.phy.config import FORMAT_2, PhyConfig
from gensec.phy.snr_schedule import SnrSchedule
from gensec.runs.codec_config import CodecConfig
from gensec.runs.report_metadata import ReportMetadata
from gensec.runs.run_log import RunLog
from gensec_models.base.limits import MAX_COUNT_OPTION
from gensec_models.base.medium import Source
from gensec_models.base.schema import Settings
from gensec_models.codecs.dispatch import CodecOrDispatcher

if TYPE_CHECKING:
    from gensec.flowgraph.input_spec import InputSpec
    from gensec.flowgraph.views import SliderSpec, View

# The flow-control window, which limits the frames in flight, holds this many bursts and at least this many frames.
_WINDOW_BURSTS = 2
_MIN_WINDOW_FRAMES = 8

# Range of the live view's SNR slider. It is extended if the initial SNR lies outside.
_SLIDER_MIN_SNR_DB = -20
_SLIDER_MAX_SNR_DB = 25


class LoopbackConfig(Settings):
    """All settings of a loopback run. Reports and regression cases store them, so that the run can be repeated.

    `run_flowgraph` and `run_without_flowgraph` produce the same frames.

    Attributes:
        snr_db: The channel's SNR in dB, or a schedule in the syntax of `SnrSchedule.parse`.
        channel: The channel model and the radio impairments.
        coding: The codec and its rate.
        air: The configuration of the physical layer.
        objects_per_burst: The maximum number of frames in one burst.
        header: `off` sends purely analog frames.
        estimator: The name or the weights file of the channel estimator.
        seed: The seed of the channel's noise and fading.
        repeat: The number of passes over the sources.
        tiles: The number of tiles that each input file was split into to give the sources.
    """

    snr_db: str
    channel: ChannelSettings = ChannelSettings()
    coding: CodecConfig = CodecConfig()
    air: PhyConfig = FORMAT_2
    objects_per_burst: int = Field(default=1, ge=1, le=MAX_FRAMES_PER_BURST)
    header: Literal["on", "off"] = "on"
    estimator: str = "lmmse"
    seed: int = Field(default=0, ge=0)
    repeat: int = Field(default=1, ge=1, le=MAX_COUNT_OPTION)
    tiles: int = Field(default=1, ge=1)

    @property
    def has_header(self) -> bool:
        """Whether frames are sent with a header."""
        return self.header == "on"

    def run_without_flowgraph(self, codec: CodecOrDispatcher, sources: Sequence[Source], run_directory: Path) -> RunLog:
        """Run the loopback in the calling thread, without GNU Radio.

        Args:
            codec: The codec that `coding` describes.
            sources: The objects to send.
            run_directory: The directory for the decoded objects and report.json.

        Returns:
            The closed log of the run.
        """
        estimator = open_estimator(self.estimator)
        channel_simulator = WaveformAir(
            self.channel, self.snr_db, self.seed, self.has_header, estimator, None, self.air
        )
        sender = Sender(codec, self.coding.rate, self.coding.max_rate, self._create_link_control(), self.has_header)
        log = RunLog(run_directory, self._build_report_settings(codec, sources), codec)
        input_objects = in_rounds(codec, sources, self.repeat)
        for event in run_link(input_objects, sender, channel_simulator, Listener(codec)):
            log.ledger.add(event)
        log.close()
        return log

    def run_flowgraph(
        self,
        codec: CodecOrDispatcher,
        sources: Sequence[Source],
        run_directory: Path,
        keep_symbols: bool = False,
        on_finish: Callable[[RunLog], None] = lambda _: None,
        input_spec: "InputSpec | None" = None,
        view: "View | None" = None,
        duration_s: float | None = None,
        report_metadata: ReportMetadata | None = None,
    ) -> RunLog:
        """Run the loopback as a GNU Radio flowgraph.

        Args:
            codec: The codec that `coding` describes.
            sources: The objects to send.
            run_directory: The directory for the decoded objects and report.json.
            keep_symbols: Whether each frame's symbols are saved.
            on_finish: Called with the log when the run ends, also after an error or Ctrl-C.
            input_spec: The input to send instead of `repeat` passes over `sources`, such as a stream.
            view: A live view, which displays the objects instead of saving them.
            duration_s: The time after which the run stops, or None for no limit.
            report_metadata: Further entries for the settings in report.json.

        Returns:
            The log of the run.
        """
        # These modules import GNU Radio, which the rest of this module does not need.
        from gensec.blocks.burst_modulator import BurstModulator
        from gensec.blocks.channel import Channel
        from gensec.blocks.codec_encoder import CodecEncoder
        from gensec.flowgraph.input_spec import InputSpec
        from gensec.flowgraph.link_flowgraph import LinkFlowgraph
        from gensec.flowgraph.runner import FlowgraphJob

        if input_spec is None:
            input_spec = InputSpec(sources=sources, repeat=self.repeat)
        channel = Channel(self.channel, self.air, self.snr_db, self.seed)
        flowgraph = LinkFlowgraph(codec, self.air, keep_symbols, view)
        report_settings = self._build_report_settings(codec, sources)
        if report_metadata is not None:
            report_settings |= report_metadata.to_settings()
        sink = flowgraph.create_sink(run_directory, report_settings)

        link_control = self._create_link_control()
        encoder = CodecEncoder(codec, self.coding.rate, link_control, self.coding.max_rate, self.has_header)
        window_frame_count = max(_WINDOW_BURSTS * self.objects_per_burst, _MIN_WINDOW_FRAMES)
        source = input_spec.create_source_block(codec, window_frame_count)
        modulator = BurstModulator(self.air, self.has_header, self.objects_per_burst)
        flowgraph.add_transmitter(source, encoder, modulator, channel, sink)
        receiver = flowgraph.add_receiver(channel, self.estimator)
        flowgraph.add_decoder(receiver, sink)
        flowgraph.add_feedback(receiver, encoder)

        job = FlowgraphJob(
            "Sending",
            lambda: source.completed_frame_count,
            input_spec.total_frame_count,
            stall_timeout_s=input_spec.stall_timeout_s,
        )
        flowgraph.run_job(job, lambda: on_finish(sink.log), duration_s, self._create_snr_slider(channel.set_snr))
        return sink.log

    def _build_report_settings(self, codec: CodecOrDispatcher, sources: Sequence[Source]) -> dict[str, Any]:
        """Return the `settings` of the run's report.json."""
        return {
            "command": "loopback",
            **self.model_dump(mode="json"),
            "sample_rate_hz": self.air.sample_rate_hz,
            **codec.describe(),
            "objects": len(sources),
        }

    def _create_link_control(self) -> LockstepControl:
        """Create link adaptation that advances by frames, so that the results do not depend on the run's speed."""
        return LockstepControl(self.air, self.objects_per_burst)

    def _create_snr_slider(self, set_snr_db: Callable[[float], None]) -> "SliderSpec":
        """Describe the live view's slider for the channel SNR."""
        from gensec.flowgraph.views import SliderSpec

        initial_snr_db = SnrSchedule.parse(self.snr_db).get_snr_db(0)
        min_snr_db = min(initial_snr_db, _SLIDER_MIN_SNR_DB)
        max_snr_db = max(initial_snr_db, _SLIDER_MAX_SNR_DB)
        return SliderSpec("Channel SNR", initial_snr_db, min_snr_db, max_snr_db, set_snr_db)
