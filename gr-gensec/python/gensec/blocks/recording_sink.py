"""The Recording Sink block."""

from pathlib import Path
from typing import Any

import pmt

from gensec.blocks.base import BURST_TAG, Block, halt_flowgraph_on_error
from gensec.phy.config import PhyConfig
from gensec.radio.recording_writer import RecordingWriter
from gensec_models.base.arrays import ComplexArray


class RecordingSink(Block):
    """Writes a stream as a SigMF recording, with an annotation for each burst.

    Inputs:
        stream: The samples to record. Bursts that a Burst Modulator has tagged are annotated.
        burst: In a receiver, the Burst Receiver's `burst` output, so that the detected bursts are annotated.

    Args:
        path: The recording to create.
        phy_config: The PHY configuration, for the recording's metadata.
        frequency_hz: The carrier frequency, for the recording's metadata.
    """

    def __init__(self, path: str | Path, phy_config: PhyConfig, frequency_hz: float | None = None) -> None:
        super().__init__(inputs={"burst": None}, stream_in=True)
        self._writer = RecordingWriter(path, frequency_hz, phy_config)

    def on_burst(self, pdu: tuple[dict[str, Any], ComplexArray]) -> None:
        """Annotate a burst that the receiver detected."""
        fields, samples = pdu
        self._writer.add_annotation(max(fields["start_sample"], 0), len(samples), fields["label"])

    @halt_flowgraph_on_error
    def general_work(self, inputs: list[ComplexArray], _: list[ComplexArray]) -> int:
        """Write the input, and annotate its tagged bursts."""
        samples = inputs[0]
        for tag in self.get_tags_in_window(0, 0, len(samples), BURST_TAG):
            fields = pmt.to_python(tag.value)
            self._writer.add_annotation(tag.offset, fields["samples"], fields["label"])
        self._writer.write(samples)
        self.consume(0, len(samples))
        return 0

    @halt_flowgraph_on_error
    def stop(self) -> bool:
        """Close the recording."""
        self._writer.close()
        return True
