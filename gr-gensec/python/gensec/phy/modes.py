"""The burst modes, which trade airtime for a preamble and a header that can be received at lower SNR."""

from collections.abc import Sequence
from typing import NamedTuple


class Mode(NamedTuple):
    """The length of a burst's preamble, and the redundancy of its SIGNAL field and header.

    Attributes:
        index: The mode's position in `MODES`.
        min_snr_db: The lowest SNR for which the mode is selected.
        chirp_samples: The length of each of the preamble's two chirps. The receiver identifies the mode by it.
        signal_repetition_count: How many times each word of the SIGNAL field is sent.
        header_elements_per_byte: The number of resource elements for each byte of the header.
    """

    index: int  # type: ignore[assignment]  # Hides tuple.index.
    min_snr_db: float
    chirp_samples: int
    signal_repetition_count: int
    header_elements_per_byte: int

    @property
    def preamble_samples(self) -> int:
        """The length of the whole preamble."""
        return 2 * self.chirp_samples


MODES = (
    Mode(index=0, min_snr_db=7.0, chirp_samples=64, signal_repetition_count=1, header_elements_per_byte=5),
    Mode(index=1, min_snr_db=2.5, chirp_samples=128, signal_repetition_count=2, header_elements_per_byte=10),
    Mode(index=2, min_snr_db=-2.5, chirp_samples=256, signal_repetition_count=4, header_elements_per_byte=25),
    Mode(index=3, min_snr_db=-7.0, chirp_samples=512, signal_repetition_count=10, header_elements_per_byte=66),
    Mode(index=4, min_snr_db=-11.0, chirp_samples=1024, signal_repetition_count=22, header_elements_per_byte=164),
    Mode(index=5, min_snr_db=-15.5, chirp_samples=2048, signal_repetition_count=52, header_elements_per_byte=460),
    Mode(index=6, min_snr_db=-20.0, chirp_samples=4096, signal_repetition_count=160, header_elements_per_byte=1300),
)
"""All modes, from the shortest to the most robust."""

FALLBACK_SNR_DB = -15.0
"""The SNR that is assumed for a link without feedback."""
FALLBACK_MODE = MODES[5]
"""The mode for a link without feedback. Only a mean SNR below its minimum justifies the airtime of the last mode."""


def mode_for(snr_db: float, modes: Sequence[Mode] = MODES) -> Mode:
    """Select the shortest burst mode whose header can be decoded at `snr_db`.

    Args:
        snr_db: The expected SNR per subcarrier.
        modes: The candidates, shortest first.

    Returns:
        The first mode whose `min_snr_db` is met, or the last mode if there is none.
    """
    return next((mode for mode in modes if snr_db >= mode.min_snr_db), modes[-1])
