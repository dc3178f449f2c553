"""Opening a radio through gr-uhd or gr-soapy, with every setting checked against the device's capabilities."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

from gensec.radio.resampling import approximate_rate_ratio
from gensec.radio.settings import Direction, RadioSettings
from gensec_models.base.errors import InputError, reraise_as_input_error

LENGTH_TAG = "packet_len"
"""The stream tag that tells a USRP the length of each burst, in samples."""

_CHANNEL = 0
_MOTHERBOARD = 0

_DEFAULT_RX_GAIN_FRACTION = 0.4
"""A receiver's default gain, as a position in its gain range."""

_PEAK_BACK_OFF_DB = 3
"""A peak-limited burst is often at full scale, this far above the tone with which the compression point is measured."""

_MIN_FILTER_FRACTION = 0.875
"""The analog filter's minimum width over the sample rate. At the modem's rate, it passes the band plus an offset."""

_SAMPLE_RATE_TOLERANCE = 1e-6

# A HackRF's gain stages.
_HACKRF_MAX_TX_VGA_DB = 47
_HACKRF_MAX_LNA_DB = 40
_HACKRF_LNA_STEP_DB = 8
_HACKRF_MAX_RX_VGA_DB = 62
_HACKRF_RX_VGA_STEP_DB = 2
_HACKRF_AMPLIFIER_DB = 14

_SOAPY_PACKAGES = {
    "lime": "soapysdr-module-lms7",
    "plutosdr": "the module SoapyPlutoSDR, which Debian 12 does not package",
}
"""What to install for the drivers whose package is not called `soapysdr-module-DRIVER`."""

_DOCTOR_HINT = "`gensec doctor --radios` lists the attached radios"


class RadioError(OSError):
    """A radio or driver that is missing or fails. The message names the remedy."""


def _is_in_ranges(value: float, ranges: Iterable[tuple[float, float]]) -> bool:
    return any(low <= value <= high for low, high in ranges)


def _check_range(name: str, value: float, ranges: Sequence[tuple[float, float]]) -> None:
    """Raise InputError unless `value` lies in one of the closed `ranges`."""
    if not _is_in_ranges(value, ranges):
        supported = ", ".join(f"{low:g}" if low == high else f"{low:g} to {high:g}" for low, high in ranges)
        raise InputError(f"{name}={value:g} is out of range; this radio supports {supported}")


def _format_on_one_line(error: Exception) -> str:
    return " ".join(str(error).split())


class Radio(ABC):
    """One direction of an open radio. Create it with `open_radio`.

    Attributes:
        settings: The requested settings. `retune` replaces them.
        direction: "tx" or "rx".
        block: The driver's GNU Radio source or sink.
        gain_db: The gain that the device has applied.
        sample_rate_hz: The device's sample rate.
        role: The radio's name in reports, such as "feedback". It is empty for the radios of the main link.
    """

    block: Any
    gain_db: float
    sample_rate_hz: float
    role = ""

    def __init__(self, settings: RadioSettings, direction: Direction) -> None:
        self.settings = settings
        self.direction = direction

    @abstractmethod
    def get_gain_range_db(self) -> tuple[float, float]:
        """Return the lowest and the highest gain at the current frequency."""

    @abstractmethod
    def tune(self, freq_hz: float) -> None:
        """Set the carrier frequency, without the profile's correction and without updating `settings`.

        Raises:
            InputError: If the device does not support `freq_hz`.
        """

    @abstractmethod
    def _apply_gain(self, gain_db: float) -> float:
        """Set the gain, and return the value to which the device has rounded it."""

    @abstractmethod
    def _try_sample_rate(self, rate_hz: float) -> bool:
        """Request a sample rate, and return whether the device runs at exactly that rate."""

    @abstractmethod
    def _set_antenna(self, name: str) -> None:
        """Select an antenna port."""

    @abstractmethod
    def _set_analog_filter(self, min_bandwidth_hz: float) -> None:
        """Narrow the analog filter. Some radios leave it wide open, and then transmit images and receive aliases."""

    @property
    def resampling_ratio(self) -> Fraction:
        """The radio's sample rate divided by the modem's."""
        return approximate_rate_ratio(self.sample_rate_hz, self.settings.phy_config.sample_rate_hz)

    @property
    def gain_limit_db(self) -> float:
        """The highest gain at which a transmitter is linear, according to its profile. Otherwise infinity."""
        profile = self.settings.profile
        if self.direction != "tx" or profile is None or profile.compression_tx_gain_db is None:
            return math.inf
        if self.settings.phy_config.power == "peak":
            return profile.compression_tx_gain_db - _PEAK_BACK_OFF_DB
        return profile.compression_tx_gain_db

    def set_gain(self, gain_db: float | None) -> None:
        """Set the gain, but no higher than `gain_limit_db`.

        Args:
            gain_db: None selects the lowest gain for a transmitter, and a moderate one for a receiver.

        Raises:
            InputError: If `gain_db` is outside the device's range. The drivers would only clip it or log it.
        """
        min_gain_db, max_gain_db = self.get_gain_range_db()
        if gain_db is None and self.direction == "tx":
            gain_db = min_gain_db
        elif gain_db is None:
            gain_db = round(min_gain_db + _DEFAULT_RX_GAIN_FRACTION * (max_gain_db - min_gain_db))
        _check_range(f"{self.direction}_gain", gain_db, [(min_gain_db, max_gain_db)])
        self.gain_db = self._apply_gain(max(min_gain_db, min(gain_db, self.gain_limit_db)))

    def retune(self, freq_hz: float) -> None:
        """Change the carrier frequency while running. The gain is kept, as far as its range there allows."""
        if freq_hz == self.settings.freq_hz:
            return
        self._apply_frequency(replace(self.settings, freq_hz=float(freq_hz)))
        _, max_gain_db = self.get_gain_range_db()
        self.set_gain(min(self.gain_db, max_gain_db))

    def describe(self) -> dict[str, Any]:
        """Return the current settings, as reports store them."""
        settings = self.settings
        return {
            "radio": settings.name,
            "freq_hz": settings.freq_hz,
            "sample_rate_hz": self.sample_rate_hz,
            "gain_db": self.gain_db,
            "antenna": self.block.get_antenna(_CHANNEL),
            "amplifier": settings.amplifier,
            "profile": settings.profile.model_dump() if settings.profile else None,
        }

    def format_summary(self) -> str:
        """Return the current settings as one line for the terminal."""
        settings = self.settings
        summary = (
            f"{self.direction.upper()} radio: {settings.name}, port {self.block.get_antenna(_CHANNEL)}, "
            f"at {settings.freq_hz / 1e6:.9g} MHz, {self.sample_rate_hz / 1e6:g} MS/s, gain {self.gain_db:g} dB"
        )
        if settings.amplifier:
            summary += ", amplifier on"
        if settings.gain_db is not None and self.gain_limit_db < settings.gain_db:
            summary += " (limited by the profile's compression point)"
        return summary

    def _apply_frequency(self, settings: RadioSettings) -> None:
        """Tune to `settings.freq_hz` and adopt `settings`. A receiver follows the profile's frequency error."""
        error_ppm = settings.profile.frequency_error_ppm if settings.profile and self.direction == "rx" else 0
        self.tune(settings.freq_hz * (1 + 1e-6 * error_ppm))
        self.settings = settings

    def _select_sample_rate_hz(self) -> float:
        """Set and return the first of the settings' sample rates that the device supports."""
        for rate_hz in self.settings.sample_rates_hz:
            if self._try_sample_rate(rate_hz):
                return rate_hz
        tried_rates = ", ".join(f"{rate_hz:g}" for rate_hz in self.settings.sample_rates_hz)
        raise InputError(f"this radio does not support the sample rate {tried_rates}; set --sample-rate to one it does")

    def _configure(self, antennas: list[str]) -> None:
        """Apply all settings to the open device, whose ports are `antennas`."""
        settings = self.settings
        self.sample_rate_hz = self._select_sample_rate_hz()
        if settings.antenna:
            if settings.antenna not in antennas:
                raise InputError(f"antenna={settings.antenna} does not exist; this radio has {', '.join(antennas)}")
            self._set_antenna(settings.antenna)
        self._apply_frequency(settings)
        self._set_analog_filter(_MIN_FILTER_FRACTION * self.sample_rate_hz)
        # The gain comes last, since its range may depend on the frequency and the port.
        self.set_gain(settings.gain_db)


class _Usrp(Radio):
    """A radio of gr-uhd. With `use_length_tags`, a transmitter sends only the bursts that `LENGTH_TAG` marks."""

    def __init__(self, settings: RadioSettings, direction: Direction, use_length_tags: bool) -> None:
        super().__init__(settings, direction)
        try:
            from gnuradio import uhd
        except ImportError as error:
            raise RadioError("gr-uhd is missing; run `apt install gnuradio` or `conda install gnuradio-uhd`") from error
        stream_arguments = uhd.stream_args(cpu_format="fc32", channels=[_CHANNEL])
        length_tag = LENGTH_TAG if use_length_tags else ""
        try:
            if direction == "tx":
                self.block = uhd.usrp_sink(settings.argument_text, stream_arguments, length_tag)
            else:
                self.block = uhd.usrp_source(settings.argument_text, stream_arguments)
        except RuntimeError as error:
            raise RadioError(
                f"cannot open the USRP ({_format_on_one_line(error)}). {_DOCTOR_HINT}. Only one process can open a "
                "USB radio, so use `gensec link` to transmit and receive with the same one"
            ) from error
        self._apply_motherboard_arguments()
        self._configure(self.block.get_antennas(_CHANNEL))

    def _apply_motherboard_arguments(self) -> None:
        """Call the setters for the device arguments that a B2xx or an N210 ignores."""
        setters = {
            "subdev": self.block.set_subdev_spec,
            "clock_source": self.block.set_clock_source,
            "time_source": self.block.set_time_source,
        }
        for key, setter in setters.items():
            value = self.settings.arguments.get(key)
            if value:
                with reraise_as_input_error(f"the USRP rejects {key}={value}:", RuntimeError, ValueError):
                    setter(value, _MOTHERBOARD)

    def get_gain_range_db(self) -> tuple[float, float]:
        gain_range = self.block.get_gain_range(_CHANNEL)
        return gain_range.start(), gain_range.stop()

    def tune(self, freq_hz: float) -> None:
        freq_range = self.block.get_freq_range(_CHANNEL)
        _check_range("freq", freq_hz, [(freq_range.start(), freq_range.stop())])
        self.block.set_center_freq(freq_hz, _CHANNEL)

    def _apply_gain(self, gain_db: float) -> float:
        self.block.set_gain(gain_db, _CHANNEL)
        return float(self.block.get_gain(_CHANNEL))

    def _try_sample_rate(self, rate_hz: float) -> bool:
        self.block.set_samp_rate(rate_hz)
        actual_rate_hz: float = self.block.get_samp_rate()
        return abs(actual_rate_hz / rate_hz - 1) < _SAMPLE_RATE_TOLERANCE

    def _set_antenna(self, name: str) -> None:
        self.block.set_antenna(name, _CHANNEL)

    def _set_analog_filter(self, min_bandwidth_hz: float) -> None:
        bandwidth_hz = self.block.get_bandwidth_range(_CHANNEL).clip(min_bandwidth_hz, False)
        self.block.set_bandwidth(bandwidth_hz, _CHANNEL)


def _convert_soapy_ranges(soapy_ranges: Iterable[Any]) -> list[tuple[float, float]]:
    return [(soapy_range.minimum(), soapy_range.maximum()) for soapy_range in soapy_ranges]


class _SoapyRadio(Radio):
    """A radio of gr-soapy. Its stream is always continuous, because gr-soapy's length-tag mode drops every burst."""

    def __init__(self, settings: RadioSettings, direction: Direction, arguments: dict[str, str]) -> None:
        super().__init__(settings, direction)
        try:
            from gnuradio import soapy
        except ImportError as error:
            raise RadioError(
                "gr-soapy is missing; run `apt install gnuradio` or `conda install gnuradio-soapy`"
            ) from error
        driver = arguments["driver"]
        device_arguments = ",".join(f"{key}={value}" for key, value in arguments.items() if key != "driver")
        block_class = soapy.sink if direction == "tx" else soapy.source
        try:
            # One channel, and no stream arguments, tuning arguments or other settings.
            self.block = block_class(f"driver={driver}", "fc32", 1, device_arguments, "", [""], [""])
        except (RuntimeError, ValueError) as error:
            package = _SOAPY_PACKAGES.get(driver, f"soapysdr-module-{driver}")
            raise RadioError(
                f"cannot open the {driver} radio ({_format_on_one_line(error)}). It needs {package}; {_DOCTOR_HINT}"
            ) from error
        if self.block.has_gain_mode(_CHANNEL):
            self.block.set_gain_mode(_CHANNEL, False)  # Switches automatic gain control off.
        self._configure(self.block.list_antennas(_CHANNEL))

    def get_gain_range_db(self) -> tuple[float, float]:
        gain_range = self.block.get_gain_range(_CHANNEL)
        return gain_range.minimum(), gain_range.maximum()

    def tune(self, freq_hz: float) -> None:
        _check_range("freq", freq_hz, _convert_soapy_ranges(self.block.get_frequency_range(_CHANNEL)))
        self.block.set_frequency(_CHANNEL, freq_hz)

    def _apply_gain(self, gain_db: float) -> float:
        self.block.set_gain(_CHANNEL, gain_db)
        return float(self.block.get_gain(_CHANNEL))

    def _try_sample_rate(self, rate_hz: float) -> bool:
        if not _is_in_ranges(rate_hz, _convert_soapy_ranges(self.block.get_sample_rate_range(_CHANNEL))):
            return False
        self.block.set_sample_rate(_CHANNEL, rate_hz)
        actual_rate_hz: float = self.block.get_sample_rate(_CHANNEL)
        return abs(actual_rate_hz / rate_hz - 1) < _SAMPLE_RATE_TOLERANCE

    def _set_antenna(self, name: str) -> None:
        self.block.set_antenna(_CHANNEL, name)

    def _set_analog_filter(self, min_bandwidth_hz: float) -> None:
        ranges_hz = _convert_soapy_ranges(self.block.get_bandwidth_range(_CHANNEL))
        bandwidths_hz = [max(low, min_bandwidth_hz) for low, high in ranges_hz if high >= min_bandwidth_hz]
        if bandwidths_hz:
            self.block.set_bandwidth(_CHANNEL, min(bandwidths_hz))


class _Hackrf(_SoapyRadio):
    """A HackRF. Each gain stage is set by name, because the driver's overall gain would switch the amplifier on."""

    def get_gain_range_db(self) -> tuple[float, float]:
        if self.direction == "tx":
            return 0, _HACKRF_MAX_TX_VGA_DB
        return 0, _HACKRF_MAX_LNA_DB + _HACKRF_MAX_RX_VGA_DB

    def _apply_gain(self, gain_db: float) -> float:
        if self.direction == "tx":
            stage_gains_db = {"VGA": int(gain_db)}
        else:
            # The low-noise amplifier takes about half of the gain, and the baseband amplifier the rest.
            lna_gain_db = min(_HACKRF_MAX_LNA_DB, _HACKRF_LNA_STEP_DB * round(gain_db / 2 / _HACKRF_LNA_STEP_DB))
            vga_gain_db = _HACKRF_RX_VGA_STEP_DB * int((gain_db - lna_gain_db) / _HACKRF_RX_VGA_STEP_DB)
            stage_gains_db = {"LNA": lna_gain_db, "VGA": vga_gain_db}
        self.block.set_gain(_CHANNEL, "AMP", _HACKRF_AMPLIFIER_DB if self.settings.amplifier else 0)
        for stage, stage_gain_db in stage_gains_db.items():
            self.block.set_gain(_CHANNEL, stage, stage_gain_db)
        return sum(stage_gains_db.values())

    def _set_analog_filter(self, min_bandwidth_hz: float) -> None:
        """Do nothing, since a HackRF's filter follows its sample rate."""


def _find_hackrf_serial(settings: RadioSettings) -> str:
    """Return the full serial number of the HackRF meant. As in HackRF's tools, its last digits identify it."""
    try:
        import SoapySDR
    except ImportError as error:
        raise RadioError("SoapySDR's Python module is missing; run `apt install python3-soapysdr`") from error
    attached_serials = sorted({device["serial"] for device in SoapySDR.Device.enumerate("driver=hackrf")})
    if not attached_serials:
        raise RadioError(
            "no HackRF is available; check its cable, and that no other program has opened it. "
            "`apt install soapysdr-module-hackrf` installs its driver, and `gensec doctor` checks the USB permissions"
        )
    suffix = settings.arguments.get("serial", "").lower()
    matching_serials = [serial for serial in attached_serials if serial.endswith(suffix)]
    if len(matching_serials) != 1:
        choices = ", ".join(f"hackrf:serial={serial.lstrip('0')}" for serial in attached_serials)
        raise InputError(f"radio={settings.name} matches {len(matching_serials)} HackRFs; select one of {choices}")
    return str(matching_serials[0])


def check_full_duplex(tx: RadioSettings, rx: RadioSettings, option: str = "--rx-radio") -> None:
    """Raise InputError if one HackRF would have to transmit and receive at the same time.

    Args:
        tx: The transmitter's settings.
        rx: The receiver's settings.
        option: The command-line option that selects a second radio, for the error message.
    """
    if tx.kind != "hackrf" or rx.kind != "hackrf":
        return
    if tx.arguments == rx.arguments or _find_hackrf_serial(tx) == _find_hackrf_serial(rx):
        raise InputError(
            f"radio={tx.name} is half duplex and cannot receive while it transmits; select a second radio with {option}"
        )


def open_radio(settings: RadioSettings, direction: Direction, bursts: bool = True) -> Radio:
    """Open and configure one direction of a radio.

    Args:
        settings: The radio and its settings.
        direction: "tx" or "rx".
        bursts: Whether a USRP's transmitter gets bursts with a `LENGTH_TAG` each, instead of a continuous stream.

    Raises:
        RadioError: If the driver is missing, or the device cannot be opened.
        InputError: If the device does not support a setting.
    """
    if settings.kind == "uhd":
        return _Usrp(settings, direction, use_length_tags=bursts)
    if settings.kind == "hackrf":
        return _Hackrf(settings, direction, {**settings.arguments, "serial": _find_hackrf_serial(settings)})
    return _SoapyRadio(settings, direction, settings.arguments)
