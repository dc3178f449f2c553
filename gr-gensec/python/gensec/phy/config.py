"""The PHY settings that a transmitter and its receiver share."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Literal

from pydantic import Field

from gensec.phy import transmitter
from gensec.phy.burst_layout import BurstLayout
from gensec.phy.header import Header
from gensec.phy.legacy.format_1 import FORMAT_1_MODES, create_format_1_layout, split_format_1_payload
from gensec.phy.modes import MODES, Mode
from gensec.phy.numerology import DEFAULT_BANDWIDTH_HZ, OCCUPIED_FRACTION
from gensec.phy.transmitter import Frame
from gensec_models.base.arrays import FloatArray
from gensec_models.base.schema import Settings

Bandwidth = Annotated[float, Field(ge=0.2e6, le=15e6)]
"""An occupied bandwidth in Hz, within the range that the modem supports."""
Power = Literal["average", "peak"]
"""Whether a transmitter is limited by its average power or by its peak amplitude."""


class PhyConfig(Settings):
    """The bandwidth, power constraint and PHY format of a link. A receiver needs only the bandwidth.

    Attributes:
        bandwidth_hz: The occupied bandwidth.
        power: The transmitter's power constraint. With "peak", link adaptation also selects a power level.
        version: The PHY format that the transmitter uses. A receiver reads both formats.
    """

    bandwidth_hz: Bandwidth = DEFAULT_BANDWIDTH_HZ
    power: Power = "average"
    version: Literal[1, 2] = 2

    @property
    def sample_rate_hz(self) -> float:
        """The baseband sample rate, which is 4/3 of the bandwidth."""
        return self.bandwidth_hz / OCCUPIED_FRACTION

    @property
    def modes(self) -> tuple[Mode, ...]:
        """The burst modes of this PHY format, from the fastest to the most robust."""
        return MODES if self.version == 2 else FORMAT_1_MODES

    def split_payload(self, symbols: FloatArray, header: Header | None) -> list[Frame]:
        """Split a payload's real symbols into frames that each fit in one burst of this PHY format."""
        if self.version == 1:
            return split_format_1_payload(symbols, header)
        return transmitter.split_payload(symbols, header)

    def share_bursts(
        self, frames: Iterable[Frame], mode: Mode, level: int
    ) -> Iterator[tuple[Sequence[Frame], BurstLayout]]:
        """Aggregate consecutive frames into bursts.

        Args:
            frames: The frames, in transmission order.
            mode: The mode of every burst.
            level: The index of every burst's power level.

        Returns:
            An iterator over the frames and the layout of each burst.
        """
        create_layout = transmitter.create_layout if self.version == 2 else create_format_1_layout
        return transmitter.aggregate_frames(frames, lambda burst_frames: create_layout(burst_frames, mode, level))


FORMAT_2 = PhyConfig()
"""The current PHY format, with the default bandwidth and an average power constraint."""
FORMAT_1 = PhyConfig(version=1)
"""The PHY format of release 0.2.0, for rerunning its stored cases and for comparisons. It is only ever simulated."""
