"""Parsing and validation of radio settings, without opening a device."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from gensec.phy.config import PhyConfig
from gensec.radio.profile import CalibrationProfile
from gensec_models.base.errors import InputError
from gensec_models.base.schema import read_yaml_settings

Direction = Literal["tx", "rx"]

DEFAULT_RADIO_PHY_CONFIG = PhyConfig(power="peak")

STREAM_QUEUE_S = 1.35
"""The silence that a continuous transmitter needs before its first burst and after its last.

A HackRF sends only whole buffers of 131,072 samples and corrupts the first four. On stopping, it discards the 15 that
SoapyHackRF queues and the 4 that libhackrf holds. This duration exceeds 20 buffers at its lowest sample rate.
"""

_MIN_HACKRF_SAMPLE_RATE_HZ = 8e6
"""Its manufacturer discourages lower rates."""

_FALLBACK_SAMPLE_RATES_KHZ = (
    *(1000, 1280, 2000, 2500, 2560, 2400, 2048, 3000),
    *(4000, 5000, 7680, 10000, 15360, 20000, 25000, 30720),
)
"""Tried in this order on a radio that lacks the modem's rate. Most divide the master clock of some USRP."""

_MAX_SAMPLE_RATE_HZ = 61.44e6
_MAX_RESAMPLING_RATIO = 128

# A frequency outside this range was probably given in another unit than Hz.
_MIN_FREQ_HZ = 1e6
_MAX_FREQ_HZ = 1e11

_MAX_PROFILE_FREQ_DEVIATION = 0.1
"""A profile applies within this fraction of the frequency at which it was measured."""

_MIN_FEEDBACK_SPACING_BANDWIDTHS = 2


def parse_recording_path(radio: str) -> Path | None:
    """Return the PATH of a `--radio` value of the form `file:PATH`, or None for any other value."""
    if not radio.startswith("file:") or radio == "file:":
        return None
    return Path(radio.removeprefix("file:")).expanduser()


def _parse_radio_spec(radio: str) -> tuple[str, dict[str, str]]:
    """Split a `--radio` value into its kind and its device arguments."""
    kind, _, argument_text = radio.partition(":")
    pairs = [item.strip().partition("=") for item in argument_text.split(",") if item.strip()]
    if kind not in ("uhd", "hackrf", "soapy") or not all(key and separator for key, separator, _ in pairs):
        raise InputError(f"radio={radio} must be uhd[:ARGS], hackrf[:ARGS] or soapy:ARGS, with ARGS as KEY=VALUE,...")
    arguments = {key: value for key, _, value in pairs}
    if kind == "soapy" and "driver" not in arguments:
        raise InputError(f"radio={radio} names no driver; add one, as in soapy:driver=lime")
    if kind == "hackrf" or (kind == "soapy" and arguments["driver"] == "hackrf"):
        return "hackrf", {**arguments, "driver": "hackrf"}
    return kind, arguments


def _list_sample_rates_hz(kind: str, requested_rate_hz: float | None, modem_rate_hz: float) -> tuple[float, ...]:
    """List the sample rates to try on a radio, in the order of preference."""
    rates_hz: tuple[float, ...]
    if requested_rate_hz:
        rates_hz = (requested_rate_hz,)
    else:
        min_rate_hz = max(modem_rate_hz, _MIN_HACKRF_SAMPLE_RATE_HZ) if kind == "hackrf" else modem_rate_hz
        fallback_rates_hz = [1e3 * rate_khz for rate_khz in _FALLBACK_SAMPLE_RATES_KHZ if 1e3 * rate_khz > min_rate_hz]
        rates_hz = (min_rate_hz, *fallback_rates_hz)
    max_rate_hz = min(_MAX_SAMPLE_RATE_HZ, _MAX_RESAMPLING_RATIO * modem_rate_hz)
    if not modem_rate_hz <= rates_hz[0] <= max_rate_hz:
        raise InputError(
            f"sample_rate={rates_hz[0]:g} must be from {modem_rate_hz:g} to {max_rate_hz:g} at this bandwidth; "
            "change --sample-rate or --bandwidth"
        )
    return rates_hz


@dataclass(frozen=True)
class RadioSettings:
    """The settings of one direction of one radio. Create them with `parse`.

    Attributes:
        kind: "uhd", "hackrf" or "soapy".
        arguments: The driver's device arguments, such as `serial`.
        freq_hz: The carrier frequency.
        sample_rates_hz: The radio runs at the first of these that it supports.
        gain_db: None selects the lowest gain for a transmitter, and a moderate one for a receiver.
        antenna: The port's name, or None for the driver's default.
        amplifier: Whether to switch on a HackRF's RF amplifier.
        profile: Corrects a receiver's frequency error and IQ imbalance, and limits a transmitter's gain.
        phy_config: The waveform, which determines the modem's sample rate.
    """

    kind: str
    arguments: dict[str, str]
    freq_hz: float
    sample_rates_hz: tuple[float, ...]
    gain_db: float | None
    antenna: str | None
    amplifier: bool
    profile: CalibrationProfile | None
    phy_config: PhyConfig

    def __post_init__(self) -> None:
        if self.profile and abs(self.freq_hz / self.profile.freq_hz - 1) > _MAX_PROFILE_FREQ_DEVIATION:
            raise InputError(
                f"the profile was measured at {self.profile.freq_hz:g} Hz, over {_MAX_PROFILE_FREQ_DEVIATION:.0%} "
                f"from freq={self.freq_hz:g}; calibrate again near that frequency"
            )

    @classmethod
    def parse(
        cls,
        radio: str,
        freq_hz: float | None,
        sample_rate_hz: float | None = None,
        gain_db: float | None = None,
        antenna: str | None = None,
        amplifier: bool = False,
        profile: str | Path | None = None,
        phy_config: PhyConfig = DEFAULT_RADIO_PHY_CONFIG,
    ) -> "RadioSettings":
        """Validate a user's radio options.

        Args:
            radio: `uhd[:ARGS]`, `hackrf[:ARGS]` or `soapy:ARGS`, with ARGS as `KEY=VALUE,...`.
            freq_hz: The carrier frequency. It has no default, so that nothing transmits on a frequency by accident.
            sample_rate_hz: The radio's sample rate. None or 0 selects one that the radio supports.
            gain_db: None selects the lowest gain for a transmitter, and a moderate one for a receiver.
            antenna: The port's name. None or "" keeps the driver's default.
            amplifier: Whether to switch on a HackRF's RF amplifier.
            profile: The path of a calibration profile.
            phy_config: The waveform.

        Raises:
            InputError: If an option is invalid for every radio of that kind, or the profile cannot be read.
        """
        kind, arguments = _parse_radio_spec(radio)
        if amplifier and kind != "hackrf":
            raise InputError(f"radio={radio} has no switchable amplifier, as a HackRF has; remove --amplifier")
        if not freq_hz:
            raise InputError("a radio needs an explicit frequency; set --freq, in Hz, to one that you may legally use")
        if not _MIN_FREQ_HZ <= freq_hz <= _MAX_FREQ_HZ:
            raise InputError(f"freq={freq_hz:g} must be in Hz, such as 915e6")
        return cls(
            kind=kind,
            arguments=arguments,
            freq_hz=freq_hz,
            sample_rates_hz=_list_sample_rates_hz(kind, sample_rate_hz, phy_config.sample_rate_hz),
            gain_db=gain_db,
            antenna=antenna or None,
            amplifier=amplifier,
            profile=read_yaml_settings(CalibrationProfile, Path(profile)) if profile else None,
            phy_config=phy_config,
        )

    def make_feedback_settings(self, freq_hz: float, radio: str | None, gain_db: float | None) -> "RadioSettings":
        """Make the settings of the opposite direction, which carries feedback at the same bandwidth.

        Args:
            freq_hz: The feedback link's carrier frequency.
            radio: A second radio, as for `parse`. None uses this radio, at the same sample rate.
            gain_db: The gain of the feedback link's radio.

        Raises:
            InputError: If `freq_hz` is too close to this link's frequency.
        """
        bandwidth_hz = self.phy_config.bandwidth_hz
        min_spacing_hz = _MIN_FEEDBACK_SPACING_BANDWIDTHS * bandwidth_hz
        if not abs(freq_hz - self.freq_hz) >= min_spacing_hz:  # This form also rejects NaN.
            raise InputError(
                f"feedback_freq={freq_hz:g} must be at least {min_spacing_hz:g} Hz away from freq={self.freq_hz:g}"
            )
        phy_config = PhyConfig(bandwidth_hz=bandwidth_hz)
        settings = self.parse(radio or self.name, freq_hz, gain_db=gain_db, phy_config=phy_config)
        return settings if radio else replace(settings, sample_rates_hz=self.sample_rates_hz)

    @property
    def argument_text(self) -> str:
        """The device arguments as `KEY=VALUE,...`."""
        return ",".join(f"{key}={value}" for key, value in self.arguments.items())

    @property
    def name(self) -> str:
        """The radio as a `--radio` value."""
        return f"{self.kind}:{self.argument_text.removesuffix('driver=hackrf')}".rstrip(":,")

    @property
    def output_kind(self) -> str:
        """The stream that the burst modulator must produce: tagged bursts for "usrp", or continuous for "soapy"."""
        return "usrp" if self.kind == "uhd" else "soapy"
