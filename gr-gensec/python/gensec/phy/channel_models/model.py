"""The record that describes a channel model."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ChannelModel:
    """A tapped delay line whose paths fade independently, with Rayleigh statistics and a Jakes Doppler spectrum.

    Attributes:
        name: The value of `--channel` that selects the model. Reports and sweeps store it.
        label: The text for menus.
        paths: One (delay, power_db) pair for each path. Delays are multiples of the RMS delay spread that the user
            sets, and are not normalized: give a profile whose own RMS delay spread is 1. Powers are relative, since
            the simulator normalizes their sum to 1.
        has_line_of_sight: Whether the first path is a direct ray of constant amplitude. This also selects the
            line-of-sight formulas for path loss and shadowing.
        line_of_sight_doppler_ratio: The direct ray's Doppler shift divided by the maximum Doppler shift. The default
            is that of 3GPP TR 38.901.
        uses_rician_k: Whether the user's `rician_k_db` is added to the first path's power.
    """

    name: str
    label: str
    paths: tuple[tuple[float, float], ...]
    has_line_of_sight: bool = False
    line_of_sight_doppler_ratio: float = 0.7
    uses_rician_k: bool = False

    def __post_init__(self) -> None:
        if not self.paths or any(delay < 0 for delay, _ in self.paths):
            raise ValueError(f"channel model {self.name} needs at least one path and no negative delay: {self.paths}")

    @property
    def uses_delay_spread(self) -> bool:
        """Whether `delay_spread_ns` has an effect, which makes the channel frequency-selective."""
        return any(delay > 0 for delay, _ in self.paths)

    @property
    def uses_doppler(self) -> bool:
        """Whether `doppler_hz` has an effect, which makes the channel vary in time."""
        return len(self.paths) > 1 or not self.has_line_of_sight or self.line_of_sight_doppler_ratio != 0
