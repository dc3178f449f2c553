"""Link adaptation: selects the power level, the burst mode, and the SNR that the codec encodes for."""

from dataclasses import dataclass, replace
from math import log10

from gensec.link.channel_smoothing import ChannelSpreads
from gensec.link.messages import Feedback
from gensec.phy.config import PhyConfig
from gensec.phy.modes import FALLBACK_MODE, FALLBACK_SNR_DB, Mode, mode_for
from gensec.phy.numerology import SYMBOL_SAMPLES
from gensec.phy.power_levels import POWER_LEVELS, select_power_level

_MAX_PREAMBLE_DOPPLER_CYCLES = 0.25
"""The largest phase rotation that the RMS Doppler spread may cause during a preamble."""
_MAX_MULTIPATH_LOSS_DB = 4.0
"""The largest allowance for the preamble energy that lies outside the strongest multipath component."""
_STATIC_FLAT_CHANNEL = ChannelSpreads()


@dataclass(frozen=True)
class TxParameters:
    """The result of link adaptation, which applies to one burst.

    Attributes:
        snr_db: The mean SNR that the codec encodes for, at `power_level`.
        mode: The burst mode, which is robust enough for the expected fades.
        max_rate: The largest number of real symbols that the receiver accepts for one object, if known.
        is_fallback: True if these parameters assume a very low SNR, because the feedback is not trusted.
        fade_margin_db: How far fades fall below `snr_db`.
        power_level: An index into `POWER_LEVELS`.
    """

    snr_db: float
    mode: Mode
    max_rate: int | None = None
    is_fallback: bool = False
    fade_margin_db: float = 0
    power_level: int = 0


def _select_mode(mean_snr_db: float, faded_snr_db: float, spreads: ChannelSpreads, phy_config: PhyConfig) -> Mode:
    """Return the mode for the faded SNR, within the limit of fast fading, but at least the mode for the mean SNR."""
    # Multipath divides the preamble's energy among several delays, which calls for a longer preamble.
    multipath_loss_db = min(10 * log10(1 + spreads.delay_samples**2), _MAX_MULTIPATH_LOSS_DB)
    design_snr_db = max(faded_snr_db - multipath_loss_db, FALLBACK_SNR_DB)
    # A preamble that outlasts the channel's coherence time gains nothing.
    coherent_modes = [
        mode
        for mode in phy_config.modes
        if spreads.doppler * mode.preamble_samples / SYMBOL_SAMPLES <= _MAX_PREAMBLE_DOPPLER_CYCLES
    ]
    mean_snr_mode = mode_for(mean_snr_db, phy_config.modes)
    return max(mean_snr_mode, mode_for(design_snr_db, coherent_modes or [mean_snr_mode]))


def select_tx_parameters(
    snr_db: float, phy_config: PhyConfig, fade_margin_db: float = 0.0, spreads: ChannelSpreads = _STATIC_FLAT_CHANNEL
) -> TxParameters:
    """Select the transmit parameters for a measured channel.

    The codec encodes for the mean SNR, while the preamble, the header and FEC-coded bytes must survive the fades.

    Args:
        snr_db: The mean SNR at the reference power level.
        phy_config: The transmitter's PHY configuration.
        fade_margin_db: How far fades fall below `snr_db`.
        spreads: The channel's Doppler and delay spreads. PHY format 1 ignores them.
    """
    power_level = select_power_level(snr_db) if phy_config.power == "peak" else 0
    mean_snr_db = snr_db
    faded_snr_db = snr_db - fade_margin_db
    if power_level:
        mean_snr_db = POWER_LEVELS[power_level].compute_sinr_db(mean_snr_db)
        faded_snr_db = POWER_LEVELS[power_level].compute_sinr_db(faded_snr_db)
    if phy_config.version == 1:
        spreads = _STATIC_FLAT_CHANNEL
    return TxParameters(
        snr_db=mean_snr_db,
        mode=_select_mode(mean_snr_db, faded_snr_db, spreads, phy_config),
        fade_margin_db=mean_snr_db - faded_snr_db,
        power_level=power_level,
    )


def _infer_peak_power_level(sinr_db: float) -> int:
    """Return the highest power level that link adaptation allows on a link that has `sinr_db` at that level, or 1."""
    for power_level in reversed(range(1, len(POWER_LEVELS))):
        reference_snr_db, _ = POWER_LEVELS[power_level].compute_reference_snr_db(sinr_db)
        if select_power_level(reference_snr_db) >= power_level:
            return power_level
    return 1


def select_open_loop(sinr_db: float, phy_config: PhyConfig) -> TxParameters:
    """Select the transmit parameters for an assumed SNR, without feedback.

    Args:
        sinr_db: The SNR that the receiver would measure at the selected power level, including limiter distortion.
        phy_config: The transmitter's PHY configuration.
    """
    power_level = _infer_peak_power_level(sinr_db) if phy_config.power == "peak" else 0
    return TxParameters(snr_db=sinr_db, mode=mode_for(sinr_db, phy_config.modes), power_level=power_level)


def select_from_feedback(feedback: Feedback, phy_config: PhyConfig, *, is_trusted: bool) -> TxParameters:
    """Select the transmit parameters for the receiver's feedback.

    Args:
        feedback: The receiver's latest feedback. Its `max_rate` always applies.
        phy_config: The transmitter's PHY configuration.
        is_trusted: Whether the feedback still describes the channel.

    Returns:
        The adapted parameters. If the feedback is not trusted or has no SNR, they are those for `FALLBACK_SNR_DB`,
        with the fallback mode or the feedback's mode, whichever is more robust.
    """
    fallback_mode = FALLBACK_MODE
    if feedback.snr_db is not None:
        spreads = ChannelSpreads(doppler=feedback.doppler_per_symbol, delay_samples=feedback.delay_spread_samples)
        parameters = select_tx_parameters(feedback.snr_db, phy_config, feedback.fade_margin_db, spreads)
        if is_trusted:
            return replace(parameters, max_rate=feedback.max_rate)
        fallback_mode = max(FALLBACK_MODE, parameters.mode)
    parameters = select_open_loop(FALLBACK_SNR_DB, phy_config)
    return replace(parameters, mode=fallback_mode, max_rate=feedback.max_rate, is_fallback=True)
