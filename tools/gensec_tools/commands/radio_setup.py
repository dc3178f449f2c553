"""Converts the modem and radio options of the command line to validated settings, and opens the radios."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from gensec.phy.config import FORMAT_2, PhyConfig
from gensec.radio.devices import check_full_duplex
from gensec.radio.settings import RadioSettings
from gensec_models.base.errors import InputError
from gensec_models.base.schema import validate_settings
from gensec_tools.commands.options import FeedbackRadioOptions, PhyOptions, RadioPairOptions

if TYPE_CHECKING:
    from gensec.blocks.radio_sink import RadioSink
    from gensec.blocks.radio_source import RadioSource


def build_phy_config(phy_options: PhyOptions, over_radio: bool, file_config: PhyConfig = FORMAT_2) -> PhyConfig:
    """Build the configuration of the physical layer.

    Args:
        phy_options: The command-line options. They override `file_config`.
        over_radio: Whether a radio transmits, which makes `peak` the default power limit.
        file_config: The configuration from a settings file. Only the fields that the file sets are used.
    """
    values: dict[str, Any] = {"power": "peak"} if over_radio else {}
    values |= file_config.model_dump(exclude_unset=True)
    if phy_options.bandwidth is not None:
        values["bandwidth_hz"] = phy_options.bandwidth
    if phy_options.power is not None:
        values["power"] = phy_options.power
    return validate_settings(PhyConfig, values, "air")


def build_radio_pair_settings(
    radio: str,
    radio_options: RadioPairOptions,
    phy_config: PhyConfig,
    tx_gain_db: float | None = None,
    profile: Path | None = None,
) -> tuple[RadioSettings, RadioSettings]:
    """Build the settings of the transmitting and the receiving radio, without opening either.

    Args:
        radio: The value of `--radio`. This radio also receives, unless `--rx-radio` names another.
        radio_options: The other radio options.
        phy_config: The physical layer, which determines the default sample rate.
        tx_gain_db: The transmit gain, or None for the lowest.
        profile: A calibration profile, which applies to both radios.

    Returns:
        The transmitter's settings and the receiver's settings.
    """
    tx_settings = RadioSettings.parse(
        radio,
        freq_hz=radio_options.freq,
        sample_rate_hz=radio_options.sample_rate,
        gain_db=tx_gain_db,
        antenna=radio_options.tx_antenna,
        profile=profile,
        phy_config=phy_config,
    )
    rx_settings = RadioSettings.parse(
        radio_options.rx_radio or radio,
        freq_hz=radio_options.freq,
        sample_rate_hz=radio_options.sample_rate,
        gain_db=radio_options.rx_gain,
        antenna=radio_options.rx_antenna,
        profile=profile,
        phy_config=phy_config,
    )
    return tx_settings, rx_settings


def build_feedback_radio_settings(
    main_radio: RadioSettings | None, feedback_options: FeedbackRadioOptions
) -> RadioSettings | None:
    """Build the settings of the radio that carries feedback in the opposite direction to `main_radio`.

    Args:
        main_radio: The radio that carries the frames, or None if the command uses a recording.
        feedback_options: The `--feedback-*` options.

    Returns:
        None if none of these options was given.

    Raises:
        InputError: The radio or the frequency is missing, or one half-duplex radio would serve both directions.
    """
    if feedback_options == FeedbackRadioOptions():
        return None
    if not (main_radio and feedback_options.feedback_freq):
        raise InputError("feedback over the air requires a radio, and a --feedback-freq that you may use to transmit")
    feedback_radio = main_radio.make_feedback_settings(
        feedback_options.feedback_freq, feedback_options.feedback_radio, feedback_options.feedback_gain
    )
    check_full_duplex(main_radio, feedback_radio, "--feedback-radio")
    return feedback_radio


def open_radios(
    tx_settings: RadioSettings, rx_settings: RadioSettings, bursts: bool = True
) -> tuple["RadioSink", "RadioSource"]:
    """Open the transmitting and the receiving radio in this process.

    Args:
        tx_settings: The settings of the Radio Sink block.
        rx_settings: The settings of the Radio Source block.
        bursts: Whether the transmitter sends bursts. False is for a continuous signal, such as a calibration tone.

    Raises:
        InputError: Both settings name the same half-duplex radio.
    """
    from gensec.blocks.radio_sink import RadioSink
    from gensec.blocks.radio_source import RadioSource

    check_full_duplex(tx_settings, rx_settings)
    return RadioSink(tx_settings, bursts), RadioSource(rx_settings)
