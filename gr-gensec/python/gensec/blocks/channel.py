"""The Channel block."""

from gensec.blocks.base import SLOT_TAG, Block, halt_flowgraph_on_error
from gensec.blocks.command_port import CommandPortMixin, Setters
from gensec.blocks.output_queue import OutputQueue
from gensec.phy import channel
from gensec.phy.config import PhyConfig
from gensec.phy.snr_schedule import SnrSchedule
from gensec_models.base.arrays import ComplexArray
from gensec_models.base.schema import validate_settings


class Channel(Block, CommandPortMixin):
    """Simulates fading, noise and radio impairments, reproducibly for a given seed.

    Inputs:
        stream: The transmitted samples.
        command: Changes `snr`, or the channel model `kind`.

    Outputs:
        stream: The received samples, with the input's slot tags.

    Args:
        settings: The channel model and the impairments. `settings.kind` is any name in
            `gensec.phy.channel_models.CHANNEL_MODELS`, or the path of a measured channel.
        phy_config: Gives the bandwidth.
        snr: The SNR in dB, or a schedule by frame index, such as "20,-5@12".
        seed: The seed of the fading and the noise.
    """

    def __init__(
        self, settings: channel.ChannelSettings, phy_config: PhyConfig, snr: str | float = 10, seed: int = 0
    ) -> None:
        super().__init__(stream_in=True, stream_out=True)
        self._snr_schedule = SnrSchedule.parse(str(snr))
        self._settings = settings
        self._seed = seed
        self._bandwidth_hz = phy_config.bandwidth_hz
        self._frame_index = 0
        self._simulator = self._create_simulator(settings)
        self._output_queue = OutputQueue()
        self.register_command_port(self)

    def get_setters(self) -> Setters:
        """Return the setters of `snr` and `kind`."""
        return {"snr": self.set_snr, "kind": self.set_kind}

    def set_snr(self, snr: str | float) -> None:
        """Set the SNR in dB, or a schedule by frame index."""
        self._snr_schedule = SnrSchedule.parse(str(snr))

    def set_kind(self, kind: str) -> None:
        """Switch to another channel model, which restarts from the seed."""
        values = self._settings.model_dump() | {"kind": kind}
        self._simulator = self._create_simulator(validate_settings(channel.ChannelSettings, values, "channel"))

    def forecast(self, _: int, input_count: int) -> list[int]:
        """Require input only when no output can be written."""
        required_samples = 0 if self._count_writable_samples() else 1
        return [required_samples] * input_count

    @halt_flowgraph_on_error
    def general_work(self, inputs: list[ComplexArray], outputs: list[ComplexArray]) -> int:
        """Write pending output, after passing the input up to the next slot tag through the channel if needed."""
        queue = self._output_queue
        if not self._count_writable_samples():
            samples, slot_fields = self.read_until_slot_end(inputs[0])
            self._simulator.snr_db = self._snr_schedule.get_snr_db(self._frame_index)
            queue.add_samples(self._simulator.push(samples))
            self.consume(0, len(samples))
            if slot_fields is not None:
                # The frame index is removed from the tag, since a real receiver could not know it.
                self._frame_index = slot_fields.pop("next_frame", self._frame_index)
                queue.add_tag(queue.total_sample_count - 1, SLOT_TAG, slot_fields)
        return queue.write_output(self, outputs[0][: self._count_writable_samples()])

    def _create_simulator(self, settings: channel.ChannelSettings) -> channel.Channel:
        """Create the sample-level channel at the current frame's SNR."""
        snr_db = self._snr_schedule.get_snr_db(self._frame_index)
        return channel.Channel(settings, snr_db, self._seed, self._bandwidth_hz)

    def _count_writable_samples(self) -> int:
        """Count the pending samples, less the newest one, which is held back to carry the next slot tag."""
        if self._output_queue.has_pending_tags:
            return self._output_queue.pending_sample_count
        return max(self._output_queue.pending_sample_count - 1, 0)
