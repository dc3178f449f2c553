"""The contents of a regression case's case.yaml, and the comparison of new results with them.

Each bound is tested as `not value <= limit` or `not value >= limit`, so that a NaN fails.
"""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field

from gensec.link.messages import ReceivedSymbols
from gensec.phy.burst_layout import COMMON_FRAME_LENGTHS
from gensec.runs.records import FrameRecord, Status
from gensec_models.base.arrays import FloatArray
from gensec_models.base.schema import Settings
from gensec_tools.simulation import LoopbackConfig

_SCAN_PSNR_NAMES = ("d1_db", "d2_db", "y_db", "intensity_db")


class Tolerances(Settings):
    """How much worse than the stored results a new run may be. A better result always passes.

    Attributes:
        snr_db: The largest decrease of a frame's measured SNR.
        frame_cd_ratio: The largest ratio of a frame's new Chamfer distance (CD) to its stored one.
        mean_cd_ratio: The same for the mean CD over all frames.
        scan_psnr_db: The largest decrease of each of a scan's PSNRs.
        symbol_error_db: The largest energy of the change in a frame's symbols, relative to the stored symbols.
    """

    snr_db: float = Field(default=0.5, ge=0)
    frame_cd_ratio: float = Field(default=1.25, ge=1)
    mean_cd_ratio: float = Field(default=1.05, ge=1)
    scan_psnr_db: float = Field(default=0.3, ge=0)
    symbol_error_db: float = -20


class FrameResult(Settings):
    """The values of one frame that a regression case compares.

    Attributes:
        snr_db: The SNR that the receiver measured.
        rate: The number of real symbols in the frame.
        status: The frame's status. Loopback cases only.
        cd: The Chamfer distance of a small object. Loopback cases only.
        psnrs_db: The PSNRs of a scan, by metric name. Loopback cases only.
        header: The header's fields, if it passed its CRC. Recording cases only.
    """

    snr_db: float | None
    rate: int | None
    status: Status | None = None
    cd: float | None = None
    psnrs_db: dict[str, float] = Field(default_factory=dict)
    header: dict[str, Any] | None = None

    @classmethod
    def from_record(cls, record: FrameRecord) -> Self:
        """Extract the values from a frame in a loopback's report."""
        metrics = record.metrics or {}
        psnrs_db = {}
        for metric_name in _SCAN_PSNR_NAMES:
            psnr_db = metrics.get(metric_name)
            if psnr_db is not None:
                psnrs_db[metric_name] = psnr_db
        return cls(
            snr_db=record.snr_db_measured,
            rate=record.rate,
            status=record.status,
            cd=metrics.get("cd"),
            psnrs_db=psnrs_db,
        )

    @classmethod
    def from_received_symbols(cls, frame: ReceivedSymbols) -> Self:
        """Extract the values from a frame that was demodulated from a recording."""
        rate = len(frame.symbols)
        header_fields = None
        if frame.header.is_verified:
            # The keys are those of the PHY header. A frame of a common length has no explicit length field.
            header_fields = {
                "sequence": frame.header.sequence,
                "codec": frame.header.codec_id,
                "run": frame.header.run,
                "model": frame.header.model_id,
                "part": 0,
                "length": None if rate in COMMON_FRAME_LENGTHS else rate,
                "codec_bytes": frame.header.codec_bytes.hex(),
            }
        return cls(snr_db=frame.measurements.snr_db, rate=rate, header=header_fields)


class RegressionCase(Settings):
    """The contents of case.yaml.

    A loopback case has `loopback` and `sources`. A recording case has neither, and its directory holds the recording
    and the expected symbols.

    Attributes:
        format_version: Cases up to version 3 are checked with the models of release 0.2.0.
        loopback: The settings of the loopback run.
        sources: The files of the objects to send, relative to the case's directory.
        originals: For a name in `sources`, the file with the larger set of points that the source was sampled from.
            The encoder may use those points too.
        estimator: The channel estimator of a recording case. That of a loopback case is in `loopback`.
        tolerances: The limits of the comparison.
        frames: The expected results.
    """

    format_version: Literal[1, 2, 3, 4] = 4
    loopback: LoopbackConfig | None = None
    sources: tuple[str, ...] = ()
    originals: dict[str, str] = Field(default_factory=dict)
    estimator: str | None = None
    tolerances: Tolerances = Tolerances()
    frames: tuple[FrameResult, ...] = Field(min_length=1)


def _compare_exact_fields(expected: FrameResult, actual: FrameResult) -> list[str]:
    """Return a message for each of the status, the rate and the header that differs."""
    if actual.status == "damaged" and expected.status == "ok":
        # A case may predate the status `damaged`, so the frame's metrics decide.
        actual = actual.model_copy(update={"status": "ok"})
    failures = []
    for field_name in ("status", "rate", "header"):
        expected_value = getattr(expected, field_name)
        actual_value = getattr(actual, field_name)
        if actual_value != expected_value:
            failures.append(f"{field_name} is {actual_value}, not {expected_value}")
    return failures


def _compare_metrics(expected: FrameResult, actual: FrameResult, tolerances: Tolerances) -> list[str]:
    """Return a message for each of the SNR, the CD and the PSNRs that is out of tolerance."""
    failures = []
    if expected.snr_db is not None and actual.snr_db is not None:
        min_snr_db = expected.snr_db - tolerances.snr_db
        if not actual.snr_db >= min_snr_db:
            failures.append(f"SNR fell from {expected.snr_db:.2f} to {actual.snr_db:.2f} dB")
    if expected.cd:
        if actual.cd is None:
            failures.append("the frame had a CD, and now has none")
        elif not actual.cd <= expected.cd * tolerances.frame_cd_ratio:
            failures.append(f"CD rose from {expected.cd:.2e} to {actual.cd:.2e}")
    for metric_name, expected_db in expected.psnrs_db.items():
        actual_db = actual.psnrs_db.get(metric_name, -np.inf)
        if not actual_db >= expected_db - tolerances.scan_psnr_db:
            failures.append(f"{metric_name} fell from {expected_db:.2f} to {actual_db:.2f}")
    return failures


def compare_frames(case: RegressionCase, actual_frames: Sequence[FrameResult]) -> list[str]:
    """Return one message for each way in which `actual_frames` violate the tolerances of `case`."""
    if len(actual_frames) != len(case.frames):
        return [f"the run has {len(actual_frames)} frames, not {len(case.frames)}"]
    failures = []
    for index, (expected, actual) in enumerate(zip(case.frames, actual_frames, strict=True)):
        frame_failures = _compare_exact_fields(expected, actual) + _compare_metrics(expected, actual, case.tolerances)
        failures += [f"frame {index}: {failure}" for failure in frame_failures]
    expected_cd_sum = sum(frame.cd or 0 for frame in case.frames)
    actual_cd_sum = sum(frame.cd or 0 for frame in actual_frames)
    if expected_cd_sum and not actual_cd_sum <= expected_cd_sum * case.tolerances.mean_cd_ratio:
        failures.append(f"mean CD rose by {actual_cd_sum / expected_cd_sum - 1:.1%}")
    return failures


def compare_symbols(stored_symbols: FloatArray, actual_symbols: Sequence[FloatArray], max_error_db: float) -> list[str]:
    """Return one message for each frame whose symbols differ too much from the stored ones.

    Args:
        stored_symbols: The expected symbols of all frames, concatenated.
        actual_symbols: The new symbols, one array for each frame.
        max_error_db: The largest energy of the difference, relative to that of the frame's expected symbols.
    """
    frame_boundaries = np.cumsum([len(symbols) for symbols in actual_symbols[:-1]], dtype=int)
    expected_symbols = np.split(stored_symbols, frame_boundaries)
    max_error_ratio = 10 ** (max_error_db / 10)
    failures = []
    for index, (expected, actual) in enumerate(zip(expected_symbols, actual_symbols, strict=True)):
        error_energy = np.sum((actual - expected) ** 2)
        if not error_energy <= max_error_ratio * np.sum(expected**2):
            failures.append(f"frame {index}: its symbols differ by more than {max_error_db:g} dB")
    return failures
