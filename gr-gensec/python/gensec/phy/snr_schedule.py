"""An SNR that changes from frame to frame, as given by `--snr`."""

from bisect import bisect_right
from dataclasses import dataclass

from gensec_models.base.errors import InputError, reraise_as_input_error

SNR_LIMIT_DB = 100
"""The largest magnitude of an SNR that a user may set."""
_EXAMPLE = "20,-5@12,20@24"


@dataclass(frozen=True)
class SnrSchedule:
    """A piecewise constant SNR.

    Attributes:
        start_frames: The index of the frame at which each step starts, increasing from 0.
        snrs_db: The SNR of each step.
    """

    start_frames: tuple[int, ...]
    snrs_db: tuple[float, ...]

    @classmethod
    def parse(cls, text: str) -> "SnrSchedule":
        """Parse a constant SNR, or a comma-separated list of SNR@FRAME steps.

        `10` is a constant 10 dB. `20,-5@12,20@24` is 20 dB, then -5 dB from frame 12, then 20 dB from frame 24.

        Raises:
            InputError: If `text` is malformed, the frames do not increase from 0, or an SNR is out of range.
        """
        start_frames = []
        snrs_db = []
        with reraise_as_input_error(
            f"snr {text}: expected a number in dB, or a schedule such as {_EXAMPLE}", ValueError
        ):
            for step in text.split(","):
                snr_text, _, frame_text = step.partition("@")
                start_frames.append(int(frame_text or 0))
                snrs_db.append(float(snr_text))
        if start_frames[0] != 0 or start_frames != sorted(set(start_frames)):
            raise InputError(
                f"snr {text}: the first step must start at frame 0, and each further step needs a later @FRAME, "
                f"as in {_EXAMPLE}"
            )
        if not all(abs(snr_db) <= SNR_LIMIT_DB for snr_db in snrs_db):
            raise InputError(f"snr {text}: must be between -{SNR_LIMIT_DB} and {SNR_LIMIT_DB} dB")
        return cls(start_frames=tuple(start_frames), snrs_db=tuple(snrs_db))

    def get_snr_db(self, frame_index: int) -> float:
        """Return the SNR of the frame with this index."""
        return self.snrs_db[bisect_right(self.start_frames, frame_index) - 1]
