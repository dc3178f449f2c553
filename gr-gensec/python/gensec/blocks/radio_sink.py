"""The Radio Sink block."""

from typing import Any

from gnuradio import analog, blocks, filter, gr

from gensec.blocks.radio_monitor import RadioMonitor
from gensec.radio.devices import open_radio
from gensec.radio.resampling import CLIP_AMPLITUDE, design_low_pass_filter
from gensec.radio.settings import RadioSettings
from gensec.terminal import print_info


class RadioSink(gr.hier_block2):
    """Transmits through a USRP or a SoapySDR device, resampling to the device's sample rate.

    Inputs:
        stream: Samples at the modem's sample rate, by default 2 MS/s.
        command: Changes `freq` or `gain`.

    Args:
        settings: The device, its tuning and its gain.
        bursts: Whether a USRP's input consists of length-tagged bursts. A SoapySDR device always needs a continuous
            stream.
    """

    def __init__(self, settings: RadioSettings, bursts: bool = True) -> None:
        super().__init__("RadioSink", gr.io_signature(1, 1, gr.sizeof_gr_complex), gr.io_signature(0, 0, 0))
        self.radio = open_radio(settings, "tx", bursts)
        print_info(self.radio.format_summary())
        self._resampling_blocks = self._create_resampling_blocks(has_length_tags=bursts and settings.kind == "uhd")
        self._monitor = RadioMonitor(self.radio)
        self.connect(self, *self._resampling_blocks, self.radio.block)
        self._monitor.export_command_port(self)
        if self._monitor.has_stream_input:
            self.connect(self, self._monitor)
        else:
            self.msg_connect(self.radio.block, "async_msgs", self._monitor, "async_msgs")

    def _create_resampling_blocks(self, has_length_tags: bool) -> list[gr.basic_block]:
        """Create the chain of blocks that resamples to the device's rate, and clips I and Q to the DAC's range."""
        interpolation, decimation = self.radio.resampling_ratio.as_integer_ratio()
        if interpolation == decimation:
            return []
        if has_length_tags:
            from gensec.blocks.burst_resampler import BurstResampler  # SciPy's filters are slow to import.

            return [BurstResampler(self.radio.resampling_ratio)]
        taps = interpolation * design_low_pass_filter(interpolation)
        if decimation == 1:
            resampler = filter.interp_fir_filter_ccf(interpolation, taps)
        else:
            resampler = filter.rational_resampler_ccf(interpolation, decimation, taps)
        return [
            resampler,
            blocks.vector_to_stream(gr.sizeof_float, 2),
            analog.rail_ff(-CLIP_AMPLITUDE, CLIP_AMPLITUDE),
            blocks.stream_to_vector(gr.sizeof_float, 2),
        ]

    def set_gain(self, gain_db: float | None) -> None:
        """Set the TX gain. None selects the minimum."""
        self.radio.set_gain(gain_db)

    def apply_settings(self, **values: Any) -> None:
        """Change `freq` or `gain`, as a command does. An invalid value prints an error, and is ignored."""
        self._monitor.apply_settings(**values)
