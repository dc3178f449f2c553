"""The Radio Source block."""

from typing import Any

from gnuradio import blocks, filter, gr

from gensec.blocks.radio_monitor import RadioMonitor
from gensec.radio.devices import open_radio
from gensec.radio.resampling import design_low_pass_filter
from gensec.radio.settings import RadioSettings
from gensec.terminal import print_info

_OUTPUT_BUFFER_SAMPLES = 2**22
"""Two seconds at 2 MS/s, so that the radio does not overflow while Python is busy."""


class RadioSource(gr.hier_block2):
    """Receives from a USRP or a SoapySDR device, with the frequency and IQ corrections of its calibration profile.

    Inputs:
        command: Changes `freq` or `gain`.

    Outputs:
        stream: Samples at the modem's sample rate, by default 2 MS/s.
    """

    def __init__(self, settings: RadioSettings) -> None:
        super().__init__("RadioSource", gr.io_signature(0, 0, 0), gr.io_signature(1, 1, gr.sizeof_gr_complex))
        self.radio = open_radio(settings, "rx")
        print_info(self.radio.format_summary())
        last_block = self._connect_resampler()
        self._monitor = RadioMonitor(self.radio)
        self.connect(last_block, self._monitor)
        self._monitor.export_command_port(self)
        if settings.profile:
            last_block = self._connect_iq_correction(last_block, settings.profile.image_coefficient)
        last_block.set_min_output_buffer(0, _OUTPUT_BUFFER_SAMPLES)
        self.connect(last_block, self)

    def _connect_resampler(self) -> gr.basic_block:
        """Resample the radio's output if necessary, and return the block that outputs the modem's sample rate."""
        decimation, interpolation = self.radio.resampling_ratio.as_integer_ratio()
        if interpolation > 1:
            taps = interpolation * design_low_pass_filter(decimation)
            resampler = filter.rational_resampler_ccf(interpolation, decimation, taps)
        elif decimation > 1:
            resampler = filter.fft_filter_ccf(decimation, design_low_pass_filter(decimation))
        else:
            return self.radio.block
        self.connect(self.radio.block, resampler)
        return resampler

    def _connect_iq_correction(self, upstream: gr.basic_block, image_coefficient: complex) -> gr.basic_block:
        """Return a block that outputs x - image_coefficient * conj(x), where x is the output of `upstream`."""
        multiplier = blocks.multiply_const_cc(-image_coefficient)
        adder = blocks.add_cc()
        self.connect(upstream, blocks.conjugate_cc(), multiplier, (adder, 1))
        self.connect(upstream, adder)
        return adder

    def set_gain(self, gain_db: float | None) -> None:
        """Set the RX gain. None selects 40% of the device's range."""
        self.radio.set_gain(gain_db)

    def apply_settings(self, **values: Any) -> None:
        """Change `freq` or `gain`, as a command does. An invalid value prints an error, and is ignored."""
        self._monitor.apply_settings(**values)
