"""The flowgraph that the commands run. It consists of the same blocks as the .grc files."""

import time
from collections.abc import Callable
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gnuradio import gr

from gensec.blocks.base import Block
from gensec.blocks.burst_receiver import BurstReceiver
from gensec.blocks.cloud_sink import CloudSink
from gensec.blocks.codec_decoder import CodecDecoder
from gensec.blocks.recording_sink import RecordingSink
from gensec.blocks.roles import FeedbackDemodulator, MalformedMessageCounter
from gensec.flowgraph.runner import FlowgraphJob, run_flowgraph
from gensec.flowgraph.views import SliderSpec, View
from gensec.phy.config import PhyConfig
from gensec_models.clouds.modality import uses_emd
from gensec_models.codecs.dispatch import CodecOrDispatcher
from gensec_models.codecs.interface import get_modality

if TYPE_CHECKING:
    from gensec.blocks.codec_encoder import CodecEncoder
    from gensec.blocks.object_source import ObjectSource
    from gensec.blocks.radio_sink import RadioSink
    from gensec.blocks.radio_source import RadioSource
    from gensec.blocks.stream_source import StreamSource
    from gensec.blocks.symbol_sink import SymbolSink


class LinkFlowgraph(gr.top_block):
    """A transmitter, a receiver or both, for one codec. Assemble it with the `add_` methods, then call `run_job`.

    Every block is stored in an attribute. GNU Radio does not keep Python blocks alive, and `list_blocks` finds them
    there.

    Args:
        codec: None only for a receiver that forwards its symbols.
        phy_config: The receiver's PHY configuration.
        keep_symbols: Whether the sinks save each frame's symbols.
        view: A live display. With one, objects are displayed instead of saved.
    """

    # These attributes exist once the method that adds the block has been called.
    tx_output: "Block | RadioSink"
    tx_sink: CloudSink
    rx_input: "Block | RadioSource"
    receiver: BurstReceiver
    rx_sink: CloudSink
    feedback_consumer: Block
    feedback_radio: "RadioSink | RadioSource"
    publisher: Block
    recorder: RecordingSink

    def __init__(
        self,
        codec: CodecOrDispatcher | None,
        phy_config: PhyConfig,
        keep_symbols: bool = False,
        view: View | None = None,
    ) -> None:
        super().__init__("gensec")
        self._codec = codec
        self._phy_config = phy_config
        self._keep_symbols = keep_symbols
        self._view = view
        self.monitor = view.monitor if view else None
        self.source: ObjectSource | StreamSource | None = None
        self.encoder: CodecEncoder | None = None
        self.modulator: Block | None = None
        self.symbol_producer: Block | None = None
        self.decoder: CodecDecoder | SymbolSink | None = None
        self.feedback_producer: Block | None = None

    def create_sink(self, output_directory: Path, settings: dict[str, Any], has_receiver: bool = True) -> CloudSink:
        """Create a sink for the frames of one end of the link, or of both ends.

        Args:
            output_directory: The run directory.
            settings: The `settings` section of the report.
            has_receiver: False for a sink that gets only transmitted frames.
        """
        sink = CloudSink(
            output_directory=output_directory,
            keep_symbols=self._keep_symbols,
            has_receiver=has_receiver,
            settings=settings,
            emd=self._codec is not None and uses_emd(get_modality(self._codec)),
            codec=self._codec,
            report=None,
            live=self._view is not None,
        )
        sink.get_final_settings = self._collect_message_counts
        return sink

    def _collect_message_counts(self) -> dict[str, int]:
        """Return the report's counts of malformed input messages, and of feedback received over a return link."""
        blocks_by_name = {"source": self.source, "symbols": self.symbol_producer, "feedback": self.feedback_producer}
        counts = {}
        for name, block in blocks_by_name.items():
            if isinstance(block, MalformedMessageCounter) and block.malformed_message_count:
                counts[f"malformed_{name}_messages"] = block.malformed_message_count
        if isinstance(self.feedback_producer, FeedbackDemodulator):
            counts["feedback_messages"] = self.feedback_producer.feedback_message_count
        return counts

    def add_transmitter(
        self,
        source: "ObjectSource | StreamSource",
        encoder: "CodecEncoder",
        modulator: Block,
        sample_sink: "Block | RadioSink",
        sink: CloudSink,
    ) -> None:
        """Connect a transmitter's blocks.

        Args:
            source: Sends the objects.
            encoder: Encodes them.
            modulator: A Burst Modulator.
            sample_sink: Takes the modulator's stream: a Channel, a Radio Sink or a Recording Sink.
            sink: Logs the transmitted frames.
        """
        self.source = source
        self.encoder = encoder
        self.modulator = modulator
        self.tx_output = sample_sink
        self.tx_sink = sink
        self.msg_connect(source, source.port, encoder, encoder.port)
        self.msg_connect(encoder, "symbols", modulator, "symbols")
        self.msg_connect(modulator, "sent", sink, "frames")
        self.connect(modulator, sample_sink)

    def add_receiver(
        self,
        sample_source: "Block | RadioSource",
        estimator: str,
        max_rate: int | None = None,
        backlog_frames: int = 0,
        keep_channel: bool = False,
    ) -> BurstReceiver:
        """Create a Burst Receiver, connect its input, and return it.

        Args:
            sample_source: Provides the samples: a Channel, a Recording Source or a Radio Source.
            estimator: The name of a channel estimator, or the path of its weights.
            max_rate: The maximum number of real symbols per frame that the feedback allows. None is no limit.
            backlog_frames: The maximum number of frames that wait for the decoder. It must be positive with a Radio
                Source, which cannot be paused.
            keep_channel: Whether to save the channel estimates.
        """
        self.rx_input = sample_source
        self.receiver = BurstReceiver(
            self._phy_config,
            estimator=estimator,
            max_rate=max_rate,
            backlog_frames=backlog_frames,
            keep_channel=keep_channel,
        )
        self.connect(sample_source, self.receiver)
        return self.receiver

    def add_decoder(self, symbols: Block, sink: CloudSink, forwarder: "SymbolSink | None" = None) -> None:
        """Create a Codec Decoder, and connect it.

        Args:
            symbols: Provides the symbols: the Burst Receiver or a Symbol Source.
            sink: Logs the decoded frames.
            forwarder: Replaces the decoder in a flowgraph without a codec.
        """
        decoder = CodecDecoder(self._codec) if self._codec else forwarder
        if decoder is None:
            raise ValueError("add_decoder needs a forwarder, since the flowgraph has no codec")
        self.symbol_producer = symbols
        self.decoder = decoder
        self.rx_sink = sink
        self.msg_connect(symbols, "symbols", decoder, "symbols")
        self.msg_connect(decoder, decoder.port, sink, "frames")

    def add_feedback(self, feedback: Block, consumer: Block) -> None:
        """Connect two `snr` ports.

        Args:
            feedback: Produces the feedback: the Burst Receiver, a Feedback Source or a Feedback Receiver.
            consumer: Consumes it: the encoder, a Feedback Sink or a Feedback Transmitter.
        """
        self.feedback_producer = feedback
        self.feedback_consumer = consumer
        self.msg_connect(feedback, "snr", consumer, "snr")

    def add_feedback_radio(self, block: Block, radio: "RadioSink | RadioSource") -> None:
        """Connect a Feedback Receiver to its Radio Source, or a Feedback Transmitter to its Radio Sink."""
        self.feedback_radio = radio
        radio.radio.role = "feedback"
        if radio.radio.direction == "rx":
            self.connect(radio, block)
        else:
            self.connect(block, radio)

    def add_publisher(self, publisher: Block) -> None:
        """Connect a Cloud Publisher to the decoder."""
        if self.decoder is None:
            raise ValueError("add_decoder must be called before add_publisher")
        self.publisher = publisher
        self.msg_connect(self.decoder, self.decoder.port, publisher, "frames")

    def add_recorder(self, path: Path, freq_hz: float | None) -> None:
        """Write the receiver's input to a SigMF recording, with an annotation for each detected burst."""
        self.recorder = RecordingSink(path, self._phy_config, freq_hz)
        self.connect(self.rx_input, self.recorder)
        self.msg_connect(self.receiver, "burst", self.recorder, "burst")

    def run_job(
        self,
        job: FlowgraphJob,
        report: Callable[[], None],
        duration_s: float | None,
        slider_spec: SliderSpec | None = None,
    ) -> None:
        """Run the assembled flowgraph until the job ends, `duration_s` has passed, or the view is closed.

        Args:
            job: Defines the progress and the end of the run.
            report: Called when the flowgraph has stopped, even after an error.
            duration_s: The maximum run time. None is no limit.
            slider_spec: A slider for the view's window.
        """
        if self._view:
            self._show_view(self._view, slider_spec)
        deadline = time.monotonic() + (duration_s or inf)

        def poll_for_stop() -> bool:
            is_view_closed = self._view is not None and self._view.is_closed()
            if not is_view_closed and time.monotonic() < deadline:
                return False
            if self.source is None:
                return True
            # The source ends the flowgraph itself, once its frames in flight have arrived.
            self.source.is_closing = True
            return False

        run_flowgraph(self, replace(job, poll_for_stop=poll_for_stop), report)

    def _show_view(self, view: View, slider_spec: SliderSpec | None) -> None:
        """Connect the view's monitor, and show the view with the controls that apply to this flowgraph."""
        if self.modulator is not None:
            self.msg_connect(self.modulator, "sent", view.monitor, "frames")
        if self.decoder is not None:
            self.msg_connect(self.decoder, "object", view.monitor, "frames")
        adaptive_sender = None
        if self.encoder is not None and self.feedback_producer is not None:
            adaptive_sender = self.encoder.sender
        view.show(slider_spec, adaptive_sender)
